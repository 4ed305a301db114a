"""The page for ``predict``, ``find`` and ``discover``: the finding, why, and a place to review."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns, Positions
from bagwise._runtime.messages import warn
from bagwise._splitting.usual_bags import already_checked
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.embedding.bag_map import map_bags
from bagwise.encoders.originals import originals_of
from bagwise.report.answers import class_chances, describe_card, take_rows
from bagwise.report.evidence import Evidence
from bagwise.report.files import raw_files, thumbnail_files, training_sources
from bagwise.report.gallery import Gallery
from bagwise.report.next_step import NextStep
from bagwise.report.page import figure_uri, write_page
from bagwise.report.page_wording import with_noun, without_backticks
from bagwise.report.plots import label_colours, plot_map, plot_scores
from bagwise.report.script_data import script_data
from bagwise.report.sections import Section, by_turns, sections_of
from bagwise.screening.records import noun_of
from bagwise.tasks import task_of
from bagwise.tasks.closed import ClosedTask
from bagwise.tasks.predictions import discovery_table, last_step, prediction_table
from bagwise.tasks.task import Task, with_signal_warning

MAX_CARDS = 300
MAX_MAP_POINTS = 1500
FEWEST_MAP_POINTS = 60  # with fewer, the layout parts bags that are alike
FEWEST_FOR_HISTOGRAM = 10
_SCORE_NAMES = {
    "survival": "logarithm of the relative risk",
    "multilabel": "probability of the likeliest label",
    "closed": "score of the predicted class",
}

_Path = str | PathLike[str]


def write_report(path: _Path, model: Any, bags: Any, **options: Any) -> None:
    """Write one self-contained HTML page on what a fitted model makes of `bags`.

    Parameters
    ----------
    path : path
        The HTML file to write.
    model : fitted estimator or pipeline
        Any bagwise model.
    bags : Bags, list of 2-D arrays, or 3-D array
        The batch to answer for. All are in the page's table, and up to 300 get a card.
    discovery : Discovery, default=None
        What `discover_classes` found in these bags. Give it to name new classes in the page.
    source : path or list of paths, default=None
        Where the bags were read from, so that photographs and texts can be shown.
    training_data : path or Bags, default=None
        The training bags, to show the nearest ones. None looks where ``bagwise fit`` read them.
    thumbnails : path, default=None
        A folder of pictures of whole slides, named like the bags, to lay heat maps over.
    thumbnail_scale : float, default=None
        How many of the slide's pixels one pixel of a thumbnail spans. None fits the patches to
        the tissue; give it if the page says that this failed.
    explain : label, default=None
        The class whose evidence is shown in every bag. None takes each bag's answer, but for heat
        maps of two classes, on which red always means the same one.
    table, finding : default=None
        The `prediction_table`, if you have it already, and the sentence that opens the page.
    notes : list of str, default=()
        Warnings to show under that sentence.
    next_step : NextStep, default=None
        The command that takes the labels given in the page. None offers ``bagwise update``.
    """
    batch = describe_batch(model, bags, **options)
    write_batches(path, batch["title"], batch["finding"], [batch])


def write_batches(path: _Path, title: str, finding: str, batches: Sequence[dict[str, Any]]) -> None:
    """Write a page of what `describe_batch` returned. Of several, each shows its own finding."""
    batches = [each | {"about": with_noun(each.get("about", ""), each["noun"])} for each in batches]
    write_page(path, "bags.html", title=title, finding=finding, batches=batches)


def describe_batch(
    model: Any,
    bags: Any,
    *,
    discovery: Any = None,
    source: _Path | Sequence[_Path] | None = None,
    training_data: _Path | Bags | None = None,
    thumbnails: _Path | None = None,
    thumbnail_scale: float | None = None,
    explain: Any = None,
    table: Columns | None = None,
    finding: str | None = None,
    notes: Sequence[str] = (),
    next_step: NextStep | None = None,
) -> dict[str, Any]:
    """Gather all that a page shows of one batch. `write_report` documents the parameters."""
    model, bags = last_step(model, bags)
    task, noun = task_of(model), noun_of(bags)
    sources = [Path(source)] if isinstance(source, str | PathLike) else [*map(Path, source or ())]
    step = _review_step(model, task, next_step, sources)
    is_search = bool(step and step.verdicts)
    if table is None:
        table = (
            discovery_table(model, bags, discovery) if discovery else prediction_table(model, bags)
        )
    threshold = task.threshold(model, table)
    order = np.argsort(-table[task.score_column], kind="stable")
    ranks = 1 + np.argsort(order)
    # A search is read from the top, so its cards must leave no gap in the ranking.
    ranking = Section("Ranking", order, "the most likely hit first")
    sections = [ranking] if is_search else sections_of(task, table, threshold, discovery)
    carded = by_turns(sections)[:MAX_CARDS]

    pictures = thumbnail_files(None if thumbnails is None else Path(thumbnails))
    gallery = Gallery(model, pictures, thumbnail_scale, explain)
    kind, reading = getattr(bags.encoder, "kind", None), next_step.reading if next_step else {}
    files = {} if originals_of(bags) else raw_files(sources, kind, model, reading)
    with already_checked():
        evidence = gallery.of_bags(bags[carded], take_rows(table, carded), files)
    cards = {
        position: describe_card(model, table, position, why, ranks[position] if is_search else None)
        for position, why in zip(carded.tolist(), evidence, strict=True)
    }
    similar = list(dict.fromkeys(name for card in cards.values() for name in card["similar"]))
    if step and step.bags is not None and training_data is None:
        neighbours = gallery.of_hits(step.bags[np.isin(step.bags.ids, similar)], files)
    else:
        places = _training_places(model, training_data)
        folders = [place for place in places if isinstance(place, Path)]
        known = raw_files(folders, kind, model, reading)
        neighbours = gallery.of_training(similar, known, places, evidence)

    figures = []
    if len(bags) >= FEWEST_FOR_HISTOGRAM:
        figures.append(_score_figure(task, table, threshold, noun))
    if len(bags) >= FEWEST_MAP_POINTS and not is_search:
        figures.append(_map_figure(model, bags, sections, carded, noun))
    finding = finding or (discovery.summary if discovery else task.summary(model, bags, table))
    notes = [*notes, *_thumbnail_notes(gallery, evidence)]
    if not is_search:  # a search always learns from its own bags, and says itself if it failed
        finding = with_signal_warning(model, finding)
        notes += _training_notes(model, bags[carded], len(bags))
    names = [*getattr(model, "classes_", ()), getattr(model, "positive_label_", "")]

    def reworded(text: str) -> str:
        text = next_step.wording(text) if next_step else text
        return with_noun(without_backticks(text), noun, names)

    subject = sources[0].name if len(sources) == 1 else f"{len(bags):,} {noun}s"
    return {
        "title": f"{'Search of' if is_search else 'Predictions for'} {subject}",
        "finding": reworded(finding),
        "notes": list(map(reworded, notes)),
        "noun": noun,
        "is_search": is_search,
        "can_explain_others": len(task.explained_labels(model)) > 1,
        "labels": list(class_chances(table)) if task.name == "multilabel" else [],
        "figures": figures,
        "sections": [
            (section, shown)
            for section in sections
            if (shown := [cards[at] for at in section.positions.tolist() if at in cards])
        ],
        "neighbours": neighbours,
        "step": step,
        "data": script_data(model, bags, table, ranks, discovery, step),
    }


def _training_places(model: Any, given: _Path | Bags | None) -> Sequence[Path | Bags]:
    if given is None:
        return training_sources(model)
    return [given if isinstance(given, Bags) else Path(given)]


def _training_notes(model: Any, shown: Bags, n_bags: int) -> list[str]:
    """Say so if bags that have a card were among those that the model learned from."""
    with already_checked():
        n_trained = int(model.was_trained_on(shown).sum())
    if not n_trained:
        return []
    which = "bags" if len(shown) == n_bags else "bags that are explained below"
    return [
        f"The model was trained on {n_trained:,} of the {len(shown):,} {which}. Its answers for "
        "those are better and surer than they will be for new ones. To measure it fairly, run "
        "bagwise evaluate."
    ]


def _thumbnail_notes(gallery: Gallery, evidence: list[Evidence]) -> list[str]:
    """Tell the user, in the page and as a warning, if thumbnails were given and went wrong."""
    maps = [each for each in evidence if "grid" in each]
    if not gallery.thumbnails:
        return []
    if not maps:
        note = "The thumbnails were not used, as these bags have no patch positions to draw."
    elif remarks := [each["remark"] for each in maps if "remark" in each]:
        note = f"Check the thumbnails of {len(remarks):,} of the {len(maps):,} maps. {remarks[0]}"
    else:
        return []
    warn(note)
    return [note]


def _review_step(
    model: Any, task: Task, given: NextStep | None, sources: list[Path]
) -> NextStep | None:
    """Return the next step, or None if no command could use labels given in the page."""
    if given and given.verdicts:
        return given
    if not (isinstance(task, ClosedTask) and model.can(Ability.UPDATE)):
        return None
    data = str(sources[0]) if len(sources) == 1 else "DATA"
    return given or NextStep(["bagwise", "update", "MODEL", data, "-o", "MODEL"])


def _score_figure(
    task: Task, table: Columns, threshold: float | None, noun: str
) -> tuple[str, str]:
    name = _SCORE_NAMES.get(task.name, task.score_column.replace("_", " "))
    scores = table[task.score_column]
    if task.name == "closed" and "probability" in table:  # which is what the cards give
        name, scores = "probability of the predicted class", table["probability"]
    limits = (0, 1) if name.startswith("probability") else None
    axes = plot_scores(scores, threshold, name=name, limits=limits)
    axes.set_ylabel(f"{noun}s")
    caption = f"The {noun}s, counted by the {name}."
    if threshold is not None:
        caption += f" Those to the right of the threshold are called {task.above_threshold}."
    if task.name == "novel":
        caption += " Novel means unlike every class that the model was taught."
    return figure_uri(axes.figure), caption


def _map_figure(
    model: Any, bags: Bags, sections: list[Section], carded: Positions, noun: str
) -> tuple[str, str]:
    owner = np.empty(len(bags), np.int64)
    for number, section in enumerate(sections):
        owner[section.positions] = number
    # A random sample alone would miss a small group, which is what the reader looks for.
    others = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(bags)), carded))
    drawn = np.sort(np.concatenate([carded, others])[:MAX_MAP_POINTS])
    names = np.array([section.name for section in sections])[owner[drawn]]
    stressed = np.array([section.stressed for section in sections])[owner[drawn]]
    axes = plot_map(
        map_bags(bags[drawn]), names, stressed=stressed, colours=label_colours(model, names)
    )
    caption = f"Similar {noun}s lie close together. The distance between two clusters means little."
    if len(drawn) < len(bags):
        caption += f" {len(drawn):,} are drawn: those explained below, and a random sample."
    return figure_uri(axes.figure), caption
