import numpy as np
import pytest
from scipy.linalg import eigh

from bagwise.embedding.local_lda import fisher_directions, local_lda_bases


@pytest.mark.parametrize("n_features", [4, 60])
def test_directions_solve_the_generalised_eigenproblem(n_features):
    rng = np.random.default_rng(0)
    classes = [rng.normal(size=(n, n_features)) + rng.normal(size=n_features) for n in (8, 12, 20)]
    mean = np.vstack(classes).mean(axis=0)
    within = sum((len(c) - 1) * np.cov(c.T) for c in classes)
    between = sum(len(c) * np.outer(c.mean(0) - mean, c.mean(0) - mean) for c in classes)
    ridge = np.trace(within) / n_features * np.eye(n_features)
    expected = eigh(between, within + ridge)[1][:, [-1, -2]]
    expected /= np.linalg.norm(expected, axis=0)
    cosines = np.sum(fisher_directions(classes)[:, :2] * expected, axis=0)
    np.testing.assert_allclose(np.abs(cosines), 1)


def test_bases_follow_the_classes_not_the_variance():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    points = rng.normal(size=(400, 4)) * [0.2, 3, 3, 3]
    points[:, 0] += 2 * labels
    bases = local_lda_bases(points, labels, 15, rng)
    assert bases.shape == (4, 15)
    np.testing.assert_allclose(np.linalg.norm(bases, axis=0), 1, rtol=1e-6)
    assert np.median(np.abs(bases[0])) > 0.95
