"""Pair training bags with super-bags, and learn MIEN-metric's weights from those pairs."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Mask, Positions
from bagwise._runtime.messages import track
from bagwise._runtime.threads import n_threads, thread_map
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.embedding.scaling import Scaler
from bagwise.limits import check_memory
from bagwise.novelty.mien_objective import BasisWeightProblem, InstanceWeightProblem, RankingLoss
from bagwise.novelty.super_bag import (
    SuperBag,
    basis_terms,
    is_huge,
    member_terms,
    metric_map,
    shortlist,
)
from bagwise.pairwise import nearest_positions
from bagwise.solvers.projected_gradient import minimize_nonnegative

# The sparse products of a block this small stay in cache.
_BLOCK_INSTANCES = 1000


class TrainingPairs:
    """Every training bag with every super-bag: enough to contract the tensor D either way.

    Parameters
    ----------
    bags : Bags
        Unscaled, and read a block at a time.
    scaler : Scaler
    super_bags : sequence of SuperBag
    own_parts : sequence of sparse arrays of shape (n_bags, n_members)
        The part of each member that came from a bag or its group.
    n_bases : int
        To check the memory that G will need.
    """

    def __init__(
        self,
        bags: Bags,
        scaler: Scaler,
        super_bags: Sequence[SuperBag],
        own_parts: Sequence[sparse.csr_array],
        n_bases: int,
    ) -> None:
        self.bags, self.scaler, self.super_bags, self.own_parts = (
            bags,
            scaler,
            super_bags,
            own_parts,
        )
        self.skips_own = np.ones(len(bags), bool)
        ends = np.cumsum([0, *(len(super_bag.members) for super_bag in super_bags)])
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        check_memory(
            len(bags) * (2 * ends[-1] + 4 * max(ends[-1], len(super_bags) * n_bases)),
            f"MIENMetric on {len(bags):,} bags and super-bags of {ends[-1]:,} members",
            "Set `prototypes=True` or a lower `max_bags`, or use `OpenSetClassifier`.",
        )
        blocks = map_blocks(
            partial(_match, scaler, super_bags), bags, description="Matching instances"
        )
        self.nearest = np.concatenate(list(blocks))

    def skipping_own(self, chosen: Mask) -> Self:
        """Return these pairs, with only the `chosen` bags not compared with their own members."""
        pairs = copy(self)
        pairs.skips_own = chosen
        return pairs

    def of_parts(self, parts: Bags, parents: Positions) -> "TrainingPairs":
        """Pair parts of the bags `parents`, which skip the members that their parents own."""
        own_parts = [each[parents] for each in self.own_parts]
        return TrainingPairs(parts, self.scaler, self.super_bags, own_parts, 0)

    def distances(self, metric: "LearnedMetric") -> Floats:
        """Return the distances under `metric`, of shape (n_bags, n_super_bags)."""
        terms = self.member_terms(metric.bases, metric.basis_weights)
        return np.column_stack([*map(np.matmul, terms, metric.member_weights)])

    def basis_terms(self, bases: Floats, weights: Sequence[Floats]) -> Floats:
        """Return G for the members' `weights`, of shape (n_super_bags, n_bags, n_bases)."""
        members = [super_bag.members @ bases for super_bag in self.super_bags]
        terms = np.empty((len(members), len(self.bags), bases.shape[1]), np.float32)

        def fill(run: slice, block: Bags) -> None:
            projected = block.with_instances(block.instances @ bases)
            for k, span in enumerate(self.spans):
                weighted = self._base_weights(run, k) * weights[k].astype(np.float32)
                terms[k, run] = basis_terms(
                    projected, members[k], self.nearest[run, span], weighted
                )

        self._for_each_block(fill)
        return terms

    def member_terms(self, bases: Floats, basis_weights: Floats) -> list[Floats]:
        """Return E for each super-bag, of shape (n_bags, n_members)."""
        metrics = [metric_map(bases, row) for row in basis_weights]
        members = [each.members @ m for each, m in zip(self.super_bags, metrics, strict=True)]
        terms: list[Floats] = [np.empty((len(self.bags), len(m)), np.float32) for m in members]

        def fill(run: slice, block: Bags) -> None:
            for k, span in enumerate(self.spans):
                mapped = block.with_instances(block.instances @ metrics[k])
                unweighted = member_terms(mapped, members[k], self.nearest[run, span])
                terms[k][run] = unweighted * self._base_weights(run, k)

        self._for_each_block(fill)
        return terms

    def _for_each_block(self, fill: Callable[[slice, Bags], None]) -> None:
        runs = self.bags.block_slices(_BLOCK_INSTANCES * self.bags.n_features)
        for wave in row_runs(len(runs), n_threads() if self.bags.is_lazy else len(runs)):
            blocks = [(run, self.bags[run].load()) for run in runs[wave]]
            thread_map(lambda each: fill(each[0], self.scaler.transform(each[1])), blocks)

    def _base_weights(self, run: slice, k: int) -> Floats:
        """Leave each bag's own members out of super-bag k, spreading their weight over the rest."""
        base_weights = self.super_bags[k].base_weights
        kept = (1 - self.own_parts[k][run].toarray() * self.skips_own[run, None]) * base_weights
        kept[~kept.any(axis=1)] = (
            base_weights  # it is all the bag's own: nothing else to compare with
        )
        kept *= base_weights.sum() / kept.sum(axis=1, keepdims=True)
        return np.asarray(kept)


