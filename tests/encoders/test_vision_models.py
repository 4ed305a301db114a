"""Tiny random models of each family, against their processor and network called directly."""

import json
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import bagwise
from bagwise._runtime.messages import BagwiseWarning
from bagwise.encoders import ImageEncoder
from bagwise.encoders.vision_models import PLAIN_TYPES

pytestmark = pytest.mark.slow

SAVED = Path(__file__).parents[1] / "persistence" / "saved"
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}

_LAYER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION = _LAYER | {"intermediate_size": 8, "image_size": 32, "patch_size": 8}
_TWO_TOWERS = {"vision_config": _VISION, "text_config": _LAYER | {"intermediate_size": 8}}
_STAGES = {"hidden_sizes": [4, 8], "depths": [1, 1]}
_WINDOWS = {"embed_dim": 4, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}
SHAPES = {
    **dict.fromkeys(["clip", "siglip"], _TWO_TOWERS),
    **dict.fromkeys(["convnext", "convnextv2"], _STAGES | {"num_stages": 2}),
    **dict.fromkeys(["regnet", "resnet"], _STAGES | {"groups_width": 2}),
    **dict.fromkeys(["swin", "swinv2"], _WINDOWS | {"image_size": 32}),
    "mobilevit": {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7},
}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def save(transformers, tmp_path):
    def save(family, processor="ViTImageProcessor", **settings):
        config = transformers.AutoConfig.for_model(family, **SHAPES.get(family, _VISION))
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "model")
        stated = {"image_processor_type": processor, "do_resize": False, "do_center_crop": False}
        (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(stated | settings))
        return tmp_path / "model"

    return save


@pytest.fixture
def own_output(transformers):
    def own_output(folder, **settings):
        network = transformers.AutoModel.from_pretrained(folder, **settings).requires_grad_(False)
        inputs = transformers.AutoImageProcessor.from_pretrained(folder)(
            PIXELS, return_tensors="pt"
        )
        return (network.vision_model if hasattr(network, "text_model") else network)(**inputs)

    return own_output


def features(folder, image_size=32, **options):
    encoder = ImageEncoder(model=folder, patches=1, image_size=image_size, cache=False, **options)
    return encoder.transform([PIXELS]).instances


@pytest.mark.parametrize("family", PLAIN_TYPES)
def test_a_plain_model_gives_its_class_token_or_its_mean(save, own_output, family):
    folder = save(family, **HALVES)
    output = own_output(folder)
    expected = hidden = output.last_hidden_state
    if hidden.ndim == 4:
        expected = hidden.mean(dim=(2, 3))
    elif family.startswith("swin"):
        expected = output.pooler_output
    else:
        assert hidden.shape[1] > 16  # there is a token besides those of the patches
        expected = hidden[:, 0]
    np.testing.assert_allclose(features(folder), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "processor", "settings"),
    [
        ("siglip", "SiglipImageProcessor", HALVES),
        ("siglip_vision_model", "SiglipImageProcessor", {}),  # the class has the statistics
        ("beit", "BeitImageProcessor", HALVES),
        ("dinov2", "BitImageProcessor", HALVES | {"do_normalize": False}),
        ("resnet", "ViTImageProcessor", HALVES | {"rescale_factor": 1 / 127.5}),
        ("mobilevit", "MobileViTImageProcessor", {}),  # blue, green, red
    ],
)
def test_another_model_gets_its_own_processor_and_pooling(
    save, own_output, family, processor, settings
):
    folder = save(family, processor, **settings)
    expected = own_output(folder).pooler_output.flatten(1)
    np.testing.assert_allclose(features(folder), expected, rtol=1e-3, atol=1e-4 * expected.std())


def test_a_model_without_a_class_token_or_pooler_gives_the_mean_of_its_patches(save, own_output):
    folder = save("ijepa", **HALVES)
    expected = own_output(folder).last_hidden_state.mean(dim=1)
    np.testing.assert_allclose(features(folder), expected, atol=1e-5)
    assert features(folder, image_size=48).shape == (1, 8)


def test_a_masked_autoencoder_sees_every_patch(save, own_output):
    folder = save("vit_mae", **HALVES)
    expected = own_output(folder, mask_ratio=0.0).last_hidden_state[:, 0]
    np.testing.assert_allclose(features(folder), expected, atol=1e-5)
    np.testing.assert_array_equal(features(folder, 126), features(folder, 126))


def test_a_processor_that_is_saved_inside_another_is_found(save):
    folder = save("siglip", "SiglipImageProcessor", image_mean=[0.1] * 3)
    expected, path = features(folder), folder / "preprocessor_config.json"
    nested = {"image_processor": json.loads(path.read_text())}
    path.replace(folder / "processor_config.json").write_text(json.dumps(nested))
    np.testing.assert_array_equal(features(folder), expected)


def test_a_model_that_needs_more_than_pixels_is_refused(save):
    with pytest.raises(ValueError, match="gives no features"):
        features(save("siglip2_vision_model", "Siglip2ImageProcessor"))


