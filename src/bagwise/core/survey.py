"""Read the training bags once or twice, and keep all that the members need in memory."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._splitting.folds import shuffled_ranks
from bagwise._splitting.identity import Hashes, Identities, hash_bags
from bagwise._splitting.usual_bags import UsualBags, measured_bags, rough_means
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.bag_size import Probes
from bagwise.embedding import projection
from bagwise.embedding.pooling import pool_bag, pool_bags
from bagwise.embedding.projection import Projection
from bagwise.embedding.reduction import ReducedBags, Reduction
from bagwise.embedding.sample import Sample
from bagwise.embedding.sampler import Sampler

WIDEST_UNPROJECTED = 192

_SMALLEST_SAMPLE, _USUAL_SAMPLE, _LARGEST_SAMPLE = 32, 256, 2048
_SAMPLED_INSTANCES = 2**17  # of all bags together
_PILOT_BAGS, _PILOT_READS, _PILOT_INSTANCES = 64, 2**18, 8192


@dataclass(frozen=True)
class Survey:
    """The reduced training bags and probes, what identifies each bag, and what is usual."""

    bags: ReducedBags
    probes: ReducedBags
    identities: Identities
    usual_bags: UsualBags | None


def reduced_shape(bags: Bags) -> tuple[int, int]:
    """Return the most instances that `fit_reduction` keeps of a bag, and their width."""
    affordable = _SAMPLED_INSTANCES // len(bags)
    size = int(np.clip(affordable, _SMALLEST_SAMPLE, _USUAL_SAMPLE))
    if bags.n_features > WIDEST_UNPROJECTED:
        return size, projection.WIDTH
    # A few donors may differ only slightly in their shares of cells, which a small sample blurs.
    return max(size, min(affordable // 2, _LARGEST_SAMPLE)), bags.n_features


def fit_reduction(bags: Bags, strata: Codes, reserved: Mask, rng: np.random.Generator) -> Reduction:
    """Learn to reduce wide or long bags, from a pilot: a few bags of every stratum."""
    size, width = reduced_shape(bags)
    is_wide, is_long = width < bags.n_features, bags.sizes.max() > size
    if not (is_wide or is_long):
        return Reduction()
    order = np.lexsort((shuffled_ranks(2 * strata + reserved, rng), reserved))[: np.sum(~reserved)]
    affordable = int(np.searchsorted(bags.sizes[order].cumsum(), _PILOT_READS))
    chosen = np.sort(order[: int(np.clip(affordable, _PILOT_BAGS, _PILOT_INSTANCES // 4))])
    counts = np.minimum(bags.sizes[chosen], _PILOT_INSTANCES // len(chosen))
    seeds = rng.integers(2**63, size=len(chosen))
    blocks = map_blocks(_pilot, bags[chosen], counts, seeds, description="Sampling bags")
    instances, means = map(np.concatenate, zip(*blocks, strict=True))
    reduction = Reduction(Projection.fit(instances, means, rng) if is_wide else None)
    if not is_long:
        return reduction
    projected = reduction.project(Bags([instances])).instances
    return replace(reduction, sampler=Sampler.fit(projected, size, rng))


def survey(bags: Bags, reduction: Reduction, probes: Probes, *, pools: bool) -> Survey:
    """Hash, reduce and, if it `pools`, pool every bag and probe, in one pass."""
    of_bags, of_probes = _Collector(bags, reduction), _Collector(probes.cut(bags), reduction)
    hashes = [np.empty((2, 0), np.uint64)]
    means: list[Floats] = [np.empty((0, bags.n_features))]
    is_measured = measured_bags(len(bags))
    runs = np.split(
        np.c_[probes.starts, probes.sizes], probes.parents.searchsorted(range(1, len(bags)))
    )
    work = partial(_survey_block, reduction=reduction, pools=pools)
    blocks = map_blocks(work, bags, runs, is_measured) if len(bags) else ()
    for own_hashes, own_means, sample, pooled in blocks:
        hashes.append(own_hashes)
        means.append(own_means)
        n_bags = own_hashes.shape[1]
        of_bags.add(sample[:n_bags], pooled[:n_bags])
        of_probes.add(sample[n_bags:], pooled[n_bags:])
    reduced = of_bags.result()
    at_hand = bags.with_instances(reduced.sample.bags.instances) if reduction.is_identity else bags
    identities = Identities.of(at_hand, np.hstack(hashes))
    usual = (
        UsualBags.fit(np.vstack(means), identities.families()[is_measured]) if len(bags) else None
    )
    return Survey(reduced, of_probes.result(), identities, usual)


def _pilot(block: Bags, counts: Positions, seeds: Positions) -> tuple[Floats, Floats]:
    rng, owners = np.random.default_rng(seeds[0]), block.bag_index
    rows = np.flatnonzero(shuffled_ranks(owners, rng) < counts[owners])
    return block.instances[rows], pool_bags(block, ["mean"])


def _survey_block(
    block: Bags,
    probe_runs: list[Positions],
    is_measured: Mask,
    *,
    reduction: Reduction,
    pools: bool,
) -> tuple[Hashes, Floats, Sample, Floats]:
    """Return hashes and rough means; then samples and pooled features of the bags and probes."""
    within, probe_sizes = np.concatenate(probe_runs).T
    probe_starts = within + np.repeat(block.offsets[:-1], [len(each) for each in probe_runs])
    starts, sizes = np.append(block.offsets[:-1], probe_starts), np.append(block.sizes, probe_sizes)
    pooled = np.empty((len(sizes), 0))
    if pools:
        runs = zip(probe_starts, probe_starts + probe_sizes, strict=True)
        pooled = np.vstack([pool_bags(block), *(pool_bag(block.instances[a:b]) for a, b in runs)])
    sample = reduction.sample_runs(block.instances, starts, sizes)
    return hash_bags(block), rough_means(block, is_measured), sample, pooled


class _Collector:
    """Copies each block's results into place, so that they are never in memory twice."""

    def __init__(self, original: Bags, reduction: Reduction) -> None:
        self._original, self._reduction = original, reduction
        self._offsets = np.append(0, reduction.sample_sizes(original.sizes).cumsum())
        self._instances = np.empty((0, reduction.width(original.n_features)), np.float32)
        self._weights = np.empty(self._offsets[-1])
        self._pooled = np.empty((0, 3 * original.n_features))
        self._n_bags = 0

    def add(self, sample: Sample, pooled: Floats) -> None:
        bags = slice(self._n_bags, self._n_bags + len(sample))
        rows, values = slice(*self._offsets[[bags.start, bags.stop]]), sample.bags.instances
        if not len(sample):
            return
        if not bags.start:
            self._instances = np.empty((len(self._weights), values.shape[1]), values.dtype)
            self._pooled = np.empty((len(self._original), pooled.shape[1]))
        self._instances = self._instances.astype(
            np.result_type(self._instances, values), copy=False
        )
        self._instances[rows], self._weights[rows] = values, sample.weights
        self._pooled[bags], self._n_bags = pooled, bags.stop

    def result(self) -> ReducedBags:
        sample = Sample.from_rows(self._instances, np.diff(self._offsets), self._weights)
        pooled = self._pooled if self._pooled.shape[1] else None
        return ReducedBags(self._original, self._reduction, sample, pooled)
