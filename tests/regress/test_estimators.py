import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import get_scorer, label_ranking_average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline

from bagwise import BagRegressor, Bags, BagSurvival, BagwiseWarning, MultiLabelClassifier
from bagwise.metrics import label_ranking_precisions


def noise(n_bags, seed, sizes=(2, 9)):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(size, 3)) for size in rng.integers(*sizes, n_bags)], rng


def survival(event, time):
    return np.rec.fromarrays([event, time], names="event,time")


def test_a_target_that_grows_with_the_bag_is_followed_to_larger_bags():
    train, test = noise(80, 0)[0], noise(30, 1, (10, 16))[0]
    totals = [np.array([np.sum(2 + bag[:, 0]) for bag in bags]) for bags in (train, test)]
    model = BagRegressor().fit(train, totals[0])
    assert model.score(test, totals[1]) > 0.8
    assert np.corrcoef(model.instance_scores(test)[0], test[0][:, 0])[0, 1] > 0.9


def test_intervals_cover_bags_of_new_groups():
    def patients(n, each, seed):
        rng = np.random.default_rng(seed)
        traits, own = rng.normal(size=(n, 3)), rng.normal(size=n)
        bags = traits.repeat(each, axis=0)[:, None] + 0.05 * rng.normal(size=(n * each, 2, 3))
        return Bags(bags, groups=np.arange(n).repeat(each)), (traits[:, 0] + own).repeat(each)

    (train, y), (test, truth) = patients(80, 3, 0), patients(600, 1, 1)
    low, high = BagRegressor().fit(train, y).predict_interval(test).T
    assert 0.84 < np.mean((low <= truth) & (truth <= high)) < 0.97
    few = BagRegressor().fit(train[:15], y[:15])
    with pytest.warns(BagwiseWarning, match="coverage of at most"):
        assert np.isinf(few.predict_interval(test[:2])).all()


def test_scikit_learn_scores_survival_in_a_pipeline_and_two_labels_apart():
    bags, rng = noise(40, 0)
    means = np.array([bag.mean(axis=0) for bag in bags])
    y = survival(np.ones(40, bool), rng.exponential(np.exp(-2 * means[:, 0])))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(BagSurvival()).fit(bags, y)
        assert pipeline.score(bags, y) == pipeline[0].score(bags, y)
    half = pipeline[0].score(bags, y, sample_weight=np.arange(40) < 20)
    assert half == pytest.approx(pipeline[0].score(bags[:20], y[:20]))

    labels = (means[:, :2] + rng.normal(size=(40, 2)) > 0).astype(int)
    model = MultiLabelClassifier().fit(bags, labels)
    expected = roc_auc_score(labels, model.predict_proba(bags))
    assert get_scorer("roc_auc")(model, bags, labels) == pytest.approx(expected)


def test_survival_curves_follow_a_planted_hazard():
    bags, rng = noise(500, 0)
    risks = np.array([2 * bag[:, 0].mean() for bag in bags])
    time, end = rng.exponential(np.exp(-risks)), rng.exponential(2, 500)
    frame = pd.DataFrame({"time": np.minimum(time, end), "event": 1 * (time < end)})
    model = BagSurvival().fit(bags[:250], frame[:250])
    times = np.array([0, 0.3, 1])
    curves, true = (
        model.predict_survival(bags[250:], times),
        np.exp(-np.exp(risks[250:, None]) * times),
    )
    assert np.abs(curves - true).mean() < 0.06
    assert (curves[:, 0] == 1).all() and (np.diff(curves) <= 0).all()


def test_a_blank_is_not_a_no():
    bags, rng = noise(400, 0)
    truth = np.array([bag.mean(axis=0)[:2] > 0 for bag in bags], float)
    hidden = np.where(rng.random(truth.shape) < [0.6, 0], np.nan, truth)
    model = MultiLabelClassifier().fit(bags[:200], pd.DataFrame(hidden[:200], columns=["b", "a"]))
    assert model.classes_.tolist() == ["b", "a"]
    assert np.abs(model.predict_proba(bags[200:]).mean(axis=0) - 0.5).max() < 0.1
    assert np.mean(model.predict(bags[200:]) == truth[200:]) > 0.85


