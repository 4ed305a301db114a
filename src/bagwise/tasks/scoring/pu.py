"""Measures of answers from a model that learned from positive and unlabelled bags."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.tasks.scoring.base import Key, Measure, Names, Scoring, Targets, count_families, ratio
from bagwise.tasks.scoring.curves import ranking_figures, two_sided_support

ESTIMATED = "_prior_estimated"
"""Ends the names of the answers and measures of a fit that was not told the prior."""

_OF_DECISIONS = {
    "accuracy": Measure("accuracy", "the share of answers that are right", is_main=True),
    "balanced_accuracy": Measure(
        "balanced accuracy",
        "the mean of the shares of positives and of negatives that are answered rightly",
        is_main=True,
    ),
    "f1": Measure(
        "F1",
        "the harmonic mean of the share of positives that are found and the share of positive "
        "answers that are right",
        is_main=True,
    ),
}


class PUScoring(Scoring):
    """The truth is whether each bag is positive."""

    headline = signal = "auc"
    positive = "positive"
    measures = {
        "auc": Measure(
            "AUC",
            "the probability that a positive bag scores higher than a negative one",
            is_main=True,
            uses_ranks=True,
        ),
        **_OF_DECISIONS,
        **{
            name + ESTIMATED: replace(
                measure, heading=f"{measure.heading}, prior estimated", definition="", is_main=False
            )
            for name, measure in _OF_DECISIONS.items()
        },
        "prior_error": Measure(
            "prior error",
            "how far the method's estimate is from the prior, the true share of positives among "
            "the unlabelled bags",
            interval=None,
            is_loss=True,
        ),
        "test_twins": Measure(
            "number of test twins",
            "how many of the 200 test bags have a noisy copy in training",
            interval=None,
            can_judge=False,
        ),
    }

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        return {"prediction": _sides(model.predict(bags) == 1), "score": _scores(model, bags)}

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        figures = {"auc": ranking_figures(truth, answers["score"], weights)[0]}
        for ending in ("", ESTIMATED):
            if (predicted := answers.get(f"prediction{ending}")) is not None:
                own = _decision_figures(truth, predicted == self.positive, weights)
                figures |= {name + ending: values for name, values in own.items()}
        if "prior_error" in answers:
            figures["prior_error"] = ratio(weights @ answers["prior_error"], weights.sum(axis=1))
        if "has_twin" in answers:
            figures["test_twins"] = weights @ answers["has_twin"]
        return {Key(name): values for name, values in figures.items()}

    def chance(self, truth: Targets) -> dict[Key, float]:
        share = float(truth.mean())
        always = {
            "accuracy": max(share, 1 - share),
            "balanced_accuracy": 0.5,
            "f1": 2 * share / (1 + share),
        }
        return {Key("auc"): 0.5} | {
            Key(name + ending): value
            for name, value in always.items()
            for ending in ("", ESTIMATED)
        }

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        both = two_sided_support(count_families(families, truth), count_families(families, ~truth))
        names = "auc", "balanced_accuracy", f"balanced_accuracy{ESTIMATED}"
        return dict.fromkeys(map(Key, names), both)

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        """Return the AUC of labelled against unlabelled bags, which rises with the true AUC."""
        if targets.min() == targets.max():
            return 0.5
        return float(roc_auc_score(targets, _scores(model, bags)))

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        return {"label": _sides(truth)} | answers

    def rankings(self, truth: Targets, answers: Columns) -> dict[str, tuple[Mask, Floats]]:
        return {"positive": (truth, answers["score"])}

    def class_pairs(self, truth: Targets, answers: Columns) -> tuple[Names, Names]:
        return _sides(truth), answers["prediction"]


def _decision_figures(truth: Mask, is_called: Mask, weights: Floats) -> dict[str, Floats]:
    marks = np.c_[truth, ~truth, truth & is_called, ~truth & ~is_called, is_called]
    positives, negatives, found, cleared, called = (weights @ marks).T
    return {
        "accuracy": ratio(found + cleared, positives + negatives),
        "balanced_accuracy": (ratio(found, positives) + ratio(cleared, negatives)) / 2,
        "f1": ratio(2 * found, called + positives),
    }


def _sides(is_positive: Mask) -> Names:
    return np.where(is_positive, "positive", "negative")


def _scores(model: Any, bags: Bags) -> Floats:
    """Return a score per bag that is higher for positives."""
    method = model.decision_function if hasattr(model, "decision_function") else model.predict_proba
    scores = np.asarray(method(bags), float)
    return scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]
