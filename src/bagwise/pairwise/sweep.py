"""Visit every pair of panels and assemble the results in the callers' order."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.instances import as_instance_matrix
from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Positions
from bagwise._runtime.devices import Array, current_device, to_host
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags, as_bags
from bagwise.limits import announce_duration, check_memory
from bagwise.pairwise.layout import Chunk, Panel, Stacked, lay_out, tile_size
from bagwise.pairwise.tiles import Side, centre_of

InMemory = Bags | Stacked

_MOST_CHUNKS_KEPT = 4
_MOST_VALUES_ON_DEVICE = 2**28


class Operand:
    """A panel whose chunks come with their factors of the product.

    A huge bag on the left has its factors made anew on each use: that costs a few percent of the
    time, and saves a copy of the bag.
    """

    def __init__(
        self,
        panel: Panel,
        instances: Array,
        centre: Array,
        scale: float | None = None,
    ) -> None:
        self.bags, self.chunks = panel.bags, panel.chunks
        self._prepare = partial(Side.prepare, instances, centre=centre, scale=scale)
        keep = scale is None or len(self.chunks) <= _MOST_CHUNKS_KEPT
        keep &= not current_device() or math.prod(instances.shape) <= _MOST_VALUES_ON_DEVICE
        self._kept = [self._prepare(chunk.rows) for chunk in self.chunks] if keep else None

    @property
    def parts(self) -> Iterator[tuple[Chunk, Side]]:
        sides = self._kept or (self._prepare(chunk.rows) for chunk in self.chunks)
        return zip(self.chunks, sides, strict=True)


def check_pair(A: Any, B: Any) -> tuple[Bags, Bags]:
    """Return both sides as `Bags` in memory; one object twice when B is None or is A."""
    left = as_bags(A).load()
    right = left if B is None or B is A else as_bags(B).load()
    check_widths(left.n_features, right.n_features)
    return left, right


def check_widths(left: int, right: int) -> None:
    if left != right:
        raise ValueError(
            f"One side has {left} features and the other {right}. Both must have the same features "
            "to be compared."
        )


def allocate(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros for a result, or refuse one that memory cannot hold."""
    n_bytes = float(np.prod(shape, dtype=np.float64)) * np.dtype(dtype).itemsize
    if n_bytes > 1e8:
        what = f"A {' x '.join(f'{side:,}' for side in shape)} table of distances"
        check_memory(
            n_bytes,
            what,
            "Compare fewer bags at once, or use a default method, whose memory grows only in "
            "proportion to the data.",
        )
    return np.zeros(shape, dtype)


def sweep_bags(
    A: InMemory,
    B: InMemory,
    compare: Callable[[Operand, Operand], Array],
    scale: float = 1.0,
    leading: tuple[int, ...] = (),
    symmetric: bool = False,
) -> NDArray[np.float64]:
    """Fill a (*leading, len(A), len(B)) table from ``compare(left panel, right panel)``."""
    table = allocate((*leading, len(A), len(B)), np.float64)
    if not table.size:
        return table
    n_pairs = int(A.offsets[-1]) * int(B.offsets[-1]) / (1 + symmetric)
    centre = centre_of(B.instances, A.instances)
    announce_duration(2 * n_pairs * (len(centre) + 20), "Comparing every two instances")
    right_panels = lay_out(B.offsets)
    left_panels = right_panels if symmetric else lay_out(A.offsets)
    rights = thread_map(lambda panel: Operand(panel, B.instances, centre), right_panels)
    order = np.concatenate([panel.bags for panel in right_panels])
    edges = np.cumsum([0, *(len(panel.bags) for panel in right_panels)])
    unsort = None if (order[1:] > order[:-1]).all() else np.argsort(order)

    def fill_strip(position: int) -> None:
        left = Operand(left_panels[position], A.instances, centre, scale)
        for index in range(position if symmetric else 0, len(rights)):
            block = to_host(compare(left, rights[index]))
            if symmetric and index == position:
                block = block / 2  # the mirror image adds the other half
            table[..., left.bags, edges[index] : edges[index + 1]] = block
        if unsort is not None:  # a few rows at a time, which stay in cache
            for rows in np.array_split(left.bags, 1 + len(left.bags) * len(B) // 2**16):
                table[..., rows, :] = table[..., rows, :].take(unsort, axis=-1)

    thread_map(fill_strip, range(len(left_panels)))
    if symmetric:
        for matrix in table.reshape(-1, len(A), len(B)):
            matrix += matrix.T
    return table


def sweep_points(
    bags: InMemory,
    points: Any,
    compare: Callable[[Operand, Side], Array],
    dtype: Any,
    scale: float = 1.0,
    leading: tuple[int, ...] = (),
) -> NDArray[Any]:
    """Fill a (*leading, len(bags), len(points)) table from ``compare(panel, some points)``."""
    instances, is_tensor = bags.instances, hasattr(points, "cpu")
    targets = points if is_tensor else as_instance_matrix(points, "The set of points")
    check_widths(instances.shape[1], targets.shape[1])
    table = allocate((*leading, len(bags), len(targets)), dtype)
    centre = centre_of(targets, instances)
    rights = prepare_points(targets, centre)

    def fill_strip(panel: Panel) -> None:
        left = Operand(panel, instances, centre, scale)
        for right in rights:
            columns = slice(right.rows[0], right.rows[-1] + 1)
            table[..., left.bags, columns] = to_host(compare(left, right))

    thread_map(fill_strip, lay_out(bags.offsets))
    return table


def tile_rows(n_rows: int) -> list[Positions]:
    """Cut ``range(n_rows)`` into runs that fit a tile."""
    return [np.arange(run.start, run.stop) for run in row_runs(n_rows, tile_size())]


def prepare_points(points: Array, centre: Array) -> list[Side]:
    """Prepare consecutive runs of `points` as right factors."""
    return thread_map(lambda rows: Side.prepare(points, rows, centre), tile_rows(len(points)))
