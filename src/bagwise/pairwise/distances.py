"""Nearest-instance distances between bags, and from bags to points."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.pairwise.sweep import Operand, check_pair, sweep_bags, sweep_points
from bagwise.pairwise.tiles import Side, distance_tile

METRICS = ("min", "chamfer", "hausdorff")


def bag_distances(
    A: Any, B: Any = None, metric: str = "min", *, device: str | None = None
) -> NDArray[np.float64]:
    """Return the Euclidean distance between every bag of A and every bag of B.

    Parameters
    ----------
    A, B : Bags, list of 2-D arrays, or 3-D array
        Without B, A is compared with itself, in half the time.
    metric : {"min", "chamfer", "hausdorff"}
        Every instance has a distance to the nearest instance of the other bag. "min" is the
        smallest of them, "hausdorff" the largest, and "chamfer" averages the two bags' means.
    device : str, optional
        A torch device, such as "cuda", to compute on.

    Returns
    -------
    ndarray of shape (len(A), len(B))
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, not {metric!r}.")
    left, right = check_pair(A, B)
    if device is not None:
        from bagwise.pairwise import on_device

        return on_device.bag_distances(left, right, metric, device)
    compare = _closest_pair if metric == "min" else partial(_both_ways, metric=metric)
    return sweep_bags(left, right, compare, symmetric=left is right)


def nearest_squared_distances(bags: Bags, points: Any) -> NDArray[np.float32]:
    """Return the squared distance from each point to each bag's nearest instance.

    The shape is (len(bags), len(points)).
    """
    return sweep_points(bags, points, _nearest, np.float32)


def nearest_positions(bags: Bags, points: Any) -> NDArray[np.signedinteger[Any]]:
    """Return where in each bag its nearest instance to each point is; the first, on a tie.

    The shape is (len(bags), len(points)), and the type int16 while the bags' sizes allow.
    """
    dtype = np.int16 if bags.sizes.max() <= np.iinfo(np.int16).max else np.int32
    return sweep_points(bags, points, _position_of_nearest, dtype)


def _nearest(left: Operand, right: Side) -> NDArray[Any]:
    if len(left.chunks) == 1:
        chunk, side = next(left.parts)
        return chunk.reduce(np.minimum, distance_tile(side, right))
    return reduce(np.minimum, (distance_tile(s, right).min(axis=0)[None] for _, s in left.parts))


def _closest_pair(left: Operand, right: Operand) -> NDArray[Any]:
    roots = (
        np.sqrt(chunk.reduce(np.minimum, _nearest(left, side).T)) for chunk, side in right.parts
    )
    return reduce(np.minimum, roots).T


def _both_ways(left: Operand, right: Operand, metric: str) -> NDArray[Any]:
    # For each chunk of one side: its instances' distances to the other side's bags.
    of_left: dict[int, NDArray[Any]] = {}
    of_right: dict[int, NDArray[Any]] = {}
    for i, (left_chunk, left_side) in enumerate(left.parts):
        for j, (right_chunk, right_side) in enumerate(right.parts):
            tile = distance_tile(left_side, right_side)
            _keep_smaller(of_left, i, right_chunk.reduce(np.minimum, tile.T).T)
            _keep_smaller(of_right, j, left_chunk.reduce(np.minimum, tile).T)
    forward = _directed(left, of_left.values(), metric)
    backward = _directed(right, of_right.values(), metric).T
    return (forward + backward) / 2 if metric == "chamfer" else np.maximum(forward, backward)


def _keep_smaller(nearest: dict[int, NDArray[Any]], key: int, found: NDArray[Any]) -> None:
    nearest[key] = np.minimum(nearest[key], found) if key in nearest else found.copy("K")


def _directed(operand: Operand, nearest: Iterable[NDArray[Any]], metric: str) -> NDArray[Any]:
    pairs = list(zip(operand.chunks, nearest, strict=True))
    if metric == "hausdorff":
        return np.sqrt(reduce(np.maximum, (c.reduce(np.maximum, found) for c, found in pairs)))
    sizes = sum(chunk.reduce(np.add, np.ones((len(chunk.rows), 1), "f4")) for chunk, _ in pairs)
    return reduce(np.add, (chunk.reduce(np.add, np.sqrt(found)) for chunk, found in pairs)) / sizes


def _position_of_nearest(left: Operand, right: Side) -> NDArray[Any]:
    if len(left.chunks) == 1:
        chunk, side = next(left.parts)
        tile = distance_tile(side, right)
        return np.concatenate([_first_minimum(run.view(tile))[1] for run in chunk.runs])
    found = [_first_minimum(distance_tile(side, right)[None]) for _, side in left.parts]
    smallest, positions = (np.concatenate(each) for each in zip(*found, strict=True))
    starts = np.array([chunk.rows[0] for chunk in left.chunks])
    winner = smallest.argmin(axis=0)
    return (starts[winner] - starts[0] + positions[winner, np.arange(len(winner))])[None]


def _first_minimum(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the min and argmin along axis 1; `argmin` itself would first transpose the tile."""
    size = values.shape[1]
    smallest = values.min(axis=1)
    countdown = np.arange(size, 0, -1, dtype=np.min_scalar_type(size))[:, None]
    marks = (values == smallest[:, None]).view(np.uint8) * countdown
    return smallest, size - marks.max(axis=1)
