"""Estimate the share of positives among the unlabelled bags from held-out scores."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from bagwise.base import Floats

_SLACK = 1.01 * np.sqrt(np.log(40) / 2)  # Garg et al.'s constants, for 90% confidence
_ROUNDS = 6
_TAIL = 0.05  # for each of the two shares; they seldom err together, so the ratio's is about 2.5%


def best_bin_prior(labelled: Floats, unlabelled: Floats) -> float:
    """Return the best-bin estimate of Garg et al., "Mixture proportion estimation", 2021.

    With q_P(t) and q_U(t) the shares of the labelled and the unlabelled scores that reach t, the
    estimate is q_U / q_P at the t that minimises ``(q_U + slack) / q_P``.

    Their slack allows for the sampling error of a share of one half. With rare positives it
    outweighs q_U, so the bin grows until it holds every labelled bag, and many negatives too.
    Here the slack shrinks with the estimate once that is below one half.
    """
    labelled_share, unlabelled_share = _shares_above(labelled, unlabelled)
    slack = _SLACK * (len(labelled) ** -0.5 + len(unlabelled) ** -0.5)
    estimate = 1.0
    for _ in range(_ROUNDS):
        shrunk = slack * min(1.0, 2 * estimate + 1 / len(unlabelled))
        best = np.argmin((unlabelled_share + shrunk) / labelled_share)
        estimate = min(1.0, float(unlabelled_share[best] / labelled_share[best]))
    return estimate


def prior_interval(
    labelled: Floats, unlabelled: Floats, n_labelled_groups: int, n_unlabelled_groups: int
) -> tuple[float, float]:
    """Return plausible bounds on the prior, which include the best-bin estimate.

    They are Clopper-Pearson bounds on q_U / q_P, counting each group as one observation. Any bin
    bounds the prior from above. A bin bounds it from below only if it holds no negatives, so the
    lower bound is the most cautious among the bins with at least a quarter of the labelled bags.
    """
    labelled_share, unlabelled_share = _shares_above(labelled, unlabelled)
    labelled_low, labelled_high = _share_bounds(labelled_share, n_labelled_groups)
    unlabelled_low, unlabelled_high = _share_bounds(unlabelled_share, n_unlabelled_groups)
    low = np.min((unlabelled_low / labelled_high)[labelled_share >= 0.25])
    high = np.min(unlabelled_high / np.maximum(labelled_low, 1e-12))
    estimate = best_bin_prior(labelled, unlabelled)
    return min(float(low), estimate), min(1.0, max(float(high), estimate))


def _shares_above(labelled: Floats, unlabelled: Floats) -> tuple[Floats, Floats]:
    """Return q_P and q_U at each labelled score."""

    def share(scores: Floats) -> Floats:
        return 1 - np.searchsorted(np.sort(scores), labelled) / len(scores)

    return share(labelled), share(unlabelled)


def _share_bounds(share: Floats, n: int) -> NDArray[np.float64]:
    hits, misses = share * n, (1 - share) * n
    low = np.where(hits > 0, betaincinv(hits, misses + 1, _TAIL), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - _TAIL), 1.0)
    return np.array([low, high])
