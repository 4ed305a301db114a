"""From resampled figures to a 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from bagwise._arrays.types import Floats

LEVEL = 0.95


class Figure(NamedTuple):
    """A measured value and its interval, which is NaN where there is none."""

    value: float
    low: float
    high: float


def share_interval(
    value: float, draws: Floats, sizes: tuple[float, float], n_families: int, widening: float
) -> Figure:
    """Return Wilson's interval for the sample size that gives the bootstrap's variance.

    Near 0 and 1, where resampling shows no variance, that size tends to the first of `sizes`. It
    never exceeds the second, as a lucky draw of a rare class would make it (Korn and Graubard).
    """
    support, ceiling = sizes
    value, pull = min(max(value, 0.0), 1.0), 0.25 / support
    variance = draws.var() * n_families / (n_families - 1) * widening**2
    size = min((value * (1 - value) + pull) / (variance + pull / support), ceiling / widening**2)
    spread = stats.t.ppf((1 + LEVEL) / 2, n_families - 1) ** 2 / size
    half = np.sqrt(spread * value * (1 - value) + spread**2 / 4)
    low, high = ((value + spread / 2 + sign * half) / (1 + spread) for sign in (-1, 1))
    return Figure(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


def allowing_for(parts: list[Figure], mean: Figure) -> Figure:
    """Widen a mean's interval to what its parts' intervals imply (Zou and Donner's MOVER).

    A rare class that is never found has no variance under resampling, yet is far from certain.
    """
    values, lows, highs = np.transpose(parts)
    down, up = (float(np.linalg.norm(ends - values)) / len(parts) for ends in (lows, highs))
    return mean._replace(low=min(mean.low, mean.value - down), high=max(mean.high, mean.value + up))


def percentile_interval(value: float, draws: Floats, n_families: int, widening: float) -> Figure:
    """Return percentiles, moved outwards as Student's t is from the normal (Hesterberg 2015)."""
    reach = stats.t.ppf((1 + LEVEL) / 2, n_families - 1) * np.sqrt(n_families / (n_families - 1))
    tail = stats.norm.sf(reach * widening)
    low, high = np.quantile(draws, [tail, 1 - tail])
    return Figure(value, min(float(low), value), max(float(high), value))
