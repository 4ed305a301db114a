"""Read bags from any supported file or folder, and write them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from bagwise.bags import Bags, as_bags
from bagwise.io import arff, bag_files, c45, npz
from bagwise.io.column_names import require_column
from bagwise.io.contents import Contents, Remarks, quoted
from bagwise.io.grouping import Coded
from bagwise.io.label_table import attach_labels, options_for_data, read_label_table
from bagwise.io.leaks import drop_label_leaks, without_features
from bagwise.io.long_table import read_long_table
from bagwise.io.merging import merge_groups
from bagwise.io.multilabel import settle_listed_labels
from bagwise.io.options import ReadOptions, option
from bagwise.io.table_files import TABLE_SUFFIXES, read_table
from bagwise.io.table_output import write_long_table
from bagwise.labels import as_labels
from bagwise.messages import warn

_C45_SUFFIXES = (".data", ".dat", ".names", ".test")
# A .txt file can be a table or a document.
_FEATURE_SUFFIXES = {*TABLE_SUFFIXES, *_C45_SUFFIXES, ".arff", ".npz", ".mat", ".h5ad"} - {".txt"}
_WRITABLE = (".npz", ".csv", ".tsv", ".parquet")


def read_bags(
    source: Any,
    *,
    labels: str | PathLike[str] | None = None,
    bag_column: str | int | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    ignore_columns: Sequence[str | int] = (),
    keep_columns: Sequence[str | int] = (),
    encoding: str = "utf-8",
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    exact_labels: bool = False,
    single_label: bool = False,
    merge_groups: bool = False,
    features_key: str | None = None,
    transpose: bool | None = None,
    encoder: Any = None,
    model: Any = None,
) -> tuple[Bags, NDArray[Any] | None]:
    """Read bags and their labels. Whatever is left out or reinterpreted is told in a warning.

    Parameters
    ----------
    source : path, or a pandas or polars data frame
        A long table (CSV, TSV, Parquet, xlsx), a .npz, .h5ad, ARFF, KEEL, C4.5 or MATLAB file, a
        folder with one .h5, .npy or .pt file per bag, or photographs, documents or FASTA.
    labels : path, optional
        A table of bag ids and labels, and perhaps groups. It replaces the source's own labels.
    bag_column, label_column, group_column : str or int, optional
        A column's name, or its number from 1. By default they are found by name. In a multi-label
        file, `label_column` takes that one label against the rest.
    ignore_columns, keep_columns : sequence of str or int
        Columns that are not features, and columns that are features whatever they look like.
    encoding : str
        Of every text file.
    decimal : {".", ","}, optional
        The decimal mark. Needed only when numbers have thousands separators.
    header : bool, optional
        Whether a table has a header, if that is found wrongly.
    sheet : str, optional
        The sheet of a workbook.
    exact_labels : bool
        Keep labels apart that differ only in case or spaces, and take ``NA`` as a class.
    single_label : bool
        Of a multi-label file, keep the bags that have exactly one label.
    merge_groups : bool
        Make one bag of each group, such as the slides of a case.
    features_key : str, optional
        Where the features are: an HDF5 dataset, a key in a .pt file or of ``obsm``, or a MATLAB
        variable.
    transpose : bool, optional
        Whether MATLAB bags hold their instances in columns, if the sizes do not show it.
    encoder : str or encoder, optional
        For photographs, documents and proteins: see `bagwise.encoders`.
    model : fitted estimator, optional
        Read the features that this model was fitted on, with its encoder and class spellings.

    Returns
    -------
    bags : Bags
    y : ndarray of shape (n_bags,), or None if there are no labels
        Text, with "" for a missing label. Data frames, Parquet and .npz keep their own type.
    """
    contents = read_contents(**locals())
    announce(contents, needs_labels=model is None)
    return contents.bags, contents.y


def read_contents(source: Any, **keywords: Any) -> Contents:
    """Like `read_bags`, but return the assumptions and warnings with the bags, and issue none."""
    options, remarks = ReadOptions(**keywords), Remarks()
    label_table = None
    if options.labels is not None:
        if not isinstance(options.labels, str | PathLike):
            raise ValueError("labels= takes the path of a table of bag ids and labels.")
        with _naming(options.labels):
            label_table = read_label_table(_existing(options.labels), options, remarks)
    with _naming(source):
        own_options = options if label_table is None else options_for_data(label_table, options)
        contents = drop_label_leaks(_read_source(source, own_options, remarks), options, remarks)
    if label_table is not None:
        with _naming(options.labels):
            contents = attach_labels(contents, label_table, options, remarks)
        contents = drop_label_leaks(contents, options, remarks)
        if contents.bags.encoder is not None:
            from bagwise.encoders.splits import refit_by_groups

            contents = replace(contents, bags=refit_by_groups(contents.bags))
    _refuse_unused_columns(contents, options)
    contents = settle_listed_labels(contents, options, remarks)
    if options.merge_groups:
        contents = merge_groups(contents, remarks)
    return replace(
        contents,
        notes=(*contents.notes, *remarks.notes),
        warnings=(*contents.warnings, *remarks.warnings),
    )


def announce(contents: Contents, *, needs_labels: bool) -> None:
    """Issue the warnings of a read, and stop if its labels are needed but wait for a choice."""
    for text in contents.warnings:
        warn(text)
    if contents.label_question and needs_labels:
        raise ValueError(contents.label_question)
    if contents.label_question:
        warn(f"The labels were not read. {contents.label_question}")


def holds_features(path: Path) -> bool:
    """Tell, without loading any encoder, that a file or folder needs none."""
    is_known = path.is_file() and path.suffix.lower() in _FEATURE_SUFFIXES
    return is_known or not path.exists() or bool(bag_files.find_bag_files(path))


def write_bags(bags: Any, y: ArrayLike | None, path: str | PathLike[str] | None = None) -> None:
    """Write bags so that `read_bags` gives them back, with ids, groups, feature names and origins.

    The file is replaced only once the new one is whole.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays, or a 3-D array
    y : array of shape (n_bags,), or None
    path : path ending in .npz, .csv, .tsv or .parquet
        A .npz file is the fastest to read, and also keeps the encoder.
    """
    if not isinstance(path, str | PathLike) or any(
        isinstance(v, str | PathLike) for v in (bags, y)
    ):
        raise ValueError("The path comes last: write_bags(bags, y, path), where y may be None.")
    target = Path(path)
    if target.suffix.lower() not in _WRITABLE:
        raise ValueError(f"Cannot write {target}: its name must end in {', '.join(_WRITABLE)}.")
    checked = as_bags(bags)
    if not len(checked):
        raise ValueError("There are no bags.")
    labels = None if y is None else npz.plain_array(as_labels(y, len(checked)))
    write = npz.write_npz if target.suffix.lower() == ".npz" else write_long_table
    write(checked, labels, target)


@contextmanager
def _naming(source: Any) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None


def _existing(path: str | PathLike[str]) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    return found


def _read_source(source: Any, options: ReadOptions, remarks: Remarks) -> Contents:
    """Pick the reader. Those that import a large library are imported only when needed."""
    if not isinstance(source, str | PathLike):
        from bagwise.io.frames import frame_table

        return read_long_table(frame_table(source), "data frame", options, remarks)
    path = _existing(source)
    suffix = path.suffix.lower() if path.is_file() else ""
    encoder = options.encoder or getattr(options.model, "encoder_", None)
    if suffix in TABLE_SUFFIXES and not (suffix == ".txt" and encoder is not None):
        return read_long_table(*read_table(path, options, remarks), options, remarks)
    if suffix in (".arff", ".dat") and arff.is_arff(path, options):
        return arff.read_arff(path, options, remarks)
    if suffix in _C45_SUFFIXES:
        return c45.read_c45(path, options, remarks)
    contents = _read_arrays(path, suffix, encoder, options, remarks)
    if options.named_columns and options.labels is None and suffix not in (".mat", ".h5ad"):
        remarks.warn(f"This data has no column {quoted(options.named_columns)}, so none was used.")
    return _without_ignored(contents, options)


def _read_arrays(
    path: Path, suffix: str, encoder: Any, options: ReadOptions, remarks: Remarks
) -> Contents:
    """Read the sources whose features come as arrays, not as columns among others."""
    if suffix == ".npz":
        arrays = npz.load_npz(path)
        return npz.npz_contents(arrays, _stored_encoder(arrays), options, remarks)
    if suffix == ".mat":
        from bagwise.io.matlab import read_matlab

        return read_matlab(path, options, remarks)
    if suffix == ".h5ad":
        from bagwise.io.annotated import read_anndata

        return read_anndata(path, options, remarks)
    files = bag_files.find_bag_files(path)
    if not files or options.encoder is not None:
        from bagwise.encoders.sources import holds_raw_data, read_raw_data

        if holds_raw_data(path):
            contents = read_raw_data(path, encoder=encoder, encoding=options.encoding)
            return _with_unified_labels(contents, options, remarks)
    if files:
        contents = bag_files.read_bag_files(path, files, options, remarks)
        return _with_unified_labels(contents, options, remarks)
    if path.is_dir():
        raise ValueError(
            "The folder holds no .h5, .npy or .pt files, photographs, documents or FASTA files."
        )
    raise ValueError(
        "This kind of file is not known. bagwise reads .csv, .tsv, .xlsx, .parquet, .npz, .h5ad, "
        ".arff, .dat, .data and .mat files, folders of .h5, .npy or .pt files, photographs, "
        "documents and FASTA. Unpack a compressed file first."
    )


def _stored_encoder(arrays: dict[str, NDArray[Any]]) -> Any:
    if not (own := {name: array for name, array in arrays.items() if name.startswith("encoder")}):
        return None
    from bagwise.encoders.base import encoder_from_arrays

    return encoder_from_arrays(own)


def _with_unified_labels(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Treat the names of class folders like labels typed into a table."""
    if contents.y is None:
        return contents
    labels = Coded.from_cells(pl.Series(np.asarray(contents.y, dtype=str)))
    return replace(contents, y=labels.as_labels(options, remarks).texts())


def _without_ignored(contents: Contents, options: ReadOptions) -> Contents:
    bags = contents.bags
    if not options.ignore_columns:
        return contents
    if bags.is_lazy or bags.encoder is not None:
        raise ValueError(f"{option('ignore_columns')} does not apply to this kind of data.")
    names = bags.feature_names or [""] * bags.n_features
    columns = {require_column(names, wanted, "ignore_columns") for wanted in options.ignore_columns}
    if len(columns) == bags.n_features:
        raise ValueError(f"{option('ignore_columns')} leaves no features.")
    return replace(contents, bags=without_features(bags, columns))


def _refuse_unused_columns(contents: Contents, options: ReadOptions) -> None:
    """An option that did nothing would leave the user believing, say, that patients stay apart."""
    unused = None
    if options.group_column is not None and contents.bags.groups is None:
        unused = "group_column"
    if options.label_column is not None and contents.y is None:
        unused = "label_column"
    if unused:
        raise ValueError(
            f"This data has no column for {option(unused)}. Give a table that has it with "
            f"{option('labels')}."
        )
