"""Inner folds for positive and unlabelled bags. No group is ever on both sides."""

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.base import Codes

Mask = NDArray[np.bool_]

NEVER_HELD_OUT = -1
"""The fold of a bag that no model can do without. As an index, it picks the full model."""


def group_codes(bags: Bags) -> Codes:
    """Number the groups from 0. Without groups, every bag is its own."""
    if bags.groups is None:
        return np.arange(len(bags))
    return np.unique(bags.groups, return_inverse=True)[1]


def assign_folds(
    bags: Bags,
    is_labelled: Mask,
    n_folds: int,
    rng: np.random.Generator,
    *,
    sides_apart: bool = False,
) -> Codes:
    """Return the fold in which each bag is held out, numbered from 0, or `NEVER_HELD_OUT`.

    Groups with a labelled bag are dealt into `n_folds` folds, and so are the other groups. With
    `sides_apart` those are different folds, so an unlabelled bag is scored by a model that has
    seen every labelled one. That matters when there are only a few.
    """
    groups = group_codes(bags)
    has_label = np.bincount(groups, is_labelled) > 0
    fold_of_group = np.empty(len(has_label), np.int64)
    # A lone labelled group is never held out, and must not share that fate with unlabelled ones.
    first_unlabelled = n_folds if sides_apart or has_label.sum() == 1 else 0
    for side, first in ((has_label, 0), (~has_label, first_unlabelled)):
        fold_of_group[side] = first + rng.permutation(side.sum()) % n_folds
    dealt = fold_of_group[groups]

    usable = [f for f in np.unique(dealt) if len(np.unique(is_labelled[dealt != f])) == 2]
    return np.where(np.isin(dealt, usable), np.searchsorted(usable, dealt), NEVER_HELD_OUT)


def training_masks(folds: Codes) -> list[Mask]:
    """Mark the bags that train each fold's model, and last the full model."""
    return [folds != fold for fold in range(folds.max() + 2)]
