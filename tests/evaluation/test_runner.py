import importlib
import sys
import warnings

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

from bagwise import MIMLNC, Bags, CitationKNN
from bagwise.datasets import make_digit_bags
from bagwise.encoders import TfidfEncoder
from bagwise.evaluation import CrossValidation, Dataset, NovelClassProtocol, PUProtocol, evaluate
from bagwise.evaluation.tuning import tuning_candidates
from bagwise.metrics import open_set_scorer

THREE_FOLDS = CrossValidation(folds=3)
SEEN = []


class Nearest(ClassifierMixin, BaseEstimator):
    """The label of the nearest bag mean, or "novel" beyond `radius`. Logs what it sees."""

    tuning_grid = {"radius": [1e-9, 3.0, np.inf], "unused": [0, 1]}

    def __init__(self, radius=np.inf, unused=0):
        self.radius = radius
        self.unused = unused

    def fit(self, bags, y):
        if bags.n_features == 1:
            raise RuntimeError("too narrow")
        SEEN.append(bags)
        self.means_, self.y_, self.classes_ = means(bags), y, np.unique(y)
        return self

    def decision_function(self, bags):
        distances = np.linalg.norm(means(bags)[:, None] - self.means_, axis=2)
        return -np.transpose([distances[:, self.y_ == c].min(axis=1) for c in self.classes_])

    def novelty_score(self, bags):
        return -self.decision_function(bags).max(axis=1)

    def predict(self, bags):
        nearest = self.classes_[self.decision_function(bags).argmax(axis=1)]
        return np.where(self.novelty_score(bags) > self.radius, "novel", nearest)


class FirstFeature(BaseEstimator):
    """Ranks by the first feature, and takes a prior that it is not told to be 0.5."""

    def __init__(self, prior=None):
        self.prior = prior

    def fit(self, bags, y):
        self.prior_ = 0.5 if self.prior is None else self.prior
        self.threshold_ = np.quantile(means(bags)[y == 0, 0], 1 - self.prior_)
        return self

    def decision_function(self, bags):
        return means(bags)[:, 0] - self.threshold_

    def predict(self, bags):
        return (self.decision_function(bags) > 0).astype(int)


def means(bags):
    return np.array([bag.mean(axis=0) for bag in bags])


def blobs(n_per_class=12, n_classes=3, gap=20.0, seed=0):
    codes = np.repeat(np.arange(n_classes), n_per_class)
    noise = np.random.default_rng(seed).normal(0, 0.5, (len(codes), 2, 2))
    return Bags(noise + gap * codes[:, None, None]), np.array(list("abcdef"))[codes]


def untimed(table):
    return table.select(pl.exclude("^fit_.*$"))


@pytest.fixture(autouse=True)
def forget_what_was_seen():
    SEEN.clear()


def test_cross_validation_of_a_pipeline_matches_scikit_learn():
    bags, y = blobs(gap=0.5)
    pipeline = make_pipeline(FunctionTransformer(means), KNeighborsClassifier(3))
    expected = cross_val_score(
        pipeline, bags, y, cv=StratifiedKFold(3, shuffle=True, random_state=0)
    )
    assert evaluate(pipeline, (bags, y), THREE_FOLDS).splits()["accuracy"].to_list() == list(
        expected
    )


def test_calling_a_bag_novel_is_wrong_under_cross_validation():
    row = evaluate(Nearest(radius=0), blobs(), THREE_FOLDS).summary().row(0, named=True)
    assert (row["accuracy"], row["called_novel"]) == (0, 1)


def test_novel_class_measures_on_planted_classes():
    methods = {"wary": make_pipeline(FunctionTransformer(), Nearest(radius=3)), "bold": Nearest()}
    results = evaluate(methods, {"blobs": blobs()}, NovelClassProtocol(repeats=1))
    rows = {(row["method"], row["novel_class"]): row for row in results.table().to_dicts()}
    measures = ["macro_f1", "novelty_auroc", "novel_recall", "false_novel_rate"]
    assert [rows["wary", "(mean)"][name] for name in measures] == [1, 1, 1, 0]
    # With "a" hidden, its 12 bags all go to "b", whose F1 is then 2 * 6 / (6 + 18).
    assert [rows["bold", "a"][name] for name in measures] == [(0.5 + 1 + 0) / 3, 1, 0, 0]
    assert rows["never rejects", "a"]["macro_f1"] == rows["wary", "a"]["never_rejects_f1"] == 0.5
    counts, names = results.confusion("blobs", "wary")
    assert (names, counts.tolist()) == (
        ["a", "b", "c", "(novel)"],
        np.diag([12] * 3 + [36]).tolist(),
    )


def test_our_open_set_estimators_score_as_they_do_through_predict():
    data, protocol = Dataset("digits", *make_digit_bags(36)), NovelClassProtocol(repeats=1)
    folds = [(split.train, split.test) for split in protocol.splits(data)]
    expected = cross_val_score(
        MIMLNC(), data.bags, data.labels, cv=folds, scoring=open_set_scorer()
    )
    splits = evaluate(MIMLNC(), data, protocol).splits()
    assert splits["macro_f1"].to_list() == pytest.approx(expected, abs=1e-12)
    assert splits["novel_recall"].sum() > 0


