"""Turn users' arrays into one checked matrix of instances."""

import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise.limits import check_memory

_EXPECTED = "a list with one 2-D array (instances x features) for each bag"
_MOST_VALUES_MADE_DENSE = 2**24


def as_stored_matrix(values: Any, name: str) -> Any:
    """Like `as_instance_matrix`, but a large sparse matrix stays sparse, as a ``csr_array``."""
    if hasattr(values, "toarray") and math.prod(values.shape) > _MOST_VALUES_MADE_DENSE:
        return _as_sparse(values, name)
    return as_instance_matrix(values, name)


def _as_sparse(values: Any, name: str) -> Any:
    from scipy.sparse import csr_array  # slow to import

    check_memory(100 * sum(values.shape), f"{name}, of shape {values.shape},")
    check_sparse_indices(values, name)
    matrix = csr_array(values)
    dtype = as_instance_matrix(matrix[:1] if matrix.ndim == 2 else matrix, name).dtype
    return matrix.astype(dtype, copy=False)


def check_sparse_indices(values: Any, name: str) -> None:
    """Refuse a damaged index, which any conversion would follow outside the array."""
    try:
        if hasattr(values, "check_format"):
            values.check_format()
    except ValueError as error:
        raise ValueError(f"{name} has a damaged sparse matrix: {error}.") from None


def as_instance_matrix(values: Any, name: str) -> NDArray[Any]:
    """Return a dense 2-D array: float32 if that loses nothing of the input, else float64."""
    if hasattr(values, "toarray"):
        check_memory(8 * values.shape[0] * values.shape[-1], f"{name}, as a dense array,")
        check_sparse_indices(values, name)
        values = values.toarray()
    try:
        matrix = np.asarray(values)
        if matrix.dtype.kind not in "biufO":
            raise TypeError(f"its values are of type {matrix.dtype}")
        matrix = matrix.astype(np.float32 if np.can_cast(matrix.dtype, "f4") else "f8", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a table of real numbers: {error}") from None
    if matrix.ndim and not len(matrix):
        raise ValueError(f"{name} is empty: a bag needs at least one instance.")
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} has shape {matrix.shape}, but must be 2-D (instances x features). "
            f"Pass {_EXPECTED}."
        )
    if not matrix.shape[1]:
        raise ValueError(f"{name} has no features.")
    return matrix


def stack_bags(
    bags: Iterable[Any], ids: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[np.int64], list[str] | None]:
    """Return the bags' rows as one matrix, their sizes, and their column names if they have any."""
    if hasattr(bags, "columns"):
        raise ValueError(
            "This is one table, where a list of bags was expected. Use Bags.from_frame(table), or "
            f"pass {_EXPECTED}."
        )
    if getattr(bags, "ndim", None) == 2:
        raise ValueError(
            f"This is one 2-D array, where a list of bags was expected. Pass {_EXPECTED}: [X] if "
            "it is one bag, or X[:, None, :] if each row is a bag."
        )
    if isinstance(bags, str | PathLike | Mapping) or not isinstance(bags, Iterable):
        raise ValueError(
            f"Expected {_EXPECTED}, got {type(bags).__name__}. To read a file, use read_bags."
        )
    given = list(bags)
    if not given:
        raise ValueError("There are no bags.")
    labels = [] if ids is None else [repr(str(id_)) for id_ in np.ravel(ids)]
    names = [f"Bag {id_}" for id_ in (labels if len(labels) == len(given) else range(len(given)))]
    n_values = sum(math.prod(bag.shape) for bag in given if hasattr(bag, "toarray"))
    stays_sparse = n_values > _MOST_VALUES_MADE_DENSE and all(hasattr(b, "toarray") for b in given)
    convert = _as_sparse if stays_sparse else as_instance_matrix
    check_memory(0 if stays_sparse else 16 * n_values, "Making the sparse bags dense")
    matrices = [convert(bag, name) for bag, name in zip(given, names, strict=True)]
    columns = _column_names(given[0])
    for position, (bag, name) in enumerate(zip(given, names, strict=True)):
        if (width := matrices[position].shape[1]) != matrices[0].shape[1]:
            raise ValueError(
                f"{name} has {width} features, but {names[0].lower()} has {matrices[0].shape[1]}. "
                "All bags must have the same features."
            )
        if columns and (own := _column_names(bag)) and own != columns:
            matrices[position] = matrices[position][:, column_order(own, columns, name)]
    return stack_rows(matrices), np.array([matrix.shape[0] for matrix in matrices]), columns


def stack_rows(matrices: Sequence[Any]) -> Any:
    """Put matrices, all dense or all sparse, one below another."""
    if isinstance(matrices[0], np.ndarray):
        check_memory(sum(matrix.nbytes for matrix in matrices), "Joining these bags")
        return np.concatenate(matrices)
    from scipy.sparse import vstack

    return vstack(matrices, "csr")


def column_order(found: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Find each wanted column, by its exact name or else ignoring case and outer spaces."""
    exact = {column: position for position, column in enumerate(found)}
    loose = {column.strip().casefold(): position for position, column in enumerate(found)}
    order = [exact.get(column, loose.get(column.strip().casefold(), -1)) for column in wanted]
    if missing := [column for column, at in zip(wanted, order, strict=True) if at < 0]:
        raise ValueError(
            f"{name} lacks {len(missing)} of the {len(wanted)} feature columns expected: "
            f"{_first_few(missing, 50)}. Its columns are {_first_few(found)}."
        )
    if len(set(order)) < len(order):
        raise ValueError(
            f"{name} cannot be matched by column name, because names repeat. Give every column a "
            "name of its own."
        )
    return order


def check_sizes(sizes: NDArray[np.int64], ids: NDArray[Any]) -> None:
    """Refuse empty bags."""
    if not len(sizes):
        raise ValueError("There are no bags.")
    if (sizes <= 0).any():
        name = str(ids[np.argmax(sizes <= 0)])
        raise ValueError(f"Bag {name!r} is empty: a bag needs at least one instance.")


def check_finite(
    matrix: Any,
    offsets: NDArray[np.int64],
    ids: NDArray[Any],
    feature_names: Sequence[str] | None,
) -> None:
    """Refuse NaN and infinity, naming the first one's bag, instance and column."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)):
        return
    row, column = divmod(first := int(np.argmin(np.isfinite(values))), matrix.shape[1])
    if values is not matrix:
        row, column = int(matrix.indptr.searchsorted(first, "right")) - 1, matrix.indices[first]
    bag = np.searchsorted(offsets, row, "right") - 1
    value = "NaN (a missing value)" if np.isnan(matrix[row, column]) else "infinity"
    column_name = repr(feature_names[column]) if feature_names else column
    raise ValueError(
        f"Bag {str(ids[bag])!r} has {value} in instance {row - offsets[bag]}, column "
        f"{column_name}. Fill it in or remove it."
    )


def _column_names(bag: Any) -> list[str] | None:
    columns = list(getattr(bag, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def _first_few(names: Sequence[str], limit: int = 5) -> str:
    return ", ".join(map(repr, names[:limit])) + (", ..." if len(names) > limit else "")
