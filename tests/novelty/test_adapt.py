"""Learning from an unlabelled batch, against planted truth."""

from functools import cache

import numpy as np
import pytest

import bagwise
from bagwise import BagClassifier, Bags, BagwiseWarning, OpenSetClassifier, discover_classes
from bagwise.core import adapting
from bagwise.core.conformal import discoveries
from bagwise.datasets import make_digit_bags
from bagwise.evaluation import Dataset, NovelClassProtocol

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

NAMES = np.array(["a", "b", "c", "novel"])
CENTRES = 1.1 * np.eye(4, 10)


def draw(counts, seed, offsets=0.0, centres=CENTRES, **description):
    """Classes that overlap: each moves all its instances a little along its own axis."""
    codes = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(seed).normal(size=(len(codes), 10, 10))
    return Bags(X + (centres[codes] + offsets)[:, None], **description), NAMES[codes]


@cache
def fitted(seed=0, landmarks="auto"):
    return OpenSetClassifier(landmarks=landmarks).fit(*draw([40] * 3, seed))


@pytest.mark.parametrize("landmarks", ["auto", 128])
def test_a_batch_teaches_a_new_class_to_a_loaded_model(landmarks, tmp_path):
    bagwise.save_model(fitted(0, landmarks), tmp_path / "model")
    model, (batch, truth) = bagwise.load_model(tmp_path / "model"), draw([30, 30, 30, 60], 1)
    alone = model.predict(batch)
    adapted = model.adapt(batch)
    assert np.mean(adapted.transduction_ == truth) > max(np.mean(alone == truth) + 0.05, 0.9)
    np.testing.assert_array_equal(model.predict(batch), alone)
    assert not hasattr(model, "transduction_")

    bagwise.save_model(adapted, tmp_path / "adapted")
    loaded, (later, truth) = bagwise.load_model(tmp_path / "adapted"), draw([100] * 4, 2)
    np.testing.assert_array_equal(loaded.transduction_, adapted.transduction_)
    is_novel = loaded.set_false_novel_rate(0.1).is_novel(later)
    assert is_novel[truth != "novel"].mean() < 0.18
    assert is_novel[truth == "novel"].mean() > 0.9
    assert loaded.is_novel([later[0] + 1e3]).all()


def test_the_false_novel_promise_holds_for_later_bags():
    rates = [
        fitted(seed)
        .adapt(draw([20, 20, 20, 30], 50 + seed)[0])
        .set_false_novel_rate(0.1)
        .is_novel(draw([100] * 3, 90 + seed)[0])
        .mean()
        for seed in range(6)
    ]
    assert 0.06 < np.mean(rates) < 0.13


@pytest.mark.parametrize("counts", [[40, 40, 40], [90, 3, 3], [8, 8, 8, 6]], ids=str)
def test_an_awkward_batch_is_no_worse_off(counts):
    gains, false_novel = [], []
    for seed in range(4):
        batch, truth = draw(counts, 10 + seed)
        answers = fitted(seed).adapt(batch).transduction_
        gains.append(np.mean(answers == truth) - np.mean(fitted(seed).predict(batch) == truth))
        false_novel.append(np.mean(answers[truth != "novel"] == "novel"))
    assert np.mean(gains) > -0.01
    assert np.mean(false_novel) < 0.1


def test_a_class_that_one_instance_shows_is_caught_and_explained():
    def haystacks(counts, seed):
        rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
        X = rng.normal(size=(len(codes), 30, 12))
        X[:, 1:4, 4:] += 2.5 * rng.normal(size=(len(codes), 1, 8))
        X[np.arange(len(codes)), 0, codes] += 6
        return Bags(X), NAMES[codes]

    batch, truth = haystacks([20, 20, 20, 40], 1)
    adapted = OpenSetClassifier().fit(*haystacks([35] * 3, 0)).adapt(batch)
    assert np.mean(adapted.transduction_ == truth) > 0.85
    evidence = adapted.instance_scores(batch[truth == "novel"], "novel")
    assert np.mean(np.argmax(evidence, axis=1) == 0) > 0.8


