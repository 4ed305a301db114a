"""Separate tables of labels and groups, such as ``case_id,slide_id,label``."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bagwise.io.table_files import WORKBOOK_SUFFIXES, read_table
from bagwise.reading.joining import Join, find_join, no_join_error
from bagwise.reading.matching import BagFinder
from bagwise.tables.column_names import find_column, is_answer
from bagwise.tables.columns import Columns, KeyedTable
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.label_text import is_missing_mark
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted, naming, quoted
from bagwise.tables.schema import GIVEN
from bagwise.tables.splits import stack_sides
from bagwise.tables.table import Table, cell_text

LabelTables = list[tuple[Path, Table]]


def read_label_tables(paths: Sequence[Path], options: ReadOptions, remarks: Remarks) -> LabelTables:
    """Read the tables as text. Several sheets come from one workbook, or one from each in turn."""
    workbooks = [path for path in paths if path.suffix.lower() in WORKBOOK_SUFFIXES]
    sheets: list[str | None] = [*options.labels_sheet] or [None]
    if options.labels_sheet and (not workbooks or len({1, len(workbooks), len(sheets)}) > 2):
        raise ValueError(
            f"`labels_sheet` names {counted(len(sheets), 'sheet')}, but `labels` has "
            f"{counted(len(workbooks), 'workbook')}."
        )
    sources: list[tuple[Path, str | None]] = [
        (path, None) for path in paths if path not in workbooks
    ]
    if workbooks:
        n_tables = max(len(workbooks), len(sheets))
        sources += [
            (workbooks[n % len(workbooks)], sheets[n % len(sheets)]) for n in range(n_tables)
        ]
    encoding, tables = options.labels_encoding or options.encoding, []
    for path, sheet in sources:
        with naming(path):
            table = read_label_table(
                path, replace(options, sheet=sheet, encoding=encoding), remarks
            )
        tables.append((path, table))
    return tables


def read_label_table(path: Path, options: ReadOptions, remarks: Remarks) -> Table:
    """Read one table as text, with a row for each id."""
    own = Remarks()
    try:
        table, _ = read_table(path, replace(options, header=None), own, as_text=True)
    except ValueError as error:
        raise ValueError(re.sub("`(sheet|encoding)`", r"`labels_\1`", str(error))) from None
    remarks.warnings.extend(f"{path.name}: {text}" for text in own.warnings)
    if not table.n_rows:
        raise ValueError("The table has no data rows.")
    return stack_sides(table, options, remarks)


def join_tables(
    tables: LabelTables, columns: Columns, row_ids: Sequence[str], remarks: Remarks
) -> None:
    """Add the tables to the bags' columns.

    `row_ids` has the id of each row of the data, if that has no ids of its own. As a last resort
    a table may then name its rows by number.
    """
    finder, options = BagFinder(columns.ids.tolist()), columns.options

    def join_of(path: Path, table: Table) -> Join | None:
        known = [column for column in columns.all if columns.roles.get(column) != "ignored"]
        with naming(path):
            usable = _without(table, _ignored(table, columns))
            return find_join(usable, finder, known, options.bag_column)

    waiting = list(tables)
    while waiting:
        # A table of patients may reach the bags only through a table of slides.
        joins = [join_of(*each) for each in waiting]
        ranks = [("id", "column", "start", None).index(join and join.via) for join in joins]
        at = int(np.argmin(ranks))
        path, table = waiting.pop(at)
        with naming(path):
            join = joins[at] or _by_row_number(table, row_ids, finder.ids, remarks)
            if join is None:
                raise no_join_error(table, finder)
            _add(path, table, join, columns, remarks)


def _ignored(table: Table, columns: Columns) -> set[int]:
    """To ignore the data's own 'label' is not to ignore the one that replaces it."""
    header, options = table.header, columns.options
    in_data = [column.name for column in columns.with_role("ignored") if column.owner.is_data]
    given = options.given_columns("ignore_columns", header, by_number=False)
    return {
        at
        for at in given.union(options.recalled_columns("ignore_columns", header))
        if not is_answer(header[at]) or (at in given and find_column(in_data, header[at]) is None)
    } - options.given_columns("named_columns", header)


