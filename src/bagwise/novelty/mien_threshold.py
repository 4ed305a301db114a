"""MIEN-metric's threshold, from the novelty of bags that its loss leaves out."""

from collections.abc import Sequence

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._splitting.folds import deal_folds
from bagwise.core.bag_size import Probes, SizeCurve
from bagwise.core.conformal import Conformal
from bagwise.novelty.mien_training import LearnedMetric, TrainingPairs

_N_FOLDS = 3
_ENOUGH_HELD_OUT = 100
_MIN_FALSE_ALARMS = 5
_N_FOLDS_OF_MANY_BAGS = 8
_HIGHEST_ALLOWANCE = 100


def plan_held_out(
    codes: Codes, families: Codes, rate: float, rng: np.random.Generator
) -> tuple[list[Mask], bool]:
    """Choose the bags to hold out of each run, and whether a last run then learns from all.

    Each run learns the weights anew, so there are only as many as give enough scores for `rate`.
    With plenty of bags, an eighth is enough, and the run that does without them is the model. No
    class is held out whole, so there may be no run at all.
    """
    has_many_bags = families.max() + 1 >= _N_FOLDS_OF_MANY_BAGS * _ENOUGH_HELD_OUT
    folds = deal_folds(codes, families, _N_FOLDS_OF_MANY_BAGS if has_many_bags else _N_FOLDS, rng)
    runs: list[Mask] = []
    enough = max(_ENOUGH_HELD_OUT, _MIN_FALSE_ALARMS / rate)
    for fold in range(folds.max() + 1):
        held_out = folds == fold
        held_out &= ~np.isin(families, families[~np.isin(codes, codes[~held_out])])
        if held_out.any():
            runs.append(held_out)
        if sum(len(np.unique(families[each])) for each in runs) >= enough:
            break
    return runs, not (has_many_bags and len(runs) == 1)


def calibrate(
    pairs: TrainingPairs,
    families: Codes,
    runs: Sequence[Mask],
    metrics: Sequence[LearnedMetric],
    limits: Sequence[float],
    rng: np.random.Generator,
) -> tuple[Conformal | None, SizeCurve]:
    """Score each run's held-out bags, and parts of them, with that run's metric and limit.

    Also returns what to allow for small bags, whose nearest instances are farther from every
    member. The log of the curve's factor is taken from their novelty.
    """
    if not runs:
        return None, SizeCurve(np.zeros(1), np.zeros(1))
    rows = np.flatnonzero(np.any(runs, axis=0))
    drawn = Probes.draw(pairs.bags.sizes, rows, rng)
    probes, parents = drawn.cut(pairs.bags).load(), drawn.parents
    sources = np.append(rows, parents)
    novelty = np.empty(len(sources))
    for held_out, metric, limit in zip(runs, metrics, limits, strict=True):
        distances = [metric.distances.T[held_out]]
        if (own := held_out[parents]).any():
            distances.append(pairs.of_parts(probes[own], parents[own]).distances(metric))
        novelty[held_out[sources]] = novelty_of(np.vstack(distances), limit)
    sizes = np.append(pairs.bags.sizes[rows], drawn.sizes)
    allowance = SizeCurve.of_weakest(-novelty, sizes, len(rows), _allowance)
    scores = (novelty - np.log(allowance.at(sizes)))[: len(rows)]
    return Conformal.fit(scores, families[rows], len(families), float(scores.max())), allowance


def novelty_of(distances: Floats, limit: float) -> Floats:
    """Return how much farther the nearest class is than the meta super-bag, or than `limit`."""
    return np.asarray(distances[:, 1:].min(axis=1) - np.minimum(distances[:, 0], limit))


def _allowance(usual: float, weakest: float) -> float:
    return float(np.exp(np.clip(usual - weakest, -_HIGHEST_ALLOWANCE, _HIGHEST_ALLOWANCE)))
