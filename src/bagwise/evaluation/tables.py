"""The tables of an evaluation, written out for a terminal or a page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bagwise._runtime.messages import aligned
from bagwise.evaluation.findings import group_word
from bagwise.evaluation.frames import Row
from bagwise.evaluation.intervals import LEVEL, Figure
from bagwise.evaluation.results import Results
from bagwise.evaluation.study import BAG, GROUP, WITHIN_FOLD, Study
from bagwise.evaluation.verdict import ALPHA, against_the_best
from bagwise.evaluation.wording import number, pvalue, with_interval
from bagwise.tasks.scoring.base import Key, Measure
from bagwise.tasks.scoring.novelty import NEVER_REJECTS
from bagwise.tasks.scoring.survival import SurvivalScoring

CHANCE = "(chance)"
_MOST_PRINTED_ROWS = 24
_UNLISTED = ("majority_share", "never_rejects_f1")  # each has a row of its own
_NOTES = {
    CHANCE: f'"{CHANCE}" is the score of the best guess that never looks at a bag.',
    NEVER_REJECTS: f'"{NEVER_REJECTS}" gives every bag its nearest known class, which a method '
    "that senses novelty must beat.",
}


class Table(NamedTuple):
    """Cells of text under a title, with a note on how to read them."""

    title: str
    cells: pl.DataFrame
    note: str = ""


class Entry(NamedTuple):
    """A study with the cells that begin its rows. `per` says what one answer is for."""

    place: Row
    method: str
    per: str
    study: Study


def main_table(results: Results) -> Table:
    """Return every method's main figures, beside chance."""
    entries = list(_entries(results, results.methods, with_baselines=True))
    kind = "Means over the splits" if results.protocol.averages_splits else "Held-out figures"
    return figure_tables(entries, kind)[0]


def detail_tables(
    results: Results, methods: list[str], times: Sequence[float] | None = None
) -> Iterator[Table]:
    """Yield the further tables of some methods."""
    if isinstance(results.protocol.scoring, SurvivalScoring):
        yield _risk_table(results, methods, times)
    yield from figure_tables(list(_entries(results, methods)))[1:]
    protocol, measures = results.protocol, results.protocol.scoring.measures
    main = {name: measure.heading for name, measure in measures.items() if measure.is_main}
    if case_title := protocol.case_title:
        rows = results.table().filter(pl.col("method").is_in(methods), status="ok")
        cells = _written(rows, ["data", "method", protocol.case_name], main)
        yield Table(f"Each {case_title}", cells.rename({protocol.case_name: case_title}))
    elif any(len(splits) > 1 for _, splits in results.plans.values()):
        rows = results.splits().filter(pl.col("method").is_in(methods))
        first = ["data", "method", *["seed"] * (protocol.repeats > 1), protocol.case_name]
        cells = _written(rows, [*first, "n_train", "n_test"], main)
        yield Table("Each fold", cells.rename({"n_train": "training bags", "n_test": "test bags"}))


def comparison_table(results: Results) -> Table | None:
    """Return the tests of the best method against each other one."""
    if not len(tests := against_the_best(results)):
        return None
    heading = results.protocol.scoring.measures[results.measure].heading
    first = [name for name in ("best", "against", "data", "trained_on") if name in tests.columns]
    cells = _written(
        tests, [*first, "test", "wins", "ties", "losses"], {"difference": "difference"}
    )
    for name, title in (("pvalue", "p"), ("holm_pvalue", "Holm p")):
        cells = cells.with_columns(pl.Series(title, list(map(pvalue, tests[name]))))
    note = (
        f"Each difference is in {heading}, the best method's minus the other's. Wins count splits, "
        'or data sets in a "(mean)" row. Holm\'s p-value allows for the number of tests; above '
        f"{ALPHA}, the difference could be chance."
    )
    return Table("Paired tests", cells, note)


def confounder_table(results: Results) -> Table | None:
    """Return how well the site, the unused columns and the bag size each predict the label."""
    if not len(rows := results.confounders()):
        return None
    scoring = results.protocol.scoring
    heading = scoring.measures[scoring.signal].heading
    figures = {"alone": f"{heading} alone", "chance": "chance"}
    if rows["predicts"].any():
        figures |= {"within_levels": "method within levels", "levels_held_out": "levels held out"}
    first = [
        name for name in ("data", "trained_on", "confounder", "levels") if name in rows.columns
    ]
    note = (
        "A confounder is something other than the instances that predicts the label, and that a "
        "method may learn in its place. A level is one of its values, or a range of them."
    )
    if rows["predicts"].any():
        note += (
            ' "Within levels" compares only bags of one level, and "levels held out" tests the '
            "method on levels that it was not trained on."
        )
    return Table("Possible confounders", _written(rows, first, figures), note)


