"""A truncated SVD whose training bags come out looking like new ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.extmath import randomized_svd

from bagwise._arrays.types import Codes
from bagwise._splitting.folds import deal_folds, number_families

_FOLDS = 5


def projection_folds(digests: list[str], groups: ArrayLike | None) -> Codes:
    """Deal inputs into folds by family, or one by one if there are not several families."""
    families = number_families(
        np.array(digests), None if groups is None else np.asarray(groups, str)
    )
    families = families if families.any() else np.arange(len(digests))
    # Neighbouring inputs, such as the files of one folder, are often of one class.
    runs = np.arange(len(digests)) // max(_FOLDS, len(digests) // 200)
    return deal_folds(runs, families, _FOLDS, 0)


def fit_projection(
    instances: Any, folds: Codes, n_components: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find the leading directions of a dense or sparse matrix, and project its rows on them.

    A row that helped to find the directions projects on them further, and more distinctively,
    than any new row will, so a novelty threshold set on such rows is wrong for new ones. The rows
    of each of the `folds` are therefore projected on directions found without them.
    Those are first rotated onto the final ones (orthogonal Procrustes).

    Returns
    -------
    components : ndarray of shape (at most n_components, n_features)
    projected : ndarray of shape (n_instances, at most n_components)
    """
    if not folds.any():
        raise ValueError("Fitting TF-IDF or PCA takes at least two bags. Give more inputs.")
    components = _leading_directions(instances, n_components)
    if not len(components):
        raise ValueError(
            "All instances are the same, so there is nothing to fit a PCA on. Check that the "
            "inputs differ."
        )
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
