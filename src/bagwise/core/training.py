"""What every member of a stack learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bagwise._arrays.packing import coarsened
from bagwise._arrays.types import Codes, Floats, Positions
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.embedding.plan import Plan
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Moments
from bagwise.solvers.kernel_ridge import fit_kernel_ridge

_UNKNOWN_WEIGHT = 1e-6
_MANY_OUTPUTS = 32


@dataclass(frozen=True, kw_only=True)
class Training:
    """Bags, their real-valued targets, and how they are held out.

    Attributes
    ----------
    bags : Bags
        They may be lazy. In an update of a model that kept no bags, they are only the last ones.
    targets : ndarray of shape (n_bags, n_outputs)
        NaN where one is not known.
    strata : ndarray of shape (n_bags,)
        What folds should spread evenly, such as the classes.
    plan : Plan
    penalty : float or tuple of float
        Of several, each ridge takes the one with the least held-out error.
    random_state : int or None
    weights : ndarray of shape (n_bags,) or float
        How much each bag counts; 1 on average.
    is_exclusive : bool
        Whether each bag is known to have exactly one of the outputs, now and later.
    probes : Bags or None
        Random parts of the training bags `parents`. They train nothing, and are scored as their
        parents are held out: see `core.bag_size`.
    keeps_sketch : bool
        Whether members must keep enough of the bags for an update without them.
    rehearses : bool
        Whether members also score each bag with its whole stratum held out.
    earlier : tuple of members
        In such an update, the members as they were.
    staying : ndarray of int
        Which of the bags that those retained are the first training bags now.
    """

    bags: Bags
    targets: Floats
    strata: Codes
    plan: Plan
    penalty: Any
    random_state: int | None
    weights: Any = 1.0
    is_exclusive: bool = False
    probes: Bags | None = None
    parents: Positions = field(default_factory=lambda: np.arange(0))
    keeps_sketch: bool = False
    rehearses: bool = False
    earlier: tuple[Any, ...] = ()
    staying: Positions = field(default_factory=lambda: np.arange(0))

    @property
    def partitions(self) -> list[Codes]:
        """The ways to hold bags out, as the first axis of held-out scores has them."""
        return [self.plan.families, self.strata][: 1 + self.rehearses]

    @cached_property
    def moments(self) -> Moments:
        """Of the instances at hand."""
        return Moments.of(self.bags)

    @cached_property
    def pooled(self) -> tuple[Floats, Floats]:
        """The mean, maximum and minimum of the anchors, and of the probes."""
        anchors = self.plan.anchors
        bags = self.bags if len(anchors) == len(self.bags) else self.bags[anchors]
        return pool_bags(bags), self.of_probes(pool_bags, (3 * bags.n_features,))

    @property
    def probe_sizes(self) -> Positions:
        """The number of instances in each probe."""
        return self.parents if self.probes is None else self.probes.sizes

    def kernel_ridge(self, kernel: Floats, of_probes: Floats) -> tuple[Floats, Floats]:
        """Regress the targets on a kernel to the anchors; return weights and held-out scores."""
        is_known, (n_bags, n_outputs) = ~np.isnan(self.targets), self.targets.shape
        patterns, pattern_of = is_known[:, :1], np.zeros(n_outputs, int)
        if not is_known.all():
            patterns, pattern_of = np.unique(is_known, axis=1, return_inverse=True)
        penalties, probes = np.atleast_1d(self.penalty), (of_probes, self.parents)
        precision = float if len(kernel) == kernel.shape[1] else kernel.dtype
        is_reused = len(penalties) * patterns.shape[1] > 1

        def solve(penalty: float) -> tuple[Floats, Floats]:
            weights = np.empty((kernel.shape[1], n_outputs))
            held_out = np.empty(
                (len(self.partitions), n_bags + len(of_probes), n_outputs), precision
            )
            for number, known in enumerate(patterns.T):
                own = pattern_of.ravel() == number
                by_bag = penalty / (self.weights * np.where(known, 1, _UNKNOWN_WEIGHT))
                problem = (
                    kernel.copy() if is_reused else kernel,
                    np.nan_to_num(self.targets[:, own], copy=False),
                )
                fit = fit_kernel_ridge(*problem, by_bag, self.partitions, self.plan.anchors, probes)
                weights[:, own], held_out[..., own] = fit.weights, fit.held_out
            return weights, held_out

        if len(penalties) == 1:
            return solve(penalties[0])
        return min(
            map(solve, penalties),
            key=lambda fit: np.nansum((fit[1][0, :n_bags] - self.targets) ** 2),
        )

    def storable(self, weights: Floats) -> Floats:
        """Round the weights of a large model with very many outputs, to about a byte each."""
        is_large = self.plan.n_landmarks and weights.shape[-1] >= _MANY_OUTPUTS
        return coarsened(weights, weights.size) if is_large else weights

    def of_probes(self, function: Callable[[Bags], Floats], shape: tuple[int, ...]) -> Floats:
        """Apply `function` to the probes, which gives an array of `shape` for each."""
        blocks = [] if self.probes is None else map_blocks(function, self.probes)
        return np.concatenate([np.empty((0, *shape), np.float32), *blocks])

    def rng(self) -> np.random.Generator:
        """Return random numbers that do not depend on which other members there are."""
        return np.random.default_rng(self.random_state)