def test_pu_measures_with_the_prior_given_and_estimated():
    data = Dataset("blobs", *blobs(400, 2), positive="b")
    method = make_pipeline(FunctionTransformer(), FirstFeature())
    row = evaluate(method, data, PUProtocol(priors=(0.2,), repeats=2)).table().row(0, named=True)
    assert (row["prior"], row["auc"], row["accuracy"], row["f1"]) == ("0.2", 1, 1, 1)
    assert row["prior_error"] == pytest.approx(0.3)
    # Flagging half of the unlabelled bags takes in 3/8 of their negatives.
    assert row["balanced_accuracy_prior_estimated"] == pytest.approx(1 - 3 / 16, abs=0.05)


@pytest.mark.parametrize("tune", [False, True])
def test_near_copies_per_patient_with_random_labels_stay_at_chance(tune):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    bags = rng.normal(size=(60, 2, 5))[patients] + rng.normal(0, 0.01, (180, 2, 5))
    y = rng.permutation(np.repeat(["a", "b"], 30))[patients]
    data = [Dataset("leaky", bags, y), Dataset("grouped", bags, y, groups=patients)]
    leaky, grouped = evaluate(Nearest(), data, CrossValidation(folds=5), tune=tune).scores()[:, 0]
    assert leaky > 0.9
    assert abs(grouped - 0.5) < 0.15


