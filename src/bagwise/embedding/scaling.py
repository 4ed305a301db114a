"""Centre and scale features, so that every estimator takes raw input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats
from bagwise._runtime.devices import Array, namespace
from bagwise._runtime.stored import stored
from bagwise.bags import BLOCK_VALUES, Bags
from bagwise.blockwise import map_blocks
from bagwise.parameters import one_of

SCALING_RULE = one_of("auto", "centred", "floored", "standardised", "zscore")
SCALINGS = ("centred", "standardised")
"""The two rules under which the default estimators see the features."""

ROUNDING = 1e-12  # the mean of a constant feature varies by less, relative to its size
_CHUNK_VALUES = 2**17  # float64 scratch that stays in cache
_N_KNOTS = 32
_FARTHEST = 1e12  # far beyond any training bag, yet its square is finite in float32


@dataclass(frozen=True)
class Moments:
    """Each feature's mean, variance and range over `count` instances. ``a + b`` pools two."""

    count: int
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(cls, bags: Bags) -> "Moments":
        """Measure the bags in one pass."""
        first, *rest = map_blocks(_block_moments, bags, description="Measuring features")
        return sum(rest, first)

    @property
    def deviation(self) -> NDArray[np.float64]:
        """The standard deviation, exactly 0 for constant features."""
        return np.where(self.high > self.low, np.sqrt(self.variance), 0.0)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, shift = other.count / count, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + share * shift, variance, low, high)


