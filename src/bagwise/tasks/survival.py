"""Each bag has a time to an event, or to the end of its follow-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import as_survival, has_target
from bagwise._arrays.types import Columns
from bagwise._runtime.messages import significant
from bagwise.bags import Bags
from bagwise.tasks.scoring.survival import SurvivalScoring, checked_times, usual_times
from bagwise.tasks.task import Target, Task, target_column, with_signal_warning


class SurvivalTask(Task):
    """Rank the bags by risk, and give each a survival curve."""

    name = "survival"
    learns_from = "survival times"
    default_method = "survival"
    score_column = "prediction"
    evidence_for = "a higher risk"
    scoring = SurvivalScoring()

    def __init__(self, times: Sequence[float] | None = None) -> None:
        self.times = times

    def at_times(self, times: Sequence[float]) -> "SurvivalTask":
        return SurvivalTask(times)

    def checked(self, targets: NDArray[Any], bags: Bags) -> NDArray[Any]:
        return as_survival(targets, bags.ids)

    def describe_targets(self, y: NDArray[Any], bags: Bags) -> str:
        known = has_target(y)
        text = f"times for {known.sum():,} of {len(y):,} bags"
        if bags.groups is None:
            return f"{text}, with {y['event'][known].sum():,} events"
        groups, with_event = (np.unique(bags.groups[m]) for m in (known, known & y["event"]))
        return f"{text}, with events in {len(with_event):,} of their {len(groups):,} groups"

    def strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        return targets["event"]

    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        model.fit(bags, target.values)
        return (
            f"Fitted a survival model to {self.describe_targets(target.values, bags)}. The "
            f"held-out C-index is {model.held_out_c_index_:.2f}, where chance is 0.5."
        )

    def table(self, model: Any, details: Columns) -> Columns:
        """Give the risk, the median time if the curve reaches it, and the curve at some times."""
        risks = details["prediction"]
        halfway = np.searchsorted(model.baseline_hazard_, np.log(2) / np.exp(risks.clip(-50, 50)))
        if self.times is None:
            times = usual_times(model.event_times_)
        else:
            times = checked_times(self.times, model.last_time_)
        curves = zip(times, model.survival_at(risks, times).T, strict=True)
        return {
            "prediction": risks,
            "median_time": np.append(model.event_times_, np.nan)[halfway],
            **{f"survival_{time:g}": chances for time, chances in curves},
        }

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        ratios = np.exp(np.quantile(table["prediction"], [0, 1]).clip(-50, 50))
        low, high = (significant(ratio, 2) for ratio in ratios)
        column = target_column(model.provenance_)
        unit = f" Times are in the units of the column {column!r}." if column else ""
        return with_signal_warning(
            model,
            f"The {len(bags):,} bags have from {low} to {high} times the hazard (the risk "
            "of an event at any moment) of a usual training bag. The prediction is the logarithm "
            f"of that ratio, so higher means an earlier event.{unit}",
        )

    def fold_faults(self, train: NDArray[Any], test: NDArray[Any]) -> list[str]:
        sides = {"training": train, "test": test}
        return [f"no {side} bag has an event" for side, y in sides.items() if not y["event"].any()]
