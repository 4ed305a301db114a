"""Products, distances and kernels between two matrices of instances."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._runtime.devices import Array, namespace, to_device, to_host
from bagwise._runtime.threads import thread_map
from bagwise.pairwise.layout import tile_size
from bagwise.pairwise.sweep import allocate, check_widths, prepare_points, tile_rows
from bagwise.pairwise.tiles import Side, centre_of, distance_tile, exponent_tile

_PANEL = 256


def product(X: NDArray[Any], W: NDArray[Any], *, upper: bool = False) -> NDArray[Any]:
    """Return the matrix product ``X @ W``, computed on all cores or on the current torch device.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
        The tall matrix, whose rows are shared out among the cores.
    W : ndarray of shape (n_features, n_columns)
        The matrix that every row is multiplied by.
    upper : bool, default=False
        Whether W is upper triangular. Most of its zeros are then skipped, which saves time.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
    """
    table = np.empty((len(X), W.shape[1]), np.result_type(X, W))
    # A few rows are not worth sending W to the device.
    move: Any = to_device if len(X) >= _PANEL else np.asarray
    right = move(W.astype(table.dtype, copy=False))
    panels = row_runs(W.shape[1], _PANEL if upper else W.shape[1])

    def fill(rows: slice) -> None:
        left = move(X[rows].astype(table.dtype, copy=False))
        for columns in panels:
            inner = slice(columns.stop if upper else None)
            table[rows, columns] = to_host(left[:, inner] @ right[inner, columns])

    thread_map(fill, row_runs(len(X), tile_size()))
    return table


def squared_distances(X: NDArray[Any], Z: NDArray[Any], dtype: type = np.float32) -> NDArray[Any]:
    """Return the squared Euclidean distance from every row of X to every row of Z.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
        The instances of the result's rows.
    Z : ndarray of shape (n_others, n_features)
        The instances of its columns.
    dtype : type, default=np.float32
        The type in which the result is stored. It does not change the precision.

    Returns
    -------
    ndarray of shape (n_rows, n_others)
    """
    table = allocate((len(X), len(Z)), dtype)

    def fill(left: Side, rights: list[Side]) -> None:
        for right in rights:
            table[_span(left), _span(right)] = to_host(distance_tile(left, right))

    _for_each_strip(X, Z, fill)
    return table


def instance_kernel(X: Array, Z: Array, gamma: float, dtype: type = np.float32) -> Array:
    """Return the Gaussian kernel ``exp(-gamma ‖x - z‖²)`` between every row of X and of Z.

    If X is a torch tensor, so is the result, on the same device.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
        The instances of the result's rows.
    Z : ndarray of shape (n_others, n_features)
        The instances of its columns.
    gamma : float
        How fast the similarity falls with the distance.
    dtype : type, default=np.float32
        The type in which a NumPy result is stored.

    Returns
    -------
    ndarray of shape (n_rows, n_others)
    """
    xp, shape = namespace(X), (len(X), len(Z))
    table = allocate(shape, dtype) if xp is np else X.new_empty(shape, dtype=xp.float32)

    def fill(left: Side, rights: list[Side]) -> None:
        for right in rights:
            tile, out = exponent_tile(left, right, gamma), table[_span(left), _span(right)]
            if namespace(tile) is xp:
                xp.exp(tile, out=out)
            else:
                out[...] = to_host(tile.exp())

    _for_each_strip(X, Z, fill, -float(gamma))
    return table


def nearest_neighbors(
    X: NDArray[Any],
    Z: NDArray[Any],
    k: int,
    owners: tuple[NDArray[Any], NDArray[Any]] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Find the `k` rows of Z that are nearest to each row of X.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
        The instances whose neighbours are wanted.
    Z : ndarray of shape (n_others, n_features)
        The instances to search among.
    k : int
        How many neighbours to find.
    owners : pair of ndarray of int, optional
        A number for each row of X, and one for each row of Z, such as its bag. Rows with the same
        number count as infinitely far apart, which keeps an instance from matching its own bag.

    Returns
    -------
    distances, positions : ndarray
        The squared distances, and the row numbers in Z, nearest first. Both have shape (n_rows,
        min(k, n_others)).
    """
    k = min(k, len(Z))
    distances, positions = np.empty((len(X), k)), np.empty((len(X), k), np.int64)

    def candidates(left: Side, rights: list[Side]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        for right in rights:
            tile = to_host(distance_tile(left, right))
            if owners is not None:
                tile[owners[0][left.rows, None] == owners[1][right.rows]] = np.inf
            best = _smallest(tile, k)
            yield np.take_along_axis(tile, best, 1), right.rows[best]

    def fill(left: Side, rights: list[Side]) -> None:
        found, where = (np.hstack(each) for each in zip(*candidates(left, rights), strict=True))
        best = np.argsort(found, axis=1, kind="stable")[:, :k]
        distances[_span(left)] = np.take_along_axis(found, best, 1)
        positions[_span(left)] = np.take_along_axis(where, best, 1)

    _for_each_strip(X, Z, fill)
    return distances, positions


def _smallest(tile: NDArray[Any], k: int) -> NDArray[np.int64]:
    if k == 1:
        return tile.argmin(axis=1)[:, None]
    return np.argpartition(tile, min(k, tile.shape[1]) - 1, axis=1)[:, :k]


def _for_each_strip(
    X: Array, Z: Array, fill: Callable[[Side, list[Side]], None], scale: float = 1.0
) -> None:
    check_widths(X.shape[1], Z.shape[1])
    if not len(Z):
        return
    X, Z = (each if to_host(each[:0]).dtype.kind == "f" else each.astype(float) for each in (X, Z))
    centre = centre_of(Z, X)
    rights = prepare_points(Z, centre)
    thread_map(lambda rows: fill(Side.prepare(X, rows, centre, scale), rights), tile_rows(len(X)))


def _span(side: Side) -> slice:
    return slice(side.rows[0], side.rows[-1] + 1)
