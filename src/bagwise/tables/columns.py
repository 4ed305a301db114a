"""The columns of the data and of its tables of labels, seen alike: as facts about the bags."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from bagwise._arrays.types import Positions
from bagwise.tables.column_names import find_column
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.numbers import as_number, has_fractions
from bagwise.tables.options import ID_PREFIX, ReadOptions
from bagwise.tables.remarks import naming, quoted
from bagwise.tables.schema import GIVEN, RECALLED, Assignment, Role, Schema
from bagwise.tables.table import Table, Texts, cell_text

_OPTION_OF_ROLE = {
    "bag": "bag_column",
    "group": "group_column",
    "site": "site_column",
    "split": "split_column",
    "time": "time_column",
    "ignored": "ignore_columns",
}


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """A table whose rows are gathered by a key, such as the bag or the patient.

    Attributes
    ----------
    source : path, optional
        For messages.
    entries : ndarray of shape (n_bags,), optional
        For a table of labels, each bag's place among the keys, or -1. The data's keys are the bags.
    holds_features : bool
        Whether the columns that get no role are features.
    place : str
        Where the data has these values, if not in columns.
    """

    table: Table
    rows: Grouping
    source: Any = None
    entries: Positions | None = None
    holds_features: bool = False
    place: str = ""

    @classmethod
    def of_bags(
        cls, columns: Mapping[str, Texts], n_bags: int, source: Any, place: str = ""
    ) -> "KeyedTable":
        """Make a table of columns that have one entry for each bag already."""
        numbers = np.arange(n_bags)
        cells = [pl.Series(values) for values in columns.values()]
        rows = Grouping(Coded(numbers.astype(str).tolist(), numbers))
        return cls(
            Table(cells, list(columns), numbers, "bag", is_typed=True), rows, source, place=place
        )

    @property
    def is_data(self) -> bool:
        """Whether this is part of the data, and not a table of labels."""
        return self.entries is None

    def to_bags(self, values: Texts) -> Texts:
        """Turn a value for each key into one for each bag."""
        return values if self.entries is None else np.append(values, "")[self.entries]


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a `KeyedTable`."""

    owner: KeyedTable
    at: int

    @property
    def header(self) -> str:
        """The name, which may be empty."""
        return self.owner.table.header[self.at]

    @property
    def name(self) -> str:
        """The name, or else the number from 1."""
        return self.owner.table.name(self.at)

    @property
    def cells(self) -> pl.Series:
        """The cell of each row."""
        return self.owner.table.columns[self.at]

    @cached_property
    def coded(self) -> Coded:
        """The cells as text."""
        with naming(self.owner.source):
            return Coded.from_cells(self.cells, verbatim=self.owner.table.is_typed)

    @cached_property
    def values(self) -> Texts | None:
        """Each bag's value as text, or None if the rows of some bag disagree."""
        values = self.owner.rows.shared_values(self.cells, lambda: self.coded)
        return None if values is None else self.owner.to_bags(values)

    @property
    def starts_with_number(self) -> bool:
        """A quick way to pass over features, which may be thousands."""
        return self.cells.dtype != pl.String or as_number(cell_text(self.cells[0])) is not None

    @property
    def names_kinds(self) -> bool:
        """Whether each bag has one value, which is a word or a whole number."""
        return self.values is not None and any(self.values) and not has_fractions(set(self.values))

    def per_bag(self, what: str) -> Texts:
        """Return each bag's value, or name the rows that disagree or hold a spreadsheet's error."""
        rows, coded = self.owner.rows, self.coded
        with naming(self.owner.source):
            return self.owner.to_bags(rows.one_per_bag(rows.without_errors(coded, what), what))


