"""AnnData: each observation is an instance, and a column of ``obs`` its bag."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bagwise._arrays.instances import as_stored_matrix
from bagwise._runtime.messages import require_extra
from bagwise.bags import Bags
from bagwise.io.contents import Matrix, Rows
from bagwise.limits import check_memory
from bagwise.tables.frames import frame_table
from bagwise.tables.numbers import is_whole
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import cell_text

_SAMPLED_CELLS = 500


def is_anndata(source: Any) -> bool:
    """Tell an AnnData object, .h5ad file or zarr store without loading anndata."""
    if not isinstance(source, Path):
        return all(hasattr(type(source), name) for name in ("obs", "obsm", "layers"))
    marks = ("obs/.zgroup", "obs/zarr.json")
    return source.suffix.lower() == ".h5ad" or any((source / mark).is_file() for mark in marks)


def read_anndata(source: Any, options: ReadOptions, remarks: Remarks) -> Rows:
    """Read ``obs`` and one matrix of features, and nothing else that the data holds."""
    with _open(source) as (elements, read):
        if "obs" not in elements:
            raise ValueError("It is not AnnData: it has no 'obs'.")
        key = _features_key(elements, options, remarks)
        features, observations = read(_checked(elements, key)), read(elements["obs"])
        names = getattr(features, "columns", None)
        if (
            not key.startswith("obsm/")
            and (var := "raw/var" if key == "raw/X" else "var") in elements
        ):
            names = read(elements[var]).index
        origins = {"barcode": np.array(observations.index.astype(str), dtype=object)}
        if "obsm/spatial" in elements and key != "obsm/spatial":
            positions = np.asarray(read(_checked(elements, "obsm/spatial")))
            origins |= dict(zip("xy", positions.T, strict=False))
    matrix = as_stored_matrix(features, key)
    if matrix.shape[0] != len(observations):
        raise ValueError(f"{key} has {matrix.shape[0]} rows, but 'obs' has {len(observations)}.")

    genes = [str(name) for name in (range(matrix.shape[1]) if names is None else names)]
    # The prefix lets a model tell its matrix from another of the same width.
    genes = genes if key == "X" else [f"{key}:{gene}" for gene in genes]
    are_counts = not key.startswith("obsm/") and _are_counts(matrix)
    return Rows(
        frame_table(observations),
        "AnnData",
        Matrix(matrix, genes, origins),
        transform="log-normalise" if are_counts else None,
    )


def _are_counts(matrix: Any) -> bool:
    sample = matrix[:: max(1, matrix.shape[0] // _SAMPLED_CELLS)]
    values = sample if isinstance(sample, np.ndarray) else sample.data
    return is_whole(values) and values.min(initial=0) >= 0 and values.max(initial=0) > 1


def add_to_obs(adata: Any, bags: Bags, scores: Sequence[ArrayLike], column: str = "score") -> None:
    """Write a value for each instance, such as its score, into ``adata.obs``.

    Parameters
    ----------
    adata : AnnData
        Changed in place. Cells are found by bag and barcode, and those in no bag get NaN.
    bags : Bags
        Read from this data, or from a part or another order of it.
    scores : list of arrays, one for each bag
        As ``model.instance_scores(bags)`` returns them.
    column : str, default="score"
    """
    if "barcode" not in bags.origins:
        raise ValueError("These bags have no barcodes: they were not read from AnnData.")
    if [np.size(own) for own in scores] != bags.sizes.tolist():
        raise ValueError("`scores` needs one array for each bag, with a value for each instance.")
    cells, known = bags.origins["barcode"], adata.obs_names.astype(str).to_numpy()
    # Barcodes and tiles' numbers repeat from one sample to the next, so the bag must match too.
    for name in bags.provenance.get("options", {}).get("bag_column", ()):
        if name in adata.obs:
            owners = bags.origins.get("part", bags.ids[bags.bag_index]).astype(object)
            cells = owners + ": " + cells
            known = np.array([cell_text(bag) for bag in adata.obs[name]], object) + ": " + known
    row_of = {cell: row for row, cell in enumerate(known)}
    if lacking := [cell for cell in cells if cell not in row_of]:
        raise ValueError(f"The cells {quoted(lacking)} are not found in this AnnData.")
    rows = np.array([row_of[cell] for cell in cells])
    if len(row_of) < len(known) or len(np.unique(rows)) < len(rows):
        rows = bags.origins["row"]
        if len(rows) != len(known) or (known[rows] != cells).any():
            raise ValueError(
                "Barcodes repeat, so they do not show which cell is meant. Give all the bags, and "
                "the AnnData that they were read from; or call obs_names_make_unique() and read it."
            )
    values = np.full(len(known), np.nan)
    values[rows] = np.concatenate([np.ravel(own) for own in scores])
    adata.obs[column] = values


@contextmanager
def _open(source: Any) -> Iterator[tuple[dict[str, Any], Callable[[Any], Any]]]:
    """Yield the elements by their paths in a file, and a function that reads one."""
    if isinstance(source, Path) and source.is_file():
        source = _read_whole_if_old(source)
    if not isinstance(source, Path):
        raw = {} if source.raw is None else {"X": source.raw.X, "var": source.raw.var}
        parts = {name: getattr(source, name) for name in ("X", "obs", "var", "layers", "obsm")}
        yield (
            _elements(parts | {"raw": raw}),
            lambda a: a.to_memory() if hasattr(a, "to_memory") else a,
        )
        return
    read = require_extra("anndata.io", "anndata").read_elem
    try:
        if source.is_dir():
            yield _elements(require_extra("zarr", "anndata").open_group(source, mode="r")), read
        else:
            import h5py

            with h5py.File(source, "r") as file:
                yield _elements(file), read
    except (OSError, RuntimeError, KeyError) as error:
        kind = "zarr store" if source.is_dir() else ".h5ad file"
        raise ValueError(f"It is not a whole {kind}: {error}") from None


def _read_whole_if_old(path: Path) -> Any:
    """Files from before anndata 0.8 do not say what their parts are, so none can be read alone."""
    import h5py

    sizes: list[int] = []
    try:
        with h5py.File(path, "r") as file:
            if "encoding-type" in file.attrs or "obs" not in file:
                return path
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_memory(3 * sum(sizes), "This file, which an old anndata wrote,")
        with warnings.catch_warnings(action="ignore"):
            return require_extra("anndata", "anndata").read_h5ad(path)
    except (OSError, RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"It is not a whole .h5ad file: {error}") from None


def _elements(root: Mapping[str, Any]) -> dict[str, Any]:
    def is_null(element: Any) -> bool:
        return element is None or getattr(element, "attrs", {}).get("encoding-type") == "null"

    found = {name: root.get(name) for name in ("X", "obs", "var")}
    for part in ("layers", "obsm", "raw"):
        if not is_null(group := root.get(part)):
            found |= {f"{part}/{name}": root[part][name] for name in group or () if name}
    return {key: element for key, element in found.items() if not is_null(element)}


def _features_key(elements: dict[str, Any], options: ReadOptions, remarks: Remarks) -> str:
    keys = {key.partition("/")[2]: key for key in elements if key.startswith(("layers/", "obsm/"))}
    keys = {name: key for name, key in (("X", "X"), ("raw", "raw/X")) if key in elements} | keys
    wanted, first_feature = options.features_key, next(iter(options.model_features), "")
    if wanted is None and (fitted := re.match(r"((layers|obsm|raw)/.+?):", first_feature)):
        wanted = fitted[1]
    elif wanted is None:
        wanted = next(iter(keys)) if len(keys) == 1 else "X"
    is_path = wanted in elements and not wanted.endswith(("obs", "var", "varm"))
    key = wanted if is_path else keys.get(wanted.replace("raw.X", "raw"))
    if key is None:
        raise ValueError(
            f"It has no features under {wanted!r}. Choose with `features_key` among "
            f"{quoted(keys) or 'nothing'}."
        )
    others = [name for name in keys if keys[name] != key]
    choices = f"; `features_key` chooses among {quoted(others)}" if others else ""
    remarks.note(f"Features are {key}{choices}.")
    return key


def _checked(elements: dict[str, Any], key: str) -> Any:
    """Refuse a matrix that declares more than memory holds; of a sparse one, its entries count."""
    element = elements[key]
    attributes = getattr(element, "attrs", {})
    shape = tuple(map(int, attributes.get("shape", getattr(element, "shape", ()))))
    n_bytes = 8 * math.prod(shape)
    if attributes.get("encoding-type") in ("csr_matrix", "csc_matrix"):
        n_bytes = 24 * element["data"].shape[0] + 100 * sum(shape)
    elif hasattr(element, "nnz"):
        n_bytes = 16 * element.nnz
    advice = "Choose a reduced matrix such as X_pca with `features_key`."
    check_memory(n_bytes, f"{key}, of shape {shape},", advice)
    return element
