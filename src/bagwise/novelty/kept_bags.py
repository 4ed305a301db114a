"""The training bags that a `MIENMetric` keeps, so that it can be fitted again with more."""

from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from operator import getitem
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.base import Codes
from bagwise.classify.key_instances import sample_rows
from bagwise.registry import storable

MAX_KEPT_VALUES = 2**26
_FEWEST_PER_THINNED_CLASS = 100


@storable
@dataclass(frozen=True)
class KeptBags:
    """Unscaled training bags, with their groups, and their positions in ``classes_``."""

    bags: Bags
    codes: Codes

    @classmethod
    def within_budget(cls, bags: Bags, codes: Codes, rng: np.random.Generator) -> Self | None:
        """Copy the bags, or a sample of about `MAX_KEPT_VALUES` numbers; None if that is too few.

        Bags are kept whole. Cut ones would be farther from every super-bag than the bags added
        later, and the metric would learn to tell the classes by that.
        """
        most = len(bags) * MAX_KEPT_VALUES // (bags.n_instances * bags.n_features)
        if most < len(bags) and _equal_room(np.bincount(codes), most) < _FEWEST_PER_THINNED_CLASS:
            return None
        is_kept = balanced_sample(codes, most, rng)
        kept = bags[is_kept].replace(origins=None, encoder=None)
        return cls(kept.with_instances(kept.instances.copy()), codes[is_kept])

    def join(
        self, classes: NDArray[Any], added: Bags, labels: NDArray[Any]
    ) -> tuple[Bags, NDArray[Any]]:
        """Return the kept bags followed by the added ones, and all their labels.

        An added bag replaces a kept bag with the same instances. That corrects its label, and a
        copy would otherwise be compared with itself in training.
        """
        arrived = {_fingerprint(bag) for bag in added}
        stays = np.array([_fingerprint(bag) not in arrived for bag in self.bags])
        kept = self.bags[stays]
        groups = None
        if kept.groups is not None or added.groups is not None:
            groups = np.concatenate([_groups(kept), _groups(added)])
        description = {"feature_names": kept.feature_names, "groups": groups}
        if added.is_lazy:
            singles = [part[i : i + 1] for part in (kept, added) for i in range(len(part))]
            loaders = [partial(getitem, single, 0) for single in singles]
            sizes, ids = np.r_[kept.sizes, added.sizes], np.r_[kept.ids, added.ids]
            joined = Bags.from_loaders(loaders, sizes, kept.n_features, ids=ids)
        else:
            joined = Bags.concatenate([kept, added])
        # NumPy would turn numbers into text to join them; as objects, a mixture is refused later.
        are_alike = (classes.dtype.kind in "biuf") == (labels.dtype.kind in "biuf")
        all_labels = [classes[self.codes[stays]], labels]
        return joined.replace(**description), np.concatenate(
            all_labels, dtype=None if are_alike else object
        )


def balanced_sample(codes: Codes, most: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Mark at most `most` bags, thinning only the largest classes; at least one of each."""
    room = _equal_room(np.bincount(codes), most)
    is_used = np.zeros(len(codes), dtype=bool)
    for code in np.unique(codes):
        is_used[sample_rows(codes == code, room, rng)] = True
    return is_used


def _equal_room(sizes: Codes, total: int) -> int:
    """Find the largest cap on `sizes` that keeps their sum within `total`; at least 1."""
    ascending = np.sort(sizes)
    smaller = ascending.cumsum() - ascending
    return max(1, int(((total - smaller) // np.arange(len(sizes), 0, -1)).max()))


def _fingerprint(bag: NDArray[Any]) -> bytes:
    return blake2b(bag.astype(np.float64).tobytes()).digest()


def _groups(bags: Bags) -> NDArray[np.str_]:
    """Give ungrouped bags a group each, named after their contents so that no two updates clash."""
    if bags.groups is not None:
        return bags.groups
    return np.array([_fingerprint(bag).hex()[:16] for bag in bags], dtype=str)
