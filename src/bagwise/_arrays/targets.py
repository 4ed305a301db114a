"""Targets other than classes: numbers, censored times, and several labels for each bag.

A target that is not known is NaN: the number, the time, or that entry of the label matrix.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import as_labels, is_missing
from bagwise._arrays.types import Floats, Mask

SURVIVAL = np.dtype([("event", bool), ("time", float)])

_YES = "1|true|yes|y"
_NO = "0|false|no|n"
_EVENT = rf"{_YES}|1:.*|event|dead|deceased|died|death|relapsed?|recurred|progressed|failed"
_CENSORED = rf"{_NO}|0:.*|censored|alive|living|no event|disease.?free"
_PRESENT, _ABSENT = rf"{_YES}|\+1|present", rf"{_NO}|-1|absent"
# 'event_free' is 1 where nothing happened, but 'disease_free_survival_event' where something did.
_NO_EVENT_NAME = re.compile(
    r"cens|cnsr|(alive|living|free|surviv(ed|or|es|ing)|remission|cured|healthy|recovered|well"
    r"|without|absen|ongoing|stable|(?<![a-z])(non|(no|not|ned|lost)(?![a-z])))(?!.*event$)"
    r"|survival$|(?<![a-z])(no|not|non|without)[\W_]*event"
)

Ids = NDArray[np.str_]


def has_target(targets: NDArray[Any]) -> Mask:
    """Return which bags have a target: all the fields of a record, or any entry of a row."""
    if fields := targets.dtype.names:
        return ~np.any([is_missing(targets[name]) for name in fields], axis=0)
    return np.asarray(~is_missing(targets).reshape(len(targets), -1).all(axis=1))


def as_targets(y: Any, ids: Ids, provenance: dict[str, Any]) -> tuple[NDArray[Any], dict[str, Any]]:
    """Accept targets of any kind. The `provenance` comes back with any names of labels."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields or set(getattr(y, "columns", ())) == {"event", "time"}:
        return as_survival(y, ids), provenance
    is_listed = holds_label_lists(y) and any(len(row) != 1 for row in y if row is not None)
    if not is_listed and np.shape(y)[1:] in ((), (1,)):
        return as_labels(y, len(ids)), provenance
    matrix, names = as_label_matrix(y, ids, provenance.get("label_names", ()))
    return matrix, provenance | {"label_names": names.astype(str).tolist()}


def as_numbers(y: Any, ids: Ids, column: str = "y") -> Floats:
    """Return one finite number or NaN for each bag. Text that spells a number will do."""
    given = as_labels(y, len(ids))
    if given.dtype.kind in "mMV":
        raise ValueError(f"Column {column!r} must hold plain numbers, not {given.dtype}.")
    numbers = np.full(len(ids), np.nan)
    for at in np.flatnonzero(~is_missing(given)):
        try:
            numbers[at] = given[at]
        except (TypeError, ValueError):
            numbers[at] = np.inf
    _refuse_first(np.isinf(numbers), given, ids, column, "which is not a finite number.")
    return numbers


def as_survival(y: Any, ids: Ids) -> NDArray[Any]:
    """Accept a structured array or data frame of events and times, told apart by name or values."""
    names = list(getattr(getattr(y, "dtype", None), "names", None) or getattr(y, "columns", ()))
    if {"event", "time"} <= set(names):
        names = ["event", "time"]
    if len(names) != 2:
        raise ValueError(
            "y must be a structured array or data frame with the fields 'event' and 'time', such "
            "as np.rec.fromarrays([event, time], names='event,time')."
        )
    # The events are the column with fewer values; of equals, the first.
    cells = {name: _spelled(np.asarray(y[name])) for name in names}
    if names != ["event", "time"]:
        names.sort(key=lambda name: max(len(set(cells[name].tolist()) - {""}), 2))
    event, time = names
    if may_mark_censoring(str(event), cells[event]):
        raise ValueError(
            f"By the name of column {event!r}, its 1 could mean an event or none, as in bag "
            f"{str(ids[0])!r}. Give a column 'event' that is true where the event happened."
        )
    return survival_of(y[event], y[time], ids, str(event), str(time))


def may_mark_censoring(name: str, cells: NDArray[np.str_]) -> bool:
    """Whether a column of events is named so that its yes could mean "no event"."""
    is_doubtful = _NO_EVENT_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return bool(is_doubtful) and is_yes_or_no(np.unique(cells).tolist())


def survival_of(events: Any, times: Any, ids: Ids, event_name: str, time_name: str) -> NDArray[Any]:
    """Join events and times. A bag that lacks either has the time NaN."""
    y = np.zeros(len(ids), SURVIVAL)
    time = as_numbers(times, ids, time_name)
    _refuse_first(time < 0, time, ids, time_name, "but a time cannot be negative.")
    advice = (
        "which says neither event (1, dead) nor censored (0, alive). Recode it, or name the value "
        f"that marks an event, by setting `event_column` to {event_name}=VALUE."
    )
    event = _as_binary(as_labels(events, len(ids)), _EVENT, _CENSORED, ids, event_name, advice)
    y["event"], y["time"] = event == 1, np.where(np.isnan(event), np.nan, time)
    return y


