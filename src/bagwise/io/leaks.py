"""Find and drop feature columns that merely repeat the label."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.io.column_names import find_column
from bagwise.io.contents import Contents, Remarks, quoted
from bagwise.io.options import ReadOptions, option
from bagwise.labels import is_missing

# With fewer instances, a true feature too easily agrees with the label by chance.
_MIN_INSTANCES = 8
_MIN_BAGS = 6
_SCREENED_BAGS = 200


def drop_label_leaks(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Drop each column whose value follows from the bag's class, such as a code or an indicator.

    Columns that the user keeps, or that the model needs, stay.
    """
    bags, y = contents.bags, contents.y
    if y is None or bags.is_lazy or bags.encoder is not None:
        return contents
    if bags.n_features == options.model_width or (bags.feature_names and options.model_features):
        return contents
    names = bags.feature_names or [str(number + 1) for number in range(bags.n_features)]
    kept = {find_column(names, wanted) for wanted in options.keep_columns}
    repeats = _columns_that_repeat(bags, y, is_expected=options.model_width is not None)
    leaks = [column for column in repeats if column not in kept]
    if not leaks or len(leaks) == bags.n_features:
        return contents
    copies = [column for column in leaks if _is_label(bags, y.astype(str), column)]
    if len(bags) < _MIN_BAGS and bags.feature_names and leaks != copies:
        remarks.warn(
            f"Feature column {quoted(names[column] for column in leaks)} follows the label, which "
            f"in so few bags can be chance; {option('ignore_columns')} leaves it out."
        )
        return contents
    remarks.warn(
        f"Dropped feature column {quoted(names[column] for column in leaks)}: it repeats the "
        f"label, a leak that would give the answer away; {option('keep_columns')} keeps it."
    )
    return replace(contents, bags=without_features(bags, leaks))


def without_features(bags: Bags, columns: Collection[int]) -> Bags:
    """Return the bags less some feature columns."""
    kept = [column for column in range(bags.n_features) if column not in columns]
    names = bags.feature_names and [bags.feature_names[column] for column in kept]
    return bags.with_instances(bags.instances.take(kept, axis=1)).replace(feature_names=names)


def _columns_that_repeat(bags: Bags, y: NDArray[Any], is_expected: bool) -> list[int]:
    has_label = ~is_missing(y)
    labels = y.astype(str)
    if len(set(labels[has_label])) == 1:
        has_label[:] = True  # marked against unmarked bags
    classes, first_bags, codes = np.unique(
        labels[has_label], return_index=True, return_inverse=True
    )
    matrix, starts = bags.instances, bags.offsets[:-1][has_label]
    if len(classes) < 2 or len(codes) == len(classes) or bags.n_instances < _MIN_INSTANCES:
        # Too little to show a pattern; but the model's training data lost a column like this.
        is_copy = is_expected and _is_label(bags, labels, -1)
        return [bags.n_features - 1] if is_copy else []
    by_class = matrix[starts[first_bags]]
    screened = slice(None, None, max(1, len(starts) // _SCREENED_BAGS))
    agrees = (matrix[starts[screened]] == by_class[codes[screened]]).all(axis=0)
    differs = (np.diff(np.sort(by_class, axis=0), axis=0) != 0).all(axis=0)
    # An indicator of one class among several counts if enough bags stand on each side.
    n_high = np.bincount(codes) @ (by_class == by_class.max(axis=0))
    differs |= np.minimum(n_high, len(codes) - n_high) >= _MIN_BAGS
    rows, sizes = np.repeat(has_label, bags.sizes), bags.sizes[has_label]
    repeats = [
        column
        for column in np.flatnonzero(agrees & differs).tolist()
        if np.array_equal(matrix[rows, column], np.repeat(by_class[codes, column], sizes))
    ]
    if len(classes) == 2 and _last_column_labels_instances(bags, has_label, codes):
        return sorted({*repeats, bags.n_features - 1})
    return repeats


def _last_column_labels_instances(
    bags: Bags, has_label: NDArray[np.bool_], codes: NDArray[np.intp]
) -> bool:
    """Whether an unnamed last column is 1 somewhere in each bag of one class, and nowhere else."""
    marks = bags.instances[:, -1]
    if bags.feature_names or len(codes) < _MIN_INSTANCES or not np.isin(marks, (-1, 0, 1)).all():
        return False
    has_mark = np.maximum.reduceat(marks, bags.offsets[:-1])[has_label] == 1
    return len(np.unique(marks)) == 2 and len(np.unique(has_mark ^ codes)) == 1


def _is_label(bags: Bags, labels: NDArray[np.str_], column: int) -> bool:
    try:
        numbers = np.repeat(labels.astype(float), bags.sizes)
        return np.array_equal(bags.instances[:, column], numbers)
    except ValueError:  # labels are words
        return False
