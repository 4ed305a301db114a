"""A truncated SVD whose training bags come out looking like new ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

_FOLDS = 5


def fit_projection(
    instances: Any, offsets: NDArray[np.int64], n_components: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find the leading directions of a dense or sparse matrix, and project its rows on them.

    A row that helped to find the directions projects on them further, and more distinctively,
    than any new row will, so a novelty threshold set on such rows is wrong for new ones. Each
    fifth of the bags is therefore projected on directions found without it, which are first
    rotated onto the final ones (orthogonal Procrustes).

    Returns
    -------
    components : ndarray of shape (at most n_components, n_features)
    projected : ndarray of shape (n_instances, at most n_components)
    """
    n_bags = len(offsets) - 1
    if n_bags < 2:
        raise ValueError("Fitting TF-IDF or PCA takes at least two bags.")
    components = _leading_directions(instances, n_components)
    if not len(components):
        raise ValueError("All instances are the same, so there is nothing to fit a PCA on.")
    projected = np.empty((instances.shape[0], len(components)), np.float32)
    folds = np.repeat(np.arange(n_bags) % _FOLDS, np.diff(offsets))
    for fold in range(min(_FOLDS, n_bags)):
        directions = _leading_directions(instances[folds != fold], n_components)
        left, _, right = np.linalg.svd(directions @ components.T, full_matrices=False)
        projected[folds == fold] = (instances[folds == fold] @ directions.T) @ (left @ right)
    return components, projected


def _leading_directions(instances: Any, count: int) -> NDArray[np.float32]:
    _, singular, directions = randomized_svd(
        instances, min(count, *instances.shape), n_iter=4, random_state=0
    )
    return directions[singular > 1e-4 * singular[0]].astype(np.float32)
