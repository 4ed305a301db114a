"""Split bags into folds. A family (bags of one group, or copies of a bag) is never split."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedKFold

from bagwise._arrays.types import Codes, Floats, Mask, Positions

NEVER_HELD_OUT = -1
"""The fold of a bag that no model can do without. As an index, it picks the full model."""


def number_families(*ties: NDArray[Any] | None) -> Codes:
    """Number the items by first appearance, giving one number to those that any key ties.

    Each of `ties` has a key for each item; a blank text ties nothing.
    """
    keys = [each for each in ties if each is not None]
    items = np.arange(len(keys[0]))
    leaders = []
    for each in keys:
        _, firsts, codes = np.unique(each, return_index=True, return_inverse=True)
        leaders.append(np.where(each.dtype.kind == "U" and each == "", items, firsts[codes]))
    ends = np.tile(items, len(keys)), np.concatenate(leaders)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(items), len(items)))
    return connected_components(links, directed=False)[1].astype(np.int64)


def deal_folds(
    strata: NDArray[Any], families: Codes, n_folds: int, seed: int | np.random.Generator | None
) -> Codes:
    """Give each item a fold from 0, spreading every stratum evenly and keeping families whole.

    There are fewer than `n_folds` only if there are fewer families.
    """
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    family_of = np.unique(families, return_inverse=True)[1]
    folds = np.zeros(len(codes), np.int64)
    rng = np.random.default_rng(seed)
    if family_of.max() + 1 == len(codes) and sizes.max() >= n_folds > 1:
        state = seed if isinstance(seed, int) else int(rng.integers(2**31))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splitter = StratifiedKFold(n_folds, shuffle=True, random_state=state)
            for fold, (_, held_out) in enumerate(splitter.split(codes, codes)):
                folds[held_out] = fold
        return folds
    # The largest family first, each into the fold that has the least of its strata so far.
    family_sizes = np.bincount(family_of)
    bags_of = np.split(np.argsort(family_of, kind="stable"), family_sizes.cumsum()[:-1])
    filled, totals = np.zeros((len(sizes), n_folds)), np.zeros(n_folds)
    for family in np.lexsort((rng.random(len(bags_of)), -family_sizes)):
        own = codes[bags_of[family]]
        fold = np.lexsort((totals, (1 / sizes[own] ** 2) @ filled[own]))[0]
        folds[bags_of[family]] = fold
        np.add.at(filled[:, fold], own, 1)
        totals[fold] += len(own)
    return folds


def deal_pu_folds(
    is_positive: Mask, families: Codes, n_folds: int, rng: np.random.Generator, *, apart: bool
) -> Codes:
    """Deal the families with a positive bag into `n_folds` folds, and the others likewise.

    If the sides are `apart`, those are different folds, so the other bags are scored by models
    that have seen every positive. That matters when there are only a few. A fold without which
    one side would be empty is `NEVER_HELD_OUT`.
    """
    has_positive = (np.bincount(families, is_positive) > 0)[families]
    dealt = np.empty(len(families), np.int64)
    # A side with one family is never held out, and must not share that fate with the other.
    apart |= 1 in (len(set(families[has_positive])), len(set(families[~has_positive])))
    for side, first in ((has_positive, 0), (~has_positive, n_folds * apart)):
        if side.any():
            dealt[side] = first + deal_folds(is_positive[side], families[side], n_folds, rng)
    usable = [f for f in np.unique(dealt) if len(np.unique(is_positive[dealt != f])) == 2]
    return np.where(np.isin(dealt, usable), np.searchsorted(usable, dealt), NEVER_HELD_OUT)


def shuffled_ranks(strata: Codes, rng: np.random.Generator) -> Positions:
    """Return each item's place in a shuffle of its stratum."""
    order = np.argsort(strata + rng.random(len(strata)))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return ranks


def thin_strata(
    strata: Codes, weights: Floats, most: int, rng: np.random.Generator
) -> tuple[Positions, Floats]:
    """Keep `most` items by thinning the largest strata, whose weights rise to make up for it."""
    chosen = np.sort(np.argsort(shuffled_ranks(strata, rng), kind="stable")[:most])
    own = strata[chosen]
    return chosen, weights[chosen] * np.bincount(strata)[own] / np.bincount(own)[own]
