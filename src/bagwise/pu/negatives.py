"""Check the bags that a user has rejected."""

import numpy as np
from numpy.typing import ArrayLike

from bagwise._arrays.types import Mask


def as_negatives(negatives: ArrayLike | None, is_labelled: Mask) -> Mask | None:
    """Return `negatives` as a mask that leaves some bag unlabelled, and overlaps no positive."""
    if negatives is None:
        return None
    mask = np.asarray(negatives)
    if mask.shape != is_labelled.shape or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"negatives must hold True or False for each of the {len(is_labelled)} bags, as "
            "y == the_negative_label does."
        )
    mask = mask.astype(bool)
    if both := int(np.sum(mask & is_labelled)):
        raise ValueError(
            f"{both} of the bags are marked as both positive and negative. Decide which each of "
            "them is, and mark it only once."
        )
    if (mask | is_labelled).all():
        raise ValueError("Every bag has been checked, so none is left to rank.")
    return mask