def test_lists_of_labels_give_the_model_of_their_matrix():
    bags, _ = noise(30, 0)
    matrix = np.array([bag.mean(axis=0) > 0 for bag in bags])
    lists = [[name for name, has in zip("abc", row, strict=True) if has] for row in matrix]
    with pytest.warns(BagwiseWarning, match="1 of 30 bags have no target"):
        model = MultiLabelClassifier().fit(bags, [*lists[:-1], None])
    expected = MultiLabelClassifier().fit(bags[:-1], matrix[:-1])
    np.testing.assert_array_equal(model.predict_proba(bags), expected.predict_proba(bags))
    assert model.score(bags, lists) == expected.score(bags, matrix)


def test_label_ranking_matches_scikit_learn():
    rng = np.random.default_rng(0)
    truth, scores = rng.random((50, 5)) < 0.4, rng.random((50, 5)).round(1)
    truth[:, 0] |= ~truth.any(axis=1)
    expected = label_ranking_average_precision_score(truth, scores)
    unknown = np.c_[truth, np.full(50, np.nan)], np.c_[scores, np.ones(50)]
    assert label_ranking_precisions(*unknown).mean() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (BagRegressor, [1, 2, "high", 4], "Bag 'c' has 'high' in column 'y'"),
        (BagRegressor, [1, np.inf, 3, 4], "Bag 'b' has inf"),
        (BagRegressor, [2, 2, 2, 2], "constant: bag 'a'"),
        (BagSurvival, survival([1, 1, 0, 1], [1, -2, 3, 4]), "Bag 'b' has -2.0 in column 'time'"),
        (BagSurvival, survival([1, 2, 1, 2], [1, 2, 3, 4]), "Bag 'b' has 2 in column 'event'"),
        (BagSurvival, survival([0, 0, 0, 0], [1, 2, 3, 4]), "no events"),
        (BagSurvival, [1, 2, 3, 4], "structured array"),
        (MultiLabelClassifier, np.array([[0, 1], [1, 0], [2, 0], [0, 0]]), "Bag 'c' has 2"),
        (MultiLabelClassifier, np.array([[1, np.nan]] * 4), "write 0 for no"),
    ],
)
def test_bad_targets_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model().fit(Bags(noise(4, 0)[0], ids=list("abcd")), y)


def test_survival_columns_are_told_apart_in_any_order_but_a_doubtful_one_is_refused():
    bags, rng = noise(12, 0)
    event, time = np.arange(12) % 4 > 0, rng.integers(1, 60, 12)
    expected = BagSurvival().fit(bags, survival(event, time)).predict(bags)
    model = BagSurvival().fit(bags, pd.DataFrame({"Months": time, "dead": event}))
    np.testing.assert_array_equal(model.predict(bags), expected)
    with pytest.raises(ValueError, match="name of column 'censored'"):
        BagSurvival().fit(bags, pd.DataFrame({"censored": ~event, "time": time}))


def test_bags_of_one_group_cannot_calibrate_a_model():
    bags, time = Bags(noise(6, 0)[0], groups=["p"] * 6), np.arange(6.0)
    for model, y in [(BagRegressor(), time), (BagSurvival(), survival(time > 0, time))]:
        with pytest.raises(ValueError, match="all of one group"):
            model.fit(bags, y)


@pytest.mark.parametrize("n_groups", [2, 8])
def test_under_nine_groups_promise_no_90_percent_interval(n_groups):
    bags, rng = noise(32, 0)
    model = BagRegressor().fit(bags, rng.normal(size=32), groups=np.arange(32) % n_groups)
    with pytest.warns(BagwiseWarning, match="coverage of at most"):
        assert np.isinf(model.predict_interval(bags[:1])).all()
