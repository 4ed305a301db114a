"""What a newcomer is told: in --help, after the usual mix-ups, and of the next step."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bagwise import Bags, UnlabelledAsNegative, load_model, read_bags, write_bags
from bagwise.catalogue import METHODS
from bagwise.cli.app import app, main
from bagwise.cli.flags import method_of
from bagwise.datasets.public import SETS

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = [[], *([each.callback.__name__] for each in app.registered_commands)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "plankton.bagwise"
    with pytest.raises(SystemExit):
        main(["fit", str(EXAMPLES / "train.csv"), "-o", str(path)])
    return path


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_help_shows_no_python_type(run, command):
    shown = run(*command, "--help").out
    assert "--help" in shown
    assert not re.search(r"(?i)<(bool|float|int|str)|\bboolean\b|`", shown)


@pytest.mark.parametrize("name", [name for name in METHODS if name != "attention"])
def test_a_model_is_called_by_the_name_of_its_method(name):
    assert method_of(METHODS[name].build()) == name


def test_a_borrowed_method_keeps_its_name():
    assert method_of(UnlabelledAsNegative(classifier=METHODS["migraph"].build())) == "migraph"


def test_a_model_and_data_in_each_others_place(run, model):
    for data in (EXAMPLES / "new.csv", EXAMPLES):
        assert "is not a model. Give the file that bagwise fit" in run("predict", data, model).err
    assert "is a model, and DATA must be" in run("explain", model).err


def test_discover_prints_a_command_that_teaches(run, model):
    Path("my model.bagwise").write_bytes(model.read_bytes())
    said = run("discover", "my model.bagwise", EXAMPLES / "new.csv", "-o", "found.csv").err
    is_first = pl.col("candidate") == "candidate 1"
    named = pl.read_csv("found.csv").with_columns(label=pl.when(is_first).then(pl.lit("rotifer")))
    named.write_csv("found.csv")

    mixed_up = run("update", model, "found.csv", "-o", "other.bagwise")
    assert mixed_up.code == 1
    assert "Give the bags themselves as DATA, and this table as --labels found.csv" in mixed_up.err

    assert not run(*shlex.split(said.splitlines()[-1])[1:]).code
    assert "rotifer" in load_model("my model.bagwise").classes_


def test_discover_counts_the_novel_bags_that_are_in_no_candidate(run, model):
    bags, _ = read_bags(EXAMPLES / "new.csv")
    write_bags(Bags([*bags, bags[0] - 40], feature_names=bags.feature_names), None, "new.npz")
    said = run("discover", model, "new.npz", "-o", "found.csv").err
    loose = pl.read_csv("found.csv").filter(pl.col("candidate").is_null(), prediction="novel")
    assert f"in no candidate: {len(loose)} novel bag" in said


def test_a_search_without_labels_says_how_to_give_the_first_hit(run):
    write_bags(read_bags(EXAMPLES / "train.csv")[0], None, "bags.csv")
    said = run("find", "bags.csv", "--positive", "include").err
    row = re.search(r"such as (\S+,include)\.", said)[1]
    Path("hits.csv").write_text(f"bag,label\n{row}\n")
    assert not run("find", "bags.csv", "--positive", "include", "--labels", "hits.csv").code


@pytest.mark.parametrize("command", [["fit", "-o", "m.bagwise"], ["evaluate"], ["explain"]])
def test_a_folder_without_labels_says_how_to_give_them(run, command):
    Path("slides").mkdir()
    for name in "abc":
        np.save(f"slides/{name}", np.ones((2, 3)))
    assert "in a subfolder of that name, or give --labels" in run(*command, "slides").err


def test_a_model_of_a_public_set_records_where_its_training_data_is(run, monkeypatch):
    monkeypatch.setenv("BAGWISE_CACHE", str(Path.cwd()))
    Path("datasets").mkdir()
    monkeypatch.setitem(SETS, "fox", lambda: read_bags(EXAMPLES / "train.csv"))
    assert not run("fit", "fox", "--method", "pooling", "-o", "fox.bagwise").code
    assert Path(load_model("fox.bagwise").provenance_["source"]).is_file()


@pytest.mark.parametrize("name", ["cells.npz", "cells.csv"])
def test_explain_matches_populations_with_an_origin(run, name):
    cells, kinds = np.random.default_rng(0).normal(size=(24, 40, 3)), np.full((24, 40), "usual")
    cells[:12, :6, 2] += 6
    kinds[:12, :6] = "rare"
    bags = Bags.from_matrix(
        cells.reshape(-1, 3), range(0, 961, 40), origins={"kind": kinds.ravel()}
    )
    write_bags(bags, ["ill"] * 12 + ["well"] * 12, name)
    options = "--permutations", 99, "--no-confounders"
    assert "kind = rare" in run("explain", name, "--annotation", "kind", *options).out
    assert "'knid'" in run("explain", name, "--annotation", "knid", *options).err
