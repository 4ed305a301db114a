"""The training bags that a `MIENMetric` keeps, so that it can be fitted again with more."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import join_labels
from bagwise._arrays.types import Codes, Mask
from bagwise._runtime.stored import stored
from bagwise._splitting.identity import Identities, hash_names
from bagwise.bags import Bags
from bagwise.classify.key_instances import sample_rows

MAX_KEPT_VALUES = 2**26
_FEWEST_PER_THINNED_CLASS = 100


@stored("KeptBags", "bags codes")
@dataclass(frozen=True)
class KeptBags:
    """Unscaled training bags, with hashes of their groups, and their positions in ``classes_``."""

    bags: Bags
    codes: Codes

    @classmethod
    def within_budget(cls, bags: Bags, codes: Codes, rng: np.random.Generator) -> Self | None:
        """Copy the bags, or a sample of about `MAX_KEPT_VALUES` numbers; None if that is too few.

        Bags are kept whole. Cut ones would be farther from every super-bag than the bags added
        later, and the metric would learn to tell the classes by that.
        """
        most = len(bags) * MAX_KEPT_VALUES // (bags.n_instances * bags.n_features)
        if (
            most < len(bags)
            and _cap_per_class(np.bincount(codes), most) < _FEWEST_PER_THINNED_CLASS
        ):
            return None
        is_kept = balanced_sample(codes, most, rng)
        groups = None if bags.groups is None else hash_names(bags.groups, len(bags))[is_kept]
        kept = bags[is_kept].replace(origins=None, encoder=None, groups=groups, sites=None)
        return cls(kept.with_instances(kept.instances.copy()), codes[is_kept])

    def join(
        self, classes: NDArray[Any], added: Bags, labels: NDArray[Any]
    ) -> tuple[Bags, NDArray[Any]]:
        """Return the kept bags followed by the added ones, and all their labels.

        An added bag replaces a kept one that it is the same as. That corrects its label, and a
        copy would otherwise be compared with itself in training.
        """
        staying, identities = Identities.of(self.bags).updated(added, len(self.bags))
        groups = np.where(
            identities.groups == "", identities.fingerprints.astype(str), identities.groups
        )
        joined = Bags.concatenate([self.bags[staying], added]).replace(
            ids=identities.ids, groups=groups if (identities.groups != "").any() else None
        )
        return joined, join_labels(classes[self.codes[staying]], labels)


def balanced_sample(codes: Codes, most: int, rng: np.random.Generator) -> Mask:
    """Select at most `most` bags, thinning only the largest classes; at least one of each."""
    cap = _cap_per_class(np.bincount(codes), most)
    is_used = np.zeros(len(codes), dtype=bool)
    for code in np.unique(codes):
        is_used[sample_rows(codes == code, cap, rng)] = True
    return is_used


def _cap_per_class(sizes: Codes, total: int) -> int:
    """Find the largest cap on `sizes` that keeps their sum within `total`; at least 1."""
    ascending = np.sort(sizes)
    smaller = ascending.cumsum() - ascending
    return max(1, int(((total - smaller) // np.arange(len(sizes), 0, -1)).max()))
