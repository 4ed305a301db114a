import numpy as np
import polars as pl
import pytest

from bagwise import Bags, write_bags

TASKS = {
    "regression": (["--label-column", "amount"], "r2", "Predicted against true"),
    "survival": (["--time-column", "days", "--event-column", "died"], "c_index", "Kaplan-Meier"),
    "multilabel": (["--label-column", "owl", "--label-column", "wren"], "auc", "Each label"),
}


def write_cohort(folder, name, seed):
    """The first feature's mean and the age each decide half of every target."""
    rng = np.random.default_rng(seed)
    traits, ages = rng.normal(size=(60, 2)), rng.integers(30, 80, 60)
    ids = [f"{name}{n}" for n in range(60)]
    write_bags(
        Bags(traits[:, None] + 0.2 * rng.normal(size=(60, 4, 2)), ids=ids),
        None,
        folder / f"{name}.npz",
    )
    amount = traits[:, 0] + (ages - 55) / 14
    columns = {"slide": ids, "age": ages, "amount": amount, "days": 100 * np.exp(-amount)}
    columns |= {
        "died": 1 * (rng.random(60) < 0.7),
        "owl": 1 * (amount > 0),
        "wren": 1 * (traits[:, 1] > 0),
    }
    pl.DataFrame(columns).write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.npz", "--labels", folder / f"{name}.csv"]


def table(result):
    assert result.code == 0, result.err
    return pl.read_csv(result.out.encode())


@pytest.mark.parametrize("task", TASKS)
def test_fit_then_predict_explain_and_score(run, tmp_path, task):
    train, test = write_cohort(tmp_path, "a", 0), write_cohort(tmp_path, "b", 1)
    fitted = run("fit", *train, *TASKS[task][0], "--covariate", "age", "-o", tmp_path / "model")
    assert fitted.code == 0 and "with the covariates" in fitted.err, fitted.err
    more = ["--instances", tmp_path / "instances.csv", "--report", tmp_path / "page.html"]
    result = run("predict", tmp_path / "model", *test, *more)
    answer = table(result)["probability_owl" if task == "multilabel" else "prediction"]
    assert np.corrcoef(answer, pl.read_csv(test[2])["amount"])[0, 1] > 0.8
    assert "Scored on the 60 labelled bags" in result.err
    assert len(pl.read_csv(more[1])) == 240 and "b59" in more[3].read_text()
    pl.read_csv(test[2])["slide", "age"].write_csv(test[2])
    assert table(run("predict", tmp_path / "model", *test)).equals(table(result))
    assert "covariate 'age'" in run("predict", tmp_path / "model", test[0]).err


@pytest.mark.parametrize("task", TASKS)
def test_evaluate_reports_with_and_without_covariates(run, tmp_path, task):
    train, test = write_cohort(tmp_path, "a", 0), write_cohort(tmp_path, "b", 1)
    flags, measure, on_page = TASKS[task]
    design = ["--test", test[0], "--test-labels", test[2]]
    outputs = ["--report", tmp_path / "page.html", "--predictions", tmp_path / "rows.csv"]
    found = table(run("evaluate", *train, *flags, "--covariate", "age", *design, *outputs))
    assert found["method"][1] == f"{found['method'][0]} without covariates"
    assert found[f"{measure}_high"][0] >= found[measure][0] > found[measure][1] > 0.2
    assert on_page in outputs[1].read_text() and len(pl.read_csv(outputs[3])) == 120
    assert table(run("evaluate", *train, *flags, "--folds", "2"))[measure][0] > 0.2


def test_fit_says_what_it_takes_numbers_for(run, tmp_path):
    train = [*write_cohort(tmp_path, "a", 0), "-o", tmp_path / "model"]
    measured = run("fit", *train, "--label-column", "amount").err
    assert "this is a regression" in measured and "method is regressor" in measured
    pl.read_csv(train[2]).with_columns(grade=pl.col("age") // 20).write_csv(train[2])
    graded = [*train, "--label-column", "grade"]
    assert "give --task regression" in run("fit", *graded).err
    assert "method is regressor" in run("fit", *graded, "--task", "regression").err
    assert "for classes" in run("fit", *graded, "--task", "regression", "--closed").err


def test_a_model_of_one_class_is_measured_by_hiding_the_other(run, tmp_path):
    y = np.repeat(["normal", "odd"], 40)
    matrices = np.random.default_rng(0).normal(size=(80, 4, 2)) + 6 * (y == "odd")[:, None, None]
    write_bags(matrices, y, tmp_path / "bags.npz")
    found = table(run("evaluate", tmp_path / "bags.npz", "--protocol", "novel", "--repeats", "1"))
    assert found.filter(method="open-set", novel_class="odd")["novelty_auroc"][0] > 0.95


def test_a_model_of_one_class_is_scored_by_novelty_when_most_bags_are_faulty(run, tmp_path):
    bags = np.random.default_rng(0).normal(size=(40, 4, 3))
    bags[28:] += 9
    train, test, model = (tmp_path / name for name in ("train.npz", "test.npz", "model"))
    write_bags(Bags(bags[:24]), ["ok"] * 24, train)
    write_bags(Bags(bags[24:]), ["ok"] * 4 + ["faulty"] * 12, test)
    run("fit", train, "-o", model)
    lines = run("predict", model, test).err.splitlines()
    heading = next(at for at, line in enumerate(lines) if line.endswith("AUC"))
    assert lines[heading + 1].split()[-4] == "1.000"
    assert not any("Brier" in line for line in lines)
