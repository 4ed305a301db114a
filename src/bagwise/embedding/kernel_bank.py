"""The bank of eight bag kernels that the three default estimators share."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.embedding.bank_sampling import Mask
from bagwise.embedding.exact_space import ExactSpace, Floats, Positions, TrainingCosines
from bagwise.embedding.landmark_space import LandmarkSpace
from bagwise.embedding.roster import Roster
from bagwise.embedding.views import GAMMAS, PER_VIEW, SCALINGS, WEIGHTINGS, row_slices
from bagwise.pairwise import nearest_neighbors
from bagwise.registry import storable

MEMBERS = tuple(product(SCALINGS, GAMMAS, WEIGHTINGS))
"""The (scaling, gamma, weighting) of each kernel, in the order of every members axis."""


@dataclass(frozen=True)
class TrainingKernels:
    """What only a fit needs of the bank: the kernels between the training bags.

    Attributes
    ----------
    anchors : ndarray of int
        The training bags that kernels are measured against: all, in order, unless there are many.
    retained : ndarray of int
        The training bags that the bank remembers.
    units : ndarray of shape (n_bags,)
        Bags that share a number, being of one group or copies, must be held out together.
    witnesses : ndarray of int
        The bags whose held-out scores are like a new bag's: the reserved ones, if there are any.
    """

    anchors: Positions
    retained: Positions
    units: Positions
    witnesses: Positions
    bandwidths: Floats
    cosines: TrainingCosines

    def kernel(self, member: int) -> Floats:
        """Return one member's kernel, shape (n_bags, n_anchors); float32 unless it is square."""
        bags = np.arange(len(self.units))
        dtype = np.float64 if len(bags) == len(self.anchors) else np.float32
        kernel = np.empty((len(bags), len(self.anchors)), dtype)
        for rows in row_slices(len(bags)):
            cosines = self.cosines(member, bags[rows], self.anchors)
            kernel[rows] = _kernel(cosines, self.bandwidths[member])
        return kernel


