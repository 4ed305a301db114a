"""Stacked regression (Breiman, 1996): mix members by how well they predict held-out samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls


def fit_shares(
    held_out: NDArray[np.floating[Any]], codes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return non-negative least-squares weights of the members, scaled to sum to 1.

    `held_out` has shape (n_samples, n_classes, n_members), and aims at the one-hot `codes`.
    """
    _, n_classes, n_members = held_out.shape
    shares = nnls(held_out.reshape(-1, n_members), np.eye(n_classes)[codes].ravel())[0]
    if not shares.any():  # no member predicts anything
        shares = np.ones(n_members)
    return shares / shares.sum()
