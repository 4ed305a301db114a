"""Judging a batch as a whole from the command line, on the example tables of planted truth."""

import html
import io
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bagwise

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED = np.array(["diatom", "ciliate", "copepod", "novel"] * 12)
NUMBER = pl.col("bag").str.slice(-2).cast(int)


def read(text):
    return pl.read_csv(io.StringIO(text))


def page(name="page.html"):
    return html.unescape(Path(name).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    bags, y = bagwise.read_bags(EXAMPLES / "train.csv")
    bagwise.save_model(bagwise.OpenSetClassifier().fit(bags, y), path)
    return path


@pytest.fixture(autouse=True)
def workspace(fitted, tmp_path, monkeypatch):
    for path in (fitted, EXAMPLES / "train.csv", EXAMPLES / "new.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


def write_new(name, chosen):
    pl.read_csv("new.csv").filter(chosen).write_csv(name)


def test_predict_points_to_adapt_which_finds_the_new_class_and_keeps_the_model(run):
    before = Path("m").read_bytes()
    assert "With --adapt" in run("predict", "m", "new.csv").err
    done = run("predict", "m", "new.csv", "--adapt", "--report", "page.html")
    assert np.mean(read(done.out)["prediction"].to_numpy() == EXPECTED) > 0.95
    assert "With --adapt" not in done.err
    assert "together" in page()
    assert Path("m").read_bytes() == before


def test_a_batch_too_small_to_learn_from_is_judged_bag_by_bag(run):
    write_new("few.csv", NUMBER.is_in([4, 8, 12]))
    alone, adapted = run("predict", "m", "few.csv"), run("predict", "m", "few.csv", "--adapt")
    assert "Something new" in alone.err
    assert "--adapt" not in alone.err
    assert "each is judged alone" in adapted.err
    assert "changed no answer" in adapted.err
    assert read(adapted.out)["prediction"].equals(read(alone.out)["prediction"])


def test_an_empty_batch_and_one_of_training_bags_are_told(run):
    write_new("none.csv", NUMBER < 0)
    assert "none.csv: The table has no data rows" in run("predict", "m", "none.csv", "--adapt").err
    assert "learns nothing new" in run("predict", "m", "train.csv", "--adapt").err


@pytest.mark.parametrize("flags", [[], ["--adapt"]])
def test_a_false_discovery_rate_and_a_coverage(run, flags):
    done = run(
        "predict", "m", "new.csv", "--false-discovery-rate", 0.125, "--coverage", 0.9, *flags
    )
    table, is_new = read(done.out), EXPECTED == "novel"
    is_called = table["prediction"].to_numpy() == "novel"
    assert is_called[is_new].sum() >= 10
    assert is_called[~is_new].sum() <= 3
    assert "at most 12.5% are false alarms" in done.err
    sets = table["possible_classes"].fill_null("").to_numpy()[~is_new]
    assert np.mean([name in own for name, own in zip(EXPECTED[~is_new], sets, strict=True)]) > 0.75


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--coverage", 90], "--coverage must be a number above 0 and below 1, not 90."),
        (["--false-discovery-rate", 0], "--false-discovery-rate must be"),
        (["--false-discovery-rate", 0.1, "--false-novel-rate", 0.1], "Give one of them"),
    ],
)
def test_a_wrong_rate_is_refused_before_the_data_is_read(run, flags, message):
    assert message in run("predict", "m", "missing.csv", *flags).err


def test_a_rate_that_no_bag_can_meet_says_so(run):
    done = run("predict", "m", "new.csv", "--false-discovery-rate", 0.001)
    assert "too low for any bag" in done.err
    assert "novel" not in read(done.out)["prediction"]


def test_a_batch_in_other_units_is_told_once_and_on_the_page(run):
    run("fit", "train.csv", "--closed", "-o", "closed")
    pl.read_csv("new.csv").with_columns(pl.exclude("bag") * 10).write_csv("scaled.csv")
    done = run(
        "predict",
        "closed",
        "scaled.csv",
        "--adapt",
        "--report",
        "page.html",
        "--instances",
        "i.csv",
    )
    assert done.err.count("unlike the training bags") == 1
    assert "unlike the training records" in page()


