"""Scores that the training bags got from models that had not seen them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Floats


@dataclass(frozen=True)
class HeldOut:
    """Each array has a column for each output, and no rows if the estimator did not ask for it.

    Attributes
    ----------
    bags : ndarray
        Each training bag, scored without its family: its group, and any copies.
    probes : ndarray
        Each part of a training bag, scored without the family of that bag.
    without_class : ndarray
        Each training bag, scored without its whole class.
    without_site : ndarray
        Each training bag, scored without its whole site.
    nested : ndarray
        As `bags`, but where scores are mixed, the bag had no say in the mixture either. Only these
        give an honest figure of accuracy.
    """

    bags: Floats
    probes: Floats
    without_class: Floats
    without_site: Floats
    nested: Floats

    @classmethod
    def mix(cls, parts: Sequence[Self], weights: Floats) -> Self:
        """Return the weighted sum."""
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(weighted_sum(arrays, weights) for arrays in by_field))

    @property
    def bags_and_probes(self) -> Floats:
        """The rows of `bags`, and then those of `probes`."""
        return np.vstack([self.bags, self.probes])

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        """Apply `function` to every array, and only once to one that two fields share."""
        arrays = {id(array): array for array in vars(self).values()}
        results = {key: function(array) for key, array in arrays.items()}
        return type(self)(*(results[id(array)] for array in vars(self).values()))


def weighted_sum(arrays: Sequence[Floats], weights: Floats) -> Floats:
    """Add up `arrays` one at a time, as they may be large. Those of weight 0 are not read."""
    total = np.zeros(arrays[0].shape, np.result_type(np.float32, *arrays))
    for position in np.flatnonzero(weights).tolist():
        total += total.dtype.type(weights[position]) * arrays[position]
    return total
