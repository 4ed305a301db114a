"""Choose between the exact and the linear-time path, and give each training bag its part."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._splitting.folds import number_families, shuffled_ranks
from bagwise.bags import Bags
from bagwise.embedding.sample import Sample
from bagwise.parameters import BOOLEAN, one_of, whole_number

LANDMARKS_RULE = one_of("auto") | BOOLEAN | whole_number(2)

EXACT_INSTANCES = 10_000
EXACT_BAGS = 2_500
N_LANDMARKS = 640
N_ANCHORS = 1024
RETAINED_BAGS = 5_000

_FAMILIES_TO_RESERVE = 120
_RESERVE_ONE_IN = 3


@dataclass(frozen=True)
class Plan:
    """The parts that the training bags play in a fit.

    Attributes
    ----------
    n_landmarks : int
        How many to draw from the bags at hand; 0 on the exact path.
    families : ndarray of shape (n_bags,)
        Bags of one number, being of one group or copies, are held out together.
    reserved : ndarray of bool
        The bags that give nothing to the projection, landmarks and anchors. Those that do are
        expressed better than a new bag is, so their held-out scores are too good.
    anchors : ndarray of int
        The bags that kernels are measured against: all, in order, unless there are many.
    retained : ndarray of int
        The bags that the model remembers, which include the anchors.
    """

    n_landmarks: int
    families: Codes
    reserved: Mask
    anchors: Positions
    retained: Positions

    @classmethod
    def draw(
        cls,
        n_landmarks: int,
        families: Codes,
        strata: Codes,
        reserved: Mask,
        n_anchors: int | None,
        rng: np.random.Generator,
    ) -> Self:
        """Choose the anchors. Without `n_anchors`, every bag is one."""
        # Copies were not yet known when the bags were reserved, so each follows its first.
        reserved = reserved[np.unique(families, return_index=True)[1][families]]
        anchors = retained = np.arange(len(strata))
        if n_anchors and len(strata) > EXACT_BAGS:
            anchors = _choose_anchors(strata, reserved, n_anchors, rng)
            others = rng.permutation(np.setdiff1d(retained, anchors))
            retained = np.union1d(anchors, others[: RETAINED_BAGS - len(anchors)])
        return cls(n_landmarks, families, reserved, anchors, retained)

    @property
    def calibrating(self) -> Positions:
        """The bags whose held-out scores are like a new bag's."""
        return calibrating(self.reserved)

    def draw_instances(self, sample: Sample, count: int, rng: np.random.Generator) -> Floats:
        """Draw instances of the last bags, if not reserved; each bag has an equal say."""
        return sample.draw(count, rng, 1.0 - self.reserved[len(self.reserved) - len(sample) :])


def is_large(bags: Bags) -> bool:
    """Tell whether comparing every two instances, or every two bags, would take too long."""
    return bags.n_instances > EXACT_INSTANCES or len(bags) > EXACT_BAGS


def count_landmarks(bags: Bags, landmarks: str | bool | int) -> int:
    """Return the number that the parameter `landmarks` stands for; 0 is the exact path."""
    wanted = is_large(bags) if landmarks == "auto" else landmarks
    return N_LANDMARKS if wanted == 1 else int(wanted)


def calibrating(reserved: Mask) -> Positions:
    """Return the reserved bags, or all if there are none."""
    return np.flatnonzero(reserved | ~reserved.any())


def reserve(bags: Bags, strata: Codes, rng: np.random.Generator, *, always: bool = False) -> Mask:
    """Mark every third group of each stratum, if there are groups enough to spare them."""
    group_of = np.arange(len(bags)) if bags.groups is None else number_families(bags.groups)
    firsts = np.unique(group_of, return_index=True)[1]
    is_third = shuffled_ranks(strata[firsts], rng) % _RESERVE_ONE_IN == _RESERVE_ONE_IN - 1
    return is_third[group_of] & (always or len(firsts) >= _FAMILIES_TO_RESERVE)


def _choose_anchors(
    strata: Codes, reserved: Mask, n_anchors: int, rng: np.random.Generator
) -> Positions:
    """Draw bags not reserved: a quarter evenly, the rest by the root of each stratum's size."""
    candidates = np.flatnonzero(~reserved)
    own = strata[candidates]
    ranks = shuffled_ranks(own, rng) - n_anchors // (4 * len(np.unique(own)))
    order = np.argsort(ranks / np.sqrt(np.bincount(own)[own]), kind="stable")
    return np.sort(candidates[order[:n_anchors]])
