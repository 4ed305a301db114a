"""The member that asks whether a bag as a whole resembles the positive ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.members.profiles import ProfileIndex
from bagwise.core.members.references import References
from bagwise.core.members.sides import Sides
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.pairwise import bag_distances, nearest_squared_distances
from bagwise.solvers.fold_ridge import fit_fold_ridges, positive_definite


@stored("ChamferRanker", "references coef intercept typical index contrast")
@dataclass(frozen=True)
class ChamferRidge(Member):
    """Kernel ridge on ``exp(-D / mean D)``, where D is the chamfer distance to a reference bag.

    It is fitted without an intercept, so being near the positive bags counts by itself. That
    carries the ranking when most of the other bags are positive too.

    Attributes
    ----------
    references : References
    coef : ndarray of shape (n_references, n_outputs)
    intercept : ndarray of shape (n_outputs,)
    typical : ndarray of shape (n_references,)
        The mean of D over the training bags.
    index : ProfileIndex
    contrast : ndarray of shape (n_references, n_outputs)
        Weighs the references to the mean of those that look positive, less that of the others.
    """

    references: References
    coef: Floats
    intercept: Floats
    typical: Floats
    index: ProfileIndex
    contrast: Floats

    @classmethod
    def fit(cls, training: Training, *, n_landmarks: int) -> Fit:
        """Compare every bag with references that hold `n_landmarks` instances in all."""
        sides = Sides.of(training)
        references = References.draw(sides, n_landmarks)
        distances = training.of_bags_and_probes(partial(_distances, references))
        of_bags = distances[: len(training.targets)]
        typical = of_bags.mean(axis=0, dtype=np.float64)
        features = _kernel(distances, typical)
        among = _kernel(bag_distances(references.bags, metric="chamfer"), typical)
        coefs = fit_fold_ridges(
            features[sides.rows],
            np.nan_to_num(training.targets[sides.rows]),
            sides.trains[:, sides.rows] * sides.weights,
            sides.trains[:, references.positions],
            training.penalties[0],
            metric=positive_definite(among, 0.02),
        )
        held_out, factors, intercept = sides.held_out_from(np.tensordot(features, coefs, 1))
        contrast = _contrast(held_out.bags, sides.is_positive, references)
        index = ProfileIndex.fit(of_bags[training.plan.retained])
        member = cls(references, coefs[:, -1] * factors, intercept, typical, index, contrast)
        return Fit(member, held_out)

    def scores(self, block: ReducedBags) -> Floats:
        return self._score(_distances(self.references, block))

    def scores_and_similarity(self, block: ReducedBags) -> tuple[Floats, Floats]:
        distances = _distances(self.references, block)
        return self._score(distances), self.index.similarity(distances)

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Return how much nearer each instance is to positive references than to negative ones.

        Nearness is to a reference's nearest instance. References count by `contrast`, plus the
        slope of the bag's score in its distance to them.
        """
        slopes = _kernel(_distances(self.references, block), self.typical) * (
            contrasts @ self.coef.T
        )
        slopes /= np.maximum(np.abs(slopes).sum(axis=1, keepdims=True), 1e-300)
        weights, owners = contrasts @ self.contrast.T + slopes, block.whole.bag_index
        scores = np.empty(len(owners))
        for rows in row_runs(len(owners)):
            scaled = self.references.scaler.transform_instances(block.whole.instances[rows])
            distances = np.sqrt(nearest_squared_distances(self.references.bags, scaled)).T
            scores[rows] = np.vecdot(self.typical - distances, weights[owners[rows]])
        return scores

    def _score(self, distances: Floats) -> Floats:
        return _kernel(distances, self.typical) @ self.coef + self.intercept


def chamfer_ridge(n_landmarks: int) -> Learner:
    """Return the learner whose reference bags hold `n_landmarks` instances."""
    return Learner("chamfer ridge", partial(ChamferRidge.fit, n_landmarks=n_landmarks))


def _distances(references: References, block: ReducedBags) -> Floats:
    scaled = references.scaler.transform(block.sample.bags)
    return bag_distances(scaled, references.bags, "chamfer").astype(np.float32)


def _kernel(distances: Floats, typical: Floats) -> Floats:
    return np.exp(distances / -max(float(typical.mean()), 1e-6))


def _contrast(scores: Floats, is_positive: Mask, references: References) -> Floats:
    """Count a bag that scores like the positive ones as one: unlabelled bags may hold keys."""
    usual = [
        np.mean(scores, axis=0, where=side | ~side.any(0)) for side in (is_positive, ~is_positive)
    ]
    high = (is_positive | (scores > np.mean(usual, axis=0)))[references.positions]
    return high / np.maximum(high.sum(axis=0), 1) - ~high / np.maximum((~high).sum(axis=0), 1)
