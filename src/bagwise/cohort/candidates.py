"""The sets of instances that might be populations.

A *cluster* is a union of small clusters of similar instances: a changed share shows in those. A
*state* is the part of a broad kind of instance that is high or low in one feature: a change within
a cell type shows in those. Both are drawn up without the labels. An *evidence* candidate is the
part of a kind that held-out models find the strongest evidence, which many features may decide.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.survey import WIDEST_UNPROJECTED
from bagwise.embedding.projection import Projection
from bagwise.embedding.scaling import Scaler
from bagwise.solvers.kmeans import kmeans

_MOST_CLUSTERS, _INSTANCES_PER_CLUSTER = 256, 24
_NEIGHBOURHOODS = (2, 4, 8, 16, 32, 64)  # in clusters
_LARGEST_SHARE = 0.6
_N_KINDS = 15
_QUANTILES = np.array([0.02, 0.1, 0.5, 0.8, 0.9, 0.95, 0.98, 0.995])
_SIDES = np.where(_QUANTILES < 0.5, -1, 1)
_PILOT_ROWS, _PILOT_VALUES = 2**15, 2**25
_STATE_VALUES, _STATE_SHARES, _FEWEST_STATE_FEATURES = 2**26, 2**24, 64


@dataclass(frozen=True)
class Pilot:
    """A random sample of the instances, and the space in which instances are compared."""

    rows: Positions
    instances: Floats
    embed: Callable[[Floats], Floats]
    points: Floats

    @classmethod
    def draw(cls, bags: Bags, rng: np.random.Generator) -> Self:
        """Scale the features as the default estimators do, and project very many to fewer."""
        size = min(_PILOT_ROWS, _PILOT_VALUES // bags.n_features, bags.n_instances)
        rows = np.sort(rng.choice(bags.n_instances, size, replace=False))
        instances = bags.take_instances(rows)
        embed: Callable[[Floats], Floats]
        if bags.n_features <= WIDEST_UNPROJECTED:
            embed = Scaler.fit_blend(instances).transform_instances
        else:
            embed = partial(_on_axes, Projection.fit(instances, instances[:2], rng))
        return cls(rows, instances, embed, embed(instances))


@dataclass(frozen=True)
class Instances:
    """Each instance's bag, its small cluster, and its values: features, and then evidence."""

    owners: Codes
    clusters: Codes
    values: Floats

    def __getitem__(self, rows: Mask | Positions) -> Self:
        return type(self)(self.owners[rows], self.clusters[rows], self.values[rows])


@dataclass(frozen=True)
class Counts:
    """For each bag and candidate, its members, and the instances of which they are a share.

    Those are the whole bag for a cluster, and otherwise the kind, so that a state's share does not
    vary with how common its kind is.
    """

    members: Floats
    totals: Floats

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.members - other.members, self.totals - other.totals)

    def __getitem__(self, candidates: Mask | Positions) -> Self:
        return type(self)(self.members[:, candidates], self.totals[:, candidates])

    def root_shares(self) -> Floats:
        """Return the root of each share, less what the usual share gives in so many instances.

        Roots keep a few bags with a large share from deciding alone. The root of a rare share is
        on average higher among more instances, which must not pass for a difference.
        """
        usual = self.members.sum(axis=0) / np.maximum(self.totals.sum(axis=0), 1)
        return (np.sqrt(self.members) - mean_root(usual * self.totals)) / np.sqrt(self.totals + 1)


