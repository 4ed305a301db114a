"""Undo teaching: forget bags, and rename, merge or drop classes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import is_missing
from bagwise._arrays.types import Positions


def revised(
    ids: NDArray[np.str_],
    labels: NDArray[Any],
    forget: Iterable[Any],
    rename: Mapping[Any, Any],
    drop: Iterable[Any],
) -> tuple[Positions, NDArray[Any]]:
    """Return the positions of the bags that stay, and their labels."""
    forgotten, dropped = (
        [each] if isinstance(each, str) else list(each) for each in (forget, drop)
    )
    forgotten, classes = [str(name) for name in forgotten], np.unique(labels).tolist()
    names, counts = np.unique(ids[np.isin(ids, forgotten)], return_counts=True)
    if unknown := sorted(set(forgotten) - set(names.tolist())):
        raise ValueError(f"The model holds no bag {unknown[0]!r} to forget.")
    if (counts > 1).any():
        raise ValueError(
            f"{counts.max()} different training bags have the id {str(names[counts.argmax()])!r}, "
            "so it is unclear which to forget. To remove one, update the model with that bag "
            "under a new label, such as 'mistake', and then drop the class of that name."
        )
    if strangers := [name for name in [*rename, *dropped] if name not in classes]:
        raise ValueError(f"There is no class {strangers[0]!r}; the classes are {classes}.")
    if is_missing(np.array([*rename.values()], object)).any():
        raise ValueError("A class cannot be renamed to nothing. To remove it, use `drop`.")
    staying = np.flatnonzero(~np.isin(ids, forgotten) & [n not in dropped for n in labels.tolist()])
    renamed = np.array([rename.get(name, name) for name in labels[staying].tolist()], object)
    is_text = all(isinstance(name, str) for name in renamed)
    return staying, renamed.astype(str) if is_text and labels.dtype.kind == "U" else renamed
