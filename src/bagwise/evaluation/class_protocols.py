"""The protocols for bags labelled by class: leave one class out, and cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bagwise import metrics
from bagwise.bags import Bags
from bagwise.evaluation.dataset import Dataset
from bagwise.evaluation.protocol import Fold, Outcome, Protocol, Split, count_pairs
from bagwise.evaluation.splits import Groups, Positions, novel_class_split, stratified_folds
from bagwise.registry import Job


@dataclass(frozen=True, kw_only=True)
class NovelClassProtocol(Protocol):
    """Each class is novel in turn: half of each other class trains, and all other bags test.

    This is the protocol of Wei et al., "Multi-instance learning with emerging novel class".
    Beside macro-F1 it measures what the same model scores when it never rejects, since with many
    classes a high F1 needs no sense of novelty at all.

    Parameters
    ----------
    repeats : int
    random_state : int
        The first repeat's seed.
    """

    job: ClassVar[Job] = "novel"
    headline: ClassVar[str] = "macro_f1"
    case_name: ClassVar[str] = "novel_class"

    repeats: int = 2

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return (
            f"Each class is hidden in turn, and half of the rest trains. Repeats: {self.repeats}."
        )

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        classes, sizes = np.unique(dataset.labels, return_counts=True)
        if len(classes) < 3:
            raise ValueError(
                "leaving one class out needs at least 3 classes, so that 2 stay known; there are "
                f"{len(classes)}. Use the protocol cv or pu."
            )
        if sizes.min() < 2:
            raise ValueError(
                f"class {classes[sizes.argmin()].item()!r} has one bag, and needs one to train on "
                "and one to test."
            )
        for position, label in enumerate(classes):
            is_novel, rng = dataset.labels == label, np.random.default_rng([seed, position])
            train, test = novel_class_split(dataset.labels, dataset.bags.groups, is_novel, rng)
            yield Split(train, test, seed, str(label))

    def inner_folds(
        self, targets: np.ndarray, groups: Groups, seed: int
    ) -> list[tuple[Positions, Positions]]:
        """Divide the training bags for tuning; each fold hides a class, if two then remain."""
        folds = super().inner_folds(targets, groups, seed)
        hidden = np.random.default_rng(seed).permutation(np.unique(targets))
        if len(hidden) < 3:
            return folds
        return [
            (train[targets[train] != label], test)
            for (train, test), label in zip(folds, hidden, strict=False)
        ]

    def inner_score(self, model: Any, bags: Bags, targets: np.ndarray) -> float:
        """Return the open-set macro-F1."""
        return metrics.open_set_scorer("f1")(model, bags, targets)

    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> Outcome:
        """Measure macro-F1, novelty AUROC, novel recall and the false-novel rate."""
        model, prepare = metrics.final_estimator(fit(estimator))
        bags, true, known = prepare(fold.test), fold.test_labels, np.unique(fold.targets)
        predicted = model.predict(bags)
        auroc = float("nan")
        if hasattr(model, "novelty_score"):
            auroc = metrics.novelty_auroc(true, model.novelty_score(bags), known)
        measures = {
            "macro_f1": metrics.open_set_f1(true, predicted, known),
            "novelty_auroc": auroc,
            "novel_recall": metrics.novel_recall(true, predicted, known),
            "false_novel_rate": metrics.false_novel_rate(true, predicted, known),
            "never_rejects_f1": _f1_without_rejecting(model, bags, predicted, true, known),
        }
        return Outcome(measures, count_pairs(_names(true, known), _names(predicted, known)))


@dataclass(frozen=True, kw_only=True)
class CrossValidation(Protocol):
    """Repeated stratified cross-validation. Calling a bag novel counts as wrong.

    Parameters
    ----------
    folds : int
    repeats : int
    random_state : int
        The first repeat's seed.
    """

    job: ClassVar[Job] = "closed"
    headline: ClassVar[str] = "accuracy"
    case_name: ClassVar[str] = "fold"

    folds: int = 10

    def describe(self) -> str:
        """Say in a sentence what is done."""
        return f"Stratified {self.folds}-fold cross-validation. Repeats: {self.repeats}."

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        if self.folds < 2:
            raise ValueError(f"folds must be at least 2; got {self.folds}.")
        folds = stratified_folds(dataset.labels, dataset.bags.groups, self.folds, seed)
        for number, (train, test) in enumerate(folds, start=1):
            yield Split(train, test, seed, str(number))

    def inner_score(self, model: Any, bags: Bags, targets: np.ndarray) -> float:
        """Return the accuracy."""
        return float(np.mean(model.predict(bags) == targets))

    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> Outcome:
        """Measure the accuracy and the share of bags called novel."""
        predicted = _names(fit(estimator).predict(fold.test), np.unique(fold.targets))
        true = _names(fold.test_labels, fold.test_labels)
        measures = {
            "accuracy": float(np.mean([a == b for a, b in zip(true, predicted, strict=True)])),
            "called_novel": predicted.count(None) / len(predicted),
        }
        return Outcome(measures, count_pairs(true, predicted))


def _f1_without_rejecting(
    model: Any, bags: Any, predicted: np.ndarray, true: np.ndarray, known: np.ndarray
) -> float:
    """Return the macro-F1 of giving every bag its best known class."""
    if None in _names(predicted, known):
        if not hasattr(model, "decision_function"):
            return float("nan")
        scores = model.decision_function(bags)
        best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        predicted = model.classes_[best]
    return metrics.open_set_f1(true, predicted, known)


def _names(labels: np.ndarray, known: np.ndarray) -> list[str | None]:
    """Return each label as text, or None if it is not a known class."""
    names = {label: str(label) for label in known.tolist()}
    return [names.get(label) for label in np.asarray(labels).tolist()]
