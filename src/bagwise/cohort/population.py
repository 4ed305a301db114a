"""A population, as the user gets it."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bagwise._arrays.types import Floats, Mask
from bagwise.bags import Bags
from bagwise.cohort.portrait import Match
from bagwise.cohort.search import Finding
from bagwise.cohort.significance import LEVEL


@dataclass(frozen=True, eq=False)
class Population:
    """A set of similar instances, such as a cell type, whose share of a bag follows the label.

    Attributes
    ----------
    number : int
        Its rank from 1, which is its value in `Explanation.membership`.
    outcome : label or str
        Where it is more common: a class; "high values" or "low values"; "high risk" or "low risk".
    pvalue : float
        How often the same search finds a population as strong when the labels are shuffled. It is
        thus already corrected for the many populations that were tried.
    features : list of str
        The names of all features, those that best set the population apart first. Features without
        names are called by their position from 0.
    effects : ndarray of shape (n_features,)
        For each of `features`, from -1 to 1. At 1 it is always higher in the population than in
        other instances, at -1 always lower, and at 0 there is no difference.
    n_instances : int
        How many instances belong to it, in all bags together.
    shares : ndarray of shape (n_bags,)
        The share of each bag's instances that belong to it.
    share_by_class : dict of label to float
        The mean of `shares` in each class. For numeric labels it is by their thirds, and for
        survival by early, late and censored times.
    matches : list of Match
        Values of the instances' annotations, such as cell types, that it has unusually often. Each
        has a ``column``, a ``value``, a ``purity`` (the share of the population with that value)
        and a ``coverage`` (the share of the instances with that value that are in the population).
    examples : list of (str, int)
        Typical members, each as its bag's id and its place in the bag.
    z_scores : ndarray of shape (2, n_features)
        Its mean, and that of similar instances in bags of other outcomes, in standard deviations
        from the mean of all instances. The features are in the bags' order.
    """

    number: int
    outcome: Any
    pvalue: float
    n_instances: int
    features: list[str] = field(repr=False)
    effects: Floats = field(repr=False)
    shares: Floats = field(repr=False)
    share_by_class: dict[Any, float] = field(repr=False)
    matches: list[Match] = field(repr=False)
    examples: list[tuple[str, int]] = field(repr=False)
    z_scores: Floats = field(repr=False)

    @classmethod
    def of(cls, finding: Finding, bags: Bags, classes: dict[Any, Mask], **rest: Any) -> Self:
        """Describe a finding. `rest` holds the fields that its members do not decide."""
        portrait, order = finding.portrait, finding.portrait.feature_order
        names = bags.feature_names or range(bags.n_features)
        shares = np.bincount(bags.bag_index, finding.members) / bags.sizes
        return cls(
            n_instances=int(finding.members.sum()),
            features=[str(names[column]) for column in order],
            effects=portrait.effects[order],
            shares=shares,
            share_by_class={name: float(shares[own].mean()) for name, own in classes.items()},
            examples=portrait.examples(bags),
            z_scores=portrait.z_scores,
            **rest,
        )

    @property
    def is_significant(self) -> bool:
        """Whether the p-value is at most 0.05."""
        return self.pvalue <= LEVEL

    def describe_features(self, most: int = 3) -> str:
        """Name the features that are at least half as strong as the first, as "CD38 high"."""
        pairs = zip(self.features[:most], self.effects, strict=False)
        return ", ".join(
            f"{'feature ' if name.isdecimal() else ''}{name} {'high' if effect > 0 else 'low'}"
            for name, effect in pairs
            if abs(effect) >= abs(self.effects[0]) / 2
        )
