"""Sets of classes with a promised coverage, and the note on a batch unlike the training data."""

import warnings

import numpy as np
import pytest

import bagwise
from bagwise import BagClassifier, Bags, BagwiseWarning, OpenSetClassifier


def draw(counts, seed, per_group=1):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    groups = np.arange(len(y)) // per_group
    centres = 0.9 * np.eye(3, 5)[y] + 0.3 * rng.normal(size=(len(y), 5))[groups]
    return Bags(rng.normal(size=(len(y), 5, 5)) + centres[:, None], groups=groups), y


@pytest.mark.parametrize(("kind", "per_group"), [(BagClassifier, 1), (OpenSetClassifier, 3)])
def test_sets_cover_every_class_even_a_rare_one(kind, per_group):
    test, truth = draw([150] * 3, 99)
    models = [kind().fit(*draw([90, 60, 36], seed, per_group)) for seed in range(5)]
    sets = np.array([model.predict_set(test, 0.85) for model in models])
    covered = sets[:, np.arange(len(truth)), truth].mean(axis=0)
    assert (np.bincount(truth, covered) / 150 > 0.8).all()
    assert sets.sum(axis=2).mean() < 1.9


def test_too_few_bags_for_a_coverage_are_told_with_the_number_needed():
    model = BagClassifier().fit(*draw([40, 12], 0))
    with pytest.warns(BagwiseWarning, match="0.95 needs 19 training bags of 1, and there are 12"):
        assert model.predict_set(draw([5, 5], 1)[0], 0.95)[:, 1].all()
    with pytest.raises(ValueError, match="coverage"):
        model.predict_set(draw([5, 5], 1)[0], 90)


@pytest.mark.parametrize(
    "model",
    [BagClassifier(), bagwise.MiGraph(), bagwise.PUClassifier(), bagwise.BagRegressor()],
    ids=repr,
)
def test_any_model_says_when_a_batch_is_unlike_its_training_bags(model):
    def counts(n_bags, depth, seed):
        rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
        return rng.poisson(depth * (10 + 4 * y[:, None, None] * np.eye(6)[0]), (n_bags, 8, 6)), y

    model.fit(*counts(30, 1, 0))
    with pytest.warns(BagwiseWarning, match="12 of these 12 bags are unlike the training bags"):
        model.predict(counts(12, 2, 1)[0])
    with warnings.catch_warnings(action="error"):
        for seed in range(2, 12):
            model.predict(counts(12, 1, seed)[0][seed % 2 :: 2])
