"""Decide which column of a table names each row's bag, and gather the rows."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwise.io.contents import Rows
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column, name_key, require_column
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.numbers import as_number, has_fractions
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.schema import DECLARED, GIVEN, NAMED, RECALLED
from bagwise.tables.table import Table, cell_text

BY_VALUES = "guessed from its values"
_FEW_COLUMNS = 100  # in a wider table, whole numbers are counts
_SUMMARY_WORDS = ("total", "totals", "grandtotal", "sum", "mean", "average", "median", "sd", "std")


class BagColumn(NamedTuple):
    """Its position, and why. Without a header, the label's is found along with it."""

    at: int
    reason: str
    label: int | None = None


def find_bag_column(
    rows: Rows, taken: set[int], options: ReadOptions, remarks: Remarks
) -> BagColumn | None:
    """Ask the user, the format, the model, the header, then the values. None means the files."""
    table, header = rows.table, rows.table.header
    recalled = options.recalled_columns("bag_column", header)
    if rows.files is not None:  # a column 'id' in each file numbers its rows
        recalled = [at for at in recalled if name_key(header[at]) != "id"]
        if options.bag_column is None and not recalled:
            return None
    found = None
    if options.bag_column is not None:
        found = BagColumn(require_column(header, options.bag_column, "bag_column"), GIVEN)
    elif rows.bag is not None:
        found = BagColumn(rows.bag, DECLARED)
    elif recalled:
        found = BagColumn(recalled[0], RECALLED)
    if table.names is None:
        return _by_values(table, found, taken, options, remarks)
    return found or BagColumn(_by_name(table, taken, options), NAMED)


def gather_rows(rows: Rows, bag: BagColumn, remarks: Remarks) -> tuple[Rows, Grouping]:
    """Return the rows without any closing totals, and which of them make up each bag."""
    table = _without_summary_rows(rows.table, bag, remarks)
    grouping = Grouping(
        Coded.from_cells(table.columns[bag.at], verbatim=table.is_typed), table.where
    )
    name = table.name(bag.at)
    is_doubtful = bag.reason in (NAMED, BY_VALUES) and not name_key(name).startswith("bag")
    if is_doubtful and len(grouping.ids) == table.n_rows > 1:
        remarks.warn(
            f"Column {name!r} never repeats, so each row is a bag of its own. If another column "
            "says which rows belong together, name it with `bag_column`."
        )
    are_people = bag.reason == NAMED and name_key(name) in column_names.PERSON
    n_stretches = 1 + np.count_nonzero(np.diff(grouping.bag_of_row))
    if are_people or len(grouping.ids) < n_stretches <= table.n_rows / 2:
        _point_out_samples(table, grouping, name, remarks)
    ids = pl.Series(grouping.ids, dtype=pl.String)
    twins = ids.filter(ids.str.to_lowercase().is_duplicated()).to_list()
    remarks.warn_about_each(
        "These ids differ only in letter case, and each is a bag", sorted(twins, key=str.lower), 10
    )
    if not grouping.is_contiguous:
        remarks.note("Rows of one bag stand apart in the table; they were gathered by their id.")
    return replace(rows, table=table), grouping


def _by_name(table: Table, taken: set[int], options: ReadOptions) -> int:
    given = [column for column in options.named_columns if column != options.split_column]
    taken = taken | options.feature_columns(table.header)
    taken |= {at for wanted in given if (at := find_column(table.header, wanted)) is not None}
    free = ["" if at in taken else name for at, name in enumerate(table.header)]
    if not (candidates := columns_named(free, column_names.BAG)):
        if (group := find_column(table.header, options.group_column)) is not None:
            return group
        raise ValueError(
            "No column is named 'bag', 'slide', 'sample' or the like. A bag is the set of rows "
            "that share one label: say which column names it with `bag_column`. The columns are "
            f"{quoted(table.header, 12) or 'none'}."
        )
    best, *others = candidates
    for other in others:
        is_twin = name_key(free[best]) == name_key(free[other])
        if is_twin and not table.columns[best].equals(table.columns[other]):
            raise ValueError(
                f"Columns {best + 1} and {other + 1} are both named {free[best]!r}. Give the "
                "number of the right one with `bag_column`."
            )
    if name_key(free[best]).startswith("bag"):
        return best
    # Beside 'patient', a 'sample' or 'image' that never repeats may well name the instance.
    coarser = [at for at in others if not table.columns[at].is_unique().all()]
    if coarser and table.columns[best].is_unique().all():
        raise ValueError(
            f"Either {free[best]!r} (a bag for each row) or {free[coarser[0]]!r} could name the "
            "bags. Choose with `bag_column`."
        )
    # Slides that are numbered anew for each patient must not become one bag.
    for person in columns_named(free, column_names.PERSON)[:1]:
        ids = _code(table, best)
        if "" not in ids.values and not Grouping(ids).agrees(_code(table, person)):
            raise ValueError(
                f"The same {free[best]!r} occurs with more than one {free[person]!r}. Give each "
                "bag an id of its own, or say which column names the bags with `bag_column`."
            )
    return best


