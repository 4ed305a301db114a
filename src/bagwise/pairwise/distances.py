"""Nearest-instance distances between bags, and from bags to points."""

from collections.abc import Iterable
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.devices import Array, computing_on, like, namespace, to_host
from bagwise.bags import Bags
from bagwise.pairwise.sweep import Operand, check_pair, sweep_bags, sweep_points
from bagwise.pairwise.tiles import Side, distance_tile

METRICS = ("min", "chamfer", "hausdorff")


def bag_distances(
    A: Any, B: Any = None, metric: str = "min", *, device: str | None = None
) -> NDArray[np.float64]:
    """Return the Euclidean distance between every bag of A and every bag of B.

    Features are taken as given. Results agree with float64 ``cdist`` to about 1e-4, whatever the
    features' offset. It uses as many threads as BLAS is allowed.

    Parameters
    ----------
    A : Bags, list of 2-D arrays, or 3-D array
        The bags of the result's rows.
    B : the same, optional
        The bags of its columns. Without B, A is compared with itself, in half the time.
    metric : {"min", "chamfer", "hausdorff"}, default="min"
        Every instance has a distance to the nearest instance of the other bag. "min" is the
        smallest of them, so one shared instance makes two bags close. "hausdorff" is the largest,
        so one outlier makes them far. "chamfer" averages the two bags' means of them, and is the
        least swayed by single instances.
    device : str, optional
        A torch device, such as "cuda", to compute on.

    Returns
    -------
    ndarray of shape (len(A), len(B))
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, not {metric!r}.")
    left, right = check_pair(A, B)
    compare = _closest_pair if metric == "min" else partial(_both_ways, metric=metric)
    with computing_on(device):
        return sweep_bags(left, right, compare, symmetric=left is right)


def nearest_squared_distances(bags: Bags, points: Any) -> NDArray[np.float32]:
    """Return the squared distance from each point to each bag's nearest instance.

    Parameters
    ----------
    bags : Bags or Stacked
        The bags to search.
    points : ndarray of shape (n_points, n_features)
        The points to measure from, in the same features.

    Returns
    -------
    ndarray of float32
        Of shape (n_bags, n_points).
    """
    return sweep_points(bags, points, _nearest, np.float32)


def nearest_positions(bags: Bags, points: Any) -> NDArray[np.signedinteger[Any]]:
    """Return which instance of each bag is nearest to each point; the first, on a tie.

    Parameters
    ----------
    bags : Bags or Stacked
        The bags to search.
    points : ndarray of shape (n_points, n_features)
        The points to measure from, in the same features.

    Returns
    -------
    ndarray of int
        Row numbers within each bag, of shape (n_bags, n_points). The type is int16 if the bags'
        sizes allow.
    """
    dtype = np.int16 if bags.sizes.max() <= np.iinfo(np.int16).max else np.int32
    return sweep_points(bags, points, _position_of_nearest, dtype)


def _nearest(left: Operand, right: Side) -> Array:
    parts = (chunk.reduce("amin", distance_tile(side, right)) for chunk, side in left.parts)
    return reduce(namespace(right.factor).minimum, parts)


def _closest_pair(left: Operand, right: Operand) -> Array:
    roots = [chunk.reduce("amin", _nearest(left, side).T) ** 0.5 for chunk, side in right.parts]
    return reduce(namespace(roots[0]).minimum, roots).T


def _both_ways(left: Operand, right: Operand, metric: str) -> Array:
    # For each chunk of one side: its instances' distances to the other side's bags.
    of_left: dict[int, Array] = {}
    of_right: dict[int, Array] = {}
    for i, (left_chunk, left_side) in enumerate(left.parts):
        for j, (right_chunk, right_side) in enumerate(right.parts):
            tile = distance_tile(left_side, right_side)
            _keep_smaller(of_left, i, right_chunk.reduce("amin", tile.T).T)
            _keep_smaller(of_right, j, left_chunk.reduce("amin", tile).T)
    forward = _directed(left, of_left.values(), metric)
    backward = _directed(right, of_right.values(), metric).T
    if metric == "chamfer":
        return (forward + backward) / 2
    return namespace(forward).maximum(forward, backward)


def _keep_smaller(nearest: dict[int, Array], key: int, found: Array) -> None:
    nearest[key] = namespace(found).minimum(nearest[key], found) if key in nearest else found + 0


def _directed(operand: Operand, nearest: Iterable[Array], metric: str) -> Array:
    pairs = list(zip(operand.chunks, nearest, strict=True))
    if metric == "hausdorff":
        largest = [chunk.reduce("amax", found) for chunk, found in pairs]
        return reduce(namespace(largest[0]).maximum, largest) ** 0.5
    sizes = sum(chunk.reduce("sum", np.ones((len(chunk.rows), 1))) for chunk, _ in pairs)
    totals = reduce(add, (chunk.reduce("sum", found**0.5) for chunk, found in pairs))
    return totals / like(sizes, totals)


def _position_of_nearest(left: Operand, right: Side) -> NDArray[Any]:
    if len(left.chunks) == 1:
        chunk, side = next(left.parts)
        tile = to_host(distance_tile(side, right))
        return np.concatenate([_first_minimum(run.view(tile))[1] for run in chunk.runs])
    found = [_first_minimum(to_host(distance_tile(side, right))[None]) for _, side in left.parts]
    smallest, positions = (np.concatenate(each) for each in zip(*found, strict=True))
    starts = np.array([chunk.rows[0] for chunk in left.chunks])
    winner = smallest.argmin(axis=0)
    return (starts[winner] - starts[0] + positions[winner, np.arange(len(winner))])[None]


def _first_minimum(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the min and argmin along axis 1; `argmin` itself would first transpose the tile."""
    size = values.shape[1]
    smallest = values.min(axis=1)
    countdown = np.arange(size, 0, -1, dtype=np.min_scalar_type(size))[:, None]
    at_minimum = (values == smallest[:, None]).view(np.uint8) * countdown
    return smallest, size - at_minimum.max(axis=1)
