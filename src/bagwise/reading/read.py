"""Read bags and their labels: the steps that every kind of source shares."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import warn
from bagwise.bags import Bags
from bagwise.io.contents import Contents, Rows
from bagwise.io.merging import merge_groups
from bagwise.io.table_files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from bagwise.reading.assembly import assemble
from bagwise.reading.groups import with_groups
from bagwise.reading.label_tables import LabelTables, read_label_tables
from bagwise.reading.leaks import without_leaks
from bagwise.reading.sources import existing, own_tables, read_source
from bagwise.reading.subsets import is_test, take_subset
from bagwise.reading.targets import with_covariates, with_targets
from bagwise.reading.transforms import transformed
from bagwise.tables.column_names import find_column
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, naming, quoted

_REMEMBERED_SWITCHES = ("merge_groups", "exact_labels", "drop_incomplete")


def read_bags(
    source: Any,
    *,
    labels: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    labels_sheet: str | Sequence[str] = (),
    labels_encoding: str | None = None,
    bag_column: str | int | None = None,
    label_column: str | int | Sequence[str] | None = None,
    group_column: str | int | None = None,
    site_column: str | int | None = None,
    split_column: str | None = None,
    task: str | None = None,
    time_column: str | None = None,
    event_column: str | None = None,
    covariates: str | Sequence[str] = (),
    subset: str | Sequence[str] = (),
    ignore_columns: Sequence[str | int] = (),
    keep_columns: Sequence[str | int] = (),
    encoding: str = "utf-8",
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    exact_labels: bool = False,
    single_label: bool = False,
    merge_groups: bool | None = None,
    features_key: str | None = None,
    transpose: bool | None = None,
    transform: str | None = None,
    cofactor: float | None = None,
    drop_incomplete: bool = False,
    encoder: Any = None,
    model: Any = None,
) -> tuple[Bags, NDArray[Any] | None]:
    """Read bags and their labels. Whatever is left out or reinterpreted is told in a warning.

    Parameters
    ----------
    source : path, pandas or polars data frame, or AnnData
        A table with a row for each instance (CSV, TSV, Parquet, xlsx, JSON Lines); a .npz, .h5ad,
        zarr, ARFF, KEEL, C4.5 or MATLAB file; a folder with one .h5, .npy, .pt, .csv, .fcs or .h5ad
        file or one 10x matrix per bag; or photographs, documents, references or FASTA.
    labels : path or list of paths, optional
        Tables of labels and groups, with a row for each bag or for each patient. They replace the
        source's own labels.
    labels_sheet : str or sequence of str, default=()
        The sheet or sheets of those tables, if not `sheet`.
    labels_encoding : str, optional
        Their encoding, if not `encoding`.
    bag_column, label_column, group_column : str or int, optional
        A column's name, or its number from 1. By default they are found by name. In a multi-label
        file, `label_column` takes that one label against the rest; a list names 0/1 columns.
    site_column : str or int, optional
        Holds where each bag was made, such as its hospital or scanner, for ``bags.sites``. By
        default it is found by name, or in TCGA barcodes.
    split_column : str, optional
        Holds each bag's part of your own split: train or test, a fold, or a site.
    task : {"classification", "regression", "survival", "multilabel", "auto"}, optional
        What the labels are. "auto" takes measurements as a regression.
    time_column, event_column : str, optional
        For survival. ``"status=2"`` also says which value marks an event.
    covariates : str or sequence of str, default=()
        Columns with a number or category for each bag, which become ``bags.covariates``.
    subset : str or sequence of str, default=()
        Read only these parts of the split, such as "train" or "test".
    ignore_columns, keep_columns : sequence of str or int, default=()
        Columns that are not features, and columns that are features whatever they look like.
    encoding : str, default="utf-8"
        Of every text file.
    decimal : {".", ","}, optional
        The decimal mark. Needed only when numbers have thousands separators.
    header : bool, optional
        Whether a table has a header, if that is found wrongly.
    sheet : str, optional
        The sheet of a workbook.
    exact_labels : bool, default=False
        Keep labels apart that differ only in case or spaces, and take ``NA`` as a class.
    single_label : bool, default=False
        Of a multi-label file, keep the bags that have exactly one label.
    merge_groups : bool, optional
        Make one bag of each group, such as the slides of a case. The default is to do so only if
        `model` was fitted on merged groups.
    features_key : str, optional
        Where the features are: an HDF5 dataset, a key in a .pt file, a MATLAB variable, or
        AnnData's "raw" or a key of its ``obsm`` or ``layers``.
    transpose : bool, optional
        Whether MATLAB bags hold their instances in columns, if the sizes do not show it.
    transform : {"arcsinh", "log-normalise", "none"}, optional
        "arcsinh" suits a cytometer's intensities, and is the default for FCS files.
        "log-normalise" scales each instance's counts to a total of 10,000 and takes log(1 + count);
        it is the default for 10x matrices and for AnnData that holds counts.
    cofactor : float, optional
        Values are divided by this before arcsinh. The default is 150 for FCS files of flow
        cytometry, and else 5.
    drop_incomplete : bool, default=False
        Leave out the instances that have an empty, NaN or infinite feature, and count them.
    encoder : str or encoder, optional
        For photographs, documents and proteins: see `bagwise.encoders`.
    model : fitted estimator, optional
        Read as this model's training data was read: its features, encoder and transform, the
        roles of its columns, and its class spellings.

    Returns
    -------
    bags : Bags
    y : ndarray of shape (n_bags,), or None if there are no labels
        Text, with "" for a missing label. Data frames, Parquet and .npz keep their own type.
        With a `task`: floats; records of ``event`` and ``time``; or a matrix of 1, 0 and NaN,
        whose columns ``bags.provenance["label_names"]`` names.
    """
    contents = read_contents(**locals())
    announce(contents, needs_labels=model is None)
    if model is None and not subset and (n_test := is_test(contents).sum()):
        warn(
            f"{n_test:,} of these bags are marked test. To fit without them, read `subset` 'train'."
        )
    return contents.bags, contents.y


def read_contents(source: Any, **keywords: Any) -> Contents:
    """Like `read_bags`, but return the assumptions and warnings with the bags, and issue none."""
    options, remarks = _settled(source, ReadOptions(**keywords)), Remarks()
    paths = [existing(path) for path in options.labels] or own_tables(source)
    tables = read_label_tables(paths, options, remarks)
    with naming(source):
        found = read_source(source, _for_reader(tables, options), remarks)
    if isinstance(found, Contents):
        if found.task == "survival" and options.model is None:  # a bag file of times and events
            options = replace(options, task=found.task)
        if tables:  # a column that repeats the file's own labels is no feature for others either
            found = without_leaks(found, options, remarks)
    contents = assemble(found, source, tables, options, remarks)
    contents = with_targets(with_covariates(contents, options), options, remarks)
    contents = without_leaks(contents, options, remarks)
    usual = (found.transform, found.cofactor) if isinstance(found, Rows) else (None, None)
    with naming(source):
        bags = transformed(contents.bags, usual, options, contents.schema, remarks)
    encoded_groups = found.bags.groups if isinstance(found, Contents) else bags.groups
    contents = with_groups(replace(contents, bags=bags), options, remarks)
    if bags.encoder is not None and not np.array_equal(contents.bags.groups, encoded_groups):  # type: ignore[arg-type]
        from bagwise.encoders.splits import refit_by_groups

        contents = replace(contents, bags=refit_by_groups(contents.bags))
    contents = take_subset(contents, options.subset, remarks)
    if options.merge_groups and not bags.provenance.get("options", {}).get("merge_groups"):
        contents = merge_groups(contents, remarks)
    left_out = contents.schema.describe_left_out()
    return replace(
        contents,
        bags=_with_schema(contents, options),
        notes=tuple(dict.fromkeys([*contents.notes, *remarks.notes])),
        warnings=tuple(dict.fromkeys([*contents.warnings, *left_out, *remarks.warnings])),
    )


def announce(contents: Contents, *, needs_labels: bool) -> None:
    """Issue the warnings of a read, and stop if its labels are needed but wait for a choice."""
    for text in contents.warnings:
        warn(text)
    if contents.label_question and needs_labels:
        raise ValueError(contents.label_question)
    if contents.label_question:
        warn(f"The labels were not read. {contents.label_question}")


def _settled(source: Any, options: ReadOptions) -> ReadOptions:
    """Add the switches that a model remembers, and refuse options that this source cannot use."""
    path = existing(source) if isinstance(source, str | PathLike) else None
    suffix = path.suffix.lower() if path and path.is_file() else ""
    if options.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        if options.labels_sheet or not any(
            Path(p).suffix.lower() in WORKBOOK_SUFFIXES for p in options.labels
        ):
            raise ValueError("`sheet` does not apply: this data is no workbook.")
        options = replace(options, sheet=None, labels_sheet=[options.sheet])
    if options.transpose is not None and suffix != ".mat":
        raise ValueError("`transpose` applies only to MATLAB files.")
    if options.features_key is not None and suffix in (
        *TABLE_SUFFIXES,
        ".arff",
        ".dat",
        ".data",
        ".npz",
    ):
        raise ValueError(f"`features_key` does not apply to a {suffix} file.")
    if options.labels_encoding is not None and not options.labels:
        raise ValueError("`labels_encoding` does not apply without `labels`.")
    merges = (
        "merge_groups" in options.recalled if options.merge_groups is None else options.merge_groups
    )
    is_exact = options.exact_labels or "exact_labels" in options.recalled
    if options.drop_incomplete and suffix in (".npz", ".mat"):
        raise ValueError(f"`drop_incomplete` does not apply to a {suffix} file.")
    drops = options.drop_incomplete or "drop_incomplete" in options.recalled
    options = replace(options, merge_groups=merges, exact_labels=is_exact, drop_incomplete=drops)
    return options if options.model is None else _as_for_model(options)


def _as_for_model(options: ReadOptions) -> ReadOptions:
    """Look for the model's kind of target, and its covariates, where its training data had them."""
    task, recalled = getattr(options.model, "task", None), options.recalled
    own: dict[str, Any] = {}
    if task in ("regression", "survival", "multilabel"):
        own["task"] = task
    elif task and options.task not in (None, "auto", "classification"):
        raise ValueError(f"The model learned classes, so the task cannot be {options.task}.")
    if task == "survival":
        for name in ("time_column", "event_column"):
            own[name] = getattr(options, name) or next(iter(recalled.get(name, ())), None)
    if task == "multilabel" and options.label_column is None:
        own["label_columns"] = options.label_columns or recalled.get("label_columns", ())
    fitted = list(getattr(options.model, "provenance_", {}).get("covariates", ()))
    if others := [name for name in options.covariates if find_column(fitted, name, False) is None]:
        raise ValueError(f"The model was not fitted with the covariate {quoted(others)}.")
    return replace(options, covariates=fitted, **own)


def _for_reader(tables: LabelTables, options: ReadOptions) -> ReadOptions:
    """Keep a reader from looking for the labels where a table of labels has them."""
    wanted = options.label_column
    is_elsewhere = wanted and any(find_column(t.header, wanted) is not None for _, t in tables)
    return replace(options, label_column=None) if is_elsewhere else options


def _with_schema(contents: Contents, options: ReadOptions) -> Bags:
    """Record how the bags were read, so that a model of them reads new data in the same way."""
    bags, schema = contents.bags, contents.schema
    schema.options |= {name: [True] for name in _REMEMBERED_SWITCHES if getattr(options, name)}
    if options.features_key is not None:
        schema.remember("features_key", options.features_key)
    stored = bags.provenance.get("options", {}) | schema.options
    return bags.replace(provenance=bags.provenance | {"options": stored}) if stored else bags
