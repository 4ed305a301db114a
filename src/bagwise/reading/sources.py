"""Pick the reader for a file, folder, data frame or AnnData."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bagwise.io import annotated, arff, bag_files, bag_tables, c45, folder_layout, npz, references
from bagwise.io.cell_samples import find_samples, read_samples
from bagwise.io.contents import Contents, Rows
from bagwise.io.table_files import TABLE_SUFFIXES, lists_documents, read_table, refuse_unread_format
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, naming, quoted

_C45_SUFFIXES = (".data", ".dat", ".names", ".test")
# A .txt file can be a table or a document.
_FEATURE_SUFFIXES = {*TABLE_SUFFIXES, *_C45_SUFFIXES, ".arff", ".npz", ".mat"} - {".txt"}


def holds_features(path: Path) -> bool:
    """Tell, without loading any encoder, that a file or folder needs none chosen for it."""
    is_known = path.is_file() and path.suffix.lower() in _FEATURE_SUFFIXES
    if is_known or not path.exists() or annotated.is_anndata(path):
        return True
    return bool(folder_layout.find_bag_files(path) or find_samples(path))


def existing(path: str | PathLike[str]) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    return found


def own_tables(source: Any) -> list[Path]:
    """List the tables that are part of a folder's layout: torchmil keeps its split in one."""
    if not isinstance(source, str | PathLike) or not (existing(source) / "splits.csv").is_file():
        return []
    folder = existing(source)
    return [folder / "splits.csv"] if [*folder.glob("labels/"), *folder.glob("*/labels/")] else []


def read_source(source: Any, options: ReadOptions, remarks: Remarks) -> Contents | Rows:
    """Pick the reader. Those that import a large library are imported only when needed."""
    source = existing(source) if isinstance(source, str | PathLike) else source
    if annotated.is_anndata(source):
        return annotated.read_anndata(source, options, remarks)
    if not isinstance(source, Path):
        from bagwise.tables.frames import frame_table

        return Rows(frame_table(source), "data frame")
    if exports := references.find_exports(source):
        table = references.read_exports(source, exports, options.encoding, remarks)
        return Rows(table, references.FORMAT, bag=0)
    suffix = source.suffix.lower() if source.is_file() else ""
    encoder = options.encoder or getattr(options.model, "encoder_", None)
    is_document = suffix == ".txt" and encoder is not None and not lists_documents(source)
    if suffix in TABLE_SUFFIXES and not is_document and not bag_tables.problem_folder(source):
        return Rows(*read_table(source, options, remarks))
    if suffix in (".arff", ".dat") and arff.is_arff(source, options):
        return arff.read_arff(source, options, remarks)
    if suffix in _C45_SUFFIXES:
        return c45.read_c45(source, options, remarks)
    found = _read_arrays(source, suffix, encoder, options, remarks)
    if isinstance(found, Contents):
        if idle := [name for name in ("header", "decimal") if getattr(options, name) is not None]:
            raise ValueError(f"`{idle[0]}` does not apply: this data is no table.")
        if options.bag_column and not options.labels and suffix != ".mat":
            remarks.warn(
                f"This data has no column {quoted([options.bag_column])}, so none was used."
            )
    return found


def _read_arrays(
    path: Path, suffix: str, encoder: Any, options: ReadOptions, remarks: Remarks
) -> Contents | Rows:
    """Read folders, and the files whose features come as arrays, not as columns among others."""
    if suffix == ".npz":
        arrays = npz.load_npz(path)
        return npz.npz_contents(arrays, _stored_encoder(arrays), options, remarks)
    if suffix == ".mat":
        from bagwise.io.matlab import read_matlab

        return read_matlab(path, options, remarks)
    if folder := bag_tables.problem_folder(path):
        return bag_tables.read_problem(folder, options, remarks)
    if samples := find_samples(path):
        return read_samples(samples, options, remarks)
    files = folder_layout.find_bag_files(path)
    if not files or options.encoder is not None:
        from bagwise.encoders.sources import holds_raw_data, read_raw_data

        if holds_raw_data(path):
            return read_raw_data(path, encoder=encoder, encoding=options.encoding)
    if files:
        layout = folder_layout.lay_out(path, files, remarks)
        if files[0].suffix.lower() in folder_layout.TABLE_SUFFIXES:
            return bag_tables.read_bag_tables(layout, options, remarks)
        return bag_files.read_bag_files(path, layout, options, remarks)
    for file in sorted(folder_layout.files_under(path))[:100] if path.is_dir() else [path]:
        with naming(file.name if path.is_dir() else None):
            refuse_unread_format(file)
    if path.is_dir():
        raise ValueError(
            "The folder holds nothing that bagwise reads: .h5, .npy, .pt, .csv, .fcs or .h5ad "
            "files, 10x matrices, photographs, documents, references or FASTA files."
        )
    raise ValueError(
        "This kind of file is not known. bagwise reads tables (.csv, .tsv, .xlsx, .parquet, "
        ".jsonl), references (.ris, .nbib, .bib, .ciw), .npz, .h5ad, .fcs, .arff, .data and .mat "
        "files, folders with a file for each bag, photographs, documents and FASTA."
    )


def _stored_encoder(arrays: dict[str, NDArray[Any]]) -> Any:
    if not (own := {name: array for name, array in arrays.items() if name.startswith("encoder")}):
        return None
    from bagwise.encoders.base import encoder_from_arrays

    return encoder_from_arrays(own)