@dataclass(frozen=True)
class Candidates:
    """They are numbered: the clusters, and then the others by kind, quantile and column of values.

    Attributes
    ----------
    instances : Instances
    unions, kinds : ndarray of bool of shape (n, n_small_clusters)
        The small clusters in each cluster candidate, and in each broad kind.
    thresholds : ndarray of shape (n_kinds, n_quantiles, n_values)
    n_features : int
        How many of the values are features: all that there are, or the most variable of very many.
    """

    instances: Instances
    unions: Mask
    kinds: Mask
    thresholds: Floats
    n_features: int

    @classmethod
    def fit(
        cls, bags: Bags, pilot: Pilot, evidence: Floats, n_tested: int, rng: np.random.Generator
    ) -> Self:
        """Cluster the pilot, join the clusters in a tree, and place every instance in one pass."""
        n_clusters = np.clip(len(pilot.rows) // _INSTANCES_PER_CLUSTER, 8, _MOST_CLUSTERS)
        centres, clusters = kmeans(pilot.points, n_clusters, rng)
        branches = _branches(centres)
        ranks = cdist(centres, centres).argsort(axis=1).argsort(axis=1)
        unions = np.unique(np.vstack([branches, *(ranks < n for n in _NEIGHBOURHOODS)]), axis=0)
        unions = unions[unions @ np.bincount(clusters) <= _LARGEST_SHARE * len(clusters)]
        kinds = branches[-_N_KINDS:]

        n_shares = len(kinds) * len(_QUANTILES) * n_tested
        affordable = min(_STATE_VALUES // bags.n_instances, _STATE_SHARES // n_shares)
        by_variance = np.argsort(-pilot.instances.var(axis=0, dtype=np.float64), kind="stable")
        features = np.sort(by_variance[: max(affordable, _FEWEST_STATE_FEATURES)])
        place = partial(_place, embed=pilot.embed, centres=centres, features=features)
        nearest, values = map(np.concatenate, zip(*map_blocks(place, bags), strict=True))
        instances = Instances(bags.bag_index, nearest, np.hstack([values, evidence]))
        thresholds = [
            np.quantile(instances.values[pilot.rows[kind[clusters]]], _QUANTILES, 0, method="lower")
            for kind in kinds
        ]
        return cls(instances, unions, kinds, np.array(thresholds), len(features))

    def __len__(self) -> int:
        return len(self.unions) + self.thresholds.size

    @property
    def is_evidence(self) -> Mask:
        """Which candidates depend on labels, though on none of the bag's own family."""
        columns = np.indices(self.thresholds.shape)[2].ravel()
        return np.append(np.zeros(len(self.unions), bool), columns >= self.n_features)

    def members(self, number: int) -> Mask:
        """Return a mask of the instances of one candidate."""
        if number < len(self.unions):
            return np.asarray(self.unions[number][self.instances.clusters])
        place = np.unravel_index(number - len(self.unions), self.thresholds.shape)
        kind, quantile, column = map(int, place)
        values = self.instances.values[:, column]
        is_beyond = _is_beyond(values, self.thresholds[kind, quantile, column], _SIDES[quantile])
        return np.asarray(self.kinds[kind][self.instances.clusters] & is_beyond)

    def count(self, rows: Mask, bags: Positions) -> Counts:
        """Count the instances in the mask `rows` for each of `bags`, which are sorted positions."""
        chosen = self.instances[rows & np.isin(self.instances.owners, bags)]
        owners, n_clusters = bags.searchsorted(chosen.owners), self.kinds.shape[1]
        cells = np.bincount(owners * n_clusters + chosen.clusters, minlength=len(bags) * n_clusters)
        in_clusters = cells.reshape(len(bags), -1).astype(np.float32)
        members = [in_clusters @ self.unions.T]
        for kind, thresholds in zip(self.kinds, self.thresholds, strict=True):
            own = np.flatnonzero(kind[chosen.clusters])
            entries = np.ones(len(own), np.float32), owners[own], np.arange(len(own) + 1)
            by_bag, values = sparse.csc_array(entries, (len(bags), len(own))), chosen.values[own]
            pairs = zip(thresholds, _SIDES, strict=True)
            members += [by_bag @ _is_beyond(values, *pair) for pair in pairs]
        totals = np.c_[in_clusters.sum(axis=1), in_clusters @ self.kinds.T]
        repeats = [len(self.unions)] + [self.thresholds[0].size] * len(self.kinds)
        return Counts(np.hstack(members), np.repeat(totals, repeats, axis=1))


def mean_root(means: Floats) -> Floats:
    """Return the expected square root of Poisson counts that have these means, to within 1%."""
    return means / np.sqrt(means + 0.25 + 0.75 * np.exp(-0.55 * means))


def _is_beyond(values: Floats, threshold: Floats, side: int) -> Mask:
    return values > threshold if side > 0 else values < threshold


def _place(
    block: Bags, embed: Callable[[Floats], Floats], centres: Floats, features: Positions
) -> tuple[Codes, Floats]:
    points, halves = embed(block.instances), np.vecdot(centres, centres) / 2
    nearest = [(points[run] @ centres.T - halves).argmax(axis=1) for run in row_runs(len(points))]
    return np.concatenate(nearest), block.instances[:, features]


def _on_axes(projection: Projection, instances: Floats) -> Floats:
    return projection.transform_bags(Bags([instances])).instances[:, : projection.n_axes]


def _branches(centres: Floats) -> Mask:
    """Return a mask of the clusters under each node of Ward's tree, from the leaves to the root."""
    nodes = list(np.eye(len(centres), dtype=bool))
    for left, right in linkage(centres, "ward")[:, :2].astype(int) if len(centres) > 1 else ():
        nodes.append(nodes[left] | nodes[right])
    return np.array(nodes)
