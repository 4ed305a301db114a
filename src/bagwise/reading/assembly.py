"""From what a reader found and the tables of labels to bags, by way of one schema."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bagwise.bags import Bags
from bagwise.io import references
from bagwise.io.bag_files import folder_labels
from bagwise.io.contents import FOLDERS, OWN_LABELS, Contents, Rows
from bagwise.reading import documents
from bagwise.reading.bag_column import BY_VALUES, BagColumn, find_bag_column, gather_rows
from bagwise.reading.features import bags_of_matrix, bags_of_table
from bagwise.reading.label_tables import LabelTables, join_tables
from bagwise.reading.named_groups import sites_in_barcodes
from bagwise.reading.roles import OwnLabels, find_roles
from bagwise.tables.column_names import find_column, require_column
from bagwise.tables.columns import Columns, KeyedTable
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.options import ID_PREFIX, NEAR_COPIES, ReadOptions
from bagwise.tables.remarks import Remarks, naming, quoted
from bagwise.tables.schema import DECLARED, GIVEN, Schema
from bagwise.tables.table import Table, stored_names


def assemble(
    found: Contents | Rows, source: Any, tables: LabelTables, options: ReadOptions, remarks: Remarks
) -> Contents:
    """Join the tables of labels, give every column its role, and make the bags."""
    with naming(source):
        if isinstance(found, Rows):
            columns, own = _columns_of_rows(found, source, tables, options, remarks)
        else:
            columns, own = _columns_of_bags(found, source, options, remarks)
    data, schema = next(iter(columns.tables)), columns.schema
    has_made_ids = any(each.reason == documents.MADE_IDS for each in schema.assignments)
    join_tables(tables, columns, data.rows.ids if has_made_ids else (), remarks)
    facts = find_roles(columns, own, remarks)

    records: dict[str, Any] = {}
    with naming(source):
        if isinstance(found, Contents):
            bags = found.bags
        elif found.matrix is not None:
            bags = bags_of_matrix(found.matrix, data, options.drop_incomplete, remarks)
        elif "text" in columns.roles.values():
            bags, records = documents.encode_documents(data, columns, facts.groups, remarks)
        else:
            _check_listed(data.table.header, columns)
            bags = bags_of_table(data, columns, remarks)
        kept = np.isin(columns.ids, bags.ids) if len(bags) < len(columns.ids) else slice(None)
        if records:
            _check_listed(data.table.header, columns)
        elif not data.holds_features:
            bags = _without_ignored(bags, columns)
    columns.assign(columns.free(), "unused", "no option names it")

    if facts.groups is not None and not records:
        bags = bags.replace(groups=facts.groups[kept])
    if found.format == "documents":  # a folder of them
        texts = documents.texts_of_files(source, bags)
        groups = documents.with_near_copies(texts, bags.ids, bags.groups, columns, remarks)
        bags = bags.replace(groups=groups)
    if facts.sites is not None:
        bags = bags.replace(sites=facts.sites[kept])
    elif bags.sites is None and (sites := sites_in_barcodes(bags.ids)) is not None:
        schema.describe_source("site", "the hospital in each barcode", "TCGA's rule")
        bags = bags.replace(sites=sites)
    if facts.label_names:
        bags = bags.replace(provenance=bags.provenance | {"label_names": facts.label_names})
    has_copies = any(each.role == "group" for each in schema.assignments)
    base = found if isinstance(found, Contents) else Contents(bags, None, found.format)
    return replace(
        base,
        bags=bags,
        y=None if facts.y is None else facts.y[kept],
        format="table of documents" if records and base.format.endswith("table") else base.format,
        bag_columns={name: values[kept] for name, values in columns.per_bag().items()},
        split=None if facts.split is None else facts.split[kept],
        group_column=next(iter(schema.names("group")), NEAR_COPIES if has_copies else None),
        task=base.task if facts.y is None or facts.y is own.y else None,
        records=records,
        schema=schema,
    )


def _columns_of_rows(
    rows: Rows, source: Any, tables: LabelTables, options: ReadOptions, remarks: Remarks
) -> tuple[Columns, OwnLabels]:
    """Gather a table's rows into bags. Its columns then describe those."""
    if not rows.table.n_rows:
        raise ValueError("The table has no data rows.")
    ignored = _ignored(rows.table, options, by_number=rows.matrix is None)
    texts = documents.find_text(rows, ignored, options)
    is_key = (
        options.bag_column
        and find_column(rows.table.header, options.bag_column) is None
        and any(find_column(table.header, options.bag_column) is not None for _, table in tables)
    )  # then it chooses among the columns of a table of labels
    asked = replace(options, bag_column=None) if is_key else options
    bag: BagColumn | None
    if texts and not (asked.bag_column or asked.recalled_columns("bag_column", rows.table.header)):
        rows, bag = documents.with_ids(rows, texts, ignored)
    else:
        bag = find_bag_column(rows, ignored, asked, remarks)
    if bag is None:
        assert rows.files is not None
        grouping = Grouping(rows.files, rows.table.where)
    else:
        rows, grouping = gather_rows(rows, bag._replace(reason=GIVEN) if texts else bag, remarks)

    columns = Columns(grouping.ids, options, Schema())
    data = KeyedTable(rows.table, grouping, source, holds_features=rows.matrix is None)
    own = columns.add(data, ignored)
    documents.assign_text([own[at] for at in texts], columns)
    columns.assign([own[at] for at in rows.unused], "unused", DECLARED)
    labels = OwnLabels(
        [own[at] for at in rows.labels], may_label_instances=rows.may_label_instances
    )
    if bag is None:
        columns.schema.describe_source("bag", "each file", DECLARED)
        y, more = folder_labels(grouping.ids, options)
        columns.add(KeyedTable.of_bags(more, len(grouping.ids), source, FOLDERS))
        return columns, replace(labels, y=_spelled(y, options, remarks), origin=FOLDERS)
    if bag.reason == documents.MADE_IDS or (rows.format, bag.reason) == (
        references.FORMAT,
        DECLARED,
    ):
        columns.tables[data].remove(own[bag.at])  # the user's file has no such column
        how = "its own id, DOI or key" if bag.reason == DECLARED else "an id made from its words"
        columns.schema.describe_source("bag", f"each record, with {how}", bag.reason)
    else:
        columns.assign([own[bag.at]], "bag", bag.reason)
    return columns, labels if bag.label is None else OwnLabels([own[bag.label]], BY_VALUES)


