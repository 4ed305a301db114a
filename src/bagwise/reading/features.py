"""Make bags of a table's rows: tell the features from positions, ids, counters and text."""

import re
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.instances import column_order
from bagwise._arrays.types import Mask
from bagwise.bags import Bags
from bagwise.io.contents import Matrix
from bagwise.tables import column_names
from bagwise.tables.column_names import ORIGIN_PREFIX, loose_name, name_key
from bagwise.tables.columns import Column, Columns, KeyedTable
from bagwise.tables.grouping import Grouping
from bagwise.tables.label_text import is_missing_mark
from bagwise.tables.numbers import as_number, is_whole, parse_numbers
from bagwise.tables.remarks import Remarks, counted, quoted
from bagwise.tables.schema import NAMED, no_features

# In fewer rows or bags, a true feature too easily runs 0, 1, 2 by chance.
_MIN_COUNTED = 6
_MIN_COUNTED_WITH_GAPS = 20
# With less than this, a sparse count too easily stays the same within bags by chance.
_MIN_CONSTANT_BAGS = 3
_MIN_CONSTANT_PAIRS = 6
_KEEPS = "; `keep_columns` makes it a feature"
_DESCRIBES_BAGS = (
    ". It describes whole bags, so bagwise evaluate and bagwise explain check whether it predicts "
    "the label by itself. To learn from it, name it with `covariates`"
)


def bags_of_table(data: KeyedTable, columns: Columns, remarks: Remarks) -> Bags:
    """Take as features the columns of numbers that have no other role."""
    options, table = columns.options, data.table
    origins, provenance = _origins(data, columns, remarks)
    features = _features(data, columns, remarks)
    columns.roles.update(dict.fromkeys(features, "feature"))
    names = [column.name for column in features]
    if not names:
        raise ValueError("No column holds numbers that could be features.")
    _refuse_repeats(names)
    if {"x", "y"} <= set(map(loose_name, names)) and len(names) > 3 and options.model is None:
        remarks.warn(
            "Columns 'x' and 'y' are features. If they are positions, name them origin_x and "
            "origin_y, or leave them out with `ignore_columns`."
        )
    frame = pl.DataFrame({str(at): cells for at, cells in enumerate(features.values())})
    matrix = Matrix(frame.to_numpy(order="c"), list(options.model_features or names), origins)
    bags = bags_of_matrix(matrix, data, options.drop_incomplete, remarks, names)
    return bags.replace(feature_names=table.names and matrix.names, provenance=provenance)


def bags_of_matrix(
    matrix: Matrix, data: KeyedTable, drops: bool, remarks: Remarks, names: list[str] | None = None
) -> Bags:
    """Gather the rows of a matrix. Those with gaps are refused, or if `drops` is set, left out."""
    kept = _complete_rows(matrix.values, names or matrix.names, data, drops, remarks)
    gathered = data.rows.gather(matrix.values, matrix.origins, kept)
    if kept is not None:
        emptied = sorted(set(data.rows.ids).difference(gathered["ids"].tolist()))
        remarks.warn_about_each(
            f"Left out {counted(len(emptied), 'bag')} with no complete row", emptied
        )
    return Bags.from_matrix(**gathered, feature_names=matrix.names)


def _complete_rows(
    values: Any, names: list[str], data: KeyedTable, drops: bool, remarks: Remarks
) -> Mask | None:
    """Mark the rows without an empty, NaN or infinite cell; None if that is all of them."""
    entries = values if isinstance(values, np.ndarray) else values.data
    if np.isfinite(entries.min(initial=0)) and np.isfinite(entries.max(initial=0)):
        return None
    if entries is values:
        rows, places = np.nonzero(~np.isfinite(values))
    else:
        found = np.flatnonzero(~np.isfinite(entries))
        rows, places = values.indptr.searchsorted(found, "right") - 1, values.indices[found]
    kept = np.ones(values.shape[0], bool)
    kept[rows] = False
    counts = [f"{names[at]!r} ({n:,})" for at, n in sorted(Counter(places.tolist()).items())]
    gaps = (
        f"{(~kept).sum():,} of the {len(kept):,} rows have an empty, NaN or infinite cell, in "
        f"column {', '.join(counts[:200])}{' and more' if counts[200:] else ''}"
    )
    if drops and kept.any():
        remarks.warn(f"{gaps}. They were left out.")
        return kept
    bag = data.rows.ids[data.rows.bag_of_row[rows[0]]]
    ways = "leave those rows out with `drop_incomplete`, or " if kept.any() else "or leave "
    raise ValueError(
        f"{gaps}. The first is {names[places[0]]!r} in {data.table.where(rows[0])} (bag {bag!r}). "
        f"Fill them in, {ways}those columns out with `ignore_columns`."
    )


