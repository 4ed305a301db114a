import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.svm import LinearSVC

from bagwise import MILES, Bags, MIENMetric
from bagwise.classify.key_instances import find_key_instances
from bagwise.classify.mmdl import _improve_svms, draw_start, fit_mmdl
from bagwise.embedding.scaling import Scaler

CLASSES, CODES = np.array(["a", "b", "c"]), np.arange(45) % 3


def planted():
    rng = np.random.default_rng(0)
    bags, positions = rng.normal(size=(45, 4, 8)), rng.integers(4, size=45)
    bags[np.arange(45), positions, CODES] += 7
    return Bags(bags), positions


def find(bags, detector, keys=1, codes=CODES):
    rng = np.random.default_rng(0)
    return find_key_instances(bags, CLASSES, codes, detector, keys, Scaler.fit(bags), rng)


class LargestFeature(BaseEstimator):
    def fit(self, bags, y):
        return self

    def instance_scores(self, bags):
        return [bag.max(axis=1) for bag in bags]


def test_a_class_in_place_of_an_estimator_is_refused():
    with pytest.raises(ValueError, match="key_detector"):
        MIENMetric(key_detector=MILES).fit(planted()[0], CODES)


@pytest.mark.parametrize("detector", ["mmdl", "mi-svm", "em-dd", MILES(), LargestFeature()])
def test_planted_keys_are_found(detector):
    bags, positions = planted()
    assert find(bags, detector).reshape(45, 4)[np.arange(45), positions].mean() > 0.9


@pytest.mark.parametrize(
    ("keys", "expected"), [(0.5, [1, 1, 5]), (0.3, [1, 1, 3]), (2, [1, 2, 2]), (1.0, [1, 3, 10])]
)
def test_the_top_scores_of_a_function_are_the_keys(keys, expected):
    bags = Bags([np.arange(size)[:, None] for size in (1, 3, 10)])
    is_key = find(bags, lambda bags, y: [bag[:, 0] for bag in bags], keys, np.arange(3))
    for marks, count in zip(bags.split(is_key), expected, strict=True):
        assert marks.tolist() == [False] * (len(marks) - count) + [True] * count


def test_a_function_may_mark_the_keys_and_sees_the_labels():
    bags, _ = planted()
    is_key = find(bags, lambda bags, y: [np.arange(4) <= "abc".index(label) for label in y])
    np.testing.assert_array_equal(is_key.reshape(45, 4).sum(axis=1), CODES + 1)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "one array per bag"),
        (np.zeros((45, 5)), "4 instances of bag '0'"),
        (np.full((45, 4), np.nan), "a number for each"),
        (np.zeros((45, 4), bool), "no instance of bag '0'"),
    ],
)
def test_a_faulty_function_is_named(returned, message):
    with pytest.raises(ValueError, match=f"key_detector.*{message}"):
        find(planted()[0], lambda bags, y: returned)


def test_mmdl_finds_two_concepts_that_no_one_hyperplane_separates():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal(size=(2, 300, 3)) * 0.2
    positives[:100, 0] += 2
    positives[100:200, 0] -= 2
    weights, intercepts = fit_mmdl(positives, negatives, *draw_start(positives, rng))
    scores = (positives @ weights + intercepts).max(axis=1)
    assert scores[:200].min() > scores[200:].max()


def test_mmdl_svms_converge_to_liblinear():
    rng = np.random.default_rng(0)
    labels, costs = np.arange(90) % 3, rng.random(90).astype(np.float32)
    points = (rng.normal(size=(90, 4)) + np.eye(4)[labels]).astype(np.float32)
    machines = np.zeros((3, 4))
    for _ in range(5):
        machines = _improve_svms(machines, points, labels, costs)
    expected = LinearSVC(fit_intercept=False, tol=1e-8).fit(points, labels, costs).coef_
    np.testing.assert_allclose(machines, expected, atol=2e-3)
