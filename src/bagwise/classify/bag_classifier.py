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
    """The default classifier of bags, for when every class is in the training data.

    A bag is a set of feature vectors, called instances, with one label for the whole set. The label
    may depend on the whole bag, or on a few key instances, and you need not know which. The
    estimator fits an ensemble of models that read a bag in different ways: ridge regressions on how
    alike two bags' instances are, ridge regressions on each feature's mean, maximum and minimum,
    and learned scores of single instances. Each is weighted by how well it predicts training bags
    that were held out from it. Features need no scaling, and the defaults seldom need tuning.

    Parameters
    ----------
    penalty : float, default=0.1
        How strongly the ridge regressions inside the model are regularised. Larger values give
        smoother scores, which helps with few bags or noisy labels. Smaller ones follow the training
        bags more closely.
    landmarks : "auto", bool or int, default="auto"
        Whether to compare instances with a fixed number of typical points, called landmarks, and
        not with every training instance. That is approximate, but its time grows only linearly with
        the data. "auto" does so above 10,000 instances or 2,500 bags. True uses 640 landmarks, and
        an integer that many: more are slower and keep more detail. False compares all instances,
        however many there are.
    class_weight : "auto", "balanced", None or dict, default="auto"
        How much it costs in `predict` to miss a bag of each class. None favours large classes,
        "balanced" makes all classes count alike, and "auto" lets none count for less than a third
        of the largest. In a dict, a larger weight makes that class be predicted more often.
        `predict_proba` does not change.
    sensitivity : dict of class to float, optional
        The share of a class's bags that must be found, as in ``{"tumour": 0.95}``. That class's
        score is raised until held-out training bags reach the share, at the price of more false
        alarms. Set it when a miss is worse than a false alarm.
    random_state : int or None, default=0
        Seeds the inner folds and all sampling. An integer gives the same result on every run.
    device : str or None, default=None
        A torch device, such as "cuda", for the large matrix products. It needs the ``torch`` extra,
        and is meant for large data. None uses NumPy on the CPU.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes in sorted order, which is the order of the columns of scores.
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags that are predicted correctly when held out, each
        together with the rest of its group. The ensemble's weights are chosen without the bag too,
        so this estimates the accuracy on new bags.
    found_signal_ : bool
        Whether the held-out bags were predicted better than chance could explain. If False, do not
        trust the answers.
    shares_ : ndarray
        The weight of each model in the ensemble, in the order of ``stack_.members``. They sum to 1.
    temperature_ : float
        What the class scores are divided by before the softmax that gives probabilities.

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
        if untestable := self.classes_[n_families == 1].tolist():
            warn(
                f"These classes have a single bag or group: {untestable}. The model cannot be "
                "tested on such a class, so its held-out accuracy means nothing, and all "
                "probabilities are less sure than they could be. Add bags of these classes from "
                "other groups."
            )

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        # Without the rounding, floating-point noise would break ties.
        held_out = held_out.map(lambda scores: scores.astype(float).round(6))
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