def test_a_faint_new_class_is_found_from_few_labels_and_not_taken_for_a_site(shared_data):
    data = Dataset("tissues", *bagwise.read_bags(shared_data / "bags" / "kather_four.npz"))
    gains = []
    for split in NovelClassProtocol(repeats=2, random_state=100).splits(data):
        model = OpenSetClassifier().fit(data.bags[split.train], data.labels[split.train])
        batch, labels = data.bags[split.test], data.labels[split.test]
        adapted, truth = model.adapt(batch), np.where(labels == split.case, "novel", labels)
        assert not adapted.adaptation_.is_shifted
        gains.append(
            np.mean(adapted.transduction_ == truth) - np.mean(model.predict(batch) == truth)
        )
    assert np.mean(gains) > 0.12


def test_a_model_of_one_class_adapts():
    batch, truth = draw([60, 0, 0, 30], 1)
    adapted = OpenSetClassifier().fit(*draw([80], 0)).adapt(batch)
    assert np.mean(adapted.transduction_ == truth) > 0.9


def test_benjamini_and_hochberg_s_rule_matches_scipy():
    from scipy.stats import false_discovery_control

    for pvalues in np.random.default_rng(0).random((20, 30)) ** 3:
        np.testing.assert_array_equal(
            discoveries(pvalues, 0.2), false_discovery_control(pvalues) <= 0.2
        )


@pytest.mark.parametrize("per_group", [1, 3])
def test_the_share_of_false_alarms_is_bounded(per_group):
    def patients(counts, seed):
        n_groups = sum(counts) // per_group
        offsets = 0.25 * np.random.default_rng(seed + 999).normal(size=(n_groups, 10))
        groups = np.repeat(np.arange(n_groups), per_group)
        return draw(counts, seed, offsets[groups], 2 * CENTRES, groups=groups + 1000 * seed)

    shares, found = [], []
    for seed in range(4):
        model = OpenSetClassifier().fit(*patients([60] * 3, seed))
        for day, n_new in enumerate([0, 18, 18]):
            batch, truth = patients([24, 24, 24, n_new], 100 + 10 * seed + day)
            alarms = model.adapt(batch, false_discovery_rate=0.2).transduction_ == "novel"
            shares.append(np.sum(alarms & (truth != "novel")) / max(alarms.sum(), 1))
            found += alarms[truth == "novel"].tolist()
    assert np.mean(shares) < 0.25
    assert np.mean(found) > 0.7


def test_mien_s_pvalues_are_even_for_known_bags():
    model = bagwise.MIENMetric().fit(*draw([40] * 3, 0, centres=3 * CENTRES))
    batch, truth = draw([60] * 4, 1, centres=3 * CENTRES)
    pvalues = bagwise.prediction_table(model, batch)["novelty_pvalue"]
    np.testing.assert_array_equal(pvalues, model.novelty_pvalue(batch))
    assert np.mean(pvalues[truth != "novel"] <= 0.3) < 0.42
    assert np.median(pvalues[truth == "novel"]) < 0.1


def test_an_empty_batch_and_repeats_of_training_bags_are_told():
    model, (train, y) = fitted(), draw([40] * 3, 0)
    with pytest.warns(BagwiseWarning, match="has no bags"):
        assert not len(model.adapt([]).transduction_)
    with pytest.warns(BagwiseWarning, match="120 of the batch's 120 bags are training bags"):
        np.testing.assert_array_equal(model.adapt(train).transduction_, model.predict(train))
    with pytest.warns(BagwiseWarning, match="10 of the batch's 40 bags"):
        answers = model.adapt([*train[:10], *draw([10] * 3, 1)[0]]).transduction_
    assert np.mean(answers[:10] == y[:10]) >= 0.9
    with pytest.raises(ValueError, match="false_discovery_rate"):
        model.adapt(train, 5)


