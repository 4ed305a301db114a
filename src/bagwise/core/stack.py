"""A fitted default estimator's members, and their weighted sum."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.covariates import Covariates
from bagwise.core.member import Member
from bagwise.embedding.reduction import ReducedBags, Reduction

_MOST_SIMILARITIES = 2**21


@stored("Stack", "reduction members weights explanation_weights similarity ids covariates")
@dataclass(frozen=True)
class Stack:
    """Its methods take bags in memory, and reduce them once for all members.

    Attributes
    ----------
    reduction : Reduction
    members : dict of str to Member
    weights, explanation_weights : ndarray of shape (n_members,)
        What each counts for in the scores, and in the instance scores. With 0 it costs nothing.
    similarity : str
        The name of the member that compares bags with the retained training bags.
    ids : ndarray of str
        Of those training bags.
    covariates : Covariates or None
        What is added to the sum for the bags' covariates.
    """

    reduction: Reduction
    members: dict[str, Member]
    weights: Floats
    explanation_weights: Floats
    similarity: str
    ids: NDArray[np.str_]
    covariates: Covariates | None = None

    def scores(self, block: Bags) -> Floats:
        """Predict the targets."""
        return self._total(self.reduction.reduce(block), {})

    def instance_scores(self, block: Bags, contrasts: Floats) -> Floats:
        """Mix the members' scores of every instance."""
        reduced = self.reduction.reduce(block)
        weighted = zip(self.members.values(), self.explanation_weights, strict=True)
        parts = [w * member.instance_scores(reduced, contrasts) for member, w in weighted if w]
        return np.sum(parts, axis=0)

    def scores_and_similar(
        self, block: Bags, own: Positions | None = None, *, n: int = 3
    ) -> tuple[Floats, NDArray[np.str_]]:
        """Return `scores` and, from the same pass, the ids of the `n` most similar training bags.

        The ids are blank where their order would be chance. `own` gives the ids' positions for
        bags that are training bags themselves, so that none is named as its own neighbour.
        """
        n, reduced = min(n, len(self.ids) - (own is not None)), self.reduction.reduce(block)
        scores, similar = [], []
        for rows in row_runs(len(block), _MOST_SIMILARITIES // len(self.ids)):
            of_rows, similarity = self.members[self.similarity].scores_and_similarity(reduced[rows])
            is_far = ~similarity.any(axis=1, keepdims=True)
            if own is not None:
                similarity[np.arange(len(similarity)), own[rows]] = -np.inf
            best = np.sort(np.argpartition(-similarity, n - 1, axis=1)[:, :n])
            order = np.argsort(-np.take_along_axis(similarity, best, 1), kind="stable")
            scores.append(of_rows)
            similar.append(np.where(is_far, "", self.ids[np.take_along_axis(best, order, 1)]))
        total = self._total(reduced, {self.similarity: np.concatenate(scores)})
        return total, np.concatenate(similar)

    def scaled(self, factor: float) -> "Stack":
        """Return the stack whose scores are `factor` times these."""
        covariates = self.covariates and replace(
            self.covariates, coef=factor * self.covariates.coef
        )
        return replace(
            self,
            weights=factor * self.weights,
            explanation_weights=factor * self.explanation_weights,
            covariates=covariates,
        )

    def weight_of(self, *names: str) -> float:
        """Return the total weight of those of the named members that there are."""
        return float(self.weights[np.isin(list(self.members), names)].sum())

    def _total(self, reduced: ReducedBags, known: dict[str, Floats]) -> Floats:
        parts = [
            weight * (known[name] if name in known else member.scores(reduced))
            for (name, member), weight in zip(self.members.items(), self.weights, strict=True)
            if weight
        ]
        total = np.sum(parts, axis=0)
        if self.covariates is None:
            return total
        return self.covariates.adjust(total, reduced.original.covariates)
