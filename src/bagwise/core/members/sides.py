"""What the members share that contrast positive bags with the others, fold by fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._splitting.folds import deal_pu_folds, thin_strata
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags

_FOLDS_PER_SIDE = 7
_MOST_BAGS = 2000


@dataclass(frozen=True)
class Sides:
    """The bags that such a member learns from, and its models: one a fold, and last the full one.

    Attributes
    ----------
    training : Training
    is_positive : ndarray of shape (n_bags, n_outputs)
        Whether each bag is above the mean of each target.
    folds : ndarray of shape (n_bags,)
        The model that holds each bag out.
    trains : ndarray of shape (n_models, n_bags)
    rows, weights : ndarray
        As many of the bags as can be afforded, sparing small strata, and how much each counts.
    """

    training: Training
    is_positive: Mask
    folds: Codes
    trains: Mask
    rows: Positions
    weights: Floats

    @classmethod
    def of(cls, training: Training) -> Self:
        """Deal the folds. Every member gets the same ones."""
        rng, families = training.rng(), training.plan.families
        is_positive = training.targets > np.nanmean(training.targets, axis=0)
        folds = deal_pu_folds(is_positive[:, -1], families, _FOLDS_PER_SIDE, rng, apart=True)
        trains = folds != np.arange(folds.max() + 2)[:, None]
        rows, weights = thin_strata(training.strata, training.weights, _MOST_BAGS, rng)
        return cls(training, is_positive, folds, trains, rows, weights)

    def held_out(self, score: Callable[[ReducedBags], Floats]) -> tuple[HeldOut, Floats, Floats]:
        """Like `held_out_from`, given the function that scores bags under every model."""
        return self.held_out_from(self.training.of_bags_and_probes(score))

    def held_out_from(self, scores: Floats) -> tuple[HeldOut, Floats, Floats]:
        """Pick the held-out scores of the bags and probes, and put them on the targets' scale.

        `scores` has a column for each model and then each output. Every model is first
        standardised on its bags that are not positive, as folds may have learned different things.
        Also returns the factors and intercepts that do all this for the full model.
        """
        n_bags, n_outputs = self.is_positive.shape
        by_model = scores.reshape(len(scores), -1, n_outputs).astype(np.float64)
        is_usual = self.trains.T[:, :, None] & ~self.is_positive[:, None]
        is_usual |= ~is_usual.any(axis=0)
        means = by_model[:n_bags].mean(axis=0, where=is_usual)
        deviations = by_model[:n_bags].std(axis=0, where=is_usual)
        deviations[deviations < 1e-9] = 1
        models = self.folds[self.training.source_rows]
        own = (by_model[np.arange(len(models)), models] - means[models]) / deviations[models]
        slopes, intercepts = _rising_lines(own[:n_bags], self.training.targets)
        factors = slopes / deviations[-1]
        held_out = self.training.held_out(slopes * own + intercepts)
        return held_out, factors, intercepts - factors * means[-1]


def welch(higher: Floats, lower: Floats) -> Floats:
    """Return Welch's t for each column. A side of one row borrows the other's variance."""
    variances = [side.var(axis=0, dtype=np.float64) for side in (higher, lower)]
    # One imagined row with the other side's variance keeps a few rows that tie from being certain.
    own = (len(higher) * variances[0] + variances[1]) / max(len(higher), 1)
    error = np.sqrt(own / max(len(higher), 1) + variances[1] / len(lower))
    return np.asarray((higher.mean(axis=0) - lower.mean(axis=0)) / np.maximum(error, 1e-6))


def _rising_lines(scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Regress each column of `targets` on that of `scores`, with a slope above 0."""
    centres, usual = scores.mean(axis=0), np.nanmean(targets, axis=0)
    covariances = np.nanmean((scores - centres) * (targets - usual), axis=0)
    slopes = np.maximum(covariances / (scores.var(axis=0) + 1e-9), 1e-3)
    return slopes, usual - slopes * centres
