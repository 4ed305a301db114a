"""bagwise's own file of bags: a NumPy archive of ``X`` and ``offsets``, and what describes them."""

import json
import math
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bagwise._arrays.labels import as_labels, is_missing
from bagwise._arrays.targets import as_label_matrix
from bagwise._runtime.files import atomic_write
from bagwise.bags import Bags
from bagwise.io.contents import Contents
from bagwise.limits import check_memory
from bagwise.tables.column_names import ORIGIN_PREFIX
from bagwise.tables.grouping import Coded
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import cell_text

FORMAT = "NumPy archive of bags"
FORMAT_VERSION = 2  # 2 adds sparse bags; dense ones are still written as 1
_SPARSE_PARTS = ("X_data", "X_indices", "X_indptr", "X_shape")
_KNOWN = (
    *("format_version", "X", *_SPARSE_PARTS, "offsets", "ids", "groups", "sites", "feature_names"),
    *("y", "time", "event", "Y", "label_names", "provenance"),
)
_COLUMN_PREFIX, _COVARIATE_PREFIX = "column_", "covariate_"


def write_npz(
    bags: Bags, y: NDArray[Any] | None, path: Path, columns: dict[str, NDArray[Any]] | None = None
) -> None:
    """Write bags, labels and columns. Lazy bags pass through memory one block at a time."""
    arrays = {
        "format_version": 1 if bags.sparse is None else FORMAT_VERSION,
        **{name: getattr(bags.sparse, name[2:], None) for name in _SPARSE_PARTS},
        "offsets": bags.offsets,
        "ids": bags.ids,
        **_target_arrays(y, bags),
        "groups": bags.groups,
        "sites": bags.sites,
        "feature_names": bags.feature_names,
        "provenance": json.dumps(bags.provenance, default=np.generic.item)
        if bags.provenance
        else None,
        **{_COLUMN_PREFIX + name: cells for name, cells in (columns or {}).items()},
        **{_COVARIATE_PREFIX + name: values for name, values in bags.covariates.items()},
        **{ORIGIN_PREFIX + key: values for key, values in bags.origins.items()},
        **({} if bags.encoder is None else bags.encoder.to_arrays()),
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        if bags.sparse is None:
            with archive.open("X.npy", "w", force_zip64=True) as member:
                _write_dense(bags, member)
        for name, values in arrays.items():
            if values is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, plain_array(values), allow_pickle=False)


def _write_dense(bags: Bags, file: IO[bytes]) -> None:
    dtype, shape = bags[0].dtype, (bags.n_instances, bags.n_features)
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in bags.blocks():
        file.write(np.ascontiguousarray(block.instances, dtype).data)


def _target_arrays(y: NDArray[Any] | None, bags: Bags) -> dict[str, Any]:
    if y is not None and y.dtype.names:
        return {"time": y["time"], "event": y["event"]}
    if y is not None and y.ndim == 2:
        return {"Y": y, "label_names": bags.provenance["label_names"]}
    return {"y": y}


def plain_array(values: Any) -> NDArray[Any]:
    """Turn an array of Python objects into numbers (NaN if missing) or text ("" if missing)."""
    array = np.asarray(values)
    if array.dtype.kind != "O":
        return array
    missing = is_missing(array)
    present = np.array(array[~missing].tolist())
    if present.dtype.kind not in "biuf":
        return np.where(missing, "", array).astype(str)
    return np.where(missing, np.nan, array).astype(float) if missing.any() else present


