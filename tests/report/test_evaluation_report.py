import html

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score, roc_curve

from bagwise import MILBLE, BagRegressor, MiGraph, report
from bagwise.datasets import make_digit_bags
from bagwise.evaluation import CrossValidation, Dataset, FriedmanTest, PUProtocol, evaluate
from bagwise.report import evaluation_plots as plots
from bagwise.report.evaluation_page import write_evaluation_report
from bagwise.report.study_plots import curve_plots


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_confusion_rows_are_percentages_of_the_classes_that_occur(ax):
    assert plots.plot_confusion([[3, 0, 1], [1, 1, 0], [0, 0, 0]], ["a", "b", "new"], ax) is ax
    assert ax.images[0].get_array().tolist() == [[75, 0, 25], [50, 50, 0]]


def test_bars_have_the_scores_as_heights(ax):
    assert plots.plot_class_bars(["a", "b"], {"_m": [0.1, 0.2], "n": [0.3, 0.4]}, ax=ax) is ax
    assert [bar.get_height() for bar in ax.patches] == [0.1, 0.2, 0.3, 0.4]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_m", "n"]


@pytest.mark.parametrize(("pvalue", "joined"), [(0.01, [[1, 2], [2, 3]]), (0.5, [[1, 4.5]])])
def test_bars_of_the_diagram_join_what_cannot_be_told_apart(ax, pvalue, joined):
    ranks = {"a": 1.0, "b": 2.0, "c": 2.5, "d": 3.0, "e": 4.5}
    test = FriedmanTest(ranks, 9, pvalue, pvalue, critical_difference=1.2, alpha=0.05, n_datasets=9)
    assert plots.plot_critical_difference(test, ax) is ax
    assert [list(line.get_xdata()) for line in ax.lines if line.get_linewidth() > 1] == joined


def test_convergence_curves_start_at_one(ax):
    assert plots.plot_convergence({"m": [8, 4, 2]}, ax) is ax
    assert ax.lines[0].get_ydata().tolist() == [1, 0.5, 0.25]


def test_the_heat_map_puts_each_score_under_its_parameters(ax):
    rows = [("1", "x", 0.1), ("1", "y", 0.2), ("10", "y", None), ("10", "x", 0.3)]
    table = pl.DataFrame(rows, ["C", "kernel", "auc"], orient="row")
    assert plots.plot_parameter_grid(table, ax) is ax
    assert ax.images[0].get_array().tolist() == [[0.1, 0.2], [0.3, None]]


def test_the_page_keeps_names_as_text_and_reports_failures(tmp_path):
    bags, y = make_digit_bags(18)
    hostile = "<script>alert(1)</script> $\\nope{$"
    data = {hostile: (bags, np.char.add(y, "$\\nope{$"))}
    with pytest.warns(UserWarning, match="failed"):
        results = evaluate(
            {hostile: MiGraph()}, data, CrossValidation(folds=2), grid={"C": [1, -1]}
        )
    write_evaluation_report(tmp_path / "page.html", results)
    page = (tmp_path / "page.html").read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "(C=-1) failed on" in page
    assert page.count('src="data:image/svg') == 5
    assert results.plans[hostile][0].digest[:16] in page.partition("<h2>Methods</h2>")[2]


def test_curves_are_those_of_scikit_learn(ax):
    bags, y = make_digit_bags(45)
    results = evaluate("bag-classifier", (bags, y == "one"), CrossValidation(folds=2))
    is_true, chances = results.predictions()["label", "probability_True"]
    roc = roc_curve(is_true, chances, drop_intermediate=False)[:2]
    np.testing.assert_allclose(report.plot_roc(results, ax).lines[0].get_data(), roc)
    precision, recall, _ = precision_recall_curve(is_true, chances)
    drawn = report.plot_precision_recall(results).lines[0].get_xydata()
    np.testing.assert_allclose(drawn[1:], np.c_[recall, precision][-2::-1])
    observed, predicted = calibration_curve(is_true, chances, n_bins=10)
    drawn = report.plot_calibration(results).lines[0].get_data()
    np.testing.assert_allclose(drawn, [predicted, observed])


def test_an_external_cohorts_curves_stand_under_its_own_name(tmp_path):
    bags, y = make_digit_bags(15, half="second")
    cohort = Dataset("away", bags.replace(ids=np.char.add("away-", bags.ids)), y)
    results = evaluate("citation-knn", {"home": make_digit_bags(15, half="first")}, test=cohort)
    write_evaluation_report(tmp_path / "page.html", results)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<h2>away (trained on home)</h2>" in page
    assert "Evaluation on home" not in page


