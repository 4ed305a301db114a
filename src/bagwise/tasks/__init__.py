"""One file for each kind of label: its target, table columns and summary. See also scoring/."""

from typing import Any

from bagwise.tasks.closed import ClosedTask
from bagwise.tasks.designs import CrossValidation, GivenSplit
from bagwise.tasks.multilabel import MultiLabelTask
from bagwise.tasks.novel import NovelTask
from bagwise.tasks.novel_protocol import NovelClassProtocol
from bagwise.tasks.protocol import Protocol
from bagwise.tasks.pu import PUTask
from bagwise.tasks.pu_protocols import MILBLEProtocol, PUProtocol
from bagwise.tasks.regression import RegressionTask
from bagwise.tasks.survival import SurvivalTask
from bagwise.tasks.task import Task

TASKS: dict[str, Task] = {
    task.name: task
    for task in (
        NovelTask(),
        ClosedTask(),
        PUTask(),
        RegressionTask(),
        SurvivalTask(),
        MultiLabelTask(),
    )
}

PROTOCOLS: dict[str, type[Protocol]] = {
    "novel": NovelClassProtocol,
    "pu": PUProtocol,
    "milble": MILBLEProtocol,
    "cv": CrossValidation,
    "split": GivenSplit,
}


def task_of(model: Any) -> Any:
    """Return the task that a bagwise estimator declares."""
    return TASKS[model.task]
