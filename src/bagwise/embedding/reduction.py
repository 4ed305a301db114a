"""Bags as the members of a default estimator see them: narrow, short and in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.devices import namespace, to_device, to_host
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.projection import Projection
from bagwise.embedding.sample import Sample
from bagwise.embedding.sampler import Sampler

T = TypeVar("T")

_VALUES_AT_ONCE = 2**21


@stored("Reduction", "projection sampler")
@dataclass(frozen=True)
class Reduction:
    """A projection of wide features, and a sampler of long bags. Small data has neither."""

    projection: Projection | None = None
    sampler: Sampler | None = None

    @property
    def is_identity(self) -> bool:
        """Whether bags stay as they are."""
        return self.projection is None and self.sampler is None

    def reduce(self, block: Bags) -> "ReducedBags":
        """Reduce bags in memory."""
        if self.is_identity:
            return ReducedBags(block, self, Sample.of(block))
        sample = self.sample_runs(block.instances, block.offsets[:-1], block.sizes)
        return ReducedBags(block, self, sample)

    def project(self, block: Bags) -> Bags:
        """Return every instance of bags in memory, in the reduced features."""
        return self.projection.transform_bags(block) if self.projection else block

    def width(self, n_features: int) -> int:
        """Return how many features are left of `n_features`."""
        return self.projection.matrix.shape[1] if self.projection else n_features

    def sample_sizes(self, sizes: Positions) -> Positions:
        """Return how many instances are kept of bags of these sizes."""
        return np.minimum(sizes, self.sampler.size) if self.sampler else sizes

    def sample_runs(self, instances: Floats, starts: Positions, sizes: Positions) -> Sample:
        """Reduce runs of `instances`, which may overlap, each as a bag of its own."""
        kept = self.sample_sizes(sizes)
        offsets, long = np.append(0, kept.cumsum()), np.flatnonzero(kept < sizes)
        rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], kept)
        weights = np.repeat(1 / sizes, kept)
        points, residuals = instances, None
        if self.projection:
            points, residuals = self.projection.transform(instances)
        if not (self.sampler and len(long)):
            return Sample.from_rows(to_host(points[rows]), kept, weights)

        points, residuals = to_device(points), None if residuals is None else to_host(residuals)
        clusters, distances = self.sampler.locate(points)
        xp, means = namespace(points), []
        for bag in long:
            run, own = slice(starts[bag], starts[bag] + sizes[bag]), slice(*offsets[bag : bag + 2])
            of_run = None if residuals is None else residuals[run]
            chosen, weights[own] = self.sampler.choose(clusters[run], distances[run], of_run)
            rows[own] = starts[bag] + chosen
            means.append(points[run].mean(0, dtype=xp.float64))
        sampled = to_host(points[rows])
        # Each sample is moved onto its bag's mean, or its noise would hide a slight shift.
        for bag, mean in zip(long, to_host(xp.stack(means)), strict=True):
            own = slice(*offsets[bag : bag + 2])
            sampled[own] += mean - weights[own] @ sampled[own]
        return Sample.from_rows(sampled, kept, weights)


@dataclass(frozen=True)
class ReducedBags:
    """Some bags, and what members use of them.

    Attributes
    ----------
    original : Bags
        With their true sizes and covariates. In a fit they may be lazy, and are not read again.
    reduction : Reduction
    sample : Sample
        The reduced instances: all of a short bag, and some of a long one.
    known_pooled : ndarray or None
        `pooled`, if it was measured while the bags were at hand.
    """

    original: Bags
    reduction: Reduction
    sample: Sample
    known_pooled: Floats | None = None

    @property
    def sizes(self) -> Positions:
        """The true number of instances in each bag."""
        return self.original.sizes

    @cached_property
    def pooled(self) -> Floats:
        """Each original feature's mean, maximum and minimum over all of a bag's instances."""
        return pool_bags(self.original) if self.known_pooled is None else self.known_pooled

    @cached_property
    def whole(self) -> Bags:
        """Every instance in the reduced features, for explanations."""
        is_sampled = self.sample.bags.n_instances < self.original.n_instances
        return self.reduction.project(self.original) if is_sampled else self.sample.bags

    def __len__(self) -> int:
        return len(self.original)

    def __getitem__(self, key: slice | Positions) -> "ReducedBags":
        pooled = None if self.known_pooled is None else self.known_pooled[key]
        return replace(
            self, original=self.original[key], sample=self.sample[key], known_pooled=pooled
        )

    def map(self, function: Callable[..., T], *per_bag: Any) -> list[T]:
        """Return ``function(some bags, *their part of each per_bag array)``, run after run."""
        runs = self.sample.bags.block_slices(_VALUES_AT_ONCE)
        return thread_map(lambda run: function(self[run], *(a[run] for a in per_bag)), runs)