def test_only_a_sample_of_a_large_batch_is_learned_and_all_of_it_is_answered(monkeypatch):
    monkeypatch.setattr(adapting, "_MOST_LEARNED", 100)
    batch, truth = draw([100] * 4, 1)
    adapted = fitted().adapt(batch)
    assert len(adapted.adaptation_.stack.ids) == 220
    assert np.mean(adapted.transduction_ == truth) > 0.88


def test_teaching_or_adapting_again_starts_from_the_first_model():
    first, second = draw([20, 20, 20, 30], 1), draw([20] * 3, 2)
    adapted = fitted().adapt(first[0])
    again, direct = (each.adapt(second[0]).transduction_novelty_ for each in (adapted, fitted()))
    np.testing.assert_array_equal(again, direct)
    taught = OpenSetClassifier().fit(*draw([40] * 3, 0)).partial_fit(*second)
    np.testing.assert_allclose(
        adapted.partial_fit(*second).novelty_score(first[0]), taught.novelty_score(first[0])
    )


@pytest.mark.parametrize("kind", [OpenSetClassifier, BagClassifier])
def test_fit_adapts_to_the_bags_without_a_label(kind):
    (bags, y), is_blank = draw([60] * 3, 0), np.arange(180) % 4 > 0
    with pytest.warns(BagwiseWarning, match="135 of 180 bags have no label, so the model adapts"):
        model = kind().fit(bags, np.where(is_blank, "", y))
    expected = kind().fit(bags[~is_blank], y[~is_blank]).adapt(bags[is_blank])
    np.testing.assert_array_equal(model.transduction_, expected.transduction_)
    assert np.mean(model.transduction_ == y[is_blank]) > 0.8


def test_a_model_of_an_earlier_format_adapts():
    from pathlib import Path

    saved = Path(__file__).parents[1] / "persistence" / "saved"
    X, codes = np.random.default_rng(5).normal(size=(40, 3, 3)), np.arange(40) % 4
    X[np.arange(40), 0, codes % 3] += np.where(codes < 3, 6, -6)
    for path in (saved / "open-set.bagwise", saved / "3" / "open-set-landmarks.bagwise"):
        answers = bagwise.load_model(path).adapt(X).transduction_
        assert np.mean(answers == NAMES[codes]) > 0.8


def at_sites(counts, first, n_sites, seed, named=True):
    """Each site moves its bags in its own direction."""
    sites = first + np.random.default_rng(seed).integers(n_sites, size=sum(counts))
    offsets = 0.4 * np.random.default_rng(7).normal(size=(200, 10))[sites]
    return draw(counts, seed, offsets, 2 * CENTRES, sites=sites if named else None)


@pytest.fixture(scope="module")
def knows_sites():
    return OpenSetClassifier(false_novel_rate=0.1).fit(*at_sites([60] * 3, 0, 12, 0))


def test_the_promise_holds_at_new_sites_and_seen_ones(knows_sites):
    blind = OpenSetClassifier(false_novel_rate=0.1).fit(*at_sites([60] * 3, 0, 12, 0, named=False))
    new, seen = at_sites([150] * 3, 20, 150, 1)[0], at_sites([100] * 3, 0, 12, 2)[0]
    assert blind.is_novel(new).mean() > 0.2
    assert knows_sites.is_novel(new).mean() < 0.15
    assert knows_sites.is_novel(new.replace(sites=None)).mean() < 0.15
    np.testing.assert_allclose(knows_sites.is_novel(seen).mean(), 0.1, atol=0.05)
    assert knows_sites.is_novel([new[0] + 1e3]).all()


