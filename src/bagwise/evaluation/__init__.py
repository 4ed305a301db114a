"""Experiments: protocols, a parallel and resumable runner, and tests between methods."""

from bagwise.evaluation.class_protocols import CrossValidation, NovelClassProtocol
from bagwise.evaluation.dataset import Dataset
from bagwise.evaluation.protocol import Protocol, Split
from bagwise.evaluation.pu_protocols import MILBLEProtocol, PUProtocol
from bagwise.evaluation.results import Results
from bagwise.evaluation.runner import PROTOCOLS, evaluate
from bagwise.evaluation.statistics import (
    FriedmanTest,
    PairedTest,
    friedman_test,
    holm_correction,
    paired_test,
)

__all__ = [
    "PROTOCOLS",
    "CrossValidation",
    "Dataset",
    "FriedmanTest",
    "MILBLEProtocol",
    "NovelClassProtocol",
    "PUProtocol",
    "PairedTest",
    "Protocol",
    "Results",
    "Split",
    "evaluate",
    "friedman_test",
    "holm_correction",
    "paired_test",
]
