"""MILDM: multi-instance learning with discriminative bag mapping."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.per_class import positive_code
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.embedding.concepts import concept_similarities, similarities_by_bag
from bagwise.embedding.pooling import instance_effects
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_neighbors
from bagwise.parameters import COUNT, NONE, POSITIVE, one_of, parameterised
from bagwise.solvers.segments import argmax_per_bag
from bagwise.solvers.svm import GaussianSVM

_CHUNK_VALUES = 2**22


@stored("MILDM", "scaler_ gamma_ concepts_ classifier_")
@parameterised
class MILDM(ClosedSetEstimator):
    """Describe bags by their likeness to the most telling instances (Wu et al. 2018).

    It picks the training instances that best tell the classes apart, called concepts. Each bag
    becomes a vector of its similarities to them, which an ordinary classifier then learns from.

    Entry k of that vector is ``max_j exp(-γ‖x_j - z_k‖²)`` for the concept z_k. A concept is good
    if its entry differs much between bags of different classes, and little within a class. An
    instance's score is the mean of how far its bag's score falls without it, and of the score that
    it would get alone.

    Parameters
    ----------
    variant : {"aMILGDM", "pMILGDM", "aMILLDM", "pMILLDM"}, default="aMILGDM"
        The paper's four ways to pick concepts. They come from all bags ("a") or only the positive
        ones ("p"), and are the best overall ("G") or the best of each bag ("L"). Try "p" if only
        one class has telling instances, and "L" for more varied concepts.
    n_concepts : int, optional
        How many concepts the "G" variants keep. More describe a bag more fully, but include weaker
        ones. The default is the number of bags that they come from.
    gamma : float, default=1.0
        How fast the similarity of two instances falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between training instances, so values from scikit-learn do not carry over.
    classifier : {"svm", "nearest"}, default="svm"
        What learns from the vectors: an RBF SVM, or the nearest neighbour as in the paper.
    C : float, default=10.0
        The SVM's cost of a training error. Larger values follow the training bags more closely;
        lower it if the model overfits or labels are noisy.
    positive_label : label, optional
        The class from which the "p" variants take concepts; by default the second of two classes in
        sorted order. With more than two classes, concepts come from all of them.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.

    Attributes
    ----------
    concepts_ : ndarray of shape (n_concepts, n_features)
        The instances that were kept, in scaled features.

    See Also
    --------
    BagClassifier : The default when every class is known.
    MILES : Lets a sparse SVM choose the instances.

    References
    ----------
    Wu, Pan, Zhu, Zhang and Wu (2018). Multi-instance learning with discriminative bag mapping. IEEE
    Transactions on Knowledge and Data Engineering 30(6).

    Examples
    --------
    >>> from bagwise import MILDM, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MILDM().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    variant: str = "aMILGDM"
    n_concepts: int | None = None
    gamma: float = 1.0
    classifier: str = "svm"
    C: float = 10.0
    positive_label: Any = None
    scaling: str = "auto"

    _constraints = {
        "variant": one_of("aMILGDM", "pMILGDM", "aMILLDM", "pMILLDM"),
        "n_concepts": COUNT | NONE,
        "gamma": POSITIVE,
        "classifier": one_of("svm", "nearest"),
        "C": POSITIVE,
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"gamma": [0.5, 1.0, 4.0], "C": [1.0, 10.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_size(self, bags, 16 * len(bags) * (len(bags) + (self.n_concepts or len(bags))))
        self.scaler_ = Scaler.fit(bags, self.scaling)
        self.gamma_ = self.gamma / MEAN_SQUARED_DISTANCE
        scaled = self.scaler_.transform(bags)
        self.concepts_ = self._choose_concepts(scaled, codes)
        mapped = concept_similarities(scaled, self.concepts_, self.gamma_)
        self.classifier_: GaussianSVM | NearestNeighbour
        if self.classifier == "svm":
            self.classifier_ = GaussianSVM.fit(mapped, codes, C=self.C)
        else:
            self.classifier_ = NearestNeighbour([mapped[codes == c] for c in np.unique(codes)])

    def _choose_concepts(self, scaled: Bags, codes: Codes) -> Floats:
        sources = scaled
        if self.variant.startswith("p") and len(self.classes_) == 2:
            sources = scaled[codes == positive_code(self.classes_, self.positive_label)]
        candidates = sources.instances
        scores = np.concatenate(
            [
                discriminability(concept_similarities(scaled, candidates[rows], self.gamma_), codes)
                for rows in row_runs(len(candidates), _CHUNK_VALUES // len(scaled))
            ]
        )
        if self.variant.endswith("LDM"):
            return candidates[argmax_per_bag(scores, sources.sizes)]
        return candidates[np.argsort(-scores, kind="stable")[: self.n_concepts or len(sources)]]

    def _class_scores(self, bags: Bags) -> Floats:
        mapped = concept_similarities(self.scaler_.transform(bags), self.concepts_, self.gamma_)
        return self.classifier_.scores(mapped)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        tables = similarities_by_bag(self.scaler_.transform(bags), self.concepts_, self.gamma_)
        return instance_effects(tables, codes, self.classifier_.scores, ["max"])


@stored("NearestNeighbour", "members=by_class")
@dataclass(frozen=True)
class NearestNeighbour:
    """The one-nearest-neighbour rule, given each class's training vectors."""

    by_class: list[Floats]

    def scores(self, X: Floats) -> Floats:
        """Return how much nearer each class is than the mean over classes, shape (n, n_classes)."""
        distances = np.sqrt(np.hstack([nearest_neighbors(X, Z, 1)[0] for Z in self.by_class]))
        return distances.mean(axis=1, keepdims=True) - distances


def discriminability(features: Floats, codes: Codes) -> Floats:
    """Return the paper's ``φᵀLφ`` for each column φ of `features`, without forming L.

    Over any set of n values, the squared gaps of all ordered pairs sum to 2n² times the variance.
    """
    counts = np.bincount(codes)
    variances = [
        features[codes == code].var(axis=0, dtype=np.float64) for code in range(len(counts))
    ]
    within = counts**2 @ np.array(variances)
    overall = len(codes) ** 2 * features.var(axis=0, dtype=np.float64)
    same_pairs = counts @ counts
    return (overall - within) / (len(codes) ** 2 - same_pairs) - within / same_pairs
