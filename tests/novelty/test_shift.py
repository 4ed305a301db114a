import numpy as np
import pytest

import bagwise
from bagwise import Bags, OpenSetClassifier, assess_novelty, discover_classes
from bagwise.cli.app import main
from bagwise.novelty.shift import remove_shift

CENTRES = 1.5 * np.random.default_rng(0).normal(size=(4, 12))
KNOWN = [25, 25, 25]


def planted(counts, seed, shift=0.0, keys=4):
    """`counts[c]` bags of class c, their class, and the offset of their site."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(counts)), counts)
    instances = rng.normal(size=(len(y), 8, 12))
    instances[:, :keys] += CENTRES[y, None]
    offset = shift * rng.normal(size=12)
    return Bags(instances + offset), y, offset


@pytest.fixture(scope="module")
def model():
    return OpenSetClassifier(false_novel_rate=0.05).fit(*planted([40] * 3, 0)[:2])


@pytest.mark.parametrize("shift", [1, 3, 20])
@pytest.mark.parametrize("counts", [KNOWN, [45, 20, 10]])
@pytest.mark.filterwarnings("ignore:Even the batch's most typical bags differ")
def test_a_new_site_is_named_measured_and_gives_no_candidate(model, counts, shift):
    bags, y, offset = planted(counts, shift, shift)
    found = discover_classes(model, bags)
    assert not found.groups
    assert "the whole batch is shifted" in found.summary
    assert np.linalg.norm(found.assessment.shift.offset - offset) < 0.7
    assert model.score(bags, y) < 0.8 < model.score(remove_shift(model, bags), y)


@pytest.mark.parametrize("shift", [0, 1.5, 5])
def test_a_new_class_is_found_at_the_old_site_or_a_new_one(model, shift):
    bags, y, _ = planted([*KNOWN, 30], 1, shift)
    found = discover_classes(model, bags)
    assert (found.assessment.shift is not None) == (shift > 0)
    assert len(found.groups) == 1
    assert np.mean((found.labels == 0) == (y == 3)) > 0.9


@pytest.mark.parametrize("keys", [4, 8])
def test_a_batch_of_one_new_class_is_not_explained_away(keys):
    """With 8 keys, the new class is exactly a known one that has been moved."""
    model = OpenSetClassifier().fit(*planted([30] * 3, 0, keys=keys)[:2])
    for seed in 1, 2:
        found = discover_classes(model, planted([0, 0, 0, 40], seed, keys=keys)[0])
        assert found.assessment.shift is None
        assert len(found.groups) == 1


def test_slides_of_one_class_show_a_site_by_their_several_tissues():
    rng = np.random.default_rng(0)
    tissues, y = 2 * rng.normal(size=(7, 12)), np.arange(100) % 2
    kinds = rng.integers(6, size=(100, 12))
    kinds[y == 1, :3] = 6
    slides = tissues[kinds] + rng.normal(size=(100, 12, 12))
    model = OpenSetClassifier().fit(slides[:60], y[:60])
    assessment = assess_novelty(model, slides[60::2] + 2 * rng.normal(size=12))
    assert assessment.found
    assert not assessment.without_shift.found


def test_bags_in_files_stay_there_and_columns_are_matched_by_name():
    train, y, _ = planted(KNOWN, 0)
    names = [f"f{i}" for i in range(12)]
    model = OpenSetClassifier(landmarks=64).fit(train.replace(feature_names=names), y)
    bags, _, offset = planted(KNOWN, 1, 2)
    loaders = [bag[:, ::-1].copy for bag in bags]
    moved = remove_shift(
        model, Bags.from_loaders(loaders, bags.sizes, 12, feature_names=names[::-1])
    )
    assert moved.is_lazy
    assert moved.feature_names == tuple(names)
    np.testing.assert_allclose(moved.instances, bags.instances - offset, atol=0.4)


def test_what_cannot_be_corrected_is_refused(model):
    bags, y, _ = planted(KNOWN, 0)
    with pytest.raises(ValueError, match="at least 5 bags"):
        remove_shift(model, bags[:4])
    with pytest.raises(ValueError, match="BagClassifier has none"):
        remove_shift(bagwise.BagClassifier().fit(bags, y), bags)


def test_discover_names_the_flag_and_applies_it(model, tmp_path, capsys):
    bagwise.save_model(model, tmp_path / "model.bagwise")
    bagwise.write_bags(planted(KNOWN, 1, 3)[0], None, tmp_path / "site.npz")

    def discover(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(["discover", str(tmp_path / "model.bagwise"), str(tmp_path / "site.npz"), *flags])
        return capsys.readouterr()

    before, after = discover(), discover("--remove-shift")
    assert "--remove-shift corrects" in before.err
    assert after.out.count(",-1,") < 10 < before.out.count(",-1,")
    assert "candidate 1" not in before.out + after.out


def streaks(classes, seed):
    """Bags whose class is a centre, and a direction of its own in which the instances spread."""
    rng, directions = np.random.default_rng(seed), np.eye(12)[classes][:, None]
    instances = rng.normal(size=(len(classes), 8, 12))
    return instances * (1 + 1.5 * directions) + CENTRES[classes, None]


@pytest.mark.parametrize(
    "estimator", [OpenSetClassifier(), OpenSetClassifier(landmarks=128), bagwise.MIENMetric()]
)
def test_one_class_at_a_new_site_is_told_from_a_new_class_by_its_shape(estimator):
    y = np.arange(120) % 3
    model, offset = estimator.fit(streaks(y, 0), y), 3 * np.random.default_rng(1).normal(size=12)
    for code in range(3):
        found = discover_classes(model, streaks([code] * 40, code + 1) + offset)
        assert not found.groups
        assert np.linalg.norm(found.assessment.shift.offset - offset) < 1
    for site in 0, offset:
        found = discover_classes(model, streaks([3] * 40, 4) + site)
        assert found.assessment.shift is None
        assert len(found.groups) == 1


def test_a_like_width_alone_does_not_explain_a_new_class_away():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    bags = rng.normal(size=(100, 12, 12)) * (1 + y / 2)[:, None, None] + CENTRES[y, None]
    new = rng.normal(size=(40, 12, 12)) + CENTRES[3]
    assert len(discover_classes(OpenSetClassifier().fit(bags, y), new).groups) == 1
