"""Measures of scores and probabilities, for many weightings of the bags at once."""

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise.tasks.scoring.base import ratio

N_CALIBRATION_BINS = 10


def ranking_figures(is_true: Mask, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the AUC and the average precision for each row of `weights`."""
    own, own_scores = weights[:, is_true], scores[is_true]
    _, hits = _weight_above(own_scores, own_scores, own)
    misses_above, misses = _weight_above(own_scores, scores[~is_true], weights[:, ~is_true])
    n_true = own.sum(axis=1)
    pairs_lost = (own * (misses_above + misses)).sum(axis=1) / 2
    precisions = (own * hits / np.maximum(hits + misses, 1e-300)).sum(axis=1)
    return 1 - ratio(pairs_lost, n_true * (weights.sum(axis=1) - n_true)), ratio(precisions, n_true)


def two_sided_support(n_inside: int, n_outside: int) -> float:
    """Return how many bags give a plain share the certainty of an AUC between two such sides."""
    return 4 * n_inside * n_outside / (n_inside + n_outside)


def calibration_bins(chances: Floats) -> Codes:
    """Number the equally wide bin of each probability."""
    return np.clip(chances * N_CALIBRATION_BINS, 0, N_CALIBRATION_BINS - 1).astype(np.int64)


def calibration_error(came_true: Mask, chances: Floats, weights: Floats) -> Floats:
    """Return the mean gap, over the bins, between probabilities and how often they came true."""
    by_bin = (chances - came_true)[:, None] * np.eye(N_CALIBRATION_BINS)[calibration_bins(chances)]
    return ratio(np.abs(weights @ by_bin).sum(axis=1), weights.sum(axis=1))


def _weight_above(levels: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Sum the weights of the scores above each level, and of those at or above it."""
    order = np.argsort(-scores)
    totals = np.zeros((len(weights), len(scores) + 1))
    np.cumsum(weights[:, order], axis=1, out=totals[:, 1:])
    above = np.searchsorted(-scores[order], -levels)
    return totals[:, above], totals[:, np.searchsorted(-scores[order], -levels, "right")]
