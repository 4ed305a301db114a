"""The UCI and C4.5 layout: rows in NAME.data, described by NAME.names."""

import re
from dataclasses import replace
from pathlib import Path

from bagwise.io.contents import Rows
from bagwise.io.declared import PADDING, Attribute, declared_rows, read_values, split_values
from bagwise.io.delimited import open_text, read_delimited
from bagwise.limits import check_memory
from bagwise.tables.column_names import require_column
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks

_NOT_NOMINAL = ("continuous", "ignore", "label", "discrete", "date", "time")
_CLOSING_PERIOD = re.compile(r"""\.(?=["']?[,\s]*$)""")


def read_c45(path: Path, options: ReadOptions, remarks: Remarks) -> Rows:
    """Read the pair of files, given either. The first attribute is the bag.

    Without a usable .names file, the rows are read as any other table.
    """
    if path.suffix.lower() == ".names" and not (path := _beside(path, ".data")).is_file():
        raise ValueError(f"It only describes the data, and {path.name} is not beside it.")
    names_path = _beside(path, ".names")
    attributes, label, unused = _read_names(names_path, options)
    if not attributes:
        remarks.note(f"There is no {names_path.name} that declares the columns.")
        return Rows(read_delimited(path, options, remarks), "text table")
    remarks.note(f"Columns are declared in {names_path.name}.")
    check_memory(20 * path.stat().st_size, "Reading this file")
    rows, lines = [], []
    with open_text(path, options.encoding) as file:
        for number, line in enumerate(file, 1):
            if (text := line.partition("|")[0].strip()).strip(PADDING):
                text = _CLOSING_PERIOD.sub("", text)
                rows.append(read_values(text, attributes, f"Line {number}"))
                lines.append(number)
    names = [attribute.name for attribute in attributes]
    wanted = options.bag_column or next(iter(options.recalled.get("bag_column", ())), 1)
    bag = require_column(names, wanted, "bag_column")
    roles = bag, [label], unused
    found = declared_rows(attributes, rows, lines, "C4.5", roles, options, remarks)
    return replace(found, may_label_instances=True)


def _beside(path: Path, suffix: str) -> Path:
    capitals = path.with_suffix(suffix.upper())
    return capitals if capitals.is_file() else path.with_suffix(suffix)


def _read_names(path: Path, options: ReadOptions) -> tuple[list[Attribute], int, set[int]]:
    """Return the attributes, the place of the class, and those of any that are not to be used.

    There are no attributes if the file is missing, or is prose, as many at UCI are.
    """
    if not path.is_file():
        return [], 0, set()
    with open_text(path, options.encoding) as file:
        text = "\n".join(line.partition("|")[0].strip() for line in file)
    # An entry ends at a period before a space, or else where the next "name:" starts a line.
    entries = [entry.strip() for entry in re.split(r"\.(?:\s|$)|\n(?=[^\n:,]+:)", text)]
    classes, *declarations = [entry for entry in entries if entry] or [""]
    attributes, unused = [], set()
    for declaration in declarations:
        name, _, kind = map(str.strip, declaration.partition(":"))
        if not kind:
            return [], 0, set()
        is_nominal = kind.split()[0].lower() not in _NOT_NOMINAL
        attributes.append(Attribute(name, split_values(kind) if is_nominal else None))
        if kind.lower() in ("ignore", "label") and len(attributes) > 1:
            unused.add(len(attributes) - 1)
    names = [attribute.name for attribute in attributes]
    if names and classes not in names:  # C5.0 declares the class like the others, in any place
        attributes.append(Attribute("class", split_values(classes)))
    return attributes, [*names, classes].index(classes), unused
