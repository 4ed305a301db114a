"""What each estimator does, in words that can follow "The method was"."""

import inspect
from typing import Any

from sklearn.pipeline import Pipeline

_ENSEMBLE = (
    "an ensemble of ridge regressions on summaries of whole bags and of learned scores of single "
    "instances, weighted by their held-out fit to the training bags"
)
_DESCRIPTIONS = {
    "BagClassifier": _ENSEMBLE,
    "OpenSetClassifier": f"{_ENSEMBLE}, which calls a bag novel above a threshold that is set on "
    "held-out training bags",
    "PUClassifier": f"{_ENSEMBLE}, which learns to tell labelled from unlabelled bags",
    "MultiLabelClassifier": f"{_ENSEMBLE}, with a calibrated probability for each label",
    "BagRegressor": f"{_ENSEMBLE}, which predicts a number with a conformal interval",
    "BagSurvival": f"{_ENSEMBLE}, which regresses the martingale residuals and turns its score "
    "into a risk by a Cox model",
    "MIENMetric": "MIEN-metric, which learns distances from a bag to each class's key instances, "
    "and calls a bag novel if it is near none",
    "OVRMIL": "a support vector machine on the miGraph kernel for each class, with a bag called "
    "novel if none claims it",
    "MIMLNC": "a softmax classifier of instances, with an extra class for those of no known class",
    "DetectThenClassify": "an outlier detector for novel bags, and a classifier for the others",
    "MILBLE": "MILBLE, a linear model that embeds the instances of the labelled bags and the whole "
    "unlabelled bags in one space",
    "PUSKC": "PU-SKC, a kernel classifier of each bag's minima and maxima, fitted to an unbiased "
    "positive-unlabelled risk",
    "UnlabelledAsNegative": "a classifier that takes every unlabelled bag to be negative",
    "MiGraph": "a support vector machine on the miGraph kernel between bags",
    "MiFV": "a linear support vector machine on each bag's Fisher vector",
    "MiVLAD": "a linear support vector machine on each bag's residuals from k-means centres",
    "MIBoosting": "AdaBoost on bags, with decision trees on their instances",
    "MISVM": "a support vector machine on instances, whose hidden labels are estimated in turn",
    "EMDD": "EM-DD, which seeks a point near every positive bag and far from the others",
    "CitationKNN": "Citation-kNN, a vote among a bag's nearest training bags and those that have "
    "it among their own nearest",
    "KISVM": "KI-SVM, a support vector machine that chooses a key instance in each positive bag",
    "MILDM": "a classifier of each bag's similarity to the most discriminative training instances",
    "MILES": "a sparse linear support vector machine on each bag's similarity to every training "
    "instance",
    "PoolingClassifier": "a support vector machine on each bag's feature means, maxima and minima",
    "AttentionMIL": "a neural network that pools the instances by gated attention",
}


def describe_method(name: str, estimator: Any) -> str:
    """Say what a method is and how it was set, and cite its paper if its docstring does."""
    last = type(estimator[-1] if isinstance(estimator, Pipeline) else estimator)
    spelled = " ".join(repr(estimator).split())
    if not last.__module__.startswith("bagwise.") or last.__name__ not in _DESCRIPTIONS:
        return f"The method {name} was {spelled}."
    references = (inspect.getdoc(last) or "").partition("References\n----------\n")[2]
    paper = " ".join(references.partition("\n\n")[0].split()).removesuffix(".")
    cited = f" [{paper}]" if paper else ""
    if spelled == f"{last.__name__}()":
        settings = "All its parameters were at their defaults."
    elif spelled.startswith(f"{last.__name__}("):
        changed = spelled.removeprefix(last.__name__)[1:-1]
        settings = f"It ran with {changed}, and all other parameters at their defaults."
    else:
        settings = f"It was the last step of {spelled}."
    return f"The method {name} was {_DESCRIPTIONS[last.__name__]}{cited}. {settings}"
