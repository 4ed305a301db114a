"""What every protocol supplies: splits of a data set, and the measures taken on each."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bagwise.bags import Bags
from bagwise.evaluation.dataset import Dataset
from bagwise.evaluation.splits import Groups, Positions, stratified_folds
from bagwise.registry import Job

N_INNER_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Split:
    """One division of a data set.

    Attributes
    ----------
    train, test : ndarray of int
        Positions of bags.
    seed : int
        Which repeat this is.
    case : str
        What sets it apart within the repeat: the hidden class, the prior or the fold's number.
    n_labelled : int
        Under the PU protocols, how many of the first training bags are labelled.
    """

    train: Positions
    test: Positions
    seed: int
    case: str
    n_labelled: int = 0


@dataclass(frozen=True, eq=False)
class Fold:
    """The bags of a split. Estimators see `train` and `targets`, never the true labels.

    `facts` are figures about the split itself, reported beside each method's measures.
    """

    train: Bags
    targets: np.ndarray
    test: Bags
    train_labels: np.ndarray
    test_labels: np.ndarray
    facts: dict[str, float] = field(default_factory=dict)


@dataclass
class Outcome:
    """What one method did on one split, in types that JSON holds.

    `confusion` lists (true class, prediction, count), with None for "novel".
    """

    measures: dict[str, float] = field(default_factory=dict)
    confusion: list[tuple[str | None, str | None, int]] = field(default_factory=list)
    tuned: dict[str, str] = field(default_factory=dict)
    objective_history: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Protocol(ABC):
    """An experiment that is repeated with the seeds ``random_state, random_state + 1, ...``."""

    job: ClassVar[Job]
    #: The measure that methods are ranked by.
    headline: ClassVar[str]
    #: The column that names `Split.case`.
    case_name: ClassVar[str]

    repeats: int = 1
    random_state: int = 0

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise ValueError(f"repeats must be at least 1; got {self.repeats}.")
        if self.random_state < 0:
            raise ValueError(f"random_state must not be negative; got {self.random_state}.")

    def splits(self, dataset: Dataset) -> list[Split]:
        """Return every split of every repeat. They depend on labels and groups, not on methods."""
        seeds = range(self.random_state, self.random_state + self.repeats)
        try:
            return [split for seed in seeds for split in self._splits(dataset, seed)]
        except ValueError as error:
            raise ValueError(f"{dataset.name}: {error}") from None

    def fold(self, dataset: Dataset, split: Split) -> Fold:
        """Take the bags of a split."""
        train, test = take_bags(dataset.bags, split.train, split.test)
        labels = dataset.labels[split.train]
        return Fold(train, labels, test, labels, dataset.labels[split.test])

    def inner_folds(
        self, targets: np.ndarray, groups: Groups, seed: int
    ) -> list[tuple[Positions, Positions]]:
        """Divide the training bags for tuning."""
        return stratified_folds(targets, groups, N_INNER_FOLDS, seed)

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return {}

    @abstractmethod
    def describe(self) -> str:
        """Say in a sentence what is done."""

    @abstractmethod
    def inner_score(self, model: Any, bags: Bags, targets: np.ndarray) -> float:
        """Score a tuning candidate on training bags that it has not seen."""

    @abstractmethod
    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> Outcome:
        """Measure an estimator; `fit` returns a copy of it fitted to the fold's training bags."""

    @abstractmethod
    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]: ...


def take_bags(bags: Bags, train: Positions, test: Positions) -> tuple[Bags, Bags]:
    """Return the training and test bags, with any TF-IDF or PCA refitted on the former alone."""
    if bags.encoder is None:
        return bags[train], bags[test]
    from bagwise.encoders import refit

    return refit(bags[train], bags[test])


def count_pairs(
    true: list[str | None], predicted: list[str | None]
) -> list[tuple[str | None, str | None, int]]:
    """Tally an `Outcome.confusion`."""
    return [(*pair, count) for pair, count in Counter(zip(true, predicted, strict=True)).items()]
