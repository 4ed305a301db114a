"""What every member of a stack learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bagwise._arrays.rounding import rounded_to_fit
from bagwise._arrays.types import Codes, Columns, Floats, Positions
from bagwise._splitting.identity import Identities
from bagwise.core.held_out import HeldOut
from bagwise.core.sites import site_partition
from bagwise.embedding.plan import Plan
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Moments
from bagwise.solvers.kernel_ridge import fit_kernel_ridge

_UNKNOWN_WEIGHT = 1e-6
_MANY_OUTPUTS = 32
_ROWS_TO_CHOOSE_A_PENALTY = 2048


@dataclass(frozen=True, kw_only=True)
class Training:
    """Reduced bags, their real-valued targets, and how they are held out.

    Attributes
    ----------
    bags : ReducedBags
        In an update of a model that kept no bags, they are only the new ones. The arrays below
        then start with the `staying` bags.
    probes : ReducedBags
        Parts of the training bags `parents`. They train nothing, and are scored as their parents
        are held out: see `core.bag_size`.
    targets : ndarray of shape (n_bags, n_outputs)
        NaN where one is not known.
    strata : ndarray of shape (n_bags,)
        What folds should spread evenly, such as the classes.
    weights : ndarray of shape (n_bags,)
        How much each bag counts.
    identities : Identities
    sizes : ndarray of shape (n_bags,)
    covariates : dict of str to ndarray of shape (n_bags,)
    plan : Plan
    penalties : tuple of float
        Of several, each ridge takes the one with the least held-out error.
    random_state : int or None
    is_exclusive : bool
        Whether each bag is known to have exactly one of the outputs, now and later.
    allows_novel : bool
        Whether later bags may have none. Members then also score each bag without its site.
    holds_out_classes : bool
        Whether they also score each bag without its whole stratum.
    judged_targets : ndarray or None
        Where some targets are guesses: those that may weigh the members, and NaN for the rest.
    keeps_summaries : bool
        Whether members must keep enough of the bags for an update without them.
    staying : ndarray of int
        In such an update, which of the bags that the members retained come first now.
    n_earlier : int
        How many they retained.
    """

    bags: ReducedBags
    probes: ReducedBags
    parents: Positions
    targets: Floats
    strata: Codes
    weights: Floats
    identities: Identities
    sizes: Positions
    covariates: Columns
    plan: Plan
    penalties: tuple[float, ...]
    random_state: int | None
    is_exclusive: bool = False
    allows_novel: bool = False
    holds_out_classes: bool = False
    judged_targets: Floats | None = None
    keeps_summaries: bool = False
    staying: Positions = field(default_factory=lambda: np.arange(0))
    n_earlier: int = 0

    @cached_property
    def moments(self) -> Moments:
        """Of the reduced instances at hand."""
        return Moments.of(self.bags.sample.bags)

    @cached_property
    def held_out_sites(self) -> Codes | None:
        """Numbers the sites, if they are held out and there are enough."""
        if not self.allows_novel:
            return None
        return site_partition(self.identities.sites, self.plan.families)

    @property
    def source_rows(self) -> Positions:
        """Each training bag's own position, and then each probe's parent."""
        return np.append(np.arange(len(self.targets)), self.parents)

    @property
    def bag_and_probe_sizes(self) -> Positions:
        """The number of instances in each training bag, and then in each probe."""
        return np.append(self.sizes, self.probes.sizes)

    def of_bags_and_probes(self, function: Callable[..., Floats], *per_row: Any) -> Floats:
        """Call `function` on runs of the bags at hand and then of the probes, and join the rows."""
        n = len(self.bags)
        if not n:  # an update that only forgets
            return np.empty((0, 0))
        of_bags = self.bags.map(function, *(each[:n] for each in per_row))
        return np.concatenate(of_bags + self.probes.map(function, *(each[n:] for each in per_row)))

    def held_out(self, scores: Floats) -> HeldOut:
        """Wrap the held-out scores of the bags and then the probes, from a member without ridges.

        It cannot leave a whole class or site out at no cost. Without its class, a bag is taken to
        get the other outputs alone; without its site, what it gets without its fold, which must
        then hold whole sites.
        """
        bags, probes = np.split(scores, [len(self.targets)])
        without_class = bags * (1 - self.targets) if self.holds_out_classes else bags[:0]
        without_site = bags[:0] if self.held_out_sites is None else bags
        return HeldOut(bags, probes, without_class, without_site, bags)

    def kernel_ridge(self, kernel: Floats, of_probes: Floats) -> tuple[Floats, HeldOut]:
        """Regress the targets on a kernel to the anchors; return weights and held-out scores.

        A `kernel` that is not square is overwritten.
        """
        classes = self.strata if self.holds_out_classes else None
        partitions = [self.plan.families, classes, self.held_out_sites]
        weights, scores = self._solve(
            kernel,
            self._best_penalty(kernel),
            [each for each in partitions if each is not None],
            probes=(of_probes, self.parents),
        )
        bags, probes = np.split(scores.pop(0), [len(kernel)])
        others = (bags[:0] if p is None else scores.pop(0)[: len(bags)] for p in partitions[1:])
        return weights, HeldOut(bags, probes, next(others), next(others), bags)

    def storable(self, weights: Floats) -> Floats:
        """Round the weights of a large model with very many outputs, to about a byte each."""
        is_large = self.plan.n_landmarks and weights.shape[-1] >= _MANY_OUTPUTS
        return rounded_to_fit(weights, weights.size) if is_large else weights

    def rng(self) -> np.random.Generator:
        """Return random numbers that do not depend on which other members there are."""
        return np.random.default_rng(self.random_state)

    def _best_penalty(self, kernel: Floats) -> float:
        """Try each on the anchors and some other bags: the best hardly moves with their number."""
        if len(self.penalties) == 1:
            return self.penalties[0]
        others = self.rng().permutation(len(kernel))[:_ROWS_TO_CHOOSE_A_PENALTY]
        rows = np.union1d(self.plan.anchors, others)

        def error(penalty: float) -> float:
            (scores,) = self._solve(kernel[rows], penalty, [self.plan.families[rows]], rows)[1]
            return float(np.nansum(self.weights[rows] * (scores - self.targets[rows]).T ** 2))

        return min(self.penalties, key=error)

    def _solve(
        self,
        kernel: Floats,
        penalty: float,
        partitions: list[Codes],
        rows: Positions | slice = slice(None),
        probes: tuple[Floats, Positions] | None = None,
    ) -> tuple[Floats, list[Floats]]:
        """Fit one ridge for each set of outputs that are known for the same bags."""
        targets, bag_weights = self.targets[rows], self.weights[rows]
        anchors = np.arange(len(self.targets))[rows].searchsorted(self.plan.anchors)
        is_known = ~np.isnan(targets)
        if is_known.all():
            fit = fit_kernel_ridge(
                kernel, targets, penalty / bag_weights, partitions, anchors, probes
            )
            return fit.weights, fit.held_out
        patterns, pattern_of = np.unique(is_known, axis=1, return_inverse=True)
        weights = np.empty((kernel.shape[1], targets.shape[1]))
        n_rows = len(kernel) + (len(probes[1]) if probes else 0)
        held_out = np.empty((len(partitions), n_rows, targets.shape[1]))
        for number, known in enumerate(patterns.T):
            own = pattern_of.ravel() == number
            penalties = penalty / (bag_weights * np.where(known, 1, _UNKNOWN_WEIGHT))
            filled = np.nan_to_num(targets[:, own])
            fit = fit_kernel_ridge(kernel.copy(), filled, penalties, partitions, anchors, probes)
            weights[:, own], held_out[..., own] = fit.weights, fit.held_out
        return weights, list(held_out)
