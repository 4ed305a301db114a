import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from bagwise.solvers.spectral_clusters import spectral_clusters


@pytest.mark.parametrize("sizes", [[20] * 8, [200, 15], [7, 7]])
def test_separate_blobs_are_counted(sizes):
    points, y = make_blobs(sizes, n_features=6, random_state=0)
    assert adjusted_rand_score(y, spectral_clusters(points, np.arange(len(y)))) == 1


@pytest.mark.parametrize("n_points", [1, 2, 12, 100, 1000])
def test_one_blob_stays_whole_at_any_size(n_points):
    points = np.random.default_rng(0).normal(size=(n_points, 3))
    assert not spectral_clusters(points, np.arange(n_points)).any()
