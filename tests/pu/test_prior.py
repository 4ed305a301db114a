import numpy as np
import pytest

from bagwise.pu.bounds import stand_apart
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import assess
from bagwise.pu.prior import Posterior, best_bin_prior


def scores(rng, prior, gap=3.0, n_labelled=25, n_unlabelled=400):
    hidden = np.arange(n_unlabelled) < prior * n_unlabelled
    return rng.normal(gap, 1, n_labelled), rng.normal(size=n_unlabelled) + gap * hidden


@pytest.mark.parametrize("prior", [0.0, 0.02, 0.3, 0.8])
def test_the_estimate_converges(prior):
    sample = scores(np.random.default_rng(0), prior, 4.0, 2000, 20_000)
    for estimate in best_bin_prior(*sample), Posterior.fit(*sample).share:
        assert estimate == pytest.approx(prior, rel=0.1, abs=0.001)


def test_one_stray_labelled_bag_does_not_inflate_a_rare_prior():
    labelled, unlabelled = scores(np.random.default_rng(0), 0.02, 4.0, 20, 2000)
    labelled[0] = 1.0  # below a sixth of the negatives
    assert 0.01 < best_bin_prior(labelled, unlabelled) < 0.03


@pytest.mark.parametrize("prior", [0.0, 0.1, 0.5])
def test_the_estimate_and_the_chances_converge_where_the_sides_overlap(prior):
    sample = scores(np.random.default_rng(0), prior, 1.5, 20_000, 100_000)
    found, odds = Posterior.fit(*sample), prior / (1 - prior) * np.exp(1.5 * (sample[1] - 0.75))
    assert found.share == pytest.approx(prior, abs=0.04)
    assert np.abs(found.chances - odds / (1 + odds)).mean() < 0.04


def assessed(labelled, unlabelled, group_size=1):
    marks = np.arange(len(labelled) + len(unlabelled)) < len(labelled)
    folds = Folds(marks, np.arange(len(marks)) // group_size, np.zeros(len(marks), int))
    return assess(np.append(labelled, unlabelled), folds, None)


def interval(*sample):
    return assessed(*sample).prior_interval


@pytest.mark.parametrize("gap", [1.5, 2.5])
@pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")
def test_bags_are_called_positive_only_where_the_marks_show_some(gap):
    rng = np.random.default_rng(0)
    none, many = (
        [np.mean(assessed(*scores(rng, prior, gap, 30)).scores[30:] > 0) for _ in range(30)]
        for prior in (0, 0.4)
    )
    assert np.median(none) == 0
    assert np.mean(none) < 0.03
    assert np.median(many) == pytest.approx(0.4, abs=0.2)


@pytest.mark.parametrize("gap", [2.0, 5.0])
@pytest.mark.parametrize("prior", [0.0, 0.05, 0.3, 0.6])
@pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")
def test_the_interval_covers_and_is_informative(prior, gap):
    rng = np.random.default_rng(0)
    low, high = np.array([interval(*scores(rng, prior, gap)) for _ in range(60)]).T
    assert np.mean((low <= prior) & (prior <= high)) >= 0.88  # 0.95, less two standard errors
    assert np.median(high) < 1.5 * prior + 0.2
    if gap == 5 and prior:
        assert np.median(low) > prior / 10


@pytest.mark.parametrize(
    "tail", [lambda rng, n: rng.standard_t(3, n), lambda rng, n: rng.gumbel(size=n)]
)
@pytest.mark.parametrize("gap", [1.0, 3.0, 6.0])
def test_a_long_tail_of_negatives_is_not_taken_for_positives(tail, gap):
    rng = np.random.default_rng(0)
    assert sum(stand_apart(gap + tail(rng, 30), tail(rng, 400)) for _ in range(100)) <= 3


def test_fewer_groups_widen_the_interval():
    sample = scores(np.random.default_rng(0), 0.3, 6.0, 50)
    (low, high), (wider_low, wider_high) = (interval(*sample, size) for size in (1, 5))
    assert wider_low < low < high < wider_high
