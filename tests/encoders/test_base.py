import sys

import numpy as np
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import bagwise
from bagwise._runtime.messages import BagwiseWarning
from bagwise.encoders import SBNEncoder, TfidfEncoder, TriadEncoder, refit
from bagwise.encoders.base import encoder_from_arrays
from bagwise.encoders.cache import cache_folder
from bagwise.encoders.reduction import fit_projection
from bagwise.encoders.splits import refit_by_groups


def documents(n, seed):
    """Three passages each, of words from a common stock and from one of two topics."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2

    def passage(topic):
        common = [f"common{i}" for i in rng.integers(300, size=12)]
        return " ".join(common + [f"topic{topic}x{i}" for i in rng.integers(20, size=4)])

    return ["\n\n".join(passage(topic) for _ in range(3)) for topic in y], y


def test_training_rows_project_as_far_as_new_rows():
    train, new = np.random.default_rng(0).normal(size=(2, 200, 1000))
    components, projected = fit_projection(train, np.arange(200) // 2, 40)

    def length(rows):
        return np.linalg.norm(rows, axis=1).mean()

    assert length(train @ components.T) > 2.5 * length(new @ components.T)
    assert length(projected) == pytest.approx(length(new @ components.T), rel=0.1)


@pytest.mark.parametrize("split", [False, True])
def test_a_group_does_not_help_to_find_its_own_directions(split):
    rng = np.random.default_rng(0)
    shared = ["".join(rng.choice(list("AGILYMHRDE"), 60)) for _ in range(40)]
    proteins = [sequence + end for sequence in shared for end in "AD"]
    encoder = TriadEncoder(n_components=20)
    bags = encoder.fit_transform(proteins[:60]).replace(groups=np.arange(60) // 2)
    grouped = refit(bags, bags[:2])[0] if split else refit_by_groups(bags)
    new = np.linalg.norm(grouped.encoder.transform(proteins[60:]).instances, axis=1).mean()
    assert np.linalg.norm(bags.instances, axis=1).mean() > 1.5 * new
    assert np.linalg.norm(grouped.instances, axis=1).mean() == pytest.approx(new, rel=0.2)
    np.testing.assert_array_equal(grouped.groups, bags.groups)


def test_an_encoder_works_in_a_pipeline():
    texts, y = documents(30, 0)
    pipeline = make_pipeline(TfidfEncoder(n_components=5), bagwise.PoolingClassifier())
    assert cross_val_score(pipeline, texts, y, cv=2).mean() > 0.9


def test_refit_learns_from_the_training_side_alone():
    texts, _ = documents(12, 1)
    texts[-1] += "\n\nleaked\n\nleaked"
    bags = TfidfEncoder(n_components=5).fit_transform(texts).replace(groups=np.arange(12) // 2)
    train, test = refit(bags[:8], bags[8:])
    assert "leaked" in bags.encoder.vocabulary_
    assert "leaked" not in train.encoder.vocabulary_
    expected = TfidfEncoder(n_components=5).fit(texts[:8]).transform(texts[8:])
    np.testing.assert_array_equal(test.instances, expected.instances)
    assert (test.ids.tolist(), test.groups.tolist()) == (["8", "9", "10", "11"], list("4455"))


def test_a_model_keeps_its_encoder_through_a_bag_file_and_a_model_file(tmp_path):
    (texts, y), (new, _) = documents(12, 2), documents(4, 3)
    encoder = TfidfEncoder(n_components=5)
    bagwise.write_bags(encoder.fit_transform(texts), y, tmp_path / "bags.npz")
    bags, _ = bagwise.read_bags(tmp_path / "bags.npz")
    bagwise.save_model(bagwise.PoolingClassifier().fit(bags, y), tmp_path / "m.bagwise")
    model = bagwise.load_model(tmp_path / "m.bagwise")
    again = model.encoder_.transform(new)
    np.testing.assert_array_equal(again.instances, encoder.transform(new).instances)
    assert model.predict(again).tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match=r"[Ee]ncoder"):
        model.predict(TfidfEncoder(n_components=5).fit_transform(new))
    with pytest.warns(BagwiseWarning, match="fitted before the split"):
        refit(bags[:8], bags[8:])


def test_fitting_again_leaves_earlier_bags_their_encoder():
    encoder = TfidfEncoder(n_components=5)
    bags = encoder.fit_transform(documents(6, 4)[0])
    encoder.fit(documents(6, 5)[0])
    assert tuple(bags.encoder.get_feature_names_out()) == bags.feature_names
    assert tuple(encoder.get_feature_names_out()) != bags.feature_names


@pytest.mark.parametrize("text", ["{", '{"class": "MISVM", "state": {}}', '{"class": "os"}'])
def test_a_damaged_stored_encoder_is_refused(text):
    with pytest.raises(ValueError, match="damaged or unknown"):
        encoder_from_arrays({"encoder": np.array(text)})


def test_parallel_encoding_keeps_the_order(monkeypatch):
    monkeypatch.setattr(TriadEncoder, "_inputs_per_task", 2)
    sequences = ["".join(np.random.default_rng(i).choice(list("ALCHRE"), 30)) for i in range(9)]
    with parallel_config("threading", n_jobs=3):
        parallel = TriadEncoder().transform(sequences)
    np.testing.assert_array_equal(parallel.instances, TriadEncoder().transform(sequences).instances)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r"pip install .*\[encoders\]"):
        SBNEncoder().transform([np.zeros((8, 8))])


class TestCache:
    @pytest.fixture
    def photographs(self, tmp_path, monkeypatch):
        pillow = pytest.importorskip("PIL.Image")
        monkeypatch.setenv("BAGWISE_CACHE", str(tmp_path / ".cache"))
        for level in range(10):
            pillow.new("L", (8, 8), level).save(tmp_path / f"{level}.png")
        return tmp_path

    @pytest.fixture
    def encoded(self, monkeypatch):
        """The names of the files that were really encoded."""
        names, extract = [], SBNEncoder._extract

        def spy(self, items):
            extracts = extract(self, items)
            names.extend(item.photograph.name for item in items)
            return extracts

        monkeypatch.setattr(SBNEncoder, "_extract", spy)
        return names

    def test_a_rerun_resumes_after_a_failure(self, photographs, encoded):
        whole = (photographs / "9.png").read_bytes()
        (photographs / "9.png").write_bytes(whole[:45])
        with pytest.raises(ValueError, match=r"9\.png"):
            SBNEncoder().transform(photographs)
        (photographs / "9.png").write_bytes(whole)
        bags = SBNEncoder().transform(photographs)
        assert encoded == [f"{level}.png" for level in range(10)]
        np.testing.assert_allclose([bag[0, 0] * 255 for bag in bags], range(10), atol=1e-4)

    def test_new_content_or_settings_are_encoded_anew(self, photographs):
        SBNEncoder().transform(photographs)
        (photographs / "5.png").replace(photographs / "0.png")
        assert SBNEncoder().transform(photographs)[0][0, 0] == pytest.approx(5 / 255)
        assert len(SBNEncoder(grid_size=7).transform(photographs)[0]) == 4

    def test_a_damaged_entry_is_replaced(self, photographs, encoded):
        expected = SBNEncoder().transform(photographs).instances
        next(cache_folder().rglob("*.npz")).write_bytes(b"PK\x03\x04 cut short")
        np.testing.assert_array_equal(SBNEncoder().transform(photographs).instances, expected)
        assert len(encoded) == 11

    def test_encoding_goes_on_without_a_cache(self, photographs):
        SBNEncoder(cache=False).transform(photographs)
        assert not cache_folder().exists()
        cache_folder().write_text("a file in the way")
        with pytest.warns(BagwiseWarning, match="cannot be cached"):
            assert len(SBNEncoder().transform(photographs)) == 10


def test_an_encoder_gives_bags_when_scikit_learn_is_set_to_give_data_frames():
    pytest.importorskip("pandas")
    texts = ["A goal.\n\nThe match was drawn.", "A goal won the match.", "The bank won."]
    expected = TfidfEncoder().fit(texts).transform(texts).instances
    with config_context(transform_output="pandas"):
        pipeline = make_pipeline(TfidfEncoder()).set_output(transform="pandas").fit(texts)
        np.testing.assert_array_equal(pipeline.transform(texts).instances, expected)


def test_text_without_spaces_is_encoded_by_its_letters():
    texts = ["蜜蜂与农药", "农药伤害蜜蜂", "银行利率上升", "利率与银行"]
    rows = TfidfEncoder().fit(texts).transform(texts).instances
    assert np.argsort(rows @ rows.T, axis=1)[:, -2].tolist() == [1, 0, 3, 2]
