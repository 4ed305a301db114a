import numpy as np
import pytest
from scipy.special import expit

from bagwise import BagClassifier, Bags, BagwiseWarning
from bagwise.embedding import plan
from bagwise.embedding.scaling import Ranks, ZScores
from bagwise.tasks.predictions import prediction_table


def with_keys(n_bags, seed):
    """Three classes; the first two of a bag's twelve instances are its keys."""
    instances = np.random.default_rng(seed).normal(size=(n_bags, 12, 8))
    y = np.arange(n_bags) % 3
    instances[np.arange(n_bags), :2, y] += 5
    return Bags(instances), y


@pytest.fixture(scope="module", params=[False, 64], ids=["exact", "landmarks"])
def model(request):
    return BagClassifier(landmarks=request.param).fit(*with_keys(90, 0))


def test_probabilities_follow_the_true_ones():
    def draw(n_bags, seed):
        rng = np.random.default_rng(seed)
        instances = rng.normal(size=(n_bags, 3, 2))
        chance = expit(3 * instances[:, :, 0].mean(axis=1))
        return instances, rng.random(n_bags) < chance, chance

    model = BagClassifier().fit(*draw(400, 0)[:2])
    bags, y, chance = draw(1000, 1)
    probabilities = model.predict_proba(bags)
    is_right = model.predict(bags) == y
    np.testing.assert_array_equal(model.predict(bags), probabilities.argmax(axis=1))
    assert np.abs(probabilities[:, 1] - chance).mean() < 0.12
    assert probabilities.max(axis=1).mean() == pytest.approx(is_right.mean(), abs=0.05)
    assert model.held_out_accuracy_.mean() == pytest.approx(is_right.mean(), abs=0.06)


def test_near_copies_of_a_patient_do_not_flatter_the_model():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    bags = rng.normal(size=(60, 4, 6))[patients] + 0.01 * rng.normal(size=(180, 4, 6))
    y = rng.integers(2, size=60)[patients]
    assert BagClassifier().fit(bags, y).held_out_accuracy_.mean() > 0.95
    grouped = BagClassifier().fit(bags, y, groups=patients)
    assert grouped.held_out_accuracy_.mean() < 0.68
    assert grouped.predict_proba(rng.normal(size=(50, 4, 6))).max(axis=1).mean() < 0.65


def test_with_nothing_to_hold_out_the_model_warns_and_claims_no_certainty():
    with pytest.warns(BagwiseWarning, match=r"single bag or group: \[0, 1, 2\]"):
        model = BagClassifier().fit(*with_keys(30, 0), groups=["one patient"] * 30)
    bags, y = with_keys(30, 1)
    assert model.score(bags, y) > 0.9
    assert model.predict_proba(bags).max() < 0.6


def test_keys_speak_for_their_class_and_against_the_others(model):
    bags, y = with_keys(30, 1)
    for_own = np.array(model.instance_scores(bags[y == 0], 0))
    for_other = np.array(model.instance_scores(bags[y == 0], 1))
    assert np.mean(for_own.argmax(axis=1) < 2) >= 0.9
    assert for_own[:, :2].mean() > 0 > for_other[:, :2].mean()


def test_removing_the_top_instances_costs_more_than_removing_others(model):
    bags, y = with_keys(30, 1)
    orders = np.argsort(-np.array(model.instance_scores(bags)))

    def probability_without(columns):
        rest = [np.delete(bag, order[columns], 0) for bag, order in zip(bags, orders, strict=True)]
        return model.predict_proba(rest)[np.arange(30), y].mean()

    assert probability_without([0, 1]) < 0.6 < 0.9 < probability_without([4, 8])


def test_a_slightly_moved_training_bag_finds_its_original(model):
    bags, _ = with_keys(90, 0)
    moved = [bag + 0.01 for bag in bags[:5]]
    similar = model.similar_bags(moved, n=3)
    assert all(original in ids for original, ids in zip("01234", similar, strict=True))
    table = prediction_table(model, moved)
    np.testing.assert_array_equal(table["similar_3"], similar[:, 2])
    np.testing.assert_allclose(table["probability"], model.predict_proba(moved).max(axis=1))


def test_many_lazy_bags_are_measured_against_a_few_anchors(monkeypatch):
    monkeypatch.setattr(plan, "EXACT_BAGS", 50)
    monkeypatch.setattr(plan, "N_ANCHORS", 40)
    bags, y = with_keys(150, 0)
    lazy = Bags.from_loaders([bag.copy for bag in bags], bags.sizes, 8)
    model = BagClassifier(landmarks=64).fit(lazy, y)
    assert len(model.stack_.members["pooled ranks"].anchors) == 40
    assert model.score(*with_keys(60, 1)) > 0.95


def test_ranks_count_knots_below_and_ties_by_half():
    pooled = np.random.default_rng(0).poisson(2.0, size=(200, 3)).astype(float)
    ranker = Ranks.fit(pooled)
    below, up_to = (each(ranker.knots, pooled[:, None]).sum(1) for each in (np.less, np.less_equal))
    np.testing.assert_array_equal(ranker.transform(pooled), below + up_to)


@pytest.mark.parametrize("scaling", [Ranks, ZScores])
def test_rounding_errors_of_a_constant_feature_are_not_magnified(scaling):
    means = np.array([[sum([0.1] * size) / size] for size in range(1, 40)])
    assert np.ptp(means) > 0
    assert np.ptp(scaling.fit(means).transform(np.vstack([means, [[np.float32(0.1)]]]))) == 0


def test_ranked_member_ignores_a_monotone_change_of_units():
    rng = np.random.default_rng(0)
    points, codes = rng.normal(size=(40, 1, 3)), np.arange(40) % 2

    def held_out(bags):
        model = BagClassifier().fit(bags, codes)
        return model.stack_.members["pooled ranks"].scores(model.stack_.reduction.reduce(bags))

    np.testing.assert_allclose(held_out(Bags(np.exp(points))), held_out(Bags(points)), atol=1e-6)
