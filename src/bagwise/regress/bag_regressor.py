"""The default estimator of a number for each bag."""

import math
import warnings
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import skew
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from bagwise._arrays.targets import as_numbers
from bagwise._arrays.types import Columns, Floats, Positions
from bagwise._runtime.messages import BagwiseWarning, warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags, as_bags, without_copy
from bagwise.core.conformal import Conformal
from bagwise.core.head import Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training
from bagwise.parameters import SHARE, parameterised
from bagwise.regress.error_scale import ErrorScale
from bagwise.regress.number_head import NumberHead, quantile_strata

_FEWEST_GROUPS = 9
_CLEAR_SKEW = 1.0
_LARGEST_LOG = 700.0


@stored("BagRegressor", "centre_ errors_ held_out_r2_ error_scale_ log_shift_ lowest_")
@parameterised
class BagRegressor(RegressorMixin, NumberHead):
    """Predict a number for each bag, with an interval around it.

    A bag is a set of feature vectors, called instances, with one label for the whole set. Here that
    label is a number, or NaN or None where it is not known.

    The ensemble is that of `BagClassifier`, with two more models: a ridge regression on each bag's
    sums, for targets that grow with the size of the bag, and trees on its summary statistics. If
    the targets are positive and have a long upper tail, their logs are learned too, and the version
    with the smaller held-out error is kept. If no training target is negative, no prediction or
    interval is.

    Parameters
    ----------
    penalty : "auto" or float, default="auto"
        How strongly the ridge regressions inside the model are regularised. Larger values give
        smoother scores, which helps with few bags or noisy labels. Smaller ones follow the training
        bags more closely. With "auto", each regression takes the one of 0.003, 0.03, 0.3 and 3 with
        the least error on held-out bags, so there is seldom a need to set it.
    landmarks : "auto", bool or int, default="auto"
        Whether to compare instances with a fixed number of typical points, called landmarks, and
        not with every training instance. That is approximate, but its time grows only linearly with
        the data. "auto" does so above 10,000 instances or 2,500 bags. True uses 640 landmarks, and
        an integer that many: more are slower and keep more detail. False compares all instances,
        however many there are.
    random_state : int or None, default=0
        Seeds the inner folds, the trees and all sampling. An integer gives the same result on every
        run.
    device : str or None, default=None
        A torch device, such as "cuda", for the large matrix products. It needs the ``torch`` extra,
        and is meant for large data. None uses NumPy on the CPU.

    Attributes
    ----------
    held_out_r2_ : float
        R² on the training bags, each predicted by a model that saw neither it nor its group. It
        estimates R² on new bags.
    log_shift_ : float or None
        None unless the logs of the targets were learned. Then it is added to a predicted log before
        the exponential, so that predictions are means, and `instance_scores` are changes of the
        log.
    shares_ : ndarray
        The weight of each model in the ensemble, in the order of ``stack_.members``.

    See Also
    --------
    BagSurvival : For times that may be censored.

    Examples
    --------
    >>> import numpy as np
    >>> from bagwise import BagRegressor
    >>> rng = np.random.default_rng(0)
    >>> bags = [rng.random((size, 3)) for size in rng.integers(2, 9, 60)]
    >>> model = BagRegressor().fit(bags, [bag[:, 0].sum() for bag in bags])
    >>> model.predict_interval(bags[:4]).shape
    (4, 2)
    """

    penalty: Any = "auto"
    landmarks: str | bool | int = "auto"
    random_state: int | None = 0

    task = "regression"

    def fit(self, bags: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Learn from the bags that have a target. The others are left out, with a warning.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The training bags. Each has a row for each of its instances, and a column for each
            feature. Bags may differ in their number of rows.
        y : array of shape (n_bags,)
            A number for each bag, or NaN or None where it is not known.
        groups : array of shape (n_bags,), default=bags.groups
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._learns_logs = False
            super().fit(bags, y, groups)
            if self._has_long_tail:
                on_logs = copy(self)
                on_logs._learns_logs = True
                with warnings.catch_warnings(action="ignore", category=BagwiseWarning):
                    NumberHead.fit(on_logs, bags, y, groups)  # it would warn of the same again
                if on_logs._mean_error < self._mean_error:
                    self.__dict__.update(on_logs.__dict__)
            del self._learns_logs, self._has_long_tail, self._mean_error
        return self

    def predict_interval(self, bags: Any, coverage: float = 0.9) -> Floats:
        """Return a range for each bag that is likely to hold its true value.

        The ranges are set from the errors on held-out training bags (conformal prediction), and
        hold on average for bags from new groups. They are wider for predictions and bag sizes at
        which those errors were larger. They are infinite if there were too few training bags or
        groups for the `coverage`; a warning then gives the number needed.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        coverage : float, default=0.9
            The share of new bags whose interval should hold the true value. A higher share gives
            wider intervals, and needs more training bags.

        Returns
        -------
        ndarray of shape (n_bags, 2)
            The lower and the upper end.
        """
        _check_coverage(coverage)
        predictions, sizes = self.predict(bags), as_bags(without_copy(bags)).sizes
        if shortage := self.describe_shortage(coverage):
            warn(shortage)
        return self.intervals_around(predictions, sizes, coverage)

    def intervals_around(
        self, predictions: Floats, sizes: Positions, coverage: float = 0.9
    ) -> Floats:
        """Return what `predict_interval` does, without scoring the bags again.

        Parameters
        ----------
        predictions : array of shape (n_bags,)
            What `predict` returned.
        sizes : array of shape (n_bags,)
            The number of instances in each bag.
        coverage : float, default=0.9
            The share of new bags whose interval should hold the true value. A higher share gives
            wider intervals, and needs more training bags.

        Returns
        -------
        ndarray of shape (n_bags, 2)
        """
        _check_coverage(coverage)
        half_width = self.errors_.threshold(1 - coverage) * self.error_scale_.at(predictions, sizes)
        if self.log_shift_ is None:
            return np.maximum(predictions[:, None] + np.c_[-half_width, half_width], self.lowest_)
        with np.errstate(over="ignore"):
            return predictions[:, None] * np.exp(np.c_[-half_width, half_width] - self.log_shift_)

    def describe_shortage(self, coverage: float = 0.9) -> str:
        """Say how many training bags an interval needs, or return "" if there were enough.

        Parameters
        ----------
        coverage : float, default=0.9
            As in `predict_interval`.

        Returns
        -------
        str
        """
        _check_coverage(coverage)
        errors = self.errors_
        if errors.can_promise(1 - coverage):
            return ""
        n_independent = math.ceil(coverage / (1 - coverage) - 1e-9)
        bags_each = errors.design_effect * errors.n_training_bags / len(errors.scores)
        needed = f"{math.ceil(bags_each * coverage / (1 - coverage) - 1e-9):,} training bags"
        if errors.design_effect > 1:
            needed += f" in groups like these, or {n_independent:,} groups that are independent"
        return (
            f"A {100 * coverage:g}% interval needs at least {needed}. The "
            f"{errors.n_training_bags:,} bags support a coverage of at most "
            f"{math.floor(100 * (1 - errors.lowest_rate) + 1e-09)}%. Add training bags, or ask for "
            "a lower coverage."
        )

    def score(self, bags: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the bags that have a target.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        y : array of shape (n_bags,)
            The true numbers, with NaN or None where they are not known.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts. By default all count alike.

        Returns
        -------
        float
        """
        truth = self._read_labels(y, as_bags(bags))
        known = ~np.isnan(truth)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], self.predict(bags)[known], sample_weight=weights))

    def _read_labels(self, y: Any, bags: Bags) -> Floats:
        return as_numbers(y, bags.ids, str(getattr(y, "name", None) or "y"))

    def _targets(self, labels: Floats, bags: Bags) -> Targets:
        if not np.ptp(labels):
            raise ValueError(
                f"The target y is constant: bag {str(bags.ids[0])!r} and all others have "
                f"{labels[0]:g}, so there is nothing to learn. Check that the right column is used "
                "as the target."
            )
        self.lowest_ = 0.0 if labels.min() >= 0 else -np.inf
        self._has_long_tail = labels.min() > 0 and skew(labels / labels.max()) > _CLEAR_SKEW
        learned = np.log(labels) if self._learns_logs else labels
        self.centre_, self.scale_ = float(learned.mean()), float(learned.std())
        standard = ((learned - self.centre_) / self.scale_)[:, None]
        return Targets(standard, quantile_strata(labels), np.ones(len(labels)), labels)

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        rows = training.plan.calibrating
        scores, labels = held_out.nested[rows].astype(float), targets.details[rows]
        residuals = self.scale_ * (targets.matrix[rows] - scores)[:, 0]
        # Duan's (1983) smearing: the mean of a number lies above the exponential of its mean log.
        self.log_shift_ = float(np.log(np.exp(residuals).mean())) if self._learns_logs else None
        predictions = self._predictions(scores)
        misses = np.abs(predictions - labels)
        self._mean_error = float(misses.mean())
        self.held_out_r2_ = float(1 - np.mean(misses**2) / (labels.var() or targets.details.var()))

        errors = np.abs(residuals) if self._learns_logs else misses
        sizes, families = training.sizes[rows], training.plan.families[rows]
        self.error_scale_ = ErrorScale.fit(errors, predictions, sizes)
        errors = errors / ErrorScale.held_out(errors, predictions, sizes, families)
        self.errors_ = Conformal.fit(errors, families, len(targets.matrix))
        if (n_families := len(np.unique(families))) < _FEWEST_GROUPS:
            # So few cannot show how alike a group's errors are: each counts as one bag.
            self.errors_ = replace(self.errors_, design_effect=len(families) / n_families)

    def _predictions(self, scores: Floats) -> Floats:
        learned = self.centre_ + self.scale_ * scores[:, 0].astype(float)
        if self.log_shift_ is None:
            return np.maximum(learned, self.lowest_)
        return np.exp((learned + self.log_shift_).clip(-_LARGEST_LOG, _LARGEST_LOG))

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        return {"prediction": self._predictions(scores), "size": block.sizes}


def _check_coverage(coverage: float) -> None:
    if not SHARE.accepts(coverage):
        raise ValueError(f"`coverage` must be {SHARE.wording}, not {coverage!r}.")