def _without(table: Table, ignored: set[int]) -> Table:
    """Make padding of some columns, so that the others keep their numbers."""
    blank = pl.Series([None] * table.n_rows, dtype=pl.String)
    return replace(
        table,
        columns=[blank if at in ignored else cells for at, cells in enumerate(table.columns)],
        names=table.names and ["" if at in ignored else n for at, n in enumerate(table.names)],
    )


def _by_row_number(
    table: Table, row_ids: Sequence[str], ids: Sequence[str], remarks: Remarks
) -> Join | None:
    numbers = {id_: str(number + 1) for number, id_ in enumerate(row_ids)}
    join = find_join(table, BagFinder([numbers[id_] for id_ in ids]), [], None) if numbers else None
    if join is not None:
        remarks.warn(
            "The table of labels names the documents by their row numbers, from 1, which is wrong "
            f"if they have been sorted or filtered since. Their ids, such as {ids[0]!r}, are safe."
        )
    return join


def _add(path: Path, table: Table, join: Join, columns: Columns, remarks: Remarks) -> None:
    """Gather the table's rows by their key, naming every row that reaches no bag."""
    keys, options = set(join.keys) - {""}, columns.options
    cells = join.cells.renamed(
        ["" if key not in keys and is_missing_mark(key) else key for key in join.cells.values]
    )
    is_kept = cells.is_filled
    places = [table.where(int(row)) for row in np.flatnonzero(~is_kept)]
    if table.names is None and cells.values[cells.codes[0]] not in keys:
        table = _with_header(table, remarks)
        is_kept[0] &= table.names is None
    remarks.warn_about_each("Left out of the table of labels, for lack of an id", places)
    table, kept = table.filter(is_kept), pl.Series(cells.values).gather(cells.codes[is_kept])
    rows = Grouping(Coded.from_cells(kept, verbatim=True), table.where)
    entry_of = {key: entry for entry, key in enumerate(rows.ids)}
    entries = np.array([entry_of.get(key, -1) for key in join.keys])
    own = columns.add(KeyedTable(table, rows, path, entries), _ignored(table, columns))

    name, asked = table.name(join.column), find_column(table.header, options.bag_column)
    how = {
        "id": "the bags' ids",
        "column": f"the bags' {join.through!r}",
        "start": "the start of the bags' ids",
    }[join.via]
    columns.assign([own[join.column]], "key", GIVEN if asked == join.column else f"it fits {how}")
    if asked not in (None, join.column):
        remarks.warn(
            f"Column {options.bag_column!r} of the table of labels names no bag, so it was not "
            "taken as the id; `merge_groups` makes one bag of each group."
        )
    if join.via != "id":
        pairs = zip(join.keys, columns.ids.tolist(), strict=True)
        key, id_ = next(pair for pair in pairs if pair[0])
        remarks.warn(
            f"Matched column {name!r} of {path.name} to {how}: bag {id_!r} has row {key!r}."
        )
    for cell, id_ in list(join.respelled.items())[:1]:
        remarks.warn(
            f"Matched {counted(len(join.respelled), 'id')} of {path.name} despite a difference in "
            f"punctuation or letter case: {cell!r} is taken as {id_!r}."
        )
    unmatched = [key for key in rows.ids if key not in keys]
    some = counted(len(unmatched), "label has", "labels have")
    remarks.warn_about_each(f"{some} no bag or file", unmatched)


def _with_header(table: Table, remarks: Remarks) -> Table:
    """Take a first row that names no bag as the header, if its words never recur."""
    first = [cell_text(cells[0]).strip() for cells in table.columns]
    for name, cells in zip(first, table.columns, strict=True):
        if name and (not re.search(r"[^\W\d]", name) or (cells[1:] == cells[0]).any()):
            return table
    remarks.warn(f"Took the first row of the table of labels, {quoted(first)}, as its header.")
    return replace(table, names=first)
