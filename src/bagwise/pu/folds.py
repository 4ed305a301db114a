"""Inner folds for positive and unlabelled bags. No group is ever on both sides."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Mask
from bagwise._splitting.folds import NEVER_HELD_OUT, deal_pu_folds
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags


@dataclass(frozen=True)
class Folds:
    """How the training bags are held out. Every array has shape (n_bags,).

    Attributes
    ----------
    is_labelled : array of bool
    families : array of int
        Bags that share a number, being of one group or exact copies, are held out together.
    of_bag : array of int
        The fold that holds each bag out, numbered from 0, or `NEVER_HELD_OUT`.
    """

    is_labelled: Mask
    families: Codes
    of_bag: Codes

    @classmethod
    def deal(
        cls, bags: Bags, is_labelled: Mask, rng: np.random.Generator, n_folds: int = 5
    ) -> Self:
        """Deal the families with a labelled bag into `n_folds` folds, and the others likewise."""
        families = families_of(bags)
        return cls(
            is_labelled, families, deal_pu_folds(is_labelled, families, n_folds, rng, apart=False)
        )

    @property
    def complete(self) -> bool:
        """Whether every bag is held out once."""
        return bool((self.of_bag != NEVER_HELD_OUT).all())

    @property
    def independence(self) -> float:
        """The families per bag, on the side that has fewer."""
        sides = (self.is_labelled, ~self.is_labelled)
        return min(len(np.unique(self.families[side])) / int(side.sum()) for side in sides)

    def training_masks(self, *, with_full_model: bool = False) -> list[Mask]:
        """Return each fold's mask of training bags, then one of all bags if wanted or needed."""
        n_models = self.of_bag.max() + 1 + (with_full_model or not self.complete)
        return [self.of_bag != fold for fold in range(n_models)]
