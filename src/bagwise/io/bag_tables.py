"""Folders of tables: one for each bag, or the three of the MIProblems collection."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._runtime.messages import track
from bagwise.bags import Bags
from bagwise.io.contents import Contents, Rows
from bagwise.io.cytometry import usual_cofactor
from bagwise.io.delimited import open_text
from bagwise.io.folder_layout import Layout
from bagwise.io.table_files import read_table
from bagwise.limits import check_memory
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.numbers import as_number
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, listed_faults, naming, quoted
from bagwise.tables.table import Table, cell_text

_MOST_WARNINGS = 5  # about single files; the rest are notes


def read_bag_tables(layout: Layout, options: ReadOptions, remarks: Remarks) -> Rows:
    """Read one table for each bag as if they were one long table."""
    own = {Path(path).expanduser().resolve() for path in options.labels}
    paths = {id_: path for id_, path in layout.features.items() if path.resolve() not in own}
    check_memory(6 * sum(path.stat().st_size for path in paths.values()), "Reading these tables")
    tables, faults, told = {}, {}, defaultdict(list)
    for id_, path in track(paths.items(), "Reading tables"):
        try:
            tables[id_] = read_table(path, options, own_remarks := Remarks())[0]
            for text in own_remarks.warnings:
                told[text].append(path.name)
        except ValueError as error:
            faults[id_] = str(error)
    for number, (text, concerned) in enumerate(told.items()):
        tell = remarks.warn if number < _MOST_WARNINGS else remarks.note
        tell(f"In {quoted(concerned, 3)}: {text}")
    for reason, is_meant in (
        ("empty", lambda t: not t.n_rows),
        ("not a table of numbers", _lists_files),
    ):
        left_out = [id_ for id_, table in tables.items() if is_meant(table)]
        remarks.warn_about_each(f"Left out, because it is {reason}", left_out)
        tables = {id_: table for id_, table in tables.items() if id_ not in left_out}
    if not tables and not faults:
        raise ValueError("The folder holds no table of features.")
    headers = {id_: tuple(map(t.name, range(len(t.columns)))) for id_, t in tables.items()}
    names = [*max(counts := Counter(headers.values()), key=counts.__getitem__, default=())]
    ignored = options.given_columns("ignore_columns", names)
    for id_, table in tables.items():
        if fault := _fault_of(table, names, ignored):
            faults[id_] = fault
    if faults:
        named = {id_ + paths[id_].suffix: why for id_, why in faults.items()}
        raise ValueError(listed_faults(named, len(paths)))
    sizes = [table.n_rows for table in tables.values()]
    files = Coded(list(tables), np.repeat(np.arange(len(sizes)), sizes))
    rows = Rows(_stacked(tables, names), "one table for each bag", files=files)
    if next(iter(paths.values())).suffix.lower() != ".fcs":
        return rows
    cofactor = usual_cofactor(names)
    return replace(rows, format="one FCS file for each bag", transform="arcsinh", cofactor=cofactor)


def _lists_files(table: Table) -> bool:
    """Whether this is an index of the files, or a table of labels: words and at most one number."""
    is_number = [as_number(cell_text(cells[0])) is not None for cells in table.columns]
    return sum(is_number) <= 1 and not all(is_number)


def _fault_of(table: Table, names: list[str], ignored: set[int]) -> str | None:
    own = list(map(table.name, range(len(table.columns))))
    if odd := sorted(set(own) ^ set(names)):
        return f"Its columns differ from those of most files in {quoted(odd)}."
    if len(set(own)) < len(own):
        return "Several of its columns have one name."
    named = [
        at for at in columns_named(own, column_names.BAG) if not column_names.origin_of(own[at])
    ]
    for at in named[:1]:
        if 1 < table.columns[at].n_unique() < table.n_rows and names.index(own[at]) not in ignored:
            return f"Its column {own[at]!r} names several bags. Give this file alone."
    return None


def _stacked(tables: dict[str, Table], names: list[str]) -> Table:
    """Put the tables one below another."""
    frames = []
    for table in tables.values():
        own = {table.name(at): cells for at, cells in enumerate(table.columns)}
        frames.append(pl.DataFrame({name: own[name] for name in names}))
    whole, first = pl.concat(frames, how="vertical_relaxed"), next(iter(tables.values()))
    unnamed = {first.name(at) for at, name in enumerate(first.names or ()) if not name}
    header = ["" if name in unnamed else name for name in names]
    lines = np.concatenate([table.lines for table in tables.values()])
    return Table(whole.get_columns(), header, lines, first.unit)


def problem_folder(path: Path) -> Path | None:
    """Return the folder in the MIProblems layout that `path` is, or whose data it is."""
    folder = path.parent if path.name == "data.csv" else path
    is_whole = all((folder / name).is_file() for name in ("data.csv", "bagids.csv"))
    return folder if is_whole else None


def read_problem(folder: Path, options: ReadOptions, remarks: Remarks) -> Contents:
    """Read data.csv, which is features x instances, and each instance's bag and label."""

    def read(name: str, dtype: type) -> NDArray[Any]:
        with naming(name):
            check_memory(4 * (folder / name).stat().st_size, "Reading this table")
            with open_text(folder / name, options.encoding) as file:
                return np.loadtxt((line.replace(",", " ") for line in file), dtype, ndmin=2)

    def per_instance(name: str) -> Coded:
        if (cells := read(name, str).ravel()).size != len(instances):
            raise ValueError(
                f"{name} has {cells.size} entries, but data.csv has {len(instances)} columns, one "
                "for each instance."
            )
        return Coded.from_cells(pl.Series(cells))

    instances = np.ascontiguousarray(read("data.csv", float).T)
    grouping, y = Grouping(per_instance("bagids.csv"), lambda row: f"line {row + 1}"), None
    if (folder / "labels.csv").is_file():
        y = grouping.positive_if_any(
            per_instance("labels.csv").as_labels(options, remarks), remarks
        )
    return Contents(Bags.from_matrix(**grouping.gather(instances)), y, "MIProblems folder")
