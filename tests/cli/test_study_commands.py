import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from bagwise import BagClassifier, load_model, read_bags


def slides(path, prefix="s", seed=0, classes=("normal", "tumour"), **columns):
    """Write 48 slides of 24 patients; `columns` have one value for each third of them."""
    rng, slide = np.random.default_rng(seed), np.repeat(np.arange(48), 3)
    codes = slide // 2 % len(classes)
    frame = pl.DataFrame(rng.normal(size=(144, 3)) + 0.7 * np.eye(3)[codes]).with_columns(
        bag=np.char.add(prefix, slide.astype(str)),
        patient=np.char.add(f"{prefix}p", (slide // 2).astype(str)),
        label=np.array(classes)[codes],
        **{name: np.array(values)[slide // 16] for name, values in columns.items()},
    )
    frame.write_csv(path)
    return path


def table(result):
    assert result.code == 0, result.err
    return pl.read_csv(result.out.encode())


def test_each_site_is_held_out_and_named(run, tmp_path):
    data, rows = slides(tmp_path / "d.csv", site=["Oslo", "Lima", "Pune"]), tmp_path / "rows.csv"
    result = run("evaluate", data, "--split-column", "site", "--predictions", rows)
    summary, held_out = table(result).row(0, named=True), pl.read_csv(rows)
    assert held_out["fold"].to_list() == np.repeat(["Oslo", "Lima", "Pune"], 16).tolist()
    patients = held_out.group_by("group", "label").agg(pl.mean("probability_tumour"))
    for column, frame in (("auc", held_out), ("group_auc", patients)):
        auc = roc_auc_score(frame["label"] == "tumour", frame["probability_tumour"])
        assert summary[column] == pytest.approx(auc, abs=1e-6)
    assert run("evaluate", data, "--split-column", "site", "--predictions", rows).code == 0
    assert "Lima, Oslo, Pune" in result.err
    assert "24 groups (patient)" in result.err


def test_a_cohort_scores_as_fit_and_predict_do(run, tmp_path):
    train, model = slides(tmp_path / "train.csv"), tmp_path / "m.bagwise"
    test = slides(tmp_path / "test.csv", "t", 1, ("Normal", "TUMOUR"))
    summary = table(run("evaluate", train, "--test", test)).row(0, named=True)
    run("fit", train, "--closed", "-o", model)
    result = run("predict", model, test)
    auc = roc_auc_score(np.arange(48) // 2 % 2, table(result)["probability_tumour"])
    assert summary["auc"] == pytest.approx(auc, abs=1e-6)
    assert f"{auc:.3f} ({summary['auc_low']:.3f} to" in result.err
    assert (
        "shares bags with the training data: s0, s1" in run("evaluate", train, "--test", train).err
    )


def test_predict_scores_only_the_test_bags_and_counts_an_unknown_class_as_novel(run, tmp_path):
    model = tmp_path / "m.bagwise"
    run("fit", slides(tmp_path / "train.csv"), "-o", model)
    classes, split = ("normal", "tumour", "other"), ["train", "train", "test"]
    data = slides(tmp_path / "new.csv", "t", 1, classes, split=split)
    result = run("predict", model, data)
    truth = np.array(["normal", "tumour", "novel"])[np.arange(48) // 2 % 3]
    is_right = table(result)["prediction"].to_numpy() == truth
    assert "16 labelled bags marked test (8 groups)" in result.err
    assert f"bag {is_right[32:].mean():.3f} (" in " ".join(result.err.split())


def test_instances_have_a_score_for_each_class(run, tmp_path):
    data, model, out = slides(tmp_path / "d.csv"), tmp_path / "m.bagwise", tmp_path / "i.csv"
    run("fit", data, "--closed", "-o", model)
    assert run("predict", model, data, "--instances", out).code == 0
    rows, bags = pl.read_csv(out), read_bags(data)[0]
    for column, label in (("score", None), ("score_normal", "normal"), ("score_tumour", "tumour")):
        expected = np.concatenate(load_model(model).instance_scores(bags, label))
        np.testing.assert_allclose(rows[column], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--protocol", "split"], "--split-column"),
        (["--protocol", "pu", "--test", "other.csv"], "--test does not apply"),
        (["--measure", "luck"], "balanced_accuracy"),
    ],
)
def test_mistakes(run, tmp_path, options, message):
    result = run("evaluate", slides(tmp_path / "d.csv"), *options)
    assert result.code == 1
    assert message in result.err


@pytest.mark.parametrize(
    ("flags", "named", "column"),
    [
        (["--closed"], "prediction", "probability"),
        ([], "nearest_class", "nearest_class_probability"),
    ],
)
def test_the_probability_is_that_of_the_class_beside_it(run, tmp_path, flags, named, column):
    model, weights = tmp_path / "m.bagwise", "class_weight={'tumour': 20}"
    run("fit", slides(tmp_path / "d.csv"), *flags, "--set", weights, "-o", model)
    rows = table(run("predict", model, slides(tmp_path / "new.csv", "t", 1)))
    assert rows[column].min() < 0.5
    assert rows[column].to_list() == [r[f"probability_{r[named]}"] for r in rows.to_dicts()]


@pytest.mark.parametrize(
    ("marks", "folds"),
    [(["train", "test", "external"], ["external", "test"]), (["1", "2", "test"], ["test"])],
)
def test_every_test_set_of_a_split_is_tested(run, tmp_path, marks, folds):
    data, rows = slides(tmp_path / "d.csv", split=marks), tmp_path / "rows.csv"
    table(
        run("evaluate", data, "--protocol", "split", "--method", "pooling", "--predictions", rows)
    )
    assert sorted(pl.read_csv(rows)["fold"]) == np.repeat(folds, 16).tolist()


@pytest.mark.parametrize("flags", [[], ["--merge-groups"]])
def test_a_patient_in_both_cohorts_is_refused_however_it_is_read(run, tmp_path, flags):
    train, test = slides(tmp_path / "train.csv"), slides(tmp_path / "test.csv", "t", 1)
    test.write_text(test.read_text().replace(",tp3,", ",SP3,"))
    result = run("evaluate", train, "--test", test, *flags)
    assert "shares groups with the training data: SP3." in result.err


def test_a_cohort_may_lack_an_ignored_column_and_is_told_that_it_lacks_groups(run, tmp_path):
    train, test = slides(tmp_path / "train.csv", site=list("abc")), tmp_path / "test.csv"
    pl.read_csv(slides(test, "t", 1)).drop("patient").write_csv(test)
    command = ("evaluate", train, "--test", test, "--ignore-column", "site")
    plain, keen = run(*command), run(*command, "--sensitivity", "tumour=95%")
    assert "test has no groups, so nothing shows" in plain.err
    assert table(keen)["sensitivity_tumour"][0] > table(plain)["sensitivity_tumour"][0]


def test_an_unused_column_that_predicts_the_label_is_told_once_and_first(run, tmp_path):
    data = slides(tmp_path / "d.csv")
    run_day = pl.col("label").replace({"normal": "Monday", "tumour": "Friday"})
    pl.read_csv(data).with_columns(day=run_day).write_csv(data)
    command = "evaluate", data, "--folds", "2", "--method", "pooling"
    err = run(*command).err
    lines = err[err.index("pooling reaches") :].splitlines()
    assert lines[1].startswith("Caution: the column 'day' alone predicts the label, with AUC 1.000")
    assert err.count("Caution") == 1
    assert not any("'label'" in line or "'patient'" in line for line in lines)
    assert "Caution" not in run(*command, "--no-confounders").err


@pytest.mark.parametrize(
    ("options", "case"), [(["novel"], "novel_class"), (["pu", "--positive", "tumour"], "prior")]
)
def test_every_protocol_writes_its_predictions_and_curves(run, tmp_path, options, case):
    data = slides(
        tmp_path / "d.csv", classes=("normal", "tumour", "other")[: 2 + (case != "prior")]
    )
    rows, page = tmp_path / "rows.csv", tmp_path / "page.html"
    outputs = "--predictions", rows, "--report", page, "--splits", tmp_path / "splits.csv"
    method = "pu-skc" if case == "prior" else "ovr-mil"
    table(
        run("evaluate", data, "--protocol", *options, "--method", method, "--repeats", 1, *outputs)
    )
    counts = pl.read_csv(rows).group_by(case, maintain_order=True).len()
    assert counts.rows() == pl.read_csv(tmp_path / "splits.csv")[case, "n_test"].rows()
    assert "ROC curves of the" in page.read_text()


@pytest.mark.parametrize("n_trained", [16, 48])
def test_predict_does_not_score_bags_that_trained_the_model(run, tmp_path, monkeypatch, n_trained):
    data, model = slides(tmp_path / "d.csv"), tmp_path / "m.bagwise"
    run("fit", data, "--closed", "-o", model)
    monkeypatch.setattr(BagClassifier, "was_trained_on", lambda *_: np.arange(48) < n_trained)
    err = run("predict", model, data).err
    assert f"{n_trained} of the 48 labelled bags trained this model" in err
    assert ("Scored on the 32 other labelled bags" in err) == ("AUC" in err) == (n_trained < 48)
