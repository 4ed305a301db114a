"""From a long table, with one row per instance, to bags."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise.instances import column_order
from bagwise.io import column_names
from bagwise.io.contents import Contents, Remarks, quoted
from bagwise.io.grouping import Coded, Grouping, fill_groups
from bagwise.io.numbers import parse_numbers
from bagwise.io.options import ReadOptions, option
from bagwise.io.roles import Roles, find_roles
from bagwise.io.table import Table, cell_text, is_blank

_SUMMARY_WORDS = ("total", "totals", "grandtotal", "sum", "mean", "average")
# In fewer rows, a true feature too easily runs 0, 1, 2 by chance.
_MIN_ROWS_FOR_COUNTER = 6


def read_long_table(
    table: Table,
    format_name: str,
    options: ReadOptions,
    remarks: Remarks,
    *,
    may_label_instances: bool = False,
) -> Contents:
    """Give each column a role and gather the rows into bags.

    With `may_label_instances`, a bag whose rows are both positive and negative is positive.
    """
    if not table.n_rows:
        raise ValueError("The table has no data rows.")
    ignored = _requested(table, "ignore_columns", options)
    roles = find_roles(table, ignored, options, remarks)
    table = _without_summary_row(table, roles, remarks)

    def coded(column: int) -> Coded:
        return Coded.from_cells(table.columns[column], verbatim=table.is_typed)

    grouping = Grouping(coded(roles.bag), table.where)
    bag_name = table.name(roles.bag)
    remarks.note(f"Bags are named by column {bag_name!r}.")
    is_certain = options.bag_column or column_names.name_key(bag_name).startswith("bag")
    if len(grouping.ids) == table.n_rows > 1 and not is_certain:
        remarks.warn(
            f"Column {bag_name!r} never repeats, so each row is a bag of its own; "
            f"{option('bag_column')} chooses another."
        )
    if not grouping.is_contiguous:
        remarks.note("Rows of one bag stand apart; they were gathered by id.")

    y: NDArray[Any] | None = None
    if roles.label is not None:
        remarks.note(f"Labels are in column {table.name(roles.label)!r}.")
        labels = coded(roles.label).as_labels(options, remarks)
        if may_label_instances:
            y = grouping.positive_if_any(labels, remarks)
        else:
            y = grouping.one_per_bag(labels, "label")
        if n_blank := np.count_nonzero((y != "")[grouping.bag_of_row[~labels.is_filled]]):
            remarks.warn(f"{n_blank:,} row(s) have no label, and take that of their bag's others.")

    groups = None
    if roles.group is not None:
        name = table.name(roles.group)
        groups = read_groups(grouping, coded(roles.group), name, y, options, remarks)
    if y is not None and roles.label is not None and table.is_typed:
        y = _as_type(y, table.columns[roles.label].dtype)

    used = {roles.bag, roles.label, None if groups is None else roles.group} | ignored
    origins = {}
    for at, name in enumerate(table.header):
        key = column_names.origin_of(name)
        if key and at not in used and name not in (*options.model_features, *options.keep_columns):
            origins[key] = _origin_values(table.columns[at])
            used.add(at)
            remarks.note(f"Column {name!r} says where each instance came from; it is no feature.")
    rest = [at for at in range(len(table.columns)) if at not in used]
    features = _read_features(table, rest, grouping, options, remarks)
    matrix = pl.DataFrame({str(at): cells for at, cells in features.items()}).to_numpy(order="c")
    names = None if table.names is None else [table.name(at) for at in features]
    bags = grouping.make_bags(matrix, origins, feature_names=names, groups=groups)
    return Contents(bags, y, format_name)


def read_groups(
    grouping: Grouping,
    column: Coded,
    name: str,
    y: NDArray[np.str_] | None,
    options: ReadOptions,
    remarks: Remarks,
) -> NDArray[np.str_] | None:
    """Return each bag's group, or None if a column found only by its name holds something else."""
    is_guess = options.group_column is None
    if is_guess and (column.values == [""] or not grouping.agrees(column)):
        return None
    groups = grouping.one_per_bag(column, "group")
    # "Group" can also mean "treatment group", and no split could keep those apart.
    if is_guess and column_names.name_key(name) == "group" and _is_same_partition(groups, y):
        remarks.warn(f"Column {name!r} repeats the label, so it does not group the bags.")
        return None
    remarks.note(f"Groups are in column {name!r}: a group's bags stay on one side of every split.")
    if n_missing := int((groups == "").sum()):
        remarks.warn(f"{n_missing:,} bag(s) have no group, so each is a group of its own.")
    return fill_groups(groups, grouping.ids)


def _is_same_partition(groups: NDArray[np.str_], y: NDArray[np.str_] | None) -> bool:
    if y is None:
        return False
    return 1 < len(set(zip(groups, y, strict=True))) == len(set(groups)) == len(set(y)) < len(y)


