import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bagwise import MiGraph, write_bags
from bagwise.datasets import make_digit_bags
from bagwise.evaluation import CrossValidation, evaluate

QUICK_CV = ["--protocol", "cv", "--folds", "3", "--method", "migraph"]


@pytest.fixture
def digits(tmp_path):
    write_bags(*make_digit_bags(60), tmp_path / "digits.npz")
    return tmp_path / "digits.npz"


def table(result):
    assert result.code == 0, result.err
    return pl.read_csv(result.out.encode())


def test_the_table_holds_what_the_library_measures(run, digits, tmp_path):
    result = run("evaluate", digits, *QUICK_CV, "--set", "C=0.1", "--splits", tmp_path / "all.csv")
    expected = evaluate(MiGraph(C=0.1), make_digit_bags(60), CrossValidation(folds=3))
    assert table(result)["accuracy"][0] == pytest.approx(expected.scores()[0, 0], abs=1e-5)
    assert pl.read_csv(tmp_path / "all.csv")["fold"].to_list() == [1, 2, 3]
    assert "migraph reaches accuracy" in result.err


def test_the_novel_protocol_has_a_row_per_class_and_never_rejects(run, digits):
    result = run("evaluate", digits, "--protocol", "novel", "--method", "ovr-mil", "--repeats", "1")
    assert table(result).select("method", "novel_class").rows() == [
        (method, case)
        for method in ("ovr-mil", "never rejects")
        for case in ("one", "two", "zero", "(mean)")
    ]
    assert 'for "never rejects"' in result.err


def test_the_milble_protocol_reports_its_twins(run, digits):
    options = ["--positive", "one", "--prior", "0.2", "--repeats", "1", "--method", "pooling"]
    result = run("evaluate", digits, "--protocol", "milble", *options)
    assert table(result)["test_twins"][0] > 150
    assert "have a twin in training" in result.err


def test_several_methods_and_data_sets_are_compared(run, digits, tmp_path):
    (tmp_path / "other").mkdir()
    other = tmp_path / "other" / "digits.npz"
    write_bags(*make_digit_bags(30, random_state=1), other)
    options = ["--method", "citation-knn", "--set", "C=1", "--report", tmp_path / "page.html"]
    result = run("evaluate", digits, other, *QUICK_CV, *options)
    assert table(result)["data"].to_list() == [str(digits)] * 2 + [str(other)] * 2
    assert "citation-knn has no parameter C" in result.err
    assert "Friedman" in result.err
    assert "Wilcoxon" in result.err
    assert "Mean ranks over 2 data sets" in (tmp_path / "page.html").read_text()


def test_a_parameter_set_to_its_default_is_not_tuned(run, digits):
    options = ["--method", "citation-knn", "--set", "n_references=2", "--tune"]
    assert "nothing to tune" in run("evaluate", digits, "--protocol", "cv", *options).err


def test_a_grid_parameter_given_twice_runs_every_value(run, digits):
    result = run("evaluate", digits, *QUICK_CV, "--grid", "C=1", "--grid", "C=10")
    assert table(result)["method"].to_list() == ["migraph(C=1)", "migraph(C=10)"]


def test_a_group_column_keeps_patients_on_one_side(run, tmp_path):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 4)
    features = rng.normal(size=(60, 4))[patients] + rng.normal(0, 0.01, (240, 4))
    frame = pl.DataFrame(features).with_columns(
        bag=np.arange(240), donor=patients, label=rng.permutation(np.arange(60) % 2)[patients]
    )
    frame.write_csv(tmp_path / "donors.csv")
    options = ["--protocol", "cv", "--method", "citation-knn", "--group-column", "donor"]
    assert table(run("evaluate", tmp_path / "donors.csv", *options))["accuracy"][0] < 0.65


def test_running_the_same_command_again_resumes_and_tidies_up(run, digits, monkeypatch):
    fits = []

    def fit_until_interrupted(self, *arguments, fit=MiGraph.fit):
        fits.append(self)
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(self, *arguments)

    monkeypatch.setattr(MiGraph, "fit", fit_until_interrupted)
    assert "again to resume" in run("evaluate", digits, *QUICK_CV).err
    assert "Resumed: 2 splits" in run("evaluate", digits, *QUICK_CV).err
    assert len(fits) == 4
    assert not list(Path(os.environ["BAGWISE_CACHE"], "evaluate").glob("*/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--protocol", "pu"], "--positive"),
        (["--protocol", "pu", "--positive", "ten"], "'ten'"),
        (["--protocol", "pu", "--positive", "one", "--positive", "two"], "once for each"),
        (["--protocol", "pu", "--set", "prior=0.3"], "--prior"),
        (["--protocol", "pu", "--grid", "prior=0.1,0.9"], "--prior"),
        (["--protocol", "novel", "--folds", "3"], "--folds does not apply"),
        (
            ["--protocol", "novel", "--method", "milble"],
            "does not learn from bags labelled by class",
        ),
        (["--protocol", "novel", "--positive", "one"], "--positive does not apply"),
        ([*QUICK_CV, "--positive", "ten"], "no bag has the positive label"),
        (["--protocol", "screening", "--folds", "3"], "--folds does not apply"),
        ([*QUICK_CV, "--adapt"], "--adapt does not apply"),
        (["--protocol", "novel", "--method", "lof", "--adapt"], "a method that can adapt"),
        ([*QUICK_CV, "--times", "12"], "--times applies to survival"),
        ([*QUICK_CV, "--set", "depth=3"], "gamma"),
        ([*QUICK_CV, "--set", "C=-1"], "C of MiGraph"),
        ([*QUICK_CV, "--grid", "C"], "NAME=A,B"),
        ([*QUICK_CV, "--jobs", "0"], "cannot be 0"),
    ],
)
def test_a_mistake_is_a_message_and_leaves_an_earlier_table(run, digits, options, message):
    earlier = digits.with_name("results.csv")
    earlier.write_text("earlier")
    result = run("evaluate", digits, *options, "-o", earlier)
    assert (result.code, earlier.read_text()) == (1, "earlier")
    assert message in result.err
