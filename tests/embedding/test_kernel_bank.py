from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bagwise import Bags
from bagwise.embedding import bank_fitting, landmark_space
from bagwise.embedding.bank_fitting import extend_bank, fit_bank
from bagwise.embedding.kernel_bank import MEMBERS
from bagwise.embedding.roster import Roster
from bagwise.embedding.views import SCALINGS, WEIGHTINGS

both_paths = pytest.mark.parametrize("landmarks", [False, True])


def make_bags(n_bags, seed, sizes=(1, 7)):
    rng = np.random.default_rng(seed)
    scale = np.array([1, 2, 10])
    return Bags([rng.normal(size=(rng.integers(*sizes), 3)) * scale + 50 for _ in range(n_bags)])


TRAIN, TEST = make_bags(24, 0), make_bags(5, 1)


def direct_kernel(bank, member, bag, others, factors=1.0):
    """The formula, pair by pair; `factors` multiply the weights of `bag`."""
    scaling, gamma, weighting = MEMBERS[member]
    view = bank.space.views[SCALINGS.index(scaling)]

    def weighted(instances):
        weights = view.weights(Bags([instances]))[WEIGHTINGS.index(weighting)]
        return (instances - view.scaler.centre) / view.scaler.scale, weights

    def product(a, b):
        return a[1] @ np.exp(-gamma * cdist(a[0], b[0], "sqeuclidean")) @ b[1]

    own = weighted(bag)[0], weighted(bag)[1] * factors
    cosines = [
        product(own, other) / np.sqrt(product(own, own) * product(other, other))
        for other in map(weighted, others)
    ]
    return np.expm1(cosines / bank.bandwidths[member]) / np.expm1(1 / bank.bandwidths[member])


@pytest.mark.parametrize(("landmarks", "tolerance"), [(False, 1e-4), (True, 0.02)])
def test_kernels_match_the_formula(landmarks, tolerance):
    # Here every training instance is a landmark, so that path is exact but for its jitter.
    bank, training = fit_bank(TRAIN, landmarks=landmarks)
    assert bank.uses_landmarks == landmarks
    for member, kernel in enumerate(bank.kernels(TEST)):
        expected = [direct_kernel(bank, member, bag, TRAIN) for bag in [*TEST, *TRAIN[:2]]]
        found = np.vstack([kernel, training.kernel(member)[:2]])
        np.testing.assert_allclose(found, expected, atol=tolerance)
        assert np.linalg.eigvalsh(training.kernel(member)).min() > -1e-4
    assert np.abs(bank.kernels(Bags([TEST[0] + 500]))).max() < 1e-6


def test_instance_scores_are_shares_of_the_output_plus_finite_differences():
    bank, _ = fit_bank(TRAIN)
    weights = np.random.default_rng(0).normal(size=(len(MEMBERS), len(TRAIN), 2))
    scores = TEST.split(bank.instance_scores(TEST, weights, np.arange(5) % 2))
    bag, expected = TEST[1], np.zeros(len(TEST[1]))
    assert len(bag) > 1
    for member, (scaling, _, weighting) in enumerate(MEMBERS):
        view = bank.space.views[SCALINGS.index(scaling)]
        share = view.weights(TEST[[1]])[WEIGHTINGS.index(weighting)]
        nudges = [1.0, *(1 + 1e-6 * np.eye(len(bag)))]
        outputs = [
            direct_kernel(bank, member, bag, TRAIN, n) @ weights[member, :, 1] for n in nudges
        ]
        expected += share * outputs[0] + (np.array(outputs[1:]) - outputs[0]) / 1e-6
    np.testing.assert_allclose(scores[1], expected, atol=1e-3)


def test_landmark_instance_scores_approach_the_exact_ones_and_sum_to_the_output():
    train = make_bags(24, 0, sizes=(8, 12))
    exact, linear = (fit_bank(train, landmarks=each)[0] for each in (False, True))
    exact = replace(exact, bandwidths=linear.bandwidths)
    weights = np.random.default_rng(0).normal(size=(len(MEMBERS), len(train), 1))
    expected, found = (b.instance_scores(TEST, weights, np.zeros(5, int)) for b in (exact, linear))
    assert np.corrcoef(expected, found)[0, 1] > 0.98
    totals = np.bincount(TEST.bag_index, found)
    np.testing.assert_allclose(totals, linear.scores(TEST, weights)[:, 0], atol=1e-3)


def test_large_bags_are_embedded_in_pieces_whatever_their_order(monkeypatch):
    bank, _ = fit_bank(make_bags(12, 0, sizes=(30, 60)), landmarks=200)
    large = make_bags(3, 2, sizes=(150, 200))
    whole = bank.kernels(large)
    monkeypatch.setattr(landmark_space, "_PIECE_SIZE", 16)
    monkeypatch.setattr(landmark_space, "ROWS_AT_ONCE", 100)
    in_pieces = bank.kernels(large)
    np.testing.assert_allclose(in_pieces, whole, atol=0.03)
    backwards = bank.kernels(Bags([bag[::-1] for bag in large]))
    np.testing.assert_allclose(backwards, in_pieces, atol=1e-4)


def test_further_landmarks_leave_kernels_to_earlier_bags_alone():
    bank, _ = fit_bank(TRAIN, landmarks=30)
    strata = np.repeat([0, 1], 24)
    settings = {"landmarks": 30, "strata": strata, "random_state": 0}
    added = make_bags(24, 3)
    extended, _ = extend_bank(bank, np.arange(24), added, Roster.of(added), **settings)
    assert len(extended.space.landmarks) == 45
    before, after = (b.space.cosines(0, TEST, np.arange(24)) for b in (bank, extended))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_many_bags_switch_to_landmarks_and_small_classes_keep_anchors(monkeypatch):
    for name, value in {"EXACT_BAGS": 50, "N_ANCHORS": 20, "RETAINED_BAGS": 40}.items():
        monkeypatch.setattr(bank_fitting, name, value)
    monkeypatch.setattr(bank_fitting, "N_LANDMARKS", 32)
    strata = np.arange(200) < 4
    bank, training = fit_bank(make_bags(200, 0), strata=strata)
    assert bank.uses_landmarks
    assert training.kernel(0).shape == (200, 20)
    assert strata[training.anchors].sum() >= 2
    assert len(training.witnesses) == 66
    assert not np.isin(training.witnesses, training.anchors).any()
    assert len(bank.roster) == bank.space.vectors.shape[1] == 40
    assert bank.roster.ids[bank.anchors].astype(int).tolist() == training.anchors.tolist()


def test_witnesses_are_whole_groups_and_give_nothing_to_the_landmarks():
    groups = np.arange(260) // 2
    bags = Bags(np.random.default_rng(0).normal(size=(260, 1, 3)), groups=groups)
    bank, training = fit_bank(bags, landmarks=200)
    gave = cdist(bags.instances, bank.space.landmarks).min(axis=1) < 1e-5
    np.testing.assert_array_equal(np.flatnonzero(~gave), training.witnesses)
    assert set(np.bincount(groups[training.witnesses])) == {0, 2}


def test_the_exact_path_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.001")
    with pytest.raises(ValueError, match='landmarks="auto"'):
        fit_bank(make_bags(200, 0), landmarks=False)


@both_paths
def test_the_bank_does_not_change_with_the_callers_array(landmarks):
    instances = TRAIN.instances.copy()
    bank, _ = fit_bank(Bags.from_matrix(instances, TRAIN.offsets), landmarks=landmarks)
    before = bank.kernels(TEST)
    instances[:] = 0
    np.testing.assert_array_equal(bank.kernels(TEST), before)
