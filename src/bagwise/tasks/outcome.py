"""The bags of one split, and what a method did on them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns
from bagwise.bags import Bags


@dataclass(frozen=True, eq=False)
class Fold:
    """The bags of a split. Estimators see `train` and `targets`, never the true labels.

    `facts` are columns about the test bags, which are kept beside each method's answers.
    """

    train: Bags
    targets: np.ndarray
    test: Bags
    train_labels: np.ndarray
    test_labels: np.ndarray
    facts: Columns = field(default_factory=dict)


@dataclass
class Outcome:
    """What one method did on one split, in types that JSON holds.

    `seconds` says how long the fit took. `answers` has columns with an entry for each test
    bag, under what they add to the method's name: nothing, or " (adapted)".
    """

    seconds: dict[str, float] = field(default_factory=dict)
    answers: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    tuned: dict[str, str] = field(default_factory=dict)
    objective_history: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
