"""mi-SVM and MI-SVM."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.classify.best_instance import BestInstanceClassifier, scorer_weights
from bagwise.classify.kernel_expansion import KernelExpansion, kernel_between
from bagwise.classify.per_class import total_history
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import pooled_instance_kernel
from bagwise.parameters import COUNT, POSITIVE, one_of, parameterised
from bagwise.solvers.latent_svm import KernelRows, choose_keys, impute_labels


@stored("MISVM", "scaler_ scorers_ objective_history_")
@parameterised
class MISVM(BestInstanceClassifier):
    """An SVM on instances, trained from the labels of their bags (Andrews et al. 2002).

    It assumes that a positive bag holds at least one positive instance, called a key, and that a
    negative bag holds none. It takes turns at training an SVM and deciding which instances of the
    positive bags are keys. A bag's score is that of its best instance, ``max_j f(x_j)``, and
    `instance_scores` gives the SVM's score f.

    Parameters
    ----------
    variant : {"instance", "bag"}, default="instance"
        "instance" is the paper's mi-SVM, which guesses a label for every instance. "bag" is its
        MI-SVM, which takes only one key from each positive bag; try it when keys are rare.
    C : float, default=10.0
        The cost of an error on one training instance. Larger values follow the training bags more
        closely; lower it if the model overfits or labels are noisy.
    kernel : {"rbf", "linear"}, default="rbf"
        "rbf" can learn a curved boundary. "linear" learns a flat one, and gives a smaller model.
    gamma : float, default=1.0
        How fast the similarity of two instances falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between training instances, so values from scikit-learn do not carry over. Only
        "rbf" uses it.
    max_iter : int, default=20
        The most rounds of training and choosing keys. Raise it if ``objective_history_`` is still
        falling at the end.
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
        ``½‖w‖² + C Σ slack`` after each round, summed over the classes.

    See Also
    --------
    BagClassifier : The default when every class is known.
    KISVM : A convex way to choose the keys.

    Notes
    -----
    Each SVM is solved on a working set, which grows until no other instance is more than 0.05
    inside the margin.

    MI-SVM's first keys are the bags' means in the kernel's feature space. It has one slack per
    negative instance, not per negative bag, so large negative bags weigh more.

    With a narrow kernel and a large `C`, mi-SVM fits its starting labels and stops after one round,
    which makes every instance a key. ``objective_history_`` then has one entry.

    References
    ----------
    Andrews, Tsochantaridis and Hofmann (2002). Support vector machines for multiple-instance
    learning. NIPS.

    Examples
    --------
    >>> from bagwise import MISVM, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MISVM(variant="bag").fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    variant: str = "instance"
    C: float = 10.0
    kernel: str = "rbf"
    gamma: float = 1.0
    max_iter: int = 20
    positive_label: Any = None
    scaling: str = "auto"

    _constraints = {
        "variant": one_of("instance", "bag"),
        "C": POSITIVE,
        "kernel": one_of("rbf", "linear"),
        "gamma": POSITIVE,
        "max_iter": COUNT,
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"gamma": [0.25, 1.0, 4.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        # At worst every instance is a support vector: the kernel, and LIBSVM's float64 copy.
        check_size(self, bags, 16 * (bags.n_instances + len(bags)) ** 2)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        scaled = self.scaler_.transform(bags)
        X = scaled.instances
        gamma = self.gamma / MEAN_SQUARED_DISTANCE if self.kernel == "rbf" else None
        if self.variant == "bag":
            kernel, solve = _kernel_with_means(scaled, gamma), choose_keys
        else:
            kernel = KernelRows(lambda rows: kernel_between(X[rows], X, gamma), len(X))
            solve = impute_labels
        machines = [
            solve(kernel, bags.sizes, is_positive, C=self.C, max_iter=self.max_iter)
            for is_positive in self._positive_masks(codes)
        ]
        weights = scorer_weights([machine.objective_history[-1] for machine in machines])
        coefficients = np.column_stack([machine.coefficients for machine in machines]) * weights
        intercepts = np.array([machine.intercept for machine in machines]) * weights
        self.scorers_ = KernelExpansion.compact(X, coefficients, intercepts, gamma)
        self.objective_history_ = total_history([m.objective_history for m in machines])

    def _evidence(self, bags: Bags) -> Floats:
        return self.scorers_.scores(self.scaler_.transform_instances(bags.instances))


def _kernel_with_means(bags: Bags, gamma: float | None) -> KernelRows:
    """Return the kernel among the instances and then the bags' means in feature space.

    Means of the raw features lie nearer the centre than instances do. An RBF machine would learn
    just that, and take each bag's most central instance for its key.
    """
    X = bags.instances
    if gamma is None:
        from_means = pool_bags(bags, ["mean"]).astype(X.dtype) @ X.T
    else:
        from_means = pooled_instance_kernel(bags, X, [gamma])[0, 0]
    among_means = np.add.reduceat(from_means, bags.offsets[:-1], axis=1) / bags.sizes

    def compute(rows: NDArray[np.intp]) -> Floats:
        own, means = rows[rows < len(X)], rows[rows >= len(X)] - len(X)
        return np.block(
            [
                [kernel_between(X[own], X, gamma), from_means[:, own].T],
                [from_means[means], among_means[means].astype(X.dtype)],
            ]
        )

    return KernelRows(compute, len(X) + len(bags))
