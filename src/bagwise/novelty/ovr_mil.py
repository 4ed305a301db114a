"""OVR-MIL: one miGraph SVM per class, and "novel" when none of them accepts a bag."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from bagwise import parameters as rules
from bagwise._arrays.labels import NOVEL
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.classify.migraph import MiGraph, migraph_kernels
from bagwise.classify.quadratic import UNIT_SCALING, check_size
from bagwise.core.conformal import Conformal
from bagwise.embedding.scaling import Moments, Scaler
from bagwise.novelty.detector import SCALABLE_ADVICE
from bagwise.parameters import parameterised
from bagwise.solvers.svm import KernelSVM

_SCALINGS = ("centred", "floored")
_GAMMAS = (2.0, 8.0)
_N_FOLDS = 3


@stored("OVRMIL", "classifier_ calibration_ threshold_")
@parameterised
class OVRMIL(OpenSetEstimator):
    """One `MiGraph` SVM for each class; a bag that none of them accepts is novel.

    This is a baseline of the MIEN-metric paper. Each SVM separates its class from the rest, and
    accepts a bag that it scores above 0. With two known classes one of the two always accepts, so
    it never answers "novel".

    Parameters
    ----------
    C : float, default=10.0
        The cost of a training error. Larger values follow the training bags more closely; lower it
        if the model overfits or labels are noisy.
    gamma : float, optional
        How fast the similarity of two instances falls with their distance, as in `MiGraph`. Larger
        values pick out finer differences. By default it is 2 or 8, whichever has the higher
        macro-F1 in three-fold cross-validation.
    scaling : {"auto", "centred", "floored"}, optional
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. By default, cross-validation chooses
        between "centred" and "floored", together with `gamma`.
    novel_label : optional
        What `predict` returns for a bag of no known class. The default is "novel" for text labels
        and -1 for numbers. Set it if one of your classes is called "novel".
    random_state : int or None, default=0
        Shuffles the folds of that cross-validation.

    Attributes
    ----------
    classifier_ : MiGraph
        Fitted with the chosen `gamma` and `scaling`.
    held_out_novelty_ : ndarray of shape (n_bags,)
        The training bags' novelty in cross-validation, in rising order. It is absent if a fold left
        fewer than two classes to train on.

    See Also
    --------
    OpenSetClassifier : The default for novel classes.

    References
    ----------
    Wei, Ye, Mu, Wu, Shen and Zhou. Multi-instance learning with emerging novel class. IEEE
    Transactions on Knowledge and Data Engineering. Section 4.2.

    Examples
    --------
    >>> from bagwise import OVRMIL, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = OVRMIL().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 7), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    C: float = 10.0
    gamma: float | None = None
    scaling: str | None = None
    novel_label: Any = None
    random_state: int | None = 0

    _constraints = {
        "C": rules.POSITIVE,
        "gamma": rules.POSITIVE | rules.NONE,
        "scaling": UNIT_SCALING | rules.NONE,
    }
    tuning_grid = {"C": [1.0, 10.0, 100.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_size(self, bags, 48 * len(bags) ** 2, SCALABLE_ADVICE)
        families = families_of(bags)
        held_out = self._try_kernels(
            bags, codes, deal_folds(codes, families, _N_FOLDS, self.random_state)
        )
        scaling, gamma = max(held_out, key=lambda key: _macro_f1(held_out[key], codes))
        self.classifier_ = MiGraph(C=self.C, gamma=gamma, scaling=scaling).fit(bags, codes)
        novelty = -held_out[scaling, gamma].max(axis=1)
        is_whole = np.isfinite(novelty).all()
        self.calibration_ = Conformal.fit(novelty, families, len(bags)) if is_whole else None
        self.threshold_ = 0.0

    def _try_kernels(
        self, bags: Bags, codes: Codes, folds: Codes
    ) -> dict[tuple[str, float], Floats]:
        """Return the held-out class scores of each candidate scaling and width."""
        gammas = (self.gamma,) if self.gamma else _GAMMAS
        moments = Moments.of(bags)
        held_out = {}
        for scaling in (self.scaling,) if self.scaling else _SCALINGS:
            kernels = migraph_kernels(Scaler.from_moments(moments, scaling).transform(bags), gammas)
            for gamma, kernel in zip(gammas, kernels, strict=True):
                held_out[scaling, gamma] = self._held_out_scores(kernel, codes, folds)
        return held_out

    def _held_out_scores(self, kernel: Floats, codes: Codes, folds: Codes) -> Floats:
        """Score each fold with machines trained on the others; -inf where there is no machine."""
        scores = np.full((len(codes), len(self.classes_)), -np.inf)
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            present, train_codes = np.unique(codes[train], return_inverse=True)
            if len(present) > 1:
                machines = KernelSVM.fit(kernel[np.ix_(train, train)], train_codes, C=self.C)
                to_support = kernel[np.ix_(test, train[machines.support])]
                scores[np.ix_(test, present)] = machines.scores(to_support)
        return scores

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        scores = self.classifier_.class_scores(bags)
        return scores, -scores.max(axis=1)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        """Give miGraph's terms; for a novel bag, those against its nearest class."""
        is_novel = codes == NOVEL
        if is_novel.any():
            codes = np.where(is_novel, self._class_scores(bags).argmax(axis=1), codes)
        signs = np.where(is_novel, -1, 1)[bags.bag_index]
        return np.asarray(signs * self.classifier_._instance_scores(bags, codes))


def _macro_f1(scores: Floats, codes: Codes) -> float:
    """Count a rejection as a miss: a kernel can rank the classes well yet reject most bags."""
    predicted = np.where(scores.max(axis=1) >= 0, scores.argmax(axis=1), NOVEL)
    return float(f1_score(codes, predicted, labels=np.unique(codes), average="macro"))
