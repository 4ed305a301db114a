"""Bounds on the number of positives that are still hidden, from held-out scores."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from scipy.special import ndtr
from scipy.stats import binom, hypergeom

from bagwise._arrays.types import Floats

_LEVEL = 0.05
_CUTS = (0.25, 0.5, 0.75, 0.9, 1.0)
_APART_LEVEL = 0.01
_MOST_CHECKED_CUTS = 12


@dataclass(frozen=True)
class _Test:
    """Rules out each count of hidden positives whose `chance`, which falls, is at most `level`.

    It looks at `limit` bags. The `n_assumed_positive` others all count as positive.
    """

    chance: Callable[[int], float]
    level: float
    limit: int
    n_assumed_positive: int = 0

    def shows_at_most(self, count: int) -> bool:
        own = count - self.n_assumed_positive
        return own >= self.limit or (own >= 0 and self.chance(own + 1) <= self.level)


def most_hidden(labelled: Floats, unlabelled: Floats, independence: float = 1.0) -> int:
    """Bound the positives among `unlabelled`, if the `labelled` are a random sample of positives.

    Labelled and hidden positives are then in random order. If many were hidden, more unlabelled
    bags would outscore the labelled ones than do. `independence` is the number of groups per bag.
    """
    return _lowest_bound(_fair_sample_tests(labelled, unlabelled, independence), len(unlabelled))


def most_remaining(
    hits: Floats, rejected: Floats, unchecked: Floats, independence: float = 1.0
) -> int:
    """Bound the positives among `unchecked`, however the others came to be checked.

    Below any cut, bags checked for their rank are at least as often positive as the unchecked, so
    they can stand for a random sample (Callaghan and Müller-Hansen, 2020). Above the cut, every
    unchecked bag counts. The bound is never below `most_hidden`, so either assumption is enough.
    """
    tests = _reading_tests(hits, rejected, np.sort(unchecked), independence)
    return max(_lowest_bound(tests, len(unchecked)), most_hidden(hits, unchecked, independence))


def further_to_check(
    hits: Floats, rejected: Floats, unchecked: Floats, goal: int, independence: float = 1.0
) -> int:
    """Return how many of the best `unchecked` must be rejected to bring the bound to `goal`."""
    rising = np.sort(unchecked)

    def is_enough(count: int) -> bool:
        rest, read = np.split(rising, [len(rising) - count])
        by_reading = _reading_tests(hits, np.append(rejected, read), rest, independence)
        return len(rest) <= goal or all(
            any(test.shows_at_most(goal) for test in tests)
            for tests in (by_reading, _fair_sample_tests(hits, rest, independence))
        )

    return bisect_left(range(len(unchecked)), True, key=is_enough)


def _lowest_bound(tests: Iterable[_Test], bound: int) -> int:
    for test in tests:
        if bound and test.shows_at_most(bound - 1):
            bound = bisect_left(range(bound), True, key=test.shows_at_most)
    return bound


def _fair_sample_tests(
    labelled: Floats, unlabelled: Floats, independence: float
) -> Iterator[_Test]:
    n_labelled = max(1, round(len(labelled) * independence))

    def chance(seen: int, others: int, hidden: int) -> float:
        hidden = int(hidden * independence)
        if hidden <= others:
            return 1
        return hypergeom.sf(seen - 1, n_labelled + hidden, n_labelled, seen + others)

    for cut in np.quantile(labelled, 1 - np.array(_CUTS), method="higher"):
        seen = max(1, round(int(np.sum(labelled >= cut)) * independence))
        others = ceil(int(np.sum(unlabelled >= cut)) * independence)
        yield _Test(partial(chance, seen, others), _LEVEL / len(_CUTS), len(unlabelled))


def _reading_tests(
    hits: Floats, rejected: Floats, rising: Floats, independence: float
) -> Iterator[_Test]:
    """`rising` holds the scores of the unchecked bags, sorted."""

    def chance(seen: int, drawn: int, left: int, hidden: int) -> float:
        return float(hypergeom.cdf(seen, drawn + left, seen + int(hidden * independence), drawn))

    cuts = np.append(np.sort(hits), np.inf)
    ranks = np.geomspace(1, len(cuts), _MOST_CHECKED_CUTS).round().astype(np.int64) - 1
    for turn, cut in enumerate(cuts[np.unique(ranks)], start=1):
        found, rest = hits[hits < cut], rising[: np.searchsorted(rising, cut)]
        checked = np.append(found, rejected[rejected < cut])
        # Bags that were picked for being plainly negative say nothing about the rest.
        if len(checked) and len(rest) and not _score_lower(checked, rest):
            counts = (ceil(len(each) * independence) for each in (found, checked, rest))
            level = _LEVEL / (turn * (turn + 1))  # these add up to `_LEVEL`
            yield _Test(partial(chance, *counts), level, len(rest), len(rising) - len(rest))


def _score_lower(scores: Floats, rising: Floats) -> bool:
    """The Mann-Whitney test. With one side sorted already, it needs no ranking of both."""
    wins = np.sum(rising.searchsorted(scores) + rising.searchsorted(scores, "right")) / 2
    pairs = len(scores) * len(rising)
    deviation = (pairs * (len(scores) + len(rising) + 1) / 12) ** 0.5
    return ndtr((wins + 0.5 - pairs / 2) / deviation) < _LEVEL


def stand_apart(labelled: Floats, unlabelled: Floats, independence: float = 1.0) -> bool:
    """Tell whether the unlabelled bags that score like the labelled ones form a separate cluster.

    Positive labels alone cannot tell hidden positives from the negatives' upper tail (Blanchard,
    Lee and Scott, 2010). But a tail thins out, so it is denser just below the labelled bags' scores
    than among them. This looks, over a few windows, for fewer bags there than a tail that halves
    would have.
    """
    for trim in (0.0, 0.1, 0.25):
        low, high = np.quantile(labelled, [trim, 1 - trim / 2])
        lower = unlabelled[unlabelled < low]
        if not len(lower):
            continue
        among = round((len(unlabelled) - len(lower)) * independence)
        # A few labelled bags may be close by chance, and so narrow a window would hold few anyway.
        span = max(high - low, 2 * lower.std())
        for width in (0.5, 1.0, 2.0, 4.0):
            between = np.sum(lower >= low - width * span)
            trials = among + int(np.ceil(between * independence))
            chance = binom.sf(among - 1, trials, 1 / (1 + 2 * width))
            if 4 * between < len(lower) and chance < _APART_LEVEL:
                return True
    return False
