"""Plots of one batch of bags. Each takes and returns matplotlib axes."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bagwise.report.axes import add_legend, new_axes

_BELOW, _ABOVE = "#7fa3cc", "#ff7a00"
_MOST_NAMED = 18


def plot_scores(
    scores: ArrayLike,
    threshold: float | None = None,
    ax: Axes | None = None,
    name: str = "novelty score",
) -> Axes:
    """Draw a histogram of bags' scores, with the threshold marked."""
    ax = ax or new_axes(5.5, 3.4)
    values = np.asarray(scores, dtype=float)
    first, third = np.quantile(values, [0.25, 0.75])
    if third > first:  # one wild bag must not squeeze the rest into a single bar
        values = np.clip(values, first - 10 * (third - first), third + 10 * (third - first))
    if threshold is None or not np.isfinite(threshold):
        ax.hist(values, 40, color=_BELOW)
    else:
        edges = np.histogram_bin_edges(np.append(values, threshold), 40)
        width = edges[1] - edges[0]  # move the bars so that the threshold falls between two
        edges = np.append(edges, edges[-1] + width) - (edges[0] - threshold) % width
        for side, colour in ((values <= threshold, _BELOW), (values > threshold, _ABOVE)):
            ax.hist(values[side], edges.tolist(), color=colour)
        ax.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        ax.legend(frameon=False)
    ax.set(xlabel=name, ylabel="bags")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_map(
    coordinates: ArrayLike,
    labels: ArrayLike,
    ax: Axes | None = None,
    stressed: ArrayLike | None = None,
) -> Axes:
    """Draw bags as points coloured by label; those marked in `stressed` are triangles."""
    ax = ax or new_axes(5.5, 3.4)
    (x, y), names = np.asarray(coordinates).T, np.asarray(labels).astype(str)
    marked = np.zeros(len(names), bool) if stressed is None else np.asarray(stressed)
    distinct, counts = np.unique(names, return_counts=True)
    weight = counts + len(names) * np.isin(distinct, names[marked])
    named = np.sort(distinct[np.argsort(-weight, kind="stable")[:_MOST_NAMED]])
    size = float(np.clip(6000 / len(names), 4, 26))
    rest = ~np.isin(names, named)
    ax.scatter(x[rest], y[rest], s=size, color="#d0d4da", linewidths=0)
    handles = []
    for index, name in enumerate(named):
        own = names == name
        colour = colormaps["tab20"](2 * index % 20 + index // 10)
        marker = "^" if marked[own].all() else "o"
        handles.append(
            ax.scatter(x[own], y[own], s=size, color=colour, marker=marker, linewidths=0)
        )
    scale = (26 / size) ** 0.5
    add_legend(ax, handles, named, loc="upper left", bbox_to_anchor=(1, 1), markerscale=scale)
    ax.set_axis_off()
    return ax


def plot_heat_map(x: ArrayLike, y: ArrayLike, scores: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw a slide's instance scores at their patch coordinates: red for, blue against."""
    ax = ax or new_axes(2.6, 2.2)
    values = np.asarray(scores, dtype=float)
    columns, rows = _cells(x), _cells(y)
    grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    np.fmax.at(grid, (rows, columns), values)  # where patches share a cell, the strongest shows
    reach = np.abs(values).max() or 1.0
    extent: Any = (np.min(x), np.max(x) + 1, np.max(y) + 1, np.min(y))
    ax.imshow(
        grid, cmap="coolwarm", vmin=-reach, vmax=reach, extent=extent, interpolation="nearest"
    )
    ax.set_axis_off()
    return ax


def _cells(positions: ArrayLike, most: int = 200) -> Any:
    """Number the patches along one axis by the usual step between them."""
    values = np.asarray(positions, dtype=float)
    gaps = np.abs(np.diff(values))
    step = (
        max(np.quantile(gaps[gaps > 0], 0.05, method="lower"), np.ptp(values) / most)
        if gaps.any()
        else 1
    )
    return np.round((values - values.min()) / step).astype(int)
