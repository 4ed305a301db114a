from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import Bags
from bagwise.evaluation import CrossValidation, Dataset, evaluate, findings
from bagwise.evaluation.differences import swap_test
from bagwise.evaluation.study import Study
from bagwise.report.evaluation_page import write_evaluation_report
from bagwise.tasks import TASKS
from bagwise.tasks.scoring.base import Key, Measure, Scoring
from bagwise.tasks.task import Task

pytestmark = pytest.mark.filterwarnings("ignore:In fold")


def on_means(estimator):
    return make_pipeline(FunctionTransformer(lambda bags: np.mean(list(bags), axis=1)), estimator)


LOGISTIC, GUESS = on_means(LogisticRegression()), on_means(DummyClassifier())


def cohort(n=60, n_classes=2, gap=1.0, seed=0, **description):
    y = np.arange(n) % n_classes
    noise = np.random.default_rng(seed).normal(size=(n, 2, 3))
    return Bags(noise + gap * np.eye(3)[y][:, None], **description), y


def study_of(truth, predicted, families=None, chances=None):
    truth, n = np.asarray(truth), len(truth)
    answers = {"prediction": np.asarray(predicted).astype(str)}
    if chances is not None:
        answers |= {"probability_0": 1 - chances, "probability_1": chances}
    groups = None if families is None else families.astype(str)
    families = np.arange(n) if families is None else families
    scoring = TASKS["closed"].scoring.fitted_to(truth)
    return Study(scoring, truth, answers, np.arange(n), families, groups, np.zeros(n, int))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_measures_are_scikit_learns_on_the_held_out_predictions(n_classes):
    bags, y = cohort(61, n_classes, groups=np.arange(61) // 2)
    results = evaluate(LOGISTIC, (bags, y), GroupKFold(4))
    chances = cross_val_predict(
        LOGISTIC, bags, y, groups=bags.groups, cv=GroupKFold(4), method="predict_proba"
    )
    rows, predicted = results.predictions(), chances.argmax(axis=1)
    np.testing.assert_allclose(rows.select("^probability_.*$"), chances)
    assert rows.select("label", "prediction").rows() == list(zip(y, predicted, strict=True))
    scores, marks = (chances[:, 1], y) if n_classes == 2 else (chances, np.eye(3)[y])
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "majority_share": np.bincount(y).max() / 61,
        "auc": metrics.roc_auc_score(marks, scores),
        "average_precision": metrics.average_precision_score(marks, scores),
        "brier": metrics.brier_score_loss(y, scores),
        "sensitivity_1": metrics.recall_score(y == 1, predicted == 1),
        "specificity_1": metrics.recall_score(y != 1, predicted != 1),
    }
    row = results.summary().row(0, named=True)
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert row["auc_low"] < row["auc"] < row["auc_high"]


def test_a_weight_counts_as_that_many_copies_even_with_tied_scores():
    rng = np.random.default_rng(0)
    truth, counts, chances = rng.integers(2, size=40), rng.integers(3, size=40), rng.random(40)
    study = study_of(truth, chances.round().astype(int), chances=chances.round(1))
    weighed = study.weighed(counts[None].astype(float))
    repeated = study[np.repeat(np.arange(40), counts)].values
    assert {key: values[0] for key, values in weighed.items()} == pytest.approx(repeated)
    auc = metrics.roc_auc_score(truth, chances.round(1), sample_weight=counts)
    assert repeated[Key("auc")] == pytest.approx(auc)


def test_calibration_error_by_hand():
    study = study_of([1, 1, 1, 0, 0, 0], [1] * 6, chances=np.repeat([0.95, 0.25], [4, 2]))
    assert study.values[Key("calibration_error")] == pytest.approx((4 * 0.2 + 2 * 0.25) / 6)


@pytest.mark.parametrize("n_right", [0, 70, 100])
def test_the_interval_of_accuracy_is_wilsons_however_many_slides_a_patient_has(n_right):
    truth = np.arange(100) % 2
    predicted, patients = np.where(np.arange(100) < n_right, truth, 1 - truth), np.arange(500) // 5
    wilson = stats.binomtest(n_right, 100).proportion_ci(method="wilson")
    for study in (
        study_of(truth, predicted),
        study_of(truth[patients], predicted[patients], patients),
    ):
        assert study.figures[Key("accuracy")][1:] == pytest.approx(tuple(wilson), abs=0.006)