def test_tuning_finds_the_radius_without_seeing_a_test_bag():
    data = Dataset("blobs", *blobs(n_classes=4))
    protocol = NovelClassProtocol(repeats=1)
    splits = evaluate(Nearest(), data, protocol, tune=True).splits()
    assert splits["tuned"].to_list() == ['{"radius": "3.0"}'] * 4
    assert splits["macro_f1"].to_list() == [1] * 4
    fits_per_split = len(SEEN) // 4
    assert fits_per_split == 6 * 3 + 1
    for position, bags in enumerate(SEEN):
        split = protocol.splits(data)[position // fits_per_split]
        assert set(bags.ids.astype(int)) <= set(split.train)


def test_tuning_reaches_into_pipelines_and_keeps_what_the_user_set():
    candidates = tuning_candidates(make_pipeline(FunctionTransformer(), Nearest(unused=1)))
    assert candidates == [{}, {"nearest__radius": 1e-9}, {"nearest__radius": 3.0}]


@pytest.mark.parametrize("cv", [GroupKFold(2), 2, None])
def test_a_search_of_the_users_own_keeps_groups_whole(cv):
    data = Dataset("blobs", *blobs(), groups=np.arange(36) // 2)
    search = GridSearchCV(Nearest(), {"radius": [0, 9]}, cv=cv)
    assert evaluate(search, data, THREE_FOLDS).scores().tolist() == [[1]]
    assert all(set(np.unique_counts(bags.groups).counts) == {2} for bags in SEEN)


@pytest.mark.filterwarnings("ignore:.*nothing was tuned")
@pytest.mark.parametrize("sizes", [(10, 10, 2), (10, 10, 10, 2), (2, 2, 2)])
def test_tuning_survives_classes_too_small_for_inner_folds(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    bags = np.random.default_rng(0).normal(size=(len(y), 2, 4)) + 20 * np.eye(4)[y][:, None]
    tuned, untuned = (
        evaluate("migraph", (bags, y), NovelClassProtocol(repeats=1), tune=tune).scores()
        for tune in (True, False)
    )
    assert tuned == untuned


def test_a_long_fit_is_announced_before_the_wait(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bagwise.classify.quadratic._SLOW_PRODUCTS", 0)
    monkeypatch.setattr("bagwise.embedding.scaling.Moments.of", interrupt)
    with pytest.warns(UserWarning, match="OVRMIL.*take long"), pytest.raises(KeyboardInterrupt):
        evaluate("ovr-mil", blobs(), THREE_FOLDS)


def test_tf_idf_is_fitted_on_the_training_bags_of_each_split(tmp_path):
    names = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"]
    for name in names:
        (tmp_path / f"{name}.txt").write_text(f"{name} common words\n\nmore {name} text\n\n{name}")
    bags = TfidfEncoder().fit_transform({name: tmp_path / f"{name}.txt" for name in names})
    evaluate(Nearest(), (bags, list("aaabbb")), THREE_FOLDS)
    assert len(SEEN) == 3
    for train in SEEN:
        alone = TfidfEncoder().fit_transform({name: tmp_path / f"{name}.txt" for name in train.ids})
        np.testing.assert_allclose(train.instances, alone.instances, atol=1e-6)


def test_a_parameter_grid_gives_a_score_per_combination():
    results = evaluate(Nearest(), blobs(), THREE_FOLDS, grid={"radius": [0, 9], "unused": [1]})
    assert results.grid_scores("data", "Nearest").rows() == [("0", "1", 0.0), ("9", "1", 1.0)]
    with pytest.raises(ValueError, match="no parameter 'C'"):
        evaluate(Nearest(), blobs(), THREE_FOLDS, grid={"C": [1]})


def test_a_method_that_fails_on_one_data_set_is_reported_and_the_rest_go_on():
    bags, y = blobs()
    data = {"narrow": (bags.with_instances(bags.instances[:, :1]), y), "wide": (bags, y)}
    with pytest.warns(UserWarning, match="Nearest failed on narrow: RuntimeError: too narrow"):
        results = evaluate([Nearest(), "citation-knn"], data, THREE_FOLDS)
    assert results.summary().select("accuracy", "status").rows() == [
        (None, "failed: RuntimeError: too narrow"),
        *[(1, "ok")] * 3,
    ]
    assert results.friedman().mean_ranks == {"citation-knn": 1.25, "Nearest": 1.75}
    assert results.compare("Nearest", "citation-knn")["data"].to_list() == ["wide"]


def test_compare_tests_each_data_set_and_then_all():
    data = {str(seed): blobs(gap=1, seed=seed) for seed in range(6)}
    results = evaluate({"bold": Nearest(), "mute": Nearest(radius=0)}, data, THREE_FOLDS)
    overall = results.compare("bold", "mute").row(-1, named=True)
    assert (overall["data"], overall["wins"], overall["pvalue"]) == ("(mean)", 6, 2 / 2**6)
    assert overall["difference"] == pytest.approx(results.scores()[:, 0].mean())


def test_a_warning_is_passed_on_once_and_splits_run_on_one_thread():
    def complain(bags):
        warnings.warn(f"{max(p['num_threads'] for p in threadpool_info())} thread", stacklevel=1)
        return bags

    with threadpool_limits(2), pytest.warns(UserWarning, match="3 of 3 .*: 1 thread") as caught:
        evaluate(make_pipeline(FunctionTransformer(complain), Nearest()), blobs(), THREE_FOLDS)
    assert len(caught) == 1


def test_parallel_jobs_give_the_serial_results():
    serial, parallel = (
        evaluate(CitationKNN(), blobs(gap=0.5), THREE_FOLDS, tune=True, n_jobs=n) for n in (1, 2)
    )
    assert_frame_equal(untimed(serial.splits()), untimed(parallel.splits()), check_exact=True)


def test_an_interrupted_run_resumes_with_the_same_results(tmp_path, monkeypatch):
    def run(**options):
        return evaluate(Nearest(radius=0.5), blobs(gap=1), "novel", **options)

    def fit_until_interrupted(self, bags, y, fit=Nearest.fit):
        if len(SEEN) == 4:
            raise KeyboardInterrupt
        return fit(self, bags, y)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Nearest, "fit", fit_until_interrupted)
        run(checkpoint=tmp_path)
    next(tmp_path.iterdir()).write_text('{"measures": {"macro')
    SEEN.clear()
    resumed = run(checkpoint=tmp_path)
    assert (resumed.n_reused, len(SEEN)) == (3, 3)
    whole = run()
    assert_frame_equal(untimed(resumed.table()), untimed(whole.table()), check_exact=True)
    assert resumed.confusion("data", "Nearest")[1] == whole.confusion("data", "Nearest")[1]


def test_nothing_is_reused_once_anything_that_matters_has_changed(tmp_path):
    bags, y = blobs()
    nudged = bags.instances.copy()
    nudged[-1, -1] += 1e-3

    def scaled(factor):
        step = FunctionTransformer(lambda bags: bags.with_instances(bags.instances * factor))
        return make_pipeline(step, Nearest())

    first = {"methods": scaled(1), "datasets": (bags, y), "protocol": THREE_FOLDS}
    evaluate(**first, checkpoint=tmp_path)
    assert evaluate(**first | {"methods": scaled(1)}, checkpoint=tmp_path).n_reused == 3
    changes = [
        {"methods": scaled(2)},
        {"methods": scaled(1).set_params(nearest__radius=5)},
        {"datasets": (bags.with_instances(nudged), y)},
        {"datasets": (bags, np.char.upper(y))},
        {"datasets": (bags.replace(groups=np.arange(36)), y)},
        {"protocol": CrossValidation(folds=3, random_state=1)},
        {"protocol": CrossValidation(folds=4)},
        {"tune": True},
    ]
    for change in changes:
        assert evaluate(**first | change, checkpoint=tmp_path).n_reused == 0, change


def test_nothing_is_reused_once_the_estimators_code_has_changed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    (tmp_path / "constant.py").write_text(
        "from sklearn.dummy import DummyClassifier\n"
        "from edited import answer\n"
        "class Constant(DummyClassifier):\n"
        "    def predict(self, bags): return [answer()] * len(bags)\n"
    )

    def accuracy_of(answer):
        (tmp_path / "edited.py").write_text(f"def answer(): return {answer!r}")
        method = importlib.import_module("constant").Constant()
        results = evaluate(method, blobs(), THREE_FOLDS, checkpoint=tmp_path / "splits")
        del sys.modules["constant"], sys.modules["edited"]
        return results.scores()[0, 0], results.n_reused

    runs = [accuracy_of(answer) for answer in ("a", "a", "other")]
    assert runs == [(1 / 3, 0), (1 / 3, 3), (0, 0)]
