"""Helpers for methods that fit one binary model for each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats
from bagwise.bags import Bags


def positive_code(classes: NDArray[Any], positive_label: Any) -> int:
    """Return the position of `positive_label` among two classes; None means the second."""
    known = classes.tolist()
    if positive_label is not None and str(positive_label) in known:
        positive_label = str(positive_label)  # a file's labels are text, but --set reads numbers
    if len(known) != 2 or positive_label not in (None, *known):
        raise ValueError(
            f"positive_label must be None or one of exactly two classes, but it is "
            f"{positive_label!r} and the classes are {known}."
        )
    return 1 if positive_label is None else int(known.index(positive_label))


def scores_for_codes(scores: Floats, bags: Bags, codes: Codes) -> Floats:
    """From scores of shape (n_instances, n_classes), take the column of each instance's bag."""
    return scores[np.arange(bags.n_instances), codes.repeat(bags.sizes)]


def total_history(histories: Sequence[Floats]) -> Floats:
    """Add up the models' objectives by round; one that has stopped keeps its last value."""
    n_rounds = max(map(len, histories))
    return np.sum([np.pad(each, (0, n_rounds - len(each)), "edge") for each in histories], axis=0)
