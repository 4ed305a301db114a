from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bagwise import Bags
from bagwise._splitting.identity import families_of
from bagwise.embedding import bank_fitting, landmark_space, plan
from bagwise.embedding.reduction import Reduction
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import SCALINGS, Moments
from bagwise.embedding.views import GAMMAS

WEIGHTINGS = ("uniform", "rarity")
KERNELS = list(product(SCALINGS, GAMMAS, WEIGHTINGS))


def make_bags(n_bags, seed, sizes=(1, 7)):
    rng = np.random.default_rng(seed)
    scale = np.array([1, 2, 10])
    return Bags([rng.normal(size=(rng.integers(*sizes), 3)) * scale + 50 for _ in range(n_bags)])


TRAIN, TEST = make_bags(24, 0), make_bags(5, 1)


reduced = Reduction().reduce


def draw_plan(bags, landmarks="auto", strata=None):
    strata, rng = np.zeros(len(bags), int) if strata is None else strata, np.random.default_rng(0)
    count, reserved = plan.count_landmarks(bags, landmarks), plan.reserve(bags, strata, rng)
    return plan.Plan.draw(count, families_of(bags), strata, reserved, plan.N_ANCHORS, rng)


def fit_bank(bags, **settings):
    return bank_fitting.fit_bank(
        reduced(bags), Moments.of(bags), draw_plan(bags, **settings), np.random.default_rng(0)
    )


def all_kernels(bank, bags):
    return np.concatenate([bank.kernels(view, reduced(bags), bank.anchors) for view in (0, 1)])


def direct_kernel(bank, index, bag, others, factors=1.0):
    """The formula, pair by pair; `factors` multiply the weights of `bag`."""
    scaling, gamma, weighting = KERNELS[index]
    view = bank.space.views[SCALINGS.index(scaling)]

    def weighted(instances):
        weights = view.weights(Sample.of(Bags([instances])))[WEIGHTINGS.index(weighting)]
        return (instances - view.scaler.centre) / view.scaler.scale, weights

    def inner(a, b):
        return a[1] @ np.exp(-gamma * cdist(a[0], b[0], "sqeuclidean")) @ b[1]

    own = weighted(bag)[0], weighted(bag)[1] * factors
    cosines = [
        inner(own, other) / np.sqrt(inner(own, own) * inner(other, other))
        for other in map(weighted, others)
    ]
    return np.expm1(cosines / bank.bandwidths[index]) / np.expm1(1 / bank.bandwidths[index])


@pytest.mark.parametrize(("landmarks", "tolerance"), [(False, 1e-4), (True, 0.02)])
def test_kernels_match_the_formula(landmarks, tolerance):
    # Here every training instance is a landmark, so that path is exact but for its jitter.
    bank, training = fit_bank(TRAIN, landmarks=landmarks)
    for index, kernel in enumerate(all_kernels(bank, TEST)):
        expected = [direct_kernel(bank, index, bag, TRAIN) for bag in [*TEST, *TRAIN[:2]]]
        found = np.vstack([kernel, training(index)[:2]])
        np.testing.assert_allclose(found, expected, atol=tolerance)
        assert np.linalg.eigvalsh(training(index)).min() > -1e-4
    assert np.abs(all_kernels(bank, Bags([TEST[0] + 500]))).max() < 1e-6


def test_instance_scores_are_shares_of_the_output_plus_finite_differences():
    bank, _ = fit_bank(TRAIN)
    weights = np.random.default_rng(0).normal(size=(len(KERNELS), len(TRAIN), 2))
    scores = TEST.split(bank.instance_scores(reduced(TEST), weights, np.eye(2)[np.arange(5) % 2]))
    bag, expected = TEST[1], np.zeros(len(TEST[1]))
    assert len(bag) > 1
    for index, (scaling, _, weighting) in enumerate(KERNELS):
        view = bank.space.views[SCALINGS.index(scaling)]
        share = view.weights(Sample.of(TEST[[1]]))[WEIGHTINGS.index(weighting)]
        nudges = [1.0, *(1 + 1e-6 * np.eye(len(bag)))]
        outputs = [direct_kernel(bank, index, bag, TRAIN, n) @ weights[index, :, 1] for n in nudges]
        expected += share * outputs[0] + (np.array(outputs[1:]) - outputs[0]) / 1e-6
    np.testing.assert_allclose(scores[1], expected, atol=1e-3)


