import base64
import io
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

import bagwise
from bagwise import Bags, report
from bagwise.report import bag_page, evidence, heat_maps
from bagwise.report.sections import sections_of
from bagwise.tasks import TASKS


def slides(n_bags, seed):
    rng = np.random.default_rng(seed)
    instances = rng.normal(size=(n_bags, 6, 3))
    instances[::2, 4, 0] += 8
    grid = {"x": np.tile([0, 256, 512], 2 * n_bags), "y": np.tile(np.repeat([0, 256], 3), n_bags)}
    return Bags(instances, origins=grid), np.resize(["tumour", "normal"], n_bags)


def heat_maps_of(batch):
    return {str(card["id"]): card["why"] for _, cards in batch["sections"] for card in cards}


def test_a_large_batch_lists_every_bag_and_explains_the_doubtful(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_page, "MAX_CARDS", 2)
    model, (bags, _) = bagwise.PoolingClassifier().fit(*slides(20, 0)), slides(30, 1)
    report.write_report(tmp_path / "page.html", model, bags)
    html = (tmp_path / "page.html").read_text("utf-8")
    data = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    assert dict(data["columns"])["name"] == bags.ids.tolist()
    assert data["review"] is None  # this model cannot be updated
    assert "lie close together" not in html  # too few for a true map
    assert html.count("Heat map of the") == 2
    assert f'data-bag="{model.class_scores(bags).max(axis=1).argmin()}"' in html


def redness(why):
    """Each patch's red minus its blue, from the picture that the page holds."""
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(why["image"].partition(",")[2]))))
    return pixels[..., 0].astype(int) - pixels[..., 2]


@pytest.mark.parametrize(
    "names",
    [
        ("tumour", "normal"),
        ("cancer", "non-cancer"),
        ("MSI", "not_MSI"),
        ("1", "0"),
        ("a", "WT"),
        ("melanoma", "naevus"),
        ("A", "B"),
        ("B", "A"),
    ],
)
def test_red_is_the_finding_and_a_slide_looks_the_same_on_any_page(names):
    (train, y), (bags, _) = slides(40, 0), slides(10, 1)
    model = bagwise.BagClassifier().fit(train, np.where(y == "tumour", *names))
    maps = list(map(heat_maps_of(bag_page.describe_batch(model, bags)).get, bags.ids))
    assert {each["meaning"] for each in maps} == {f"speaks for {names[0]}"}
    assert all(redness(each).flat[4] > 100 for each in maps[::2])
    assert all(redness(each).max() < 30 for each in maps[1::2])
    alone = heat_maps_of(bag_page.describe_batch(model, bags[1::2]))
    assert all(abs(redness(alone[n]) - redness(maps[int(n)])).max() < 4 for n in alone)


def tissue(rng, n_patches, n_tumour):
    """One slide, 50 patches wide, whose first patches are tumour."""
    instances = rng.normal(size=(n_patches, 4)) + 5 * (np.arange(n_patches) < n_tumour)[:, None]
    return Bags(
        [instances], origins=dict(zip("yx", np.divmod(np.arange(n_patches), 50), strict=True))
    )


@pytest.mark.parametrize("method", [bagwise.BagClassifier, bagwise.PoolingClassifier])
def test_a_large_tumour_is_plain_and_no_map_is_solid_red(method):
    rng = np.random.default_rng(0)
    train = Bags.concatenate([tissue(rng, 50, 6 * (at % 2)) for at in range(24)])
    model = method().fit(train.replace(ids=None), ["normal", "tumour"] * 12)
    [why] = heat_maps_of(bag_page.describe_batch(model, tissue(rng, 3000, 1100))).values()
    tumour, normal = np.split(redness(why).ravel(), [1100])
    assert np.median(normal) < 30  # of 140 for the deepest red
    assert np.median(tumour) > 50 or method is bagwise.PoolingClassifier


def test_with_more_classes_normal_slides_are_not_red_for_being_normal():
    bags, y = slides(60, 0)
    y = np.where((y == "tumour") & (np.arange(60) % 4 == 0), "other", y)
    model = bagwise.BagClassifier().fit(bags, y)
    normal = heat_maps_of(bag_page.describe_batch(model, bags[:4]))["1"]
    assert normal["meaning"] == "speaks against normal"
    expected = -model.instance_scores(bags[[1]], "normal")[0]
    np.testing.assert_allclose(normal["grid"].scores.ravel(), expected, atol=1e-5)
    chosen = heat_maps_of(bag_page.describe_batch(model, bags[:4], explain="other"))
    assert {each["meaning"] for each in chosen.values()} == {"speaks for other"}
    with pytest.raises(ValueError, match="not one of the model's classes"):
        bag_page.describe_batch(model, bags[:4], explain="misspelt")