@storable
@dataclass(frozen=True)
class KernelBank:
    """Kernels between bags, one for each of `MEMBERS`.

    With c the cosine between two bags' weighted mean embeddings under ``exp(-gamma ‖a - b‖²)``,
    a member is ``(exp(c / h) - 1) / (exp(1 / h) - 1)``: positive definite, 1 for equal bags and
    0 for bags far apart. Its bandwidth h is ``2 / sqrt(gamma)`` times the training median of
    ``1 - c``.

    Methods that take a `block` want bags in memory: call them through `map_blocks`. Their
    `weights`, of shape (n_members, n_anchors, n_outputs), are a linear model on the kernels, and
    their `shares`, of shape (n_members,), mix the members. A view with no weight costs nothing.

    Attributes
    ----------
    space : ExactSpace or LandmarkSpace
    roster : Roster
        The retained training bags.
    reserved : ndarray of bool
        Which of them gave nothing to the landmarks and anchors. Those that did are expressed
        better than a new bag is, so their held-out scores are too good.
    anchors : ndarray of int
        Positions in `roster`.
    bandwidths : ndarray of shape (n_members,)
    usual_distances : ndarray of shape (n_views,)
        Nine in ten known instances are within this distance of one from another bag.
    """

    space: ExactSpace | LandmarkSpace
    roster: Roster
    reserved: Mask
    anchors: Positions
    bandwidths: Floats
    usual_distances: Floats

    @property
    def uses_landmarks(self) -> bool:
        """Whether this is the linear-time form."""
        return isinstance(self.space, LandmarkSpace)

    def kernels(self, block: Bags) -> Floats:
        """Return every member's kernel to the anchors: shape (n_members, len(block), n_anchors)."""
        by_view = [self._view_kernels(index, block, self.anchors) for index in range(len(SCALINGS))]
        return np.concatenate(by_view)

    def scores(self, block: Bags, weights: Floats) -> Floats:
        """Return the linear model's outputs, shape (len(block), n_outputs)."""
        scores = np.zeros((len(block), weights.shape[2]))
        for index, members in _views_in_use(weights):
            scores += (self._view_kernels(index, block, self.anchors) @ weights[members]).sum(0)
        return scores

    def instance_scores(self, block: Bags, weights: Floats, outputs: Positions) -> Floats:
        """Share out among its instances the output that `outputs` names for each bag.

        An instance gets its weight's share of the output, plus the rate at which the output rises
        with the log of that weight. The rates sum to 0, so a bag's scores sum to its output.
        """
        scores = np.zeros(block.n_instances)
        for index, members in _views_in_use(weights):
            chosen = weights[members][:, :, outputs].swapaxes(1, 2)
            totals = np.empty((PER_VIEW, len(block)))
            slopes_of = partial(_slopes, chosen, self.bandwidths[members, None, None], totals)
            rates, instance_weights = self.space.influence(index, block, self.anchors, slopes_of)
            scores += (rates + instance_weights * totals[:, block.bag_index]).sum(axis=0)
        return scores

    def strangeness(self, block: Bags, shares: Floats) -> Floats:
        """Return how unlike every known instance each instance is; above 0 is unusually so."""
        strangeness = np.zeros(block.n_instances)
        for index, members in _views_in_use(shares):
            scaler = self.space.views[index].scaler
            known = scaler.transform_instances(self.space.known_instances)
            for rows in row_slices(block.n_instances):
                scaled = scaler.transform_instances(block.instances[rows])
                distances = np.sqrt(nearest_neighbors(scaled, known, 1)[0][:, 0])
                excess = distances - self.usual_distances[index]
                strangeness[rows] += shares[members].sum() * excess
        return strangeness

    def scores_and_similar(
        self, block: Bags, weights: Floats, shares: Floats, n: int
    ) -> tuple[Floats, NDArray[np.str_]]:
        """Return `scores` and, from the same pass, the ids of the `n` most similar bags.

        The ids are blank for a bag so far from all of them that their order would be chance.
        """
        everyone = np.arange(len(self.roster))
        scores = np.zeros((len(block), weights.shape[2]))
        similarity = np.zeros((len(block), len(everyone)))
        for index, members in _views_in_use(shares + weights.any(axis=(1, 2))):
            for rows in row_slices(len(block), 512):
                kernels = self._view_kernels(index, block[rows], everyone)
                scores[rows] += (kernels[..., self.anchors] @ weights[members]).sum(axis=0)
                similarity[rows] += np.tensordot(shares[members], kernels, 1)
        ids = self.roster.ids[np.argsort(-similarity, axis=1, kind="stable")[:, :n]]
        ids[~similarity.any(axis=1)] = ""
        return scores, ids

    def _view_kernels(self, index: int, block: Bags, columns: Positions) -> Floats:
        bandwidths = self.bandwidths.reshape(-1, PER_VIEW, 1, 1)[index]
        return _kernel(self.space.cosines(index, block, columns), bandwidths)


def _kernel(cosines: Floats, bandwidth: Any) -> Floats:
    floor = np.exp(-1 / bandwidth)
    kernel = np.exp((np.minimum(cosines, 1) - 1) / bandwidth)
    kernel -= floor
    kernel /= 1 - floor
    return np.asarray(kernel)


def _slopes(weights: Floats, bandwidths: Floats, totals: Floats, cosines: Floats) -> Floats:
    """Differentiate each member's output by the cosines, and write the outputs to `totals`."""
    kernels, floor = _kernel(cosines, bandwidths), np.exp(-1 / bandwidths)
    totals[:] = (weights * kernels).sum(axis=2)
    return np.asarray(weights * (kernels + floor / (1 - floor)) / bandwidths)


def _views_in_use(by_member: Floats) -> list[tuple[int, slice]]:
    views = enumerate(row_slices(len(MEMBERS), PER_VIEW))
    return [(index, members) for index, members in views if by_member[members].any()]
