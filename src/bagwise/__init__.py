"""Multi-instance learning when labels are incomplete.

Names are imported on first use, so that ``bagwise --help`` answers at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bagwise.catalogue import DETECTORS, ESTIMATORS

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow the table below
    from bagwise._runtime.dask_backend import use_cluster as use_cluster
    from bagwise._runtime.messages import BagwiseWarning as BagwiseWarning
    from bagwise._runtime.messages import show_progress as show_progress
    from bagwise.bags import Bags as Bags
    from bagwise.classify.attention import AttentionMIL as AttentionMIL
    from bagwise.classify.bag_classifier import BagClassifier as BagClassifier
    from bagwise.classify.citation_knn import CitationKNN as CitationKNN
    from bagwise.classify.emdd import EMDD as EMDD
    from bagwise.classify.kisvm import KISVM as KISVM
    from bagwise.classify.miboosting import MIBoosting as MIBoosting
    from bagwise.classify.mifv import MiFV as MiFV
    from bagwise.classify.migraph import MiGraph as MiGraph
    from bagwise.classify.mildm import MILDM as MILDM
    from bagwise.classify.miles import MILES as MILES
    from bagwise.classify.misvm import MISVM as MISVM
    from bagwise.classify.mivlad import MiVLAD as MiVLAD
    from bagwise.classify.multilabel import MultiLabelClassifier as MultiLabelClassifier
    from bagwise.classify.pooling import PoolingClassifier as PoolingClassifier
    from bagwise.evaluation.explaining import explain_cohort as explain_cohort
    from bagwise.io.annotated import add_to_obs as add_to_obs
    from bagwise.novelty.assessment import assess_novelty as assess_novelty
    from bagwise.novelty.detect_then_classify import DetectThenClassify as DetectThenClassify
    from bagwise.novelty.discovery import discover_classes as discover_classes
    from bagwise.novelty.imlof import IMLOF as IMLOF
    from bagwise.novelty.mean_isolation_forest import MeanIsolationForest as MeanIsolationForest
    from bagwise.novelty.mean_lof import MeanLOF as MeanLOF
    from bagwise.novelty.mien import MIENMetric as MIENMetric
    from bagwise.novelty.mimlnc import MIMLNC as MIMLNC
    from bagwise.novelty.ocmil import OCMIL as OCMIL
    from bagwise.novelty.open_set import OpenSetClassifier as OpenSetClassifier
    from bagwise.novelty.ovr_mil import OVRMIL as OVRMIL
    from bagwise.novelty.shift import remove_shift as remove_shift
    from bagwise.persistence import load_model as load_model
    from bagwise.persistence import save_model as save_model
    from bagwise.pu.milble import MILBLE as MILBLE
    from bagwise.pu.pu_classifier import PUClassifier as PUClassifier
    from bagwise.pu.puskc import PUSKC as PUSKC
    from bagwise.pu.unlabelled_as_negative import UnlabelledAsNegative as UnlabelledAsNegative
    from bagwise.reading.read import read_bags as read_bags
    from bagwise.reading.write import write_bags as write_bags
    from bagwise.regress.bag_regressor import BagRegressor as BagRegressor
    from bagwise.regress.bag_survival import BagSurvival as BagSurvival
    from bagwise.screening.screening import Screening as Screening
    from bagwise.tasks.predictions import prediction_table as prediction_table

__version__ = "0.2.0"

_MODULE_OF = {
    **ESTIMATORS,
    **DETECTORS,
    "Bags": "bagwise.bags",
    "BagwiseWarning": "bagwise._runtime.messages",
    "Screening": "bagwise.screening.screening",
    "add_to_obs": "bagwise.io.annotated",
    "assess_novelty": "bagwise.novelty.assessment",
    "discover_classes": "bagwise.novelty.discovery",
    "explain_cohort": "bagwise.evaluation.explaining",
    "load_model": "bagwise.persistence",
    "prediction_table": "bagwise.tasks.predictions",
    "read_bags": "bagwise.reading.read",
    "remove_shift": "bagwise.novelty.shift",
    "save_model": "bagwise.persistence",
    "show_progress": "bagwise._runtime.messages",
    "use_cluster": "bagwise._runtime.dask_backend",
    "write_bags": "bagwise.reading.write",
}
_SUBMODULES = (
    "datasets",
    "encoders",
    "evaluation",
    "metrics",
    "pairwise",
    "preprocessing",
    "report",
)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    if name in _SUBMODULES:
        return import_module(f"bagwise.{name}")
    raise AttributeError(f"module 'bagwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULE_OF, *_SUBMODULES])


__all__ = sorted(_MODULE_OF)
