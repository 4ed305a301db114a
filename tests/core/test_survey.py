"""Wide, long bags: what the reduction keeps, and how often a bag is read."""

import tracemalloc
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

import bagwise
from bagwise import BagClassifier, Bags, OpenSetClassifier, PUClassifier
from bagwise.core.survey import fit_reduction

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

WIDTH = 300
SPREAD = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.5
KINDS = np.random.default_rng(9).standard_normal((8, WIDTH), np.float32) * SPREAD


def slides(n_bags, seed, size=600, n_keys=3):
    """Each bag has its own mix of six kinds. Every second one starts with a few of a seventh."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    kinds = np.array([rng.choice(6, size, p=rng.dirichlet(np.ones(6))) for _ in y])
    kinds[y == 1, :n_keys] = 6
    return KINDS[kinds] + 0.6 * SPREAD * rng.standard_normal((n_bags, size, WIDTH), "f4"), y


def reduction_for(X):
    none = np.zeros(len(X), int)
    reduction = fit_reduction(Bags(X), none, none > 0, np.random.default_rng(0))
    assert reduction.sampler
    return reduction


@pytest.fixture(scope="module")
def reduction():
    return reduction_for(slides(20, 0, n_keys=0)[0])


@pytest.fixture(scope="module")
def open_set():
    return OpenSetClassifier().fit(*slides(44, 0))


def test_distances_survive_the_projection_even_where_training_data_never_varied(reduction):
    points = slides(1, 1)[0][0, :40]
    points[20:, -50:] += 0.5
    before = pdist(reduction.projection.scaler.transform_instances(points))
    ratios = pdist(reduction.projection.transform(points)[0]) / before
    assert ratios.mean() == pytest.approx(1, abs=0.12)
    assert 0.7 < ratios.min() < ratios.max() < 1.3


def test_a_sample_keeps_unseen_keys_the_mean_and_the_shares(reduction):
    bags = Bags(slides(4, 1, size=5000)[0][1::2])
    reduced = reduction.reduce(bags)
    sample, whole = reduced.sample, reduced.whole
    assert sample.bags.sizes.tolist() == [256, 256]
    np.testing.assert_allclose(sample.means(np.ones(512)), 1)
    np.testing.assert_allclose(sample.means(sample.bags.instances), np.mean(whole, 1), atol=1e-5)
    for kept, every in zip(sample.bags, whole, strict=True):
        assert np.linalg.norm(kept - every[:3, None], axis=2).min(axis=1).max() < 0.1
    # A share that no mean fixes: of the instances above a bag's median on the first axis.
    above = sample.bags.instances[:, 0] > np.repeat(np.median(whole, axis=1)[:, 0], 256)
    np.testing.assert_allclose(sample.means(above.astype(float)), 0.5, atol=0.06)


def test_sampling_narrow_bags_takes_memory_in_proportion_to_them():
    X = np.random.default_rng(0).normal(size=(4, 50_000, 4)).astype(np.float32)
    reduce = reduction_for(X).reduce
    tracemalloc.start()
    reduce(Bags(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes


def test_a_sample_does_not_depend_on_the_order_or_on_other_bags():
    X = np.random.default_rng(0).poisson(1, (12, 3000, 5)).astype(np.float32)
    reduce = reduction_for(X).reduce
    alone, among = reduce(Bags([X[3, ::-1]])).sample, reduce(Bags(X)).sample[3:4]
    np.testing.assert_allclose(alone.bags.instances, among.bags.instances, atol=1e-5)
    np.testing.assert_allclose(alone.weights, among.weights)


@pytest.mark.parametrize("kind", [BagClassifier, PUClassifier, bagwise.BagRegressor])
def test_a_fit_reads_a_bag_twice_and_a_prediction_once_and_rare_keys_decide(kind):
    reads = Counter()

    def lazy(X):
        def read(position):
            reads[position] += 1
            return X[position]

        reads.clear()
        return Bags.from_loaders([partial(read, n) for n in range(len(X))], [600] * len(X), WIDTH)

    (X, y), (test, truth) = slides(30, 0), slides(12, 1)
    model = kind().fit(lazy(X), y)
    assert max(reads.values()) <= 3
    details = model.details(lazy(test))
    assert list(reads.values()) == [1] * 12
    scores = details["probabilities"][:, 1] if "probabilities" in details else details["prediction"]
    assert roc_auc_score(truth, scores) > 0.95
    evidence = model.instance_scores(test[truth == 1], 1 if kind is BagClassifier else None)
    assert np.shape(evidence) == (6, 600)
    assert np.mean(np.argmax(evidence, axis=1) < 3) > 0.8


def test_novelty_sees_what_the_axes_leave_out_and_a_shift_can_be_removed(open_set):
    test = slides(20, 1)[0]
    projection = open_set.stack_.reduction.projection
    axes = projection.matrix[:, : projection.n_axes]
    move = np.random.default_rng(0).normal(size=WIDTH)
    move -= axes @ (axes.T @ move)
    moved = test + 0.8 * move / np.linalg.norm(move) * projection.scaler.scale
    assert open_set.is_novel(test).mean() <= 0.25
    assert open_set.is_novel(moved).mean() >= 0.9
    assert open_set.is_novel(bagwise.remove_shift(open_set, moved)).mean() <= 0.3


def test_a_reduced_model_is_saved_and_learns_a_class_that_it_never_saw(open_set, tmp_path):
    bagwise.save_model(open_set, tmp_path / "model")
    new = slides(20, 2, n_keys=0)[0]
    new[:, :30] += KINDS[7]
    model = bagwise.load_model(tmp_path / "model")
    np.testing.assert_array_equal(model.novelty_score(new), open_set.novelty_score(new))
    assert model.retained_.bags is None
    assert model.partial_fit(new[:10], [2] * 10).nearest_class(new[10:]).tolist() == [2] * 10


@pytest.mark.parametrize("kind", [BagClassifier, OpenSetClassifier])
def test_a_slight_shift_of_every_instance_survives_in_any_units(kind):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.standard_normal((60, 500, WIDTH), "f4")
    X[y == 1, :, 7] += 0.6
    X = X * np.geomspace(1e-3, 1e3, WIDTH, dtype="f4") + 5
    assert np.mean(kind().fit(X[:40], y[:40]).class_scores(X[40:]).argmax(axis=1) == y[40:]) >= 0.9


def test_on_a_device_a_block_is_sent_once_and_only_reduced_rows_return(reduction, monkeypatch):
    torch = pytest.importorskip("torch")
    from bagwise._runtime.devices import computing_on

    bags = Bags(slides(2, 1, size=4000)[0])
    expected, sent, returned = reduction.reduce(bags).sample, [], []
    tensor, cpu = torch.tensor, torch.Tensor.cpu
    monkeypatch.setattr(torch, "tensor", lambda a, **k: sent.append(a.nbytes) or tensor(a, **k))
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: returned.append(t.nbytes) or cpu(t))
    with computing_on("cpu"):
        found = reduction.reduce(bags).sample
    assert 1 <= sum(sent) / bags.instances.nbytes < 1.05
    assert sum(returned) < 0.1 * bags.instances.nbytes
    means = [each.means(each.bags.instances) for each in (found, expected)]
    np.testing.assert_allclose(*means, atol=1e-5)
