"""One tile of squared distances from one matrix product, at float32 speed without its errors.

With both sides centred, ``[-2a, ‖a‖², 1] · [b, 1, ‖b‖²] = ‖a - b‖²``. That sum cancels badly when
the distance is tiny beside the norms, so exactly those entries are worked out again in float64.
"""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from bagwise._runtime.devices import (
    Array,
    like,
    multiplies_in_full_float32,
    namespace,
    to_device,
    to_host,
)
from bagwise.pairwise.layout import TILE

# A float32 tile is off by about 3e-7 of the squared norms. Past these bounds that would exceed
# about 1e-4 of a squared distance or of a kernel value.
_TRUSTED_SHARE_OF_NORM = 4e-3
_TRUSTED_EXPONENT = 400.0
_TRUSTED_FLOAT64_EXPONENT = 1e11
_FLOAT32_NORMS = (1e-25, 1e30)

_scratch = threading.local()


def centre_of(*sides: Array) -> Array:
    """Return the median of the more compact side, in a type that loses nothing of either.

    Every close pair lies near that side, and outlying bags cannot move its median.
    """
    samples = [to_host(side[:: max(1, len(side) // 32)]) for side in sides if len(side)]
    compact = min(samples, key=lambda sample: np.ptp(sample, axis=0).max())
    return to_device(np.sort(compact, axis=0)[len(compact) // 2].astype(np.result_type(*samples)))


def scratch_tile(n_rows: int, n_columns: int, slot: str, of: Array) -> Array:
    """Return an array of the kind and type of `of`.

    In float32 it is this thread's reusable one: fresh memory would cost page faults every time.
    """
    if not isinstance(of, np.ndarray) or of.dtype != np.float32:
        return namespace(of).empty((n_rows, n_columns), dtype=of.dtype, device=of.device)
    if not hasattr(_scratch, slot):
        setattr(_scratch, slot, np.empty(TILE * TILE, np.float32))
    return getattr(_scratch, slot)[: n_rows * n_columns].reshape(n_rows, n_columns)


@dataclass(frozen=True)
class Side:
    """A tile's worth of instances, ready to be one factor of the product."""

    source: Array
    rows: NDArray[np.int64]
    centre: Array
    scale: float | None
    factor: Array
    norms: Array
    largest_norm: float

    @classmethod
    def prepare(
        cls,
        source: Array,
        rows: NDArray[np.int64],
        centre: Array,
        scale: float | None = None,
        dtype: str = "float32",
    ) -> "Side":
        """Build the right factor, or with `scale` the left one, which multiplies the product."""
        xp, width = namespace(centre), source.shape[1]
        factor = xp.empty((len(rows), width + 2), dtype=getattr(xp, dtype), device=centre.device)
        centred = factor[:, :width]
        is_run = (np.diff(rows) == 1).all()
        taken = source[rows[0] : rows[-1] + 1] if is_run else source[rows]
        with np.errstate(over="ignore", invalid="ignore"):  # float64 then takes over
            xp.subtract(to_device(taken), centre, out=centred)
            norms = xp.linalg.vecdot(centred, centred)
            if scale is None:
                factor[:, width], factor[:, width + 1] = 1, norms
            else:
                centred *= -2 * scale
                factor[:, width], factor[:, width + 1] = scale * norms, scale
        return cls(source, rows, centre, scale, factor, norms, float(norms.max()))

    def in_float64(self, subset: Any = slice(None)) -> Array:
        xp = namespace(self.centre)
        centre = xp.asarray(self.centre, dtype=xp.float64)
        return Side.prepare(self.source, self.rows[subset], centre, self.scale, "float64").factor

    def originals(self, subset: Any = slice(None)) -> Array:
        return self.source[self.rows[subset]]


def distance_tile(left: Side, right: Side) -> Array:
    """Return squared distances, valid until this thread's next tile. `left` has scale 1."""
    if not _fits_float32(left, right):
        return _float64_distances(left, right)
    tile, xp = _product(left, right), namespace(left.factor)
    error_bounds = _TRUSTED_SHARE_OF_NORM * left.norms
    imprecise = np.flatnonzero(to_host(xp.amin(tile, 1) <= error_bounds))
    if len(imprecise):
        entries = np.flatnonzero(to_host(tile[imprecise] <= error_bounds[imprecise][:, None]))
        if len(entries) > 8 * len(imprecise):
            tile[imprecise] = like(_float64_distances(left, right, imprecise), tile)
        else:
            rows, columns = np.divmod(entries, tile.shape[1])
            gaps = to_device(left.originals(imprecise[rows])) - to_device(right.originals(columns))
            tile[imprecise[rows], columns] = like(xp.linalg.vecdot(gaps, gaps), tile)
    return tile


def exponent_tile(left: Side, right: Side, largest_gamma: float) -> Array:
    """Return ``left.scale`` times the squared distances, precise enough to exponentiate."""
    # A kernel value is above 0 only between points of like norm, so the smaller side decides.
    reach = largest_gamma * min(left.largest_norm, right.largest_norm)
    if _fits_float32(left, right) and reach <= _TRUSTED_EXPONENT:
        return _product(left, right)
    if reach > _TRUSTED_FLOAT64_EXPONENT:
        squared = cdist(to_host(left.originals()), to_host(right.originals()), "sqeuclidean")
        return to_device(squared * left.scale)
    return (left.in_float64() @ right.in_float64().T).clip(max=0)


def _fits_float32(left: Side, right: Side) -> bool:
    largest = max(left.largest_norm, right.largest_norm)
    return _FLOAT32_NORMS[0] < largest < _FLOAT32_NORMS[1] and multiplies_in_full_float32()


def _product(left: Side, right: Side) -> Array:
    tile = scratch_tile(len(left.rows), len(right.rows), "product", left.factor)
    return namespace(tile).matmul(left.factor, right.factor.T, out=tile)


def _float64_distances(left: Side, right: Side, subset: Any = slice(None)) -> Array:
    factor = left.in_float64(subset)
    tile = factor @ right.in_float64().T
    tile[tile < 1e-14 * factor[:, -2:-1]] = 0  # equal points, up to rounding
    return tile
