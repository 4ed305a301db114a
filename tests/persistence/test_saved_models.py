"""Files written by earlier releases still open, and predict what they did."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import bagwise
from bagwise.catalogue import METHODS
from bagwise.persistence.model_file import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
MODELS = sorted(p.relative_to(SAVED).with_suffix("").as_posix() for p in SAVED.rglob("*.bagwise"))


def test_every_method_has_a_saved_model():
    assert {f"{FORMAT_VERSION}/{name}" for name in METHODS} <= set(MODELS)


def assert_answers_as_recorded(name):
    model = bagwise.load_model(SAVED / f"{name}.bagwise")
    record = json.loads((SAVED / f"{name}.json").read_text())
    bags = record.get("features", record["bags"])
    if isinstance(bags[0], str):
        bags = model.encoder_.transform(bags)
    if record.get("covariates"):
        bags = bagwise.Bags(bags, covariates=record["covariates"])
    for output, expected in record["expected"].items():
        found = np.asarray(getattr(model, output)(bags))
        if found.dtype.kind != "f":
            assert found.tolist() == expected
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    return model


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_what_it_did_and_can_be_saved_again(name, tmp_path):
    model = assert_answers_as_recorded(name)
    bagwise.save_model(model, tmp_path / "again")
    assert repr(bagwise.load_model(tmp_path / "again")) == repr(model)


def test_no_constant_in_the_code_decides_what_a_saved_model_says(monkeypatch):
    for name in MODELS:
        bagwise.load_model(SAVED / f"{name}.bagwise")
    packages = ("classify", "core", "embedding", "novelty", "pu", "regress", "solvers")
    modules = [
        m for n, m in sys.modules.items() if n.startswith(tuple(f"bagwise.{p}" for p in packages))
    ]
    for module, (key, value) in ((m, item) for m in modules for item in list(vars(m).items())):
        numbers = value if isinstance(value, tuple) else (value,)
        if key.isupper() and key != "NOVEL" and all(type(n) in (int, float) for n in numbers):
            changed = tuple(2 * n if type(n) is int else 0.7 * n for n in numbers)
            monkeypatch.setattr(module, key, changed if isinstance(value, tuple) else changed[0])
    for name in MODELS:
        assert_answers_as_recorded(name)


@pytest.mark.parametrize(
    "name",
    ["sbn", "triads", *(pytest.param(n, marks=pytest.mark.slow) for n in ("image", "text", "esm"))],
)
def test_a_saved_encoder_gives_the_features_that_it_did(name):
    pytest.importorskip({"sbn": "PIL", "triads": "Bio"}.get(name, "sentence_transformers"))
    record = json.loads((SAVED / f"open-set-{name}.json").read_text())
    inputs = [
        np.array(each, np.uint8) if isinstance(each, list) else each for each in record["bags"]
    ]
    model, (stored, _) = (
        bagwise.load_model(SAVED / f"open-set-{name}.bagwise"),
        bagwise.read_bags(SAVED / f"open-set-{name}.npz"),
    )
    for encoder in (model.encoder_, stored.encoder):
        bags = encoder.transform(inputs)
        np.testing.assert_allclose(bags.instances, np.vstack(record["features"]), atol=2e-3)
        assert bags.feature_names == stored.feature_names == tuple(model.feature_names_in_)


@pytest.mark.parametrize("folder", [SAVED, *(SAVED / n for n in "234")], ids="1234")
@pytest.mark.parametrize("name", ["open-set", "open-set-landmarks", "open-set-summarised", "mien"])
@pytest.mark.filterwarnings("ignore:A false-novel rate of 0.1 needs")
def test_a_saved_model_still_learns_a_new_class(folder, name):
    model = bagwise.load_model(folder / f"{name}.bagwise")
    bags = np.random.default_rng(0).normal(-6, size=(12, 3, 3))
    assert model.partial_fit(bags[:8], ["d"] * 8).nearest_class(bags[8:]).tolist() == ["d"] * 4


@pytest.mark.parametrize("name", ["open-set", "open-set-grouped", "open-set-summarised", "mien"])
@pytest.mark.filterwarnings("ignore:A false-novel rate of 0.1 needs")
def test_a_saved_model_still_knows_its_training_bags(name):
    instances = np.random.default_rng(0).normal(size=(24, 3, 3)).round(2)[2::3]
    instances[:, 0, 2] += 6
    model = bagwise.load_model(SAVED / f"{name}.bagwise").partial_fit(instances, ["d"] * 8)
    assert model.classes_.tolist() == ["a", "b", "d"]


def test_a_saved_bag_file_opens_whole():
    bags, y = bagwise.read_bags(SAVED / "bags.npz")
    assert [bag.tolist() for bag in bags] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert (bags.ids.tolist(), bags.groups.tolist()) == (["001", "a.b"], ["p", "q"])
    assert (bags.feature_names, y.tolist()) == (("u", "v"), ["cat", ""])
    assert bags.origins["x"].tolist() == [0, 256, 0]
