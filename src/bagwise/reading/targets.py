"""Turn the text that was read for each bag into covariates, and into targets other than classes."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays import targets
from bagwise._arrays.covariates import CATEGORY, NUMBER
from bagwise._arrays.labels import is_missing, spelling_key
from bagwise._arrays.types import Floats
from bagwise.io.contents import Contents
from bagwise.reading.several_labels import one_of_several, without_listed_labels
from bagwise.tables.column_names import find_column
from bagwise.tables.label_text import unify_labels, without_missing_marks
from bagwise.tables.numbers import as_number, parse_numbers
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import Texts

_MOST_GRADES = 10
_MOST_CODES = 30
_MOST_UNITS = 3
_WITH_UNIT = re.compile(r"(.*\d)\s*((?:[%°]|[^\W\d_])\D*)")
_NO_LABELS = ("none", "-", "[]")
_NO_AMOUNT = (
    "Write a plain number in one unit (for a bound such as >2000, the bound itself), or clear the "
    "cell to leave that bag unlabelled. If the labels are classes, set `task` to classification."
)


def with_covariates(contents: Contents, options: ReadOptions) -> Contents:
    """Give the bags the columns named in `covariates`. Those of a model may be in the bags."""
    bags, found = contents.bags, {}
    kinds = getattr(options.model, "provenance_", {}).get("covariates", {})
    names = contents.schema.names("covariate")
    for wanted in options.covariates:
        if (at := find_column(names, wanted, by_number=False)) is None:
            if wanted in bags.covariates or wanted in kinds:
                continue
            raise ValueError(
                f"There is no column {wanted!r} for `covariates`. The columns with one value for "
                f"each bag are {quoted(contents.bag_columns, 12) or 'none'}."
            )
        if (name := names[at]) in contents.schema.names("label"):
            raise ValueError(f"Column {name!r} cannot be both the target and a covariate.")
        cells = without_missing_marks(contents.bag_columns[name])
        is_number = (kinds.get(wanted) or _kind_of(cells)) == NUMBER
        values = _numbers(cells, bags.ids, name, options) if is_number else cells
        found[wanted if wanted in kinds else name] = values
    return replace(contents, bags=bags.replace(covariates=bags.covariates | found))


def with_targets(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Settle the kind of target, and make `y` of that kind. With a model there need be none.

    Where the labels can be read in two ways, the result has a `label_question` in their place.
    """
    y, task = contents.y, contents.task or options.task
    if task == "survival":
        return replace(contents, y=_survival(contents, options, remarks), task=task)
    if task == "multilabel":
        return _with_label_matrix(contents, options, remarks)
    if y is None:
        return replace(contents, task=task if task == "regression" else None)
    if y.ndim == 2:
        return one_of_several(contents, options, remarks)
    column = next(iter(contents.schema.names("label")), "label")
    if task == "auto" and (task := kind_of_labels(y, column)) is None:
        question = (
            f"The whole numbers in column {column!r} could be classes or amounts. Set `task` to "
            "classification to make a class of each, or to regression to predict them as amounts."
        )
        return replace(contents, y=None, label_question=question)
    if task != "regression":
        return without_listed_labels(contents, options, remarks)
    if options.task == "auto":
        remarks.warn(
            "The labels are measurements, so this is a regression: numbers are predicted. To make "
            "a class of each value, set `task` to classification."
        )
    if y.dtype.kind == "U":
        cells = _without_unit(without_missing_marks(y), 1)
        y = _numbers(cells, contents.bags.ids, column, options, _NO_AMOUNT)
    y = targets.as_numbers(y, contents.bags.ids, column)
    if options.model is None and len(values := np.unique(y[~np.isnan(y)])) == 1:
        raise ValueError(
            f"Column {column!r} is constant: bag {str(contents.bags.ids[y == values][0])!r} "
            f"and all others have {values[0]:g}, so there is nothing to learn."
        )
    return replace(contents, y=y, task=task)


def kind_of_labels(y: NDArray[Any], column: str = "") -> str | None:
    """Return "regression" for amounts, "classification" for classes, or None if either fits."""
    counts = Counter(_without_unit(y[~is_missing(y)].astype(str), _MOST_UNITS).tolist())
    numbers = {text: n for text in counts if (n := as_number(text.lstrip("<>≤≥=~ "))) is not None}
    sizes = np.array([counts[text] for text in numbers])
    if 2 * sizes.sum() <= counts.total():
        return "classification"
    rarely_repeat, are_many = sizes.mean() < 2, len(sizes) > _MOST_GRADES
    if any(number % 1 > 0 for number in numbers.values()):
        return "regression" if rarely_repeat or are_many or len(counts) == 1 else "classification"
    span = max(numbers.values()) - min(numbers.values()) + 1
    if not are_many:  # a few grades, or the ages of a few bags
        return (
            None if rarely_repeat and len(sizes) > 4 and span > 2 * len(sizes) else "classification"
        )
    if "class" in column.lower() or (sizes.min() > 1 and np.ptp(sizes) <= 1):
        return "classification"  # only classes are dealt out evenly
    are_codes = min(numbers.values()) in (0, 1)  # which count from there
    if are_codes and span <= _MOST_CODES:
        return "classification" if span == len(sizes) and sizes.min() > 2 else None
    if are_codes and span == len(sizes):
        return "regression" if rarely_repeat else None
    return "regression" if sizes.min() <= 2 or len(sizes) > 2 * _MOST_GRADES else None


