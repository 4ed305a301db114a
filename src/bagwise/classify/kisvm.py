"""KI-SVM: the key-instance SVM."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.classify.best_instance import BestInstanceClassifier, scorer_weights
from bagwise.classify.kernel_expansion import KernelExpansion, kernel_between
from bagwise.classify.per_class import total_history
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.embedding.scaling import Scaler
from bagwise.parameters import COUNT, POSITIVE, one_of, parameterised
from bagwise.solvers.key_instance_svm import solve_key_instance_svm

_N_COORDINATES = 20
_N_LANDMARKS = 100


@stored("KISVM", "scaler_ scorers_ objective_history_")
@parameterised
class KISVM(BestInstanceClassifier):
    """An SVM that also finds the key instance of each positive bag (Li et al. 2009).

    It assumes that one instance, the key, makes a bag positive. Trying every choice of keys is too
    slow, so it learns a weighted mix of choices, which is a convex problem. Each choice defines a
    kernel, and each round adds the most promising one (a cutting plane). A bag's score is that of
    its best instance, ``max_j f(x_j)``, and `instance_scores` gives f.

    Parameters
    ----------
    variant : {"instance", "bag"}, default="instance"
        What the keys are separated from. "instance" takes every instance of the negative bags.
        "bag" takes only each negative bag's mean, which is quicker but less exact.
    C : float, default=10.0
        The cost of a training error. Larger values follow the training bags more closely; lower it
        if the model overfits or labels are noisy.
    positive_weight : float, default=1.0
        The cost of an error on a positive bag, as a multiple of `C`. Raise it if the positive bags
        are far outnumbered by negative instances.
    kernel : {"rbf", "linear"}, default="rbf"
        "rbf" can learn a curved boundary. "linear" learns a flat one, and gives a smaller model. 1
        is added to either, in place of an intercept in training.
    gamma : float, default=1.0
        How fast the similarity of two instances falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between training instances, so values from scikit-learn do not carry over. Only
        "rbf" uses it.
    max_iter : int, default=20
        The most choices of keys to mix. More take longer, and come closer to the optimum.
    positive_label : label, optional
        With two classes, the one whose bags hold key instances, such as "tumour". Naming it gives
        the paper's method, in about half the time. By default each class is taken to have keys of
        its own.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.

    Attributes
    ----------
    objective_history_ : ndarray
        ``½‖w‖² - ρ + ½ Σ C ξ²`` after each cutting plane, summed over the classes.

    See Also
    --------
    BagClassifier : The default when every class is known.
    MISVM : Chooses the keys by turns.

    Notes
    -----
    The dual is solved by an active-set method, with three multiplicative updates of the kernel
    weights per plane. The search for a plane starts from 20 approximate kernel eigenvectors.

    The threshold is not the paper's 0, but lies midway between the mean scores of the positive and
    negative training bags.

    References
    ----------
    Li, Kwok, Tsang and Zhou (2009). A convex method for locating regions of interest with
    multi-instance learning. ECML.

    Examples
    --------
    >>> from bagwise import KISVM, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = KISVM().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    variant: str = "instance"
    C: float = 10.0
    positive_weight: float = 1.0
    kernel: str = "rbf"
    gamma: float = 1.0
    max_iter: int = 20
    positive_label: Any = None
    scaling: str = "auto"

    _constraints = {
        "variant": one_of("instance", "bag"),
        "C": POSITIVE,
        "positive_weight": POSITIVE,
        "kernel": one_of("rbf", "linear"),
        "gamma": POSITIVE,
        "max_iter": COUNT,
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"C": [1.0, 10.0, 100.0], "gamma": [1.0, 4.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        n_items = len(bags) + (bags.n_instances if self.variant == "instance" else 0)
        check_size(
            self,
            bags,
            4 * bags.n_instances * (bags.n_instances + n_items)
            + 20 * n_items**2
            + 8 * self.max_iter * len(bags) * n_items,
        )
        self.scaler_ = Scaler.fit(bags, self.scaling)
        X = self.scaler_.transform_instances(bags.instances)
        gamma = self.gamma / MEAN_SQUARED_DISTANCE if self.kernel == "rbf" else None
        kernel = kernel_between(X, X, gamma)
        coordinates = _leading_eigenvectors(kernel)
        kernel += 1
        machines = [
            solve_key_instance_svm(
                kernel,
                bags.sizes,
                is_positive,
                coordinates,
                pool_negatives=self.variant == "bag",
                costs=(self.C * self.positive_weight, self.C),
                max_iter=self.max_iter,
            )
            for is_positive in self._positive_masks(codes)
        ]
        coefficients = np.column_stack([machine.coefficients for machine in machines])
        # At a margin of 1, the objective is proportional to -1 over the one recorded.
        coefficients *= scorer_weights([-1 / m.objective_history[-1] for m in machines])
        # Training saw single negative items and no maxima, so 0 is not the bags' threshold.
        best = np.maximum.reduceat(kernel @ coefficients.astype(np.float32), bags.offsets[:-1])
        sides = codes[:, None] == self.key_classes_
        midpoints = (best.mean(axis=0, where=sides) + best.mean(axis=0, where=~sides)) / 2
        intercepts = coefficients.sum(axis=0) - midpoints
        self.scorers_ = KernelExpansion.compact(X, coefficients, intercepts, gamma)
        self.objective_history_ = total_history([m.objective_history for m in machines])

    def _evidence(self, bags: Bags) -> Floats:
        return self.scorers_.scores(self.scaler_.transform_instances(bags.instances))


def _leading_eigenvectors(kernel: Floats) -> Floats:
    """Approximate them, up to scale, from evenly spaced rows of the kernel."""
    rows = kernel[:: 1 + len(kernel) // _N_LANDMARKS].astype(np.float64)
    _, directions = np.linalg.eigh(rows @ rows.T)
    return rows.T @ directions[:, -_N_COORDINATES:]
