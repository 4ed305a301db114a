"""What `explain_cohort` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Columns, Floats, Positions
from bagwise.bags import Bags
from bagwise.cohort.plane import Plane
from bagwise.cohort.population import Population
from bagwise.evaluation.confounders import Confounder
from bagwise.evaluation.study import Study


@dataclass(frozen=True, eq=False)
class Check:
    """A possible confounder and, if it predicts the label, what is left when it is allowed for.

    Attributes
    ----------
    confounder : Confounder
    within_levels, levels_held_out : Study or None
        The model's answers when only bags of one level are compared, and on unseen levels.
    pvalue : float
        Of a signal, when labels are shuffled only within its levels. NaN if it was not tested.
    population_pvalues : list of float
        Likewise, for each population; empty if the levels leave too little to shuffle.
    is_allowed_for : bool
        Whether the main p-values already allow for it, as they do for the site and covariates.
    """

    confounder: Confounder
    within_levels: Study | None = None
    levels_held_out: Study | None = None
    pvalue: float = np.nan
    population_pvalues: list[float] = field(default_factory=list)
    is_allowed_for: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Whether a cohort's instances follow its labels, which ones do, and which labels to check.

    Printing it gives the findings in words.

    Attributes
    ----------
    pvalue : float
        How often shuffled labels show as much signal as the true ones.
    populations : list of Population
        The significant ones, best first. If there is none, the one that came nearest.
    doubtful_labels : ndarray of int
        The positions of all labelled bags, from the one whose label held-out models contradict
        most firmly.
    bags : Bags
        Those that have a label. The arrays below have an entry for each.
    labels, positions : ndarray
        Their labels, and where they were among the bags given.
    membership : list of ndarray of int
        Each instance's significant population, or 0 for none. `add_to_obs` takes it.
    doubts : ndarray of float
        For classes, the probability of the likeliest other class less that of the label. For
        amounts, the error as a multiple of the expected one. For survival, the deviance residual.
    study : Study
        The held-out answers, with their ``figures``.
    confounders : list of Check
        The site, each covariate and column, and the bag size; strongest first.
    lowest_pvalue : float
        The least that so many bags, groups and permutations allow.
    task : {"closed", "regression", "survival"}
    classes : dict of label to ndarray of bool
        The bags behind each entry of a population's ``share_by_class``.
    rare_classes : list of label
        The classes of one or two bags or groups, for which no population was sought.
    plane : Plane
        A sample of the instances, with ``coordinates`` to draw them by.
    n_permutations, n_candidates, n_bags_tested : int
    """

    pvalue: float
    populations: list[Population]
    bags: Bags
    labels: NDArray[Any]
    positions: Positions
    membership: list[Codes]
    doubts: Floats
    study: Study
    confounders: list[Check]
    lowest_pvalue: float
    task: str
    classes: dict[Any, NDArray[np.bool_]]
    rare_classes: list[Any]
    plane: Plane
    n_permutations: int
    n_candidates: int
    n_bags_tested: int

    @property
    def doubtful_labels(self) -> Positions:
        """The positions of the labelled bags, worst first."""
        return self.positions[np.argsort(-self.doubts, kind="stable")]

    @property
    def significant(self) -> list[Population]:
        """The populations whose p-value is at most 0.05."""
        return [each for each in self.populations if each.is_significant]

    def population_table(self) -> Columns:
        """Return a row for each population.

        Returns
        -------
        dict of str to ndarray
        """
        found = self.populations
        columns: dict[str, list[Any]] = {
            "population": [each.number for each in found],
            "more_common_in": [str(each.outcome) for each in found],
            "pvalue": [each.pvalue for each in found],
        }
        for check in self.confounders:
            if check.population_pvalues:
                name = check.confounder.level_name.removeprefix("value of ").replace("'", "")
                columns[f"pvalue_within_{name.replace(' ', '_')}"] = check.population_pvalues
        columns |= {
            "instances": [each.n_instances for each in found],
            "features": [each.describe_features(5) for each in found],
        }
        if any(each.matches for each in found):
            columns["matches"] = [
                "; ".join(f"{m.column} = {m.value} ({m.purity:.0%})" for m in each.matches)
                for each in found
            ]
        for name in self.classes:
            key = name if self.task == "closed" else name.removeprefix("the ").replace(" ", "_")
            columns[f"share_{key}"] = [round(each.share_by_class[name], 6) for each in found]
        return {name: np.array(cells) for name, cells in columns.items()}

    def bag_table(self) -> Columns:
        """Return a row for each bag, most doubtful first, with each population's share of it.

        Returns
        -------
        dict of str to ndarray
        """
        fields = self.labels.dtype.names
        truth = {name: self.labels[name] for name in fields} if fields else {"given": self.labels}
        columns = {"bag": self.bags.ids} | truth
        columns["held_out_risk" if fields else "held_out"] = self.study.answers["prediction"]
        columns["doubt"] = self.doubts
        columns |= {f"population_{each.number}": each.shares for each in self.significant}
        order = np.argsort(-self.doubts, kind="stable")
        return {name: cells[order] for name, cells in columns.items()}

    def instance_table(self) -> Columns:
        """Return a row for each instance: its bag, where it came from, and its population or 0.

        Returns
        -------
        dict of str to ndarray
        """
        owners = self.bags.bag_index
        places = np.arange(len(owners)) - self.bags.offsets[owners]
        columns = {"bag": self.bags.ids[owners], "instance": places} | self.bags.origins
        return columns | {"population": np.concatenate(self.membership)}

    def __repr__(self) -> str:
        from bagwise.evaluation.explanation_findings import summary

        return summary(self)