def test_a_timm_model_gets_its_own_statistics_and_pooling(tmp_path):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    network = timm.create_model("test_vit").eval()  # trained at 160 px, on pixels from -1 to 1
    fixed_size = {"dynamic_img_size": False}
    timm.models._hub.save_for_hf(network, tmp_path, model_args=fixed_size, safe_serialization=True)
    pixels = np.tile(PIXELS, (5, 5, 1))
    with torch.no_grad():
        hidden = network.forward_features(torch.tensor(pixels.T / 127.5 - 1).float().mT[None])
        expected = network.forward_head(hidden, pre_logits=True)
    bags = ImageEncoder(model=tmp_path, patches=1, image_size=160).transform([pixels])
    np.testing.assert_allclose(bags.instances, expected, atol=1e-4)
    with pytest.raises(ValueError, match="`image_size`"):
        features(tmp_path)


def save_timm(folder, built, stated):
    """Save a network `built` with some arguments, under a configuration that has `stated`."""
    timm = pytest.importorskip("timm")
    network = timm.create_model("test_vit", **built).eval()
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    config = json.loads((folder / "config.json").read_text())
    config.pop("model_args", None)
    (folder / "config.json").write_text(json.dumps(config | stated))
    return network


def test_a_timm_model_is_built_with_the_arguments_beside_its_architecture(tmp_path):
    torch, arguments = pytest.importorskip("torch"), {"init_values": 0.3, "img_size": 32}
    network = save_timm(tmp_path, arguments, arguments | {"model_args": {"num_classes": 0}})
    with torch.no_grad():
        hidden = network.forward_features(torch.tensor(PIXELS.T / 127.5 - 1).float().mT[None])
        expected = network.forward_head(hidden, pre_logits=True)
    bags = ImageEncoder(model=tmp_path, patches=1, image_size=32).transform([PIXELS])
    np.testing.assert_allclose(bags.instances, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("built", "stated", "reason"),
    [
        ({"init_values": 1e-5}, {}, "no place for blocks.0.ls1"),
        ({"img_size": 96}, {}, "Loading it failed"),
        ({}, {"model_args": {"global_pool": ""}}, "how its tokens are pooled"),
    ],
)
def test_a_timm_model_that_needs_its_own_code_is_refused(tmp_path, built, stated, reason):
    save_timm(tmp_path, built, stated)
    with pytest.raises(ValueError, match=f"code of their own.*{reason}"):
        features(tmp_path)


def test_a_full_device_is_not_blamed_on_the_size_that_a_model_was_trained_at(save, monkeypatch):
    torch = pytest.importorskip("torch")

    def overflow(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr("bagwise.encoders.vision_models._plain_pooling", overflow)
    with pytest.raises(MemoryError, match="ran out of memory"):
        features(save("vit", **HALVES))


def test_a_timm_model_says_how_to_install_timm(transformers, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    with pytest.raises(ImportError, match=r"\[timm\]"):
        features(tmp_path)


def test_an_encoder_fitted_on_a_gpu_works_without_one(save):
    encoder = ImageEncoder(model=save("vit", **HALVES), cache=False)
    expected = encoder.fit_transform([PIXELS]).instances
    with pytest.warns(BagwiseWarning, match="no device 'cuda:99' here"):
        found = encoder.set_params(device="cuda:99").transform([PIXELS]).instances
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ValueError, match="cannot be used here"):
        encoder.fit([PIXELS])


def first_release_files(folder, tmp_path):
    """The saved model and bag file of release 0.1.0, as if they had used the model in `folder`."""
    revision = ImageEncoder(model=folder)._pinned().revision_
    changes = {"model": str(folder), "folder_": str(folder), "revision_": revision}
    changes |= {"patches": 1, "image_size": 32, "n_components": None, "n_features_out_": 8}

    def change(entry):
        if entry.get("class") == "ImageEncoder":
            entry["state"] |= changes
        return entry

    source, target = SAVED / "open-set-image.bagwise", tmp_path / "old.bagwise"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            is_tree = name == "model.json"
            new.writestr(
                name, json.dumps(json.loads(content, object_hook=change)) if is_tree else content
            )
    with np.load(source.with_suffix(".npz")) as file:
        encoder = json.dumps(json.loads(file["encoder"].item(), object_hook=change))
        np.savez(tmp_path / "old.npz", **dict(file) | {"encoder": encoder})
    return target, tmp_path / "old.npz"


def test_a_first_release_file_keeps_its_corner_patch_and_says_to_refit(save, own_output, tmp_path):
    folder = save("siglip", "SiglipImageProcessor", **HALVES)
    fresh = ImageEncoder(model=folder, patches=1, image_size=32).transform([PIXELS])  # is cached
    model_file, bag_file = first_release_files(folder, tmp_path)
    with pytest.warns(BagwiseWarning, match="refit"):
        model = bagwise.load_model(model_file)
    with pytest.warns(BagwiseWarning, match="refit"):
        bags, _ = bagwise.read_bags(bag_file)
    for encoder in (model.encoder_, bags.encoder):
        kept = encoder.transform([PIXELS])
        np.testing.assert_allclose(kept[0], own_output(folder).last_hidden_state[:, 0], atol=1e-5)
        assert kept.feature_names != fresh.feature_names


def test_a_first_release_file_that_was_right_takes_new_bags_without_a_word(save, tmp_path):
    folder = save("dinov2", **HALVES)
    with warnings.catch_warnings(action="error", category=BagwiseWarning):
        encoder = bagwise.load_model(first_release_files(folder, tmp_path)[0]).encoder_
        kept = encoder.transform([PIXELS])
    fresh = ImageEncoder(model=folder, patches=1, image_size=32).transform([PIXELS])
    assert kept.feature_names == fresh.feature_names
