"""Inner folds for positive and unlabelled bags. No group is ever on both sides."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.base import Codes
from bagwise.embedding.roster import Roster

Mask = NDArray[np.bool_]

NEVER_HELD_OUT = -1
"""The fold of a bag that no model can do without. As an index, it picks the full model."""


@dataclass(frozen=True)
class Folds:
    """How the training bags are held out. Every array has shape (n_bags,).

    Attributes
    ----------
    is_labelled : array of bool
    units : array of int
        Bags that share a number, being of one group or exact copies, are held out together.
    of_bag : array of int
        The fold that holds each bag out, numbered from 0, or `NEVER_HELD_OUT`.
    """

    is_labelled: Mask
    units: Codes
    of_bag: Codes

    @classmethod
    def deal(
        cls,
        bags: Bags,
        is_labelled: Mask,
        rng: np.random.Generator,
        n_folds: int = 5,
        *,
        sides_apart: bool = False,
    ) -> Self:
        """Deal the units with a labelled bag into `n_folds` folds, and the other units likewise.

        With `sides_apart` those are different folds, so an unlabelled bag is scored by a model
        that has seen every labelled one. That matters when there are only a few.
        """
        units = Roster.of(bags).units()
        has_label = np.bincount(units, is_labelled) > 0
        # A side with one unit is never held out, and must not share that fate with the other side.
        apart = sides_apart or min(has_label.sum(), np.sum(~has_label)) == 1
        fold_of_unit = np.empty(len(has_label), np.int64)
        for side, first in ((has_label, 0), (~has_label, n_folds * apart)):
            fold_of_unit[side] = first + rng.permutation(side.sum()) % n_folds
        dealt = fold_of_unit[units]

        usable = [f for f in np.unique(dealt) if len(np.unique(is_labelled[dealt != f])) == 2]
        numbers = np.where(np.isin(dealt, usable), np.searchsorted(usable, dealt), NEVER_HELD_OUT)
        return cls(is_labelled, units, numbers)

    @property
    def complete(self) -> bool:
        """Whether every bag is held out once."""
        return bool((self.of_bag != NEVER_HELD_OUT).all())

    def training_masks(self, *, with_full_model: bool = False) -> list[Mask]:
        """Mark the bags that train each fold's model. The full one is last, if wanted or needed."""
        n_models = self.of_bag.max() + 1 + (with_full_model or not self.complete)
        return [self.of_bag != fold for fold in range(n_models)]