def test_a_rare_class_that_is_never_found_leaves_balanced_accuracy_uncertain():
    figure = study_of([1] * 5 + [0] * 95, [0] * 100).figures[Key("balanced_accuracy")]
    assert figure.value == 0.5
    assert figure.high > 0.7


def test_a_patients_slides_are_pooled_unless_their_labels_differ():
    chances = np.array([0.9, 0.8, 0.1, 0.6, 0.1, 0.7, 0.2])
    patients = np.array([0, 0, 0, 1, 1, 2, 2])
    merged = study_of(
        [1, 1, 1, 0, 0, 0, 1], chances.round().astype(int), patients, chances
    ).per_group
    assert merged.answers["prediction"].tolist() == ["1", "0"]
    assert merged.answers["probability_1"] == pytest.approx([0.6, 0.35])


@pytest.mark.parametrize(("n", "tolerance"), [(10, 1e-12), (80, 0.02)])
def test_the_swap_test_of_accuracy_is_mcnemars(n, tolerance):
    truth = np.arange(n) % 2
    first, second = (study_of(truth, truth ^ np.isin(np.arange(n), w)) for w in ([0], range(1, 7)))
    expected = stats.binomtest(1, 7).pvalue
    assert swap_test(first, second, Key("accuracy"))[0] == pytest.approx(expected, abs=tolerance)


def test_the_swap_test_of_auc_ignores_the_scale_of_the_scores():
    truth, chances = np.arange(30) % 2, np.random.default_rng(0).random(30)
    first, same, perfect = (
        study_of(truth, truth, chances=each) for each in (chances, chances / 9, truth / 9)
    )
    assert swap_test(first, same, Key("auc"))[0] == 1
    assert swap_test(first, perfect, Key("auc"))[0] < 0.01


def test_val_bags_train_and_unmarked_bags_are_left_out():
    marks = np.repeat(["train", "val", "", "test"], [30, 10, 4, 16])
    with pytest.warns(UserWarning, match="4 bags are in no split"):
        results = evaluate(LOGISTIC, Dataset("d", *cohort(), split=marks), "split")
    assert results.splits().select("fold", "n_train", "n_test").rows() == [("test", 40, 16)]
    assert results.predictions()["bag"].to_list() == [str(i) for i in range(44, 60)]


@pytest.mark.parametrize("marks", [["train", "test"], [1, 2]])
def test_a_patient_on_both_sides_is_refused_by_name(marks):
    data = Dataset(
        "d", *cohort(groups=[f"p{i // 4}" for i in range(60)]), split=np.repeat(marks, 30)
    )
    with pytest.raises(ValueError, match=r"both sides.*: p7\."):
        evaluate(LOGISTIC, data, "split")
    with pytest.raises(ValueError, match=r"p7\..*StratifiedGroupKFold"):
        evaluate(LOGISTIC, data, KFold(2))


def test_a_patient_seen_at_two_sites_never_trains_for_itself():
    sites = np.repeat(["Oslo", "Lima"], 30)
    data = Dataset("d", *cohort(groups=[f"p{i // 4}" for i in range(60)]), split=sites)
    with pytest.warns(UserWarning, match=r"\(p7\)"):
        results = evaluate(LOGISTIC, data, "split")
    assert results.splits().select("fold", "n_train").rows() == [("Lima", 28), ("Oslo", 28)]


def test_folds_of_one_class_are_named_and_still_pooled():
    bags, y = cohort(gap=9)
    sites = np.where(
        (y == 1) & (np.arange(60) < 20), "Oslo", np.where(np.arange(60) < 40, "A", "B")
    )
    with pytest.warns(UserWarning, match="In fold Oslo of data, every test bag is 1"):
        results = evaluate(LOGISTIC, (bags.replace(groups=sites), y), LeaveOneGroupOut())
    assert results.splits().select("fold", "auc").rows() == [("A", 1), ("B", 1), ("Oslo", None)]
    assert evaluate(LOGISTIC, (bags[:12], y[:12]), LeaveOneOut()).scores("auc") == 1


