import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from bagwise.solvers.double_hinge import solve_double_hinge


@pytest.mark.parametrize("prior", [0.03, 0.4, 0.9])
@pytest.mark.parametrize("penalty", [1.0, 1e-2, 1e-3])
def test_matches_a_general_solver_on_the_primal(prior, penalty):
    rng = np.random.default_rng(0)
    unlabelled, mean = rng.normal(1, 1, (20, 4)), rng.normal(1.2, 0.2, 4)
    found = solve_double_hinge(mean, unlabelled, prior, penalty)

    def objective(x):  # coefficients, intercept, then a bound on each bag's loss
        return penalty * x[:4] @ x[:4] / 2 - prior * (mean @ x[:4] + x[4]) + x[5:].mean()

    design = np.column_stack([unlabelled, np.ones(20)])
    above = [
        LinearConstraint(np.hstack([-slope * design, np.eye(20)]), offset)
        for slope, offset in ((0, 0), (0.5, 0.5), (1, 0))
    ]
    start = np.r_[np.zeros(5), np.ones(20)]
    expected = minimize(objective, start, constraints=above, tol=1e-13, options={"maxiter": 2000})

    scores = unlabelled @ found.coef + found.intercept
    losses = np.max([0 * scores, (1 + scores) / 2, scores], axis=0)
    reached = objective(np.r_[found.coef, found.intercept, losses])
    assert reached == pytest.approx(expected.fun, rel=1e-5, abs=1e-5)
    assert found.history[-1] == pytest.approx(reached)
