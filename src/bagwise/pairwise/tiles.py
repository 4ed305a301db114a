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

from bagwise.pairwise.layout import TILE

# A float32 tile is off by about 3e-7 of the squared norms. Past these bounds that would exceed
# about 1e-4 of a squared distance or of a kernel value.
TRUSTED_SHARE_OF_NORM = 4e-3
TRUSTED_EXPONENT = 400.0
_TRUSTED_FLOAT64_EXPONENT = 1e11
FLOAT32_NORMS = (1e-25, 1e30)

_scratch = threading.local()


def centre_of(*sides: NDArray[Any]) -> NDArray[Any]:
    """Return the median of the more compact side, in a type that loses nothing of either.

    Every close pair lies near that side, and wild bags cannot drag its median away.
    """
    samples = [side[:: max(1, len(side) // 64)] for side in sides if len(side)]
    compact = min(samples, key=lambda sample: np.ptp(sample, axis=0).max())
    return np.sort(compact, axis=0)[len(compact) // 2].astype(np.result_type(*sides))


def scratch_tile(n_rows: int, n_columns: int, slot: str = "product") -> NDArray[np.float32]:
    """Return this thread's reusable tile: fresh memory would cost page faults on every product."""
    if not hasattr(_scratch, slot):
        setattr(_scratch, slot, np.empty(TILE * TILE, np.float32))
    return getattr(_scratch, slot)[: n_rows * n_columns].reshape(n_rows, n_columns)


@dataclass(frozen=True)
class Side:
    """Up to `TILE` instances, ready to be one factor of the product."""

    source: NDArray[Any]
    rows: NDArray[np.int64]
    centre: NDArray[Any]
    scale: float | None
    factor: NDArray[Any]
    norms: NDArray[Any]

    @classmethod
    def prepare(
        cls,
        source: NDArray[Any],
        rows: NDArray[np.int64],
        centre: NDArray[Any],
        scale: float | None = None,
        dtype: type = np.float32,
    ) -> "Side":
        """Build the right factor, or with `scale` the left one, which multiplies the product."""
        width = source.shape[1]
        factor: NDArray[Any] = np.empty((len(rows), width + 2), dtype)
        centred = factor[:, :width]
        with np.errstate(
            over="ignore", invalid="ignore"
        ):  # float64 takes over where this overflows
            np.subtract(source[rows], centre, out=centred, casting="same_kind")
            norms = np.einsum("ij,ij->i", centred, centred)
            if scale is None:
                factor[:, width], factor[:, width + 1] = 1, norms
            else:
                centred *= -2 * scale
                factor[:, width], factor[:, width + 1] = scale * norms, scale
        return cls(source, rows, centre, scale, factor, norms)

    def in_float64(self, subset: Any = slice(None)) -> NDArray[np.float64]:
        centre = self.centre.astype(np.float64)
        return Side.prepare(self.source, self.rows[subset], centre, self.scale, np.float64).factor


def distance_tile(left: Side, right: Side) -> NDArray[Any]:
    """Return squared distances, valid until this thread's next tile. `left` has scale 1."""
    if not _fits_float32(left, right):
        return _float64_distances(left, right)
    tile = _product(left, right)
    doubt = TRUSTED_SHARE_OF_NORM * left.norms
    doubtful = np.flatnonzero(tile.min(axis=1) <= doubt)
    if len(doubtful):
        entries = np.flatnonzero(tile[doubtful] <= doubt[doubtful, None])
        if len(entries) > 8 * len(doubtful):
            tile[doubtful] = _float64_distances(left, right, doubtful)
        else:
            rows, columns = np.divmod(entries, tile.shape[1])
            tile[doubtful[rows], columns] = _by_differences(left, doubtful[rows], right, columns)
    return tile


def exponent_tile(left: Side, right: Side, largest_gamma: float) -> NDArray[Any]:
    """Return ``left.scale`` times the squared distances, precise enough to exponentiate."""
    # A kernel value is above 0 only between points of like norm, so the smaller side decides.
    reach = largest_gamma * float(min(left.norms.max(), right.norms.max()))
    if _fits_float32(left, right) and reach <= TRUSTED_EXPONENT:
        return _product(left, right)
    if reach > _TRUSTED_FLOAT64_EXPONENT:
        return cdist(left.source[left.rows], right.source[right.rows], "sqeuclidean") * left.scale
    return np.minimum(left.in_float64() @ right.in_float64().T, 0)


def _fits_float32(left: Side, right: Side) -> bool:
    return FLOAT32_NORMS[0] < float(max(left.norms.max(), right.norms.max())) < FLOAT32_NORMS[1]


def _product(left: Side, right: Side) -> NDArray[np.float32]:
    tile = scratch_tile(len(left.rows), len(right.rows))
    return np.matmul(left.factor, right.factor.T, out=tile)


def _float64_distances(left: Side, right: Side, subset: Any = slice(None)) -> NDArray[np.float64]:
    factor = left.in_float64(subset)
    tile = factor @ right.in_float64().T
    np.copyto(tile, 0, where=tile < 1e-14 * factor[:, -2:-1])  # equal points, up to rounding
    return tile


def _by_differences(
    left: Side, rows: NDArray[np.int64], right: Side, columns: NDArray[np.int64]
) -> NDArray[Any]:
    differences = left.source[left.rows[rows]] - right.source[right.rows[columns]]
    return np.einsum("ij,ij->i", differences, differences)
