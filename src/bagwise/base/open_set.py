"""The base class for models that can also answer "novel"."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays import labels
from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.base.classes import ClassEstimator


class OpenSetEstimator(ClassEstimator):
    """The base of classifiers that may answer "novel", for a class not seen in training.

    A subclass has a ``novel_label=None`` parameter, sets ``threshold_`` in ``_fit``, and writes
    ``_scores(bags)``, which returns the class scores and the novelty scores. Its
    ``_instance_scores`` gets the code ``labels.NOVEL`` for a novel bag.
    """

    task = "novel"
    _stored = "novel_label_"
    novel_label: Any
    threshold_: float
    calibration_: Any = None
    """The held-out novelty of the training bags, as a `Conformal`, if the estimator has it."""

    @property
    def held_out_novelty_(self) -> Floats:
        """The novelty of training bags while they were held out, in rising order."""
        return self.calibration_.scores

    def predict(self, bags: Any) -> NDArray[Any]:
        """Return each bag's class, or ``novel_label_`` if it fits no known class.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        return self.decide(*self.class_and_novelty_scores(bags))

    def decide(self, class_scores: Floats, novelty: Floats) -> NDArray[Any]:
        """Turn the results of `class_and_novelty_scores` into what `predict` returns.

        Use it to get both the scores and the predictions without scoring the bags twice.

        Parameters
        ----------
        class_scores : ndarray of shape (n_bags, n_classes)
            The highest in each row names the class.
        novelty : array of shape (n_bags,)
            A bag is novel if this is above ``threshold_``.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        codes = self._decide_codes(class_scores, novelty)
        return labels.decode_predictions(self.classes_, codes, self.novel_label_)

    def nearest_class(self, bags: Any) -> NDArray[Any]:
        """Return the known class that scores highest for each bag, even if the bag is novel.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        codes = self.class_scores(bags).argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def novelty_score(self, bags: Any) -> Floats:
        """Return how unlike the known classes each bag is; higher is more novel.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        return self.class_and_novelty_scores(bags)[1]

    def is_novel(self, bags: Any) -> Mask:
        """Tell which bags fit no known class: ``novelty_score(bags) > threshold_``.

        Returns
        -------
        ndarray of bool of shape (n_bags,)
        """
        return self.novelty_score(bags) > self.threshold_

    def class_and_novelty_scores(self, bags: Any) -> tuple[Floats, Floats]:
        """Return both `class_scores` and `novelty_score`, from one pass over the bags.

        Returns
        -------
        class_scores : ndarray of shape (n_bags, n_classes)
        novelty : ndarray of shape (n_bags,)
        """
        class_scores, novelty = zip(*self._scored_blocks(self._scores, bags), strict=True)
        return np.concatenate(class_scores), np.concatenate(novelty).astype(np.float64)

    def score(self, bags: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, where "novel" is right for a class unseen in training.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        y : array of shape (n_bags,)
            The true classes, which may include new ones. Bags without a label are left out.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts. By default all count alike.

        Returns
        -------
        float
        """
        predicted = self._in_blocks(self._predict_codes, bags)
        given = labels.as_labels(y, len(predicted))
        has_label = ~labels.is_missing(given)
        is_right = predicted[has_label] == labels.codes_among(self.classes_, given[has_label])
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        return float(np.average(is_right, weights=weights))

    def _set_classes(self, given: NDArray[Any]) -> Codes:
        codes = super()._set_classes(given)
        self.novel_label_ = labels.choose_novel_label(self.classes_, self.novel_label)
        return codes

    def _code_of(self, label: Any) -> int:
        return labels.NOVEL if label == self.novel_label_ else super()._code_of(label)

    def _predict_codes(self, bags: Bags) -> Codes:
        return self._decide_codes(*self._scores(bags))

    def _details(self, block: Bags) -> Columns:
        class_scores, novelty = self._scores(block)
        return {"class_scores": class_scores, "novelty": novelty.astype(np.float64)}

    def _decide_codes(self, class_scores: Floats, novelty: Floats) -> Codes:
        is_novel = novelty.astype(np.float64) > self.threshold_
        return np.where(is_novel, labels.NOVEL, class_scores.argmax(axis=1))

    def _class_scores(self, bags: Bags) -> Floats:
        return self._scores(bags)[0]

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        raise NotImplementedError
