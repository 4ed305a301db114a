"""What a set of instances is like: its features, its typical members, and matching columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.cohort.candidates import Pilot
from bagwise.solvers.kmeans import kmeans

_SAMPLED_MEMBERS, _SAMPLED_OTHERS = 512, 1024
_N_EXAMPLES = 5
_LEAST_WEIGHT_OF_THE_TYPE = 0.15
_CLEAR_GAP = 4.5  # in deviations; halving a normal sample gives 2.7, and a uniform one 3.5
_SMALLEST_HALF = 0.2
_MATCHING_SHARE, _MATCHING_ENRICHMENT = 0.25, 1.5


class Match(NamedTuple):
    """A value of a column, such as a cell type, that a population has unusually often.

    `purity` is the share of the population that has the value, and `coverage` the share of the
    instances with the value that are in the population.
    """

    column: str
    value: str
    purity: float
    coverage: float


@dataclass(frozen=True)
class Portrait:
    """A sample of the members, set against other instances.

    Attributes
    ----------
    rows : ndarray of int
        Of the sampled members, among all instances.
    points : ndarray
        Those members, in the pilot's space.
    look_alikes : ndarray of int
        For each, the row of the nearest instance that is no member, in a bag of another outcome.
    effects : ndarray of shape (n_features,)
        From -1 to 1: the rank-biserial correlation against the look-alikes, which shows the marker
        of a changed state; or against all other instances, which shows the markers of a type.
    z_scores : ndarray of shape (2, n_features)
        The members' mean and the look-alikes', in deviations from the mean of all instances.
    """

    rows: Positions
    points: Floats
    look_alikes: Positions
    effects: Floats
    z_scores: Floats

    @classmethod
    def of(
        cls, members: Mask, is_control: Mask, bags: Bags, pilot: Pilot, rng: np.random.Generator
    ) -> Self:
        """Describe the instances in `members`. `is_control` selects the bags of another outcome."""
        rows = np.sort(rng.permutation(np.flatnonzero(members))[:_SAMPLED_MEMBERS])
        own = bags.take_instances(rows)
        points, others = pilot.embed(own), np.flatnonzero(~members[pilot.rows])
        owners, rivals = bags.bag_index[pilot.rows[others]], pilot.points[others]
        nearness = points @ rivals.T - np.vecdot(rivals, rivals) / 2
        nearness[bags.bag_index[rows, None] == owners] = -np.inf
        neighbours = owners[nearness.argmax(axis=1)]
        nearest = others[np.where(is_control[owners], nearness, -np.inf).argmax(axis=1)]
        anyone = rng.permutation(others)[:_SAMPLED_OTHERS]
        near, overall = (_rank_biserial(own, pilot.instances[each]) for each in (nearest, anyone))
        sources = bags.bag_index[rows], neighbours, owners
        shares = (float(np.mean(~is_control[each])) for each in sources)
        weight = _weight_of_the_type(near, *shares)
        effects = (1 - weight) * near + weight * overall
        mean, deviation = (f(pilot.instances, axis=0, dtype=np.float64) for f in (np.mean, np.std))
        means = [each.mean(axis=0, dtype=np.float64) for each in (own, pilot.instances[nearest])]
        z_scores = (np.array(means) - mean) / np.where(deviation, deviation, 1)
        return cls(rows, points, pilot.rows[nearest], effects, z_scores)

    @property
    def feature_order(self) -> Positions:
        """The features, strongest first."""
        return np.lexsort((-np.abs(self.z_scores[0]), -np.abs(self.effects).round(2)))

    @property
    def marker(self) -> tuple[int, bool]:
        """The strongest feature, and whether it is raised."""
        feature = int(self.feature_order[0])
        return feature, bool(self.effects[feature] > 0)

    def examples(self, bags: Bags) -> list[tuple[str, int]]:
        """Return the members nearest the middle, each of another bag, as bag id and place in it."""
        distances = np.linalg.norm(self.points - np.median(self.points, axis=0), axis=1)
        rows = self.rows[distances.argsort()]
        owners = bags.bag_index[rows]
        firsts = np.sort(np.unique(owners, return_index=True)[1])[:_N_EXAMPLES]
        return [(str(bags.ids[owners[i]]), int(rows[i] - bags.offsets[owners[i]])) for i in firsts]

    def is_two_populations(self, rng: np.random.Generator) -> bool:
        """Tell whether the members fall into two sizeable parts with a clear gap between them."""
        # Parts are found on half of the members and judged on the rest, as any few can be parted.
        seen, unseen = self.points[::2], self.points[1::2]
        centres = kmeans(seen, 2, rng)[0]
        if len(centres) < 2 or len(unseen) < 2 / _SMALLEST_HALF:
            return False
        along = (unseen - centres.mean(axis=0)) @ (centres[1] - centres[0])
        parts = along[along <= 0], along[along > 0]
        if min(map(len, parts)) < _SMALLEST_HALF * len(along):
            return False
        deviation = np.sqrt(np.mean([part.var() for part in parts]))
        return bool(parts[1].mean() - parts[0].mean() > _CLEAR_GAP * deviation)


def find_matches(
    membership: NDArray[np.integer[Any]], count: int, columns: Mapping[str, NDArray[Any]]
) -> list[list[Match]]:
    """For populations 1 to `count`, name each column's best fitting value, if one stands out."""
    matches: list[list[Match]] = [[] for _ in range(count)]
    for name, cells in columns.items():
        values, codes = np.unique(cells, return_inverse=True)
        everywhere = np.bincount(codes)
        for number, own in enumerate(matches, 1):
            inside = np.bincount(codes[membership == number], minlength=len(values))
            purity, usual = inside / inside.sum(), everywhere / len(codes)
            # In odds, so that a value which most instances have can stand out too.
            is_enriched = purity * (1 - usual) > _MATCHING_ENRICHMENT * usual * (1 - purity)
            best = np.argmax(purity * (is_enriched & (values != "")))
            if is_enriched[best] and values[best] != "" and purity[best] >= _MATCHING_SHARE:
                shares = float(purity[best]), float(inside[best] / everywhere[best])
                own.append(Match(name, str(values[best]), *shares))
    return [sorted(own, key=lambda match: -match.purity) for own in matches]


def _weight_of_the_type(near: Floats, members: float, neighbours: float, usual: float) -> float:
    """Judge how far a population is a type that is more common, and not a changed state.

    It is if the look-alikes differ from it in most features, so that they are of another type; or
    if its nearest neighbours come from bags with the outcome as often as its members do. The three
    numbers are the shares that come from such bags.
    """
    sizes = np.abs(near)
    unlikeness = 2 * np.quantile(sizes, 0.5, method="lower") / (sizes.max() or 1)
    shared = 2 * (neighbours - usual) / max(members - usual, 0.01) - 0.8
    return float(np.clip(max(unlikeness, shared), _LEAST_WEIGHT_OF_THE_TYPE, 1))


def _rank_biserial(own: Floats, others: Floats) -> Floats:
    """For each column, the chance that a row of `own` is the higher, less that of the lower."""
    mean_ranks = [
        rankdata(np.vstack([own[:, run], others[:, run]]), axis=0)[: len(own)].mean(axis=0)
        for run in row_runs(own.shape[1])
    ]
    return (2 * np.concatenate(mean_ranks) - len(own) - len(others) - 1) / len(others)
