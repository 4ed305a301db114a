"""The base of estimators whose threshold follows ``false_novel_rate`` without a refit."""

import math
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from bagwise._arrays.types import Columns, Floats, Mask
from bagwise._runtime.messages import warn
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.core.conformal import discoveries
from bagwise.parameters import SHARE

_PLAUSIBLE_NOVEL_SHARE = 0.1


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
        """Move the novelty threshold without refitting.

        If there were too few training bags to keep so low a rate, this raises a ValueError and the
        model stays as it was.

        Parameters
        ----------
        rate : "auto" or float
            The share of bags from known classes that may be called novel by mistake. Raise it to
            catch more novel bags, and lower it for fewer false alarms. Any value of the
            ``false_novel_rate`` parameter will do.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self.false_novel_rate = rate
            self._check_false_novel_rate()
        return self

    @available_if(lambda model: vars(model).get("calibration_", True) is not None)
    def novelty_pvalue(self, bags: Any) -> Floats:
        """Return for each bag the chance that one of a known class looks at least as novel.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        novelty = self.novelty_score(bags)
        return self.calibration_.pvalues(novelty)

    def control_false_discoveries(self, pvalues: Floats, rate: float) -> Mask:
        """Choose which bags of a batch to call novel, so that few of those calls are wrong.

        Use it when each novel bag costs someone's time. Unlike ``false_novel_rate``, it limits the
        mistakes as a share of the bags that are called novel.

        Parameters
        ----------
        pvalues : array of shape (n_bags,)
            What `novelty_pvalue` gives for a whole batch.
        rate : float
            The false discovery rate: the share of the chosen bags that may, on average, be of known
            classes. A higher rate chooses more bags.

        Returns
        -------
        ndarray of bool of shape (n_bags,)
            True for the bags to call novel.
        """
        if not SHARE.accepts(rate):
            raise ValueError(f"`false_discovery_rate` must be {SHARE.wording}, not {rate!r}.")
        if len(pvalues) * self.calibration_.lowest_rate / rate > max(
            1, _PLAUSIBLE_NOVEL_SHARE * len(pvalues)
        ):
            fewest = math.ceil(len(pvalues) * self.calibration_.lowest_rate / rate)
            reach = (
                (
                    f"can be promised only for {fewest:,} or more novel bags among these "
                    f"{len(pvalues):,}. If there are fewer, none will be called novel"
                )
                if fewest <= len(pvalues)
                else "is too low for any bag to be called novel"
            )
            warn(
                f"With {self.calibration_.n_training_bags:,} training bags, a false discovery rate "
                f"of {rate:g} {reach}. Raise `false_discovery_rate`, or add training bags."
            )
        return discoveries(pvalues, rate)

    def _details(self, block: Bags) -> Columns:
        details = super()._details(block)
        if self.calibration_ is None:
            return details
        return details | {"pvalue": self.calibration_.pvalues(details["novelty"])}

    def _check_false_novel_rate(self) -> None:
        """Raise if the rate that was asked for cannot be kept."""
        _ = self.threshold_
