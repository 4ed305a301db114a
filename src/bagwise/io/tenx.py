"""One sample's counts as 10x Genomics' Cell Ranger writes them: a folder, or an .h5 file."""

import gzip
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from bagwise.io.contents import Matrix
from bagwise.limits import check_memory
from bagwise.tables.remarks import Remarks

MATRIX_FILE = re.compile(r"matrix\.mtx(\.gz)?$")
_GENES = "Gene Expression"


def is_tenx_h5(path: Path) -> bool:
    """Tell Cell Ranger's .h5 file from a slide's."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            return _counts_group(file) is not None
    except OSError:
        return False


def read_tenx(path: Path, remarks: Remarks) -> Matrix:
    """Read an .h5 file, or a matrix.mtx with the lists of genes and barcodes beside it."""
    try:
        counts, genes, kinds, barcodes = (_read_h5 if path.suffix == ".h5" else _read_mtx)(path)
    except (OSError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f"It is not a whole 10x matrix: {error}") from None
    if counts.shape != (len(barcodes), len(genes)):
        raise ValueError(
            f"The 10x matrix has {counts.shape[0]:,} cells and {counts.shape[1]:,} genes, but "
            f"{len(barcodes):,} barcodes and {len(genes):,} genes are listed."
        )
    if _GENES in kinds and (others := sorted(set(kinds) - {_GENES})):
        remarks.warn(f"Left out the counts of {', '.join(others)}; only genes are read.")
        kept = np.flatnonzero(np.array(kinds) == _GENES)
        counts, genes = counts[:, kept], [genes[at] for at in kept]
    origins = {"barcode": np.array(barcodes, dtype=object)}
    return Matrix(counts.astype(np.float32), _made_unique(genes), origins)


def _counts_group(file: Any) -> Any:
    """It is called 'matrix', or before Cell Ranger 3 after the genome."""
    groups = (group for group in file.values() if hasattr(group, "keys"))
    return next((group for group in groups if {"barcodes", "indptr"} <= group.keys()), None)


def _read_h5(path: Path) -> tuple[Any, list[str], list[str], list[str]]:
    import h5py
    from scipy.sparse import csr_array

    with h5py.File(path, "r") as file:
        group = _counts_group(file)
        check_memory(24 * group["data"].size + 100 * group["indptr"].size, "This 10x matrix")

        def texts(name: str) -> list[str]:
            return group[name].asstr()[:].tolist() if name in group else []

        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        counts = csr_array(parts, shape=tuple(group["shape"][:][::-1]))  # stored by cell
        counts.check_format()
        genes = texts("features/name") or texts("gene_names")
        return counts, genes, texts("features/feature_type"), texts("barcodes")


def _read_mtx(path: Path) -> tuple[Any, list[str], list[str], list[str]]:
    from scipy.io import mminfo, mmread
    from scipy.sparse import csr_array

    def rows(*names: str) -> list[list[str]]:
        start = MATRIX_FILE.sub("", path.name)
        files = [path.with_name(f"{start}{n}.tsv{end}") for n in names for end in ("", ".gz")]
        if (found := next(filter(Path.is_file, files), None)) is None:
            raise ValueError(f"A 10x matrix needs the file {files[0].name} beside it.")
        with (gzip.open if found.suffix == ".gz" else open)(found, "rt", encoding="utf-8") as file:
            return [line.rstrip("\n").split("\t") for line in file if line.strip()]

    n_genes, n_cells, n_counts, *_ = mminfo(path)
    check_memory(40 * n_counts + 100 * (n_genes + n_cells), "This 10x matrix")
    genes = rows("features", "genes")  # each has an id, a symbol and a kind
    kinds = [row[2] for row in genes if len(row) > 2]
    barcodes = [row[0] for row in rows("barcodes")]
    return csr_array(mmread(path).T), [row[:2][-1] for row in genes], kinds, barcodes


def _made_unique(names: list[str]) -> list[str]:
    """Number the repeats of a gene's symbol, as scanpy does."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique
