"""A few rounds of Lloyd's algorithm, for summaries that need not be the best clustering."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def kmeans(
    points: NDArray[np.floating], n_centres: int, rng: np.random.Generator, n_rounds: int = 10
) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
    """Cluster centred points, starting from randomly chosen ones.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    n_centres : int
        Fewer come back if a cluster ends up empty, as with duplicate points.
    rng : Generator
    n_rounds : int

    Returns
    -------
    centres : ndarray of shape (n_found, n_features)
        The mean of each cluster.
    assignment : ndarray of shape (n_points,)
    """
    n_points = len(points)
    centres = points[rng.permutation(n_points)[:n_centres]]
    assignment = np.full(n_points, -1)
    for _ in range(n_rounds):
        affinity = points @ centres.T
        affinity -= np.einsum("ij,ij->i", centres, centres) / 2
        _, nearest, counts = np.unique(
            affinity.argmax(axis=1), return_inverse=True, return_counts=True
        )
        if np.array_equal(nearest, assignment):
            break
        assignment = nearest
        shares = (1 / counts[assignment]).astype(points.dtype)
        centres = sparse.csc_array((shares, assignment, np.arange(n_points + 1))) @ points
    return centres, assignment
