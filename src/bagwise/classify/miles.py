"""MILES: multiple-instance learning via embedded instance selection."""

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.messages import track, warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.per_class import total_history
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.embedding.concepts import concept_similarities, similarities_by_bag
from bagwise.embedding.scaling import Scaler
from bagwise.parameters import POSITIVE, parameterised
from bagwise.solvers.one_norm_svm import solve_one_norm_svm
from bagwise.solvers.svm import one_vs_rest, per_class

_TIE = 1e-5  # similarities are worked out in float32


@stored("MILES", "scaler_ gamma_ concepts_ weights_ intercepts_ objective_history_")
@parameterised
class MILES(ClosedSetEstimator):
    """A sparse SVM that picks out the training instances that matter (Chen, Bi and Wang 2006).

    Each bag becomes a vector of its similarities to every training instance. A linear SVM with an
    L1 penalty keeps only a few of those instances, called concepts, so the model is small and can
    be inspected.

    Entry k of the vector is ``max_j exp(-γ‖x_j - z_k‖²)`` for the training instance z_k. Each
    concept's term is credited to the bag's nearest instance, so `instance_scores` add up to the
    bag's score less the intercept.

    Parameters
    ----------
    penalty : float, default=0.1
        The weight of the L1 penalty (the paper's λ). Larger values keep fewer concepts. Lower it if
        the model underfits, or if `fit` warns that it kept none.
    gamma : float, default=2.0
        How fast the similarity of two instances falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between training instances, so values from scikit-learn do not carry over.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.

    Attributes
    ----------
    concepts_ : ndarray of shape (n_concepts, n_features)
        The instances that were kept, in scaled features.
    weights_ : ndarray of shape (n_concepts, n_machines)
        The weight of each concept in each SVM. There is one SVM for two classes, and otherwise one
        for each class.
    objective_history_ : ndarray
        The linear programme's optimum as concepts are added, summed over the SVMs.

    See Also
    --------
    BagClassifier : The default when every class is known.
    MILDM : Chooses the instances before it trains.

    Notes
    -----
    The linear programme is solved to its optimum with HiGHS, by column generation. The paper's μ is
    fixed at the share of negative bags, which balances the classes.

    References
    ----------
    Chen, Bi and Wang (2006). MILES: multiple-instance learning via embedded instance selection.
    IEEE Transactions on Pattern Analysis and Machine Intelligence 28(12).

    Examples
    --------
    >>> from bagwise import MILES, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MILES().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    penalty: float = 0.1
    gamma: float = 2.0
    scaling: str = "auto"

    _constraints = {"penalty": POSITIVE, "gamma": POSITIVE, "scaling": UNIT_SCALING}
    tuning_grid = {"penalty": [0.03, 0.1, 0.45], "gamma": [1.0, 2.0, 4.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_size(self, bags, 4 * len(bags) * bags.n_instances + 200 * len(bags) ** 2)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        self.gamma_ = self.gamma / MEAN_SQUARED_DISTANCE
        scaled = self.scaler_.transform(bags)
        embedded = concept_similarities(scaled, scaled.instances, self.gamma_)
        machines = [
            solve_one_norm_svm(embedded, side, np.abs(side - side.mean()), self.penalty)
            for side in track(one_vs_rest(codes), "Fitting each class")
        ]
        weights = np.column_stack([machine.weights for machine in machines])
        kept = np.abs(weights).max(axis=1) > 1e-9
        if not kept.any():
            warn(
                f"MILES kept no instance with penalty={self.penalty}, so every bag gets the same "
                "class. Lower the penalty, so that some instances are kept."
            )
            kept[0] = True
        self.concepts_, self.weights_ = scaled.instances[kept], weights[kept]
        self.intercepts_ = np.array([machine.intercept for machine in machines])
        self.objective_history_ = total_history([m.objective_history for m in machines])

    def _class_scores(self, bags: Bags) -> Floats:
        embedded = concept_similarities(self.scaler_.transform(bags), self.concepts_, self.gamma_)
        return per_class(embedded @ self.weights_ + self.intercepts_)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        weights, credits = per_class(self.weights_), []
        tables = similarities_by_bag(self.scaler_.transform(bags), self.concepts_, self.gamma_)
        for table, code in zip(tables, codes, strict=True):
            best = table.max(axis=0)
            nearest = table >= best * (1 - _TIE)
            credits.append(nearest @ (weights[:, code] * best / nearest.sum(axis=0)))
        return np.concatenate(credits)
