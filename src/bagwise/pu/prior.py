"""Estimate the share of positives among the unlabelled bags from held-out scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, log_expit, logsumexp, softmax
from scipy.stats import hypergeom

from bagwise._arrays.types import Floats

_SLACK = 1.01 * np.sqrt(np.log(40) / 2)  # Garg et al.'s constants, for 90% confidence
_PURITY_LEVEL = 0.01
_MOST_CUTS = 32
_N_BINS, _N_MIDDLES = 200, 120
_SLOPES = np.geomspace(0.7, 12, 14)  # for each standard deviation of the scores
_CHANCE_OF_NONE = 1 / 3
_TAIL = 0.025


@dataclass(frozen=True)
class Posterior:
    """The posterior of the share of hidden positives, if P(positive | score) is a sigmoid.

    Known positives grow more frequent with the score, and that levels off where hidden positives
    crowd the top. A few known positives leave room for many sigmoids, so all are averaged by their
    likelihood. The prior gives a fixed chance to there being no hidden positive, and is uniform
    over the other shares.

    Attributes
    ----------
    share : float
        The median share of positives among the unlabelled bags.
    chances : ndarray of shape (n_unlabelled,)
        The probability that each is positive.
    chance_of_none : float
        The probability that none is.
    """

    share: float
    chances: Floats
    chance_of_none: float

    @classmethod
    def fit(cls, labelled: Floats, unlabelled: Floats, independence: float = 1.0) -> Self:
        """Weigh a grid of sigmoids, with `independence` groups per bag."""
        scores = np.append(labelled, unlabelled)
        scores = np.clip((scores - scores.mean()) / (scores.std() or 1.0), -6, 12)
        edges, sides = np.histogram_bin_edges(scores, _N_BINS), np.split(scores, [len(labelled)])
        positives, others = (np.histogram(side, edges)[0] for side in sides)
        is_used = positives + others > 0
        levels, positives, others = (
            a[is_used] for a in ((edges[1:] + edges[:-1]) / 2, positives, others)
        )
        middles = np.linspace(edges[0], edges[-1], _N_MIDDLES)
        middles = np.r_[edges[0] - [3, 1], middles, edges[-1] + np.geomspace(0.3, 10, 8)]
        log_chances = log_expit(_SLOPES[:, None] * (levels - middles[:, None, None]))

        # A bag's odds of being labelled are P(positive) times labelled per hidden positive.
        log_hidden = logsumexp(log_chances[..., others > 0], axis=-1, b=others[others > 0])
        log_odds = log_chances + (np.log(len(labelled)) - log_hidden)[..., None]
        log_likelihoods = independence * (
            log_expit(log_odds) @ positives + log_expit(-log_odds) @ others
        )

        shares, is_none = np.exp(log_hidden) / len(unlabelled), log_hidden < 0
        # In a clean gap the share stands still, yet those sigmoids must count.
        prior = (np.abs(np.gradient(shares, axis=0)) + 0.5 / _N_MIDDLES) * ~is_none
        prior *= (1 - _CHANCE_OF_NONE) / (prior.sum() or 1)
        prior[is_none] = _CHANCE_OF_NONE / max(is_none.sum(), 1)
        weights, order = softmax(log_likelihoods + np.log(prior)), np.argsort(shares, axis=None)
        median = shares.flat[order[np.searchsorted(weights.flat[order].cumsum(), 0.5)]]
        chances = np.interp(sides[1], levels, np.tensordot(weights, np.exp(log_chances), 2))
        return cls(float(median), chances, float(weights[is_none].sum()))


def best_bin_prior(labelled: Floats, unlabelled: Floats) -> float:
    """Return the best-bin estimate of Garg et al., "Mixture proportion estimation", 2021.

    With q_P(t) and q_U(t) the shares of the labelled and the unlabelled scores that reach t, the
    estimate is q_U / q_P at the t that minimises ``(q_U + slack) / q_P``.

    With few labelled bags the slack outweighs a small q_U, so the bin grows until it holds every
    labelled bag, and many negatives too: rare positives would be counted several times over. So
    the bin is then tested. If it holds only positives, the labelled and unlabelled bags in it are
    in random order. While the labelled ones crowd its top more than that allows, it is cut there.
    """
    labelled_above, unlabelled_above = _counts_above(labelled, unlabelled)
    labelled_share = labelled_above / len(labelled)
    unlabelled_share = unlabelled_above / len(unlabelled)
    slack = _SLACK * (len(labelled) ** -0.5 + len(unlabelled) ** -0.5)
    best = int(np.argmin((unlabelled_share + slack) / labelled_share))
    all_above = labelled_above + unlabelled_above
    while best > 0:
        cuts = np.unique(np.linspace(0, best - 1, _MOST_CUTS).astype(int))
        # The labelled bag that closes the bin is last by construction, so it is left out.
        in_bin = (all_above[best] - 1, labelled_above[best] - 1)
        pvalues = hypergeom.sf(labelled_above[cuts] - 1, *in_bin, all_above[cuts])
        if pvalues.min() > _PURITY_LEVEL:
            break
        best = int(cuts[pvalues.argmin()])
    return min(1.0, float(unlabelled_share[best] / labelled_share[best]))


def lowest_prior(labelled: Floats, unlabelled: Floats, independence: float = 1.0) -> float:
    """Return a Clopper-Pearson lower bound on q_U / q_P, with `independence` groups per bag.

    A bin bounds the prior from below only if it holds no negatives, so this is the most cautious
    among the bins with at least a quarter of the labelled bags.
    """
    labelled_above, unlabelled_above = _counts_above(labelled, unlabelled)
    labelled_share = labelled_above / len(labelled)
    high = _share_bounds(labelled_share, independence * len(labelled))[1]
    low = _share_bounds(unlabelled_above / len(unlabelled), independence * len(unlabelled))[0]
    return float(np.min((low / high)[labelled_share >= 0.25]))


def _counts_above(labelled: Floats, unlabelled: Floats) -> list[NDArray[np.int64]]:
    """Count the scores of each side that reach each distinct labelled score, highest first."""
    cuts = np.unique(labelled)[::-1]
    return [len(side) - np.searchsorted(np.sort(side), cuts) for side in (labelled, unlabelled)]


def _share_bounds(share: Floats, n: float) -> NDArray[np.float64]:
    hits, misses = share * n, (1 - share) * n
    low = np.where(hits > 0, betaincinv(hits, misses + 1, _TAIL), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - _TAIL), 1.0)
    return np.array([low, high])
