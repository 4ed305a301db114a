"""Long tables that are already in memory: pandas, polars, and whatever else narwhals wraps."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from bagwise.io.contents import Contents, Remarks
from bagwise.io.leaks import drop_label_leaks
from bagwise.io.long_table import read_long_table
from bagwise.io.options import ReadOptions
from bagwise.io.table import Table, cell_text
from bagwise.messages import warn


def read_frame(
    frame: Any,
    *,
    bag_column: str | int | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    ignore_columns: Sequence[str | int] = (),
    keep_columns: Sequence[str | int] = (),
) -> Contents:
    """Read a data frame with one row per instance, warning of any column that is left out."""
    remarks = Remarks()
    options = ReadOptions(
        bag_column=bag_column,
        label_column=label_column,
        group_column=group_column,
        ignore_columns=ignore_columns,
        keep_columns=keep_columns,
    )
    contents = read_long_table(frame_table(frame), "data frame", options, remarks)
    contents = drop_label_leaks(contents, options, remarks)
    for text in remarks.warnings:
        warn(text)
    return contents


def frame_table(frame: Any) -> Table:
    """Convert a data frame without needing pyarrow."""
    if isinstance(frame, pl.DataFrame):
        return Table.from_frame(frame)
    try:
        wrapped = nw.from_native(frame, eager_only=True)
    except TypeError:
        raise ValueError(
            f"Expected a path, or a pandas or polars data frame, but got {type(frame).__name__}."
        ) from None
    columns = {str(name): _as_polars(wrapped.get_column(name)) for name in wrapped.columns}
    return Table.from_frame(pl.DataFrame(columns))


def _as_polars(column: "nw.Series[Any]") -> pl.Series:
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    if len(values) and isinstance(values[0], np.ndarray | list):
        return pl.Series([np.asarray(vector, dtype=float) for vector in values])
    missing = column.is_null().to_numpy()
    texts = [None if gap else cell_text(value) for value, gap in zip(values, missing, strict=True)]
    return pl.Series(texts, dtype=pl.String)
