"""A review's labels or ranking, as CSV for a spreadsheet or as RIS for a reference manager."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bagwise._arrays.types import Columns
from bagwise.review.records import DETAILS
from bagwise.review.search import HIT
from bagwise.review.session import Session
from bagwise.tables.csv_output import write_csv

_RIS_TAGS = {"bag": "ID", "title": "TI", "year": "PY", "journal": "JO", "doi": "DO"}


def export(session: Session, name: str) -> bytes:
    """Return the file of this name: ``labels``, ``hits`` or ``ranking``, as .csv or .ris."""
    what, _, kind = name.partition(".")
    if what not in ("labels", "hits", "ranking") or kind not in ("csv", "ris"):
        raise ValueError(f"There is no export {name!r}.")
    scores = session.scores() if what == "ranking" else {}
    with session.lock:
        positions = session.ranked() if what == "ranking" else session.decided()
        labels = session.labels[positions]
    if what == "hits":
        positions, labels = positions[labels == HIT], labels[labels == HIT]
    columns = session.records.columns
    table: Columns = {"bag": columns["name"][positions]}
    if what == "ranking":
        table["rank"] = 1 + np.arange(len(positions))
        table |= {column: values[positions] for column, values in scores.items()}
    else:
        words = {label: session.word_for(label) for label in set(labels.tolist())}
        table["label"] = np.array([words[label] for label in labels], object)
    table |= {each: columns[each][positions] for each in DETAILS if any(columns[each])}
    return _ris(table, columns["text"][positions].tolist()) if kind == "ris" else _csv(table)


def _csv(table: Columns) -> bytes:
    with TemporaryDirectory() as folder:
        write_csv(table, path := Path(folder, "table.csv"))
        return "\ufeff".encode() + path.read_bytes()  # by that mark, a spreadsheet knows UTF-8


def _ris(table: Columns, texts: list[str]) -> bytes:
    lines = []
    for at, text in enumerate(texts):
        row = {name: str(values[at]) for name, values in table.items()}
        fields = [("TY", "JOUR"), *((tag, row.get(name, "")) for name, tag in _RIS_TAGS.items())]
        fields += [("AU", author) for author in row.get("authors", "").split(";")]
        fields.append(("AB", text.removeprefix(row.get("title", ""))))
        fields += [("N1", f"{name}: {row[name]}") for name in ("label", "rank") if name in row]
        # A line break in a value could start a field or a record of its own.
        lines += [f"{tag}  - {' '.join(value.split())}" for tag, value in fields if value.strip()]
        lines += ["ER  - ", ""]
    return "\r\n".join(lines).encode(errors="replace")
