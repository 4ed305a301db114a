import numpy as np
import pytest

from bagwise import Bags
from bagwise.embedding.scaling import Moments, Scaler


def bags_with(deviations, offset=0.0):
    rng = np.random.default_rng(0)
    return Bags((rng.normal(size=(20, 10, len(deviations))) * deviations + offset).astype("f4"))


def test_pooled_moments_equal_those_of_the_whole():
    bags = bags_with([1, 5], offset=1e4)
    pooled = Moments.of(bags[:3]) + Moments.of(bags[3:])
    np.testing.assert_allclose(pooled.mean, bags.instances.mean(0, dtype=float))
    np.testing.assert_allclose(pooled.variance, bags.instances.var(0, dtype=float))


@pytest.mark.parametrize("rule", ["auto", "centred", "floored"])
def test_the_mean_squared_norm_is_one_and_constants_vanish(rule):
    bags = bags_with([1, 5, 0], offset=0.1)
    scaled = Scaler.fit(bags, rule).transform(bags).instances
    assert (scaled**2).sum(axis=1).mean() == pytest.approx(1, rel=1e-5)
    assert not scaled[:, 2].any()


@pytest.mark.parametrize(("largest", "ratio"), [(10, 10), (1000, 1)])
def test_auto_evens_out_features_only_when_one_dwarfs_the_rest(largest, ratio):
    bags = bags_with([1, 1, largest])
    deviations = Scaler.fit(bags).transform(bags).instances.std(axis=0)
    assert deviations[2] / deviations[0] == pytest.approx(ratio, rel=0.2)
