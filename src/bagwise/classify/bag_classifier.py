"""The default classifier for when every class is known."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator, Codes, Floats
from bagwise.classify.pooled_ridge import PooledRidge, fit_pooled_ridges
from bagwise.classify.stacked_ridge import StackedRidge
from bagwise.embedding.bank_fitting import LANDMARKS_RULE, fit_bank
from bagwise.embedding.pooling import pool_bags
from bagwise.messages import warn
from bagwise.parameters import POSITIVE, Rule
from bagwise.solvers.mixture import fit_shares
from bagwise.solvers.temperature import fit_temperature


class BagClassifier(ClosedSetEstimator):
    """Classify bags by their instances' likeness to known ones, and by their pooled features.

    Three members are mixed: a stack of ridge regressions on eight bag kernels, and kernel ridges
    on the ranks and on the z-scores of each bag's mean, maximum and minimum. All give held-out
    scores in closed form, which set the mixture and calibrate the probabilities.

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
    pooled_ridges_ : tuple of PooledRidge
    shares_ : ndarray of shape (3,)
        The parts of the bag kernels, the ranks and the z-scores in the mixture; they sum to 1.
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
        self.pooled_ridges_, by_pooling = fit_pooled_ridges(bags, training, codes, self.penalty)
        # With a single group held out, every score is 0 but for rounding, which must not be fitted.
        by_member = np.stack([by_kernels, *by_pooling], axis=-1).round(6)
        witnesses = training.witnesses
        self.shares_ = fit_shares(by_member[witnesses], codes[witnesses])
        held_out = by_member @ self.shares_
        is_right = held_out.argmax(axis=1) == codes
        self.held_out_accuracy_ = np.bincount(codes, is_right) / np.bincount(codes)
        self.temperature_ = fit_temperature(held_out[witnesses], codes[witnesses])
        n_units = np.bincount(np.unique([codes, training.units], axis=1)[0])
        if lonely := self.classes_[n_units == 1].tolist():
            warn(
                f"These classes have a single bag or group: {lonely}. Their held-out accuracy "
                "means nothing, and the probabilities are less sure than they could be."
            )

    def _class_scores(self, bags: Bags) -> Floats:
        return self._mix(self.ridge_.scores(bags), bags)

    def _details(self, block: Bags) -> dict[str, NDArray[Any]]:
        by_kernels, similar = self.ridge_.scores_and_similar(block)
        scores = self._mix(by_kernels, block)
        probabilities = self._probabilities(scores)
        return {"class_scores": scores, "probabilities": probabilities, "similar": similar}

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        members: list[StackedRidge | PooledRidge] = [self.ridge_, *self.pooled_ridges_]
        in_use = np.flatnonzero(self.shares_)
        return self.shares_[in_use] @ [members[i].instance_scores(bags, codes) for i in in_use]

    def _mix(self, by_kernels: Floats, block: Bags) -> Floats:
        pooled = pool_bags(block)
        by_pooling = [ridge.scores(pooled) for ridge in self.pooled_ridges_]
        return np.stack([by_kernels, *by_pooling], axis=-1) @ self.shares_

    def _probabilities(self, scores: Floats) -> Floats:
        return softmax(scores / self.temperature_, axis=1)
