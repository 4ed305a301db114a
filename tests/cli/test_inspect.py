import subprocess
import sys

import pytest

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
    assert "'n': it only numbers the rows or bags; --keep-column makes" in result.out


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
