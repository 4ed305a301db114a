"""What the estimators share whose threshold follows ``false_novel_rate`` without a refit."""

from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from bagwise.base import OpenSetEstimator


class MovableThreshold(OpenSetEstimator):
    """An estimator whose ``threshold_`` is a property, read off ``calibration_``."""

    false_novel_rate: Any

    @property
    def expected_false_novel_rate_(self) -> float:
        """The share of bags from known classes that `threshold_` is expected to call novel."""
        threshold = self.threshold_
        if self.calibration_ is None:
            raise AttributeError("This model held no bags out, so its false-novel rate is unknown.")
        return float(self.calibration_.rate_above(threshold))

    @available_if(lambda model: vars(model).get("calibration_", True) is not None)
    def set_false_novel_rate(self, rate: float | str | None) -> Self:
        """Move the threshold without refitting. A rate that cannot be kept changes nothing.

        Parameters
        ----------
        rate : "auto" or float
            Any value of the ``false_novel_rate`` parameter.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self.false_novel_rate = rate
            self._check_promise()
        return self

    def _check_promise(self) -> None:
        """Raise if the rate that was asked for cannot be kept."""
        _ = self.threshold_
