"""Plots of an evaluation. Each draws on the axes it is given, or on new ones, and returns them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bagwise.evaluation.results import Results
from bagwise.evaluation.statistics import FriedmanTest
from bagwise.evaluation.study import Study
from bagwise.evaluation.trial import objective_history
from bagwise.evaluation.wording import number
from bagwise.report.axes import add_legend, new_axes, shortened
from bagwise.report.plot_sources import chosen_data, is_measured, named_models, studies_in
from bagwise.tasks.scoring.base import Key

_MAX_NUMBERED_CELLS = 16
_MAX_TICKS = 50


def plot_confusion(
    counts: Any,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
) -> Axes:
    """Draw what the bags of each class were called, as percentages of that class.

    Parameters
    ----------
    counts : Results, fitted model, or array of shape (n_classes, n_classes)
        An array has the true classes in rows, as `Results.confusion` returns them.
    names : sequence of str, optional
        The classes of an array.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y : optional
        For a fitted model, test bags and their true labels.
    data, method : str, optional
        For `Results`, the data set if there are several, and the method if not the best.

    Returns
    -------
    matplotlib Axes
    """
    if is_measured(counts):
        counts, names = _confusion(next(iter(studies_in(counts, bags, y, data, method).values())))
    if names is None or not len(names):
        raise ValueError(
            "A confusion matrix needs answers that are classes, or counts and `names`."
        )
    table = np.asarray(counts, dtype=float)
    side = min(2.4 + 0.32 * len(names), 9)
    ax = ax or new_axes(side, side)
    occurs = table.sum(axis=1) > 0
    shares = 100 * table[occurs] / table[occurs].sum(axis=1, keepdims=True)
    rows = [name for name, present in zip(names, occurs, strict=True) if present]
    _draw_cells(ax, shares, rows, names, "{:.0f}".format, vmin=0, vmax=100)
    ax.set(xlabel="Prediction", ylabel="True class (rows in %)")
    return ax


def plot_class_bars(
    classes: Results | Sequence[str],
    scores: Mapping[str, ArrayLike] | None = None,
    measure: str | None = None,
    ax: Axes | None = None,
    *,
    data: str | None = None,
) -> Axes:
    """Draw a group of bars for each hidden class, prior or fold, with one bar per method.

    For `Results`, a dashed line across each group shows what chance would score there.

    Parameters
    ----------
    classes : Results, or sequence of str
        What `evaluate` returned, or a name for each group of bars.
    scores : mapping of method name to array of shape (n_classes,), optional
        The heights, unless they come from `Results`.
    measure : str, optional
        For `Results`, the measure to draw; otherwise the label of the vertical axis.
    ax : matplotlib Axes, optional
        The default is a new figure.
    data : str, optional
        For `Results`, the data set if there are several.

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(classes, Results):
        methods = list(studies_in(classes, data=data))
        return case_scores(classes, chosen_data(classes, data), methods, measure).draw(ax)
    if scores is None:
        raise ValueError("Give the results of an evaluation, or classes and their `scores`.")
    ax = ax or new_axes(min(max(0.16 * len(classes) * (len(scores) + 1), 4.5), 11), 3.4)
    width = 0.8 / len(scores)
    colours = colormaps["tab10" if len(scores) <= 10 else "tab20"]
    bars = [
        ax.bar(
            np.arange(len(classes)) - 0.4 + (position + 0.5) * width,
            np.asarray(values, dtype=float),
            width,
            color=colours(position % colours.N),
        )
        for position, values in enumerate(scores.values())
    ]
    _name_ticks(ax.xaxis, classes, slanted=True)
    ax.set_ylabel(measure or "score", parse_math=False)
    ax.set_axisbelow(True)
    ax.grid(axis="y", color="0.9")
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, bars, list(scores), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_critical_difference(
    test: Results | FriedmanTest, ax: Axes | None = None, *, bars: bool = True
) -> Axes:
    """Draw mean ranks; `bars` join methods that Nemenyi's test cannot tell apart (Demšar 2006).

    Parameters
    ----------
    test : Results or FriedmanTest
        An evaluation of at least two methods on at least two data sets, or its test.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bars : bool, default=True
        False shows the ranks alone, for when another test decides which methods differ.

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(test, Results):
        test = test.friedman(test.measure)
    names, ranks = list(test.mean_ranks), np.array(list(test.mean_ranks.values()))
    n_methods, n_left = len(names), (len(names) + 1) // 2
    runs = _indistinguishable_runs(test) if bars else []
    first_row = 0.8 + 0.35 * len(runs)
    ax = ax or new_axes(7, 1.1 + 0.28 * (first_row + n_left))

    for position, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        on_left = position < n_left
        row = first_row + (position if on_left else n_methods - 1 - position)
        edge = 1 if on_left else n_methods
        ax.plot([rank, rank, edge], [0, row, row], color="0.35", linewidth=1, clip_on=False)
        ax.annotate(
            f"{shortened(name)} ({rank:.2f})",
            (edge, row),
            xytext=(-6 if on_left else 6, 0),
            textcoords="offset points",
            ha="right" if on_left else "left",
            va="center",
            parse_math=False,
        )
    for row, (first, last) in enumerate(runs):
        ends, height = ranks[[first, last]], 0.45 + 0.35 * row
        ax.plot(ends, [height, height], color="C0", linewidth=4, clip_on=False)

    ax.set(xlim=(1, n_methods), ylim=(first_row + n_left - 0.5, 0), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    gap = f" (critical difference {test.critical_difference:.2f} at α = {test.alpha:g})"
    ax.set_xlabel(f"Mean rank on {test.n_datasets} data sets{gap * bars}")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax


def plot_convergence(histories: Any, ax: Axes | None = None, *, data: str | None = None) -> Axes:
    """Draw how training's objective fell, divided by its first value so that all share a scale.

    Parameters
    ----------
    histories : Results, fitted model, or mapping of name to fitted model or array
        Of `Results`, each method's first split is drawn.
    ax : matplotlib Axes, optional
        The default is a new figure.
    data : str, optional
        For `Results`, the data set if there are several.

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(histories, Results):
        histories = first_histories(histories, chosen_data(histories, data), histories.methods)
    elif is_measured(histories):
        found = {name: objective_history(model) for name, model in named_models(histories).items()}
        histories = {name: history for name, history in found.items() if history}
    if not histories:
        raise ValueError(
            "There is nothing to plot: none of these methods trains in steps that it records."
        )
    ax = ax or new_axes(5, 3.4)
    curves = [np.asarray(history, dtype=float) for history in histories.values()]
    lines = [ax.plot(curve / (abs(curve[0]) or 1))[0] for curve in curves]
    ax.set(xlabel="Step", ylabel="Objective / first value")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, lines, list(histories))
    return ax


