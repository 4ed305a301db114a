"""The page that ``bagwise evaluate --report`` writes."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bagwise.evaluation import findings, tables, verdict
from bagwise.evaluation.results import Results
from bagwise.report import evaluation_plots as plots
from bagwise.report.axes import new_axes, use_colours_of
from bagwise.report.methods_paragraph import methods_paragraph
from bagwise.report.page import figure_uri, write_page
from bagwise.report.page_wording import without_backticks
from bagwise.report.study_plots import curve_plots
from bagwise.report.target_plots import target_plots
from bagwise.tasks.task import target_column

_MAX_PLOTTED_DATASETS = 20
_MAX_PLOTTED_METHODS = 8
_MAX_BARS = 60


def write_evaluation_report(
    path: str | PathLike[str],
    results: Results,
    times: Sequence[float] | None = None,
    *,
    wording: Callable[[str], str] = str,
) -> None:
    """Write the findings, tables and plots of an evaluation as one self-contained page.

    Parameters
    ----------
    path : path
        The HTML file to write.
    results : Results
        What `evaluate` returned.
    times : sequence of float, optional
        For survival times: when to give each risk group's survival. See `Results.risk_groups`.
    wording : callable, default=str
        Rewrites each warning, for a program that has names of its own for the parameters.
    """
    if not results.ranked_methods():
        raise ValueError(f"There is nothing to report. {findings.headline(results)}")
    ranking = None
    if verdict.can_rank(results):
        diagram = plots.plot_critical_difference(results, bars=False)
        ranking = _figure(diagram, verdict.ranking(results))
    names = {data: findings.title(results, data) for data in results.datasets}
    sections = {
        names[data]: [_figure(*each) for each in _plots(results, data)]
        for data in results.datasets[:_MAX_PLOTTED_DATASETS]
    }
    finding, *further = findings.main_findings(results)
    write_page(
        path,
        "evaluation.html",
        title=f"Evaluation on {', '.join(names.values())}",
        finding=finding,
        cautions=findings.cautions(results),
        further=further,
        details=findings.details(results),
        design=findings.design(results),
        notes=[without_backticks(wording(note)) for note in results.notes()],
        main=tables.main_table(results),
        definitions=tables.definitions(results),
        comparisons=tables.comparison_table(results),
        confounders=tables.confounder_table(results),
        tables=list(tables.detail_tables(results, results.methods, times)),
        methods=methods_paragraph(results),
        ranking=ranking,
        sections=sections,
        n_unplotted=len(results.datasets) - len(sections),
    )


def _plots(results: Results, data: str) -> Iterator[tuple[Axes, str]]:
    methods = [method for method in results.ranked_methods() if results.records_of(data, method)]
    if not methods:
        return
    # Of a method that was run on a grid, only the best setting: the heat map has the others.
    best_of: dict[str, str] = {}
    for method in methods:
        best_of.setdefault(getattr(results.variants.get(method), "base", method), method)
    shown = list(best_of.values())[:_MAX_PLOTTED_METHODS]
    studies = {method: results.fair_study(data, method) for method in shown}
    yield from curve_plots(studies, findings.positive_name(results, data))
    yield from target_plots(studies, target_column(results.tested(data).bags.provenance))

    protocol, is_pooled = results.protocol, studies[shown[0]] is results.studies[data, shown[0]]
    measure = None if is_pooled else protocol.scoring.signal
    scores = plots.case_scores(results, data, shown, measure)
    if 1 < len(scores.cases) <= _MAX_BARS:
        axes = scores.draw()
        axes.set_xlabel((title := protocol.case_title or protocol.case_name).capitalize())
        chance = " The dashed line is chance." if np.isfinite(scores.chance).any() else ""
        yield axes, f"The {scores.heading} for each {title}.{chance}"

    if results.confusion(data, methods[0])[1]:
        caption = f"What {methods[0]} answered for the bags of each class, in per cent."
        yield plots.plot_confusion(results, data=data, method=methods[0]), caption

    if histories := plots.first_histories(results, data, shown):
        caption = (
            "How the training error fell, step by step, on the first split. It should level off."
        )
        axes = use_colours_of(new_axes(5, 3.4), histories, shown)
        yield plots.plot_convergence(histories, axes), caption

    for method in dict.fromkeys(each.base for each in results.variants.values() if each.setting):
        yield (
            plots.plot_parameter_grid(results, data=data, method=method),
            f"Test scores of {method}. The best cell is optimistic: --tune chooses fairly.",
        )


def _figure(axes: Axes, caption: str) -> dict[str, str]:
    figure: Any = axes.figure
    return {"uri": figure_uri(figure), "caption": caption}
