"""The base class for positive and unlabelled bags."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.metaestimators import available_if

from bagwise._arrays import labels
from bagwise._arrays.covariates import require_values
from bagwise._arrays.types import Columns, Floats, Mask
from bagwise.bags import Bags
from bagwise.base.estimator import BagEstimator, explains


class PUEstimator(ClassifierMixin, BagEstimator):
    """A classifier that learns from positive and unlabelled bags.

    A subclass has a ``prior=None`` parameter, sets ``prior_`` in ``_fit(bags, is_labelled)`` and
    writes ``_decision(bags)``. It may write ``_instance_scores(bags)``: one flat array with each
    instance's evidence for positive.
    """

    task = "pu"
    _stored = "classes_ prior_ positive_label_"
    prior_: float
    _instance_scores: Callable[[Bags], Floats]

    def fit(self, bags: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from bags marked 1 or True (positive) and 0, -1 or False (unlabelled).

        Bags of one group stay together in every inner split. The default is ``bags.groups``.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        y : array of shape (n_bags,)
        groups : array of shape (n_bags,), optional
            Bags of one group stay together in every inner split. The default is ``bags.groups``.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            require_values(checked.covariates, checked.ids)
            self.classes_, is_labelled = labels.encode_marks(labels.as_labels(y, len(checked)))
            self.positive_label_ = "positive"  # what tables call the marked class
            self._fit(checked, is_labelled)
            self._remember(checked)
        return self

    def decision_function(self, bags: Any) -> Floats:
        """Return a score per bag; above 0 means positive.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        return self._in_blocks(self._decision, bags)

    def predict(self, bags: Any) -> NDArray[Any]:
        """Return 1 or True for positive bags, and the unlabelled mark for the rest.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        is_positive = self.decision_function(bags) > 0
        return self.classes_[is_positive.astype(np.int64)]

    @available_if(explains)
    def instance_scores(self, bags: Any, label: Any = None) -> list[Floats]:
        """Return one array per bag: each instance's evidence for positive, or else for `label`.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        label : label, optional

        Returns
        -------
        list of ndarray of shape (n_instances,)
        """
        scores = self._per_instance(self._instance_scores, bags)
        if label is not None and label not in (known := self.classes_.tolist()):
            raise ValueError(f"label={label!r} is not one of the model's classes, {known}.")
        return scores if label in (None, 1) else [-each for each in scores]

    def score(self, bags: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the AUC of marked against unmarked bags.

        Unlike accuracy on marks, it rises with the true AUC, so it can guide a parameter search.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        y : array of shape (n_bags,)
        sample_weight : array of shape (n_bags,), optional

        Returns
        -------
        float
        """
        decision = self.decision_function(bags)
        _, is_labelled = labels.encode_marks(labels.as_labels(y, len(decision)))
        return float(roc_auc_score(is_labelled, decision, sample_weight=sample_weight))

    def describe_prior(self, n_unlabelled: int) -> str:
        """Say how many of the unlabelled training bags the model takes to be positive.

        Parameters
        ----------
        n_unlabelled : int

        Returns
        -------
        str
        """
        return f"This method takes {self.prior_:.0%} of {n_unlabelled} unlabelled bags as positive."

    def _details(self, block: Bags) -> Columns:
        return {"decision": self._decision(block)}

    def _fit(self, bags: Bags, is_labelled: Mask) -> None:
        raise NotImplementedError

    def _decision(self, bags: Bags) -> Floats:
        raise NotImplementedError
