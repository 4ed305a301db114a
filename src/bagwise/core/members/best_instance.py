"""The member that scores a bag by its best instance. Two learners fit it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Mask, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.member import Fit, Member
from bagwise.core.members.sides import Sides
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import instance_kernel

_FEWEST_BAGS, _MOST_BAGS, _MOST_INSTANCES = 32, 200, 32_768
_MOST_OUTPUTS = 8


@stored("InstanceFeatures", "scaler landmarks")
@dataclass(frozen=True)
class InstanceFeatures:
    """An instance's Gaussian kernel with each of some scaled instances."""

    scaler: Scaler
    landmarks: Floats

    def of(self, instances: Floats) -> Floats:
        """Return the features of unscaled instances."""
        return instance_kernel(self.scaler.transform_instances(instances), self.landmarks, 1.0)

    def scores(self, instances: Floats, coefs: Floats) -> Floats:
        """Return ``of(instances) @ coefs``, without holding all the features."""
        return np.concatenate(
            [self.of(instances[rows]) @ coefs for rows in row_runs(len(instances))]
        )

    def best(self, coefs: Floats, bags: Bags) -> Floats:
        """Return each bag's highest score under each column of `coefs`."""
        best, owners = np.full((len(bags), coefs.shape[1]), -np.inf), bags.bag_index
        for rows in row_runs(bags.n_instances):
            present, starts = np.unique(owners[rows], return_index=True)
            found = np.maximum.reduceat(self.of(bags.instances[rows]) @ coefs, starts)
            best[present] = np.maximum(best[present], found)
        return best


@dataclass(frozen=True)
class InstanceModels:
    """What a learner finds for one output: a function of one instance for each fold's model.

    `coefs` has shape (n_landmarks, n_models). `boundary` is the full model's score midway between
    the keys and the other instances.
    """

    features: InstanceFeatures
    coefs: Floats
    boundary: float


@stored("KeyRanker", "features coef intercept boundary")
@dataclass(frozen=True)
class BestInstance(Member):
    """For each output, the highest value over the bag of a function of one instance.

    Attributes
    ----------
    features : InstanceFeatures
    coef : ndarray of shape (n_landmarks, n_outputs)
    intercept, boundary : ndarray of shape (n_outputs,)
        The first is added to a bag's score, and the second taken from an instance's.
    """

    features: InstanceFeatures
    coef: Floats
    intercept: Floats
    boundary: Floats

    @classmethod
    def fit(cls, sides: Sides, learn: Callable[[Bags, int, Mask], InstanceModels]) -> Fit | None:
        """Call ``learn(bags, n_positive, trains)`` for each output; positive bags come first."""
        if sides.is_positive.shape[1] > _MOST_OUTPUTS or not sides.is_positive.any(axis=0).all():
            return None
        bags, rng, found = sides.training.bags.sample.bags, sides.training.rng(), []
        for is_positive in sides.is_positive.T:
            chosen = [_choose_bags(side, sides, rng) for side in (is_positive, ~is_positive)]
            positions = np.concatenate(chosen)
            found.append(learn(bags[positions], len(chosen[0]), sides.trains[:, positions]))
        landmarks = np.vstack([each.features.landmarks for each in found])
        features = InstanceFeatures(found[0].features.scaler, landmarks)
        outputs = np.repeat(np.eye(len(found)), [len(each.coefs) for each in found], axis=0)
        coefs = np.vstack([each.coefs for each in found])[:, :, None] * outputs[:, None]
        columns = coefs.reshape(len(coefs), -1).astype(np.float32)
        held_out, factors, intercept = sides.held_out(partial(_best, features, columns))
        boundary = factors * [each.boundary for each in found]
        coef = (coefs[:, -1] * factors).astype(np.float32)
        return Fit(cls(features, coef, intercept, boundary), held_out)

    def scores(self, block: ReducedBags) -> Floats:
        return _best(self.features, self.coef, block) + self.intercept

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        scores = self.features.scores(block.whole.instances, self.coef) - self.boundary
        return np.vecdot(scores, contrasts[block.whole.bag_index])


def _best(features: InstanceFeatures, coefs: Floats, block: ReducedBags) -> Floats:
    return features.best(coefs, block.sample.bags)


def _choose_bags(side: Mask, sides: Sides, rng: np.random.Generator) -> Positions:
    """Choose the bags of one side to learn from. They stay whole, or a rare key might be lost."""
    candidates = np.flatnonzero(side)
    keys = rng.exponential(size=len(candidates)) / sides.training.weights[candidates]
    order = candidates[np.argsort(keys)[:_MOST_BAGS]]
    sizes = sides.training.bags.sample.bags.sizes[order]
    return order[: max(int(np.searchsorted(np.cumsum(sizes), _MOST_INSTANCES)), _FEWEST_BAGS)]
