"""The three rankers of `PUClassifier`, each a ridge on one way of comparing with reference bags.

They have the same methods. ``compare`` gives the table that ``fit`` learns from, with a row per
bag. ``fit`` returns the ranker and the training bags' out-of-fold scores. ``scores`` gives a score
per bag. Bags arrive scaled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from bagwise.bags import Bags
from bagwise.base import Codes, Floats
from bagwise.blockwise import map_blocks
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import (
    bag_distances,
    bag_kernel,
    nearest_squared_distances,
    pooled_instance_kernel,
)
from bagwise.pu.fold_ridge import FoldRidge
from bagwise.pu.folds import Folds
from bagwise.pu.references import References
from bagwise.registry import storable

_CHUNK_ROWS = 8192
_FAR = 2.0


@dataclass(frozen=True)
class Training:
    """What every ranker learns from. `bags` are not yet scaled, and may be lazy."""

    bags: Bags
    folds: Folds
    scaler: Scaler
    references: References
    penalty: float

    def ridge(self, features: Floats, owners: Codes, metric: Floats | None = None) -> FoldRidge:
        """Fit every fold. `owners` gives the reference bag of each column."""
        positions = self.references.positions[owners]
        return FoldRidge.fit(features, self.folds, positions, self.penalty, metric)


@storable
@dataclass(frozen=True)
class ChamferRanker:
    """Does the bag as a whole resemble the labelled ones? Kernel ridge on ``exp(-D / mean D)``.

    D is the chamfer distance to each reference bag, and `typical` its mean over the training bags.
    """

    coef: Floats
    intercept: float
    typical: Floats

    @staticmethod
    def compare(bags: Bags, references: References) -> Floats:
        return bag_distances(bags, references.bags, "chamfer").astype(np.float32)

    @classmethod
    def fit(cls, table: Floats, training: Training) -> tuple[Self, Floats]:
        references, typical = training.references, table.mean(axis=0, dtype=np.float64)
        among = _similarity(cls.compare(references.bags, references), typical)
        features = _similarity(table, typical)
        ridge = training.ridge(features, np.arange(len(among)), _positive_definite(among, 0.02))
        ranker = cls(ridge.coefs[-1], float(ridge.intercepts[-1]), typical)
        return ranker, ridge.held_out_scores(features, training.folds.of_bag)

    def similarities(self, bags: Bags, references: References) -> Floats:
        return _similarity(self.compare(bags, references), self.typical)

    def scores(self, bags: Bags, references: References) -> Floats:
        return self.similarities(bags, references) @ self.coef + self.intercept

    def evidence(self, bags: Bags, references: References, contrast: Floats) -> Floats:
        """Return how much nearer each instance is to positive references than to negative ones.

        Nearness is to a reference's nearest instance. References count by `contrast`, plus the
        slope of this ranker's score in its distance to them.
        """
        slopes = self.similarities(bags, references) * self.coef
        slopes /= np.maximum(np.abs(slopes).sum(axis=1, keepdims=True), 1e-300)

        def nearness(instances: Floats) -> Floats:
            return self.typical - np.sqrt(nearest_squared_distances(references.bags, instances)).T

        return _row_products(nearness, bags, contrast + slopes)


@storable
@dataclass(frozen=True)
class LandmarkRanker:
    """Does the bag hold what the labelled bags hold? It finds rare keys, even at a high prior.

    A linear ridge on the distance from each labelled landmark to the bag's nearest instance.
    Distances count up to `reach`, the largest in training, so an outlier cannot score without end.
    A bag `_FAR` times as far from every landmark holds nothing like them, and scores -inf.
    """

    coef: Floats
    intercept: float
    reach: Floats

    @staticmethod
    def compare(bags: Bags, references: References) -> Floats:
        return np.sqrt(nearest_squared_distances(bags, references.labelled.instances))

    @classmethod
    def fit(cls, table: Floats, training: Training) -> tuple[Self, Floats]:
        ridge = training.ridge(table, training.references.labelled.bag_index)
        ranker = cls(ridge.coefs[-1], float(ridge.intercepts[-1]), table.max(axis=0))
        return ranker, ridge.held_out_scores(table, training.folds.of_bag)

    def scores(self, bags: Bags, references: References) -> Floats:
        distances = self.compare(bags, references)
        scores = np.minimum(distances, self.reach) @ self.coef + self.intercept
        return np.where((distances > _FAR * self.reach).all(axis=1), -np.inf, scores)


@storable
@dataclass(frozen=True)
class InstanceRanker:
    """How positive is the bag's best instance?

    Ridge on the mean Gaussian kernel is the mean of a function of the instances. Learning it as
    that mean needs no guess at the keys; applying it as a maximum does not dilute them.
    """

    coef: Floats
    intercept: float

    @staticmethod
    def compare(bags: Bags, references: References) -> Floats:
        return bag_kernel(bags, references.bags).astype(np.float32)

    @classmethod
    def fit(cls, table: Floats, training: Training) -> tuple[Self, Floats]:
        references = training.references
        among = _positive_definite(cls.compare(references.bags, references), 1e-4)
        ridge = training.ridge(table, np.arange(len(among)), among)
        score = partial(_held_out_best_instance, training.scaler, references, ridge)
        folds = training.folds.of_bag
        blocks = map_blocks(score, training.bags, folds, description="Scoring bags")
        return cls(ridge.coefs[-1], float(ridge.intercepts[-1])), np.concatenate(list(blocks))

    def scores(self, bags: Bags, references: References) -> Floats:
        coefs = np.broadcast_to(self.coef, (len(bags), len(self.coef)))
        return _best_instance(bags, references, coefs) + self.intercept


def _width(typical: Floats) -> float:
    return max(float(typical.mean()), 1e-6)


def _similarity(distances: Floats, typical: Floats) -> Floats:
    return np.exp(distances / -_width(typical))


def _positive_definite(kernel: Floats, floor: float) -> Floats:
    """Flip negative eigenvalues, and raise the small ones to `floor` times the mean diagonal."""
    values, vectors = np.linalg.eigh(kernel.astype(np.float64))
    return vectors * np.maximum(np.abs(values), floor * kernel.diagonal().mean()) @ vectors.T


def _row_products(features: Callable[[Floats], Floats], bags: Bags, coefs: Floats) -> Floats:
    """Return the product of each instance's `features` with its own bag's row of `coefs`."""
    instances, owners = bags.instances, bags.bag_index
    return np.concatenate(
        [
            np.einsum("ij,ij->i", features(instances[rows]), coefs[owners[rows]])
            for rows in gen_batches(len(instances), _CHUNK_ROWS)
        ]
    )


def _best_instance(bags: Bags, references: References, coefs: Floats) -> Floats:
    def kernels(instances: Floats) -> Floats:
        return pooled_instance_kernel(references.bags, instances, [1.0])[0, 0].T

    return np.maximum.reduceat(_row_products(kernels, bags, coefs), bags.offsets[:-1])


def _held_out_best_instance(
    scaler: Scaler, references: References, ridge: FoldRidge, block: Bags, folds: Codes
) -> Floats:
    best = _best_instance(scaler.transform(block), references, ridge.coefs[folds])
    return best + ridge.intercepts[folds]
