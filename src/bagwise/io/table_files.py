"""Open any kind of table file: delimited text, a workbook, Parquet, JSON or FCS."""

import re
import zipfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bagwise.io.cytometry import read_fcs
from bagwise.io.delimited import ascii_head, open_text, read_delimited
from bagwise.io.header import SAMPLE_ROWS, find_header
from bagwise.limits import check_memory
from bagwise.tables import column_names
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import Table, cell_text, text_columns

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = TEXT_SUFFIXES + WORKBOOK_SUFFIXES + PARQUET_SUFFIXES + JSON_SUFFIXES

# What each format that is not read is, and how to make one that is.
_UNREAD = {
    ".xls .xlsb .ods .numbers": ("an older or another kind of workbook", "Save it as .xlsx or CSV"),
    ".dta": ("a Stata file", "Save it as CSV, with export delimited"),
    ".sav .zsav .por": ("an SPSS file", "Save it as CSV, with File > Export"),
    ".sas7bdat .xpt": ("a SAS file", "Save it as CSV, with PROC EXPORT"),
    ".rds .rdata .rda .h5seurat": (
        "an R file",
        "Save a table as CSV, and a Seurat object as .h5ad",
    ),
    ".loom .h5mu": ("a loom or MuData file", "Save it as .h5ad"),
    ".feather .arrow .pkl .pickle": ("a Feather or pickle file", "Save it as Parquet or CSV"),
    ".enl .enlx .enw .xml": ("an EndNote or XML file", "Export the references as RIS"),
    ".pdf .doc .docx": ("a PDF or Word file", "Save its text as .txt"),
    ".svs .ndpi .mrxs .scn": ("a whole slide", "Extract features first, as TRIDENT or CLAM do"),
    ".gz .zip .bz2 .xz .7z .tar .zst": ("a compressed file", "Unpack it first"),
}

_VECTORS = [pl.List(pl.Float64), pl.List(pl.Int64)]
_MATRICES = list(map(pl.List, _VECTORS))
_BYTES_PER_SHEET_CELL = 150  # calamine's copy, a Python object and its text


def read_table(
    path: Path, options: ReadOptions, remarks: Remarks, *, as_text: bool = False
) -> tuple[Table, str]:
    """Return the table in a file, and the name of its format."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return _read_workbook(path, options, remarks), "spreadsheet"
    refuse_unread_format(path)
    if suffix in JSON_SUFFIXES:
        return _read_json(path, options.encoding), "JSON table"
    if suffix == ".fcs":
        return read_fcs(path, remarks), "FCS file"
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(path), "Parquet table"
    return read_delimited(path, options, remarks, as_text=as_text), "text table"


def lists_documents(path: Path) -> bool:
    """Tell a .txt file that is a table of titles and abstracts from one that is a document."""
    rows = (re.split(r"[\t,;]", line) for line in ascii_head(path).splitlines()[:30])
    names = (*column_names.TITLE, *column_names.ABSTRACT, "text")
    return any(
        len(row) > 1 and max(map(len, row)) < 50 and column_names.columns_named(row, names)
        for row in rows
    )


def refuse_unread_format(path: Path) -> None:
    """If this is a well-known format that is not read, name it, and say what to save it as."""
    for suffixes, (kind, advice) in _UNREAD.items():
        if path.suffix.lower() in suffixes.split():
            raise ValueError(f"It is {kind}, which bagwise does not read. {advice}.")


def _read_json(path: Path, encoding: str) -> Table:
    """Read an object on each line, or one list of objects. Nested objects become columns."""
    check_memory(8 * path.stat().st_size, "Reading this table")
    with open_text(path, encoding) as file:
        text = file.read().strip().replace("\r", "\n")
    if "NaN" in text or "Infinity" in text:  # which Python writes, though JSON has no such values
        text = re.sub(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda found: found[1] or "null", text)
    read = pl.read_json if text.startswith("[") else pl.read_ndjson
    try:
        frame = read(BytesIO(text.encode()), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(
            "It must hold a JSON object on each line, or one list of objects, with the same kind "
            f"of value under each key: {str(error).splitlines()[0]}"
        ) from None
    if frame.height == 1 and all(dtype.is_nested() for dtype in frame.dtypes):
        raise ValueError(
            "It is one JSON object of columns or lists, but bagwise reads an object for each row. "
            "Save it as a list of those, as pandas does with to_json(orient='records')."
        )
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    lines = np.arange(frame.height) + 1
    lists = [name for name, dtype in frame.schema.items() if dtype in _VECTORS + _MATRICES]
    if len(lists) == 1 and frame.schema[lists[0]] in _MATRICES:  # each object is a whole bag
        lines = np.repeat(lines, sizes := frame[lists[0]].list.len().fill_null(0).to_numpy())
        if not sizes.all():
            raise ValueError(f"Object {sizes.argmin() + 1} has no instances under {lists[0]!r}.")
        frame = frame.explode(lists)
    return replace(Table.from_frame(frame), lines=lines, unit="object")


def _read_parquet(path: Path) -> Table:
    try:
        scan = pl.scan_parquet(path, glob=False)
        n_rows = scan.select(pl.len()).collect().item()
        what = f"A table of {n_rows:,} rows"
        check_memory(16 * n_rows * len(scan.collect_schema()), what)
        n_columns = len(Table.from_frame(scan.head(1).collect()).columns)  # with vectors spread
        check_memory(16 * n_rows * n_columns, what)
        return Table.from_frame(scan.collect())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"It is not a whole Parquet file: {error}") from None


def _read_workbook(path: Path, options: ReadOptions, remarks: Remarks) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_memory(6 * unpacked, "This workbook", "Save the table as CSV or Parquet.")
        with CalamineWorkbook.from_path(path) as workbook:
            if options.sheet is not None and options.sheet not in workbook.sheet_names:
                raise ValueError(
                    f"There is no sheet {options.sheet!r} for `sheet`. "
                    f"The sheets are {quoted(workbook.sheet_names)}."
                )
            wanted = workbook.sheet_names if options.sheet is None else [options.sheet]
            sheets = {name: _sheet_cells(workbook, name) for name in wanted}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"It cannot be opened as a workbook: {error}") from None
    chosen = _choose_sheet(sheets)
    remarks.note(f"Read sheet {chosen!r}.")
    cells = sheets[chosen]
    names, start = find_header(cells[:SAMPLE_ROWS], options, remarks)
    columns = text_columns(cells[start:], len(cells[0]))
    return Table(columns, names, np.arange(start, len(cells)) + 1, "row").without_blank_rows()


def _sheet_cells(workbook: Any, name: str) -> list[list[str]]:
    """Return a sheet as text, errors included. A cell that is merged downwards fills its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    n_cells = (sheet.total_height + 1) * (sheet.total_width + 1)
    check_memory(_BYTES_PER_SHEET_CELL * n_cells, f"Sheet {name!r}")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = [[cell_text(getattr(cell, "value", cell)) for cell in row] for row in rows]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _choose_sheet(sheets: dict[str, list[list[str]]]) -> str:
    """Take the one sheet that holds a table, or else the one that names a column of bags."""
    tables = {name: rows for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1}
    if len(tables) <= 1:
        return next(iter(tables or sheets))
    with_bags = [
        name
        for name, rows in tables.items()
        if any(column_names.columns_named(row, column_names.BAG) for row in rows[:20])
    ]
    if len(with_bags) != 1:
        raise ValueError(f"Several sheets hold tables: {quoted(tables)}. Choose `sheet`.")
    return with_bags[0]