def figure_tables(entries: list[Entry], kind: str = "Figures") -> list[Table]:
    """Return the main measures, the others, and those of each class, each with chance's row."""
    has_views = len({entry.per for entry in entries}) > 1
    main: list[Row] = []
    others: list[Row] = []
    by_part: list[Row] = []
    for entry, is_chance in _with_chance(entries):
        study, per = entry.study, {"per": entry.per} if has_views else {}
        method = CHANCE if is_chance else entry.method
        start = entry.place | {"method": method} | per
        figures = study.figures
        if is_chance:
            figures = {key: Figure(value, np.nan, np.nan) for key, value in study.chance.items()}
        own: dict[tuple[str, bool], Row] = defaultdict(dict)
        for key, figure in figures.items():
            if _is_listed(key, figure):
                measure = study.scoring.measures[key.measure]
                is_main = measure.is_main and not key.part
                own[key.part, is_main][measure.heading] = with_interval(figure)
        for (part, is_main), texts in own.items():
            if part:
                by_part.append(start | {study.scoring.part_name: part} | texts)
            elif is_main:
                main.append(start | texts)
            elif "average precision" in texts and study.scoring.positive:
                others.append(start | {"for class": study.scoring.positive} | texts)
            else:
                others.append(start | texts)
    note = " ".join(text for name, text in _NOTES.items() if name in {r["method"] for r in main})
    tables = [
        Table(f"{kind}, with {LEVEL:.0%} intervals", _frame(main), note),
        Table("Other measures", _frame(others)),
        Table(f"Each {entries[0].study.scoring.part_name}", _frame(by_part)),
    ]
    return [table for table in tables if len(table.cells)]


def definitions(results: Results) -> list[Measure]:
    """List the measures that the tables show, and that have a definition."""
    studies = results.studies.values()
    shown = {key.measure for s in studies for key, value in s.values.items() if np.isfinite(value)}
    measures = results.protocol.scoring.measures.items()
    return [measure for name, measure in measures if name in shown and measure.definition]


def as_text(table: Table, *, whole: bool = False) -> str:
    """Lay out a table for the terminal. Unless it is wanted `whole`, a long one is cut short."""
    shown = table.cells if whole else table.cells.head(_MOST_PRINTED_ROWS)
    columns = {c.name.replace("_", " "): c.cast(pl.String).fill_null("") for c in shown}
    lines = [f"\n{table.title}:", aligned(columns)]
    if len(table.cells) > len(shown):
        lines.append(f"  and {len(table.cells) - len(shown):,} more rows")
    return "\n".join([*lines, f"  {table.note}"] if table.note else lines)


def _entries(results: Results, methods: list[str], with_baselines: bool = False) -> Iterator[Entry]:
    for data in results.datasets:
        words = {BAG: "bag", GROUP: group_word(results, data), WITHIN_FOLD: "bag, within folds"}
        for method in (method for method in methods if (data, method) in results.studies):
            for per, study in results.views(data, method).items():
                yield Entry(results.place(data), method, words[per], study)
        for name, study in results.baselines[data].items() if with_baselines else []:
            yield Entry(results.place(data), name, words[BAG], study)


def _with_chance(entries: list[Entry]) -> Iterator[tuple[Entry, bool]]:
    """Put together the methods that answered for the same things, and follow them with chance."""
    alike = defaultdict(list)
    for entry in entries:
        alike[*entry.place.values(), entry.per].append(entry)
    for own in alike.values():
        yield from ((entry, False) for entry in own)
        yield max(own, key=lambda entry: len(entry.study.chance)), True


def _is_listed(key: Key, figure: Figure) -> bool:
    is_idle = key.measure == "called_novel" and not figure.value
    return bool(np.isfinite(figure.value)) and not is_idle and key.measure not in _UNLISTED


def _risk_table(results: Results, methods: list[str], times: Sequence[float] | None) -> Table:
    rows = results.risk_groups(times).filter(pl.col("method").is_in(methods))
    at_times = {
        name: f"no event by {name.removeprefix('survival_')}"
        for name in rows.columns
        if f"{name}_low" in rows.columns
    }
    first = [name for name in ("data", "trained_on") if name in rows.columns]
    cells = _written(rows, [*first, "method", "risk", "people", "events"], at_times)
    pvalues = ["" if p is None else pvalue(p) for p in rows["log_rank_pvalue"]]
    note = (
        "People are cut into thirds by their held-out risk, and each counts once. The shares are "
        "Kaplan-Meier estimates, at times in the units of the time column. The p-value is 1 if "
        "higher risks do no worse."
    )
    return Table("Risk groups", cells.with_columns(pl.Series("log-rank p", pvalues)), note)


def _written(rows: pl.DataFrame, kept: Sequence[str], figures: dict[str, str]) -> pl.DataFrame:
    """Keep some columns, and write each of `figures`, with any interval, under its heading."""

    def cell(row: Row, name: str) -> str:
        ends = ("low", "high") if name == "difference" else (f"{name}_low", f"{name}_high")
        if row.get(name) is None:
            return ""
        if row.get(ends[0]) is None:
            return number(row[name])
        return with_interval(Figure(row[name], *(row[end] for end in ends)))

    texts = {head: [cell(row, name) for row in rows.to_dicts()] for name, head in figures.items()}
    return rows.select(*kept, *(pl.Series(head, own) for head, own in texts.items() if any(own)))


def _frame(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), infer_schema_length=None)
