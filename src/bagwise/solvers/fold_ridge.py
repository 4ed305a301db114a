"""Ridge regression on comparisons with training bags, refitted without each fold."""

import numpy as np
from scipy.linalg import solve_triangular

from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.threads import thread_map

_VALUES_WORTH_THREADS = 2**16


def fit_fold_ridges(
    features: Floats,
    targets: Floats,
    weights: Floats,
    in_use: Mask,
    penalty: float,
    *,
    metric: Floats | None = None,
    centred: bool = False,
) -> Floats:
    """Minimise ``Σ weight · (features · w - target)² + penalty · variance · wᵀ metric w``.

    Parameters
    ----------
    features : array of shape (n_bags, n_columns)
    targets : array of shape (n_bags, n_outputs)
    weights : array of shape (n_models, n_bags)
        0 holds a bag out of a model.
    in_use : array of shape (n_models, n_columns)
        False for a column that compares with a bag that the model holds out, or that bag would be
        recognised by its own instances.
    penalty : float
        In units of the features' total variance, measured in the metric.
    metric : array of shape (n_columns, n_columns), optional
        The default is the identity. The kernel among the columns gives kernel ridge.
    centred : bool, default=False
        Whether each model has an intercept, which is not returned.

    Returns
    -------
    ndarray of shape (n_columns, n_models, n_outputs)
    """
    coefs = np.zeros((features.shape[1], len(weights), targets.shape[1]))

    def solve(model: int) -> None:
        rows, columns = np.flatnonzero(weights[model]), np.flatnonzero(in_use[model])
        if not (len(rows) and len(columns)):
            return
        X, y = features[rows][:, columns].astype(np.float64), targets[rows]
        own = weights[model, rows]
        if metric is not None:
            factor = np.linalg.cholesky(metric[columns][:, columns])
            X = solve_triangular(factor, X.T, lower=True, check_finite=False).T
        ridge = penalty * max(X.var(axis=0).sum(), 1e-9)
        if centred:
            X, y = X - own @ X / own.sum(), y - own @ y / own.sum()
        coef = _ridge(X * np.sqrt(own)[:, None], y * np.sqrt(own)[:, None], ridge)
        if metric is not None:
            coef = solve_triangular(factor.T, coef, check_finite=False)
        coefs[columns, model] = coef

    thread_map(solve, range(len(weights)), pays=features.size >= _VALUES_WORTH_THREADS)
    return coefs


def positive_definite(kernel: Floats, floor: float) -> Floats:
    """Flip negative eigenvalues, and raise the small ones to `floor` times the mean diagonal."""
    values, vectors = np.linalg.eigh(kernel.astype(np.float64))
    return vectors * np.maximum(np.abs(values), floor * kernel.diagonal().mean()) @ vectors.T


def _ridge(X: Floats, y: Floats, penalty: float) -> Floats:
    """Solve in the space of the rows or of the columns, whichever is smaller."""
    if len(X) < X.shape[1]:
        return X.T @ np.linalg.solve(X @ X.T + penalty * np.eye(len(X)), y)
    return np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)
