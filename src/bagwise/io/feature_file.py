"""One bag's features in an HDF5, NumPy or PyTorch file."""

import json
import math
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import require_extra
from bagwise.io.npz import read_npy_header
from bagwise.limits import check_memory
from bagwise.tables.remarks import naming, quoted
from bagwise.tables.table import cell_text

SUFFIXES = (".h5", ".hdf5", ".npy", ".pt", ".pth")  # in order of preference
FEATURE_KEYS = ("features", "feats", "feature", "embeddings")
_COORDINATE_KEYS = ("coords", "arr_0", "features")  # in a file that holds nothing else


@dataclass(frozen=True)
class FeatureFile:
    """What a file holds, short of the features themselves.

    `geometry` is what it says of its coordinates, as entries of `Bags.provenance`. `tiling` is the
    size and magnification of the patches, in words.
    """

    path: Path
    n_instances: int
    n_features: int
    is_stacked: bool = False
    extractor: str | None = None
    tiling: str | None = None
    coordinates: NDArray[Any] | None = None
    geometry: dict[str, Any] = field(default_factory=dict)
    rows: NDArray[Any] | None = None  # those that are used, if not all


def describe_file(path: Path, keys: Sequence[str], coordinates_path: Path | None) -> FeatureFile:
    """Check a file and read its size, and its coordinates or else those of the other file."""
    with _open_arrays(path) as arrays:
        if list(arrays) == ["coords"] and 0 in arrays["coords"].shape:  # no tissue was found
            return FeatureFile(path, 0, 0)
        features = arrays[_choose_key(arrays, keys)]
        *axes, n_features = _shape(features)
        extractor = _extractor(_attributes(arrays) | _attributes(features))
        coordinates, geometry = _places(arrays, "coords", axes)
    if coordinates_path is not None and not geometry:
        with naming(coordinates_path.name), _open_arrays(coordinates_path) as arrays:
            key = next((key for key in _COORDINATE_KEYS if key in arrays), "")
            # Beside a file with coordinates of its own, only the patch size is wanted.
            beside, geometry = _places(arrays, key, axes if coordinates is None else [0])
        if coordinates is None:
            coordinates = beside
            geometry |= {"centred": True} if coordinates_path.stem.endswith(".index") else {}
    named, tiled = _slideflow_settings(path.parent)
    tiling = geometry.pop("tiling", tiled)
    size = math.prod(axes)
    return FeatureFile(
        path, size, n_features, len(axes) > 1, extractor or named, tiling, coordinates, geometry
    )


def read_matrix(path: Path, keys: Sequence[str]) -> NDArray[Any]:
    """Read the features, of shape (n_instances, n_features)."""
    with _open_arrays(path) as arrays:
        features = arrays[_choose_key(arrays, keys)]
        return _to_numpy(features).reshape(-1, _shape(features)[-1] or 1)


def load_features(path: Path, keys: Sequence[str], drops: bool = False) -> NDArray[Any]:
    """Read the features. Instances that are not finite are refused, or with `drops`, left out."""
    matrix = read_matrix(path, keys)
    if not (is_finite := np.isfinite(matrix)).all():
        if drops:
            return matrix[is_finite.all(axis=1)]
        row, column = divmod(int(np.argmin(is_finite)), matrix.shape[1])
        value = "NaN (a missing value)" if np.isnan(matrix[row, column]) else "infinity"
        raise ValueError(
            f"It has {value} in instance {row}, column {column}; "
            "`drop_incomplete` leaves such instances out."
        )
    return matrix


def read_label(path: Path) -> str:
    """Read a file that holds one bag's label."""
    with naming(path), _open_arrays(path) as arrays:
        values = _to_numpy(arrays[next(iter(arrays), "label")])
        if values.size != 1:
            raise ValueError(f"It holds {values.size} values, but a bag has one label.")
        return cell_text(values.item())


def _attributes(item: Any) -> dict[str, Any]:
    return dict(getattr(item, "attrs", {}))


def _extractor(attributes: dict[str, Any]) -> str | None:
    """TRIDENT writes 'encoder'. STAMP writes 'extractor', once with a hash of its own code."""
    name = attributes.get("encoder", attributes.get("extractor"))
    name = name.decode(errors="replace") if isinstance(name, bytes) else name
    return re.sub(r"-[0-9a-f]{8}$", "", name) if isinstance(name, str) and name != "None" else None


def _slideflow_settings(folder: Path) -> tuple[str | None, str | None]:
    """Return the extractor and the tiling that slideflow records once for a folder."""
    try:
        settings = json.loads((folder / "bags_config.json").read_bytes())
        size = settings["tile_um"]  # microns, or a magnification such as "20x"
        tiling = (
            f"{settings['tile_px']} pixels at {size if isinstance(size, str) else f'{size:g} µm'}"
        )
        extractor = settings["extractor"]
        # One class serves several models, which its keywords then name.
        model = [extractor.get("kwargs", {}).get(key) for key in ("model_name", "path")]
        name = extractor["class"].rpartition(".")[2]
        return " ".join([name, *(Path(str(own)).name for own in model if own)]), tiling
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None, None


def _places(
    arrays: Mapping[str, Any], key: str, axes: list[int]
) -> tuple[NDArray[Any] | None, dict[str, Any]]:
    """Return the coordinates of instances along `axes`, and what the file says of them."""
    if key not in arrays:
        return None, {}
    shape, geometry = _shape(arrays[key]), _geometry(_attributes(arrays) | _attributes(arrays[key]))
    n_places, n_instances = math.prod(shape[:-1]), math.prod(axes)
    if (
        n_instances <= 1 and n_places != 1
    ) or not n_instances:  # a whole slide's vector has no place
        return None, geometry
    if shape[-1] < 2 or n_places not in (n_instances, *axes):
        raise ValueError(f"It has {n_instances} patches, but 'coords' has shape {shape}.")
    places = _to_numpy(arrays[key]).reshape(n_places, -1)[:, :2]
    if n_places != n_instances:  # one place for each region, or for each patch in every view
        places = places[np.indices(axes)[axes.index(n_places)].ravel()]
    return places, geometry


