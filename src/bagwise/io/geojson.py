"""Write instance scores as GeoJSON tiles, which QuPath lays over the slide."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._runtime.files import atomic_write
from bagwise.bags import Bags

_SIDES = ("left", "top", "right", "bottom")
_GIVE_MPP = "Give each slide's microns per pixel in a `slide_table`, with columns slide and mpp."
_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f%<>:"/\\|?*]')


def write_geojson(
    path: str | PathLike[str],
    bags: Bags,
    scores: Sequence[ArrayLike] | Mapping[str, Sequence[ArrayLike]],
    *,
    patch_size: float | None = None,
) -> list[Path]:
    """Write each patch as a tile with the measurement ``score``, in one file for each slide.

    Parameters
    ----------
    path : path
        The file for a single slide. For several, ``heat.geojson`` becomes ``heat.SLIDE.geojson``,
        since QuPath draws all of a file on one picture.
    bags : Bags
        Their origins are the boxes of photographs, or ``x`` and ``y``: each patch's top left
        corner in pixels, unless the files said that they are centres or microns.
    scores : sequence of arrays, or a mapping to such sequences
        One for each bag, as ``instance_scores`` returns. A mapping names several measurements.
    patch_size : float, optional
        A patch's side, in pixels of the full-size slide. The default is what the files recorded.

    Returns
    -------
    list of Path
        The files written.
    """
    boxes = patch_boxes(bags, patch_size)
    named = scores if isinstance(scores, Mapping) else {"score": scores}
    shapes = [(size,) for size in bags.sizes.tolist()]
    if any(list(map(np.shape, arrays)) != shapes for arrays in named.values()):
        raise ValueError("There must be an array of scores for each bag, one for each instance.")
    values = np.column_stack([np.concatenate(each, dtype=np.float64) for each in named.values()])
    slides, target, written = _rows_by_slide(bags), Path(path), []
    for slide, rows in slides.items():
        name = _NOT_IN_FILE_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", slide)
        written.append(target.with_stem(f"{target.stem}.{name}") if len(slides) > 1 else target)
        measured = (dict(zip(named, row, strict=True)) for row in values[rows].tolist())
        tiles = map(_tile, boxes[rows].tolist(), measured)
        with atomic_write(written[-1]) as file:
            file.write(b'{"type":"FeatureCollection","features":[')
            file.writelines((b",\n" if at else b"\n") + tile for at, tile in enumerate(tiles))
            file.write(b"\n]}\n")
    return written


def in_qupath_pixels(bags: Bags, slides: Mapping[str, Mapping[str, float]]) -> Bags:
    """Return the bags with their positions as QuPath counts them on each slide.

    `slides` maps each slide's name to its ``mpp``, the microns that one pixel spans, which
    positions in microns need; and to any ``bounds_x`` and ``bounds_y``, the empty margin that
    OpenSlide counts and QuPath crops.
    """
    _require_positions(bags)
    corners = np.column_stack([bags.origins["x"], bags.origins["y"]]).astype(np.float64)
    is_microns, scales = bags.provenance.get("unit") == "um", np.ones(bags.n_instances)
    for name, rows in _rows_by_slide(bags).items():
        if (slide := slides.get(name, slides.get(name.rpartition("/")[2]))) is None:
            raise ValueError(f"The table of slides has no row for {name!r}.")
        if is_microns and not slide.get("mpp", 0) > 0:
            raise ValueError(f"The positions are microns, so slide {name!r} needs its mpp.")
        scales[rows] = slide["mpp"] if is_microns else 1
        margin = [slide.get("bounds_x", 0), slide.get("bounds_y", 0)]
        corners[rows] = corners[rows] / scales[rows, None] - margin
    origins = bags.origins | {"x": corners[:, 0], "y": corners[:, 1]}
    if is_microns and "patch_size_um" in bags.provenance:
        origins["patch_size"] = bags.provenance["patch_size_um"] / scales
    return bags.replace(origins=origins, provenance=bags.provenance | {"unit": "px"})


def patch_boxes(bags: Bags, patch_size: float | None = None) -> NDArray[Any]:
    """Return each instance's left, top, right and bottom, or say what is missing to draw it."""
    origins = bags.origins
    if all(side in origins for side in _SIDES):
        if patch_size is not None:
            raise ValueError("`patch_size` does not apply: these patches have their own boxes.")
        return np.column_stack([origins[side] for side in _SIDES])
    _require_positions(bags)
    corners = np.column_stack([origins["x"], origins["y"]]).astype(np.float64)
    if len(unplaced := bags.bag_index[~np.isfinite(corners).all(axis=1)]):
        raise ValueError(f"Bag {str(bags.ids[unplaced[0]])!r} has instances without a position.")
    is_microns = bags.provenance.get("unit") == "um"
    if is_microns and "patch_size_um" not in bags.provenance:
        raise ValueError(f"QuPath needs pixels, but these positions are microns. {_GIVE_MPP}")
    if is_microns and len(_rows_by_slide(bags)) > 1:
        raise ValueError(
            "These patches have one size in microns, so their size in pixels can differ from "
            f"slide to slide, and one `patch_size` could misplace them. {_GIVE_MPP}"
        )
    recorded = origins.get("patch_size", bags.provenance.get("patch_size"))
    sides = np.asarray(recorded if patch_size is None else patch_size, np.float64).reshape(-1, 1)
    if not (np.isfinite(sides) & (sides > 0)).all():
        problem = "The files do not record the size of a patch. " if patch_size is None else ""
        raise ValueError(f"{problem}Give `patch_size`: its side in pixels of the full-size slide.")
    if is_microns:
        corners *= sides / bags.provenance["patch_size_um"]
    if bags.provenance.get("centred"):
        corners -= sides / 2
    return np.hstack([corners, corners + sides])


def _require_positions(bags: Bags) -> None:
    if not all(axis in bags.origins and bags.origins[axis].dtype.kind in "iuf" for axis in "xy"):
        raise ValueError("GeoJSON needs each instance's position, and this data has none.")


def _rows_by_slide(bags: Bags) -> dict[str, NDArray[np.intp]]:
    """A merged bag holds several slides, each with coordinates of its own."""
    if "part" in bags.origins:
        names, slide = np.unique(bags.origins["part"], return_inverse=True)
    else:
        names, slide = bags.ids, bags.bag_index
    rows = np.split(np.argsort(slide, kind="stable"), np.cumsum(np.bincount(slide))[:-1])
    return dict(zip(map(str, names), rows, strict=True))


def _tile(box: list[float], scores: dict[str, float]) -> bytes:
    left, top, right, bottom = box
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    measurements = {name: v for name, v in scores.items() if math.isfinite(v)}  # JSON has no NaN
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "tile", "measurements": measurements},
    }
    return json.dumps(feature, separators=(",", ":")).encode()
