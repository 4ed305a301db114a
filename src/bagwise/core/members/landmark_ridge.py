"""The member that asks whether a bag holds what the positive bags hold."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.members.references import References
from bagwise.core.members.sides import Sides
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_positions, nearest_squared_distances
from bagwise.solvers.fold_ridge import fit_fold_ridges

_PENALTY_FACTOR = 2.0


@stored("LandmarkRanker", "scaler landmarks coef intercept reach far")
@dataclass(frozen=True)
class LandmarkRidge(Member):
    """A linear ridge on the distance from each landmark to the bag's nearest instance.

    The landmarks are instances of positive bags. It finds rare keys, even if many of the other
    bags hold them too.

    Attributes
    ----------
    scaler : Scaler
    landmarks : ndarray of shape (n_landmarks, n_features)
    coef : ndarray of shape (n_landmarks, n_outputs)
    intercept : ndarray of shape (n_outputs,)
    reach : ndarray of shape (n_landmarks,)
        The largest distance in training. None counts for more, so no outlier scores without end.
    far : float
        A bag this many times as far from every landmark holds nothing like them, and scores -inf.
    """

    scaler: Scaler
    landmarks: Floats
    coef: Floats
    intercept: Floats
    reach: Floats
    far: float

    @classmethod
    def fit(cls, training: Training, *, n_landmarks: int, far: float) -> Fit:
        """Take the landmarks from the positive reference bags."""
        sides = Sides.of(training)
        references = References.draw(sides, n_landmarks)
        positive, scaler = references.bags[: references.n_positive], references.scaler
        distances = training.of_bags_and_probes(partial(_distances, scaler, positive.instances))
        coefs = fit_fold_ridges(
            distances[sides.rows],
            np.nan_to_num(training.targets[sides.rows]),
            sides.trains[:, sides.rows] * sides.weights,
            sides.trains[:, references.positions[positive.bag_index]],
            _PENALTY_FACTOR * training.penalties[0],
            centred=True,
        )
        by_model = np.tensordot(distances, coefs.astype(np.float32), 1)
        held_out, factors, intercept = sides.held_out_from(by_model)
        reach = distances[: len(training.targets)].max(axis=0)
        member = cls(scaler, positive.instances, coefs[:, -1] * factors, intercept, reach, far)
        return Fit(member, held_out)

    def scores(self, block: ReducedBags) -> Floats:
        distances = _distances(self.scaler, self.landmarks, block)
        is_far = (distances / self.far > self.reach).all(axis=1, keepdims=True)
        return np.where(
            is_far, -np.inf, np.minimum(distances, self.reach) @ self.coef + self.intercept
        )

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Give what each landmark adds to a bag's score to the instance that is nearest to it."""
        bags = self.scaler.transform(block.whole)
        distances = np.sqrt(nearest_squared_distances(bags, self.landmarks))
        parts = np.minimum(distances - self.reach, 0) * (contrasts @ self.coef.T)
        nearest = bags.offsets[:-1, None] + nearest_positions(bags, self.landmarks)
        return np.bincount(nearest.ravel(), parts.ravel(), bags.n_instances).astype(float)


def landmark_ridge(n_landmarks: int, far: float = np.inf) -> Learner:
    """Return the learner that has up to half of `n_landmarks` landmarks."""
    return Learner("landmark ridge", partial(LandmarkRidge.fit, n_landmarks=n_landmarks, far=far))


def _distances(scaler: Scaler, landmarks: Floats, block: ReducedBags) -> Floats:
    return np.sqrt(nearest_squared_distances(scaler.transform(block.sample.bags), landmarks))
