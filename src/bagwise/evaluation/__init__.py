"""Experiments: protocols, a parallel and resumable runner, and tests between methods."""

from bagwise.evaluation.confounders import ConfounderWarning
from bagwise.evaluation.results import Results
from bagwise.evaluation.runner import evaluate
from bagwise.evaluation.statistics import (
    FriedmanTest,
    PairedTest,
    friedman_test,
    holm_correction,
    paired_test,
)
from bagwise.tasks import PROTOCOLS
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.designs import CrossValidation, ExternalCohort, GivenSplit, SplitterProtocol
from bagwise.tasks.novel_protocol import NovelClassProtocol
from bagwise.tasks.protocol import Protocol, Split
from bagwise.tasks.pu_protocols import MILBLEProtocol, PUProtocol

__all__ = [
    "PROTOCOLS",
    "ConfounderWarning",
    "CrossValidation",
    "Dataset",
    "ExternalCohort",
    "FriedmanTest",
    "GivenSplit",
    "MILBLEProtocol",
    "NovelClassProtocol",
    "PUProtocol",
    "PairedTest",
    "Protocol",
    "Results",
    "Split",
    "SplitterProtocol",
    "evaluate",
    "friedman_test",
    "holm_correction",
    "paired_test",
]