def test_new_sites_are_no_class_but_a_class_across_them_is(knows_sites):
    batch = at_sites([40] * 3, 20, 8, 1)[0]
    found = discover_classes(knows_sites, batch)
    assert not found.groups
    assert np.mean(found.adapted.transduction_ == "novel") < 0.15
    batch, truth = at_sites([30, 30, 30, 40], 20, 12, 2)
    (group,) = discover_classes(knows_sites, batch).groups
    assert np.mean(truth[group.members] == "novel") > 0.8


def test_a_group_that_is_one_new_site_is_offered_only_as_that(knows_sites):
    odd = draw([25], 3, 2.5 * np.eye(10)[7], 2 * CENTRES, sites=["Oslo"] * 25)[0]
    found = discover_classes(knows_sites, Bags.concatenate([at_sites([15] * 3, 0, 12, 4)[0], odd]))
    assert not found.groups
    assert [each.cause for each in found.lookalikes] == ["site"]
    assert "coincide with the new site 'Oslo'" in found.summary


def test_unnamed_new_sites_are_not_learned_as_a_class():
    model = OpenSetClassifier().fit(*at_sites([60] * 3, 0, 12, 0, named=False))
    batch = at_sites([70] * 3, 20, 5, 1, named=False)[0]
    with pytest.warns(BagwiseWarning, match="as if they came from a new site"):
        assert model.is_novel(batch)[model.adapt(batch).transduction_ == "novel"].all()
    found = discover_classes(model, batch)
    assert not found.groups
    assert "site or scanner" in found.summary


@pytest.fixture(scope="module")
def clear():
    return OpenSetClassifier().fit(*draw([60] * 3, 0, centres=2 * CENTRES))


def test_a_class_that_trickles_in_is_found_and_false_alarms_form_none(clear):
    def days(n_new):
        return [draw([8, 8, 8, n_new], 10 + day, centres=2 * CENTRES) for day in range(8)]

    batches, truth = zip(*days(2), strict=True)
    assert not discover_classes(clear, batches[0]).groups
    (group,) = discover_classes(clear, list(batches)).groups
    assert np.sum(np.concatenate(truth)[group.members] == "novel") >= 13
    assert not discover_classes(clear, [batch for batch, _ in days(0)]).groups


def test_a_known_class_that_drifts_is_reported_as_that(clear):
    def day(number):
        centres = 2 * CENTRES
        centres[1, 8] += 0.35 * number
        return draw([8, 8, 8], 30 + number, centres=centres)[0]

    found = discover_classes(clear, [day(number) for number in range(8)])
    assert not found.groups
    assert "the class 'b' having drifted" in found.summary


@pytest.mark.parametrize(("digits", "n_new"), [((0, 1, 2), 0), ((0, 1, 2, 4, 6), 2)])
def test_a_harmless_shift_neither_invents_a_class_nor_hides_one(digits, n_new):
    # Pictures repeat within each half, which tells the halves apart.
    model = OpenSetClassifier().fit(*make_digit_bags(90, half="first"))
    batch, truth = make_digit_bags(150, digits, half="second")
    with pytest.warns(BagwiseWarning, match="most typical bags differ"):
        found = discover_classes(model, batch)
    assert len(found.groups) == n_new
    truth = np.where(np.isin(truth, model.classes_), truth, "novel")
    assert np.mean(found.adapted.transduction_ == truth) > np.mean(model.predict(batch) == truth)


def test_a_closed_model_does_not_learn_from_a_batch_in_other_units():
    model, batch = BagClassifier().fit(*draw([40] * 3, 0)), [b + 3 for b in draw([10] * 3, 1)[0]]
    with pytest.warns(BagwiseWarning, match="unlike the training bags"):
        np.testing.assert_array_equal(
            model.adapt(batch).predict_proba(batch), model.predict_proba(batch)
        )


def test_at_new_sites_with_nothing_new_adapting_adds_no_alarm(knows_sites):
    batch = at_sites([100, 5, 5], 20, 6, 3)[0]
    assert knows_sites.is_novel(batch)[knows_sites.adapt(batch).transduction_ == "novel"].all()
