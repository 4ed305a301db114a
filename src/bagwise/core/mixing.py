"""Weigh members by their held-out scores (stacking; Breiman, 1996)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Mask, Positions
from bagwise._splitting.folds import deal_folds
from bagwise.core.held_out import HeldOut, weighted_sum
from bagwise.core.member import Fit, Learner
from bagwise.core.training import Training

Errors = Callable[[Floats, Floats], Floats]
"""Given scores and targets, returns each bag's error."""

Weigh = Callable[[Sequence[Floats], Training, Positions], Floats]
"""Given each part's held-out scores, returns the parts' weights, judged on some of the bags."""

_CLEAR_GAIN = 2.5  # in standard errors
_CLEAR_SIGNAL = 2.2
_SCORES_AT_ONCE = 2**16
_N_NESTED_FOLDS = 5
_MOST_BAGS_NESTED = 1000  # on more, choosing a few weights flatters the scores next to nothing


class Mixture(NamedTuple):
    """The members' weights in scores and in explanations, and the held-out scores of their sum."""

    weights: Floats
    explanation_weights: Floats
    held_out: HeldOut


def mix(parts: Sequence[HeldOut], training: Training, weigh: Weigh) -> tuple[Floats, HeldOut]:
    """Return the parts' weights, and the mixture's held-out scores."""
    scores, everyone = [part.bags for part in parts], np.arange(len(training.targets))
    weights = weigh(scores, training, everyone)
    mixture = HeldOut.mix(parts, weights)
    is_nested = len(everyone) <= _MOST_BAGS_NESTED and training.judged_targets is None
    if not (is_nested and training.plan.families.any()):
        return weights, mixture
    nested = np.empty_like(mixture.bags)
    folds = deal_folds(training.strata, training.plan.families, _N_NESTED_FOLDS, training.rng())
    for is_out in folds == np.unique(folds)[:, None]:
        chosen_without = weigh(scores, training, everyone[~is_out])
        nested[is_out] = weighted_sum([part.nested[is_out] for part in parts], chosen_without)
    return weights, replace(mixture, nested=nested)


def least_squares_weights(scores: Sequence[Floats], training: Training, rows: Positions) -> Floats:
    """Return non-negative weights that sum to 1."""
    triangle: Any = np.zeros((1, len(scores) + 1))  # the same problem in a few rows
    for run in row_runs(len(rows), _SCORES_AT_ONCE // training.targets.shape[1]):
        own, targets = rows[run], _mixing_targets(training)[rows[run]]
        # With a single family held out, every score is 0 but for rounding, which must not count.
        more = np.dstack([*(each[own].astype(float).round(6) for each in scores), targets])
        more *= np.sqrt(training.weights[own])[:, None, None]
        triangle = np.linalg.qr(np.vstack([triangle, more[~np.isnan(targets)]]), "r")
    weights = nnls(triangle[:, :-1], triangle[:, -1])[0]
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def squared_errors(scores: Floats, targets: Floats) -> Floats:
    """Return each bag's sum of squared errors."""
    return np.nansum((scores - targets) ** 2, axis=1)


def cautious_weights(
    scores: Sequence[Floats],
    training: Training,
    rows: Positions,
    *,
    is_flexible: Mask,
    errors: Errors,
) -> Floats:
    """Mix the steady members, and let the flexible ones in as far as they clearly help.

    On a hundred bags, least squares alone would give a flexible member a weight by chance.
    """
    of_all, of_steady = least_squares_weights(scores, training, rows), np.zeros(len(scores))
    if is_flexible.all() or not of_all[is_flexible].any():
        return of_all
    steady = [scores[position] for position in np.flatnonzero(~is_flexible).tolist()]
    of_steady[~is_flexible] = least_squares_weights(steady, training, rows)
    before, after = (
        errors(weighted_sum(scores, weights)[rows], _mixing_targets(training)[rows])
        for weights in (of_steady, of_all)
    )
    gains = training.weights[rows] * (before - after)
    noise = np.linalg.norm(np.bincount(training.plan.families[rows], gains - gains.mean())) + 1e-3
    admitted = np.clip(gains.sum() / noise / _CLEAR_GAIN, 0, 1)
    return admitted * of_all + (1 - admitted) * of_steady


def mix_cautiously(
    training: Training, fits: Mapping[Learner, Fit], errors: Errors = squared_errors
) -> Mixture:
    """Mix fitted members by `cautious_weights`."""
    is_flexible = np.array([learner.is_flexible for learner in fits])
    weigh = partial(cautious_weights, is_flexible=is_flexible, errors=errors)
    weights, held_out = mix([fit.held_out for fit in fits.values()], training, weigh)
    return Mixture(weights, weights, held_out)


def _mixing_targets(training: Training) -> Floats:
    return training.targets if training.judged_targets is None else training.judged_targets


def shows_signal(held_out: HeldOut, training: Training) -> bool:
    """Tell whether the scores follow the targets by more than chance; a family counts once."""
    scores, targets = held_out.nested, training.targets
    products = (scores - scores.mean(axis=0)) * (targets - np.nanmean(targets, axis=0))
    by_family = np.bincount(training.plan.families, np.nansum(products, axis=1))
    return bool(by_family.sum() > _CLEAR_SIGNAL * np.linalg.norm(by_family) > 1e-9)
