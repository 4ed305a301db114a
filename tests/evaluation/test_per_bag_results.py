"""The novel-class and PU protocols give the same kinds of result as cross-validation."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator

from bagwise import Bags, report
from bagwise.evaluation import (
    Dataset,
    MILBLEProtocol,
    NovelClassProtocol,
    PUProtocol,
    evaluate,
    findings,
)


class Centres(BaseEstimator):
    """The nearest class centre, or "novel" beyond `radius`. As a PU method, it ranks by them."""

    def __init__(self, radius=2.0):
        self.radius = radius

    def fit(self, bags, y):
        self.classes_ = np.unique(y)
        self.centres_ = np.array([bags.instances[y == c].mean(axis=0) for c in self.classes_])
        return self

    def decision_function(self, bags):
        return -np.linalg.norm(bags.instances[:, None] - self.centres_, axis=2)

    def novelty_score(self, bags):
        return -self.decision_function(bags).max(axis=1)

    def predict(self, bags):
        nearest = self.classes_[self.decision_function(bags).argmax(axis=1)]
        if self.classes_.dtype.kind == "i":
            return nearest
        return np.where(self.novelty_score(bags) > self.radius, "novel", nearest)


class Adapting(Centres):
    batches = []

    def adapt(self, batch):
        self.batches.append(batch)
        answers = np.full(len(batch), "novel")
        return SimpleNamespace(transduction_=answers, transduction_novelty_=batch.instances[:, 0])


def classes(n_bags=90, gap=3.0, **description):
    codes = np.arange(n_bags) % 3
    rows = np.random.default_rng(0).normal(size=(n_bags, 3)) + gap * np.eye(3)[codes]
    return Dataset("d", Bags(rows[:, None]), np.array(list("abc"))[codes], **description)


def test_novel_figures_are_means_of_scikit_learns_on_each_splits_predictions():
    whole = classes()
    kept = np.flatnonzero((whole.labels != "a") | (np.arange(90) < 30))
    data = Dataset("d", list(whole.bags[kept]), whole.labels[kept])
    results = evaluate(Centres(), data, "novel")
    expected = []
    for (_, hidden), rows in results.predictions().group_by("seed", "novel_class"):
        assert rows["label"].to_list() == data.labels[rows["bag"].cast(int)].tolist()
        assert rows["is_novel"].to_list() == (rows["label"] == hidden).to_list()
        true = np.where(rows["is_novel"], "(novel)", rows["label"])
        f1 = metrics.f1_score(true, rows["prediction"], average="macro")
        expected.append([f1, metrics.roc_auc_score(rows["is_novel"], rows["novelty_score"])])
    row = results.summary().row(0, named=True)
    assert len(expected) == 6
    assert [row["macro_f1"], row["novelty_auroc"]] == pytest.approx(np.mean(expected, axis=0))
    assert row["macro_f1_low"] < row["macro_f1"] < row["macro_f1_high"]
    area = np.trapezoid(*report.plot_roc(results).lines[0].get_data()[::-1])
    assert area == pytest.approx(row["novelty_auroc"], abs=0.003)
    called_novel = report.plot_confusion(results).images[0].get_array()[-1, -1]
    assert called_novel == pytest.approx(100 * row["novel_recall"])


@pytest.mark.parametrize("protocol", [PUProtocol, MILBLEProtocol])
def test_pu_figures_are_means_of_scikit_learns_on_each_splits_predictions(protocol):
    data = classes(gap=1, positive="b")
    results = evaluate(Centres(), data, protocol(priors=(0.2, 0.5), repeats=2))
    expected = []
    for _, rows in results.predictions().group_by("seed", "prior"):
        true, called = rows["label"] == "positive", rows["prediction"] == "positive"
        assert true.to_list() == (data.labels[rows["bag"].cast(int)] == "b").tolist()
        auc = metrics.roc_auc_score(true, rows["score"])
        balanced = metrics.balanced_accuracy_score(true, called)
        expected.append([auc, balanced, metrics.f1_score(true, called)])
    found = results.summary().select("auc", "balanced_accuracy", "f1").row(0)
    assert found == pytest.approx(np.mean(expected, axis=0))


def test_repeats_on_the_same_bags_do_not_narrow_an_interval_to_nothing():
    results = evaluate(Centres(radius=0), classes(), NovelClassProtocol(repeats=10))
    row = results.table().filter(method="Centres", novel_class="a").row(0, named=True)
    # All 30 bags of the class are found, ten times each: that is still the evidence of 30.
    wilson = stats.binomtest(30, 30).proportion_ci(method="wilson").low
    assert (row["novel_recall"], row["novel_recall_low"]) == (1, pytest.approx(wilson, abs=0.01))


def test_a_clear_lead_under_the_novel_protocol_is_found_and_none_is_not():
    methods = {"wary": Centres(), "same": Centres(), "mute": Centres(radius=0)}
    results = evaluate(methods, classes(), "novel")
    lead = results.compare("wary", "mute").row(0, named=True)
    assert 0 < lead["low"] < lead["difference"] < lead["high"]
    assert lead["pvalue"] < 0.01
    assert results.compare("wary", "same").select("difference", "pvalue").row(0) == (0, 1)


def test_adapted_answers_stand_beside_the_same_models_own(tmp_path):
    data, protocol = classes(), NovelClassProtocol(adapt=True, repeats=1)
    plain = evaluate(Adapting(), data, NovelClassProtocol(repeats=1), checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="Centres.*cannot adapt"):
        results = evaluate([Adapting(), Centres()], data, protocol, checkpoint=tmp_path)
    rows = results.summary()
    assert rows["method"].to_list() == [
        "Adapting",
        "Adapting (adapted)",
        "Centres",
        "never rejects",
    ]
    assert rows["macro_f1"][0] == plain.summary()["macro_f1"][0]
    assert rows.select("novel_recall", "false_novel_rate").row(1) == (1, 1)
    batches = [batch.ids.astype(int).tolist() for batch in Adapting.batches]
    assert batches == [split.test.tolist() for split in protocol.splits(data)]
    # The first feature marks class a alone.
    aurocs = results.table().filter(pl.col("method").str.ends_with("(adapted)"))["novelty_auroc"]
    assert aurocs[0] > 0.9 > 0.5 > aurocs[1]
    assert "without their labels" in findings.design(results)
    report.write_evaluation_report(tmp_path / "page.html", results)
