"""Check and encode labels: classes, missing labels, the label for novel bags, and PU labels."""

import re
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.types import Codes, Mask

NOVEL = -1
"""The class code of a novel bag."""

_PU_SPELLINGS = {"1": 1, "0": 0, "-1": -1, "": 0, "true": True, "false": False}


def as_labels(y: ArrayLike | None, n_bags: int) -> NDArray[Any]:
    """Return `y` as a 1-D array with one entry per bag."""
    if y is None:
        raise ValueError("The bags have no labels: y is None. Give one label for each bag.")
    try:
        labels = np.asarray(y)
    except ValueError:
        raise ValueError(
            "y must hold one label per bag. For lists of labels, use `MultiLabelClassifier`."
        ) from None
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy would spell a NaN among strings as the class "nan".
        labels = np.where(is_missing(np.asarray(y, dtype=object)), "", labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must hold one label per bag, but has shape {labels.shape}.")
    if len(labels) != n_bags:
        raise ValueError(f"There are {len(labels)} labels for {n_bags} bags; each bag needs one.")
    return labels


def is_missing(labels: NDArray[Any]) -> Mask:
    """Return which labels are None, NaN or blank."""
    if labels.dtype.kind == "f":
        return np.isnan(labels)
    if labels.dtype.kind in "US":
        return np.asarray(np.char.str_len(np.char.strip(labels)) == 0)
    if labels.dtype.kind == "O":
        return np.array([_is_blank(label) for label in labels.flat], bool).reshape(labels.shape)
    return np.zeros(labels.shape, bool)


def encode_classes(labels: NDArray[Any], fewest: int = 2) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the sorted classes and each label's position among them. No label may be missing."""
    if labels.dtype.kind == "O" and not all(isinstance(label, str) for label in labels):
        if not all(isinstance(label, Real | np.bool_) for label in labels):
            kinds = sorted({type(label).__name__ for label in labels})
            raise ValueError(f"Labels must be all text or all numbers, not {' and '.join(kinds)}.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and (fractional := labels[labels != np.round(labels)]).size:
        raise ValueError(
            f"Labels must name classes, but {fractional[0]} looks like a measurement. To predict "
            "numbers, use `BagRegressor`."
        )
    if labels.dtype.names:
        raise ValueError("Labels must name classes. For events and times, use `BagSurvival`.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < fewest:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no labels"
        raise ValueError(
            f"The bags have {found}; at least two classes are needed. For positive and "
            "unlabelled bags use `PUClassifier`, and for normal bags alone "
            "`OpenSetClassifier`."
        )
    return classes, codes


def join_labels(known: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    """Join two arrays of labels without NumPy's habit of spelling numbers as text."""
    are_alike = (known.dtype.kind in "biuf") == (given.dtype.kind in "biuf")
    return np.concatenate([known, given], dtype=None if are_alike else object)


def codes_among(classes: ArrayLike, labels: NDArray[Any], *, are_true: bool = True) -> Codes:
    """Return each label's position in `classes`, or `NOVEL` for any other.

    True labels must be of the classes' type, or all would count as novel. Predictions need not
    be, since the novel marker may be of any.
    """
    known = {label: code for code, label in enumerate(np.asarray(classes).tolist())}
    given, is_text = labels.tolist(), any(isinstance(label, str) for label in known)
    strays = [label for label in given if isinstance(label, str) != is_text]
    if are_true and strays:
        spelled_alike = {str(label) for label in known} & {str(label) for label in strays}
        if spelled_alike or len(strays) == len(given):
            kinds = ("text", "numbers") if is_text else ("numbers", "text")
            raise ValueError(
                f"The classes are {kinds[0]} but the labels are {kinds[1]}, such as {strays[0]!r}, "
                "so they cannot match. Convert the labels to the type of the classes."
            )
    return np.array([known.get(label, NOVEL) for label in given], np.int64)


def spelling_key(text: str) -> str:
    """Return what is left of a label without its letter case, its spaces or a number's ".0"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", "".join(text.split()).casefold())


def near_duplicates(classes: NDArray[Any]) -> list[str]:
    """List the text classes that differ from another only in letter case or spaces."""
    texts = [name for name in classes.tolist() if isinstance(name, str)]
    keys = [spelling_key(name) for name in texts]
    counts = Counter(keys)
    return [name for name, key in zip(texts, keys, strict=True) if counts[key] > 1]


def choose_novel_label(classes: NDArray[Any], requested: Any = None) -> Any:
    """Return the marker for novel bags: `requested`, else "novel" for text and -1 for numbers."""
    known = classes.tolist()
    marker = requested
    if marker is None and classes.dtype.kind in "biuf":
        marker = int(min(known)) - 1 if -1 in known else -1
    elif marker is None:
        marker = b"novel" if classes.dtype.kind == "S" else "novel"
    if clash := [name for name in known if name == marker or _read_alike(name, marker)]:
        raise ValueError(
            f"A class is named {clash[0]!r}, which is also the answer for novel bags. Rename the "
            "class, or set `novel_label` to something else."
        )
    return marker


def decode_predictions(
    classes: NDArray[Any], codes: NDArray[np.int64], novel_label: Any
) -> NDArray[Any]:
    """Turn class codes into labels, and `NOVEL` into the marker, in a type that holds both."""
    marker = np.asarray(novel_label)
    dtype: np.dtype[Any] = np.dtype(object)
    if classes.dtype.kind in "US" and marker.dtype.kind == classes.dtype.kind:
        dtype = np.result_type(classes, marker)
    elif classes.dtype.kind in "biuf" and marker.dtype.kind in "iuf":
        fits = classes.dtype.kind in "if" and marker.astype(classes.dtype) == marker
        widened = np.dtype(
            np.float64 if "f" in marker.dtype.kind + classes.dtype.kind else np.int64
        )
        dtype = classes.dtype if fits else widened
    return np.append(classes.astype(dtype), marker.astype(dtype))[codes]


def encode_pu_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], Mask]:
    """Read PU labels: return ``[negative label, positive label]`` and which bags are positive."""
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "U":  # as read from a text file
        spelled = [_PU_SPELLINGS.get(spelling_key(label)) for label in labels.tolist()]
        labels = labels if None in spelled else np.array(spelled)
    if labels.dtype.kind not in "biuf" or not np.isin(labels, (1, 0, -1)).all():
        found = ", ".join(sorted({repr(label) for label in labels.tolist()})[:5])
        raise ValueError(
            "Mark labelled positives with 1 or True, and unlabelled bags with 0, -1 or False; "
            f"found {found}. For class labels, pass y == the_positive_label."
        )
    is_labelled = labels == 1
    if not is_labelled.any():
        raise ValueError(
            "There are no labelled positives: no bag is marked 1 or True. Mark the bags that you "
            "know to be positive."
        )
    if is_labelled.all():
        raise ValueError(
            "There are no unlabelled bags: every bag is marked positive. Add the bags to be "
            "searched, marked 0 or False."
        )
    return np.array([labels[~is_labelled].max(), 1], dtype=labels.dtype), is_labelled


def _read_alike(first: Any, second: Any) -> bool:
    return spelling_key(str(first)) == spelling_key(str(second))


def _is_blank(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    # pandas.NA has no truth value, so it is known by name.
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
