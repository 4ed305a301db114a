"""What a classifier has learned from a batch of unlabelled bags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.stack import Stack

NEW_WEIGHT = 3.0


@stored("Adaptation", "stack first_weight answers novelty is_shifted replaced new_weight least_new")
@dataclass(frozen=True)
class Adaptation:
    """A second stack, with one more output for whatever was new in the batch.

    Attributes
    ----------
    stack : Stack or None
        None if the batch could teach nothing.
    first_weight : float
        What the model's own stack still counts for in the class scores.
    answers : ndarray of shape (n_batch_bags,)
    novelty : ndarray of shape (n_batch_bags,) or None
    is_shifted : bool
        Whether new sites could account for what is new in the batch.
    replaced : dict
        The earlier values of the model's attributes that were set anew.
    new_weight : float
        In novelty, the new output counts this many times as much as the best known class.
    least_new : float
        Above this new output, a bag is explained by what the batch taught.
    """

    stack: Stack | None
    first_weight: float
    answers: NDArray[Any]
    novelty: Floats | None
    is_shifted: bool
    replaced: dict[str, Any]
    new_weight: float = NEW_WEIGHT
    least_new: float = 0.3

    def outputs(self, first_scores: Floats, block: Bags) -> Floats:
        """Return the class scores and the new output, given the model's own scores of `block`."""
        assert self.stack is not None
        return blend(first_scores, self.stack.scores(block), self.first_weight)


def blend(first_scores: Floats, outputs: Floats, first_weight: float) -> Floats:
    """Move the class columns of `outputs` towards `first_scores`."""
    known = (1 - first_weight) * outputs[:, :-1] + first_weight * first_scores
    return np.c_[known, outputs[:, -1]]