class Columns:
    """All columns that describe one set of bags. Roles are given here, and go into the schema."""

    def __init__(self, ids: Sequence[str], options: ReadOptions, schema: Schema) -> None:
        self.ids, self.options, self.schema = np.array(ids, dtype=str), options, schema
        self.tables: dict[KeyedTable, list[Column]] = {}
        self.roles: dict[Column, Role] = {}

    def add(self, owner: KeyedTable, ignored: Iterable[int] = ()) -> list[Column]:
        """Take in a table, and return all its columns."""
        own = [Column(owner, at) for at in range(len(owner.table.columns))]
        self.tables[owner] = [c for c in own if not owner.table.is_padding(c.at)]
        self.assign([own[at] for at in sorted(ignored)], "ignored", GIVEN)
        return own

    @property
    def all(self) -> list[Column]:
        """Every column. Those of tables of labels come first, since they overrule the data."""
        owners = sorted(self.tables, key=lambda owner: owner.is_data)
        return [column for owner in owners for column in self.tables[owner]]

    def free(self, owner: KeyedTable | None = None) -> list[Column]:
        """List the columns that have no role yet."""
        among = self.all if owner is None else self.tables[owner]
        return [column for column in among if column not in self.roles]

    def with_role(self, *roles: Role) -> list[Column]:
        """List the columns whose first role is one of these."""
        return [column for column in self.all if self.roles.get(column) in roles]

    def open_to_guesses(self) -> list[Column]:
        """List the free columns, but those that the user or the model wants as features."""
        wanted = {
            (owner, at)
            for owner in self.tables
            if owner.holds_features
            for at in self.options.feature_columns(owner.table.header)
        }
        return [column for column in self.free() if (column.owner, column.at) not in wanted]

    def find(self, wanted: str | int) -> list[Column]:
        """Find a column in each table that has it. A number counts in tables of labels first."""
        found: list[Column] = []
        for owner, own in sorted(self.tables.items(), key=lambda each: each[0].is_data):
            by_number = not (owner.is_data and found)
            at = find_column(owner.table.header, wanted, by_number)
            found += [column for column in own if column.at == at]
        return [column for column in found if self.roles.get(column) != "ignored"] or found

    def require(self, wanted: str | int, keyword: str) -> list[Column]:
        """Like `find`, but say what the choices are if there is no such column."""
        if found := self.find(wanted):
            return found
        owner = next((column.owner for column in self.all), None)
        with naming(owner and owner.source):
            choices = f"The columns are {quoted(dict.fromkeys(c.name for c in self.all), 12)}"
            raise ValueError(
                f"There is no column {wanted!r} for `{keyword}`. "
                f"{choices if owner else 'Give a table that has it with `labels`'}."
            )

    def recalled(self, keyword: str) -> list[Column]:
        """Find the free columns that had this role in the model's training data."""
        return [
            column
            for owner in sorted(self.tables, key=lambda owner: owner.is_data)
            for at in self.options.recalled_columns(keyword, owner.table.header)
            for column in self.tables[owner]
            if column.at == at and self.roles.get(column) != "ignored"
        ]

    def asked_for(self, role: Role) -> list[Column]:
        """Give a role to the columns that the user, or else the model, names for it."""
        keyword = _OPTION_OF_ROLE[role]
        if (wanted := getattr(self.options, keyword)) == ID_PREFIX:
            return []
        if wanted is not None:
            return self.assign(self.require(wanted, keyword), role, GIVEN)
        usable = [column for column in self.recalled(keyword) if column.values is not None]
        return self.assign(usable, role, RECALLED)

    def assign(
        self, columns: list[Column], role: Role, reason: str, advice: str | None = None
    ) -> list[Column]:
        """Give columns a role, and return them. A column may have two, such as site and split."""
        for column in columns:
            owner = column.owner
            if self.roles.get(column, "ignored") == "ignored":
                self.roles[column] = role
            file = owner.place if owner.is_data else owner.source.name
            self.schema.assignments.append(
                Assignment(role, column.name, reason, file, advice=advice)
            )
            if role in _OPTION_OF_ROLE:
                self.remember(_OPTION_OF_ROLE[role], column)
        return columns

    def remember(self, keyword: str, column: Column) -> None:
        """Have a model look for this column in new data."""
        self.schema.remember(keyword, column.owner.table.stored_names[column.at])

    def per_bag(self) -> dict[str, Texts]:
        """Return by name each bag's value in the columns that have one, but features and text."""
        found: dict[str, list[Texts]] = {}
        for column in self.all:
            is_wanted = self.roles.get(column) not in (None, "feature", "ignored", "text", "origin")
            if self.roles.get(column) == "bag":
                found.setdefault(column.name, []).append(self.ids)
            elif is_wanted and column.values is not None:
                found.setdefault(column.name, []).append(column.values)
        return {name: first_filled(own) for name, own in found.items()}


def first_filled(columns: Sequence[Texts]) -> Texts:
    """Join columns, such as those of two cohorts' tables: each bag has the first value given."""
    values = columns[0]
    for more in columns[1:]:
        values = np.where(values == "", more, values)
    return values
