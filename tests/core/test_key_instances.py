import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

import bagwise
from bagwise import BagClassifier, BagRegressor, Bags, OpenSetClassifier
from bagwise.core.members import instance_scorer, key_instances
from bagwise.embedding.sample import Sample
from bagwise.solvers.soft_maximum import fit_soft_maximum

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")


def haystacks(n_bags, seed, n_classes=2, size=40):
    """Every bag holds rare things that mean nothing. Its first is a key, except in class 0."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_bags, size, 12)), np.arange(n_bags) % n_classes
    X[:, 1:5, 4:] += 3 * rng.normal(size=(n_bags, 1, 8))
    X[np.arange(n_bags), 0, y] += 6 * (y > 0)
    return Bags(X), y


def test_the_solver_ends_where_a_direct_formula_is_flat():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 4, 3)).astype(np.float32), np.arange(20.0) % 2
    costs = rng.random(20)

    def loss(point):
        logits = logsumexp(X @ point[:-1], axis=1, b=0.25) + point[-1]
        return costs @ (np.logaddexp(0, logits) - y * logits) + 0.25 * point[:-1] @ point[:-1]

    problem = X.reshape(80, 3), np.arange(0, 81, 4), np.full(80, 0.25), y[:, None], costs[:, None]
    found = fit_soft_maximum(*problem, 0.5, np.zeros((4, 1)), 100)[:, 0]
    assert (
        np.abs(approx_fprime(found, loss, 1e-6)).max()
        < 0.01 * np.abs(approx_fprime(0 * found, loss)).max()
    )


def test_a_thinned_sample_estimates_sums_without_bias_and_keeps_what_matters():
    rng = np.random.default_rng(0)
    values = np.tile(np.r_[50.0, rng.random(29)], 2000)
    whole = Sample.from_rows(values[:, None], np.full(2000, 30), np.full(len(values), 1 / 30))
    thin = whole.thinned(values, 6, rng)
    assert thin.bags.instances[:, 0] @ thin.weights / 2000 == pytest.approx(values.mean(), rel=0.02)
    assert np.sum(thin.bags.instances == 50) == 2000


@pytest.mark.parametrize("kind", [BagClassifier, OpenSetClassifier])
@pytest.mark.parametrize("thinned", [False, True])
def test_one_key_among_rare_distractions_decides_and_is_pointed_at(kind, thinned, monkeypatch):
    bags, y = haystacks(100, 0)
    if thinned:
        monkeypatch.setattr(instance_scorer, "_TRAINING_ROWS", 2400)
        bags = Bags.from_loaders([bag.copy for bag in bags], bags.sizes, 12)
    model, (test, truth) = kind().fit(bags, y), haystacks(200, 1)
    assert np.mean(model.class_scores(test).argmax(axis=1) == truth) > 0.9
    assert np.mean(np.argmax(model.instance_scores(test[truth == 1], 1), axis=1) == 0) > 0.9
    assert model.describe_evidence().startswith("A few key instances")


def test_a_few_clear_keys_decide_a_far_larger_bag_and_its_size_alone_does_not(tmp_path):
    rng = np.random.default_rng(0)
    kinds = 0.6 * rng.normal(size=(4, 64))

    def slide(size, n_keys):
        return rng.normal(
            kinds[np.r_[[3] * n_keys, rng.integers(3, size=size - n_keys)].astype(int)]
        )

    y = np.arange(60) % 2
    model = BagClassifier().fit([slide(80, label * rng.integers(2, 20)) for label in y], y)
    bagwise.save_model(model, tmp_path / "model")
    model, large = bagwise.load_model(tmp_path / "model"), [slide(3000, n) for n in [0, 8] * 4]
    chances = model.predict_proba(large)[:, 1]
    assert chances[::2].max() < 0.2 < 0.8 < chances[1::2].min()
    assert np.argmax(model.instance_scores(large[1:2], 1)[0]) < 8


def test_where_the_whole_bag_speaks_fit_says_so():
    X, y = np.random.default_rng(0).normal(size=(80, 20, 5)), np.arange(80) % 2
    model = BagClassifier().fit(X + 0.5 * y[:, None, None], y)
    assert model.describe_evidence().startswith("The bag as a whole")


def test_a_model_that_kept_no_bags_learns_the_keys_of_a_new_class(monkeypatch, tmp_path):
    monkeypatch.setattr(key_instances, "_KEPT_VALUES", 120 * 12 * 10)
    (bags, y), (test, truth) = haystacks(160, 0, 4), haystacks(200, 1, 4)
    bagwise.save_model(OpenSetClassifier(landmarks=64).fit(bags[y < 3], y[y < 3]), tmp_path / "m")
    model = bagwise.load_model(tmp_path / "m").partial_fit(bags[y == 3], y[y == 3])
    assert np.mean((model.nearest_class(test) == truth)[truth > 0]) > 0.88


def test_keys_carry_a_number_and_unknown_targets_are_left_out():
    bags, y = haystacks(300, 0, 3)
    rng = np.random.default_rng(0)
    targets = (np.array([0, 1.5, -1.5])[y] + 0.3 * rng.normal(size=300))[:, None]
    model = BagRegressor().fit(bags[:200], np.where(np.arange(200) % 4, targets[:200, 0], np.nan))
    assert np.mean((model.predict(bags[200:]) - targets[200:, 0]) ** 2) < 0.35 * targets.var()
