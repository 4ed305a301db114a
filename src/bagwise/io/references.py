"""Exports of bibliographic databases and reference managers: RIS, PubMed, BibTeX, Web of Science.

Each becomes a table with a row for each record, whatever its format.
"""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bagwise._runtime.messages import require_extra
from bagwise.io.delimited import ascii_head, open_text, read_delimited
from bagwise.io.feature_file import SUFFIXES as ARRAY_SUFFIXES
from bagwise.io.folder_layout import files_under
from bagwise.limits import check_memory
from bagwise.tables.column_names import ABSTRACT, LABEL, columns_named, name_key
from bagwise.tables.options import ReadOptions
from bagwise.tables.records import (
    RECORD_FIELDS,
    RECORD_IDS,
    bare_doi,
    content_id,
    without_placeholder,
)
from bagwise.tables.remarks import Remarks, counted, naming, quoted
from bagwise.tables.table import Table, text_columns

Record = dict[str, str]

FORMAT = "export of references"
SUFFIXES = (".ris", ".nbib", ".medline", ".bib", ".bibtex", ".ciw", ".isi")
_LONGEST_ROW_NUMBER = 5  # digits; a longer number is a database's own

# The tags that hold each field, best first.
_RIS_TAGS = {
    "title": ("TI", "T1", "CT", "BT", "ST"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1", "DA"),
    "journal": ("JF", "T2", "JO", "JA"),
    "keywords": ("KW",),
    "doi": ("DO", "DI", "L3", "M3"),
    "key": ("AN", "ID"),
}
_PUBMED_TAGS = {
    "title": ("TI", "BTI", "TT"),
    "abstract": ("AB", "OAB"),
    "authors": ("FAU", "AU"),
    "year": ("DP",),
    "journal": ("JT", "TA"),
    "keywords": ("OT", "MH"),
    "doi": ("AID", "LID"),
    "pmid": ("PMID",),
}
_WEB_OF_SCIENCE_TAGS = {
    "title": ("TI",),
    "abstract": ("AB",),
    "authors": ("AU",),
    "year": ("PY",),
    "journal": ("SO",),
    "keywords": ("DE", "ID"),
    "doi": ("DI",),
    "pmid": ("PM",),
    "ut": ("UT",),
}
_BIBTEX_TAGS = {
    "title": ("title", "booktitle"),
    "abstract": ("abstract",),
    "authors": ("author",),
    "year": ("year", "date"),
    "journal": ("journal", "journaltitle", "booktitle"),
    "keywords": ("keywords", "author_keywords"),
    "doi": ("doi",),
    "key": ("ID",),
}
_TABLE_NAMES = RECORD_FIELDS | {
    "abstract": ABSTRACT,
    "key": (*RECORD_IDS, "id"),
    "label": LABEL,
}


class _Format(NamedTuple):
    """`start` matches the line that opens a record."""

    name: str
    start: str
    parse: Callable[[str], list[Record]]


def find_exports(path: Path) -> list[Path]:
    """List the exports at or under `path`. Those saved as .txt are known by their first record."""
    if not path.is_dir():
        return [path] if _is_export(path) else []
    files = sorted(files_under(path))
    if any(file.suffix.lower() in ARRAY_SUFFIXES for file in files):
        return []  # a data set may come with the citation of its paper
    exports = [file for file in files if _is_export(file) or _is_table_of_papers(file)]
    return exports if 3 * len(exports) >= len(files) else []


def read_exports(source: Path, files: list[Path], encoding: str, remarks: Remarks) -> Table:
    """Make one table of the records. A paper that is listed twice is kept once."""
    check_memory(10 * sum(file.stat().st_size for file in files), "Reading these references")
    records = []
    for file in files:
        with naming(None if file == source else file.name):
            read = _read_export if _is_export(file) else _read_table
            records += [{"id": _id_of(own)} | own for own in read(file, encoding, remarks)]
    if source.is_dir():
        others = [f.name for f in sorted(files_under(source)) if f not in files]
        remarks.warn_about_each("Left out, because it is no export of references", others)
    papers = _without_repeats(records)
    if n_repeats := len(records) - len(papers):
        remarks.warn(
            f"{n_repeats:,} of the {len(records):,} records repeat another's title and its DOI or "
            "id. Each such paper is kept once."
        )
    names = list(dict.fromkeys(name for paper in papers for name in paper if paper[name]))
    rows = [[paper.get(name, "") for name in names] for paper in papers]
    return Table(text_columns(rows, len(names)), names, np.arange(len(rows)) + 1, "record")


def _is_export(path: Path) -> bool:
    if path.suffix.lower() not in (".txt", ".tsv"):
        return path.suffix.lower() in SUFFIXES
    return _format_of("\n".join(ascii_head(path).splitlines()[:30])) is not None


def _is_table_of_papers(path: Path) -> bool:
    """In a folder, a table with titles and abstracts is one more export, as Scopus's CSV is."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return False
    header = re.split(r"[\t,;]", ascii_head(path).partition("\n")[0])
    return all(columns_named(header, _TABLE_NAMES[field]) for field in ("title", "abstract"))


def _read_table(path: Path, encoding: str, remarks: Remarks) -> list[Record]:
    table = read_delimited(path, ReadOptions(encoding=encoding), Remarks(), as_text=True)
    tags = {
        field: [str(at) for at in columns_named(table.header, names)]
        for field, names in _TABLE_NAMES.items()
    }
    remarks.note(f"{path.name} holds {counted(table.n_rows, 'record')} in a table.")
    rows = zip(*table.columns, strict=True)
    return [_record({str(at): cell for at, cell in enumerate(row)}, tags) for row in rows]


def _format_of(text: str) -> _Format | None:
    found = [(match.start(), each) for each in _FORMATS if (match := re.search(each.start, text))]
    return min(found)[1] if found else None


def _read_export(path: Path, encoding: str, remarks: Remarks) -> list[Record]:
    with open_text(path, encoding) as file:
        # Files that were joined end to end have a byte-order mark at each joint.
        text = re.sub(r"\r\n?", "\n", file.read()).replace("\ufeff", "") + "\n"
    if (export := _format_of(text)) is None:
        raise ValueError("It holds no record in RIS, PubMed, BibTeX or Web of Science format.")
    records = export.parse(text)
    if (n_opened := len(re.findall(export.start, text))) > len(records):
        raise ValueError(
            f"It starts {counted(n_opened, f'{export.name} record')}, but only "
            f"{counted(len(records), 'is', 'are')} whole. "
            "It may have been cut short or edited: export it again."
        )
    remarks.note(f"{path.name} holds {counted(len(records), 'record')} in {export.name} format.")
    return records


def _id_of(record: Record) -> str:
    """Prefer ids that every export of the paper shares. A short number is a row number."""
    key = record.get("key", "")
    is_row_number = key.isdecimal() and len(key) <= _LONGEST_ROW_NUMBER
    own = record.get("ut") or record.get("pmid") or record["doi"] or ("" if is_row_number else key)
    return own or content_id(record["title"], record["abstract"])


def _without_repeats(records: list[Record]) -> list[Record]:
    """Keep the fullest record of each paper, and part the papers that share an id."""
    papers = records
    for field in ("doi", "id"):
        repeats: dict[tuple[str, str], list[Record]] = {}
        for record in papers:
            same = record[field] or record["id"], name_key(record["title"] or record["abstract"])
            repeats.setdefault(same, []).append(record)
        papers = [max(own, key=lambda r: (len(r["abstract"]), r["id"])) for own in repeats.values()]
    ids, counts = np.unique([paper["id"] for paper in papers], return_counts=True)
    shared = set(ids[counts > 1].tolist())
    for paper in papers:
        if paper["id"] in shared:
            paper["id"] += "-" + content_id(paper["title"] or paper["abstract"])
    return papers


def _record(entry: Mapping[str, str | list[str]], tags: Mapping[str, Iterable[str]]) -> Record:
    def values(field: str) -> Iterator[str]:
        for tag in tags[field]:
            lines = [own] if isinstance(own := entry.get(tag, ""), str) else own
            separator = "; " if field in ("authors", "keywords") else " "
            yield " ".join(separator.join(filter(None, lines)).split())

    record = {field: next(filter(None, values(field)), "") for field in tags}
    return record | {
        "abstract": without_placeholder(record["abstract"]),
        "year": "".join(re.findall(r"\d{4}", record["year"])[:1]),
        "doi": next(filter(None, map(bare_doi, values("doi"))), ""),
    }


def _parse_tagged(text: str, parser: str, tags: Mapping[str, Iterable[str]]) -> list[Record]:
    rispy = require_extra("rispy", "references")
    # As lists, since by default only the first of several paragraphs of an abstract is kept.
    wanted = [tag for own in tags.values() for tag in own]
    entries = rispy.loads(
        re.sub(r"\n\s*\n", "\n", text),  # an empty line would cut a field short
        implementation=getattr(rispy, parser),
        mapping={tag: tag for tag in ("TY", "PT", *wanted)},
        list_tags=["TY", "PT", *wanted],
        skip_unknown_tags=True,
    )
    return [_record(entry, tags) for entry in entries]


def _parse_ris(text: str) -> list[Record]:
    # Mail and word processors change the spaces and dash after a tag, which rispy needs.
    text = re.sub(r"(?m)^([A-Z][A-Z\d])[ \t\xa0]{1,3}[-–—](?:[ \t\xa0]|$)", r"\1  - ", text)
    return _parse_tagged(text, "RisParser", _RIS_TAGS)


def _parse_web_of_science(text: str) -> list[Record]:
    return _parse_tagged(text, "WokParser", _WEB_OF_SCIENCE_TAGS)


def _parse_web_of_science_table(text: str) -> list[Record]:
    """Columns that are no tags were added by the user, and stay."""
    lines = [line for line in StringIO(text) if line.strip()]
    # As exported, a quote is part of the text. A spreadsheet quotes cells that hold a tab or break.
    is_regular = all(
        0 <= line.count("\t") - lines[0].count("\t") <= line.endswith("\t\n") for line in lines
    )
    quoting = csv.QUOTE_NONE if is_regular else csv.QUOTE_MINIMAL
    rows = csv.DictReader(lines, delimiter="\t", quoting=quoting, restval="")  # type: ignore[call-overload]
    rows.fieldnames = [name if len(name) > 2 else name.upper() for name in rows.fieldnames]
    added = [name for name in rows.fieldnames if len(name) > 2]
    return [
        _record(row, _WEB_OF_SCIENCE_TAGS) | {name: row[name] for name in added}
        for row in rows
        if row["PT"].upper() != "PT"  # the header of another file
    ]


def _parse_pubmed(text: str) -> list[Record]:
    medline = require_extra("Bio.Medline", "references")
    # The parser ends a record at every empty line, and nowhere else.
    parts = re.split(r"(?m)^(?=PMID- )", text)[1:]
    entries = (medline.read(filter(str.strip, part.split("\n"))) for part in parts)
    return [_record(entry, _PUBMED_TAGS) for entry in entries]


def _parse_bibtex(text: str) -> list[Record]:
    bibtexparser = require_extra("bibtexparser", "references")
    logging.getLogger("bibtexparser").setLevel(logging.ERROR)  # it logs each repeated field
    library, entries = bibtexparser.parse_string(text), []
    for block in library.blocks:
        # Scopus repeats keys and fields, which is an error only to BibTeX itself.
        while getattr(block, "ignore_error_block", None) is not None:
            block = block.ignore_error_block
        if isinstance(block, bibtexparser.model.ParsingFailedBlock):
            raise ValueError(
                f"The entry in line {block.start_line + 1} is not whole, perhaps for lack of a "
                f"closing brace: {quoted([block.raw[:40]])}."
            )
        if isinstance(block, bibtexparser.model.Entry):
            # An entry that was set aside still has the quotes around its values.
            fields = {f.key.lower(): re.sub(r'(?s)^"(.*)"$', r"\1", f.value) for f in block.fields}
            entries.append(fields | {"ID": block.key})
    records = [_record(entry, _BIBTEX_TAGS) for entry in entries]
    return [{field: _without_latex(value) for field, value in own.items()} for own in records]


def _refuse_endnote(text: str) -> list[Record]:
    raise ValueError("It is in EndNote's format, which bagwise does not read. Export it as RIS.")


def _without_latex(text: str) -> str:
    """Databases leave % and & unescaped, so those are taken as written."""
    if "\\" not in text:
        return re.sub("[{}]", "", text)
    latex = require_extra("pylatexenc.latex2text", "references")
    return str(latex.LatexNodes2Text().latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", text)))


_FORMATS = (
    _Format("RIS", r"(?m)^TY[ \t\xa0]{1,3}[-–—]\s", _parse_ris),
    _Format("EndNote", r"(?m)^%0 [A-Z].*\n%[A-Z] ", _refuse_endnote),
    _Format("PubMed", r"(?m)^PMID- ", _parse_pubmed),
    _Format("Web of Science", r"(?m)^PT [A-Z] *$", _parse_web_of_science),
    _Format("Web of Science", r"(?i)\APT\t(?=.*\bTI\t)", _parse_web_of_science_table),
    _Format("BibTeX", r"(?im)^\s*@(?!comment|string|preamble)\w+\s*\{[^,\n]*,", _parse_bibtex),
)
