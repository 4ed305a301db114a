"""The designs of a study: cross-validation, the user's own split, a test cohort, any splitter."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Positions
from bagwise._runtime.messages import warn
from bagwise.tables.options import NEAR_COPIES
from bagwise.tables.splits import FOLD, spelled_parts, uses_of
from bagwise.tasks.closed import ClosedTask
from bagwise.tasks.dataset import Dataset, listed
from bagwise.tasks.outcome import Fold
from bagwise.tasks.protocol import Protocol, Split
from bagwise.tasks.splits import stratified_folds
from bagwise.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class Design(Protocol):
    """A protocol that suits any `Task`. Its results pool the held-out answers of all folds."""

    case_name = "fold"

    task: Task = field(default=ClosedTask(), repr=False)  # type: ignore[misc]

    def splits(self, dataset: Dataset) -> list[Split]:
        """Return every split of every repeat, and name the folds whose labels fall short."""
        splits = super().splits(dataset)
        faults, tested = defaultdict(list), self.tested(dataset)
        for split in splits:
            if split.seed == self.random_state:
                sides = dataset.labels[split.train], tested.labels[split.test]
                for fault in self.task.fold_faults(*sides):
                    faults[fault].append(split.case)
        for fault, cases in faults.items():
            warn(f"In fold{'s' * (len(cases) > 1)} {listed(cases)} of {dataset.name}, {fault}.")
        return splits

    def _check_one_repeat(self) -> None:
        if self.repeats != 1:
            raise ValueError("`repeats` does not apply: these folds are the same every time.")


@dataclass(frozen=True, kw_only=True)
class CrossValidation(Design):
    """Repeated stratified cross-validation. Calling a bag novel counts as wrong.

    Parameters
    ----------
    folds : int, default=10
        How many parts the bags are dealt into. Fewer are quicker, but leave each model less to
        learn from, so the figures come out a little low.
    repeats : int, default=1
        How often to deal them anew. Raise it for a small data set, whose figures depend on the
        luck of the deal.
    random_state : int, default=0
        The first repeat's seed. Change it for other folds.
    task : Task, default=ClosedTask()
        The kind of label. `evaluate` takes it from the estimators.
    """

    folds: int = 10

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return self._described(self.folds)

    def describe_run(self, dataset: Dataset, splits: list[Split]) -> str:
        """Say what was done, with the number of folds that the data could fill."""
        return self._described(len({split.case for split in splits}))

    def _described(self, n_folds: int) -> str:
        return (
            f"In stratified {n_folds}-fold cross-validation, the bags are dealt into {n_folds} "
            "parts, and each part is tested by a model fitted to the others."
        ) + self.describe_repeats()

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        if self.folds < 2:
            raise ValueError(f"`folds` must be at least 2; got {self.folds}.")
        strata = self.task.strata(dataset.labels)
        folds = stratified_folds(strata, dataset.families, self.folds, seed)
        if len(folds) < self.folds and seed == self.random_state:
            warn(f"{dataset.name} has bags and groups for {len(folds)} folds, not {self.folds}.")
        for number, (train, test) in enumerate(folds, start=1):
            yield Split(train, test, seed, str(number))


@dataclass(frozen=True, kw_only=True)
class GivenSplit(Design):
    """The split that a `Dataset` brings in its ``split``.

    Bags marked "test" are tested, and those marked "train" or "val" train; without any "test",
    "val" is tested. Several test sets, or else folds or sites, are each held out in turn.

    Parameters
    ----------
    task : Task, default=ClosedTask()
        The kind of label. `evaluate` takes it from the estimators.
    repeats : int, default=1
        Must be 1, since the folds never change.
    random_state : int, default=0
        The seed of the resampling behind the intervals, and of the inner folds of tuning.
    """

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return "The data's own split."

    def describe_run(self, dataset: Dataset, splits: list[Split]) -> str:
        """Say what was done, naming the folds."""
        if len(splits) > 1:
            cases = listed(split.case for split in splits)
            return f"Each of {len(splits)} given folds is held out in turn: {cases}."
        (split,) = splits
        marks = " or ".join(map(repr, np.unique(np.asarray(dataset.split)[split.train]).tolist()))
        return (
            f"The given split: training on {len(split.train):,} bags marked {marks}, and "
            f"testing on {len(split.test):,} marked {split.case!r}."
        )

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        self._check_one_repeat()
        if (marks := dataset.split) is None:
            raise ValueError("there is no split or fold column. Name one with `split_column`.")
        marks = spelled_parts(marks)
        uses = uses_of(marks.tolist())
        if (unused := np.isin(marks, [part for part in uses if uses[part] == "unused"])).any():
            named = listed(repr(str(part)) for part in np.unique(marks[unused]) if part)
            warn(
                f"{dataset.name}: {unused.sum():,} bags are in no split{named and f' ({named})'} "
                f"and are left out: {listed(dataset.bags.ids[unused])}."
            )
        values = sorted(set(marks[~unused].tolist()), key=_in_natural_order)
        held_out, training = _sides({value: uses[value] for value in values})
        # A patient may well be seen at two sites, but in two folds it is a mistake.
        are_sites = held_out == training and not all(map(FOLD.fullmatch, values))
        advice = None if are_sites else "Put each group on one side."
        may_train = np.isin(marks, training)
        for value in held_out:
            train, test = (
                np.flatnonzero(may_train & (marks != value)),
                np.flatnonzero(marks == value),
            )
            yield Split(_kept_apart(dataset, train, test, value, advice), test, seed, value)


@dataclass(frozen=True, kw_only=True)
class ExternalCohort(Design):
    """Train on the whole of each data set, and test on another.

    Parameters
    ----------
    cohort : Dataset
        The bags to test on. They may share no bag and no group with the training data.
    task : Task, default=ClosedTask()
        The kind of label. `evaluate` takes it from the estimators.
    repeats : int, default=1
        Must be 1, since the folds never change.
    random_state : int, default=0
        The seed of the resampling behind the intervals, and of the inner folds of tuning.
    """

    cohort: Dataset = field(repr=False)

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return (
            f"Each model is fitted to all bags, and tested on the {len(self.cohort.bags):,} bags "
            f"of the external cohort {self.cohort.name}."
        )

    def describe_run(self, dataset: Dataset, splits: list[Split]) -> str:
        """Say what was done, with the number of training bags."""
        return self.describe().replace("all bags", f"all {len(dataset.bags):,} training bags", 1)

    def tested(self, dataset: Dataset) -> Dataset:
        """Return the cohort."""
        return self.cohort

    def fold(self, dataset: Dataset, split: Split) -> Fold:
        """Take the bags of both."""
        test = self.cohort.aligned_with(dataset)
        return Fold(dataset.bags, dataset.labels, test, dataset.labels, self.cohort.labels)

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return {"cohort": self.cohort.digest}

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        self._check_one_repeat()
        train, test = dataset.bags, self.cohort.bags
        shared = {"bags": test.ids[self.cohort.copied_from(dataset)]}
        trained, tested = dataset.group_names(), self.cohort.group_names()
        if trained and tested:
            keys = set(map(spelling_key, trained))
            shared["groups"] = np.array([name for name in tested if spelling_key(name) in keys])
        elif trained or tested:
            warn(
                f"{self.cohort.name if trained else dataset.name} has no groups, so nothing shows "
                "whether a patient is both in training and in the test cohort."
            )
        for kind, names in shared.items():
            if len(names):
                raise ValueError(
                    f"the test cohort {self.cohort.name} shares {kind} with the training data: "
                    f"{listed(names)}. Remove them from one side."
                    + " If only the names are the same, rename them."
                    * (kind == "groups")
                )
        if len(
            alike := [name for name in np.intersect1d(train.ids, test.ids) if not name.isdigit()]
        ):
            warn(
                f"{self.cohort.name} and {dataset.name} have different bags under the same ids: "
                f"{listed(alike)}. If those are the same samples, the figures are optimistic."
            )
        yield Split(np.arange(len(train)), np.arange(len(test)), seed, self.cohort.name)


@dataclass(frozen=True, kw_only=True)
class SplitterProtocol(Design):
    """The folds of a scikit-learn splitter. `evaluate` also takes the splitter itself.

    Parameters
    ----------
    splitter : object with ``split(X, y, groups)``
        It is given the groups, and must not cut one.
    task : Task, default=ClosedTask()
        The kind of label. `evaluate` takes it from the estimators.
    repeats : int, default=1
        Must be 1, since the folds never change.
    random_state : int, default=0
        The seed of the resampling behind the intervals, and of the inner folds of tuning.
    """

    splitter: Any

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return f"The folds of {' '.join(repr(self.splitter).split())}."

    def describe_run(self, dataset: Dataset, splits: list[Split]) -> str:
        """Say what was done, with the number of folds."""
        return f"{self.describe()} Folds: {len(splits)}."

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        self._check_one_repeat()
        groups, strata = dataset.bags.groups, self.task.strata(dataset.labels)
        ties = dataset.families if groups is None else groups
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            folds = list(self.splitter.split(dataset.bags, strata, ties))
        if max(np.max(side, initial=0) for fold in folds for side in fold) >= len(strata):
            raise ValueError(
                f"the splitter was made for more than the {len(strata)} labelled bags."
            )
        names = [str(number + 1) for number in range(len(folds))]
        if groups is not None:
            tested = [name for _, test in folds for name in np.unique(groups[test]).tolist()]
            names = tested if len(set(tested)) == len(tested) == len(folds) else names
        advice = "Use a splitter that keeps groups whole, such as StratifiedGroupKFold."
        for name, (train, test) in zip(names, folds, strict=True):
            yield Split(_kept_apart(dataset, train, test, name, advice), test, seed, name)


def _sides(uses: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the parts of a split that are held out in turn, and those that may train."""
    train, val, test, folds = (
        [part for part in uses if uses[part] == use] for use in ("train", "val", "test", "fold")
    )
    if test and train + val:
        return test, train + val
    if train and val:
        return val, train
    if len(folds) == len(uses) > 1:
        return folds, folds
    raise ValueError(
        f"a split needs two values, such as train and test, but the labelled bags have {[*uses]}. "
        "Mark each bag train, val or test, or give each its fold or site."
    )


def _kept_apart(
    dataset: Dataset, train: Positions, test: Positions, case: str, advice: str | None
) -> Positions:
    """Return `train` without relatives of test bags. With `advice`, a cut group is refused."""
    groups = dataset.bags.groups
    cut = [] if groups is None else np.intersect1d(groups[train], groups[test]).tolist()
    if cut and advice and dataset.group_name != NEAR_COPIES:
        raise ValueError(
            f"these groups are on both sides of the split {case!r}: {listed(cut)}. {advice}"
        )
    is_related = np.isin(dataset.families[train], dataset.families[test])
    if is_related.all():
        raise ValueError(
            f"no bag is left to train on when {case!r} and its relatives are held out."
        )
    if is_related.any():
        reason = f"share a group ({listed(cut)}) with, or are" if cut else "are"
        warn(
            f"{dataset.name}: these bags do not train in fold {case}, as they {reason} copies "
            f"of{',' * bool(cut)} its test bags: {listed(dataset.bags.ids[train[is_related]])}."
        )
    return train[~is_related]


def _in_natural_order(text: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]
