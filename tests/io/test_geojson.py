"""The keys are those that QuPath reads, in qupath.lib.io.QuPathTypeAdapters."""

import json

import numpy as np
import polars as pl
import pytest

from bagwise import BagClassifier, Bags, save_model, write_bags
from bagwise.cli.heat_maps import placed_on_slides
from bagwise.io.geojson import write_geojson

SCORES = [[0.25, -1.0], [np.nan]]


def slides(origins=(), ids=("a", "b"), **more):
    corners = {"x": np.array([0, 65_400, 7], np.uint16), "y": np.array([10, 20, 30], np.uint16)}
    return Bags.from_matrix(np.eye(3), [0, 2, 3], ids=ids, origins=corners | dict(origins), **more)


def tiles(path):
    collection = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert collection["type"] == "FeatureCollection"
    return collection["features"]


def boxes(path):
    rings = [tile["geometry"]["coordinates"][0] for tile in tiles(path)]
    return [[*ring[0], *ring[2]] for ring in rings]


def test_one_slide_is_one_file_of_closed_tiles(tmp_path):
    path = tmp_path / "heat.geojson"
    assert write_geojson(path, slides()[:1], SCORES[:1], patch_size=256) == [path]
    ring = [[65_400, 20], [65_656, 20], [65_656, 276], [65_400, 276], [65_400, 20]]
    assert tiles(path)[1] == {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "tile", "measurements": {"score": -1.0}},
    }


@pytest.mark.parametrize(
    ("bags", "given", "side"),
    [
        (slides(provenance={"patch_size": 4}), None, 4),
        (slides({"patch_size": [9, 9, 5]}, provenance={"patch_size": 4}), None, 5),
        (slides({"patch_size": [9, 9, 5]}), 6, 6),
    ],
)
def test_the_size_comes_from_the_option_or_else_the_files(tmp_path, bags, given, side):
    write_geojson(tmp_path / "heat.geojson", bags, SCORES, patch_size=given)
    assert boxes(tmp_path / "heat.b.geojson") == [[7, 30, 7 + side, 30 + side]]


@pytest.mark.parametrize(
    ("provenance", "box"),
    [({"centred": True}, [2, 25, 12, 35]), ({"unit": "um", "patch_size_um": 5}, [14, 60, 24, 70])],
)
def test_centres_and_microns_become_corners_in_pixels(tmp_path, provenance, box):
    one = slides(provenance=provenance)[1:]
    write_geojson(tmp_path / "h.geojson", one, SCORES[1:], patch_size=10)
    assert boxes(tmp_path / "h.geojson") == [box]


def test_each_slide_has_its_own_scale_and_margin(tmp_path):
    bags = slides(provenance={"unit": "um", "patch_size_um": 256})
    with pytest.raises(ValueError, match="differ from slide to slide"):
        placed_on_slides(bags, 512, None)
    table = tmp_path / "slides.csv"
    table.write_text("Slide;MPP;bounds-x;bounds-y\na.svs;0,5;;\nb.mrxs;0,25;20;100\n")
    write_geojson(tmp_path / "h.geojson", placed_on_slides(bags, None, table), SCORES)
    assert boxes(tmp_path / "h.a.geojson")[0] == [0, 20, 512, 532]
    assert boxes(tmp_path / "h.b.geojson") == [[8, 20, 1032, 1044]]
    with pytest.raises(ValueError, match="no row for 'c'"):
        placed_on_slides(bags.replace(ids=["a", "c"]), None, table)


def test_predict_draws_the_scores_of_its_table(tmp_path, run):
    rng = np.random.default_rng(0)
    origins = {"x": np.arange(24) * 256, "y": np.zeros(24, int)}
    bags = Bags(rng.normal(size=(8, 3, 2)) + np.arange(8)[:, None, None] % 2, origins=origins)
    data, model, y = tmp_path / "bags.npz", tmp_path / "model", np.array(list("ab" * 4))
    write_bags(bags, y, data)
    save_model(BagClassifier().fit(bags, y), model)
    predict = ("predict", model, data, "--instances")
    assert "--patch-size" in run(*predict, tmp_path / "h.geojson").err
    assert run(*predict, tmp_path / "h.geojson", "--patch-size", 256).code == 0
    assert run(*predict, tmp_path / "h.csv").code == 0
    table = pl.read_csv(tmp_path / "h.csv").filter(bag=7)
    drawn = tmp_path / "h.7.geojson"
    assert boxes(drawn) == [[x, 0, x + 256, 256] for x in table["x"]]
    (tmp_path / "slides.csv").write_text("slide,bounds_x\n" + "".join(f"{n},6\n" for n in range(8)))
    cropped = ["--patch-size", 256, "--slide-table", tmp_path / "slides.csv"]
    assert run(*predict, tmp_path / "c.geojson", *cropped).code == 0
    assert [box[0] for box in boxes(tmp_path / "c.7.geojson")] == [x - 6 for x in table["x"]]
    for name in ("score", "score_a", "score_b"):
        scores = [tile["properties"]["measurements"][name] for tile in tiles(drawn)]
        np.testing.assert_allclose(scores, table[name], rtol=1e-4)


def test_each_slide_of_a_merged_bag_has_its_own_file_beside_the_path(tmp_path):
    bags = slides({"part": ["z/../1", "z%2F..%2F1", "c"]})
    write_geojson(tmp_path / "h.geojson", bags, SCORES, patch_size=1)
    assert {path.name: boxes(path)[0][0] for path in tmp_path.iterdir()} == {
        "h.z%2F..%2F1.geojson": 0,
        "h.z%252F..%252F1.geojson": 65_400,
        "h.c.geojson": 7,
    }


def test_photographs_keep_their_boxes(tmp_path):
    origins = {"left": [1], "top": [2], "right": [30], "bottom": [40]}
    write_geojson(tmp_path / "h.geojson", Bags([np.ones((1, 2))], origins=origins), [[1]])
    assert boxes(tmp_path / "h.geojson") == [[1, 2, 30, 40]]


@pytest.mark.parametrize(
    ("bags", "scores", "message"),
    [
        (slides(), SCORES, "do not record.*`patch_size`"),
        (slides(provenance={"unit": "um"}), SCORES, "microns"),
        (slides().replace(origins=None), SCORES, "has none"),
        (slides({"x": [0, 1, np.nan]}), SCORES, "'b' has instances without a position"),
        (slides(provenance={"patch_size": 4}), SCORES[::-1], "one for each instance"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_any_file(tmp_path, bags, scores, message):
    with pytest.raises(ValueError, match=message):
        write_geojson(tmp_path / "h.geojson", bags, scores)
    assert not list(tmp_path.iterdir())
