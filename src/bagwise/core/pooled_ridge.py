"""Members: kernel ridges on each bag's mean, maximum and minimum, as ranks or as z-scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.packing import coarsened
from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.training import Training
from bagwise.embedding.pooling import pool_bags, removal_effects
from bagwise.embedding.scaling import ROUNDING, ZScores
from bagwise.pairwise import instance_kernel

_N_KNOTS = 32
_ANCHOR_BYTES = 1e6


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
        knots = np.quantile(pooled, levels, axis=0, method="inverted_cdf")
        spread, rounding = np.ptp(knots, axis=0), ROUNDING * np.abs(knots).max(axis=0)
        return cls(knots, np.where(spread > rounding, 1e-6 * spread + rounding, np.inf))

    def transform(self, pooled: Floats) -> NDArray[np.uint8]:
        """Return the ranks, in the shape of `pooled`."""
        ranks = np.zeros(pooled.shape, np.uint8)
        for edge in (*(self.knots - self.tolerances), *(self.knots + self.tolerances)):
            ranks += (pooled > edge).view(np.uint8)
        return ranks


@stored("PooledRidge", "scaling anchors gamma weights largest")
@dataclass(frozen=True)
class PooledRidge:
    """Scores from a Gaussian kernel between pooled bags.

    Attributes
    ----------
    scaling : Ranks or ZScores
    anchors : ndarray of shape (n_anchors, 3 * n_features)
        The scaled training bags that the kernel is measured against.
    gamma : float
    weights : ndarray of shape (n_anchors, n_outputs)
    largest : float
        The size of the largest training bag. Extremes grow with a bag, so one that is k times as
        large is clipped at its k-th highest and lowest values.
    """

    scaling: Ranks | ZScores
    anchors: NDArray[Any]
    gamma: float
    weights: Floats
    largest: float

    @classmethod
    def on_ranks(cls, training: Training) -> tuple[Self, Floats]:
        """Fit on ranks, which give skewed and sparse features an equal say."""
        return cls._fit(training, Ranks, 2.0)

    @classmethod
    def on_z_scores(cls, training: Training) -> tuple[Self, Floats]:
        """Fit on z-scores, which keep the distances that ranks flatten."""
        return cls._fit(training, ZScores, 1.0)

    @classmethod
    def _fit(cls, training: Training, kind: Any, relative_gamma: float) -> tuple[Self, Floats]:
        bags, (pooled, of_probes) = training.bags, training.pooled
        scaling = kind.fit(pooled)
        rows = anchors = scaling.transform(pooled)
        if training.plan.n_landmarks and kind is ZScores:
            rows = anchors = coarsened(anchors, max(_ANCHOR_BYTES, anchors.size / 2))
        if len(anchors) < len(bags):
            rows = np.concatenate(list(map_blocks(partial(_scale, scaling), bags)))
            rows[training.plan.anchors] = anchors
        gamma = relative_gamma / (2 * float(anchors.var(axis=0).sum()) or 1.0)
        weights, held_out = training.kernel_ridge(
            *(_kernel(each, anchors, gamma) for each in (rows, scaling.transform(of_probes)))
        )
        largest = float(bags.sizes.max())
        return cls(scaling, anchors, gamma, training.storable(weights), largest), held_out

    def scores(self, block: Bags) -> Floats:
        return self._score_pooled(pool_bags(self._clipped(block)))

    def instance_scores(self, block: Bags, contrasts: Floats) -> Floats:
        return removal_effects(self._clipped(block), contrasts, self._score_pooled)

    def _clipped(self, block: Bags) -> Bags:
        def clip(bag: Floats) -> Floats:
            if (k := int(len(bag) / self.largest)) < 2:
                return bag
            return bag.clip(*np.partition(bag, [k - 1, -k], axis=0)[[k - 1, -k]])

        return Bags(list(map(clip, block))) if block.sizes.max() >= 2 * self.largest else block

    def _score_pooled(self, pooled: Floats) -> Floats:
        return _kernel(self.scaling.transform(pooled), self.anchors, self.gamma) @ self.weights


def _scale(scaling: Ranks | ZScores, block: Bags) -> NDArray[Any]:
    return scaling.transform(pool_bags(block))


def _kernel(rows: NDArray[Any], anchors: NDArray[Any], gamma: float) -> Floats:
    return instance_kernel(np.asarray(rows, np.float32), np.asarray(anchors, np.float32), gamma)