def _origins(
    data: KeyedTable, columns: Columns, remarks: Remarks
) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """Set aside positions and what instruments record, and return any unit of the positions."""
    origins, provenance, guessed = {}, {}, []
    for column in columns.open_to_guesses():
        if column.owner is not data or not (key := column_names.origin_of(column.header)):
            continue
        is_declared = column.header.startswith(ORIGIN_PREFIX) or "coord" in name_key(column.header)
        guessed += [] if is_declared else [column.name]
        if key == column.header and column.values is not None:
            columns.assign([column], "unused", "it is an instrument's record of the bag")
            continue
        if key == "x" and key not in origins and re.search("(?i)[µμu]m\\W*$", column.header):
            provenance["unit"] = "um"
        origins[column.header if key in origins else key] = _origin_values(column)
        columns.assign([column], "origin", NAMED)
    if guessed and columns.options.model is None:
        remarks.warn(
            f"{no_features(guessed)} it says where or when something was recorded, "
            f"which a model could learn in place of the class{_KEEPS}."
        )
    return origins, provenance


def _origin_values(column: Column) -> NDArray[Any]:
    cells = column.cells
    if cells.dtype.is_numeric():
        return cells.to_numpy()
    if cells.dtype == pl.String:
        for texts, dtype in ((cells, pl.Int64), (cells.str.replace(",", "."), pl.Float64)):
            if not (numbers := texts.cast(dtype, strict=False)).has_nulls():
                return numbers.to_numpy()
    return column.coded.texts()


def _features(data: KeyedTable, columns: Columns, remarks: Remarks) -> dict[Column, pl.Series]:
    """Choose the feature columns and parse them, saying which are left out and why."""
    options, table, rows = columns.options, data.table, data.rows
    candidates, width = columns.free(data), options.model_width

    def leave_out(found: list[Column], reason: str, advice: str = _KEEPS) -> None:
        for column in columns.assign(found, "unused", reason, advice):
            if table.names is None:  # a model has no names by which to find its features
                columns.remember("ignore_columns", column)

    def locate(row: int, at: int) -> str:
        bag = rows.ids[rows.bag_of_row[row]]
        return f"Column {table.name(at)!r} in {table.where(row)} (bag {bag!r})"

    def parse(chosen: list[Column]) -> dict[Column, pl.Series]:
        cells = {column.at: column.cells for column in chosen}
        numbers = parse_numbers(cells, required, options.decimal, locate, remarks)
        return {column: numbers[column.at] for column in chosen if column.at in numbers}

    required = options.listed_columns("keep_columns", table.header)
    if table.names and options.model_features:
        needed = _model_columns(candidates, options.model_features)
        required = {column.at for column in needed}
        others = [column for column in candidates if column.at not in required]
        leave_out(others, "the model was not fitted on it", "")
        return parse(needed)
    if table.names:
        named = [c for c in candidates if c.at not in required and _is_bookkeeping(c)]
        if len(candidates) - len(named) >= (width or 0):
            leave_out(named, "its name marks an index, id or label")
            candidates = columns.free(data)
    if len(candidates) == width:
        required = {column.at for column in candidates}
    constant = [c for c in candidates if c.at not in required and _measures_bags(c, width)]
    features = parse([column for column in candidates if column not in constant])
    if constant and len(features) < (width or 1):
        features, constant = parse(candidates), []
    leave_out(
        constant,
        "it never varies within a bag, so it describes no instance, and it would give the answer "
        "away if it repeats the label or the label was made from it",
        f"{_DESCRIBES_BAGS}, or as a feature with `keep_columns`",
    )
    texts = [column for column in columns.free(data) if column not in features]
    is_prose = any(name_key(c.header) in column_names.TITLE + column_names.BODY for c in texts)
    hint = "; to learn from the text, give an `encoder`, such as tfidf" if is_prose else ""
    facts = [] if is_prose else [column for column in texts if _sorts_bags(column)]
    leave_out(facts, "it does not hold numbers", _DESCRIBES_BAGS)
    leave_out([column for column in texts if column not in facts], "it does not hold numbers", hint)
    if len(features) != width:
        counters = [
            column
            for column, cells in features.items()
            if column.at not in required
            and is_whole(cells[:50].to_numpy())
            and _counts(cells.to_numpy(), rows, width)
        ]
        if len(counters) < len(features):
            leave_out(counters, "it only numbers the rows or bags")
    return {column: cells for column, cells in features.items() if column not in columns.roles}


