"""Is something new here? Test a batch for more novel bags than chance explains."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import beta, betabinom
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.types import Floats, Mask
from bagwise.base import OpenSetEstimator
from bagwise.novelty.open_set import OpenSetClassifier
from bagwise.novelty.shift import Shift, find_shift

LEVEL = 0.05
"""The test's level: the most it may raise a false alarm. Intervals cover ``1 - LEVEL``."""

_MAY_BE_A_SITE = " It may be a new class, or a site or scanner that the model has not seen."

_FEWEST_APART = 5
_APART_PER_BAG_IN_BAND = 3
_NARROW_SPREAD, _WIDE_SPREAD = 0.5, 0.75


@dataclass(frozen=True)
class NoveltyAssessment:
    """What `assess_novelty` found: whether a batch of bags holds something new.

    The fields after `summary` are None for a model that keeps no held-out novelty scores.

    Attributes
    ----------
    n_bags, n_novel : int
        The size of the batch, and how many of its bags the model calls novel.
    summary : str
        The finding, in a sentence or two.
    n_expected : float
        How many bags the model would call novel by mistake if all were of known classes.
    pvalue : float
        The chance of `n_novel` or more such mistakes.
    share : float
        The estimated share of the batch that is of new classes, after subtracting the expected
        mistakes. New bags that look like a known class are not counted.
    share_interval : (float, float)
        A 95% interval for `share`.
    found : bool
        Whether there are more novel bags than chance explains: `pvalue` is at most 0.05.
    n_apart : int
        How many bags are more novel than every held-out training bag, and separated by a gap from
        the rest of the batch. They can reveal a new class that is too rare to lower `pvalue`.
    shift : Shift or None
        Set if one offset in all the features explains the novel bags, as at a new site or scanner;
        ``shift.offset`` has a value for each feature. The fields above then count the bags as they
        were given.
    without_shift : NoveltyAssessment or None
        If there is a `shift`, the assessment after `remove_shift`. It says whether something is new
        as well.
    """

    n_bags: int
    n_novel: int
    summary: str
    n_expected: float | None = None
    pvalue: float | None = None
    share: float | None = None
    share_interval: tuple[float, float] | None = None
    found: bool | None = None
    n_apart: int | None = None
    shift: Shift | None = None
    without_shift: "NoveltyAssessment | None" = None

    def beside_batch_answers(self, n_novel: int) -> str:
        """Return `summary`, after saying that `n_novel` bags are novel when judged together.

        Returns
        -------
        str
        """
        text = (
            f"Judged together, {n_novel:,} of the {self.n_bags:,} bags "
            f"{'is' if n_novel == 1 else 'are'} called novel. Judged one by one, {self.summary}"
        )
        fewest = self.n_bags * self.share_interval[0] if self.share_interval else 0
        if self.found and not self.shift and n_novel < int(fewest):
            text += " If it is a new class, judging the bags together has missed some of it."
        return text


