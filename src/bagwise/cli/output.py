"""Where the commands' words and tables go."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bagwise.io.atomic import check_writable


def say(text: str = "") -> None:
    """Print to standard error, which keeps standard output for tables."""
    # Control characters in users' ids and labels must not reach the terminal as commands.
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(shown, file=sys.stderr)


def say_table(columns: Mapping[str, Sequence[Any]]) -> None:
    """Print a small aligned table to standard error."""
    cells = [[name, *map(str, values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for first, *rest in zip(*cells, strict=True):
        numbers = [cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)]
        say("  " + "  ".join([first.ljust(widths[0]), *numbers]))


def write_table(columns: Mapping[str, Any], path: Path | None) -> None:
    """Write columns as CSV to `path`, or to standard output."""
    from bagwise.io.csv_output import write_csv

    write_csv(columns, path, "\t" if path and path.suffix.lower() == ".tsv" else ",")


def check_outputs(*outputs: Path | None, inputs: Sequence[Path | None] = ()) -> None:
    """Before the work starts, refuse outputs that cannot be written or would replace an input."""
    taken = {path.resolve(): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if role := taken.get(path.resolve()):
            raise ValueError(f"{path} is also {role} of this command. Choose another name.")
        taken[path.resolve()] = "another output"
