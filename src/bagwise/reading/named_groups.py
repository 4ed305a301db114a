"""Find the groups and sites that a column's name, or a TCGA barcode, gives away."""

import re

import numpy as np

from bagwise._arrays.targets import is_yes_or_no
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, is_person_id, name_key
from bagwise.tables.columns import Column, Columns, first_filled
from bagwise.tables.grouping import fill_groups
from bagwise.tables.label_text import spelled_alike, without_missing_marks
from bagwise.tables.remarks import Remarks, counted, quoted
from bagwise.tables.schema import NAMED
from bagwise.tables.table import Texts

_TCGA_BARCODE = re.compile(r"TCGA[-.]([A-Z\d]{2})[-.][A-Z\d]{4}(?![A-Z\d])")
_UNKNOWN_SITE = "unknown"


def guess_groups(columns: Columns, classes: Texts | None, remarks: Remarks) -> list[Column]:
    """Of the columns that are named for a patient, take the one that ties the most bags."""
    labelling = {column.owner for column in columns.with_role("label", "time")}
    candidates = []
    for column in (*columns.open_to_guesses(), *columns.with_role("key")):
        key = name_key(column.header)
        is_named = key in column_names.GROUP or is_person_id(column.header)
        if columns.roles.get(column) == "key":
            # Bags that take one row's label are not independent, whatever its key is called.
            is_id = np.isin(column.per_bag("key"), [*columns.ids, ""]).all()
            is_named = (
                (is_named or column.owner in labelling)
                and not is_id
                and (is_named or _n_tied(column.per_bag("key")) > 0)
            )
        if not is_named or column.values is None or not without_missing_marks(column.values).any():
            continue
        if not _could_be_people(column, classes):
            if column.names_kinds and column not in columns.roles:
                remarks.warn(
                    f"Column {column.name!r} repeats the label or has few values, as the arms of a "
                    "study do, so it does not group the bags. `group_column` makes it do so."
                )
                columns.assign([column], "unused", "it repeats the label or has few values")
        elif column.names_kinds or is_person_id(column.header):
            candidates.append(column)
    if not candidates:
        return []

    def merit(column: Column) -> tuple[bool, int, bool]:
        is_person = is_person_id(column.header)
        n_tied = _n_tied(column.per_bag("group"))
        return is_person and n_tied > 0, n_tied, columns.roles.get(column) != "key"

    best = max(candidates, key=merit)
    # Two cohorts' tables may each name their own patients.
    has_value = without_missing_marks(best.per_bag("group")) != ""
    others = [
        column
        for column in candidates
        if column.owner is not best.owner and column.per_bag("group")[~has_value].any()
    ]
    return columns.assign([best, *others], "group", NAMED)


def _could_be_people(column: Column, classes: Texts | None) -> bool:
    """Tell patients from the arms of a study, and from kinds, as under 'donor' living or dead."""
    key, values = name_key(column.header), column.per_bag("group")
    if key.endswith(("id", "ids")):
        return True
    distinct = set(values.tolist()) - {""}
    if key == "subject" and columns_named(column.owner.table.header, column_names.TITLE):
        return False  # of a paper or a letter
    are_words = all(value.isalpha() and len(value) > 2 for value in distinct)
    if key not in column_names.VAGUE_GROUP:
        return len(distinct) != 2 or len(values) < 8 or not (are_words or is_yes_or_no([*distinct]))
    fewest = column_names.FEW_VALUES if key == "group" or are_words else 3
    is_enough = len(distinct) >= min(fewest, len(values) // 2 + 1)
    return column.names_kinds and is_enough and not repeats_label(values, classes)


def repeats_label(values: Texts, classes: Texts | None) -> bool:
    """Whether a column is the label in other words."""
    if classes is None:
        return False
    pairs = {pair for pair in zip(values.tolist(), classes.tolist(), strict=True) if all(pair)}
    return 1 < len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}) < len(classes)


def _n_tied(values: Texts) -> int:
    filled = [value for value in spelled_alike(values).tolist() if value]
    return len(filled) - len(set(filled))


def read_groups(chosen: list[Column], columns: Columns, remarks: Remarks) -> Texts:
    """Return each bag's group, in one spelling. A bag without one is a group of its own."""
    groups = without_missing_marks(first_filled([column.per_bag("group") for column in chosen]))
    if not columns.options.exact_labels and chosen[0].name != "group_id":  # as `write_bags` wrote
        same = spelled_alike(groups)
        if (differs := same != groups).any():
            remarks.warn(
                f"Took the group {quoted(groups[differs])} to mean {quoted(same[differs])}; "
                "`exact_labels` keeps them apart."
            )
        groups = same
    is_listed = np.any([c.owner.to_bags(np.array(c.owner.rows.ids)) != "" for c in chosen], axis=0)
    if n_missing := int((is_listed & (groups == "")).sum()):
        some = counted(n_missing, "bag has", "bags have")
        remarks.warn(f"{some} no group. Each such bag is a group of its own.")
    return fill_groups(groups, columns.ids)


def guess_sites(columns: Columns, classes: Texts | None, remarks: Remarks) -> list[Column]:
    """Take the first column that is named for a place, ties some bags, and is not the label."""
    free = [*columns.open_to_guesses(), *columns.with_role("split", "covariate", "group")]
    named = [free[at] for at in columns_named([c.header for c in free], column_names.SITE)]
    for column in (column for column in named if column.names_kinds):
        values = column.per_bag("site")
        if column.name != "site_id" and repeats_label(values, classes):  # as `write_bags` wrote
            remarks.warn(
                f"Column {column.name!r} repeats the label. If it says where each bag was made, a "
                "model can learn the place instead of the class, and no test on this data can tell."
            )
        elif column.name == "site_id" or _n_tied(values) or len(values) < column_names.FEW_VALUES:
            same = [c for c in named if name_key(c.name) == name_key(column.name) and c.names_kinds]
            return columns.assign(same, "site", NAMED)
    return []


def read_sites(chosen: list[Column]) -> Texts:
    """Return each bag's site, in one spelling."""
    sites = first_filled([column.per_bag("site") for column in chosen])
    sites = sites if chosen[0].name == "site_id" else spelled_alike(sites)
    return np.where(sites == "", _UNKNOWN_SITE, sites)


def sites_in_barcodes(ids: Texts) -> Texts | None:
    """Return the hospital in each TCGA barcode, if most ids hold one."""
    sites = in_barcodes(ids, 1)
    return None if sites is None else np.where(sites == "", _UNKNOWN_SITE, sites)


def in_barcodes(ids: Texts, part: int) -> Texts | None:
    """Return each id's TCGA patient (part 0) or hospital (part 1), if most ids hold a barcode."""
    if 2 * np.count_nonzero(np.char.find(ids, "TCGA") >= 0) <= len(ids):
        return None
    found = [_TCGA_BARCODE.search(id_) for id_ in ids.tolist()]
    if 2 * sum(map(bool, found)) <= len(found):
        return None
    return np.array([barcode[part] if barcode else "" for barcode in found])
