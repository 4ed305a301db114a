"""The member that compares bags instance by instance: a ridge on each kernel of the bank."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Floats
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.core.stack import least_squares_shares, mixed
from bagwise.core.training import Training
from bagwise.embedding.bank_fitting import extend_bank, fit_bank
from bagwise.embedding.kernel_bank import KernelBank

_MOST_PRECISE_SCORES = 2**24
_FEWEST_FOR_THREADS = 400


@stored("BagKernels", "bank shares weights")
@dataclass(frozen=True)
class BagKernels:
    """Ridges mixed by their held-out scores. They predict 0 for a bag far from all others.

    Attributes
    ----------
    bank : KernelBank
    shares : ndarray of shape (n_kernels,)
        Each kernel's part in the mixture; they sum to 1.
    weights : ndarray of shape (n_kernels, n_anchors, n_outputs)
        With the shares multiplied in.
    """

    bank: KernelBank
    shares: Floats
    weights: Floats

    @classmethod
    def fit(cls, training: Training) -> tuple[Self, Floats]:
        """Regress the targets on each kernel."""
        bags, plan = training.bags, training.plan
        if training.earlier:
            old = training.earlier[0].bank.space
            bank, kernel = extend_bank(old, training.staying, bags, plan, training.rng())
        else:
            own = bags if plan.n_landmarks else bags.detached()
            bank, kernel = fit_bank(own, training.moments, plan, training.rng())
        n_kernels = len(bank.bandwidths)
        of_probes = training.of_probes(bank.to_anchors, (n_kernels, len(plan.anchors)))
        shape: tuple[int, ...] = (len(training.partitions), len(of_probes) + len(training.targets))
        shape += (training.targets.shape[1], n_kernels)
        held_out = np.empty(shape, np.float16 if np.prod(shape) > _MOST_PRECISE_SCORES else float)

        def fit_one(k: int) -> Floats:
            weights, held_out[..., k] = training.kernel_ridge(kernel(k), of_probes[:, k])
            return weights

        # Tiny ridges are not worth a thread, and one of very many bags can use every core.
        is_medium = _FEWEST_FOR_THREADS <= len(training.targets) == len(plan.anchors)
        each = range(n_kernels)
        weights = np.array(
            thread_map(fit_one, each)
            if is_medium and held_out.dtype == float
            else [*map(fit_one, track(each, "Fitting kernels"))]
        )
        shares = least_squares_shares(
            held_out[0, : len(training.targets)], training.targets, training.weights
        )
        weights *= shares[:, None, None]
        return cls(bank, shares, training.storable(weights)), mixed(held_out, shares)

    def scores(self, block: Bags) -> Floats:
        return self.bank.scores(block, self.weights)

    def scores_and_likeness(self, block: Bags) -> tuple[Floats, Floats]:
        return self.bank.scores_and_likeness(block, self.weights, self.shares)

    def instance_scores(self, block: Bags, contrasts: Floats) -> Floats:
        return self.bank.instance_scores(block, self.weights, contrasts)
