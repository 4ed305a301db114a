"""Folds for the searches and thresholds inside a fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def assign_folds(
    labels: NDArray[np.integer], groups: NDArray[Any] | None, n_folds: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Give each item a fold, keeping groups whole and spreading every label over the folds.

    Groups are shuffled, sorted by their first item's label and dealt out in turn, so there are
    fewer than `n_folds` folds only if there are fewer groups.
    """
    _, firsts, group_of = np.unique(
        np.arange(len(labels)) if groups is None else groups, return_index=True, return_inverse=True
    )
    order = np.lexsort((rng.random(len(firsts)), labels[firsts]))
    return np.asarray(np.argsort(order)[group_of] % n_folds)
