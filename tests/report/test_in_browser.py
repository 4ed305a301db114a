"""Whole jobs in Chromium, from file:// and offline, down to running the command that is shown."""

import io
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import bagwise
from bagwise import Bags, report
from bagwise.datasets import make_digit_bags
from bagwise.report import bag_page

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\">$^$"


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open a page of the test's folder. A script error or a fetch fails the test."""
    monkeypatch.chdir(tmp_path)
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(20_000)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda note: note.type == "error" and faults.append(note.text))

    def visit(name="page.html"):
        tab = context.new_page()
        tab.goto((tmp_path / name).as_uri())
        return tab

    yield visit
    context.close()
    assert not faults


@pytest.fixture
def succeed(run):
    def succeed(*words):
        result = run(*words)
        assert result.code == 0, result.err
        return result

    return succeed


def save(tab, batch=None):
    """Press the button. Returns the labels by bag, and the shown command's arguments."""
    with tab.expect_download() as started:
        (batch or tab).get_by_text("Save labels").click()
    started.value.save_as(name := started.value.suggested_filename)
    table = pl.read_csv(name, infer_schema=False).drop_nulls("label")
    return dict(table["bag", "label"].rows()), shlex.split(
        (batch or tab).locator(".next code").text_content()
    )[1:]


def ids(cards):
    return cards.locator(".id").all_text_contents()


def column(tab, name):
    at = tab.locator(".table th button").all_text_contents().index(name) + 1
    return tab.locator(f".table td:nth-child({at})").all_text_contents()


def test_a_class_is_named_in_the_page_and_taught_by_its_command(visit, succeed):
    model = "it's $HOME.bagwise"
    succeed("fit", EXAMPLES / "train.csv", "-o", model)
    succeed("discover", model, EXAMPLES / "new.csv", "-o", "found.csv", "--report", "page.html")
    members = pl.read_csv("found.csv").filter(candidate="candidate 1")
    tab = visit()
    cards = tab.locator("section").first.locator(".card")
    shown = ids(cards)
    assert sorted(shown) == sorted(members["bag"])
    assert tab.is_disabled("text=Save labels")

    tab.fill("h2 input", "novel")
    assert tab.is_disabled("text=Save labels")
    tab.fill("h2 input", "rotifer")
    cards.first.get_by_text("Strike out").click()
    for key in "jxxu":  # strike out the second and third, and take the third back
        tab.keyboard.press(key)
    tab.keyboard.press("j")
    tab.keyboard.press("e")
    tab.keyboard.type("diatom\n")
    known = tab.locator("section").last.locator(".card").first
    known.get_by_text("Confirm").click()
    expected = dict.fromkeys(shown[2:], "rotifer")
    expected |= {shown[3]: "diatom", ids(known)[0]: known.locator(".tag").text_content()}

    tab.reload()
    assert tab.input_value("h2 input") == "rotifer"
    labels, command = save(tab)
    assert labels == expected
    succeed(*command)
    taught = bagwise.load_model(model)
    new, _ = bagwise.read_bags(EXAMPLES / "new.csv", model=taught)
    assert set(taught.predict(new[np.isin(new.ids, shown[4:])])) == {"rotifer"}

    # Further work gives the table another name, so the command cannot take the old download.
    known.get_by_text("Clear").click()
    assert "Not saved" in tab.text_content(".review output")
    assert not Path(shlex.split(tab.text_content(".next code"))[-1]).exists()


def test_a_search_goes_round_with_hits_and_rejections(visit, succeed):
    table = pl.read_csv(EXAMPLES / "few_labels.csv").rename({"label": "kind", "bag": "jar"})
    table.write_csv("jars.csv")
    marked = dict(table.drop_nulls("kind")["jar", "kind"].rows())
    options = ["--bag-column", "jar", "--label-column", "kind", "--report", "page.html"]
    succeed("find", "jars.csv", "--positive", "diatom", *options, "-o", "ranked.csv")
    for keys in ("yy", "xyx"):
        best = pl.read_csv("ranked.csv")["bag"].to_list()
        assert not set(best) & set(marked)
        tab = visit()
        assert ids(tab.locator(".card"))[:3] == best[:3]
        for key in "o" + keys:  # read and judge in the viewer
            tab.keyboard.press(key)
        assert tab.text_content("dialog h3") == best[len(keys)]
        tab.keyboard.press("Escape")
        verdicts = [{"y": "diatom", "x": "not diatom"}[key] for key in keys]
        marked |= dict(zip(best, verdicts, strict=False))
        labels, command = save(tab)
        assert labels == marked
        succeed(*command)
    assert pl.read_csv("ranked.csv").height == table["jar"].n_unique() - len(marked)


