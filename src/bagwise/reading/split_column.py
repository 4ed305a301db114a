"""Find the column that holds the user's own split, and read each bag's part."""

import numpy as np

from bagwise.reading.named_groups import repeats_label
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, name_key, side_of
from bagwise.tables.columns import Column, Columns, first_filled
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.splits import holds_sides, spelled_parts, use_of_each
from bagwise.tables.table import Texts

_MOST_PARTS = 50
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", ""}


def guess_split(columns: Columns, remarks: Remarks) -> list[Column]:
    """Prefer a column of train and test that is named for a split; a column of folds comes last."""
    free = columns.open_to_guesses()
    named = [free[at] for at in columns_named([c.header for c in free], column_names.SPLIT)]
    for column in named:
        if name_key(column.name) == "split" and not column.owner.is_data:
            column.per_bag("split")  # refuses a bag that is listed on both sides
    named = [column for column in named if column.names_kinds]
    words = {
        column: column.values
        for column in free
        if not column.starts_with_number
        and not column_names.is_answer(column.name)
        and column.name != columns.options.label_column
        and column.cells.n_unique() <= _MOST_PARTS
        and column.values is not None
    }
    worded = [column for column, values in words.items() if holds_sides(values)]
    ticked = list(filter(_is_ticked, free))
    if len(ticked) == 1 and name_key(ticked[0].name) in ("test", "testing", "training", "valid"):
        if ticked[0].owner.table.n_rows > len(columns.ids) or not ticked[0].owner.holds_features:
            remarks.warn(
                f"Column {ticked[0].name!r} holds yes or no. If it marks the bags to train or test "
                "on, give it as `split_column`."
            )
        ticked = []
    chosen = [c for c in named if c in worded][:1] or ticked or worded or named[:1]
    if chosen is worded and len({column.name for column in worded}) > 1:
        remarks.warn(
            f"Columns {quoted(column.name for column in worded)} each split the bags, so none was "
            "used; `split_column` chooses one."
        )
        return []
    for column, values in words.items():
        sides = {side_of(value): value for value in sorted(set(values.tolist()) - {""})}
        if not chosen and None in sides and (word := sides.get("train") or sides.get("test")):
            remarks.warn(
                f"Column {column.name!r} says {word!r} for some bags. If it parts those to train "
                "on from those to test on, give it as `split_column`."
            )
    names = {column.name for column in chosen}
    chosen = [column for column in free if column.name in names and column.values is not None]
    return columns.assign(chosen, "split", "guessed from its name and values")


def _is_ticked(column: Column) -> bool:
    """Whether this is a yes-or-no column such as ``is_test``."""
    if not side_of(column.name) or column.values is None:
        return False
    return {cell.lower() for cell in set(column.values.tolist())} <= _YES | _NO


def read_split(chosen: list[Column], classes: Texts | None) -> Texts:
    """Return each bag's part, from a column of words or from columns of yes and no."""
    if all(map(_is_ticked, chosen)):
        ticks = {
            side_of(c.name): np.isin(np.char.lower(c.per_bag("split")), [*_YES]) for c in chosen
        }
        unticked = "train" if "train" not in ticks else "test" if "test" not in ticks else ""
        sides = [side for side in ("test", "val", "train") if side in ticks]
        return np.select([ticks[side] for side in sides], sides, unticked)
    split = spelled_parts(first_filled([c.per_bag("part of the split") for c in chosen]))
    is_test = use_of_each(split) == "test"
    if classes is not None and repeats_label(split[is_test], classes[is_test]):
        return np.where(is_test, "test", split)  # test_tumour and test_normal are one test set
    return split
