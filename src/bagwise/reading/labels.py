"""Decide which columns hold the labels, and read each bag's."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.targets import is_yes_or_no
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column, is_person_id, name_key
from bagwise.tables.columns import Column, Columns
from bagwise.tables.grouping import Coded
from bagwise.tables.label_text import is_missing_mark
from bagwise.tables.numbers import has_fractions
from bagwise.tables.remarks import Remarks, counted, naming, quoted
from bagwise.tables.schema import GIVEN, NAMED, RECALLED
from bagwise.tables.table import Texts

_ONLY_ONE = "guessed, as the only column left"
_LABEL_WORD = re.compile(r"(?i)(^|[\W_])(label|class|target)[\W\d_]*$")  # not 'label_source'
_MIN_MARKS = 0.8


def find_labels(
    columns: Columns, of_data: bool, remarks: Remarks, may_take_last: bool = False
) -> list[Column]:
    """Find the column of labels in the data, or else in each table of labels that has one.

    A name that the user or the model gives decides. Then come the usual names, the less usual
    ones, and with `may_take_last`, a table's only column that has no other role.
    """
    options = columns.options

    def here(found: list[Column]) -> list[Column]:
        return [column for column in found if column.owner.is_data == of_data]

    if options.label_column is not None:
        return columns.assign(here(columns.find(options.label_column)), "label", GIVEN)
    free = here(columns.open_to_guesses())
    if recalled := [column for column in columns.recalled("label_column") if column in free]:
        return columns.assign(recalled, "label", RECALLED)
    if usual := _usually_named(free, columns, remarks):
        return columns.assign(_one_in_each_table(usual), "label", NAMED)
    if occasional := [column for column in free if _is_occasionally_named(column, columns)]:
        chosen, reason = _one_in_each_table(occasional), NAMED
    else:
        chosen, reason = _alone(free) if may_take_last else [], _ONLY_ONE
    for column in chosen:
        if len(columns.tables[column.owner]) > 2:
            remarks.warn(
                f"Took column {column.name!r} as the label; `label_column` chooses another."
            )
    return columns.assign(chosen, "label", reason)


def spare_columns(free: list[Column]) -> list[Column]:
    """List the columns that could be labels: those that are not named as ids, sites or a split."""

    def has_other_role(column: Column) -> bool:
        key, n_values = name_key(column.header), len(column.coded.values)
        if column.owner.table.names is None:
            return False
        if key in column_names.SITE + column_names.SPLIT or column_names.is_index(key):
            return True
        if key in column_names.VAGUE_GROUP:  # 'case' may be 0 or 1, and 'group' a treatment
            return n_values >= min(column_names.FEW_VALUES, len(column.cells))
        is_id = column_names.is_bookkeeping(column.header) and n_values == len(column.cells)
        return is_person_id(column.header) or key in column_names.BAG or is_id

    return [column for column in free if not has_other_role(column)]


def read_labels(
    chosen: list[Column], columns: Columns, remarks: Remarks, may_label_instances: bool = False
) -> NDArray[Any]:
    """Return each bag's label. Tables may label different bags, as of two cohorts, or agree."""
    options, y = columns.options, None
    for column in chosen:
        coded = column.coded
        with naming(column.owner.source):
            rows = column.owner.rows
            cells = rows.without_errors(coded, "label").as_labels(options, remarks)
            if may_label_instances:
                own = rows.positive_if_any(cells, remarks)
            else:
                own = rows.labels_per_bag(cells, options)
            if column.owner.is_data and (n := (own != "")[rows.bag_of_row[~cells.is_filled]].sum()):
                remarks.warn(
                    f"{counted(n, 'row has', 'rows have')} no label. Such a row takes the label of "
                    "its bag's other rows."
                )
            if options.task == "multilabel" and not column.owner.is_data:
                _refuse_verdicts(column, columns)
            own = column.owner.to_bags(own)
            y = own if y is None else _joined(y, own, columns, remarks)
        columns.remember("label_column", column)
    assert y is not None
    is_typed = chosen[0].owner.is_data and chosen[0].owner.table.is_typed
    return _as_type(y, chosen[0].cells.dtype) if is_typed and options.task != "multilabel" else y


def yes_or_no_columns(free: list[Column], columns: Columns, remarks: Remarks) -> list[Column]:
    """Find the columns that are each one of a bag's several labels."""

    def holds_marks(column: Column) -> bool:
        if column_names.side_of(column.name) or column.values is None:
            return False
        cells, counts = np.unique(column.values, return_counts=True)
        is_filled = np.array([cell and not is_missing_mark(cell) for cell in cells.tolist()], bool)
        # A stray cell must be refused by name, and not make its label vanish.
        is_mark = np.array([is_yes_or_no([cell]) for cell in cells.tolist()])
        return bool(counts[is_mark].sum() > _MIN_MARKS * counts[is_filled].sum())

    found = list(filter(holds_marks, free))
    if found := [column for column in found if column_names.is_answer(column.name)] or found:
        remarks.warn(
            f"Took the columns {quoted((column.name for column in found), 30)} as the labels. To "
            "choose others, give `label_column` for each."
        )
    return columns.assign(found, "label", "guessed, as each holds yes or no")