@pytest.fixture
def discovered(visit, succeed):
    succeed("fit", EXAMPLES / "train.csv", "-o", "model")
    succeed("discover", "model", EXAMPLES / "new.csv", "--report", "page.html")
    return visit()


def test_a_typed_correction_stands_and_a_slip_is_called_a_new_class(discovered):
    tab, classes = discovered, bagwise.load_model("model").classes_.tolist()
    card = tab.locator("section").last.locator(".card").first
    other = next(name for name in classes if name != card.locator(".tag").text_content())
    card.focus()
    tab.keyboard.type(f"e{other[:-1]}")
    assert f"Did you mean “{other}”" in card.locator(".remark").text_content()
    assert "(new class)" in tab.text_content(".review output")
    tab.keyboard.type(other[-1])
    tab.keyboard.press("Escape")
    tab.keyboard.press("y")
    card.get_by_text("Confirm").click()
    with tab.expect_download():
        tab.keyboard.press("s")
    assert save(tab)[0] == {ids(card)[0]: other}


def test_a_member_struck_after_an_update_is_forgotten(discovered, succeed):
    tab = discovered
    tab.keyboard.type("nrotifer\n")
    succeed(*save(tab)[1])
    card = tab.locator(".card").first
    held = bagwise.load_model("model").taught()["bag"].tolist()
    assert ids(card)[0] in held
    card.get_by_text("Strike out").click()
    succeed(*save(tab)[1])
    assert sorted([*bagwise.load_model("model").taught()["bag"], ids(card)[0]]) == sorted(held)