def _geometry(attributes: dict[str, Any]) -> dict[str, Any]:
    """Find the side of a patch in level-0 pixels: TRIDENT records it, and CLAM its factors."""
    try:
        if attributes.get("unit") == "um" or "tile_size_um" in attributes:  # STAMP has no pixels
            size = attributes.get("tile_size_um", attributes.get("tile_size"))
            return {"unit": "um"} | ({} if size is None else {"patch_size_um": float(size)})
        if "patch_size_level0" in attributes:
            geometry: dict[str, Any] = {"patch_size": float(attributes["patch_size_level0"])}
            if "target_magnification" in attributes:
                side, power = attributes["patch_size"], attributes["target_magnification"]
                geometry["tiling"] = f"{side:g} pixels at {power:g}x"
            return geometry
        scale = 1 if attributes.get("patch_level") == 0 else np.ravel(attributes["downsample"])[0]
        return {"patch_size": float(round(attributes["patch_size"] * scale))}
    except (KeyError, TypeError, ValueError):
        return {}


@contextmanager
def _open_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """Yield the file's arrays by name, each with a shape but, where possible, not yet read."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            with path.open("rb") as file:
                shape, _ = read_npy_header(file, "It")
            _check_size(shape)
            yield {"features": np.load(path, mmap_mode="r" if math.prod(shape) else None)}
        elif suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                check_memory(sum(member.file_size for member in archive.infolist()), "This file")
            with np.load(path) as members:
                yield dict(members)
        elif suffix in (".pt", ".pth"):
            yield _load_torch(path)
        else:
            import h5py

            with h5py.File(path, "r") as group:
                yield _Datasets(group)
    except (OSError, EOFError, RuntimeError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"It is not a whole {suffix} file: {error}") from None


class _Datasets(Mapping[str, Any]):
    """An HDF5 file in which only arrays count. A key may be a path such as ``20x/features``."""

    def __init__(self, group: Any) -> None:
        self._group, self.attrs = group, group.attrs

    def __getitem__(self, key: str) -> Any:
        if not hasattr(item := self._group[key], "shape"):
            raise KeyError(key)
        return item

    def __iter__(self) -> Iterator[str]:
        return iter(self._group)

    def __len__(self) -> int:
        return len(self._group)


def _load_torch(path: Path) -> dict[str, Any]:
    """Load with PyTorch's restricted unpickler, which is also allowed to rebuild NumPy arrays."""
    torch = require_extra("torch", "torch")
    rebuild = np.empty(0).__reduce__()[0]
    allowed = [
        *((rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
        *(type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "efd?"),
        np.ndarray,
        np.dtype,
        bytes,
    ]
    if is_archive := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_memory(sum(member.file_size for member in archive.infolist()), "This file")
    try:
        with torch.serialization.safe_globals(allowed):
            loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=is_archive)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise ValueError(
            f"It is damaged, or holds an object{f' ({named[1]})' if named else ''} that cannot be "
            "loaded without running code. A .pt file must hold a tensor or a NumPy array."
        ) from None
    except (RuntimeError, LookupError) as error:
        raise ValueError(f"It is not a whole .pt file: {str(error).splitlines()[0]}") from None
    arrays = loaded if isinstance(loaded, dict) else {"features": loaded}
    if not any(hasattr(value, "shape") for value in arrays.values()):
        raise ValueError(f"It holds a {type(loaded).__name__}, not a tensor or a NumPy array.")
    return {str(key): value for key, value in arrays.items() if hasattr(value, "shape")}


def _choose_key(arrays: Mapping[str, Any], keys: Sequence[str]) -> str:
    for key in keys:
        if key in arrays:
            return key
    if len(keys) > 1 and "coords" in arrays and set(arrays) <= {"coords", "imgs"}:
        raise ValueError(
            "It has patch coordinates ('coords') but no 'features'. This is the output of "
            "patching: extract features first, for example with CLAM's extract_features_fp.py."
        )
    raise ValueError(
        f"It has no array {keys[0]!r}, only {quoted(arrays) or 'nothing'}. "
        f"Name the features with `features_key`."
    )


def _shape(array: Any) -> tuple[int, ...]:
    """Return one or two axes of instances and one of features, without needless axes of 1."""
    shape = tuple(array.shape or ())
    _check_size(shape)
    if getattr(array.dtype, "kind", "f") not in "biuf":
        raise ValueError(f"It holds values of type {array.dtype}, not real numbers.")
    if 0 in shape:
        return 0, 0
    axes = list(shape)
    while len(axes) > 2 and 1 in axes:
        del axes[0 if axes[0] == 1 else len(axes) - 1 - axes[::-1].index(1)]
    if not 1 <= len(axes) <= 3:
        raise ValueError(f"It has shape {shape}, but a bag is a matrix of instances x features.")
    return tuple(axes) if len(axes) > 1 else (1, *axes)


def _check_size(shape: tuple[int, ...]) -> None:
    check_memory(8 * math.prod(shape), f"An array of shape {shape}")


def _to_numpy(array: Any) -> NDArray[Any]:
    """Copy into memory, so that no file stays mapped."""
    if hasattr(array, "detach"):
        tensor = array.detach().to_dense()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy lacks bfloat16
        return np.array((tensor.float() if is_narrow else tensor).numpy())
    return np.array(array) if isinstance(array, np.memmap) else np.asarray(array)