@stored("Scaler", "centre scale")
@dataclass(frozen=True)
class Scaler:
    """``(x - centre) / scale``, in float64 wherever a large offset would cost precision.

    The rules:

    - ``"centred"``: one common factor, which brings the mean squared norm to 1.
    - ``"floored"``: each feature over ``max(sd, 0.1 x the median non-zero sd)``, then that factor.
    - ``"standardised"``: each feature over ``max(sd, range / 30)``, then that factor. No feature's
      unit matters, and one that is rarely set is not blown up.
    - ``"auto"``: floored if the largest sd is over 30 times that median, else centred.
    - ``"zscore"``: each feature over its sd, with no common factor.

    Parameters
    ----------
    centre : ndarray of shape (n_features,)
    scale : ndarray of shape (n_features,)
    """

    centre: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, bags: Bags, rule: str = "auto") -> Self:
        """Fit on the instances of `bags`."""
        return cls.from_moments(Moments.of(bags), rule)

    @classmethod
    def from_moments(cls, moments: Moments, rule: str = "auto") -> Self:
        """Fit from measured moments, so that several rules share one pass over the data."""
        if not SCALING_RULE.accepts(rule):
            raise ValueError(f"The scaling rule must be {SCALING_RULE.wording}, not {rule!r}.")
        deviation = moments.deviation
        varies = deviation > 0
        centre = np.where(varies, moments.mean, moments.low)
        if not varies.any():
            return cls(centre, np.ones_like(centre))
        typical = np.median(deviation[varies])
        if rule == "zscore":
            return cls(centre, np.where(varies, deviation, typical))
        scale = np.ones_like(centre)
        if rule == "standardised":
            span = moments.high - moments.low
            is_rounding = span <= 1e-6 * np.abs(centre)
            scale = np.maximum(deviation, np.where(is_rounding, typical, span / 30))
        if rule == "floored" or (rule == "auto" and deviation.max() > 30 * typical):
            scale = np.maximum(deviation, 0.1 * typical)
        return cls(centre, scale * np.linalg.norm(deviation / scale))

    @classmethod
    def blend(cls, scalers: Sequence[Self]) -> Self:
        """Return the scaling whose squared distances are the mean of those under `scalers`."""
        return cls(scalers[0].centre, np.mean([each.scale**-2 for each in scalers], axis=0) ** -0.5)

    @classmethod
    def fit_blend(cls, instances: Floats) -> Self:
        """Fit the blend of the centred and the standardised scaling, in which both survive."""
        moments = Moments.of(Bags([instances]))
        return cls.blend([cls.from_moments(moments, rule) for rule in SCALINGS])

    def transform(self, bags: Bags, dtype: type = np.float32) -> Bags:
        """Return the scaled bags, in memory."""
        return bags.with_instances(self.transform_instances(bags.instances, dtype))

    def transform_instances(
        self, instances: Array, dtype: type = np.float32, *, clips: bool = True
    ) -> Array:
        """Scale a matrix of shape (n_instances, n_features), here or on the device that has it.

        If it `clips`, absurd values are cut down until their squares are finite.
        """
        xp = namespace(instances)
        kind = getattr(xp, dtype.__name__)
        scaled = xp.empty(instances.shape, dtype=kind, device=instances.device)
        in_place = instances.dtype == kind == xp.float32 and self._is_mild
        centre, factor = (
            xp.asarray(each.astype("f4" if in_place else "f8"), device=instances.device)
            for each in (self.centre, 1 / self.scale)
        )
        n_values = _CHUNK_VALUES if xp is np else BLOCK_VALUES
        for rows in row_runs(len(instances), n_values // instances.shape[1]):
            with np.errstate(over="ignore"):
                chunk = xp.subtract(instances[rows], centre, out=scaled[rows] if in_place else None)
                chunk *= factor
            if clips or not in_place:
                xp.clip(chunk, -_FARTHEST, _FARTHEST, out=chunk)
            if not in_place:
                scaled[rows] = chunk
        return scaled

    @cached_property
    def _is_mild(self) -> bool:
        """Whether float32 loses next to nothing."""
        in_range = 1e-20 < self.scale.min() <= self.scale.max() < 1e20
        return bool(in_range and np.linalg.norm(self.centre / self.scale) < 10)


@stored("ZScores", "centre scale limit")
@dataclass(frozen=True)
class ZScores:
    """Z-scores of rows that describe whole bags, clipped at ±`limit`: maxima have heavy tails."""

    centre: Floats
    scale: Floats
    limit: float = 5.0

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Measure each column; constant ones are ignored."""
        varies = np.ptp(rows, axis=0) > ROUNDING * np.abs(rows).max(axis=0)
        return cls(rows.mean(axis=0), np.where(varies, rows.std(axis=0), np.inf))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.centre)

    def transform(self, rows: Floats) -> NDArray[np.float32]:
        """Return the z-scores, in the shape of `rows`."""
        return ((rows - self.centre) / self.scale).clip(-self.limit, self.limit).astype(np.float32)


@stored("Directions", "centre scale limit")
@dataclass(frozen=True)
class Directions(ZScores):
    """Z-scores divided by their length.

    How far a bag's mean lies from the centre says more about its size and noise than its class.
    """

    limit: float = _FARTHEST

    def transform(self, rows: Floats) -> NDArray[np.float32]:
        scaled = super().transform(rows)
        return scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + np.float32(1e-6))


@stored("Ranks", "knots tolerances")
@dataclass(frozen=True)
class Ranks:
    """Counts the training quantiles below each value twice, and those that tie with it once.

    Attributes
    ----------
    knots : ndarray of shape (n_knots, n_columns)
    tolerances : ndarray of shape (n_columns,)
        Values this near a knot tie with it, so that rounding errors are not ranked.
    """

    knots: Floats
    tolerances: Floats

    @classmethod
    def fit(cls, pooled: Floats) -> Self:
        """Take the quantiles of each column of `pooled`."""
        levels = (np.arange(_N_KNOTS) + 0.5) / _N_KNOTS
        knots = np.sort(pooled, axis=0)[np.ceil(levels * len(pooled)).astype(int) - 1]
        spread, rounding = np.ptp(knots, axis=0), ROUNDING * np.abs(knots).max(axis=0)
        return cls(knots, np.where(spread > rounding, 1e-6 * spread + rounding, np.inf))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.tolerances)

    def transform(self, pooled: Floats) -> NDArray[np.uint8]:
        """Return the ranks, in the shape of `pooled`."""
        ranks = np.zeros(pooled.shape, np.uint8)
        for edge in (*(self.knots - self.tolerances), *(self.knots + self.tolerances)):
            ranks += (pooled > edge).view(np.uint8)
        return ranks


def _block_moments(block: Bags) -> Moments:
    instances = block.instances
    mean = instances.mean(axis=0, dtype=np.float64)
    squares = np.zeros_like(mean)
    for rows in row_runs(len(instances), _CHUNK_VALUES // instances.shape[1]):
        centred = instances[rows] - mean
        squares += np.einsum("ij,ij->j", centred, centred)
    if not np.isfinite(squares).all():
        raise ValueError(
            f"Column {np.argmin(np.isfinite(squares))} has values too large to compute with. "
            "Check it for errors, or divide it by a constant."
        )
    low, high = instances.min(axis=0).astype(np.float64), instances.max(axis=0).astype(np.float64)
    return Moments(len(instances), mean, squares / len(instances), low, high)
