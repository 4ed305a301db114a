"""The base classes for bags that are labelled by class."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays import labels
from bagwise._arrays.covariates import require_values
from bagwise._arrays.types import Codes, Columns, Floats
from bagwise._runtime.messages import warn
from bagwise.bags import Bags
from bagwise.base.estimator import Ability, BagEstimator, explains


class ClassEstimator(ClassifierMixin, BagEstimator):
    """An estimator that learns from bags labelled by class.

    A subclass writes ``_fit(bags, codes)`` and ``_class_scores(bags)``, where codes are positions
    in ``classes_``. It may write ``_instance_scores(bags, codes)``, which returns one flat array
    with each instance's evidence for the class that `codes` gives for its bag.
    """

    _stored = "classes_"
    _fewest_classes: ClassVar[int] = 2
    _instance_scores: Callable[[Bags, Codes], Floats]
    held_out_accuracy_: Floats | None = None
    """Per class, if the estimator scores its training bags without them."""

    def fit(self, bags: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from labelled bags. Those whose label is None, NaN or blank are left out.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The training bags. Each has a row for each of its instances, and a column for each
            feature. Bags may differ in their number of rows.
        y : array of shape (n_bags,)
            The class of each bag, as text or whole numbers.
        groups : array of shape (n_bags,), optional
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            labelled, given = self._labelled(self._start_fit(bags, groups), y)
            self._fit(labelled, self._set_classes(given))
            self._remember(labelled)
        return self

    def class_scores(self, bags: Any) -> Floats:
        """Return a score for each class, ordered as ``classes_``; higher wins.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
        """
        return self._in_blocks(self._class_scores, bags)

    def decision_function(self, bags: Any) -> Floats:
        """Return `class_scores`; with two classes, the second minus the first.

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags,)
        """
        scores = self.class_scores(bags)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @available_if(explains)
    def instance_scores(self, bags: Any, label: Any = None) -> list[Floats]:
        """Score each instance by its evidence for the bag's predicted class.

        The highest scores show which parts of a bag account for the answer.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        label : label, optional
            Score the evidence for this class in every bag, whatever was predicted.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array for each bag, in the order of its rows.
        """
        check_is_fitted(self, "classes_")
        code = None if label is None else self._code_of(label)
        return self._per_instance(partial(self._explain, code=code), bags)

    @staticmethod
    def _labelled(bags: Bags, y: ArrayLike) -> tuple[Bags, NDArray[Any]]:
        given = labels.as_labels(y, len(bags))
        missing = labels.is_missing(given)
        if missing.all():
            raise ValueError(
                f"None of the {len(bags)} bags has a label. Give a class for at least some of them."
            )
        if missing.any():
            warn(f"{missing.sum()} of {len(bags)} bags have no label and were left out of the fit.")
            bags, given = bags[~missing], given[~missing]
        require_values(bags.covariates, bags.ids)
        return bags, given

    def _set_classes(self, given: NDArray[Any]) -> Codes:
        self.classes_, codes = labels.encode_classes(given, self._fewest_classes)
        if alike := labels.near_duplicates(self.classes_):
            warn(
                f"These labels differ only in case or spaces, but are separate classes: {alike}. "
                "If they mean the same class, spell them alike."
            )
        return codes

    def _code_of(self, label: Any) -> int:
        known = self.classes_.tolist()
        if label not in known:
            raise ValueError(f"label={label!r} is not one of the model's classes, {known}.")
        return int(known.index(label))

    def _further_bags(self, bags: Any, y: ArrayLike, groups: Any) -> tuple[Bags, NDArray[Any]]:
        """Check the arguments of a ``partial_fit``, and return the labelled bags."""
        checked = self._check_bags(bags)
        checked = checked if groups is None else checked.replace(groups=groups)
        return self._labelled(checked, y)

    def _explain(self, bags: Bags, code: int | None) -> Floats:
        codes = self._predict_codes(bags) if code is None else np.full(len(bags), code)
        return self._instance_scores(bags, codes)

    def _predict_codes(self, bags: Bags) -> Codes:
        return np.asarray(self._class_scores(bags).argmax(axis=1))

    def _fit(self, bags: Bags, codes: Codes) -> None:
        raise NotImplementedError

    def _class_scores(self, bags: Bags) -> Floats:
        raise NotImplementedError


class ClosedSetEstimator(ClassEstimator):
    """A classifier for when every class is known."""

    task = "closed"

    def predict(self, bags: Any) -> NDArray[Any]:
        """Return each bag's class.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        codes = self._in_blocks(self._predict_codes, bags)
        return np.asarray(self.classes_[codes])

    def _details(self, block: Bags) -> Columns:
        details = {"class_scores": self._class_scores(block)}
        if self.can(Ability.GIVE_PROBABILITIES):
            details["probabilities"] = self.predict_proba(block)
        return details
