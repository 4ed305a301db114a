"""Data in which a bag can have several labels, read for a task that wants one."""

import re
from dataclasses import replace

import numpy as np

from bagwise.io.contents import Contents
from bagwise.tables.column_names import require_column
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, counted, quoted


def one_of_several(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Give each bag one label, where `y` is a matrix of 1, 0 and NaN with a column for each class.

    If some bag has several and the options do not say what to do, the result has no labels but a
    `label_question`.
    """
    provenance, marks = dict(contents.bags.provenance), np.asarray(contents.y)
    classes, has_class = provenance.pop("label_names"), marks == 1
    contents = replace(contents, bags=(bags := contents.bags.replace(provenance=provenance)))
    cells = np.where(np.isnan(marks), "", np.where(has_class, "1", "0"))
    # In a MATLAB file, `label_column` may name the matrix itself.
    if options.label_column is not None and repr(options.label_column) != contents.labels_from:
        column = require_column(classes, options.label_column, "label_column")
        remarks.note(f"A bag's label is 1 if it has {classes[column]!r}, and otherwise 0.")
        return replace(contents, y=cells[:, column])
    counts = has_class.sum(axis=1)
    y = np.where(counts == 1, np.array(classes, dtype=str)[has_class.argmax(axis=1)], "")
    is_single = counts == 1
    if options.single_label:
        if not is_single.any():
            raise ValueError("No bag has exactly one label.")
        remarks.note(f"Kept the {is_single.sum():,} of {len(bags):,} bags that have one label.")
        return replace(contents, y=y).take(is_single)
    if counts.max() <= 1:
        remarks.note(f"Labels are given as {len(classes)} yes-or-no columns, one for each class.")
        return replace(contents, y=y)
    question = (
        f"This is a multi-label file: of its {len(bags):,} bags, {is_single.sum():,} have one "
        f"label and {(counts > 1).sum():,} have several. Learn them all by setting `task` to "
        f"multilabel, keep the single-label bags with `single_label`, "
        f"or take one label against the rest with "
        f"`label_column`: {quoted(classes, 30)}."
    )
    return replace(contents, y=None, label_question=question)


def without_listed_labels(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Keep a label such as ``owl;wren`` from becoming a class beside ``owl`` and ``wren``."""
    if contents.y is None or contents.y.dtype.kind != "U" or options.exact_labels:
        return contents
    classes = set(contents.y.tolist()) - {""}
    parts = {label: set(re.split(r"\s*[;|,]\s*", label)) for label in classes}
    lists = sorted(label for label, own in parts.items() if len(own) > 1 and own <= classes)
    if not lists:
        return contents
    is_kept = ~np.isin(contents.y, lists)
    if options.single_label:
        remarks.note(f"Left out the {counted((~is_kept).sum(), 'bag')} with several labels.")
        return contents.take(is_kept)
    question = (
        f"This is multi-label data: {counted((~is_kept).sum(), 'bag has', 'bags have')} several "
        "labels, such as "
        f"{lists[0]!r}. Learn them all by setting `task` to multilabel, keep the single-label "
        f"bags with `single_label`, or make each combination a class with `exact_labels`."
    )
    return replace(contents, y=None, label_question=question)
