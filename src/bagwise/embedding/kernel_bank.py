"""The bank of eight bag kernels: two views, two widths and two weightings."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.embedding.exact_space import ExactSpace
from bagwise.embedding.landmark_space import LandmarkSpace
from bagwise.embedding.reduction import ReducedBags
from bagwise.pairwise import nearest_neighbors


@stored("KernelBank", "space anchors bandwidths usual_distances")
@dataclass(frozen=True)
class KernelBank:
    """Kernels between bags, ordered by view, then width, then weighting.

    With c the cosine between two bags' weighted mean embeddings under ``exp(-gamma ‖a - b‖²)``,
    a kernel is ``(exp(c / h) - 1) / (exp(1 / h) - 1)``: positive definite, 1 for equal bags and
    0 for bags far apart. Its bandwidth h is ``2 / sqrt(gamma)`` times the training median of
    ``1 - c``.

    The methods' `weights`, of shape (n_kernels, n_anchors, n_outputs), are a linear model on the
    kernels, and their `kernel_weights`, of shape (n_kernels,), mix the kernels. A view with no
    weight costs nothing.

    Attributes
    ----------
    space : ExactSpace or LandmarkSpace
        It holds the retained training bags.
    anchors : ndarray of int
        Positions among those.
    bandwidths : ndarray of shape (n_kernels,)
    usual_distances : ndarray of shape (n_views,)
        Nine in ten known instances are within this distance of one from another bag.
    """

    space: ExactSpace | LandmarkSpace
    anchors: Positions
    bandwidths: Floats
    usual_distances: Floats

    def kernels(self, index: int, block: ReducedBags, columns: Positions) -> Floats:
        """Return one view's kernels to retained bags, shape (4, len(block), len(columns))."""
        bandwidths = self.bandwidths.reshape(len(self.space.views), -1, 1, 1)[index]
        return from_cosines(self.space.cosines(index, block, columns), bandwidths)

    def to_anchors(self, block: ReducedBags) -> Floats:
        """Return every kernel to the anchors, shape (len(block), n_kernels, n_anchors)."""
        of_view = partial(self.kernels, block=block, columns=self.anchors)
        return np.vstack(thread_map(of_view, range(len(self.space.views)))).swapaxes(0, 1)

    def scores(self, block: ReducedBags, weights: Floats) -> Floats:
        """Return the linear model's outputs, shape (len(block), n_outputs)."""
        scores = np.zeros((len(block), weights.shape[2]))
        for index, own in self._views_in_use(weights):
            scores += (self.kernels(index, block, self.anchors) @ weights[own]).sum(axis=0)
        return scores

    def scores_and_similarity(
        self, block: ReducedBags, weights: Floats, kernel_weights: Floats
    ) -> tuple[Floats, Floats]:
        """Return `scores` and, from the same pass, the mixed kernel to every retained bag."""
        scores = np.zeros((len(block), weights.shape[2]))
        similarity = np.zeros((len(block), len(self.space)))
        for index, own in self._views_in_use(kernel_weights + weights.any(axis=(1, 2))):
            kernels = self.kernels(index, block, np.arange(len(self.space)))
            scores += (kernels[..., self.anchors] @ weights[own]).sum(axis=0)
            similarity += np.tensordot(kernel_weights[own], kernels, 1)
        return scores, similarity

    def instance_scores(self, block: ReducedBags, weights: Floats, contrasts: Floats) -> Floats:
        """Share out among its instances each bag's outputs times its row of `contrasts`.

        An instance gets its weight's share of that sum, plus the rate at which the sum rises with
        the log of that weight. The rates add up to 0, so the scores add up to the sum.
        """
        scores = np.zeros(block.original.n_instances)
        for index, own in self._views_in_use(weights):
            chosen = contrasts @ weights[own].swapaxes(1, 2)
            totals = np.empty(chosen.shape[:2])
            slopes_of = partial(_slopes, chosen, self.bandwidths[own, None, None], totals)
            rates, instance_weights = self.space.influence(index, block, self.anchors, slopes_of)
            scores += (rates + instance_weights * totals[:, block.original.bag_index]).sum(axis=0)
        return scores

    def instance_novelty(self, block: Bags, kernel_weights: Floats) -> Floats:
        """Return how unlike every known instance each instance is; above 0 is unusually so."""
        novelty = np.zeros(block.n_instances)
        for index, own in self._views_in_use(kernel_weights):
            scaler = self.space.views[index].scaler
            known = scaler.transform_instances(self.space.known_instances)
            for rows in row_runs(block.n_instances):
                scaled = scaler.transform_instances(block.instances[rows])
                distances = np.sqrt(nearest_neighbors(scaled, known, 1)[0][:, 0])
                novelty[rows] += kernel_weights[own].sum() * (
                    distances - self.usual_distances[index]
                )
        return novelty

    def _views_in_use(self, by_kernel: Floats) -> list[tuple[int, slice]]:
        views = enumerate(row_runs(len(by_kernel), self.space.views[0].n_kernels))
        return [(index, own) for index, own in views if by_kernel[own].any()]


def from_cosines(cosines: Floats, bandwidth: Any) -> Floats:
    """Turn cosines into the kernel of `KernelBank`."""
    floor = np.exp(-1 / bandwidth)
    kernel = np.exp((np.minimum(cosines, 1) - 1) / bandwidth)
    kernel -= floor
    kernel /= 1 - floor
    return np.asarray(kernel)


def _slopes(weights: Floats, bandwidths: Floats, totals: Floats, cosines: Floats) -> Floats:
    """Differentiate each kernel's output by the cosines, and write the outputs to `totals`."""
    kernels, floor = from_cosines(cosines, bandwidths), np.exp(-1 / bandwidths)
    totals[:] = (weights * kernels).sum(axis=2)
    return np.asarray(weights * (kernels + floor / (1 - floor)) / bandwidths)
