"""An offset that a whole batch shares, as from a new site: measure it, test it and remove it."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.embedding.scaling import Scaler
from bagwise.novelty.class_shape import offset_from_matching_class
from bagwise.novelty.known_data import KeepsInstances

FEWEST_BAGS = 5

_SAMPLED_BAGS, _SAMPLED_INSTANCES, _SAMPLED_KNOWN = 200, 1600, 2400
# A schedule for `_align` is (steps on all bags, steps on the best half, momentum). With many
# features, momentum can align the batch on a new class. With few, steps without it are too small.
_SCHEDULES = (2, 16, 0.0), (16, 8, 0.9)
_ALL_BAGS_SCHEDULE, _REFINING_SCHEDULE = (20, 0, 0.9), (0, 8, 0.0)
_LEAST_CLOSER = 0.85  # of the bags that pass for known, the share that the move must bring closer
_LEAST_PASSING = 0.4
_MIN_NO_LONGER_NOVEL = 3
_MOST_IN_ONE_CLASS = 0.8
_MOST_DISAGREEMENT = 0.5


def remove_shift(model: Any, bags: Any) -> Bags:
    """Correct a batch from a new site or scanner, whose features are all offset.

    One offset is subtracted from every instance, to bring the batch in line with the model's
    training instances. Predict on the result. The offset is estimated without labels, from the half
    of the bags that agree best, so a new class in under half of the batch stays new. A batch that
    is all of one new class may be made to look known: ask `assess_novelty` first.

    Parameters
    ----------
    model : fitted OpenSetClassifier or MIENMetric
        The model whose training data the batch should match.
    bags : Bags, list of 2-D arrays, or 3-D array
        At least five bags, all from one site.

    Returns
    -------
    Bags
        The corrected bags, with their features in the model's order. Bags in files are corrected as
        they are read, and the files are not changed.
    """
    if not can_measure_shift(model):
        raise ValueError(
            "`remove_shift` needs the training instances that a fitted `OpenSetClassifier` or "
            f"`MIENMetric` keeps; this {type(model).__name__} has none."
        )
    batch = model._check_bags(bags)
    if len(batch) < FEWEST_BAGS:
        raise ValueError(
            f"`remove_shift` needs at least {FEWEST_BAGS} bags to estimate the offset that they "
            f"share, but there are {len(batch)}. Give more bags from the same site."
        )
    return subtract_offset(batch, _Alignment.of(model, batch).offset)


def can_measure_shift(model: Any) -> bool:
    """Tell whether `model` is fitted, and keeps instances to compare a batch with."""
    return isinstance(model, KeepsInstances) and hasattr(model, "classes_")


def subtract_offset(bags: Bags, offset: Floats) -> Bags:
    """Return the bags with `offset` taken from every instance."""
    moved = bags.map_instances(partial(_subtract, offset=offset), bags.n_features)
    return moved.replace(feature_names=bags.feature_names)


@dataclass(frozen=True)
class Shift:
    """An offset of a whole batch, without which many of its novel bags pass for known.

    Attributes
    ----------
    offset : ndarray of shape (n_features,)
        What `remove_shift` subtracts.
    novelty : ndarray of shape (n_bags,)
        The novelty scores without it.
    is_shared : bool
        Whether unlike parts of the batch have it: several known classes, or several kinds of
        instance. If not, the batch may be one new class that a move makes look like a known one.
    spread : float
        The variance of the instances of the bags that then pass, over that of known instances.
    is_one_class : bool
        Whether nearly all of those pass for the same class.
    has_known_shape : bool
        Whether the batch's instances spread as those of one known class do, and of no other.
    """

    offset: Floats
    novelty: Floats
    is_shared: bool
    spread: float
    is_one_class: bool
    has_known_shape: bool


def find_shift(model: Any, batch: Bags, is_novel: Mask) -> Shift | None:
    """Return the batch's offset, if its removal brings bags closer and leaves fewer novel."""
    if len(batch) < FEWEST_BAGS or not can_measure_shift(model):
        return None
    alignment = _Alignment.of(model, batch)
    if alignment.is_closer.mean() < _LEAST_CLOSER * _LEAST_PASSING:
        return None
    scores, novelty = model.class_and_novelty_scores(subtract_offset(batch, alignment.offset))
    passes = novelty <= model.threshold_
    n_no_longer_novel, n_newly_novel = np.sum(is_novel & passes), np.sum(~is_novel & ~passes)
    passing = passes[alignment.positions]
    if (
        passing.mean() < _LEAST_PASSING
        or n_no_longer_novel < 2 * n_newly_novel + _MIN_NO_LONGER_NOVEL
        or alignment.is_closer[passing].mean() < _LEAST_CLOSER
    ):
        return None
    largest_class = np.bincount(scores[passes].argmax(axis=1)).max() / passes.sum()
    is_one_class = bool(largest_class > _MOST_IN_ONE_CLASS)
    is_shared = not is_one_class or alignment.halves_agree(passing)
    spread = alignment.sample[passing].instances.var(axis=0).sum()
    return Shift(
        alignment.offset, novelty, is_shared, float(spread), is_one_class, alignment.has_known_shape
    )


