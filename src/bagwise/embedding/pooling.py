"""Summarise each bag by the mean, maximum or minimum of every feature."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.parameters import Rule

STATISTICS = ("mean", "max", "min")
STATISTICS_RULE = Rule(
    "a tuple with one or more of 'mean', 'max' and 'min'",
    lambda value: (
        isinstance(value, tuple | list) and bool(value) and all(s in STATISTICS for s in value)
    ),
)

_CHUNK_VALUES = 2**19
_REDUCERS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda bag: bag.sum(axis=0, dtype=np.float64) / len(bag),
    "max": lambda bag: bag.max(axis=0),
    "min": lambda bag: bag.min(axis=0),
}


def pool_bags(bags: Bags, statistics: Sequence[str] = STATISTICS) -> Floats:
    """Return one float64 row per bag, with the statistics side by side.

    The shape is (n_bags, len(statistics) * n_features). Lazy bags are read a block at a time.
    """
    pool = partial(_pool_block, statistics=statistics)
    return np.concatenate(list(map_blocks(pool, bags, description="Pooling bags")))


def removal_effects(
    bags: Iterable[Floats],
    contrasts: Floats,
    score: Callable[[Floats], Floats],
    statistics: Sequence[str] = STATISTICS,
) -> Floats:
    """Return how far its bag's score falls when each instance is taken out, shape (n_instances,).

    `score` maps pooled rows to outputs, which each bag's row of `contrasts` weighs into one score.
    The only instance of a bag gets the whole score.
    """
    effects = []
    for bag, contrast in zip(bags, contrasts, strict=True):
        whole = score(pool_bag(bag, statistics)[None]) @ contrast
        if len(bag) == 1:
            effects.append(whole)
            continue
        poolers = [_pooler_without_each(bag, statistic) for statistic in statistics]
        for rows in row_runs(len(bag), _CHUNK_VALUES // bag.shape[1]):
            without = score(np.hstack([pool(bag[rows]) for pool in poolers]))
            effects.append(whole - without @ contrast)
    return np.concatenate(effects)


def instance_effects(
    bags: Iterable[Floats],
    codes: Codes,
    score: Callable[[Floats], Floats],
    statistics: Sequence[str] = STATISTICS,
) -> Floats:
    """Average each instance's `removal_effects` and its score as a bag of one, for its bag's class.

    Removal alone misses a key instance whenever the bag holds a second one.
    """
    effects = []
    for bag, code in zip(bags, codes, strict=True):
        runs = row_runs(len(bag), _CHUNK_VALUES // bag.shape[1])
        alone = np.concatenate([score(np.tile(bag[rows], len(statistics))) for rows in runs])
        own = np.eye(1, alone.shape[1], code)
        effects.append(alone[:, code] + removal_effects([bag], own, score, statistics))
    return np.concatenate(effects) / 2


def _pool_block(block: Bags, statistics: Sequence[str]) -> Floats:
    pooled = np.empty((len(block), len(statistics) * block.n_features))
    for size in np.unique(block.sizes):  # bags of one size go together
        positions = np.flatnonzero(block.sizes == size)
        for run in row_runs(len(positions), _CHUNK_VALUES // (size * block.n_features)):
            own = positions[run]
            rows = np.arange(size)[:, None] + block.offsets[own]
            pooled[own] = pool_bag(
                block.instances[rows] if len(own) > 1 else block[own[0]], statistics
            )
    return pooled


def pool_bag(bag: Floats, statistics: Sequence[str] = STATISTICS) -> Floats:
    """Return one bag's row of `pool_bags`."""
    return np.concatenate([_REDUCERS[name](bag) for name in statistics], -1, dtype=np.float64)


def _pooler_without_each(bag: Floats, statistic: str) -> Callable[[Floats], Floats]:
    """Make the function that maps instances of `bag` to the statistic of all the others."""
    if statistic == "mean":
        total = bag.sum(axis=0, dtype=np.float64)
        return lambda instances: (total - instances) / (len(bag) - 1)
    ranks = [-1, -2] if statistic == "max" else [0, 1]
    extreme, runner_up = np.partition(bag, ranks[1], axis=0)[ranks]
    return lambda instances: np.where(instances == extreme, runner_up, extreme)
