import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from bagwise.cli.flags import SingleValueCommand
from bagwise.cli.output import check_outputs, show, write_table

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "bag,prediction,candidate,label\na,novel,candidate 1,\nb,novel,candidate 1,café\n",
        "bag,label,prediction,score,probability_x\na,x,x,0.5,1\nb,,x,0.2,1\n",
        "bag,prediction,probability_x,label\na,x,0.5,y\n",
        "Label;Bag\r\ncafé;a\r\n;b\r\n",
        "slide_id\tclass\na\tx\nb\ty\n",
        'bag,label\na,"5 inch\nb,x\n',
    ],
)
def test_typed_labels_are_never_overwritten(tmp_path, text, encoding):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    with pytest.raises(ValueError, match="label column, which would be lost"):
        check_outputs(tmp_path / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "bag,prediction,candidate,label\na,novel,candidate 1,\nb,x,,\n",
        "bag,prediction,nearest_class\na,label,label\n",
        "bag,label,prediction,probability_x,probability_y\na,x,x,0.9,0.1\n",
        "data,class,accuracy\nbirds,wren,0.9\n",
    ],
)
def test_our_own_tables_can_be_written_again(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    assert check_outputs(tmp_path / "table.csv") is None


@pytest.mark.parametrize("flag", ["-o", "--instances", "--report"])
def test_a_command_stops_before_it_touches_typed_labels(tmp_path, run, flag):
    typed = tmp_path / ("typed" if flag == "--report" else "typed.csv")
    typed.write_text("bag,label\nriver-01,diatom\n")
    result = run("find", EXAMPLES / "few_labels.csv", "--positive", "diatom", flag, typed)
    assert (result.code, typed.read_text()) == (1, "bag,label\nriver-01,diatom\n")
    assert "would be lost" in result.err


def test_words_and_tables_reach_a_stream_that_takes_only_text():
    with redirect_stdout(io.StringIO()) as stream:
        show("Köln")
        write_table({"site": np.array(["Köln"])}, None)
    assert stream.getvalue().splitlines() == ["Köln", "site", "Köln"]


@pytest.mark.parametrize("suffix", ["json", "ndjson", "parquet"])
def test_a_table_is_written_as_its_suffix_says(tmp_path, suffix):
    path = tmp_path / f"table.{suffix.replace('ndjson', 'jsonl')}"
    write_table({"bag": np.array(["=1", "b"]), "score": np.array([0.5, np.nan])}, path)
    assert getattr(pl, f"read_{suffix}")(path).rows() == [("=1", 0.5), ("b", None)]
    check_outputs(path)


def test_a_suffix_that_cannot_be_kept_is_refused(tmp_path, run):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv, \.json"):
        write_table({"bag": np.array(["a"])}, tmp_path / "table.pdf")
    assert "Name it m.bagwise" in run("fit", EXAMPLES / "train.csv", "-o", tmp_path / "m.json").err
    assert not [*tmp_path.iterdir()]


def test_an_option_with_one_value_is_not_given_twice():
    app = typer.Typer()

    @app.command(cls=SingleValueCommand)
    def command(negative: str = "", label: list[str] | None = None):
        print(negative, label)

    result = CliRunner().invoke(app, ["--negative", "a", "--label", "x", "--label", "y"])
    assert result.output == "a ['x', 'y']\n"
    result = CliRunner().invoke(app, ["--negative", "a", "--negative=b"])
    assert (result.exit_code, "takes one value" in result.output) == (2, True)
