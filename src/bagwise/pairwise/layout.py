"""Arrange bags into panels whose tiles reduce per bag with a few whole-array operations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.devices import Array, current_device, namespace

TILE, DEVICE_TILE = 1024, 4096


def tile_size() -> int:
    """Return the most instances along one side of a tile."""
    return DEVICE_TILE if current_device() else TILE


@dataclass(frozen=True)
class Stacked:
    """A lighter form of `Bags`: one unchecked matrix, which may be on a torch device.

    Attributes
    ----------
    instances : array of shape (n_instances, n_features)
        The rows of all bags, one bag after another.
    offsets : ndarray of shape (n_bags + 1,)
        Bag i is the rows from ``offsets[i]`` to ``offsets[i + 1]``.
    """

    instances: Array
    offsets: NDArray[np.int64]

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(frozen=True)
class Run:
    """`count` bags of one `size`, from row `start` of a chunk.

    NumPy reduces fastest along long rows, so many small bags are interleaved (every bag's first
    instance, then every bag's second), while a few large ones follow one another.
    """

    start: int
    count: int
    size: int

    @property
    def interleaved(self) -> bool:
        return self.count >= self.size

    def view(self, values: Array) -> Array:
        """View this run's rows of `values` with shape (count, size, ...)."""
        rows = values[self.start : self.start + self.count * self.size]
        if self.interleaved:
            return rows.reshape(self.size, self.count, *values.shape[1:]).swapaxes(0, 1)
        return rows.reshape(self.count, self.size, *values.shape[1:])


@dataclass(frozen=True)
class Chunk:
    """One side of a tile: the instances `rows`, laid out as `runs`."""

    rows: NDArray[np.int64]
    runs: list[Run]

    def reduce(self, how: str, values: Array) -> Array:
        """Reduce the first axis of `values` from instances to bags, by amin, amax or sum."""
        xp = namespace(values)
        parts = [
            view[:, 0] if view.shape[1] == 1 else getattr(xp, how)(view, 1)
            for view in (run.view(values) for run in self.runs)
        ]
        return parts[0] if len(parts) == 1 else xp.concatenate(parts)


@dataclass(frozen=True)
class Panel:
    """Whole bags: several in one chunk, or one large bag cut into several chunks."""

    bags: NDArray[np.int64]
    chunks: list[Chunk]


def lay_out(offsets: NDArray[np.int64]) -> list[Panel]:
    """Sort the bags by size and pack them into panels."""
    return list(_panels(offsets))


def _panels(offsets: NDArray[np.int64]) -> Iterator[Panel]:
    sizes = np.diff(offsets)
    order = np.argsort(sizes, kind="stable")
    ends = np.concatenate([[0], np.cumsum(sizes[order])])
    first, tile = 0, tile_size()
    while first < len(order):
        last = max(first + 1, int(np.searchsorted(ends, ends[first] + tile, "right")) - 1)
        bags = order[first:last]
        if sizes[bags[0]] > tile:
            rows = np.arange(offsets[bags[0]], offsets[bags[0] + 1])
            pieces = np.array_split(rows, -(-len(rows) // tile))
            yield Panel(bags, [Chunk(piece, [Run(0, 1, len(piece))]) for piece in pieces])
        else:
            yield Panel(bags, [_pack(offsets[bags], sizes[bags])])
        first = last


def _pack(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> Chunk:
    rows = np.empty(sizes.sum(), np.int64)
    runs, filled = [], 0
    for size, first, count in zip(
        *np.unique(sizes, return_index=True, return_counts=True), strict=True
    ):
        run = Run(filled, int(count), int(size))
        run.view(rows)[...] = starts[first : first + count, None] + np.arange(size)
        runs.append(run)
        filled += run.count * run.size
    return Chunk(rows, runs)
