"""Which bags a model was trained on, and which of them must be held out together."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.registry import storable


@storable
@dataclass(frozen=True)
class Roster:
    """Each training bag's id, group (blank for none) and a digest of its instances."""

    ids: NDArray[np.str_]
    groups: NDArray[np.str_]
    digests: NDArray[np.uint64]

    @classmethod
    def of(cls, bags: Bags) -> "Roster":
        """List `bags`."""
        groups = np.full(len(bags), "") if bags.groups is None else bags.groups.copy()
        digests = np.concatenate(list(map_blocks(_digests, bags)))
        return cls(bags.ids.copy(), groups, digests)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, positions: NDArray[np.int64]) -> "Roster":
        return Roster(self.ids[positions], self.groups[positions], self.digests[positions])

    def __add__(self, other: "Roster") -> "Roster":
        return Roster(
            np.concatenate([self.ids, other.ids]),
            np.concatenate([self.groups, other.groups]),
            np.concatenate([self.digests, other.digests]),
        )

    def absent_from(self, other: "Roster") -> NDArray[np.int64]:
        """Return the positions of the bags that `other` does not list with the same contents."""
        theirs = set(zip(other.ids.tolist(), other.digests.tolist(), strict=True))
        ours = zip(self.ids.tolist(), self.digests.tolist(), strict=True)
        return np.flatnonzero([entry not in theirs for entry in ours])

    def units(self) -> NDArray[np.int64]:
        """Number the sets of bags that are held out together: groups, joined by exact copies.

        A bag held out while its copy stays in would make held-out scores look too good.
        """
        contents = np.unique(self.digests, return_inverse=True)[1]
        grouped = self.groups != ""
        groups = len(self) + np.unique(self.groups[grouped], return_inverse=True)[1]
        links = coo_array(
            (np.ones(len(groups)), (contents[grouped], groups)), shape=(2 * len(self),) * 2
        )
        components = connected_components(links, directed=False)[1]
        return np.unique(components[contents], return_inverse=True)[1]


def _digests(block: Bags) -> NDArray[np.uint64]:
    hashes = b"".join(sha256(np.ascontiguousarray(bag).data).digest()[:8] for bag in block)
    return np.frombuffer(hashes, "<u8")
