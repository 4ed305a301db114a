"""Write and read the zip that holds a model."""

import json
import zipfile
import zlib
from functools import cache
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from bagwise import __version__
from bagwise.io.atomic import atomic_write
from bagwise.limits import check_memory
from bagwise.persistence.state import Packer, unpack

FORMAT_VERSION = 1
_FORMAT = "bagwise model"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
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
    """
    if isinstance(model, str | PathLike):
        raise ValueError("The model comes first: save_model(model, path).")
    if hasattr(model, "best_estimator_"):
        raise ValueError("A parameter search cannot be saved. Save its best_estimator_.")
    check_is_fitted(model)
    packer = Packer()
    header = {"format": _FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(header | {"model": packer.pack(model, "model")})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        for position, array in enumerate(packer.arrays):
            with archive.open(zipfile.ZipInfo(f"{position}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_model(path: str | PathLike[str]) -> Any:
    """Read a model that `save_model` wrote. No code from the file is run."""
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
            model = unpack(description["model"], array_at)
            check_is_fitted(model)
        except _DAMAGE as error:
            raise ValueError(
                f"The model {path} is damaged, or needs a newer bagwise: {error!r}."
            ) from None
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
