"""Write CSV that a spreadsheet shows as it is, and never runs as a formula."""

import re
import sys
import unicodedata
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bagwise._runtime.files import atomic_write, write_stream

# An apostrophe makes a spreadsheet take a cell as text. It also shields outer spaces, which our
# readers would strip, and text that already looks escaped, so that escaping can be undone.
_NEEDS_ESCAPE = r"^'*[=+\-@\s\x00-\x1f＝＋－＠]|[\s\x00-\x1f]$"
_PLAIN_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def write_csv(
    columns: Mapping[str, Any], path: str | PathLike[str] | None, separator: str = ","
) -> None:
    """Write equally long columns as UTF-8 CSV, to `path` (atomically) or to standard output.

    Text such as ``=1+1`` gets a leading apostrophe, which `unescape` removes. Numbers, also those
    held as text, are left alone. None and NaN become empty cells.
    """
    names = _escape(pl.Series(list(columns), dtype=pl.String))
    cells = [as_series(values) for values in columns.values()]
    frame = pl.DataFrame(dict(zip(names, map(_escape, cells), strict=True)))
    if path is not None:
        with atomic_write(path) as file:
            frame.write_csv(file, separator=separator)
        return
    write_stream(sys.stdout, frame.write_csv(separator=separator).encode())


def write_typed(columns: Mapping[str, Any], path: Path) -> None:
    """Write Parquet, a JSON list of objects or JSON Lines, by the suffix. These need no escapes."""
    frame = pl.DataFrame({name: as_series(values) for name, values in columns.items()})
    writers = {".json": frame.write_json, ".jsonl": frame.write_ndjson}
    with atomic_write(path) as file:
        writers.get(path.suffix.lower(), frame.write_parquet)(file)  # type: ignore[operator]


def as_series(values: Any) -> pl.Series:
    """Make a column of numbers, booleans or text, in which whatever is missing is null."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return pl.Series(array, nan_to_null=True)
    texts = array.tolist()
    if array.dtype.kind != "U":
        texts = [None if value is None or value != value else str(value) for value in texts]
    return pl.Series(texts, dtype=pl.String).replace("", None)


def unescape(cell: str) -> str:
    """Return the text that `write_csv` was given for this cell, or else the cell stripped."""
    return cell[1:] if is_escaped(cell) else cell.strip()


def is_escaped(cell: str) -> bool:
    """Whether a cell's apostrophe says to take the rest exactly as it stands."""
    return cell.startswith("'") and bool(
        re.search(_NEEDS_ESCAPE, cell[1:]) or not unicodedata.is_normalized("NFC", cell)
    )


def _escape(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    is_unsafe = cells.str.contains(_NEEDS_ESCAPE) & ~cells.str.contains(_PLAIN_NUMBER)
    if cells.str.contains(r"[^\x00-\x7f]").any():
        # Our readers join the two ways to store an accent, unless the rarer one is escaped.
        composed = cells.str.normalize("NFC")
        is_twin = composed.is_in(cells.unique().implode()) | cells.str.starts_with("'")
        is_unsafe |= is_twin & (composed != cells)
    return ("'" + cells).zip_with(is_unsafe.fill_null(False), cells)
