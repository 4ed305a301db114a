"""`PUClassifier` on long bags, other sizes, mixed units and counts, against planted truth."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bagwise import Bags, PUClassifier
from bagwise.pu.sizes import size_trend

TRUTH = np.arange(100) % 5 < 2
MARKS = TRUTH & (np.arange(100) < 50)


def haystack(rng, kinds, truth):
    """Each bag has its own mix of eight kinds, and two of a ninth. The tenth is the key."""
    chosen = np.array([rng.choice(8, 50, p=rng.dirichlet(np.full(8, 0.7))) for _ in truth])
    chosen[:, -2:] = 8
    chosen[truth, 0] = 9
    return kinds[chosen] + 0.6 * rng.normal(size=(*chosen.shape, kinds.shape[1]))


def test_one_key_is_learned_beside_a_rare_thing_that_means_nothing():
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(10, 16))
    kinds[9] = kinds[0] + 0.9 * rng.normal(size=16)
    train, new = (haystack(rng, kinds, TRUTH) for _ in range(2))
    lazy = Bags.from_loaders([bag.copy for bag in train], [50] * 100, 16)
    model = PUClassifier().fit(lazy, MARKS)
    assert roc_auc_score(TRUTH, model.decision_function(new)) > 0.93
    assert np.mean(np.argmax(model.instance_scores(new[TRUTH]), axis=1) == 0) >= 0.9
    assert model.describe_evidence().startswith("A few key instances")


def test_a_shift_of_every_instance_is_put_down_to_the_whole_bag():
    bags = np.random.default_rng(0).normal(size=(100, 30, 10)) + 0.2 * TRUTH[:, None, None]
    assert PUClassifier().fit(bags, MARKS).describe_evidence().startswith("The bag as a whole")


@pytest.mark.parametrize(
    "units", [[1e-4] * 3 + [1] * 7, [1] * 9 + [15], np.geomspace(1e-3, 1e3, 10)], ids=str
)
def test_units_and_wide_noise_hide_no_key(units):
    train, new = np.random.default_rng(0).normal(size=(2, 100, 12, 10))
    for bags in (train, new):
        bags[TRUTH, 0, :3] += 3
    model = PUClassifier().fit(train * units, MARKS)
    assert roc_auc_score(TRUTH, model.decision_function(new * units)) > 0.93
    assert np.mean(np.argmax(model.instance_scores(new[TRUTH] * units), axis=1) == 0) > 0.85


def test_a_few_genes_are_found_in_raw_counts():
    rng = np.random.default_rng(0)
    rates = np.exp(1.5 * rng.normal(size=200)) * rng.lognormal(0, 0.7, (2, 100, 12, 1))
    rates[:, TRUTH, :4, :6] *= 6
    train, new = rng.poisson(rates * rng.gamma(2, 0.5, rates.shape))
    assert roc_auc_score(TRUTH, PUClassifier().fit(train, MARKS).decision_function(new)) > 0.9


def draw(rng, truth, size, share, shift):
    bags = rng.normal(size=(len(truth), size, 6))
    bags[truth, : round(share * size), :2] += shift
    return bags


@pytest.mark.parametrize(("share", "shift"), [(1 / 8, 2.5), (1, 0.45)], ids=["keys", "whole"])
@pytest.mark.filterwarnings("ignore:.*bags are unlike the training bags")
def test_thresholds_and_probabilities_hold_at_other_sizes(share, shift):
    rng = np.random.default_rng(0)
    model = PUClassifier(prior=0.25).fit(draw(rng, TRUTH, 32, share, shift), MARKS)
    for size, n_bags in [(8, 400), (16, 400), (128, 60), (640, 20)]:
        truth = np.arange(n_bags) % 4 == 0
        chances = model.predict_proba(draw(rng, truth, size, share, shift))[:, 1]
        assert np.mean(chances[~truth] > 0.5) <= 0.12
        assert np.mean(chances[truth] > 0.5) >= (0.4 if size < 32 else 0.8)
        assert chances.mean() == pytest.approx(0.25, abs=0.1)


def test_a_large_bag_is_positive_by_one_key_and_in_any_order(planted):
    data = planted(shift=9, size=20, n_keys=1)
    model = PUClassifier().fit(data.bags, data.marks)
    large = planted(0, 20, prior=0.5, shift=9, size=400, n_keys=1, seed=1)
    assert np.mean(model.predict(large.bags) == large.truth) >= 0.9
    backwards = model.decision_function([bag[::-1] for bag in large.bags])
    np.testing.assert_allclose(backwards, model.decision_function(large.bags), atol=1e-3)


def test_a_trend_with_size_is_removed_only_if_it_is_not_that_of_the_hidden_positives():
    rng = np.random.default_rng(0)
    is_labelled, is_positive = np.arange(200) < 20, np.arange(200) < 140
    sizes, noise = rng.integers(10, 40, 200), 0.2 * rng.normal(size=200)

    def slope(sizes, scores):
        return np.diff(size_trend(sizes, scores, is_labelled, 10).log_at([20, 20 * np.e]))[0]

    assert slope(sizes, is_positive + 3 * np.log(sizes) + noise) == pytest.approx(3, abs=0.3)
    assert slope(sizes + 8 * is_positive, is_positive + noise) == 0
