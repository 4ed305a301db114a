"""Cosines between bags' mean embeddings, from every pair of instances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.sample import Sample
from bagwise.embedding.views import View
from bagwise.pairwise import bag_kernels, pooled_instance_kernel, self_kernels

TrainingCosines = Callable[[int, Positions], Callable[[Positions], Floats]]
"""Given a kernel's number and columns, and then rows, returns cosines between training bags."""


@stored("ExactSpace", "views bags weights norms")
@dataclass(frozen=True)
class ExactSpace:
    """The training bags themselves.

    Attributes
    ----------
    views : tuple of View
    bags : Bags
        Unscaled.
    weights : ndarray of shape (n_views, n_weightings, n_instances)
    norms : ndarray of shape (n_views, 4, n_bags)
        The lengths of the bags' mean embeddings.
    """

    views: tuple[View, ...]
    bags: Bags
    weights: NDArray[np.float32]
    norms: NDArray[np.float64]

    @classmethod
    def fit(cls, views: tuple[View, ...], bags: Bags) -> tuple[Self, TrainingCosines]:
        """Keep `bags`, and compare them with each other."""
        weights = np.array([view.weights(Sample.of(bags)) for view in views], np.float32)
        compared = [_among(view, bags, own) for view, own in zip(views, weights, strict=True)]
        cosines = [each for of_view, _ in compared for each in of_view]
        space = cls(views, bags, weights, np.array([norms for _, norms in compared]))
        return (
            space,
            lambda kernel, columns: lambda rows: cosines[kernel].take(rows, 0).take(columns, 1),
        )

    def __len__(self) -> int:
        return len(self.bags)

    @property
    def known_instances(self) -> NDArray[Any]:
        """The training instances that are retained."""
        return self.bags.instances

    @property
    def owners(self) -> Positions:
        """For each of `known_instances`, a number shared by those of one bag."""
        return self.bags.bag_index

    def cosines(self, index: int, block: ReducedBags, columns: Positions) -> Floats:
        """Compare `block` with training bags in one view: shape (4, len(block), len(columns))."""
        return self._compare(index, block.whole)[0][..., columns]

    def influence(
        self,
        index: int,
        reduced: ReducedBags,
        columns: Positions,
        slopes_of: Callable[[Floats], Floats],
    ) -> tuple[Floats, Floats]:
        """Differentiate a function of `cosines` by the logs of the instances' weights.

        `slopes_of` maps the cosines to the function's derivative by each. Returns the derivatives
        and the weights, both of shape (4, n_instances).
        """
        block = reduced.whole
        cosines, scaled, weights, norms = self._compare(index, block)
        slopes = np.zeros_like(cosines)
        slopes[..., columns] = slopes_of(cosines[..., columns])
        own_factors = (slopes * cosines).sum(axis=2) / norms**2
        slopes /= norms[:, :, None] * self.norms[index][:, None, :]
        view = self.views[index]
        training, owners = view.scaler.transform(self.bags), block.bag_index
        rates = np.empty((view.n_kernels, block.n_instances))
        for rows in row_runs(block.n_instances, 1024):
            points, first, last = scaled.instances[rows], owners[rows][0], owners[rows][-1]
            to_training = _to_points(view, training, self.weights[index], points)
            nearby = weights[:, block.offsets[first] : block.offsets[last + 1]]
            to_nearby = _to_points(view, scaled[first : last + 1], nearby, points)
            to_own = to_nearby[:, owners[rows] - first, np.arange(len(points))]
            rates[:, rows] = np.einsum("mbi,mib->mi", to_training, slopes[:, owners[rows]])
            rates[:, rows] -= own_factors[:, owners[rows]] * to_own
        by_kernel = np.tile(weights, (len(view.gammas), 1))
        return by_kernel * rates, by_kernel

    def _compare(self, index: int, block: Bags) -> tuple[Floats, Bags, Floats, Floats]:
        view = self.views[index]
        scaled, weights = view.scaler.transform(block), view.weights(Sample.of(block))
        training = view.scaler.transform(self.bags)
        products = bag_kernels(scaled, training, view.gammas, weights, self.weights[index])
        norms = np.sqrt(self_kernels(scaled, view.gammas, weights)).reshape(view.n_kernels, -1)
        cosines = products.reshape(view.n_kernels, len(block), -1)
        cosines /= norms[:, :, None]
        cosines /= self.norms[index][:, None, :]
        return cosines, scaled, weights, norms


def _among(view: View, bags: Bags, weights: Floats) -> tuple[Floats, Floats]:
    scaled = view.scaler.transform(bags)
    cosines = bag_kernels(scaled, None, view.gammas, weights).reshape(
        view.n_kernels, len(scaled), -1
    )
    norms = np.sqrt(cosines.diagonal(axis1=1, axis2=2))
    cosines /= norms[:, :, None]
    cosines /= norms[:, None, :]
    return cosines, norms


def _to_points(view: View, bags: Bags, weights: Floats, points: NDArray[Any]) -> Floats:
    return pooled_instance_kernel(bags, points, view.gammas, weights).reshape(
        view.n_kernels, len(bags), -1
    )
