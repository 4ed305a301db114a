"""A folder with one file of features per bag, as pathology slides arrive. Read a bag at a time."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import track
from bagwise.bags import FEATURE_MAKERS, Bags
from bagwise.io.contents import FOLDERS, Contents
from bagwise.io.feature_file import (
    FEATURE_KEYS,
    FeatureFile,
    describe_file,
    load_features,
    read_label,
    read_matrix,
)
from bagwise.io.folder_layout import Layout, find_bag_files, lay_out
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted, listed_faults, quoted
from bagwise.tables.splits import holds_sides
from bagwise.tables.table import Texts


def read_bag_files(
    source: Path, layout: Layout, options: ReadOptions, remarks: Remarks
) -> Contents:
    """List each file's size and coordinates now, and leave its features on disk."""
    keys: tuple[str, ...] = (*options.recalled.get("features_key", ()), *FEATURE_KEYS)
    if options.features_key is not None:
        keys = (options.features_key,)
    found = _describe_all(source, layout, keys)
    if options.drop_incomplete:
        found = _without_gaps(found, keys, remarks)
    empty = [id_ for id_, file in found.items() if not file.n_instances]
    if len(empty) == len(found):
        raise ValueError(f"Every file is empty, with no patches: {quoted(empty)}.")
    remarks.warn_about_each(f"Left out {counted(len(empty), 'empty file')}, with no patches", empty)
    found = {id_: file for id_, file in found.items() if file.n_instances}
    if stacked := [id_ for id_, file in found.items() if file.is_stacked]:
        remarks.warn(
            f"Took each vector along the last axis as an instance, in {quoted(stacked, 3)}."
        )

    origins, provenance = _origins(found, remarks)
    load = partial(_load, source=source.absolute(), keys=keys, drops=options.drop_incomplete)
    bags = Bags.from_loaders(
        [partial(load, file.path.absolute()) for file in found.values()],
        [file.n_instances for file in found.values()],
        next(iter(found.values())).n_features,
        ids=list(found),
        origins=origins,
        provenance=provenance | _makers(found, remarks),
    )
    remarks.note("A bag's id is its file's path without the suffix. Files are read one at a time.")
    kinds = sorted({file.path.suffix.lower() for file in found.values()})
    contents = Contents(bags, None, f"one {' or '.join(kinds)} file per bag")
    label_files = [layout.companion("labels", file.path) for file in found.values()]
    if any(label_files):
        y = np.array([read_label(file) if file else "" for file in label_files])
        return replace(contents, y=y, labels_from="the files in the folder 'labels'")
    classes, columns = folder_labels(list(found), options)
    return replace(contents, y=classes, bag_columns=columns, labels_from=FOLDERS)


def folder_labels(ids: list[str], options: ReadOptions) -> tuple[Texts | None, dict[str, Texts]]:
    """Take top folders named train and test as a column 'split', and other ones as the classes."""
    paths, columns = [id_.split("/")[:-1] for id_ in ids], {}
    sides = np.array([path[0] if path else "" for path in paths])
    if all(sides) and len(set(sides)) > 1 and holds_sides(sides):
        paths, columns = [path[1:] for path in paths], {"split": sides}
    folders = [path[0] if path else "" for path in paths]
    are_classes = len(set(folders) - {""}) > 1 and len(set(folders)) < len(folders)
    return np.array(folders) if are_classes and not options.labels else None, columns


def _load(path: Path, source: Path, keys: tuple[str, ...], drops: bool) -> NDArray[Any]:
    """Read one bag. If it is bad, look at the others too, so that one run names them all."""
    try:
        return load_features(path, keys, drops)
    except ValueError as error:
        if source.is_dir() and (files := find_bag_files(source)):
            _describe_all(source, lay_out(source, files, Remarks()), keys, check_values=True)
        raise ValueError(f"{path}: {error}") from None


