"""Pack matrices of few distinct values, such as rounded ones, without loss."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_VALUES = 2**25  # in one matrix; packing takes 16 bytes of scratch for each
_MIDDLE = 128  # small differences then leave their high byte at 0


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
