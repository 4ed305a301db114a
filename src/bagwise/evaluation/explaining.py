"""Say whether a cohort has a signal, which instances carry it, and whether to believe it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

from bagwise._arrays.covariates import in_one_spelling
from bagwise._arrays.labels import is_missing
from bagwise._arrays.targets import as_targets, has_target
from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.messages import BagwiseWarning
from bagwise._runtime.threads import sharing_cores
from bagwise.bags import Bags, as_bags
from bagwise.cohort.held_out_model import HeldOutModel
from bagwise.cohort.plane import Plane
from bagwise.cohort.population import Population
from bagwise.cohort.portrait import find_matches
from bagwise.cohort.search import Search
from bagwise.cohort.significance import LEVEL, Design
from bagwise.evaluation.confounders import (
    Confounder,
    ConfounderWarning,
    facts_about,
    find_confounders,
    level_folds,
)
from bagwise.evaluation.explanation import Check, Explanation
from bagwise.evaluation.explanation_findings import ShortageWarning, cautions, shortage
from bagwise.evaluation.study import Study
from bagwise.parameters import COUNT
from bagwise.reading.targets import kind_of_labels
from bagwise.tasks import TASKS
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.scoring.base import Key, Scoring
from bagwise.tasks.task import Task

_TASKS = {"classification": "closed", "regression": "regression", "survival": "survival"}
_SIDES = {"regression": ["high values", "low values"], "survival": ["high risk", "low risk"]}
_FEWEST_PERMUTATIONS = 99
_MOST_REFITTED = 3
_FEWEST_FAMILIES_OF_A_CLASS = 3


def explain_cohort(
    bags: Any,
    y: Any,
    *,
    task: str | None = None,
    groups: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    annotations: Mapping[str, ArrayLike] | None = None,
    max_populations: int = 10,
    n_permutations: int = 999,
    check_confounders: bool = True,
    random_state: int = 0,
) -> Explanation:
    """Test whether bags follow their labels, and find the instances and features that do.

    The p-values keep groups together, compare only bags of one site, and allow for the covariates.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays, or 3-D array
        The cohort's samples, such as donors, each with a row for each instance, such as a cell.
    y : array of shape (n_bags,)
        Classes, amounts, or events and times as for `BagSurvival`. Bags without one are left out.
    task : {"classification", "regression", "survival"}, optional
        By default it is judged from `y`.
    groups : array of shape (n_bags,), default=bags.groups
        Each bag's patient. Give it if one has several bags, or the p-values will be too small.
    columns : data frame, or mapping of str to array of shape (n_bags,), optional
        Other facts about each bag, such as its batch, to check as confounders.
    annotations : data frame, or mapping of str to array of shape (n_instances,), optional
        Facts about each instance, such as its cell type, to match the populations with. They play
        no part in finding them. An array for each bag will also do.
    max_populations : int, default=10
        The most populations, or sets of similar instances, to report. Raise it if all of them are
        significant.
    n_permutations : int, default=999
        How often the labels are shuffled to see what chance finds. No p-value can be below
        ``1 / (1 + n_permutations)``, so raise it to show smaller ones.
    check_confounders : bool, default=True
        Test whether the site, a covariate, one of `columns` or the bag size predicts the label by
        itself. If one does, a warning says so, and the model is fitted up to five more times.
    random_state : int, default=0
        The seed of the shuffles and the search. A sound finding survives a change of it.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import numpy as np
    >>> from bagwise import Bags, explain_cohort
    >>> cells = np.random.default_rng(0).normal(size=(20, 50, 3))
    >>> cells[:10, :5, 2] += 4
    >>> bags = Bags(cells, feature_names=["CD3", "CD4", "CD38"])
    >>> best = explain_cohort(bags, ["ill"] * 10 + ["well"] * 10).populations[0]
    >>> best.outcome, best.features[0], best.is_significant
    ('ill', 'CD38', True)
    """
    if not COUNT.accepts(max_populations):
        raise ValueError(f"`max_populations` must be {COUNT.wording}, not {max_populations!r}.")
    if not COUNT.accepts(n_permutations) or n_permutations < _FEWEST_PERMUTATIONS:
        raise ValueError(f"`n_permutations` must be a whole number from {_FEWEST_PERMUTATIONS}.")
    given = as_bags(bags)
    data = Dataset("The cohort", given, y, groups=groups, columns=_by_name(columns))
    is_labelled = has_target(as_targets(y, given.ids, {})[0])
    notes = _annotations(_by_name(annotations), given, is_labelled)
    kind = _task(task, data.labels)
    data = data.with_targets(kind.checked(data.labels, data.bags))
    with sharing_cores():
        analysis = _Analysis(data, kind, n_permutations, max_populations, random_state)
        checks = analysis.confounders() if check_confounders else []
        found = analysis.explanation(checks, notes, np.flatnonzero(is_labelled))
    if found.lowest_pvalue > LEVEL:
        warnings.warn(shortage(found), ShortageWarning, stacklevel=2)
    for caution in cautions(found):
        warnings.warn(caution, ConfounderWarning, stacklevel=2)
    return found


class _Analysis:
    """One fit of the default model, and one search, of bags that all have a label."""

    def __init__(
        self, data: Dataset, task: Task, n_permutations: int, most: int, seed: int
    ) -> None:
        self.data, self.task, self.n_permutations, self.seed = data, task, n_permutations, seed
        self.rng, self.strata = np.random.default_rng(seed), _codes(task.strata(data.labels))
        self.scoring = task.scoring.fitted_to(data.labels)
        self.outcomes, self.design = _design(data, task, self.scoring)
        self.model = HeldOutModel.fit(data.bags, data.labels, task.name, seed)
        self.search = Search(data.bags, self.model.evidence, self.strata, self.rng)
        self.tested = self.search.test(self.design, n_permutations)
        has_outcome = self.design.targets > self.design.targets.mean(axis=0)
        self.findings = self.search.choose(self.tested, has_outcome, most)
        # Held-out answers share their training bags, as those of folds do.
        self.study = self._study(self.model.predictions, folds=data.families)

    def confounders(self) -> list[Check]:
        data = self.data
        facts = facts_about(data.bags, data.columns)
        found = find_confounders(
            self.scoring, data.labels, self.strata, data.families, facts, self.seed
        )
        return [
            self._check(each, rank < _MOST_REFITTED) if each.predicts else Check(each)
            for rank, each in enumerate(found)
        ]

    def explanation(self, checks: list[Check], notes: Columns, positions: Positions) -> Explanation:
        bags, classes = self.data.bags, _classes(self.data.labels, self.task)
        membership = np.zeros(bags.n_instances, np.int64)
        for number, finding in enumerate(self.findings, 1):
            membership[finding.members] = number
        matches = find_matches(membership, len(self.findings), notes)
        populations = [
            Population.of(
                finding,
                bags,
                classes,
                number=at + 1,
                outcome=self.outcomes[finding.outcome],
                pvalue=self.tested.pvalue_of(finding),
                matches=matches[at],
            )
            for at, finding in enumerate(self.findings)
        ]
        n_significant = sum(each.is_significant for each in populations)
        membership[membership > n_significant] = 0
        portraits = [finding.portrait for finding in self.findings[:n_significant]]
        return Explanation(
            pvalue=self.tested.pvalue,
            populations=populations,
            bags=bags,
            labels=self.data.labels,
            positions=positions,
            membership=bags.split(membership),
            doubts=self.model.doubts,
            study=self.study,
            confounders=checks,
            lowest_pvalue=self.tested.lowest_pvalue,
            task=self.task.name,
            classes=classes,
            rare_classes=_rare_classes(self.data) if self.task.name == "closed" else [],
            plane=Plane.of(self.search.pilot, membership, portraits, self.rng),
            n_permutations=self.n_permutations,
            n_candidates=len(self.search.candidates),
            n_bags_tested=len(self.search.tested_bags),
        )

    def _check(self, fact: Confounder, may_refit: bool) -> Check:
        within = self.study.within(fact.levels)
        is_separable = np.isfinite(within.values[Key(self.scoring.signal)])
        held_out = self._levels_held_out(fact.levels) if may_refit and is_separable else None
        if fact.name in facts_about(self.data.bags, {}).keys() - {"the bag size"}:
            return Check(fact, within, held_out, is_allowed_for=True)
        tested = self.search.test(self.design.within(fact.levels), self.n_permutations)
        pvalues = [tested.pvalue_of(finding) for finding in self.findings]
        # Where the levels all but fix the label, the populations cannot be tested within them.
        can_test = tested.lowest_pvalue <= LEVEL
        return Check(fact, within, held_out, tested.pvalue, pvalues if can_test else [])

    def _levels_held_out(self, levels: Codes) -> Study | None:
        """Return the answers for levels that the model has not seen, if it can be fitted so."""
        bags, labels = self.data.bags.replace(covariates=None), self.data.labels
        predictions, folds = np.zeros_like(self.model.predictions), np.zeros(len(bags), np.int64)
        splits = level_folds(levels, self.strata, self.data.families, self.seed)
        for fold, (train, test) in enumerate(splits):
            model = self.task.make().set_params(random_state=self.seed)
            folds[test] = fold
            # The model would warn that other levels look unfamiliar, which is the point here.
            with warnings.catch_warnings(action="ignore", category=BagwiseWarning):
                try:
                    model.fit(bags[train], labels[train])
                except ValueError:  # the other levels have one class, or one group
                    return None
                if self.task.name == "closed":
                    known = np.searchsorted(self.outcomes, model.classes_)
                    predictions[np.ix_(test, known)] = model.predict_proba(bags[test])
                else:
                    predictions[test, 0] = model.predict(bags[test])
        study = self._study(predictions, folds)
        within = study.within(folds)  # the folds differ in their labels, as the levels do
        return within if np.isfinite(within.values[Key(self.scoring.signal)]) else study

    def _study(self, predictions: Floats, folds: Codes) -> Study:
        data = self.data
        if self.task.name == "closed":  # the scoring orders the classes as text
            predictions = predictions[:, np.argsort(np.array(self.outcomes).astype(str))]
        answers, rows = self.scoring.answers_from(predictions), np.arange(len(data.bags))
        return Study(
            self.scoring, data.labels, answers, rows, data.families, None, folds, self.seed
        )


def _task(name: str | None, labels: NDArray[Any]) -> Task:
    if labels.ndim > 1:
        raise ValueError(
            "Each bag has several labels, but one is explained at a time. Give that one alone, as "
            "one column of y or as the only `label_column`."
        )
    name = name or ("survival" if labels.dtype.names else kind_of_labels(labels))
    if name is None:
        raise ValueError(
            "These whole numbers could be classes or amounts. Set `task` to classification or to "
            "regression."
        )
    if name not in _TASKS:
        raise ValueError(f"`task` must be one of {', '.join(_TASKS)}, not {name!r}.")
    return TASKS[_TASKS[name]]


def _design(data: Dataset, task: Task, scoring: Scoring) -> tuple[list[Any], Design]:
    """Return the outcomes that a population may go with, and the design that tests them."""
    if task.name == "closed":
        classes = np.unique(data.labels)
        if len(classes) < 2:
            raise ValueError(
                f"All bags have the label {classes.item()!r}, so none can be compared."
            )
        outcomes, targets = classes.tolist(), 1.0 * (data.labels[:, None] == classes)
        targets[:, np.isin(classes, _rare_classes(data))] = 0
    else:
        # Amounts go by rank, so that a few extreme ones cannot decide. Survival goes by the scores
        # of the log-rank test.
        scores = scoring.as_matrix(data.labels)
        scores = rankdata(scores, axis=0) if task.name == "regression" else scores
        outcomes, targets = _SIDES[task.name], np.c_[scores, -scores]
    if not data.families.any():
        raise ValueError(
            "The bags are all identical or all of one group, so none can be held out. Give bags of "
            "more groups; or, for findings about this group alone, leave the groups out."
        )
    covariates = list(in_one_spelling(data.bags.covariates).values())
    amounts = np.reshape([c for c in covariates if c.dtype.kind == "f"], (-1, len(targets))).T
    design = Design(targets, data.families, np.zeros(len(targets), np.int64), amounts)
    for levels in [data.bags.sites, *covariates]:
        # A number with two values, such as a batch of 1 or 2, can be matched exactly.
        if levels is not None and (levels.dtype.kind != "f" or len(np.unique(levels)) == 2):
            design = design.within(_codes(levels))
    return outcomes, design


def _rare_classes(data: Dataset) -> list[Any]:
    """List the classes with too few bags or groups to search, if two others have enough.

    Some candidate is confined to almost any one or two bags, so under shuffled labels such a class
    would outdo the true populations of all the others.
    """
    classes, codes = np.unique(data.labels, return_inverse=True)
    n_families = np.bincount(np.unique(np.c_[codes, data.families], axis=0)[:, 0])
    is_rare = n_families < _FEWEST_FAMILIES_OF_A_CLASS
    return list(classes[is_rare].tolist()) if np.sum(~is_rare) >= 2 else []


def _classes(labels: NDArray[Any], task: Task) -> dict[Any, Mask]:
    """Mark the sets of bags in which shares are summed up."""
    if task.name == "closed":
        return {name: labels == name for name in np.unique(labels).tolist()}
    if task.name == "survival":
        event = labels["event"]
        is_early = event & (labels["time"] <= np.median(labels["time"][event]))
        sets = {"early events": is_early, "late events": event & ~is_early, "censored": ~event}
    else:
        # Equal amounts stay together, so there may be only two sets.
        thirds = _codes(3 * (rankdata(labels) - 0.5) // len(labels))
        names = ["the lower values", "the higher values"]
        if thirds.max() == 2:
            names = ["the lowest third", "the middle third", "the highest third"]
        sets = {name: thirds == third for third, name in enumerate(names)}
    return {name: members for name, members in sets.items() if members.any()}


def _annotations(given: Mapping[str, Any], bags: Bags, is_labelled: Mask) -> Columns:
    """Return each annotation as text, for the instances of the labelled bags."""
    notes = {}
    for name, values in given.items():
        by_bag = np.ndim(next(iter(values), 0)) == 1
        if by_bag and list(map(len, values)) != bags.sizes.tolist():
            raise ValueError(
                f"The annotation {name!r} is given by bag, so it needs an array for each of the "
                f"{len(bags):,} bags, with one entry for each instance of that bag."
            )
        cells = np.concatenate(list(values)) if by_bag else np.asarray(values)
        if cells.shape != (bags.n_instances,):
            raise ValueError(
                f"The annotation {name!r} needs one entry for each of {bags.n_instances:,} "
                f"instances, but has shape {cells.shape}."
            )
        texts = np.where(is_missing(cells), "", cells.astype(str))
        notes[name] = texts[is_labelled[bags.bag_index]]
    return notes


def _by_name(table: Any) -> dict[str, Any]:
    """Return the columns of a mapping or a data frame."""
    names = () if table is None else getattr(table, "columns", table)
    return {str(name): table[name] for name in names}


def _codes(values: NDArray[Any]) -> Codes:
    return np.unique(values, return_inverse=True)[1]
