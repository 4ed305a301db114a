"""Gather rows, in any order, into bags, and give each bag the one label and group of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Mask
from bagwise.tables.csv_output import is_escaped, unescape
from bagwise.tables.label_text import SPREADSHEET_ERROR, unify_labels
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks
from bagwise.tables.table import cell_text

# The pairs with which benchmark files mark instances, as (negative, positive).
_BINARY = ({"0", "1"}, {"-1", "1"}, {"negative", "positive"})
_PLAIN = r"^[!-&(-~]([ -~]*[!-~])?$"  # ASCII, with no outer space or leading apostrophe
_SCREENED_PAIRS = 40


@dataclass(frozen=True)
class Coded:
    """A column of text as its distinct values, in order of appearance, and a code per row."""

    values: list[str]
    codes: NDArray[np.int64]

    @classmethod
    def from_cells(cls, cells: pl.Series, *, verbatim: bool = False) -> "Coded":
        """Code a column of any type, with "" for empty cells.

        Unless `verbatim`, cells are stripped, and the two ways to store an accent become one.
        """
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise ValueError(f"Column {cells.name!r} holds {cells.dtype}, not one value per row.")
        runs = cells.alias("cells").rle().struct.unnest()
        distinct = runs["value"].unique(maintain_order=True).to_frame().with_row_index("code")
        found = runs.join(distinct, on="value", nulls_equal=True, maintain_order="left")
        codes = np.repeat(found["code"].to_numpy().astype(np.int64), found["len"].to_numpy())
        values = distinct["value"]
        if values.dtype == pl.String and values.str.contains(_PLAIN).all(ignore_nulls=False):
            return cls(values.to_list(), codes)  # nothing to clean
        texts = [cell_text(value) for value in values]
        first: dict[str, str] = {}

        def cleaned(cell: str) -> str:
            text = unescape(cell)
            return text if is_escaped(cell) else first.setdefault(normalize("NFC", text), text)

        return cls(texts, codes).renamed(texts if verbatim else list(map(cleaned, texts)))

    def renamed(self, values: list[str]) -> "Coded":
        """Give each value a new name. Values that get the same one are merged."""
        positions: dict[str, int] = {}
        recode = [positions.setdefault(value, len(positions)) for value in values]
        if len(positions) == len(values):
            return Coded(values, self.codes)
        return Coded(list(positions), np.array(recode, dtype=np.int64)[self.codes])

    def as_labels(self, options: ReadOptions, remarks: Remarks) -> "Coded":
        """Merge the spellings of each class."""
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        return self.renamed(unify_labels(self.values, counts, options, remarks))

    @property
    def is_filled(self) -> Mask:
        """For each row, whether it has a value."""
        return self.codes != (self.values.index("") if "" in self.values else -1)

    def texts(self) -> NDArray[np.str_]:
        """The value of each row."""
        return np.array(self.values, dtype=str)[self.codes]


class Grouping:
    """Which rows make up each bag. Bags stand in order of first appearance.

    Parameters
    ----------
    ids : Coded
        The bag of each row.
    where : callable
        Says where a row is in its file.
    """

    def __init__(self, ids: Coded, where: Callable[[int], str] = "row {}".format) -> None:
        if "" in ids.values:
            raise ValueError(
                f"The bag id is empty in {where(int(np.argmin(ids.is_filled)))}. Every row must "
                "say which bag it belongs to: fill in merged cells, and remove rows of units or "
                "totals."
            )
        self.ids, self.bag_of_row, self.where = ids.values, ids.codes, where
        self.sizes = np.bincount(ids.codes)
        self._changes_bag = ids.codes[1:] != ids.codes[:-1]
        self.is_contiguous = np.count_nonzero(self._changes_bag) == len(self.ids) - 1
        n_rows = len(ids.codes)
        self.rows = (
            np.arange(n_rows) if self.is_contiguous else np.argsort(ids.codes, kind="stable")
        )

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """Put an array with one entry per row in bag order."""
        return values if self.is_contiguous else values[self.rows]

    def gather(
        self, matrix: Any, origins: dict[str, Any] | None = None, kept: Mask | None = None
    ) -> dict[str, Any]:
        """Turn a matrix and origins in the file's order into keywords of ``Bags.from_matrix``.

        Given `kept`, the other rows are left out, and so are bags that have no row left.
        """
        rows = self.rows if kept is None else self.rows[kept[self.rows]]
        chosen = slice(None) if self.is_contiguous and kept is None else rows
        sizes = np.bincount(self.bag_of_row[chosen], minlength=len(self.ids))
        return {
            "instances": matrix if isinstance(chosen, slice) else matrix[chosen],
            "offsets": np.concatenate([[0], np.cumsum(sizes[sizes > 0])]),
            "ids": np.array(self.ids)[sizes > 0],
            "origins": {"row": rows} | {key: own[chosen] for key, own in (origins or {}).items()},
        }

    def agrees(self, column: Coded) -> bool:
        """Whether no bag has two different values in a column."""
        return not len(self._first_values(column)[1])

    def one_per_bag(self, column: Coded, what: str) -> NDArray[np.str_]:
        """Return each bag's value. Its rows may leave the value out, but may not disagree."""
        first_rows, conflicts = self._first_values(column)
        if len(conflicts):
            bag = self.bag_of_row[conflicts[0]]
            first, second = (
                f"{column.values[column.codes[row]]!r} in {self.where(int(row))}"
                for row in (first_rows[bag], conflicts[0])
            )
            unless = ", unless `task` is multilabel" if what == "label" else ""
            raise ValueError(
                f"The rows of bag {self.ids[bag]!r} disagree on the {what}: {first}, but {second}. "
                f"A bag has one {what}{unless}. If these rows are of different bags, name the "
                "column that tells them apart with `bag_column`."
            )
        values = np.array([*column.values, ""], dtype=str)
        return values[np.where(first_rows < 0, -1, column.codes[first_rows])]

    def labels_per_bag(self, column: Coded, options: ReadOptions) -> NDArray[np.str_]:
        """Return each bag's label or, if it may have several, those of its rows joined by ";"."""
        if options.task != "multilabel":
            return self.one_per_bag(column, "label")
        own: list[list[str]] = [[] for _ in self.ids]
        for bag, code in np.unique([self.bag_of_row, column.codes], axis=1).T:
            own[bag].append(column.values[code])
        return np.array([";".join(filter(None, labels)) for labels in own])

    def without_errors(self, column: Coded, what: str) -> Coded:
        """Refuse a cell such as ``#DIV/0!``, which is neither a value nor a blank."""
        for code, value in enumerate(column.values):
            if SPREADSHEET_ERROR.fullmatch(value):
                where = self.where(int(np.argmax(column.codes == code)))
                raise ValueError(
                    f"The {what} in {where} is the spreadsheet error {value}. Mend or clear it."
                )
        return column

    def shared_values(self, cells: pl.Series, code: Callable[[], Coded]) -> NDArray[np.str_] | None:
        """Return each bag's value as text, or None if the rows of some bag disagree."""
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            return None
        if cells.dtype.is_float() or (cells.dtype.is_integer() and not cells.has_nulls()):
            if (numbers := self._numbers_per_bag(cells)) is None:
                return None
            distinct, codes = np.unique(numbers, return_inverse=True)
            return np.array(list(map(cell_text, distinct.tolist())))[codes]
        # Most columns are features, and a few rows show it.
        pairs = [spelling_key(cell_text(cell)) for cell in cells.gather(self._neighbours)]
        half = len(pairs) // 2
        if any(a and b and a != b for a, b in zip(pairs[:half], pairs[half:], strict=True)):
            return None
        return self.one_per_bag(column, "value") if self.agrees(column := code()) else None

    def share_that_disagree(self, column: Coded) -> float:
        """Of the bags with several rows, return the share that have two values in a column."""
        bags = np.unique(self.bag_of_row[self._first_values(column)[1]])
        return len(bags) / max(1, int((self.sizes > 1).sum()))

    def _numbers_per_bag(self, cells: pl.Series) -> NDArray[Any] | None:
        if len(pairs := self._neighbours):  # one pair shows it for nearly every feature
            one, other = cells[pairs[0]], cells[pairs[len(pairs) // 2]]
            if None not in (one, other) and abs(one - other) > 0:
                return None
        first, second = cells.gather(self._neighbours).to_numpy().reshape(2, -1)
        if ((first < second) | (first > second)).any():
            return None
        values, starts = self.arrange(cells.to_numpy()), np.cumsum(self.sizes) - self.sizes
        lowest = np.fmin.reduceat(values, starts)
        return None if (lowest < np.fmax.reduceat(values, starts)).any() else lowest

    @cached_property
    def _neighbours(self) -> pl.Series:
        """A spread of rows, followed by another row of the same bag for each."""
        places = np.flatnonzero(np.diff(self.bag_of_row[self.rows]) == 0)
        places = places[:: max(1, len(places) // _SCREENED_PAIRS)]
        return pl.Series(self.rows[np.concatenate([places, places + 1])], dtype=pl.UInt32)

    def positive_if_any(self, labels: Coded, remarks: Remarks) -> NDArray[np.str_]:
        """Return each bag's label from a benchmark file that may label the instances instead."""
        if self.agrees(labels) or set(labels.values) not in _BINARY:
            return self.one_per_bag(labels, "label")
        negative, positive = sorted(labels.values)
        remarks.warn(
            f"The file labels instances, not bags. A bag is {positive!r} if any of its instances "
            f"is, and otherwise {negative!r}."
        )
        n_positive = np.bincount(self.bag_of_row, labels.codes == labels.values.index(positive))
        return np.where(n_positive > 0, positive, negative)

    def _first_values(self, column: Coded) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each bag's first row with a value (-1 if none), and the rows that differ from it."""
        n_rows = len(column.codes)
        # A row that repeats the one above it adds nothing.
        is_new = np.ones(n_rows, bool)
        is_new[1:] = (column.codes[1:] != column.codes[:-1]) | self._changes_bag
        filled = np.flatnonzero(is_new & column.is_filled)
        first_rows = np.full(len(self.ids), n_rows)
        np.minimum.at(first_rows, self.bag_of_row[filled], filled)
        expected = column.codes[first_rows[self.bag_of_row[filled]]]
        conflicts = filled[column.codes[filled] != expected]
        return np.where(first_rows == n_rows, -1, first_rows), conflicts


def fill_groups(groups: NDArray[np.str_], ids: Any) -> NDArray[np.str_]:
    """Make each bag without a group a group of its own."""
    return np.where(groups == "", np.char.add("bag ", np.asarray(ids, dtype=str)), groups)
