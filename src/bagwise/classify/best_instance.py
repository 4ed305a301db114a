"""The base of methods in which one instance, the key, is enough to put a bag in a class."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import track
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.per_class import positive_code, scores_for_codes


class BestInstanceClassifier(ClosedSetEstimator):
    """One instance scorer per class; a bag's score for the class is its best instance's.

    These methods treat positive and negative bags differently, and the order of two labels does
    not say which is which. So two classes get two scorers as well, unless `positive_label` names
    the one class that has keys. A subclass fits a scorer for each of `_positive_masks` and writes
    ``_evidence(bags)``, of shape (n_instances, n_scorers).
    """

    _stored = "witness_classes_=key_classes_"
    positive_label: Any

    def _positive_masks(self, codes: Codes) -> Iterable[Mask]:
        """Return, for each scorer, a mask of the bags that it takes as positive."""
        self.key_classes_ = np.arange(len(self.classes_))
        if self.positive_label is not None:
            self.key_classes_ = np.array([positive_code(self.classes_, self.positive_label)])
        return track([codes == code for code in self.key_classes_], "Fitting each class")

    def _class_scores(self, bags: Bags) -> Floats:
        return self._by_class(np.maximum.reduceat(self._evidence(bags), bags.offsets[:-1]))

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        return scores_for_codes(self._by_class(self._evidence(bags)), bags, codes)

    def _by_class(self, scores: Floats) -> Floats:
        if len(self.key_classes_) > 1:
            return scores
        return scores * np.where(self.key_classes_ == [0, 1], 1, -1)

    def _evidence(self, bags: Bags) -> Floats:
        raise NotImplementedError


def scorer_weights(objectives: Sequence[float]) -> Floats:
    """Weigh the two SVMs of a two-class fit in inverse proportion to their objectives.

    If only one class has key instances, the other's SVM has to memorise its bags. That makes its
    objective large, and its scores on new bags noise.
    """
    inverses = 1 / np.array(objectives)
    return inverses / inverses.mean() if len(inverses) == 2 else np.ones(len(inverses))
