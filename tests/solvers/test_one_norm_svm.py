import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from bagwise.solvers.one_norm_svm import solve_one_norm_svm


@pytest.mark.parametrize("penalty", [0.05, 1.0, 100.0])
def test_reaches_the_optimum_of_the_whole_dual(penalty):
    rng = np.random.default_rng(0)
    X, signs = rng.random((30, 400)), np.where(np.arange(30) < 10, 1.0, -1.0)
    costs = rng.uniform(0.2, 1, 30)
    dual = linprog(
        -np.ones(30),
        A_ub=np.vstack([X.T, -X.T]) * signs,
        b_ub=np.full(800, penalty),
        A_eq=[signs],
        b_eq=[0],
        bounds=[(0, cost) for cost in costs],
    )
    machine = solve_one_norm_svm(X, signs > 0, costs, penalty)
    slack = np.maximum(1 - signs * (X @ machine.weights + machine.intercept), 0)
    objective = penalty * np.abs(machine.weights).sum() + costs @ slack
    assert_allclose([objective, machine.objective_history[-1]], -dual.fun, rtol=1e-4)
    assert (np.diff(machine.objective_history) < 1e-9).all()
