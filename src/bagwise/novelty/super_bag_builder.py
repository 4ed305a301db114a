"""Gather key and non-key instances into super-bags, or into prototypes of them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.classify.key_instances import sample_rows
from bagwise.embedding.local_lda import local_lda_bases
from bagwise.embedding.scaling import Scaler
from bagwise.novelty.super_bag import SuperBag
from bagwise.solvers.kmeans import kmeans

# With more members than this in all, prototypes="auto" summarises the largest super-bags.
_MAX_EXACT_MEMBERS = 8000
_SAMPLE_PER_PROTOTYPE = 50
_SAMPLE_FOR_BASES = 6000


@dataclass(frozen=True)
class SuperBagMembers:
    """The members of one super-bag, and where they came from.

    Attributes
    ----------
    members : ndarray of shape (n_members, n_features)
    counts : ndarray of shape (n_members,)
        How many instances each member is the mean of.
    own_part : sparse array of shape (n_bags, n_members)
        The share of those instances that came from the bag or its group.
    """

    members: Floats
    counts: Floats
    own_part: sparse.csr_array

    def super_bag(self, average: bool) -> SuperBag:
        """Weigh the members by their counts, over the total count if `average`."""
        base_weights = self.counts / self.counts.sum() if average else self.counts
        return SuperBag(self.members, base_weights.astype(np.float32))


def gather_super_bags(
    bags: Bags,
    super_bag_of: Codes,
    scaler: Scaler,
    min_meta_size: int,
    prototypes: bool | str,
    n_prototypes: int,
    rng: np.random.Generator,
) -> list[SuperBagMembers]:
    """Gather the meta super-bag, then each class's.

    `super_bag_of` is 0 for each non-key and the class, from 1, for each key. The other parameters
    are those of `MIENMetric`.
    """
    masks = [super_bag_of == number for number in range(super_bag_of.max() + 1)]
    if masks[0].sum() < min_meta_size:
        masks[0] = np.ones(len(super_bag_of), dtype=bool)
    sizes = _plan_sizes(np.array([mask.sum() for mask in masks]), prototypes, n_prototypes)
    families = families_of(bags)
    return [
        _gather(bags, families, mask, size, scaler, rng)
        for mask, size in zip(masks, sizes, strict=True)
    ]


def draw_bases(
    bags: Bags,
    super_bag_of: Codes,
    held_out: Mask,
    scaler: Scaler,
    n_bases: int,
    rng: np.random.Generator,
) -> Floats:
    """Find local discriminant directions, with the non-keys as one more class."""
    super_bag_of = np.where(held_out[bags.bag_index], -1, super_bag_of)
    present = np.unique(super_bag_of[super_bag_of >= 0])
    most_per_class = max(_SAMPLE_FOR_BASES // len(present), 50)
    rows = np.concatenate(
        [sample_rows(super_bag_of == number, most_per_class, rng) for number in present]
    )
    points = scaler.transform_instances(bags.take_instances(rows))
    return local_lda_bases(points, super_bag_of[rows], n_bases, rng)


def _plan_sizes(sizes: Codes, prototypes: bool | str, n_prototypes: int) -> Codes:
    """Decide how many members stand for super-bags of these many instances."""
    if prototypes != "auto":
        return np.minimum(sizes, n_prototypes) if prototypes else sizes
    planned = sizes.copy()
    for largest in np.argsort(-sizes, kind="stable"):
        if planned.sum() > _MAX_EXACT_MEMBERS:
            planned[largest] = min(sizes[largest], n_prototypes)
    return planned


def _gather(
    bags: Bags, families: Codes, mask: Mask, size: int, scaler: Scaler, rng: np.random.Generator
) -> SuperBagMembers:
    """Scale the instances in `mask`; if there are more than `size`, take k-means prototypes."""
    rows = sample_rows(mask, _SAMPLE_PER_PROTOTYPE * size, rng)
    members = scaler.transform_instances(bags.take_instances(rows))
    assignment = np.arange(len(rows))
    if len(rows) > size:
        members, assignment = kmeans(members, size, rng)
    counts = np.bincount(assignment).astype(np.float64)
    given = sparse.csr_array(
        (np.ones(len(rows), np.float32), (families[bags.bag_index[rows]], assignment)),
        shape=(families.max() + 1, len(members)),
    )
    given.data /= counts[given.indices]
    return SuperBagMembers(members, counts, given[families])
