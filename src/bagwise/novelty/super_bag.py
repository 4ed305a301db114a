"""A super-bag, and the terms of the distance from a bag to it (Wei et al., section 3.4).

With ``D[i, t, v] = (b_t · (s_v - x̂_iv))²``, where x̂_iv is the instance of bag i nearest to the
member s_v, the distance is ``α D[i] w``. D itself would take gigabytes, so its two contractions
are computed from the positions of the x̂_iv and from the instances projected on the bases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import BLOCK_VALUES, Bags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_positions, squared_distances

_TILE_VALUES = 2**20


def basis_terms(bags: Bags, members: Floats, nearest: Positions, weights: Floats) -> Floats:
    """Compute ``G[i] = D[i] w``.

    Parameters
    ----------
    bags : Bags
        Projected on the bases.
    members : ndarray of shape (n_members, n_bases)
        Likewise.
    nearest : ndarray of shape (n_bags, n_members)
        The position of x̂_iv in bag i.
    weights : ndarray of shape (n_bags, n_members)
        w, which may differ from bag to bag.

    Returns
    -------
    ndarray of shape (n_bags, n_bases)
    """
    n_bags, n_members = nearest.shape
    rows = (nearest + bags.offsets[:-1, None]).T.ravel()
    pull = sparse.csc_array(
        (weights.T.ravel(), rows, n_bags * np.arange(n_members + 1)),
        shape=(bags.n_instances, n_members),
    )
    # Σ_v w (x̂ - s)² = Σ_v w s² + Σ_j x_j (x_j Σ w - 2 Σ w s), over the members that chose x_j.
    per_instance = bags.instances * (pull @ np.ones(n_members, members.dtype))[:, None]
    per_instance -= pull @ (2 * members)
    per_instance *= bags.instances
    adder = sparse.csr_array(
        (np.ones(bags.n_instances, members.dtype), np.arange(bags.n_instances), bags.offsets)
    )
    return np.asarray(np.maximum(weights @ members**2 + adder @ per_instance, 0))


def member_terms(bags: Bags, members: Floats, nearest: Positions) -> Floats:
    """Compute ``E[i] = α D[i]``: each member's squared distance to its x̂_iv.

    Parameters
    ----------
    bags : Bags
        Mapped so that the metric is Euclidean.
    members : ndarray of shape (n_members, n_active_bases)
        Likewise.
    nearest : ndarray of shape (n_bags, n_members)

    Returns
    -------
    ndarray of shape (n_bags, n_members)
    """
    instances, rows = bags.instances, nearest + bags.offsets[:-1, None]
    terms = np.empty(nearest.shape, instances.dtype)
    # A dense product, of which one entry per bag and member is kept, beats gathering the x̂_iv.
    for tile in row_runs(len(members), _TILE_VALUES // len(instances)):
        products = instances @ members[tile].T
        width = products.shape[1]
        terms[:, tile] = products.take(rows[:, tile] * width + np.arange(width))
    terms *= -2
    terms += np.einsum("ij,ij->i", instances, instances).take(rows)
    terms += np.einsum("ij,ij->i", members, members)
    return np.maximum(terms, 0, out=terms)


def metric_map(bases: Floats, basis_weights: Floats) -> Floats:
    """Return L such that the metric ``Σ_t α_t b_t b_tᵀ`` is ``L Lᵀ``, without the unused bases."""
    is_used = basis_weights > 0
    is_used[0] |= not is_used.any()  # a matrix needs a column
    return np.asarray(bases[:, is_used] * np.sqrt(basis_weights[is_used]), dtype=bases.dtype)


@stored("SuperBag", "members shares=base_weights")
@dataclass(frozen=True)
class SuperBag:
    """The scaled instances that stand for one class, or for none.

    Attributes
    ----------
    members : ndarray of shape (n_members, n_features)
        Training instances, or k-means prototypes of them.
    base_weights : ndarray of shape (n_members,)
        What each member counts for in the distance before its learned weight.
    """

    members: Floats
    base_weights: Floats

    def distances(self, bags: Bags, metric: Floats, weights: Floats) -> Floats:
        """Measure from each scaled bag, given the `metric_map` and the members' weights."""
        members, factors = self._in_use(weights)
        distances = np.zeros(len(bags))
        mapped = bags.with_instances(bags.instances @ metric)
        for tile in row_runs(len(members), _TILE_VALUES // len(bags)):
            nearest = nearest_positions(bags, members[tile])
            distances += member_terms(mapped, members[tile] @ metric, nearest) @ factors[tile]
        return distances

    def portions(self, bags: Bags, metric: Floats, weights: Floats) -> Floats:
        """Share out each scaled bag's distance among its instances, shape (n_instances,).

        Each gets an equal part of what the distance would be if members were paired with random
        instances, less what it saves the members that it is nearest to.
        """
        members, factors = self._in_use(weights)
        mapped = bags.with_instances(bags.instances @ metric)
        starts, sizes = bags.offsets[:-1], bags.sizes
        means = np.add.reduceat(mapped.instances, starts, dtype=np.float64) / sizes[:, None]
        deviations = mapped.instances - means[bags.bag_index]
        spreads = np.add.reduceat(np.vecdot(deviations, deviations), starts) / sizes
        portions = np.zeros(bags.n_instances)
        for tile in row_runs(len(members), _TILE_VALUES // len(bags)):
            targets, nearest = members[tile] @ metric, nearest_positions(bags, members[tile])
            at_random = squared_distances(means, targets) + spreads[:, None]
            savings = (at_random - member_terms(mapped, targets, nearest)) * factors[tile]
            portions += np.repeat(at_random @ factors[tile] / sizes, sizes)
            rows = nearest + starts[:, None]
            portions -= np.bincount(rows.ravel(), savings.ravel(), bags.n_instances)
        return portions

    def _in_use(self, weights: Floats) -> tuple[Floats, Floats]:
        """Drop the members of weight 0, often half of them."""
        return self.members[weights > 0], (self.base_weights * weights)[weights > 0]


def shortlist(
    bag: Floats, scaler: Scaler, super_bags: Sequence[SuperBag]
) -> tuple[Bags, NDArray[np.intp]]:
    """Cut a huge unscaled bag to instances that include every member's nearest, a piece at a time.

    The distances stay the same, and the bag is never copied whole. Also returns the rows kept.
    """
    members = np.concatenate([each.members for each in super_bags])
    found = []
    for piece in row_runs(len(bag), BLOCK_VALUES // bag.shape[1]):
        nearest = nearest_positions(Bags([scaler.transform_instances(bag[piece])]), members)
        found.append(piece.start + np.unique(nearest).astype(np.intp))
    rows = np.concatenate(found)
    return Bags([bag[rows]]), rows


def is_huge(block: Bags) -> bool:
    """Tell whether a block is one bag that is larger than a block should be."""
    return len(block) == 1 and block.n_instances * block.n_features > BLOCK_VALUES


def sort_instances(bags: Bags) -> tuple[Bags, NDArray[np.intp]]:
    """Sort each bag by its instances' values, so that ties for nearest always break one way.

    Also returns, for each original instance, the row of its first copy in the sorted bags.
    """
    keys = np.einsum("ij,j->i", bags.instances, np.sqrt(np.arange(bags.n_features) + np.pi))
    order = np.lexsort((keys, bags.bag_index))
    instances = bags.instances[order]
    is_first = np.r_[True, (instances[1:] != instances[:-1]).any(axis=1)]
    is_first[bags.offsets[:-1]] = True
    rows = np.empty_like(order)
    rows[order] = np.maximum.accumulate(np.where(is_first, np.arange(len(order)), 0))
    return bags.with_instances(instances), rows
