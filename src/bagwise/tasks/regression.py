"""Each bag has a number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import as_numbers
from bagwise._arrays.types import Columns
from bagwise.bags import Bags
from bagwise.regress.number_head import quantile_strata
from bagwise.tasks.scoring.numbers import COVERAGE, NumberScoring, number_columns
from bagwise.tasks.task import Target, Task, with_doubt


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
        logs = "" if model.log_shift_ is None else " Their logs were learned, which did better."
        return (
            f"Fitted a regression to {self.describe_targets(target.values, bags)}.{logs} The "
            f"held-out R² is {model.held_out_r2_:.2f}, where chance is 0. {_describe_reach(model)}"
        )

    def table(self, model: Any, details: Columns) -> Columns:
        return number_columns(model, details)

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        low, middle, high = np.quantile(table["prediction"], [0, 0.5, 1])
        return with_doubt(
            model,
            f"The predictions for {len(bags):,} bags run from {low:.4g} to {high:.4g}, with a "
            f"median of {middle:.4g}. {_describe_reach(model)}",
        )


def _describe_reach(model: Any) -> str:
    if shortage := model.describe_shortage(COVERAGE):
        return str(shortage)
    reach = model.errors_.threshold(1 - COVERAGE)
    within = f"{reach:.3g}" if model.log_shift_ is None else f"a factor of {np.exp(reach):.3g}"
    varies = ", for a typical bag" if model.error_scale_.coef.any() else ""
    return f"{COVERAGE:.0%} of true values should lie within {within} of the prediction{varies}."
