import numpy as np
from scipy.spatial.distance import cdist

from bagwise.solvers.kmeans import kmeans


def test_ends_at_a_fixed_point_of_lloyds_algorithm():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3))
    centres, assignment = kmeans(points, 6, rng, n_rounds=100)
    np.testing.assert_array_equal(assignment, cdist(points, centres).argmin(axis=1))
    np.testing.assert_allclose(centres, [points[assignment == k].mean(axis=0) for k in range(6)])


def test_duplicates_give_fewer_centres():
    points = np.repeat([[0.0, 1.0], [1.0, 0.0]], 10, axis=0)
    centres, assignment = kmeans(points, 15, np.random.default_rng(0))
    assert len(centres) == 2
    np.testing.assert_allclose(centres[assignment], points)
