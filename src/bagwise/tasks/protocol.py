"""What every protocol supplies: splits of a data set, and a model's answers on each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bagwise._arrays.types import Codes, Columns, Positions
from bagwise.bags import Bags
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.outcome import Fold
from bagwise.tasks.scoring.base import Scoring, Targets
from bagwise.tasks.splits import stratified_folds
from bagwise.tasks.task import Task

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


@dataclass(frozen=True, kw_only=True)
class Protocol(ABC):
    """An experiment that is repeated with the seeds ``random_state, random_state + 1, ...``.

    Parameters
    ----------
    repeats : int, default=1
        How often to split the data anew. More repeats take longer, and give steadier figures.
    random_state : int, default=0
        The first repeat's seed.
    """

    task: ClassVar[Task]
    case_name: ClassVar[str]
    """The column that names `Split.case`."""
    case_title: ClassVar[str | None] = None
    """Its heading, if results are shown case by case."""
    averages_splits: ClassVar[bool] = False
    """Whether figures are means over the splits, as each is another problem, or else pooled."""

    repeats: int = 1
    random_state: int = 0

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise ValueError(f"repeats must be at least 1; got {self.repeats}.")
        if self.random_state < 0:
            raise ValueError(f"random_state must not be negative; got {self.random_state}.")

    @property
    def scoring(self) -> Scoring:
        """How the answers are measured."""
        return self.task.scoring

    def splits(self, dataset: Dataset) -> list[Split]:
        """Return every split of every repeat. They depend on the data, not on methods."""
        if len(np.unique(dataset.labels)) < 2:
            raise ValueError(
                f"An evaluation needs at least two different labels, but all the labelled bags of "
                f"{dataset.name} have the same one. To measure a model of normal bags alone, add "
                "some labelled bags of another kind, and use the protocol novel."
            )
        seeds = range(self.random_state, self.random_state + self.repeats)
        try:
            return [split for seed in seeds for split in self._splits(dataset, seed)]
        except ValueError as error:
            raise ValueError(f"{dataset.name}: {error}") from None

    def tested(self, dataset: Dataset) -> Dataset:
        """Return the data set whose bags are tested."""
        return dataset

    def test_positions(self, dataset: Dataset, split: Split) -> Positions:
        """Return the position of each test bag in that data set."""
        return split.test

    def truth(self, dataset: Dataset, split: Split) -> Targets:
        """Return what the answers for the test bags are measured against."""
        return self.tested(dataset).labels[split.test]

    def fold(self, dataset: Dataset, split: Split) -> Fold:
        """Take the bags of a split."""
        train, test = take_bags(dataset.bags, split.train, split.test)
        labels = dataset.labels[split.train]
        return Fold(train, labels, test, labels, dataset.labels[split.test])

    def inner_folds(
        self, targets: np.ndarray, families: Codes, seed: int
    ) -> list[tuple[Positions, Positions]]:
        """Divide the training bags for tuning."""
        return stratified_folds(self.task.strata(targets), families, N_INNER_FOLDS, seed)

    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> dict[str, Columns]:
        """Return the answers for the test bags, under what they add to the method's name.

        `fit` returns a copy of an estimator, fitted to the fold's training bags.
        """
        return {"": self.scoring.answers(fit(estimator), fold.test, fold.targets)}

    def check_settable(self, parameters: Iterable[str]) -> None:
        """Refuse to fix or vary a parameter that the protocol sets itself."""
        return

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return {}

    @abstractmethod
    def describe(self) -> str:
        """Say in a sentence what is done."""

    def describe_repeats(self) -> str:
        """Return a sentence to append to `describe`, if there is more than one repeat."""
        if self.repeats == 1:
            return ""
        return f" This is done {self.repeats} times, with other random splits."

    def describe_run(self, dataset: Dataset, splits: list[Split]) -> str:
        """Say what was done to one data set."""
        return self.describe()

    @abstractmethod
    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]: ...


def take_bags(bags: Bags, train: Positions, test: Positions) -> tuple[Bags, Bags]:
    """Return the training and test bags, with any TF-IDF or PCA refitted on the former alone."""
    if bags.encoder is None:
        return bags[train], bags[test]
    from bagwise.encoders import refit

    return refit(bags[train], bags[test])
