import copy
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score

import bagwise
from bagwise import Bags, BagwiseWarning, OpenSetClassifier
from bagwise.embedding import plan

both_paths = pytest.mark.parametrize("landmarks", [False, 96])
NAMES = np.array(["a", "b", "c", "longer name"])


def draw(counts, seed, *, per_patient=1, likeness=0.0, gap=6.0):
    """Bags of six instances, of which the first two are keys; `counts` are patients per class."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(counts)), counts)
    shared = rng.normal(size=(len(classes), 1, 6, 8))
    own = rng.normal(size=(len(classes), per_patient, 6, 8))
    instances = np.sqrt(likeness) * shared + np.sqrt(1 - likeness) * own
    instances[:, :, :2] += gap * np.eye(8)[classes, None, None]
    patients = np.repeat(np.arange(len(classes)), per_patient)
    bags = Bags(instances.reshape(-1, 6, 8), groups=patients if per_patient > 1 else None)
    return bags, NAMES[classes[patients]]


TRAIN, Y = draw([30, 30, 30], 0)
TEST, TRUTH = draw([40, 40, 40, 40], 1)
KNOWN = NAMES[3] != TRUTH


@cache
def _fitted(landmarks):
    return OpenSetClassifier(landmarks=landmarks).fit(TRAIN, Y)


def fitted(landmarks=False):
    return copy.copy(_fitted(landmarks))


@both_paths
def test_tells_known_classes_and_the_novel_one(landmarks):
    predicted = fitted(landmarks).predict(TEST)
    assert f1_score(np.where(KNOWN, TRUTH, "novel"), predicted, average="macro") > 0.95
    assert fitted(landmarks).held_out_accuracy_.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("counts", "patients", "landmarks"),
    [
        ([20, 20], {}, False),
        ([20, 10, 10], {}, False),
        ([14, 13, 13], {"per_patient": 3, "likeness": 0.9}, False),
        ([20, 20], {}, 24),
    ],
    ids=["two classes", "ten bags in a class", "patients", "landmarks"],
)
def test_the_false_novel_rate_is_delivered(counts, patients, landmarks):
    rates = []
    for seed in range(30):
        model = OpenSetClassifier(landmarks=landmarks)
        model.fit(*draw(counts, seed, gap=3, **patients))
        novelty = model.novelty_score(draw(np.multiply(counts, 5), 100 + seed, gap=3)[0])
        thresholds = [model.set_false_novel_rate(rate).threshold_ for rate in ("auto", 0.05)]
        rates.append(np.mean(novelty[:, None] > thresholds, axis=0))
    by_default, at_five = np.mean(rates, axis=0)
    # The bounds are about 2.5 standard errors of the mean of 30 runs.
    assert by_default < 0.122
    # With landmarks and under 120 bags none is reserved, so the rate may be a point higher.
    assert 0.025 < at_five < 0.066 + 0.01 * bool(landmarks)


def test_patients_break_the_promise_unless_they_are_declared_or_exact_copies():
    bags, y = draw([12, 12, 12], 0, per_patient=4, likeness=0.99, gap=3)
    copies, _ = draw([12, 12, 12], 0, per_patient=4, likeness=1, gap=3)
    test, _ = draw([50, 50, 50], 1, gap=3)
    declared, undeclared, copied = (
        OpenSetClassifier().fit(each, y).is_novel(test).mean()
        for each in (bags, bags.replace(groups=None), copies.replace(groups=None))
    )
    assert max(declared, copied) < 0.2 < 0.5 < undeclared


def test_the_rate_changes_without_refitting_and_agrees_with_the_pvalues():
    model = fitted()
    pvalues = model.novelty_pvalue(TEST)
    np.testing.assert_array_equal(model.set_false_novel_rate(0.3).is_novel(TEST), pvalues <= 0.3)
    assert model.expected_false_novel_rate_ == pytest.approx(27 / 91)
    model.set_params(false_novel_rate=0.05)
    np.testing.assert_array_equal(model.predict(TEST) == "novel", pvalues <= 0.05)


def test_a_rate_too_small_says_how_many_bags_it_needs():
    with pytest.raises(ValueError, match=r"at least 99 training bags; there are 90"):
        OpenSetClassifier(false_novel_rate=0.01).fit(TRAIN, Y)
    model = fitted()
    for rate, message in [(0.001, "at least 999"), (5, "false_novel_rate")]:
        with pytest.raises(ValueError, match=message):
            model.set_false_novel_rate(rate)
    assert model.threshold_ == fitted().threshold_


def test_with_too_few_bags_for_any_promise_only_far_bags_are_novel():
    with pytest.warns(BagwiseWarning, match="at least 9 training bags"):
        model = OpenSetClassifier().fit(*draw([2, 2, 2], 0))
    assert model.is_novel([*TEST[:80], TEST[0] + 100]).tolist() == [False] * 80 + [True]


def test_the_user_is_told_when_a_class_or_everything_is_one_group():
    with pytest.warns(BagwiseWarning, match=r"one bag or one group: \['c'\]"):
        OpenSetClassifier().fit(TRAIN[:63], Y[:63], groups=np.minimum(np.arange(63), 60))
    with pytest.raises(ValueError, match="all of one group"):
        OpenSetClassifier().fit(TRAIN, Y, groups=["site"] * 90)


@both_paths
@pytest.mark.parametrize("shift", [30, 1e6, 1e30])
def test_far_bags_are_novel_even_with_meaningless_labels_and_a_training_outlier(landmarks, shift):
    bags, y = [*TRAIN[:-1], TRAIN[-1] - 30], np.random.default_rng(0).integers(2, size=90)
    model = OpenSetClassifier(false_novel_rate=0.012, landmarks=landmarks).fit(bags, y)
    far = [bag + shift for bag in TEST[:5]]
    assert model.is_novel(far).all()
    assert all(scores.min() > 0 for scores in model.instance_scores(far))


def test_probabilities_are_calibrated():
    model = OpenSetClassifier().fit(*draw([100, 70, 30], 0, gap=1.5))
    test, truth = draw([1000, 700, 300], 1, gap=1.5)
    probabilities = model.predict_proba(test)
    right = model.classes_[probabilities.argmax(axis=1)] == truth
    confidence = probabilities.max(axis=1)
    for half in np.split(np.argsort(confidence), 2):
        assert confidence[half].mean() == pytest.approx(right[half].mean(), abs=0.07)


@both_paths
def test_keys_speak_for_their_class_against_others_and_stand_out_in_novel_bags(landmarks):
    model = fitted(landmarks)
    assert np.mean(np.argmax(model.instance_scores(TEST), axis=1) < 2) > 0.95
    of_b = TEST[TRUTH == "b"]
    assert np.array(model.instance_scores(of_b, "b"))[:, :2].mean() > 0.2
    assert np.array(model.instance_scores(of_b, "a"))[:, :2].mean() < -0.1
    half_known = np.array([TEST[-1][0], *TEST[0]])
    assert model.instance_scores([half_known], "novel")[0].argmax() == 0


@both_paths
def test_removing_the_top_instances_lowers_the_score_more_than_removing_random_ones(landmarks):
    model, bags, rng = fitted(landmarks), TEST[TRUTH == "a"], np.random.default_rng(0)
    ranked = zip(bags, model.instance_scores(bags, "a"), strict=True)
    without_top = model.class_scores([bag[np.argsort(scores)[:-2]] for bag, scores in ranked])
    without_random = model.class_scores([rng.permutation(bag)[:-2] for bag in bags])
    assert without_top[:, 0].mean() < without_random[:, 0].mean() - 0.3


@both_paths
def test_similar_bags_and_the_one_pass_table(landmarks):
    model = fitted(landmarks)
    assert model.similar_bags(TRAIN[[5, 70]], n=1).tolist() == [["5"], ["70"]]
    similar = model.similar_bags(TEST)
    assert np.mean(Y[similar[KNOWN].astype(int)] == TRUTH[KNOWN, None]) > 0.95
    details = model._details(TEST)
    np.testing.assert_array_equal(details["similar"], similar)
    np.testing.assert_allclose(details["probabilities"], model.predict_proba(TEST), atol=1e-5)
    np.testing.assert_array_equal(details["pvalue"], model.novelty_pvalue(TEST))
    with pytest.raises(ValueError, match="n must be"):
        model.similar_bags(TEST, n=0)


@pytest.fixture(params=["exact", "landmarks and bags", "landmarks alone"])
def updatable(request):
    landmarks, keep_bags = request.param != "exact" and 96, request.param == "landmarks and bags"
    return OpenSetClassifier(landmarks=landmarks, keep_bags=keep_bags).fit(TRAIN, Y)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_loaded_model_learns_a_new_class(updatable, lazy, tmp_path):
    bagwise.save_model(updatable, tmp_path / "model")
    added, labels = draw([5, 0, 0, 30], 2)
    if lazy:
        added = Bags.from_loaders([bag.copy for bag in added], added.sizes, 8)
    model = bagwise.load_model(tmp_path / "model").partial_fit(added, labels)
    assert model.classes_.tolist() == NAMES.tolist()
    assert np.mean(model.nearest_class(TEST) == TRUTH) > 0.98
    assert model.is_novel(TEST).mean() < 0.1
    assert model.is_novel(-np.array(list(TEST))).mean() > 0.9
    assert model.calibration_.n_training_bags == 125
    assert model.similar_bags(added[[-1]], n=1).tolist() == [["124"]]
    if model.keep_bags or not model.landmarks:
        scratch = clone(model).fit([*TRAIN, *added], [*Y, *labels])
        np.testing.assert_allclose(model.novelty_score(TEST), scratch.novelty_score(TEST))


def test_updates_cross_over_to_landmarks_and_then_retain_a_bounded_sample(monkeypatch):
    limits = {"EXACT_BAGS": 100, "N_LANDMARKS": 64, "N_ANCHORS": 40, "RETAINED_BAGS": 110}
    for name, value in limits.items():
        monkeypatch.setattr(plan, name, value)
    model = fitted().set_params(landmarks="auto").partial_fit(*draw([20, 20, 20], 2))
    assert len(model.ridge_.bank.space.landmarks) <= 64
    model.partial_fit(*draw([0, 0, 0, 30], 3))
    assert len(model.retained_.codes) == 110
    assert np.mean(model.nearest_class(TEST) == TRUTH) > 0.98


def test_a_bag_given_again_takes_its_new_label(updatable):
    model = updatable.partial_fit(TRAIN[60:], ["renamed"] * 30)
    assert model.classes_.tolist() == ["a", "b", "renamed"]
    assert len(model.retained_.codes) == 90


def test_a_failed_update_changes_nothing(updatable):
    model, before = updatable, dict(vars(updatable))
    unreadable = Bags.from_loaders([lambda: np.full((6, 8), np.nan)], [6], 8)
    for bags, labels, message in [
        (TEST[:2], ["novel", "d"], "novel_label"),
        (TEST[:2], [1, 2], "all text or all numbers"),
        ([np.ones((2, 3))], ["d"], "3 features"),
        (unreadable, ["d"], "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(bags, labels)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_bags_without_ids_given_twice_are_relabelled_not_doubled(updatable):
    added = list(draw([0, 0, 0, 20], 2)[0])
    model = updatable.partial_fit(added, ["typo"] * 20, groups=np.arange(20) // 2)
    model.partial_fit(added[::-1], [NAMES[3]] * 20)
    assert model.classes_.tolist() == NAMES.tolist()
    assert len(model.retained_.codes) == 110
    assert model.retained_.identities.ids[90:].tolist() == [str(i) for i in range(109, 89, -1)]
    assert len(set(model.retained_.identities.groups[90:])) == 10


def test_labels_of_another_type_than_the_classes_are_refused_by_score():
    model = OpenSetClassifier().fit(TRAIN, np.unique(Y, return_inverse=True)[1])
    for labels in (Y, np.where(Y == "a", "0", "1")):
        with pytest.raises(ValueError, match="classes are numbers but the labels are text"):
            model.score(TRAIN, labels)


@both_paths
def test_the_model_does_not_change_with_the_callers_array(landmarks):
    instances = TRAIN.instances.copy()
    model = OpenSetClassifier(landmarks=landmarks).fit(
        Bags.from_matrix(instances, TRAIN.offsets), Y
    )
    instances[:] = 0
    assert np.mean(model.partial_fit(TEST[:5], TRUTH[:5]).nearest_class(TRAIN) == Y) == 1


def test_a_far_bag_has_no_similar_bags():
    assert fitted().similar_bags([TEST[0] + 1e4]).tolist() == [[""] * 3]


def test_a_small_class_that_bears_the_false_alarms_is_named():
    with pytest.warns(UserWarning, match=r"look novel when held out: \['b'\]"):
        OpenSetClassifier(class_weight=None).fit(*draw([100, 3], 0, gap=3))


def test_teaching_can_be_taken_back(updatable):
    added = draw([0, 0, 0, 20], 2)[0].replace(ids=[f"new{i}" for i in range(20)])
    model = updatable.partial_fit(added, ["typo"] * 20).revise(rename={"typo": NAMES[3]})
    assert np.mean(model.nearest_class(TEST) == TRUTH) > 0.98
    model.revise(forget=added.ids[:5], rename={"b": "a"})
    assert np.unique(model.taught()["label"], return_counts=True)[1].tolist() == [60, 30, 15]
    assert np.mean(model.nearest_class(TEST[TRUTH == "b"]) == "a") == 1
    assert model.revise(drop=[NAMES[3]]).is_novel(TEST[~KNOWN]).mean() > 0.9
    for change, message in [
        ({"forget": ["nobody"]}, "no bag 'nobody'"),
        ({"drop": ["a", "c"]}, "no labels"),
        ({"rename": {"x": "y"}}, "no class 'x'"),
        ({"rename": {"a": "novel"}}, "answer for novel"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.revise(**change)
    assert model.classes_.tolist() == ["a", "c"]
