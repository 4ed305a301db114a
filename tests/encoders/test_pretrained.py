"""The real models on a few inputs, against transformers called directly."""

import shutil

import numpy as np
import pytest
from sklearn.datasets import load_sample_image

import bagwise
from bagwise.encoders import ESMEncoder, ImageEncoder, TextEncoder

pytestmark = pytest.mark.slow

SEQUENCE = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSGAEKAVQVKVKALPDAQFEVV"


@pytest.fixture(scope="module", autouse=True)
def transformers():
    pytest.importorskip("sentence_transformers")
    return pytest.importorskip("transformers")


@pytest.fixture
def pixels():
    return load_sample_image("china.jpg")[100:212, 100:268]


def save_tiny_model(transformers, folder, family="ViT"):
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = shape | {"intermediate_size": 8, "image_size": 32, "patch_size": 8}
    settings = {
        "ViT": vision,
        "CLIP": {"vision_config": vision, "text_config": shape | {"intermediate_size": 8}},
        "ConvNext": {"hidden_sizes": [4, 8], "depths": [1, 1], "num_stages": 2},
        "Swin": {"embed_dim": 4, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
    }[family]
    config = getattr(transformers, f"{family}Config")(**settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_a_patch_gets_the_models_own_features(transformers, pixels, name):
    import torch

    bags = ImageEncoder(model=name, image_size=56, batch_size=4, device="cpu").transform([pixels])
    left, top, right, bottom = (values[4] for values in bags.origins.values())
    patch = (pixels[top:bottom, left:right] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(name, revision=bags.encoder.revision_)
        expected = network(torch.tensor(patch).float().permute(2, 0, 1)[None]).pooler_output
    assert len(bags.encoder.revision_) == 40
    np.testing.assert_allclose(bags[0][4], expected.ravel(), atol=1e-3)


@pytest.mark.parametrize("family", ["ViT", "CLIP", "ConvNext", "Swin"])
@pytest.mark.filterwarnings("ignore:.*has no image processor")
def test_masks_and_the_whole_picture_through_a_local_model(transformers, pixels, tmp_path, family):
    from PIL import Image

    mask = np.zeros(pixels.shape[:2], np.uint8)
    mask[10:30, 40:90] = 3
    Image.fromarray(mask).save(tmp_path / "a.png")
    model = save_tiny_model(transformers, tmp_path / "model", family)
    encoder = ImageEncoder(model=model, image_size=48, masks=tmp_path, whole_picture=True)
    bag = encoder.transform({"a.jpg": pixels})[0]
    alone = ImageEncoder(model=model, image_size=48, patches=1)
    expected = alone.transform([pixels[10:30, 40:90], pixels]).instances
    np.testing.assert_allclose(bag, expected, atol=1e-5)
    assert abs(bag[0] - bag[1]).max() > 1e-4


@pytest.mark.filterwarnings("ignore:.*has no image processor")
def test_a_local_model_may_move_but_not_change(transformers, pixels, tmp_path):
    folder = save_tiny_model(transformers, tmp_path / "model")
    encoder = ImageEncoder(model=folder, cache=False)
    expected = encoder.fit_transform([pixels]).instances
    shutil.move(folder, tmp_path / "moved")
    found = encoder.set_params(model=tmp_path / "moved").transform([pixels]).instances
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="does not hold the model"):
        encoder.set_params(model=save_tiny_model(transformers, folder)).transform([pixels])


def test_a_model_for_other_data_is_refused(pixels):
    with pytest.raises(ValueError, match="does not take pictures"):
        ImageEncoder(model=ESMEncoder().model).transform([pixels])


def test_passages_fit_the_model_and_get_its_features():
    from sentence_transformers import SentenceTransformer

    text = "A short title\n\n" + "7+" * 300 + " the end."  # few characters, but many tokens
    bags = TextEncoder().transform([text])
    passages = [text[start:end] for start, end in zip(*bags.origins.values(), strict=True)]
    network = SentenceTransformer(bags.encoder.model, device="cpu")
    assert passages[-1].endswith("the end.")
    assert max(len(network.tokenizer(each)["input_ids"]) for each in passages) <= 256
    np.testing.assert_allclose(bags[0], network.encode(passages), atol=1e-4)


def test_a_window_is_the_mean_of_its_residues(transformers):
    import torch

    bags = ESMEncoder(window=20).transform([SEQUENCE[:40], SEQUENCE * 16])
    tokens = transformers.AutoTokenizer.from_pretrained(bags.encoder.model)(SEQUENCE[:40])
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(bags.encoder.model)
        residues = network(torch.tensor([tokens["input_ids"]])).last_hidden_state[0, 1:-1]
    np.testing.assert_allclose(bags[0][1], residues[10:30].mean(dim=0), atol=1e-4)
    assert bags.origins["end"][-1] == 16 * len(SEQUENCE) > 1022


def test_fit_and_predict_on_folders_with_default_options(run, tmp_path):
    from PIL import Image

    for name in ("china", "flower"):
        for number, side in enumerate(["old", "old", "old", "new"]):
            (tmp_path / side / name).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(load_sample_image(f"{name}.jpg")[:, 20 * number :])
            picture.save(tmp_path / side / name / f"{number}.jpg")
    model = tmp_path / "m.bagwise"
    assert run("fit", tmp_path / "old", "--closed", "-o", model).code == 0
    rows = run("predict", model, tmp_path / "new").out.splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [[f"{n}/3.jpg", n] for n in ("china", "flower")]
    assert bagwise.load_model(model).encoder_.model == "facebook/dinov2-small"


@pytest.mark.filterwarnings("ignore:.*has no image processor")
def test_a_cluster_gives_the_serial_bags(transformers, pixels, tmp_path, monkeypatch):
    from PIL import Image

    distributed = pytest.importorskip("distributed")
    (tmp_path / "photos").mkdir()
    for number in range(20):
        Image.fromarray(pixels[number:]).save(tmp_path / "photos" / f"{number}.png")
    save_tiny_model(transformers, tmp_path / "model")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        monkeypatch.chdir(tmp_path)  # which is not where the worker runs
        encoder = ImageEncoder(model="model", cache=False)
        serial = encoder.transform("photos")
        monkeypatch.setattr(ImageEncoder, "_extract", None)  # so only the worker can encode
        with bagwise.use_cluster(cluster.scheduler_address):
            spread = encoder.transform("photos")
    np.testing.assert_allclose(spread.instances, serial.instances, atol=1e-6)
