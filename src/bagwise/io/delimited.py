"""CSV, TSV and their relatives, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from bagwise.io.header import SAMPLE_ROWS, Row, find_header
from bagwise.limits import check_memory
from bagwise.tables import column_names
from bagwise.tables.numbers import is_written_number
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted
from bagwise.tables.table import Table, text_columns

# Commas come last because they are also decimal marks.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_BYTES_PER_CELL = 20  # parsed, copied into a matrix, and put in bag order
_HEAD_BYTES = 2**16
_TYPED_CELLS = 10_000
_CHUNK_CELLS = 500_000
_PLAIN_NUMBER = re.compile(r" *[+-]?(?!0[0-9])([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file past any byte-order mark, and name the option if it cannot be decoded."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding} text. Give its encoding with `encoding`: "
            "Excel on Windows often saves cp1252 or utf-16."
        ) from None


def ascii_head(path: Path) -> str:
    """Return the ASCII letters and marks at the start of a file, to look for names and tags.

    Every encoding keeps those, and UTF-16 only spaces them out.
    """
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode("ascii", "ignore").replace("\0", "")


def read_delimited(
    path: Path, options: ReadOptions, remarks: Remarks, *, as_text: bool = False
) -> Table:
    """Read a delimited file. With `as_text`, no column is parsed and rows may stop short."""
    check_memory(4 * (size := path.stat().st_size), "Reading this table")
    with open_text(path, options.encoding) as file:
        head = list(islice(file, SAMPLE_ROWS))
    separator = _choose_separator(head)
    remarks.note(f"Text is {options.encoding}; cells are separated by {_SEPARATORS[separator]}.")
    sample = _rows(head, separator)
    names, start = find_header([row for _, row in sample], options, remarks)
    while start < len(sample) and not any(map(str.strip, sample[start][1])):
        start += 1
    n_skipped = sample[start - 1][0] if start else 0
    body = [row for _, row in sample[start:] if any(map(str.strip, row))]
    width = _usual_width(body)
    if names is not None:
        if width == len(names) + 1 and any(row[-1].strip() for row in body if len(row) == width):
            names = _name_extra_column(names, body)
        width = len(names)
    n_cells = size / max(sum(map(len, head)), 1) * len(head) * width
    check_memory(size + _BYTES_PER_CELL * n_cells, "Reading this table")
    has_old_line_ends = any(line.endswith("\r") for line in head)  # polars does not see these
    if body and not as_text and not has_old_line_ends:
        types = _column_types(names, body, width, options)
        if columns := _parse_quickly(path, options.encoding, separator, n_skipped, types):
            lines = np.arange(n_skipped + 1, n_skipped + 1 + len(columns[0]))
            return Table(columns, names, lines).without_blank_rows()
    with open_text(path, options.encoding) as file:
        rows = _numbered_rows(islice(file, n_skipped, None), separator, n_skipped, strict=True)
        return _parse_carefully(rows, names, width, may_stop_short=as_text)


def _numbered_rows(
    lines: Iterator[str], separator: str, offset: int = 0, strict: bool = False
) -> Iterator[tuple[int, Row]]:
    """Yield each row with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = offset
    try:
        for row in reader:
            line = offset + reader.line_num
            yield line, row
    except csv.Error as error:
        raise ValueError(f"Line {line + 1} has a stray or unclosed quote ({error}).") from None


def _rows(lines: Sequence[str], separator: str) -> list[tuple[int, Row]]:
    return list(_numbered_rows(iter(lines), separator))


def _choose_separator(lines: Sequence[str]) -> str:
    """Take the separator that cuts the most lines into the same number of cells."""
    lone = [line for line in _filled(lines)[:1] if not re.search("[\t;|,]", line)]
    if column_names.columns_named(lone, (*column_names.TITLE, "abstract", "text")):
        return "\t"  # one column of sentences, whose spaces and commas separate nothing
    agreeing: dict[str, int] = {}
    for separator in filter(lambda mark: any(mark in line for line in lines), _SEPARATORS):
        if separator == " " and 2 * max(agreeing.values(), default=0) >= len(_filled(lines)):
            break
        try:
            widths = Counter(len(row) for _, row in _rows(lines, separator) if len(row) > 1)
        except ValueError:  # the wrong separator can make a cell of any length
            continue
        agreeing[separator] = max(widths.values(), default=0)
    return max(agreeing, key=agreeing.__getitem__, default=",")


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _name_extra_column(names: list[str], body: Sequence[Row]) -> list[str]:
    """R leaves its column of row names, which never repeat, out of the header."""
    first_cells = [row[0] for row in body]
    is_counted = all(cell.isdecimal() for cell in first_cells)
    return ["", *names] if is_counted and len(set(first_cells)) == len(body) else names


