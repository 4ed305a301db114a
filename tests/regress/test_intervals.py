import math

import numpy as np
import pytest

from bagwise import BagRegressor, BagwiseWarning, load_model, save_model


def traits_and_bags(n_bags=900):
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(n_bags, 3))
    return traits[:, 0], traits[:, None] + rng.normal(size=(n_bags, 3, 3)) / 5, rng


def covered(model, bags, y):
    low, high = model.predict_interval(bags).T
    return (low <= y) & (y <= high)


def test_a_skewed_positive_target_is_covered_at_both_ends(tmp_path):
    trait, bags, rng = traits_and_bags()
    y = np.exp(1.5 * trait + rng.normal(size=900) / 2)
    model = BagRegressor().fit(bags[:150], y[:150])
    holds = covered(model, bags[150:], y[150:])
    assert model.log_shift_ is not None
    assert min(holds[trait[150:] > 1].mean(), holds[trait[150:] < -1].mean()) > 0.78
    assert model.predict_interval(bags).min() > 0
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_interval(bags), model.predict_interval(bags), 1e-5)


def test_a_skewed_sum_keeps_its_own_scale_and_never_goes_below_zero():
    rng = np.random.default_rng(0)
    bags = [rng.random((size, 2)) for size in 1 + rng.lognormal(1.5, 1, 120).astype(int)]
    y = np.array([bag[:, 0].sum() for bag in bags])
    model = BagRegressor().fit(bags[:80], y[:80])
    assert model.log_shift_ is None
    assert model.score(bags[80:], y[80:]) > 0.95
    assert model.predict_interval([np.full((1, 2), -0.2)]).min() == 0


def test_intervals_widen_with_the_errors():
    trait, bags, rng = traits_and_bags()
    y = 3 * trait + rng.normal(size=900) * np.exp(-trait) / 2
    model = BagRegressor().fit(bags[:200], y[:200])
    widths = np.ptp(model.predict_interval(bags[200:]), axis=1)
    assert widths[trait[200:] < -1].mean() > 3 * widths[trait[200:] > 1].mean()
    assert 0.85 < covered(model, bags[200:], y[200:]).mean() < 0.95


def test_small_bags_get_wider_intervals():
    trait, _, rng = traits_and_bags(200)
    bags = [t + 2 * rng.normal(size=(2 + 38 * (at % 2), 1)) for at, t in enumerate(trait)]
    widths = np.ptp(BagRegressor().fit(bags, trait).predict_interval(bags), axis=1)
    assert widths[::2].mean() > 1.5 * widths[1::2].mean()


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.95])
def test_the_reach_is_the_conformal_quantile(coverage):
    trait, bags, _ = traits_and_bags(57)
    model = BagRegressor().fit(bags, trait)
    quantile = np.sort(model.errors_.scores)[math.ceil(58 * coverage) - 1]
    reach = quantile * model.error_scale_.at(predicted := model.predict(bags), np.full(57, 3))
    expected = np.c_[predicted - reach, predicted + reach]
    np.testing.assert_allclose(model.predict_interval(bags, coverage), expected)


@pytest.mark.parametrize("coverage", [0, 1, 90])
def test_a_coverage_that_is_no_share_is_refused(coverage):
    trait, bags, _ = traits_and_bags(12)
    model = BagRegressor().fit(bags, trait)
    with pytest.raises(ValueError, match="above 0 and below 1"):
        model.describe_shortage(coverage)
    with pytest.raises(ValueError, match="above 0 and below 1"):
        model.intervals_around(trait, np.full(12, 3), coverage)


def test_too_few_bags_are_told_the_number_needed():
    trait, bags, _ = traits_and_bags(19)
    assert np.isfinite(BagRegressor().fit(bags, trait).predict_interval(bags, 0.95)).all()
    with pytest.warns(BagwiseWarning, match="95% interval needs at least 19 training bags. The 18"):
        BagRegressor().fit(bags[1:], trait[1:]).predict_interval(bags, 0.95)
    grouped = BagRegressor().fit(bags[1:], trait[1:], groups=np.arange(18) // 3)
    assert "27 training bags in groups like these, or 9 groups" in grouped.describe_shortage()
