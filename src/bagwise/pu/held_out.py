"""What out-of-fold scores say: whether the positives stand out, and how many are hidden."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import mannwhitneyu
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import track, warn
from bagwise._splitting.folds import NEVER_HELD_OUT
from bagwise.bags import Bags
from bagwise.base import PUEstimator
from bagwise.pu.bounds import most_hidden, most_remaining, stand_apart
from bagwise.pu.folds import Folds
from bagwise.pu.prior import Posterior, best_bin_prior, lowest_prior

# Out-of-fold scores depend on one another, which widens the rank test's null distribution. This
# nominal level lets through at most about one in twenty sets of random labels.
_SIGNIFICANCE = 0.003
_FEW_ABOVE_GAP = 5


@dataclass(frozen=True)
class Assessment:
    """What the out-of-fold scores of the training bags show.

    Attributes
    ----------
    scores : ndarray of shape (n_bags,)
        Those scores, less `threshold`.
    threshold : float
        The score that a share `prior` of the unlabelled bags exceed. If that share is estimated
        and may be 0, or bags were checked, it moves to where the odds are even.
    prior : float
        As given, or else estimated.
    prior_interval : (float, float)
        What the scores make plausible, whether or not the prior was given.
    separable : bool
        Whether the labelled bags rank above the unlabelled ones by more than chance.
    posterior : Posterior or None
        Where the estimate came from one.
    """

    scores: Floats
    threshold: float
    prior: float
    prior_interval: tuple[float, float]
    separable: bool
    posterior: Posterior | None = None

    def summary(self, n_unlabelled: int, prior_given: bool) -> str:
        """Put it into a sentence or two."""
        bags = f"of the {n_unlabelled:,} unlabelled bags"
        count = f"{self.prior * n_unlabelled:,.0f} {bags}"
        caveat = "The known positives cannot be told from the rest, so this ranking may be chance."
        if prior_given:
            called = f"With the prior you gave, the top {count} are called positive."
            return called if self.separable else f"{caveat} {called}"
        if not self.separable:
            return (
                f"{caveat} Label more positives, or give the prior (the share of unlabelled bags "
                "that are positive) to have that top share called positive."
            )
        low, high = (bound * n_unlabelled for bound in self.prior_interval)
        if not low:
            return (
                f"If the known positives are a fair sample of all positives, at most {high:,.0f} "
                f"{bags} are positive. There may be none: the top bags could be negatives that "
                "only resemble positives."
            )
        return (
            f"If the known positives are a fair sample of all positives, an estimated {count} are "
            f"positive (prior {self.prior:.1%}; plausibly {low:,.0f} to {high:,.0f} bags)."
        )


def assess(
    scores: Floats, folds: Folds, prior: float | None, negatives: Mask | None = None
) -> Assessment:
    """Assess out-of-fold `scores`, and warn if they cannot be trusted.

    With `negatives`, the labelled bags are not taken for a fair sample of the positives.
    """
    is_unchecked = ~folds.is_labelled if negatives is None else ~folds.is_labelled & ~negatives
    labelled, unlabelled = scores[folds.is_labelled], scores[is_unchecked]
    separable = _are_separable(scores, folds)
    independence = folds.independence
    low, high, threshold, posterior = 0.0, 1.0, -np.inf, None
    if separable and stand_apart(labelled, unlabelled, independence):
        low = max(lowest_prior(labelled, unlabelled, independence), 1 / len(unlabelled))
    if negatives is not None:
        high = most_remaining(labelled, scores[negatives], unlabelled, independence)
        high /= len(unlabelled)
        slope, threshold = checked_sigmoid(scores, folds.is_labelled, negatives)
        # The sigmoid overestimates, as the first positives were not found by rank. The bound
        # underestimates.
        estimate = float(expit(slope * (unlabelled - threshold)).mean())
        estimate = min(estimate, most_hidden(labelled, unlabelled, independence) / len(unlabelled))
    else:
        if separable:
            high = most_hidden(labelled, unlabelled, independence) / len(unlabelled)
        if prior is None and not low:  # with no gap below it, the best bin would hold negatives
            posterior = Posterior.fit(labelled, unlabelled, independence)
            estimate = posterior.share
            threshold = prior_threshold(unlabelled, float(np.mean(posterior.chances > 0.5)))
        else:
            estimate = best_bin_prior(labelled, unlabelled)
    low = min(low, high)
    share = float(np.clip(estimate, low, high) if prior is None else prior)
    threshold = max(prior_threshold(unlabelled, share), threshold if prior is None else -np.inf)
    if posterior and separable and (gap := _clear_gap(labelled, unlabelled)) is not None:
        threshold, share = gap, min(float(np.mean(unlabelled > gap)), high)
    return Assessment(scores - threshold, threshold, share, (low, high), separable, posterior)


def _clear_gap(labelled: Floats, unlabelled: Floats) -> float | None:
    """Return the middle of the gap below the known positives, if few unlabelled bags are above it.

    So few are no evidence of hidden positives. But a threshold above them would miss new positives.
    """
    lowest = np.quantile(labelled, 0.1, method="lower")
    below = unlabelled[unlabelled < lowest]
    if not len(below) or len(unlabelled) - len(below) > _FEW_ABOVE_GAP:
        return None
    return float(lowest + below.max()) / 2


def checked_sigmoid(scores: Floats, is_labelled: Mask, negatives: Mask) -> tuple[float, float]:
    """Return the slope and the middle of ``P(positive | score)``, from the bags that were checked.

    Checking from the top of a ranking biases which positives are known, but not the share of hits
    at a given score. It leaves the low scores unseen, so the lower half of the other bags is taken
    as negative.
    """
    others = scores[~is_labelled]
    known = is_labelled | negatives | (scores <= np.median(others))
    line = LogisticRegression(C=10.0).fit(scores[known, None] / spread(others), is_labelled[known])
    slope = max(float(line.coef_[0, 0]), 0.1) / spread(others)
    return slope, -float(line.intercept_[0]) / slope


def _are_separable(scores: Floats, folds: Folds) -> bool:
    if not folds.complete:
        warn(
            "The labelled positives, or the unlabelled bags, are all one bag or one group, so they "
            "cannot be held out. The ranking is unchecked, and the share of positives cannot be "
            "estimated: label more bags, or give that share as the `prior`."
        )
        return False
    auc, pvalue = rank_test(scores, folds.is_labelled, folds.families)
    if pvalue >= _SIGNIFICANCE and is_promising(auc, pvalue):
        warn(
            f"The labelled positives have a held-out AUC of {auc:.2f}, but with so few that could "
            "be chance. Label more of them."
        )
    elif not pvalue < _SIGNIFICANCE:
        warn(
            "The labelled positives cannot be told from the unlabelled bags: with this many, their "
            f"held-out AUC of {auc:.2f} could be chance. Either the method finds no signal, too "
            "few bags are labelled, or most unlabelled bags are positive. Do not rely on the "
            "ranking until more positives are labelled."
        )
    return pvalue < _SIGNIFICANCE


def is_promising(auc: float, pvalue: float) -> bool:
    """Tell whether a ranking is worth reading down, even if it is too unsure to count from."""
    return auc >= 0.75 and pvalue < 0.05


def rank_test(scores: Floats, is_labelled: Mask, families: Codes) -> tuple[float, float]:
    """Return the AUC of labelled against unlabelled families, and its p-value."""
    by_group = [_group_means(scores[side], families[side]) for side in (is_labelled, ~is_labelled)]
    test = mannwhitneyu(*by_group, alternative="greater", method="asymptotic")
    return float(test.statistic / (len(by_group[0]) * len(by_group[1]))), float(test.pvalue)


def prior_threshold(unlabelled: Floats, prior: float) -> float:
    """Return the score that a share `prior` of these exceed, midway between two of them."""
    return float(np.quantile(unlabelled, 1 - prior, method="hazen"))


def own_fold_scores(by_model: Floats, folds: Folds) -> Floats:
    """Pick each bag's score from the model that did not see it, on a scale common to all models.

    `by_model` has shape (n_bags, n_models), in the order of ``folds.training_masks()``. Each model
    is standardised by the unlabelled bags that trained it.
    """
    scores = np.empty(len(by_model))
    for model, training in enumerate(folds.training_masks()):
        own = folds.of_bag == (NEVER_HELD_OUT if training.all() else model)
        reference = by_model[training & ~folds.is_labelled, model]
        scores[own] = (by_model[own, model] - reference.mean()) / spread(reference)
    return scores


def spread(scores: Floats) -> float:
    """Return the standard deviation, or 1 if the scores differ only by rounding."""
    deviation = float(scores.std())
    return deviation if deviation > 1e-9 else 1.0


def scores_by_refitting(estimator: Any, bags: Bags, folds: Folds) -> Floats:
    """Get out-of-fold scores from a PU estimator that keeps none, with a clone for each fold."""
    is_labelled = folds.is_labelled
    by_model = [
        clone(estimator).fit(bags[training], is_labelled[training]).decision_function(bags)
        for training in track(folds.training_masks(), "Fitting folds")
    ]
    return own_fold_scores(np.column_stack(by_model), folds)


class HeldOutPUEstimator(PUEstimator):
    """The base of PU estimators that also score their own training bags, by cross-validation.

    PU stands for positive and unlabelled. The held-out scores rank the unlabelled training bags
    fairly, and show how many of them may be positive.

    Attributes
    ----------
    prior_ : float
        The share of positives among the unlabelled bags, as given or else estimated.
    prior_interval_ : (float, float)
        The lowest and highest share that the data makes plausible; (0, 1) unless `separable_`. It
        starts at 0 unless the bags that score like the known positives stand apart from the rest.
    held_out_scores_ : ndarray of shape (n_training_bags,)
        Each training bag's score from a model that saw neither it nor its group; above 0 means
        positive. Use these, not `decision_function`, to rank the unlabelled training bags.
    separable_ : bool
        Whether the known positives rank above the unlabelled bags by more than chance. If not,
        `fit` warns.
    """

    _stored = "prior_interval_ held_out_scores_ separable_"
    prior: float | None

    def describe_prior(self, n_unlabelled: int) -> str:
        """Say how many of the unlabelled training bags the model takes to be positive.

        Parameters
        ----------
        n_unlabelled : int
            The number of unlabelled training bags, which turns the share ``prior_`` into a count.

        Returns
        -------
        str
        """
        return self.assessment.summary(n_unlabelled, self.prior is not None)

    @property
    def assessment(self) -> Assessment:
        """The fitted attributes above, as one object."""
        scores = self.held_out_scores_
        return Assessment(scores, 0.0, self.prior_, self.prior_interval_, self.separable_)

    def _assess(self, scores: Floats, folds: Folds, negatives: Mask | None = None) -> Assessment:
        found = assess(scores, folds, self.prior, negatives)
        self.prior_, self.prior_interval_ = found.prior, found.prior_interval
        self.held_out_scores_, self.separable_ = found.scores, found.separable
        return found


def _group_means(scores: Floats, groups: Codes) -> Floats:
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.bincount(codes, scores) / sizes
