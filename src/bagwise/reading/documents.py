"""A table whose rows are documents, such as titles and abstracts."""

import copy
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.io.contents import Rows
from bagwise.reading.bag_column import BagColumn
from bagwise.reading.groups import joined_groups
from bagwise.reading.near_copies import find_near_copies
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column, name_key
from bagwise.tables.columns import Column, Columns, KeyedTable
from bagwise.tables.options import NEAR_COPIES, ReadOptions
from bagwise.tables.records import RECORD_FIELDS, RECORD_IDS, content_id, without_placeholder
from bagwise.tables.remarks import Remarks, counted, quoted
from bagwise.tables.schema import DECLARED, GIVEN, NAMED
from bagwise.tables.table import Table, Texts, cell_text, is_blank

MADE_IDS = "guessed, as no column names the documents"
_TEXT = column_names.TITLE + column_names.BODY
_SAMPLED_ROWS = 200
_MIN_WORDS = 5  # on average, in a column that no name marks as text
_MIN_SHARING = 3  # papers with different titles
_LONG_TEXT = 20  # words, on average
_MOST_SCORES = 8  # beside titles and abstracts; more columns of numbers are their embedding


def find_text(rows: Rows, ignored: set[int], options: ReadOptions) -> list[int]:
    """List the columns of prose if the table holds documents, and none if it holds features."""
    table, fitted = rows.table, getattr(options.model, "encoder_", None)
    encoder = options.encoder or fitted
    if rows.matrix or rows.files or rows.labels:
        return []
    if options.model is not None and getattr(fitted, "kind", None) != "documents":
        return []
    if encoder is None and not columns_named(table.header, _TEXT):
        return []
    taken = ignored | options.given_columns("named_columns", table.header)
    samples = {at: _sample(cells) for at, cells in enumerate(table.columns) if at not in taken}
    numbers = {
        at: cells.str.replace(",", ".").cast(pl.Float64, strict=False)
        for at, cells in samples.items()
    }
    words = [at for at in samples if 2 * numbers[at].null_count() > len(samples[at])]
    kept = sorted(options.listed_columns("keep_columns", table.header))
    named = [at for at in columns_named(table.header, _TEXT) if at in words]
    if encoder is None:
        measured = [
            numbers[at]
            for at in samples.keys() - words
            if len(samples[at]) and not column_names.is_bookkeeping(table.header[at])
        ]
        ids = columns_named(table.header, column_names.BAG)[:1]
        has_bags = any(not table.columns[at].is_unique().all() for at in ids)
        # A year, a count of citations or a search's score makes no table of features.
        has_abstracts = any("abstract" in name_key(table.header[at]) for at in named)
        n_measured = sum(bool((cells % 1 > 0).any()) for cells in measured)
        if (has_bags and measured) or n_measured > (_MOST_SCORES if has_abstracts else 0):
            return []
    if not set(kept) <= set(words):
        return []
    recalled = options.recalled_columns("keep_columns", table.header)
    if recalled and len(recalled) == len(options.recalled["keep_columns"]):
        return list(dict.fromkeys(recalled + kept))  # all that the model's documents were made of
    prose = [at for at in words if _mean_words(samples[at]) >= _MIN_WORDS]
    chosen = list(dict.fromkeys(named + kept)) or prose
    if not chosen and fitted is None and encoder is not None:
        raise ValueError(
            "`encoder` is for photographs, documents or proteins, but no column holds text. "
            "Name one with `keep_columns`."
        )
    return chosen


def with_ids(rows: Rows, texts: list[int], ignored: set[int]) -> tuple[Rows, BagColumn]:
    """Find the column that names the documents, or else add one."""
    if (at := _id_column(rows.table, ignored | set(texts))) is not None:
        return rows, BagColumn(at, NAMED if rows.bag is None else DECLARED)
    return _with_content_ids(rows, texts), BagColumn(len(rows.table.columns), MADE_IDS)


