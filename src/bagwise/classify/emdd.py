"""EM-DD: diverse density by expectation-maximisation."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.classify.best_instance import BestInstanceClassifier
from bagwise.classify.per_class import total_history
from bagwise.classify.quadratic import UNIT_SCALING
from bagwise.embedding.scaling import Scaler
from bagwise.limits import check_memory
from bagwise.parameters import COUNT, POSITIVE, parameterised
from bagwise.solvers.diverse_density import find_concept, scaled_distances


@stored("EMDD", "scaler_ targets_ scales_ slopes_ intercepts_ objective_history_")
@parameterised
class EMDD(BestInstanceClassifier):
    """Diverse density: find a point that is near every positive bag (Zhang and Goldman 2001).

    It suits data in which one kind of instance, the key, makes a bag positive. It searches for a
    target point h that is close to some instance of each positive bag and far from all instances of
    the others, and learns a weight s for each feature.

    An instance is positive with probability ``exp(-D(x))``, ``D(x) = Σ_f s_f² (x_f - h_f)²``, and a
    bag is as positive as its nearest instance. A logistic regression on the training bags turns D
    into the log-odds that `instance_scores` gives.

    Parameters
    ----------
    n_restarts : int, default=10
        How many searches are run, each from an instance of a positive bag. The one with the lowest
        training loss wins. More are slower, but likelier to start at a key instance.
    initial_scale : float, default=1.0
        The weight of every feature when a search starts, on instances scaled to a mean squared norm
        of 1. Larger values make the region around the target narrower at first.
    max_iter : int, default=10
        The most rounds of choosing each bag's nearest instance and then moving the target. Raise it
        if ``objective_history_`` is still falling at the end.
    n_steps : int, default=5
        The number of L-BFGS steps in a round. More fit the training bags more closely; lower it if
        the model overfits.
    positive_label : label, optional
        With two classes, the one whose bags hold key instances, such as "tumour". Naming it gives
        the paper's method, in about half the time. By default each class is taken to have keys of
        its own.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.
    random_state : int or None, default=0
        Seeds the choice of starting instances.

    Attributes
    ----------
    targets_, scales_ : ndarray of shape (n_concepts, n_features)
        The target point h and the feature weights s of each class that has one, in scaled features.
    objective_history_ : ndarray
        The winning restarts' negative log-likelihood by round, summed over the classes.

    See Also
    --------
    BagClassifier : The default when every class is known.

    Notes
    -----
    The loss is the negative log-likelihood, not the paper's squared error. For long bags with rare
    keys, raise `n_restarts` to at least the size of a bag.

    References
    ----------
    Zhang and Goldman (2001). EM-DD: an improved multiple-instance learning technique. NIPS.

    Examples
    --------
    >>> from bagwise import EMDD, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = EMDD().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    n_restarts: int = 10
    initial_scale: float = 1.0
    max_iter: int = 10
    n_steps: int = 5
    positive_label: Any = None
    scaling: str = "auto"
    random_state: int | None = 0

    _constraints = {
        "n_restarts": COUNT,
        "initial_scale": POSITIVE,
        "max_iter": COUNT,
        "n_steps": COUNT,
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"n_steps": [2, 5, 15]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_memory(
            32 * bags.n_instances * bags.n_features,
            f"EMDD on {bags.n_instances:,} instances",
            "`BagClassifier` reads a few bags at a time.",
        )
        self.scaler_ = Scaler.fit(bags, self.scaling)
        X = self.scaler_.transform_instances(bags.instances, np.float64)
        concepts, lines = [], []
        for is_positive in self._positive_masks(codes):
            # Seeded afresh, so that a class's result does not depend on its place in the order.
            rng = np.random.default_rng(self.random_state)
            rows = rng.permutation(np.flatnonzero(is_positive.repeat(bags.sizes)))
            # Bag by bag, because a whole positive bag is sure to hold a key.
            turns = rng.permutation(len(bags))[bags.bag_index[rows]]
            starts = rows[turns.argsort(kind="stable")[: self.n_restarts]]
            concept = find_concept(
                X,
                bags.sizes,
                is_positive,
                X[starts],
                initial_scale=self.initial_scale,
                max_iter=self.max_iter,
                n_steps=self.n_steps,
            )
            distances = scaled_distances(X, concept.target, concept.scales)
            lines.append(
                _log_odds_line(np.minimum.reduceat(distances, bags.offsets[:-1]), is_positive)
            )
            concepts.append(concept)
        self.targets_ = np.array([concept.target for concept in concepts])
        self.scales_ = np.array([concept.scales for concept in concepts])
        self.slopes_, self.intercepts_ = np.array(lines).T
        self.objective_history_ = total_history([each.objective_history for each in concepts])

    def _evidence(self, bags: Bags) -> Floats:
        X = self.scaler_.transform_instances(bags.instances, np.float64)
        distances = [
            scaled_distances(X, target, scales)
            for target, scales in zip(self.targets_, self.scales_, strict=True)
        ]
        return self.intercepts_ - self.slopes_ * np.column_stack(distances)


def _log_odds_line(distances: Floats, is_positive: Mask) -> tuple[float, float]:
    """Fit ``log-odds = intercept - slope * distance``; nearer always stays more positive."""
    line = LogisticRegression().fit(distances[:, None], is_positive)
    slope = max(-line.coef_[0, 0], 1e-3)
    at_mean = line.decision_function([[distances.mean()]])[0]
    return slope, at_mean + slope * distances.mean()
