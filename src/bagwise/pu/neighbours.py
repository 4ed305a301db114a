"""A compact index of the training bags, for finding those most like a new bag."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise.base import Codes, Floats
from bagwise.pairwise import nearest_neighbors
from bagwise.registry import storable

_N_COMPONENTS = 64


@storable
@dataclass(frozen=True)
class ProfileIndex:
    """Each training bag's distances to the reference bags, reduced to their leading components.

    Attributes
    ----------
    ids : array of shape (n_bags,)
    axes : array of shape (n_references, n_components)
    coordinates : array of shape (n_bags, n_components)
    """

    ids: NDArray[np.str_]
    axes: Floats
    coordinates: Floats

    @classmethod
    def fit(cls, profiles: Floats, ids: NDArray[np.str_]) -> Self:
        """Index profiles of shape (n_bags, n_references)."""
        centred = profiles - profiles.mean(axis=0)
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        variances, axes = variances[-_N_COMPONENTS:], axes[:, -_N_COMPONENTS:]
        # A profile is a row of a kernel, so its variances are the squares of those in the kernel's
        # own space. Left so, the first few components would decide every distance.
        axes = axes / np.maximum(variances, 1e-6 * variances[-1] + 1e-12) ** 0.25
        return cls(ids, axes.astype(np.float32), (profiles @ axes).astype(np.float32))

    def nearest(self, profiles: Floats, n: int) -> NDArray[Any]:
        """Return the ids of the `n` nearest training bags to each profile, nearest first."""
        return self.ids[nearest_neighbors(profiles @ self.axes, self.coordinates, n)[1]]

    def nearest_others(self, positions: Codes, n: int) -> NDArray[Any]:
        """Return the same for the training bags at `positions`, leaving each one itself out."""
        owners = (positions, np.arange(len(self.ids)))
        n = min(n, len(self.ids) - 1)
        found = nearest_neighbors(self.coordinates[positions], self.coordinates, n, owners)[1]
        return self.ids[found]
