"""Weka's ARFF, relational (a row per bag) or flat (a row per instance), and KEEL's dialect."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from bagwise.io.contents import Rows
from bagwise.io.declared import (
    PADDING,
    QUOTED,
    Attribute,
    declared_rows,
    read_values,
    split_values,
    unquote,
)
from bagwise.io.delimited import open_text
from bagwise.limits import check_memory
from bagwise.tables import column_names
from bagwise.tables.column_names import columns_named, find_column, require_column
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted

_DECLARATION = re.compile(r"""('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.DOTALL)
_STRAY_TYPE = re.compile(r"(?i)\s+(real|integer|numeric)\b.*")
_FRACTION = r"-?\d*\.0*[1-9]\d*"
_BYTES_PER_CHARACTER = 20  # each value is a Python string on its way to the table
_YES, _NO = ("1", "true", "yes"), ("0", "-1", "false", "no", "")

Lines = Iterator[tuple[int, str]]


@dataclass
class _Header:
    attributes: list[Attribute] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def is_arff(path: Path, options: ReadOptions) -> bool:
    """Tell KEEL's .dat files from other files of that name."""
    with open_text(path, options.encoding) as file:
        first = next((line for line in map(str.strip, file) if line and line[0] != "%"), "")
    return path.suffix.lower() == ".arff" or first.startswith("@")


def read_arff(path: Path, options: ReadOptions, remarks: Remarks) -> Rows:
    """Read an ARFF or KEEL file. The first attribute is the bag, and the last its label."""
    header, rows, numbers = _parse(path, options)
    attributes = own = header.attributes
    format_name = "KEEL" if header.outputs else "flat ARFF"
    if is_relational := any(attribute.members for attribute in attributes):
        format_name = "relational ARFF"
        attributes, rows, numbers, n_own = _flatten(attributes, rows, numbers, remarks)
        own = attributes[:n_own]
    names = [attribute.name for attribute in attributes]
    bag = _bag_attribute(own, rows, options)
    labels = _listed(header.outputs, names, "@outputs")
    labels = labels or _label_attributes(own, rows, bag, is_relational, options)
    inputs = _listed(header.inputs, names, "@inputs")
    unused = set(range(len(names))).difference(inputs) if inputs else set()
    return declared_rows(
        attributes, rows, numbers, format_name, (bag, labels, unused), options, remarks
    )


def _parse(path: Path, options: ReadOptions) -> tuple[_Header, list[list[str]], list[int]]:
    """Return the header, the values of each row, and each row's line number."""
    check_memory(_BYTES_PER_CHARACTER * path.stat().st_size, "Reading this file")
    rows: list[list[str]] = []
    numbers = []
    with open_text(path, options.encoding) as file:
        lines = ((number, _without_comment(line)) for number, line in enumerate(file, 1))
        lines = ((number, line) for number, line in lines if line.strip(PADDING))
        header = _read_header(lines)
        has_bags = any(attribute.members for attribute in header.attributes)
        # In Weka any percent sign starts a comment, but other writers put it in their values.
        declares_percent = any("%" in v for each in header.attributes for v in each.values or ())
        for number, line in lines:
            _check_room(len(rows), len(header.attributes))
            text = _whole_row(line, lines) if has_bags else line
            text = text if declares_percent else _without_comment(text, "%")
            rows.append(_read_row(text, header.attributes, f"Line {number}"))
            numbers.append(number)
    if not rows:
        raise ValueError("There are no rows after @data.")
    return header, rows, numbers


def _without_comment(line: str, start: str = r"(?<!\S)%") -> str:
    """Cut at a percent sign outside quotes: by default, one that starts a word."""
    if "%" in line:
        line = re.sub(rf"({QUOTED})|{start}.*", lambda match: match[1] or "", line)
    return line.strip()


def _check_room(n_rows: int, width: int) -> None:
    """Sparse rows are short in the file and long in memory, so check again as they pile up."""
    if n_rows % 256 == 0:
        check_memory(24 * (n_rows + 256) * width, f"A table of {width:,} attributes")


def _read_header(lines: Lines) -> _Header:
    header = _Header()
    scope = header.attributes
    for number, line in lines:
        keyword, rest = [*line.split(None, 1), ""][:2]
        keyword = keyword.lower()
        if keyword == "@data" and header.attributes:
            return header
        if keyword == "@attribute" and (match := _DECLARATION.match(rest)):
            name, kind = unquote(match[1]), match[2]
            while kind.startswith("{") and "}" not in kind:
                kind += next(lines, (0, "}"))[1]
            choices = None
            if kind.startswith("{"):  # some writers close the list with a comma
                choices = [*filter(None, split_values(kind[1 : kind.rindex("}")]))]
            scope.append(Attribute(name, choices))
            if kind.lower().startswith("relational"):
                scope = scope[-1].members
        elif keyword == "@end":
            scope = header.attributes
        elif keyword in ("@input", "@inputs"):
            header.inputs = split_values(rest)
        elif keyword in ("@output", "@outputs"):
            header.outputs = split_values(rest)
        elif keyword != "@relation":
            raise ValueError(f"Line {number} is not part of an ARFF header: {line[:40]!r}.")
    raise ValueError("It has no @data line, so it is empty, cut short, or no ARFF file.")


def _whole_row(line: str, lines: Lines) -> str:
    """Join the lines of a bag that is written with real line breaks inside its quotes."""
    parts = [line]
    if unclosed := re.search(r"""(?:^|,)\s*(["'])""", re.sub(QUOTED, "", line)):
        for _, following in lines:
            parts.append(following)
            if unclosed[1] in following:
                break
    return "\n".join(parts)


def _read_row(text: str, attributes: list[Attribute], where: str) -> list[str]:
    text = text.strip()
    if text.endswith("}") and not text.startswith("{"):
        text = re.sub(r",\s*\{[\d.]+\}$", "", text)  # Weka's weight of the row
    if not text.startswith("{"):
        return read_values(text, attributes, where)
    # A sparse row lists "index value" pairs; the rest are 0, or a nominal's first value.
    values = [(attribute.values or ["0"])[0] for attribute in attributes]
    for index, value in re.findall(r"""(\d+)\s+('[^']*'|"[^"]*"|[^,}\s]+)""", text):
        if int(index) >= len(values):
            raise ValueError(
                f"{where} has index {index}, but {len(values)} attributes are declared."
            )
        values[int(index)] = "" if value == "?" else unquote(value)
    return values


def _flatten(
    attributes: list[Attribute],
    rows: list[list[str]],
    numbers: list[int],
    remarks: Remarks,
) -> tuple[list[Attribute], list[list[str]], list[int], int]:
    """Make a row of each instance: the bag's own attributes, then the instance's."""
    relational = [at for at, attribute in enumerate(attributes) if attribute.members]
    if len(relational) > 1:
        raise ValueError("It has several relational attributes, but a row can hold only one bag.")
    at = relational[0]
    members, outer = attributes[at].members, attributes[:at] + attributes[at + 1 :]
    own = [row[:at] + row[at + 1 :] for row in rows]
    if at == 0 or len({values[0] for values in own}) < len(own):
        remarks.warn("Bags have no ids of their own, so they are numbered from 1.")
        outer = [Attribute("bag"), *outer]
        own = [[str(position + 1), *values] for position, values in enumerate(own)]
    flat_rows: list[list[str]] = []
    flat_numbers = []
    for number, row, values in zip(numbers, rows, own, strict=True):
        instances = [text for text in row[at].split("\n") if text.strip()]
        if not instances:
            raise ValueError(f"Bag {values[0]!r} in line {number} is empty.")
        for text in instances:
            _check_room(len(flat_rows), len(members))
            where = f"An instance of bag {values[0]!r} in line {number}"
            flat_rows.append(values + _read_row(text, members, where))
        flat_numbers += [number] * len(instances)
    return outer + members, flat_rows, flat_numbers, len(outer)


def _listed(listed: list[str], names: list[str], keyword: str) -> list[int]:
    """Find the attributes of a KEEL list, which may close with a comma or repeat a type."""
    listed = [name if name in names else _STRAY_TYPE.sub("", name) for name in listed]
    found = {name: find_column(names, name) for name in listed if name}
    if unknown := [name for name, at in found.items() if at is None]:
        raise ValueError(f"{keyword} lists {quoted(unknown)}, but no attribute has that name.")
    return [at for at in found.values() if at is not None]


def _bag_attribute(attributes: list[Attribute], rows: list[list[str]], options: ReadOptions) -> int:
    names = [attribute.name for attribute in attributes]
    if options.bag_column is not None:
        return require_column(names, options.bag_column, "bag_column")
    named = options.recalled_columns("bag_column", names) or columns_named(names, column_names.BAG)
    if named and column_names.name_key(names[named[0]]) != "id":
        return named[0]
    if attributes[0].values is None and any(re.fullmatch(_FRACTION, row[0]) for row in rows):
        raise ValueError(
            f"The first attribute, {names[0]!r}, holds measurements, not bag ids. Say which one "
            f"holds the bag with `bag_column`."
        )
    return 0


def _label_attributes(
    attributes: list[Attribute],
    rows: list[list[str]],
    bag: int,
    are_of_bags: bool,
    options: ReadOptions,
) -> list[int]:
    """Return the class; or else the yes-or-no attributes at the end; or else the last one.

    Among the attributes of instances, only a nominal one can be a label without being named so.
    """
    if named := columns_named([attribute.name for attribute in attributes], column_names.LABEL):
        return named[:1]

    def could_be_label(at: int) -> bool:
        is_kept = attributes[at].name in options.keep_columns
        return at != bag and not is_kept and (are_of_bags or attributes[at].values is not None)

    def is_one_of_several(at: int) -> bool:
        """A yes-or-no attribute that varies within a bag is a feature."""
        n_answers = len({(row[bag], row[at]) for row in rows})
        return all(row[at].lower() in _YES + _NO for row in rows) and n_answers == n_bags

    n_bags = len({row[bag] for row in rows})
    trailing = list(takewhile(could_be_label, reversed(range(len(attributes)))))
    return sorted(takewhile(is_one_of_several, trailing)) or trailing[:1]