def assess_novelty(
    model: OpenSetEstimator,
    bags: Any = None,
    *,
    novelty: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> NoveltyAssessment:
    """Test whether a batch of bags holds a new class, and estimate its share.

    A model calls some bags of known classes novel by mistake, so a few novel answers prove nothing.
    This tests whether there are more than such mistakes would explain. If there are, it checks
    whether the cause is one offset in all the features, as from a new site or scanner.

    If k of the n held-out training bags lie above the threshold, the true rate of mistakes is
    Beta(k + 1, n - k), so the count in a batch of known bags is beta-binomial. A binomial test
    would mistake the threshold's own sampling error for a discovery in any large batch.

    Parameters
    ----------
    model : fitted open-set estimator
        One that can answer "novel", such as `OpenSetClassifier`.
    bags : Bags, list of 2-D arrays, or 3-D array, optional
        The batch to test. It is not needed if `novelty` is given, but without it no offset is
        looked for.
    novelty : array of shape (n_bags,), optional
        ``model.novelty_score(bags)``. Give it if you have it, to save scoring the bags again.
    groups : array of shape (n_bags,), optional
        The bags of a group, such as a patient, count as one observation. The default is
        ``bags.groups``.

    Returns
    -------
    NoveltyAssessment
        Its ``summary`` states the finding in words.
    """
    check_open_set(model)
    if bags is None and novelty is None:
        raise ValueError("Pass the bags, or their novelty scores as `novelty`.")
    scores = model.novelty_score(bags) if novelty is None else np.asarray(novelty, np.float64)
    if scores.ndim != 1 or not len(scores) or np.isnan(scores).any():
        raise ValueError("novelty must hold one number for each of at least one bag.")
    group_codes = _group_codes(
        getattr(bags, "groups", None) if groups is None else groups, len(scores)
    )
    knows_sites = isinstance(model, OpenSetClassifier) and model.site_allowance_ is not None
    given = _test_count(model, scores, group_codes, may_be_a_site=not knows_sites)
    if bags is None or not (given.found or given.n_apart):
        return given
    batch = model._check_bags(bags)
    if len(batch) != len(scores):
        raise ValueError(f"novelty has {len(scores)} scores for {len(batch)} bags.")
    shift = find_shift(model, batch, scores > model.threshold_)
    if shift is None:
        return given
    return _with_shift(given, shift, _test_count(model, shift.novelty, group_codes))


def _with_shift(
    given: NoveltyAssessment, shift: Shift, moved: NoveltyAssessment
) -> NoveltyAssessment:
    """Attribute the novel bags to the shift, unless one new class could look the same."""
    # One new class, or a part of it, can be moved onto known ones, but it is narrower than they.
    is_wide = shift.spread >= (_WIDE_SPREAD if moved.found else _NARROW_SPREAD)
    if not (shift.is_shared and is_wide) and (moved.found or not shift.has_known_shape):
        caveat = (
            "These bags are much alike, and most would look like known bags if one offset were "
            "removed from their features, so they may also be known bags from a new site. If you "
            "know that they are, use `remove_shift`."
        )
        return replace(given, summary=f"{given.summary} {caveat}")
    summary = (
        f"{given.n_novel:,} of {given.n_bags:,} bags look novel, but the whole batch is shifted, "
        "as by a new site or scanner; `remove_shift` corrects the predictions. Without the shift, "
        f"{moved.summary}"
    )
    if shift.is_one_class and not moved.found:
        summary += (
            " The bags then all look like a single class. If they do not come from a new site, "
            "they may be a new class that varies in the same way as that one; to see them as a "
            "candidate class anyway, set `n_groups`."
        )
    return replace(given, summary=summary, shift=shift, without_shift=moved)


def _test_count(
    model: OpenSetEstimator,
    scores: Floats,
    group_codes: NDArray[np.int64],
    may_be_a_site: bool = False,
) -> NoveltyAssessment:
    is_novel = scores > model.threshold_
    n_bags, n_novel = len(is_novel), int(is_novel.sum())
    noun, verb = "bags" if n_bags > 1 else "bag", "looks" if n_novel == 1 else "look"
    count = f"{n_novel:,} of {n_bags:,} {noun} {verb} novel"
    if model.calibration_ is None:
        unknown = f"{type(model).__name__} does not measure how many would by chance."
        return NoveltyAssessment(n_bags, n_novel, f"{count}. {unknown}")

    # Training bags of one group score alike, and so tell less about the rate than their number.
    held_out, design_effect = model.calibration_.scores, model.calibration_.design_effect
    n_known = len(held_out) / design_effect
    false_alarms = int(np.sum(held_out > model.threshold_)) / design_effect
    n_expected = n_bags * (false_alarms + 1) / (n_known + 1)
    hits, n = _effective_counts(is_novel, group_codes)
    pvalue = float(
        betabinom.sf(int(hits) - 1, n, false_alarms + 1, max(n_known - false_alarms, 1e-9))
    )
    share = max(0.0, n_novel - n_expected) / max(n_bags - n_expected, 1e-9)
    low, high = _share_interval(hits, n, false_alarms, n_known)
    interval = min(low, share), max(high, share)

    n_apart = _count_apart(scores, group_codes, held_out, model.threshold_)

    chance = f"about {n_expected:,.0f}" if n_expected >= 1 else "fewer than 1"
    pvalue_text = "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"
    if found := pvalue <= LEVEL:
        verdict = (
            f"Something new is likely present: an estimated {_percent(share)} of the batch "
            f"({_percent(interval[0])} to {_percent(interval[1])}), or more if some of it passes "
            "for known."
        )
        verdict += _MAY_BE_A_SITE if may_be_a_site else ""
    elif n_apart:
        verdict = (
            f"Chance could explain that count, but {n_apart:,} of them stand well apart from the "
            "rest and are more novel than any training bag: something new, or a rare kind of a "
            "known class."
        )
    else:
        verdict = "Chance could explain that count; it does not rule out a rare new class."
    if n < n_bags:
        pvalue_text += ", counting the bags of a group as one observation"
    summary = f"{count}, where {chance} would by chance ({pvalue_text}). {verdict}"
    return NoveltyAssessment(
        n_bags, n_novel, summary, n_expected, pvalue, share, interval, found, n_apart
    )


def check_open_set(model: Any) -> None:
    """Raise a ValueError unless `model` is fitted and can call a bag novel."""
    if not isinstance(model, OpenSetEstimator):
        raise ValueError(
            f"{type(model).__name__} never calls a bag novel. Use an open-set model, such as "
            "`OpenSetClassifier`."
        )
    check_is_fitted(model, "classes_")


def _group_codes(groups: ArrayLike | None, n_bags: int) -> NDArray[np.int64]:
    """Number the groups; without any, each bag is its own."""
    if groups is None:
        return np.arange(n_bags)
    names = np.asarray(groups).astype(str)
    if names.shape != (n_bags,):
        raise ValueError(f"groups needs one entry for each of the {n_bags} bags.")
    return np.unique(names, return_inverse=True)[1]


def _effective_counts(flags: Mask, group_codes: NDArray[np.int64]) -> tuple[float, int]:
    """Count flagged bags and all bags as if each group's bags always agreed (Kish's size)."""
    sizes = np.bincount(group_codes)
    n = len(flags) ** 2 // int(sizes @ sizes)
    return int(flags.sum()) * n / len(flags), n


def _count_apart(
    scores: Floats, group_codes: NDArray[np.int64], held_out: Floats, threshold: float
) -> int:
    """Count the bags above a nearly empty band of scores, and above all the held-out ones.

    Known bags thin out as novelty rises, so the band under any score holds more of them than lie
    above it. The band widens with the score, as the gaps in a heavy tail do. Each
    group counts once, by its most novel bag.
    """
    tops = np.full(group_codes.max() + 1, -np.inf)
    np.maximum.at(tops, group_codes, scores)
    tops.sort()
    cuts = tops[tops > max(threshold, held_out.max())]
    widths = np.maximum(held_out.std(), (cuts - np.median(held_out)) / 3)
    below = np.searchsorted(tops, cuts)
    n_in_band = below - np.searchsorted(tops, cuts - widths)
    clear = cuts[len(tops) - below >= _FEWEST_APART + _APART_PER_BAG_IN_BAND * n_in_band]
    return int(np.sum(scores >= clear[0])) if len(clear) else 0


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.02 else f"{share:.0%}"


def _share_interval(
    hits: float, n: int, false_alarms: float, n_known: float
) -> tuple[float, float]:
    """Propagate both rates' Jeffreys posteriors through ``1 - (1 - rate) / (1 - false rate)``."""
    grid = (np.arange(200) + 0.5) / 200
    passing = beta.ppf(grid, n - hits + 0.5, hits + 0.5)
    known_passing = beta.ppf(grid, n_known - false_alarms + 0.5, false_alarms + 0.5)
    shares = np.clip(1 - passing[:, None] / known_passing, 0, 1)
    low, high = np.quantile(shares, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)
