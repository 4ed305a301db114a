"""Score a bag by the bags that its instances' nearest neighbours come from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Floats, Positions
from bagwise.core.training import Training
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_neighbors
from bagwise.solvers.soft_maximum import soft_maximum

_N_NEIGHBOURS, _FEWEST_NEIGHBOURS = 40, 10
_MOST_PAIRS = 2**27
_SHARPNESS = 4.0  # for each standard deviation, so that two or three instances can decide a bag


@dataclass(frozen=True)
class InstanceNeighbours:
    """The nearest instances to each instance, outside its own family of bags.

    Attributes
    ----------
    sample : Sample
        The instances.
    sources : ndarray of shape (n_instances, n_neighbours)
        The bag that each neighbour is in.
    votes : ndarray of the same shape
        How much each neighbour counts. A row sums to 1, unless there is no other family.
    """

    sample: Sample
    sources: Positions
    votes: Floats

    @classmethod
    def of(cls, training: Training, bag_weights: Floats) -> Self:
        """Search all the instances or, if they are many, a random sample of them."""
        sample = training.bags.sample
        scaled = Scaler.from_moments(training.moments).transform_instances(sample.bags.instances)
        owners = sample.bags.bag_index
        searched = np.sort(training.rng().permutation(len(scaled))[: _MOST_PAIRS // len(scaled)])
        families = training.plan.families[owners]
        # Among fewer instances, as many neighbours would reach beyond a small class.
        count = max(_N_NEIGHBOURS * len(searched) // len(scaled), _FEWEST_NEIGHBOURS)
        distances, nearest = nearest_neighbors(
            scaled, scaled[searched], count, (families, families[searched])
        )
        sources = owners[searched][nearest]
        votes = bag_weights[sources] * np.isfinite(distances)
        return cls(sample, sources, votes / votes.sum(axis=1, keepdims=True).clip(1e-12))

    def score(self, values: Floats) -> Floats:
        """Average `values`, one a bag, over each instance's neighbours; take each bag's highest."""
        means = (self.votes * values[self.sources]).sum(axis=1, keepdims=True)
        sharpened = _SHARPNESS * means / (means.std() + 1e-9)
        return soft_maximum(sharpened, self.sample.bags.offsets, self.sample.weights)[0][:, 0]
