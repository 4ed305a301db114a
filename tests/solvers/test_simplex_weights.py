import numpy as np
import pytest
from scipy.optimize import minimize

from bagwise.solvers.simplex_weights import simplex_weights


def test_a_case_worked_by_hand():
    weights = simplex_weights(np.array([0.0, 1, 4]), np.array([0, 3]), 1.0)
    np.testing.assert_allclose(weights, [0.75, 0.25, 0])


@pytest.mark.parametrize("penalty", [0.05, 1.0, 20.0])
def test_every_bag_matches_a_general_solver(penalty):
    offsets = np.cumsum([0, 1, 7, 2, 15])
    losses = np.random.default_rng(0).exponential(size=offsets[-1]).round(1)  # with ties
    weights = simplex_weights(losses, offsets, penalty)
    for own, found in zip(*(np.split(x, offsets[1:-1]) for x in (losses, weights)), strict=True):
        expected = minimize(
            lambda a, own=own: a @ own + penalty * a @ a,
            np.full(len(own), 1 / len(own)),
            bounds=[(0, 1)] * len(own),
            constraints={"type": "eq", "fun": lambda a: a.sum() - 1},
            tol=1e-13,
        )
        np.testing.assert_allclose(found, expected.x, atol=1e-5)


def test_losses_that_dwarf_the_penalty_still_give_weights_that_sum_to_one():
    weights = simplex_weights(np.array([3e20, 1e20, 2e20]), np.array([0, 3]), 1e-6)
    np.testing.assert_allclose(weights, [0, 1, 0])