def test_an_external_cohort_is_tested_by_a_model_of_all_the_training_bags(tmp_path):
    train = cohort(feature_names="abc")
    for seed in (1, 2):
        bags, y = cohort(20, seed=seed, feature_names="abc")
        test = bags.with_features("cab"), y
        rows = evaluate(LOGISTIC, train, test=test, checkpoint=tmp_path).predictions()
        expected = on_means(LogisticRegression()).fit(*train).predict_proba(bags)[:, 1]
        np.testing.assert_allclose(rows["probability_1"], expected)
    only_ones = evaluate(LOGISTIC, train, test=(bags[y == 1], y[y == 1])).summary()
    assert only_ones["sensitivity_1"][0] == pytest.approx(np.mean(expected[y == 1] > 0.5))


def test_a_cohort_that_shares_bags_or_patients_is_refused_by_name():
    bags, y = cohort(groups=np.arange(60))
    fresh = list(cohort(3, seed=1)[0])
    with pytest.raises(ValueError, match=r"shares bags.*: again\."):
        test = Bags([*fresh, bags[5][::-1]], ids=["a", "b", "c", "again"])
        evaluate(LOGISTIC, (bags, y), test=(test, y[:4]))
    with pytest.raises(ValueError, match=r"shares groups.*: 59\."):
        evaluate(LOGISTIC, (bags, y), test=(Bags(fresh, groups=[59, 60, 61]), y[:3]))


def test_the_heading_has_the_folds_that_ran_and_the_groups():
    data = Dataset("d", *cohort(groups=np.arange(60) // 20), group_name="site")
    with pytest.warns(UserWarning, match="3 folds, not 10"):
        text = findings.design(evaluate(LOGISTIC, data))
    assert "3-fold" in text
    assert "3 groups (site)" in text


@pytest.mark.parametrize(
    ("other", "n_sets", "opening"),
    [
        (LOGISTIC, 1, "a and b tie on accuracy."),
        (GUESS, 1, "a is better than b in accuracy"),
        (GUESS, 3, "In accuracy, a is better than b on each of these 3 data sets"),
        (GUESS, 6, "a is better than b in accuracy (p = 0.031)"),
    ],
)
def test_one_verdict_comes_first(other, n_sets, opening):
    data = [cohort(30, gap=4, seed=seed) for seed in range(n_sets)]
    results = evaluate({"a": LOGISTIC, "b": other}, data, CrossValidation(folds=2))
    assert findings.headline(results).startswith(opening)


def test_giving_up_a_rare_class_does_not_win():
    bags, y = cohort(200, gap=0.8)
    kept = (y == 0) | (np.arange(200) < 20)
    methods = {"guess": GUESS, "weighted": on_means(LogisticRegression(class_weight="balanced"))}
    results = evaluate(methods, (bags[kept], y[kept]), CrossValidation(folds=3))
    assert results.scores().argmax() == 0
    assert results.ranked_methods()[0] == "weighted"


def test_a_task_of_numbers_needs_only_its_answers_and_measures(tmp_path, monkeypatch):
    class Errors(Scoring):
        headline = signal = "error"
        measures = {"error": Measure("error", is_main=True, interval="percentile", is_loss=True)}
        inner_score = SimpleNamespace()

        def answers(self, model, bags, targets):
            return {"prediction": model.predict(bags)}

        def figures(self, truth, answers, weights):
            errors = abs(truth - answers["prediction"])
            return {Key("error"): weights @ errors / weights.sum(axis=1)}

        def chance(self, truth):
            return {Key("error"): abs(truth - truth.mean()).mean()}

    class Numbers(Task):
        name, learns_from, scoring = "numbers", "numbers", Errors()
        fit = table = summary = SimpleNamespace()

        def strata(self, targets):
            return targets > np.median(targets)

    class Line(LinearRegression):
        task = "numbers"

    monkeypatch.setitem(TASKS, "numbers", Numbers())
    bags = cohort()[0]
    y = 5 + np.mean(list(bags), axis=1)[:, 0]
    methods = {"through 0": on_means(Line(fit_intercept=False)), "line": on_means(Line())}
    results = evaluate(methods, (bags, y), CrossValidation(folds=3))
    assert findings.headline(results).startswith("line is better than through 0 in error")
    assert results.summary()["error_high"][1] == pytest.approx(0)
    write_evaluation_report(tmp_path / "page.html", results)
    assert "Each fold" in (tmp_path / "page.html").read_text()
