import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bagwise import Bags, BagwiseWarning, PUClassifier
from bagwise.datasets import make_digit_bags


@pytest.fixture(scope="module")
def model(planted):
    data = planted()
    return PUClassifier().fit(data.bags, data.marks)


@pytest.mark.parametrize(("n_hidden", "fewest", "most"), [(0, 0, 5), (40, 28, 55)])
def test_rare_positives_are_not_over_flagged(n_hidden, fewest, most):
    bags, y = make_digit_bags(2460, digits=range(6))
    ones, others = np.flatnonzero(y == "one"), np.flatnonzero(y != "one")
    bags = bags[np.r_[ones[: 20 + n_hidden], others[: 2000 - n_hidden]]]
    fitted = PUClassifier().fit(bags, np.arange(2020) < 20)
    for called in (fitted.predict(bags[20:]), fitted.held_out_scores_[20:] > 0):
        assert fewest <= called[:n_hidden].sum() <= called.sum() <= most


def test_probabilities_are_calibrated_where_the_classes_overlap(planted):
    data, new = planted(60, 400, 0.3, shift=3), planted(0, 1000, 0.3, shift=3, seed=1)
    probabilities = PUClassifier(prior=0.3).fit(data.bags, data.marks).predict_proba(new.bags)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    bands = np.digitize(probabilities[:, 1], [0.2, 0.8])
    for band in range(3):
        claimed = probabilities[bands == band, 1].mean()
        assert claimed == pytest.approx(new.truth[bands == band].mean(), abs=0.12)


def test_explanations_are_signed_and_pass_the_removal_test(model, planted):
    bags = planted(0, 40, prior=1, seed=1).bags
    scores = np.array(model.instance_scores(bags))
    assert np.mean(scores[:, :2] > 0) > 0.95
    assert scores[:, 2:].min() < 0
    assert np.mean(scores.argmax(axis=1) < 2) > 0.95

    def without_first_two(order):
        return model.decision_function([bag[o[2:]] for bag, o in zip(bags, order, strict=True)])

    random = np.random.default_rng(0).random(scores.shape).argsort(axis=1)
    assert np.mean(without_first_two((-scores).argsort(axis=1)) > 0) < 0.1
    assert np.mean(without_first_two(random) > 0) > 0.5


def test_trimmed_references_keep_rare_keys(planted):
    data, new = (planted(10, 30, 0.3, shift=9, size=300, n_keys=3, seed=s) for s in (0, 1))
    fitted = PUClassifier(n_landmarks=200).fit(data.bags, data.marks)
    assert fitted.stack_.members["chamfer ridge"].references.bags.n_instances <= 200
    assert roc_auc_score(new.truth, fitted.decision_function(new.bags)) > 0.97


def test_similar_bags_finds_the_source_of_a_noisy_copy(planted):
    data = planted(n_unlabelled=400)  # more bags than become references
    named = data.bags.replace(ids=[f"bag {i}" for i in range(415)])
    fitted = PUClassifier().fit(named, data.marks)
    noise = np.random.default_rng(0).normal(0, 0.05, named.instances.shape)
    similar = fitted.similar_bags(Bags.from_matrix(named.instances + noise, named.offsets), n=2)
    assert similar.shape == (415, 2)
    assert np.mean(similar[:, 0] == named.ids) > 0.98
    with pytest.raises(ValueError, match="n must be"):
        fitted.similar_bags(named, n=0)


def test_a_bag_far_from_everything_has_a_bounded_score(model):
    with pytest.warns(BagwiseWarning, match="unlike the training bags"):
        far = model.decision_function(np.full((2, 3, 6), 1e3) * [[[1]], [[-1e3]]])
    assert (far < 0).all()
    assert far[0] == pytest.approx(far[1])


def test_a_bag_far_from_all_the_data_is_not_positive():
    bags, marks = np.random.default_rng(0).normal(size=(120, 5, 8)), np.arange(120) < 30
    bags[marks, :2, 0] += 6
    bags[~marks, :2, 1] += 6
    model = PUClassifier().fit(bags, marks)
    assert model.predict([bags[0], bags[0] + 100, bags[-1] - 1e3]).tolist() == [True, False, False]
