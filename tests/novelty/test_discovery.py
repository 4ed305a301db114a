import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bagwise import Bags, BagwiseWarning, OpenSetClassifier, discover_classes
from bagwise.novelty import discovery
from bagwise.tasks import TASKS

KNOWN = [40, 40, 40]


def planted(counts, seed):
    """`counts[c]` bags of class c, each of three keys followed by three background instances."""
    y = np.repeat(np.arange(len(counts)), counts)
    instances = np.random.default_rng(seed).normal(size=(len(y), 6, 10))
    instances[np.arange(len(y)), :3, y] += 7
    return Bags(instances), y


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier(false_novel_rate=0.1).fit(*planted(KNOWN, 0))


@pytest.mark.parametrize(
    "counts",
    [[*KNOWN, 50], [*KNOWN, 60, 30, 12], [0, 0, 0, 150], [0, 0, 0, 12, 10], [3, 3, 3, 8]],
    ids=["one", "three unequal", "nothing known", "two small", "tiny batch"],
)
def test_hidden_classes_come_back_largest_first(model, counts):
    bags, y = planted(counts, 1)
    found = discover_classes(model, bags)
    assert len(found.groups) == len(counts) - 3
    assert np.mean(found.labels == np.maximum(y - 3, -1)) > 0.94
    assert (found.adapted.transduction_[found.labels >= 0] == model.novel_label_).all()
    for label, group in enumerate(found.groups):
        assert group.size == np.sum(found.labels == label)
        assert sorted(group.members) == np.flatnonzero(found.labels == label).tolist()
        assert (y[group.typical_bags] == label + 3).all()
        np.testing.assert_array_equal(group.key_instances[:, 0], group.typical_bags)
        assert (group.key_instances[:, 1] < 3).all()


def test_known_classes_give_no_group(model):
    runs = [discover_classes(model, planted(KNOWN, seed)[0]) for seed in range(1, 11)]
    assert all(run.assessment.n_novel for run in runs)
    assert sum(not run.groups and (run.labels == -1).all() for run in runs) >= 9


def test_bags_beyond_the_clustered_sample_join_their_class(model, monkeypatch):
    monkeypatch.setattr(discovery, "_MOST_CLUSTERED", 60)
    bags, y = planted([*KNOWN, 150, 100], 1)
    lazy = Bags.from_loaders([bag.copy for bag in bags], bags.sizes, 10)
    assert adjusted_rand_score(y[y > 2], discover_classes(model, lazy).labels[y > 2]) > 0.95


def test_patients_of_one_class_are_not_classes(model):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(8), 12)
    originals = np.array(list(planted([0, 0, 0, 8], 1)[0]))
    bags = Bags(originals[patients] + 0.05 * rng.normal(size=(96, 6, 10)))
    assert len(discover_classes(model, bags).groups) > 4
    assert len(discover_classes(model, bags.replace(groups=patients)).groups) == 1


def test_copies_of_one_far_bag_form_no_group(model):
    found = discover_classes(model, [np.full((2, 10), 50.0)] * 8)
    assert found.assessment.n_novel == 8
    assert not found.groups


def test_the_number_of_groups_can_be_set(model):
    bags, _ = planted([*KNOWN, 50], 1)
    found = discover_classes(model, bags, n_groups=3)
    assert len(found.groups) == 3
    is_novel = found.adapted.transduction_ == model.novel_label_
    np.testing.assert_array_equal(found.labels >= 0, is_novel)
    with pytest.warns(BagwiseWarning, match="A batch needs 5 new bags"):
        assert discover_classes(model, bags[-1:], n_groups=1).labels.tolist() == [0]
    for wrong in 0, 1.5, 1000:
        with pytest.raises(ValueError, match="n_groups"):
            discover_classes(model, bags, n_groups=wrong)


@pytest.mark.parametrize("method", ["mien", "lof"])
def test_other_open_set_models(method):
    other = TASKS["novel"].make(method).fit(*planted(KNOWN, 0))
    bags, y = planted([*KNOWN, 50, 30], 1)
    found = discover_classes(other, bags)
    grouped = found.labels >= 0
    assert len(found.groups) == 2
    assert adjusted_rand_score(y[grouped], found.labels[grouped]) > 0.85


def test_three_hidden_classes_of_photographs(shared_data):
    with np.load(shared_data / "bags" / "corel_resnet.npz") as file:
        bags, y = Bags.from_matrix(file["X"], file["offsets"]), file["y"]
    is_hidden = np.isin(y, np.unique(y)[:3])
    trains = ~is_hidden & (np.arange(len(y)) % 2 == 0)
    found = discover_classes(OpenSetClassifier().fit(bags[trains], y[trains]), bags[~trains])
    labels = found.labels[is_hidden[~trains]]
    assert len(found.groups) == 3
    assert adjusted_rand_score(y[is_hidden][labels >= 0], labels[labels >= 0]) > 0.8
    assert np.mean(labels >= 0) > 0.8


def test_rare_but_blatant_classes_are_grouped(model):
    bags, y = planted([700, 700, 700, 25, 12], 1)
    found = discover_classes(model, bags)
    assert not found.assessment.found
    assert len(found.groups) == 2
    assert np.sum(found.labels != np.maximum(y - 3, -1)) <= 3
