"""The member for targets that a few of many pooled features decide, such as ten genes."""

from dataclasses import dataclass

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.members.sides import Sides
from bagwise.core.training import Training
from bagwise.embedding.pooling import removal_effects
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Ranks


@stored("ColumnRanker", "ranks coef intercept")
@dataclass(frozen=True)
class RankContrast(Member):
    """Is the bag high or low in the few columns where the positive bags are?

    Each feature's mean, maximum and minimum is ranked, so that units and skew do not matter, and
    weighed by the cube of the gap between the sides, so that a few columns outweigh hundreds.
    """

    ranks: Ranks
    coef: Floats
    intercept: Floats

    @classmethod
    def fit(cls, training: Training) -> Fit:
        """Measure the gaps without each fold."""
        sides = Sides.of(training)
        ranks = Ranks.fit(pooled := training.bags.pooled[sides.rows])
        rows, is_positive = ranks.transform(pooled).astype(float), sides.is_positive[sides.rows].T
        in_models = (sides.trains[:, sides.rows] * sides.weights)[:, None]
        high, low = (
            each @ rows / each.sum(axis=-1, keepdims=True).clip(1e-9)
            for each in (in_models * is_positive, in_models * ~is_positive)
        )
        deviations = rows.std(axis=0).clip(1e-6)
        coefs = ((high - low) / deviations) ** 3 / deviations
        columns = coefs.reshape(-1, len(deviations)).T
        held_out, factors, intercept = sides.held_out(lambda b: ranks.transform(b.pooled) @ columns)
        return Fit(cls(ranks, coefs[-1].T * factors, intercept), held_out)

    def scores(self, block: ReducedBags) -> Floats:
        return self._score(block.pooled)

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        return removal_effects(block.original, contrasts, self._score)

    def _score(self, pooled: Floats) -> Floats:
        return self.ranks.transform(pooled) @ self.coef + self.intercept


RANK_CONTRAST = Learner("rank contrast", RankContrast.fit, is_flexible=True, uses_pooled=True)
