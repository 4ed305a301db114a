"""The plain tree that a model file holds, and its form as JSON and a list of arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.limits import check_memory
from bagwise.persistence.packing import can_pack, pack, unpack

_FEWEST_PACKED_VALUES = 2**14

Fields = dict[str, Any]
Step = Callable[[Fields], object]
"""Changes the fields of a node in place, as a migration does."""


@dataclass
class Node:
    """An object in the tree. Everything else in it is a scalar, an array or a container."""

    kind: str
    fields: Fields


def map_children(function: Callable[[Any], Any], value: Any) -> Any:
    """Return a node or container with `function` applied to what it holds; else `value`."""
    if isinstance(value, Node):
        return Node(value.kind, map_children(function, value.fields))
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


class Writer:
    """Turns a tree into JSON, and collects its arrays, each once."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._position_of: dict[str, int] = {}
        self._packed: dict[str, Any] = {}

    def to_json(self, value: Any) -> Any:
        """Return the JSON for `value`."""
        match value:
            case np.generic():
                return {"scalar": self._store(np.asarray(value))}
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case bytes():
                return {"bytes": list(value)}
            case np.ndarray() if value.dtype.kind == "O":
                return {"objects": self.to_json(value.ravel().tolist()), "shape": value.shape}
            case np.ndarray() if value.size >= _FEWEST_PACKED_VALUES and can_pack(value):
                return self._packed_to_json(value)
            case np.ndarray():
                return {"array": self._store(value)}
            case tuple():
                return {"tuple": self.to_json(list(value))}
            case dict():
                return {"dict": self.to_json([list(item) for item in value.items()])}
            case Node("Bags", fields):
                return {"bags": map_children(self.to_json, fields)}
            case Node("Pipeline", fields):
                return {"pipeline": self.to_json(fields["steps"])}
            case Node(kind, fields):
                return {"class": kind, "state": map_children(self.to_json, fields)}
        return map_children(self.to_json, value)

    def _packed_to_json(self, array: NDArray[Any]) -> Any:
        memory = str(array.__array_interface__)
        if memory not in self._packed:
            matrices = array.reshape(-1, *array.shape[-2:])
            parts = [list(map(self._store, pack(each.astype(np.float16)))) for each in matrices]
            self._packed[memory] = {"packed": parts, "shape": array.shape, "dtype": array.dtype.str}
        return self._packed[memory]

    def _store(self, array: NDArray[Any]) -> int:
        memory = str(array.__array_interface__)
        if memory not in self._position_of:
            self._position_of[memory] = len(self.arrays)
            self.arrays.append(array)
        return self._position_of[memory]


def parse(description: Any, array_at: Callable[[int], NDArray[Any]]) -> Any:
    """Return the tree that `Writer` wrote."""
    n_bytes = 0

    @cache
    def unpacked(parts: Any, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        nonlocal n_bytes
        n_values = abs(shape[-2]) * sum(len(array_at(part[1])) for part in parts)
        n_bytes += n_values * np.dtype(dtype).itemsize
        check_memory(n_bytes + 2 * n_values, "The model")
        matrices = [unpack(shape[-2], *map(array_at, part)) for part in parts]
        return np.array(matrices, dtype, order="C").reshape(shape)

    def read(entry: Any) -> Any:
        match entry:
            case {"array": position}:
                return array_at(position)
            case {"packed": parts, "shape": shape, "dtype": dtype}:
                return unpacked(tuple(map(tuple, parts)), tuple(shape), dtype)
            case {"scalar": position}:
                return array_at(position)[()]
            case {"float": text}:
                return float(text)
            case {"bytes": list(values)}:
                return bytes(values)
            case {"objects": items, "shape": shape}:
                return np.fromiter(read(items), dtype=object).reshape(shape)
            case {"tuple": items}:
                return tuple(read(items))
            case {"dict": items}:
                return dict(read(items))
            case {"bags": dict(fields)}:
                return Node("Bags", map_children(read, fields))
            case {"pipeline": steps}:
                return Node("Pipeline", {"steps": read(steps)})
            case {"class": str(kind), "state": dict(fields)}:
                return Node(kind, map_children(read, fields))
            case dict():
                raise ValueError(f"it has an unknown entry, {sorted(entry)}")
        return map_children(read, entry)

    return read(description)
