"""Which bags a model was trained on, and which of them must be held out together."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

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
    """Each training bag's id, group (blank for none) and a digest of its instances.

    Bags listed together that hold the same instances, in any order, have the same digest.
    """

    ids: NDArray[np.str_]
    groups: NDArray[np.str_]
    digests: NDArray[np.uint64]

    @classmethod
    def of(cls, bags: Bags) -> "Roster":
        """List `bags`."""
        groups = np.full(len(bags), "") if bags.groups is None else bags.groups.copy()
        digests, unordered = np.hstack(list(map_blocks(_digests, bags)))
        _, firsts, copies = np.unique(unordered, return_index=True, return_inverse=True)
        return cls(bags.ids.copy(), groups, digests[firsts[copies]])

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

    def positions_of(self, other: "Roster", *, by_id: bool) -> NDArray[np.int64]:
        """Find each bag of `other` here by its contents, and by its id if asked; -1 if it is new.

        No position is given twice, so one bag cannot stand for many that happen to be equal.
        """
        places = defaultdict(list)
        for position, key in enumerate(self._keys(by_id)):
            places[key].append(position)
        return np.array([places[key].pop() if places[key] else -1 for key in other._keys(by_id)])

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

    def _keys(self, by_id: bool) -> list[object]:
        digests = self.digests.tolist()
        return list(zip(self.ids.tolist(), digests, strict=True) if by_id else digests)


def _digests(block: Bags) -> NDArray[np.uint64]:
    """Hash each bag as it is, and without regard to order; shape (2, len(block))."""
    words = np.ascontiguousarray(block.instances).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    by_instance = block.split(np.einsum("ij,j->i", words, factors))
    return np.array([_hashes(block), _hashes(map(np.sort, by_instance))])


def _hashes(arrays: Iterable[NDArray[Any]]) -> NDArray[np.uint64]:
    hashes = b"".join(sha256(np.ascontiguousarray(each).data).digest()[:8] for each in arrays)
    return np.frombuffer(hashes, "<u8")
