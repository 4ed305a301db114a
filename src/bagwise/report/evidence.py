"""Show why one bag got its answer, in the form that suits where its instances came from."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imsave
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.report.page import figure_uri, image_uri
from bagwise.report.plots import plot_heat_map

Evidence = dict[str, Any]

_MOST_MARKED = 3
_MOST_ROWS = 5
_MOST_FEATURES = 12
_MOST_GLYPHS = 12
_THUMBNAIL = (320, 240)
_CONTEXT_CHARACTERS = 120
_PASSAGE_CHARACTERS = 700


def evidence_for(bag: Bags, scores: NDArray[Any], source: Path | None) -> Evidence:
    """Describe a single bag's instance scores for the page; ``kind`` picks the template's macro.

    `source` is the folder or file that the photographs or documents were read from.
    """
    if "part" not in bag.origins:
        return _in_place(bag, scores, source) or _top_instances(bag, scores)
    # Each slide or file of a merged bag has coordinates of its own, so only one is drawn.
    part = bag.origins["part"][scores.argmax()]
    own = bag.origins["part"] == part
    origins = {name: values[own] for name, values in bag.origins.items()}
    alone = Bags([bag[0][own]], ids=[part], origins=origins, encoder=bag.encoder)
    drawn = _in_place(alone, scores[own], source)
    return drawn | {"part": part} if drawn else _top_instances(bag, scores)


def _in_place(bag: Bags, scores: NDArray[Any], source: Path | None) -> Evidence | None:
    """Draw the scores on the photograph, text or slide, if the bag has one."""
    file = source / str(bag.ids[0]) if source and source.is_dir() else source
    kind = getattr(bag.encoder, "kind", None)
    # Bags read back from a bag file still name their encoder, but their raw files are elsewhere.
    if file and str(bag.ids[0]).endswith(file.name):
        if kind == "photographs" and file.is_file():
            return _photograph(file, bag, _marked(scores))
        if kind == "documents" and file.is_file():
            return _passages(file, bag, _marked(scores))
    x, y = bag.origins.get("x"), bag.origins.get("y")
    if x is None or y is None or not np.isfinite([x, y]).all():
        return None
    return {"kind": "heat_map", "image": figure_uri(plot_heat_map(x, y, scores).figure)}


def _marked(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Return the best instance, then up to two that have at least half its score."""
    best = np.argsort(-scores, kind="stable")[:_MOST_MARKED]
    return best[: max(1, int(np.sum(scores[best] >= 0.5 * scores.max())))]


def _top_instances(bag: Bags, scores: NDArray[Any]) -> Evidence:
    ranked, n_marked = np.argsort(-scores, kind="stable"), len(_marked(scores))
    if shape := _pixel_shape(bag):
        return _glyphs(bag[0][ranked[:_MOST_GLYPHS]].reshape(-1, *shape), scores[ranked], n_marked)
    top = ranked[:_MOST_ROWS]
    columns = [("score", scores[top]), ("instance", top)]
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


def _photograph(file: Path, bag: Bags, marked: NDArray[np.int64]) -> Evidence:
    from bagwise.encoders.photographs import open_photograph

    image = open_photograph(file)
    corners = np.column_stack([bag.origins[side] for side in ("left", "top", "right", "bottom")])
    percent = 100 * corners[marked] / np.tile(image.size, 2)
    percent[:, 2:] -= percent[:, :2]
    image.thumbnail(_THUMBNAIL)
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=80)
    uri = image_uri(buffer.getvalue(), "jpeg")
    return {"kind": "photograph", "image": uri, "boxes": percent.round(2).tolist()}


def _passages(file: Path, bag: Bags, marked: NDArray[np.int64]) -> Evidence:
    from bagwise.encoders.documents import read_document

    text = read_document(file, bag.encoder.encoding)
    pieces, shown_to = [], 0
    for start, end in sorted(
        zip(bag.origins["start"][marked], bag.origins["end"][marked], strict=True)
    ):
        pieces.append((_abridged(text[shown_to:start], _CONTEXT_CHARACTERS), False))
        pieces.append((_abridged(text[max(start, shown_to) : end], _PASSAGE_CHARACTERS), True))
        shown_to = end
    pieces.append((_abridged(text[shown_to:], _CONTEXT_CHARACTERS), False))
    return {"kind": "passages", "pieces": pieces}


def _abridged(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    head, tail = text[: most // 2], text[-most // 2 :]
    return f"{head.rpartition(' ')[0] or head} […] {tail.partition(' ')[2] or tail}"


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
