"""Logistic regression of bags on a soft maximum of their instances' linear scores."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.devices import Array, current_device, like, to_host
from bagwise._runtime.threads import thread_map

_ROWS_IN_CACHE = 2048
_LOWEST_EXPONENT = -60.0  # lower ones give denormal numbers, which are slow


def soft_maximum(scores: Floats, offsets: Positions, weights: Floats) -> tuple[Floats, Floats]:
    """Return ``log Σ weight · exp(score)`` over each bag, and each instance's part in that sum.

    `scores` has shape (n_instances, n_models), and the results a row per bag and per instance.
    """
    sizes = np.diff(offsets)
    tops = np.maximum.reduceat(scores, offsets[:-1])
    terms = np.exp(scores - np.repeat(tops, sizes, axis=0)) * weights[:, None]
    totals = np.add.reduceat(terms, offsets[:-1])
    return tops + np.log(totals), terms / np.repeat(totals, sizes, axis=0)


def fit_soft_maximum(
    features: Array,
    offsets: Positions,
    weights: Floats,
    targets: Floats,
    costs: Floats,
    penalty: float,
    start: Floats,
    n_steps: int,
    whitener: Floats | None = None,
) -> Floats:
    """Minimise ``Σ cost · logistic loss(soft maximum + b) + penalty ‖w‖² / 2``.

    Many models share every step, which is then two matrix products.

    Parameters
    ----------
    features : float32 array of shape (n_instances, n_features)
        On the current device, where it stays.
    offsets, weights
        As for `soft_maximum`.
    targets, costs : arrays of shape (n_bags, n_models)
        Targets lie between 0 and 1. A cost of 0 holds a bag out of a model.
    penalty : float
    start : array of shape (n_features + 1, n_models)
        The weights w, with b as the last row. The result has the same shape.
    n_steps : int
        Of L-BFGS.
    whitener : array of shape (n_features, n_features), optional
        The features count as multiplied by it, which costs far less than doing so.
    """
    # Runs of whole bags stay in cache between the two products, and share the cores.
    rows_at_once = len(features) if current_device() else _ROWS_IN_CACHE
    firsts = np.flatnonzero(np.diff(offsets[:-1] // rows_at_once, prepend=-1))
    runs = []
    whitener = np.eye(features.shape[1]) if whitener is None else whitener
    for first, last in pairwise([*firsts, len(targets)]):
        rows, own = slice(offsets[first], offsets[last]), offsets[first : last + 1] - offsets[first]
        adder = sparse.csr_array((weights[rows].astype(np.float32), np.arange(own[-1]), own))
        runs.append((features[rows], adder, adder.T, targets[first:last], costs[first:last]))

    def objective(flat: Floats) -> tuple[float, Floats]:
        coef, intercepts = np.split(flat.reshape(start.shape), [-1])
        single = like(whitener @ coef, features)
        losses, slopes = zip(
            *thread_map(lambda run: _loss(single, intercepts, *run), runs), strict=True
        )
        gradient = np.sum(slopes, axis=0)
        gradient[:-1] = whitener.T @ gradient[:-1] + penalty * coef
        return float(sum(losses) + penalty / 2 * np.vdot(coef, coef)), gradient.ravel()

    options = {"maxiter": n_steps, "maxfun": 2 * n_steps}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


def _loss(
    coef: Array,
    intercepts: Floats,
    features: Array,
    adder: sparse.csr_array,
    spreader: sparse.csc_array,
    targets: Floats,
    costs: Floats,
) -> tuple[float, Floats]:
    """Return the loss of some bags, and its gradient. `adder` sums over each with the weights."""
    terms = to_host(features @ coef)
    tops = np.maximum.reduceat(terms, adder.indptr[:-1])
    terms -= np.repeat(tops, np.diff(adder.indptr), axis=0)
    np.exp(np.maximum(terms, _LOWEST_EXPONENT, out=terms), out=terms)
    totals = adder @ terms
    logits = np.log(totals, dtype=np.float64) + tops + intercepts
    residuals = costs * (expit(logits) - targets)
    terms *= spreader @ (residuals / totals).astype(np.float32)
    loss = np.vdot(costs, np.logaddexp(0, logits) - targets * logits)
    return float(loss), np.vstack(
        [to_host(like(terms, features).T @ features).T, residuals.sum(axis=0)]
    )
