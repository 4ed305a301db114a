"""The random choices behind the kernel bank's linear-time path."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags

Positions = NDArray[np.int64]
Mask = NDArray[np.bool_]

RESERVE_ONE_IN = 3


def reserve_bags(units: Positions, strata: NDArray[Any], rng: np.random.Generator) -> Mask:
    """Mark every third unit of each stratum; a unit counts in the stratum of its first bag."""
    firsts = np.unique(units, return_index=True)[1]
    turns, _ = _turns(strata[firsts], rng)
    return np.asarray(turns % RESERVE_ONE_IN == RESERVE_ONE_IN - 1)[units]


def sample_instances(
    bags: Bags, reserved: Mask, count: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Draw instances of the bags not `reserved`, each bag having an equal say whatever its size."""
    chances = np.repeat(~reserved / bags.sizes, bags.sizes)
    count = min(count, int(np.count_nonzero(chances)))
    rows = rng.choice(bags.n_instances, count, replace=False, p=chances / chances.sum())
    return bags.take_instances(np.sort(rows))


def choose_anchors(
    strata: NDArray[Any], reserved: Mask, count: int, rng: np.random.Generator
) -> Positions:
    """Draw bags not `reserved`, from each stratum in proportion to the square root of its size."""
    candidates = np.flatnonzero(~reserved)
    turns, sizes = _turns(strata[candidates], rng)
    return np.sort(candidates[np.argsort(turns / np.sqrt(sizes), kind="stable")[:count]])


def _turns(strata: NDArray[Any], rng: np.random.Generator) -> tuple[Positions, Positions]:
    """Return each item's place in a shuffle of its stratum, and that stratum's size."""
    _, inverse, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    turns = np.empty(len(strata), np.int64)
    for stratum, size in enumerate(sizes):
        turns[inverse == stratum] = rng.permutation(size)
    return turns, sizes[inverse]
