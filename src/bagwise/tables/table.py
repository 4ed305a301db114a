"""A table as it was saved, before its columns have roles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.types import Mask

Texts = NDArray[np.str_]


@dataclass(frozen=True)
class Table:
    """Columns of numbers or text, and where each row stands in its file.

    Attributes
    ----------
    columns : list of polars.Series
    names : list of str, or None if there is no header
        They may repeat or be empty.
    lines : ndarray of shape (n_rows,)
        Each row's number in the file, for messages.
    unit : str
        What `lines` counts: "line" or "row".
    is_typed : bool
        Whether the source stores types, so that labels should keep theirs.
    """

    columns: list[pl.Series]
    names: list[str] | None
    lines: NDArray[np.int64]
    unit: str = "line"
    is_typed: bool = False

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Table":
        """Wrap typed columns, whose rows count from 0. A column of vectors becomes several."""
        columns = [part for column in frame.get_columns() for part in _spread(column)]
        return cls(columns, [part.name for part in columns], np.arange(frame.height), "row", True)

    @property
    def n_rows(self) -> int:
        """The number of data rows."""
        return len(self.lines)

    @cached_property
    def header(self) -> list[str]:
        """The names, which are all empty if there is no header."""
        return self.names or [""] * len(self.columns)

    @cached_property
    def stored_names(self) -> list[str]:
        """The names under which a model remembers the columns."""
        return stored_names(self.header)

    def name(self, column: int) -> str:
        """A column's name, or its number from 1 if it has none."""
        return self.header[column] or str(column + 1)

    def is_padding(self, column: int) -> bool:
        """Whether a column has neither name nor values, as spreadsheets leave beside a table."""
        cells = self.columns[column]
        return not self.header[column] and all(is_blank(part).all() for part in (cells[:1], cells))

    def where(self, row: int) -> str:
        """Say where a row is: ``line 7``."""
        return f"{self.unit} {self.lines[row]}"

    def filter(self, keep: Mask) -> "Table":
        """Keep some rows."""
        if keep.all():
            return self
        mask = pl.Series(keep)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[keep])

    def without_blank_rows(self) -> "Table":
        """Leave out the rows in which every cell is empty."""
        blank = np.ones(self.n_rows, bool)
        for column in sorted(self.columns, key=lambda cells: cells.dtype == pl.String):
            blank &= is_blank(column)
            if not blank.any():
                break
        return self.filter(~blank)


def stored_names(header: Sequence[str]) -> list[str]:
    """Name columns that have no name. A number means the same only in as wide a table."""
    return [name or f"column {at + 1} of {len(header)}" for at, name in enumerate(header)]


def _spread(cells: pl.Series) -> list[pl.Series]:
    dtype = cells.dtype
    if not isinstance(dtype, pl.List | pl.Array) or not dtype.inner.is_numeric() or not len(cells):
        return [cells]
    lists = cells.cast(pl.List(dtype.inner))
    lengths = lists.list.len().fill_null(0)
    if len(odd := (lengths != lengths[0]).arg_true()):
        raise ValueError(
            f"Column {cells.name!r} has {lengths[0]} numbers in row 0, but {lengths[odd[0]]} in "
            f"row {odd[0]}."
        )
    names = [f"{cells.name}_{number}" for number in range(lengths[0])]
    return lists.list.to_struct(fields=names).struct.unnest().get_columns() if names else [cells]


def is_blank(cells: pl.Series) -> Mask:
    """Mark the cells that are empty or hold only spaces."""
    if cells.dtype == pl.String:
        return (cells.str.strip_chars().fill_null("") == "").to_numpy()
    return cells.is_null().to_numpy()


def cell_text(value: Any) -> str:
    """Spell a value as a person would: 3.0 is "3", and None or NaN is empty."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pl.Series]:
    """Turn rows of at most `width` cells into columns, padding the short ones."""
    padded = [row if len(row) == width else [*row, *[""] * (width - len(row))] for row in rows]
    by_column = zip(*padded, strict=True) if rows else [()] * width
    return [pl.Series(cells, dtype=pl.String) for cells in by_column]
