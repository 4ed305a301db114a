"""The page and the figures of ``bagwise explain``."""

import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context

from bagwise._arrays.types import Columns
from bagwise._runtime.files import atomic_write
from bagwise._runtime.messages import warn
from bagwise.cohort.population import Population
from bagwise.cohort.significance import LEVEL
from bagwise.evaluation import explanation_findings as findings
from bagwise.evaluation.explanation import Explanation
from bagwise.evaluation.wording import in_words, with_interval
from bagwise.report.explanation_plots import plot_markers, plot_plane, plot_shares
from bagwise.report.page import figure_uri, write_page
from bagwise.tasks.scoring.base import Key

_MOST_FEATURES, _MOST_BAGS = 8, 50
_FIGURE_NAME = re.compile(r"shares_\d+|markers|plane")
_MISSING_LETTER = "Glyph .* missing|Matplotlib currently does not support"


def write_explanation(path: str | PathLike[str], explanation: Explanation) -> None:
    """Write one self-contained page on what `explain_cohort` found.

    Parameters
    ----------
    path : path
        The HTML file to write.
    explanation : Explanation
        What `explain_cohort` returned.
    """
    found, scoring = explanation, explanation.study.scoring
    shown = found.significant
    doubtful = {name: cells[:_MOST_BAGS] for name, cells in found.bag_table().items()}
    write_page(
        path,
        "explanation.html",
        title="What was found in the cohort",
        finding=findings.signal(found),
        cautions=findings.cautions(found),
        no_population="" if shown else findings.populations(found)[0],
        populations=[_section(found, each) for each in shown],
        markers=figure_uri(plot_markers(found).figure) if shown else "",
        plane=figure_uri(plot_plane(found).figure) if shown else "",
        gaps=findings.gaps(found),
        doubts=findings.doubts(found),
        doubt_meaning=findings.doubt_meaning(found),
        bags=_table(doubtful) if found.pvalue <= LEVEL else None,
        confounders=_table(_confounders(found)) if found.confounders else None,
        measure=scoring.measures[scoring.signal],
        design=findings.design(found),
    )


def write_figures(folder: Path, explanation: Explanation) -> None:
    """Write each figure as a PDF file, whose text stays editable."""
    found = explanation
    plots = {f"shares_{p.number}": plot_shares(found, p.number) for p in found.significant}
    plots |= {"markers": plot_markers(found), "plane": plot_plane(found)} if plots else {}
    earlier = [path for path in sorted(folder.glob("*.pdf")) if _FIGURE_NAME.fullmatch(path.stem)]
    if stale := [path.name for path in earlier if path.stem not in plots]:
        warn(f"{folder} still holds {in_words(stale)} from an earlier run, with other findings.")
    if not plots:
        warn("No population is significant, so no figures were written.")
        return
    folder.mkdir(exist_ok=True)
    with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_LETTER)
        for name, ax in plots.items():
            with atomic_write(folder / f"{name}.pdf") as file:
                ax.figure.figure.savefig(file, format="pdf", bbox_inches="tight")
    lacking = "The font of the PDF figures lacks some letters of your names. The report has them."
    texts = [str(each.message) for each in caught if each.category is UserWarning]
    for text in dict.fromkeys(lacking if re.match(_MISSING_LETTER, t) else t for t in texts):
        warn(text)


def _section(found: Explanation, own: Population) -> dict[str, Any]:
    bags, ids = found.bags, [bag for bag, _ in own.examples]
    places = np.array([place for _, place in own.examples])
    rows = bags.offsets[list(map(bags.ids.tolist().index, ids))] + places
    examples = {"bag": np.array(ids), "instance": places}
    examples |= {name: cells[rows] for name, cells in bags.origins.items()}
    features = {"feature": np.array(own.features), "effect": own.effects}
    return {
        "number": own.number,
        "text": findings.population(found, own),
        "shares": figure_uri(plot_shares(found, own.number).figure),
        "features": _table({name: cells[:_MOST_FEATURES] for name, cells in features.items()}),
        "matches": own.matches,
        "examples": _table(examples),
    }


def _confounders(found: Explanation) -> Columns:
    key, checks = Key(found.study.scoring.signal), found.confounders
    columns: dict[str, list[Any]] = {
        "confounder": [check.confounder.name for check in checks],
        "alone": [with_interval(check.confounder.alone) for check in checks],
        "chance": [check.confounder.chance for check in checks],
    }
    for name in ("within_levels", "levels_held_out"):
        studies = [getattr(check, name) for check in checks]
        if any(is_known := [bool(each) and np.isfinite(each.values[key]) for each in studies]):
            pairs = zip(studies, is_known, strict=True)
            columns[f"model_{name}"] = [
                with_interval(s.figures[key]) if k else "" for s, k in pairs
            ]
    return {name: np.array(cells) for name, cells in columns.items()}


def _table(columns: Columns) -> tuple[list[str], list[tuple[Any, ...]]]:
    return list(columns), list(zip(*(cells.tolist() for cells in columns.values()), strict=True))
