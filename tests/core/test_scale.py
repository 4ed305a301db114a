"""Devices, threads, sparse bags, samples and refusals in the default estimators."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import bagwise
from bagwise import BagClassifier, Bags, OpenSetClassifier
from bagwise._runtime.messages import BagwiseWarning
from bagwise.core import cost
from bagwise.embedding import folding

pytestmark = pytest.mark.filterwarnings("ignore::bagwise._runtime.messages.BagwiseWarning")


def planted(n_bags, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    bags = [rng.normal(size=(rng.integers(3, 9), 6)).astype(np.float32) for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[:2, label] += 3
    return bags, y


def counts(n_bags, seed):
    """Bags of 30 x 60,000, in which a few rows of class 1 have five markers."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    bags = []
    for label in y:
        columns = rng.integers(60_000, size=(30, 8))
        columns[: 6 * label, :5] = np.arange(5)
        cells = np.repeat(np.arange(30), 8), columns.ravel()
        bags.append(sparse.csr_matrix((np.ones(240, np.float32), cells), (30, 60_000)))
    return bags, y


@pytest.mark.parametrize(
    "model",
    [BagClassifier(), OpenSetClassifier(landmarks=32), bagwise.PUClassifier(n_landmarks=64)],
    ids=repr,
)
def test_a_torch_device_and_more_threads_give_the_same_answers(model, monkeypatch):
    torch = pytest.importorskip("torch")
    (bags, y), (test, _) = planted(40), planted(10, 1)
    with threadpool_limits(1):
        expected = model.set_params(device=None).fit(bags, y).predict_proba(test)
    monkeypatch.setattr("bagwise.core.cost._VALUES_WORTH_THREADS", 0)
    monkeypatch.setattr("bagwise._runtime.threads.cpu_count", lambda: 3)
    with threadpool_limits(3):
        np.testing.assert_array_equal(model.fit(bags, y).predict_proba(test), expected)
        model.set_params(device="cpu").fit(bags, y)
    products, matmul = [], torch.matmul
    monkeypatch.setattr(torch, "matmul", lambda *a, **k: products.append(1) or matmul(*a, **k))
    np.testing.assert_allclose(model.predict_proba(test), expected, atol=5e-3)
    assert products


def test_a_full_or_missing_device_is_one_message(monkeypatch):
    torch = pytest.importorskip("torch")
    bags, y = planted(12)
    with pytest.raises(ValueError, match="device='cuda:99' cannot be used"):
        BagClassifier(device="cuda:99").fit(bags, y)
    model = BagClassifier().fit(bags, y).set_params(device="cuda:99")
    with pytest.warns(BagwiseWarning, match="so the CPU is"):
        assert model.score(bags, y) == 1

    def fail(*_, **__):
        raise torch.OutOfMemoryError("Tried to allocate 20.00 MiB")

    monkeypatch.setattr(torch, "matmul", fail)
    with pytest.raises(MemoryError, match="'cpu' ran out of memory"):
        BagClassifier(device="cpu").fit(bags, y)


