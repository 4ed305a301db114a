import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from bagwise.solvers.diverse_density import find_concept, loss_and_gradient


def test_loss_and_gradient_match_the_formula():
    rng = np.random.default_rng(0)
    Z, point, is_positive = rng.normal(size=(12, 3)), rng.normal(size=6), np.arange(12) < 5

    def formula(point):
        chance = np.exp(-((point[3:] * (Z - point[:3])) ** 2).sum(axis=1))
        return -np.log(np.where(is_positive, chance, 1 - chance)).sum()

    loss, gradient = loss_and_gradient(point, np.hstack([Z**2, Z]), is_positive)
    assert_allclose(loss, formula(point))
    assert_allclose(gradient, approx_fprime(point, formula), rtol=1e-4)


def test_finds_a_planted_target_and_ignores_noise_features():
    rng = np.random.default_rng(0)
    bags, is_positive = rng.uniform(-2, 2, size=(60, 4, 4)), np.arange(60) < 30
    bags[is_positive, 0, :2] = rng.normal([1.0, -1.0], 0.05, size=(30, 2))
    starts = bags[:2].reshape(-1, 4)
    concept = find_concept(
        bags.reshape(-1, 4),
        np.full(60, 4),
        is_positive,
        starts,
        initial_scale=0.5,
        max_iter=10,
        n_steps=20,
    )
    assert_allclose(concept.target[:2], [1, -1], atol=0.1)
    assert concept.scales[:2].min() > 5 * concept.scales[2:].max()
    assert np.diff(concept.objective_history).max() < 0
