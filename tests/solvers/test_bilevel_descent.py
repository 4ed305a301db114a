from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from bagwise.solvers.bilevel_descent import BilevelProblem, bilevel_descent


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    return BilevelProblem(
        instances=rng.normal(0.4, 1, (12, 4)),
        offsets=np.array([0, 1, 5, 12]),
        unlabelled=rng.normal(size=(10, 4)),
        labelled_costs=np.full(3, 10 / 3),
        unlabelled_costs=np.full(10, 1.0),
        in_use=np.ones(4, bool),
        target=-0.2,
        weight_penalty=0.7,
    )


def written_out(scorer, problem, weights):
    w, b = scorer[:-1], scorer[-1]
    labelled = sum(
        a * max(0, 1 - x @ w - b) ** 2 + 0.7 * a**2
        for x, a in zip(problem.instances, weights, strict=True)
    )
    unlabelled = sum(max(0, bag @ w + b + 0.2) ** 2 for bag in problem.unlabelled)
    return w @ w / 2 + 10 / 3 * labelled + unlabelled


def test_objective_and_gradient_match_the_formula(problem):
    scorer = np.random.default_rng(1).normal(size=5)
    scores = problem.scores(scorer)
    weights = problem.best_weights(scores)
    expected = written_out(scorer, problem, weights)
    assert problem.objective(scorer, scores, weights) == pytest.approx(expected)
    differences = approx_fprime(scorer, written_out, 1e-7, problem, weights)
    np.testing.assert_allclose(problem.gradient(scorer, scores, weights), differences, atol=1e-4)


def test_descends_to_the_optimum_for_its_final_weights(problem):
    found = bilevel_descent(problem, max_iter=2000, tol=1e-13)
    assert (np.diff(found.history) <= 1e-12).all()
    best = minimize(written_out, np.zeros(5), (problem, found.instance_weights))
    assert found.history[-1] == pytest.approx(best.fun, rel=1e-7)
    np.testing.assert_allclose([*found.coef, found.intercept], best.x, atol=1e-4)


def test_zero_costs_and_unused_columns_equal_leaving_them_out(problem):
    masked = replace(
        problem, labelled_costs=np.array([5.0, 5, 0]), in_use=np.array([True, True, True, False])
    )
    cut = replace(
        problem,
        instances=problem.instances[:5, :3],
        offsets=problem.offsets[:3],
        unlabelled=problem.unlabelled[:, :3],
        labelled_costs=np.array([5.0, 5]),
        in_use=np.ones(3, bool),
    )
    first, second = (bilevel_descent(each, 20, 0) for each in (masked, cut))
    np.testing.assert_allclose(first.coef, [*second.coef, 0])
