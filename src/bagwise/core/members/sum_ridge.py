"""The member for targets that grow with the bag: a ridge on each feature's sum."""

from dataclasses import dataclass

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import ZScores
from bagwise.pairwise import instance_kernel

_LIMIT = 50.0  # in standard deviations; a bag far larger than any in training still counts


@stored("SumRidge", "origin scaling anchors gamma weights")
@dataclass(frozen=True)
class SumRidge(Member):
    """Scores from a Gaussian kernel between sums, plus a linear one, which carries on beyond them.

    Attributes
    ----------
    origin : ndarray of shape (n_features,)
        What is taken from each instance first, or else an offset would only measure the size.
    scaling : ZScores
    anchors : ndarray of shape (n_anchors, n_features + 1)
        The scaled sums and sizes of training bags.
    gamma : float
    weights : ndarray of shape (n_anchors, n_outputs)
    """

    origin: Floats
    scaling: ZScores
    anchors: Floats
    gamma: float
    weights: Floats

    @classmethod
    def fit(cls, training: Training) -> Fit:
        """Regress the targets on the sums."""
        origin = np.hsplit(training.bags.pooled[training.plan.anchors], 3)[2].min(axis=0)
        sums, of_probes = _sums(origin, training.bags), _sums(origin, training.probes)
        fitted = ZScores.fit(sums[training.plan.anchors])
        scaling = ZScores(fitted.centre, fitted.scale, _LIMIT)
        anchors = scaling.transform(sums[training.plan.anchors])
        gamma = 1 / (2 * float(anchors.var(axis=0).sum()) or 1.0)
        kernel = cls(origin, scaling, anchors, gamma, np.empty(0))._kernel
        weights, held_out = training.kernel_ridge(kernel(sums), kernel(of_probes))
        return Fit(cls(origin, scaling, anchors, gamma, weights), held_out)

    def scores(self, block: ReducedBags) -> Floats:
        return self._kernel(_sums(self.origin, block)) @ self.weights

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Return how far its bag's score falls when each instance is taken out."""
        sums, owner, effects = _sums(self.origin, block), block.original.bag_index, []
        whole = self._kernel(sums) @ self.weights
        for rows in row_runs(len(owner)):
            own = np.c_[block.original.instances[rows] - self.origin, np.ones(len(owner[rows]))]
            without = self._kernel(sums[owner[rows]] - own) @ self.weights
            effects.append(np.vecdot(whole[owner[rows]] - without, contrasts[owner[rows]]))
        return np.concatenate(effects)

    def _kernel(self, sums: Floats) -> Floats:
        rows = self.scaling.transform(sums)
        # The sum of two kernels must stay positive definite, which takes float64 in a square one.
        precision = float if len(rows) <= len(self.anchors) else np.float32
        kernel = rows.astype(precision) @ (self.gamma * self.anchors.T.astype(precision))
        kernel += instance_kernel(rows, self.anchors, self.gamma)
        return kernel


SUM_RIDGE = Learner("sum ridge", SumRidge.fit, uses_pooled=True)


def _sums(origin: Floats, block: ReducedBags) -> Floats:
    return np.c_[block.sizes[:, None] * (block.pooled[:, : len(origin)] - origin), block.sizes]
