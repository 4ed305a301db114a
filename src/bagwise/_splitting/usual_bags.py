"""Notice when most bags of a batch are unlike the training bags, whatever the model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags

_MOST_BAGS, _FEWEST_FAMILIES = 100, 8
_ROWS_PER_BAG = 64
_HIGHEST_Z = 6.0
_LEVEL = 1e-3


@contextmanager
def already_checked() -> Iterator[None]:
    """Do not warn again, and with other counts, while parts of a scored batch are explained."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* bags are unlike the training bags")
        yield


def measured_bags(n_bags: int) -> Mask:
    """Return a mask of a sample of the training bags, large enough to know what is usual."""
    return np.random.default_rng(0).permutation(n_bags) < _MOST_BAGS


def rough_means(block: Bags, is_wanted: Mask | None = None) -> Floats:
    """Return the mean of some evenly spaced instances of each wanted bag."""
    wanted = slice(None) if is_wanted is None else is_wanted
    starts, sizes = block.offsets[:-1][wanted], block.sizes[wanted]
    counts = np.minimum(sizes, _ROWS_PER_BAG)
    firsts, owners = counts.cumsum() - counts, np.repeat(np.arange(len(counts)), counts)
    rows = (
        starts[owners] + (np.arange(len(owners)) - firsts[owners]) * sizes[owners] // counts[owners]
    )
    return np.add.reduceat(block.instances[rows], firsts, dtype=np.float64) / counts[:, None]


@stored("UsualBags", "centre scale farthest n_families")
@dataclass(frozen=True)
class UsualBags:
    """Where the training bags' means lie, and how far the farthest family lies from the others."""

    centre: Floats
    scale: Floats
    farthest: float
    n_families: int

    @classmethod
    def fit(cls, means: Floats, families: Codes) -> Self | None:
        """Return None if there are too few families to tell."""
        names = np.unique(families)
        if len(names) < _FEWEST_FAMILIES:
            return None
        farthest = max(
            float(
                np.median(cls._around(means[families != n], 0, 0).distances(means[families == n]))
            )
            for n in names
        )
        return cls._around(means, farthest, len(names))

    @classmethod
    def _around(cls, means: Floats, farthest: float, n_families: int) -> Self:
        centre = means.mean(axis=0)
        return cls(centre, means.std(axis=0) + 1e-6 * np.abs(centre) + 1e-30, farthest, n_families)

    def distances(self, means: Floats) -> Floats:
        """Return each bag's mean squared z-score."""
        with np.errstate(over="ignore"):
            scores = np.abs(means - self.centre) / self.scale
        return np.mean(np.minimum(scores, _HIGHEST_Z) ** 2, axis=1)

    def are_unlike(self, distances: Floats) -> bool:
        """Tell whether most of these bags lie beyond every training bag, and not by chance."""
        n_far, n_bags = int(np.sum(distances > self.farthest)), len(distances)
        return n_far > n_bags / 2 and bdtrc(n_far - 1, n_bags, 3 / (self.n_families + 1)) < _LEVEL

    def check(self, distances: Floats) -> None:
        """Warn if these bags `are_unlike` the training bags."""
        if self.are_unlike(distances):
            n_far, n_bags = int(np.sum(distances > self.farthest)), len(distances)
            warn(
                f"{n_far:,} of these {n_bags:,} bags are unlike the training bags: their features "
                "have other typical values. The answers may be wrong. Check that they were "
                "measured and scaled in the same way, with the same units, depth or scanner, and "
                "that they do not have far fewer instances."
            )
