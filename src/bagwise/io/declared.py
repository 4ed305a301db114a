"""What ARFF, KEEL and C4.5 files share: attributes declared in a header, then rows of values."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from bagwise._arrays.labels import spelling_key
from bagwise.io.contents import Rows
from bagwise.limits import check_memory
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted, quoted
from bagwise.tables.table import Table, text_columns

QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
PADDING = ", \t\r\n\x1a"  # a line of only these is blank; DOS ended its files with the last
_VALUE = re.compile(rf"\s*({QUOTED}|[^,\t]*?)(?:\s*(?:,|$)| *\t)", re.DOTALL)
_MISSING = ("?", "<null>")
_MAX_CATEGORIES = 100
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass
class Attribute:
    """A declared column. `values` lists a nominal one's choices, `members` a relational one's."""

    name: str
    values: list[str] | None = None
    members: list["Attribute"] = field(default_factory=list)


def split_values(text: str) -> list[str]:
    """Split at commas and tabs, or else at spaces. Quotes and backslash escapes are honoured."""
    has_quotes = "'" in text or '"' in text
    if "," not in (re.sub(QUOTED, "", text) if has_quotes else text):
        values = re.findall(rf"{QUOTED}|\S+", text)
    elif not has_quotes and "\t" not in text:
        values = [value.strip() for value in text.split(",")]
    else:
        values = [match[1] for match in _VALUE.finditer(text) if match.start() < len(text)]
    if has_quotes or any(mark in text for mark in _MISSING):
        return ["" if value in _MISSING else unquote(value) for value in values]
    return values


def unquote(text: str) -> str:
    """Remove the quotes around a name or value, if it has them."""
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])


def read_values(text: str, attributes: Sequence[Attribute], where: str) -> list[str]:
    """Split a row, which may close with a spare comma. Refuse it unless it matches the header."""
    values, width = split_values(text), len(attributes)
    if len(values) < width or any(values[width:]):
        raise ValueError(
            f"{where} has {counted(len(values), 'value')}, but {width} attributes are declared. "
            f"Values are separated by commas, and this starts with {text[:40]!r}."
        )
    return values[:width]


def declared_rows(
    attributes: Sequence[Attribute],
    rows: Sequence[Sequence[str]],
    lines: Sequence[int],
    format_name: str,
    declared: tuple[int, list[int], set[int]],
    options: ReadOptions,
    remarks: Remarks,
) -> Rows:
    """Make a table. `declared` holds the attributes that are the bag, the labels, and unused."""
    bag, labels, unused = declared
    names = [attribute.name for attribute in attributes]
    given = options.given_columns("role_names", names)
    roles = {bag, *labels, *columns_named(names, column_names.GROUP), *given}
    table = _expanded(attributes, rows, lines, roles | unused, remarks)

    for at in labels:
        _name_undeclared_classes(attributes[at], [row[at] for row in rows], lines, remarks)

    def places(positions: Iterable[int]) -> tuple[int, ...]:
        return tuple(table.header.index(names[at]) for at in positions)

    return Rows(
        table,
        format_name,
        bag=places([bag])[0],
        labels=places(labels),
        unused=places(unused - roles),
    )


def _name_undeclared_classes(
    attribute: Attribute, cells: list[str], lines: Sequence[int], remarks: Remarks
) -> None:
    """A slip of the hand, or a file that was cut short, would otherwise make a class unnoticed."""
    known = {"", *map(spelling_key, attribute.values or ())}
    odd = [cell for cell in dict.fromkeys(cells) if spelling_key(cell) not in known]
    if odd and attribute.values:
        remarks.warn(
            f"Attribute {attribute.name!r} holds {quoted(odd)}, first in line "
            f"{lines[cells.index(odd[0])]}, but its declared values are {quoted(attribute.values)}."
        )


def _expanded(
    attributes: Sequence[Attribute],
    rows: Sequence[Sequence[str]],
    lines: Sequence[int],
    roles: Collection[int],
    remarks: Remarks,
) -> Table:
    """Make a table in which each nominal feature has become one 0/1 column per declared value.

    Columns in `roles` stay as they are. So do names, which are then left out like any text.
    """
    names, columns, expanded = [], [], []
    for at, (attribute, cells) in enumerate(
        zip(attributes, text_columns(rows, len(attributes)), strict=True)
    ):
        choices = attribute.values or []
        is_word = bool(choices) and pl.Series(choices).cast(pl.Float64, strict=False).has_nulls()
        if at in roles or not is_word or _names_rows(attribute, cells):
            names.append(attribute.name)
            columns.append(cells)
            continue
        if not (is_declared := cells.is_in(choices)).all():
            row = (~is_declared).arg_true()[0]
            raise ValueError(
                f"Attribute {attribute.name!r} in line {lines[row]} is {cells[row] or '?'!r}, "
                f"which is not among its declared values, {quoted(choices)}."
            )
        check_memory(16 * len(rows) * (len(columns) + len(choices)), "This table")
        names += [f"{attribute.name}={choice}" for choice in choices]
        columns += [(cells == choice).cast(pl.Float64) for choice in choices]
        expanded.append(attribute.name)
    if expanded:
        remarks.warn(f"Nominal attribute {quoted(expanded)} became one 0/1 feature per value.")
    return Table(columns, names, np.array(lines, dtype=np.int64))


def _names_rows(attribute: Attribute, cells: pl.Series) -> bool:
    never_repeats = len(cells) > 8 and cells.is_unique().all()
    has_many_values = len(attribute.values or ()) > _MAX_CATEGORIES
    return column_names.is_bookkeeping(attribute.name) or has_many_values or never_repeats
