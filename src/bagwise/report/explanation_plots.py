"""Figures of a cohort's populations."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bagwise.cohort.population import Population
from bagwise.evaluation.explanation import Explanation
from bagwise.evaluation.wording import pvalue
from bagwise.report.axes import add_legend, new_axes, shortened

_MOST_MARKERS, _MOST_DOTS = 24, 300
_OTHERS = "0.8"


def plot_shares(explanation: Explanation, population: int = 1, ax: Axes | None = None) -> Axes:
    """Draw a population's share of each bag, by class, with a box of the quartiles.

    Parameters
    ----------
    explanation : Explanation
        What `explain_cohort` returned.
    population : int, default=1
        Which population to draw. They are numbered from 1, the most significant first.
    ax : matplotlib Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if not 1 <= population <= len(explanation.populations):
        raise ValueError(f"There is no population {population}.")
    own, classes = explanation.populations[population - 1], explanation.classes
    names = [f"{shortened(str(name))} ({members.sum():,})" for name, members in classes.items()]
    is_crowded = sum(map(len, names)) > 44
    room = 0.06 * max(map(len, names)) if is_crowded else 0  # for slanted names
    ax = ax or new_axes(max(4.2, 0.45 * len(classes)) + room, 3.2 + room)
    shares = [100 * own.shares[members] for members in classes.values()]
    ax.boxplot(shares, widths=0.6, showfliers=False, medianprops={"color": "black"})
    rng = np.random.default_rng(0)
    for place, values in enumerate(shares, 1):
        dots = rng.permutation(values)[:_MOST_DOTS]
        across = place + rng.uniform(-0.2, 0.2, len(dots))
        ax.scatter(across, dots, 12, _colour(own), alpha=0.7, linewidths=0)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
    ax.set_xticks(range(1, len(names) + 1), names, parse_math=False, **slant)
    ax.set_ylabel("share of the bag (%)")
    title = f"{_name(own)}\ncorrected p = {pvalue(own.pvalue)}"
    ax.set_title(title, fontsize="medium", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_markers(explanation: Explanation, ax: Axes | None = None) -> Axes:
    """Draw each population's mean in the strongest features, above that of similar instances.

    Parameters
    ----------
    explanation : Explanation
        What `explain_cohort` returned.
    ax : matplotlib Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib Axes
    """
    found, bags = explanation.significant, explanation.bags
    if not found:
        raise ValueError("No population is significant, so there is nothing to draw.")
    each = min(_MOST_MARKERS // len(found), 12) or 1
    markers = list(dict.fromkeys(name for own in found for name in own.features[:each]))
    names = list(bags.feature_names or map(str, range(bags.n_features)))
    table = np.vstack([own.z_scores[:, list(map(names.index, markers))] for own in found])
    labels = list(map(shortened, markers))
    height = 1.3 + 0.11 * max(map(len, labels)) + 0.25 * len(table)
    ax = ax or new_axes(3 + 0.28 * max(len(markers), 8), height)
    limit = float(np.clip(np.abs(table).max(), 1, 4))
    image = ax.pcolormesh(table, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="white")
    ax.set_xticks(np.arange(len(markers)) + 0.5, labels, rotation=90, parse_math=False)
    rows = [name for own in found for name in (f"population {own.number}", "similar instances")]
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    ax.hlines(range(2, len(rows), 2), 0, len(markers), "white", linewidth=5)
    ax.set(xlabel="feature", ylim=(len(rows), 0))
    ax.figure.colorbar(image, ax=ax, label="mean z-score", aspect=10, extend="both")
    return ax


def plot_plane(explanation: Explanation, ax: Axes | None = None) -> Axes:
    """Draw a sample of the instances by t-SNE, in which every population is well represented.

    Parameters
    ----------
    explanation : Explanation
        What `explain_cohort` returned.
    ax : matplotlib Axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax, plane = ax or new_axes(5, 4.4 + 0.2 * len(explanation.significant)), explanation.plane
    colours = [_OTHERS, *map(_colour, explanation.significant)]
    parts = [plane.coordinates[plane.populations == number] for number in range(len(colours))]
    handles = [
        ax.scatter(part[:, 0], part[:, 1], s=7, color=colour, linewidths=0)
        for part, colour in zip(parts, colours, strict=True)
    ]
    names = ["other instances", *map(_name, explanation.significant)]
    add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(0, -0.06), markerscale=2)
    ax.set(xticks=[], yticks=[], xlabel="dimension 1", ylabel="dimension 2")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name(own: Population) -> str:
    return shortened(f"{own.number}: {own.describe_features(2)}")


def _colour(own: Population) -> str:
    return f"C{own.number - 1}"
