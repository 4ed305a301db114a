"""Turn columns of cells into numbers, telling a column of text from one with a bad cell."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise.tables.remarks import Remarks
from bagwise.tables.table import Texts

_WRITTEN_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?\s*")
# Digits with the marks, signs and units that people put around them.
_NUMBER_LIKE = r"^[(+\-−]?[$€£]?\s*[\d.,'\s]*\d[\d.,'\s]*(e[+-]?\d+)?[%€)\-]?$|^(true|false)$"
_GAP_LIKE = r"^(#?n/?a|nan|[+-]?inf|null|\?|-|#\w+/?\w*[!?])$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}([{mark}'\s]\d{{3}})+([{decimal}]\d*)?$"
_TRUTH = {"true": 1.0, "false": 0.0}
_SAMPLED_ROWS = 300

Locate = Callable[[int, int], str]
"""Describes the cell at a (row, column) for a message."""


def parse_numbers(
    columns: dict[int, pl.Series],
    required: Collection[int],
    decimal: str | None,
    locate: Locate,
    remarks: Remarks,
    advice: str = "Correct it, or leave the column out with `ignore_columns`.",
) -> dict[int, pl.Series]:
    """Return the columns that hold numbers, as floats, and leave out the empty and textual ones.

    A cell that is empty, or says ``NA``, becomes null. Any other word is an error in a column that
    is otherwise numeric, or that is `required`.
    """
    texts = {at: cells for at, cells in columns.items() if cells.dtype == pl.String}
    numeric = {*_numeric_columns(texts), *required}
    parsed = _parse({at: texts[at] for at in texts if at in numeric}, decimal, locate, remarks)
    numbers = {}
    for at, cells in columns.items():
        if at in parsed:
            numbers[at] = parsed[at]
        elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            if cells.null_count() < len(cells) or at in required:
                numbers[at] = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
            continue
        elif at in required:
            raise ValueError(f"{locate(0, at)} holds {cells.dtype}, not numbers.")
        else:
            continue
        if numbers[at].has_nulls():
            rows = numbers[at].is_null().arg_true()
            words = cells.gather(rows).fill_null("").str.strip_chars()
            if len(bad := (~words.str.contains(f"(?i)^$|{_GAP_LIKE}")).arg_true()):
                if re.search(r"\d['\s]\d{3}", words[bad[0]]):
                    advice = (
                        "If it has a thousands separator, give the decimal mark with `decimal`."
                    )
                raise ValueError(
                    f"{locate(rows[bad[0]], at)} holds {words[bad[0]]!r}, which is not a number. "
                    + advice
                )
    return numbers


def as_number(cell: str) -> float | None:
    """Read one cell, with either decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _TRUTH.get(cell.lower())


def is_written_number(cell: str) -> bool:
    """Whether a cell is digits, with any sign, marks and exponent."""
    return _WRITTEN_NUMBER.fullmatch(cell) is not None


def has_fractions(cells: Iterable[str] | Texts) -> bool:
    """Whether some cell holds a number that is not whole."""
    return any((as_number(cell) or 0) % 1 > 0 for cell in cells)


def is_whole(values: NDArray[Any]) -> bool:
    """Whether all values are whole numbers."""
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def _numeric_columns(texts: dict[int, pl.Series]) -> list[int]:
    """Judge by a spread of rows: at least half of the filled cells must look like numbers."""
    if not texts:
        return []
    frame = pl.DataFrame({str(at): cells for at, cells in texts.items()})
    spread = frame.gather_every(max(1, frame.height // _SAMPLED_ROWS))
    sample = pl.concat(spread.get_columns()).fill_null("").str.strip_chars().str.to_lowercase()
    n_numbers, n_gaps, n_filled = (
        sample.str.contains(pattern).to_numpy().reshape(len(texts), -1).sum(axis=1)
        for pattern in (_NUMBER_LIKE, _GAP_LIKE, ".")
    )
    is_numeric = (n_numbers > 0) & (2 * (n_numbers + n_gaps) >= n_filled)
    return np.array(list(texts))[is_numeric].tolist()


def _parse(
    texts: dict[int, pl.Series], decimal: str | None, locate: Locate, remarks: Remarks
) -> dict[int, pl.Series]:
    """Parse all columns as one long one, so that a wide table costs no more than a tall one."""
    if not texts:
        return {}
    cells = pl.concat(list(texts.values()))
    n_rows = len(cells) // len(texts)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or decimal == ",":
        cells = cells.str.strip_chars().str.replace("−", "-", literal=True)
        mark = decimal or _find_decimal_mark(
            cells, lambda at: locate(at % n_rows, list(texts)[at // n_rows])
        )
        if mark == ",":
            remarks.note("Numbers have decimal commas.")
        numbers = _to_floats(cells, mark, drop_thousands=decimal is not None)
    if numbers.has_nulls():
        words = cells.str.to_lowercase()
        truth = words.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
        numbers = numbers.zip_with(numbers.is_not_null(), truth)
    return {at: numbers.slice(place * n_rows, n_rows) for place, at in enumerate(texts)}


def _find_decimal_mark(cells: pl.Series, locate: Callable[[int], str]) -> str:
    """Accept decimal commas when some cannot separate thousands and no cell has a point."""
    commas = cells.str.contains(",", literal=True).arg_true()
    if not len(commas):
        return "."
    sample = cells.gather(commas[:10_000])
    could_be_thousands = sample.str.contains(_THOUSANDS.format(mark=",", decimal="."))
    proofs = (sample.str.contains(_DECIMAL_COMMA) & ~could_be_thousands).arg_true()
    points = cells.str.contains(".", literal=True).arg_true()
    if len(proofs) and not len(points):
        return ","
    at = commas[proofs[0] if len(proofs) else 0]
    clash = f", and another cell holds {cells[points[0]]!r}" if len(proofs) else ""
    raise ValueError(
        f"{locate(at)} holds {cells[at]!r}{clash}. A comma can mark decimals or thousands: give "
        f"the decimal mark, '.' or ',', with `decimal`."
    )


def _to_floats(cells: pl.Series, decimal: str, drop_thousands: bool) -> pl.Series:
    other = "." if decimal == "," else ","
    text = pl.first()
    if drop_thousands:
        is_grouped = text.str.contains(_THOUSANDS.format(mark=other, decimal=decimal))
        ungrouped = text.str.replace_all(rf"[{other}'\s]", "")
        has_stray_mark = text.str.contains(other, literal=True)
        text = pl.when(is_grouped).then(ungrouped).when(~has_stray_mark).then(text)
    if decimal == ",":
        text = text.str.replace(",", ".", literal=True)
    return cells.to_frame().select(text.cast(pl.Float64, strict=False)).to_series()
