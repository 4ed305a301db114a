"""The tiled primitive against float64 cdist, bag by bag."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from bagwise import Bags, pairwise

METRICS = {
    "min": lambda d: d.min(),
    "chamfer": lambda d: (d.min(0).mean() + d.min(1).mean()) / 2,
    "hausdorff": lambda d: max(d.min(0).max(), d.min(1).max()),
}


def make_bags(sizes, width, seed, offset=0.0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return Bags([(rng.normal(size=(size, width)) + offset).astype(dtype) for size in sizes])


def assert_matches_cdist(A, B, gamma):
    blocks = [[cdist(a, b) for b in B] for a in A]
    for metric, reduce in METRICS.items():
        expected = [[reduce(block) for block in row] for row in blocks]
        np.testing.assert_allclose(pairwise.bag_distances(A, B, metric), expected, rtol=1e-4)
    expected = [[np.exp(-gamma * block**2).mean() for block in row] for row in blocks]
    np.testing.assert_allclose(pairwise.bag_kernel(A, B, gamma), expected, rtol=1e-4, atol=1e-12)
    points = B.instances[:40]
    squared = [cdist(a, points, "sqeuclidean") for a in A]
    nearest = [block.min(0) for block in squared]
    chosen = pairwise.nearest_positions(A, points)
    reached = [block[at, np.arange(len(at))] for block, at in zip(squared, chosen, strict=True)]
    np.testing.assert_allclose(reached, nearest, rtol=2e-4)


sizes = st.lists(st.integers(1, 12), min_size=1, max_size=12)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    sizes,
    sizes,
    st.integers(1, 20),
    st.sampled_from([0.0, 1e3, 1e6]),
    st.sampled_from([np.float32, np.float64]),
)
def test_random_bags(sizes_a, sizes_b, width, offset, dtype):
    A, B = make_bags(sizes_a, width, 0, offset, dtype), make_bags(sizes_b, width, 1, offset, dtype)
    assert_matches_cdist(A, B, 1 / width)
    assert_matches_cdist(A, A, 1 / width)


def test_bags_of_1_7_and_5000_instances():
    A, B = make_bags([7, 5000, 1, 7], 6, 0, 1e3), make_bags([1, 1100, 7], 6, 1, 1e3)
    assert_matches_cdist(A, B, 0.2)
    assert_matches_cdist(B, B, 0.2)


def test_many_panels_and_two_threads():
    A = make_bags(np.random.default_rng(0).integers(1, 120, 45), 5, 0)
    with threadpool_limits(2):
        before = threadpool_info()
        assert_matches_cdist(A, A, 0.3)
        assert threadpool_info() == before


def test_two_distant_clusters_keep_their_small_distances():
    A, B = (
        Bags([*make_bags([30, 4], 8, seed, 1e4), *make_bags([30, 2], 8, seed + 1, -1e4)])
        for seed in (0, 2)
    )
    assert_matches_cdist(A, B, 0.1)


def test_a_wild_bag_does_not_blur_the_others():
    A = make_bags([6, 9, 7], 8, 0)
    with_wild = Bags([*A, A[0][:1] - 1e12])
    for left, right in [(A, with_wild), (with_wild, A), (with_wild, with_wild)]:
        assert_matches_cdist(left, right, 0.1)


@pytest.mark.parametrize("unit", [1e-30, 1e25])
def test_features_beyond_float32_range(unit):
    A, B = (Bags([bag * unit for bag in make_bags([3, 5], 4, seed)]) for seed in (0, 1))
    assert_matches_cdist(A, B, 0.2 / unit**2)


def test_a_shared_instance_is_at_distance_exactly_zero():
    A = make_bags([4, 9], 50, 0, dtype=np.float32)
    assert (pairwise.bag_distances(A, [A[1][:1], A[0][2:]]) == 0).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("gammas", [(0.1, 0.4, 0.8), (0.3, 0.1)])
def test_weighted_kernels(gammas):
    A = make_bags([1, 1, 3, 3, 3, 3, 9, 200, 1100], 4, 0)
    weights = np.random.default_rng(1).random((2, A.n_instances))
    pooling = weights[:, None, :] * (A.bag_index == np.arange(len(A))[:, None])
    squared = cdist(A.instances, A.instances, "sqeuclidean")
    pooled = np.array([pooling @ np.exp(-gamma * squared) for gamma in gammas])
    expected = pooled @ pooling.swapaxes(1, 2)
    np.testing.assert_allclose(pairwise.bag_kernels(A, None, gammas, weights), expected, rtol=1e-4)
    diagonal = expected.diagonal(axis1=2, axis2=3)
    np.testing.assert_allclose(pairwise.self_kernels(A, gammas, weights), diagonal, rtol=1e-4)
    to_points = pairwise.pooled_instance_kernel(A, A.instances, gammas, weights)
    np.testing.assert_allclose(to_points, pooled, rtol=1e-4)


def test_instances_against_instances():
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(1100, 5)) + 1e5, rng.normal(size=(1030, 5)) + 1e5
    squared = cdist(X, Z, "sqeuclidean")
    np.testing.assert_allclose(pairwise.squared_distances(X, Z), squared, rtol=2e-4)
    np.testing.assert_allclose(pairwise.instance_kernel(X, Z, 0.2), np.exp(-0.2 * squared), 1e-4)
    halves = Bags([X[:30], X[30:]])
    nearest = [squared[:30].min(0), squared[30:].min(0)]
    np.testing.assert_allclose(pairwise.nearest_squared_distances(halves, Z), nearest, rtol=2e-4)
    owners = rng.integers(3, size=len(X)), rng.integers(3, size=len(Z))
    squared[owners[0][:, None] == owners[1]] = np.inf
    distances, positions = pairwise.nearest_neighbors(X, Z, 10, owners)
    np.testing.assert_allclose(distances, np.sort(squared)[:, :10], rtol=2e-4)
    np.testing.assert_allclose(np.take_along_axis(squared, positions, 1), distances, rtol=2e-4)


def test_bad_arguments_are_named():
    A = make_bags([2], 3, 0)
    with pytest.raises(ValueError, match="metric"):
        pairwise.bag_distances(A, A, "mean")
    with pytest.raises(ValueError, match="gamma"):
        pairwise.bag_kernel(A, A, gamma=-1)
    with pytest.raises(ValueError, match="3 features and the other 4"):
        pairwise.bag_distances(A, make_bags([2], 4, 0))


def test_a_table_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "1")
    many = Bags.from_matrix(np.zeros((20_000, 1)), np.arange(20_001))
    with pytest.raises(ValueError, match=r"20,000 x 20,000 .* 3\.2 GB"):
        pairwise.bag_distances(many)
