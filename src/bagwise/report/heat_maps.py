"""Instance scores on a slide's coordinates, over a picture of the slide if there is one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike
from PIL import Image

from bagwise._arrays.types import Floats, Mask
from bagwise.report.page import picture_uri

COLOURS = "coolwarm"
_MOST_CELLS = 300
_THUMBNAIL = (1000, 1000)
_LEAST_OVERLAP = 0.5
_LEAST_ON_TISSUE = 0.6
_FULL_COLOUR = 2  # times the evidence of the slide's average patch


@dataclass(frozen=True)
class Grid:
    """Scores in square cells of side `step`, from the corner (`left`, `top`); NaN where empty."""

    scores: Floats
    left: float
    top: float
    step: float

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, scores: ArrayLike) -> Self:
        """Lay patches out by the usual step between them. In a shared cell the highest shows."""
        places = np.array([x, y], dtype=float)
        gaps = [each[each > 0] for each in np.abs(np.diff(places))]
        usual = [np.quantile(each, 0.05, method="lower") for each in gaps if len(each)]
        step = max(min(usual, default=1.0), np.ptp(places, axis=1).max() / _MOST_CELLS)
        corner = places.min(axis=1)
        columns, rows = np.round((places - corner[:, None]) / step).astype(int)
        cells = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        np.fmax.at(cells, (rows, columns), np.asarray(scores, dtype=float))
        return cls(cells, float(corner[0]), float(corner[1]), float(step))

    @property
    def size(self) -> Floats:
        """Width and height, in the slide's coordinates."""
        return self.step * np.array(self.scores.shape[::-1], float)

    @property
    def centres(self) -> Floats:
        """The x and the y of the middle of each cell that has a score."""
        rows, columns = np.nonzero(np.isfinite(self.scores))
        return np.array([[self.left], [self.top]]) + self.step * (np.array([columns, rows]) + 0.5)

    def from_centres(self) -> Self:
        """Return the grid as it lies if the coordinates were the patches' centres."""
        return replace(self, left=self.left - self.step / 2, top=self.top - self.step / 2)


def strengths(scores: Floats, chance: float | None) -> Floats:
    """Turn one slide's scores into colours, from -1 for deep blue to 1 for deep red.

    A slide's evidence is shared among its patches, so raw scores shrink as a tumour grows. They
    are measured against the slide's average patch instead. That alone would give every slide some
    red, so red is weighted by `chance`, the model's belief in the red class for the whole slide,
    and blue by the rest. No other slide plays a part.
    """
    reach = _FULL_COLOUR * np.nanmean(np.abs(scores)) or 1.0
    # What nearly all patches have in common points at none of them.
    common = np.clip(0, *np.nanquantile(scores, [0.1, 0.9]))
    relative = np.clip((scores - common) / reach, -1, 1)
    return relative if chance is None else relative * np.where(relative > 0, chance, 1 - chance)


def draw(
    grid: Grid,
    chance: float | None,
    thumbnail: Path | None = None,
    zoom: float | None = None,
    in_microns: bool = False,
) -> dict[str, Any]:
    """Describe a heat map for the page. `zoom` is the slide's pixels for one of the thumbnail's."""
    colours = colormaps[COLOURS]((1 + strengths(grid.scores, chance)) / 2, bytes=True)
    image = picture_uri(Image.fromarray(colours), "png")
    drawn = {"image": image, "aspect": grid.size[0] / grid.size[1]}
    if thumbnail is None:
        return drawn
    from bagwise.encoders.photographs import open_photograph

    try:
        slide = open_photograph(thumbnail)
    except ValueError:
        return drawn | {"remark": f"The thumbnail {thumbnail.name} cannot be read."}
    width = slide.width
    slide.thumbnail(_THUMBNAIL)
    zoom, remark = _choose_zoom(grid, _tissue(slide, in_microns), zoom, width, in_microns)
    if remark:
        drawn["remark"] = remark
    if zoom is None:
        return drawn
    box = np.array([(grid.left, grid.top), grid.size]) / (zoom * np.array(slide.size))
    return drawn | {
        "slide": picture_uri(slide, "jpeg"),
        "aspect": slide.width / slide.height,
        "box": (100 * box).round(2).ravel().tolist(),
    }


def _choose_zoom(
    grid: Grid, tissue: Mask, given: float | None, full_width: int, in_microns: bool
) -> tuple[float | None, str]:
    """Return the coordinates' units for one pixel of `tissue`, and what the reader must know."""
    shrinkage = full_width / tissue.shape[1]
    fitted = _fit_zoom(grid, tissue)
    if given and not in_microns:
        zoom = given * shrinkage
        x, y = grid.centres / zoom
        is_inside = (x >= 0) & (x < tissue.shape[1]) & (y >= 0) & (y < tissue.shape[0])
        on_tissue = tissue[y[is_inside].astype(int), x[is_inside].astype(int)].sum() / len(x)
        if is_inside.all() and (on_tissue >= _LEAST_ON_TISSUE or not tissue.any()):
            return zoom, ""
        if fitted and 0.9 < zoom / fitted < 1.1:
            return zoom, ""
        better = f" They fit it at about {fitted / shrinkage:.3g}." if fitted else ""
        return zoom, f"At a --thumbnail-scale of {given:g}, many patches miss the tissue.{better}"
    if fitted is None:
        advice = "" if in_microns else " If it is of this slide, give --thumbnail-scale."
        return None, f"The patches do not fit the thumbnail, so it is left out.{advice}"
    unused = "These positions are microns, so the scale was fitted and --thumbnail-scale not used."
    return fitted, unused if given else ""


def _tissue(slide: Image.Image, in_microns: bool) -> Mask:
    """Tell stain from glass, which is grey at any brightness."""
    pixels = np.asarray(slide).astype(np.int16)
    is_stained = np.ptp(pixels, axis=2) > 15
    if not in_microns:
        return is_stained
    # STAMP, whose positions are microns, mixes pure red half and half into each unused tile.
    red, others = pixels[..., 0], pixels[..., 1:].max(axis=2)
    return is_stained & ~((others < 140) & (red > others + 80))


def _fit_zoom(grid: Grid, tissue: Mask) -> float | None:
    """Find the zoom at which patches and tissue overlap most; a thumbnail does not record it."""
    x, y = grid.centres
    if min(x.min(), y.min()) < 0:
        return None
    least = max(x.max() / tissue.shape[1], y.max() / tissue.shape[0]) or 1.0
    zooms = least * np.geomspace(1.001, 8, 600)
    hits = [tissue[(y / zoom).astype(int), (x / zoom).astype(int)].mean() for zoom in zooms]
    area, tissue_area = len(x) * (grid.step / zooms) ** 2, tissue.sum()
    shared = np.minimum(area * hits, tissue_area)
    overlap = shared / (area + tissue_area - shared)
    return float(zooms[overlap.argmax()]) if overlap.max() >= _LEAST_OVERLAP else None
