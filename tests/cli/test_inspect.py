import io
import subprocess
import sys

import numpy as np
import pytest

from bagwise.cli.app import main

TABLE = "Export\nslide;kind;n;a;b\n" + "".join(
    f"s{row // 2};{'xy'[row // 2 % 2]};{row};0,{row};{row * row}\n" for row in range(8)
)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "bags.csv").write_text(TABLE)
    return tmp_path / "bags.csv"


def test_shows_what_was_read_and_assumed(run, table):
    result = run("inspect", table, "--label-column", "kind", "--ignore-column", "b")
    assert result.code == 0
    for fact in ("4 ('s0'", "Instances: 8", "1 ('a')", "2 class", "semicolons", "decimal commas"):
        assert fact in result.out
    assert "'Export'" in result.out
    assert (
        "'n' is not a feature: it only numbers the rows or bags; --keep-column makes" in result.out
    )


def test_a_mistake_is_one_message_in_the_words_of_the_command_line(run, table):
    result = run("inspect", table, "--bag-column", "patient")
    assert result.code == 1
    assert result.err.count("\n") == 1
    assert "no column 'patient' for --bag-column. The columns are 'slide'" in result.err


def test_loads_no_scikit_learn(table):
    script = (
        "import sys; from bagwise.cli.app import app; "
        "app(sys.argv[1:], standalone_mode=False); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, "inspect", table]).returncode == 0


def test_shows_groups_split_and_unused_columns_then_names_bad_files(run, tmp_path):
    (slides := tmp_path / "slides").mkdir()
    for name, value in {"a": 1, "b": np.nan, "c": np.inf}.items():
        np.save(slides / name, np.full((2, 3), value))
    (cases := tmp_path / "cases.csv").write_text("slide,patient\na,p\nb,p\nc,q\n")
    (people := tmp_path / "people.csv").write_text(
        "patient,label,split,age\np,x,train,3\nq,y,test,4\n"
    )
    result = run("inspect", slides, "--labels", cases, "--labels", people)
    for fact in ("2 (column 'patient')", "1 in 'test', 2 in 'train'", "unused     'age' in people"):
        assert fact in result.out
    assert result.code == 1
    assert "b.npy: It has NaN" in result.err
    assert "c.npy: It has infinity" in result.err


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_survives_a_console_that_lacks_characters(tmp_path, monkeypatch, encoding):
    (path := tmp_path / "bags.csv").write_text("bag,label,u\n日本,a→b,1\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(path)])
    assert rb"a\u2192b" in console.buffer.getvalue()


def test_encoding_a_table_of_documents_keeps_its_split(run, tmp_path):
    (papers := tmp_path / "papers.csv").write_text(
        "id,title,split\n1,dry soil,train\n2,dry roots,train\n3,soil roots,test\n"
    )
    assert run("encode", papers, "--encoder", "tfidf", "-o", tmp_path / "bags.npz").code == 0
    assert "1 in 'test', 2 in 'train'" in run("inspect", tmp_path / "bags.npz").out


def test_commands_state_their_guesses_and_a_model_shows_them(run, tmp_path):
    rng = np.random.default_rng(0)
    rows = (
        f"s{n // 3},{'xy'[n // 3 % 2]},{rng.random():.3f},{rng.random():.3f}" for n in range(72)
    )
    (data := tmp_path / "cells.csv").write_text("\n".join(["slide,class,u,v", *rows]))
    fitted = run("fit", data, "--transform", "arcsinh", "-o", model := tmp_path / "model")
    assert "Guessed for cells.csv: bag = 'slide'; label = 'class'." in fitted.err
    shown = run("inspect", model).out
    for fact in (
        "OpenSet",
        "'u', 'v'",
        "arcsinh(value / 5)",
        "--bag-column 'slide'",
        "24 bags",
        "%",
    ):
        assert fact in shown
