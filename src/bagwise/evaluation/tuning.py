"""Choose an estimator's parameters from its training bags alone."""

from collections.abc import Collection
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, RandomizedSearchCV

from bagwise.bags import Bags
from bagwise.evaluation.protocol import Protocol


def fit_copy(estimator: Any, bags: Bags, targets: np.ndarray) -> Any:
    """Fit a clone. Our estimators read the groups from the bags; a search must be handed them."""
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV) and bags.groups is not None:
        return clone(estimator).fit(bags, targets, groups=bags.groups)
    return clone(estimator).fit(bags, targets)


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

    Ties go to the earlier candidate. One that cannot be fitted loses, unless none can.
    """
    if len(candidates) == 1:
        return candidates[0]
    totals = np.zeros(len(candidates))
    for train, test in protocol.inner_folds(targets, bags.groups, seed):
        train_bags, test_bags = bags[train], bags[test]
        for position in np.flatnonzero(np.isfinite(totals)):
            candidate = clone(estimator).set_params(**candidates[position])
            try:
                model = fit_copy(candidate, train_bags, targets[train])
                totals[position] += protocol.inner_score(model, test_bags, targets[test])
            except (ValueError, ArithmeticError):
                totals[position] = -np.inf
                if not np.isfinite(totals).any():
                    raise
    return candidates[int(totals.round(12).argmax())]


def _same(first: Any, second: Any) -> bool:
    return first is second or bool(
        np.array_equal(np.array(first, object), np.array(second, object))
    )
