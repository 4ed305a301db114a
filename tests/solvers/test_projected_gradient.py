import numpy as np
import pytest
from scipy.optimize import nnls

from bagwise.solvers.projected_gradient import minimize_nonnegative


class LeastSquares:
    def __init__(self, design, target):
        self.design, self.target = design, target

    def image(self, x):
        return self.design @ x

    def value(self, x, image):
        return np.sum((image - self.target) ** 2) / 2

    def gradient(self, x, image):
        return self.design.T @ (image - self.target)


@pytest.mark.parametrize("scale", [1e-2, 1, 1e4])
def test_matches_nonnegative_least_squares_and_never_rises(scale):
    rng = np.random.default_rng(0)
    design, target = scale * rng.normal(size=(40, 12)), rng.normal(size=40)
    found = minimize_nonnegative(
        LeastSquares(design, target), np.ones(12) / scale, max_steps=500, tolerance=1e-13
    )
    expected = nnls(design, target)[0]
    assert (expected == 0).any()
    np.testing.assert_allclose(found.x * scale, expected * scale, atol=1e-6)
    np.testing.assert_allclose(found.image, design @ found.x, atol=1e-9)
    assert (np.diff(found.history) < 0).all()


def test_momentum_copes_with_bad_conditioning():
    # Plain gradient steps would shrink the last error by under a tenth in as many steps.
    design = np.diag(np.logspace(0, -2, 10))
    problem = LeastSquares(design, design @ np.ones(10))
    found = minimize_nonnegative(problem, np.zeros(10), max_steps=600, tolerance=0)
    np.testing.assert_allclose(found.x, 1, atol=0.05)


def test_a_non_finite_objective_stops_the_search():
    with pytest.raises(FloatingPointError):
        minimize_nonnegative(LeastSquares(np.eye(2), np.array([np.nan, 0])), np.ones(2))
