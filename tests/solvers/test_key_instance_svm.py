from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls
from sklearn.metrics.pairwise import rbf_kernel

from bagwise.solvers import key_instance_svm


@pytest.mark.parametrize("ridge", [1.0, 0.01])
def test_active_set_method_matches_nnls(ridge, monkeypatch):
    monkeypatch.setattr(key_instance_svm, "_GROWTH", 10)
    X = np.random.default_rng(0).normal(size=(120, 3))
    signs = np.sign(X[:, 0] + 0.3 * np.sin(9 * X[:, 1]))
    signed = np.outer(signs, signs) * (rbf_kernel(X, gamma=0.3) + 1)
    root = np.linalg.cholesky(signed + ridge * np.eye(120))
    expected = nnls(root.T, np.linalg.solve(root, np.ones(120)))[0]
    found = key_instance_svm.solve_nonnegative(signed, np.full(120, ridge), np.zeros(120))
    assert_allclose(found, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("pool_negatives", [False, True])
def test_comes_close_to_the_relaxation_over_every_selection(pool_negatives):
    """With three positive bags of three, all 27 cutting planes can be given to SLSQP at once."""
    bags = np.random.default_rng(1).normal(size=(6, 3, 2))
    bags[:3, 0] += 4
    X = bags.reshape(-1, 2)
    kernel = rbf_kernel(X, gamma=0.1) + 1
    negatives = np.eye(18)[9:]
    if pool_negatives:
        negatives = negatives.reshape(3, 3, 18).mean(axis=1)
    planes = []
    for keys in product(range(3), range(3, 6), range(6, 9)):
        items = np.vstack([np.eye(18)[list(keys)], -negatives])
        planes.append(items @ kernel @ items.T + np.eye(len(items)) / 10)
    n = len(planes[0])
    optimum = minimize(
        lambda z: z[n],
        np.append(np.full(n, 1 / n), 1),
        method="SLSQP",
        bounds=[(0, None)] * (n + 1),
        constraints=[
            {"type": "eq", "fun": lambda z: z[:n].sum() - 1},
            {"type": "ineq", "fun": lambda z: z[n] - z[:n] @ np.array(planes) @ z[:n] / 2},
        ],
        tol=1e-10,
    ).fun
    solution = key_instance_svm.solve_key_instance_svm(
        kernel.astype(np.float32),
        np.full(6, 3),
        np.arange(6) < 3,
        X,
        pool_negatives=pool_negatives,
        costs=(10, 10),
        max_iter=20,
    )
    assert_allclose(solution.objective_history[-1], -optimum, rtol=0.03)
    assert solution.objective_history[0] > -optimum / 2
    assert ((kernel @ solution.coefficients)[:9].reshape(3, 3).argmax(axis=1) == 0).all()
