"""Turn a long bag into a weighted sample of its instances, in which rare keys survive."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Positions
from bagwise._runtime.devices import Array, like, namespace, to_host
from bagwise._runtime.stored import stored
from bagwise.embedding.scaling import Scaler
from bagwise.solvers.kmeans import kmeans

_INSTANCES_PER_CLUSTER = 4  # of a bag's sample
_OUTLIER_SHARE = 0.25
_LLOYD_ROUNDS = 5
_AFFINITIES_AT_ONCE = 2**19


@stored("Sampler", "scaler centres radii size n_outliers")
@dataclass(frozen=True)
class Sampler:
    """Keeps `size` instances of a bag, without random draws, so their order does not matter.

    Each instance belongs to the cluster of its nearest centre. The `n_outliers` that fit their
    cluster, or the projection, worst are all kept. The other places go to the clusters by the
    square root of their counts, so rare kinds get more than their share, and weights undo that.
    """

    scaler: Scaler
    centres: Floats
    radii: Floats
    size: int
    n_outliers: int

    @classmethod
    def fit(cls, instances: Floats, size: int, rng: np.random.Generator) -> Self:
        """Cluster a sample of all bags' instances."""
        scaler = Scaler.fit_blend(instances)
        points = scaler.transform_instances(instances)
        centres, clusters = kmeans(points, size // _INSTANCES_PER_CLUSTER, rng, _LLOYD_ROUNDS)
        gaps = points - centres[clusters]
        radii = np.bincount(clusters, np.vecdot(gaps, gaps)) / np.bincount(clusters)
        radii += radii.mean() / 2 + 1e-6  # a cluster of a few has too small a radius
        # A nudge keeps different whole-number instances from tying in their distance.
        centres += 1e-3 * rng.standard_normal(centres.shape, np.float32)
        return cls(scaler, centres, radii, size, round(_OUTLIER_SHARE * size))

    def locate(self, instances: Array) -> tuple[Codes, Floats]:
        """Return each instance's cluster, and its squared distance in units of that one's own."""
        points = self.scaler.transform_instances(instances)
        xp, centres = namespace(points), like(self.centres, points)
        halves = xp.linalg.vecdot(centres, centres) / 2
        runs = row_runs(len(points), _AFFINITIES_AT_ONCE // len(centres))
        clusters = xp.concat([(points[run] @ centres.T - halves).argmax(1) for run in runs])
        points -= centres[clusters]
        clusters, squared = to_host(clusters), to_host(xp.linalg.vecdot(points, points))
        return clusters, squared / self.radii[clusters]

    def choose(
        self, clusters: Codes, distances: Floats, residuals: Floats | None
    ) -> tuple[Positions, Floats]:
        """Return the rows to keep of one long bag, and their weights, which sum to 1."""
        by_distance = np.argsort(-distances)
        ranks = np.empty(len(distances))
        ranks[by_distance] = np.arange(len(ranks))
        if residuals is not None:
            worst = np.argsort(-residuals)[: self.n_outliers]
            ranks[worst] = np.minimum(ranks[worst], np.arange(len(worst)) + 0.5)
        outliers = np.argsort(ranks)[: self.n_outliers]
        rest = by_distance[~np.isin(by_distance, outliers, kind="table")]
        rest = rest[np.argsort(clusters[rest].astype(np.int16), kind="stable")]

        counts = np.bincount(clusters[rest])
        quotas = _share_out(self.size - self.n_outliers, counts)
        # Within a cluster, take instances at even steps from the farthest to the nearest.
        steps = np.repeat(counts / np.maximum(quotas, 1), quotas)
        places = (
            np.repeat(counts.cumsum() - counts, quotas) + (_ranks_in_runs(quotas) + 0.5) * steps
        )
        rows = np.append(outliers, rest[places.astype(np.int64)])
        return rows, np.append(np.ones(len(outliers)), steps) / len(clusters)


def _share_out(total: int, counts: Positions) -> Positions:
    """Divide `total` places by the square roots of `counts`: at least one, at most the count."""
    most = np.minimum(counts, total)
    owners = np.repeat(np.arange(len(counts)), most)
    winners = np.argsort(_ranks_in_runs(most) / np.sqrt(counts[owners]), kind="stable")[:total]
    return np.bincount(owners[winners], minlength=len(counts))


def _ranks_in_runs(counts: Positions) -> Positions:
    """Count from 0 up to each of `counts` in turn."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