@pytest.mark.parametrize("given", [None, 64])
def test_a_heat_map_lies_on_the_tissue_of_its_thumbnail(tmp_path, given):
    picture = np.full((600, 1200, 3), 240, np.uint8)
    picture[120:360, 200:520] = (200, 110, 170)
    Image.fromarray(picture).save(tmp_path / "slide.png")
    x, y = 64 * np.mgrid[200:520:8, 120:360:8].reshape(2, -1)
    grid = heat_maps.Grid.of(x, y, np.ones(len(x)))
    drawn = heat_maps.draw(grid, 1.0, tmp_path / "slide.png", given)
    np.testing.assert_allclose(drawn["box"], [100 / 6, 20, 80 / 3, 40], atol=0.4)


def test_a_thumbnail_of_another_slide_is_not_laid_under_the_map(tmp_path):
    picture = np.full((100, 100, 3), 240, np.uint8)
    picture[60:, :30] = (200, 110, 170)
    Image.fromarray(picture).save(tmp_path / "slide.png")
    grid = heat_maps.Grid.of(*np.mgrid[60:90, 0:30].reshape(2, -1), np.ones(900))
    drawn = heat_maps.draw(grid, 1.0, tmp_path / "slide.png", None)
    assert "slide" not in drawn
    assert "--thumbnail-scale" in drawn["remark"]


def painted(tmp_path, glass=(240, 240, 240)):
    """A thumbnail with one piece of tissue, and that tissue's corners in pixels of it."""
    picture = np.full((600, 1200, 3), glass, np.uint8)
    picture[120:360, 200:520] = (200, 110, 170)
    Image.fromarray(picture).save(tmp_path / "0.png")
    return np.mgrid[200:520:40, 120:360:40].reshape(2, -1)


def drawn_slide(tmp_path, places, provenance=None, **options):
    model = bagwise.PoolingClassifier().fit(*slides(20, 0))
    origins = dict(zip("xy", places, strict=True))
    bags = Bags([np.ones((places.shape[1], 3))], origins=origins, provenance=provenance)
    return heat_maps_of(bag_page.describe_batch(model, bags, thumbnails=tmp_path, **options))["0"]


def test_centres_and_microns_are_placed_as_their_tools_mean_them(tmp_path):
    expected = [100 / 6, 20, 80 / 3, 40]
    centres = 16 * (painted(tmp_path) + 20)
    why = drawn_slide(tmp_path, centres, {"centred": True}, thumbnail_scale=16)
    np.testing.assert_allclose(why["box"], expected, atol=0.1)
    microns = 6.4 * painted(tmp_path, glass=(247, 120, 120))  # as STAMP paints unused tiles
    with pytest.warns(bagwise.BagwiseWarning, match="microns"):
        why = drawn_slide(tmp_path, microns, {"unit": "um"}, thumbnail_scale=16)
    np.testing.assert_allclose(why["box"], expected, atol=1)


def test_a_wrong_scale_and_thumbnails_of_other_slides_are_noted(tmp_path):
    corners = 16 * painted(tmp_path)
    with pytest.warns(bagwise.BagwiseWarning, match=r"fit it at about 1[56]"):
        drawn_slide(tmp_path, corners, thumbnail_scale=32)
    (tmp_path / "0.png").rename(tmp_path / "other.png")
    with pytest.warns(bagwise.BagwiseWarning, match="No thumbnail is named 0"):
        drawn_slide(tmp_path, corners)


