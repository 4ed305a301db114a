"""fit, predict, discover, update and demo, on the example tables, whose truth is planted."""

import csv
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bagwise

EXAMPLES = Path(__file__).parents[2] / "examples"
NEW_TRUTH = np.array(["diatom", "ciliate", "copepod", "rotifer"] * 12)


def read(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("method", ["auto", "mien"])
def test_fit_predict_discover_and_update(run, method):
    assert run("fit", "train.csv", "-o", "m", "--method", method).code == 0
    predicted = read(run("predict", "m", "new.csv").out)
    assert list(predicted)[:4] == ["bag", "prediction", "nearest_class", "novelty_score"]
    assert predicted["bag"].tolist() == [f"pond-{number:02}" for number in range(1, 49)]
    expected = np.where(NEW_TRUTH == "rotifer", "novel", NEW_TRUTH)
    assert np.mean(predicted["prediction"] == expected) > 0.85

    assert run("discover", "m", "new.csv", "-o", "found.csv").code == 0
    table = Path("found.csv").read_text()
    grouped = read(table)["candidate"] == "candidate 1"
    assert np.mean(grouped == (NEW_TRUTH == "rotifer")) > 0.9
    Path("found.csv").write_text(
        table.replace("candidate 1,", "candidate 1,rotifer").replace('rotifer""', "rotifer")
    )
    Path("train.csv").unlink()
    assert (
        "New classes: rotifer"
        in run("update", "m", "new.csv", "--labels", "found.csv", "-o", "m").err
    )
    assert np.mean(read(run("predict", "m", "new.csv").out)["prediction"] == NEW_TRUTH) > 0.85


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252")])
def test_discover_replaces_its_table_only_until_a_name_is_typed(run, separator, encoding):
    run("fit", "train.csv", "-o", "m")
    assert [run("discover", "m", "new.csv", "-o", "found.csv").code for _ in range(2)] == [0, 0]
    text = Path("found.csv").read_text().replace("candidate 1,", "candidate 1,rädertier", 1)
    typed = text.replace(",", separator).encode(encoding)
    Path("found.csv").write_bytes(typed)
    assert "would be lost" in run("discover", "m", "new.csv", "-o", "found.csv").err
    assert Path("found.csv").read_bytes() == typed


def test_update_takes_teaching_back_and_keeps_the_model_that_it_replaces(run):
    run("fit", "train.csv", "-o", "m")
    before, first = Path("m").read_bytes(), bagwise.load_model("m").taught()["bag"][0]
    said = run("update", "m", "-o", "m", "--rename", "Copepod=crustacean", "--forget", first).err
    assert "\nRenamed copepod to crustacean.\n  diatom: 19 bags (was 20)\n" in said
    assert Path("m.previous").read_bytes() == before
    said = run("update", "m", "-o", "merged", "--rename", "ciliate=crustacean").err
    assert said.startswith("Merged ciliate into crustacean.\nSaved")
    run("update", "m", "-o", "m", "--rename", "diatom=Diatom", "--drop", "ciliate")
    assert bagwise.load_model("m").classes_.tolist() == ["Diatom", "crustacean"]


def test_update_does_not_replace_the_earlier_model_that_it_reads(run):
    run("fit", "train.csv", "-o", "m")
    run("update", "m", "-o", "m", "--drop", "diatom")
    first = Path("m.previous").read_bytes()
    assert "also an input" in run("update", "m.previous", "-o", "m", "--drop", "ciliate").err
    assert Path("m.previous").read_bytes() == first


def test_update_names_the_bags_that_lost_their_label_but_stay_taught(run):
    Path("new.csv").write_text(Path("new.csv").read_text().replace("pond", "lake"))
    run("fit", "train.csv", "-o", "m")
    rows = ["bag,label", *(f"lake-{number:02},rotifer" for number in range(4, 49, 4))]
    teach = ["update", "m", "new.csv", "--labels", "labels.csv", "-o", "m"]
    Path("labels.csv").write_text("\n".join(rows))
    assert "still holds" not in run(*teach).err  # though the training bags have the same ids
    Path("labels.csv").write_text("\n".join(rows[:-1]))
    assert "still holds 'lake-48'." in run(*teach).err


def test_fit_and_predict_say_what_to_expect(run):
    said = run("fit", "train.csv", "-o", "m", "--false-novel-rate", "0.05").err
    assert re.search(r"diatom +20 +\d+%", said)
    assert 3 < float(re.search(r"false-novel rate: ([\d.]+)%", said)[1]) <= 5
    strict, loose = (run("predict", "m", "new.csv", *o) for o in ([], ["--false-novel-rate", 0.5]))
    assert "chance" in strict.err
    assert loose.out.count(",novel,") > strict.out.count(",novel,") + 8


def test_instance_rows_point_at_the_organisms(run):
    run("fit", "train.csv", "-o", "m", "--closed")
    predicted = read(
        run("predict", "m", "new.csv", "--instances", "i.csv", "--explain", "Copepod").out
    )
    assert set(predicted["prediction"]) == {"diatom", "ciliate", "copepod"}
    scores, lines = read(Path("i.csv").read_text()), Path("new.csv").read_text().splitlines()
    own = scores["bag"] == "pond-03"
    best_row = int(scores["row"][own][scores["score"][own].astype(float).argmax()])
    bag, size = lines[1 + best_row].split(",")[:2]
    assert bag == "pond-03"
    assert float(size) > 6


def test_positive_and_unlabelled(run):
    said = run("fit", "few_labels.csv", "-o", "m", "--positive", "Diatom").err
    assert "10 bags labelled 'diatom'" in said
    assert "no label (50)" in said
    predicted = read(run("predict", "m", "new.csv").out)["prediction"]
    assert np.mean(predicted == np.where(NEW_TRUTH == "diatom", "diatom", "not diatom")) > 0.9


def test_columns_are_matched_by_name(run):
    run("fit", "train.csv", "-o", "m")
    lines = Path("new.csv").read_text().splitlines()
    Path("mirrored.csv").write_text("\n".join(",".join(line.split(",")[::-1]) for line in lines))
    assert run("predict", "m", "mirrored.csv").out == run("predict", "m", "new.csv").out


def test_update_matches_text_labels_to_numeric_classes(run):
    bags, y = bagwise.read_bags("train.csv")
    codes = np.unique(y, return_inverse=True)[1]
    bagwise.save_model(bagwise.OpenSetClassifier().fit(bags[codes < 2], codes[codes < 2]), "m")
    bagwise.write_bags(bags[codes == 2], codes[codes == 2], "more.csv")
    assert run("update", "m", "more.csv", "-o", "m").code == 0
    assert bagwise.load_model("m").classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing.csv -o m", "missing.csv"),
        ("fit new.csv -o m", "no labels"),
        ("fit train.csv -o train.csv", "also an input"),
        ("fit train.csv -o nowhere/m", "no folder"),
        ("fit train.csv -o m --method nope", "no method 'nope'"),
        ("fit train.csv -o m --method milble", "needs --positive"),
        ("fit train.csv -o m --method mien --closed", "--closed"),
        ("fit train.csv -o m --positive whale", "No bag is labelled 'whale'"),
        ("fit train.csv -o m --prior 0.2", "--prior does not apply"),
        ("fit train.csv -o m --set colour=red", "NAME=VALUE"),
        ("fit train.csv -o m --false-novel-rate 5", "--false-novel-rate of"),
        ("fit train.csv -o m --set penalty=-1", "--set penalty of"),
        ("fit few_labels.csv -o m --closed", "only one class"),
        ("predict train.csv new.csv", "is not a model"),
        ("predict missing new.csv", "missing"),
        ("predict m new.csv -o m", "also an input"),
        ("predict m new.csv -o out.xlsx", "Name it .csv"),
        ("fit new.csv --labels train.csv -o train.csv", "also an input"),
        ("update m new.csv -o m", "no labels"),
    ],
)
def test_a_mistake_is_one_message_and_loses_nothing(run, arguments, message):
    bagwise.save_model(bagwise.OpenSetClassifier().fit(*bagwise.read_bags("train.csv")), "m")
    before = {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}
    result = run(*arguments.split())
    assert (result.code, result.out, result.err.count("Error:")) == (1, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().glob("*") if path.is_file()} == before


def test_demo_measures_both_jobs_and_shows_digits(run):
    printed = run("demo").out
    alone = float(re.search(r"the default +([\d.]+)%", printed)[1])
    assert 80 < alone < float(re.search(r"with --adapt +([\d.]+)%", printed)[1])
    assert float(re.search(r"the default +([\d.]+) ", printed)[1]) > 0.9
    assert 'class="glyphs"' in Path("bagwise-demo.html").read_text("utf-8")


def modules_loaded_by(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_loads_nothing_heavy():
    loaded = modules_loaded_by("from bagwise.cli.app import main; main(['--help'])")
    assert not loaded & {"numpy", "sklearn", "polars", "matplotlib"}


def test_the_core_imports_no_extra():
    loaded = modules_loaded_by("from bagwise import *; import bagwise.encoders, bagwise.evaluation")
    assert not loaded & {"torch", "transformers", "dask", "anndata", "Bio"}