def test_landmark_instance_scores_approach_the_exact_ones_and_sum_to_the_output():
    train = make_bags(24, 0, sizes=(8, 12))
    exact, linear = (fit_bank(train, landmarks=each)[0] for each in (False, True))
    exact = replace(exact, bandwidths=linear.bandwidths)
    weights = np.random.default_rng(0).normal(size=(len(KERNELS), len(train), 1))
    expected, found = (
        b.instance_scores(reduced(TEST), weights, np.ones((5, 1))) for b in (exact, linear)
    )
    assert np.corrcoef(expected, found)[0, 1] > 0.98
    totals = np.bincount(TEST.bag_index, found)
    np.testing.assert_allclose(totals, linear.scores(reduced(TEST), weights)[:, 0], atol=1e-3)


def test_large_bags_are_embedded_in_pieces_whatever_their_order(monkeypatch):
    bank, _ = fit_bank(make_bags(12, 0, sizes=(30, 60)), landmarks=200)
    large = make_bags(3, 2, sizes=(150, 200))
    whole = all_kernels(bank, large)
    bank = replace(bank, space=replace(bank.space, piece_size=16))
    monkeypatch.setattr(landmark_space, "ROWS_AT_ONCE", 100)
    in_pieces = all_kernels(bank, large)
    np.testing.assert_allclose(in_pieces, whole, atol=0.03)
    backwards = all_kernels(bank, Bags([bag[::-1] for bag in large]))
    np.testing.assert_allclose(backwards, in_pieces, atol=1e-4)


def test_further_landmarks_leave_kernels_to_earlier_bags_alone():
    bank, _ = fit_bank(TRAIN, landmarks=30)
    added = reduced(make_bags(24, 3))
    more = draw_plan(make_bags(48, 4), 15)
    rng = np.random.default_rng(0)
    extended, _ = bank_fitting.extend_bank(bank.space, np.arange(24), added, more, rng)
    assert len(extended.space.landmarks) == 45
    before, after = (b.space.cosines(0, reduced(TEST), np.arange(24)) for b in (bank, extended))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_many_bags_switch_to_landmarks_and_small_classes_keep_anchors(monkeypatch):
    for name, value in {"EXACT_BAGS": 50, "N_ANCHORS": 20, "RETAINED_BAGS": 40}.items():
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(plan, "N_LANDMARKS", 32)
    bags, strata = make_bags(200, 0), (np.arange(200) < 4).astype(int)
    parts, (bank, kernel) = draw_plan(bags, strata=strata), fit_bank(bags, strata=strata)
    assert kernel(0).shape == (200, 20)
    assert strata[parts.anchors].sum() >= 2
    assert len(parts.calibrating) == 66
    assert not np.isin(parts.calibrating, parts.anchors).any()
    assert len(parts.retained) == bank.space.vectors.shape[1] == 40
    assert parts.retained[bank.anchors].tolist() == parts.anchors.tolist()


def test_calibrating_bags_are_whole_groups_and_give_nothing_to_the_landmarks():
    groups = np.arange(260) // 2
    bags = Bags(np.random.default_rng(0).normal(size=(260, 1, 3)), groups=groups)
    calibrating, (bank, _) = draw_plan(bags, 200).calibrating, fit_bank(bags, landmarks=200)
    gave = cdist(bags.instances, bank.space.landmarks).min(axis=1) < 1e-5
    np.testing.assert_array_equal(np.flatnonzero(~gave), calibrating)
    assert set(np.bincount(groups[calibrating])) == {0, 2}
