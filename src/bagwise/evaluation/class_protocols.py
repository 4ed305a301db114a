"""The protocols for bags labelled by class: leave one class out, and cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bagwise import metrics
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.evaluation.dataset import Dataset
from bagwise.evaluation.protocol import Fold, Outcome, Protocol, Split, count_pairs
from bagwise.evaluation.splits import Groups, Positions, novel_class_split, stratified_folds
from bagwise.labels import NOVEL, decode_predictions
from bagwise.messages import warn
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
            if not is_novel[test].any():
                raise ValueError(
                    f"class {label.item()!r} cannot be tested as novel: each of its bags shares a "
                    "group with training bags."
                )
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
        true, known = fold.test_labels, np.unique(fold.targets)
        predicted, novelty, nearest = _open_set_answers(model, prepare(fold.test), known)
        measures = {
            "macro_f1": metrics.open_set_f1(true, predicted, known),
            "novelty_auroc": (
                np.nan if novelty is None else metrics.novelty_auroc(true, novelty, known)
            ),
            "novel_recall": metrics.novel_recall(true, predicted, known),
            "false_novel_rate": metrics.false_novel_rate(true, predicted, known),
            "never_rejects_f1": (
                np.nan if nearest is None else metrics.open_set_f1(true, nearest, known)
            ),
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
        if len(folds) < self.folds and seed == self.random_state:
            warn(f"{dataset.name} has bags and groups for {len(folds)} folds, not {self.folds}.")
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


def _open_set_answers(
    model: Any, bags: Any, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return the predictions and, if the model has them, novelty scores and nearest classes."""
    if type(model).predict is OpenSetEstimator.predict:  # all three from one pass over the bags
        class_scores, novelty = model.class_and_novelty_scores(bags)
        best = class_scores.argmax(axis=1)
        codes = np.where(novelty > model.threshold_, NOVEL, best)
        predicted = decode_predictions(model.classes_, codes, model.novel_label_)
        return predicted, novelty, model.classes_[best]

    predicted = model.predict(bags)
    novelty = model.novelty_score(bags) if hasattr(model, "novelty_score") else None
    if None not in _names(predicted, known):
        return predicted, novelty, predicted
    if not hasattr(model, "decision_function"):
        return predicted, novelty, None
    scores = model.decision_function(bags)
    best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
    return predicted, novelty, model.classes_[best]


def _names(labels: np.ndarray, known: np.ndarray) -> list[str | None]:
    """Return each label as text, or None if it is not a known class."""
    names = {label: str(label) for label in known.tolist()}
    return [names.get(label) for label in np.asarray(labels).tolist()]
