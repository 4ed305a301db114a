"""Any closed-set method as a PU baseline."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import Ability, ClosedSetEstimator, PUEstimator
from bagwise.classify.bag_classifier import BagClassifier
from bagwise.parameters import NONE, Rule, parameterised

_CLOSED_SET = Rule(
    "one of bagwise's closed-set classifiers, such as MiGraph()",
    lambda value: isinstance(value, ClosedSetEstimator),
)


def _classifier_explains(wrapper: "UnlabelledAsNegative") -> bool:
    return wrapper._unfitted().can(Ability.EXPLAIN)


@stored("UnlabelledAsNegative", "classifier_")
@parameterised
class UnlabelledAsNegative(PUEstimator):
    """A baseline that trains an ordinary classifier as if every unlabelled bag were negative.

    This is how the MILBLE paper's comparison methods are run. The ranking is often useful, but the
    positives among the unlabelled bags are taught as negatives, so `predict` finds too few.

    Parameters
    ----------
    classifier : closed-set estimator, optional
        Any of bagwise's classifiers for known classes, such as ``MiGraph()``. It is cloned. The
        default is ``BagClassifier()``.

    Attributes
    ----------
    classifier_ : the fitted clone
    prior_ : float
        Always 0: that is the assumption this baseline makes.

    See Also
    --------
    PUClassifier : The default for positive and unlabelled bags.

    References
    ----------
    Tang, Xu, Luo and Hou (2022). Multi-instance positive and unlabeled learning with bi-level
    embedding. Intelligent Data Analysis 26(3).

    Examples
    --------
    >>> from bagwise import UnlabelledAsNegative, datasets
    >>> bags, y = datasets.make_digit_bags(60, digits=(0, 1, 4))
    >>> marked = y == "zero"
    >>> marked[30:] = False  # the other zeros are left to be found
    >>> scores = UnlabelledAsNegative().fit(bags, marked).decision_function(bags[30:])
    >>> str(y[30:][scores.argmax()])
    'zero'
    """

    classifier: Any = None

    _constraints = {"classifier": _CLOSED_SET | NONE}

    @available_if(_classifier_explains)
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
        return super().instance_scores(bags, label)

    def _unfitted(self) -> Any:
        return BagClassifier() if self.classifier is None else self.classifier

    def _fit(self, bags: Bags, is_labelled: Mask) -> None:
        classifier = clone(self._unfitted())
        if "positive_label" in classifier.get_params():  # here we know which side holds the keys
            classifier.set_params(positive_label=True)
        self.classifier_ = classifier.fit(bags, is_labelled)
        self.prior_ = 0.0

    def _decision(self, bags: Bags) -> Floats:
        return self.classifier_.decision_function(bags)

    def _instance_scores(self, bags: Bags) -> Floats:
        return np.concatenate(self.classifier_.instance_scores(bags, True))
