"""Open-set measures, and scikit-learn scorers built on them.

A true class that was not in training counts as "novel", and so does any prediction outside the
training classes. The measures therefore need the training classes, but not the novel marker.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from bagwise._arrays.labels import NOVEL, codes_among, is_missing

__all__ = [
    "false_novel_rate",
    "label_ranking_precisions",
    "novel_recall",
    "novelty_auroc",
    "open_set_accuracy",
    "open_set_confusion",
    "open_set_f1",
    "open_set_scorer",
]


def open_set_confusion(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> np.ndarray:
    """Count bags by true class (rows) and prediction (columns).

    Parameters
    ----------
    y_true, y_pred : array of shape (n_bags,)
        The true classes, and what ``predict`` returned. Any value that is not in `classes` counts
        as novel. Bags whose true label is missing are left out.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    ndarray of shape (n_classes + 1, n_classes + 1)
        In the order of `classes`, with "novel" last.
    """
    true, predicted = _labelled_only(y_true, y_pred)
    size = np.size(classes) + 1
    columns = codes_among(classes, predicted, are_true=False) % size  # NOVEL comes last
    cells = codes_among(classes, true) % size * size + columns
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def open_set_f1(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Return the macro-F1, with all classes not seen in training as one more class, "novel".

    It runs from 0 to 1, falls with both misses and false alarms, and weighs all classes alike. A
    class that is neither present nor predicted is skipped.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true class of each bag. Any that is not in `classes` counts as novel.
    y_pred : array of shape (n_bags,)
        What the model's ``predict`` returned.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    float
    """
    counts = open_set_confusion(y_true, y_pred, classes)
    mentions = counts.sum(axis=0) + counts.sum(axis=1)
    return float(np.mean(2 * counts.diagonal()[mentions > 0] / mentions[mentions > 0]))


def open_set_accuracy(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of bags given their own class or, if that class was not in training, "novel".

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true class of each bag. Any that is not in `classes` counts as novel.
    y_pred : array of shape (n_bags,)
        What the model's ``predict`` returned.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    float
    """
    counts = open_set_confusion(y_true, y_pred, classes)
    return _share(counts.trace(), counts.sum())


def novel_recall(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of the bags of unseen classes that are called novel; NaN if there are none.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true class of each bag. Any that is not in `classes` counts as novel.
    y_pred : array of shape (n_bags,)
        What the model's ``predict`` returned.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    float
    """
    counts = open_set_confusion(y_true, y_pred, classes)
    return _share(counts[-1, -1], counts[-1].sum())


def false_novel_rate(y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike) -> float:
    """Share of the bags of known classes that are called novel; NaN if there are none.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true class of each bag. Any that is not in `classes` counts as novel.
    y_pred : array of shape (n_bags,)
        What the model's ``predict`` returned.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    float
    """
    counts = open_set_confusion(y_true, y_pred, classes)
    return _share(counts[:-1, -1].sum(), counts[:-1].sum())


def novelty_auroc(y_true: ArrayLike, novelty: ArrayLike, classes: ArrayLike) -> float:
    """Chance that a bag of an unseen class scores as more novel than a bag of a known class.

    Ties count half. NaN unless both kinds of bag are present.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true class of each bag. Any that is not in `classes` counts as novel.
    novelty : array of shape (n_bags,)
        What the model's ``novelty_score`` returned; higher is more novel.
    classes : array of shape (n_classes,)
        The classes seen in training, such as ``model.classes_``.

    Returns
    -------
    float
    """
    true, scores = _labelled_only(y_true, novelty)
    is_novel = codes_among(classes, true) == NOVEL
    n_novel = is_novel.sum()
    pairs_won = rankdata(scores.astype(float))[is_novel].sum() - n_novel * (n_novel + 1) / 2
    return _share(pairs_won, n_novel * (len(true) - n_novel))


_MEASURES = {
    "f1": open_set_f1,
    "accuracy": open_set_accuracy,
    "novel_recall": novel_recall,
    "neg_false_novel_rate": false_novel_rate,
    "novelty_auroc": novelty_auroc,
}


def open_set_scorer(measure: str = "f1") -> Callable[[Any, Any, ArrayLike], float]:
    """Make a ``scoring=`` argument for `cross_val_score` or `GridSearchCV`.

    The scorer takes the known classes from each fitted model, which may end a `Pipeline`.

    Parameters
    ----------
    measure : str, default="f1"
        "f1", "accuracy", "novel_recall", "neg_false_novel_rate" or "novelty_auroc". Higher is
        better for all, as scikit-learn requires.

    Returns
    -------
    callable
        Of a fitted model, bags and their true labels.
    """
    if measure not in _MEASURES:
        raise ValueError(f"There is no measure {measure!r}. Choose from: {', '.join(_MEASURES)}.")
    return partial(_score, measure)


def label_ranking_precisions(truth: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Return, for each bag, the average precision of its labels ranked by `scores`.

    It is 1 if all of a bag's true labels score above all its others.

    Parameters
    ----------
    truth : array of shape (n_bags, n_labels)
        1 where a bag has the label, and 0 where it has not. NaN means not known, and leaves that
        label out of the bag's ranking.
    scores : array of shape (n_bags, n_labels)
        Higher for a likelier label, such as the result of ``predict_proba``.

    Returns
    -------
    ndarray of shape (n_bags,)
        NaN for a bag that is not known to have any label.
    """
    has_label, order = np.asarray(truth, float), -np.asarray(scores, float)
    among_known, among_true = (
        rankdata(np.where(counts, order, np.inf), "max", axis=1)
        for counts in (~np.isnan(has_label), has_label == 1)
    )
    n_true = (has_label == 1).sum(axis=1)
    return ((has_label == 1) * among_true / among_known).sum(axis=1) / np.where(
        n_true, n_true, np.nan
    )


def final_estimator(model: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Look inside fitted pipelines and searches, which forward only scikit-learn's own methods.

    Returns the estimator that predicts, and a function that turns bags into that estimator's input.
    """
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return final_estimator(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return model, lambda bags: bags
    final, prepare = final_estimator(model[-1])
    return final, lambda bags: prepare(model[:-1].transform(bags) if len(model) > 1 else bags)


def _score(measure: str, model: Any, bags: Any, y_true: ArrayLike) -> float:
    final, prepare = final_estimator(model)
    method = final.novelty_score if measure == "novelty_auroc" else final.predict
    value = _MEASURES[measure](y_true, method(prepare(bags)), final.classes_)
    return -value if measure.startswith("neg_") else value


def _labelled_only(y_true: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    # As objects, so that a list such as [1, 2, "novel"] is not turned into text.
    true, other = np.asarray(y_true, dtype=object), np.asarray(values, dtype=object)
    if true.ndim != 1 or true.shape != other.shape:
        raise ValueError(
            f"Expected one label and one result per bag; got shapes {true.shape} and {other.shape}."
        )
    labelled = ~is_missing(true)
    if not labelled.any():
        raise ValueError("There is nothing to score: no bag has a true label.")
    return true[labelled], other[labelled]


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")
