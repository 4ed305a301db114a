"""Write bags as a long table that `read_bags` reads back."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.tables import column_names
from bagwise.tables.csv_output import write_csv, write_typed
from bagwise.tables.remarks import quoted


def write_long_table(bags: Bags, y: NDArray[Any] | None, path: Path) -> None:
    """Write one row per instance, as CSV, TSV, Parquet or JSON according to the suffix."""
    names = bags.feature_names or [f"f{number + 1}" for number in range(bags.n_features)]
    _check_readable(bags, names)
    targets = {"label": y}
    if y is not None and y.dtype.names:
        targets = {"time": y["time"], "event": y["event"].astype(int)}
    elif y is not None and y.ndim == 2:
        targets = dict(zip(bags.provenance["label_names"], y.T, strict=True))
        if taken := [name for name in targets if name in ("bag", "group_id", *names)]:
            raise ValueError(f"The label {quoted(taken)} is named like another column. Rename it.")
    per_bag = {"bag": bags.ids, **targets, "group_id": bags.groups, "site_id": bags.sites}
    if taken := [name for name in bags.covariates if name in (*per_bag, *names)]:
        raise ValueError(f"The covariate {quoted(taken)} is named like another column. Rename it.")
    per_bag |= bags.covariates
    columns = {
        name: np.repeat(values, bags.sizes)
        for name, values in per_bag.items()
        if values is not None
    }
    for key, values in bags.origins.items():
        if key != "row" or not np.array_equal(values, np.arange(bags.n_instances)):
            columns[column_names.ORIGIN_PREFIX + key] = values
    columns.update(zip(names, bags.instances.T, strict=True))
    if path.suffix.lower() not in (".csv", ".tsv"):
        write_typed(columns, path)
    else:
        write_csv(columns, path, separator="\t" if path.suffix.lower() == ".tsv" else ",")


def _check_readable(bags: Bags, names: Any) -> None:
    """Refuse what a table cannot hold, and would give back changed."""
    advice = "Rename them, or write a .npz file."
    ids, counts = np.unique(bags.ids, return_counts=True)
    if len(unusable := ids[(counts > 1) | (ids == "")]):
        raise ValueError(
            f"In a table each bag needs an id of its own, but {quoted(unusable)} is empty or "
            f"repeats. {advice}"
        )
    reserved = [n for n in names if column_names.is_bookkeeping(n) or column_names.origin_of(n)]
    if reserved or len(set(names)) < len(names):
        problem = f"{quoted(reserved)} would not be read as features" if reserved else "repeat"
        raise ValueError(f"The feature names {problem}. {advice}")
