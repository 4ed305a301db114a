"""A truncated SVD whose training bags come out looking like new ones."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

_LARGEST_GRAM = 2000


def fit_projection(
    instances: Any, offsets: NDArray[np.int64], n_components: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find the leading directions of a dense or sparse matrix, and project its rows on them.

    Direction j is ``Σ_i z_ij x_i / s_j²``, a sum over the training rows, so a training row
    projects partly on itself and comes out longer than any new row will. A novelty threshold set
    on such rows is wrong for new ones. Each bag's own terms are therefore left out of the sum.

    Returns
    -------
    components : ndarray of shape (at most n_components, n_features)
    projected : ndarray of shape (n_instances, at most n_components)
    """
    if len(offsets) < 3:
        raise ValueError("Fitting TF-IDF or PCA takes at least two bags.")
    _, singular, components = randomized_svd(
        instances, min(n_components, *instances.shape), random_state=0
    )
    kept = singular > 1e-4 * singular[0]
    if not kept.any():
        raise ValueError("All instances are the same, so there is nothing to fit a PCA on.")
    singular, components = singular[kept], components[kept].astype(np.float32)
    projected = np.asarray(instances @ components.T, np.float32)
    for start, stop in pairwise(offsets):
        own, weights = instances[start:stop], projected[start:stop] / singular**2
        is_small = stop - start <= _LARGEST_GRAM
        projected[start:stop] -= (own @ own.T) @ weights if is_small else own @ (own.T @ weights)
    return components, projected