def test_wide_sparse_bags_stay_sparse_through_a_fit_a_file_and_an_update(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "WIDTH", 64)
    (bags, y), (test, truth) = counts(40, 0), counts(10, 1)
    tracemalloc.start()
    model = OpenSetClassifier().fit(bags, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 1200 * 60_000 / 4
    bagwise.save_model(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3e6
    model = bagwise.load_model(tmp_path / "model").partial_fit(*counts(4, 2)).revise(forget=["0"])
    assert model.nearest_class(test).tolist() == truth.tolist()
    dense = [bag.toarray() for bag in test[:2]]
    np.testing.assert_allclose(model.class_scores(dense), model.class_scores(test)[:2], atol=1e-4)
    assert [len(each) for each in model.instance_scores(test[:2])] == [30, 30]


def test_sparse_bags_behave_as_dense_ones():
    given, _ = counts(12, 0)
    bags = Bags(given)
    joined = Bags.concatenate([bags[:0:-1], bags[:1]]).take_features([4, 0, 9])
    assert joined.sparse.nnz
    expected = sparse.vstack(given[::-1])[:, [4, 0, 9]].toarray()
    np.testing.assert_array_equal(joined.instances, expected)
    np.testing.assert_array_equal(joined[1], expected[30:60])
    given[2].data[given[2].indptr[7]] = np.nan
    column = given[2].indices[given[2].indptr[7]]
    with pytest.raises(ValueError, match=f"Bag '2' has NaN .* instance 7, column {column}"):
        Bags(given)


@pytest.mark.parametrize("width", [100, 100_000])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_damaged_sparse_bag_is_refused_before_it_is_converted(width, layout):
    matrix = sparse.eye_array(900, width, format=layout)
    matrix.indices[3] = 10**9
    with pytest.raises(ValueError, match="Bag 0 has a damaged sparse matrix"):
        Bags([matrix])


def test_a_sparse_anndata_file_is_read_within_a_small_limit(tmp_path, monkeypatch):
    anndata = pytest.importorskip("anndata")
    matrix = sparse.vstack(counts(12, 0)[0], "csc")
    obs = {"bag": np.arange(360) % 12, "label": np.arange(360) % 2}
    anndata.AnnData(matrix, obs).write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.03")
    bags, _ = bagwise.read_bags(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(bags[1], matrix[1::12].toarray())


@pytest.mark.parametrize(
    "model", [OpenSetClassifier(), OpenSetClassifier(landmarks=32), bagwise.MIENMetric()], ids=repr
)
def test_no_model_file_names_a_group(model, tmp_path):
    bags, y = planted(40)
    model.fit(bags[:30], y[:30], groups=[f"patient{at // 2}" for at in range(30)])
    model.partial_fit(bags[30:], y[30:], groups=["patient0"] * 10)
    bagwise.save_model(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"patient" not in content.replace(b"\0", b"")
    if isinstance(model, OpenSetClassifier):
        assert model.retained_.identities.families().max() == 14
        assert ("every training" in model.describe_retained()) == (model.landmarks == "auto")


@pytest.mark.parametrize("spread", [1, 0.02])
def test_a_model_with_rounded_summaries_is_small_and_as_good(spread, tmp_path, monkeypatch):
    """With little spread, all bags are nearly alike, and their gaps are easily lost."""
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    bags = spread * rng.normal(size=(900, 6, 12)) + rng.normal(size=(6, 12))
    bags[np.arange(900), :, y] += spread
    first, added, test = np.flatnonzero(y[:600] < 2), np.flatnonzero(y[:600] == 2), slice(600, None)
    results = []
    for most_bytes in (1e9, 2e5):
        monkeypatch.setattr("bagwise.embedding.landmark_space._VECTOR_BYTES", most_bytes)
        model = OpenSetClassifier(landmarks=96).fit(bags[first], y[first])
        bagwise.save_model(model.partial_fit(bags[added], y[added]), tmp_path / "model")
        loaded = bagwise.load_model(tmp_path / "model")
        block = model.stack_.reduction.reduce(Bags(bags[test]))
        scores = loaded.ridge_.scores(block)
        np.testing.assert_array_equal(scores, model.ridge_.scores(block))
        results.append(((tmp_path / "model").stat().st_size, np.mean(scores.argmax(1) == y[test])))
    (size, accuracy), (rounded_size, rounded_accuracy) = results
    assert rounded_size < size - 1e5
    assert rounded_accuracy > max(accuracy - 0.03, 0.8)


def test_a_sample_of_many_bags_keeps_the_rare_class_and_the_proportions(monkeypatch):
    monkeypatch.setattr(cost, "MOST_BAGS", 30)
    codes = (np.arange(100) < 6).astype(int)
    with pytest.warns(BagwiseWarning, match="sample of 30 of the 100"):
        rows, weights = cost.affordable_sample(codes, np.ones(100), 0)
    kept = codes[rows]
    assert np.bincount(kept).tolist() == [24, 6]
    np.testing.assert_allclose(np.bincount(kept, weights), [94, 6])


@pytest.mark.parametrize("landmarks", [False, 256])
def test_a_fit_is_refused_if_its_real_peak_passes_the_limit(landmarks, monkeypatch):
    bags = np.random.default_rng(0).normal(size=(40, 30, 2000)).astype(np.float32)
    model, y = BagClassifier(landmarks=landmarks), np.arange(40) % 2
    tracemalloc.start()
    with threadpool_limits(1):
        model.fit(bags, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setenv("BAGWISE_MEMORY_GB", str(0.9 * peak / 1e9))
    with pytest.raises(ValueError, match="Learning from 40 bags"):
        model.fit(bags, y)


@pytest.mark.parametrize("model", [bagwise.PUClassifier(), bagwise.BagRegressor()], ids=repr)
def test_the_memory_asked_for_grows_no_faster_than_the_bags(model, monkeypatch):
    def refuse(n_bytes, *_):
        raise MemoryError(n_bytes)

    monkeypatch.setattr(cost, "check_memory", refuse)
    asked = []
    for n_bags in (3000, 30_000):
        bags = Bags.from_matrix(np.random.default_rng(0).random((n_bags, 2)), np.arange(n_bags + 1))
        with pytest.raises(MemoryError) as refusal:
            model.fit(bags, np.arange(n_bags) % 2)
        asked += refusal.value.args
    assert asked[1] < 10 * asked[0]


def test_rounding_the_weights_of_many_classes_barely_moves_the_scores(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(200) % 40
    bags, test = rng.normal(size=(2, 200, 2, 8)) + rng.normal(size=(40, 1, 8))[y]
    rounded = BagClassifier(landmarks=32).fit(bags, y)
    monkeypatch.setattr("bagwise.core.training._MANY_OUTPUTS", 41)
    gaps = rounded.class_scores(test) - BagClassifier(landmarks=32).fit(bags, y).class_scores(test)
    assert 0 < np.abs(gaps).max() < 0.03
