"""Show why one bag got its answer, in the form that suits where its instances came from."""

import io
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.image import imsave
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.encoders.documents import title_of
from bagwise.encoders.originals import Original, text_of
from bagwise.report.heat_maps import Grid
from bagwise.report.page import image_uri, picture_uri

Evidence = dict[str, Any]

_MOST_MARKED = 3
_MOST_ROWS = 5
_MOST_FEATURES = 12
_MOST_GLYPHS = 12
_PICTURE, _SMALL_PICTURE = (480, 480), (240, 240)
_MOST_CHARACTERS = 100_000


def evidence_for(bag: Bags, scores: NDArray[Any] | None, files: Mapping[str, Original]) -> Evidence:
    """Describe a single bag, and its instance scores if any; ``kind`` picks the template's macro.

    `files` maps ids to photographs or documents. A heat map holds its ``grid``, still uncoloured.
    """
    if "part" not in bag.origins or scores is None:
        return _in_place(bag, scores, files) or _top_instances(bag, scores)
    # Each slide or file of a merged bag has coordinates of its own, so only one is drawn.
    part = bag.origins["part"][scores.argmax()]
    own = bag.origins["part"] == part
    origins = {name: values[own] for name, values in bag.origins.items()}
    alone = Bags([bag[0][own]], ids=[part], origins=origins, encoder=bag.encoder)
    drawn = _in_place(alone, scores[own], files)
    return drawn | {"part": part} if drawn else _top_instances(bag, scores)


def plain_view(file: Original, encoder: Any) -> Evidence:
    """Describe a photograph or document with nothing marked, or nothing if it cannot be read."""
    try:
        if encoder.kind == "photographs":
            return _photograph(file, np.empty((0, 4)), _SMALL_PICTURE)
        return _document(file, encoder.encoding, []) if encoder.kind == "documents" else {}
    except ValueError:
        return {}


def _in_place(bag: Bags, scores: NDArray[Any] | None, files: Mapping[str, Original]) -> Evidence:
    """Draw the scores on the photograph, text or slide, if the bag has one."""
    if (file := files.get(str(bag.ids[0]))) and bag.encoder.kind != "proteins":
        marked = np.empty(0, np.int64) if scores is None else _marked(scores)
        if bag.encoder.kind == "photographs":
            sides = [bag.origins[side][marked] for side in ("left", "top", "right", "bottom")]
            return _photograph(file, np.column_stack(sides), _PICTURE)
        spans = np.column_stack([bag.origins[end][marked] for end in ("start", "end")])
        return _document(file, bag.encoder.encoding, spans.tolist())
    if scores is None or not _has_coordinates(bag):
        return {}
    return {"kind": "heat_map", "grid": Grid.of(bag.origins["x"], bag.origins["y"], scores)}


def _has_coordinates(bag: Bags) -> bool:
    """Tell whether every instance has a place on a slide."""
    x, y = bag.origins.get("x"), bag.origins.get("y")
    return x is not None and y is not None and bool(np.isfinite([x, y]).all())


def _marked(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Return the best instance, then up to two that have at least half its score."""
    best = np.argsort(-scores, kind="stable")[:_MOST_MARKED]
    return best[: max(1, int(np.sum(scores[best] >= 0.5 * scores.max())))]


def _top_instances(bag: Bags, scores: NDArray[Any] | None) -> Evidence:
    is_plain = scores is None
    if scores is None:  # a reader must still see something of the bag
        scores = np.zeros(bag.n_instances)
    ranked, n_marked = np.argsort(-scores, kind="stable"), 0 if is_plain else len(_marked(scores))
    if shape := _pixel_shape(bag):
        return _glyphs(bag[0][ranked[:_MOST_GLYPHS]].reshape(-1, *shape), scores[ranked], n_marked)
    top = ranked[:_MOST_ROWS]
    columns: list[tuple[str, NDArray[Any]]] = [] if is_plain else [("score", scores[top])]
    columns.append(("instance", top))
    columns += [(name, values[top]) for name, values in bag.origins.items()]
    if bag.feature_names and bag.encoder is None and bag.n_features <= _MOST_FEATURES:
        values = np.char.mod("%.4g", bag[0][top].T)
        columns += zip(bag.feature_names, values, strict=True)
    return {
        "kind": "rows",
        "names": [name for name, _ in columns],
        "rows": list(zip(*(cells.tolist() for _, cells in columns), strict=True)),
        "n_marked": n_marked,
    }


def _photograph(file: Original, corners: NDArray[Any], size: tuple[int, int]) -> Evidence:
    from bagwise.encoders.photographs import open_photograph

    image = open_photograph(file)
    percent = 100 * corners / np.tile(image.size, 2)
    percent[:, 2:] -= percent[:, :2]
    image.thumbnail(size)
    return {
        "kind": "photograph",
        "image": picture_uri(image, "jpeg"),
        "aspect": image.width / image.height,
        "boxes": percent.round(2).tolist(),
    }


def _document(file: Original, encoding: str | None, spans: list[list[int]]) -> Evidence:
    """Give the whole text in pieces: each with its rank among `spans`, and if it is a title."""
    whole = text_of(file, encoding)
    text = whole[:_MOST_CHARACTERS]
    title = title_of(text)
    title_end = len(title) if text.startswith(f"{title}\n") else 0
    cuts = sorted(
        {0, title_end, len(text), *(min(end, len(text)) for span in spans for end in span)}
    )
    pieces = []
    for start, end in pairwise(cuts):
        ranks = (rank for rank, span in enumerate(spans, start=1) if span[0] <= start < span[1])
        pieces.append((text[start:end], next(ranks, 0), end <= title_end))
    return {
        "kind": "document",
        "opening": title,
        "passages": [whole[start:end] for start, end in spans],
        "pieces": pieces,
        "n_left_out": len(whole) - len(text),
    }


def _pixel_shape(bag: Bags) -> tuple[int, int] | None:
    """Features named ``pixel_ROW_COLUMN``, as scikit-learn names its digits', form a picture."""
    last = re.fullmatch(r"pixel_(\d+)_(\d+)", (bag.feature_names or [""])[-1])
    shape = (int(last[1]) + 1, int(last[2]) + 1) if last else (0, 0)
    return shape if shape[0] * shape[1] == bag.n_features else None


def _glyphs(pictures: NDArray[Any], scores: NDArray[Any], n_marked: int) -> Evidence:
    glyphs = []
    for rank, (picture, score) in enumerate(zip(pictures, scores, strict=False)):
        buffer = io.BytesIO()
        imsave(buffer, picture, cmap="gray_r", format="png")
        glyphs.append((image_uri(buffer.getvalue(), "png"), float(score), rank < n_marked))
    return {"kind": "glyphs", "glyphs": glyphs}
