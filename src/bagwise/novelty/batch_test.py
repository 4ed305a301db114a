"""Is something new here? Test a batch for more novel bags than chance explains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import beta, betabinom
from sklearn.utils.validation import check_is_fitted

from bagwise.base import OpenSetEstimator

LEVEL = 0.05
"""The test's level: the most it may raise a false alarm. Intervals cover ``1 - LEVEL``."""


@dataclass(frozen=True)
class NoveltyAssessment:
    """Whether a batch holds something new.

    The last five fields are None for a model that keeps no held-out novelty scores.

    Attributes
    ----------
    n_bags, n_novel : int
        The size of the batch, and how many of its bags the model calls novel.
    summary : str
        The finding, in a sentence or two.
    n_expected : float
        How many it would call novel if all were of known classes.
    pvalue : float
        The chance of at least `n_novel` in that case.
    share : float
        The estimated share of new bags, net of false alarms. It leaves out any that pass for known.
    share_interval : (float, float)
        A 95% interval for `share`.
    found : bool
        Whether `pvalue` is at most 0.05.
    """

    n_bags: int
    n_novel: int
    summary: str
    n_expected: float | None = None
    pvalue: float | None = None
    share: float | None = None
    share_interval: tuple[float, float] | None = None
    found: bool | None = None


def assess_novelty(
    model: OpenSetEstimator,
    bags: Any = None,
    *,
    novelty: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> NoveltyAssessment:
    """Test whether more bags are novel than chance explains, and estimate their share.

    If k of the n held-out training bags lie above the threshold, the true false-novel rate is
    Beta(k + 1, n - k), so the count in a batch of known bags is beta-binomial. A binomial test
    would mistake the threshold's own sampling error for a discovery in any large batch.

    Parameters
    ----------
    model : fitted open-set estimator
    bags : Bags, list of 2-D arrays, or 3-D array
        Not needed if `novelty` is given.
    novelty : array of shape (n_bags,), optional
        ``model.novelty_score(bags)``, if already computed.
    groups : array of shape (n_bags,), optional
        The bags of a group, such as a patient, count as one witness. The default is
        ``bags.groups``.
    """
    check_open_set(model)
    if bags is None and novelty is None:
        raise ValueError("Pass the bags, or their novelty scores as novelty=.")
    scores = model.novelty_score(bags) if novelty is None else np.asarray(novelty, np.float64)
    if scores.ndim != 1 or not len(scores) or np.isnan(scores).any():
        raise ValueError("novelty must hold one number for each of at least one bag.")
    is_novel = scores > model.threshold_
    n_bags, n_novel = len(is_novel), int(is_novel.sum())
    count = f"{n_novel:,} of {n_bags:,} bags look{'s' * (n_novel == 1)} novel"
    if (held_out := getattr(model, "held_out_novelty_", None)) is None:
        unknown = f"{type(model).__name__} does not measure how many would by chance."
        return NoveltyAssessment(n_bags, n_novel, f"{count}. {unknown}")

    # Training bags of one group score alike, and so tell less about the rate than their number.
    design_effect = getattr(getattr(model, "calibration_", None), "design_effect", 1.0)
    n_known = len(held_out) / design_effect
    alarms = int(np.sum(held_out > model.threshold_)) / design_effect
    n_expected = n_bags * (alarms + 1) / (n_known + 1)
    hits, n = _witnesses(is_novel, getattr(bags, "groups", None) if groups is None else groups)
    pvalue = float(betabinom.sf(int(hits) - 1, n, alarms + 1, max(n_known - alarms, 1e-9)))
    share = max(0.0, n_novel - n_expected) / max(n_bags - n_expected, 1e-9)
    low, high = _share_interval(hits, n, alarms, n_known)
    interval = min(low, share), max(high, share)

    chance = f"about {n_expected:,.0f}" if n_expected >= 1 else "fewer than 1"
    odds = "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"
    verdict = "That is no evidence of a new class."
    if found := pvalue <= LEVEL:
        verdict = (
            f"Something new is present: an estimated {share:.0%} of the batch "
            f"({interval[0]:.0%} to {interval[1]:.0%}), or more if some of it passes for known."
        )
    summary = f"{count}, where {chance} would by chance ({odds}). {verdict}"
    return NoveltyAssessment(n_bags, n_novel, summary, n_expected, pvalue, share, interval, found)


def check_open_set(model: Any) -> None:
    """Raise a ValueError unless `model` is fitted and can call a bag novel."""
    if not isinstance(model, OpenSetEstimator):
        raise ValueError(
            f"{type(model).__name__} never calls a bag novel. Use an open-set model, such as "
            "OpenSetClassifier (on the command line, fit without --closed or --positive)."
        )
    check_is_fitted(model, "classes_")


def _witnesses(flags: NDArray[np.bool_], groups: ArrayLike | None) -> tuple[float, int]:
    """Count flagged bags and all bags as if each group's bags always agreed (Kish's size)."""
    if groups is None:
        return int(flags.sum()), len(flags)
    names = np.asarray(groups).astype(str)
    if names.shape != flags.shape:
        raise ValueError(f"groups needs one entry for each of the {len(flags)} bags.")
    sizes = np.unique(names, return_counts=True)[1]
    n = len(flags) ** 2 // int(sizes @ sizes)
    return int(flags.sum()) * n / len(flags), n


def _share_interval(hits: float, n: int, alarms: float, n_known: float) -> tuple[float, float]:
    """Propagate both rates' Jeffreys posteriors through ``1 - (1 - rate) / (1 - false rate)``."""
    grid = (np.arange(200) + 0.5) / 200
    passing = beta.ppf(grid, n - hits + 0.5, hits + 0.5)
    known_passing = beta.ppf(grid, n_known - alarms + 0.5, alarms + 0.5)
    shares = np.clip(1 - passing[:, None] / known_passing, 0, 1)
    low, high = np.quantile(shares, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)