def load_npz(path: Path) -> dict[str, NDArray[Any]]:
    """Load the arrays that the layout knows, after checking the sizes that they declare."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if not any({*parts, "offsets"} <= set(members) for parts in (["X"], _SPARSE_PARTS)):
                raise ValueError(
                    "A .npz file of bags needs the arrays 'X' (all instances) and 'offsets' "
                    f"(where each bag starts, then the total). This has {quoted(members)}."
                )
            arrays, n_bytes = {}, 0
            for name, member in members.items():
                if name not in _KNOWN and not name.startswith(
                    (ORIGIN_PREFIX, _COLUMN_PREFIX, _COVARIATE_PREFIX, "encoder")
                ):
                    continue
                with archive.open(member) as file:
                    shape, dtype = read_npy_header(file, f"Array {name!r}")
                    n_bytes += math.prod(shape) * max(dtype.itemsize, 8 * (dtype.kind != "f"), 4)
                    check_memory(n_bytes, f"Array {name!r}, of shape {shape},")
                    file.seek(0)
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"It is not a whole .npz file: {error}.") from None
    version = arrays.get("format_version", np.array(FORMAT_VERSION))
    if version.shape or version.dtype.kind not in "iu" or version > FORMAT_VERSION:
        raise ValueError(
            f"It has format version {version}, and this bagwise reads up to {FORMAT_VERSION}. "
            "Upgrade bagwise."
        )
    return arrays


def read_npy_header(file: IO[bytes], what: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape and type that a .npy file declares, refusing pickled objects."""
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    except (ValueError, SyntaxError, TokenError) as error:
        raise ValueError(f"{what} is not a whole NumPy array: {error}") from None
    if dtype.hasobject:
        raise ValueError(
            f"{what} holds pickled Python objects, which could run code and are never loaded. "
            "Save numbers or text, for example with .astype(str)."
        )
    return shape, dtype


def npz_contents(
    arrays: dict[str, NDArray[Any]], encoder: Any, options: ReadOptions, remarks: Remarks
) -> Contents:
    """Make bags of the arrays that `load_npz` returned."""
    bags = Bags.from_matrix(
        arrays["X"] if "X" in arrays else _sparse_matrix(*map(arrays.get, _SPARSE_PARTS)),
        arrays["offsets"],
        ids=arrays.get("ids"),
        feature_names=np.ravel(arrays["feature_names"]) if "feature_names" in arrays else None,
        groups=arrays.get("groups"),
        sites=arrays.get("sites"),
        origins=_prefixed(arrays, ORIGIN_PREFIX),
        encoder=encoder,
        provenance=_provenance(arrays),
        covariates=_prefixed(arrays, _COVARIATE_PREFIX),
    )
    if "ids" not in arrays:
        remarks.note("There are no ids, so bags are numbered from 0.")
    y = as_labels(arrays["y"], len(bags)) if "y" in arrays else None
    # What write_bags wrote comes back exactly; other labels are cleaned like those of a table.
    if y is not None and y.dtype.kind in "US" and "format_version" not in arrays:
        texts = np.char.decode(y, options.encoding) if y.dtype.kind == "S" else y
        y = Coded.from_cells(pl.Series(texts), verbatim=True).as_labels(options, remarks).texts()
    columns = {
        name: cells.astype(str)
        for name, cells in _prefixed(arrays, _COLUMN_PREFIX).items()
        if cells.shape == bags.shape
    }
    contents = Contents(bags, y, FORMAT, bag_columns=columns)
    if y is None and "Y" in arrays:
        marks, names = as_label_matrix(arrays["Y"], bags.ids, [*arrays.get("label_names", ())])
        named = bags.replace(
            provenance=bags.provenance | {"label_names": names.astype(str).tolist()}
        )
        wants_one = options.label_column is not None or options.single_label
        return replace(contents, bags=named, y=marks, task=None if wants_one else "multilabel")
    if {"time", "event"} <= arrays.keys():
        for name in ("time", "event"):
            columns[name] = np.array([*map(cell_text, as_labels(arrays[name], len(bags)).tolist())])
        if y is None and not options.labels:
            return replace(contents, task="survival")
    return contents


def _sparse_matrix(data: Any, indices: Any, indptr: Any, shape: Any) -> csr_array:
    try:
        matrix = csr_array((data, indices, indptr), tuple(shape))
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise ValueError(f"Its sparse matrix is damaged: {error}.") from None
    return matrix


def _prefixed(arrays: dict[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _provenance(arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    try:
        return dict(json.loads(str(arrays.get("provenance", "{}"))))
    except (TypeError, ValueError):
        raise ValueError("Its array 'provenance' is not a JSON object.") from None
