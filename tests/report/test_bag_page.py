import re
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure

import bagwise
from bagwise import Bags, report
from bagwise.datasets import make_digit_bags
from bagwise.report import bag_page, evidence

HOSTILE = "<script>document.title='hacked'</script>$^$"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    train, y = make_digit_bags(45, half="first")
    y = np.where(y == "one", HOSTILE, y)
    model = bagwise.OpenSetClassifier().fit(train.replace(ids=np.char.add(HOSTILE, train.ids)), y)
    test, _ = make_digit_bags(24, (0, 1, 4), half="second")
    test = test.replace(ids=[HOSTILE, *test.ids[1:]])
    path = tmp_path_factory.mktemp("report") / "page.html"
    report.write_report(path, model, test)
    return path, model.novelty_score(test)


def test_users_text_stays_text_and_nothing_is_fetched(page):
    html = page[0].read_text("utf-8")
    assert html.count("<script>") == 1
    assert "&lt;script&gt;" in html
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="(.*?)"', html))


@pytest.mark.slow
def test_the_table_sorts_and_filters_in_a_browser(page):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    path, novelty = page
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        errors = []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(path.as_uri())
        assert tab.title() != "hacked"
        assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        tab.click("th:has-text('novelty score')")
        shown = tab.locator(".table td:nth-child(4)").all_text_contents()
        np.testing.assert_allclose(np.array(shown, float), np.sort(novelty), atol=1e-3)
        tab.fill("input", "bag-013 train")
        assert tab.locator(".table tbody tr:visible").count() == 0
        tab.fill("input", "BAG-013")
        assert tab.locator(".table tbody tr:visible td:first-child").all_text_contents() == [
            "bag-013"
        ]
        assert not errors


def slides(n_bags, seed):
    rng = np.random.default_rng(seed)
    instances = rng.normal(size=(n_bags, 6, 3))
    instances[::2, 4, 0] += 8
    grid = {"x": np.tile([0, 256, 512], 2 * n_bags), "y": np.tile(np.repeat([0, 256], 3), n_bags)}
    return Bags(instances, origins=grid), np.resize(["tumour", "normal"], n_bags)


def test_a_large_batch_shows_the_leading_bags_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_page, "MAX_ROWS", 6)
    monkeypatch.setattr(bag_page, "MAX_CARDS", 2)
    model, (bags, _) = bagwise.PoolingClassifier().fit(*slides(20, 0)), slides(30, 1)
    report.write_report(tmp_path / "page.html", model, bags)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "6 most informative of 30 bags" in html
    assert html.count("Heat map of instance scores") == 2
    assert f'id="bag-{model.class_scores(bags).max(axis=1).argmax()}"' in html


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


def test_a_merged_bag_shows_the_slide_of_its_strongest_patch():
    places = {"x": [np.nan, np.nan, 0, 256], "y": [np.nan, np.nan, 0, 0], "part": list("aabb")}
    case = Bags([np.eye(4)], origins=places)
    slide = Bags([np.eye(2)], origins={"x": [0, 256], "y": [0, 0]})
    expected = evidence.evidence_for(slide, np.array([-1.0, 2]), None) | {"part": "b"}
    assert evidence.evidence_for(case, np.array([0, 1, -1.0, 2]), None) == expected
    assert evidence.evidence_for(case, np.array([0, 3, -1.0, 2]), None)["kind"] == "rows"


def test_top_rows_show_their_features():
    bag = Bags([[[1.5, 2], [3e-5, 4]]], feature_names=["size", "score"])
    shown = evidence.evidence_for(bag, np.array([0.1, 0.9]), None)
    assert shown["names"] == ["score", "instance", "size", "score"]
    assert shown["rows"] == [(0.9, 1, "3e-05", "4"), (0.1, 0, "1.5", "2")]


def test_documents_have_their_deciding_passage_highlighted(tmp_path, run):
    topics = {
        "sport": "goal match striker <b>referee</b>",
        "food": "butter flour oven <b>recipe</b>",
    }
    for topic, words in topics.items():
        (tmp_path / "texts" / topic).mkdir(parents=True)
        for number in range(6):
            filler = f"weather monday street number{number} " * 12
            text = f"{filler}\n\n{(words + ' ') * 12}\n\n{filler}"
            (tmp_path / "texts" / topic / f"{number}.txt").write_text(text)
    run("fit", tmp_path / "texts", "-o", tmp_path / "m", "--encoder", "tfidf", "--closed")
    run("predict", tmp_path / "m", tmp_path / "texts", "--report", tmp_path / "page.html")
    marks = re.findall(
        r"<mark>(.*?)</mark>", (tmp_path / "page.html").read_text("utf-8"), re.DOTALL
    )
    assert len(marks) == 12
    assert all("&lt;b&gt;" in mark and "weather" not in mark for mark in marks)


def test_the_score_plot_splits_exactly_at_the_threshold():
    axes = Figure().add_subplot()
    assert report.plot_scores([*np.linspace(0, 1, 101), 1e9], 0.795, axes) is axes
    assert [sum(bars.datavalues) for bars in axes.containers] == [80, 22]


def test_the_heat_map_puts_each_score_at_its_coordinates():
    axes = report.plot_heat_map([0, 256, 768, 0], [0, 0, 0, 256], [1, 2, 3, -4])
    expected = [[1, 2, np.nan, 3], [-4, np.nan, np.nan, np.nan]]
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), expected)
