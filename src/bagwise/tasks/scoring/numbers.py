"""Measures of answers that are numbers."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags, as_bags
from bagwise.metrics import final_estimator
from bagwise.tasks.scoring.base import Key, Measure, Scoring, Targets, ratio

COVERAGE = 0.9


class NumberScoring(Scoring):
    """The truth is a number for each bag."""

    headline = signal = "r2"
    measures = {
        "r2": Measure(
            "R²",
            "the share of the labels' variance that the predictions account for",
            is_main=True,
            interval="percentile",
        ),
        "rmse": Measure(
            "RMSE",
            "the root of the mean squared error, in the units of the label",
            is_main=True,
            interval="percentile",
            is_loss=True,
            has_units=True,
        ),
        "mae": Measure(
            "mean absolute error",
            "the mean distance from prediction to label, in the units of the label",
            is_main=True,
            interval="percentile",
            is_loss=True,
            has_units=True,
        ),
        "coverage": Measure(
            f"coverage of {COVERAGE:.0%} intervals",
            "the share of labels that lie inside the interval predicted for their bag",
            can_judge=False,
        ),
    }

    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        final, prepare = final_estimator(model)
        if hasattr(final, "errors_"):
            prepared = prepare(bags)
            details = {"prediction": final.predict(prepared), "size": as_bags(prepared).sizes}
            return number_columns(final, details)
        return {"prediction": np.ravel(model.predict(bags)).astype(float)}

    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        def mean(values: Floats | Mask) -> Floats:
            return ratio(weights @ values, weights.sum(axis=1))

        errors, centred = truth - answers["prediction"], truth - truth.mean()
        squared, variance = mean(errors**2), mean(centred**2) - mean(centred) ** 2
        coverage = np.full(len(weights), np.nan)
        if "low" in answers and np.isfinite(answers["high"]).all():
            coverage = mean((answers["low"] <= truth) & (truth <= answers["high"]))
        return {
            Key("r2"): 1 - ratio(squared, variance * (variance > 1e-12 * centred.var())),
            Key("rmse"): np.sqrt(squared),
            Key("mae"): mean(np.abs(errors)),
            Key("coverage"): coverage,
        }

    def chance(self, truth: Targets) -> dict[Key, float]:
        from_median = np.abs(truth - np.median(truth)).mean()
        return {Key("r2"): 0.0, Key("rmse"): truth.std(), Key("mae"): from_median}

    def evidence(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        """Weighted by its sum of squares, a mean R² compares all errors with all the spread."""
        return {Key("r2"): len(truth) * truth.var()}

    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        return -float(np.mean((model.predict(bags) - targets) ** 2))


def number_columns(model: Any, details: Columns) -> Columns:
    """Return each prediction of a `BagRegressor` with the ends of its interval."""
    low, high = model.intervals_around(details["prediction"], details["size"], COVERAGE).T
    return {"prediction": details["prediction"], "low": low, "high": high}
