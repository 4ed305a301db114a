"""Kernel ridge on each bag's pooled features, replaced by their ranks among the training bags."""

from dataclasses import dataclass
from typing import Self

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
_RELATIVE_GAMMA = 2.0  # in units of 1 / the mean squared distance between training bags


@storable
@dataclass(frozen=True)
class Ranker:
    """Counts the training quantiles that lie below each value, twice; a tie counts once.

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
        spread, rounding = np.ptp(knots, axis=0), 1e-12 * np.abs(knots).max(axis=0)
        return cls(knots, np.where(spread > rounding, 1e-6 * spread + rounding, np.inf))

    def rank(self, pooled: Floats) -> NDArray[np.uint8]:
        """Return the ranks, in the shape of `pooled`."""
        ranks = np.zeros(pooled.shape, np.uint8)
        for edge in (*(self.knots - self.tolerances), *(self.knots + self.tolerances)):
            ranks += (pooled > edge).view(np.uint8)
        return ranks

    def rank_bags(self, block: Bags) -> NDArray[np.uint8]:
        """Rank each bag's mean, maximum and minimum: shape (len(block), 3 * n_features)."""
        return self.rank(pool_bags(block))


@storable
@dataclass(frozen=True)
class RankedRidge:
    """Class scores from a Gaussian kernel on ranks, which give skewed or sparse features a say.

    Attributes
    ----------
    ranker : Ranker
    anchors : ndarray of shape (n_anchors, 3 * n_features)
        The ranks of the training bags that the kernel is measured against.
    gamma : float
    weights : ndarray of shape (n_anchors, n_classes)
    """

    ranker: Ranker
    anchors: NDArray[np.uint8]
    gamma: float
    weights: Floats

    @classmethod
    def fit(
        cls, bags: Bags, training: TrainingKernels, codes: Codes, *, penalty: float
    ) -> tuple[Self, Floats]:
        """Regress one-hot classes; also return the scores with each of ``training.units`` out."""
        pooled = pool_bags(bags[training.anchors])
        ranker = Ranker.fit(pooled)
        ranks = anchors = ranker.rank(pooled)
        if len(anchors) < len(bags):
            blocks = map_blocks(ranker.rank_bags, bags, description="Pooling bags")
            ranks = np.concatenate(list(blocks))
        gamma = _RELATIVE_GAMMA / (2 * float(anchors.var(axis=0).sum()) or 1.0)
        targets = np.eye(codes.max() + 1)[codes]
        kernel = _kernel(ranks, anchors, gamma)
        fit = fit_kernel_ridge(kernel, targets, penalty, [training.units], training.anchors)
        return cls(ranker, anchors, gamma, fit.weights), fit.held_out[0]

    def scores(self, block: Bags) -> Floats:
        """Return the class scores of bags in memory, shape (len(block), n_classes)."""
        return self._score_pooled(pool_bags(block))

    def instance_scores(self, block: Bags, codes: Codes) -> Floats:
        """Return how far the lead of its bag's class over the rest falls without each instance."""
        return removal_effects(block, codes, self._leads)

    def _score_pooled(self, pooled: Floats) -> Floats:
        return _kernel(self.ranker.rank(pooled), self.anchors, self.gamma) @ self.weights

    def _leads(self, pooled: Floats) -> Floats:
        scores, n_classes = self._score_pooled(pooled), self.weights.shape[1]
        return (n_classes * scores - scores.sum(axis=1, keepdims=True)) / (n_classes - 1)


def _kernel(ranks: NDArray[np.uint8], anchors: NDArray[np.uint8], gamma: float) -> Floats:
    return instance_kernel(ranks.astype(np.float32), anchors.astype(np.float32), gamma)
