"""The one way to set a threshold that keeps a promised error rate."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.stored import stored

_ROUNDING = 1e-9


@stored("Conformal", "scores design_effect n_training_bags ceiling")
@dataclass(frozen=True)
class Conformal:
    """Held-out scores of training bags, such as their novelty, as the yardstick for new bags.

    Attributes
    ----------
    scores : ndarray of shape (n_bags,)
        In rising order.
    design_effect : float
        How many of these bags are worth one independent bag: 1 without groups, and up to a
        group's size when its bags all score alike.
    n_training_bags : int
        Of which these are all or a part.
    ceiling : float
        The highest that a threshold may be.
    """

    scores: Floats
    design_effect: float
    n_training_bags: int
    ceiling: float = math.inf

    @classmethod
    def fit(
        cls, scores: Floats, families: Codes, n_training_bags: int, ceiling: float = math.inf
    ) -> Self:
        """Take each bag's score when it was held out together with the rest of its family."""
        ranks = rankdata(scores) - (len(scores) + 1) / 2
        alone, together = np.sum(ranks**2), np.sum(np.bincount(families, ranks) ** 2)
        design_effect = max(1.0, float(together / alone)) if alone else 1.0
        return cls(np.sort(scores), design_effect, n_training_bags, ceiling)

    @property
    def lowest_rate(self) -> float:
        """The smallest p-value there can be, and so the smallest rate that can be promised."""
        return self.design_effect / (len(self.scores) + self.design_effect)

    def can_promise(self, rate: float) -> bool:
        """Tell whether there are bags enough for `rate`."""
        return rate >= self.lowest_rate - _ROUNDING

    def pvalues(self, scores: Any) -> Floats:
        """Return the chance that a bag like the training bags scores at least as high."""
        as_high = len(self.scores) - np.searchsorted(self.scores, scores)
        total = len(self.scores) + self.design_effect
        return np.asarray((as_high + self.design_effect) / total)

    def threshold(self, rate: float) -> float:
        """Return the score above which the p-value is at most `rate`, at most `ceiling`."""
        total = len(self.scores) + self.design_effect
        allowed = math.floor(rate * total - self.design_effect + _ROUNDING)
        quantile = math.inf if allowed < 0 else float(self.scores[::-1][: allowed + 1][-1])
        return min(quantile, self.ceiling)

    def rate_above(self, threshold: float) -> float:
        """Return the expected share of such bags whose score exceeds `threshold`."""
        if threshold > self.scores[-1]:
            return 0.0
        return float(self.pvalues(np.nextafter(threshold, np.inf)))

    def bags_needed(self, rate: float) -> int:
        """Return how many training bags like these it takes to promise `rate`."""
        bags_each = self.design_effect * self.n_training_bags / len(self.scores)
        return math.ceil(bags_each * (1 / rate - 1) - _ROUNDING)

    def describe_shortage(self, rate: float) -> str:
        """Say how many training bags a false-novel `rate` needs."""
        needed = self.bags_needed(rate)
        grouped = ", because bags of one group score alike" if self.design_effect > 1 else ""
        return (
            f"A false-novel rate of {rate:g} needs at least {needed:,} training bags{grouped}; "
            f"there are {self.n_training_bags:,}."
        )


def discoveries(pvalues: Floats, rate: float) -> Mask:
    """Mark the most bags of which, on average, at most a share `rate` are false alarms.

    This is the rule of Benjamini and Hochberg (1995).
    """
    rising = np.sort(pvalues)
    passing = rising[rising <= rate * np.arange(1, len(rising) + 1) / len(rising)]
    return pvalues <= passing.max(initial=-1)