def test_a_class_that_trickles_in_is_found_in_the_pooled_days_and_taught(run):
    days = [f"day{day}.csv" for day in range(4)]
    for day, name in enumerate(days):
        own = pl.read_csv("new.csv").filter(NUMBER.is_between(12 * day + 1, 12 * day + 12))
        own.with_columns(bag=pl.format("jar{}", (NUMBER - 1) % 12)).write_csv(name)
    assert read(run("discover", "m", days[0]).out)["candidate"].is_null().all()
    assert run("discover", "m", *days, "-o", "found.csv").code == 0
    table = pl.read_csv("found.csv")
    assert table["bag"][13] == "day1.csv/jar1"
    is_grouped = pl.col("candidate").is_not_null()
    assert np.mean(table.select(is_grouped).to_numpy()[:, 0] == (EXPECTED == "novel")) > 0.9
    table.with_columns(label=pl.when(is_grouped).then(pl.lit("rotifer"))).write_csv("found.csv")
    done = run("update", "m", "found-pooled.npz", "--labels", "found.csv", "-o", "m")
    assert "New classes: rotifer" in done.err


def test_bags_that_two_inputs_share_count_once(run):
    write_new("monday.csv", NUMBER <= 12)
    write_new("so_far.csv", NUMBER <= 14)
    done = run("discover", "m", "monday.csv", "so_far.csv", "monday.csv")
    table = read(done.out)
    assert "12 bags of so_far.csv were in an earlier input" in done.err
    assert len(table) == table["bag"].n_unique() == 14
    assert table["candidate"].is_null().all()  # three rotifers, however often they are given


def test_the_page_of_pooled_inputs_shows_the_texts_of_each(run):
    rng = np.random.default_rng(0)

    def write(name, topics, start):
        texts = [" ".join(f"{t}{n}" for n in rng.integers(9, size=30)) for t in topics]
        ids = [f"paper{start + n}" for n in range(len(topics))]
        pl.DataFrame({"id": ids, "label": topics, "text": texts}).write_csv(name)
        return texts[0][:20]

    write("known.csv", ["cat", "dog"] * 12, 100)
    starts = [write(name, ["cat", "dog"] * 3, at) for name, at in (("a.csv", 0), ("b.csv", 3))]
    run("fit", "known.csv", "--encoder", "tfidf", "-o", "texts")
    assert run("discover", "texts", "a.csv", "b.csv", "--report", "page.html").code == 0
    assert all(start in page() for start in starts)


def test_fit_adapts_to_blank_labels_but_not_to_test_bags_and_update_starts_afresh(run):
    marked = pl.when(NUMBER > 40).then(pl.lit("test")).otherwise(pl.lit("train"))
    parts = [
        pl.read_csv("train.csv").with_columns(split=pl.lit("train")),
        pl.read_csv("new.csv").with_columns(split=marked),
    ]
    pl.concat(parts, how="diagonal").write_csv("both.csv")
    done = run("fit", "both.csv", "-o", "adapted")
    assert "Its answers for the 40 bags with no label" in done.err
    assert "adapted to 40 bags with no label, and holds instances" in done.err
    assert np.mean(bagwise.load_model("adapted").transduction_ == EXPECTED[:40]) > 0.9
    later = read(run("predict", "adapted", "new.csv").out)["prediction"].to_numpy()[40:]
    assert np.mean(later == EXPECTED[40:]) > 0.8

    done = run("update", "adapted", "--forget", "lake-01", "-o", "adapted")
    assert "40 bags with no label is dropped" in done.err
    assert not hasattr(bagwise.load_model("adapted"), "transduction_")


@pytest.mark.parametrize(
    ("n_sites", "message"), [(4, "Sites were held out"), (2, "three or more sites")]
)
def test_fit_says_whether_it_allows_for_new_sites(run, n_sites, message):
    place = pl.format("lake {}", pl.col("bag").rank("dense") % n_sites)
    pl.read_csv("train.csv").with_columns(place=place).write_csv("sites.csv")
    assert message in run("fit", "sites.csv", "--site-column", "place", "-o", "sited").err
