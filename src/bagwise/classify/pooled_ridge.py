"""Kernel ridge on each bag's mean, maximum and minimum, as ranks or as z-scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.base import Codes, Floats
from bagwise.blockwise import map_blocks
from bagwise.embedding.kernel_bank import TrainingKernels
from bagwise.embedding.pooling import pool_bags, removal_effects
from bagwise.pairwise import instance_kernel
from bagwise.registry import storable
from bagwise.solvers.kernel_ridge import fit_kernel_ridge

_N_KNOTS = 32
_LARGEST_Z_SCORE = 5.0
_ROUNDING = 1e-12  # the mean of a constant feature varies by less, relative to its size


@storable
@dataclass(frozen=True)
class PooledRanks:
    """Counts the training quantiles below each value twice, and those that tie with it once.

    Ranks give skewed and sparse features an equal say.

    Attributes
    ----------
    knots : ndarray of shape (n_knots, n_columns)
    tolerances : ndarray of shape (n_columns,)
        Values this near a knot tie with it, so that rounding errors are not ranked.
    """

    knots: Floats
    tolerances: Floats
    relative_gamma: ClassVar[float] = 2.0

    @classmethod
    def fit(cls, pooled: Floats) -> Self:
        """Take the quantiles of each column of `pooled`."""
        levels = (np.arange(_N_KNOTS) + 0.5) / _N_KNOTS
        knots = np.quantile(pooled, levels, axis=0, method="inverted_cdf")
        spread, rounding = np.ptp(knots, axis=0), _ROUNDING * np.abs(knots).max(axis=0)
        return cls(knots, np.where(spread > rounding, 1e-6 * spread + rounding, np.inf))

    def transform(self, pooled: Floats) -> NDArray[np.uint8]:
        """Return the ranks, in the shape of `pooled`."""
        ranks = np.zeros(pooled.shape, np.uint8)
        for edge in (*(self.knots - self.tolerances), *(self.knots + self.tolerances)):
            ranks += (pooled > edge).view(np.uint8)
        return ranks


@storable
@dataclass(frozen=True)
class PooledZScores:
    """Clipped z-scores, which keep the distances that ranks flatten."""

    centre: Floats
    scale: Floats
    relative_gamma: ClassVar[float] = 1.0

    @classmethod
    def fit(cls, pooled: Floats) -> Self:
        """Measure each column of `pooled`; constant ones are ignored."""
        varies = np.ptp(pooled, axis=0) > _ROUNDING * np.abs(pooled).max(axis=0)
        return cls(pooled.mean(axis=0), np.where(varies, pooled.std(axis=0), np.inf))

    def transform(self, pooled: Floats) -> NDArray[np.float32]:
        """Return the z-scores, in the shape of `pooled`."""
        scores = (pooled - self.centre) / self.scale
        return scores.clip(-_LARGEST_Z_SCORE, _LARGEST_Z_SCORE).astype(np.float32)


Scaling = PooledRanks | PooledZScores


@storable
@dataclass(frozen=True)
class PooledRidge:
    """Class scores from a Gaussian kernel between pooled bags.

    Attributes
    ----------
    scaling : PooledRanks or PooledZScores
    anchors : ndarray of shape (n_anchors, 3 * n_features)
        The scaled training bags that the kernel is measured against.
    gamma : float
        The scaling's ``relative_gamma`` over the mean squared distance between anchors.
    weights : ndarray of shape (n_anchors, n_classes)
    """

    scaling: Scaling
    anchors: NDArray[Any]
    gamma: float
    weights: Floats

    def scores(self, pooled: Floats) -> Floats:
        """Return the class scores of pooled bags, shape (len(pooled), n_classes)."""
        return _kernel(self.scaling.transform(pooled), self.anchors, self.gamma) @ self.weights

    def instance_scores(self, block: Bags, codes: Codes) -> Floats:
        """Return how far the lead of its bag's class over the rest falls without each instance."""
        return removal_effects(block, codes, self._leads)

    def _leads(self, pooled: Floats) -> Floats:
        scores, n_classes = self.scores(pooled), self.weights.shape[1]
        return (n_classes * scores - scores.sum(axis=1, keepdims=True)) / (n_classes - 1)


def fit_pooled_ridges(
    bags: Bags, training: TrainingKernels, codes: Codes, penalty: float
) -> tuple[tuple[PooledRidge, ...], list[Floats]]:
    """Regress one-hot classes on the ranks and on the z-scores.

    Also returns each ridge's scores with each of ``training.units`` left out, shape
    (n_bags, n_classes).
    """
    pooled = pool_bags(bags[training.anchors])
    scalings: tuple[Scaling, ...] = PooledRanks.fit(pooled), PooledZScores.fit(pooled)
    if len(pooled) == len(bags):
        blocks = [[scaling.transform(pooled) for scaling in scalings]]
    else:
        blocks = list(map_blocks(partial(_scale, scalings), bags, description="Pooling bags"))
    targets = np.eye(codes.max() + 1)[codes]
    ridges, held_out = [], []
    for scaling, parts in zip(scalings, zip(*blocks, strict=True), strict=True):
        anchors = scaling.transform(pooled)
        gamma = scaling.relative_gamma / (2 * float(anchors.var(axis=0).sum()) or 1.0)
        kernel = _kernel(np.concatenate(parts), anchors, gamma)
        fit = fit_kernel_ridge(kernel, targets, penalty, [training.units], training.anchors)
        del kernel  # or two would be held while the next is made
        ridges.append(PooledRidge(scaling, anchors, gamma, fit.weights))
        held_out.append(fit.held_out[0])
    return tuple(ridges), held_out


def _scale(scalings: tuple[Scaling, ...], block: Bags) -> list[NDArray[Any]]:
    pooled = pool_bags(block)
    return [scaling.transform(pooled) for scaling in scalings]


def _kernel(rows: NDArray[Any], anchors: NDArray[Any], gamma: float) -> Floats:
    return instance_kernel(np.asarray(rows, np.float32), np.asarray(anchors, np.float32), gamma)
