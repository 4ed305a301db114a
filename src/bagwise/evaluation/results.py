"""The outcomes of an evaluation, as tables."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from bagwise.evaluation.confounders import Confounder, folds_differ
from bagwise.evaluation.differences import paired_difference
from bagwise.evaluation.frames import (
    TIMES,
    Row,
    as_frame,
    ending_with,
    figure_cells,
    mean_times,
    with_ends,
)
from bagwise.evaluation.records import Record, pool
from bagwise.evaluation.risk_groups import RiskGroups
from bagwise.evaluation.statistics import FriedmanTest, friedman_test, holm_correction, paired_test
from bagwise.evaluation.study import BAG, GROUP, WITHIN_FOLD, Study
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.designs import CrossValidation
from bagwise.tasks.protocol import Protocol, Split
from bagwise.tasks.scoring.base import Key
from bagwise.tasks.scoring.survival import SurvivalScoring, checked_times, usual_times

MEAN = "(mean)"
_LEAST_MISLEADING_GAP = 0.03

Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Variant:
    """An estimator as it was run. `base` and `setting` are its method and place in a ``grid``."""

    estimator: Any
    base: str
    setting: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ConfounderCheck:
    """A possible confounder and, if it predicts the label, the best method's studies around it."""

    confounder: Confounder
    method: str
    within_levels: Study | None = None
    levels_held_out: Study | None = None


