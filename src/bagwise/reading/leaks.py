"""The test for features: does one column by itself give the label, or follow the file's order?

Such a column is a leak: it makes a model look good for a reason that new data will not have.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.io.contents import Contents
from bagwise.reading.likeness import Outcome
from bagwise.tables.numbers import is_whole
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted

# With fewer, a true feature too easily agrees with the label or the order by chance.
_MIN_INSTANCES, _MIN_BAGS, _MIN_BAGS_TO_NAME, _MIN_STEPS = 8, 6, 16, 10
_SCREENED_ROWS, _SCREENED_VALUES = 2000, 2**21
_ALL_BUT = 0.9  # of the variance in ranks that the label could explain; an AUC of 0.97
_FAR_AHEAD = 0.5  # an AUC of 0.85, which ordinary features seldom pass
_MOSTLY = 0.75  # an AUC of 0.93; by `_in_stretches`, which is noisier, one of 0.97
_MOST_NAMED, _MOST_RANKED, _ROWS_TO_SORT = 3, 16, 250
# A bell curve looks as even as a clock in bags of fewer instances than `_SHOWS_SHAPE`.
_MOST_OF_A_BAG, _SHOWS_SHAPE = 30, 15


def without_leaks(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Leave out the features that repeat the label, and name those that may be leaks.

    Columns that the user keeps, or that the model needs, stay.
    """
    bags, width = contents.bags, contents.bags.n_features
    suits_model = width == options.model_width or (bags.feature_names and options.model_features)
    if bags.is_lazy or bags.encoder is not None or suits_model:
        return contents
    names = bags.feature_names or [str(number + 1) for number in range(width)]
    kept = options.given_columns("keep_columns", names)
    outcome = Outcome.of(contents.y, len(bags), contents.task)

    def unkept(found: list[int]) -> list[int]:
        return [at for at in found if at not in kept and at not in leaks]

    leaks: list[int] = []
    y, repeated = contents.y, outcome
    if y is not None and y.dtype.names:  # times seldom repeat, but whether there was an event does
        repeated = replace(Outcome.of(y["event"], len(bags), None), is_known=outcome.is_known)
    leaks = unkept(_repeating_label(bags, y, repeated, options.model_width is not None))
    is_sure = len(bags) >= _MIN_BAGS or not bags.feature_names
    if leaks and not (is_sure or all(_is_label(bags, at, y) for at in leaks)):
        remarks.warn(
            f"Feature column {quoted(names[at] for at in leaks)} follows the label, which in so "
            "few bags can be chance; `ignore_columns` leaves it out."
        )
        return contents
    if leaks and len(leaks) < width:
        remarks.warn(
            f"Left out feature column {quoted(names[at] for at in leaks)}: it repeats the label, "
            "or marks instances in one class only, and so would give the answer away; "
            "`keep_columns` keeps it."
        )
    named: list[int] = []
    for found, finding in (
        (_rising(bags, outcome), "rises from row to row, like a counter or a clock"),
        (_giving_label(bags, outcome), "all but gives the label by itself"),
        (_in_own_ranges(bags, outcome), "fills a range in each bag, like a clock or a position"),
    ):
        if found := [at for at in unkept(found) if at not in named]:
            named += found
            remarks.warn(
                f"Column {quoted(names[at] for at in found)} is a feature, but {finding}. Unless "
                "it is a true measurement, every score will be too good: `ignore_columns` leaves "
                "it out."
            )
    if not 0 < len(leaks) < width:
        return contents
    for at in leaks:
        contents.schema.reassign(names[at], "unused", "it gives the label away")
    return replace(
        contents, bags=bags.take_features([at for at in range(width) if at not in leaks])
    )


