"""Recognise a batch of one known class wherever it lies, by how its instances spread."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from bagwise._arrays.types import Floats
from bagwise.bags import Bags
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Scaler
from bagwise.novelty.known_data import KnownData

_N_AXES = 32
_FEWEST_BAGS, _MOST_BAGS, _MOST_INSTANCES = 5, 100, 64
# Squared gaps between shapes, where sampling error alone gives 1.
_MOST_TO_OWN, _LEAST_TO_OTHERS = 2.5, 3.0


class _Shape(NamedTuple):
    centre: Floats
    covariance: Floats
    squared_error: float

    def gap_to(self, other: "_Shape") -> float:
        error = self.squared_error + other.squared_error + 1e-30
        return float(np.sum((self.covariance - other.covariance) ** 2) / error)

    def resized_as(self, other: "_Shape") -> "_Shape":
        factor = other.covariance.trace() / (self.covariance.trace() + 1e-30)
        return _Shape(self.centre, factor * self.covariance, factor**2 * self.squared_error)


def offset_from_matching_class(
    data: KnownData, sample: Bags, known: Floats, scaler: Scaler, rng: np.random.Generator
) -> Floats | None:
    """Return the offset of `sample` from the one known class with the same covariance, if any.

    An offset leaves the covariance as it is. Where the classes all spread alike, a match says
    nothing, so the other classes must clearly differ, and not in width alone. `sample`, the `known`
    instances and the result are scaled by `scaler`.
    """
    axes = randomized_svd(known - known.mean(axis=0), _N_AXES, random_state=0)[2].T
    shapes = [_shape(each, axes) for each in _class_samples(data, scaler, rng)]
    if len(shapes) < 2:
        return None
    own = _shape(Sample.of(sample), axes)
    closest = min(shapes, key=own.gap_to)
    gap_to_next = min(own.gap_to(each.resized_as(own)) for each in shapes if each is not closest)
    # The fewer the classes, the likelier a new class is to resemble one of them far more.
    least_ratio = 2 * len(shapes) / (len(shapes) - 1)
    gap = own.gap_to(closest)
    if gap > _MOST_TO_OWN or gap_to_next < max(_LEAST_TO_OTHERS, least_ratio * gap):
        return None
    return own.centre - closest.centre


def _shape(sample: Sample, axes: Floats) -> _Shape:
    """Average the bags' second moments along `axes`. Bags, not instances, are independent."""
    bags = sample.bags
    centre = np.average(bags.instances, axis=0, weights=sample.weights)
    points = (bags.instances - centre) @ axes * np.sqrt(sample.weights)[:, None]
    by_bag = np.array([each.T @ each for each in bags.split(points)])
    return _Shape(centre, by_bag.mean(axis=0), by_bag.var(axis=0, ddof=1).sum() / len(by_bag))


def _class_samples(known: KnownData, scaler: Scaler, rng: np.random.Generator) -> Iterator[Sample]:
    """Yield what the model keeps of some bags of each class that has enough, scaled."""
    for code in np.flatnonzero(np.bincount(known.codes) >= _FEWEST_BAGS):
        own = known.sample_of(
            np.sort(rng.permutation(np.flatnonzero(known.codes == code))[:_MOST_BAGS])
        )
        own = own.thinned(own.weights, _MOST_INSTANCES, rng)
        yield replace(own, bags=scaler.transform(own.bags))
