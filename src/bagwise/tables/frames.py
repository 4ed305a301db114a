"""Long tables that are already in memory: pandas, polars, and whatever else narwhals wraps."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from bagwise.tables.table import Table, cell_text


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
    return replace(Table.from_frame(pl.DataFrame(columns)), lines=np.arange(len(frame)))


def _as_polars(column: "nw.Series[Any]") -> pl.Series:
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    if len(values) and isinstance(values[0], np.ndarray | list):
        return pl.Series([np.asarray(vector, dtype=float) for vector in values])
    missing = column.is_null().to_numpy()
    texts = [None if gap else cell_text(value) for value, gap in zip(values, missing, strict=True)]
    return pl.Series(texts, dtype=pl.String)
