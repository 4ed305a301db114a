"""Spectral clustering (Ng, Jordan and Weiss, NIPS 2001) that chooses its number of clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from sklearn.cluster import AgglomerativeClustering
from sklearn.preprocessing import normalize

from bagwise.pairwise import nearest_neighbors

_MOST_CLUSTERS = 20
_LEAKAGE = 0.035  # about the share of a cluster's links that may lead out of it


def spectral_clusters(
    points: NDArray[Any], owners: NDArray[Any], n_clusters: int | None = None
) -> NDArray[np.int64]:
    """Cut the nearest-neighbour graph where few links cross; there may be no such place.

    The normalised Laplacian has one eigenvalue near 0 for each nearly separate part of the graph.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        The time is cubic in their number.
    owners : ndarray of int, shape (n_points,)
        Points of one owner are not linked, since their likeness proves nothing.
    n_clusters : int, optional

    Returns
    -------
    ndarray of shape (n_points,)
    """
    n_points = len(points)
    if n_points == 1:
        return np.zeros(1, np.int64)
    # With a fixed number of neighbours, a large enough sample of one class would fall apart.
    n_neighbours = max(n_points // 30, int(np.clip(n_points // 4, 5, 10)))
    distances, neighbours = nearest_neighbors(points, points, n_neighbours, (owners, owners))
    links = np.zeros((n_points, n_points))
    np.put_along_axis(links, neighbours, np.isfinite(distances), axis=1)
    links += links.T + 1e-6  # a point without links must not count as a cluster
    scale = links.sum(axis=1) ** -0.5
    laplacian = np.eye(n_points) - scale[:, None] * links * scale
    last = min(n_clusters or _MOST_CLUSTERS, n_points) - 1
    values, vectors = eigh(laplacian, subset_by_index=(0, last))
    found = len(values) if n_clusters else int(np.sum(values < _LEAKAGE))
    return AgglomerativeClustering(found).fit_predict(normalize(vectors[:, :found]))
