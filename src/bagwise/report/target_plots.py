"""Plots of held-out answers for numbers and survival times. Each person is drawn once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bagwise.evaluation.risk_groups import RiskGroups
from bagwise.evaluation.study import Study
from bagwise.evaluation.wording import pvalue
from bagwise.report.axes import add_legend, new_axes, shortened
from bagwise.report.plot_sources import studies_in
from bagwise.solvers.hazards import kaplan_meier
from bagwise.tasks.scoring.base import Scoring
from bagwise.tasks.scoring.numbers import NumberScoring
from bagwise.tasks.scoring.survival import SurvivalScoring

_MOST_POINTS = 2000
_RISK_COLOURS = {"low": "C0", "middle": "0.45", "high": "C3"}


def plot_predicted(
    source: Any,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
) -> Axes:
    """Draw a regression's predictions against the true values, at most 2,000 of them.

    Parameters
    ----------
    source : Results or fitted model
        What `evaluate` returned, or a model to test on `bags` and `y`.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y : optional
        For a fitted model, test bags and their true values.
    data, method : str, optional
        For `Results`, the data set if there are several, and the method if not the best.

    Returns
    -------
    matplotlib Axes
    """
    studies = studies_in(source, bags, y, data, method)
    return _draw_predicted(_first(studies, NumberScoring, "numbers"), ax)


def plot_kaplan_meier(
    source: Any,
    ax: Axes | None = None,
    *,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
) -> Axes:
    """Draw the survival curve of each third of the people by predicted risk, with a log-rank test.

    Parameters
    ----------
    source : Results or fitted model
        What `evaluate` returned, or a model to test on `bags` and `y`.
    ax : matplotlib Axes, optional
        The default is a new figure.
    bags, y, data, method : optional
        As for `plot_predicted`.

    Returns
    -------
    matplotlib Axes
    """
    studies = studies_in(source, bags, y, data, method)
    return _draw_survival(_first(studies, SurvivalScoring, "survival times"), ax)


def target_plots(
    studies: dict[str, Study], column: str | None = None
) -> Iterator[tuple[Axes, str]]:
    """Yield each of these plots that the studies allow, with its caption.

    `column` is where the times or amounts were read from, which tells a reader their unit.
    """
    unit = f" ({shortened(column)})" if column else ""
    for method, study in studies.items():
        n_dots = min(len(study.per_person), _MOST_POINTS)
        is_per_bag = len(study.per_person) == len(np.unique(study.positions))
        each = "a bag" if is_per_bag else "a group whose bags share one label, or else a bag"
        if isinstance(study.scoring, NumberScoring):
            caption = (
                f"Predicted against true values for {method}, on held-out bags. Each of the "
                f"{n_dots:,} dots is {each}. The dashed line is a perfect fit."
            )
            yield _draw_predicted(study, None, unit), caption
        elif isinstance(study.scoring, SurvivalScoring):
            caption = (
                f"Kaplan-Meier curves for the thirds with the lowest, middle and highest held-out "
                f"risk, by the method {method}. Each of the {len(study.per_person):,} people "
                "counts once; a tick marks one whose follow-up ended without an event."
            )
            yield _draw_survival(study, None, unit), caption


def _first(studies: dict[str, Study], kind: type[Scoring], words: str) -> Study:
    study = next(iter(studies.values()))
    if not isinstance(study.scoring, kind):
        raise ValueError(f"This plot is for labels that are {words}.")
    return study


def _draw_predicted(study: Study, ax: Axes | None, unit: str = "") -> Axes:
    ax, people = ax or new_axes(4.2, 4.0), study.per_person
    pairs = np.column_stack([people.truth, people.answers["prediction"]])
    x, y = np.random.default_rng(0).permutation(pairs)[:_MOST_POINTS].T
    ax.scatter(x, y, s=float(np.clip(3000 / len(x), 4, 24)), alpha=0.6, linewidths=0)
    ax.plot(*[[pairs.min(), pairs.max()]] * 2, color="0.6", linestyle="--", linewidth=1)
    ax.set_xlabel(f"True value{unit}", parse_math=False)
    ax.set_ylabel(f"Predicted value{unit}", parse_math=False)
    ax.locator_params(nbins=5)  # long numbers would run into each other
    ax.ticklabel_format(scilimits=(-3, 5))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_survival(study: Study, ax: Axes | None, unit: str = "") -> Axes:
    ax, groups, lines, names = ax or new_axes(5.2, 3.8), RiskGroups.of(study), [], []
    for level, members in groups.members().items():
        events, times = groups.event[members], groups.time[members]
        steps, shares = kaplan_meier(events, times)
        shares = np.append(1, shares)
        x, y = np.r_[0, steps, times.max()], np.append(shares, shares[-1])
        lines += ax.plot(x, y, drawstyle="steps-post", color=_RISK_COLOURS[level])
        ended = np.unique(times[~events])[:: 1 + len(times) // _MOST_POINTS]
        heights = shares[np.searchsorted(steps, ended, "right")]
        ax.scatter(ended, heights, s=16, marker="|", linewidths=0.6, color=lines[-1].get_color())
        names.append(f"{level}: {events.sum():,} events in {members.sum():,} people")
    ax.set_xlabel(f"Time{unit}", parse_math=False)
    ax.set(ylabel="Share without an event", ylim=(-0.03, 1.03))
    if np.isfinite(p := groups.log_rank()):
        ax.set_title(f"Log-rank p = {pvalue(p)}", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, lines, names, title="Predicted risk")
    return ax
