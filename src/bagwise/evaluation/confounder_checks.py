"""Look for confounders in each data set of an evaluation, and test the best method around them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bagwise._arrays.types import Codes
from bagwise.evaluation.confounders import facts_about, find_confounders, level_folds
from bagwise.evaluation.results import ConfounderCheck, Results
from bagwise.evaluation.study import Study
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.protocol import Split
from bagwise.tasks.scoring.base import Key

_MOST_REFITTED = 3

Rerun = Callable[[Dataset, str, list[Split]], Study | None]
"""Fits a method on other splits of a data set, and returns their study unless it failed."""


def confounder_checks(results: Results, rerun: Rerun) -> dict[str, list[ConfounderCheck]]:
    """Return the checks of each data set on which some method did not fail."""
    ranked, checks = results.ranked_methods(), {}
    for data in results.datasets:
        if method := next((each for each in ranked if (data, each) in results.studies), None):
            checks[data] = _checks(results, data, method, rerun)
    return checks


def _checks(results: Results, data: str, method: str, rerun: Rerun) -> list[ConfounderCheck]:
    study, tested = results.studies[data, method], results.tested(data)
    positions, bag_of_row = np.unique(study.positions, return_inverse=True)
    facts = facts_about(tested.bags, tested.columns).items()
    targets = tested.labels[positions]
    confounders = find_confounders(
        study.scoring,
        targets,
        results.protocol.task.strata(targets),
        tested.families[positions],
        {name: values[positions] for name, values in facts},
        study.seed,
    )
    # Bags that the user has set aside for testing must not train, even for a check.
    may_refit = tested is results.plans[data][0] and len(positions) == len(tested.bags)
    checks = []
    for rank, found in enumerate(confounders):
        check = ConfounderCheck(found, method)
        if found.predicts:
            within = study.within(found.levels[bag_of_row])
            check = replace(check, within_levels=within)
            is_separable = np.isfinite(within.values[Key(study.scoring.signal)])
            if may_refit and is_separable and rank < _MOST_REFITTED:
                held_out = _levels_held_out(results, data, method, found.levels, rerun)
                check = replace(check, levels_held_out=held_out)
        checks.append(check)
    return checks


def _levels_held_out(
    results: Results, data: str, method: str, levels: Codes, rerun: Rerun
) -> Study | None:
    (dataset, splits), protocol = results.plans[data], results.protocol
    study: Study | None = results.studies[data, method]
    if any(np.isin(levels[split.test], levels[split.train]).any() for split in splits):
        seed, strata = protocol.random_state, protocol.task.strata(dataset.labels)
        folds = level_folds(levels, strata, dataset.families, seed)
        if not all(len(train) for train, _ in folds):
            return None
        study = rerun(dataset, method, [Split(*f, seed, str(n)) for n, f in enumerate(folds, 1)])
    if study is None:
        return None
    within = study.within(study.folds)  # the folds differ in their labels, as the levels do
    return within if np.isfinite(within.values[Key(study.scoring.signal)]) else study