def _point_out_samples(table: Table, bags: Grouping, name: str, remarks: Remarks) -> None:
    """Warn if a column divides the bags, as a patient's visits or the plates of a well would.

    Its values belong to one bag each, or fill whole stretches of rows, as cell types do not.
    """
    for at, cells in enumerate(table.columns):
        is_text = cells.dtype in (pl.String, pl.Categorical)
        is_word = is_text and as_number(cell_text(cells[0])) is None
        may_be_code = len(table.columns) <= _FEW_COLUMNS
        if not is_word and not (may_be_code and _starts_with_code(cells)):
            continue
        if not 1 < cells.n_unique() <= table.n_rows / 2 or "" in (own := _code(table, at)).values:
            continue
        pairs = own.codes * len(bags.ids) + bags.bag_of_row
        n_parts = len(np.unique(pairs))
        are_stretches = n_parts == 1 + np.count_nonzero(np.diff(pairs))
        if 1 < len(bags.ids) < n_parts <= table.n_rows / 2 and (
            n_parts == len(own.values) or are_stretches
        ):
            remarks.warn(
                f"Column {table.name(at)!r} divides the {len(bags.ids):,} bags of {name!r} into "
                f"{n_parts:,} parts. If those are samples, give each an id of its own, and name "
                "that column with `bag_column`."
            )


def _starts_with_code(cells: pl.Series) -> bool:
    return cells.dtype.is_integer() or (not cells.dtype.is_nested() and cells[:2].n_unique() == 1)


def _by_values(
    table: Table, known: BagColumn | None, taken: set[int], options: ReadOptions, remarks: Remarks
) -> BagColumn:
    """Without a header, look at both ends of the table for ids that repeat, and for a label that
    is the same within each bag and shared between bags."""

    def place(keyword: str) -> int | None:
        if (wanted := getattr(options, keyword)) is not None:
            return find_column(table.header, wanted)
        return next(iter(options.recalled_columns(keyword, table.header)), None)

    bag, label = known and known.at, place("label_column")
    if known and label is not None:
        return known
    others = map(place, ("group_column", "site_column", "split_column"))
    taken = taken | {at for at in others if at is not None}
    width = len(table.columns)
    ends = sorted({0, 1, width - 2, width - 1}.intersection(range(width)) - taken)
    coded = {at: _code(table, at) for at in {*ends, bag, label} if at is not None}
    bags = [bag] if bag is not None else [at for at in ends if _could_be_bag(coded[at])]
    repeating = [at for at in bags if at == bag or len(coded[at].values) < table.n_rows]
    pairs: list[tuple[int, int | None]] = [(at, label) for at in repeating or bags if at != label]
    # A model tells how many columns are not features.
    n_spare = options.model_width and width - len(taken) - options.model_width
    if label is None and n_spare != 1:
        discrete = [at for at in ends if not has_fractions(coded[at].values)]
        classes = {at: coded[at].as_labels(options, Remarks()) for at in discrete}
        fitting = [
            (one, other)
            for one, other in product(repeating, classes)
            if one != other and _could_be_label(classes[other], coded[one])
        ]
        # One value throughout is more likely a constant feature than a label.
        varied = [(one, other) for one, other in fitting if len(classes[other].values) > 1]
        beside = [(one, other) for one, other in fitting if n_spare == 2 and abs(one - other) == 1]
        pairs = [*(varied or beside)] or [(at, None) for at in bags]
    elif label is None:  # words cannot be among the model's features
        pairs = [pair for pair in pairs if _has_words(coded[pair[0]])] or pairs
    elif bag is None:
        pairs = [pair for pair in pairs if _could_be_label(coded[label], coded[pair[0]])] or pairs
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if (np.diff(coded[pair[0]].codes) >= 0).all()]
    if len(pairs) != 1:
        raise ValueError(
            "There is no header, and the values do not show which columns hold the bag and the "
            "label. Give their numbers, from 1, with `bag_column` and `label_column`."
        )
    bag, label = pairs[0]
    found = "found no label" if label is None else f"column {label + 1} as the label"
    remarks.warn(
        f"There is no header. Took column {bag + 1} as the bag, and {found}; "
        "`bag_column` and `label_column` take other numbers."
    )
    return BagColumn(bag, known.reason if known else BY_VALUES, label)


def _without_summary_rows(table: Table, bag: BagColumn, remarks: Remarks) -> Table:
    """Leave out closing rows such as Total, unless they are bags with the label of another."""
    ids = table.columns[bag.at]
    named = columns_named(table.header, column_names.LABEL + column_names.OCCASIONAL_LABEL)
    labels = [table.columns[at] for at in (*named, bag.label) if at is not None]

    def repeats(cells: pl.Series, row: int) -> bool:
        return bool(cell_text(cells[row]).strip() and (cells[:row] == cells[row]).any())

    def is_summary(row: int) -> bool:
        is_named_so = name_key(cell_text(ids[row])) in _SUMMARY_WORDS
        return is_named_so and not any(repeats(cells, row) for cells in (ids, *labels))

    end = table.n_rows
    while end > 1 and not table.is_typed and is_summary(end - 1):
        end -= 1
    if end < table.n_rows:
        remarks.warn(f"Left out {quoted(ids[end:])}, at the end, as a summary of the other rows.")
    return table.filter(np.arange(table.n_rows) < end)


def _code(table: Table, column: int) -> Coded:
    return Coded.from_cells(table.columns[column])


def _could_be_bag(column: Coded) -> bool:
    """Ids are words, or else whole numbers that repeat."""
    if "" in column.values:
        return False
    repeats = 1 < len(column.values) < len(column.codes)
    return _has_words(column) or (repeats and not has_fractions(column.values))


def _could_be_label(label: Coded, bag: Coded) -> bool:
    if has_fractions(label.values) or "" in bag.values:
        return False
    return len(label.values) < len(bag.values) and Grouping(bag).agrees(label)


def _has_words(column: Coded) -> bool:
    return None in map(as_number, column.values)
