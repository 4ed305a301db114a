"""The contract between a default estimator and its members."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bagwise._arrays.types import Floats
from bagwise.core.held_out import HeldOut
from bagwise.embedding.reduction import ReducedBags

if TYPE_CHECKING:
    from bagwise.core.training import Training


class Member(ABC):
    """One fitted way to predict a matrix of targets from bags."""

    @abstractmethod
    def scores(self, block: ReducedBags) -> Floats:
        """Predict the targets, shape (len(block), n_outputs)."""

    @abstractmethod
    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Return every instance's part in its bag's scores times that bag's row of `contrasts`."""

    @property
    def holds_every_instance(self) -> bool:
        """Whether the training data can be read back, whole, from this member."""
        return False

    def update(self, training: "Training") -> "Fit | None":
        """Fit again, on what this member kept of the staying bags and on the new ones.

        A member that kept too little returns None, and leaves the stack.
        """
        return None

    def scores_and_similarity(self, block: ReducedBags) -> tuple[Floats, Floats]:
        """Return `scores`, and how like each retained training bag each bag is.

        The similarities are all 0 for a bag far from every training bag. Only the member that an
        estimator names for it needs this method.
        """
        raise TypeError(f"{type(self).__name__} does not compare bags.")


class Fit(NamedTuple):
    """A member, and its scores of the training bags while they were held out."""

    member: Member
    held_out: HeldOut


@dataclass(frozen=True)
class Learner:
    """A named way to fit a member.

    Attributes
    ----------
    name : str
    fit : callable
        It returns None if the member does not suit the data.
    is_flexible : bool
        Whether it can fit noise well enough to need clear evidence before it counts.
    uses_pooled : bool
        Whether it reads ``bags.pooled``, which the survey then measures.
    """

    name: str
    fit: Callable[["Training"], Fit | None]
    is_flexible: bool = False
    uses_pooled: bool = False
