"""Whether two methods' answers on the same splits of one data set differ."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from bagwise._arrays.types import Floats
from bagwise.evaluation.intervals import LEVEL
from bagwise.evaluation.statistics import corrected_error, paired_test
from bagwise.evaluation.study import CROSS_TRAINING_WIDENING, Study
from bagwise.tasks.scoring.base import Key

_FEWEST_FOR_T_TEST = 5
_N_SWAPS = 2**11


def paired_difference(
    studies: tuple[Study, Study], key: Key, by_split: Floats, test_to_train_ratio: float
) -> dict[str, Any]:
    """Return the first study's lead in a measure, with its interval and its test.

    `by_split` has a row for each study, with the measure on each split.
    """
    is_defined = np.isfinite(by_split).all(axis=0)
    usable = by_split[:, is_defined] if is_defined.any() else np.zeros((2, 1))
    unit = np.abs(usable).max() or 1.0  # errors of 1e-13 must not be rounded to a tie
    test = paired_test(
        usable[0] / unit, usable[1] / unit, "t", test_to_train_ratio=test_to_train_ratio
    )
    pooled = [study.values.get(key, row.mean()) for study, row in zip(studies, usable, strict=True)]
    lead = round((pooled[0] - pooled[1]) / unit, 12) * unit
    gaps, is_measured = usable[0] - usable[1], key in studies[0].values
    if is_measured and studies[0].strata is not None:
        name, centre, (pvalue, reach) = "bootstrap t", lead, _bootstrap_test(*studies, key, gaps)
    elif is_measured and (len(gaps) < _FEWEST_FOR_T_TEST or not is_defined.all()):
        name, centre, (pvalue, reach) = "permutation", lead, swap_test(*studies, key)
    else:
        name, centre, pvalue, reach = "corrected t", gaps.mean(), test.pvalue, np.nan
        if np.ptp(gaps) > 1e-11 * unit:
            reach = _t_quantile(len(gaps)) * corrected_error(gaps, test_to_train_ratio)
    return {
        "test": name,
        "difference": lead,
        "low": float(np.minimum(centre - reach, lead)),
        "high": float(np.maximum(centre + reach, lead)),
        "wins": test.wins,
        "ties": test.ties,
        "losses": test.losses,
        "pvalue": pvalue,
    }


def swap_test(first: Study, second: Study, key: Key) -> tuple[float, float]:
    """Swap the two methods' answers family by family, as if the methods were equally good.

    Returns the p-value of their difference, and the size that 95% of the swapped differences stay
    within. For accuracy on independent bags this is McNemar's exact test, up to sampling error.
    """
    sides = [first.answers, second.answers]
    if first.scoring.measures[key.measure].uses_ranks:  # the two methods' scales may differ
        sides = [first.scoring.ranked(side) for side in sides]
    shared = [name for name in sides[0] if name in sides[1]]
    answers = {name: np.concatenate([side[name] for side in sides]) for name in shared}
    both = replace(first[np.tile(np.arange(len(first)), 2)], answers=answers)
    owner, n, rng = first.family_codes(), first.n_families, np.random.default_rng(first.seed)
    is_exact = 2**n <= _N_SWAPS

    def gaps(swapped: NDArray[Any]) -> Floats:
        weights = np.hstack([1 - swapped[:, owner], swapped[:, owner]]).astype(float)
        return np.abs(both.weighed(weights)[key] - both.weighed(1 - weights)[key])

    def swaps(block: NDArray[Any]) -> NDArray[Any]:
        if is_exact:
            return block[:, None] >> np.arange(n) & 1
        return rng.integers(2, size=(len(block), n))

    observed = gaps(np.zeros((1, n)))[0]
    drawn = np.concatenate([gaps(swaps(b)) for b in both.blocks(2**n if is_exact else _N_SWAPS)])
    as_large = int(np.sum(~(drawn < observed * (1 - 1e-9) - 1e-15)))
    pvalue = as_large / len(drawn) if is_exact else (as_large + 1) / (len(drawn) + 1)
    return pvalue, float(np.quantile(drawn, LEVEL, method="higher"))


def _bootstrap_test(first: Study, second: Study, key: Key, gaps: Floats) -> tuple[float, float]:
    """Test the mean of the `gaps` over splits that are each another problem, as hidden classes are.

    Returns the p-value, and the half width of the interval. The variance has two parts: which
    bags there are to test, from the bootstrap, and what trained, from the spread of the splits.
    Nadeau and Bengio's correction would count the problems' differences many times over, and then
    finds almost nothing; benchmarks/intervals.md has both.
    """
    if len(gaps) < 2:
        return 1.0, np.nan
    n_draws = min(first.n_resamples, second.n_resamples)
    of_bags = np.nanvar(first.draws[key][:n_draws] - second.draws[key][:n_draws])
    error = CROSS_TRAINING_WIDENING * np.sqrt(of_bags + gaps.var(ddof=1) / len(gaps))
    if error < 1e-12:  # with no spread, t would call any lead certain
        return paired_test(gaps, 0 * gaps, "t").pvalue, np.nan
    pvalue = 2 * stats.t.sf(abs(gaps.mean()) / error, len(gaps) - 1)
    return float(pvalue), float(_t_quantile(len(gaps)) * error)


def _t_quantile(n_splits: int) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, n_splits - 1))