def _usually_named(free: list[Column], columns: Columns, remarks: Remarks) -> list[Column]:
    """A 'class' that differs within most bags is that of each cell or patch, as QuPath's is."""
    options = columns.options
    named = [free[at] for at in columns_named([c.header for c in free], column_names.LABEL)]
    of_instances = [
        column
        for column in named
        if column.owner.is_data
        and options.task != "multilabel"
        and (len(named) > 1 or options.model or name_key(column.name) != "label")
        and column.owner.rows.share_that_disagree(column.coded) > 0.5
    ]
    for column in of_instances:
        remarks.warn(f"Column {column.name!r} differs within most bags, so it is not their label.")
    columns.assign(of_instances, "unused", "it describes single instances")
    return [column for column in named if column not in of_instances]


def _is_occasionally_named(column: Column, columns: Columns) -> bool:
    key, table = name_key(column.header), column.owner.table
    if not column.owner.is_data:
        return key in column_names.OCCASIONAL_LABEL or bool(_LABEL_WORD.search(column.header))
    is_coordinate = key == "y" and find_column(table.header, "x") is not None
    if key not in column_names.OCCASIONAL_LABEL or is_coordinate or column.values is None:
        return False
    task, n_bags = columns.options.task, len(columns.ids)
    may_measure = task == "regression" or (task == "auto" and n_bags < table.n_rows)
    return may_measure or (len(set(column.values)) < n_bags and not has_fractions(column.values))


def _alone(free: list[Column]) -> list[Column]:
    """A 'site' is never taken, but as it may be the organ to predict, no other column is alone."""
    spare = spare_columns(free)
    if any(name_key(column.header) in column_names.SITE for column in free):
        return []
    owners = [column.owner for column in spare]
    return spare if len(set(owners)) == len(owners) else []


def _one_in_each_table(candidates: list[Column]) -> list[Column]:
    """Of a table's columns that say the same, take words over codes. Refuse any that differ."""
    chosen = []
    for owner in dict.fromkeys(column.owner for column in candidates):
        own = [column for column in candidates if column.owner is owner]
        own = [column for column in own if column.coded.is_filled.any()] or own
        is_filled = np.all([column.coded.is_filled for column in own], axis=0)
        for other in own[1:]:
            codes = np.array([own[0].coded.codes, other.coded.codes])[:, is_filled]
            n_pairs = np.unique(codes, axis=1).shape[1]
            if not n_pairs or n_pairs > min(len(np.unique(each)) for each in codes):
                _refuse_two_labels(own[0], other)
        is_plain = name_key(own[0].header) in column_names.LABEL
        chosen.append(own[0] if is_plain else min(own, key=lambda c: c.starts_with_number))
    return chosen


def _refuse_two_labels(one: Column, other: Column) -> None:
    with naming(one.owner.source):
        if name_key(one.name) == name_key(other.name):
            raise ValueError(
                f"Columns {one.at + 1} and {other.at + 1} are both named {one.name!r}. Give the "
                "number of the right one with `label_column`."
            )
        raise ValueError(
            f"Columns {one.name!r} and {other.name!r} could each be the label, and they differ. "
            f"Choose: `label_column` {one.name!r}, or `label_column` {other.name!r}."
        )


def _joined(y: Texts, more: Texts, columns: Columns, remarks: Remarks) -> Texts:
    both = Coded.from_cells(pl.Series(np.concatenate([y, more])), verbatim=True)
    y, more = both.as_labels(columns.options, remarks).texts().reshape(2, -1)
    for bag in np.flatnonzero((y != more) & (y != "") & (more != ""))[:1]:
        raise ValueError(
            f"It labels {str(columns.ids[bag])!r} {str(more[bag])!r}, but another table says "
            f"{str(y[bag])!r}. Mend one, or choose with `label_column`."
        )
    return np.where(y == "", more, y)


def _refuse_verdicts(label: Column, columns: Columns) -> None:
    """With a row per label, a yes-or-no column beside it may say that the bag lacks that label."""
    for column in columns.free(label.owner):
        if is_yes_or_no(column.coded.values) and column.values is None:
            raise ValueError(
                f"Each row gives its bag a label, but column {column.name!r} may deny it. "
                "Keep only the rows that apply, or leave the column out with `ignore_columns`."
            )


def _as_type(labels: NDArray[np.str_], dtype: pl.DataType) -> NDArray[Any]:
    """Give labels back their type. With gaps, that can only be floats and NaN."""
    if dtype == pl.Boolean and (labels != "").all():
        return labels == "True"
    if dtype.is_integer() and (labels != "").all():
        return labels.astype(np.int64)
    if dtype.is_numeric():
        return np.where(labels == "", "nan", labels).astype(np.float64)
    return labels
