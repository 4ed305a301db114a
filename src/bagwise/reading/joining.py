"""Find the key of a table of labels: the column by which its rows reach the bags."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from bagwise.reading.matching import BagFinder, matcher
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column, is_person_id, name_key
from bagwise.tables.columns import Column
from bagwise.tables.grouping import Coded
from bagwise.tables.numbers import as_number, has_fractions
from bagwise.tables.remarks import quoted
from bagwise.tables.table import Table

_BAG_WORD = re.compile(r"bag|slide|wsi|image|scan|file|path|sample|molecule|doc")
_SAMPLED_CELLS = 200
_MIN_DISTINCT_SHARE = 0.9
# Kinds of key, from the one that fits most easily by accident to the one that hardly can.
_INDEX, _NUMBERS, _PATIENTS, _NAMED_NUMBERS, _WORDS, _NAMED_WORDS = range(6)


@dataclass(frozen=True)
class Join:
    """One way for a table's rows to reach the bags.

    Attributes
    ----------
    column : int
    cells : Coded
        That column, with each cell that names a bag spelled as the bag's id.
    keys : list of str
        For each bag, the cell of the rows that describe it, or "".
    via : {"id", "column", "start"}
        The cells are the bags' ids, their values in the column `through`, or the starts of ids.
    """

    column: int
    cells: Coded
    keys: list[str]
    via: Literal["id", "column", "start"]
    through: str = ""
    respelled: dict[str, str] = field(default_factory=dict)

    @cached_property
    def n_keys(self) -> int:
        """The number of different keys that reach a bag."""
        return len(set(self.keys) - {""})

    def rows(self) -> dict[str, set[int]]:
        """Map each key to the rows that have it."""
        found = defaultdict(set)
        for row, code in enumerate(self.cells.codes.tolist()):
            found[self.cells.values[code]].add(row)
        return found


def find_join(
    table: Table, finder: BagFinder, known: list[Column], bag_column: str | int | None
) -> Join | None:
    """Try every column, and take the likeliest key. Two that fit as well and disagree are refused.

    `known` holds the columns that the bags have so far.
    """
    usable = [
        at
        for at, name in enumerate(table.header)
        if not (table.is_padding(at) or column_names.is_answer(name))
        and not table.columns[at].dtype.is_nested()
    ]
    cells = {at: Coded.from_cells(table.columns[at]) for at in usable}
    given = find_column(table.header, bag_column)

    def joins_of(columns: list[int]) -> list[Join]:
        return [j for at in columns for j in _joins(table, at, cells[at], finder, known, given)]

    def is_likely(at: int) -> bool:
        name, values = table.header[at], cells[at].values
        spread = values[:: max(1, len(values) // _SAMPLED_CELLS)]
        return _is_named_like_ids(name) or any(map(finder.candidates, spread))

    # Loose spellings and the starts of ids are slow to seek, and most tables need neither.
    joins = joins_of(likely := list(filter(is_likely, usable)))
    if all(_credit(table, join) < _NAMED_NUMBERS for join in joins):
        joins += joins_of([at for at in usable if at not in likely])
    if asked := [join for join in joins if join.column == given and join.via == "id"]:
        return asked[0]
    if not joins:
        return None
    most = max(join.n_keys for join in joins)
    credits = {(join.column, join.via): _credit(table, join) for join in joins}
    joins = [j for j in joins if 2 * j.n_keys >= most or credits[j.column, j.via] > _NUMBERS]
    credit = max(credits[join.column, join.via] for join in joins)
    # Of keys that agree, the finest tells most.
    best = max((j for j in joins if credits[j.column, j.via] == credit), key=lambda j: j.n_keys)
    for rival in joins:
        is_named_too = credit == _NAMED_NUMBERS and _names_bags(table.header[rival.column])
        if credits[rival.column, rival.via] < credit and not is_named_too:
            continue
        if rival is not best and 2 * rival.n_keys >= best.n_keys and _contradict(best, rival):
            first, second = map(table.name, sorted([best.column, rival.column]))
            raise ValueError(
                f"Columns {first!r} and {second!r} both fit the bags' ids, but give them different "
                f"rows. Choose: `bag_column` {first!r}, or `bag_column` {second!r}."
            )
    if credit <= _NAMED_NUMBERS and best.via == "id":
        others = {at: cells[at] for at in usable if all(join.column != at for join in joins)}
        _refuse_hidden_key(table, best, others)
    return best


def _refuse_hidden_key(table: Table, numbered: Join, others: dict[int, Coded]) -> None:
    """A running number fits numbered bags by accident, while ``slide_7`` or ``007`` means bag 7."""
    keys = set(numbered.keys) - {""}
    for at, cells in others.items():
        stems = pl.Series(cells.texts()).str.replace(r"\.\p{L}\w*$", "")
        numbers = stems.str.extract(r"0*(\d+)\D*$").fill_null("").to_numpy().astype(str)
        fits = len(keys.intersection(numbers.tolist())) >= _MIN_DISTINCT_SHARE * len(keys) > 2
        if fits and len(differing := np.flatnonzero(numbers != numbered.cells.texts())):
            key, other, row = table.name(numbered.column), table.name(at), int(differing[0])
            raise ValueError(
                f"Column {key!r} fits the bags' ids, but so do the numbers in column {other!r}, "
                f"such as {str(cells.texts()[row])!r} in {table.where(row)}, and the two differ. "
                f"Write the bags' own ids in {other!r}, or choose `bag_column` {key!r}."
            )


def no_join_error(table: Table, finder: BagFinder) -> ValueError:
    """Say why no column reaches the bags."""
    likely = columns_named(table.header, column_names.BAG)
    likely += [at for at, name in enumerate(table.header) if not column_names.is_index(name)]
    at = next(iter(likely), 0)
    ids = [value for value in Coded.from_cells(table.columns[at]).values if value]
    if twice := [id_ for id_ in ids if finder.candidates(id_)[1:]]:
        return ValueError(
            f"Each id matches two files or more: {twice[0]!r} could be "
            f"{quoted(finder.candidates(twice[0]), 3)}. Give one of those folders as the data, or "
            "write the folder before each id."
        )
    return ValueError(
        f"No id in column {table.name(at)!r} ({quoted(ids, 3)}) is that of a bag "
        f"({quoted(finder.ids, 3)}), or the start of one, and no other column fits either. Write "
        "the bags' own ids, leading zeros included."
    )


def _joins(
    table: Table, at: int, cells: Coded, finder: BagFinder, known: list[Column], given: int | None
) -> Iterator[Join]:
    name, values = table.header[at], [value for value in cells.values if value]
    for column in known:
        if _is_shared_key(name, at, values, table.n_rows, column) and column.values is not None:
            keys = list(map(matcher(values), column.values.tolist()))
            if any(keys) and not np.array_equal(column.values, finder.ids):
                yield Join(at, cells, keys, "column", column.name)
                if at != given:
                    return  # numbered patients are not numbered bags
    is_named = at == given or _is_named_like_ids(name)
    is_distinct = len(values) >= _MIN_DISTINCT_SHARE * cells.is_filled.sum()
    are_words = None in map(as_number, values)
    if not (is_named or is_distinct or are_words or at == 0):
        return
    matched = finder.by_id(values)
    found = set(matched.values())
    names_twins = not found and any(map(finder.candidates, values))
    if (not found and not names_twins) or _may_name_people(name):
        may_start = is_named or (at == 0 and not has_fractions(values))
        starts = finder.by_start(values) if may_start or (are_words and is_distinct) else []
        if sum(map(bool, starts)) > len(found):
            yield Join(at, cells, starts, "start")
            return
    if found:
        spelled = cells.renamed([matched.get(value, value) for value in cells.values])
        keys = [id_ if id_ in found else "" for id_ in finder.ids]
        respelled = {cell: id_ for cell, id_ in matched.items() if not finder.candidates(cell)}
        yield Join(at, spelled, keys, "id", respelled=respelled)


def _is_shared_key(name: str, at: int, values: list[str], n_rows: int, known: Column) -> bool:
    """Tell a key that the bags have too from ages or dates, of which some agree by chance."""
    if is_person_id(name) and is_person_id(known.header):
        return True
    if not name_key(name) or name_key(name) != name_key(known.header) or known.values is None:
        return False
    if (at == 0 or column_names.is_bookkeeping(name)) and not column_names.is_index(name):
        return name_key(name) not in (*column_names.SPLIT, "group", "id")
    own = set(known.values.tolist()) - {""}
    n_shared = sum(map(bool, map(matcher(values), own)))
    is_key = len(values) == n_rows and None in map(as_number, values)
    return is_key and 2 * n_shared > min(len(own), len(values))


def _credit(table: Table, join: Join) -> int:
    """Rank how unlikely a join is to fit by accident, as numbers do with numbered files."""
    name = table.header[join.column]
    if join.via != "id":
        is_named = join.via == "column" or _names_bags(name) or _may_name_people(name)
        return _PATIENTS if is_named else _NUMBERS
    written = (
        table.columns[join.column].cast(pl.String).str.strip_chars().unique(maintain_order=True)
    )
    numbers = written.filter(written != "").cast(pl.Float64, strict=False)
    if numbers.has_nulls() and (_names_bags(name) or 2 * join.n_keys >= len(numbers)):
        return _NAMED_WORDS if _names_bags(name) else _WORDS
    is_running = len(numbers) > 2 and (np.diff(numbers.to_numpy()) == 1).all()
    if _names_bags(name) and not is_running:
        return _NAMED_NUMBERS
    return _INDEX if column_names.is_index(name) and table.names else _NUMBERS


def _names_bags(name: str) -> bool:
    return _is_named_like_ids(name) and name_key(name) != "id" and not _may_name_people(name)


def _contradict(one: Join, other: Join) -> bool:
    rows, other_rows = one.rows(), other.rows()
    pairs = set(zip(one.keys, other.keys, strict=True))
    return any(a and b and rows[a].isdisjoint(other_rows[b]) for a, b in pairs)


def _is_named_like_ids(name: str) -> bool:
    key = name_key(name)
    return key in column_names.BAG or bool(_BAG_WORD.search(key)) or _may_name_people(name)


def _may_name_people(name: str) -> bool:
    """The GDC calls its patients' barcodes ``cases.submitter_id``."""
    return is_person_id(name) or name_key(name).endswith(("submitterid", "barcode"))
