"""Each bag has a number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import as_numbers
from bagwise._arrays.types import Columns
from bagwise._runtime.messages import significant
from bagwise.bags import Bags
from bagwise.regress.number_head import quantile_strata
from bagwise.tasks.scoring.numbers import COVERAGE, NumberScoring, number_columns
from bagwise.tasks.task import Target, Task, target_column, with_signal_warning


class RegressionTask(Task):
    """Predict a number, with an interval."""

    name = "regression"
    learns_from = "numbers"
    default_method = "regressor"
    score_column = "prediction"
    evidence_for = "a higher value"
    scoring = NumberScoring()

    def checked(self, targets: NDArray[Any], bags: Bags) -> NDArray[Any]:
        return as_numbers(targets, bags.ids)

    def describe_targets(self, y: NDArray[Any], bags: Bags) -> str:
        known = y[~np.isnan(y)]
        span = f", from {known.min():g} to {known.max():g}" if len(known) else ""
        return f"numbers for {len(known):,} of {len(y):,} bags{span}"

    def strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        return quantile_strata(targets)

    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        model.fit(bags, target.values)
        logs = "" if model.log_shift_ is None else " It learned their logarithms, which did better."
        return (
            f"Fitted a regression to {self.describe_targets(target.values, bags)}.{logs} The "
            f"held-out R² is {model.held_out_r2_:.2f}, where chance is 0. {_describe_reach(model)}"
        )

    def table(self, model: Any, details: Columns) -> Columns:
        return number_columns(model, details)

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        low, middle, high = map(significant, np.quantile(table["prediction"], [0, 0.5, 1]))
        of_column = f" of {column!r}" if (column := target_column(model.provenance_)) else ""
        return with_signal_warning(
            model,
            f"The predictions{of_column} for {len(bags):,} bags run from {low} to {high}, with a "
            f"median of {middle}. {_describe_reach(model)}",
        )


def _describe_reach(model: Any) -> str:
    if shortage := model.describe_shortage(COVERAGE):
        return str(shortage)
    reach = model.errors_.threshold(1 - COVERAGE)
    within = significant(reach, 3)
    if model.log_shift_ is not None:
        within = f"a factor of {significant(np.exp(reach), 3)}"
    varies = ", for a typical bag" if model.error_scale_.coef.any() else ""
    return f"{COVERAGE:.0%} of true values should lie within {within} of the prediction{varies}."
