"""Single cells with a file or folder for each sample: .h5ad files, and 10x Genomics' output."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bagwise._arrays.instances import as_stored_matrix, stack_rows
from bagwise._runtime.messages import track
from bagwise.io import tenx
from bagwise.io.annotated import read_anndata
from bagwise.io.contents import Matrix, Rows
from bagwise.io.folder_layout import files_under
from bagwise.tables.grouping import Coded
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted, naming, quoted
from bagwise.tables.table import Table

# The parts of a path that Cell Ranger adds to the name of a sample.
_BOILERPLATE = re.compile(
    r"(^|(?<=/))(outs|count)/|(filtered|raw)_gene_bc_matrices/[^/]+/"  # then comes the genome
    r"|[._-]?(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?"
    r"|[._-]?matrix\.mtx(\.gz)?$|\.h5(ad)?$"
)
_H5_FILES_TRIED = 3


def find_samples(path: Path) -> dict[str, Path]:
    """Map each sample's id to its file. One .h5ad file alone is a whole cohort, and no sample."""
    files = sorted(files_under(path)) if path.is_dir() else [path]
    found = [file for file in files if file.suffix.lower() == ".h5ad" and path.is_dir()]
    hdf5 = [file for file in files if file.suffix == ".h5"]
    if len(found) < max(len(hdf5), 1):
        found = []
        if any(map(tenx.is_tenx_h5, hdf5[:_H5_FILES_TRIED])):
            found = list(filter(tenx.is_tenx_h5, hdf5))
        found += [file for file in files if tenx.MATRIX_FILE.search(file.name)]
    root = path if path.is_dir() else path.parent
    samples: dict[str, Path] = {}
    # A raw matrix also has the droplets that held no cell.
    for file in sorted(found, key=lambda file: "raw_" in file.relative_to(root).as_posix()):
        parts = _BOILERPLATE.sub("", file.relative_to(root).as_posix()).split("/")
        samples.setdefault("/".join(filter(None, parts)) or root.resolve().name, file)
    return dict(sorted(samples.items()))


def read_samples(samples: dict[str, Path], options: ReadOptions, remarks: Remarks) -> Rows:
    """Put the samples one below another, with the genes that all of them have."""
    parts, matrices = [], []
    for id_, path in track(samples.items(), "Reading samples"):
        with naming(id_ if len(samples) > 1 else None):
            parts.append(part := _read_sample(path, options, remarks))
        assert part.matrix is not None
        matrices.append(part.matrix)
    sizes = [part.table.n_rows for part in parts]
    frames = [
        pl.DataFrame(
            {"": np.arange(size)} | dict(zip(p.table.header, p.table.columns, strict=True))
        )
        for p, size in zip(parts, sizes, strict=True)
    ]
    observations = pl.concat(frames, how="diagonal_relaxed")
    table = Table.from_frame(observations.drop(observations.columns[0]))
    raw = [id_ for id_, part in zip(samples, parts, strict=True) if part.transform]
    others = [id_ for id_ in samples if id_ not in raw]
    if raw and others and options.transform is None:
        raise ValueError(
            f"Sample {quoted(raw, 3)} holds whole counts, but {quoted(others, 3)} does not. "
            "Normalise all alike or, if they are comparable, give `transform`."
        )
    return Rows(
        replace(table, lines=np.concatenate([np.arange(size) for size in sizes])),
        f"one {parts[0].format} for each bag",
        _stacked(matrices, remarks),
        Coded(list(samples), np.repeat(np.arange(len(sizes)), sizes)),
        transform=None if others else parts[0].transform,
    )


def _read_sample(path: Path, options: ReadOptions, remarks: Remarks) -> Rows:
    if path.suffix.lower() == ".h5ad":
        return read_anndata(path, options, remarks)
    matrix = tenx.read_tenx(path, remarks)
    cells = Table([], [], np.arange(matrix.values.shape[0]), "row", is_typed=True)
    return Rows(cells, "10x matrix", matrix, transform="log-normalise")


def _stacked(matrices: list[Matrix], remarks: Remarks) -> Matrix:
    from scipy.sparse import csr_array

    everywhere = set.intersection(*(set(matrix.names) for matrix in matrices))
    names = [name for name in matrices[0].names if name in everywhere]
    if not names:
        raise ValueError("The samples have no gene or other feature in common.")
    if n_partial := len({name for matrix in matrices for name in matrix.names} - everywhere):
        remarks.warn(f"Left out the {counted(n_partial, 'gene')} that some samples lack.")
    is_sparse = any(hasattr(matrix.values, "toarray") for matrix in matrices)
    blocks = []
    for matrix in matrices:
        values = csr_array(matrix.values) if is_sparse else matrix.values
        place = {name: at for at, name in enumerate(matrix.names)}
        blocks.append(values if matrix.names == names else values[:, [place[n] for n in names]])
    origins = {
        key: np.concatenate([matrix.origins[key] for matrix in matrices])
        for key in matrices[0].origins
        if all(key in matrix.origins for matrix in matrices)
    }
    return Matrix(as_stored_matrix(stack_rows(blocks), "The counts"), names, origins)
