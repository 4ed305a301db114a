"""Give the columns that describe whole bags their roles: label, group, site, split and the rest.

The data and its tables of labels are treated alike. Each role is taken from the user's options,
else from the model, else from the columns' names and values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays import targets
from bagwise.io.contents import FOLDERS
from bagwise.reading.labels import find_labels, read_labels, spare_columns, yes_or_no_columns
from bagwise.reading.named_groups import guess_groups, guess_sites, read_groups, read_sites
from bagwise.reading.split_column import guess_split, read_split
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column
from bagwise.tables.columns import Column, Columns
from bagwise.tables.remarks import Remarks, counted, naming, quoted
from bagwise.tables.schema import DECLARED, GIVEN, NAMED, RECALLED, Role
from bagwise.tables.table import Texts


@dataclass(frozen=True)
class OwnLabels:
    """The labels that a source has by its format: columns that it declares, or an array."""

    columns: list[Column]
    reason: str = DECLARED
    y: NDArray[Any] | None = None
    origin: str = ""
    may_label_instances: bool = False


@dataclass(frozen=True)
class Facts:
    """What the columns say of each bag. If `y` is a matrix, `label_names` may name its columns."""

    y: NDArray[Any] | None
    groups: Texts | None
    sites: Texts | None
    split: Texts | None
    label_names: list[str]


def find_roles(columns: Columns, own: OwnLabels, remarks: Remarks) -> Facts:
    """Settle every role but that of the features."""
    groups, sites = columns.asked_for("group"), columns.asked_for("site")
    split = columns.asked_for("split")
    _assign_targets(columns)
    split = split or guess_split(columns, remarks)
    y, label_names = _labels(columns, own, remarks)
    classes = (
        None if y is None or y.ndim > 1 else np.where(targets.has_target(y), y.astype(str), "")
    )
    if columns.options.group_column is None:
        groups = groups or guess_groups(columns, classes, remarks)
    sites = sites or guess_sites(columns, classes, remarks)
    _check_tables_were_used(columns, y, remarks)
    return Facts(
        y,
        read_groups(groups, columns, remarks) if groups else None,
        read_sites(sites) if sites else None,
        read_split(split, classes) if split else None,
        label_names,
    )


def _assign_targets(columns: Columns) -> None:
    """Find times, events, 0/1 labels and covariates. New data for a model need not have them."""
    options = columns.options
    wanted: list[tuple[Role, str, str]] = [
        ("covariate", "covariates", n) for n in options.covariates
    ]
    several = options.label_columns or (
        options.model_labels if options.task == "multilabel" else ()
    )
    wanted += [("label", "label_column", name) for name in several if options.label_column is None]
    if options.task == "survival":
        wanted += [("time", "time_column", options.time_column or "time")]
        wanted += [("event", "event_column", (options.event_column or "event").partition("=")[0])]
    for role, keyword, name in wanted:
        is_optional = options.model is not None or role == "covariate"
        found = columns.find(name) if is_optional else columns.require(name, keyword)
        found = [column for column in found if not name.isdecimal() or column.header == name]
        for column in found:
            if (other := columns.roles.get(column)) in ("time", "event", "covariate", "label"):
                raise ValueError(
                    f"Column {column.name!r} cannot be both the {other} and the {role}."
                )
            column.per_bag(f"value of {column.name!r}")
        is_default = role in ("time", "event") and getattr(options, keyword) is None
        columns.assign(found, role, RECALLED if options.model else NAMED if is_default else GIVEN)


def _labels(
    columns: Columns, own: OwnLabels, remarks: Remarks
) -> tuple[NDArray[Any] | None, list[str]]:
    """Tables of labels come first, then what the format declares, then the data's columns."""
    options = columns.options
    try:
        if options.task == "survival" or columns.schema.names("label"):
            return None, []
        has_own = bool(own.columns) or own.y is not None or _has_usual_label(columns)
        # Beside covariates, a last column is no reason to throw the data's own labels away.
        adds_covariates = any(c.owner.entries is not None for c in columns.with_role("covariate"))
        keeps_own = adds_covariates and (has_own or options.model is not None)
        if chosen := find_labels(columns, False, remarks, may_take_last=not keeps_own):
            if has_own:
                remarks.note("The table's labels replace the data's own.")
            return read_labels(chosen, columns, remarks), []
        if options.task == "multilabel" and options.labels and options.model is None:
            of_tables = [column for column in columns.free() if not column.owner.is_data]
            if yes_or_no_columns(of_tables, columns, remarks):
                return None, []
        return _own_labels(columns, own, remarks)
    finally:
        replaced = [
            column
            for column in columns.open_to_guesses()
            if column in own.columns or column.name in columns.schema.names("label")
        ]
        columns.assign(replaced, "unused", "other labels take its place")