def plot_parameter_grid(
    scores: Any, ax: Axes | None = None, *, data: str | None = None, method: str | None = None
) -> Axes:
    """Draw a heat map of a method's scores over the ``grid`` of an evaluation.

    The last parameter runs across, and the combinations of any others run down.

    Parameters
    ----------
    scores : Results, or the table that `Results.grid_scores` returns
        The evaluation must have been run with a ``grid``.
    ax : matplotlib Axes, optional
        The default is a new figure.
    data, method : str, optional
        For `Results`, the data set if there are several, and the method if not the first.

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(scores, Results):
        method = method or next(iter(scores.variants.values())).base
        scores = scores.grid_scores(chosen_data(scores, data), method, scores.measure)
    *down, across, measure = scores.columns
    cells = {(", ".join(row[:-2]), row[-2]): row[-1] for row in scores.rows()}
    rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    values = np.array([[cells[row, column] for column in columns] for row in rows], dtype=float)
    ax = ax or new_axes(min(2 + 0.75 * len(columns), 10), min(1.3 + 0.5 * len(rows), 10))
    _draw_cells(ax, values, rows, columns, number, aspect="auto")
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(", ".join(down), parse_math=False)
    ax.set_title(measure, fontsize="medium")
    return ax


class CaseScores(NamedTuple):
    """A measure on each hidden class, prior or fold: each method's mean, and that of chance."""

    cases: list[str]
    by_method: dict[str, Any]
    heading: str
    chance: list[float]

    def draw(self, ax: Axes | None = None) -> Axes:
        """Draw the bars, and chance as a dashed line across each group of them."""
        ax = plot_class_bars(self.cases, self.by_method, self.heading, ax)
        middles = np.arange(len(self.cases))
        ax.hlines(self.chance, middles - 0.5, middles + 0.5, "black", "--", linewidth=1)
        return ax


