import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import bagwise
from bagwise import Bags, Screening
from bagwise.encoders import TfidfEncoder
from bagwise.encoders.originals import texts_of
from bagwise.encoders.text_encoders import passages_only
from bagwise.pu.stopping import Progress
from bagwise.screening import document_ranker
from bagwise.screening.words import WordWeights


def as_bags(texts):
    with passages_only():
        return TfidfEncoder().fit_transform(texts)


def test_terms_are_weighed_as_scikit_learn_weighs_their_counts():
    texts = ["Bees eat; bees fly", "BEES EAT randomised", "randomly fly x", "蜜蜂 fly", "蜜蜂"]
    # bees, eat, fly, random, 蜜, 蜂, and then the pairs "bees eat" and 蜜蜂
    counts = [
        [2, 1, 1, 0, 0, 0, 1, 0],
        [1, 1, 0, 1, 0, 0, 1, 0],
        [0, 0, 1, 1, 0, 0, 0, 0],
        [0, 0, 1, 0, 1, 1, 0, 1],
        [0, 0, 0, 0, 1, 1, 0, 1],
    ]
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    expected = normalize(expected * ([1] * 6 + [0.5] * 2))
    weights, found = WordWeights.fit_transform(texts)
    np.testing.assert_allclose((found @ found.T).toarray(), expected @ expected.T, atol=1e-6)
    assert (weights.transform(texts, found.shape[1]) != found).nnz == 0


def test_scores_are_those_of_a_ridge_refitted_without_each_read_record(articles):
    texts, truth = articles(80)
    ranker = document_ranker.DocumentRanker(as_bags(texts), texts)
    ranker.fit(truth & (np.arange(80) > 20), np.zeros(80, bool), "hit")  # fills the cache
    read = np.arange(80) < 30
    scores = ranker.fit(truth & read, ~truth & read, "hit")[1]
    features = np.hstack([ranker.terms.toarray(), ranker.dense]).astype(float)
    centre = features[~read].mean(axis=0)
    of_hits = Ridge(fit_intercept=False).fit(features[truth & read], truth[truth & read])
    weights = np.where(truth, 1, truth[read].sum() / np.sum(~truth[read]))
    for at in (0, 1, 10, 50, 79):
        own = read & (np.arange(80) != at)
        ridge = Ridge(fit_intercept=False).fit(features[own] - centre, truth[own], weights[own])
        alone = Ridge(fit_intercept=False).fit(features[truth & own], truth[truth & own])
        expected = ridge.coef_ @ (features[at] - centre)
        expected += 0.3 * (alone.coef_ @ features[at] - of_hits.coef_ @ centre)
        assert scores[at] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("most_rejected", [1500, 20])
def test_a_search_stops_early_with_the_hits_found(articles, monkeypatch, most_rejected):
    monkeypatch.setattr(document_ranker, "_MOST_REJECTED", most_rejected)
    texts, truth = articles(400)
    search = Screening(as_bags(texts))
    search.record([0, 10, 1], [True, True, False])
    while not (ranking := search.ranking()).can_stop:
        assert ranking.most_remaining >= truth[ranking.positions].sum()
        assert set(ranking.table["prediction"]) == {"undecided"}
        search.record(ranking.positions[:15], truth[ranking.positions[:15]])
    assert search.is_hit.sum() >= 0.95 * truth.sum()
    assert len(ranking.positions) > 200
    assert ranking.summary.startswith("You can stop")


def test_decisions_can_be_changed_and_a_search_has_a_start_and_an_end(articles):
    texts, truth = articles(30)
    search = Screening(as_bags(texts), prior=0.1, label="yes")
    assert search.ranking().positions.tolist() == list(range(30))
    assert not search.ranking().can_stop
    search.record([0, 1], True)
    search.record(1, False)
    ranking = search.ranking()
    assert set(ranking.positions[:2]) == {10, 20}
    assert ranking.table["prediction"].tolist() == ["yes"] * 3 + ["unlikely"] * 25
    search.forget(1)
    assert 1 in search.ranking().positions
    search.record(np.arange(30), truth)
    assert (search.ranking().can_stop, search.ranking().most_remaining) == (True, 0)


@pytest.mark.parametrize(
    ("positions", "is_hit"),
    [([30], [1]), ([-1], [1]), ([True] * 30, True), ([1, 2], [True]), ([1], ["no"]), ([1.5], [0])],
)
def test_a_bad_decision_is_refused_and_changes_nothing(articles, positions, is_hit):
    search = Screening(as_bags(articles(30)[0]))
    with pytest.raises(ValueError, match="must be"):
        search.record(positions, is_hit)
    assert not (search.is_hit | search.is_rejected).any()


@pytest.mark.parametrize(
    "texts", [["a", "b", "c"], ["same words"] * 3, ["one two", "!", "six ten"]]
)
def test_texts_that_share_nothing_or_everything_still_get_an_order(texts):
    search = Screening(as_bags(texts))
    search.record(0, True)
    assert sorted(search.ranking().positions) == [1, 2]


def test_other_bags_are_searched_for_their_key_instances():
    instances = np.random.default_rng(0).normal(size=(90, 8, 5))
    instances[::3, 2, 0] += 9
    search = Screening(Bags(instances))
    search.record(np.arange(30), np.arange(30) % 3 == 0)
    assert np.sum(search.ranking().positions[:20] % 3 == 0) >= 18  # chance is 7


def test_bags_keep_their_own_words_and_never_get_another_files(articles, tmp_path):
    texts = articles(20)[0]
    bags = pickle.loads(pickle.dumps(TfidfEncoder().fit_transform(texts)))
    assert texts_of(bags[[7, 2]]) == [texts[7], texts[2]]
    others = bags.encoder.transform(["bees and more bees"])
    assert texts_of(Bags.concatenate([bags[1:], others])) is None
    bagwise.write_bags(bags, None, tmp_path / "bags.npz")
    with pytest.warns(bagwise.BagwiseWarning, match="no longer hold"):
        Screening(bagwise.read_bags(tmp_path / "bags.npz")[0])


def test_nobody_is_told_to_stop_while_most_of_what_they_read_are_hits():
    """The few rejections score as low as the unread records, although they came from the top."""
    rng = np.random.default_rng(0)
    hits, unread, rejected = (
        rng.normal(1, 0.2, 227),
        rng.normal(0, 0.1, 139),
        rng.normal(0, 0.2, 27),
    )
    progress = Progress.of(hits, rejected, unread)
    assert (progress.can_stop, progress.most_remaining) == (False, 139)
    assert progress.read_next == 139 - 227 // 19
    assert Progress.of(hits, rng.normal(0.3, 0.2, 227), unread).can_stop