def _own_labels(
    columns: Columns, own: OwnLabels, remarks: Remarks
) -> tuple[NDArray[Any] | None, list[str]]:
    options = columns.options
    asked = [] if options.label_column is None else columns.find(options.label_column)
    names = [column.name for column in own.columns]
    if len(names) > 1 and (not asked or find_column(names, options.label_column) is not None):
        cells = {c.name: c.per_bag(f"value of {c.name!r}") for c in own.columns}
        columns.assign(own.columns, "label", DECLARED)
        marks = [targets.label_column(cells[name], columns.ids, name) for name in cells]
        return np.column_stack(marks), list(cells)
    if own.y is not None and own.origin != FOLDERS and not asked:
        columns.schema.describe_source("label", own.origin, DECLARED)
        return own.y, []
    declared = [] if asked else [column for column in own.columns if column not in columns.roles]
    if chosen := columns.assign(declared, "label", own.reason) or find_labels(
        columns, True, remarks
    ):
        if columns.roles[chosen[0]] == "bag":
            raise ValueError(f"Column {chosen[0].name!r} cannot be both the bag and the label.")
        return read_labels(chosen, columns, remarks, own.may_label_instances), []
    if options.label_column is not None:
        columns.require(options.label_column, "label_column")
    if own.y is not None:
        remarks.warn(f"Took the folder names as labels: {quoted(sorted(set(own.y) - {''}))}.")
        columns.schema.describe_source("label", FOLDERS, "guessed, as no table gives labels")
    elif options.task == "multilabel" and options.model is None:
        yes_or_no_columns(columns.open_to_guesses(), columns, remarks)
    return own.y, []


def _has_usual_label(columns: Columns) -> bool:
    names = [column.header for column in columns.free() if column.owner.is_data]
    return bool(columns_named(names, column_names.LABEL))


def _check_tables_were_used(columns: Columns, y: NDArray[Any] | None, remarks: Remarks) -> None:
    """Ask for the label if the tables have one that was not found. Name the bags that they lack."""
    options, tables = columns.options, [owner for owner in columns.tables if not owner.is_data]
    giving = {c.owner for c in columns.with_role("label", "time")}.intersection(tables)
    if tables and not giving:
        others = columns.with_role("group", "site", "split", "covariate")
        spare = spare_columns([column for column in columns.free() if column.owner in tables])
        lacks_labels = y is None and options.model is None and not columns.schema.names("time")
        gives_nothing = all(column.owner.is_data for column in others)
        if (spare and lacks_labels) or (gives_nothing and (spare or lacks_labels)):
            owner = spare[-1].owner if spare else tables[-1]
            with naming(owner.source):
                raise ValueError(
                    "No column is named 'label'. Say which one holds the label with "
                    f"`label_column`: {quoted((c.name for c in columns.tables[owner]), 12)}. For "
                    "survival, give `time_column` and `event_column`. If each label has a column "
                    "of 0 and 1, set `task` to multilabel."
                )
    if not tables:
        return
    is_listed = np.any([np.asarray(owner.entries) >= 0 for owner in giving or tables], axis=0)
    if giving and y is not None and options.model is None:  # a model is taught a few at a time
        blank = columns.ids[is_listed & ~targets.has_target(y)].tolist()
        some = counted(len(blank), "bag has", "bags have")
        remarks.warn_about_each(f"{some} an empty label", blank)
    unlisted, lack = columns.ids[~is_listed].tolist(), "label" if giving else "row in the table"
    some = counted(len(unlisted), "bag has", "bags have")
    remarks.warn_about_each(f"{some} no {lack}", unlisted)
