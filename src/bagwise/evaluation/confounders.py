"""Find facts about the bags, such as their site or size, that predict the label by themselves.

A model may then have learned that fact in place of the label. `find_confounders` needs no model.
Its levels give a model's figure in two more ways: `Study.within` compares only bags of one level,
and `level_folds` tests on levels that training has not seen.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from bagwise._arrays.types import Codes, Floats, Positions
from bagwise._runtime.messages import BagwiseWarning
from bagwise._splitting.folds import deal_folds, number_families
from bagwise.bags import Bags
from bagwise.evaluation.intervals import LEVEL, Figure
from bagwise.evaluation.study import Study
from bagwise.tables.numbers import as_number
from bagwise.tasks.scoring.base import Key, Scoring, Targets

N_FOLDS = 5
# A fact that goes less of the way from chance to a perfect score explains too little to mention.
_LEAST_SHARE_OF_THE_WAY = 0.15
_FAMILIES_PER_RANGE, _MOST_RANGES = 12, 10


class ConfounderWarning(BagwiseWarning):
    """Something other than the instances, such as the site, predicts the label."""


@dataclass(frozen=True, eq=False)
class Confounder:
    """How well one fact predicts the labels of held-out bags, by the scoring's ``signal``.

    Attributes
    ----------
    name : str
        Such as "the site" or "the column 'batch'".
    levels : ndarray of int
        Each bag's value of it, numbered.
    alone : Figure
        It has an interval only where it is high enough to matter.
    predicts : bool
        Whether it is clearly above chance, allowing for the number of facts that were tried.
    is_amount : bool
        Whether its levels are ranges of a number, which hold equally many bags.
    """

    name: str
    levels: Codes
    alone: Figure
    chance: float
    predicts: bool
    is_amount: bool = False

    @property
    def level_name(self) -> str:
        """What one level is, such as "site", "value of 'batch'" or "range of bag size"."""
        noun = self.name.removeprefix("the column ").removeprefix("the ")
        if self.is_amount:
            return f"range of {noun}"
        return f"value of {noun}" if self.name.startswith("the column ") else noun


def facts_about(bags: Bags, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Name all that is known of each bag apart from its instances and its label."""
    named = {**columns, **bags.covariates}
    facts = {} if bags.sites is None else {"the site": bags.sites}
    facts |= {f"the column {name!r}": values for name, values in named.items()}
    return facts | {"the bag size": bags.sizes}


def find_confounders(
    scoring: Scoring,
    targets: Targets,
    strata: NDArray[Any],
    families: Codes,
    facts: Mapping[str, NDArray[Any]],
    seed: int = 0,
) -> list[Confounder]:
    """Cross-validate each fact as a predictor of the targets, and list them, strongest first.

    A fact that is the same for all bags, that only names them, or that repeats another, is left
    out. `strata` are what the folds should spread evenly.
    """
    n_families, key = len(np.unique(families)), Key(scoring.signal)
    matrix, folds = scoring.as_matrix(targets), deal_folds(strata, families, N_FOLDS, seed)
    rows = np.arange(len(targets))

    def study_of(levels: Codes) -> Study:
        answers = scoring.answers_from(_held_out_means(matrix, levels, folds))
        study = Study(scoring, targets, answers, rows, families, None, folds, seed)
        # A level's mean moves against the fold that is left out, so ranks across folds mislead.
        return study.within(folds) if scoring.measures[key.measure].uses_ranks else study

    tried: dict[str, tuple[Codes, bool, Study]] = {}
    seen = set()
    for name, values in facts.items() if folds.any() else []:
        readings = [(*each, study_of(each[0])) for each in _levels(values, families, n_families)]
        readings = [each for each in readings if np.isfinite(each[2].values[key])]
        if readings and (spelling := readings[0][0].tobytes()) not in seen:
            seen.add(spelling)
            tried[name] = max(readings, key=lambda each: each[2].values[key])
    found = [
        Confounder(name, levels, *_judged(study, key, len(tried)), is_amount)
        for name, (levels, is_amount, study) in tried.items()
    ]
    return sorted(found, key=lambda each: (not each.predicts, -each.alone.value))


def level_folds(
    levels: Codes, strata: NDArray[Any], families: Codes, seed: int = 0
) -> list[tuple[Positions, Positions]]:
    """Return (train, test) positions such that no level and no family is on both sides."""
    folds = deal_folds(strata, levels, N_FOLDS, seed)
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    return [(np.flatnonzero(~np.isin(families, families[test])), test) for test in tests]


def folds_differ(study: Study) -> bool:
    """Tell whether the folds differ in their targets by more than random folds would."""
    # A family counts once in each fold, since its bags are alike.
    rows = np.unique(study.folds * len(study) + study.family_codes(), return_index=True)[1]
    matrix = study.scoring.as_matrix(study.truth[rows])
    matrix = matrix[:, np.ptp(matrix, axis=0) > 0]
    folds = np.unique(study.folds[rows], return_inverse=True)[1]
    sizes = np.bincount(folds)
    if len(sizes) < 2 or not matrix.size:
        return False
    standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    largest = max((np.bincount(folds, column) ** 2 / sizes).sum() for column in standard.T)
    return bool(stats.chi2.sf(largest, len(sizes) - 1) * matrix.shape[1] < 1 - LEVEL)


def _judged(study: Study, key: Key, n_tried: int) -> tuple[Figure, float, bool]:
    """Return a fact's figure, that of chance, and whether the first is clearly higher."""
    value, chance = study.values[key], study.chance[key]
    if value - chance < _LEAST_SHARE_OF_THE_WAY * (1 - chance):
        return Figure(value, np.nan, np.nan), chance, False
    figure, tail = study.figures[key], (1 - LEVEL) / 2
    bonferroni = stats.norm.isf(tail / n_tried) / stats.norm.isf(tail)
    return figure, chance, bool(value - bonferroni * (value - figure.low) > chance)


def _levels(values: NDArray[Any], families: Codes, n_families: int) -> Iterator[tuple[Codes, bool]]:
    """Yield the ways to read a fact: as categories (False) and, if it is numbers, as ranges."""
    distinct, codes = np.unique(values.astype(str), return_inverse=True)
    n_pairs = len(np.unique(codes * (families.max() + 1) + families))
    if len(distinct) > 1 and n_pairs >= 2 * len(distinct):  # else families rarely share a value
        yield number_families(codes), False
    numbers = [as_number(text) if text else np.nan for text in distinct.tolist()]
    n_ranges = int(np.clip(n_families // _FAMILIES_PER_RANGE, 2, _MOST_RANGES))
    if None not in numbers and len(distinct) > n_ranges:
        amounts = np.array(numbers, float)[codes]
        known = amounts[np.isfinite(amounts)]
        edges = np.quantile(known, np.arange(1, n_ranges) / n_ranges)
        ranges = np.where(np.isnan(amounts), -1, np.searchsorted(edges, amounts))
        yield number_families(ranges), True


def _held_out_means(matrix: Floats, levels: Codes, folds: Codes) -> Floats:
    """Give each bag the mean target of its level in the other folds, shrunk by one usual bag."""
    means = np.empty_like(matrix)
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        totals = np.tile(matrix[train].mean(axis=0), (levels.max() + 1, 1))
        np.add.at(totals, levels[train], matrix[train])
        sizes = 1 + np.bincount(levels[train], minlength=len(totals))
        means[test] = (totals / sizes[:, None])[levels[test]]
    return means
