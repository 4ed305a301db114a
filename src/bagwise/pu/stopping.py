"""When a search can stop: a practical rule, and beside it the strict bound."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from bagwise._arrays.types import Floats, Mask
from bagwise.pu.bounds import further_to_check, most_remaining

_HITS_PER_MISS = 19  # to have found 95%
# The estimate below errs upwards, so the rule asks a little less of it than the bound must show.
_HITS_PER_EXPECTED_MISS = 16
_FIRST_ROUND = 25
_SLOPE_PENALTY = 0.1
_NEWTON_STEPS, _LONGEST_STEP = 40, 2.0
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Progress:
    """How far a search has come, and how much reading is left.

    A bag that was read is a hit if it is positive, and otherwise a rejection.

    Attributes
    ----------
    n_hits, n_rejected, n_unread : int
        How many bags are hits, how many were rejected, and how many nobody has read.
    read_next : int
        How many more must be read, from the top and without a hit, before the search can stop.
        Until 25 have been rejected, it is how far down the known hits would have ranked.
    most_remaining : int
        A 95% upper bound on the hits among the unread. It is all of them for as long as the hits
        outnumber the rejections.
    read_to_be_sure : int
        How many more must be read without a hit before that bound shows 95% found.
    """

    n_hits: int
    n_rejected: int
    n_unread: int
    read_next: int
    most_remaining: int
    read_to_be_sure: int

    @classmethod
    def of(cls, hits: Floats, rejected: Floats, unread: Floats, independence: float = 1.0) -> Self:
        """Judge a search by held-out scores. `independence` is the number of groups per bag."""
        counts, n_unread = (len(hits), len(rejected), len(unread)), len(unread)
        if not len(hits) or not n_unread:
            return cls(*counts, n_unread, n_unread, n_unread)
        goal = len(hits) // _HITS_PER_MISS
        most = most_remaining(hits, rejected, unread, independence)
        sure = 0 if most <= goal else further_to_check(hits, rejected, unread, goal, independence)
        depth = min(_reading_left(hits, rejected, unread), sure)
        # Where most of what is read are hits, the few rejections are alike and lower each other's
        # scores. They then look like a sample from the bottom of the ranking, which they are not.
        if (lacking := len(hits) - len(rejected)) > 0:
            least = min(lacking, max(0, n_unread - goal))
            most, sure, depth = n_unread, max(sure, least), max(depth, least)
        if sure and len(rejected) < _FIRST_ROUND:  # too few to show how fast the hits thin out
            depth = min(n_unread, max(_FIRST_ROUND, int(np.sum(unread >= hits.min()))))
        return cls(*counts, depth, most, sure)

    @property
    def can_stop(self) -> bool:
        """Whether about 95% of the hits or more have probably been found."""
        return not self.read_next

    def advice(self, noun: str = "record") -> str:
        """Say whether to stop, or else how far to read."""
        if not self.n_unread:
            return f"Every {noun} has been read."
        if not self.n_hits:
            return f"There is no hit yet to learn from. Mark one {noun} that you know to be a hit."
        if self.can_stop:
            found = "You can stop: hits have dried up, and you have probably found 95% or more."
            caveat = " That is a rule of thumb; the strict bound is far more cautious."
            return found + caveat if self.read_to_be_sure else found
        if self.read_next == self.n_unread:
            return (
                f"Read from the top. So far, too little is known to skip any of the "
                f"{self.n_unread:,} unread {noun}s."
            )
        if self.n_rejected < _FIRST_ROUND:
            return (
                f"Read at least the top {self.read_next:,} of the {self.n_unread:,} unread "
                f"{noun}s. Your known hits would have ranked among those; more may lie lower."
            )
        return (
            f"Read the next {self.read_next:,} of the {self.n_unread:,} unread {noun}s, from the "
            "top. That is enough if they hold no hit; the figure is renewed as you find more."
        )

    def bound(self, noun: str = "record") -> str:
        """State the strict bound, and the reading that would bring it to 95%."""
        if not self.n_unread or not self.n_hits:
            return ""
        text, left = "", self.read_to_be_sure
        if self.most_remaining < self.n_unread:
            text = (
                f"With 95% confidence, the {self.n_unread:,} unread {noun}s hold at most "
                f"{self.most_remaining:,} more hit{'' if self.most_remaining == 1 else 's'}, so "
                f"you have found at least "
                f"{100 * self.n_hits // (self.n_hits + self.most_remaining)}%. "
            )
        if left == self.n_unread:
            text += f"To be sure of 95% of the hits, you would have to read all {left:,}."
        elif left:
            text += f"To be sure of 95% of the hits, read about {left:,} more without finding one."
        return text.strip()


def _reading_left(hits: Floats, rejected: Floats, unread: Floats) -> int:
    best_first = np.sort(unread)[::-1]

    def is_enough(count: int) -> bool:
        then = np.append(rejected, best_first[:count]), best_first[count:]
        return _HITS_PER_EXPECTED_MISS * expected_remaining(hits, *then) <= len(hits)

    return 0 if is_enough(0) else bisect_left(range(len(unread)), True, lo=1, key=is_enough)


def expected_remaining(hits: Floats, rejected: Floats, unread: Floats) -> float:
    """Estimate the hits among `unread`, from how the share of hits falls with the score.

    That is a logistic curve, fitted to the bags that were read and extended to the rest. Reading by
    rank does not bias it. The best unread bag counts as one more hit, so that a few clear hits do
    not give a curve that drops to nothing at once.
    """
    read = np.append(hits, rejected)
    if not len(rejected) or not read.std():
        return float(len(unread))
    centre, spread = read.mean(), read.std()
    sides = [_summarised((each - centre) / spread) for each in (hits, rejected, unread)]
    (hit_scores, hit_counts), (rejected_scores, rejected_counts), (rest, rest_counts) = sides
    scores = np.concatenate([[(unread.max() - centre) / spread], hit_scores, rejected_scores])
    counts = np.concatenate([[1], hit_counts, rejected_counts])
    intercept, slope = _logistic_line(scores, np.arange(len(scores)) <= len(hit_scores), counts)
    return float(expit(intercept + slope * rest) @ rest_counts)


def _summarised(scores: Floats) -> tuple[Floats, Floats]:
    """Return at most `_MOST_POINTS` scores, and how many bags each stands for."""
    if len(scores) <= _MOST_POINTS:
        return scores, np.ones(len(scores))
    counts, edges = np.histogram(scores, _MOST_POINTS)
    return (edges[:-1] + edges[1:]) / 2, counts.astype(float)


def _logistic_line(scores: Floats, is_hit: Mask, counts: Floats) -> Floats:
    """Newton's method. A ranking needs a dozen of these fits, and a library's setup is slower."""
    design = np.column_stack([np.ones(len(scores)), scores])
    line, penalty = np.zeros(2), np.diag([1e-6, _SLOPE_PENALTY])
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ line)
        curvature = (design.T * (counts * chances * (1 - chances))) @ design + penalty
        gradient = design.T @ (counts * (is_hit - chances)) - penalty @ line
        step = np.linalg.solve(curvature, gradient)
        line += step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
        if np.abs(step).max() < 1e-5:
            break
    return line