def _sorts_bags(column: Column) -> bool:
    """Whether a column puts whole bags into kinds, as a batch or a sex does."""
    values = column.values
    return values is not None and 1 < len(set(values.tolist())) < len(values)


def _measures_bags(column: Column, model_width: int | None) -> bool:
    """Whether a column has one number per bag by design, and is no counter.

    Bags of one instance show nothing, and nor do those with the usual value of a sparse count.
    """
    rows = column.owner.rows
    if len(column.cells) - len(rows.ids) < _MIN_CONSTANT_PAIRS or (values := column.values) is None:
        return False
    shown = (rows.sizes > 1) & (values != "")
    distinct, codes, counts = np.unique(values[shown], return_inverse=True, return_counts=True)
    if len(distinct) < 2 or shown.sum() <= _MIN_CONSTANT_BAGS:
        return False
    unusual = rows.sizes[shown][codes != counts.argmax()]
    if len(unusual) < _MIN_CONSTANT_BAGS or (unusual - 1).sum() < _MIN_CONSTANT_PAIRS:
        return False
    cells = [cell for cell in distinct[:100].tolist() if not is_missing_mark(cell)]
    if 2 * sum(as_number(cell) is not None for cell in cells) <= len(cells):
        return False
    are_whole = np.char.isdecimal(values).all()
    return not (are_whole and _counts(values.astype(float)[rows.bag_of_row], rows, model_width))


def _model_columns(candidates: list[Column], wanted: tuple[str, ...]) -> list[Column]:
    exact, spelling = set(wanted), {loose_name(name): name for name in wanted}
    names = [column.name for column in candidates]
    absent = exact.difference(names)
    found = [
        meant
        if name not in exact and (meant := spelling.get(loose_name(name), "")) in absent
        else name
        for name in names
    ]
    _refuse_repeats([name for name in found if name in exact])
    return [candidates[at] for at in column_order(found, wanted, "The table")]


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {quoted(repeated)}. Rename them.")


def _is_bookkeeping(column: Column) -> bool:
    """A fold change or a refractive index has fractions, which folds and indexes lack."""
    if not column_names.is_bookkeeping(column.header):
        return False
    if column_names.is_answer(column.header) or name_key(column.header).endswith("id"):
        return True
    texts = column.cells.cast(pl.String, strict=False).str.strip_chars()
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.has_nulls() or is_whole(numbers.to_numpy())


def _counts(values: NDArray[Any], rows: Grouping, model_width: int | None) -> bool:
    """Whether whole numbers count the table's rows, its bags or images, or each bag's rows."""
    # A model that lacks one of the columns is evidence enough.
    if len(values) < (_MIN_COUNTED if model_width is None else 1) or not is_whole(values):
        return False
    low, span, sizes = values.min(), np.ptp(values), rows.sizes
    # Measurements as dense as this would repeat. A filter leaves gaps, and sorting hides the order.
    widest = len(values) ** 2 / 12 if len(values) >= 2 * _MIN_COUNTED_WITH_GAPS else len(values) - 1
    if len(values) - 1 <= span <= widest and len(np.unique(values)) == len(values):
        return True
    if (
        rows.is_contiguous
        and len(values) >= _MIN_COUNTED_WITH_GAPS
        and len(values) > 2 * len(sizes)
    ):
        steps = np.diff(values)
        if (steps >= 0).all() and np.count_nonzero(steps) >= max(len(sizes), _MIN_COUNTED):
            return True  # no sorting by a measurement would have kept each bag's rows together
    if low not in (0, 1):
        return False
    starts = np.cumsum(sizes) - sizes
    if span == len(sizes) - 1 and len(sizes) >= _MIN_COUNTED:
        of_bag = values[rows.rows[starts]]
        if len(np.unique(of_bag)) == len(sizes) and (of_bag[rows.bag_of_row] == values).all():
            return True
    if span != sizes.max() - 1 or not span:
        return False
    positions = np.arange(len(values)) - np.repeat(starts, sizes)
    return np.array_equal(values[np.lexsort((values, rows.bag_of_row))], low + positions)
