"""MIMLNC: multi-instance multi-label learning in the presence of novel-class instances."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from bagwise import parameters as rules
from bagwise._arrays.labels import NOVEL
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import OpenSetEstimator
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.limits import check_memory
from bagwise.novelty.detector import SCALABLE_ADVICE
from bagwise.parameters import parameterised


@stored("MIMLNC", "scaler_ weights_ objective_history_ threshold_")
@parameterised
class MIMLNC(OpenSetEstimator):
    """A logistic regression on instances, with an extra class for unknown ones (Pham et al.).

    In training, every instance is taken to belong either to its bag's class or to the extra class
    0, and at least one to the bag's class. A new bag takes the class of its most confident
    instance, and is novel when class 0 is likeliest for all its instances. Class 0 learns the
    background of the training bags, so this catches bags that hold only background, and seldom a
    new kind of instance. The paper allows several labels for a bag; here each has one.

    Parameters
    ----------
    penalty : float, default=0.001
        The strength of the L2 penalty on the weights, beside the mean loss of a bag. Raise it if
        the model overfits, as it may with many features and few bags.
    scaling : {"zscore", "auto", "centred", "floored"}, default="zscore"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1.
    max_steps : int, default=100
        The most L-BFGS steps. Raise it if ``objective_history_`` is still falling at the end.
    novel_label : optional
        What `predict` returns for a bag of no known class. The default is "novel" for text labels
        and -1 for numbers. Set it if one of your classes is called "novel".
    random_state : int or None, default=0
        Seeds the small starting weights.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features + 1, n_classes + 1)
        The last row holds the intercepts, and column 0 is class 0.
    objective_history_ : ndarray of shape (n_steps,)
        The penalised loss after each step.

    See Also
    --------
    OpenSetClassifier : The default for novel classes.

    References
    ----------
    Pham, Raich, Fern and Pérez Arriaga (2015). Multi-instance multi-label learning in the presence
    of novel class instances. ICML.

    Examples
    --------
    >>> from bagwise import MIMLNC, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = MIMLNC().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 8), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    penalty: float = 1e-3
    scaling: str = "zscore"
    max_steps: int = 100
    novel_label: Any = None
    random_state: int | None = 0

    _constraints = {
        "penalty": rules.NON_NEGATIVE,
        "scaling": SCALING_RULE,
        "max_steps": rules.COUNT,
    }
    tuning_grid = {"penalty": [1e-3, 1e-2, 1e-1, 1.0]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        n_bytes = bags.n_instances * (12 * bags.n_features + 40 * (len(self.classes_) + 1))
        check_memory(n_bytes, f"MIMLNC on {bags.n_instances:,} instances", SCALABLE_ADVICE)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        scaled = self.scaler_.transform(bags)
        shape = (bags.n_features + 1, len(self.classes_) + 1)
        history = []

        def objective(flat: Floats) -> tuple[float, Floats]:
            value, gradient = penalised_loss(flat.reshape(shape), scaled, codes, self.penalty)
            return value, gradient.ravel()

        found = minimize(
            objective,
            np.random.default_rng(self.random_state).normal(0, 1e-3, shape).ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=lambda intermediate_result: history.append(intermediate_result.fun),
            options={"maxiter": self.max_steps},
        )
        self.weights_ = found.x.reshape(shape)
        self.objective_history_ = np.array(history or [found.fun])
        self.threshold_ = 0.0

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        log_p = self._log_probabilities(bags)
        starts = bags.offsets[:-1]
        unknown_margin = log_p[:, 0] - log_p[:, 1:].max(axis=1)
        return np.maximum.reduceat(log_p[:, 1:], starts), np.minimum.reduceat(
            unknown_margin, starts
        )

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        """Give the log odds of the class against the likeliest other."""
        log_p = self._log_probabilities(bags)
        columns = np.where(codes == NOVEL, 0, codes + 1)[bags.bag_index]
        chosen = (np.arange(len(log_p)), columns)
        own = log_p[chosen]
        log_p[chosen] = -np.inf
        return np.asarray(own - log_p.max(axis=1))

    def _log_probabilities(self, bags: Bags) -> Floats:
        instances = self.scaler_.transform_instances(bags.instances, np.float64)
        return np.asarray(log_softmax(instances @ self.weights_[:-1] + self.weights_[-1], axis=1))


def penalised_loss(
    weights: Floats, bags: Bags, codes: Codes, penalty: float
) -> tuple[float, Floats]:
    """Return the penalised mean of ``-log(Π_j (p_jc + p_j0) - Π_j p_j0)``, and its gradient."""
    instances, owners = bags.instances, bags.bag_index
    logits = instances @ weights[:-1].astype(instances.dtype) + weights[-1]
    log_p = log_softmax(logits, axis=1)
    own = (np.arange(len(logits)), codes[owners] + 1)
    margin = logits[own] - logits[:, 0]
    # log(p_jc + p_j0) - log p_j0, in a form that does not cancel.
    gains = np.logaddexp(0, margin)
    has_key = np.maximum(-np.expm1(-np.bincount(owners, gains)), 1e-300)
    log_likelihood = log_p[:, 0].sum() + gains.sum() + np.log(has_key).sum()

    posterior = np.exp(margin - gains) / has_key[owners]
    residuals = np.exp(log_p)
    residuals[own] -= posterior
    residuals[:, 0] -= 1 - posterior
    residuals /= len(bags)
    slopes = instances.T @ residuals.astype(instances.dtype) + penalty * weights[:-1]
    value = penalty / 2 * np.sum(weights[:-1] ** 2) - log_likelihood / len(bags)
    return float(value), np.vstack([slopes, residuals.sum(axis=0)])
