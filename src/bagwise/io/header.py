"""Find the header among the first rows of a text file or a sheet."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from statistics import median_high

from bagwise.tables import column_names
from bagwise.tables.column_names import name_key
from bagwise.tables.csv_output import unescape
from bagwise.tables.numbers import is_written_number
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted

SAMPLE_ROWS = 100
_MAX_TITLE_ROWS = 30
_SENTENCE = 5  # words

Row = Sequence[str]


def find_header(
    rows: Sequence[Row], options: ReadOptions, remarks: Remarks
) -> tuple[list[str] | None, int]:
    """Return the column names, or None if there is no header, and the position of the first row
    after it. Titles and blank rows above the table are skipped."""
    counts = [_n_filled(row) for row in rows]
    if not any(counts):
        raise ValueError("It is empty.")
    top = None
    if options.header is not False:
        # cBioPortal describes its columns in rows that start with #. NumPy marks its header so.
        plain = [
            0 if n and row[0].startswith("#") else n for n, row in zip(counts, rows, strict=True)
        ]
        if (top := _row_with_known_names(rows, plain, options)) is None:
            top = _row_with_known_names(rows, counts, options)
    has_header = top is not None
    if top is None:
        # A title has fewer cells than the table; a header may lack the name of an index column.
        usual = median_high(count for count in counts if count)
        top = next(at for at, count in enumerate(counts) if count >= max(usual - 1, min(usual, 2)))
        has_header = _reads_as_names(rows[top:]) if options.header is None else options.header
    filled = [at for at, count in enumerate(counts) if count]
    for upper in (filled.index(top), filled.index(top) - 1) if has_header else ():
        if upper >= 0 and (names := _joined_names([rows[at] for at in filled[upper : upper + 3]])):
            remarks.note(
                "The header has two rows, which were joined into one name for each column."
            )
            return names, filled[upper + 1] + 1
    if n_skipped := sum(map(bool, counts[:top])):
        first = next(cell for row in rows for cell in row if cell.strip())
        tell = remarks.note if has_header else remarks.warn
        tell(f"Skipped {counted(n_skipped, 'line')} above the table, starting {first[:40]!r}.")
    if not has_header:
        remarks.note("There is no header; `header` says that there is.")
        return None, top
    return [unescape(name) for name in rows[top]], top + 1


def _joined_names(rows: Sequence[Row]) -> list[str] | None:
    """Read CellProfiler's two rows: the kind of object, which repeats, above the measurement."""
    if len(rows) < 3:
        return None
    kinds, names, below = ([cell.strip() for cell in row] for row in rows)
    if [*map(bool, kinds)] != [*map(bool, names)] or kinds[0].startswith("#"):
        return None
    if any(map(is_written_number, kinds + names)) or not any(map(is_written_number, below)):
        return None
    own = [
        n if not n or name_key(k) == "image" else f"{k}_{n}"
        for k, n in zip(kinds, names, strict=True)
    ]
    has_images = "imagenumber" in map(name_key, names)
    return (
        own if (has_images or (_repeats(kinds) and _repeats(names))) and not _repeats(own) else None
    )


def _repeats(cells: Row) -> bool:
    return len(set(filter(None, cells))) < _n_filled(cells)


def _row_with_known_names(
    rows: Sequence[Row], counts: list[int], options: ReadOptions
) -> int | None:
    """Find the fullest of the first rows in which a cell names the bag or the label."""
    given = {name_key(str(name)) for name in options.role_names}
    texts = {*column_names.TITLE, "abstract", "text"}
    known = {*column_names.BAG, *column_names.LABEL, *texts, *given} - {""}
    for position in sorted(range(len(rows))[:_MAX_TITLE_ROWS], key=lambda at: -counts[at]):
        row = rows[position]
        if not counts[position] or 2 * counts[position] < max(counts[position:]):
            continue
        for cell in filterfalse(is_written_number, row):
            # A word that recurs in other rows, such as the label "case", is a value.
            is_id = column_names.is_person_id(cell) and not cell.isalpha()
            if (is_id or name_key(cell) in known) and not any(
                other[row.index(cell) :][:1] == [cell] for other in rows if other != row
            ):
                return position
    return None


def _reads_as_names(rows: Sequence[Row]) -> bool:
    """Whether the first row has names above numbers or sentences, or pandas' names 0, 1, 2."""
    first, below = rows[0], [row for row in rows[1:] if _n_filled(row)]
    filled = [cell.strip() for cell in first if cell.strip()]
    if len(filled) > 2 and filled == [str(number) for number in range(len(filled))]:
        return True
    sides = {column_names.side_of(re.split(r"[\W_]", cell)[0]) for cell in filled} - {None}
    if len(sides) > 1 and not any(cell in row for row in below for cell in filled):
        return True  # train, val and test side by side
    verdicts = []
    for column, cell in enumerate(first):
        cells = [row[column] for row in below if len(row) > column]
        if cell.strip() and 2 * sum(map(is_written_number, cells)) > len(below):
            verdicts.append(not is_written_number(cell))
        elif cell.strip() and 2 * sum(len(c.split()) >= _SENTENCE for c in cells) > len(below):
            verdicts.append(2 * len(cell) < median_high(map(len, cells)) and len(cell.split()) < 4)
    return 2 * sum(verdicts) > len(verdicts)


def _n_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))
