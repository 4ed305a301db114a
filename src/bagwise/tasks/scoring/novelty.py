"""Measures of answers for bags of which some are of a class that training lacked."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.metrics import final_estimator, open_set_scorer
from bagwise.tasks.scoring.base import (
    NOVEL,
    Key,
    Measure,
    Names,
    Scoring,
    Targets,
    count_families,
    mean_of_defined,
    ratio,
)
from bagwise.tasks.scoring.classes import class_names
from bagwise.tasks.scoring.curves import ranking_figures, two_sided_support

NEVER_REJECTS = "never rejects"


class NoveltyScoring(Scoring):
    """The truth is each bag's ``label``, and whether that ``is_novel`` to the model."""

    headline = "macro_f1"
    signal = "novelty_auroc"
    positive = NOVEL
    measures = {
        "macro_f1": Measure(
            "macro-F1",
            'the mean F1 of the known classes and of "novel", where F1 is the harmonic mean of '
            "the share of a class that is found and the share of its answers that are right",
            is_main=True,
        ),
        "novelty_auroc": Measure(
            "novelty AUROC",
            "the probability that a bag of the hidden class looks more novel than a known bag",
            is_main=True,
            uses_ranks=True,
        ),
        "novel_recall": Measure(
            "novel recall", "the share of the hidden class that is called novel", is_main=True
        ),
        "false_novel_rate": Measure(
            "false-novel rate",
            "the share of the known bags that are called novel",
            is_main=True,
            is_loss=True,
        ),
        "never_rejects_f1": Measure("macro-F1 if no bag is called novel", can_judge=False),
    }

    @staticmethod
    def truth(labels: Targets, trained_on: Targets) -> Targets:
        """Mark the test bags whose label is not among those of the training bags."""
        names = labels.astype(str)
        truth = np.empty(len(names), [("label", names.dtype), ("is_novel", bool)])
        truth["label"], truth["is_novel"] = names, ~np.isin(labels, trained_on)
        return truth

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        final, prepare = final_estimator(model)
        known = np.unique(targets)
        predicted, novelty, nearest = _open_set_answers(final, prepare(bags), known)
        answers: Columns = {"prediction": class_names(predicted, known, NOVEL)}
        if nearest is not None:
            answers["nearest_class"] = class_names(nearest, known, NOVEL)
        if novelty is not None:
            answers["novelty_score"] = np.asarray(novelty, float)
        return answers

    def adapted_answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        """Return the answers of a model that first learns from all `bags`, without labels."""
        final, prepare = final_estimator(model)
        adapted = final.adapt(prepare(bags))
        return {
            "prediction": class_names(adapted.transduction_, np.unique(targets), NOVEL),
            "novelty_score": np.asarray(adapted.transduction_novelty_, float),
        }

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        (true, predicted), is_novel = self.class_pairs(truth, answers), truth["is_novel"]
        is_called = predicted == NOVEL
        auroc = never_rejects = np.full(len(weights), np.nan)
        if "novelty_score" in answers:
            auroc = ranking_figures(is_novel, answers["novelty_score"], weights)[0]
        if "nearest_class" in answers:
            never_rejects = _macro_f1(true, answers["nearest_class"], weights)
        return {
            Key("macro_f1"): _macro_f1(true, predicted, weights),
            Key("novelty_auroc"): auroc,
            Key("novel_recall"): ratio(weights @ (is_called & is_novel), weights @ is_novel),
            Key("false_novel_rate"): ratio(weights @ (is_called & ~is_novel), weights @ ~is_novel),
            Key("never_rejects_f1"): never_rejects,
        }

    def chance(self, truth: Targets) -> dict[Key, float]:
        """Guesses in the classes' true proportions give each class an F1 equal to its share."""
        n_classes = len(np.unique(np.where(truth["is_novel"], NOVEL, truth["label"])))
        return {Key("macro_f1"): 1 / n_classes, Key("novelty_auroc"): 0.5}

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        novel, known = (count_families(families, truth["is_novel"] == side) for side in (1, 0))
        return {
            Key("novel_recall"): novel,
            Key("false_novel_rate"): known,
            Key("novelty_auroc"): min(two_sided_support(novel, known), len(np.unique(families))),
        }

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        return open_set_scorer("f1")(model, bags, targets)

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        return {"label": truth["label"], "is_novel": truth["is_novel"].astype(int)} | answers

    def baselines(self, answers: Columns) -> dict[str, Columns]:
        if "nearest_class" not in answers:
            return {}
        return {NEVER_REJECTS: {"prediction": answers["nearest_class"]}}

    def rankings(self, truth: Targets, answers: Columns) -> dict[str, tuple[Mask, Floats]]:
        if "novelty_score" not in answers:
            return {}
        return {NOVEL: (truth["is_novel"], answers["novelty_score"])}

    def class_pairs(self, truth: Targets, answers: Columns) -> tuple[Names, Names]:
        return np.where(truth["is_novel"], NOVEL, truth["label"]), answers["prediction"]


def _macro_f1(true: Names, predicted: Names, weights: Floats) -> Floats:
    """Average F1 over the classes that are present or predicted."""
    names = np.union1d(true, predicted)
    is_true, is_called = true[:, None] == names, predicted[:, None] == names
    found, mentions = weights @ (is_true & is_called), weights @ (1.0 * is_true + is_called)
    return mean_of_defined(list(map(ratio, 2 * found.T, mentions.T)), len(weights))


def _open_set_answers(
    model: Any, bags: Any, known: Targets
) -> tuple[Targets, Floats | None, Targets | None]:
    """Return the predictions and, if the model has them, novelty scores and nearest classes."""
    if type(model).predict is OpenSetEstimator.predict:  # all three from one pass over the bags
        class_scores, novelty = model.class_and_novelty_scores(bags)
        return model.decide(class_scores, novelty), novelty, model.classes_[class_scores.argmax(1)]

    predicted = model.predict(bags)  # a closed-set method, or an estimator of the user's own
    novelty = model.novelty_score(bags) if hasattr(model, "novelty_score") else None
    if NOVEL not in class_names(predicted, known, NOVEL):
        return predicted, novelty, predicted
    if not hasattr(model, "decision_function"):
        return predicted, novelty, None
    scores = model.decision_function(bags)
    best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
    return predicted, novelty, model.classes_[best]
