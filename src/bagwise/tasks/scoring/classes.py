"""Measures of answers that are classes."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.metrics import final_estimator
from bagwise.tasks.scoring.base import (
    NOVEL,
    Key,
    Measure,
    Names,
    Scoring,
    Targets,
    mean_of_defined,
    ratio,
)
from bagwise.tasks.scoring.curves import calibration_error, ranking_figures, two_sided_support
from bagwise.tasks.scoring.positive_class import named_finding

USUAL_POSITIVES = {
    frozenset(map(spelling_key, pair)): spelling_key(pair[1])
    for pair in [("0", "1"), ("-1", "1"), ("False", "True")]
}

# Beyond this ratio of class sizes, accuracy rewards giving up the smallest class.
_MOST_EVEN_RATIO = 3


@dataclass(frozen=True)
class ClassScoring(Scoring):
    """Each bag has one of `classes`. Any other answer is novel, and wrong."""

    classes: tuple[str, ...] = ()
    positive: str | None = None

    headline = "accuracy"
    signal = "auc"
    measures = {
        "accuracy": Measure("accuracy", "the share of answers that are right", is_main=True),
        "majority_share": Measure("majority share", interval=None, can_judge=False),
        "balanced_accuracy": Measure(
            "balanced accuracy",
            "the mean, over the classes, of the share of each that is found",
            is_main=True,
            mean_of="sensitivity",
        ),
        "auc": Measure(
            "AUC",
            "the probability that a bag of a class scores higher for it than a bag of another "
            "class does, averaged over the classes",
            is_main=True,
            uses_ranks=True,
        ),
        "sensitivity": Measure(
            "sensitivity", "the share of a class's bags that are given that class", can_judge=False
        ),
        "specificity": Measure(
            "specificity", "the share of the other bags that are not given it", can_judge=False
        ),
        "average_precision": Measure(
            "average precision", "the area under the precision-recall curve", uses_ranks=True
        ),
        "brier": Measure(
            "Brier score",
            "the mean squared error of the probabilities",
            interval="percentile",
            is_loss=True,
        ),
        "calibration_error": Measure(
            "calibration error",
            "the mean gap between the probabilities and how often they come true, in ten bins",
            interval=None,
            is_loss=True,
        ),
        "called_novel": Measure("share called novel", interval=None, is_loss=True),
    }

    def fitted_to(self, targets: Targets, positive: str | None = None) -> Self:
        """Of two classes, the positive one is that given, the finding by name, or the rarer."""
        names, counts = np.unique(targets.astype(str), return_counts=True)
        classes = tuple(names.tolist())
        if len(classes) != 2:
            return type(self)(classes)
        finding = named_finding(classes)
        default = classes[int(counts[1] <= counts[0]) if finding is None else finding]
        return type(self)(classes, default if positive is None else positive)

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        final, prepare = final_estimator(model)
        prepared, classes = prepare(bags), np.unique(targets)
        given = np.asarray(final.predict(prepared))
        answers = {"prediction": class_names(given, classes, given.astype(str))}
        for kind, method in (("probability", "predict_proba"), ("score", "decision_function")):
            if hasattr(final, method):
                values = np.asarray(getattr(final, method)(prepared), dtype=float)
                return answers | per_class(kind, classes, values)
        return answers

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        """Return the measures of all classes together, then those of each class in `truth`."""
        labels, codes = np.unique(truth, return_inverse=True)
        truth, present = labels.astype(str)[codes], labels.astype(str).tolist()
        predicted, total = answers["prediction"], weights.sum(axis=1)
        parts: dict[Key, Floats] = {}
        sizes = []
        for code, name in enumerate(present):
            is_true, is_called = codes == code, predicted == name
            size, found, called = (weights @ np.c_[is_true, is_true & is_called, is_called]).T
            sizes.append(size)
            parts[Key("sensitivity", name)] = ratio(found, size)
            parts[Key("specificity", name)] = 1 - ratio(called - found, total - size)
            if (scores := _class_scores(answers, name)) is not None:
                auc, precision = ranking_figures(is_true, scores, weights)
                parts |= {Key("auc", name): auc, Key("average_precision", name): precision}

        def mean_over(measure: str, names: list[str]) -> Floats:
            values = [parts[key] for name in names if (key := Key(measure, name)) in parts]
            return mean_of_defined(values if len(present) > 1 else [], len(weights))

        whole = {
            "accuracy": ratio(weights @ (truth == predicted), total),
            "called_novel": ratio(weights @ ~np.isin(predicted, self.classes), total),
            "majority_share": ratio(np.max(sizes, axis=0), total),
            "balanced_accuracy": mean_over("sensitivity", present),
            "auc": mean_over("auc", self._curved(present)),
            "average_precision": mean_over("average_precision", self._curved(present)),
        } | self._calibration_figures(truth, answers, weights)
        return {Key(measure): values for measure, values in whole.items()} | parts

    def chance(self, truth: Targets) -> dict[Key, float]:
        names, counts = np.unique(truth.astype(str), return_counts=True)
        shares = counts / len(truth)
        squared_error = 1 - shares @ shares
        return {
            Key("accuracy"): shares.max(),
            Key("balanced_accuracy"): 1 / len(names),
            Key("auc"): 0.5,
            Key("average_precision"): shares[names == self.positive].sum() or 1 / len(names),
            Key("brier"): squared_error if self.positive is None else squared_error / 2,
        }

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        supports: dict[Key, float] = {}
        truth, counts = truth.astype(str), {}
        for name in np.unique(truth).tolist():
            inside, outside = (len(np.unique(families[(truth == name) == side])) for side in (1, 0))
            counts[name] = inside
            supports |= {
                Key("sensitivity", name): inside,
                Key("average_precision", name): inside,
                Key("specificity", name): outside,
                Key("auc", name): two_sided_support(inside, outside),
            }
        of_mean = len(counts) ** 2 / sum(1 / count for count in counts.values())
        of_curves = sum(1 / max(supports[Key("auc", name)], 1) for name in counts)
        return supports | {
            Key("balanced_accuracy"): of_mean,
            # K curves of a class against the rest hold the evidence of K - 1.
            Key("auc"): len(counts) * (len(counts) - 1) / of_curves,
            Key("average_precision"): counts.get(self.positive, of_mean),
        }

    def evidence(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        """A site of nearly one class says as little about precision as about the AUC."""
        own = self.supports(truth, families, answers)
        ranked = [key for key in own if key.measure == "average_precision"]
        return own | {key: own[Key("auc", key.part)] for key in ranked}

    def deciding_measure(self, targets: list[Targets]) -> str:
        sizes = [np.unique(each, return_counts=True)[1] for each in targets]
        is_uneven = any(each.max() > _MOST_EVEN_RATIO * each.min() for each in sizes)
        return "balanced_accuracy" if is_uneven else "accuracy"

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        is_right = model.predict(bags) == targets
        if self.deciding_measure([targets]) == "accuracy":
            return float(np.mean(is_right))
        return float(np.mean([is_right[targets == name].mean() for name in np.unique(targets)]))

    def merge(self, answers: Columns, groups: Codes) -> Columns:
        """Average the probabilities, and let the bags vote; the probabilities settle a tie."""
        merged = super().merge(answers, groups)
        names, codes = np.unique(answers["prediction"], return_inverse=True)
        votes, scores = np.zeros((2, groups.max() + 1, len(names)))
        np.add.at(votes, (groups, codes), 1)
        for code, name in enumerate(names):
            own = _class_scores(merged, name)
            scores[:, code] = -np.inf if own is None else own
        return merged | {"prediction": names[np.lexsort((scores, votes))[:, -1]]}

    def ranked(self, answers: Columns) -> Columns:
        ranks = super().ranked(answers).items()
        return {re.sub("^probability_", "score_", name): each for name, each in ranks}

    def unanswered(self, column: str) -> float:
        return 0.0 if column.startswith("probability_") else np.nan

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        """Give the predictions the type of the labels, or if that cannot be, make both text."""
        classes, predicted = np.unique(truth), answers["prediction"]
        known = dict(zip(classes.astype(str).tolist(), classes.tolist(), strict=True))
        if not known.keys() >= set(predicted.tolist()):
            return {"label": truth.astype(str)} | answers
        typed = np.array([known[name] for name in predicted.tolist()])
        return {"label": truth} | answers | {"prediction": typed}

    def rankings(self, truth: Targets, answers: Columns) -> dict[str, tuple[Mask, Floats]]:
        return {
            name: (truth.astype(str) == name, scores)
            for name in self._curved(list(self.classes))
            if (scores := _class_scores(answers, name)) is not None
        }

    def class_pairs(self, truth: Targets, answers: Columns) -> tuple[Names, Names]:
        predicted = answers["prediction"]
        return truth.astype(str), np.where(np.isin(predicted, self.classes), predicted, NOVEL)

    def forecasts(self, truth: Targets, answers: Columns) -> tuple[Mask, Floats] | None:
        """Return whether each forecast came true, and its probability.

        The forecast is of the positive class or, without one, of each bag's likeliest class.
        """
        names, table = probabilities_of(answers)
        if not names:
            return None
        if self.positive in names:
            return truth.astype(str) == self.positive, answers[f"probability_{self.positive}"]
        return truth.astype(str) == np.array(names)[table.argmax(axis=1)], table.max(axis=1)

    def as_matrix(self, truth: Targets) -> Floats:
        return 1.0 * (truth.astype(str)[:, None] == np.array(self.classes))

    def answers_from(self, means: Floats) -> Columns:
        classes = np.array(self.classes)
        return {"prediction": classes[means.argmax(axis=1)]} | per_class("score", classes, means)

    def _curved(self, names: list[str]) -> list[str]:
        return names if self.positive is None else [self.positive]

    def _calibration_figures(
        self, truth: Names, answers: Columns, weights: Floats
    ) -> dict[str, Floats]:
        if (forecasts := self.forecasts(truth, answers)) is None:
            return dict.fromkeys(("brier", "calibration_error"), np.full(len(weights), np.nan))
        (names, table), (came_true, chances) = probabilities_of(answers), forecasts
        weights = weights * np.isin(truth, names)  # probabilities suppose that the class is known
        if self.positive in names:
            squares = (chances - came_true) ** 2
        else:
            squares = ((table - (truth[:, None] == np.array(names))) ** 2).sum(axis=1)
        return {
            "brier": ratio(weights @ squares, weights.sum(axis=1)),
            "calibration_error": calibration_error(came_true, chances, weights),
        }


def class_names(given: NDArray[Any], classes: NDArray[Any], otherwise: Names | str) -> Names:
    """Write each label as the class that it equals is written, or else as `otherwise`."""
    names = {label: str(label) for label in classes.tolist()}
    labels, others = np.asarray(given).tolist(), np.broadcast_to(otherwise, len(given)).tolist()
    return np.array(list(map(names.get, labels, others)))


def per_class(kind: str, classes: NDArray[Any], values: Floats) -> Columns:
    """Name a column for each class. Of two scores, only the difference means anything."""
    if kind == "score" and len(classes) == 2:
        lead = values if values.ndim == 1 else values[:, 1] - values[:, 0]
        values = np.column_stack([-lead, lead])
    if values.shape[1:] != classes.shape:  # such as a score for each pair of classes
        return {}
    return {f"{kind}_{name}": each for name, each in zip(classes.tolist(), values.T, strict=True)}


def probabilities_of(answers: Columns) -> tuple[list[str], Floats]:
    """Return the classes or labels that have probabilities, and the matrix of those."""
    columns = [column for column in answers if column.startswith("probability_")]
    names = [column.removeprefix("probability_") for column in columns]
    return names, np.transpose([answers[column] for column in columns])


def _class_scores(answers: Columns, name: str) -> Floats | None:
    """Return the column that ranks the bags for a class, if there is one."""
    scores = answers.get(f"probability_{name}", answers.get(f"score_{name}"))
    return None if scores is None else np.nan_to_num(scores, nan=np.finfo(float).min)
