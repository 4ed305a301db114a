"""Measures of answers that are several labels for each bag."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.metrics import label_ranking_precisions
from bagwise.tasks.scoring.base import (
    Key,
    Measure,
    Names,
    Scoring,
    Targets,
    count_families,
    mean_of_defined,
    ratio,
)
from bagwise.tasks.scoring.classes import per_class, probabilities_of
from bagwise.tasks.scoring.curves import ranking_figures


class LabelScoring(Scoring):
    """The truth is a matrix of 1, 0, and NaN for an entry that is not known and counts nowhere."""

    headline = "average_precision"
    signal = "auc"
    part_name = "label"
    measures = {
        "average_precision": Measure(
            "average precision",
            "how well each bag's own labels are ranked above the labels that it lacks",
            is_main=True,
        ),
        "auc": Measure(
            "AUC",
            "the probability that a bag with a label scores higher for it than a bag without, "
            "averaged over the labels",
            is_main=True,
            uses_ranks=True,
        ),
        "hamming_loss": Measure(
            "Hamming loss",
            "the share of yes-or-no answers that are wrong, with yes above a probability of a half",
            is_main=True,
            is_loss=True,
        ),
        "sensitivity": Measure(
            "sensitivity", "the share of the bags with a label that are given it", can_judge=False
        ),
        "precision": Measure(
            "precision", "the share of the bags given a label that have it", can_judge=False
        ),
    }

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        has_chances = hasattr(model, "predict_proba")
        chances = model.predict_proba(bags) if has_chances else expit(model.decision_function(bags))
        if isinstance(chances, list):  # scikit-learn's trees give a matrix for each label
            chances = np.column_stack([each[:, 1:].sum(axis=1) for each in chances])
        names = label_names(bags, targets)
        columns = per_class("probability", np.array(names), chances)
        return {"prediction": joined_labels(chances > 0.5, names)} | columns

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        names, chances = probabilities_of(answers)
        known, has, called = ~np.isnan(truth), truth == 1, chances > 0.5
        parts = {}
        for at, name in enumerate(names):
            own = weights * known[:, at]
            found = own @ (has & called)[:, at]
            parts[Key("auc", name)] = ranking_figures(has[:, at], chances[:, at], own)[0]
            parts[Key("sensitivity", name)] = ratio(found, own @ has[:, at])
            parts[Key("precision", name)] = ratio(found, own @ called[:, at])
        ranked = label_ranking_precisions(truth, chances)
        n_wrong = (known & (has != called)).sum(axis=1)
        return {
            Key("average_precision"): ratio(weights @ np.nan_to_num(ranked), weights @ has.any(1)),
            Key("auc"): mean_of_defined([parts[Key("auc", name)] for name in names], len(weights)),
            Key("hamming_loss"): ratio(weights @ n_wrong, weights @ known.sum(axis=1)),
        } | parts

    def chance(self, truth: Targets) -> dict[Key, float]:
        """Every bag is given each label's share among the bags."""
        # Equally common labels must not tie, since a tie takes the worse rank.
        shares = _shares(truth) + 1e-9 * np.arange(truth.shape[1])
        answers = self.answers_from(np.tile(shares, (len(truth), 1)))
        figures = self.figures(truth, answers, np.ones((1, len(truth))))
        return {key: float(values[0]) for key, values in figures.items() if not key.part}

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        names, chances = probabilities_of(answers)
        rests_on = {"auc": truth == 1, "sensitivity": truth == 1, "precision": chances > 0.5}
        return {
            Key(measure, name): count_families(families, marks[:, at])
            for measure, marks in rests_on.items()
            for at, name in enumerate(names)
        }

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        chances = probabilities_of(self.answers(model, bags, targets))[1]
        return float(np.nanmean(label_ranking_precisions(targets, chances)))

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        names = probabilities_of(answers)[0]
        marks = per_class("label", np.array(names), truth)
        return {"label": joined_labels(truth == 1, names)} | answers | marks

    def rankings(self, truth: Targets, answers: Columns) -> dict[str, tuple[Mask, Floats]]:
        names, chances = probabilities_of(answers)
        return {
            name: (marks[~np.isnan(marks)] == 1, own[~np.isnan(marks)])
            for name, marks, own in zip(names, truth.T, chances.T, strict=True)
        }

    def as_matrix(self, truth: Targets) -> Floats:
        return np.where(np.isnan(truth), _shares(truth), truth)

    def answers_from(self, means: Floats) -> Columns:
        return per_class("probability", np.arange(means.shape[1]), means)


def label_names(bags: Bags, targets: Targets) -> list[str]:
    """Return the names of the columns of `targets`."""
    return bags.provenance.get("label_names") or [str(at) for at in range(targets.shape[1])]


def joined_labels(has: NDArray[Any], names: list[str]) -> Names:
    """Write the labels of each bag in one cell."""
    return np.array([";".join(names[at] for at in np.flatnonzero(row)) or "none" for row in has])


def _shares(truth: Targets) -> Floats:
    return (truth == 1).sum(axis=0) / np.maximum((~np.isnan(truth)).sum(axis=0), 1)
