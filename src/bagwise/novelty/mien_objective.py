"""MIEN-metric's objective, and its two convex sub-problems (Wei et al., equations 3 and 5).

Distances are held as (n_super_bags, n_bags) arrays whose row 0 is the meta super-bag.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.threads import thread_map

_VALUES_WORTH_THREADS = 2**21


class RankingLoss:
    """The loss that ranks a bag's own super-bag first, the meta super-bag second, the rest last.

    Parameters
    ----------
    own : ndarray of shape (n_bags,)
        Each bag's super-bag, from 1.
    n_super_bags : int
    loss_weight : float
        The paper's λ.
    held_out : ndarray of bool, shape (n_bags,), optional
        Bags that add nothing to the loss.
    """

    def __init__(
        self,
        own: NDArray[np.intp],
        n_super_bags: int,
        loss_weight: float,
        held_out: Mask | None = None,
    ) -> None:
        self.own = (own, np.arange(len(own)))
        self.loss_weight = loss_weight
        self.counts = np.ones(len(own)) if held_out is None else 1.0 - held_out
        # Layer 0 compares distances with that to the own super-bag, layer 1 with the meta one.
        self.is_constrained = np.ones((2, n_super_bags, len(own))) * self.counts
        self.is_constrained[:, *self.own] = 0
        self.is_constrained[1, 0] = 0

    def _shortfalls(self, distances: Floats) -> Floats:
        """By how much each margin falls short of 1; 0 where the pair is not constrained."""
        shortfalls = np.stack([distances[self.own], distances[0]])[:, None] + 1 - distances
        shortfalls *= self.is_constrained
        return np.asarray(shortfalls)

    def value(self, distances: Floats) -> float:
        """Sum the distances to the own super-bags and the smoothed hinge losses."""
        shortfalls = self._shortfalls(distances)
        slopes = shortfalls.clip(0, 1)
        hinges = np.vdot(slopes, shortfalls) - np.vdot(slopes, slopes) / 2
        return float(distances[self.own] @ self.counts + self.loss_weight * hinges)

    def gradient(self, distances: Floats) -> Floats:
        """Differentiate with respect to every distance."""
        against_own, against_meta = self.loss_weight * self._shortfalls(distances).clip(0, 1)
        gradient: Floats = -against_own - against_meta
        gradient[self.own] += self.counts + against_own.sum(axis=0)
        gradient[0] += against_meta.sum(axis=0)
        return gradient


@dataclass(frozen=True)
class BasisWeightProblem:
    """The objective as a function of α, of shape (n_super_bags, n_bases), with w fixed.

    Attributes
    ----------
    loss : RankingLoss
    terms : ndarray of shape (n_super_bags, n_bags, n_bases)
        The paper's G.
    sparsity, evenness : float
        The weights of ``Σα`` and of ``Σ_k ‖α_k - mean(α_k)‖²``.
    constant : float
        The penalty on w, so that both sub-problems report the whole objective.
    """

    loss: RankingLoss
    terms: Floats
    sparsity: float
    evenness: float
    constant: float = 0.0

    def penalty(self, x: Floats) -> float:
        """Evaluate the regulariser of α."""
        spread = x - x.mean(axis=1, keepdims=True)
        return float(self.sparsity * x.sum() + self.evenness * np.vdot(spread, spread))

    def image(self, x: Floats) -> Floats:
        """Compute the distances."""
        return np.array(_products(self.terms, x), np.float64)

    def value(self, x: Floats, image: Floats) -> float:
        """Evaluate the whole objective."""
        return self.loss.value(image) + self.penalty(x) + self.constant

    def gradient(self, x: Floats, image: Floats) -> Floats:
        """Chain the loss's gradient through G."""
        spread = x - x.mean(axis=1, keepdims=True)
        chained = np.array(_products(self.terms.swapaxes(1, 2), self.loss.gradient(image)))
        return np.asarray(chained + (self.sparsity + 2 * self.evenness * spread))


class InstanceWeightProblem:
    """The objective as a function of w, with α fixed.

    The variable is ``x = w √count``, where a count is the number of instances that a member of a
    super-bag stands for. A prototype's weight then moves as its instances' weights would.

    Parameters
    ----------
    loss : RankingLoss
    terms : sequence of ndarray of shape (n_bags, n_members)
        The paper's E, for each super-bag.
    counts : ndarray of shape (n_members_in_all,)
    penalty_weight : float
        The weight of ``Σ count (w - 1)²``.
    constant : float
        The penalty on α.
    """

    def __init__(
        self,
        loss: RankingLoss,
        terms: Sequence[Floats],
        counts: Floats,
        penalty_weight: float,
        constant: float = 0.0,
    ) -> None:
        self.loss = loss
        self.terms = terms
        self.scale = np.sqrt(counts)
        self.penalty_weight = penalty_weight
        self.constant = constant
        ends = np.cumsum([block.shape[1] for block in terms])
        self.spans = [slice(end - t.shape[1], end) for t, end in zip(terms, ends, strict=True)]

    def penalty(self, x: Floats) -> float:
        """Evaluate the regulariser of w."""
        shift = x - self.scale
        return float(self.penalty_weight * np.vdot(shift, shift))

    def image(self, x: Floats) -> Floats:
        """Compute the distances."""
        weights = x / self.scale
        return np.array(_products(self.terms, [weights[span] for span in self.spans]), np.float64)

    def value(self, x: Floats, image: Floats) -> float:
        """Evaluate the whole objective."""
        return self.loss.value(image) + self.penalty(x) + self.constant

    def gradient(self, x: Floats, image: Floats) -> Floats:
        """Chain the loss's gradient through E."""
        transposed = [block.T for block in self.terms]
        chained = np.concatenate(_products(transposed, self.loss.gradient(image)))
        return np.asarray(chained / self.scale + 2 * self.penalty_weight * (x - self.scale))


def _products(matrices: Any, vectors: Any) -> list[Floats]:
    """Multiply each super-bag's matrix by its vector, in the matrix's precision."""

    def product(k: int) -> Floats:
        # `@` would hold the interpreter's lock where the result is short.
        return np.asarray(np.dot(matrices[k], vectors[k].astype(matrices[k].dtype)))

    is_large = sum(matrix.size for matrix in matrices) >= _VALUES_WORTH_THREADS
    return thread_map(product, range(len(matrices)), pays=is_large)