class Results:
    """What `evaluate` measured. Tables are polars frames; shares lie between 0 and 1.

    Every figure comes from the answers for held-out bags, which `predictions` lists.

    Attributes
    ----------
    protocol : Protocol
    datasets, methods : list of str
    records : list of Record
        Those of a method that failed on any split of a data set are all dropped: a mean over the
        splits that it survived could not be compared with the others.
    failures : dict of (data set, method) to str
    remarks : list of str
        What is amiss with the splits; read them through `notes`.
    n_reused : int
        How many records came from the checkpoint.
    measure : str
        What the summary and the page judge methods by.
    studies : dict of (data set, method) to Study
        The held-out answers of all splits.
    variants : dict of str to Variant
        Each estimator that was fitted, under its name.
    plans : dict of str to (Dataset, list of Split)
    confounder_checks : dict of str to list of ConfounderCheck
        By data set. `confounders` makes a table of them.
    """

    def __init__(
        self,
        protocol: Protocol,
        plans: list[tuple[Dataset, list[Split]]],
        variants: dict[str, Variant],
        records: list[Record],
        remarks: list[str],
        measure: str | None = None,
        n_reused: int = 0,
    ) -> None:
        self.protocol, self.variants, self.n_reused = protocol, variants, n_reused
        self.plans = {dataset.name: (dataset, splits) for dataset, splits in plans}
        self.confounder_checks: dict[str, list[ConfounderCheck]] = {}
        self.remarks = list(remarks)
        self._comparisons: dict[tuple[str, Pair, str], Row] = {}
        self._views: dict[Pair, dict[str, Study]] = {}
        self.failures: dict[Pair, str] = {}
        for record in records:
            if record.outcome.error is not None:
                self.failures.setdefault((record.data, record.method), record.outcome.error)
        self._by_pair: dict[Pair, list[Record]] = defaultdict(list)
        for record in records:
            if (record.data, record.method) not in self.failures:
                for ending in record.outcome.answers:
                    own = replace(record, method=record.method + ending, ending=ending)
                    self._by_pair[own.data, own.method].append(own)
        self.records = [record for own in self._by_pair.values() for record in own]
        self.datasets = list(self.plans)
        endings = dict.fromkeys(["", *(record.ending for record in self.records)])
        tried = {method for _, method in [*self._by_pair, *self.failures]}
        self.methods = [m + ending for m in variants for ending in endings if m + ending in tried]
        self.studies = {
            (data, method): pool(protocol, self.plans[data][0], own)
            for (data, method), own in self._by_pair.items()
        }
        self.measure = self._judging_measure(measure)

    def __repr__(self) -> str:
        return f"Results under {self.protocol!r}\n{self.summary()}"

    def records_of(self, data: str, method: str) -> list[Record]:
        """Return one method's records on one data set, in the protocol's order."""
        for name, known in ((data, self.datasets), (method, self.methods)):
            if name not in known:
                raise ValueError(f"There are no results for {name!r}, only for {known}.")
        return self._by_pair.get((data, method), [])

    def tested(self, data: str) -> Dataset:
        """Return the data set whose bags were tested when `data` trained."""
        return self.protocol.tested(self.plans[data][0])

    def place(self, data: str) -> Row:
        """Return the cells that begin a row: the tested data and, if it differs, what trained."""
        tested = self.tested(data)
        is_external = tested is not self.plans[data][0]
        return {"data": tested.name, "trained_on": data} if is_external else {"data": data}

    def notes(self) -> list[str]:
        """List what is amiss with the splits, each failure, and each kind of warning once."""
        notes = self.remarks + [
            f"{m} failed on {data}: {error}" for (data, m), error in self.failures.items()
        ]
        for (data, method), records in self._by_pair.items():
            kinds = defaultdict(list)
            for record in records if method in self.variants else []:
                its_kinds = {re.sub(r"[\d.]+", "", text): text for text in record.outcome.warnings}
                for kind, text in its_kinds.items():
                    kinds[kind].append(text)
            notes += [
                f"{method}, in {len(texts)} of {len(records)} splits of {data}: {texts[0]}"
                for texts in kinds.values()
            ]
        return notes

    def summary(self) -> pl.DataFrame:
        """One row per data set and method, with a column for each measure.

        Columns that end in ``_low`` and ``_high`` bound a 95% interval, and the one that ends in
        ``_sd`` is the standard deviation between repeats. Those that begin with ``group_`` have
        one answer per group, and those with ``within_fold_`` compare only bags of the same fold.

        Under the novel-class protocol each data set also gets a "never rejects" row: the best
        macro-F1 that any of the models reaches by giving every bag its nearest known class.
        """
        return self._table(by_case=False)

    def table(self) -> pl.DataFrame:
        """Like `summary`, with a row for each hidden class or prior before each "(mean)" row."""
        return self._table(by_case=self.protocol.case_title is not None)

    def splits(self) -> pl.DataFrame:
        """One row per data set, method and split, with the parameters that tuning changed."""
        rows = [
            self.place(data)
            | {"method": method, "seed": r.split.seed, self.protocol.case_name: r.split.case}
            | {"n_train": len(r.split.train), "n_test": len(r.split.test)}
            | values
            | {"tuned": json.dumps(r.outcome.tuned) if r.outcome.tuned else None}
            for (data, method), records in self._by_pair.items()
            for r, values in zip(records, self._by_split[data, method], strict=True)
        ]
        return as_frame(rows, last=[*TIMES, "tuned"])

    def figures(self) -> pl.DataFrame:
        """One row for each figure.

        Returns
        -------
        DataFrame
            ``data``, ``method``, ``per`` ("bag", "group" or "within_fold"), ``measure``, ``part``
            (a class, or "" for all), ``value``, the 95% interval from ``low`` to ``high``, and
            ``chance``, which is what answers that ignore the bags would score.
        """
        rows = [
            self.place(data)
            | {"method": method, "per": per, **key._asdict(), **figure._asdict()}
            | {"chance": study.chance.get(key, np.nan)}
            for data, method in self._need_studies()
            for per, study in self.views(data, method).items()
            for key, figure in study.figures.items()
            if np.isfinite(figure.value)
        ]
        return as_frame(rows)

    def predictions(self) -> pl.DataFrame:
        """One row for each time that a method answered for a held-out bag.

        Returns
        -------
        DataFrame
            ``bag``, ``label``, ``prediction`` and the method's scores or probabilities, then any
            ``group``, and ``data``, ``method``, ``seed`` and the fold, hidden class or prior.
        """
        frames = []
        for (data, method), study in self._need_studies().items():
            splits = self.plans[data][1]
            columns = {"bag": self.tested(data).bags.ids[study.positions]}
            columns |= study.scoring.rows(study.truth, study.answers)
            columns |= {} if study.groups is None else {"group": study.groups}
            seeds = np.array([split.seed for split in splits])[study.folds]
            cases = np.array([split.case for split in splits])[study.folds]
            place = self.place(data) | {"method": method, "seed": seeds}
            place[self.protocol.case_name] = cases
            order = np.lexsort((study.positions, seeds if study.strata is None else study.folds))
            frames.append(pl.DataFrame(columns | place)[order])
        return ending_with(pl.concat(frames, how="diagonal_relaxed").fill_nan(None), list(place))

    def confounders(self) -> pl.DataFrame:
        """One row for each fact, such as the site or the bag size, that was tried as a predictor.

        Returns
        -------
        DataFrame
            ``confounder``, its number of ``levels``, whether it ``predicts`` the label, and the
            ``measure`` that it reaches ``alone``, beside ``chance``. Where it predicts, the best
            ``method``'s figures follow, ``within_levels`` and with the ``levels_held_out``. Each
            figure has ``_low`` and ``_high``.
        """
        key, rows = Key(self.protocol.scoring.signal), []
        for data, checks in self.confounder_checks.items():
            for check in checks:
                found = check.confounder
                row = self.place(data) | {"confounder": found.name}
                row |= {"levels": len(np.unique(found.levels)), "predicts": found.predicts}
                row |= {"measure": key.measure, "chance": found.chance}
                row |= with_ends("alone", found.alone) | {"method": check.method}
                for name in ("within_levels", "levels_held_out"):
                    study = getattr(check, name)
                    row |= with_ends(name, study.figures[key] if study else [np.nan] * 3)
                rows.append(row)
        return as_frame(rows)

    def risk_groups(self, times: Sequence[float] | None = None) -> pl.DataFrame:
        """For survival times, one row for each third of the people by their held-out risk.

        A person is a group whose bags share one time, or else a bag.

        Parameters
        ----------
        times : sequence of float, optional
            When to give the share that has had no event. The default is the events' quartiles.

        Returns
        -------
        DataFrame
            ``risk`` ("low", "middle" or "high"), ``people``, ``events``, ``survival_TIME`` with
            ``_low`` and ``_high``, and the ``log_rank_pvalue`` of the thirds together.
        """
        if not isinstance(self.protocol.scoring, SurvivalScoring):
            raise ValueError("Risk groups need an evaluation of survival times.")
        rows = []
        for (data, method), study in self._need_studies().items():
            groups = RiskGroups.of(study)
            usual = usual_times(groups.time[groups.event])
            wanted = usual if times is None else checked_times(times, groups.time.max())
            for name, members in groups.members().items():
                row = self.place(data) | {"method": method, "risk": name}
                row |= {"people": int(members.sum()), "events": int(groups.event[members].sum())}
                for time, figure in zip(wanted, groups.survival(members, wanted), strict=True):
                    row |= with_ends(f"survival_{time:g}", figure)
                rows.append(row | {"log_rank_pvalue": groups.log_rank()})
        return as_frame(rows, last=["log_rank_pvalue"])

    def views(self, data: str, method: str) -> dict[str, Study]:
        """Return a method's study bag by bag and, where they add something, by group and fold."""
        if (data, method) not in self._views:
            study = self.studies[data, method]
            views = {BAG: study} | ({GROUP: study.per_group} if study.per_group else {})
            is_given = not isinstance(self.protocol, CrossValidation)
            if study.strata is None and study.folds.any() and (is_given or folds_differ(study)):
                within = study.within(study.folds)
                gap = _gap(within, study)
                if np.isfinite(gap) and (is_given or gap > _LEAST_MISLEADING_GAP):
                    views[WITHIN_FOLD] = within
            self._views[data, method] = views
        return self._views[data, method]

    def fair_study(self, data: str, method: str) -> Study:
        """Return the study for the headline and the curves: within folds, if pooling misleads.

        Each fold is answered by another model. Where folds differ in their labels, as sites do,
        so do those models' baselines, and a figure that ranks bags across folds is wrong.
        """
        views = self.views(data, method)
        within = views.get(WITHIN_FOLD, views[BAG])
        misleads = _gap(within, views[BAG]) > _LEAST_MISLEADING_GAP and folds_differ(within)
        return within if misleads else views[BAG]

    @cached_property
    def baselines(self) -> dict[str, dict[str, Study]]:
        """By data set and name, the best of each kind of plainer answer that the models give."""
        key = Key(self.protocol.scoring.headline)
        best: dict[str, dict[str, Study]] = {data: {} for data in self.datasets}
        for (data, _), study in self.studies.items():
            for name, answers in study.scoring.baselines(study.answers).items():
                own = replace(study, answers=answers)
                best[data][name] = max(best[data].get(name, own), own, key=lambda s: s.values[key])
        return best

    def scores(self, measure: str | None = None) -> np.ndarray:
        """Return a measure's figures, shape (n_datasets, n_methods), with NaN for failures."""
        name = self._known(measure)
        return np.array([[self._score(d, m, name) for m in self.methods] for d in self.datasets])

    def merits(self, measure: str | None = None) -> np.ndarray:
        """Return `scores` such that higher is better, and data sets can be averaged."""
        name = self._known(measure)
        sign = getattr(self.protocol.scoring.measures.get(name), "sign", 1)
        return sign * self.scores(name) / [[self._unit(data, name)] for data in self.datasets]

    def ranked_methods(self) -> list[str]:
        """List the methods with any result, best first; fewer failures count before a high mean."""
        scores = np.ma.masked_invalid(self.merits(self.measure))
        counts, means = scores.count(axis=0), scores.mean(axis=0).filled(0).round(12)
        return [self.methods[j] for j in np.lexsort((-means, -counts)) if counts[j]]

    def confusion(self, data: str, method: str) -> tuple[np.ndarray, list[str]]:
        """Return counts by true class (rows) and prediction over all splits, and the names."""
        if not self.records_of(data, method):
            return np.zeros((0, 0), int), []
        return self.studies[data, method].confusion()

    def grid_scores(self, data: str, method: str, measure: str | None = None) -> pl.DataFrame:
        """One row per combination of ``grid=``: a column per parameter, then the measure.

        These are test scores. They show how much a parameter matters; ``tune=True`` chooses one.
        """
        column = self._known(measure)
        rows = [
            {key: str(value) for key, value in variant.setting.items()}
            | {column: self._score(data, name, column)}
            for name, variant in self.variants.items()
            if variant.base == method and variant.setting
        ]
        if not rows:
            raise ValueError(f"{method!r} was not run on a grid of parameters.")
        return as_frame(rows)

    def friedman(self, measure: str | None = None, alpha: float = 0.05) -> FriedmanTest:
        """Rank the methods over the data sets. A method that failed ranks last there."""
        scores = self.merits(measure)
        last = np.nanmin(scores, initial=0.0) - 1
        usable = scores[~np.isnan(scores).all(axis=1)]
        return friedman_test(np.nan_to_num(usable, nan=last), self.methods, alpha)

    def compare(self, first: str, second: str, measure: str | None = None) -> pl.DataFrame:
        """Test whether two methods differ, on each data set and then over all of them.

        A data set's row is a paired t test over its splits, corrected for their overlap. With
        under five folds, or one that lacks the measure, it is a permutation test over the groups.
        Under "novel", "pu" and "milble", the t test adds the variance of a paired bootstrap.
        ``low`` and ``high`` bound the ``difference`` at 95%, and ``holm_pvalue`` allows for there
        being several such rows. The "(mean)" row is Wilcoxon's signed-rank test on one figure per
        data set; there, an error in the label's units is first divided by the error of chance.
        """
        name, rows, means = self._known(measure), [], []
        for data in self.datasets:
            pair = np.array([self._score(data, method, name) for method in (first, second)])
            if not np.isnan(pair).any():
                if (asked := (data, (first, second), name)) not in self._comparisons:
                    self._comparisons[asked] = self._compare_on(*asked)
                rows.append(self.place(data) | self._comparisons[asked])
                means.append(pair / self._unit(data, name))
        if not rows:
            raise ValueError(f"{first} and {second} have no data set with results in common.")
        for row, pvalue in zip(rows, holm_correction([r["pvalue"] for r in rows]), strict=True):
            row["holm_pvalue"] = float(pvalue)
        if len(rows) > 1:
            overall = paired_test(*np.transpose(means))
            rows.append({"data": MEAN, "test": "Wilcoxon", **vars(overall)})
        return as_frame(rows)

    @cached_property
    def _by_split(self) -> dict[Pair, list[dict[str, float]]]:
        """Each split's own figures, by column."""
        found = {}
        for pair, study in self.studies.items():
            parts = [part.values for _, part in replace(study, strata=study.folds).parts]
            found[pair] = [
                {key.column: values.get(key, np.nan) for key in study.values} | r.outcome.seconds
                for values, r in zip(parts, self._by_pair[pair], strict=True)
            ]
        return found

    def _compare_on(self, data: str, pair: Pair, column: str) -> Row:
        first, second = (self.studies[data, method] for method in pair)
        key = {key.column: key for key in first.values}.get(column, Key(column))
        by_split = np.array([[own[column] for own in self._by_split[data, m]] for m in pair])
        splits = self.plans[data][1]
        ratio = sum(len(s.test) for s in splits) / sum(len(s.train) for s in splits)
        return paired_difference((first, second), key, by_split, ratio)

    def _judging_measure(self, wanted: str | None) -> str:
        scoring = self.protocol.scoring
        measure = wanted or scoring.deciding_measure([d.labels for d, _ in self.plans.values()])
        for (data, method), study in self.studies.items():
            if measure != scoring.headline and np.isnan(study.values.get(Key(measure), np.nan)):
                self.remarks.append(
                    f"{method} has no {measure} on {data}, so methods are judged by "
                    f"{scoring.headline}."
                )
                return scoring.headline
        return measure

    def _need_studies(self) -> dict[Pair, Study]:
        if not self.studies:
            raise ValueError("There are no held-out answers, because every method failed.")
        return self.studies

    def _known(self, measure: str | None) -> str:
        name = measure or self.protocol.scoring.headline
        columns = dict.fromkeys(key.column for s in self.studies.values() for key in s.values)
        if columns and name not in [*columns, *TIMES]:
            raise ValueError(f"There is no measure {name!r}. Choose from: {', '.join(columns)}.")
        return name

    def _score(self, data: str, method: str, column: str) -> float:
        if not (records := self.records_of(data, method)):
            return np.nan
        if column in TIMES:
            return mean_times(records)[column]
        values = self.studies[data, method].values
        return next((value for key, value in values.items() if key.column == column), np.nan)

    def _unit(self, data: str, column: str) -> float:
        """Return chance's error for a measure in the label's units, and otherwise 1."""
        if not getattr(self.protocol.scoring.measures.get(column), "has_units", False):
            return 1.0
        chances = (s.chance[Key(column)] for (d, _), s in self.studies.items() if d == data)
        return next(chances, 0.0) or 1.0

    def _table(self, by_case: bool) -> pl.DataFrame:
        rows = [row for data in self.datasets for row in self._rows(data, by_case)]
        return as_frame(rows, last=[*TIMES, "status"])

    def _rows(self, data: str, by_case: bool) -> Iterator[Row]:
        splits, baselines = self.plans[data][1], self.baselines[data]
        seeds, cases = np.array([s.seed for s in splits]), np.array([s.case for s in splits])
        for method in [*self.methods, *baselines]:
            start, records = (
                self.place(data) | {"method": method},
                self._by_pair.get((data, method)),
            )
            mean = {self.protocol.case_name: MEAN} if by_case else {}
            if records is None and method not in baselines:
                error = self.failures.get((data, method), "the fit that it needs failed")
                unknown = {self.protocol.scoring.headline: np.nan}
                yield start | mean | unknown | {"status": f"failed: {error}"}
                continue
            views = self.views(data, method) if records else {BAG: baselines[method]}
            for case in dict.fromkeys(cases.tolist() if by_case else []):
                study = views[BAG][cases[views[BAG].folds] == case]
                times = mean_times([r for r in records or [] if r.split.case == case])
                place = {self.protocol.case_name: case}
                yield start | place | figure_cells({BAG: study}, seeds) | times | {"status": "ok"}
            times = mean_times(records or [])
            yield start | mean | figure_cells(views, seeds) | times | {"status": "ok"}


def _gap(first: Study, second: Study) -> float:
    key = Key(first.scoring.signal)
    return abs(first.values[key] - second.values[key])
