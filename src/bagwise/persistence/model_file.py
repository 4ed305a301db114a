"""Write and read the zip that holds a model."""

import json
import os
import shutil
import zipfile
import zlib
from functools import cache
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from bagwise import __version__
from bagwise._runtime.files import atomic_write
from bagwise.limits import TooLargeError, check_memory
from bagwise.persistence.migrations import migrate
from bagwise.persistence.schema import build, check, to_tree
from bagwise.persistence.tree import Writer, parse

FORMAT_VERSION = 4
_FORMAT = "bagwise model"
_BYTES_PER_JSON_BYTE = 100  # parsed, and copied by each step from there to the model
_HIGHEST_JSON_COMPRESSION, _SMALL_JSON_BYTES = 100, 1e6
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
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
    with atomic_write(path) as file:
        _write(model, file)


def replace_model(model: Any, path: str | PathLike[str]) -> Path | None:
    """Save as `save_model` does, and keep any model that was at `path` as ``PATH.previous``.

    A failure changes neither file. Returns the path of the kept copy, if there is one.
    """
    previous = Path(f"{path}.previous") if Path(path).is_file() else None
    with atomic_write(path) as file:
        _write(model, file)
        if previous:
            file.flush()
            os.fsync(file.fileno())  # a full disk must show before the earlier copy is replaced
            with open(path, "rb") as old, atomic_write(previous) as copy:
                shutil.copymode(path, copy.name)
                shutil.copyfileobj(old, copy)
    return previous


def _write(model: Any, file: BinaryIO) -> None:
    if hasattr(model, "best_estimator_"):
        raise ValueError("A parameter search cannot be saved. Save its best_estimator_.")
    check_is_fitted(model)
    writer = Writer()
    header = {"format": _FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(header | {"model": writer.to_json(to_tree(model, "model"))})
    with zipfile.ZipFile(file, "w") as archive:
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
        _check_sizes(archive, path)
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


def _check_sizes(archive: zipfile.ZipFile, path: str | PathLike[str]) -> None:
    """Refuse, before anything is unpacked, a file that would grow past the memory limit."""
    members = archive.infolist()
    json_bytes = sum(each.file_size for each in members if each.filename == "model.json")
    plausible = _HIGHEST_JSON_COMPRESSION * sum(each.compress_size for each in members)
    methods = {each.compress_type for each in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
    if methods or json_bytes > max(plausible, _SMALL_JSON_BYTES):
        raise ValueError(f"{path} is not a bagwise model, or it is damaged.")
    n_bytes = _BYTES_PER_JSON_BYTE * json_bytes + sum(each.file_size for each in members)
    check_memory(n_bytes, f"The model {path}")


def _read_description(archive: zipfile.ZipFile, path: str | PathLike[str]) -> dict[str, Any]:
    try:
        with archive.open("model.json") as member:  # a plain read would not stop at that size
            description = json.loads(member.read(archive.getinfo("model.json").file_size))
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
