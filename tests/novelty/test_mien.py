import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import bagwise
from bagwise import Bags, MIENMetric
from bagwise.metrics import open_set_f1
from bagwise.novelty import kept_bags, mien, super_bag, super_bag_builder
from bagwise.novelty.mien_training import _match

NAMES = np.array(["a", "b", "c", "a long name"])


def planted(n_bags, n_classes, seed, sizes=(4, 8)):
    """Bags whose first two instances are keys."""
    rng = np.random.default_rng(seed)
    codes = np.arange(n_bags) % n_classes
    bags = [rng.normal(size=(rng.integers(*sizes), 8)) for _ in codes]
    for bag, code in zip(bags, codes, strict=True):
        bag[:2, code] += 6
    return Bags(bags), NAMES[codes]


TRAIN, Y = planted(60, 3, 0)
TEST, TEST_Y = planted(80, 4, 1)


def small(**parameters):
    return MIENMetric(**{"n_bases": 24, "max_steps": 60} | parameters)


def f1(model):
    return open_set_f1(TEST_Y, model.predict(TEST), model.classes_)


def literal_distance(model, bag, k, skipped=()):
    """Section 3.4, term by term in float64."""
    bag = (bag - model.scaler_.centre) / model.scaler_.scale
    bases, members = model.bases_.astype(float), model.super_bags_[k].members.astype(float)
    metric = sum(a * np.outer(b, b) for a, b in zip(model.basis_weights_[k], bases.T, strict=True))
    terms = []
    for v, (member, weight) in enumerate(zip(members, model.instance_weights_[k], strict=True)):
        gap = member - bag[cdist([member], bag).argmin()]
        if v not in skipped:
            terms.append(weight * gap @ metric @ gap)
    return np.mean(terms) if model.average_members else np.sum(terms)


@pytest.fixture(scope="module")
def model():
    return small().fit(TRAIN, Y)


