"""Read protein sequences and their domains, and cut sequences into windows."""

import io
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import require_extra
from bagwise.io.table_files import read_table
from bagwise.tables.column_names import name_key
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks
from bagwise.tables.table import cell_text

MIN_RESIDUES = 3
MAX_RESIDUES = 100_000  # the longest known proteins have about 45,000


def read_fasta(path: Path) -> list[tuple[str, str]]:
    """Return each record's id, which is the first word of its header, and its sequence."""
    parser = require_extra("Bio.SeqIO.FastaIO", "encoders").SimpleFastaParser
    try:
        # Descriptions are never used, so their encoding does not matter.
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise ValueError(f"Cannot use {path}: {error.strerror}.") from error
    records = list(parser(io.StringIO(text)))
    if not records or not all(header.strip() for header, _ in records):
        raise ValueError(f"Cannot use {path}: each FASTA record starts with a line such as >ID.")
    return [(header.split()[0], sequence) for header, sequence in records]


def clean_sequence(sequence: str) -> str:
    """Return the residues in upper case, without spaces, alignment gaps or a final stop."""
    residues = re.sub(r"[\s.-]", "", sequence).upper().removesuffix("*")
    if stray := re.search(r"[^A-Z]", residues):
        raise ValueError(f"Residue {stray.start() + 1}, {stray.group()!r}, is not an amino acid.")
    if not MIN_RESIDUES <= len(residues) <= MAX_RESIDUES:
        raise ValueError(
            f"A protein needs {MIN_RESIDUES} to {MAX_RESIDUES:,} residues, not {len(residues):,}."
        )
    if len(residues) >= 60 and not residues.strip("ACGTUN") and len(set(residues)) >= 4:
        raise ValueError("This is DNA or RNA. Translate it to amino acids first.")
    return residues


def window_spans(length: int, window: int) -> NDArray[np.int64]:
    """Return evenly spaced windows that overlap by about half and cover the whole sequence."""
    slack = max(length - window, 0)
    starts = np.linspace(0, slack, -(-2 * slack // window) + 1).round().astype(np.int64)
    return np.column_stack([starts, starts + min(window, length)])


def read_domains(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Read a table of ``id,start,end``, counted from 1 and inclusive as in UniProt and Pfam.

    The spans returned count from 0 and exclude the end.
    """
    try:
        table, _ = read_table(path, ReadOptions(header=True), Remarks(), as_text=True)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    columns = dict(zip(map(name_key, table.names or ()), table.columns, strict=False))
    if not {"id", "start", "end"} <= set(columns):
        raise ValueError(f"{path} needs the columns id, start and end, but has {table.names}.")
    domains = defaultdict(list)
    for row, cells in enumerate(zip(columns["id"], columns["start"], columns["end"], strict=True)):
        protein, start, end = (cell_text(cell).strip() for cell in cells)
        if not (start.isdecimal() and end.isdecimal() and 1 <= int(start) <= int(end)):
            raise ValueError(
                f"The domain in {table.where(row)} of {path} runs from {start!r} to {end!r}. "
                "Residues count from 1, and a domain includes its end."
            )
        domains[protein].append((int(start) - 1, int(end)))
    return dict(domains)