def is_yes_or_no(cells: Sequence[str]) -> bool:
    """Whether these distinct cells, blanks aside, could be those of one label among several."""
    words = {_word(cell) for cell in cells} - {""}
    return bool(words) and all(re.fullmatch(f"{_PRESENT}|{_ABSENT}", word) for word in words)


def label_column(cells: NDArray[Any], ids: Ids, name: str) -> Floats:
    """Return 1 where a bag has the label, 0 where it has not, and NaN where that is not known."""
    advice = "but must have 1, 0, or a blank for not known."
    values = _as_binary(cells, _PRESENT, _ABSENT, ids, name, advice)
    words = np.array([_word(cell) for cell in cells.tolist()])
    if "0" in words:  # beside 0, -1 often means "uncertain"
        _refuse_first(words == "-1", cells, ids, name, advice)
    return values


def holds_label_lists(y: Any) -> bool:
    """Tell a list of labels for each bag from a 0/1 matrix, or from one label for each."""
    if hasattr(y, "toarray") or hasattr(y, "columns") or not hasattr(y, "__len__"):
        return False
    if isinstance(y, np.ndarray) and y.dtype.kind != "O":
        return y.ndim == 2 and y.dtype.kind == "U" and y.shape[1] > 1
    rows = [row for row in y if isinstance(row, list | tuple | set | frozenset | np.ndarray)]
    if len({len(row) for row in rows}) > 1 or any(isinstance(r, set | frozenset) for r in rows):
        return True
    cells = np.array([cell for row in rows for cell in row], dtype=object)
    return not set(cells[~is_missing(cells)].tolist()) <= {0, 1, -1}


def as_label_matrix(y: Any, ids: Ids, names: Sequence[Any] = ()) -> tuple[Floats, NDArray[Any]]:
    """Return a matrix of 1, 0 and NaN, and the label of each column, which `names` may give."""
    if y is not None and not hasattr(y, "toarray") and len(y) != len(ids):
        raise ValueError(f"There are {len(y)} labels for {len(ids)} bags; each bag needs its own.")
    if holds_label_lists(y):
        return _from_lists(list(y), ids)
    table = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if table.ndim != 2 or len(table) != len(ids):
        raise ValueError(
            "y must be a 0/1 matrix with a row for each bag, or a list of labels for each bag. For "
            "a file, give read_bags the `task` 'multilabel'."
        )
    names = list(getattr(y, "columns", names))
    labels = np.array(names) if len(names) == table.shape[1] else np.arange(table.shape[1])
    columns = zip(table.T, labels.astype(str).tolist(), strict=True)
    return np.column_stack([label_column(cells, ids, name) for cells, name in columns]), labels


def _from_lists(rows: list[Any], ids: Ids) -> tuple[Floats, NDArray[Any]]:
    """None stands for labels that are not known, and an empty list for no label."""
    for row, id_ in zip(rows, ids.tolist(), strict=True):
        if isinstance(row, str):
            raise ValueError(f"Bag {id_!r} has the text {row!r}, where a list of labels belongs.")
    known = {at: row for at, row in enumerate(rows) if hasattr(row, "__iter__")}
    found = {label for row in known.values() for label in row}
    if len({isinstance(label, str) for label in found}) > 1:
        raise ValueError("Labels must be all text or all numbers.")
    column_of = {label: column for column, label in enumerate(sorted(found))}
    matrix = np.full((len(rows), len(column_of)), np.nan)
    for at, row in known.items():
        matrix[at] = 0
        matrix[at, [column_of[label] for label in row]] = 1
    return matrix, np.array(list(column_of))


def _as_binary(cells: NDArray[Any], yes: str, no: str, ids: Ids, name: str, advice: str) -> Floats:
    distinct, codes = np.unique(_spelled(cells), False, True)
    meanings = [
        1 if re.fullmatch(yes, word) else 0 if re.fullmatch(no, word) else -1 if word else np.nan
        for word in map(_word, distinct.tolist())
    ]
    values = np.array(meanings, float)[codes]
    _refuse_first(values == -1, cells, ids, name, advice)
    return values


def _spelled(cells: NDArray[Any]) -> NDArray[np.str_]:
    return np.where(is_missing(cells), "", cells.astype(str))


def _word(cell: Any) -> str:
    return re.sub(r"[.,]0*$", "", str(cell).strip().casefold())


def _refuse_first(is_bad: Mask, values: NDArray[Any], ids: Ids, column: str, why: str) -> None:
    for at in np.flatnonzero(is_bad)[:1]:
        raise ValueError(
            f"Bag {str(ids[at])!r} has {values.tolist()[at]!r} in column {column!r}, {why}"
        )
