"""Weighted instances of each bag, which stand for it in any mean over its instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags


@stored("Sample", "bags weights")
@dataclass(frozen=True)
class Sample:
    """Bags in memory, and a weight for each instance. The weights sum to about 1 in each bag."""

    bags: Bags
    weights: Floats

    @classmethod
    def of(cls, bags: Bags) -> Self:
        """Take every instance of bags in memory."""
        return cls(bags, np.repeat(1 / bags.sizes, bags.sizes))

    @classmethod
    def from_rows(cls, instances: Floats, sizes: Positions, weights: Floats) -> Self:
        """Take instances that lie bag after bag."""
        if not len(sizes):  # Bags can be empty only as a selection
            return cls(Bags(np.zeros((1, 1, instances.shape[1]), instances.dtype))[:0], weights)
        return cls(Bags.from_matrix(instances, np.append(0, sizes.cumsum())), weights)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put samples end to end."""
        fields = ((part.bags.instances, part.bags.sizes, part.weights) for part in parts)
        return cls.from_rows(*map(np.concatenate, zip(*fields, strict=True)))

    def __len__(self) -> int:
        return len(self.bags)

    def __getitem__(self, key: slice | Positions) -> Self:
        bags = self.bags[key]
        shifts = self.bags.offsets[:-1][key] - bags.offsets[:-1]
        rows = np.arange(bags.n_instances) + np.repeat(shifts, bags.sizes)
        return type(self)(bags, self.weights[rows])

    def means(self, values: Floats) -> Floats:
        """Return each bag's weighted mean of `values`, which has a row for each instance."""
        weighted = (values.T * self.weights.astype(values.dtype)).T
        return np.add.reduceat(weighted, self.bags.offsets[:-1])

    def draw(self, count: int, rng: np.random.Generator, bag_weights: Floats) -> Floats:
        """Draw up to `count` different instances, giving each bag a say of its `bag_weights`."""
        chances = self.weights * np.repeat(bag_weights, self.bags.sizes)
        keys = rng.exponential(size=len(chances)) / chances.clip(1e-300)
        count = min(count, int(np.count_nonzero(chances)))
        return self.bags.instances[np.sort(np.argpartition(keys, count - 1)[:count])]

    def thinned(self, importance: Floats, most: int, rng: np.random.Generator) -> Self:
        """Keep at most `most` instances a bag, favouring the important ones, without bias."""
        rows, weights = self.priority_rows(importance, most, rng)
        return self.from_rows(self.bags.instances[rows], np.minimum(self.bags.sizes, most), weights)

    def priority_rows(
        self, importance: Floats, most: int, rng: np.random.Generator
    ) -> tuple[Positions, Floats]:
        """Return the rows that `thinned` keeps, and their new weights.

        This is priority sampling (Duffield, Lund and Thorup, 2007). A third of the chances go by
        weight alone.
        """
        starts, sizes, owners = self.bags.offsets[:-1], self.bags.sizes, self.bags.bag_index
        chances = self.weights + 2 * importance / np.add.reduceat(importance, starts)[owners]
        priorities = chances / (1 - rng.random(len(owners)))
        order = np.argsort(owners + 1 / (2 + priorities))  # by bag, then by falling priority
        rows = order[np.arange(len(owners)) - starts[owners] < most]
        first_left_out = priorities[order[starts + np.minimum(most, sizes - 1)]]
        bars = np.where(sizes > most, first_left_out, 0)[owners[rows]]
        return rows, self.weights[rows] * np.maximum(1, bars / chances[rows])
