"""Weights on the simplex that favour each bag's instances with the smallest losses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def simplex_weights(
    losses: NDArray[Any], offsets: NDArray[np.int64], penalty: float
) -> NDArray[np.float64]:
    """Minimise ``a·losses + penalty ‖a‖²`` over the simplex, separately in every bag.

    The optimum is ``max(0, level - loss) / (2 penalty)``, at the level that makes a bag's weights
    sum to 1. Michelot's method finds all the levels together, without sorting: work out the level
    as if every remaining instance had weight, drop those above it, and repeat.

    Parameters
    ----------
    losses : array of shape (n_instances,)
    offsets : array of shape (n_bags + 1,)
        Bag i is ``losses[offsets[i]:offsets[i + 1]]``.
    penalty : float
    """
    starts, sizes = offsets[:-1], np.diff(offsets)
    # Measured from the bag's smallest loss, that instance stays in whatever the rounding.
    excess = losses - np.repeat(np.minimum.reduceat(losses, starts), sizes)
    active = excess < 2 * penalty
    while True:
        totals = np.add.reduceat(excess * active, starts)
        counts = np.add.reduceat(active, starts, dtype=np.int64)
        room = np.repeat((2 * penalty + totals) / counts, sizes) - excess
        if not (active & (room <= 0)).any():
            return np.where(active, room, 0.0) / (2 * penalty)
        active &= room > 0
