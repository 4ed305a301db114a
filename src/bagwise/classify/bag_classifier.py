"""The default classifier for when every class is known."""

from collections.abc import Mapping
from typing import Any

from bagwise._arrays.types import Codes, Columns, Floats
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.core.adapting import AdaptableHead
from bagwise.core.class_head import count_families, lead_contrasts
from bagwise.core.head import CLASS_LEARNERS, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training
from bagwise.parameters import parameterised


@stored("BagClassifier")
@parameterised
class BagClassifier(AdaptableHead, ClosedSetEstimator):
    """Classify bags as wholes or by a few key instances, whichever predicts held-out bags better.

    It mixes ridge regressions on eight bag kernels, kernel ridges on each bag's mean, maximum and
    minimum, and learned scores of single instances.

    Parameters
    ----------
    penalty : float, default=0.1
        The ridge penalty.
    landmarks : "auto", bool or int, default="auto"
        Whether to take the linear-time path, or its number of landmarks; see `OpenSetClassifier`.
    class_weight : "auto", "balanced", None or dict, default="auto"
        How much a miss of each class costs in `predict`. "balanced" makes all classes count alike,
        and "auto" lets none count for less than a third of the largest. Probabilities do not move.
    sensitivity : dict of class to float, optional
        The share of a class's bags that must be found, set on held-out scores.
    random_state : int or None, default=0
    device : str or None, default=None
        A torch device, such as "cuda", for the heavy products.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags that are predicted correctly when held out, each
        together with the rest of its group. The members' weights are chosen without the bag too.
    found_signal_ : bool
        Whether the held-out bags were predicted better than chance could.
    shares_ : ndarray
        The parts of the bag kernels, the pooled ranks, the pooled z-scores and the two
        key-instance members in the mixture; they sum to 1.
    temperature_ : float

    See Also
    --------
    OpenSetClassifier : May also answer "novel".
    MultiLabelClassifier : Gives a bag several labels.
    BagRegressor : Predicts a number.

    Examples
    --------
    >>> from bagwise import BagClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = BagClassifier().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    penalty: float = 0.1
    landmarks: str | bool | int = "auto"
    class_weight: Any = "auto"
    sensitivity: Mapping[Any, float] | None = None
    random_state: int | None = 0

    learners = CLASS_LEARNERS

    def _settings(self, bags: Bags, targets: Targets, n_landmarks: int) -> dict[str, Any]:
        return super()._settings(bags, targets, n_landmarks) | {"is_exclusive": True}

    def _check_families(self, training: Training) -> None:
        n_families = count_families(training.strata, training.plan.families)
        if lonely := self.classes_[n_families == 1].tolist():
            warn(
                f"These classes have a single bag or group: {lonely}. Their held-out accuracy "
                "means nothing, and the probabilities are less sure than they could be."
            )

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        held_out = held_out.map(
            lambda scores: scores.astype(float).round(6)
        )  # or noise breaks ties
        self._retain(training, held_out, targets)
        self._fit_probabilities(training, held_out)
        self._meet_sensitivity(held_out.bags, training)
        self._fit_class_errors(training, held_out)
        predicted = self._with_offsets(held_out.nested).argmax(axis=1)
        self._record_accuracy(predicted == training.strata, training.strata)

    def _read_outputs(self, outputs: Floats, bags: Bags) -> Columns:
        scores = outputs[:, : len(self.classes_)]
        probabilities = self.softmax_.probabilities(scores, bags.sizes)
        return {"class_scores": self._with_offsets(scores), "probabilities": probabilities}

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        return self._class_evidence(bags, lead_contrasts(codes, len(self.classes_)))
