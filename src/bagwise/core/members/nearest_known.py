"""The member for a single class: how far a bag's instances lie from the training instances."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import SCALINGS, Scaler, ZScores
from bagwise.pairwise import nearest_neighbors

_MOST_VALUES, _FEWEST_KNOWN, _MOST_KNOWN = 2**21, 2048, 16384
_N_FARTHEST = 3
_ALLOWANCE = 0.4


@stored("NearestKnown", "scalers known farthest_share fewest allowances standard summaries")
@dataclass(frozen=True)
class NearestKnown(Member):
    """Scores a bag by its instances' distances: the mean of the farthest few, and of all.

    Attributes
    ----------
    scalers : tuple of Scaler
    known : ndarray of shape (n_known, n_features)
        Unscaled training instances.
    farthest_share, fewest : float, int
        How many are "the farthest few": that share of the bag, or at least so many. A fixed
        number would make every large bag novel.
    allowances : ndarray of shape (n_known, n_views)
        Taken off the distance to each known instance. A long bag always holds odd instances, so
        there it is a part of that one's own distance to its nearest neighbour.
    standard : ZScores
        Of the held-out `summaries`.
    summaries : ndarray of shape (n_retained, 2 * n_views)
        Kept for an update.
    """

    scalers: tuple[Scaler, ...]
    known: Floats
    farthest_share: float
    fewest: int
    allowances: Any = None
    standard: Any = None
    summaries: Any = None

    @classmethod
    def fit(cls, training: Training) -> Fit | None:
        """Keep a sample of the instances, and compare each bag with those of other families."""
        if training.targets.shape[1] > 1:
            return None
        scalers = tuple(Scaler.from_moments(training.moments, rule) for rule in SCALINGS)
        none = training.bags.sample.bags.instances[:0]
        member = cls(scalers, none, _N_FARTHEST / np.median(training.sizes), _N_FARTHEST)
        return member._with_bags(training, np.empty((0, 2 * len(scalers))))

    def update(self, training: Training) -> Fit | None:
        if training.targets.shape[1] > 1:
            return None
        return self._with_bags(training, self.summaries[training.staying])

    def _with_bags(self, training: Training, earlier_summaries: Floats) -> Fit:
        """Replace known instances by those of the bags at hand, in proportion to their number."""
        bags, rng = training.bags.sample.bags, training.rng()
        families = training.plan.families[training.source_rows[len(earlier_summaries) :]]
        room = int(np.clip(_MOST_VALUES // bags.n_features, _FEWEST_KNOWN, _MOST_KNOWN))
        count = min(room * len(bags) // len(training.targets), bags.n_instances)
        rows = np.sort(rng.choice(bags.n_instances, count, replace=False))
        old = rng.permutation(self.known)[: room - count]
        owners = np.append(families[bags.bag_index[rows]], -1 - np.arange(len(old)))
        member = replace(self, known=np.vstack([bags.instances[rows], old]), allowances=None)
        spacing = member._distances(member.known, owners, owners)
        part = _ALLOWANCE * max(0, 1 - 2 * member.farthest_share)
        allowances = part * np.minimum(spacing, 2 * np.median(spacing, axis=0))
        member = replace(member, allowances=allowances)
        summaries = training.of_bags_and_probes(partial(member._summarise, owners=owners), families)
        summaries = np.vstack([earlier_summaries, *summaries])
        standard = replace(ZScores.fit(summaries[: len(training.targets)]), limit=100.0)
        member = replace(member, standard=standard, summaries=summaries[training.plan.retained])
        return Fit(member, training.held_out(member._score(summaries)))

    def scores(self, block: ReducedBags) -> Floats:
        return self._score(self._summarise(block))

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Return how much nearer to a known instance each is than the farthest few usually are."""
        distances = self._distances(block.whole.instances)
        excess = (distances - self.standard.centre[::2]) / self.standard.scale[::2]
        return -self._combine(excess) * contrasts[block.whole.bag_index, 0]

    def _score(self, summaries: Floats) -> Floats:
        by_view = self.standard.transform(summaries).reshape(len(summaries), -1, 2) @ [0.8, 0.2]
        return expit(2 - self._combine(by_view))[:, None]

    @staticmethod
    def _combine(by_view: Floats) -> Floats:
        """Standardising magnifies noise, so that view counts only if it is far more surprised."""
        return np.maximum(by_view[:, 0], by_view[:, 1] - 2)

    def _summarise(
        self, block: ReducedBags, families: Codes | None = None, owners: Codes | None = None
    ) -> Floats:
        bags, rows = block.sample.bags, []
        own = None if families is None else families[bags.bag_index]
        distances = self._distances(bags.instances, own, owners)
        weights = bags.split(block.sample.weights)
        for size, of_bag, shares in zip(block.sizes, bags.split(distances), weights, strict=True):
            wanted = max(self.fewest, round(self.farthest_share * size)) / size
            order = np.argsort(-of_bag, axis=0)
            parts = np.diff(np.minimum(shares[order].cumsum(axis=0), wanted), axis=0, prepend=0)
            farthest = np.average(np.take_along_axis(of_bag, order, 0), axis=0, weights=parts)
            rows.append(np.column_stack([farthest, shares @ of_bag]).ravel())
        return np.array(rows)

    def _distances(self, instances: Floats, families: Any = None, owners: Any = None) -> Floats:
        distances = np.empty((len(instances), len(self.scalers)))
        for view, scaler in enumerate(self.scalers):
            known = scaler.transform_instances(self.known)
            for rows in row_runs(len(instances)):
                apart = None if families is None else (families[rows], owners)
                squared, at = nearest_neighbors(
                    scaler.transform_instances(instances[rows]), known, 1, apart
                )
                allowance = 0 if self.allowances is None else self.allowances[at[:, 0], view]
                distances[rows, view] = np.sqrt(squared[:, 0].clip(0, 1e30)) - allowance
        return distances


NEAREST_KNOWN = Learner("nearest known", NearestKnown.fit)
