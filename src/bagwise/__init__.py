"""Multi-instance learning when labels are incomplete.

Names are imported on first use, so that ``bagwise --help`` answers at once.
"""

from importlib import import_module
from typing import Any

from bagwise.registry import DETECTORS, ESTIMATORS

__version__ = "0.1.0"

_MODULE_OF = {
    **ESTIMATORS,
    **DETECTORS,
    "Bags": "bagwise.bags",
    "BagwiseWarning": "bagwise.messages",
    "assess_novelty": "bagwise.novelty.batch_test",
    "discover_classes": "bagwise.novelty.discovery",
    "load_model": "bagwise.persistence",
    "prediction_table": "bagwise.predictions",
    "read_bags": "bagwise.reading",
    "save_model": "bagwise.persistence",
    "show_progress": "bagwise.messages",
    "use_cluster": "bagwise.cluster",
    "write_bags": "bagwise.reading",
}
_SUBMODULES = ("datasets", "encoders", "evaluation", "metrics", "pairwise", "report")


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    if name in _SUBMODULES:
        return import_module(f"bagwise.{name}")
    raise AttributeError(f"module 'bagwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULE_OF, *_SUBMODULES])


__all__ = sorted(_MODULE_OF)
