"""Keep promises on bags smaller than the training bags.

A small bag's scores are noisier. Random runs of training bags, the probes, are scored as if held
out, and show how much to allow at each size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags

_MOST_PROBES, _FEWEST_PROBES = 300, 90
_PROBE_INSTANCES = 8000
_SHARES = (0.15, 0.7)
_N_BINS = 3
_SMALL_SHARE = 0.05


@dataclass(frozen=True)
class Probes:
    """Runs of `sizes` instances, from the places `starts` in the bags `parents`, which rise.

    They are runs, as a biopsy or an excerpt is, because neighbouring instances are often alike.
    """

    parents: Positions
    starts: Positions
    sizes: Positions

    @classmethod
    def draw(cls, bag_sizes: Positions, candidates: Positions, rng: np.random.Generator) -> Self:
        """Choose random parts of some of the `candidates`."""
        median = np.median(bag_sizes[candidates]) if len(candidates) else 0
        candidates = candidates[bag_sizes[candidates] > 1]
        if not len(candidates):
            return cls(candidates, candidates, candidates)
        affordable = (
            max(_PROBE_INSTANCES, bag_sizes.sum() / 4) / bag_sizes[candidates].mean() / 0.35
        )
        count = int(np.clip(affordable, _FEWEST_PROBES, _MOST_PROBES))
        parents = np.sort(np.resize(rng.permutation(candidates), min(count, 4 * len(candidates))))
        whole = bag_sizes[parents]
        shares = np.exp(rng.uniform(np.log(_SHARES[0]), np.log(_SHARES[1]), len(parents)))
        sizes = np.maximum(1, np.round(shares * whole)).astype(np.int64)
        # Runs are centred anywhere and pushed back inside, so that the ends are drawn often enough.
        centres = rng.integers(2**63, size=len(parents)) % whole
        starts = np.clip(centres - sizes // 2, 0, whole - sizes)
        # Parts of long bags are the dearest to score, and say nothing about small bags.
        return cls(*(each[sizes < median] for each in (parents, starts, sizes)))

    def cut(self, bags: Bags) -> Bags:
        """Return the probes as lazy bags."""
        if not len(self.parents):
            return bags[:0]
        runs = zip(self.parents, self.starts, self.starts + self.sizes, strict=True)
        loaders = [partial(_run_of, bags, *run) for run in runs]
        return Bags.from_loaders(loaders, self.sizes, bags.n_features)


def _run_of(bags: Bags, parent: int, start: int, stop: int) -> Floats:
    return bags[parent][start:stop]


def usual_size(sizes: Positions) -> float:
    """Return the size from which the training bags speak for themselves."""
    return float(np.quantile(sizes, 0.25))


@stored("SizeCurve", "log_sizes log_factors")
@dataclass(frozen=True)
class SizeCurve:
    """The one rule for bag sizes: a factor whose log is piecewise linear in the log of the size."""

    log_sizes: Floats
    log_factors: Floats

    @classmethod
    def fit(cls, sizes: Positions, usual: float, factor_of: Callable[[Positions], float]) -> Self:
        """Fit a factor of at least 1 that rises as bags get smaller than `usual`.

        `factor_of` gives the factor for a few bags of like `sizes`, from their rows.
        """
        smaller = np.flatnonzero(sizes < 0.8 * usual)
        if len(smaller) < 10 * _N_BINS:
            return cls(np.log([usual]), np.zeros(1))
        edges = np.quantile(sizes[smaller], np.arange(1, _N_BINS) / _N_BINS)
        bin_of = np.searchsorted(edges, sizes[smaller])
        bins = [smaller[bin_of == each] for each in np.unique(bin_of)]
        knots = np.array([*(np.log(sizes[rows]).mean() for rows in bins), np.log(usual)])
        factors = np.log([*map(factor_of, bins), 1])
        factors = isotonic_regression(factors, increasing=False).x.clip(0)
        factors[-1] = 0
        # Below the smallest probes, the curve goes on as it has risen on average.
        of_one = factors[0] * knots[-1] / (knots[-1] - knots[0])
        return cls(np.append(-1e-9, knots), np.append(of_one, factors))

    @classmethod
    def of_weakest(
        cls, scores: Floats, sizes: Positions, n_bags: int, factor: Callable[[float, float], float]
    ) -> Self:
        """Ask for the `factor` from the weakest `scores` of usual bags, and of a size's own.

        The first `n_bags` are real, and the rest are probes. A probe may have lost its keys, so it
        speaks only for sizes that real bags hardly reach.
        """
        usual = float(np.quantile(sizes[:n_bags], _SMALL_SHARE))
        standard = _weakest(scores[:n_bags][sizes[:n_bags] >= usual])
        return cls.fit(sizes, usual, lambda rows: factor(standard, _weakest(scores[rows])))

    def at(self, sizes: Positions) -> Floats:
        """Return the factor for bags of these sizes."""
        return np.exp(self.log_at(sizes))

    def log_at(self, sizes: Positions) -> Floats:
        """Return the log of that factor."""
        return np.interp(np.log(sizes), self.log_sizes, self.log_factors)


def _weakest(scores: Floats) -> float:
    """Average the lowest seventh: steadier than a quantile, and about the 6% one."""
    return float(np.sort(scores)[: -(-len(scores) // 7)].mean())