def _columns_of_bags(
    found: Contents, source: Any, options: ReadOptions, remarks: Remarks
) -> tuple[Columns, OwnLabels]:
    """Take the columns that a file of ready bags has beside them."""
    columns = Columns(found.bags.ids.tolist(), options, Schema())
    place = FOLDERS if found.labels_from == FOLDERS else ""
    data = KeyedTable.of_bags(found.bag_columns, len(found.bags), source, place)
    columns.add(data, _ignored(data.table, options, by_number=False))
    is_typed_in = found.labels_from != OWN_LABELS and found.y is not None and found.y.ndim == 1
    y = _spelled(found.y, options, remarks) if is_typed_in else found.y
    return columns, OwnLabels([], y=y, origin=found.labels_from)


def _spelled(y: Any, options: ReadOptions, remarks: Remarks) -> Any:
    """Treat the names of class folders like labels typed into a table."""
    return y if y is None else Coded.from_cells(pl.Series(y)).as_labels(options, remarks).texts()


def _ignored(table: Table, options: ReadOptions, by_number: bool) -> set[int]:
    """Find the ignored columns. A role that the user gives now overrules the model."""
    header = table.header
    named = options.given_columns("named_columns", header)
    named |= options.given_columns("keep_columns", header)
    recalled = set(options.recalled_columns("ignore_columns", header)) - named
    return options.given_columns("ignore_columns", header, by_number) | recalled


def _unplaced(columns: Columns) -> list[str | int]:
    """List the ignored columns that no table has."""
    options, headers = columns.options, [owner.table.header for owner in columns.tables]
    return [
        name
        for name in options.ignore_columns
        if name not in (ID_PREFIX, NEAR_COPIES)
        and all(find_column(header, name, by_number=False) is None for header in headers)
    ]


def _check_listed(header: list[str], columns: Columns) -> None:
    """Refuse options that name no column. New data need not have those that training had."""
    options = columns.options
    if options.model is None:
        for name in set(_unplaced(columns)).difference(options.ignored_elsewhere):
            require_column(header, name, "ignore_columns")
        for name in options.keep_columns:
            require_column(header, name, "keep_columns")
    for at in sorted(options.listed_columns("keep_columns", header)):
        columns.schema.remember("keep_columns", stored_names(header)[at])


def _without_ignored(bags: Bags, columns: Columns) -> Bags:
    """Apply `ignore_columns` to features that come as an array, which no other column can join."""
    options, names = columns.options, list(bags.feature_names or [""] * bags.n_features)
    is_fixed = bags.encoder is not None or (bags.is_lazy and bags.sparse is None)
    for wanted in options.keep_columns if options.model is None else ():
        if is_fixed or find_column(names, wanted) is None:
            raise ValueError(
                f"`keep_columns` applies to the columns of a table of instances, and {wanted!r} is "
                "not among this data's features."
            )
    ignored = [
        name
        for name in _unplaced(columns)
        if name not in options.ignored_elsewhere or find_column(names, name) is not None
    ]
    if ignored and is_fixed:
        raise ValueError(
            f"`ignore_columns` names {quoted(ignored)}, but this kind of data has no columns, and "
            "no table of labels has that one."
        )
    dropped = {require_column(names, name, "ignore_columns") for name in ignored}
    dropped.update(() if is_fixed else options.recalled_columns("ignore_columns", names))
    if len(dropped) == bags.n_features:
        raise ValueError("`ignore_columns` leaves no features.")
    for at in sorted(dropped):
        columns.schema.remember("ignore_columns", stored_names(names)[at])
        columns.schema.reassign(names[at] or str(at + 1), "ignored", GIVEN)
    return bags.take_features([at for at in range(bags.n_features) if at not in dropped])