def test_work_belongs_to_the_photograph_and_not_to_its_name(visit, succeed):
    rng = np.random.default_rng(0)

    def photograph(name, colour):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.clip(rng.normal(colour, 20, (24, 24, 3)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(name)

    def labels_in(folder):
        succeed("predict", "model", folder, "--report", "page.html")
        return visit().get_by_label("Label of image.png").first

    for at in range(6):
        photograph(f"train/red/{at}.png", (200, 0, 0))
        photograph(f"train/blue/{at}.png", (0, 0, 200))
    for name in ("s1/image.png", "s1/other.png", "s2/image.png", "s2/other.png"):
        photograph(name, (200, 0, 0))
    succeed("fit", "train", "--encoder", "sbn", "-o", "model")
    labels_in("s1").fill("pink")
    assert labels_in("s2").input_value() == ""
    photograph("s1/other.png", (0, 0, 200))
    assert labels_in("s1").input_value() == "pink"


@pytest.fixture
def articles(visit, succeed, monkeypatch):
    """Round one of a search, with two hits and three rejections under a word of the user's own."""
    monkeypatch.setattr(bag_page, "MAX_CARDS", 6)
    topics = ["bees and pesticides", "banks and rates", "goals and referees", "ovens and butter"]
    labels = ["include", "exclude", "Exclude", "exclude", "include", *[""] * 35]
    abstracts = [f"A study of {topics[at % 4]}, the <b>{at}th</b>." for at in range(40)]
    names, titles = ([f"{word}{at}" for at in range(40)] for word in ("p", "Paper "))
    columns = {"id": names, "title": titles, "abstract": abstracts, "label": labels}
    pl.DataFrame(columns).write_csv("papers.csv")
    options = ["--positive", "include", "--encoder", "tfidf", "--report", "page.html"]
    succeed("find", "papers.csv", *options, "-o", "ranked.csv")
    return visit()


def test_every_reason_for_a_rejection_is_asked_about(articles, succeed):
    labels = ["include", *(f"reason {at}" for at in range(11)), *[None] * 28]
    pl.read_csv("papers.csv").with_columns(label=pl.Series(labels)).write_csv("papers.csv")
    succeed(
        "find", "papers.csv", "--positive", "include", "--encoder", "tfidf", "--report", "page.html"
    )
    articles.reload()
    for _ in range(11):
        articles.locator(".question.notice").first.get_by_text("Rejected").click()
    saved, command = save(articles)
    assert list(saved.values()) == ["include", *["not include"] * 11]
    assert "11 bags labelled 'not include' are rejected" in succeed(*command).err


def test_no_decision_is_lost_between_rounds_and_any_can_be_changed(articles, succeed):
    tab, best = articles, pl.read_csv("ranked.csv")["bag"].to_list()
    assert "3 records are labelled “exclude”" in tab.text_content(".question")
    tab.locator(".question").get_by_text("Rejected").click()
    tab.locator(".card").first.focus()
    tab.keyboard.type("yxxu")
    labels, command = save(tab)
    assert labels == {"p0": "include", "p4": "include", best[0]: "include"} | dict.fromkeys(
        ["p1", "p2", "p3", best[1]], "exclude"
    )
    tab.locator(".card").nth(2).focus()
    tab.keyboard.type("yy")  # after saving
    succeed(*command)
    tab.reload()
    assert tab.text_content(".review output") == "Labelled: 2 include. Not saved yet."
    assert tab.text_content(".history-count").startswith("3 hits and 4 rejections")
    tab.get_by_label(f"Label of {best[1]}", exact=True).select_option(label="hit")
    tab.get_by_label("Label of p1", exact=True).select_option(label="not read")
    later, command = save(tab)
    del labels["p1"]
    assert later == labels | dict.fromkeys(best[1:4], "include")
    succeed(*command)
    assert "p1" in pl.read_csv("ranked.csv")["bag"]


def test_any_record_is_read_by_its_title_and_a_double_click_judges_one(articles):
    tab, last = articles, pl.read_csv("ranked.csv").row(-2, named=True)
    assert set(tab.locator(".preview > bdi").all_text_contents()) == {"p0", "p4"}
    tab.keyboard.type(f"/{last['title']}\n\n")
    assert f"<b>{last['bag'][1:]}th</b>" in tab.inner_text("dialog .whole")
    tab.keyboard.press("Escape")
    tab.get_by_text("Read in full").first.click()
    tab.locator("dialog").get_by_text("Reject").dblclick()
    assert tab.text_content(".review output").startswith("Labelled: 1 not include.")
    tab.keyboard.press("u")
    assert tab.text_content("dialog h3") == ids(tab.locator(".card"))[0]
    assert tab.text_content(".review output") == "No new decision yet."


def test_a_phone_has_room_for_the_facts_and_the_label_box(discovered):
    tab = discovered
    tab.set_viewport_size({"width": 390, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    box = tab.locator(".card input").nth(1)
    box.fill("rotifer")
    assert tab.locator(".review").bounding_box()["y"] > box.bounding_box()["y"] + 40
    tab.keyboard.type("\no")
    assert tab.locator("dialog header .note").bounding_box()["width"] > 300


def test_number_filters_are_right_or_refused(visit):
    marks = np.arange(40) < 12
    bags = Bags(np.random.default_rng(0).normal(size=(40, 2, 2)) + 6 * marks[:, None, None])
    model = bagwise.PUClassifier().fit(bags, marks)
    scores, chances = 1000.0 * np.arange(40) + 0.5, np.arange(40) / 400
    table = {"bag": bags.ids, "prediction": bags.ids, "score": scores, "probability": chances}
    report.write_report("page.html", model, bags, table=table)
    tab = visit()
    for name, typed, expected in [
        ("score", ">19,000", "21 of"),
        ("score", ">1000 <3000", "2 of"),
        ("score", "<= 0,5", "1 of"),
        ("score", "1 2", "Type a number"),
        ("score", "> ten", "Type a number"),
        ("probability", "<1%", "4 of"),
        ("probability", "<1,250", "Type 1,250 as 1250 or as 1.250"),
    ]:
        tab.get_by_label(f"Filter by {name}").fill(typed)
        assert tab.text_content(".paging output").startswith(expected), typed
        tab.get_by_label(f"Filter by {name}").fill("")


def test_several_labels_are_filtered_by_one(visit):
    instances = np.random.default_rng(0).normal(size=(60, 1, 3))
    model = bagwise.MultiLabelClassifier().fit(instances, instances[:, 0] > 0)
    report.write_report("page.html", model, instances[:20])
    tab = visit()
    tab.get_by_label("Filter by label").select_option("1")
    expected = sorted(np.flatnonzero(model.predict(instances[:20])[:, 1]).astype(str))
    assert sorted(ids(tab.locator(".card:visible"))) == sorted(column(tab, "name")) == expected


def test_the_shown_command_reads_the_data_as_the_first_did(visit, succeed):
    succeed("fit", EXAMPLES / "train.csv", "-o", "model")
    new, _ = bagwise.read_bags(EXAMPLES / "new.csv")
    cases = pl.DataFrame({"bag": new.ids, "case_id": [f"c{at // 2}" for at in range(len(new))]})
    Path("cases.csv").write_text(cases.with_columns(ward=pl.lit("A")).write_csv(), "utf-16")
    Path("new.csv").write_text((EXAMPLES / "new.csv").read_text(), "utf-16")
    options = ["--labels", "cases.csv", "--ignore-column", "ward", "--encoding", "utf-16"]
    succeed("predict", "model", "new.csv", *options, "--merge-groups", "--report", "page.html")
    tab = visit()
    tab.locator(".table").get_by_label("Label of c1", exact=True).fill("diatom")
    labels, command = save(tab)
    assert labels == dict.fromkeys(new.ids[2:4], "diatom")
    before = bagwise.load_model("model").n_bags_seen_
    succeed(*command)
    assert bagwise.load_model("model").n_bags_seen_ == before + 1


def test_users_text_stays_text_in_the_page_and_the_table(visit):
    train, y = make_digit_bags(45, half="first")
    y = np.where(y == "one", MARKUP, np.where(y == "two", "珪藻\x1b" + "ب" * 300, y))
    train = train.replace(ids=np.char.add(MARKUP, train.ids))
    model = bagwise.OpenSetClassifier().fit(train, y)
    odd = [MARKUP, "=1+1", "'@a", 'a,"b"\nc', " padded ", "-5", "007", "__proto__", "長" * 200]
    bags, _ = make_digit_bags(len(odd), half="second")
    bagwise.write_bags(bags := bags.replace(ids=odd), None, "new.npz")
    report.write_report("page.html", model, bags, training_data=train)
    tab = visit()
    assert sorted(ids(tab.locator(".card"))) == sorted(column(tab, "name")) == sorted(odd)
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    typed = ['=HYPERLINK("x")', "ワムシ", MARKUP] * 3
    for box, text in zip(tab.locator(".table td input").all(), typed, strict=True):
        box.fill(text)
    labels, command = save(tab)
    assert labels["'=1+1"] == "ワムシ"
    assert labels[MARKUP] == "'" + typed[0]
    assert bagwise.read_bags("new.npz", labels=command[-1])[1].tolist() == typed
    assert tab.title() != "ran"


def test_every_one_of_100_000_bags_is_found_sorted_and_counted(visit, monkeypatch):
    monkeypatch.setattr(bag_page, "MAX_CARDS", 4)
    monkeypatch.setattr(bag_page, "MAX_MAP_POINTS", 10)
    rng = np.random.default_rng(100)
    scores = rng.normal(size=100_000)
    bags = Bags.from_matrix(scores[:, None], np.arange(100_001))
    model = bagwise.PUClassifier().fit(bags[:40], scores[:40] > 1)
    table = {"bag": bags.ids, "prediction": np.where(scores > 0, "tech", "not tech")}
    report.write_report("page.html", model, bags, table=table | {"score": scores})
    tab = visit()
    tab.click(".table th button:text-is('score')")
    assert column(tab, "name") == bags.ids[np.argsort(scores)[:100]].tolist()
    tab.click("text=Next")
    assert column(tab, "rank")[0] == "99900"
    tab.get_by_label("Filter by prediction").select_option(f"tech ({np.sum(scores > 0):,})")
    assert set(column(tab, "prediction")) == {"tech"}
    tab.get_by_label("Filter by score").fill("> 2")
    assert tab.text_content(".paging output").startswith(
        f"{np.sum(scores > 2):,} of 100,000 records"
    )
    tab.get_by_label("Filter by score").fill("")
    tab.get_by_label("Filter by prediction").select_option("all")
    tab.get_by_label("Filter by name").fill("9999")
    assert column(tab, "name") == ["9999"]


def test_an_article_and_its_nearest_training_articles_are_read_whole(visit, succeed):
    topics = {"sport": "goal match <b>referee</b>. ", "food": "butter oven <b>recipe</b>. "}
    for topic, words in topics.items():
        Path("texts", topic).mkdir(parents=True)
        for number in range(6):
            filler = f"Weather monday street number{number}. " * 12
            text = f"{filler}\n\n{(words * 12).strip()}\n\n{filler}"
            Path("texts", topic, f"{number}.txt").write_text(text)
    succeed("fit", "texts", "-o", "model", "--encoder", "tfidf", "--closed")
    succeed("predict", "model", "texts", "--report", "page.html")
    tab = visit()
    card = tab.locator(".card").first
    name = ids(card)[0]
    deciding = (topics[name.partition("/")[0]] * 12).strip()
    assert card.locator("blockquote").all_text_contents() == [deciding]
    card.get_by_text("Read in full").click()
    assert tab.text_content("dialog .whole").strip() == Path("texts", name).read_text().strip()
    assert tab.locator("dialog mark").all_text_contents() == [deciding]
    assert tab.text_content("dialog .note").startswith("probability ")
    tab.keyboard.press("Escape")
    card.locator(".preview").last.click()
    neighbour = Path("texts", tab.text_content("dialog h3"))
    assert tab.inner_text("dialog .whole").strip() == neighbour.read_text().strip()


def test_a_heat_map_zooms_with_its_thumbnail(visit):
    instances = np.random.default_rng(100).normal(size=(12, 4, 2))
    places = {"x": np.tile([256, 512, 256, 512], 12), "y": np.tile([0, 0, 256, 256], 12)}
    bags = Bags(instances, origins=places)
    model = bagwise.BagClassifier().fit(bags, ["tumour", "normal"] * 6)
    Path("thumbnails").mkdir()
    Image.new("RGB", (64, 64), "pink").save("thumbnails/0.png")
    report.write_report("page.html", model, bags[:1], thumbnails="thumbnails", thumbnail_scale=16)
    tab = visit()
    tab.click(".picture")
    before = tab.locator("dialog .picture").bounding_box()
    tab.keyboard.press("+")
    slide, heat = (each.bounding_box() for each in tab.locator("dialog img").all())
    assert slide["width"] == pytest.approx(2 * before["width"], abs=1)
    assert heat["width"] == pytest.approx(slide["width"] / 2, abs=1)
    assert heat["x"] - slide["x"] == pytest.approx(slide["width"] / 4, abs=1)
    assert "Red speaks for tumour" in tab.inner_text("dialog")

    # The pink of the stain shows only without the scores, so it cannot pass for evidence.
    def tint():
        return np.ptp(
            Image.open(io.BytesIO(tab.locator("dialog .stage").screenshot())).getpixel(glass)[:3]
        )

    tab.keyboard.press("-")
    slide, stage = (tab.locator(f"dialog {part}").bounding_box() for part in (".picture", ".stage"))
    glass = (int(slide["x"] - stage["x"]) + 10, int(slide["y"] - stage["y"]) + 10)
    assert tint() < 3
    tab.uncheck("dialog .overlay")
    assert tint() > 50


def test_a_card_keeps_the_remark_on_its_thumbnail(visit, tmp_path):
    places = {"x": np.tile([0, 256], 12), "y": np.zeros(24)}
    instances = np.random.default_rng(0).normal(size=(12, 2, 3))
    bags = Bags(instances + 9 * (np.arange(12) % 2)[:, None, None], origins=places)
    Image.new("RGB", (8, 8)).save(tmp_path / "other.png")
    model = bagwise.BagClassifier().fit(bags, ["normal", "tumour"] * 6)
    with pytest.warns(bagwise.BagwiseWarning, match="No thumbnail"):
        report.write_report("page.html", model, bags[:1], thumbnails=tmp_path)
    card = visit().locator(".card")
    card.locator("input").fill("stroma")
    remarks = card.locator(":scope > .why .remark, :scope > .remark").all_text_contents()
    assert remarks == ["No thumbnail is named 0.", "“stroma” will be a new class."]


def test_the_demo_shows_both_jobs_and_keeps_their_work_apart(visit, succeed):
    succeed("demo", "--report", "page.html")
    tab = visit()
    assert "handwritten digits" in tab.text_content(".finding")
    tab.get_by_label("Filter by candidate").select_option("=candidate 1")
    table = tab.locator(".table").first
    assert "candidate 2" not in table.locator("tbody").text_content()
    assert table.locator("tbody tr").count() == tab.locator("#batch-1-1 .card").count()
    tab.click("nav >> text=Find more")
    tab.get_by_text("Hit", exact=True).first.click()
    said = tab.locator(".review output").all_text_contents()
    assert said == ["No new label yet.", "Labelled: 1 three. Not saved yet."]
    assert "`" not in tab.inner_text("body")
    succeed(*save(tab, tab.locator("#batch-2"))[1])
    tab.locator("h2 input").first.fill("four")
    succeed(*save(tab, tab.locator("#batch-1"))[1])
    assert "four" in bagwise.load_model("page-files/digits.bagwise").classes_
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 30)"


def test_the_evaluation_page_sorts_by_number(visit, succeed):
    methods = ["--method", "pooling", "--method", "citation-knn", "--method", "mi-svm"]
    succeed(
        "evaluate",
        EXAMPLES / "train.csv",
        "--protocol",
        "cv",
        "--repeats",
        1,
        *methods,
        "--report",
        "page.html",
    )
    table = visit().locator(".table").first
    at = table.locator("th button").all_text_contents().index("accuracy") + 1
    cells = table.locator(f"td:nth-child({at})")
    best_first = cells.all_text_contents()
    table.locator("th button").nth(at - 1).click()
    assert cells.all_text_contents() == sorted(best_first, key=lambda text: float(text.split()[0]))
    assert table.locator("th").nth(at - 1).get_attribute("class") == "number"
