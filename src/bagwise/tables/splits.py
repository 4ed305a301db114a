"""The user's own split of the bags: which of its parts train, which test, and which do neither."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, name_key, side_of
from bagwise.tables.label_text import is_missing_mark
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import Table, Texts, is_blank

Use = Literal["train", "val", "test", "unused", "fold"]

FOLD = re.compile(r"(?i)(fold.?)?\d+")
_TRAIN_WORD = re.compile(r"train(ing|val)?|tr|trn")
_TEST_WORD = re.compile(r"test(ing|set)?|tst|te|ts|h[eo]ldout|held|hold|ext(ernal)?|eval(uation)?")
_UNUSED_WORD = re.compile(
    r"exclu\w*|excl|unused|unassigned|ignored?|skip(ped)?|drop(ped)?|discard(ed)?|removed?"
    r"|omit(ted)?|fail(ed)?|rejected|none|not|unknown|unlabell?ed"
)
# These mean "train" only where nothing else does.
_DEVELOPMENT = re.compile(r"(development|discovery|derivation|internal)(set|data|cohort)?")


def spelled_parts(cells: Texts) -> Texts:
    """Write ``Training`` as "train", ``valid`` as "val", ``tst`` as "test" and ``NA`` as "".

    The names of several test sets, and of folds and sites, stay as they are.
    """
    values, codes = np.unique(cells, return_inverse=True)
    parts = ["" if is_missing_mark(value) else side_of(value) or value for value in values.tolist()]
    # In train_tumour and test_tumour, the second word names no test set of its own.
    trained = {_without(_TRAIN_WORD, part) for part in parts if _has(_TRAIN_WORD, part)}
    has_test = any(_has(_TEST_WORD, part) for part in parts)
    for at, part in enumerate(parts):
        if _has(_TEST_WORD, part) and _without(_TEST_WORD, part) in trained:
            parts[at] = "test" if name_key(part) not in ("external", "ext") else part
        elif _has(_TEST_WORD, part) or _has(_UNUSED_WORD, part):
            continue
        elif _has(_TRAIN_WORD, part) or (not trained and _DEVELOPMENT.fullmatch(name_key(part))):
            parts[at] = "train"
        elif has_test and any(side_of(word) == "val" or word == "va" for word in _words(part)):
            parts[at] = "val"
    return np.array(parts, dtype=str)[codes]


def uses_of(parts: Iterable[str]) -> dict[str, Use]:
    """Say what each part of a split is for. A "fold" is tested once, and trains otherwise."""
    uses: dict[str, Use] = {}
    for part in set(parts):
        if not part or _has(_UNUSED_WORD, part):
            uses[part] = "unused"
        elif part in ("train", "val"):
            uses[part] = "train" if part == "train" else "val"
        else:
            uses[part] = "test" if _has(_TEST_WORD, part) else "fold"
    found = set(uses.values())
    others = [part for part, use in uses.items() if use == "fold"]
    if "train" in found:  # beside it, another name is a test cohort, unless there is one already
        uses |= dict.fromkeys(others, "unused" if found & {"val", "test"} else "test")
    elif "test" in found and "val" not in found:  # only the test bags were marked, or folds too
        uses |= dict.fromkeys(others or [""], "train")
    return uses


def use_of_each(split: Texts) -> Texts:
    """Return the use of each bag's part."""
    parts, codes = np.unique(split, return_inverse=True)
    uses = uses_of(parts.tolist())
    return np.array([uses[part] for part in parts.tolist()])[codes]


def holds_sides(cells: Texts) -> bool:
    """Whether these are train and test; other words, such as "excluded", may stand beside them."""
    parts = set(spelled_parts(np.unique(cells)).tolist()) - {""}
    has_test = "train" in parts and any(_has(_TEST_WORD, part) for part in parts)
    is_plain = all(len(_words(cell)) <= 4 for cell in set(cells.tolist()))  # no sentences
    sides = parts & {"train", "val", "test"}
    return is_plain and (has_test or len(sides) > 1 or parts == {"test"})


def _words(part: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", part)]


def _has(pattern: re.Pattern[str], part: str) -> bool:
    return any(map(pattern.fullmatch, _words(part)))


def _without(pattern: re.Pattern[str], part: str) -> tuple[str, ...]:
    return tuple(word for word in _words(part) if not pattern.fullmatch(word))


def stack_sides(table: Table, options: ReadOptions, remarks: Remarks) -> Table:
    """Turn ``train, train_label, test, test_label`` into ``id, label, split``.

    In such a table the cells of a row have nothing to do with each other.
    """
    blocks: dict[str, dict[str, int]] = {}
    for at, name in enumerate(table.header):
        words = re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+", name)
        if sides := [word for word in words if side_of(word)]:
            rest = "_".join(word for word in words if word != sides[0]).lower()
            is_id = not rest or name_key(rest).removesuffix("s") in column_names.BAG
            blocks.setdefault(side_of(sides[0]) or "", {})["id" if is_id else rest] = at
    lists_ids = [
        "id" in block
        and table.columns[block["id"]].replace("", None).drop_nulls().is_unique().all()
        for block in blocks.values()
    ]
    others = [
        "" if any(at in b.values() for b in blocks.values()) else name
        for at, name in enumerate(table.header)
    ]
    if len(blocks) < 2 or not all(lists_ids) or columns_named(others, column_names.BAG):
        return table
    named = options.given_columns("named_columns", table.header)
    frames = []
    for side, block in blocks.items():
        own = block | {table.header[at]: at for at in block.values() if at in named}
        frame = pl.DataFrame({name: table.columns[at].cast(pl.String) for name, at in own.items()})
        frame = frame.with_columns(split=pl.lit(side), _line=table.lines)
        frames.append(frame.filter(~is_blank(frame["id"])))
    stacked = pl.concat(frames, how="diagonal")
    lines = stacked.drop_in_place("_line").to_numpy()
    remarks.note(f"The table lists {quoted(blocks)} side by side.")
    return Table(stacked.get_columns(), stacked.columns, lines, table.unit)