def _requested(table: Table, keyword: str, options: ReadOptions) -> set[int]:
    """Find the columns that an option lists. New data need not have those that training had."""
    return {
        column_names.require_column(table.header, wanted, keyword)
        for wanted in getattr(options, keyword)
        if options.model is None or column_names.find_column(table.header, wanted) is not None
    }


def _without_summary_row(table: Table, roles: Roles, remarks: Remarks) -> Table:
    ids = table.columns[roles.bag]
    is_summary = column_names.name_key(cell_text(ids[-1])) in _SUMMARY_WORDS
    is_labelled = roles.label is not None and cell_text(table.columns[roles.label][-1]).strip()
    if table.is_typed or not is_summary or is_labelled or (ids == ids[-1]).sum() > 1:
        return table
    remarks.warn(f"Left out the last row, {ids[-1]!r}, which summarises the others.")
    return table.filter(np.arange(table.n_rows) < table.n_rows - 1)


def _as_type(labels: NDArray[np.str_], dtype: pl.DataType) -> NDArray[Any]:
    """Give labels back their type. With gaps, that can only be floats and NaN."""
    if dtype == pl.Boolean and (labels != "").all():
        return labels == "True"
    if dtype.is_integer() and (labels != "").all():
        return labels.astype(np.int64)
    if dtype.is_numeric():
        return np.where(labels == "", "nan", labels).astype(np.float64)
    return labels


def _origin_values(cells: pl.Series) -> NDArray[Any]:
    if cells.dtype != pl.String:
        return cells.to_numpy()
    for dtype in (pl.Int64, pl.Float64):
        if not (numbers := cells.cast(dtype, strict=False)).has_nulls():
            return numbers.to_numpy()
    return Coded.from_cells(cells).texts()


def _read_features(
    table: Table, candidates: list[int], grouping: Grouping, options: ReadOptions, remarks: Remarks
) -> dict[int, pl.Series]:
    """Choose the feature columns and parse them, saying which are left out and why."""

    def locate(row: int, column: int) -> str:
        bag = grouping.ids[grouping.bag_of_row[row]]
        return f"Column {table.name(column)!r} in {table.where(row)} (bag {bag!r})"

    def leave_out(columns: set[int], reason: str) -> None:
        if columns:
            remarks.warn(f"Left out column {quoted(map(table.name, sorted(columns)))}: {reason}.")

    candidates = [at for at in candidates if not _is_padding(table, at)]
    required = _requested(table, "keep_columns", options)
    keeps = f"{option('keep_columns')} makes it a feature"
    if table.names and options.model_features:
        found = [table.name(at) for at in candidates]
        needed = [candidates[at] for at in column_order(found, options.model_features, "The table")]
        leave_out(set(candidates) - set(needed), "the model was not fitted on it")
        candidates, required = needed, set(needed)
    elif len(candidates) == options.model_width:
        required = set(candidates)
    elif table.names:
        named = {at for at in candidates if column_names.is_bookkeeping(table.names[at])} - required
        leave_out(named, f"its name marks an index, id or label; {keeps}")
        candidates = [at for at in candidates if at not in named]

    cells = {at: table.columns[at] for at in candidates}
    features = parse_numbers(cells, required, options.decimal, locate, remarks)
    leave_out(
        set(candidates) - set(features), "it is empty or holds text, and features are numbers"
    )
    counters = {at for at in features if at not in required and _counts(features[at], grouping)}
    if len(counters) < len(features):
        leave_out(counters, f"it only numbers the rows; {keeps}")
        features = {at: numbers for at, numbers in features.items() if at not in counters}
    if not features:
        raise ValueError("No column holds numbers that could be features.")
    names = Counter(table.name(at) for at in features)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"Several columns are named {quoted(repeated)}. Rename them.")
    if {"x", "y"} <= set(names) and len(names) > 3 and not required:
        remarks.warn(
            "Columns 'x' and 'y' are features. If they are positions, name them origin_x and "
            f"origin_y, or leave them out with {option('ignore_columns')}."
        )
    return features


def _is_padding(table: Table, column: int) -> bool:
    """Whether a column has neither name nor values, as spreadsheets leave beside a table."""
    if table.header[column]:
        return False
    cells = table.columns[column]
    return bool(is_blank(cells[:1]).all() and is_blank(cells).all())


def _counts(cells: pl.Series, grouping: Grouping) -> bool:
    """Whether a column numbers the rows of the table, or those of each bag, in any order."""
    head = cells[:50].to_numpy()
    if len(cells) < _MIN_ROWS_FOR_COUNTER or not (
        np.isfinite(head).all() and (head % 1 == 0).all()
    ):
        return False
    values = cells.to_numpy()
    low, span = values.min(), np.ptp(values)
    if span == len(values) - 1:
        return len(np.unique(values)) == len(values)
    if low not in (0, 1) or span != grouping.sizes.max() - 1 or not span:
        return False
    starts = np.cumsum(grouping.sizes) - grouping.sizes
    positions = np.arange(len(values)) - np.repeat(starts, grouping.sizes)
    return np.array_equal(values[np.lexsort((values, grouping.bag_of_row))], low + positions)
