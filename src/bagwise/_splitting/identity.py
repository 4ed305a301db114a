"""Decide when two bags are the same, for splits and for updates.

Bags are the same if their instances are, in any order, once rounded to float32. The exception is a
bag so simple that another could equal it by chance, such as a few rows of yes-or-no features.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.fingerprints import fingerprint_bags, hash_arrays
from bagwise._arrays.types import Codes, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import number_families
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks

Hashes = NDArray[np.uint64]

_SAMPLE_SIZE = 1024
_ROWS_JUDGED = 16
_MOST_VALUES_HASHED_TWICE = 2**14
_HASHED = re.compile("(#[0-9a-f]{16})?")


@stored("Identities", "ids groups sites fingerprints exact_hashes ties has_byte_hashes")
@dataclass(frozen=True)
class Identities:
    """Each bag's id, and hashes of its group and site (blank for none) and of its instances.

    Attributes
    ----------
    fingerprints, exact_hashes : ndarray of uint64
        Of the instances in float32 and in float64.
    ties : ndarray of uint64
        The first of those that is not equal to another bag's by chance, or else 0.
    has_byte_hashes : bool
        Some fingerprints are hashes of raw bytes, from a format-1 model that kept no instances.
    """

    ids: NDArray[np.str_]
    groups: NDArray[np.str_]
    sites: NDArray[np.str_]
    fingerprints: Hashes
    exact_hashes: Hashes
    ties: Hashes
    has_byte_hashes: bool = False

    @classmethod
    def of(cls, bags: Bags, hashes: Hashes | None = None) -> Self:
        """Identify `bags`, given `hash_bags` of them if that is known."""
        hashes = np.hstack(list(map_blocks(hash_bags, bags))) if hashes is None else hashes
        fingerprints, exact = hashes
        if not len(bags):
            return cls(bags.ids, bags.ids, bags.ids, fingerprints, exact, exact)
        ties, uncertain = fingerprints.copy(), np.arange(len(bags))
        for own, fallback, precision in ((fingerprints, exact, "f4"), (exact, 0 * exact, "f8")):
            _, firsts, same, counts = np.unique(own[uncertain], True, True, True)
            may_collide = counts > 1
            may_collide[may_collide] = _may_collide(
                bags, uncertain[firsts[may_collide]], len(bags), precision
            )
            uncertain = uncertain[may_collide[same]]
            ties[uncertain] = fallback[uncertain]
        if (exact == exact[0]).all():
            ties[:] = exact
        groups, sites = (hash_names(names, len(bags)) for names in (bags.groups, bags.sites))
        return cls(bags.ids.copy(), groups, sites, fingerprints, exact, ties)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, positions: Positions) -> Self:
        return replace(self, **{name: each[positions] for name, each in self._arrays().items()})

    def copies(self) -> Codes:
        """Number the bags so that copies share a number."""
        return number_families(np.where(self.ties, self.ties.astype(str), ""))

    def families(self) -> Codes:
        """Number the sets of bags that are held out together: groups, joined by copies."""
        return number_families(self.copies(), self.groups)

    def updated(self, bags: Bags, n_seen: int) -> tuple[Positions, Self]:
        """Add `bags`, each replacing any that it is the same as.

        Returns the positions of the earlier bags that stay, and their identities followed by those
        of `bags`. A bag given again keeps its id, group and site unless it brings its own. Ids
        that are only positions carry on from `n_seen`.
        """
        added = self.of(bags)
        has_ids = not np.array_equal(bags.ids, np.arange(len(bags)).astype(str))
        matches = self._matches(bags, added, has_ids)
        earlier = np.array([found[0] if found else -1 for found in matches])
        ids, numbers = bags.ids, (n_seen + np.arange(len(bags))).astype(str)
        if not has_ids:
            ids = np.where(earlier >= 0, self.ids[earlier], numbers)
        staying = np.setdiff1d(np.arange(len(self)), [at for found in matches for at in found])
        ids = _made_unique(self.ids[staying], ids)
        groups, sites = (
            np.where((earlier >= 0) & (own == ""), held[earlier], own)
            for own, held in ((added.groups, self.groups), (added.sites, self.sites))
        )
        return staying, self[staying].followed_by(
            replace(added, ids=ids, groups=groups, sites=sites)
        )

    def followed_by(self, others: "Identities") -> Self:
        """Return these identities and then the `others`."""
        own, more = self._arrays(), others._arrays()
        joined: dict[str, Any] = {name: np.concatenate([own[name], more[name]]) for name in own}
        return replace(self, **joined)

    def _matches(self, bags: Bags, added: "Identities", has_ids: bool) -> list[list[int]]:
        """Find all copies of each bag. If it could collide, take one equal with its id or bytes."""
        places = defaultdict(list)
        for position, fingerprint in enumerate(self.fingerprints.tolist()):
            places[fingerprint].append(position)
        variants = [added.fingerprints]
        if self.has_byte_hashes:
            variants += [hash_arrays(bag.astype(t) for bag in bags) for t in ("f4", "f8")]
        keys = [next((h for h in row if h in places), 0) for row in np.transpose(variants).tolist()]
        matches, found = [places.get(key, []) for key in keys], np.flatnonzero(np.array(keys, bool))
        held, own = (self.ids, added.ids) if has_ids else (self.exact_hashes, added.exact_hashes)
        waiting = defaultdict(list)
        for key, positions in places.items():
            for position in positions:
                waiting[key, held[position]].append(position)
        # Replacing loses a bag, so here even a small chance counts.
        for at in found[_may_collide(bags, found, 50 * len(self), "f4")]:
            equals = waiting[keys[at], own[at]]
            matches[at] = [equals.pop()] if equals else []
        return matches

    def _arrays(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}


def fingerprints_of(bags: Bags) -> Hashes:
    """Hash the instances of each bag, rounded to float32."""
    return np.concatenate(list(map_blocks(_fingerprints, bags)))


def _fingerprints(block: Bags) -> Hashes:
    return fingerprint_bags(block.instances, block.offsets, "f4")


def families_of(bags: Bags) -> Codes:
    """Number the sets of `bags` that no split may cut."""
    return Identities.of(bags).families()


def hash_names(groups: NDArray[np.str_] | None, n_bags: int) -> NDArray[np.str_]:
    """Replace each name by a hash, which a model may keep. Blanks and hashes stay as they are."""
    if groups is None:
        return np.full(n_bags, "")

    def hashed(name: str) -> str:
        return name if _HASHED.fullmatch(name) else f"#{sha256(name.encode()).hexdigest()[:16]}"

    names, codes = np.unique(groups, return_inverse=True)
    return np.array([hashed(name) for name in names.tolist()], str)[codes]


def hash_bags(block: Bags) -> Hashes:
    """Hash bags in memory as float32 and as float64, shape (2, n_bags).

    For a long bag that is kept in float32, the first serves as both.
    """
    rounded = _fingerprints(block)
    is_long = block.sizes * block.n_features > _MOST_VALUES_HASHED_TWICE
    is_same = is_long & (block.instances.dtype == np.float32)
    exact = rounded if is_same.all() else fingerprint_bags(block.instances, block.offsets, "f8")
    return np.array([rounded, np.where(is_same, rounded, exact)])


def _made_unique(held: NDArray[np.str_], ids: NDArray[np.str_]) -> NDArray[np.str_]:
    """Number the `ids` that other bags already have, so that each bag can still be forgotten."""
    clashes = np.flatnonzero(np.isin(ids, held))
    names, taken = ids.tolist(), {*held.tolist(), *ids.tolist()}
    for at in clashes:
        names[at] = next(new for n in count(2) if (new := f"{ids[at]} ({n})") not in taken)
        taken.add(names[at])
    if len(clashes):
        warn(
            f"{len(clashes):,} of the new bags have the id of a different bag that the model "
            f"holds, so they are numbered to tell them apart: {str(ids[clashes[0]])!r} is now "
            f"{names[clashes[0]]!r}."
        )
    return np.array(names, str)


def _may_collide(bags: Bags, positions: Positions, n_others: int, precision: str) -> Mask:
    """Tell which bags at `positions` would by chance have an equal among `n_others` bags.

    Each value is taken to be drawn independently, as often as it occurs in its column, and the rows
    to have as many orders as there are rows.
    """
    if not len(positions):
        return np.zeros(0, bool)
    rng = np.random.default_rng(0)
    sizes = np.minimum(bags.sizes[positions], _ROWS_JUDGED)
    owners = np.repeat(np.arange(len(positions)), sizes)
    within = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
    with np.errstate(over="ignore"):
        sample = np.sort(bags.sample_instances(_SAMPLE_SIZE, rng).astype(precision), axis=0)
        rows = bags.take_instances(bags.offsets[positions][owners] + within).astype(precision)
    log_chances = np.zeros(len(rows))
    for known, values in zip(sample.T, rows.T, strict=True):
        counts = known.searchsorted(values, "right") - known.searchsorted(values)
        log_chances += np.log((counts + 1) / (len(known) + 1 + (len(known) < 8)))
    return np.bincount(owners, log_chances) + np.log(n_others * sizes) > 0
