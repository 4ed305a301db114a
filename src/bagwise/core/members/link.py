"""Turn the logits of class-balanced models into calibrated predictions of their targets."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax, xlogy
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression

from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.stored import stored
from bagwise.bags import Bags

_POOR_RANKING = 0.2  # 1 - AUC; by elimination, the others rank a class with keys well too


@stored("Link", "slope offsets is_exclusive background")
@dataclass(frozen=True)
class Link:
    """``slope · logits + offsets``, through a softmax, or a sigmoid so that all can be low.

    A `background` class, such as normal tissue, has no keys of its own. Its logit is minus the
    highest of the others.
    """

    slope: float
    offsets: Floats
    is_exclusive: bool
    background: int | None

    @classmethod
    def fit(cls, logits: Floats, targets: Floats, is_exclusive: bool, weights: Any) -> Self:
        """Fit one slope and one shift of the log priors to held-out logits."""
        n_bags, n_outputs = targets.shape
        smoothed = (n_bags * targets + 1 / max(n_outputs, 2)) / (n_bags + 1)
        priors = (np.log if is_exclusive else logit)(np.nanmean(smoothed, axis=0))

        # Among several classes, one with faint keys would pass for it, and claim all novel bags.
        background = _find_background(logits, targets) if is_exclusive or n_outputs == 2 else None

        def loss(point: Floats) -> float:
            found = cls(point[0], priors + point[1], is_exclusive, background).apply(logits)
            found = found.clip(1e-12, 1 - 1e-12)
            misses = 0 if is_exclusive else xlogy(1 - smoothed, 1 - found)
            return (
                -float(np.sum(weights * np.nansum(xlogy(smoothed, found) + misses, axis=1)))
                / n_bags
            )

        start = [min(0.5, 2 / (logits.std() + 1e-9)), 0]
        slope, shift = minimize(loss, start, method="L-BFGS-B", bounds=[(0, 10), (-20, 20)]).x
        return cls(float(slope), priors + shift, is_exclusive, background)

    def apply(self, logits: Floats) -> Floats:
        """Return predictions between 0 and 1, in the shape of `logits`."""
        if self.background is not None:
            logits = logits.copy()
            logits[:, self.background] = _none_of_the_others(logits, self.background)
        moved = self.slope * logits + self.offsets
        return softmax(moved, axis=1) if self.is_exclusive else expit(moved)

    def share_out(
        self, logits: Floats, attention: Floats, contrasts: Floats, block: Bags
    ) -> Floats:
        """Give each instance its `attention`'s part of its bag's outputs times `contrasts`."""
        if self.background is not None:
            attention[:, self.background] = 1 / block.sizes[block.bag_index]
        return np.vecdot(attention, (contrasts * self.apply(logits))[block.bag_index])


@stored("TwoSidedLink", "slopes offsets")
@dataclass(frozen=True)
class TwoSidedLink:
    """For a number, which one kind of key may raise and another lower: linear in both chances."""

    slopes: Floats
    offsets: Floats

    @classmethod
    def fit(cls, logits: Floats, targets: Floats) -> Self:
        """Regress each target on the held-out chances of its two `logistic_targets`."""
        chances, n_outputs = expit(logits), targets.shape[1]
        slopes, offsets = np.zeros(2 * n_outputs), np.zeros(n_outputs)
        for output, values in enumerate(targets.T):
            known = ~np.isnan(values)
            line = LinearRegression(positive=True)
            line.fit(chances[known, output::n_outputs] * [1, -1], values[known])
            slopes[output::n_outputs], offsets[output] = line.coef_ * [1, -1], line.intercept_
        return cls(slopes, offsets)

    def apply(self, logits: Floats) -> Floats:
        """Return the predictions, shape (n_bags, n_outputs)."""
        return np.add(*np.hsplit(self.slopes * expit(logits), 2)) + self.offsets

    def share_out(
        self, logits: Floats, attention: Floats, contrasts: Floats, block: Bags
    ) -> Floats:
        """Give each instance its `attention`'s part of what each side adds."""
        terms = np.tile(contrasts, 2) * self.slopes * expit(logits)
        return np.vecdot(attention, terms[block.bag_index])


def logistic_targets(targets: Floats) -> Floats:
    """Return targets from 0 to 1 as they are; for numbers, their quantiles from either end."""
    if not ((targets < 0) | (targets > 1)).any():
        return targets
    ranks = rankdata(targets, axis=0, nan_policy="omit")
    quantiles = (ranks - 0.5) / np.sum(~np.isnan(targets), axis=0)
    return np.hstack([quantiles, 1 - quantiles])


def _none_of_the_others(logits: Floats, column: int) -> Floats:
    return -np.delete(logits, column, axis=1).max(axis=1)


def _misranked(is_own: Mask, scores: Floats) -> float:
    """Return 1 - AUC; scikit-learn's checks would take a sixth of a small fit."""
    others, own = np.sort(scores[~is_own]), scores[is_own]
    below = others.searchsorted(own) + others.searchsorted(own, "right")
    return 1 - float(below.mean()) / 2 / len(others)


def _find_background(logits: Floats, targets: Floats) -> int | None:
    """Return any class that its own logits rank poorly, and the others' absence far better."""
    if targets.shape[1] < 2 or not (targets.sum(axis=1) < 1.001).all():
        return None
    gains = []
    for column, is_own in enumerate(targets.T > 0.5):
        if is_own.all() or not is_own.any():
            gains.append(0.0)
            continue
        rankings = logits[:, column], _none_of_the_others(logits, column)
        own, others = (_misranked(is_own, each) for each in rankings)
        gains.append(own - max(2 * others, _POOR_RANKING))
    return int(np.argmax(gains)) if max(gains) > 0 else None
