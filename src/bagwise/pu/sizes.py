"""Keep the threshold and the probabilities true for bags of other sizes than the training bags."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp
from scipy.stats import linregress

from bagwise._arrays.types import Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.core.bag_size import SizeCurve
from bagwise.core.members.sides import welch

_FEWEST_PROBES = 20
_KEYS_LOST = 0.1
_GOLDEN = (np.sqrt(5) - 1) / 2
_LOG_LARGEST = 40.0


def size_trend(sizes: Positions, scores: Floats, is_labelled: Mask, small: int) -> SizeCurve:
    """Return the rise of a score with the size: a larger bag has a better best instance."""
    trend, logs = 0.0, np.log(np.maximum(sizes, small))
    if np.ptp(logs[~is_labelled]):
        line = linregress(logs[~is_labelled], scores[~is_labelled])
        both = np.c_[scores, scores - line.slope * logs]
        before, after = welch(both[is_labelled], both[~is_labelled])
        # If the labelled bags stand out less without the trend, it is that of hidden positives.
        trend = float(line.slope) if line.slope > 3 * line.stderr > 0 and after >= before else 0.0
    return SizeCurve(
        np.log(small) + np.array([0, _LOG_LARGEST]), np.array([0, trend * _LOG_LARGEST])
    )


def small_bag_curves(
    log_odds: Floats, sizes: Positions, small: int, positive: Floats, negative: Floats
) -> tuple[SizeCurve, SizeCurve]:
    """Fit the factors on the log odds, and on the odds, of bags below the size `small`.

    The arrays describe parts of training bags, and how much each counts as of either side.
    """
    knots, shortfalls = np.log([0.5, small]), np.log([2 * small, 1])

    def curves(changes: Floats) -> tuple[SizeCurve, SizeCurve]:
        return SizeCurve(knots, -changes[0] * shortfalls), SizeCurve(knots, changes[1] * shortfalls)

    def loss(changes: Floats) -> float:
        slope, odds = curves(changes)
        corrected = log_odds * slope.at(sizes) + odds.log_at(sizes)
        # A part of a positive bag may have lost its keys, and then rightly looks negative.
        as_positive = np.logaddexp(np.log(_KEYS_LOST), log_expit(corrected))
        fit = positive @ as_positive + negative @ log_expit(-corrected)
        return float(changes[0] ** 2 + 0.05 * changes[1] ** 2 - fit)

    if np.sum(sizes < small) < _FEWEST_PROBES:
        return curves(np.zeros(2))
    return curves(minimize(loss, [0.0, 0.0], bounds=[(-1, 2), (None, None)]).x)


def pieces_of(bag: Floats, size: int) -> Bags:
    """Cover the bag with well-mixed pieces, which do not depend on the order of its instances."""
    spread = bag.std(axis=0, dtype=np.float64)
    order = np.argsort(bag @ (np.sin(np.arange(1, len(spread) + 1)) / np.where(spread, spread, 1)))
    order = order[np.argsort(np.arange(len(bag)) * _GOLDEN % 1)]
    starts = np.linspace(0, len(bag) - size, -(-len(bag) // size)).round().astype(np.int64)
    return Bags(bag[order[starts[:, None] + np.arange(size)]])


def join_pieces(log_odds: Floats) -> float:
    """Return the log odds of a bag, given those of its pieces.

    A large positive bag is either positive throughout, or in one piece of any. Both are given even
    chances, and the second costs a negative bag nothing however large it is.
    """
    somewhere = logsumexp(log_odds) - np.log(len(log_odds))
    return float(np.logaddexp(log_odds.mean(), somewhere) - np.log(2))
