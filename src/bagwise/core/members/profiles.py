"""A compact index of the training bags, for finding those most like a new bag."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.pairwise import squared_distances

_N_COMPONENTS = 64


@stored("ProfileIndex", "axes coordinates")
@dataclass(frozen=True)
class ProfileIndex:
    """Each training bag's distances to the reference bags, reduced to their leading components.

    Attributes
    ----------
    axes : array of shape (n_references, n_components)
    coordinates : array of shape (n_bags, n_components)
    """

    axes: Floats
    coordinates: Floats

    @classmethod
    def fit(cls, profiles: Floats) -> Self:
        """Index profiles of shape (n_bags, n_references)."""
        centred = profiles - profiles.mean(axis=0)
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        variances, axes = variances[-_N_COMPONENTS:], axes[:, -_N_COMPONENTS:]
        # A profile is a row of a kernel, so its variances are the squares of those in the kernel's
        # own space. Left so, the first few components would decide every distance.
        axes = axes / np.maximum(variances, 1e-6 * variances[-1] + 1e-12) ** 0.25
        return cls(axes.astype(np.float32), (profiles @ axes).astype(np.float32))

    def similarity(self, profiles: Floats) -> Floats:
        """Return a positive number that falls with each profile's distance to each training bag."""
        return 1 / (1 + squared_distances(profiles @ self.axes, self.coordinates, np.float64))
