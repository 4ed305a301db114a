"""A method's held-out answers: their figures, with intervals, and what chance would score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise.evaluation.intervals import Figure, allowing_for, percentile_interval, share_interval
from bagwise.tasks.scoring.base import NOVEL, Key, Scoring, Targets, ratio

# In cross-validation each bag trains the models that test the others, so the errors are
# correlated, which resampling the answers cannot see. benchmarks/intervals.md measures this.
CROSS_TRAINING_WIDENING = 1.2
BAG, GROUP, WITHIN_FOLD = "bag", "group", "within_fold"
"""The ways to count a study's answers."""
_BLOCK_VALUES = 2**20
_HINDSIGHT = "accuracy", 1.0


@dataclass(frozen=True, eq=False)
class Study:
    """Rows of held-out answers. A bag has a row for each time that it was tested.

    Attributes
    ----------
    scoring : Scoring
    truth, answers
        Each row's target, and what the method said.
    positions : ndarray of int
        Which bag each row is for.
    families : ndarray of int
        What is resampled together.
    groups : ndarray of str, or None
    folds : ndarray of int
        The split that each row comes from.
    strata : ndarray of int, or None
        If given, each measure is taken within each stratum, such as a split or a site, and then
        averaged. Bags of different strata are thus never compared.
    weighs_strata : bool
        Whether each stratum counts by the evidence that it holds, or all count the same.
    """

    scoring: Scoring
    truth: Targets
    answers: Columns
    positions: Positions
    families: Codes
    groups: NDArray[np.str_] | None
    folds: Codes
    seed: int = 0
    strata: Codes | None = None
    weighs_strata: bool = False

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return replace(
            self,
            truth=self.truth[rows],
            answers={name: column[rows] for name, column in self.answers.items()},
            positions=self.positions[rows],
            families=self.families[rows],
            groups=None if self.groups is None else self.groups[rows],
            folds=self.folds[rows],
            strata=None if self.strata is None else self.strata[rows],
        )

    def within(self, strata: Codes) -> Self:
        """Return the study that compares only rows of the same stratum."""
        return replace(self, strata=strata, weighs_strata=True)

    @cached_property
    def parts(self) -> list[tuple[Positions, Self]]:
        """The rows of each stratum, and the study of those."""
        strata = np.zeros(len(self), int) if self.strata is None else self.strata
        order, pooled = np.argsort(strata, kind="stable"), replace(self, strata=None)
        starts = np.unique(strata[order], return_index=True)[1]
        return [(rows, pooled[rows]) for rows in np.split(order, starts[1:])]

    @cached_property
    def values(self) -> dict[Key, float]:
        """Each measure."""
        figures = self.weighed(np.ones((1, len(self))))
        return {key: float(values[0]) for key, values in figures.items()}

    @cached_property
    def chance(self) -> dict[Key, float]:
        """What answers that ignore the bags would score."""
        each = [
            {
                key: np.array([value])
                for key, value in self.scoring.chance(part.truth).items()
                if np.isfinite(part.values.get(key, np.nan))
            }
            for _, part in ([(None, self)] if self.strata is None else self.parts)
        ]
        means = each[0] if self.strata is None else self._averaged(each)
        chance = {key: float(values[0]) for key, values in means.items()}
        # Where the test bags have one class, only hindsight would always name it.
        return {key: value for key, value in chance.items() if (key.measure, value) != _HINDSIGHT}

    @property
    def n_families(self) -> int:
        """How many independent units the rows hold."""
        return len(np.unique(self.families))

    @property
    def n_resamples(self) -> int:
        """Fewer for many rows or classes, so that the intervals do not outlast the fit."""
        return int(np.clip(15_000_000 // (len(self) * len(self.answers)), 100, 1000))

    @cached_property
    def draws(self) -> dict[Key, Floats]:
        """Each measure in resamples of the families, which are the same for every method."""
        rng, owner, n = np.random.default_rng(self.seed), self.family_codes(), self.n_families
        blocks = [
            self.weighed(rng.multinomial(n, np.full(n, 1 / n), size)[:, owner].astype(float))
            for size in map(len, self.blocks(self.n_resamples))
        ]
        return {key: np.concatenate([block[key] for block in blocks]) for key in self.values}

    @cached_property
    def figures(self) -> dict[Key, Figure]:
        """Each measure with its interval, from a bootstrap over the families."""
        n = self.n_families
        if n < 2:
            return {key: Figure(value, np.nan, np.nan) for key, value in self.values.items()}
        widening = CROSS_TRAINING_WIDENING if self.folds.min() < self.folds.max() else 1.0
        ceilings = replace(self, families=np.arange(len(self))).supports
        figures = {}
        for key, value in self.values.items():
            draws = self.draws[key][np.isfinite(self.draws[key])]
            kind = self.scoring.measures[key.measure].interval
            if not (kind and len(draws) and np.isfinite(value)):
                figures[key] = Figure(value, np.nan, np.nan)
            elif kind == "share":
                sizes = self.supports.get(key, n), ceilings.get(key, np.inf)
                figures[key] = share_interval(value, draws, sizes, n, widening)
            else:
                figures[key] = percentile_interval(value, draws, n, widening)
        for key, figure in figures.items():
            source = self.scoring.measures[key.measure].mean_of
            parts = [own for name, own in figures.items() if name.measure == source]
            if parts and self.strata is None:
                figures[key] = allowing_for(parts, figure)
        return figures

    @cached_property
    def supports(self) -> dict[Key, float]:
        """How many families are behind each share that does not rest on all of them."""
        pooled = self.scoring.supports(self.truth, self.families, self.answers)
        if self.strata is None:
            return pooled
        of_parts = [part.supports for _, part in self.parts]
        return {
            key: min(support, sum(each.get(key, 0) for each in of_parts))
            for key, support in pooled.items()
        }

    @cached_property
    def evidence(self) -> dict[Key, float]:
        """How much each measure of these rows counts, in a mean over strata."""
        return self.scoring.evidence(self.truth, self.families, self.answers)

    def beats_chance(self, measure: str) -> bool:
        """Tell whether a measure's whole interval is on the good side of chance."""
        (_, low, high), chance = self.figures[Key(measure)], self.chance.get(Key(measure), np.nan)
        return high < chance if self.scoring.measures[measure].is_loss else low > chance

    @cached_property
    def per_group(self) -> Self | None:
        """A row for each group whose bags share one target; None if that would add nothing."""
        if self.groups is None:
            return None
        names = np.unique(self.groups, return_inverse=True)[1]
        units = np.unique(self.folds * len(names) + names, return_inverse=True)[1]
        is_uniform = self._share_a_target(units)
        if np.bincount(units)[is_uniform].max(initial=0) < 2:
            return None
        return self._merged(units)[is_uniform]

    @cached_property
    def per_person(self) -> Self:
        """One row for each group whose bags share a target, and for each other bag.

        However often it was tested, a patient then counts once.
        """
        units = self.positions
        if self.groups is not None:
            names = np.unique(self.groups, return_inverse=True)[1]
            units = np.where(self._share_a_target(names)[names], -1 - names, units)
        return self._merged(np.unique(units, return_inverse=True)[1])

    def confusion(self) -> tuple[np.ndarray, list[str]]:
        """Count the answers by true class (rows) and prediction, with "(novel)" last."""
        if (pairs := self.scoring.class_pairs(self.truth, self.answers)) is None:
            return np.zeros((0, 0), int), []
        names, codes = np.unique(np.concatenate(pairs), return_inverse=True)
        counts = np.zeros((len(names), len(names)), int)
        np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
        order = np.argsort(names == NOVEL, kind="stable")
        return counts[np.ix_(order, order)], names[order].tolist()

    def weighed(self, weights: Floats) -> dict[Key, Floats]:
        """Return each measure once per row of `weights`, which says how often each row counts."""
        if self.strata is None:
            return self.scoring.figures(self.truth, self.answers, weights)
        return self._averaged([part.weighed(weights[:, rows]) for rows, part in self.parts])

    def family_codes(self) -> Codes:
        """Number the families from 0."""
        return np.unique(self.families, return_inverse=True)[1]

    def blocks(self, n_draws: int) -> Iterator[Codes]:
        """Divide draws into runs whose weights fit in a few megabytes."""
        step = max(_BLOCK_VALUES // len(self), 1)
        return (np.arange(start, min(start + step, n_draws)) for start in range(0, n_draws, step))

    def stratum_weight(self, part: Self, key: Key) -> float:
        """Return how much one of the `parts` counts in the mean of a measure."""
        return part.evidence.get(key, len(part)) if self.weighs_strata else 1.0

    def _averaged(self, figures: list[dict[Key, Floats]]) -> dict[Key, Floats]:
        """Average the figures of the `parts`, in each draw over those where they are defined."""
        averaged = {}
        for key in dict.fromkeys(key for each in figures for key in each):
            pairs = zip(figures, self.parts, strict=True)
            own = [(each[key], part) for each, (_, part) in pairs if key in each]
            table = np.array([values for values, _ in own])
            weights = np.array([self.stratum_weight(part, key) for _, part in own])
            averaged[key] = ratio(weights @ np.nan_to_num(table), weights @ np.isfinite(table))
        return averaged

    def _share_a_target(self, units: Codes) -> Mask:
        own, leader = self.truth, self.truth[np.unique(units, return_index=True)[1]][units]
        differs = ((own != leader) & ((own == own) | (leader == leader))).reshape(len(own), -1)
        return np.bincount(units, differs.any(axis=1)) == 0

    def _merged(self, units: Codes) -> Self:
        firsts = np.unique(units, return_index=True)[1]
        return replace(self[firsts], answers=self.scoring.merge(self.answers, units))
