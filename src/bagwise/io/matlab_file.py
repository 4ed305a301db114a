"""Load the variables of a MATLAB file, of any version up to 7.3, in one form.

Numbers are arrays (dense or sparse) of at least two dimensions, a char matrix is a 1-D array of
strings, and a cell array is an array of objects. Each field of a struct becomes a variable of its
own, such as ``x.ident.milbag``; that of a struct array is a cell array.
"""

import math
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatlabOpaque, MatReadError

from bagwise._arrays.instances import check_sparse_indices
from bagwise.limits import check_memory

HOW_TO_EXPORT = (
    "In MATLAB, export plain arrays: put each bag's matrix in a cell array 'bags' and the labels "
    "in a vector 'labels', then run save('bags.mat', 'bags', 'labels', '-v7')."
)

_MOST_DEFLATION = 1032
_DAMAGE = (MatReadError, OSError, RuntimeError, LookupError, TypeError, zlib.error, struct.error)


def load_variables(path: Path) -> tuple[dict[str, Any], bool]:
    """Return the variables, and whether the file also holds objects that only MATLAB can open."""
    variables: dict[str, Any] = {}
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                _Hdf5Reader(file).add_members(file, "", variables)
                return variables, "#subsystem#" in file
        _check_declared_sizes(path)
        with warnings.catch_warnings(action="ignore"):
            loaded = scipy.io.loadmat(path)
    except (MemoryError, RecursionError):
        raise ValueError("It declares more data than memory can hold.") from None
    except _DAMAGE as error:
        raise ValueError(f"It is not a whole MATLAB file: {error}") from None
    for name, value in loaded.items():
        if not name.startswith("__") and not isinstance(value, MatlabOpaque):
            _add_fields(name, value, variables)
    return variables, any(isinstance(value, MatlabOpaque) for value in loaded.values())


def _check_declared_sizes(path: Path) -> None:
    try:
        declared = scipy.io.whosmat(path)
    except TypeError:  # SciPy cannot list a class object, but loadmat can step over it
        return
    except ValueError as error:
        raise ValueError(f"It is not a MATLAB file: {error}") from None
    # SciPy lists a sparse matrix of booleans as logical too, so only the file's size bounds those.
    most = {"sparse": 0, "logical": _MOST_DEFLATION * path.stat().st_size / 8}
    sizes = (sum(s) + min(math.prod(s), most.get(kind, math.inf)) for _, s, kind in declared)
    check_memory(8 * sum(sizes), "What this file declares")


def _check_indices(value: Any) -> None:
    check_sparse_indices(value, "It")
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        for cell in value.flat:
            _check_indices(cell)


def _add_fields(name: str, value: Any, variables: dict[str, Any]) -> None:
    fields = value.dtype.names if isinstance(value, np.ndarray) else None
    if not fields:
        _check_indices(value)
        variables[name] = value
    for field in fields or ():
        cells = np.asarray(value[field])
        _add_fields(f"{name}.{field}", cells.item() if cells.size == 1 else cells, variables)


class _Hdf5Reader:
    """Version 7.3 is HDF5, with axes reversed and cells stored as references."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._n_bytes = 0

    def add_members(self, group: Any, prefix: str, variables: dict[str, Any]) -> None:
        for name, item in group.items():
            if name.startswith("#") or item is None:
                continue
            if isinstance(item, h5py.Group) and "MATLAB_sparse" not in item.attrs:
                self.add_members(item, f"{prefix}{name}.", variables)
            else:
                variables[prefix + name] = self._read(item)

    def _read(self, item: Any) -> Any:
        if "MATLAB_sparse" in item.attrs:
            return self._read_sparse(item)
        is_opaque = not isinstance(item, h5py.Dataset) or "MATLAB_object_decode" in item.attrs
        if is_opaque or item.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        values = np.atleast_2d(self._load(item)).T
        if h5py.check_ref_dtype(item.dtype):
            cells = np.empty(values.shape, object)
            for index, reference in np.ndenumerate(values):
                cells[index] = self._read(self._file[reference])
            return cells
        if item.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        return values

    def _read_sparse(self, group: Any) -> Any:
        starts = self._load(group["jc"]).ravel()
        shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
        if "data" not in group:
            return scipy.sparse.csc_array(shape)
        values, rows = (self._load(group[part]).ravel() for part in ("data", "ir"))
        matrix = scipy.sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape)
        _check_indices(matrix)
        return matrix

    def _load(self, dataset: Any) -> Any:
        self._n_bytes += 8 * math.prod(dataset.shape)
        check_memory(self._n_bytes, f"Variable {dataset.name!r}, of shape {dataset.shape[::-1]},")
        return dataset[()]