def test_finds_keys_classes_and_the_unseen_class(model):
    assert np.mean([0 in keys and 1 in keys for keys in model.key_instances_]) > 0.95
    assert [len(keys) for keys in model.key_instances_] == (TRAIN.sizes // 2).tolist()
    assert f1(model) > 0.9


def test_distances_follow_the_papers_formula(model, monkeypatch):
    monkeypatch.setattr(super_bag, "_TILE_VALUES", 200)
    bags = [*TEST[:4], TEST[5][:1]]
    expected = [[literal_distance(model, bag, k) for k in range(4)] for bag in bags]
    np.testing.assert_allclose(model.super_bag_distances(bags), expected, rtol=1e-4)


@pytest.mark.parametrize("as_published", [False, True])
def test_history_never_rises_and_ends_at_the_literal_objective(as_published):
    published = {"scaling": None, "keys": 1, "min_meta_size": 1, "evenness": 0}
    published |= dict.fromkeys(["average_members", "normalize_bases", "leave_own_out"], False)
    bags, y, groups = TRAIN[:18], Y[:18], np.arange(18) // 6
    model = small(**published if as_published else {}).fit(bags, y, groups)
    homes = np.where(model.is_key_, (np.arange(18) % 3 + 1)[bags.bag_index], 0)
    alpha, w = model.basis_weights_, np.concatenate(model.instance_weights_)

    def hinge(x):
        return np.where(x <= 0, 0.5 - x, np.maximum(1 - x, 0) ** 2 / 2).sum()

    total = 0.01 * (alpha.sum() / (1 if as_published else 24) + np.sum((w - 1) ** 2))
    total += model.evenness * alpha.var(axis=1).sum()
    for i, bag in enumerate(bags):
        is_own = (groups[bags.bag_index] == groups[i]) & model.leave_own_out
        skipped = [np.flatnonzero(is_own[homes == k]) for k in range(4)]
        d = np.array([literal_distance(model, bag, k, skipped[k]) for k in range(4)])
        own = i % 3 + 1
        total += d[own] + 10 * hinge(np.delete(d, own) - d[own])
        total += 10 * hinge(np.delete(d, [0, own]) - d[0])
    assert model.objective_history_[-1] == pytest.approx(total, rel=1e-2 if as_published else 1e-4)
    assert (np.diff(model.objective_history_) <= 0).all()
    assert min(alpha.min(), w.min()) >= 0


def test_instance_scores_add_up_to_the_margin_and_favour_the_keys(model):
    bags = [*TEST[:8], TEST[0][:1], TEST[0][[0, 2, 0]]]
    margins = model.class_scores(bags)
    for label, expected in [("c", margins[:, 2]), ("novel", -margins.max(axis=1))]:
        scores = model.instance_scores(bags, label)
        np.testing.assert_allclose([each.sum() for each in scores], expected, atol=1e-4)
    assert scores[-1][0] == scores[-1][2]
    assert all(each.argmax() < 2 for each in model.instance_scores(TEST[TEST_Y == "b"]))


def test_ties_for_nearest_do_not_depend_on_instance_order():
    bags = np.random.default_rng(0).integers(2, size=(24, 5, 4)).astype(float)
    bags = np.concatenate([bags, 1 - bags])  # centres every feature at exactly a half
    model = small(scaling=None).fit(bags, bags[:, :, 0].sum(axis=1) > 2)
    np.testing.assert_allclose(
        model.super_bag_distances(bags[:, ::-1]), model.super_bag_distances(bags), rtol=1e-5
    )


def test_the_distance_limit_rejects_far_bags_in_every_direction(model):
    far = list(30 * np.random.default_rng(0).normal(size=(50, 1, 8)))
    assert model.is_novel(far).all()
    assert not small(distance_quantile=None).fit(TRAIN, Y).is_novel(far).all()


def test_collapse_is_reported():
    with pytest.warns(bagwise.BagwiseWarning, match="collapsed.*loss_weight"):
        small(loss_weight=0.01).fit(TRAIN, Y)


def test_forced_prototypes_keep_accuracy_and_explanations():
    model = small(prototypes=True, n_prototypes=12).fit(TRAIN, Y)
    assert max(len(each.members) for each in model.super_bags_) == 12
    assert f1(model) > 0.9
    assert np.mean([s.argmax() < 2 for s in model.instance_scores(TEST[::4], "a")]) > 0.9


def test_auto_replaces_the_largest_super_bags_first(monkeypatch):
    monkeypatch.setattr(super_bag_builder, "_MAX_EXACT_MEMBERS", 200)
    model = small(n_prototypes=12).fit(TRAIN, Y)
    keys_by_class = [(TRAIN.sizes[name == Y] // 2).sum() for name in "abc"]
    assert [len(each.members) for each in model.super_bags_] == [12, *keys_by_class]


def test_max_bags_thins_only_the_large_classes():
    chosen = (Y != "c") | (np.arange(60) < 18)
    model = small(max_bags=30).fit(TRAIN[chosen], Y[chosen])
    assert np.bincount(model.kept_bags_.codes).tolist() == [12, 12, 6]
    assert len(model.key_instances_) == chosen.sum()
    assert f1(model) > 0.8


def test_the_tensor_is_never_stored():
    bags, y = planted(300, 3, 0)
    tracemalloc.start()
    MIENMetric(max_steps=2).fit(bags, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(bags) * 200 * bags.n_instances / 10


def test_a_huge_bag_is_matched_in_pieces_with_the_same_result(model, monkeypatch):
    bag = np.random.default_rng(0).normal(size=(900, 8))
    expected = model.super_bag_distances([bag])
    positions = _match(model.scaler_, model.super_bags_, Bags([bag]))
    monkeypatch.setattr(super_bag, "BLOCK_VALUES", 400 * 8)
    np.testing.assert_allclose(model.super_bag_distances([bag]), expected, rtol=1e-5)
    np.testing.assert_array_equal(_match(model.scaler_, model.super_bags_, Bags([bag])), positions)


def test_too_large_a_fit_is_refused(monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.0001")
    with pytest.raises(ValueError, match="prototypes=True"):
        small().fit(TRAIN, Y)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.filterwarnings("ignore:.*have the id of a different bag")
def test_partial_fit_on_a_loaded_model_equals_a_fit_from_scratch(model, tmp_path, lazy):
    bagwise.save_model(model, tmp_path / "model")
    added, added_y = TEST[3::4], TEST_Y[3::4]
    given = Bags.from_loaders([bag.copy for bag in added], added.sizes, 8) if lazy else added
    updated = bagwise.load_model(tmp_path / "model").partial_fit(given, added_y)
    scratch = small().fit([*TRAIN, *added], [*Y, *added_y])
    assert updated.classes_.tolist() == sorted(NAMES)
    np.testing.assert_array_equal(updated.novelty_score(TEST), scratch.novelty_score(TEST))


def test_a_bag_given_again_replaces_its_copy_and_groups_are_kept():
    model = small().partial_fit(TRAIN, Y)
    model.partial_fit(TRAIN[:2], ["b", "b"], groups=["ward", "ward"])
    assert np.bincount(model.kept_bags_.codes).tolist() == [19, 21, 20]
    assert len(set(model.kept_bags_.bags.groups)) == 59


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["novel"] * 2, "answer for novel"), ([1, 2], "all text or all numbers")],
)
def test_a_failed_update_changes_nothing(model, labels, message):
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(TEST[:2], labels)
    assert all(getattr(model, name) is value for name, value in before.items())


def test_beyond_the_budget_fewer_whole_bags_are_kept_or_updates_are_refused(monkeypatch):
    monkeypatch.setattr(kept_bags, "MAX_KEPT_VALUES", TRAIN.instances.size // 2 + 1)
    with pytest.raises(ValueError, match="too large to keep"):
        small().fit(TRAIN, Y).partial_fit(TEST, TEST_Y)
    monkeypatch.setattr(kept_bags, "_FEWEST_PER_THINNED_CLASS", 10)
    kept = small().fit(TRAIN, Y).kept_bags_
    assert np.bincount(kept.codes).tolist() == [10, 10, 10]
    np.testing.assert_array_equal(kept.bags.instances, TRAIN[kept.bags.ids.astype(int)].instances)


def test_kept_bags_do_not_follow_later_changes_to_the_input():
    instances = TRAIN.instances.copy()
    model = small().fit(Bags.from_matrix(instances, TRAIN.offsets), Y)
    instances[:] = 0
    np.testing.assert_array_equal(model.kept_bags_.bags.instances, TRAIN.instances)


def overlapping(n_bags, seed):
    """Classes so close that the paper's rule calls many of their own bags novel."""
    codes = np.arange(n_bags) % 3
    instances = np.random.default_rng(seed).normal(size=(n_bags, 4, 8))
    instances[np.arange(n_bags), :2, codes] += 1.2
    return Bags(instances), codes


@pytest.mark.parametrize("leave_own_out", [True, False])
def test_held_out_bags_keep_the_false_novel_rate_that_the_papers_rule_misses(leave_own_out):
    known, rates = overlapping(600, 9)[0], []
    for seed in range(4):
        model = small(leave_own_out=leave_own_out).fit(*overlapping(90, seed))
        assert model.expected_false_novel_rate_ <= 0.1
        novelty = model.novelty_score(known)
        thresholds = [model.set_false_novel_rate(rate).threshold_ for rate in ("auto", 0.3, None)]
        rates.append([np.mean(novelty > each) for each in thresholds])
    automatic, asked, published = np.mean(rates, axis=0)
    assert 0.04 < automatic < 0.13 < published
    assert asked == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("width", [6, 30])
def test_the_rate_holds_from_a_quarter_to_twenty_times_the_training_size(width):
    rng = np.random.default_rng(0)
    centres = 4 * rng.normal(size=(4, width)) / np.sqrt(width)

    def draw(classes, size):
        is_key = np.argsort(rng.random((len(classes), size, 1)), axis=1) < size // 2
        return rng.normal(size=(len(classes), size, width)) + is_key * centres[classes, None]

    y = np.arange(120) % 3
    model = small(false_novel_rate=0.05).fit(draw(y, 16), y)
    assert max(model.is_novel(draw(y, size)).mean() for size in (4, 8, 16, 320)) <= 0.1
    assert model.is_novel(draw([3] * 50, 8)).mean() > 0.4


def test_with_plenty_of_bags_one_run_gives_the_model_and_its_threshold(monkeypatch):
    runs, learn = [], mien.learn_metric
    monkeypatch.setattr(mien, "learn_metric", lambda *a, **k: runs.append(a) or learn(*a, **k))
    model = small(prototypes=True, n_prototypes=40).fit(*overlapping(840, 0))
    assert (len(runs), len(model.held_out_novelty_)) == (1, 105)
    assert np.mean(model.is_novel(overlapping(600, 9)[0])) == pytest.approx(0.1, abs=0.06)


def test_the_papers_rule_learns_the_same_metric_and_promises_nothing(model):
    published = small(false_novel_rate=None).fit(TRAIN, Y)
    np.testing.assert_array_equal(published.novelty_score(TEST), model.novelty_score(TEST))
    assert published.threshold_ == 0
    assert bagwise.assess_novelty(published, TEST).found is None
    assert bagwise.assess_novelty(model, TEST).found
    with pytest.raises(ValueError, match="held no bags out"):
        published.set_params(false_novel_rate=0.1).predict(TEST)


def test_a_rate_too_low_for_the_bags_changes_nothing(model):
    with pytest.raises(ValueError, match=r"below 0\.0164"):
        model.set_false_novel_rate(0.001)
    assert model.false_novel_rate == "auto"


def test_a_new_site_is_told_from_a_new_class(model):
    site = TEST.with_instances(TEST.instances + 3 * np.random.default_rng(0).normal(size=8))
    assert not bagwise.discover_classes(model, site[NAMES[3] != TEST_Y]).groups
    found = bagwise.discover_classes(model, site)
    assert found.assessment.shift
    assert np.mean((found.labels == 0) == (NAMES[3] == TEST_Y)) > 0.9
