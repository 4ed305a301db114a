import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import Bags
from bagwise.evaluation import CrossValidation, Dataset, evaluate, findings
from bagwise.evaluation.confounders import ConfounderWarning, level_folds

FOLDS = CrossValidation(folds=4)
FITTED_ON = []


class Means(FunctionTransformer):
    def fit(self, bags, y=None):
        FITTED_ON.append(bags)
        return self

    def transform(self, bags):
        return np.array([bag.mean(axis=0) for bag in bags])


LOGISTIC, LINE = (make_pipeline(Means(), e) for e in (LogisticRegression(), LinearRegression()))


def batches(batch_effect, label_effect, agreement=0.85, n=160):
    """Four batches, in two of which most bags are of class 1."""
    rng, batch = np.random.default_rng(0), np.arange(n) % 4
    y = np.where(rng.random(n) < agreement, batch % 2, 1 - batch % 2)
    centres = np.c_[batch_effect * (batch % 2), label_effect * y]
    return centres[:, None] + rng.normal(size=(n, 3, 2)), y, batch


def checked(method, data, *arguments, **options):
    with pytest.warns(ConfounderWarning):
        results = evaluate(method, data, *arguments, **options)
    return results, results.confounders().row(0, named=True)


@pytest.mark.parametrize("given_as", ["sites", "columns", "covariates"])
def test_a_pure_batch_effect_is_named_first_and_vanishes_within_batches(given_as):
    matrices, y, batch = batches(3, 0)
    about = {"sites": batch} if given_as == "sites" else {given_as: {"run": batch}}
    columns = about.pop("columns", None)
    data = Dataset("d", Bags(matrices, **about), y, columns=columns)
    results, row = checked(LOGISTIC, data, FOLDS)
    assert results.scores("auc") > 0.75
    assert row["alone"] == pytest.approx(roc_auc_score(y, batch % 2), abs=0.05)
    chances = results.predictions()["probability_1"].to_numpy()
    own = [(y[batch == b], chances[batch == b]) for b in range(4)]
    weights = [len(true) * true.var() for true, _ in own]
    expected = np.average([roc_auc_score(*each) for each in own], weights=weights)
    assert row["within_levels"] == pytest.approx(expected)
    assert row["within_levels_low"] < 0.5 < row["within_levels_high"]
    assert row["levels_held_out"] < 0.65
    caution = findings.headline(results).splitlines()[1]
    assert caution.startswith("Caution: the ") and "may thus explain all" in caution


def test_a_real_signal_survives_the_check_and_no_level_trains_for_itself():
    matrices, y, batch = batches(0, 2)
    FITTED_ON.clear()
    results, row = checked(LOGISTIC, (Bags(matrices, sites=batch), y), FOLDS)
    assert min(row["within_levels_low"], row["levels_held_out_low"]) > 0.8
    assert [len(set(bags.sites)) for bags in FITTED_ON] == [4] * 4 + [3] * 4
    assert "may thus explain" not in findings.headline(results)


def test_a_batch_that_is_the_label_cannot_be_told_from_it():
    matrices, y, batch = batches(3, 0, agreement=1)
    results, row = checked(LOGISTIC, Dataset("d", matrices, y, columns={"day": batch}), FOLDS)
    assert (row["alone"], row["within_levels"]) == (1, None)
    assert "cannot show whether" in findings.headline(results)


def test_the_bag_size_and_an_amount_are_cut_into_ranges():
    rng = np.random.default_rng(0)
    sizes, ages = rng.integers(2, 200, 120), rng.normal(60, 10, 120)
    y = (sizes - 100) / 57 + (ages - 60) / 10
    bags = [np.full((size, 1), size + rng.normal()) for size in sizes]
    columns = {"age": [None, *ages[1:]], "name": np.arange(120).astype(str).astype(object) + "x"}
    rows = checked(LINE, Dataset("d", bags, y, columns=columns), FOLDS)[0].confounders()
    assert set(rows.filter("predicts")["confounder"]) == {"the bag size", "the column 'age'"}
    assert len(rows) == 2 and rows["alone"].min() > 0.3
    assert rows.filter(confounder="the bag size")["within_levels"][0] < 0.1


@pytest.mark.filterwarnings("error")
def test_noise_columns_of_patients_with_many_slides_raise_no_alarm():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(16), 10)
    columns = {f"c{n}": rng.integers(2, size=16)[patients] for n in range(10)}
    data = Dataset(
        "d", rng.normal(size=(160, 2, 2)), patients % 2, groups=patients, columns=columns
    )
    rows = evaluate(LOGISTIC, data, FOLDS).confounders()
    assert len(rows) == 10 and not rows["predicts"].any()


def test_bags_marked_test_never_train_and_the_check_can_be_turned_off():
    matrices, y, batch = batches(3, 0)
    data = Dataset("d", Bags(matrices, sites=batch), y, split=np.repeat(["train", "test"], 80))
    FITTED_ON.clear()
    row = checked(LOGISTIC, data, "split")[1]
    assert (len(FITTED_ON), row["levels_held_out"]) == (1, None)
    assert evaluate(LOGISTIC, data, "split", check_confounders=False).confounders().is_empty()


def test_a_patient_seen_at_two_levels_is_on_one_side():
    levels, families = np.arange(60) // 10, np.arange(60) // 4
    for train, test in level_folds(levels, np.arange(60) % 2, families):
        assert not set(levels[train]) & set(levels[test])
        assert not set(families[train]) & set(families[test])


def test_sites_that_differ_in_prevalence_are_judged_within_each():
    rng, site = np.random.default_rng(0), np.arange(300) % 2
    y = 1 * (rng.random(300) < np.where(site, 0.85, 0.15))
    bags = rng.normal(size=(300, 1, 1)) + y[:, None, None]
    results = evaluate(LOGISTIC, Dataset("d", bags, y, split=site), "split")
    row, by_fold = results.summary().row(0, named=True), results.splits()["auc"]
    assert row["auc"] < 0.4 < 0.65 < by_fold.min() <= row["within_fold_auc"] <= by_fold.max()
    text = findings.headline(results)
    assert text.startswith(f"Pipeline reaches AUC {row['within_fold_auc']:.3f}")
    assert f"is {row['auc']:.3f}. That figure misleads" in text
    assert "No signal" not in text
