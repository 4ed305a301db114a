"""Choose an estimator's parameters from its training bags alone."""

from collections.abc import Collection
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    RandomizedSearchCV,
)

from bagwise._runtime.messages import warn
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.tasks.protocol import Protocol
from bagwise.tasks.splits import stratified_folds
from bagwise.tasks.task import Task


def fit_copy(estimator: Any, bags: Bags, targets: np.ndarray, task: Task) -> Any:
    """Fit a clone. Our estimators find the families themselves; a search must be handed them."""
    copy = clone(estimator)
    if not isinstance(copy, GridSearchCV | RandomizedSearchCV):
        return copy.fit(bags, targets)
    families = families_of(bags)
    if copy.cv is None or isinstance(copy.cv, int):  # its usual folds would ignore them
        copy.set_params(cv=stratified_folds(task.strata(targets), families, copy.cv or 5, 0))
    return copy.fit(bags, targets, groups=families if families.max() + 1 < len(bags) else None)


def tuning_candidates(estimator: Any, keep: Collection[str] = ()) -> list[dict[str, Any]]:
    """List the changes of parameters to try, the smallest first, beginning with none.

    They come from the estimator's ``tuning_grid`` or, if it has none, from those of its parts,
    such as the steps of a `Pipeline`. A parameter that is named in `keep`, or was set away from its
    default, stays as it is.
    """
    current = estimator.get_params()
    changes = [
        {n: v for n, v in setting.items() if n not in keep and not _same(v, current.get(n))}
        for setting in _settings(estimator)
    ]
    distinct = {repr(change): change for change in [{}, *changes]}
    return sorted(distinct.values(), key=len)


def _settings(estimator: Any) -> list[dict[str, Any]]:
    if grid := getattr(estimator, "tuning_grid", None):
        declared = signature(type(estimator)).parameters
        chosen = estimator.get_params(deep=False).items()
        keep = {name for name, value in chosen if not _same(value, declared[name].default)}
        return [{n: v for n, v in each.items() if n not in keep} for each in ParameterGrid(grid)]
    settings: list[dict[str, Any]] = [{}]
    for name, part in estimator.get_params().items():
        if "__" not in name and hasattr(part, "get_params") and not isinstance(part, type):
            settings = [
                earlier | {f"{name}__{key}": value for key, value in setting.items()}
                for earlier in settings
                for setting in _settings(part)
            ]
    return settings


def tune(
    estimator: Any,
    candidates: list[dict[str, Any]],
    bags: Bags,
    targets: np.ndarray,
    protocol: Protocol,
    seed: int,
) -> dict[str, Any]:
    """Return the candidate with the best mean score on the protocol's inner folds.

    Ties go to the earlier candidate, and one that cannot be fitted loses. A fold on which none can,
    as when it leaves a single class to train on, does not count.
    """
    if len(candidates) == 1:
        return candidates[0]
    try:
        folds = protocol.inner_folds(targets, families_of(bags), seed)
    except ValueError:
        folds = []
    scores = np.full((len(folds), len(candidates)), -np.inf)
    for fold, (train, test) in enumerate(folds):
        train_bags, test_bags = bags[train], bags[test]
        for position, changes in enumerate(candidates):
            with suppress(ValueError, ArithmeticError):
                changed = clone(estimator).set_params(**changes)
                model = fit_copy(changed, train_bags, targets[train], protocol.task)
                score = protocol.scoring.inner_score(model, test_bags, targets[test])
                scores[fold, position] = score
    usable = scores[np.isfinite(scores).any(axis=1)]
    if not len(usable):
        warn(
            "Tuning divides the training bags again, but no such part could be fitted, so "
            "nothing was tuned. There may be too few bags of some class."
        )
    return candidates[int(usable.sum(axis=0).round(12).argmax())]


def _same(first: Any, second: Any) -> bool:
    return first is second or bool(
        np.array_equal(np.array(first, object), np.array(second, object))
    )