def _repeating_label(
    bags: Bags, y: NDArray[Any] | None, outcome: Outcome, is_expected: bool
) -> list[int]:
    """List the columns whose value follows from the bag's label, or that mark one class only."""
    matrix, is_known, last = bags.instances, outcome.is_known, bags.n_features - 1
    labels = outcome.strata if outcome.amounts is None else outcome.amounts
    _, first_bags, codes = np.unique(labels[is_known], return_index=True, return_inverse=True)
    if len(first_bags) < 2 or len(codes) == len(first_bags) or len(matrix) < _MIN_INSTANCES:
        # Too little to show a pattern; but the model's training data lost a column like this.
        return (
            [last] if (is_expected or len(bags) >= _MIN_BAGS) and _is_label(bags, last, y) else []
        )
    starts, sizes = bags.offsets[:-1][is_known], bags.sizes[is_known]
    by_class = matrix[starts[first_bags]]
    screened = slice(None, None, max(1, len(starts) // 200))
    agrees = (matrix[starts[screened]] == by_class[codes[screened]]).all(axis=0)
    differs = (np.diff(np.sort(by_class, axis=0), axis=0) != 0).all(axis=0)
    # An indicator of one class among several counts if enough bags stand on each side.
    n_high = np.bincount(codes) @ (by_class == by_class.max(axis=0))
    differs |= np.minimum(n_high, len(codes) - n_high) >= _MIN_BAGS
    if len(codes) - len(first_bags) < min(_MIN_BAGS, len(codes) // 2):
        return []  # labels that hardly repeat explain anything
    rows = np.repeat(is_known, bags.sizes)
    repeats = [
        at
        for at in np.flatnonzero(agrees & differs).tolist()
        if np.array_equal(matrix[rows, at], np.repeat(by_class[codes, at], sizes))
    ]
    if outcome.amounts is None and len(codes) >= _MIN_INSTANCES:
        repeats += [at for at in _mark_columns(bags) if _marks_one_side(bags, at, outcome, codes)]
    return sorted(set(repeats))


def _mark_columns(bags: Bags) -> list[int]:
    """List the odd two-valued columns among measurements. Where many are so, they are the data."""
    sample = bags.instances[:: _stride(bags)]
    is_extreme = (sample == sample.min(axis=0)) | (sample == sample.max(axis=0))
    found = np.flatnonzero(is_extreme.all(axis=0)).tolist()
    if not bags.feature_names:  # benchmark files end with the instances' labels
        return [at for at in found if at == bags.n_features - 1]
    return found if len(found) <= min(_MOST_NAMED, bags.n_features // 2) else []


def _marks_one_side(bags: Bags, at: int, outcome: Outcome, codes: Codes) -> bool:
    """Whether a column is high somewhere in most bags of some classes, and never in another."""
    marks = bags.instances[:, at]
    if len(np.unique(marks)) != 2:
        return False
    has_mark = np.maximum.reduceat(marks, bags.offsets[:-1])[outcome.is_known] == marks.max()
    is_clean = (np.bincount(codes, has_mark) == 0)[codes]
    if is_clean.all() or not is_clean.any():
        return False
    share = has_mark[~is_clean].mean()
    chance = (1 - has_mark.mean()) ** is_clean.sum()  # that so many bags have no mark
    return bool(share >= 0.5 and chance < (0.1 if share == 1 else 0.002))


def _giving_label(bags: Bags, outcome: Outcome) -> list[int]:
    """List the few columns that sort the instances by their bags' labels, where no others do."""
    if outcome.is_known.sum() < _MIN_BAGS_TO_NAME or bags.n_features < 2:
        return []
    rows = np.arange(0, bags.n_instances, _stride(bags))
    owners = bags.offsets.searchsorted(rows, "right") - 1
    rows, owners = rows[outcome.is_known[owners]], owners[outcome.is_known[owners]]
    if len(rows) < _MIN_BAGS_TO_NAME:
        return []
    values = bags.instances[rows]
    # Sorting is slow, so only the columns that do best in a first look get all their rows sorted.
    few = slice(None, None, 1 + len(rows) // _ROWS_TO_SORT)
    first_look = np.maximum(
        _explained(_unit(values), owners, outcome), _in_stretches(values[few], owners[few], outcome)
    )
    best = np.argsort(-first_look)[:_MOST_RANKED]
    explained = _explained(_ranks(values[:, best]), owners, outcome)
    in_stretches = _in_stretches(values[:, best], owners, outcome)
    by_chance = (2 + np.sqrt(2 * np.log(bags.n_features))) / np.sqrt(len(np.unique(owners)))
    enough = max(_MOSTLY if outcome.amounts is None else _ALL_BUT, by_chance)
    is_found = (explained >= _ALL_BUT) | (in_stretches >= enough)
    if not _are_few(is_found, bags):
        return []
    # The nearer a column comes to giving every label, the better the others may be.
    missed = 1 - np.maximum(explained, in_stretches)[is_found].max() + 2 / len(rows)
    stand_out = explained[~is_found].max() < max(_FAR_AHEAD, 1 - 5 * missed)
    return best[is_found].tolist() if stand_out else []


def _in_stretches(values: NDArray[Any], owners: Positions, outcome: Outcome) -> Floats:
    """Return how well a row's label follows from that of the next row in each column's order.

    That is 1 if each class keeps to its own stretches of the range, wherever they lie, and 0 by
    chance. Rows of one bag share their label anyway, so they do not count as neighbours.
    """
    turns = np.random.default_rng(0).permutation(len(values))  # equal values are in no order
    in_order = owners[turns][np.argsort(values[turns].T, axis=1)]
    if outcome.amounts is None:
        steps = np.diff(outcome.strata[in_order]) != 0
        usual = 1 - np.square(np.bincount(outcome.strata[owners]) / len(owners)).sum()
    else:
        steps = np.square(np.diff(outcome.amounts[in_order]))
        usual = 2 * outcome.amounts[owners].var()
    n_neighbours = np.count_nonzero(np.diff(in_order), axis=1)
    return 1 - steps.sum(axis=1) / (n_neighbours * usual) if usual > 1e-9 else 0.0 * n_neighbours


def _in_own_ranges(bags: Bags, outcome: Outcome) -> list[int]:
    """List the few columns that look like a clock or a position, whatever the order of the rows.

    Either no two bags' ranges overlap; or the values lie evenly in each bag's range, as those of a
    measurement do not, and that range goes with the label.
    """
    size = min(_MOST_OF_A_BAG, int(np.quantile(bags.sizes, 0.1)))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(bags.sizes >= size))
    chosen = chosen[: max(_MIN_BAGS_TO_NAME, bags.n_instances // _stride(bags) // size)]
    if size < 3 or len(chosen) < _MIN_BAGS:
        return []
    rows = bags.offsets[chosen, None] + np.arange(size) * bags.sizes[chosen, None] // size
    values = np.sort(bags.instances[rows], axis=1).astype(np.float64)
    low, high = values[:, 0], values[:, -1]
    varies = (high > low).all(axis=0)
    gaps = np.sort(low, axis=0)[1:] - np.sort(high, axis=0)[:-1]
    is_found = np.asarray(varies & (gaps.min(axis=0) >= 0))
    inner = (values[:, 1:-1] - low[:, None]) / np.where(varies, high - low, 1)[:, None]
    inner = np.sort(inner.reshape(-1, bags.n_features), axis=0)
    uneven = np.abs(inner - np.linspace(0, 1, len(inner))[:, None]).mean(axis=0)
    is_even = varies & (uneven < 0.02 + 0.4 / np.sqrt(len(inner)))
    known = outcome.is_known[chosen]
    if is_even.any() and size >= _SHOWS_SHAPE and known.sum() >= _MIN_BAGS:
        widths, lows, highs = (
            _explained(_unit(each[known]), chosen[known], outcome)
            for each in (high - low, low, high)
        )
        enough = np.clip(16 / known.sum(), _MOSTLY, _ALL_BUT)
        if _are_few(2 * widths > widths.max(), bags):
            is_found |= is_even & (widths > enough)  # one class was recorded for longer
        is_even &= 3 * uneven < np.median(uneven)
        is_found |= is_even & (np.max([widths, lows, highs], axis=0) > enough)
    return np.flatnonzero(is_found).tolist() if _are_few(is_found, bags) else []


def _are_few(is_found: Mask, bags: Bags) -> bool:
    """Whether some columns stand out. Where many are so, they are the data."""
    return bool(0 < is_found.sum() <= min(_MOST_NAMED, bags.n_features - 1))


def _rising(bags: Bags, outcome: Outcome) -> list[int]:
    """List the columns that only rise, or only fall, down the file or within each bag.

    Instances are often sorted by a measurement, such as their size. So within bags, a column counts
    only if it looks like a counter, or if its range goes with the label.
    """
    rows = np.arange(0, bags.n_instances - 1, _stride(bags))
    matrix, starts = bags.instances, bags.offsets[:-1]
    down_file = _only_one_way(np.diff(matrix[rows], axis=0), 0)
    rows = rows[~np.isin(rows + 1, starts)]
    within = np.flatnonzero(_only_one_way(matrix[rows + 1] - matrix[rows], 0.9) & ~down_file)
    is_suspect = np.array([is_whole(matrix[rows, at]) for at in within], bool)
    if len(within) and outcome.is_known.sum() >= _MIN_BAGS:
        known = np.flatnonzero(outcome.is_known)
        for ends in (starts, bags.offsets[1:] - 1):
            is_suspect |= (
                _explained(_ranks(matrix[np.ix_(ends[known], within)]), known, outcome) > _FAR_AHEAD
            )
    return sorted([*np.flatnonzero(down_file).tolist(), *within[is_suspect].tolist()])


def _only_one_way(steps: NDArray[Any], least_share: float) -> Mask:
    """Mark the columns whose steps have one sign, too often for chance."""
    n_up, n_down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    most, fewest = np.maximum(n_up, n_down), np.minimum(n_up, n_down)
    needed = max(_MIN_STEPS + np.log2(steps.shape[1]), least_share * len(steps))
    return np.asarray((most >= needed) & (50 * fewest <= most))


def _explained(ranks: Floats, owners: Positions, outcome: Outcome) -> Floats:
    """Return how well each column ranks its rows by the labels of their bags, from 0 to 1."""
    if outcome.amounts is not None:
        return np.square(_ranks(outcome.amounts[owners, None]).T @ ranks).ravel()
    _, codes, counts = np.unique(outcome.strata[owners], return_inverse=True, return_counts=True)
    if not 1 < len(counts) < len(np.unique(owners)) / 2:
        return np.zeros(ranks.shape[1])
    most = 1 - np.sum((counts / len(codes)) ** 3)  # what a column that sorts the classes reaches
    return np.square(np.eye(len(counts))[codes].T @ ranks).T @ (1 / counts) / most


def _ranks(values: NDArray[Any]) -> Floats:
    """Return each column's ranks, with mean 0 and length 1. Equal values share theirs."""
    columns = zip(np.sort(values, axis=0).T, values.T, strict=True)
    ranks = [known.searchsorted(own) + known.searchsorted(own, "right") for known, own in columns]
    return _unit(np.transpose(ranks))


def _unit(values: NDArray[Any]) -> Floats:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-30)


def _stride(bags: Bags) -> int:
    return max(
        1, bags.n_instances // min(_SCREENED_ROWS, max(100, _SCREENED_VALUES // bags.n_features))
    )


def _is_label(bags: Bags, at: int, y: NDArray[Any] | None) -> bool:
    if y is None or y.ndim > 1 or y.dtype.names:
        return False
    try:
        return np.array_equal(
            bags.instances[:, at], np.repeat(y.astype(str).astype(float), bags.sizes)
        )
    except ValueError:  # labels are words
        return False
