"""From figures to the rows and columns of the results' tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from bagwise.evaluation.records import Record
from bagwise.evaluation.study import BAG, WITHIN_FOLD, Study
from bagwise.tasks.scoring.base import Key

TIMES = ["fit_seconds", "fit_cpu_seconds"]

Row = dict[str, Any]


def figure_cells(views: dict[str, Study], seeds: np.ndarray) -> Row:
    """Return all the figures of one method, beginning with the headline and its spread."""
    study = views[BAG]
    headline, repeats = Key(study.scoring.headline), seeds[study.folds]
    row = {headline.column: np.nan, f"{headline.column}_sd": np.nan}
    if len(distinct := np.unique(repeats)) > 1:
        values = [study[repeats == seed].values[headline] for seed in distinct]
        row[f"{headline.column}_sd"] = float(np.std(values, ddof=1))
    for per, each in views.items():
        for key, figure in each.figures.items():
            measure = study.scoring.measures[key.measure]
            if per != WITHIN_FOLD or (measure.is_main and not key.part):
                name = key.column if per == BAG else f"{per}_{key.column}"
                row |= with_ends(name, figure) if measure.interval else {name: figure.value}
    return row


def with_ends(name: str, figure: Sequence[float]) -> Row:
    """Name a figure and the ends of its interval."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), figure, strict=True))


def mean_times(records: list[Record]) -> dict[str, float]:
    """Return how long one of these fits took on average."""
    names = TIMES if records else []
    return {name: float(np.mean([r.outcome.seconds[name] for r in records])) for name in names}


def as_frame(rows: list[Row], last: list[str] | None = None) -> pl.DataFrame:
    """Make a table of rows that need not all have the same columns, with nulls for NaN."""
    return ending_with(pl.DataFrame(rows, infer_schema_length=None).fill_nan(None), last or [])


def ending_with(table: pl.DataFrame, last: list[str]) -> pl.DataFrame:
    """Move some columns to the end."""
    ending = [name for name in last if name in table.columns]
    return table.select(*[name for name in table.columns if name not in ending], *ending)
