"""Tests of whether methods really differ.

Demšar, "Statistical comparisons of classifiers over multiple data sets", JMLR 7, 2006; Nadeau and
Bengio, "Inference for the generalization error", Machine Learning 52, 2003.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from math import factorial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

# Means of the same fold scores in another order differ in their last bits, and must still tie.
_DECIMALS = 12
_MOST_PERMUTED_DATASETS = 30
_MOST_ENUMERATED = 300_000
_N_SHUFFLES = 20_000


@dataclass(frozen=True)
class FriedmanTest:
    """Friedman's test over data sets, with Nemenyi's critical difference.

    Attributes
    ----------
    mean_ranks : dict of str to float
        Each method's mean rank, best first. Rank 1 is the highest score.
    statistic, pvalue : float
        Friedman's chi-squared, corrected for ties, and the chance of so large a value among
        equally good methods. For up to 30 data sets that chance comes from permuting the ranks:
        in every way if there are few, and otherwise at random.
    iman_davenport_pvalue : float
        The same question, put to Iman and Davenport's less conservative F statistic.
    critical_difference : float
        Two methods differ at level `alpha` when their mean ranks are further apart than this.
    alpha : float
        The risk of a false finding that the critical difference allows.
    n_datasets : int
        How many data sets the methods were ranked on.
    """

    mean_ranks: dict[str, float]
    statistic: float
    pvalue: float
    iman_davenport_pvalue: float
    critical_difference: float
    alpha: float
    n_datasets: int

    def differ(self, first: str, second: str) -> bool:
        """Tell whether Friedman's test rejects and Nemenyi's separates these two methods."""
        gap = abs(self.mean_ranks[first] - self.mean_ranks[second])
        return self.pvalue < self.alpha and gap > self.critical_difference


def friedman_test(scores: ArrayLike, methods: Sequence[str], alpha: float = 0.05) -> FriedmanTest:
    """Rank methods within each data set and test whether their mean ranks differ.

    Parameters
    ----------
    scores : array of shape (n_datasets, n_methods)
        Higher is better. Folds and repeats of one data set are not separate data sets.
    methods : sequence of str
        The names of the columns.
    alpha : float, default=0.05
        The risk of a false finding that the critical difference allows. Lower is stricter.

    Returns
    -------
    FriedmanTest
    """
    table = np.asarray(scores, dtype=float)
    if table.ndim != 2 or min(table.shape) < 2 or table.shape[1] != len(methods):
        raise ValueError(
            "Friedman's test needs a row of scores for each of at least 2 data sets and a column "
            f"for each of at least 2 methods; got shape {table.shape} for {len(methods)} methods."
        )
    if not np.isfinite(table).all():
        raise ValueError("Friedman's test needs a score for every method on every data set.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha}.")
    n, k = table.shape
    ranks = stats.rankdata(-table.round(_DECIMALS), axis=1)
    centred = ranks - (k + 1) / 2
    # Dividing by the ranks' own spread, not by that of 1..k, is the correction for ties.
    spread = (centred**2).sum()
    statistic = (k - 1) * (centred.sum(axis=0) ** 2).sum() / spread if spread else 0.0
    disagreement = n * (k - 1) - statistic
    f_statistic = (n - 1) * statistic / disagreement if disagreement > 1e-9 else np.inf
    q_alpha = stats.studentized_range.ppf(1 - alpha, k, np.inf) / np.sqrt(2)
    means = ranks.mean(axis=0)
    return FriedmanTest(
        mean_ranks={methods[j]: float(means[j]) for j in np.argsort(means, kind="stable")},
        statistic=float(statistic),
        pvalue=_permuted_pvalue(centred)
        if n <= _MOST_PERMUTED_DATASETS
        else float(stats.chi2.sf(statistic, k - 1)),
        iman_davenport_pvalue=float(stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1))),
        critical_difference=float(q_alpha * np.sqrt(k * (k + 1) / (6 * n))),
        alpha=alpha,
        n_datasets=n,
    )


def _permuted_pvalue(ranks: np.ndarray) -> float:
    """Return the chance of rank sums so far apart, if each row's order were random."""
    k, observed = ranks.shape[1], (ranks.sum(axis=0) ** 2).sum() - 1e-9
    # The methods are exchangeable, so sums that differ only in their order are one state.
    sums, chances = np.zeros((1, k)), np.ones(1)
    for row in ranks:
        if len(sums) * factorial(k) > _MOST_ENUMERATED:
            rng = np.random.default_rng(0)
            drawn = sum(rng.permuted(np.tile(each, (_N_SHUFFLES, 1)), axis=1) for each in ranks)
            return float((np.sum(np.square(drawn).sum(axis=1) >= observed) + 1) / (_N_SHUFFLES + 1))
        reached = np.sort((sums[:, None] + list(permutations(row))).reshape(-1, k), axis=1)
        sums, state = np.unique(reached, axis=0, return_inverse=True)
        chances = np.bincount(state.ravel(), np.repeat(chances, factorial(k))) / factorial(k)
    return float(chances[(sums**2).sum(axis=1) >= observed].sum() / chances.sum())


