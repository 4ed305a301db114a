"""The default classifier for when every class is known."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator, Codes, Floats
from bagwise.classify.ranked_ridge import RankedRidge
from bagwise.classify.stacked_ridge import StackedRidge
from bagwise.embedding.kernel_bank import LANDMARKS_RULE, fit_bank
from bagwise.parameters import POSITIVE, Rule
from bagwise.solvers.temperature import fit_temperature


class BagClassifier(ClosedSetEstimator):
    """Classify bags by their instances' likeness to known ones, and by their pooled features.

    Two members are mixed: kernel ridge regressions on eight bag kernels, and one on the ranks of
    each bag's mean, maximum and minimum. Both give exact held-out scores, which set the mixture
    and calibrate the probabilities.

    Parameters
    ----------
    penalty : float
        The ridge penalty.
    landmarks : "auto", bool or int
        Whether to take the linear-time path, or its number of landmarks; see `OpenSetClassifier`.
    random_state : int or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags that are predicted correctly when held out, each
        together with the rest of its group.
    ridge_ : StackedRidge
    ranked_ridge_ : RankedRidge
    ranked_share_ : float
        The second member's part in the mixture.
    temperature_ : float
    """

    _constraints: ClassVar[dict[str, Rule]] = {"penalty": POSITIVE, "landmarks": LANDMARKS_RULE}
    tuning_grid: ClassVar[Any] = {"penalty": [0.03, 0.1, 0.3]}

    def __init__(
        self,
        *,
        penalty: float = 0.1,
        landmarks: str | bool | int = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.landmarks = landmarks
        self.random_state = random_state

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probability of each of ``classes_``, shape (n_bags, n_classes)."""
        return self._probabilities(self.class_scores(bags))

    def similar_bags(self, bags: Any, n: int = 3) -> NDArray[np.str_]:
        """Return the ids of the training bags most like each bag, shape (n_bags, n), best first."""
        checked = self._check_bags(bags)
        return self.ridge_.similar_bags(checked, n)

    def _fit(self, bags: Bags, codes: Codes) -> None:
        bank, training = fit_bank(
            bags, landmarks=self.landmarks, strata=codes, random_state=self.random_state
        )
        self.ridge_, (by_kernels,) = StackedRidge.fit(bank, training, codes, penalty=self.penalty)
        self.ranked_ridge_, by_ranks = RankedRidge.fit(bags, training, codes, penalty=self.penalty)
        self.ranked_share_ = 0.5
        held_out = self._mix(by_kernels, by_ranks)
        is_right = held_out.argmax(axis=1) == codes
        self.held_out_accuracy_ = np.bincount(codes, is_right) / np.bincount(codes)
        self.temperature_ = fit_temperature(held_out, codes)

    def _mix(self, by_kernels: Floats, by_ranks: Floats) -> Floats:
        return (1 - self.ranked_share_) * by_kernels + self.ranked_share_ * by_ranks

    def _probabilities(self, scores: Floats) -> Floats:
        return softmax(scores / self.temperature_, axis=1)

    def _class_scores(self, bags: Bags) -> Floats:
        return self._mix(self.ridge_.scores(bags), self.ranked_ridge_.scores(bags))

    def _details(self, bags: Bags) -> dict[str, NDArray[Any]]:
        by_kernels, similar = self.ridge_.scores_and_similar(bags)
        scores = self._mix(by_kernels, self.ranked_ridge_.scores(bags))
        probabilities = self._probabilities(scores)
        return {"class_scores": scores, "probabilities": probabilities, "similar": similar}

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        members = self.ridge_, self.ranked_ridge_
        return self._mix(*(member.instance_scores(bags, codes) for member in members))
