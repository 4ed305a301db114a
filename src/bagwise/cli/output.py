"""Where the commands' words and tables go."""

import re
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

from bagwise._runtime.files import check_writable, write_stream
from bagwise.cli.flags import with_flags

_TABLE_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
_NOT_TABLES = (".html", ".htm", ".npz", ".bagwise")
_ONLY_FOR_NEW_BAGS = {"candidate", "nearest_class", "score", "similar_1"}


def say(text: str) -> None:
    """Print to standard error, which keeps standard output for tables."""
    if text:
        show(text, sys.stderr)


def show(text: str, stream: TextIO | None = None) -> None:
    """Print a message to standard output, whatever characters the console has."""
    stream = stream or sys.stdout
    # Control characters in users' ids and labels must not reach the terminal as commands.
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in with_flags(text))
    if stream.isatty():  # where a progress bar may be drawing
        print(
            shown.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream
        )
    else:
        write_stream(stream, f"{shown}\n".encode(stream.encoding or "utf-8", "backslashreplace"))


def table_format(path: Path | None) -> str:
    """Return the suffix of the format in which a table of this name is written, or refuse it."""
    suffix = path.suffix.lower() if path else ""
    if suffix in ("", ".txt"):
        return ".csv"
    if suffix not in _TABLE_FORMATS:
        *others, last = _TABLE_FORMATS
        raise ValueError(f"Cannot write a table as {path}. Name it {', '.join(others)} or {last}.")
    return suffix


def write_table(columns: Mapping[str, Any], path: Path | None) -> None:
    """Write columns to `path` in the format of its suffix, or as CSV to standard output."""
    from bagwise.tables.csv_output import write_csv, write_typed

    if (suffix := table_format(path)) in (".csv", ".tsv") or path is None:
        write_csv(columns, path, "\t" if suffix == ".tsv" else ",")
    else:
        write_typed(columns, path)


def check_model_name(path: Path) -> None:
    """Refuse a name for a model that promises a table, a page or a file of bags."""
    if path.suffix.lower() in (
        *_TABLE_FORMATS,
        ".txt",
        ".xlsx",
        ".html",
        ".npz",
        ".pkl",
        ".joblib",
    ):
        raise ValueError(f"A model is no {path.suffix} file. Name it {path.stem}.bagwise.")


def check_page_name(path: Path | None) -> Path | None:
    """Refuse a name for a page that promises another format than HTML."""
    if path and path.suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError(
            f"A report is a web page, not a {path.suffix} file. End its name in .html."
        )
    return path


def check_outputs(*outputs: Path | None, inputs: Sequence[Path | None] = ()) -> None:
    """Before the work starts, refuse outputs that cannot be written or would lose anything."""
    taken = {path.resolve(): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if role := taken.get(path.resolve()):
            raise ValueError(f"{path} is also {role} of this command. Choose another name.")
        if _holds_typed_labels(path):
            raise ValueError(
                f"{path} has names in its label column, which would be lost. Choose another name, "
                "or delete it."
            )
        taken[path.resolve()] = "another output"


def _holds_typed_labels(path: Path) -> bool:
    """Tell whether `path` is a table with labels that no command of ours put there."""
    if not path.is_file() or path.suffix.lower() in _NOT_TABLES:
        return False
    from bagwise.io.delimited import ascii_head

    head = ascii_head(path)
    if not re.search("(?i)label|class|target", head):
        return False  # which spares reading a large table of instances

    from bagwise.reading.label_tables import read_label_table
    from bagwise.tables import column_names
    from bagwise.tables.options import ReadOptions
    from bagwise.tables.remarks import Remarks
    from bagwise.tables.table import is_blank

    try:
        table = read_label_table(path, ReadOptions(), Remarks())
    except ValueError:  # we write whole tables in UTF-8, so a person has saved this one
        return bool(re.search(r"(?i)(^|[,;\t])\W*(label|class|target)\W*($|[,;\t])", head, re.M))
    names = table.header
    # `evaluate --predictions` copies the true labels to the left of its predictions.
    if ("label", "prediction") in pairwise(names) and not _ONLY_FOR_NEW_BAGS.intersection(names):
        return False
    has_ids = column_names.columns_named(names, column_names.BAG)
    columns = column_names.columns_named(names, column_names.LABEL if has_ids else ("label",))
    return any(not is_blank(table.columns[at]).all() for at in columns)
