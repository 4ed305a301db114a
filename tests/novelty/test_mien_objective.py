import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from bagwise.novelty.mien_objective import BasisWeightProblem, InstanceWeightProblem, RankingLoss
from bagwise.solvers.projected_gradient import minimize_nonnegative

OWN = np.arange(12) % 3 + 1
LOSS = RankingLoss(OWN, 4, loss_weight=3.0)


def literal_loss(distances):
    def hinge(x):
        return 0 if x >= 1 else 0.5 - x if x <= 0 else (1 - x) ** 2 / 2

    total = 0
    for d, y in zip(distances.T, OWN, strict=True):
        total += d[y] + 3 * sum(hinge(d[k] - d[y]) for k in range(4) if k != y)
        total += 3 * sum(hinge(d[c] - d[0]) for c in range(1, 4) if c != y)
    return total


def terms(k, width):
    return np.random.default_rng(k).random((12, width)) * np.where(k == OWN, 0.3, 0.8)[:, None]


PROBLEMS = pytest.mark.parametrize(
    ("problem", "shape"),
    [
        (BasisWeightProblem(LOSS, np.array([terms(k, 5) for k in range(4)]), 0.1, 0.4), (4, 5)),
        (
            InstanceWeightProblem(
                LOSS, [terms(k, 3 + k) for k in range(4)], np.arange(18.0) % 3 + 1, 0.2
            ),
            (18,),
        ),
    ],
    ids=["alpha", "w"],
)


def flat_objective(problem, shape):
    return lambda flat: problem.value(flat.reshape(shape), problem.image(flat.reshape(shape)))


def test_loss_is_the_papers():
    distances = 3 * np.random.default_rng(0).random((4, 12))
    assert LOSS.value(distances) == pytest.approx(literal_loss(distances))


@PROBLEMS
def test_gradient_matches_finite_differences(problem, shape):
    x = 2 * np.random.default_rng(0).random(shape)
    expected = approx_fprime(x.ravel(), flat_objective(problem, shape), 1e-7)
    np.testing.assert_allclose(problem.gradient(x, problem.image(x)).ravel(), expected, atol=1e-4)


@PROBLEMS
def test_optimum_matches_scipy(problem, shape):
    start = np.ones(shape)
    found = minimize_nonnegative(problem, start, max_steps=3000, tolerance=1e-12)
    bounds = [(0, None)] * start.size
    expected = minimize(
        flat_objective(problem, shape), start.ravel(), method="SLSQP", bounds=bounds, tol=1e-10
    )
    assert found.history[-1] == pytest.approx(expected.fun, rel=1e-6)
    assert found.history[-1] < 0.9 * found.history[0]