def test_plots_take_a_fitted_model_with_test_bags():
    (bags, y), (new, true) = (make_digit_bags(24, half=half) for half in ("first", "second"))
    model = MiGraph().fit(bags, y == "one")
    expected = roc_curve(true == "one", model.decision_function(new), drop_intermediate=False)[:2]
    drawn = report.plot_roc(model, bags=new, y=true == "one").lines[0].get_data()
    np.testing.assert_allclose(drawn, expected)
    shares = confusion_matrix(true == "one", model.predict(new), normalize="true")
    image = report.plot_confusion(model, bags=new, y=true == "one").images[0]
    np.testing.assert_allclose(image.get_array(), 100 * shares)
    with pytest.raises(ValueError, match="also give test `bags`"):
        report.plot_roc(model)
    with pytest.raises(ValueError, match="gives probabilities"):
        report.plot_calibration(model, bags=new, y=true == "one")
    with pytest.raises(ValueError, match="labels that are numbers"):
        report.plot_predicted(model, bags=new, y=true == "one")


@pytest.mark.filterwarnings("ignore:The labelled positives")
def test_plots_take_a_fitted_pu_model_and_a_regression():
    bags, y = make_digit_bags(30)
    model = MILBLE(prior=0.2).fit(bags, (y == "one") & (np.arange(30) < 20))
    history = np.array(model.objective_history_)
    assert report.plot_convergence(model).lines[0].get_ydata() == pytest.approx(
        history / history[0]
    )
    x, found = report.plot_roc(model, bags=bags, y=y, positive="one").lines[0].get_data()
    expected = roc_auc_score(y == "one", model.decision_function(bags))
    assert np.trapezoid(found, x) == pytest.approx(expected)
    model = BagRegressor().fit(bags, bags.sizes)
    dots = report.plot_predicted(model, bags=bags, y=bags.sizes).collections[0].get_offsets()
    assert sorted(dots[:, 1]) == pytest.approx(sorted(model.predict(bags)))


def test_a_method_has_one_colour_and_each_fold_stands_beside_chance():
    bags, y = make_digit_bags(30)
    results = evaluate(["bag-classifier", "pooling"], (bags, y == "one"), CrossValidation(folds=2))
    studies = {name: results.studies[results.datasets[0], name] for name in results.methods[::-1]}
    roc, _, calibration = (axes for axes, _ in curve_plots(studies))
    assert len(calibration.get_legend().get_texts()) == 1  # pooling gives no probabilities
    assert to_hex(calibration.lines[0].get_color()) == to_hex(roc.lines[1].get_color())
    [chance] = report.plot_class_bars(results, measure="accuracy").collections
    assert [line[0, 1] for line in chance.get_segments()] == pytest.approx([2 / 3, 2 / 3])


def test_the_page_names_the_positive_class_and_no_python(tmp_path):
    bags, y = make_digit_bags(18)
    data = {"d": (bags, np.where(y == "one", "control", "case"))}
    results = evaluate({"graph": MiGraph(C=3)}, data, CrossValidation(folds=2))
    results.remarks.append("Lower `folds` for 'a `b`'.")
    write_evaluation_report(tmp_path / "page.html", results)
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert "Lower folds for 'a `b`'." in page
    assert "of which case was the positive class" in page
    assert "It ran with C=3," in page
    assert "MiGraph" not in page


@pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")
def test_a_study_of_hidden_labels_names_the_class_that_was_sought(tmp_path):
    data = Dataset("digits", *make_digit_bags(45), positive="two")
    results = evaluate("pooling", data, PUProtocol(priors=(0.3,), repeats=1))
    write_evaluation_report(tmp_path / "page.html", results)
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert "for 'two' on digits, where chance gives 0.500" in page
    assert "ROC curves of the class 'two'" in page


def test_plots_take_results():
    data = {"a": make_digit_bags(18), "b": make_digit_bags(18, random_state=1)}
    results = evaluate(MiGraph(), data, CrossValidation(folds=2), grid={"C": [0.01, 10]})
    heights = [bar.get_height() for bar in report.plot_class_bars(results, data="b").patches]
    assert sorted(heights) == sorted(results.splits().filter(data="b")["accuracy"])
    cells = report.plot_parameter_grid(results, data="b").images[0].get_array()
    assert cells.tolist() == [results.scores()[1].tolist()]
    assert "2 data sets" in report.plot_critical_difference(results).get_xlabel()
    curves = report.plot_roc(results, data="a").get_legend().get_texts()
    assert [text.get_text() for text in curves] == ["one", "two", "zero"]
    with pytest.raises(ValueError, match="Say which data set"):
        report.plot_confusion(results)
