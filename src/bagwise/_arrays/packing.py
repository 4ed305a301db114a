"""Make large arrays small on disk: round them to a grid, and pack the few values that remain."""

import zlib
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEPS = 2 ** np.arange(-14, 4, 0.25)
_SAMPLED_VALUES = 2**19
_MOST_VALUES = 2**25  # in one matrix; packing takes 16 bytes of scratch for each
_LARGEST = 6e4
_MIDDLE = 128  # small differences then leave their high byte at 0


def coarsened(array: NDArray[Any], most_bytes: float) -> NDArray[Any]:
    """Round matrices of numbers around 1 to the finest grid on which they pack in `most_bytes`.

    The grids are fixed, so rounding again adds no error until a coarser one is needed.
    """
    if array.nbytes <= most_bytes:
        return array
    matrices = array.reshape(-1, *array.shape[-2:])
    sample = matrices[..., :: -(-array.size // _SAMPLED_VALUES)]

    def fits(step: float) -> bool:
        n_bytes = sum(len(pack(_rounded(matrix, step))[2]) for matrix in sample)
        return n_bytes / sample.size <= most_bytes / array.size

    step = _STEPS[bisect_left(_STEPS, True, hi=len(_STEPS) - 1, key=fits)]
    return np.array([_rounded(each, step) for each in matrices], array.dtype).reshape(array.shape)


def can_pack(array: NDArray[Any]) -> bool:
    """Tell whether `array` is made of modest matrices whose values float16 holds exactly."""
    if array.ndim < 2 or array.dtype.kind not in "fu" or not array.size:
        return False
    if array.shape[-2] * array.shape[-1] > _MOST_VALUES:
        return False
    with np.errstate(over="ignore"):
        parts = array[..., :1, :], array  # the first rows settle it for most arrays
        return all(np.array_equal(part, part.astype(np.float16)) for part in parts)


def pack(matrix: NDArray[np.float16]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the distinct values, each column's usual rank among them, and deflated differences.

    Nothing is lost. It pays where the values are few, and those of a column are alike.
    """
    patterns = np.ascontiguousarray(matrix.T).view(np.uint16)
    is_present = np.zeros(2**16, bool)
    is_present[patterns] = True
    levels = np.flatnonzero(is_present).astype(np.uint16).view(np.float16)
    levels = levels[np.argsort(levels, kind="stable")]
    rank_of = np.zeros(2**16, np.uint16)
    rank_of[levels.view(np.uint16)] = np.arange(len(levels))
    ranks = rank_of[patterns]
    usual = ranks.mean(axis=1, keepdims=True).round().astype(np.uint16)
    high, low = np.divmod(ranks - usual + _MIDDLE, 256)
    # Rounded noise holds no repeated phrases, and searching for them is slow.
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    data = deflater.compress(np.array([high, low], np.uint8).data) + deflater.flush()
    return levels, usual, np.frombuffer(data, np.uint8)


def unpack(n_rows: int, levels: Any, usual: Any, data: Any) -> NDArray[np.float16]:
    """Undo `pack`."""
    planes = zlib.decompressobj().decompress(data.data, 2 * len(usual) * max(n_rows, 1))
    high, low = np.frombuffer(planes, np.uint8).reshape(2, len(usual), n_rows)
    return np.asarray(levels[high * np.uint16(256) + low + usual - _MIDDLE].T)


def _rounded(matrix: NDArray[Any], step: float) -> NDArray[np.float16]:
    values = np.rint(matrix.astype(np.float32) / np.float32(step)) * np.float32(step)
    return (values.clip(-_LARGEST, _LARGEST) + 0).astype(np.float16)  # the sum makes -0 into 0
