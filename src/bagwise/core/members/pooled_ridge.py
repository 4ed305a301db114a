"""Members: kernel ridges on each bag's mean, maximum and minimum of every feature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.rounding import rounded_to_fit
from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.training import Training
from bagwise.embedding.pooling import pool_bags, removal_effects
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Directions, Ranks, Scaler, ZScores
from bagwise.pairwise import instance_kernel

_ANCHOR_BYTES = 1e6

Scaling = Ranks | ZScores


@stored("PooledRidge", "scaling anchors gamma weights intercept largest")
@dataclass(frozen=True)
class PooledRidge(Member):
    """Scores from a Gaussian kernel between pooled bags.

    Attributes
    ----------
    scaling : Ranks or ZScores
    anchors : ndarray of shape (n_anchors, n_columns)
        The scaled training bags that the kernel is measured against. They have the leading
        columns of the pooled bags: all, or only the means.
    gamma : float
    weights : ndarray of shape (n_anchors, n_outputs)
    intercept : ndarray of shape (n_outputs,)
    largest : float
        The size of the largest training bag. Extremes grow with a bag, so one that is k times as
        large is clipped at its k-th highest and lowest values.
    """

    scaling: Scaling
    anchors: NDArray[Any]
    gamma: float
    weights: Floats
    intercept: Floats
    largest: float

    @classmethod
    def fit(
        cls,
        training: Training,
        *,
        fit_scaling: Callable[[Floats], Scaling],
        relative_gamma: float,
        has_intercept: bool = False,
    ) -> Fit:
        """Scale the pooled bags, and give the kernel a width in proportion to their spread."""
        scaling = fit_scaling(training.bags.pooled[training.plan.anchors])
        rows = _scaled(scaling, training.bags)
        variance = float(rows[training.plan.anchors].var(axis=0).sum())
        return cls._regress(
            training, scaling, rows, relative_gamma / (2 * variance or 1), has_intercept
        )

    def update(self, training: Training) -> Fit | None:
        if len(self.anchors) < training.n_earlier:
            return None  # only the anchors were kept
        rows = np.vstack([self.anchors[training.staying], _scaled(self.scaling, training.bags)])
        return self._regress(training, self.scaling, rows, self.gamma, bool(self.intercept.any()))

    @classmethod
    def _regress(
        cls, training: Training, scaling: Scaling, rows: Floats, gamma: float, has_intercept: bool
    ) -> Fit:
        anchors = rows[training.plan.anchors]
        if training.plan.n_landmarks and isinstance(scaling, ZScores):
            anchors = rounded_to_fit(anchors, max(_ANCHOR_BYTES, anchors.size / 2))
            rows[training.plan.anchors] = anchors
        kernels = [
            _kernel(each, anchors, gamma) for each in (rows, _scaled(scaling, training.probes))
        ]
        for kernel in kernels:
            kernel += has_intercept
        weights, held_out = training.kernel_ridge(*kernels)
        weights, largest = training.storable(weights), float(training.sizes.max())
        intercept = has_intercept * weights.sum(axis=0)
        return Fit(cls(scaling, anchors, gamma, weights, intercept, largest), held_out)

    def scores(self, block: ReducedBags) -> Floats:
        clipped = self._clipped(block.original)
        return self._score(block.pooled if clipped is block.original else pool_bags(clipped))

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        return removal_effects(self._clipped(block.original), contrasts, self._score)

    def _clipped(self, bags: Bags) -> Bags:
        def clip(bag: Floats) -> Floats:
            if (k := int(len(bag) / self.largest)) < 2:
                return bag
            return bag.clip(*np.partition(bag, [k - 1, -k], axis=0)[[k - 1, -k]])

        has_extremes = self.scaling.width > bags.n_features
        is_large = has_extremes and bags.sizes.max() >= 2 * self.largest
        return Bags(list(map(clip, bags))) if is_large else bags

    def _score(self, pooled: Floats) -> Floats:
        rows = self.scaling.transform(pooled[:, : self.scaling.width])
        return _kernel(rows, self.anchors, self.gamma) @ self.weights + self.intercept


def _scale_means(pooled: Floats) -> Directions:
    """Keep the means in their own proportions, which suits embeddings."""
    scaler = Scaler.fit(Bags([pooled[:, : pooled.shape[1] // 3]]), "centred")
    return Directions(scaler.centre, scaler.scale)


def _learner(name: str, **settings: Any) -> Learner:
    return Learner(name, partial(PooledRidge.fit, **settings), uses_pooled=True)


# Ranks give skewed and sparse features an equal say; z-scores keep the distances that they flatten.
POOLED_RANKS = _learner("pooled ranks", fit_scaling=Ranks.fit, relative_gamma=2.0)
POOLED_Z_SCORES = _learner("pooled z-scores", fit_scaling=ZScores.fit, relative_gamma=1.0)
# Where few bags are positive, a bag unlike all others must not look negative for that alone.
POOLED_RANKS_WITH_INTERCEPT = _learner(
    "pooled ranks", fit_scaling=Ranks.fit, relative_gamma=2.0, has_intercept=True
)
BAG_MEANS = _learner("bag means", fit_scaling=_scale_means, relative_gamma=0.5, has_intercept=True)


def _scaled(scaling: Scaling, bags: ReducedBags) -> NDArray[Any]:
    pooled = bags.pooled[:, : scaling.width]
    runs = row_runs(len(pooled), 2**16 // scaling.width) or [slice(0)]  # each stays in cache
    return np.concatenate([scaling.transform(pooled[rows]) for rows in runs])


def _kernel(rows: NDArray[Any], anchors: NDArray[Any], gamma: float) -> Floats:
    return instance_kernel(np.asarray(rows, np.float32), np.asarray(anchors, np.float32), gamma)
