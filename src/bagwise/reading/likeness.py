"""The test for groups: are the bags that a column ties together more alike than chance allows?"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import has_target
from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise.bags import Bags

_N_SHUFFLES = 200
_FIRST_SHUFFLES = 20  # most columns fail within these
_MOST_DIMENSIONS = 64
_MOST_INSTANCES = 500
_MOST_ROWS = 5000
_N_BANDS = 5


class Likeness(NamedTuple):
    """How much closer tied bags lie than shuffled ones.

    Attributes
    ----------
    share : float
        Of the variance that shuffled bags have within ties, the share that the real ones lack.
    z : float
        The same, in standard deviations of the shuffles.
    pvalue : float
    """

    share: float
    z: float
    pvalue: float


@dataclass(frozen=True)
class Outcome:
    """Labels of any kind, in the forms that tests need.

    Attributes
    ----------
    strata : ndarray of shape (n_bags,)
        Each bag's class, or its band of amounts. Bags without a label have one of their own.
    amounts : ndarray of shape (n_bags,), optional
        For a regression or survival, the rank of each value or time, from 0 to 1.
    is_known : ndarray of shape (n_bags,)
    """

    strata: Codes
    amounts: Floats | None
    is_known: Mask

    @classmethod
    def of(cls, y: NDArray[Any] | None, n_bags: int, task: str | None) -> "Outcome":
        """Describe labels as `read_bags` returns them."""
        if y is None:
            return cls(np.zeros(n_bags, np.int64), None, np.zeros(n_bags, bool))
        is_known = has_target(y)
        if task in ("regression", "survival"):
            values = np.where(is_known, y["time"] if y.dtype.names else y, np.inf)
            ranks = np.searchsorted(np.sort(values), values) / max(is_known.sum(), 1)
            bands = np.unique(np.floor(ranks * _N_BANDS), return_inverse=True)[1]
            return cls(bands, ranks, is_known)
        rows = np.nan_to_num(y, nan=-1) if y.ndim > 1 else y.astype(str)
        strata = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        if len(np.unique(strata[is_known])) == 1:  # marked against unmarked bags
            is_known = np.ones(n_bags, bool)
        return cls(strata, None, is_known)

    def as_points(self, positions: Positions) -> Floats:
        """Return the labels of some bags as rows of numbers."""
        if self.amounts is not None:
            return self.amounts[positions, None]
        codes = np.unique(self.strata[positions], return_inverse=True)[1]
        return np.eye(codes.max() + 1)[codes]


class BagMeans:
    """The mean instance of each bag, worked out when it is first needed."""

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self._means: dict[int, NDArray[Any]] = {}

    def __getitem__(self, positions: Positions) -> Floats:
        for at in set(positions.tolist()).difference(self._means):
            bag = self.bags[at]
            spread = bag[:: max(1, len(bag) // _MOST_INSTANCES)]
            self._means[at] = spread.mean(axis=0, dtype=np.float64).astype(spread.dtype)
        return np.array([self._means[at] for at in positions.tolist()], np.float64)


def likeness(points: Floats, ties: Codes, strata: Codes, trend: Floats | None = None) -> Likeness:
    """Compare the spread of `points` within `ties` with that after shuffling them within `strata`.

    So whatever the strata explain, and any straight line in `trend`, does not count.
    """
    rng = np.random.default_rng(0)
    order = np.argsort(ties, kind="stable")
    ties, strata = ties[order], np.unique(strata[order], return_inverse=True)[1]
    points = _residuals(points[order], strata)
    if trend is not None and (line := _residuals(trend[order, None], strata)).any():
        points = points - line @ np.linalg.lstsq(line, points)[0]
    spread = points.std(axis=0)
    is_varied = spread > 1e-9 * np.abs(points).max(initial=0) + 1e-30
    points = np.clip(points[:, is_varied] / spread[is_varied], -4, 4)
    if not points.size:
        return Likeness(0.0, 0.0, 1.0)
    if points.shape[1] > _MOST_DIMENSIONS:
        points = points @ rng.normal(size=(points.shape[1], _MOST_DIMENSIONS))
    _, starts, sizes = np.unique(ties, return_index=True, return_counts=True)
    total, by_stratum = np.square(points).sum(), np.argsort(strata, kind="stable")

    def spread_within(rows: Floats) -> float:
        between = np.square(np.add.reduceat(rows, starts)).sum(axis=1) @ (1 / sizes)
        return float(max(total - between, 1e-6 * total))

    observed, shuffled, rows = spread_within(points), [], np.empty_like(points)
    for number in range(1, _N_SHUFFLES + 1):
        rows[by_stratum] = points[np.lexsort((rng.random(len(ties)), strata))]
        shuffled.append(spread_within(rows))
        if number == _FIRST_SHUFFLES and np.mean(np.array(shuffled) <= observed) > 0.2:
            break
    logs = np.log(shuffled)
    return Likeness(
        float(1 - observed / np.mean(shuffled)),
        float((logs.mean() - np.log(observed)) / max(logs.std(), 1e-9)),
        float((1 + np.sum(np.array(shuffled) <= observed * (1 + 1e-9))) / (1 + len(shuffled))),
    )


def is_unordered(points: NDArray[Any], values: NDArray[Any]) -> bool:
    """Whether the points of one value lie much closer than those of neighbouring values."""
    order = np.lexsort((np.random.default_rng(0).random(len(values)), values))[:_MOST_ROWS]
    rows = points[order] / np.maximum(points[order].std(axis=0), 1e-30)
    steps, is_tied = np.square(np.diff(rows, axis=0)).mean(axis=1), np.diff(values[order]) == 0
    if is_tied.all() or not is_tied.any():
        return False
    # Two points drawn at random lie 2 apart, on this scale.
    return bool(steps[~is_tied].mean() > max(1.0, 1.5 * steps[is_tied].mean()))


def _residuals(points: Floats, strata: Codes) -> Floats:
    sums = np.zeros((strata.max() + 1, points.shape[1]))
    np.add.at(sums, strata, points)
    residuals = points - (sums / np.bincount(strata)[:, None])[strata]
    return np.where(np.abs(residuals) > 1e-12 * np.abs(points), residuals, 0)
