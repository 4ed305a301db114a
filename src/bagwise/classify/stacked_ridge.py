"""One ridge on each kernel of the bank, mixed by how well each predicts held-out bags."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.embedding.kernel_bank import MEMBERS, KernelBank, TrainingKernels
from bagwise.messages import track
from bagwise.parameters import COUNT
from bagwise.registry import storable
from bagwise.solvers.kernel_ridge import fit_kernel_ridge
from bagwise.solvers.mixture import fit_shares

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.int64]


@storable
@dataclass(frozen=True)
class StackedRidge:
    """Class scores that are near 1 for a bag's class, near 0 for the rest, and 0 far from all.

    Attributes
    ----------
    bank : KernelBank
    shares : ndarray of shape (n_members,)
        Each member's part in the mixture; they sum to 1.
    weights : ndarray of shape (n_members, n_anchors, n_classes)
        With the shares multiplied in.
    """

    bank: KernelBank
    shares: Floats
    weights: Floats

    @classmethod
    def fit(
        cls,
        bank: KernelBank,
        training: TrainingKernels,
        codes: Codes,
        *,
        penalty: float = 0.1,
        further_partitions: tuple[NDArray[Any], ...] = (),
    ) -> tuple[Self, list[Floats]]:
        """Regress one-hot classes on each kernel, and mix by non-negative least squares.

        Also returns the mixture's held-out scores, each of shape (n_bags, n_classes): first with
        each of ``training.units`` left out, then with each fold of every further partition.
        """
        targets = np.eye(codes.max() + 1)[codes]
        partitions = (training.units, *further_partitions)
        fits = [
            fit_kernel_ridge(training.kernel(m), targets, penalty, partitions, training.anchors)
            for m in track(range(len(MEMBERS)), "Fitting kernels")
        ]
        held_out = np.stack([fit.held_out for fit in fits], axis=-1)
        shares = fit_shares(held_out[0], codes)
        weights = shares[:, None, None] * np.array([fit.weights for fit in fits])
        return cls(bank, shares, weights), list(held_out @ shares)

    def scores(self, block: Bags) -> Floats:
        """Return the class scores of bags in memory, shape (len(block), n_classes)."""
        return self.bank.scores(block, self.weights)

    def instance_scores(self, block: Bags, codes: Codes) -> Floats:
        """Return each instance's part in the lead of its bag's class over the mean of the rest."""
        n_classes = self.weights.shape[2]
        leads = (n_classes * self.weights - self.weights.sum(2, keepdims=True)) / (n_classes - 1)
        return self.bank.instance_scores(block, leads, codes)

    def similar_bags(self, bags: Bags, n: int) -> NDArray[np.str_]:
        """Return the ids of the `n` training bags most like each bag, most similar first."""
        if not COUNT.accepts(n):
            raise ValueError(f"n must be {COUNT.wording}, not {n!r}.")
        search = partial(self.scores_and_similar, n=n)
        found = map_blocks(search, bags, description="Finding similar bags")
        return np.concatenate([ids for _, ids in found])

    def scores_and_similar(self, block: Bags, n: int = 3) -> tuple[Floats, NDArray[np.str_]]:
        """Return `scores` and `similar_bags` of bags in memory, for the cost of one."""
        return self.bank.scores_and_similar(block, self.weights, self.shares, n)
