"""Divide a batch into the sections of its page, and choose the bags that get a card."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns, Positions
from bagwise.report.answers import class_chances
from bagwise.tasks.closed import ClosedTask
from bagwise.tasks.task import Task

_MOST_ANSWERS = 100


@dataclass(frozen=True)
class Section:
    """The bags that got one answer, in the order in which they are worth checking."""

    name: str
    positions: Positions
    order: str
    stressed: bool = False
    candidate: int = -1
    typical: Positions = field(default_factory=lambda: np.empty(0, np.int64))


def sections_of(
    task: Task, table: Columns, threshold: float | None, discovery: Any
) -> list[Section]:
    """Return a section for each candidate class, then one for each answer."""
    scores, score_name = table[task.score_column], task.score_column.replace("_", " ")
    highest = f"the highest {score_name} first"
    order = np.argsort(-scores, kind="stable")
    sections = []
    if discovery:
        for number, (name, group) in enumerate(zip(discovery.names, discovery.groups, strict=True)):
            # A false alarm is barely novel, and a bag of another new class is far from the centre.
            by_novelty = np.argsort(np.argsort(-scores[group.members], kind="stable"))
            doubt = by_novelty + np.arange(len(group.members))
            rows = group.members[np.argsort(doubt, kind="stable")[::-1]]
            how = "those that fit least first"
            sections.append(Section(name, rows, how, True, number, group.typical_bags))
        order = order[discovery.labels[order] < 0]

    if task.name == "multilabel":
        doubt = np.abs(np.array(list(class_chances(table).values())) - 0.5).min(axis=0)
        how = "the least certain first"
        return [Section("Predicted labels", np.argsort(doubt, kind="stable"), how)]
    answers, has_classes = table["prediction"].astype(str), isinstance(task, ClosedTask)
    names = list(dict.fromkeys(answers[order].tolist()))
    if not has_classes and (table["prediction"].dtype.kind == "f" or len(names) > _MOST_ANSWERS):
        what = "risk" if task.name == "survival" else "predictions"
        upper, lower = np.array_split(order, 2)
        halves = [
            Section(f"Highest {what}", upper, "the highest first"),
            Section(f"Lowest {what}", lower[::-1], "the lowest first"),
        ]
        return [half for half in halves if len(half.positions)]
    for name in names:
        rows = order[answers[order] == name]
        stressed = threshold is not None and bool(scores[rows[0]] > threshold)
        if stressed or not has_classes:
            sections.append(Section(name, rows, highest, stressed))
        elif threshold is None:
            sections.append(Section(name, rows[::-1], "the least certain first"))
        else:
            sections.append(Section(name, rows, "those nearest to being called novel first"))
    return sections


def by_turns(sections: list[Section]) -> Positions:
    """Order all bags: typical members, then the sections by turns, three for a stressed one."""
    turns = [
        np.where(
            np.isin(each.positions, each.typical),
            -1,
            np.arange(len(each.positions)) / (3 if each.stressed else 1),
        )
        for each in sections
    ]
    positions = np.concatenate([each.positions for each in sections])
    return positions[np.argsort(np.concatenate(turns), kind="stable")]
