"""PU-SKC: a convex PU classifier on the minimax statistic of each bag."""

from functools import partial
from itertools import product

import numpy as np

from bagwise._arrays.types import Floats, Mask
from bagwise._runtime.messages import track, warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.limits import check_memory
from bagwise.pairwise import instance_kernel
from bagwise.parameters import COUNT, NONE, POSITIVE, SHARE, one_of, parameterised
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import HeldOutPUEstimator, own_fold_scores, prior_threshold, spread
from bagwise.solvers.double_hinge import DoubleHingeSolution, solve_double_hinge

_DEFAULT_PENALTY = 0.01
_AUTHORS_DEGREES = (1, 2, 3)
_AUTHORS_PENALTIES = (1.0, 1e-3, 1e-6)
_SMALLEST_PENALTY = 1e-8
_SLOW_BAGS = 5000
_ADVICE = "`PUClassifier` takes time and memory in proportion to the data."


@stored(
    "PUSKC", "scaler_ statistics_ degree_ penalty_ coef_ intercept_ objective_history_ threshold_"
)
@parameterised
class PUSKC(HeldOutPUEstimator):
    """A kernel classifier for positive and unlabelled bags (PU-SKC; Bao et al. 2018).

    Each bag is summarised by the minimum and maximum of each feature. There are no negative bags to
    learn from, so the loss on them is worked out from the unlabelled bags, less the part that is
    due to the positives among those. Memory grows with the square of the number of bags, and time
    with the cube.

    With s a bag's summary and φ its kernel to every training bag, the score ``g = α·φ + b``
    minimises ``(λ/2)‖α‖² - π mean_P g + mean_U max(0, (1 + g)/2, g)``.

    Parameters
    ----------
    prior : float, optional
        The share of positives among the unlabelled bags. It is estimated if omitted, but only
        roughly, so give it if you know it. A higher prior calls more bags positive. It is π above.
    variant : {"gaussian", "authors"}, default="gaussian"
        "gaussian" scales the summaries, uses the kernel ``exp(-‖s - s'‖² / 2)``, and calls a share
        π of the unlabelled bags positive. Use "authors" to reproduce the paper: the kernel
        ``(s·s' + 1)^degree`` on unscaled summaries, and positive where g > 0.
    penalty : float, optional
        λ above. Larger values give smoother scores; raise it if the model overfits. The default is
        0.01, or for "authors" the best of 1, 1e-3 and 1e-6 in cross-validation.
    degree : int, optional
        The degree of the "authors" kernel. Higher ones allow a more curved boundary. The default is
        the best of 1, 2 and 3 in cross-validation.
    random_state : int, default=0
        Shuffles the folds of the cross-validation.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_training_bags,) and float
        α and b.
    penalty_, degree_ : float, and int or None
        The values used.
    objective_history_ : ndarray
        The best objective so far at each iteration of the final fit.
    threshold_ : float
        What is subtracted from g to give `decision_function`.
    prior_, prior_interval_, held_out_scores_, separable_
        The share of positives and its plausible range, the training bags' held-out scores, and
        whether those beat chance. See `~bagwise.pu.held_out.HeldOutPUEstimator`.

    See Also
    --------
    PUClassifier : The default for positive and unlabelled bags.

    Notes
    -----
    An interior-point method in NumPy solves the dual, in place of a commercial solver. φ is centred
    and divided by its root mean squared norm R, without which the problem is too ill-conditioned.
    The authors' λ becomes ``max(λ/R², 1e-8)``, which is the same problem until that floor is
    reached.

    Cross-validation has five folds, and minimises the PU risk. The prior is estimated from folds
    fitted with π = 0.5.

    References
    ----------
    Bao, Sakai, Sato and Sugiyama (2018). Convex formulation of multiple instance learning from
    positive and unlabeled bags. Neural Networks 105.

    Examples
    --------
    >>> from bagwise import PUSKC, datasets
    >>> bags, y = datasets.make_digit_bags(60, digits=(0, 1, 4))
    >>> marked = y == "zero"
    >>> marked[30:] = False  # the other zeros are left to be found
    >>> scores = PUSKC().fit(bags, marked).decision_function(bags[30:])
    >>> str(y[30:][scores.argmax()])
    'zero'
    """

    prior: float | None = None
    variant: str = "gaussian"
    penalty: float | None = None
    degree: int | None = None
    random_state: int | None = 0

    _constraints = {
        "prior": SHARE | NONE,
        "variant": one_of("gaussian", "authors"),
        "penalty": POSITIVE | NONE,
        "degree": COUNT | NONE,
    }
    tuning_grid = {"penalty": [1e-3, 0.1, 1.0]}

    def _fit(self, bags: Bags, is_labelled: Mask) -> None:
        what = f"PUSKC on {len(bags):,} bags"
        check_memory(8 * len(bags) * (7 * len(bags) + 6 * bags.n_features), what, _ADVICE)
        if len(bags) > _SLOW_BAGS:
            warn(f"{what} will take long: its time is cubic in their number. {_ADVICE}")
        statistics = pool_bags(bags, ("min", "max"))
        self.scaler_ = None
        if self.variant == "gaussian":
            self.scaler_ = Scaler.fit(Bags.from_matrix(statistics, np.arange(len(bags) + 1)))
        self.statistics_ = self._scaled(statistics)

        folds = Folds.deal(bags, is_labelled, np.random.default_rng(self.random_state))
        # The prior barely affects the ranking, so one half serves until it has been estimated.
        cross_validate = partial(self._cross_validate, folds, self.prior or 0.5)
        trials = [(*cross_validate(*setting), setting) for setting in self._settings()]
        _, by_model, (self.degree_, self.penalty_) = min(trials, key=lambda trial: trial[0])
        self._assess(own_fold_scores(by_model, folds), folds)

        kernel = self._kernel(self.statistics_, self.degree_)
        final = self._solve(kernel, is_labelled, self.prior_, self.penalty_)
        self.coef_, self.intercept_ = final.coef, final.intercept
        self.objective_history_ = final.history
        self.threshold_ = 0.0
        if self.variant == "gaussian":
            scores = kernel[~is_labelled] @ self.coef_ + self.intercept_
            self.threshold_ = prior_threshold(scores, self.prior_)

    def _decision(self, bags: Bags) -> Floats:
        kernel = self._kernel(self._scaled(pool_bags(bags, ("min", "max"))), self.degree_)
        return kernel @ self.coef_ + (self.intercept_ - self.threshold_)

    def _settings(self) -> list[tuple[int | None, float]]:
        """List the pairs of degree and penalty to choose among."""
        if self.variant == "gaussian":
            return [(None, self.penalty or _DEFAULT_PENALTY)]
        degrees = [self.degree] if self.degree else _AUTHORS_DEGREES
        return list(product(degrees, [self.penalty] if self.penalty else _AUTHORS_PENALTIES))

    def _scaled(self, statistics: Floats) -> Floats:
        if self.scaler_ is None:
            return statistics
        return self.scaler_.transform_instances(statistics, np.float64)

    def _kernel(self, statistics: Floats, degree: int | None) -> Floats:
        if degree is None:
            return instance_kernel(statistics, self.statistics_, 0.5, np.float64)
        return (statistics @ self.statistics_.T + 1) ** degree

    def _cross_validate(
        self, folds: Folds, prior: float, degree: int | None, penalty: float
    ) -> tuple[float, Floats]:
        """Return the authors' estimate of the error rate, and every fold's scores of all bags."""
        kernel, is_labelled = self._kernel(self.statistics_, degree), folds.is_labelled
        columns = []
        for training in track(folds.training_masks(), "Fitting folds"):
            features = kernel[:, training]
            found = self._solve(features[training], is_labelled[training], prior, penalty)
            columns.append(features @ found.coef + found.intercept)
        by_model = np.column_stack(columns)
        called = by_model[np.arange(len(kernel)), folds.of_bag] > 0
        risk = 2 * prior * (1 - called[is_labelled].mean()) + called[~is_labelled].mean() - prior
        return float(risk), by_model

    def _solve(
        self, features: Floats, is_labelled: Mask, prior: float, penalty: float
    ) -> DoubleHingeSolution:
        """Solve on features of unit size: as they come, the problem is too ill-conditioned."""
        centre = features[~is_labelled].mean(axis=0)
        centred = features - centre
        scale = spread(centred) * np.sqrt(len(centre))
        centred /= scale
        if self.variant == "authors":
            penalty = max(penalty / scale**2, _SMALLEST_PENALTY)
        # At a prior of 0 or 1 the optimum is a constant, which would rank nothing.
        margin = 0.5 / np.sum(~is_labelled)
        found = solve_double_hinge(
            centred[is_labelled].mean(axis=0),
            centred[~is_labelled],
            float(np.clip(prior, margin, 1 - margin)),
            penalty,
        )
        coef = found.coef / scale
        return DoubleHingeSolution(coef, float(found.intercept - centre @ coef), found.history)
