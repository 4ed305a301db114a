"""Everything that a fitted model says about each bag, as one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns
from bagwise.bags import Bags, as_bags
from bagwise.metrics import final_estimator
from bagwise.novelty.discovery import Discovery
from bagwise.tasks import task_of
from bagwise.tasks.task import Task


def prediction_table(model: Any, bags: Any, times: Sequence[float] | None = None) -> Columns:
    """Return the columns that ``bagwise predict`` writes, ready for a data frame.

    They start with ``bag`` and ``prediction``; the rest depend on what the model offers.

    Parameters
    ----------
    model : fitted estimator or Pipeline
        Any bagwise model.
    bags : Bags, list of 2-D arrays, or 3-D array
        The bags to answer for. Each gets one row.
    times : sequence of float, optional
        For a survival model, the times at which to give each bag's chance of no event yet. The
        default is the quartiles of the training events.

    Returns
    -------
    dict of str to ndarray of shape (n_bags,)
    """
    model, bags = last_step(model, bags)
    task = task_of(model) if times is None else task_of(model).at_times(times)
    return _table(task, model, bags, model.details(bags))


def adapted_table(adapted: Any, bags: Bags) -> Columns:
    """Return `prediction_table` for the batch that a model has just been adapted to."""
    table = _table(task_of(adapted), adapted, bags, adapted.batch_details())
    return table | {"prediction": adapted.transduction_}


def _table(task: Task, model: Any, bags: Bags, details: Columns) -> Columns:
    table = {"bag": bags.ids} | task.table(model, details)
    if "similar" in details:
        table |= {f"similar_{i}": ids for i, ids in enumerate(details["similar"].T, start=1)}
    return table | task.class_columns(model, details)


def discovery_table(model: Any, bags: Bags, discovery: Discovery) -> Columns:
    """Return `prediction_table` with each bag's ``candidate`` and an empty ``label`` to fill in."""
    adapted = discovery.adapted
    table = adapted_table(adapted, bags) if adapted else prediction_table(model, bags)
    names = np.array([*discovery.names, ""])
    first = {name: table[name] for name in ("bag", "prediction")}
    return first | {"candidate": names[discovery.labels], "label": np.full(len(bags), "")} | table


def last_step(model: Any, bags: Any) -> tuple[Any, Bags]:
    """Return the estimator at the end of a pipeline, and the bags as they reach it."""
    final, prepare = final_estimator(model)
    return final, as_bags(prepare(bags))
