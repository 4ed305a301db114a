"""Turn a model into JSON and a list of arrays, and back.

Only scalars, containers, arrays, `Bags`, pipelines and registered classes are stored, so reading a
file builds data and never runs code that the file chooses.
"""

import math
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from bagwise.bags import Bags
from bagwise.registry import find_class


class Packer:
    """Describes values in JSON, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._position_of: dict[int, int] = {}

    def pack(self, value: Any, where: str) -> Any:
        """Return the JSON for `value`; `where` names it if it cannot be stored."""
        if isinstance(value, np.generic):
            return {"scalar": self._store(np.asarray(value))}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            return {"bytes": list(value)}
        if isinstance(value, PurePath):
            return str(value)
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            return {"objects": self.pack(value.ravel().tolist(), where), "shape": value.shape}
        if isinstance(value, np.ndarray):
            return {"array": self._store(value)}
        if type(value) is list:
            return [self.pack(item, where) for item in value]
        if type(value) is tuple:
            return {"tuple": self.pack(list(value), where)}
        if type(value) is dict:
            return {"dict": self.pack([list(item) for item in value.items()], where)}
        if isinstance(value, Bags):
            names = ("instances", "offsets", "ids", "feature_names", "groups", "origins")
            return {"bags": {name: self.pack(getattr(value, name), where) for name in names}}
        if type(value) is Pipeline:
            return {"pipeline": self.pack(list(value.steps), f"{where}.steps")}
        if not _is_registered(type(value)):
            raise ValueError(
                f"Cannot save {where}, a {type(value).__name__}: a model file holds only "
                "bagwise's own estimators, arrays and plain values, so that it is safe to open."
            )
        state = {name: item for name, item in vars(value).items() if not name.startswith("_")}
        return {
            "class": type(value).__name__,
            "state": {name: self.pack(item, f"{where}.{name}") for name, item in state.items()},
        }

    def _store(self, array: NDArray[Any]) -> int:
        if id(array) not in self._position_of:
            self._position_of[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._position_of[id(array)]


def unpack(description: Any, array_at: Callable[[int], NDArray[Any]]) -> Any:
    """Rebuild what `Packer.pack` described."""

    def build(node: Any) -> Any:
        match node:
            case list():
                return [build(item) for item in node]
            case {"array": position}:
                return array_at(position)
            case {"scalar": position}:
                return array_at(position)[()]
            case {"float": text}:
                return float(text)
            case {"bytes": list(values)}:
                return bytes(values)
            case {"objects": items, "shape": shape}:
                return np.fromiter(build(items), dtype=object).reshape(shape)
            case {"tuple": items}:
                return tuple(build(items))
            case {"dict": items}:
                return dict(build(items))
            case {"bags": fields}:
                return Bags.from_matrix(**{name: build(item) for name, item in fields.items()})
            case {"pipeline": steps}:
                return Pipeline(build(steps))
            case {"class": name, "state": state}:
                instance: Any = object.__new__(find_class(name))
                vars(instance).update({key: build(item) for key, item in state.items()})
                return instance
            case dict():
                raise ValueError(f"unknown entry {sorted(node)}")
        return node

    return build(description)


def _is_registered(cls: type) -> bool:
    try:
        return find_class(cls.__name__) is cls
    except KeyError:
        return False
