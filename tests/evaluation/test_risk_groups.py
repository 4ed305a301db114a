import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator

from bagwise import Bags, BagSurvival, prediction_table, report
from bagwise.evaluation import CrossValidation, evaluate, findings
from bagwise.evaluation.risk_groups import RiskGroups


class FirstFeature(BaseEstimator):
    task = "survival"

    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, bags, y):
        return self

    def predict(self, bags):
        return self.sign * bags.instances[:, 0]


def patients(n=90):
    rng = np.random.default_rng(0)
    risks, y = rng.normal(size=n), np.empty(n, [("event", bool), ("time", float)])
    y["event"], y["time"] = rng.random(n) < 0.7, np.ceil(rng.exponential(20 * np.exp(-risks)))
    return risks, y, risks.argsort().argsort() * 3 // n


def censored(y):
    return stats.CensoredData.right_censored(y["time"], ~y["event"])


def test_two_groups_get_scipys_log_rank_test_and_survival():
    _, y, thirds = patients()
    groups, is_low = RiskGroups(y["event"], y["time"], 2 * (thirds > 0)), thirds == 0
    expected = stats.logrank(censored(y[is_low]), censored(y[~is_low])).pvalue
    assert groups.log_rank() == pytest.approx(expected)
    curve = stats.ecdf(censored(y[is_low])).sf
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning, match="undefined"):
        ends = curve.confidence_interval(method="log-log")
    expected = np.transpose([each.evaluate([12, 30]) for each in (curve, *ends)])
    np.testing.assert_allclose(groups.survival(is_low, [12, 30]), expected)


def test_three_groups_get_the_log_rank_test_of_lifelines():
    lifelines = pytest.importorskip("lifelines.statistics")
    _, y, thirds = patients()
    expected = lifelines.multivariate_logrank_test(y["time"], thirds, y["event"]).p_value
    assert RiskGroups(y["event"], y["time"], thirds).log_rank() == pytest.approx(expected)


def test_equal_risks_have_no_test_and_nothing_is_known_past_the_follow_up():
    groups = RiskGroups(np.array([True, False]), np.array([1.0, 2.0]), np.zeros(2, int))
    assert np.isnan(groups.log_rank())
    shares = [figure.value for figure in groups.survival(np.ones(2, bool), [0.5, 2, 3])]
    np.testing.assert_allclose(shares, [1, 0.5, np.nan])


def test_people_count_once_whatever_their_slides_and_the_repeats():
    (risks, y, thirds), owner = patients(), np.repeat(np.arange(90), 3)
    bags = Bags((risks[owner] + np.tile([-1, 0, 1], 90))[:, None, None], groups=owner)
    results = evaluate(FirstFeature(), (bags, y[owner]), CrossValidation(folds=3, repeats=2))
    rows = results.risk_groups(times=[12])
    assert rows["people"].to_list() == [30] * 3
    assert rows["events"].to_list() == np.bincount(thirds, y["event"]).tolist()
    expected = [stats.ecdf(censored(y[thirds == k])).sf.evaluate(12) for k in range(3)]
    np.testing.assert_allclose(rows["survival_12"], expected)
    assert rows["log_rank_pvalue"][0] == RiskGroups(y["event"], y["time"], thirds).log_rank()
    legend = report.plot_kaplan_meier(results).get_legend().get_texts()
    assert legend[0].get_text() == f"low: {rows['events'][0]} events in 30 people"
    assert "groups differ in survival" in findings.headline(results)
    with pytest.raises(ValueError, match="follow-up runs from 0 to"):
        results.risk_groups(times=[1e6])


def test_groups_in_the_wrong_order_are_no_finding():
    risks, y, _ = patients()
    results = evaluate(FirstFeature(sign=-1), (risks[:, None, None], y))
    text = findings.headline(results)
    assert "not shown to differ" in text and "No signal was found" in text
    assert results.risk_groups()["log_rank_pvalue"][0] == 1


def test_a_model_gives_survival_at_chosen_times():
    risks, y, _ = patients()
    bags = risks[:, None, None]
    model = BagSurvival().fit(bags, y)
    table = prediction_table(model, bags, times=[24, 12])
    found = np.c_[table["survival_12"], table["survival_24"]]
    np.testing.assert_allclose(found, model.predict_survival(bags, [12, 24]))
    with pytest.raises(ValueError, match="at time -1"):
        prediction_table(model, bags, times=[-1])
