"""MIBoosting."""

import numpy as np
from scipy.optimize import brentq
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.per_class import scores_for_codes, total_history
from bagwise.embedding.scaling import Scaler
from bagwise.limits import check_memory
from bagwise.parameters import COUNT, NONE, one_of, parameterised
from bagwise.solvers.svm import one_vs_rest, per_class
from bagwise.solvers.trees import Forest

_LARGEST_STEP = 10.0


@stored("MIBoosting", "scaler_ forests_ objective_history_")
@parameterised
class MIBoosting(ClosedSetEstimator):
    """AdaBoost for bags, with decision trees on their instances (Xu and Frank 2004).

    Every instance votes, and a bag's score is the mean of the votes. So it suits labels that show
    in much of a bag, and is weak when only a few instances matter.

    It minimises ``Σ_i exp(-y_i F(X_i))``, where ``F(X) = mean_j Σ_m c_m h_m(x_j)`` for trees h_m
    with weights c_m. `instance_scores` gives the inner sum.

    Parameters
    ----------
    n_estimators : int, default=50
        The most trees for each class. More fit the training bags more closely, and take longer.
        Boosting stops early when a tree gets every bag right.
    max_depth : int, default=3
        The depth of each tree. Deeper trees can combine more features, but overfit sooner.
    max_features : int, "sqrt" or None, default="sqrt"
        How many random features a split chooses from; None means all. More are slower, but help
        when only a few of many features matter.
    random_state : int or None, default=0
        Seeds the choice of features at each split.

    Attributes
    ----------
    objective_history_ : ndarray
        The mean exponential loss after each tree, summed over the one-vs-rest models.

    See Also
    --------
    BagClassifier : The default when every class is known.

    Notes
    -----
    The trees are CART. One that gets every bag right would earn an infinite weight, and gets 10;
    Weka gives it 0. One that does not help gets 0, and boosting goes on, because the next draws
    other features.

    References
    ----------
    Xu and Frank (2004). Logistic regression and boosting for labeled bags of instances. PAKDD.

    Examples
    --------
    >>> from bagwise import MIBoosting, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MIBoosting().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    n_estimators: int = 50
    max_depth: int = 3
    max_features: int | str | None = "sqrt"
    random_state: int | None = 0

    _constraints = {
        "n_estimators": COUNT,
        "max_depth": COUNT,
        "max_features": COUNT | one_of("sqrt") | NONE,
    }
    tuning_grid = {"max_depth": [1, 2, 3]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_memory(
            16 * bags.n_instances * bags.n_features,
            f"MIBoosting on {bags.n_instances:,} instances",
            "`BagClassifier` reads a few bags at a time.",
        )
        # Trees work in float32, in which a large offset or a tiny unit would merge distinct values.
        self.scaler_ = Scaler.fit(bags, "zscore")
        X = np.asfortranarray(self.scaler_.transform_instances(bags.instances))
        sides = track(one_vs_rest(codes), "Fitting each class")
        forests, histories = zip(*(self._boost(X, bags, side) for side in sides), strict=True)
        self.forests_, self.objective_history_ = list(forests), total_history(histories)

    def _boost(self, X: Floats, bags: Bags, is_positive: Mask) -> tuple[Forest, Floats]:
        sizes, targets = bags.sizes, is_positive.repeat(bags.sizes)
        random_state = np.random.RandomState(self.random_state)
        losses = np.ones(len(bags))
        trees, node_values, history = [], [], []
        for _ in range(self.n_estimators):
            tree = DecisionTreeClassifier(
                max_depth=self.max_depth, max_features=self.max_features, random_state=random_state
            )
            with config_context(assume_finite=True, skip_parameter_validation=True):
                tree.fit(X, targets, sample_weight=(losses / losses.mean() / sizes).repeat(sizes))
            votes = np.where(tree.tree_.value[:, 0, 1] > 0.5, 1.0, -1.0)
            mean_votes = np.add.reduceat(votes[tree.apply(X, False)], bags.offsets[:-1]) / sizes
            margins = np.where(is_positive, mean_votes, -mean_votes)  # 1 - 2 e_i in the paper
            step = best_step(losses, margins)
            losses *= np.exp(-step * margins)
            trees.append(tree)
            node_values.append(step * votes)
            history.append(losses.mean())
            if (margins > 0).all():
                break
        # A forest averages its trees, and boosting adds them.
        forest = Forest.from_trees(trees, [values * len(trees) for values in node_values])
        return forest, np.array(history)

    def _class_scores(self, bags: Bags) -> Floats:
        return np.add.reduceat(self._votes(bags), bags.offsets[:-1]) / bags.sizes[:, None]

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        return scores_for_codes(self._votes(bags), bags, codes)

    def _votes(self, bags: Bags) -> Floats:
        X = self.scaler_.transform_instances(bags.instances)
        return per_class(np.hstack([forest.predict(X) for forest in self.forests_]))


def best_step(losses: Floats, margins: Floats) -> float:
    """Return the c in [0, 10] that minimises the convex ``Σ_i losses_i exp(-c margins_i)``."""

    def descent(step: float) -> float:
        return float((losses * margins) @ np.exp(-step * margins))

    if descent(0.0) <= 0:
        return 0.0
    if descent(_LARGEST_STEP) >= 0:
        return _LARGEST_STEP
    return float(brentq(descent, 0.0, _LARGEST_STEP))
