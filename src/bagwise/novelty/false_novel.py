"""Set the novelty threshold from held-out scores, so that it keeps a promised false-novel rate."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata

from bagwise.registry import storable

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.int64]

HIGHEST_AUTOMATIC_RATE = 0.1

_ROUNDING = 1e-9
_RATES_TRIED = 50


@storable
@dataclass(frozen=True)
class NoveltyCalibration:
    """The novelty of held-out training bags, as the yardstick for conformal p-values.

    Attributes
    ----------
    novelty : ndarray of shape (n_bags,)
        In rising order.
    design_effect : float
        How many of these bags are worth one independent bag: 1 without groups, and up to a
        group's size when its bags all score alike.
    n_training_bags : int
        Of which these are all or a part.
    """

    novelty: Floats
    design_effect: float
    n_training_bags: int

    @classmethod
    def fit(cls, novelty: Floats, units: Codes, n_training_bags: int) -> Self:
        """Take each bag's novelty when it was held out together with the rest of its unit."""
        ranks = rankdata(novelty) - (len(novelty) + 1) / 2
        alone, together = np.sum(ranks**2), np.sum(np.bincount(units, ranks) ** 2)
        design_effect = max(1.0, float(together / alone)) if alone else 1.0
        return cls(np.sort(novelty), design_effect, n_training_bags)

    @property
    def lowest_rate(self) -> float:
        """The smallest p-value there can be, and so the smallest rate that can be promised."""
        return self.design_effect / (len(self.novelty) + self.design_effect)

    def pvalues(self, novelty: Any) -> Floats:
        """Return the chance that a bag of a known class is at least as novel."""
        as_novel = len(self.novelty) - np.searchsorted(self.novelty, novelty)
        total = len(self.novelty) + self.design_effect
        return np.asarray((as_novel + self.design_effect) / total)

    def threshold(self, rate: float) -> float:
        """Return the novelty above which the p-value is at most `rate`, or else infinity."""
        total = len(self.novelty) + self.design_effect
        allowed = math.floor(rate * total - self.design_effect + _ROUNDING)
        return math.inf if allowed < 0 else float(self.novelty[::-1][: allowed + 1][-1])

    def rate_above(self, threshold: float) -> float:
        """Return the expected share of known bags whose novelty exceeds `threshold`."""
        if threshold > self.novelty[-1]:
            return 0.0
        return float(self.pvalues(np.nextafter(threshold, np.inf)))

    def describe_shortage(self, rate: float) -> str:
        """Say how many training bags `rate` needs."""
        bags_each = self.design_effect * self.n_training_bags / len(self.novelty)
        needed = math.ceil(bags_each * (1 / rate - 1) - _ROUNDING)
        grouped = ", because bags of one group score alike" if self.design_effect > 1 else ""
        return (
            f"A false-novel rate of {rate:g} needs at least {needed:,} training bags{grouped}; "
            f"there are {self.n_training_bags:,}."
        )


def choose_rate(
    calibration: NoveltyCalibration, held_out: Floats, class_held_out: Floats, codes: Codes
) -> float:
    """Return the rate, up to `HIGHEST_AUTOMATIC_RATE`, with the best macro-F1 in a rehearsal.

    Each class in turn plays the novel one, and together they weigh as much as one class.

    Parameters
    ----------
    calibration : NoveltyCalibration
    held_out, class_held_out : ndarray of shape (n_bags, n_classes)
        Class scores with the bag left out, and with its whole class left out. Novelty is one
        minus the top score.
    codes : ndarray of shape (n_bags,)
    """
    n_bags, n_classes = held_out.shape
    # With two classes the rehearsal's model knows only one, and says little about the real model.
    if n_classes == 2 or calibration.lowest_rate > HIGHEST_AUTOMATIC_RATE:
        return HIGHEST_AUTOMATIC_RATE
    known_novelty, unknown_novelty = 1 - held_out.max(axis=1), 1 - class_held_out.max(axis=1)
    called, miscalled = held_out.argmax(axis=1), class_held_out.argmax(axis=1)
    softness = max(0.1 * float(known_novelty.std()), _ROUNDING)

    def macro_f1(rate: float) -> float:
        threshold = calibration.threshold(rate)
        accepted = expit((threshold - known_novelty) / softness)
        missed = expit((threshold - unknown_novelty) / softness) / n_classes
        right = np.bincount(codes, accepted * (called == codes))
        claims = np.bincount(called, accepted, n_classes)
        claims += np.bincount(miscalled, missed, n_classes)
        n_unknown = n_bags / n_classes
        caught, rejected = n_unknown - missed.sum(), n_bags - accepted.sum()
        known_f1 = 2 * right / (claims + np.bincount(codes))
        return float(known_f1.sum() + 2 * caught / (n_unknown + caught + rejected))

    rates = np.linspace(calibration.lowest_rate, HIGHEST_AUTOMATIC_RATE, _RATES_TRIED)
    return max(rates.tolist(), key=macro_f1)
