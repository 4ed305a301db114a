"""The fixed table of estimators: their stable names, modules and ``--method`` names.

An estimator listed here is importable from ``bagwise``, can be saved, has a command-line name and
goes through the common checks. Nothing is imported until it is asked for.
"""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, TypeVar

Job = Literal["novel", "pu", "closed"]
T = TypeVar("T")

ESTIMATORS = {
    "OpenSetClassifier": "bagwise.novelty.open_set",
    "MIENMetric": "bagwise.novelty.mien",
    "OVRMIL": "bagwise.novelty.ovr_mil",
    "MIMLNC": "bagwise.novelty.mimlnc",
    "DetectThenClassify": "bagwise.novelty.detect_then_classify",
    "PUClassifier": "bagwise.pu.pu_classifier",
    "MILBLE": "bagwise.pu.milble",
    "PUSKC": "bagwise.pu.puskc",
    "UnlabelledAsNegative": "bagwise.pu.unlabelled_as_negative",
    "BagClassifier": "bagwise.classify.bag_classifier",
    "MiGraph": "bagwise.classify.migraph",
    "MiFV": "bagwise.classify.mifv",
    "MiVLAD": "bagwise.classify.mivlad",
    "MIBoosting": "bagwise.classify.miboosting",
    "MISVM": "bagwise.classify.misvm",
    "EMDD": "bagwise.classify.emdd",
    "CitationKNN": "bagwise.classify.citation_knn",
    "KISVM": "bagwise.classify.kisvm",
    "MILDM": "bagwise.classify.mildm",
    "MILES": "bagwise.classify.miles",
    "PoolingClassifier": "bagwise.classify.pooling",
    "AttentionMIL": "bagwise.classify.attention",
}

DETECTORS = {
    "MeanLOF": "bagwise.novelty.mean_lof",
    "MeanIsolationForest": "bagwise.novelty.mean_isolation_forest",
    "IMLOF": "bagwise.novelty.imlof",
    "OCMIL": "bagwise.novelty.ocmil",
}

# Packages whose @storable classes a model may hold although its own module never imports them.
_PART_PACKAGES = ("bagwise.encoders",)
_parts: dict[str, type] = {}


@dataclass(frozen=True)
class Method:
    """What a ``--method`` name stands for."""

    job: Job
    estimator: str
    parameters: dict[str, Any] = field(default_factory=dict)
    detector: str | None = None


METHODS = {
    "open-set": Method("novel", "OpenSetClassifier"),
    "mien": Method("novel", "MIENMetric"),
    "ovr-mil": Method("novel", "OVRMIL"),
    "mimlnc": Method("novel", "MIMLNC"),
    "lof": Method("novel", "DetectThenClassify", detector="MeanLOF"),
    "iforest": Method("novel", "DetectThenClassify", detector="MeanIsolationForest"),
    "i-mlof": Method("novel", "DetectThenClassify", detector="IMLOF"),
    "oc-mil": Method("novel", "DetectThenClassify", detector="OCMIL"),
    "pu": Method("pu", "PUClassifier"),
    "milble": Method("pu", "MILBLE"),
    "pu-skc": Method("pu", "PUSKC"),
    "bag-classifier": Method("closed", "BagClassifier"),
    "migraph": Method("closed", "MiGraph"),
    "mifv": Method("closed", "MiFV"),
    "mivlad": Method("closed", "MiVLAD"),
    "miboosting": Method("closed", "MIBoosting"),
    "mi-svm": Method("closed", "MISVM", {"variant": "instance"}),
    "mi-svm-bag": Method("closed", "MISVM", {"variant": "bag"}),
    "em-dd": Method("closed", "EMDD"),
    "citation-knn": Method("closed", "CitationKNN"),
    "ki-svm": Method("closed", "KISVM", {"variant": "instance"}),
    "ki-svm-bag": Method("closed", "KISVM", {"variant": "bag"}),
    "mildm": Method("closed", "MILDM"),
    "miles": Method("closed", "MILES"),
    "pooling": Method("closed", "PoolingClassifier"),
    "attention": Method("closed", "AttentionMIL"),
}

DEFAULT_METHODS: dict[Job, str] = {"novel": "open-set", "pu": "pu", "closed": "bag-classifier"}


def find_method(name: str, job: Job) -> Method:
    """Look up a ``--method`` name, ignoring case and hyphens; ``auto`` is the default for `job`."""
    if name == "MI-SVM":  # the literature tells the two variants apart by case alone
        return METHODS["mi-svm-bag"]
    spellings = {known.replace("-", ""): method for known, method in METHODS.items()}
    spellings["auto"] = METHODS[DEFAULT_METHODS[job]]
    spellings["mienmetric"] = METHODS["mien"]
    try:
        return spellings[name.lower().replace("-", "").replace("_", "")]
    except KeyError:
        raise ValueError(
            f"There is no method {name!r}. Choose from: auto, {', '.join(METHODS)}."
        ) from None


def make_estimator(name: str, job: Job) -> Any:
    """Build the unfitted estimator that a ``--method`` name stands for.

    A closed-set method asked to do the PU job treats unlabelled bags as negatives.
    """
    method = find_method(name, job)
    if (method.job == "pu" and job != "pu") or (method.job == "novel" and job == "pu"):
        suitable = [n for n, m in METHODS.items() if m.job in (job, "closed")]
        needs = "positive and unlabelled bags" if method.job == "pu" else "bags labelled by class"
        raise ValueError(
            f"Method {name!r} learns from {needs}. For this job choose from: {', '.join(suitable)}."
        )
    parameters = dict(method.parameters)
    if method.detector:
        parameters["detector"] = find_class(method.detector)()
    estimator = find_class(method.estimator)(**parameters)
    if job == "pu" and method.job == "closed":
        return find_class("UnlabelledAsNegative")(classifier=estimator)
    return estimator


def storable(cls: type[T]) -> type[T]:
    """Let saved models hold instances of this class. Its name becomes part of the file format."""
    if _parts.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")
    _parts[cls.__name__] = cls
    return cls


def find_class(name: str) -> type:
    """Return the class with this stable name, or raise KeyError."""
    if module := ESTIMATORS.get(name) or DETECTORS.get(name):
        found: type = getattr(import_module(module), name)
        return found
    if name not in _parts:
        for package in _PART_PACKAGES:
            import_module(package)
    return _parts[name]
