"""Each headline stands beside chance and agrees with its table."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import BagClassifier, Bags, MultiLabelClassifier
from bagwise.evaluation import CrossValidation, Dataset, evaluate, findings, tables
from bagwise.evaluation.intervals import Figure
from bagwise.evaluation.wording import pvalue, with_interval
from bagwise.report.methods_paragraph import methods_paragraph
from bagwise.tasks import TASKS
from bagwise.tasks.task import Target

FOLDS = CrossValidation(folds=3)


def on_means(estimator):
    return make_pipeline(FunctionTransformer(lambda bags: np.mean(list(bags), axis=1)), estimator)


def cohort(gap, seed=0, n=60, **description):
    y = np.where(np.arange(n) % 3, "tumour", "normal")
    noise = np.random.default_rng(seed).normal(size=(n, 2, 3))
    return Bags(noise + gap * (y == "tumour")[:, None, None], **description), y


def amounts(unit, seed=0):
    bags = np.random.default_rng(seed).normal(size=(40, 2, 2))
    return bags, unit * (5 + bags[:, 0, 0])


def test_chance_is_what_a_dummy_scores():
    bags, y = cohort(1)
    rows = evaluate(on_means(LogisticRegression()), (bags, y), FOLDS).figures().filter(part="")
    chance, is_tumour = dict(rows["measure", "chance"].rows()), y == "tumour"
    same = np.full(60, is_tumour.mean())
    assert chance["accuracy"] == DummyClassifier().fit(y, y).score(y, y)
    assert chance["average_precision"] == metrics.average_precision_score(is_tumour, same)
    assert chance["brier"] == pytest.approx(metrics.brier_score_loss(is_tumour, same))


def test_multi_label_noise_is_no_signal_however_high_its_precision():
    rng = np.random.default_rng(0)
    y = rng.random((60, 3)) < [0.9, 0.6, 0.1]
    y[:, 0] |= ~y.any(axis=1)
    results = evaluate(MultiLabelClassifier(), (rng.normal(size=(60, 2, 3)), 1 * y), FOLDS)
    chance = metrics.label_ranking_average_precision_score(y, np.tile(y.mean(axis=0), (60, 1)))
    assert results.scores() > 0.9
    assert f"where chance gives {chance:.3f}" in findings.headline(results)
    assert "No signal was found" in findings.headline(results)
    assert tables.main_table(results).cells.row(-1)[1:3] == ("(chance)", f"{chance:.3f}")


@pytest.mark.filterwarnings("ignore:Sample size too small")  # the oldest SciPy, for a tie
def test_a_method_that_wins_here_and_loses_there_is_told_set_by_set():
    data = {"left": cohort([4, 0, 0]), "right": cohort([0, 5, 0]), "both": cohort([4, 4, 0])}
    methods = {
        name: on_means(make_pipeline(FunctionTransformer(lambda x, k=k: x[:, [k]]), model))
        for k, (name, model) in enumerate(zip("ab", [LogisticRegression()] * 2, strict=True))
    }
    first, *others = findings.headline(evaluate(methods, data, FOLDS)).splitlines()
    assert "better than" in first and "worse than" in first and "too few" in first
    assert " both " not in first
    assert [line.split(" on ")[1].split(",")[0] for line in others] == list(data)


def test_tiny_errors_keep_their_digits_and_units_are_never_mixed():
    methods = {"mean": on_means(DummyRegressor()), "line": on_means(LinearRegression())}
    results = evaluate(methods, {"tiny": amounts(1e-5), "huge": amounts(1e5)}, FOLDS, measure="mae")
    tiny, text = results.scores("mae")[0, 1], findings.headline(results)
    assert f"line reaches mean absolute error {tiny:.3g} " in text
    assert " tie " not in text and "0.000 (" not in text
    by_set = results.compare("line", "mean", "mae")["difference"]
    assert by_set[0] == pytest.approx(by_set[1] * 1e-10)
    assert -1 < by_set[2] < 0


def test_numbers_keep_their_significant_digits():
    assert with_interval(Figure(5.123e-5, 4e-5, 6e-5)) == "5.12e-05 (4e-05 to 6e-05)"
    assert with_interval(Figure(0.02, -1e-17, 0.1)) == "0.020 (0.000 to 0.100)"
    assert pvalue(0.0005) == "0.0005"


@pytest.mark.parametrize("name", ["tumour", "normal"])
def test_either_class_can_be_the_positive_one_and_is_named(name):
    bags, y = cohort(0.6)
    data = Dataset("d", bags, y, positive=name.title())
    results = evaluate(on_means(LogisticRegression()), data, FOLDS)
    chances = results.predictions()[f"probability_{name}"]
    expected = metrics.average_precision_score(y == name, chances)
    assert results.scores("average_precision") == pytest.approx(expected)
    assert f"of the '{name}' bags" in findings.headline(results)


def test_rows_name_the_tested_cohort():
    methods = {"a": on_means(LogisticRegression()), "b": on_means(DummyClassifier())}
    results = evaluate(methods, {"home": cohort(1)}, test=Dataset("away", *cohort(1, seed=1)))
    frames = [results.summary(), results.splits(), results.predictions(), results.compare("a", "b")]
    for frame in [*frames, results.figures(), tables.main_table(results).cells]:
        assert frame["data", "trained_on"].unique().rows() == [("away", "home")]


def test_the_methods_paragraph_tells_this_run_alone():
    bags, y = cohort(1, groups=np.arange(60) // 6 * 3 + np.arange(60) % 3)
    ages = np.random.default_rng(0).normal(size=60)
    data = Dataset("d", bags.replace(covariates={"age": ages}), y, group_name="patient")
    text = methods_paragraph(evaluate(BagClassifier(), data, CrossValidation(folds=2)))
    for words in ("normal (20 bags) and tumour (40 bags)", "120 instances of 3 features", "of age"):
        assert words in text
    assert "was an ensemble of" in text
    assert "resamples of the groups." in text
    assert "without groups" not in text and "`" not in text


def test_a_fit_on_few_patients_gives_an_interval_that_counts_them_once():
    bags, y = cohort(9, n=72, groups=np.arange(72) // 6 * 3 + np.arange(72) % 3)
    text = TASKS["closed"].fit(BagClassifier(), bags, Target(y))
    assert f"normal 24 100% {0.025 ** (1 / 12):.0%} to 100%" in " ".join(text.split())


@pytest.mark.parametrize(("found_signal", "is_told"), [(False, True), (True, False), (None, False)])
def test_the_summary_of_a_model_at_chance_says_so(found_signal, is_told):
    bags, y = cohort(0)
    model = BagClassifier().fit(bags, y)
    model.found_signal_ = found_signal
    summary = TASKS["closed"].summary(model, bags, {"prediction": y})
    assert summary.startswith("No signal was found") == is_told


@pytest.mark.filterwarnings("ignore:In fold")
def test_test_bags_that_can_show_little_are_not_called_noise():
    method, (bags, y) = on_means(LogisticRegression()), cohort(9, seed=1)
    few = findings.headline(evaluate(method, cohort(9), test=(bags[:3], y[:3])))
    assert "too few bags or groups" in few and "No signal" not in few
    alike = findings.headline(evaluate(method, cohort(9), test=(bags[::3], y[::3])))
    assert "accuracy 1.000" in alike and "chance" not in alike
    constant = evaluate(on_means(LinearRegression()), amounts(1), test=amounts(0, seed=1))
    assert findings.headline(constant).startswith("No R² can be measured")
