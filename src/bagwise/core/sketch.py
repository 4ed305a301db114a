"""A few weighted instances of each bag, which stand for it in any sum over its instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags


@stored("Sketch", "instances sizes weights")
@dataclass(frozen=True)
class Sketch:
    """Bag after bag, `sizes` rows of `instances`, whose `weights` sum to about 1 in each."""

    instances: NDArray[Any]
    sizes: Positions
    weights: Floats

    @classmethod
    def of(cls, bags: Bags) -> Self:
        """Take every instance of bags in memory."""
        weights = np.repeat(1 / bags.sizes, bags.sizes).astype(np.float32)
        return cls(bags.instances, bags.sizes, weights)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put sketches end to end."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def offsets(self) -> Positions:
        """Where each bag starts, then the number of rows."""
        return np.append(0, self.sizes.cumsum())

    def take(self, positions: Positions) -> Self:
        """Return the bags at these rising positions."""
        rows = np.repeat(np.isin(np.arange(len(self.sizes)), positions), self.sizes)
        return type(self)(self.instances[rows], self.sizes[positions], self.weights[rows])

    def thinned(self, importance: Floats, most: int, rng: np.random.Generator) -> Self:
        """Keep at most `most` instances a bag, favouring the important ones, without bias.

        This is priority sampling (Duffield, Lund and Thorup, 2007). A third of the chances go by
        weight alone.
        """
        starts, owners = self.offsets[:-1], np.repeat(np.arange(len(self.sizes)), self.sizes)
        chances = self.weights + 2 * importance / np.add.reduceat(importance, starts)[owners]
        priorities = chances / (1 - rng.random(len(owners)))
        order = np.lexsort((-priorities, owners))
        rows = order[np.arange(len(owners)) - starts[owners] < most]
        first_left_out = priorities[order[starts + np.minimum(most, self.sizes - 1)]]
        bars = np.where(self.sizes > most, first_left_out, 0)[owners[rows]]
        weights = self.weights[rows] * np.maximum(1, bars / chances[rows])
        return type(self)(self.instances[rows], np.minimum(self.sizes, most), weights)
