"""Reject with a detector, and give the accepted bags to a closed-set classifier."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from bagwise._arrays.labels import NOVEL
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.novelty.detector import Detector
from bagwise.novelty.mean_lof import MeanLOF
from bagwise.novelty.ovr_mil import OVRMIL
from bagwise.parameters import NONE, SHARE, Rule, parameterised
from bagwise.solvers.svm import per_class


def _is_classifier(value: Any) -> bool:
    scores = hasattr(value, "decision_function") or hasattr(value, "predict_proba")
    return scores and not isinstance(value, type) and not hasattr(value, "prior")


def _classifier_explains(model: Any) -> bool:
    return model.classifier is None or hasattr(model.classifier, "instance_scores")


@stored("DetectThenClassify", "classifier_ detector_ threshold_")
@parameterised
class DetectThenClassify(OpenSetEstimator):
    """Ask a detector whether a bag is novel, and a classifier for its class if it is not.

    This lets any classifier of bags answer "novel". The MIEN-metric paper compares with such
    two-stage methods.

    Parameters
    ----------
    detector : MeanLOF, MeanIsolationForest, IMLOF or OCMIL, optional
        What decides whether a bag is unlike the training bags. The default, ``MeanLOF()``, sees
        only each bag's mean. Try ``IMLOF()`` if a few unusual instances make a bag novel.
    classifier : estimator, optional
        What gives the other bags their class: any classifier of bags, such as ``MiFV()``. The
        default is one-vs-rest miGraph, with its kernel chosen as in `OVRMIL`.
    false_novel_rate : float, optional
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms. By default the detector's own rate is
        used.
    novel_label : optional
        What `predict` returns for a bag of no known class. The default is "novel" for text labels
        and -1 for numbers. Set it if one of your classes is called "novel".
    random_state : int or None, default=0
        Passed on to the detector and the classifier, unless you gave them a seed other than 0.

    Attributes
    ----------
    detector_, classifier_ : estimator
        The fitted parts. The classifier knows the classes by their positions in ``classes_``.

    See Also
    --------
    OpenSetClassifier : The default for novel classes.
    MeanLOF, MeanIsolationForest, IMLOF, OCMIL : The detectors.

    References
    ----------
    Wei, Ye, Mu, Wu, Shen and Zhou. Multi-instance learning with emerging novel class. IEEE
    Transactions on Knowledge and Data Engineering. Section 4.2.

    Examples
    --------
    >>> from bagwise import DetectThenClassify, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = DetectThenClassify().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 7), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    detector: Any = None
    classifier: Any = None
    false_novel_rate: float | None = None
    novel_label: Any = None
    random_state: int | None = 0

    _constraints = {
        "detector": Rule(
            "a detector, such as MeanLOF(),",
            lambda value: isinstance(value, Detector),
        )
        | NONE,
        "classifier": Rule("a closed-set classifier, such as MiGraph(),", _is_classifier) | NONE,
        "false_novel_rate": SHARE | NONE,
    }

    @property
    def calibration_(self) -> Any:
        """The training bags' held-out scores, from which the detector set the threshold."""
        return self.detector_.calibration_

    def _fit(self, bags: Bags, codes: Codes) -> None:
        # The classifier goes first: it is the likelier of the two to refuse the data's size.
        classifier = OVRMIL() if self.classifier is None else self.classifier
        self.classifier_ = self._seeded(classifier).fit(bags, codes)
        detector = self._seeded(MeanLOF() if self.detector is None else self.detector)
        if self.false_novel_rate is not None:
            detector.set_params(false_novel_rate=self.false_novel_rate)
        self.detector_ = detector.fit(bags, codes)
        self.threshold_ = self.detector_.threshold_

    def _seeded(self, part: Any) -> Any:
        copy = clone(part)
        if copy.get_params().get("random_state") == 0:
            copy.set_params(random_state=self.random_state)
        return copy

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        return self._class_scores(bags), self.detector_.novelty_score(bags)

    def _class_scores(self, bags: Bags) -> Floats:
        names = ("class_scores", "decision_function", "predict_proba")
        method = next(name for name in names if hasattr(self.classifier_, name))
        return per_class(getattr(self.classifier_, method)(bags).reshape(len(bags), -1))

    @available_if(_classifier_explains)
    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        scores = np.empty(bags.n_instances)
        for code in np.unique(codes).tolist():
            scores[codes[bags.bag_index] == code] = self._evidence(bags[codes == code], code)
        return scores

    def _evidence(self, bags: Bags, code: int) -> Floats:
        """Ask the classifier about a class; about "novel", the detector if it sees instances."""
        if code != NOVEL:
            return np.concatenate(self.classifier_.instance_scores(bags, code))
        if hasattr(self.detector_, "instance_scores"):
            return np.concatenate(self.detector_.instance_scores(bags))
        return np.negative(self._instance_scores(bags, self._class_scores(bags).argmax(axis=1)))
