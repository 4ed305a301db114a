from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from bagwise.cohort.candidates import Counts, mean_root
from bagwise.cohort.permutations import shuffles
from bagwise.cohort.significance import Design, PermutationTest


def design(labels, families=None, strata=None, amounts=None):
    n = len(labels)
    return Design(
        np.eye(2)[labels],
        np.arange(n) if families is None else families,
        np.zeros(n, int) if strata is None else strata,
        np.empty((n, 0)) if amounts is None else amounts,
    )


def pvalues(study, measures, n_permutations=999):
    test = PermutationTest(study, n_permutations, np.random.default_rng(0))
    return test.associations(measures, np.zeros(measures.shape[1], bool)).pvalues.min(axis=0)


def test_families_trade_whole_labels_and_only_within_a_site():
    families = np.repeat(np.arange(8), [1, 2, 3, 1, 2, 3, 1, 2])
    labels, sites = (families % 2)[:, None], families // 4
    shuffled = labels[shuffles(labels, families, sites, 500, np.random.default_rng(0)), 0]
    firsts = np.unique(families, return_index=True)[1]
    assert (shuffled == shuffled[:, firsts][:, families]).all()
    assert (shuffled[:, firsts].reshape(-1, 2, 4).sum(axis=2) == 2).all()
    assert len(np.unique(shuffled, axis=0)) == 6 * 6
    assert (shuffled[0] == labels[:, 0]).all()


def test_paired_labels_stay_paired():
    families, labels = np.arange(10) // 2, (np.arange(10) % 2)[:, None]
    shuffled = labels[shuffles(labels, families, 0 * families, 500, np.random.default_rng(0)), 0]
    assert (shuffled.reshape(-1, 5, 2).sum(axis=2) == 1).all()
    assert len(np.unique(shuffled, axis=0)) == 2**5


def test_corrected_pvalues_match_a_count_of_all_arrangements():
    labels = np.repeat([0, 1], 5)
    measures = np.random.default_rng(1).normal(size=(10, 6)) + np.outer(labels, [3, 2, 1, 0, 0, 0])

    def strengths(marks):
        return np.abs(np.corrcoef(marks, measures.T)[0, 1:])

    best = [strengths(np.isin(range(10), ill)).max() for ill in combinations(range(10), 5)]
    exact = [np.mean(np.array(best) >= own - 1e-9) for own in strengths(labels)]
    np.testing.assert_allclose(pvalues(design(labels), measures, 20_000), exact, atol=0.02)


def test_what_a_site_or_an_amount_explains_does_not_count():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 30)
    sites, ages = labels ^ (np.arange(60) % 6 == 0), labels + rng.normal(size=60) / 2
    measures = np.c_[sites, ages] + rng.normal(size=(60, 2)) / 10
    assert (pvalues(design(labels), measures) < 0.01).all()
    assert (pvalues(design(labels, strata=sites, amounts=ages[:, None]), measures) > 0.05).all()


@pytest.mark.parametrize(
    ("labels", "families", "lowest"),
    [
        (np.repeat([0, 1], 3), None, 2 / 20),
        (np.repeat([0, 1], 4), None, 2 / 70),
        (np.arange(10) % 2, np.arange(10) // 2, 2 / 32),
        (np.arange(12) % 2, np.arange(12) // 2, 2 / 64),
    ],
)
def test_the_lowest_pvalue_is_that_of_counting(labels, families, lowest):
    test = PermutationTest(design(labels, families), 20_000, np.random.default_rng(0))
    assert test.lowest_pvalue() == pytest.approx(lowest, rel=0.15)


def test_the_signal_pvalue_is_uniform_where_donors_differ_by_chance():
    rng, families = np.random.default_rng(0), np.arange(45) // 3
    found = []
    for _ in range(150):
        measures = rng.normal(size=(15, 8))[families] + rng.normal(size=(45, 8)) / 3
        test = PermutationTest(design(families % 2, families), 199, rng)
        found.append(test.signal_pvalue([measures], test.associations(measures, np.zeros(8, bool))))
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_a_rare_share_does_not_follow_the_size_of_the_bag():
    means, counts = np.geomspace(0.01, 50, 30), np.arange(200)[:, None]
    exact = (np.sqrt(counts) * stats.poisson.pmf(counts, means)).sum(axis=0)
    np.testing.assert_allclose(mean_root(means), exact, rtol=0.01)
    sizes = np.tile([50, 1000], 2000)[:, None]
    shares = Counts(np.random.default_rng(0).binomial(sizes, 0.003), sizes).root_shares()
    assert abs(np.corrcoef(shares[:, 0], sizes[:, 0])[0, 1]) < 0.05
