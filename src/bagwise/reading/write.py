"""Write bags in a form that reads back the same."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from bagwise._arrays.targets import as_targets
from bagwise.bags import as_bags
from bagwise.io import npz
from bagwise.io.contents import Contents
from bagwise.io.table_output import write_long_table

_WRITABLE = (".npz", ".csv", ".tsv", ".parquet", ".json", ".jsonl")


def write_bags(bags: Any, y: ArrayLike | None, path: str | PathLike[str] | None = None) -> None:
    """Write bags so that `read_bags` gives them back, with ids, groups, feature names and origins.

    The file is replaced only once the new one is whole.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays, or a 3-D array
    y : array of shape (n_bags,), or None
        Or what `BagSurvival` or `MultiLabelClassifier` takes.
    path : path ending in .npz, .csv, .tsv, .parquet, .json or .jsonl, optional
        A .npz file is the fastest to read, and also keeps the encoder.
    """
    if not isinstance(path, str | PathLike) or any(
        isinstance(v, str | PathLike) for v in (bags, y)
    ):
        raise ValueError("The path comes last: write_bags(bags, y, path), where y may be None.")
    target = Path(path)
    if target.suffix.lower() not in _WRITABLE:
        raise ValueError(f"Cannot write {target}: its name must end in {', '.join(_WRITABLE)}.")
    checked = as_bags(bags)
    if not len(checked):
        raise ValueError("There are no bags.")
    labels = None
    if y is not None:
        given, provenance = as_targets(y, checked.ids, checked.provenance)
        checked, labels = checked.replace(provenance=provenance), npz.plain_array(given)
    write = npz.write_npz if target.suffix.lower() == ".npz" else write_long_table
    write(checked, labels, target)


def write_contents(contents: Contents, path: Path) -> None:
    """Write a .npz file that also keeps the split and the other columns of each bag."""
    columns = contents.bag_columns | ({} if contents.split is None else {"split": contents.split})
    npz.write_npz(contents.bags, contents.y, path, columns)