def test_a_training_photograph_that_was_replaced_is_not_shown(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def fill(folder, colour):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for at in range(6):
            pixels = np.clip(rng.normal(colour, 20, (24, 24, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / folder / f"{at}.png")

    def neighbours():
        assert not run("predict", "model", "new", "--report", "page.html").code
        return (tmp_path / "page.html").read_text("utf-8").partition("<template")[2]

    fill("train/red", (200, 0, 0)), fill("train/blue", (0, 0, 200))
    fill("inbox/green", (0, 200, 0)), fill("new", (0, 200, 0))
    assert not run("fit", "train", "--encoder", "sbn", "-o", "model").code
    assert not run("update", "model", "inbox", "-o", "model").code
    assert "The photograph" in neighbours()
    fill("inbox/green", (90, 90, 90))
    assert "The photograph" not in (page := neighbours())
    assert "has changed since" in page


def test_a_model_at_chance_says_so_first():
    bags = Bags(np.random.default_rng(0).normal(size=(40, 3, 4)))
    model = bagwise.BagClassifier().fit(bags, ["a", "b"] * 20)
    finding = bag_page.describe_batch(model, bags[:5])["finding"]
    assert finding.startswith("No signal was found")
    assert finding.count("No signal") == 1
    assert "Of 5 records" in finding


def test_a_page_has_one_noun_and_leaves_the_users_names_alone(tmp_path):
    (train, y), (bags, _) = slides(40, 0), slides(4, 1)
    model = bagwise.BagClassifier().fit(train, np.where(y == "tumour", "tea bag", "cup"))
    notes = ["Bags such as 'bag 7' of bags/x.h5 need `labels` or --bag-column. See each bag."]
    batch = bag_page.describe_batch(model, bags, notes=notes)
    assert batch["finding"] == "Of 4 slides: 2 cup, 2 tea bag."
    assert batch["notes"] == [
        "Slides such as 'bag 7' of bags/x.h5 need labels or --bag-column. See each slide."
    ]
    bag_page.write_batches(tmp_path / "page.html", "", "", [batch | {"about": "New bags."}] * 2)
    assert "New slides." in (tmp_path / "page.html").read_text("utf-8")


def test_a_page_counts_the_bags_that_trained_the_model():
    (train, y), (new, _) = slides(40, 0), slides(30, 1)
    model = bagwise.BagClassifier().fit(train, y)
    mixed = Bags.concatenate([train[:3], new[:5]]).replace(ids=None)
    [note] = bag_page.describe_batch(model, mixed)["notes"]
    assert note.startswith("The model was trained on 3 of the 8 slides.")
    assert not bag_page.describe_batch(model.adapt(new), new)["notes"]


def test_a_class_has_one_colour_on_the_map_of_any_batch():
    bags, y = slides(60, 0)
    model = bagwise.OpenSetClassifier().fit(bags, y)

    def colours(labels):
        legend = report.plot_map(model, np.resize(labels, 12), bags=bags[:12]).get_legend()
        pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
        return {text.get_text(): to_hex(dot.get_facecolor()) for text, dot in pairs}

    every, some = colours(["normal", "novel", "tumour"]), colours(["novel", "tumour"])
    assert some.items() < every.items()
    assert len(set(every.values())) == 3
    above = report.plot_scores([0, 1], 0.5).containers[1][0]
    assert every["novel"] == to_hex(above.get_facecolor())


def test_large_amounts_are_written_out_and_name_their_column():
    bags, _ = slides(60, 0)
    bags = bags.replace(origins=None, provenance={"options": {"label_column": ["yield_kg"]}})
    model = bagwise.BagRegressor().fit(bags, [3e4 + 2e3 * bag[:, 0].max() for bag in bags])
    batch = bag_page.describe_batch(model, new := slides(6, 1)[0].replace(origins=None))
    card, highest = batch["sections"][0][1][0], f"{model.predict(new).max():,.0f}"
    assert card["answer"] == highest
    assert re.match(
        f"The predictions of 'yield_kg' for 6 records .* to {highest},", batch["finding"]
    )
    assert "e+" not in batch["finding"] + card["facts"][0]


def test_cards_give_an_interval_a_median_time_or_each_labels_probability():
    bags, _ = slides(60, 0)
    bags, signal = bags.replace(origins=None), np.array([bag[:, 0].max() for bag in bags])

    def first_card(model, y):
        batch = bag_page.describe_batch(model.fit(bags, y), bags[:6])
        card = batch["sections"][0][1][0]
        return batch, card, bags[[card["position"]]]

    _, card, bag = first_card(model := bagwise.BagRegressor(), 1e-5 * signal)
    assert float(card["answer"]) == pytest.approx(model.predict(bag)[0], rel=1e-3)
    ends = [float(text) for text in re.findall(r"(?:interval|to) (\S+)", card["facts"][0])]
    np.testing.assert_allclose(ends, model.predict_interval(bag)[0], rtol=1e-3)

    times = np.array(
        [(True, 100 / (1 + each**2)) for each in signal], [("event", "?"), ("time", "f8")]
    )
    _, card, bag = first_card(model := bagwise.BagSurvival(), times)
    median = float(card["answer"].removeprefix("median time "))
    before, after = model.predict_survival(bag, [0.99 * median, 1.01 * median])[0]
    assert before >= 0.5 >= after
    assert card["curve"]["own"].startswith("0.0,0.0")

    marks = np.column_stack([signal > 5, signal < 5, np.arange(60) < 30])
    batch, card, bag = first_card(model := bagwise.MultiLabelClassifier(), marks)
    assert len(batch["sections"]) == 1
    shown = sorted(chance for _, chance, _ in card["chances"])
    np.testing.assert_allclose(shown, np.sort(model.predict_proba(bag)[0]), atol=1e-5)


def test_nearest_training_slides_are_drawn_where_their_file_is_found(tmp_path):
    (train, y), (bags, _) = slides(20, 0), slides(4, 1)
    bagwise.write_bags(train, y, tmp_path / "train.npz")
    model = bagwise.BagClassifier().fit(train, y)
    assert not bag_page.describe_batch(model, bags)["neighbours"]
    model.provenance_ = {"source": str(tmp_path / "train.npz")}
    found = bag_page.describe_batch(model, bags)["neighbours"]
    assert set(found) == set(model.similar_bags(bags).ravel())
    for name, drawn in found.items():
        expected = model.instance_scores(train[[int(name)]], "tumour")[0]
        np.testing.assert_allclose(drawn["grid"].scores.ravel(), expected, atol=1e-5)

    # An update brought other bags of the same ids, so a picture could be the wrong one.
    bagwise.write_bags(*slides(20, 2), tmp_path / "later.npz")
    model.provenance_["later_sources"] = [str(tmp_path / "later.npz")]
    assert not bag_page.describe_batch(model, bags)["neighbours"]
    model.provenance_ = {"source": str(tmp_path / "gone")}
    assert not bag_page.describe_batch(model, bags)["neighbours"]
    moved = bag_page.describe_batch(model, bags, training_data=tmp_path / "train.npz")
    assert moved["neighbours"].keys() == found.keys()


@pytest.mark.parametrize("command", ["find", "predict"])
def test_articles_in_a_table_are_shown_as_those_in_files_are(command, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topics = {"sport": "goal match referee", "food": "butter oven recipe"}
    rows = ["key;remark;Title;Abstract;label"]
    for at, topic in enumerate(list(topics) * 12):
        label = "" if command == "find" and (at > 10 or topic == "food") else topic
        rows.append(f'k{at};dull;Café {at};"Weather {at}.\r\n\r\n{topics[topic]}";{label}')
    (tmp_path / "texts.csv").write_bytes("\n".join(rows).encode("cp1252"))
    data = ["texts.csv", "--bag-column", "key", "--encoding", "cp1252"]
    if command == "find":
        words = ["find", *data, "--positive", "sport", "--encoder", "tfidf"]
    else:
        assert run("fit", *data, "--encoder", "tfidf", "--closed", "-o", "model").code == 0
        words = ["predict", "model", *data]
    assert run(*words, "--report", "page.html").code == 0
    cards, _, neighbours = (tmp_path / "page.html").read_text("utf-8").partition("<template")
    assert re.search(r'"id">k12<.*?Café 12.*?data-rank="1">goal match referee<', cards, re.DOTALL)
    assert {*re.findall(r'<blockquote[^>]*"1">(goal[^<]*)', cards)} == {topics["sport"]}
    assert "Café" in neighbours
    assert "speaks most for sport" in cards


def test_a_candidates_doubtful_members_come_first():
    novelty = np.array([0.9, 0.55, 0.8, 0.6, 0.7, 0.1])
    members = np.array([0, 2, 4, 1, 3])  # nearest the centre first
    group = SimpleNamespace(members=members, typical_bags=members[:2])
    found = SimpleNamespace(names=["candidate 1"], groups=[group], labels=np.array([0] * 5 + [-1]))
    table = {"prediction": np.array(["novel"] * 5 + ["known"]), "novelty_score": novelty}
    candidate, known = sections_of(TASKS["novel"], table, 0.5, found)
    assert set(candidate.positions[:2]) == {1, 3}
    assert (candidate.positions[2:].tolist(), known.positions.tolist()) == ([4, 2, 0], [5])


def test_numbers_as_answers_make_two_sections_not_one_each():
    values = np.array([0.3, 2.5, -1.0, 0.7, 9.0])
    sections = sections_of(TASKS["pu"], {"prediction": values, "score": values}, None, None)
    assert [each.positions.tolist() for each in sections] == [[4, 1, 3], [2, 0]]


def test_a_small_group_is_on_the_map_of_a_large_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_page, "MAX_CARDS", 2)
    monkeypatch.setattr(bag_page, "MAX_MAP_POINTS", 3)
    drawn = []

    def plot_map(points, names, **more):
        drawn.extend(names)
        return report.plot_map(points, names, **more)

    monkeypatch.setattr(bag_page, "plot_map", plot_map)
    model, (bags, _) = bagwise.PoolingClassifier().fit(*slides(20, 0)), slides(200, 1)
    report.write_report(tmp_path / "page.html", model, bags[[0, *range(1, 200, 2)]])
    assert sorted(drawn) == ["normal", "normal", "tumour"]


def test_an_undecided_ranking_shows_no_threshold(tmp_path):
    bags, y = slides(20, 0)
    model = bagwise.PUClassifier().fit(bags, y == "tumour")
    for answer, has_threshold in [("positive", True), ("undecided", False)]:
        table = {"bag": bags.ids, "prediction": np.full(20, answer), "score": np.arange(20.0)}
        report.write_report(tmp_path / "page.html", model, bags.replace(origins=None), table=table)
        assert (
            "are called positive" in (tmp_path / "page.html").read_text("utf-8")
        ) == has_threshold


def test_a_search_explains_the_top_of_its_ranking_with_no_gap(monkeypatch):
    monkeypatch.setattr(bag_page, "MAX_CARDS", 8)
    bags, y = slides(80, 100)
    model = bagwise.PUClassifier(prior=0.4).fit(bags, (y == "tumour") & (np.arange(80) < 40))
    step = report.NextStep(["bagwise", "find"], verdicts=("hit", "miss"))
    sections = bag_page.describe_batch(model, bags, next_step=step)["sections"]
    assert [card["facts"][0] for card in sections[0][1]] == [f"rank {n}" for n in range(1, 9)]


def test_a_merged_bag_shows_the_slide_of_its_strongest_patch():
    places = {"x": [np.nan, np.nan, 0, 256], "y": [np.nan, np.nan, 0, 0], "part": list("aabb")}
    case = Bags([np.eye(4)], origins=places)
    shown = evidence.evidence_for(case, np.array([0, 1, -1.0, 2]), {})
    assert (shown["part"], shown["grid"].scores.tolist()) == ("b", [[-1, 2]])
    assert evidence.evidence_for(case, np.array([0, 3, -1.0, 2]), {})["kind"] == "rows"


def test_top_rows_show_their_features():
    bag = Bags([[[1.5, 2], [3e-5, 4]]], feature_names=["size", "score"])
    shown = evidence.evidence_for(bag, np.array([0.1, 0.9]), {})
    assert shown["names"] == ["score", "instance", "size", "score"]
    assert shown["rows"] == [(0.9, 1, "3e-05", "4"), (0.1, 0, "1.5", "2")]


def test_the_score_plot_splits_exactly_at_the_threshold():
    axes = Figure().add_subplot()
    assert report.plot_scores([*np.linspace(0, 1, 101), 1e9], 0.795, axes) is axes
    assert [sum(bars.datavalues) for bars in axes.containers] == [80, 21]
    assert axes.get_title("right") == "1 more, up to 1e+09 →"


def test_scores_that_hardly_differ_are_drawn_and_limits_keep_the_doubtful_in_view():
    [bars] = report.plot_scores([1 / 3, np.nextafter(1 / 3, 1)] * 6).containers
    assert sum(bars.datavalues) == 12
    [bars] = report.plot_scores([0.51, *np.linspace(0.99, 1, 20)], limits=(0, 1)).containers
    assert bars.datavalues[[20, 39]].tolist() == [1, 20]


def test_plots_take_a_fitted_model():
    model, (bags, _) = bagwise.PUClassifier(prior=0.3), slides(20, 1)
    train, y = slides(60, 0)
    model.fit(train, (y == "tumour") & (np.arange(60) < 30))
    below, above = report.plot_scores(model, bags=bags).containers
    assert (sum(below.datavalues), sum(above.datavalues)) == (10, 10)
    legend = report.plot_map(model, bags=bags).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["not positive", "positive"]


def test_the_heat_map_puts_each_score_at_its_coordinates():
    axes = report.plot_heat_map([0, 256, 768, 0], [0, 0, 0, 256], [1, 2, 3, -4])
    expected = [[1, 2, np.nan, 3], [-4, np.nan, np.nan, np.nan]]
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), expected)
