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
    """Predict how soon an event, such as a relapse, happens for each bag.

    A bag is a set of feature vectors, called instances, with one label for the whole set. Here that
    label is a time and whether the event was seen. If it was not, the time is when follow-up ended,
    and is called censored. In `fit`, `y` is a structured array or data frame with the fields
    ``event`` and ``time``, as in scikit-survival.

    `predict` returns a risk, which is higher for an earlier event: the log of the hazard ratio to a
    typical bag. `predict_survival` returns survival curves. The ensemble of `BagRegressor` learns
    the martingale residuals, which say how much earlier each event came than expected, and a Cox
    model turns its held-out scores into risks.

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
    event_times_, baseline_hazard_ : ndarray
        The times of the training events, and the cumulative hazard at each for a bag of risk 0.
    last_time_ : float
        The longest follow-up.
    held_out_c_index_ : float
        The C-index (see `score`) of the training bags, each scored by a model that saw neither it
        nor its group.
    shares_ : ndarray
        The weight of each model in the ensemble, in the order of ``stack_.members``.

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
            Bags with the same features as the training bags.
        times : array of shape (n_times,)
            The times to ask about, in the unit of the training times.

        Returns
        -------
        ndarray of shape (n_bags, n_times)
        """
        return self.survival_at(self.predict(bags), times)

    def survival_at(self, risks: Floats, times: ArrayLike) -> Floats:
        """Return what `predict_survival` does, without scoring the bags again.

        Parameters
        ----------
        risks : array of shape (n_bags,)
            What `predict` returned.
        times : array of shape (n_times,)
            The times to ask about, in the unit of the training times.

        Returns
        -------
        ndarray of shape (n_bags, n_times)
        """
        wanted = np.atleast_1d(np.asarray(times, float))
        if wanted.ndim > 1 or not (wanted >= 0).all():
            raise ValueError("`times` must be a list of numbers of at least 0.")
        baseline = hazards.step_at(self.event_times_, self.baseline_hazard_, wanted)
        return np.exp(-np.exp(risks.clip(-50, 50))[:, None] * baseline)

    def score(self, bags: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C-index on the bags that have a target.

        It is the share of comparable pairs in which the bag with the earlier event has the higher
        risk. Guessing gives 0.5, and the best is 1.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        y : structured array or data frame
            As in `fit`.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts. A pair counts by the product of its two weights.

        Returns
        -------
        float
        """
        truth = self._read_labels(y, as_bags(bags))
        known = has_target(truth)
        truth, risks = truth[known], self.predict(bags)[known]
        weights = None if sample_weight is None else np.asarray(sample_weight, float)[None, known]
        return float(hazards.concordance(truth["event"], truth["time"], risks, weights)[0])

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
                "Column 'time' is constant, or no bag was followed for longer than it took another "
                "to have its event. So the bags cannot be put in order of risk. Check the times "
                "and the events."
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
