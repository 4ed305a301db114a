"""Plots of one batch of bags. Each takes and returns matplotlib axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bagwise._arrays.types import Columns, Floats
from bagwise.bags import Bags
from bagwise.embedding.bag_map import map_bags
from bagwise.report.axes import add_legend, new_axes
from bagwise.report.heat_maps import COLOURS, Grid
from bagwise.tasks import task_of
from bagwise.tasks.predictions import last_step, prediction_table

_BELOW, _ABOVE = "#7fa3cc", "#ff7a00"
# Strong colours first, then their pale versions. Orange is kept for what is above a threshold.
_PALETTE = [colormaps["tab20"](at) for at in (0, *range(4, 20, 2), 1, *range(5, 20, 2))]
_MOST_NAMED = len(_PALETTE)


def plot_scores(
    scores: Any,
    threshold: float | None = None,
    ax: Axes | None = None,
    name: str = "novelty score",
    *,
    bags: Any = None,
    limits: tuple[float, float] | None = None,
) -> Axes:
    """Draw a histogram of bags' scores, with the threshold marked.

    Scores that lie very far from the rest are counted above the plot, and have no bar.

    Parameters
    ----------
    scores : array of shape (n_bags,), or a fitted model
        A model scores `bags`, and also gives the threshold and the name.
    threshold : float, optional
        Where to draw a line. The bars above it are orange.
    ax : matplotlib Axes, optional
        The default is a new figure.
    name : str, default="novelty score"
        The label of the horizontal axis.
    bags : Bags, list of 2-D arrays, or 3-D array, optional
        The bags to score, when a model is given.
    limits : (float, float), optional
        The range that the bars cover, such as (0, 1) for probabilities. The default suits the
        scores.

    Returns
    -------
    matplotlib Axes
    """
    if hasattr(scores, "get_params"):
        model, _, table = _predicted(scores, bags)
        task = task_of(model)
        scores, name = table[task.score_column], task.score_column.replace("_", " ")
        threshold = task.threshold(model, table) if threshold is None else threshold
    ax = ax or new_axes(5.5, 3.4)
    values = np.asarray(scores, dtype=float)
    first, third = np.quantile(values, [0.25, 0.75])
    if limits or third > first:  # one wild bag must not squeeze the rest into a single bar
        low, high = limits or (first - 10 * (third - first), third + 10 * (third - first))
        if len(below := values[values < low]):
            ax.set_title(f"← {len(below):,} more, down to {below.min():.3g}", loc="left", size=9)
        if len(above := values[values > high]):
            ax.set_title(f"{len(above):,} more, up to {above.max():.3g} →", loc="right", size=9)
        values = values[(low <= values) & (values <= high)]
    if threshold is None or not np.isfinite(threshold):
        ax.hist(values, _bar_edges(limits or values).tolist(), color=_BELOW)
    else:
        edges = _bar_edges(np.append(limits or values, threshold))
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
    coordinates: Any,
    labels: ArrayLike | None = None,
    ax: Axes | None = None,
    stressed: ArrayLike | None = None,
    *,
    bags: Any = None,
    colours: Mapping[str, Any] | None = None,
) -> Axes:
    """Draw bags as points coloured by label; those marked in `stressed` are triangles.

    Parameters
    ----------
    coordinates : array of shape (n_bags, 2), or a fitted model
        With a model, `bags` are laid out so that similar ones lie close.
    labels : array of shape (n_bags,), optional
        The default is the model's predictions, or else one colour for all.
    ax : matplotlib Axes, optional
        The default is a new figure.
    stressed : array of bool of shape (n_bags,), optional
        Bags to draw attention to. Their labels are named in the legend however rare they are.
    bags : Bags, list of 2-D arrays, or 3-D array, optional
        The bags to draw, when a model is given.
    colours : mapping of label to matplotlib colour, optional
        Give the same one to several maps, so that a label looks the same in each. With a model,
        that is so by default.

    Returns
    -------
    matplotlib Axes
    """
    if hasattr(coordinates, "get_params"):
        model, prepared, table = _predicted(coordinates, bags)
        coordinates, labels = map_bags(prepared), table["prediction"] if labels is None else labels
        colours = colours or label_colours(model, labels)
    ax = ax or new_axes(5.5, 3.4)
    x, y = np.asarray(coordinates).T
    names = np.full(len(x), "bags") if labels is None else np.asarray(labels).astype(str)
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
        colour = (colours or {}).get(name, _PALETTE[index])
        marker = "^" if marked[own].all() else "o"
        handles.append(
            ax.scatter(x[own], y[own], s=size, color=colour, marker=marker, linewidths=0)
        )
    scale = (26 / size) ** 0.5
    add_legend(ax, handles, named, loc="upper left", bbox_to_anchor=(1, 1), markerscale=scale)
    ax.set_axis_off()
    return ax


def label_colours(model: Any, labels: ArrayLike) -> dict[str, Any]:
    """Give each of a model's answers one colour, whichever of them a batch happens to hold."""
    present = np.unique(np.asarray(labels).astype(str)).tolist()
    if model.task == "pu":
        known, above = [], str(model.positive_label_)
    else:
        known = [str(name) for name in getattr(model, "classes_", ())]
        above = str(getattr(model, "novel_label_", ""))
    names = [name for name in dict.fromkeys([*known, *present]) if name != above]
    # With more names than colours, those that are drawn must share the colours out.
    fixed = dict(zip(names, _PALETTE, strict=False)) if len(names) <= len(_PALETTE) else {}
    return fixed | {above: _ABOVE}


def plot_heat_map(
    x: ArrayLike,
    y: ArrayLike,
    scores: ArrayLike,
    ax: Axes | None = None,
    reach: float | None = None,
) -> Axes:
    """Draw a slide's instance scores at their patch coordinates: red for, blue against.

    The colours run from `-reach` to `reach`, by default the strongest score. Give several slides
    the same `reach` to compare them.

    Parameters
    ----------
    x, y : array of shape (n_instances,)
        Each patch's position on the slide, as in ``bags.origins``.
    scores : array of shape (n_instances,)
        One bag's entry of ``model.instance_scores(bags)``.
    ax : matplotlib Axes, optional
        The default is a new figure.
    reach : float, optional
        The score that gets the deepest colour. Lower it to see faint evidence.

    Returns
    -------
    matplotlib Axes
    """
    ax = ax or new_axes(3.2, 2.2)
    grid = Grid.of(x, y, scores)
    reach = reach or np.nanmax(np.abs(grid.scores)) or 1.0
    right, bottom = grid.size + np.array([grid.left, grid.top])
    extent = (grid.left, right, bottom, grid.top)
    image = ax.imshow(
        grid.scores, cmap=COLOURS, vmin=-reach, vmax=reach, extent=extent, interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.8)
    ax.set_axis_off()
    return ax


def _bar_edges(values: ArrayLike) -> Floats:
    """Cover the values with 40 bars. Values that differ only by rounding count as one."""
    low, high = np.min(values), np.max(values)
    if high - low <= 1e-9 * abs(high):
        margin = abs(high) / 10 or 0.5
        low, high = low - margin, high + margin
    return np.linspace(low, high, 41)


def _predicted(model: Any, bags: Any) -> tuple[Any, Bags, Columns]:
    if bags is None:
        raise ValueError("To plot what a model says, give the bags too, as bags=...")
    model, bags = last_step(model, bags)
    return model, bags, prediction_table(model, bags)
