"""A truncated SVD whose training bags come out looking like new ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.extmath import randomized_svd

_FOLDS = 5


def held_out_units(groups: ArrayLike | None, n_bags: int) -> NDArray[np.int64]:
    """Number the bags by their group, or one by one if there are not several groups."""
    if groups is None:
        return np.arange(n_bags)
    if np.shape(groups) != (n_bags,):
        raise ValueError(f"There are {n_bags} inputs, but groups has shape {np.shape(groups)}.")
    units = np.unique(np.asarray(groups, str), return_inverse=True)[1]
    return units if units.any() else np.arange(n_bags)


def fit_projection(
    instances: Any, units: NDArray[np.int64], n_components: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find the leading directions of a dense or sparse matrix, and project its rows on them.

    A row that helped to find the directions projects on them further, and more distinctively,
    than any new row will, so a novelty threshold set on such rows is wrong for new ones. Each
    fifth of the `units`, which number each row's bag or group, is therefore projected on directions
    found without it. Those are first rotated onto the final ones (orthogonal Procrustes).

    Returns
    -------
    components : ndarray of shape (at most n_components, n_features)
    projected : ndarray of shape (n_instances, at most n_components)
    """
    folds = np.unique(units, return_inverse=True)[1] % _FOLDS
    if not folds.any():
        raise ValueError("Fitting TF-IDF or PCA takes at least two bags.")
    components = _leading_directions(instances, n_components)
    if not len(components):
        raise ValueError("All instances are the same, so there is nothing to fit a PCA on.")
    projected = np.empty((instances.shape[0], len(components)), np.float32)
    for fold in range(folds.max() + 1):
        directions = _leading_directions(instances[folds != fold], n_components)
        left, _, right = np.linalg.svd(directions @ components.T, full_matrices=False)
        projected[folds == fold] = (instances[folds == fold] @ directions.T) @ (left @ right)
    return components, projected


def _leading_directions(instances: Any, count: int) -> NDArray[np.float32]:
    _, singular, directions = randomized_svd(
        instances, min(count, *instances.shape), n_iter=4, random_state=0
    )
    return directions[singular > 1e-4 * singular[0]].astype(np.float32)
