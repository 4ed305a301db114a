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
    """The base of classifiers that learn from positive and unlabelled (PU) bags.

    A subclass has a ``prior=None`` parameter, sets ``prior_`` in ``_fit(bags, is_labelled)`` and
    writes ``_decision(bags)``. It may write ``_instance_scores(bags)``: one flat array with each
    instance's evidence for positive.
    """

    task = "pu"
    _stored = "classes_ prior_ positive_label_"
    prior_: float
    _instance_scores: Callable[[Bags], Floats]

    def fit(self, bags: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from some bags that are known to be positive, and others that are unlabelled.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The training bags. Each has a row for each of its instances, and a column for each
            feature. Bags may differ in their number of rows.
        y : array of shape (n_bags,)
            1 or True for the known positives. 0, -1 or False for the unlabelled bags, each of which
            may be positive or negative.
        groups : array of shape (n_bags,), optional
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            require_values(checked.covariates, checked.ids)
            self.classes_, is_labelled = labels.encode_pu_labels(labels.as_labels(y, len(checked)))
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
        """Return 1 or True for bags predicted to be positive.

        The others get the value that the unlabelled bags had in `fit`: 0, -1 or False.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        is_positive = self.decision_function(bags) > 0
        return self.classes_[is_positive.astype(np.int64)]

    @available_if(explains)
    def instance_scores(self, bags: Any, label: Any = None) -> list[Floats]:
        """Score each instance by its evidence that its bag is positive.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        label : label, optional
            One of ``classes_``. The negative one reverses the sign of the scores.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array for each bag, in the order of its rows.
        """
        scores = self._per_instance(self._instance_scores, bags)
        if label is not None and label not in (known := self.classes_.tolist()):
            raise ValueError(f"label={label!r} is not one of the model's classes, {known}.")
        return scores if label in (None, 1) else [-each for each in scores]

    def score(self, bags: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the AUC with which the known positives rank above the unlabelled bags.

        This rises with the AUC on the true labels, which you do not have, so it can guide a
        parameter search. Accuracy could not: it would count every newly found positive as an error.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        y : array of shape (n_bags,)
            1 or True for the known positives, as in `fit`.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts. By default all count alike.

        Returns
        -------
        float
        """
        decision = self.decision_function(bags)
        _, is_labelled = labels.encode_pu_labels(labels.as_labels(y, len(decision)))
        return float(roc_auc_score(is_labelled, decision, sample_weight=sample_weight))

    def describe_prior(self, n_unlabelled: int) -> str:
        """Say how many of the unlabelled training bags the model takes to be positive.

        Parameters
        ----------
        n_unlabelled : int
            The number of unlabelled training bags, which turns the share ``prior_`` into a count.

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
