"""Base classes: the public methods validate once, then call a few hooks on clean `Bags`."""

from bagwise.base.classes import ClassEstimator, ClosedSetEstimator
from bagwise.base.estimator import Ability, BagEstimator
from bagwise.base.open_set import OpenSetEstimator
from bagwise.base.pu import PUEstimator

__all__ = [
    "Ability",
    "BagEstimator",
    "ClassEstimator",
    "ClosedSetEstimator",
    "OpenSetEstimator",
    "PUEstimator",
]
