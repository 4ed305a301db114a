"""Files written by earlier releases still open, and predict what they did."""

import json
from pathlib import Path

import numpy as np
import pytest

import bagwise
from bagwise.registry import METHODS

SAVED = Path(__file__).parent / "saved"
MODELS = sorted(path.stem for path in SAVED.glob("*.bagwise"))


def test_every_method_has_a_saved_model():
    assert set(METHODS) <= set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_what_it_did(name):
    model = bagwise.load_model(SAVED / f"{name}.bagwise")
    record = json.loads((SAVED / f"{name}.json").read_text())
    bags = record["bags"] if model.encoder_ is None else model.encoder_.transform(record["bags"])
    assert model.predict(bags).tolist() == record["expected"].pop("predict")
    for output, expected in record["expected"].items():
        np.testing.assert_allclose(getattr(model, output)(bags), expected, rtol=1e-3, atol=1e-3)
    assert model.get_params()  # raises if a parameter added since then has no migration


@pytest.mark.parametrize("name", ["open-set", "open-set-landmarks", "mien"])
def test_a_saved_model_still_learns_a_new_class(name):
    model = bagwise.load_model(SAVED / f"{name}.bagwise")
    bags = np.random.default_rng(0).normal(-6, size=(12, 3, 3))
    assert model.partial_fit(bags[:8], ["d"] * 8).nearest_class(bags[8:]).tolist() == ["d"] * 4


def test_a_saved_bag_file_opens_whole():
    bags, y = bagwise.read_bags(SAVED / "bags.npz")
    assert [bag.tolist() for bag in bags] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert (bags.ids.tolist(), bags.groups.tolist()) == (["001", "a.b"], ["p", "q"])
    assert (bags.feature_names, y.tolist()) == (("u", "v"), ["cat", ""])
    assert bags.origins["x"].tolist() == [0, 256, 0]
