"""Round large arrays to a grid, so that a model file can pack them."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEPS = 2 ** np.arange(-14, 4, 0.25)
_ROWS_MEASURED = 512
_LARGEST = 6e4


def rounded_to_fit(array: NDArray[Any], most_bytes: float) -> NDArray[Any]:
    """Round matrices of numbers around 1 to the finest grid on which they fit in `most_bytes`.

    A column of variance v takes about ``log2(1 + 2πe v / step²) / 2`` bits a number, which is the
    entropy of a rounded Gaussian. The grids are fixed, so rounding again adds no error until a
    coarser one is needed.
    """
    if array.nbytes <= most_bytes:
        return array
    variances = array[..., :: -(-array.shape[-2] // _ROWS_MEASURED), :].var(axis=-2, dtype=float)

    def fits(step: float) -> bool:
        bits = np.log2(1 + 2 * np.pi * np.e * variances / step**2).mean() / 2
        return bool(bits * array.size <= 8 * most_bytes)

    step = np.float32(_STEPS[bisect_left(_STEPS, True, hi=len(_STEPS) - 1, key=fits)])
    rounded = np.empty(array.shape, array.dtype)
    for index in np.ndindex(array.shape[:-2]):
        values = (np.rint(array[index].astype(np.float32) / step) * step).clip(-_LARGEST, _LARGEST)
        rounded[index] = (values + 0).astype(np.float16)  # the sum makes -0 into 0
    return rounded