def _describe_all(
    source: Path, layout: Layout, keys: tuple[str, ...], check_values: bool = False
) -> dict[str, FeatureFile]:
    found, faults = {}, {}
    for id_, path in track(layout.features.items(), "Listing files"):
        try:
            found[id_] = describe_file(path, keys, layout.companion("coords", path))
        except ValueError as error:
            faults[path] = str(error)
    filled = [file for file in found.values() if file.n_instances]
    for usual, _ in Counter(file.n_features for file in filled).most_common(1):
        faults |= {
            file.path: f"Most files have {usual} features, but {file.path.name!r} has "
            f"{file.n_features}. Extract all of them with the same model."
            for file in filled
            if file.n_features != usual
        }
    for file in track(filled, "Checking files") if faults or check_values else ():
        try:
            load_features(file.path, keys)
        except ValueError as error:
            faults.setdefault(file.path, str(error))
    if faults and source.is_file():
        raise ValueError(*faults.values())
    if faults:
        empty = [file.path for file in found.values() if not file.n_instances]
        faults |= dict.fromkeys(empty, "It is empty, with no patches, and would be left out.")
        named = {path.relative_to(layout.root).as_posix(): why for path, why in faults.items()}
        raise ValueError(listed_faults(named, len(layout.features)))
    return found


def _makers(found: dict[str, FeatureFile], remarks: Remarks) -> dict[str, str]:
    """Features of two encoders or magnifications cannot be compared, even if equally wide."""
    shared = {}
    for key, what in FEATURE_MAKERS.items():
        ids = defaultdict(list)
        for id_, file in found.items():
            if name := getattr(file, key):
                ids[name].append(id_)
        if len(ids) > 1:
            each = "; ".join(f"{name!r} for {quoted(own)}" for name, own in ids.items())
            raise ValueError(f"The files come from different {what}s: {each}. Extract all alike.")
        for name in ids:
            remarks.note(f"The features come from the {what} {name!r}.")
            shared[key] = name
    return shared


def _without_gaps(
    found: dict[str, FeatureFile], keys: tuple[str, ...], remarks: Remarks
) -> dict[str, FeatureFile]:
    """Read every file once, to find the instances that `drop_incomplete` leaves out."""
    complete, n_dropped = dict(found), 0
    for id_, file in track(found.items(), "Looking for gaps"):
        if (
            file.n_instances
            and not (kept := np.isfinite(read_matrix(file.path, keys)).all(1)).all()
        ):
            n_dropped += int((~kept).sum())
            places = None if file.coordinates is None else file.coordinates[kept]
            rows = np.flatnonzero(kept)
            complete[id_] = replace(file, n_instances=len(rows), coordinates=places, rows=rows)
    if n_dropped:
        remarks.warn(f"Left out {counted(n_dropped, 'instance')} with a NaN or infinite value.")
    return complete


def _origins(
    found: dict[str, FeatureFile], remarks: Remarks
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Return the origins, and what all files say of their coordinates."""
    files, sizes = found.values(), [file.n_instances for file in found.values()]
    rows = [np.arange(f.n_instances) if f.rows is None else f.rows for f in files]
    origins = {"row": np.concatenate(rows)}
    placed = [file for file in files if file.coordinates is not None]
    if not placed:
        return origins, {}
    remarks.note("Each instance keeps its coordinates as x and y.")
    remarks.warn_about_each(
        "No coordinates in", [id_ for id_, file in found.items() if file.coordinates is None]
    )
    origins["x"], origins["y"] = np.concatenate(
        [
            np.full((file.n_instances, 2), np.nan) if file.coordinates is None else file.coordinates
            for file in files
        ]
    ).T
    shared = {
        key: value
        for key, value in placed[0].geometry.items()
        if all(file.geometry.get(key) == value for file in placed)
    }
    if "patch_size" not in shared and all("patch_size" in file.geometry for file in placed):
        origins["patch_size"] = np.repeat(
            [f.geometry.get("patch_size", np.nan) for f in files], sizes
        )
    return origins, shared