def _match(scaler: Scaler, super_bags: Sequence[SuperBag], block: Bags) -> Positions:
    members = np.concatenate([super_bag.members for super_bag in super_bags])
    if is_huge(block):
        short, rows = shortlist(block[0], scaler, super_bags)
        return rows.astype(np.int32)[nearest_positions(scaler.transform(short), members)]
    return nearest_positions(scaler.transform(block), members)


@dataclass(frozen=True)
class LearnedMetric:
    """What `learn_metric` found, with the training distances as (n_super_bags, n_bags)."""

    bases: Floats
    basis_weights: Floats
    member_weights: list[Floats]
    distances: Floats
    history: Floats


def learn_metric(
    pairs: TrainingPairs,
    loss: RankingLoss,
    bases: Floats,
    counts: Floats,
    *,
    penalty: float,
    evenness: float,
    normalize_bases: bool,
    n_rounds: int,
    max_steps: int,
) -> LearnedMetric:
    """Alternate between the basis weights α and the member weights w, starting from 1.

    `counts` gives the number of instances that each member stands for. The other parameters are
    those of `MIENMetric`.
    """
    n_bases = bases.shape[1]
    sparsity = penalty / n_bases if normalize_bases else penalty
    basis_weights: Floats = np.ones((len(pairs.spans), n_bases))
    weights = [np.ones_like(counts[span]) for span in pairs.spans]
    weight_penalty, distances = 0.0, None
    history: list[float] = []
    for round_ in track(range(n_rounds), "Learning the metric"):
        terms = pairs.basis_terms(bases, weights)
        if normalize_bases and round_ == 0:
            sizes = n_bases * terms.mean(axis=(0, 1), dtype=np.float64)
            sizes = np.maximum(sizes, 1e-6 * (sizes.mean() or 1)).astype(np.float32)
            bases = bases / np.sqrt(sizes)
            terms /= sizes
        for_bases = BasisWeightProblem(loss, terms, sparsity, evenness / n_bases, weight_penalty)
        # Each step starts from the last one's distances, so rounding cannot raise the objective.
        basis_weights, distances, values = minimize_nonnegative(
            for_bases, basis_weights, image=distances, max_steps=max_steps
        )
        history += values[bool(history) :]
        basis_penalty = for_bases.penalty(basis_weights)
        del terms, for_bases

        for_members = InstanceWeightProblem(
            loss, pairs.member_terms(bases, basis_weights), counts, penalty, basis_penalty
        )
        start = np.concatenate(weights) * for_members.scale
        found, distances, values = minimize_nonnegative(
            for_members, start, image=distances, max_steps=max_steps
        )
        history += values[1:]
        weights = [(found / for_members.scale)[span] for span in pairs.spans]
        weight_penalty = for_members.penalty(found)
        del for_members
    assert distances is not None
    return LearnedMetric(bases, basis_weights, weights, distances, np.array(history))