@dataclass(frozen=True)
class _Alignment:
    """A sample of the batch and of the known instances, both scaled, and the move between them."""

    positions: Positions
    sample: Bags
    known: Floats
    offset: Floats
    move: Floats
    is_closer: Mask
    has_known_shape: bool

    @classmethod
    def of(cls, model: Any, batch: Bags) -> Self:
        rng = np.random.default_rng(0)
        data = model._known_data()
        known = rng.permutation(data.instances)[:_SAMPLED_KNOWN]
        scaler = Scaler.fit(Bags([known]))
        positions = np.sort(rng.permutation(len(batch))[:_SAMPLED_BAGS])
        each = _SAMPLED_INSTANCES // len(positions)
        drawn = [batch[i : i + 1].sample_instances(each, rng) for i in positions]
        sample = scaler.transform(data.reduction.project(Bags(drawn)))
        known = scaler.transform_instances(known)
        start = offset_from_matching_class(data, sample, known, scaler, rng)
        schedules = _SCHEDULES if start is None else [_REFINING_SCHEDULE]
        best = min(
            (_align(sample, known, *each, start) for each in schedules), key=attrgetter("misfit")
        )
        offset = best.vector * scaler.scale
        if projection := data.reduction.projection:
            offset = projection.original_offset(offset)
        return cls(positions, sample, known, offset, best.vector, best.is_closer, start is not None)

    def halves_agree(self, chosen: Mask) -> bool:
        """Cut the chosen bags' instances across their main axis, and align each half by itself.

        If the halves are distinct kinds of instance, both get the same offset. If they are two
        sides of one cluster, they are pulled towards each other, and their offsets differ.
        """
        moved = self.sample[chosen].instances - self.move
        centred = moved - moved.mean(axis=0)
        is_upper = centred @ np.linalg.svd(centred, full_matrices=False).Vh[0] > 0
        if is_upper.all() or not is_upper.any():
            return False
        upper, lower = moved[is_upper], moved[~is_upper]
        first, second = (
            _align(Bags([half]), self.known, *_ALL_BAGS_SCHEDULE).vector for half in (upper, lower)
        )
        lengths = np.linalg.norm([upper.mean(axis=0) - lower.mean(axis=0), self.move], axis=1)
        return bool(np.linalg.norm(first - second) <= _MOST_DISAGREEMENT * lengths.min())


class _Move(NamedTuple):
    vector: Floats
    is_closer: Mask  # for each bag, whether it ends nearer to known instances than it began
    misfit: float  # the median bag's squared mean gap


def _align(
    sample: Bags, known: Floats, n_whole: int, n_trimmed: int, momentum: float, start: Any = None
) -> _Move:
    """Move the sample, step by step, by its mean gap to the nearest known instances.

    The first `n_whole` steps average over all bags. The rest use only the half with the smallest
    mean gaps, so that a new class does not bias the offset. A `start` replaces the first step.
    """
    instances, starts, sizes = sample.instances, sample.offsets[:-1], sample.sizes
    # A move changes only the term of each known instance, so one product serves every step.
    costs = np.vecdot(known, known) / 2 - instances @ known.T
    move, velocity = np.zeros((2, sample.n_features), np.float32)
    distances = []
    for step in range(n_whole + n_trimmed):
        gaps = instances - move - known[np.argmin(costs + known @ move, axis=1)]
        distances.append(np.add.reduceat(np.vecdot(gaps, gaps), starts))
        by_bag = np.add.reduceat(gaps, starts) / sizes[:, None]
        lengths = np.vecdot(by_bag, by_bag)
        leading = by_bag if step < n_whole else by_bag[lengths <= np.median(lengths)]
        pull = leading.mean(axis=0, dtype=np.float32)
        velocity = pull + momentum * velocity if pull @ velocity > 0 else pull
        move += velocity if step or start is None else start
    return _Move(move, distances[-1] < distances[0], float(np.median(lengths)))


def _subtract(instances: NDArray[Any], offset: Floats) -> NDArray[Any]:
    return np.asarray(instances - offset.astype(np.result_type(instances, np.float32)))
