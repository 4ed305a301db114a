"""The names that the API reference shows, and that tests/test_docstrings.py checks."""

from importlib import import_module
from inspect import ismodule
from pkgutil import resolve_name

import bagwise
from bagwise.catalogue import DETECTORS, ESTIMATORS

TASK_TITLES = {
    "closed": "Every class known",
    "novel": "Novel classes",
    "pu": "Positive and unlabelled",
}
# Users meet these in the manual or as results, though no `__all__` lists them.
FURTHER_NAMES = {
    "Bags, files and results": [
        "bagwise.evaluation.explanation.Explanation",
        "bagwise.cohort.population.Population",
    ],
    "Novel classes": [
        "bagwise.novelty.assessment.NoveltyAssessment",
        "bagwise.novelty.discovery.Discovery",
        "bagwise.novelty.lookalikes.Lookalike",
    ],
    "Positive and unlabelled": [
        "bagwise.pu.ranking.rank_unlabelled",
        "bagwise.pu.ranking.Ranking",
        "bagwise.pu.stopping.Progress",
    ],
    "For new estimators": [
        "bagwise.base.ClosedSetEstimator",
        "bagwise.base.OpenSetEstimator",
        "bagwise.base.PUEstimator",
        "bagwise.pu.held_out.HeldOutPUEstimator",
        "bagwise.base.Ability",
        "bagwise.embedding.scaling.Scaler",
    ],
}


def names_by_section() -> dict[str, list[str]]:
    """Return the dotted name of every public class and function, under a heading."""
    estimators = ESTIMATORS | DETECTORS
    sections = {
        "Bags, files and results": [
            f"bagwise.{name}" for name in bagwise.__all__ if name not in estimators
        ],
        **{title: [] for title in TASK_TITLES.values()},
    }
    for name in estimators:
        task = "novel" if name in DETECTORS else getattr(bagwise, name).task
        sections.setdefault(TASK_TITLES.get(task, "Other labels"), []).append(f"bagwise.{name}")
    for name in dir(bagwise):
        if ismodule(getattr(bagwise, name)):
            module = import_module(f"bagwise.{name}")
            names = [f"bagwise.{name}.{member}" for member in module.__all__]
            sections[f"bagwise.{name}"] = [each for each in names if callable(resolve_name(each))]
    for title, names in FURTHER_NAMES.items():
        listed = sections.setdefault(title, [])
        shown = [resolve_name(name) for names in sections.values() for name in names]
        listed += [name for name in names if resolve_name(name) not in shown]
    return sections