def _id_column(table: Table, taken: set[int]) -> int | None:
    """Prefer a usual name, then a database's own id, then any id that never repeats."""
    free = ["" if at in taken else name for at, name in enumerate(table.header)]
    if find_column(free, "UT") is not None:  # Web of Science keeps keywords under 'ID'
        free = ["" if name == "ID" else name for name in free]
    has_titles = bool(columns_named(table.header, column_names.TITLE))
    for at in columns_named(free, column_names.BAG):
        # Databases give a paper's field under 'Subject', and where it came from under 'File'.
        if not has_titles or name_key(free[at]) not in ("subject", "file") or _is_key(table, at):
            return at
    others = [at for at, n in enumerate(free) if name_key(n).endswith("id") and "uthor" not in n]
    for at in (*columns_named(free, RECORD_IDS), *others):
        if _is_key(table, at):
            return at
    return None


def _is_key(table: Table, at: int) -> bool:
    return table.columns[at].is_unique().all() and not is_blank(table.columns[at]).any()


def _with_content_ids(rows: Rows, texts: list[int]) -> Rows:
    """Add a last column that names each row by its words. Exact copies are numbered."""
    table, ids = rows.table, []
    seen: Counter[str] = Counter()
    for cells in zip(*(table.columns[at] for at in texts[:2]), strict=True):
        seen[id_ := content_id(*(without_placeholder(cell_text(cell)) for cell in cells))] += 1
        ids.append(id_ if seen[id_] == 1 else f"{id_}-{seen[id_]}")
    wider = replace(table, columns=[*table.columns, pl.Series(ids)], names=[*table.header, ""])
    return replace(rows, table=wider)


def assign_text(texts: list[Column], columns: Columns) -> None:
    """Give the columns of prose their role."""
    for column in texts:
        kept = columns.options.listed_columns("keep_columns", column.owner.table.header)
        reason = NAMED if name_key(column.header) in _TEXT else "guessed, as it holds sentences"
        columns.assign([column], "text", GIVEN if column.at in kept else reason)
        if kept:
            columns.remember("keep_columns", column)


def encode_documents(
    data: KeyedTable, columns: Columns, groups: Texts | None, remarks: Remarks
) -> tuple[Bags, dict[str, NDArray[np.object_]]]:
    """Return the bags, and their records. A document's cells of text are its paragraphs."""
    ids = columns.ids
    texts = [column for column, role in columns.roles.items() if role == "text"]
    records = {field: _field(data, field) for field in RECORD_FIELDS}
    written = [_paragraphs(c, records["title"][data.rows.bag_of_row], remarks) for c in texts]
    paragraphs: list[list[str]] = [[] for _ in ids]
    for bag, *cells in zip(data.rows.bag_of_row, *written, strict=True):
        paragraphs[bag] += filter(None, cells)
    joined = ("\n\n".join(dict.fromkeys(own)).replace("\xa0", " ") for own in paragraphs)
    records["text"] = np.array([normalize("NFC", text) for text in joined], object)
    has_text = records["text"] != ""
    if not has_text.any():
        raise ValueError(f"No row has any text in column {quoted(c.name for c in texts)}.")
    empty = ids[~has_text].tolist()
    remarks.warn_about_each(f"Left out {counted(len(empty), 'document')} with no text", empty)
    records = {field: values[has_text] for field, values in records.items()}
    ids, groups = ids[has_text], None if groups is None else groups[has_text]
    groups = with_near_copies(records["text"], ids, groups, columns, remarks)
    bags = _encode(dict(zip(ids.tolist(), records["text"], strict=True)), groups, columns.options)
    remarks.note(f"Instances are {bags.encoder.describe()}.")
    are_titles = {name_key(c.header) in column_names.TITLE for c in texts}
    if columns.options.model is None and len(are_titles) == 1:  # either titles or bodies are absent
        least = _LONG_TEXT if True in are_titles else _MIN_WORDS
        unread = [c.name for c in columns.free(data) if _mean_words(_sample(c.cells)) > least]
        told = f"Only {quoted(c.name for c in texts)} is read. `keep_columns` adds the text of"
        remarks.warn_about_each(told, unread)
    columns.assign(columns.free(data), "unused", "documents are judged by their text alone")
    return bags, records


