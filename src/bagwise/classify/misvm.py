"""mi-SVM and MI-SVM."""

from typing import Any

import numpy as np

from bagwise.bags import Bags
from bagwise.base import Codes, Floats
from bagwise.classify.kernel_expansion import KernelExpansion, kernel_between
from bagwise.classify.per_class import total_history
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.classify.witness import WitnessClassifier
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.parameters import COUNT, POSITIVE, one_of
from bagwise.solvers.latent_svm import KernelRows, choose_witnesses, impute_labels


class MISVM(WitnessClassifier):
    """An SVM on instances whose labels are hidden (Andrews, Tsochantaridis, Hofmann 2002).

    It learns ``f(x) = w·φ(x) + b`` and scores a bag by ``max_j f(x_j)``, by turns training an SVM
    and deciding which instances of the positive bags are positive. `instance_scores` gives f.

    Parameters
    ----------
    variant : {"instance", "bag"}
        "instance" is mi-SVM, which labels every instance. "bag" is MI-SVM, which keeps one
        witness from each positive bag.
    C : float
        The price of one instance's slack.
    kernel : {"rbf", "linear"}
    gamma : float
        Of the RBF kernel, in units of 1 / the mean squared distance between training instances.
    max_iter : int
        Most rounds of training and relabelling.
    positive_label : label, optional
        Of two classes, the one with witnesses, as in the paper. By default every class has them.
    scaling : {"auto", "centred", "floored"}
        The rule of `bagwise.embedding.scaling.Scaler`.

    Attributes
    ----------
    objective_history_ : ndarray
        ``½‖w‖² + C Σ slack`` after each round, summed over the classes.
    """

    _constraints = {
        "variant": one_of("instance", "bag"),
        "C": POSITIVE,
        "kernel": one_of("rbf", "linear"),
        "gamma": POSITIVE,
        "max_iter": COUNT,
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"gamma": [0.25, 1.0, 4.0]}

    def __init__(
        self,
        *,
        variant: str = "instance",
        C: float = 10.0,
        kernel: str = "rbf",
        gamma: float = 1.0,
        max_iter: int = 20,
        positive_label: Any = None,
        scaling: str = "auto",
    ) -> None:
        self.variant = variant
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.max_iter = max_iter
        self.positive_label = positive_label
        self.scaling = scaling

    def _fit(self, bags: Bags, codes: Codes) -> None:
        # At worst every instance is a support vector: the kernel, and LIBSVM's float64 copy.
        check_size(self, bags, 16 * (bags.n_instances + len(bags)) ** 2)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        scaled = self.scaler_.transform(bags)
        points, solve = scaled.instances, impute_labels
        if self.variant == "bag":
            means = pool_bags(scaled, ["mean"]).astype(points.dtype)
            points, solve = np.vstack([points, means]), choose_witnesses
        gamma = self.gamma / MEAN_SQUARED_DISTANCE if self.kernel == "rbf" else None
        kernel = KernelRows(lambda rows: kernel_between(points[rows], points, gamma), len(points))
        machines = [
            solve(kernel, bags.sizes, side, C=self.C, max_iter=self.max_iter)
            for side in self._sides(codes)
        ]
        self.scorers_ = KernelExpansion.compact(
            points,
            np.column_stack([machine.coefficients for machine in machines]),
            np.array([machine.intercept for machine in machines]),
            gamma,
        )
        self.objective_history_ = total_history([m.objective_history for m in machines])

    def _evidence(self, bags: Bags) -> Floats:
        return self.scorers_.scores(self.scaler_.transform_instances(bags.instances))