def _without_unit(cells: Texts, most_units: int) -> Texts:
    """Cut the unit from amounts such as ``8.5 nM`` or ``12%``, unless there are too many kinds."""
    found = {cell: _WITH_UNIT.fullmatch(cell) for cell in set(cells.tolist()) - {""}}
    amounts = {cell: m for cell, m in found.items() if m and as_number(m[1]) is not None}
    units = {m[2] for m in amounts.values()}
    units |= {"" for cell in found if as_number(cell) is not None}
    if not amounts or len(units) > most_units:
        return cells
    return np.array([amounts[cell][1] if cell in amounts else cell for cell in cells.tolist()])


def _survival(contents: Contents, options: ReadOptions, remarks: Remarks) -> NDArray[Any] | None:
    names = [*contents.schema.names("time")[:1], *contents.schema.names("event")[:1]]
    if len(names) < 2:
        return None
    (time, event), marker = names, (options.event_column or "").partition("=")[2]
    ids, events = contents.bags.ids, without_missing_marks(contents.bag_columns[event])
    if marker:
        is_event = [spelling_key(cell) == spelling_key(marker) for cell in events.tolist()]
        others = sorted(set(events[~np.array(is_event)].tolist()) - {""})
        if len(set(map(spelling_key, others))) > 1:
            remarks.warn(f"In column {event!r}, all of {quoted(others, 12)} count as censored.")
        events = np.where(events == "", np.nan, is_event)
    elif targets.may_mark_censoring(event, events):
        raise ValueError(
            f"By the name of column {event!r}, its yes or 1 could mean that the event (such as "
            "death or relapse) happened, or that it did not. Say which value marks the event: set "
            f"`event_column` to {' or '.join(f'{event}={v}' for v in np.unique(events) if v)}."
        )
    times = _numbers(without_missing_marks(contents.bag_columns[time]), ids, time, options)
    y = targets.survival_of(events, times, ids, event, time)
    if options.model is None and not y["event"][targets.has_target(y)].any():
        raise ValueError(
            f"There are no events in column {event!r}: bag {str(ids[0])!r} and all others are "
            "censored or blank."
        )
    contents.schema.remember("event_column", f"{event}={marker}" if marker else event)
    return y


def _with_label_matrix(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    ids, fitted = contents.bags.ids, options.model_labels
    y, unlisted = contents.y, np.full(len(ids), np.nan)
    if y is not None and y.ndim == 2:
        matrix, names = y, contents.bags.provenance["label_names"]
    elif y is None and (names := contents.schema.names("label")):
        contents.schema.remember("label_columns", *names)
        cells = {name: without_missing_marks(contents.bag_columns[name]) for name in names}
        matrix = np.column_stack([targets.label_column(cells[n], ids, n) for n in names])
    elif contents.y is not None:
        lists = _label_lists(contents.y, options, remarks)
        matrix, labels = targets.as_label_matrix(lists, ids)
        names, unlisted = labels.tolist(), np.array([np.nan if x is None else 0 for x in lists])
    else:
        return replace(contents, task="multilabel")
    if fitted:
        places = [find_column(names, name, by_number=False) for name in fitted]
        others = [name for at, name in enumerate(names) if at not in places]
        remarks.warn_about_each("The model does not know these labels", others)
        matrix = np.column_stack([unlisted if at is None else matrix[:, at] for at in places])
    bags = contents.bags
    bags = bags.replace(provenance=bags.provenance | {"label_names": fitted or names})
    return replace(contents, bags=bags, y=matrix, task="multilabel", label_question=None)


def _label_lists(y: NDArray[Any], options: ReadOptions, remarks: Remarks) -> list[set[str] | None]:
    """Split cells such as ``owl;wren``. A blank is not known, and "none" is no label."""
    cells = np.where(is_missing(y), "", y.astype(str)).tolist()
    separator = "[;|]" if any(re.search("[;|]", cell) for cell in cells) else ","
    parts = [[part.strip(" []'\"") for part in re.split(separator, cell)] for cell in cells]
    counts = Counter(p for own in parts for p in own if p.lower() not in ("", *_NO_LABELS))
    unified = unify_labels(list(counts), list(counts.values()), options, remarks)
    meant = dict(zip(counts, unified, strict=True))
    return [
        {meant[part] for part in own if meant.get(part)} if cell else None
        for cell, own in zip(cells, parts, strict=True)
    ]


def _kind_of(cells: Texts) -> str:
    """Stages such as 1, 2 and 3a are categories; ages with a stray word are numbers."""
    distinct = set(cells.tolist()) - {""}
    n_numbers = sum(as_number(cell) is not None for cell in distinct)
    has_strays = n_numbers > _MOST_GRADES or n_numbers > 3 * (len(distinct) - n_numbers) + 1
    return NUMBER if n_numbers == len(distinct) or has_strays else CATEGORY


def _numbers(
    cells: Texts,
    ids: Texts,
    column: str,
    options: ReadOptions,
    advice: str = "Correct it, or clear the cell.",
) -> Floats:
    filled, numbers = np.flatnonzero(cells != ""), np.full(len(cells), np.nan)

    def locate(row: int, _: int) -> str:
        return f"Column {column!r} of bag {str(ids[filled[row]])!r}"

    if len(filled):
        columns = {0: pl.Series(cells[filled])}
        numbers[filled] = parse_numbers(columns, [0], options.decimal, locate, Remarks(), advice)[0]
    return numbers