def _paragraphs(column: Column, titles: NDArray[np.object_], remarks: Remarks) -> list[str]:
    """Return each row's text. A short abstract that several papers share is a placeholder too."""
    cells = [without_placeholder(cell_text(cell)) for cell in column.cells]
    if name_key(column.header) not in column_names.ABSTRACT:
        return cells
    n_papers = Counter(cell for cell, _ in set(zip(cells, titles, strict=True)) if cell)
    usual = np.median([len(cell) for cell, n in n_papers.items() if n == 1] or [0])
    stock = {cell for cell, n in n_papers.items() if n >= _MIN_SHARING and 3 * len(cell) < usual}
    remarks.warn_about_each("Taken as no abstract, since several papers have it", sorted(stock))
    return ["" if cell in stock else cell for cell in cells]


def _field(data: KeyedTable, field: str) -> NDArray[np.object_]:
    """Return each document's title, DOI or the like. Two titles under one id are refused."""
    table, rows = data.table, data.rows
    values, first_rows = np.full(len(rows.ids), "", object), {}
    for at in columns_named(table.header, RECORD_FIELDS[field])[:1]:
        for row, (bag, cell) in enumerate(zip(rows.bag_of_row, table.columns[at], strict=True)):
            if not (text := cell_text(cell).strip()):
                continue
            if not values[bag]:
                values[bag], first_rows[bag] = text, row
            elif field == "title" and name_key(text) != name_key(values[bag]):
                raise ValueError(
                    f"The id {rows.ids[bag]!r} has two titles: {values[bag][:60]!r} in "
                    f"{table.where(first_rows[bag])}, and {text[:60]!r} in {table.where(row)}. "
                    "Give each paper an id of its own, name a better column with `bag_column`, or "
                    "leave this one out with `ignore_columns`, and ids are made from the text."
                )
    return values


def texts_of_files(source: Any, bags: Bags) -> Iterator[str]:
    """Yield the text of each bag that was made from a folder of documents."""
    from bagwise.encoders.documents import read_document
    from bagwise.encoders.files import list_files

    files = list_files(Path(source).expanduser())
    return (read_document(files[id_], bags.encoder.encoding) for id_ in bags.ids)


def with_near_copies(
    texts: Iterable[str], ids: Texts, groups: Texts | None, columns: Columns, remarks: Remarks
) -> Texts | None:
    """Return groups that also hold near copies together. A search tests nothing, and needs none."""
    from bagwise.encoders.text_encoders import is_passages_only

    if NEAR_COPIES in columns.options.ignore_columns or is_passages_only():
        return groups
    firsts = find_near_copies(list(texts))
    if not len(copies := np.flatnonzero(firsts != np.arange(len(ids)))):
        return groups
    remarks.warn(
        f"{len(copies):,} of the {len(ids):,} documents are near copies of others, as "
        f"{str(ids[copies[0]])!r} is of {str(ids[firsts[copies[0]]])!r}. Copies form a group, so "
        "that none is tested after another has trained the model. "
        f"`ignore_columns` {NEAR_COPIES} turns this off."
    )
    columns.schema.describe_source("group", "near copies", "guessed from their words")
    return joined_groups(ids[firsts], groups, ids)


def _encode(documents: dict[str, str], groups: Any, options: ReadOptions) -> Any:
    from bagwise.encoders.sources import choose_encoder

    encoder = options.encoder or getattr(options.model, "encoder_", None)
    if encoder is None or isinstance(encoder, str | os.PathLike):
        encoder = choose_encoder(Path("documents.csv"), None if encoder is None else str(encoder))
    if encoder.kind != "documents":
        raise ValueError("A table can hold only documents, which this `encoder` does not take.")
    if hasattr(encoder, "n_features_out_"):
        return encoder.transform(documents).replace(groups=groups)
    return copy.copy(encoder).fit_transform(documents, groups=groups)


def _sample(cells: pl.Series) -> pl.Series:
    spread = cells.gather_every(max(1, len(cells) // _SAMPLED_ROWS))
    return pl.Series(
        [text for cell in spread if (text := cell_text(cell).strip())], dtype=pl.String
    )


def _mean_words(cells: pl.Series) -> float:
    return float(cells.str.count_matches(r"\S+").sum()) / max(len(cells), 1)
