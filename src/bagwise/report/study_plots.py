"""Curves of held-out scores and probabilities. Each draws on the axes given, and returns them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bagwise._arrays.types import Floats, Mask
from bagwise.evaluation.study import Study
from bagwise.report.axes import add_legend, new_axes, use_colours_of
from bagwise.report.plot_sources import studies_in
from bagwise.tasks.scoring.base import NOVEL, Key
from bagwise.tasks.scoring.classes import ClassScoring
from bagwise.tasks.scoring.curves import calibration_bins

_SIZE = 4.6, 3.8
_MOST_CURVES = 10
_GRID = np.linspace(0, 1, 501)
_DIAGONAL = [0, 1], [0, 1]

Curve = tuple[Floats, Floats]
Ranking = tuple[Mask, Floats]


def plot_roc(
    source: Any,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
    positive: Any = None,
) -> Axes:
    """Draw ROC curves: the share of a class that is found, against the share of false alarms.

    With two classes there is a curve for each method. With more, there is one for each class, of
    the best method. Where the figures are means over splits, so is each curve.

    Parameters
    ----------
    source : Results, fitted model, or dict of name to fitted model
        What `evaluate` returned, or models to test on `bags` and `y`.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y : optional
        For fitted models, test bags and their true labels.
    data, method : str, optional
        For `Results`, the data set if there are several, and a single method to draw.
    positive : label, optional
        Which of two classes the curves are for. By default it is the one whose name marks a
        finding, such as "tumour", or else the rarer.

    Returns
    -------
    matplotlib Axes
    """
    return _draw_roc(_need_curves(studies_in(source, bags, y, data, method, positive)), ax)


def plot_precision_recall(
    source: Any,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
    positive: Any = None,
) -> Axes:
    """Draw the share of right answers for a class, against the share of it that is found.

    Parameters
    ----------
    source : Results, fitted model, or dict of name to fitted model
        What `evaluate` returned, or models to test on `bags` and `y`.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y, data, method, positive : optional
        As for `plot_roc`.

    Returns
    -------
    matplotlib Axes
    """
    return _draw_precision(_need_curves(studies_in(source, bags, y, data, method, positive)), ax)


def plot_calibration(
    source: Any,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
    positive: Any = None,
) -> Axes:
    """Draw how often predicted classes came true, against their probability, in ten bins.

    Parameters
    ----------
    source : Results, fitted model, or dict of name to fitted model
        What `evaluate` returned, or models to test on `bags` and `y`.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y, data, method, positive : optional
        As for `plot_roc`.

    Returns
    -------
    matplotlib Axes
    """
    if not (forecasts := _forecasts(studies_in(source, bags, y, data, method, positive))):
        raise ValueError("A calibration plot needs a method that gives probabilities of classes.")
    return _draw_calibration(forecasts, ax)


def curve_plots(
    studies: dict[str, Study], positive_name: str | None = None
) -> Iterator[tuple[Axes, str]]:
    """Yield each of these plots that the studies allow, with its caption.

    `positive_name` is the user's label for the positive class, where the studies lack it.
    """
    best, first = next(iter(studies.items()))
    positive, kind = positive_name or first.scoring.positive, first.scoring.part_name
    if curves := _curves(studies):
        if positive is None:
            n_all = len(first.scoring.rankings(first.truth, first.answers))
            which = f"each {kind}" if len(curves) == n_all else f"the {len(curves)} commonest"
            subject = f"{best}, for {which} against the rest"
        else:
            subject = "the hidden class" if positive == NOVEL else f"the class {positive!r}"
        mean = "" if first.strata is None else " Each is a mean over the splits."
        names = curves if positive is None else studies
        caption = (
            f"ROC curves of {subject}: how much is found, for each rate of false alarms. Higher is "
            f"better, and the dashed line is chance.{mean}"
        )
        yield _draw_roc(curves, _axes_for(curves, names)), caption
        caption = (
            f"Precision-recall curves of {subject}: how many of the bags picked out are right, as "
            f"more are found. Any dashed line is chance.{mean}"
        )
        yield _draw_precision(curves, _axes_for(curves, names)), caption
    if forecasts := _forecasts(studies):
        event = "each bag's likeliest class" if positive is None else f"the class {positive!r}"
        caption = (
            f"Calibration of the probability of {event}. On the dashed line, a probability "
            "of 0.8 comes true 8 times in 10. Larger dots hold more bags."
        )
        yield _draw_calibration(forecasts, _axes_for(forecasts, studies)), caption


def _axes_for(drawn: Iterable[str], among: Iterable[str]) -> Axes:
    return use_colours_of(new_axes(*_SIZE), drawn, among)


def _curves(studies: dict[str, Study]) -> dict[str, list[tuple[Ranking, float]]]:
    """For each curve to draw, list the rankings whose mean it is, with their weights."""
    first = next(iter(studies.values()))
    if (positive := first.scoring.positive) is not None:
        sources = {method: (study, positive) for method, study in studies.items()}
    else:
        rankings = first.scoring.rankings(first.truth, first.answers)
        commonest = sorted(rankings, key=lambda name: -rankings[name][0].sum())[:_MOST_CURVES]
        sources = {name: (first, name) for name in rankings if name in commonest}
    curves = {
        title: [
            (ranking, study.stratum_weight(part, Key(study.scoring.signal)))
            for _, part in study.parts
            if (ranking := part.scoring.rankings(part.truth, part.answers).get(name))
            and 0 < ranking[0].sum() < len(ranking[0])
        ]
        for title, (study, name) in sources.items()
    }
    return {title: own for title, own in curves.items() if own}


def _need_curves(studies: dict[str, Study]) -> dict[str, list[tuple[Ranking, float]]]:
    if not (curves := _curves(studies)):
        raise ValueError("This plot needs scores for a class, and test bags with and without it.")
    return curves


def _forecasts(studies: dict[str, Study]) -> dict[str, Ranking]:
    return {
        method: judged
        for method, study in studies.items()
        if isinstance(study.scoring, ClassScoring)
        and (judged := study.scoring.forecasts(study.truth, study.answers))
    }


def _draw_roc(curves: Mapping[str, list[tuple[Ranking, float]]], ax: Axes | None) -> Axes:
    def points(hits: Floats, misses: Floats) -> Curve:
        return np.r_[0, misses / misses[-1]], np.r_[0, hits / hits[-1]]

    def on_grid(x: Floats, y: Floats) -> Floats:
        return np.r_[0, np.interp(_GRID[1:], x, y)]

    lines = {name: _mean_curve(own, points, on_grid) for name, own in curves.items()}
    return _draw(lines, ax, "False alarms (1 − specificity)", "Found (sensitivity)", _DIAGONAL)


def _draw_precision(curves: Mapping[str, list[tuple[Ranking, float]]], ax: Axes | None) -> Axes:
    def points(hits: Floats, misses: Floats) -> Curve:
        precision = hits / (hits + misses)
        return np.r_[0, hits / hits[-1]], np.r_[precision[0], precision]

    def on_grid(x: Floats, y: Floats) -> Floats:
        return y[np.searchsorted(x, _GRID)]

    lines = {name: _mean_curve(own, points, on_grid) for name, own in curves.items()}
    shares = {
        np.average([is_true.mean() for (is_true, _), _ in own], weights=[w for _, w in own])
        for own in curves.values()
    }
    chance = ([0, 1], [*shares] * 2) if len(shares) == 1 else None
    return _draw(lines, ax, "Found (recall)", "Right (precision)", chance, drawstyle="steps-pre")


def _draw_calibration(forecasts: Mapping[str, Ranking], ax: Axes | None) -> Axes:
    curves, counts = {}, []
    for name, (came_true, chances) in forecasts.items():
        bins = np.unique(calibration_bins(chances), return_inverse=True)[1]
        counts.append(sizes := np.bincount(bins))
        curves[name] = np.bincount(bins, chances) / sizes, np.bincount(bins, came_true) / sizes
    ax = _draw(curves, ax, "Predicted probability", "Share that came true", _DIAGONAL, linewidth=1)
    for line, sizes in zip(ax.lines[-len(counts) - 1 :], counts, strict=False):
        ax.scatter(*line.get_data(), s=6 + 200 * sizes / sizes.sum(), color=line.get_color())
    return ax


def _mean_curve(
    rankings: list[tuple[Ranking, float]],
    points: Callable[[Floats, Floats], Curve],
    on_grid: Callable[[Floats, Floats], Floats],
) -> Curve:
    """Average curves by their heights, so that the area is the mean of theirs."""
    curves = [points(*_counts(*ranking)) for ranking, _ in rankings]
    if len(curves) == 1:
        return curves[0]
    heights = [on_grid(*curve) for curve in curves]
    return _GRID, np.average(heights, axis=0, weights=[weight for _, weight in rankings])


def _counts(is_true: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """Count the true and the other bags at or above each distinct score, from the highest down."""
    levels = np.unique(-scores, return_inverse=True)[1]
    hits = np.bincount(levels, is_true).cumsum(dtype=float)
    return hits, np.bincount(levels).cumsum() - hits


def _draw(
    curves: Mapping[str, Any], ax: Axes | None, across: str, up: str, chance: Any, **style: Any
) -> Axes:
    ax = ax or new_axes(*_SIZE)
    lines = [ax.plot(*points, **style)[0] for points in curves.values()]
    if chance:
        ax.plot(*chance, color="0.6", linestyle="--", linewidth=1, zorder=1)
    ax.set(xlabel=across, ylabel=up, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, lines, list(curves))
    return ax