def case_scores(
    results: Results, data: str, methods: list[str], measure: str | None = None
) -> CaseScores:
    """Gather a measure, by default the one that methods are judged by, case by case."""
    protocol, rows = results.protocol, results.splits().filter(**results.place(data))
    if measure is None:  # a fold of one class lacks some measures
        measure = (
            protocol.scoring.headline if rows[results.measure].has_nulls() else results.measure
        )
    results.scores(measure)  # refuses one that there is not
    means = rows.group_by("method", protocol.case_name, maintain_order=True).agg(pl.mean(measure))
    scores = {method: means.filter(method=method)[measure].to_numpy() for method in methods}
    cases = means.filter(method=methods[0])[protocol.case_name].to_list()
    study = results.studies[data, methods[0]]
    case_of_row = np.array([split.case for split in results.plans[data][1]])[study.folds]
    chance = [study[case_of_row == case].chance.get(Key(measure), np.nan) for case in cases]
    heading = getattr(protocol.scoring.measures.get(measure), "heading", measure)
    return CaseScores(cases, scores, heading, chance)


def first_histories(results: Results, data: str, methods: list[str]) -> dict[str, list[float]]:
    """Return the objective's history on the first split, of each method that has one."""
    firsts = {
        m: r.outcome.objective_history for m in methods for r in results.records_of(data, m)[:1]
    }
    return {m: curve for m, curve in firsts.items() if len(curve) > 1 and m in results.variants}


def _confusion(study: Study) -> tuple[np.ndarray, list[str]]:
    """Where the figures are means over splits, so are the rows of the matrix."""
    counts, names = study.confusion()
    if study.strata is None or study.weighs_strata:
        return counts, names
    shares = np.zeros(counts.shape)
    for _, part in study.parts:
        own, its_names = part.confusion()
        places = [names.index(name) for name in its_names]
        shares[np.ix_(places, places)] += own / np.maximum(own.sum(axis=1, keepdims=True), 1)
    return shares, names


def _indistinguishable_runs(test: FriedmanTest) -> list[tuple[int, int]]:
    """Return the longest runs of neighbouring methods within which no two differ."""
    names = list(test.mean_ranks)
    ends = [
        max(last for last, other in enumerate(names) if not test.differ(name, other))
        for name in names
    ]
    steps = enumerate(pairwise([0, *ends]))
    return [(first, last) for first, (before, last) in steps if last > max(before, first)]


def _draw_cells(
    ax: Axes,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    write: Callable[[float], str],
    **style: Any,
) -> None:
    image = ax.imshow(values, cmap="Blues", **style)
    _name_ticks(ax.xaxis, columns, slanted=True)
    _name_ticks(ax.yaxis, rows, slanted=False)
    if max(values.shape) > _MAX_NUMBERED_CELLS:
        ax.figure.colorbar(image, ax=ax, shrink=0.7)
        return
    for (row, column), value in np.ndenumerate(values):
        text = "failed" if np.isnan(value) else write(value)
        colour = "white" if np.asarray(image.norm(value)) > 0.6 else "black"
        if text != "0":
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")


def _name_ticks(axis: Any, names: Sequence[str], slanted: bool) -> None:
    # Counted from the end, so that "novel" keeps its name when only some ticks get one.
    shown = range(len(names))[:: -(1 + (len(names) - 1) // _MAX_TICKS)]
    labels = [shortened(names[position]) for position in shown]
    crowded = slanted and max(map(len, labels)) > 5
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(shown, labels, parse_math=False, **slant)
