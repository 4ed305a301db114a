"""Searching in rounds: what is claimed, and the bound on what remains."""

import re

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

from bagwise import MILBLE, PUClassifier
from bagwise.pu.bounds import further_to_check, most_hidden, most_remaining
from bagwise.pu.ranking import rank_unlabelled
from bagwise.pu.stopping import Progress, expected_remaining

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")


@pytest.mark.parametrize("gap", [0.0, 1.5, 3.0])
@pytest.mark.parametrize("n_read", [30, 150, 240])
def test_the_bound_holds_after_reading_down_a_ranking(gap, n_read):
    rng, truth, held = np.random.default_rng(0), np.arange(300) < 60, []
    for _ in range(30):
        first = rng.normal(size=300) + gap * truth
        is_read = (first >= np.sort(first)[-n_read]) | (np.arange(300) < 3)
        now = first + 0.4 * rng.normal(size=300)
        hits, rejected = now[is_read & truth], now[is_read & ~truth]
        held.append(most_remaining(hits, rejected, now[~is_read]) >= np.sum(truth & ~is_read))
    assert np.mean(held) >= 0.9


def test_taking_hits_for_a_fair_sample_would_stop_halfway():
    scores = np.sort(np.random.default_rng(0).normal(3, 1, 60))
    unchecked = np.append(scores[:30], np.random.default_rng(1).normal(size=300))
    assert most_hidden(scores[30:], unchecked) < 30
    assert most_remaining(scores[30:], np.empty(0), unchecked) >= 30


def test_rejecting_the_plainest_negatives_tightens_nothing():
    hits, others = np.linspace(5, 6, 20), np.linspace(0, 4, 400)
    assert most_remaining(hits, others[:300], others[300:]) == 100
    assert most_remaining(hits, others[100:], others[:100]) <= 3


def test_the_advised_reading_is_just_enough():
    hits, others = np.linspace(5, 6, 80), np.linspace(4, 0, 300)
    count = further_to_check(hits, others[:0], others, goal=4)
    assert 100 < count < 200
    assert most_remaining(hits, others[:count], others[count:]) <= 4
    assert most_remaining(hits, others[: count - 1], others[count - 1 :]) > 4


def test_the_expected_hits_are_those_of_a_planted_logistic_curve():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.normal(size=20_000))[::-1]
    chances = expit(2 * scores - 4)
    is_hit, read = rng.random(20_000) < chances, np.arange(20_000) < 5000
    expected = expected_remaining(scores[read & is_hit], scores[read & ~is_hit], scores[~read])
    assert expected == pytest.approx(chances[~read].sum(), rel=0.2)


@pytest.mark.parametrize("chosen", ["at random", "from the bottom", "without signal"])
def test_reading_that_shows_nothing_never_allows_a_stop(chosen):
    rng, truth = np.random.default_rng(0), np.arange(600) < 60
    scores = rng.normal(size=600) + (0 if chosen == "without signal" else 3) * truth
    order = {"at random": rng.random(600), "from the bottom": scores, "without signal": -scores}
    read = (np.argsort(np.argsort(order[chosen])) < 400) | (np.arange(600) < 5)
    assert not Progress.of(scores[read & truth], scores[read & ~truth], scores[~read]).can_stop


def test_the_advised_depth_is_where_the_rule_first_allows_a_stop():
    hits, others = np.linspace(2, 6, 30), np.linspace(3, -3, 500)
    assert Progress.of(hits, others[:0], others).read_next == np.sum(others >= 2)
    depth = 30 + Progress.of(hits, others[:30], others[30:]).read_next
    assert Progress.of(hits, others[:depth], others[depth:]).can_stop
    assert not Progress.of(hits, others[: depth - 1], others[depth - 1 :]).can_stop
    assert depth < further_to_check(hits, others[:0], others, goal=1)


@pytest.mark.parametrize("estimator", [None, MILBLE()], ids=["default", "milble"])
def test_a_whole_search_ends_early_with_everything_found(planted, estimator):
    data = planted(5, 200, prior=0.3, size=3)
    marks, rejected = data.marks.copy(), np.zeros(205, bool)
    assert rank_unlabelled(data.bags, marks, estimator=estimator).most_remaining == 200
    while True:
        ranking = rank_unlabelled(data.bags, marks, negatives=rejected, estimator=estimator)
        assert set(ranking.positions) == set(np.flatnonzero(~marks & ~rejected))
        assert ranking.most_remaining >= np.sum(data.truth & ~marks)
        if not ranking.progress.read_to_be_sure:
            break
        top = ranking.positions[:55]
        marks[top], rejected[top] = data.truth[top], ~data.truth[top]
    assert ranking.can_stop
    assert int(re.search(r"at least (\d+)%", ranking.summary)[1]) >= 95
    assert np.sum(marks | rejected) <= 170


def test_rejections_push_down_their_look_alikes():
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 20, 240])
    bags = rng.normal(size=(300, 3, 20))
    bags[kinds < 2, :, 0] += 3
    bags[kinds == 1, :, 1] += 1.2
    marks, rejected = np.arange(300) < 10, (kinds == 1) & (np.arange(300) < 48)
    rest = ~marks & ~rejected
    told, untold = (
        average_precision_score(kinds[rest] == 0, model.held_out_scores_[rest])
        for model in (PUClassifier().fit(bags, marks, negatives=n) for n in (rejected, None))
    )
    assert told > untold + 0.02


def test_with_nothing_hidden_only_an_upper_bound_is_claimed(planted):
    data = planted(30, 200, prior=0, shift=1.5, size=3)
    ranking = rank_unlabelled(data.bags, data.marks)
    assert ranking.model.prior_interval_[0] == 0
    assert "at most" in ranking.summary
    assert set(ranking.table["prediction"]) == {"undecided"}
    assert ranking.table["probability"].max() <= 0.5
    assert ranking.table["probability"].sum() < 200 * ranking.model.prior_interval_[1]


def test_few_marks_give_no_certainty(planted):
    data = planted(5, 100, prior=0.1, shift=9)
    probability = rank_unlabelled(data.bags, data.marks, prior=0.1).table["probability"]
    assert 0.7 < probability[0] <= 6 / 7


def test_three_clear_marks_give_a_reading_order(planted):
    data = planted(3, 100, prior=0.2, shift=8)
    ranking = rank_unlabelled(data.bags, data.marks)
    assert not ranking.model.separable_
    assert "read from the top" in ranking.summary
    assert data.truth[ranking.positions[:20]].all()
    assert set(ranking.table["prediction"]) == {"undecided"}
    assert 20 <= ranking.progress.read_next < 50


@pytest.mark.parametrize(
    ("negatives", "message"),
    [
        ([20, 21], "True or False for each of the 95"),
        (np.arange(95) == 0, "both positive and negative"),
        (np.arange(95) >= 15, "none is left"),
    ],
)
def test_bad_negatives_are_named(planted, negatives, message):
    data = planted()
    with pytest.raises(ValueError, match=message):
        PUClassifier().fit(data.bags, data.marks, negatives=negatives)
