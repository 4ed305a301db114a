"""The default classifier for bags that have several labels each."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.targets import as_label_matrix, holds_label_lists
from bagwise._arrays.types import Codes, Columns, Floats
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags, as_bags
from bagwise.core.head import CLASS_LEARNERS, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.target_head import TargetHead
from bagwise.core.training import Training
from bagwise.metrics import label_ranking_precisions
from bagwise.parameters import parameterised

_SHRINKAGE = 0.5


@stored("MultiLabelClassifier", "classes_ slopes_ offsets_ held_out_precision_")
@parameterised
class MultiLabelClassifier(ClassifierMixin, TargetHead):
    """Give each bag any number of labels, with a probability for each.

    A bag is a set of feature vectors, called instances, with one label for the whole set. Here that
    label is a list, such as all the birds that can be heard in a recording. The ensemble of
    `BagClassifier` scores every label, and a sigmoid fitted on held-out scores turns each score
    into a probability.

    In `fit`, `y` is a 0/1 matrix or data frame with a column for each label, in which NaN means
    "not known". It may also be a list of labels for each bag, with None for a bag whose labels are
    not known.

    Parameters
    ----------
    penalty : "auto" or float, default="auto"
        How strongly the ridge regressions inside the model are regularised. Larger values give
        smoother scores, which helps with few bags or noisy labels. Smaller ones follow the training
        bags more closely. With "auto", each regression takes the one of 0.003, 0.03, 0.3 and 3 with
        the least error on held-out bags, so there is seldom a need to set it.
    landmarks : "auto", bool or int, default="auto"
        Whether to compare instances with a fixed number of typical points, called landmarks, and
        not with every training instance. That is approximate, but its time grows only linearly with
        the data. "auto" does so above 10,000 instances or 2,500 bags. True uses 640 landmarks, and
        an integer that many: more are slower and keep more detail. False compares all instances,
        however many there are.
    random_state : int or None, default=0
        Seeds the inner folds and all sampling. An integer gives the same result on every run.
    device : str or None, default=None
        A torch device, such as "cuda", for the large matrix products. It needs the ``torch`` extra,
        and is meant for large data. None uses NumPy on the CPU.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The label of each column: its name, or else its position.
    held_out_precision_ : float
        The label-ranking average precision of the training bags, each scored by a model that saw
        neither it nor its group. It is 1 if every bag's true labels rank above its others.
    shares_ : ndarray
        The weight of each model in the ensemble, in the order of ``stack_.members``.

    See Also
    --------
    BagClassifier : Gives a bag one label.

    Examples
    --------
    >>> from bagwise import MultiLabelClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(60, digits=(0, 1, 4))
    >>> labels = [[name, "odd" if name == "one" else "even"] for name in y]
    >>> model = MultiLabelClassifier().fit(bags[1:], labels[1:])
    >>> model.classes_[model.predict(bags[:1])[0] == 1].tolist()
    ['even', 'zero']
    """

    penalty: Any = "auto"
    landmarks: str | bool | int = "auto"
    random_state: int | None = 0

    task = "multilabel"
    learners = CLASS_LEARNERS

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probability of each of ``classes_``.

        Returns
        -------
        ndarray of shape (n_bags, n_labels)
        """
        return self._answer(bags, "probabilities")

    def decision_function(self, bags: Any) -> Floats:
        """Return the log odds of each of ``classes_``, which scikit-learn's scorers rank by.

        Returns
        -------
        ndarray of shape (n_bags, n_labels)
        """
        return logit(self.predict_proba(bags).clip(1e-300, 1 - 1e-16))

    def predict(self, bags: Any) -> NDArray[np.int64]:
        """Return 1 where a label's probability is above a half.

        Returns
        -------
        ndarray of shape (n_bags, n_labels)
        """
        return (self.predict_proba(bags) > 0.5).astype(np.int64)

    def instance_scores(self, bags: Any, label: Any = None) -> list[Floats]:
        """Score each instance by its evidence for a label.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        label : label, optional
            One of ``classes_``. By default the evidence is for all of the bag's predicted labels
            together, or for its likeliest label if none is predicted.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array for each bag, in the order of its rows.
        """
        check_is_fitted(self, "classes_")
        if label is not None and label not in (known := self.classes_.tolist()):
            raise ValueError(f"label={label!r} is not one of the model's labels, {known}.")
        return self._per_instance(partial(self._instance_scores, label=label), bags)

    def score(self, bags: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the label-ranking average precision, over the bags known to have a label.

        It is 1 if every bag's true labels are more probable than all its others.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        y : matrix or lists of labels
            As in `fit`.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts. By default all count alike.

        Returns
        -------
        float
        """
        probabilities, ids = self.predict_proba(bags), as_bags(bags).ids
        truth, names = as_label_matrix(y, ids, self.classes_.tolist())
        if set(names.tolist()) & set(self.classes_.tolist()) or holds_label_lists(y):
            columns = dict(zip(names.tolist(), truth.T, strict=True))
            absent = np.full(len(ids), 0 if holds_label_lists(y) else np.nan)
            truth = np.column_stack([columns.get(n, absent) for n in self.classes_.tolist()])
        each = np.ma.masked_invalid(label_ranking_precisions(truth, probabilities))
        return float(np.ma.average(each, weights=sample_weight))

    def _read_labels(self, y: Any, bags: Bags) -> Floats:
        matrix, self.classes_ = as_label_matrix(y, bags.ids, bags.provenance.get("label_names", ()))
        return matrix

    def _targets(self, labels: Floats, bags: Bags) -> Targets:
        is_constant = ~((labels == 1).any(axis=0) & (labels == 0).any(axis=0))
        if (names := self.classes_[is_constant].tolist()) or is_constant.all():
            fault = (
                "To learn a label, some bags must have it and some must be known not to. That is "
                f"not so for these labels: {names}."
            )
            if is_constant.all():
                raise ValueError(f"{fault} A blank means not known; write 0 for no.")
            warn(f"{fault} Do not trust their predictions, or add such bags.")
        return Targets(labels, rarest_labels(labels), np.ones(len(labels)), labels)

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        self.slopes_, self.offsets_ = _fit_sigmoids(held_out.bags, targets.matrix)
        logits = self.slopes_ * held_out.nested + self.offsets_
        precisions = label_ranking_precisions(targets.matrix, expit(logits))
        self.held_out_precision_ = float(np.nanmean(precisions))

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        return {"probabilities": expit(self.slopes_ * scores + self.offsets_)}

    def _instance_scores(self, block: Bags, label: Any) -> Floats:
        if label is None:
            probabilities = self._answers(self.stack_.scores(block), block)["probabilities"]
            wanted = (probabilities > 0.5) | (
                probabilities == probabilities.max(axis=1, keepdims=True)
            )
        else:
            wanted = np.tile(self.classes_ == label, (len(block), 1))
        return self.stack_.instance_scores(block, wanted.astype(float))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


def rarest_labels(targets: Floats) -> Codes:
    """Number each bag by the rarest label that it has, for folds to spread evenly."""
    rarity = (targets == 1) / np.maximum((targets == 1).sum(axis=0), 1)
    return np.unique(np.where(rarity.any(axis=1), rarity.argmax(axis=1), -1), False, True)[1]


def _fit_sigmoids(scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Fit a slope and an offset for each label, both drawn towards those of all labels."""
    known, n_labels = ~np.isnan(targets), targets.shape[1]
    counts = known.sum(axis=0)
    smoothed = (counts * np.nan_to_num(targets) + 0.5) / (counts + 1)

    def loss(point: Floats) -> tuple[float, Floats]:
        both = point.reshape(2, n_labels)
        logits, apart = both[0] * scores + both[1], both - both.mean(axis=1, keepdims=True)
        errors = known * (expit(logits) - smoothed)
        value = np.sum(known * (np.logaddexp(0, logits) - smoothed * logits))
        gradient = np.array([(errors * scores).sum(axis=0), errors.sum(axis=0)])
        return value + _SHRINKAGE / 2 * np.sum(apart**2), (gradient + _SHRINKAGE * apart).ravel()

    bounds = [(0, 30)] * n_labels + [(-30, 30)] * n_labels
    found = minimize(loss, np.repeat([4.0, -2.0], n_labels), jac=True, bounds=bounds).x
    return found[:n_labels], found[n_labels:]