@dataclass(frozen=True)
class PairedTest:
    """A two-sided test of two methods on the same cases. `difference` is first minus second.

    Attributes
    ----------
    difference : float
        The mean over the cases.
    wins, ties, losses : int
        In how many cases the first method's score is higher, equal and lower.
    pvalue : float
        The chance of so large a difference between two equally good methods.
    """

    difference: float
    wins: int
    ties: int
    losses: int
    pvalue: float


def paired_test(
    first: ArrayLike,
    second: ArrayLike,
    test: Literal["wilcoxon", "t"] = "wilcoxon",
    *,
    test_to_train_ratio: float = 0.0,
) -> PairedTest:
    """Test whether two methods' scores on the same cases differ.

    Parameters
    ----------
    first, second : array of shape (n_cases,)
        The two methods' scores, with the cases in the same order.
    test : {"wilcoxon", "t"}, default="wilcoxon"
        Wilcoxon's signed-rank test suits one score per data set, and "t" the splits of one.
    test_to_train_ratio : float, default=0.0
        For the t test on splits of one data set: test bags over training bags. Such splits
        overlap, and without Nadeau and Bengio's correction the test finds differences in noise.

    Returns
    -------
    PairedTest
    """
    if test not in ("wilcoxon", "t"):
        raise ValueError(f"test must be 'wilcoxon' or 't'; got {test!r}.")
    left, right = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    if left.ndim != 1 or left.shape != right.shape or not np.isfinite([left, right]).all():
        raise ValueError("A paired test needs two equally long lists of finite scores.")
    gaps = (left - right).round(_DECIMALS)
    n = len(gaps)
    if n < 2 or not gaps.any():
        pvalue = 1.0
    elif test == "wilcoxon":
        pvalue = stats.wilcoxon(gaps).pvalue
    elif np.allclose(gaps, gaps[0], rtol=0, atol=10.0 ** (1 - _DECIMALS)):
        pvalue = 2.0 ** (1 - n)  # the sign test: with no spread, t would call any lead certain
    else:
        error = corrected_error(gaps, test_to_train_ratio)
        pvalue = 2 * stats.t.sf(abs(gaps.mean()) / error, n - 1)
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    return PairedTest(float(gaps.mean()), wins, n - wins - losses, losses, float(pvalue))


def corrected_error(gaps: np.ndarray, test_to_train_ratio: float) -> float:
    """Return Nadeau and Bengio's standard error of the mean gap over overlapping splits."""
    return float(np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + test_to_train_ratio)))


def holm_correction(pvalues: ArrayLike) -> np.ndarray:
    """Adjust p-values so that the chance of any false finding among them stays at the level.

    Parameters
    ----------
    pvalues : array of shape (n_tests,)
        Those of every test that was made, and not only the small ones.

    Returns
    -------
    ndarray of shape (n_tests,)
    """
    raw = np.asarray(pvalues, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1.0)
