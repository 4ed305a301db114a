"""Reference bags: a bounded sample of the training data that other bags are compared with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.members.sides import Sides
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_neighbors

_MOST_BAGS = 256
_FEWEST_POSITIVE_BAGS = 32  # large bags are trimmed rather than going below this many
_OTHER_BAGS_PER_LANDMARK = 1 / 8


@stored("References", "scaler bags positions n_labelled=n_positive")
@dataclass(frozen=True)
class References:
    """Scaled training bags, the positive ones first. Their instances are the landmarks.

    Attributes
    ----------
    scaler : Scaler
    bags : Bags
    positions : array of shape (len(bags),)
        Where each one was among the training bags.
    n_positive : int
    """

    scaler: Scaler
    bags: Bags
    positions: Codes
    n_positive: int

    @classmethod
    def draw(cls, sides: Sides, n_landmarks: int) -> Self:
        """Keep at most `n_landmarks` instances, of which the positive bags may have half.

        Those stay whole if they can, to keep their keys. Of the others, many trimmed bags tell
        more than a few whole ones.
        """
        training, is_positive = sides.training, sides.is_positive.any(axis=1)
        bags, rng = training.bags.sample.bags, training.rng()
        positive = rng.permutation(np.flatnonzero(is_positive))[: _MOST_BAGS // 2]
        first = _allowances(bags.sizes[positive], n_landmarks // 2, _FEWEST_POSITIVE_BAGS)
        others = rng.permutation(np.flatnonzero(~is_positive))[: _MOST_BAGS - len(first)]
        room = int(n_landmarks - first.sum())
        second = _allowances(bags.sizes[others], room, 1 + int(_OTHER_BAGS_PER_LANDMARK * room))
        positions = np.concatenate([positive[: len(first)], others[: len(second)]])
        scaler = Scaler.from_moments(training.moments)
        kept = [
            _trim(scaler.transform_instances(bags[position]), allowance, rng)
            for position, allowance in zip(positions, [*first, *second], strict=True)
        ]
        return cls(scaler, Bags(kept), positions, len(first))


def _allowances(sizes: Codes, total: int, fewest_bags: int) -> Codes:
    """Share `total` instances among the first few bags, and return how many each one keeps."""
    n_whole = int(np.searchsorted(np.cumsum(sizes), total, "right"))
    kept = sizes[: max(n_whole, min(fewest_bags, total))]
    caps = np.arange(1, total + 1)
    cap = caps[np.minimum(kept, caps[:, None]).sum(axis=1) <= total][-1]
    return np.minimum(kept, cap)


def _trim(bag: Floats, allowance: int, rng: np.random.Generator) -> Floats:
    """Keep a random half, and the instances least like that half: they may be rare keys."""
    if len(bag) <= allowance:
        return bag
    typical, rest = np.split(rng.permutation(len(bag)), [allowance - allowance // 2])
    gaps = nearest_neighbors(bag, bag[typical], 1)[0][rest, 0]
    return bag[np.concatenate([typical, rest[np.argsort(-gaps)[: allowance // 2]]])]
