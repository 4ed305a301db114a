"""Measures of answers that are risks."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Columns, Floats
from bagwise.bags import Bags
from bagwise.solvers.hazards import concordance, cumulative_hazard, step_at
from bagwise.tasks.scoring.base import Key, Measure, Scoring, Targets, count_families


class SurvivalScoring(Scoring):
    """The truth is a ``time`` for each bag, and whether an ``event`` ended it."""

    headline = signal = "c_index"
    measures = {
        "c_index": Measure(
            "C-index",
            "the probability that, of two bags, the one with the earlier event has the higher "
            "risk (Harrell's, with ties counted as a half)",
            is_main=True,
            uses_ranks=True,
        )
    }

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        return {"prediction": np.ravel(model.predict(bags)).astype(float)}

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        risks = answers["prediction"]
        return {Key("c_index"): concordance(truth["event"], truth["time"], risks, weights)}

    def chance(self, truth: Targets) -> dict[Key, float]:
        return {Key("c_index"): 0.5}

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        return {Key("c_index"): count_families(families, truth["event"])}

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        return float(concordance(targets["event"], targets["time"], model.predict(bags))[0])

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        return {"time": truth["time"], "event": truth["event"].astype(int)} | answers

    def as_matrix(self, truth: Targets) -> Floats:
        """Return the martingale residuals: each event, less the events expected by its time."""
        event, time = truth["event"], truth["time"]
        expected = step_at(*cumulative_hazard(event, time, np.zeros(len(time))), time)
        return (event - expected)[:, None]


def usual_times(event_times: Floats) -> list[float]:
    """Return the quartiles of the times of events, rounded to two digits."""
    quartiles = np.quantile(event_times, [0.25, 0.5, 0.75]) if len(event_times) else event_times
    return sorted({float(f"{time:.2g}") for time in quartiles})


def checked_times(times: Any, last_time: float) -> list[float]:
    """Return chosen times in order, or refuse one of which the data can say nothing."""
    wanted = np.unique(np.asarray(times, float)).tolist()
    if outside := [time for time in wanted if not 0 <= time <= last_time]:
        raise ValueError(
            f"Survival cannot be estimated at time {outside[0]:g}: the follow-up runs from 0 to "
            f"{last_time:g}. Give `times` in the units of the time column."
        )
    return wanted
