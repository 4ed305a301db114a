import numpy as np
import pytest

from bagwise.evaluation import (
    CrossValidation,
    Dataset,
    MILBLEProtocol,
    NovelClassProtocol,
    PUProtocol,
)


def dataset(sizes, **options):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    bags = np.random.default_rng(0).uniform(1, 2, (len(labels), 4, 3))
    bags[:, :, 0] = 0
    return Dataset("toy", bags, labels, **options)


def test_each_class_is_hidden_in_turn_and_half_of_the_others_train():
    data = dataset([10, 7, 4])
    splits = NovelClassProtocol().splits(data)
    assert [(split.seed, split.case) for split in splits] == [(s, c) for s in (0, 1) for c in "012"]
    for split in splits:
        expected = [5, 3, 2]
        expected[int(split.case)] = 0
        assert np.bincount(data.labels[split.train], minlength=3).tolist() == expected
        assert sorted([*split.train, *split.test]) == list(range(21))
    assert splits[0].train.tolist() != splits[3].train.tolist()


def test_cross_validation_tests_each_bag_once_a_repeat():
    splits = CrossValidation(repeats=2).splits(dataset([30, 20]))
    tested = np.concatenate([split.test for split in splits])
    assert np.bincount(tested).tolist() == [2] * 50
    assert all(np.sum(split.test < 30) == 3 for split in splits)


@pytest.mark.parametrize(("sizes", "groups"), [([4, 3], None), ([12, 12], np.arange(24) % 4)])
def test_small_data_gets_as_many_folds_as_it_can_fill(sizes, groups):
    with pytest.warns(UserWarning, match="4 folds, not 10"):
        assert len(CrossValidation().splits(dataset(sizes, groups=groups))) == 4


@pytest.mark.parametrize(
    ("sizes", "prior", "labelled", "unlabelled", "test"),
    [
        ([900, 900], 0.2, 20, (144, 36), (100, 100)),
        ([100, 100], 0.2, 20, (74, 19), (26, 61)),
        ([100, 100], 0.8, 20, (14, 54), (86, 26)),
        ([45, 47], 0.6, 15, (14, 21), (31, 11)),
    ],
)
def test_pu_sizes_worked_out_by_hand(sizes, prior, labelled, unlabelled, test):
    data = dataset(sizes)
    (split,) = PUProtocol(priors=(prior,), repeats=1).splits(data)
    assert data.labels[split.train[: split.n_labelled]].tolist() == [1] * labelled
    assert tuple(np.bincount(data.labels[split.train[split.n_labelled :]])) == unlabelled
    assert tuple(np.bincount(data.labels[split.test])) == test
    assert len({*split.train, *split.test}) == len(split.train) + len(split.test)


@pytest.mark.parametrize("noise", ["relative", "absolute"])
def test_the_milble_protocol_copies_with_noise_and_counts_the_twins(noise):
    data = dataset([45, 47])
    protocol = MILBLEProtocol(priors=(0.4,), repeats=1, noise=noise)
    (split,) = protocol.splits(data)
    fold = protocol.fold(data, split)
    assert (fold.targets.sum(), len(fold.train), fold.train_labels.sum()) == (20, 200, 20 + 72)
    assert np.bincount(fold.test_labels).tolist() == [100, 100]

    originals = data.bags.instances.reshape(92, -1)
    train, test = (bags.instances.reshape(200, -1) for bags in (fold.train, fold.test))
    errors = (test - originals[split.test % 92]).reshape(200, 4, 3)
    assert not errors[split.test < 92].any()
    spread = errors[split.test >= 92].std(axis=(0, 1))
    expected = [0.1] * 3 if noise == "absolute" else [0, 0.018, 0.018]
    assert spread == pytest.approx(expected, rel=0.15)
    if noise == "relative":
        nearest = np.abs(test[:, None] - train).max(axis=2).min(axis=1)
        assert fold.facts["has_twin"].tolist() == (nearest < 0.15).tolist()


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("protocol", [NovelClassProtocol(), PUProtocol(), CrossValidation()])
def test_no_group_is_on_both_sides_of_any_split(protocol, mixed):
    groups = np.arange(240) % 80 if mixed else np.arange(240) // 4
    data = dataset([80, 80, 80], groups=groups, positive=1)
    for split in protocol.splits(data):
        assert len(split.train) > 30 < 2 * len(split.test)
        assert not set(groups[split.train]) & set(groups[split.test])
        fold = protocol.fold(data, split)
        for train, test in protocol.inner_folds(fold.targets, fold.train.groups, 0):
            assert not set(fold.train.groups[train]) & set(fold.train.groups[test])


@pytest.mark.parametrize(
    ("protocol", "sizes", "options", "message"),
    [
        (NovelClassProtocol(), [9, 9, 1], {}, "class 2 has one bag"),
        (CrossValidation(), [1, 1], {}, "no class has two bags"),
        (CrossValidation(), [12, 12], {"groups": np.zeros(24)}, "of one group"),
        (PUProtocol(), [30, 4], {}, "4 positive and 30 negative bags are too few"),
        (PUProtocol(), [30, 30, 30], {}, "`positive`"),
        (PUProtocol(), [30, 30], {"positive": "x"}, "no bag has the positive label 'x'"),
        (PUProtocol(priors=(1.0,)), [30, 30], {}, "between 0 and 1"),
        (MILBLEProtocol(), [30, 30], {"groups": np.arange(60)}, "cannot keep groups apart"),
    ],
)
def test_data_that_a_protocol_cannot_split_is_named(protocol, sizes, options, message):
    with pytest.raises(ValueError, match=f"toy: .*{message}"):
        protocol.splits(dataset(sizes, **options))


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([-1.0, 1.0], None), ([False, True], None), (["0", "1"], 1.0), (["cat", "dog"], "Dog")],
)
def test_the_positive_class_is_found_however_it_is_spelled(labels, positive):
    data = Dataset("toy", np.ones((2, 1, 1)), labels, positive=positive)
    assert data.is_positive.tolist() == [False, True]


def test_bags_without_a_label_are_left_out_and_counted():
    with pytest.warns(UserWarning, match="2 bags with no label"):
        data = Dataset("toy", np.ones((5, 1, 1)), ["a", "", "b", None, "b"])
    assert (data.bags.ids.tolist(), data.labels.tolist()) == (["0", "2", "4"], ["a", "b", "b"])
