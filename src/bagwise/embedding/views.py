"""The ways the kernel bank looks at instances: two scalings, two widths and two weightings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes
from bagwise._runtime.devices import Array
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.embedding.plan import is_large
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import SCALINGS, Moments, Scaler
from bagwise.pairwise import nearest_squared_distances

GAMMAS = (1.0, 4.0)

_LOWEST_POWER = 3.0
_REFERENCE_BAGS = 64
_FEWEST_REFERENCE_BAGS = 8
_REFERENCE_BAG_SIZE = 32
_REFERENCE_INSTANCES, _REFERENCE_INSTANCES_IF_LARGE = 1024, 512


@stored("View", "scaler gammas references median_rarity rarity_spread power")
@dataclass(frozen=True)
class View:
    """One scaling of the features, and how rare an instance is under it.

    An instance's rarity is its mean distance to the nearest instance of each reference bag. What
    most bags contain cannot tell them apart, so the rare instances are the likely keys.

    Attributes
    ----------
    scaler : Scaler
    gammas : tuple of float
        The widths of its kernels. Each has two: with uniform weights, and with rarity weights.
    references : Bags
        A few training bags, scaled, with a sample standing for each large one.
    median_rarity, rarity_spread : float
        A logistic distribution fitted to the rarity of training instances.
    power : float
        The rarity weight is this power of the quantile in that distribution. A quantile levels
        off, so that one outlier cannot outweigh the keys of its bag.
    """

    scaler: Scaler
    gammas: tuple[float, ...]
    references: Bags
    median_rarity: float
    rarity_spread: float
    power: float

    @property
    def n_kernels(self) -> int:
        """One for each width and weighting."""
        return 2 * len(self.gammas)

    def emphasis(self, instances: Array) -> NDArray[np.float64]:
        """Return the log of the rarity weight of each row of unscaled `instances`."""
        rarity = _rarity(self.scaler, self.references, instances)
        standardised = (rarity - self.median_rarity) / self.rarity_spread
        return np.asarray(self.power * log_expit(standardised))

    def weights(self, sample: Sample, instances: Array = None) -> NDArray[np.float64]:
        """Return the even and the rarity weights, shape (2, n_instances); each sums to 1 in a bag.

        `instances` are the sample's, if they are on the device already.
        """
        emphasis = self.emphasis(sample.bags.instances if instances is None else instances)
        starts, sizes = sample.bags.offsets[:-1], sample.bags.sizes
        relative = np.exp(emphasis - np.repeat(np.maximum.reduceat(emphasis, starts), sizes))
        by_rarity = sample.weights * relative / np.repeat(sample.means(relative), sizes)
        return np.stack([sample.weights, by_rarity])


def fit_views(
    bags: ReducedBags,
    moments: Moments,
    families: Codes,
    typical: NDArray[Any],
    rng: np.random.Generator,
) -> tuple[View, ...]:
    """Fit one view for each of `SCALINGS`.

    `typical` holds instances typical of `bags`. Bags of one family give one reference between
    them, if there are enough families.
    """
    room = _REFERENCE_INSTANCES_IF_LARGE if is_large(bags.original) else _REFERENCE_INSTANCES
    references = _choose_references(bags.sample, families, room, rng)
    # Larger bags can afford to rest on a smaller share of their instances.
    power = max(_LOWEST_POWER, float(np.sqrt(np.median(bags.sizes))) / 2)
    views = []
    for rule in SCALINGS:
        scaler = Scaler.from_moments(moments, rule)
        scaled = scaler.transform(references)
        low, median, high = np.percentile(_rarity(scaler, scaled, typical), [25, 50, 75])
        # The floor keeps rounding errors from deciding the weights when most instances tie.
        spread = max((high - low) / (2 * np.log(3)), 0.02 * median, 1e-3)
        views.append(View(scaler, GAMMAS, scaled, float(median), float(spread), power))
    return tuple(views)


def _rarity(scaler: Scaler, references: Bags, instances: Array) -> NDArray[np.float64]:
    means = np.empty(len(instances))

    def fill(rows: slice) -> None:
        scaled = scaler.transform_instances(instances[rows])
        distances = np.sqrt(nearest_squared_distances(references, scaled), dtype=np.float64)
        # The nearest reference is left out: for a training instance it may be its own bag.
        means[rows] = (distances.sum(axis=0) - distances.min(axis=0)) / max(len(references) - 1, 1)

    thread_map(fill, row_runs(len(instances)))
    return means


def _choose_references(
    sample: Sample, families: Codes, room: int, rng: np.random.Generator
) -> Bags:
    order = rng.permutation(len(sample))
    firsts = np.sort(np.unique(families[order], return_index=True)[1])
    order = order[firsts] if len(firsts) >= _FEWEST_REFERENCE_BAGS else order
    sizes = np.minimum(sample.bags.sizes[order[:_REFERENCE_BAGS]], _REFERENCE_BAG_SIZE)
    chosen = sample[order[: np.sum(np.cumsum(sizes) <= room)]]
    return chosen.thinned(chosen.weights, _REFERENCE_BAG_SIZE, rng).bags
