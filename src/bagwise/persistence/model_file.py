"""Write and read the zip that holds a model."""

import json
import lzma
import zipfile
import zlib
from functools import cache
from os import PathLike
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from bagwise import __version__
from bagwise._runtime.files import atomic_write
from bagwise.limits import TooLargeError, check_memory
from bagwise.persistence.migrations import migrate
from bagwise.persistence.schema import build, check, to_tree
from bagwise.persistence.tree import Writer, parse

FORMAT_VERSION = 3
_FORMAT = "bagwise model"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    TokenError,
    SyntaxError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Save a fitted bagwise estimator, or a ``Pipeline`` of them.

    An earlier file at `path` is replaced only once the new one is whole.

    Parameters
    ----------
    model : fitted estimator or Pipeline
    path : path
    """
    if isinstance(model, str | PathLike):
        raise ValueError("The model comes first: save_model(model, path).")
    if hasattr(model, "best_estimator_"):
        raise ValueError("A parameter search cannot be saved. Save its best_estimator_.")
    check_is_fitted(model)
    writer = Writer()
    header = {"format": _FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(header | {"model": writer.spell(to_tree(model, "model"))})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        for position, array in enumerate(writer.arrays):
            entry = zipfile.ZipInfo(f"{position}.npy")
            if array.ndim == 2 and np.count_nonzero(array[1:] != array[:-1]) < array.size / 3:
                entry.compress_type = zipfile.ZIP_DEFLATED  # sparse instances, scaled or not
            with archive.open(entry, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_model(path: str | PathLike[str]) -> Any:
    """Read a model that `save_model` wrote. No code from the file is run.

    Parameters
    ----------
    path : path

    Returns
    -------
    estimator or Pipeline
    """
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _DAMAGE:
            raise ValueError(f"{path} is not a bagwise model, or it is cut short.") from None
        check_memory(sum(member.file_size for member in archive.infolist()), f"The model {path}")
        description = _read_description(archive, path)

        @cache
        def array_at(position: int) -> NDArray[Any]:
            with archive.open(f"{position}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        try:
            # Reading an array whose header is damaged may stop short of its checksum.
            if name := archive.testzip():
                raise ValueError(f"the checksum of {name} is wrong")
            tree = migrate(parse(description["model"], array_at), description["format_version"])
            check(tree)
            model = build(tree)
            check_is_fitted(model)
        except TooLargeError:
            raise
        except _DAMAGE as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(f"The model {path} is damaged: {reason.rstrip('.')}.") from None
    return model


def _read_description(archive: zipfile.ZipFile, path: str | PathLike[str]) -> dict[str, Any]:
    try:
        description = json.loads(archive.read("model.json"))
        version = int(description["format_version"]) if description["format"] == _FORMAT else None
    except _DAMAGE:
        version = None
    if version is None:
        raise ValueError(f"{path} is not a bagwise model, or it is damaged.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has model format {version}, and this bagwise reads up to {FORMAT_VERSION}. "
            "Upgrade bagwise."
        )
    return description
