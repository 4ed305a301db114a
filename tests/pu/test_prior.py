import numpy as np
import pytest

from bagwise.pu.prior import best_bin_prior, prior_interval


def scores(rng, prior, gap=3.0, n_labelled=25, n_unlabelled=400):
    hidden = np.arange(n_unlabelled) < prior * n_unlabelled
    return rng.normal(gap, 1, n_labelled), rng.normal(size=n_unlabelled) + gap * hidden


@pytest.mark.parametrize("prior", [0.0, 0.02, 0.3, 0.8])
def test_the_estimate_converges(prior):
    sample = scores(np.random.default_rng(0), prior, 4.0, 2000, 20_000)
    assert best_bin_prior(*sample) == pytest.approx(prior, rel=0.1, abs=0.001)


def test_one_stray_labelled_bag_does_not_inflate_a_rare_prior():
    labelled, unlabelled = scores(np.random.default_rng(0), 0.02, 4.0, 20, 2000)
    labelled[0] = 1.0  # below a sixth of the negatives
    assert 0.01 < best_bin_prior(labelled, unlabelled) < 0.03


@pytest.mark.parametrize("prior", [0.0, 0.05, 0.3, 0.7])
def test_the_interval_covers_and_is_informative(prior):
    rng = np.random.default_rng(0)
    low, high = np.array([prior_interval(*scores(rng, prior), 25, 400) for _ in range(200)]).T
    assert np.mean((low <= prior) & (prior <= high)) >= 0.9
    assert np.median(high - low) < 1.5 * prior + 0.05


def test_fewer_groups_widen_the_interval():
    sample = scores(np.random.default_rng(0), 0.3)
    (low, high), (wider_low, wider_high) = (
        prior_interval(*sample, *n) for n in ((25, 400), (5, 80))
    )
    assert wider_low < low < high < wider_high
