"""The default estimator for right-censored times."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.targets import as_survival, has_target
from bagwise._arrays.types import Columns, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags, as_bags
from bagwise.core.head import Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training
from bagwise.parameters import parameterised
from bagwise.regress.number_head import NumberHead
from bagwise.solvers import hazards


@stored("BagSurvival", "event_times_ baseline_hazard_ last_time_ held_out_c_index_")
@parameterised
class BagSurvival(NumberHead):
    """Predict each bag's risk and survival curve from right-censored times.

    `y` is a structured array or data frame of ``event`` and ``time``, as in scikit-survival.
    `BagRegressor`'s members regress the martingale residuals, and a Cox model of their held-out
    score gives the risk: `predict` returns the log of the hazard ratio to a usual bag.

    Parameters
    ----------
    penalty : "auto" or float, default="auto"
        The ridge penalty. With "auto", each ridge takes the one with the least held-out error.
    landmarks : "auto", bool or int, default="auto"
        Whether to take the linear-time path, or its number of landmarks; see `OpenSetClassifier`.
    random_state : int or None, default=0
    device : str or None, default=None
        A torch device, such as "cuda", for the heavy products.

    Attributes
    ----------
    event_times_, baseline_hazard_ : ndarray
        The cumulative hazard of a bag of risk 0 at each time of an event.
    last_time_ : float
        The longest follow-up.
    held_out_c_index_ : float
        Of the training bags, each scored without its group.
    shares_ : ndarray
        Each member's part in the mixture.

    See Also
    --------
    BagRegressor : For numbers that are known exactly.

    References
    ----------
    Therneau, Grambsch and Fleming (1990). Martingale-based residuals for survival models.

    Examples
    --------
    >>> import numpy as np
    >>> from bagwise import BagSurvival
    >>> rng = np.random.default_rng(0)
    >>> bags = rng.random((40, 3, 2))
    >>> y = np.rec.fromarrays([rng.random(40) < 0.8, 2 - bags[..., 0].max(1)], names="event,time")
    >>> model = BagSurvival().fit(bags, y)
    >>> model.predict_survival(bags[:4], times=[1.1, 1.3]).shape
    (4, 2)
    """

    penalty: Any = "auto"
    landmarks: str | bool | int = "auto"
    random_state: int | None = 0

    task = "survival"

    def predict_survival(self, bags: Any, times: ArrayLike) -> Floats:
        """Return the chance of no event up to each time. Past ``last_time_`` it stays level.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        times : array of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_bags, n_times)
        """
        return self.survival_at(self.predict(bags), times)

    def survival_at(self, risks: Floats, times: ArrayLike) -> Floats:
        """Return what `predict_survival` does, from the results of `predict`.

        Parameters
        ----------
        risks : array of shape (n_bags,)
        times : array of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_bags, n_times)
        """
        wanted = np.atleast_1d(np.asarray(times, float))
        if wanted.ndim > 1 or not (wanted >= 0).all():
            raise ValueError("`times` must be a list of numbers of at least 0.")
        baseline = hazards.step_at(self.event_times_, self.baseline_hazard_, wanted)
        return np.exp(-np.exp(risks.clip(-50, 50))[:, None] * baseline)

    def score(self, bags: Any, y: Any) -> float:
        """Return Harrell's C-index on the bags that have a target.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        y : structured array or data frame
            As in `fit`.

        Returns
        -------
        float
        """
        truth = self._read_labels(y, as_bags(bags))
        known = has_target(truth)
        risks = self.predict(bags)[known]
        return float(hazards.concordance(truth["event"][known], truth["time"][known], risks)[0])

    def _read_labels(self, y: Any, bags: Bags) -> NDArray[Any]:
        return as_survival(y, bags.ids)

    def _targets(self, labels: NDArray[Any], bags: Bags) -> Targets:
        event, time = labels["event"], labels["time"]
        if not event.any():
            raise ValueError(
                f"There are no events in column 'event': bag {str(bags.ids[0])!r} and all others "
                "are censored, which means that follow-up ended first. Check how events are marked."
            )
        curve = hazards.cumulative_hazard(event, time, np.zeros(len(bags)))
        residuals = event - hazards.step_at(*curve, time)
        if residuals.std() < 1e-9:
            raise ValueError(
                "Column 'time' is constant, or no bag is followed beyond another's event. So the "
                "bags cannot be put in order of risk."
            )
        standard = (residuals / residuals.std())[:, None]
        return Targets(standard, event.astype(np.int64), np.ones(len(bags)), labels)

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        event, time = targets.details["event"], targets.details["time"]
        scores, nested = (each[:, 0].astype(float) for each in (held_out.bags, held_out.nested))
        self.scale_, self.last_time_ = hazards.cox_slope(event, time, scores), float(time.max())
        risks = (self.scale_ * scores).clip(-50, 50)
        self.event_times_, self.baseline_hazard_ = hazards.cumulative_hazard(event, time, risks)
        self.held_out_c_index_ = float(hazards.concordance(event, time, nested)[0])

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        return {"prediction": self.scale_ * scores[:, 0].astype(float)}
