"""The member that compares bags instance by instance: a ridge on each kernel of the bank."""

from dataclasses import dataclass

import numpy as np

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.mixing import least_squares_weights, mix
from bagwise.core.training import Training
from bagwise.embedding.bank_fitting import TrainingKernels, extend_bank, fit_bank
from bagwise.embedding.kernel_bank import KernelBank
from bagwise.embedding.landmark_space import LandmarkSpace
from bagwise.embedding.reduction import ReducedBags

_MOST_PRECISE_SCORES = 2**20  # for each kernel
_FEWEST_FOR_THREADS = 400


@stored("BagKernels", "bank shares=kernel_weights weights")
@dataclass(frozen=True)
class BagKernels(Member):
    """Ridges mixed by their held-out scores. They predict 0 for a bag far from all others.

    Attributes
    ----------
    bank : KernelBank
    kernel_weights : ndarray of shape (n_kernels,)
        Each kernel's part in the mixture; they sum to 1.
    weights : ndarray of shape (n_kernels, n_anchors, n_outputs)
        With those multiplied in.
    """

    bank: KernelBank
    kernel_weights: Floats
    weights: Floats

    @classmethod
    def fit(cls, training: Training) -> Fit:
        """Regress the targets on each kernel."""
        return cls.regress(training, *cls.embed(training))

    def update(self, training: Training) -> Fit:
        return self.regress(training, *self.embed_further(training))

    @staticmethod
    def embed(training: Training) -> tuple[KernelBank, TrainingKernels]:
        """Fit the bank, which needs no labels."""
        return fit_bank(training.bags, training.moments, training.plan, training.rng())

    def embed_further(self, training: Training) -> tuple[KernelBank, TrainingKernels]:
        """Extend the bank by the new bags of an update."""
        space = self.bank.space
        assert isinstance(space, LandmarkSpace), "on the exact path the bags are kept"
        return extend_bank(space, training.staying, training.bags, training.plan, training.rng())

    @classmethod
    def regress(cls, training: Training, bank: KernelBank, kernel: TrainingKernels) -> Fit:
        """Fit the ridges on a bank that is ready."""
        n_kernels, n_anchors = len(bank.bandwidths), len(training.plan.anchors)
        of_probes = np.concatenate(
            [np.empty((0, n_kernels, n_anchors), np.float32), *training.probes.map(bank.to_anchors)]
        )
        is_precise = training.targets.size <= _MOST_PRECISE_SCORES

        def fit_one(k: int) -> tuple[Floats, HeldOut]:
            weights, held_out = training.kernel_ridge(kernel(k), of_probes[:, k])
            return weights, held_out if is_precise else held_out.map(lambda a: a.astype("f2"))

        # Tiny ridges are not worth a thread, and one of very many bags can use every core.
        pays = is_precise and _FEWEST_FOR_THREADS <= len(training.targets) == n_anchors
        by_kernel, parts = zip(*thread_map(fit_one, range(n_kernels), pays=pays), strict=True)
        kernel_weights, held_out = mix(parts, training, least_squares_weights)
        weights = np.array(by_kernel) * kernel_weights[:, None, None]
        return Fit(cls(bank, kernel_weights, training.storable(weights)), held_out)

    @property
    def holds_every_instance(self) -> bool:
        return not isinstance(self.bank.space, LandmarkSpace)

    def scores(self, block: ReducedBags) -> Floats:
        return self.bank.scores(block, self.weights)

    def scores_and_similarity(self, block: ReducedBags) -> tuple[Floats, Floats]:
        return self.bank.scores_and_similarity(block, self.weights, self.kernel_weights)

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        return self.bank.instance_scores(block, self.weights, contrasts)


BAG_KERNELS = Learner("bag kernels", BagKernels.fit)
