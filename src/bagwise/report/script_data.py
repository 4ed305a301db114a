"""What a page's script needs: every bag's row for the tables, and what to do with decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Columns, Positions
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.encoders.originals import texts_of
from bagwise.report.next_step import NextStep
from bagwise.screening.records import content_keys, noun_of, titles_of
from bagwise.tasks.teaching import WITHDRAWN

MAX_CHARACTERS = 30_000_000
_MOST_CLASS_COLUMNS = 3


def script_data(
    model: Any, bags: Bags, table: Columns, ranks: Positions, discovery: Any, step: NextStep | None
) -> dict[str, Any]:
    """The first rows are those of `table`. In a search, those decided earlier follow them."""
    parts = [bags]
    if step and step.bags is not None and not (is_shown := np.isin(step.bags.ids, bags.ids)).all():
        parts.append(step.bags[~is_shown])
    ids = [name for part in parts for name in part.ids.tolist()]
    columns: dict[str, list[Any]] = {"name": ids}
    if titles := [title for part in parts for title in titles_of(part) or ()]:
        columns["title"] = titles
    if model.task == "pu":
        columns["rank"] = ranks.tolist()
    columns |= {name: _plain(table[name]) for name in _shown_columns(model, table)}
    data = {
        "noun": noun_of(bags),
        "count": len(bags),
        "columns": list(columns.items()),
        "texts": _texts(parts),
        "review": None,
    }
    if step is None:
        return data
    review = step.for_script(ids, bags) | {
        "keys": _keys(ids, bags if step.bags is None else step.bags),
        "candidates": discovery.labels.tolist() if discovery else [],
        "classes": [] if step.verdicts else [str(name) for name in model.classes_.tolist()],
        "novel": str(getattr(model, "novel_label_", "")),
        "withdrawn": WITHDRAWN if model.can(Ability.REVISE) else "",
    }
    return data | {"review": review}


def _keys(ids: list[str], bags: Bags) -> list[str]:
    keys = content_keys(bags)
    if bags.ids.tolist() == ids:
        return keys
    key_of = dict(zip(bags.ids.tolist(), keys, strict=True))
    return [key_of[name] for name in ids]


def _shown_columns(model: Any, table: Columns) -> list[str]:
    left_out = ["bag", "label", "title", *(name for name in table if name.startswith("similar_"))]
    per_class = [name for name in table if name.startswith(("probability_", "score_"))]
    if model.task == "multilabel":
        left_out.append("probability")  # the highest of the labels', each of which is shown
    elif len(per_class) > _MOST_CLASS_COLUMNS:
        left_out += per_class
    return [name for name in table if name not in left_out]


def _texts(parts: list[Bags]) -> list[str | None]:
    """Return the documents' texts, decided ones first, until the page would grow too large."""
    room, kept = MAX_CHARACTERS, []
    for part in reversed(parts):
        texts = texts_of(part) or []
        fits = np.cumsum([len(text) for text in texts]) <= room
        room -= sum(map(len, texts))
        kept.append(
            [text if has_room else None for text, has_room in zip(texts, fits, strict=True)]
        )
    return [text for texts in reversed(kept) for text in texts]


def _shortened(value: float) -> float:
    """Keep six significant digits, and all before the point."""
    return float(f"{value:.6g}" if abs(value) < 1e6 else f"{value:.0f}")


def _plain(values: NDArray[Any]) -> list[Any]:
    """Return values as JSON can hold them: text, short numbers, or None."""
    if values.dtype.kind == "f":
        return [_shortened(value) if np.isfinite(value) else None for value in values.tolist()]
    return values.tolist() if values.dtype.kind in "iu" else values.astype(str).tolist()