def _column_types(
    names: list[str] | None, body: Sequence[Row], width: int, options: ReadOptions
) -> list[type[pl.DataType]]:
    """Choose which columns polars may parse as numbers. Ids and labels must stay as written."""
    roles = column_names.BAG + column_names.GROUP + column_names.LABEL
    as_written = {0, 1, width - 2, width - 1}
    if names is not None:
        as_written = set(column_names.columns_named(names, roles + column_names.OCCASIONAL_LABEL))
        as_written |= {at for at, n in enumerate(names) if n.startswith(column_names.ORIGIN_PREFIX)}
        as_written |= {at for at, name in enumerate(names) if column_names.is_person_id(name)}
    for wanted in options.role_names:
        as_written.add(column_names.find_column(names or [""] * width, wanted) or 0)
    types: list[type[pl.DataType]] = [pl.String] * width
    sample = body[: max(10, _TYPED_CELLS // width)]
    for column in set(range(width)) - as_written:
        cells = [row[column] for row in sample if len(row) > column]
        if all(map(_PLAIN_NUMBER.fullmatch, cells)):
            types[column] = pl.Float64
        elif any("," in cell and is_written_number(cell) for cell in cells):
            return [pl.String] * width  # then a point may separate thousands
    return [pl.String] * width if options.decimal == "," else types


def _parse_quickly(
    path: Path, encoding: str, separator: str, n_skipped: int, types: list[type[pl.DataType]]
) -> list[pl.Series]:
    """Parse a regular file with polars. Returns no columns if any line needs a closer look."""
    try:
        frame = pl.read_csv(
            path,
            has_header=False,
            skip_lines=n_skipped,
            separator=separator,
            schema={f"column_{at}": dtype for at, dtype in enumerate(types)},
            encoding="utf8" if encoding == "utf-8" else encoding,
            glob=False,
        )
    except (pl.exceptions.PolarsError, UnicodeError):
        return []
    # polars pads a row that lacks a cell, which would shift its values into other columns.
    if frame[:, -1].has_nulls() and not _rows_are_whole(path, separator, n_skipped, frame):
        return []
    columns = frame.get_columns()
    # polars does not take a quote after a space as a quote.
    texts = (column for column in columns if column.dtype == pl.String)
    return [] if any(text.str.starts_with(' "').any() for text in texts) else columns


def _rows_are_whole(path: Path, separator: str, n_skipped: int, frame: pl.DataFrame) -> bool:
    mark = separator.encode()
    with path.open("rb") as file:
        counts = (line.count(mark) for line in islice(file, n_skipped, None) if len(line) > 2)
        return all(count >= frame.width - 1 for count in counts)


def _parse_carefully(
    rows: Iterator[tuple[int, Row]], names: list[str] | None, width: int, may_stop_short: bool
) -> Table:
    """Read row by row, as text, and name the first line that has too many or too few cells."""
    columns = text_columns([], width)
    lines: list[int] = []
    needed = width if names is None else max(at + 1 for at, name in enumerate(names) if name)
    while chunk := list(islice(rows, max(1, _CHUNK_CELLS // width))):
        kept = []
        for line, row in chunk:
            if not any(map(str.strip, row)) or row[0].startswith("```"):
                continue
            if any(map(str.strip, row[width:])) or (len(row) < needed and not may_stop_short):
                raise ValueError(
                    f"Line {line} has {counted(len(row), 'cell')}, but the table has {width} "
                    f"columns. It starts with {row[0][:40]!r}."
                )
            kept.append(row[:width])
            lines.append(line)
        for column, more in zip(columns, text_columns(kept, width), strict=True):
            column.append(more)
    return Table(columns, names, np.array(lines, dtype=np.int64))
