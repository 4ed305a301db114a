"""The plain baseline: pool each bag into one vector, then classify the vectors."""

from collections.abc import Sequence

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.embedding.pooling import STATISTICS, STATISTICS_RULE, instance_effects, pool_bags
from bagwise.embedding.scaling import ZScores
from bagwise.limits import check_memory
from bagwise.parameters import POSITIVE, one_of, parameterised
from bagwise.solvers.svm import GaussianSVM, LinearSVM


@stored("PoolingClassifier", "statistics_ z_scores_ svm_")
@parameterised
class PoolingClassifier(ClosedSetEstimator):
    """A simple baseline: summarise each bag as one vector, and fit an SVM to the vectors.

    The summary is each feature's mean, maximum and minimum over the bag's instances, z-scored and
    clipped at ±5. Only these vectors are held in memory. An instance's score is the mean of how far
    its bag's score falls without it, and of the score that it would get alone.

    Parameters
    ----------
    statistics : tuple of {"mean", "max", "min"}, default=("mean", "max", "min")
        Which summaries to use. The mean suits labels that show in the whole bag, and the maximum
        and minimum suit labels that a few unusual instances decide.
    kernel : {"rbf", "linear"}, default="rbf"
        "rbf" can learn a curved boundary, but its memory grows with the square of the number of
        bags. Use "linear" for very many bags.
    C : float, default=10.0
        The cost of a training error, on vectors of about unit length. Larger values follow the
        training bags more closely; lower it if the model overfits or labels are noisy.
    gamma : float, default=2.0
        How fast the "rbf" similarity of two bags falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between the training vectors.

    See Also
    --------
    BagClassifier : The default when every class is known.

    Examples
    --------
    >>> from bagwise import PoolingClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = PoolingClassifier().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    statistics: Sequence[str] = STATISTICS
    kernel: str = "rbf"
    C: float = 10.0
    gamma: float = 2.0

    _constraints = {
        "statistics": STATISTICS_RULE,
        "kernel": one_of("rbf", "linear"),
        "C": POSITIVE,
        "gamma": POSITIVE,
    }
    tuning_grid = {"statistics": [STATISTICS, ("mean",), ("max", "min")], "gamma": [0.5, 2.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        if self.kernel == "rbf":
            check_memory(
                16 * len(bags) ** 2,
                f"PoolingClassifier on {len(bags):,} bags",
                "`kernel=linear` and `BagClassifier` need far less.",
            )
        self.statistics_ = tuple(self.statistics)
        pooled = pool_bags(bags, self.statistics_)
        self.z_scores_ = ZScores.fit(pooled)
        vectors = self._standardise(pooled)
        self.svm_: GaussianSVM | LinearSVM
        if self.kernel == "rbf":
            self.svm_ = GaussianSVM.fit(vectors, codes, C=self.C, relative_gamma=self.gamma)
        else:
            self.svm_ = LinearSVM.fit(vectors, codes, C=self.C)

    def _class_scores(self, bags: Bags) -> Floats:
        return self._score_pooled(pool_bags(bags, self.statistics_))

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        return instance_effects(bags, codes, self._score_pooled, self.statistics_)

    def _score_pooled(self, pooled: Floats) -> Floats:
        return self.svm_.scores(self._standardise(pooled))

    def _standardise(self, pooled: Floats) -> Floats:
        return self.z_scores_.transform(pooled) / np.sqrt(pooled.shape[1])
