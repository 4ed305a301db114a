"""A separate table of labels and groups, such as ``case_id,slide_id,label``."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bagwise.io import column_names
from bagwise.io.column_names import columns_named, find_column, require_column
from bagwise.io.contents import Contents, Remarks, quoted
from bagwise.io.grouping import Coded, Grouping, fill_groups
from bagwise.io.long_table import read_groups
from bagwise.io.options import ReadOptions, option
from bagwise.io.table import Table, is_blank
from bagwise.io.table_files import read_table

# Only these are cut from an id, because ids contain other dots.
_FILE_SUFFIX = re.compile(
    r"(?i)\.(svs|ndpi|mrxs|scn|czi|vsi|bif|dcm|tiff?|h5|hdf5|npy|pth?|jpe?g|png|bmp|gif|webp|txt|md)$"
)


def read_label_table(path: Path, options: ReadOptions, remarks: Remarks) -> Table:
    """Read the table as text. The options about the layout of the data do not apply to it."""
    own = Remarks()
    table, _ = read_table(path, replace(options, sheet=None, header=None), own, as_text=True)
    remarks.warnings.extend(f"{path.name}: {text}" for text in own.warnings)
    if not table.n_rows:
        raise ValueError("The table has no data rows.")
    return table


def options_for_data(table: Table, options: ReadOptions) -> ReadOptions:
    """Leave to the data only the label and group columns that the table of labels lacks."""
    return replace(
        options,
        label_column=None
        if _given(table, options.label_column) is not None
        else options.label_column,
        group_column=None
        if _given(table, options.group_column) is not None
        else options.group_column,
    )


def attach_labels(
    contents: Contents, table: Table, options: ReadOptions, remarks: Remarks
) -> Contents:
    """Label the bags from the table, naming every row without a bag and bag without a row."""
    bags = contents.bags
    names = table.names or [""] * len(table.columns)
    finder = _BagFinder(bags.ids.tolist())
    id_column = _id_column(table, finder, options)
    table = table.filter(~is_blank(table.columns[id_column]))
    free = ["" if at == id_column else name for at, name in enumerate(names)]
    group_column = _given(table, options.group_column)
    if group_column is None and options.group_column is not None and bags.groups is None:
        require_column(names, options.group_column, "group_column")
    if group_column is None and options.group_column is None:
        group_column = next(iter(columns_named(free, column_names.GROUP)), None)
    label_column = _label_column(table, {id_column, group_column}, options)
    remarks.note(
        f"Labels are in column {table.name(label_column)!r} of the table of labels, matched to "
        f"bags by its column {table.name(id_column)!r}."
        + (" They replace the data's own labels." if contents.y is not None else "")
    )

    # Rows are gathered under the id of the bag that they mean, however they spell it.
    written = Coded.from_cells(table.columns[id_column])
    meant = [finder.find(id_) for id_ in written.values]
    resolved = [id_ if bag is None else bag for id_, bag in zip(written.values, meant, strict=True)]
    rows = Grouping(written.renamed(resolved), table.where)
    entry_of = {id_: entry for entry, id_ in enumerate(rows.ids)}
    entries = np.array([entry_of.get(id_, -1) for id_ in bags.ids.tolist()])
    unmatched = [id_ for id_, bag in zip(written.values, meant, strict=True) if bag is None]
    remarks.warn_about_each(f"{len(unmatched):,} label(s) have no bag or file", unmatched)
    unlisted = bags.ids[entries < 0].tolist()
    remarks.warn_about_each(f"{len(unlisted):,} bag(s) or file(s) have no label", unlisted)

    coded_labels = Coded.from_cells(table.columns[label_column]).as_labels(options, remarks)
    labels = rows.one_per_bag(coded_labels, "label")
    if group_column is not None:
        cells, name = Coded.from_cells(table.columns[group_column]), table.name(group_column)
        if (groups := read_groups(rows, cells, name, labels, options, remarks)) is not None:
            bags = bags.replace(
                groups=fill_groups(np.append(groups, "")[entries], bags.ids, remarks)
            )
    return replace(contents, bags=bags, y=np.append(labels, "")[entries], label_question=None)


class _BagFinder:
    """Match an id as written, else without its file suffix, else by the file's name alone."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self._indexes: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        for id_ in dict.fromkeys(ids):
            for index, form in zip(self._indexes, _forms(id_), strict=True):
                index[form].append(id_)

    def find(self, id_: str) -> str | None:
        """Return the one bag that `id_` can mean."""
        for index, form in zip(self._indexes, _forms(id_), strict=True):
            # "a/1.jpg" does not mean "b/1.jpg".
            fitting = [bag for bag in index.get(form, ()) if _folders_agree(bag, id_)]
            if fitting:
                return fitting[0] if len(fitting) == 1 else None
        return None


def _forms(id_: str) -> tuple[str, str, str]:
    path = unicodedata.normalize("NFC", id_)
    stem = _FILE_SUFFIX.sub("", path.replace("\\", "/"))
    return path, stem, stem.rpartition("/")[2]


def _folders_agree(one: str, other: str) -> bool:
    shorter, longer = sorted((f"/{_forms(one)[1]}", f"/{_forms(other)[1]}"), key=len)
    return longer.endswith(shorter)


def _given(table: Table, wanted: str | int | None) -> int | None:
    names = table.names or [""] * len(table.columns)
    return None if wanted is None else find_column(names, wanted)


def _id_column(table: Table, finder: _BagFinder, options: ReadOptions) -> int:
    """Take the column that the user named, or else the one that names the most bags."""
    candidates = columns_named(table.names or (), column_names.BAG)
    if (given := _given(table, options.bag_column)) is not None:
        candidates = [given]
    elif not candidates:
        candidates = [at for at in range(len(table.columns)) if not table.names or table.names[at]]
    cells = {at: Coded.from_cells(table.columns[at]).values for at in candidates}
    n_found = {at: sum(finder.find(id_) is not None for id_ in cells[at]) for at in candidates}
    best = max(candidates, key=n_found.__getitem__)
    if not n_found[best]:
        raise ValueError(
            f"No id in column {table.name(best)!r} ({quoted(cells[best], 3)}) is that of a bag "
            f"({quoted(finder.ids, 3)}). Ids must match exactly, leading zeros included; "
            f"{option('bag_column')} chooses another column."
        )
    return best


def _label_column(table: Table, taken: set[int | None], options: ReadOptions) -> int:
    names = table.names or [""] * len(table.columns)
    if options.label_column is not None:
        return require_column(names, options.label_column, "label_column")
    free = ["" if at in taken else name for at, name in enumerate(names)]
    if named := columns_named(free, column_names.LABEL + column_names.OCCASIONAL_LABEL):
        return named[0]
    others = [
        at
        for at, name in enumerate(names)
        if at not in taken and not (table.names and column_names.is_bookkeeping(name))
    ]
    if len(others) != 1:
        raise ValueError(
            f"No column is named 'label'. Say which one holds it with {option('label_column')}. "
            f"The columns are {quoted(map(table.name, range(len(names))), 12)}."
        )
    return others[0]
