"""Hash bags so that the same instances, in any order, give the same number. Models store it."""

from hashlib import sha256, shake_256
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Positions

_VALUES_IN_CACHE = 2**16


def fingerprint_bags(
    instances: NDArray[Any], offsets: Positions, precision: str = "f4"
) -> NDArray[np.uint64]:
    """Return each bag's hash.

    Values are rounded to `precision` first. In float32 a bag is the same whether it was kept in
    that type, in float64 or as decimal text.
    """
    n_words = instances.shape[1] * np.dtype(precision).itemsize // 4
    factors = np.frombuffer(shake_256(b"bagwise").digest(8 * n_words), "<u8")
    by_row = np.empty(len(instances), "<u8")
    for rows in row_runs(len(instances), _VALUES_IN_CACHE // instances.shape[1]):
        with np.errstate(over="ignore"):
            # Adding 0 turns -0.0 into 0.0.
            values: NDArray[Any] = np.ascontiguousarray(instances[rows], precision) + 0
        by_row[rows] = np.einsum("ij,j->i", values.view(np.uint32), factors)
    return hash_arrays(np.sort(by_row[start:stop]) for start, stop in pairwise(offsets))


def hash_arrays(arrays: Any) -> NDArray[np.uint64]:
    """Hash the bytes of each array to 64 bits."""
    hashes = b"".join(sha256(np.ascontiguousarray(each).data).digest()[:8] for each in arrays)
    return np.frombuffer(hashes, "<u8")
