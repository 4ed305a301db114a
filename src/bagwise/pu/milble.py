"""MILBLE: multi-instance PU learning with a bi-level embedding."""

from dataclasses import replace
from functools import partial

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.classify.quadratic import UNIT_SCALING
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.limits import check_memory
from bagwise.pairwise import instance_kernel, pooled_instance_kernel
from bagwise.parameters import COUNT, NON_NEGATIVE, NONE, POSITIVE, SHARE, one_of, parameterised
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import HeldOutPUEstimator, own_fold_scores, prior_threshold, spread
from bagwise.solvers.bilevel_descent import BilevelProblem, BilevelSolution, bilevel_descent


@stored(
    "MILBLE", "scaler_ landmarks_ coef_ intercept_ instance_weights_ objective_history_ threshold_"
)
@parameterised
class MILBLE(HeldOutPUEstimator):
    """Learn from positive and unlabelled bags with a bi-level embedding (Tang et al. 2022).

    Every instance of the known positive bags, and each unlabelled bag as a whole, becomes a point
    in one space. The fit takes turns at drawing a linear boundary between the two kinds of point,
    and at moving each positive bag's weight onto its instances on the positive side. A bag scores
    as its best instance. This is a reconstruction from the prose of the paper.

    With p positive and u unlabelled bags, the score ``f = w·φ + b`` and instance weights a_i that
    sum to 1 in each bag minimise::

        ½‖w‖² + (C1/p) Σ_i [Σ_j a_ij (1 - f(x_ij))₊² + γ‖a_i‖²] + (C2/u) Σ_U (f(B) - (2π - 1))₊²

    Time is linear in the number of instances, and only the embedded points are held in memory.

    Parameters
    ----------
    prior : float, optional
        The share of positives among the unlabelled bags. It is estimated if omitted, but only
        roughly, so give it if you know it. A higher prior calls more bags positive. It is π above.
    positive_cost, unlabelled_cost : float, default=10.0
        C1 and C2: what an error costs on a labelled bag, and on an unlabelled one. Larger values
        follow the training bags more closely.
    weight_penalty : float, default=1.0
        γ above. Smaller values put a positive bag's weight on fewer instances; lower it if only a
        few instances make a bag positive.
    embedding : {"kernel", "minimax"}, default="kernel"
        How instances and bags become points. "kernel" describes an instance by its Gaussian
        similarities to a sample of instances, called landmarks, and a bag by the mean of those.
        "minimax" is the paper read literally, and ranks worse: an instance is its features twice
        over, and a bag is each feature's minimum and maximum.
    n_landmarks : int, default=200
        How many instances of the positive bags the kernel embedding compares with. More can
        describe a more varied positive class, and take more time and memory.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.
    max_iter : int, default=100
        The most rounds of a gradient step and new weights. Raise it if ``objective_history_`` is
        still falling at the end.
    tol : float, default=0.0001
        Stop when a round lowers the objective by less than this share. Smaller values run longer.
    random_state : int, default=0
        Fixes the choice of landmarks and folds.

    Attributes
    ----------
    instance_weights_ : ndarray of shape (n_labelled_instances,)
        The weights a, in the order of the labelled bags' instances; they sum to 1 in each bag.
    objective_history_ : ndarray
        The objective at the start and after each round of the final fit.
    coef_, intercept_ : ndarray of shape (n_embedded,) and float
        The scorer, on the embedding before it is standardised.
    threshold_ : float
        The score that a share `prior_` of the unlabelled training bags exceed.
    prior_, prior_interval_, held_out_scores_, separable_
        The share of positives and its plausible range, the training bags' held-out scores, and
        whether those beat chance. See `~bagwise.pu.held_out.HeldOutPUEstimator`.

    See Also
    --------
    PUClassifier : The default for positive and unlabelled bags.

    Notes
    -----
    One backtracking gradient step alternates with the exact weights, so the objective never rises.
    Five more fits, each with a fold held out and π taken as 0, give the held-out scores and the
    prior.

    References
    ----------
    Tang, Xu, Luo and Hou (2022). Multi-instance positive and unlabeled learning with bi-level
    embedding. Intelligent Data Analysis 26(3).

    Examples
    --------
    >>> from bagwise import MILBLE, datasets
    >>> bags, y = datasets.make_digit_bags(60, digits=(0, 1, 4))
    >>> marked = y == "zero"
    >>> marked[30:] = False  # the other zeros are left to be found
    >>> scores = MILBLE().fit(bags, marked).decision_function(bags[30:])
    >>> str(y[30:][scores.argmax()])
    'zero'
    """

    prior: float | None = None
    positive_cost: float = 10.0
    unlabelled_cost: float = 10.0
    weight_penalty: float = 1.0
    embedding: str = "kernel"
    n_landmarks: int = 200
    scaling: str = "auto"
    max_iter: int = 100
    tol: float = 1e-4
    random_state: int | None = 0

    _constraints = {
        "prior": SHARE | NONE,
        "positive_cost": POSITIVE,
        "unlabelled_cost": POSITIVE,
        "weight_penalty": POSITIVE,
        "embedding": one_of("kernel", "minimax"),
        "n_landmarks": COUNT,
        "scaling": UNIT_SCALING,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }
    tuning_grid = [
        {"positive_cost": [1.0, 10.0, 100.0], "unlabelled_cost": [1.0, 10.0, 100.0]},
        {"weight_penalty": [0.1, 10.0]},
    ]

    def _fit(self, bags: Bags, is_labelled: Mask) -> None:
        rng = np.random.default_rng(self.random_state)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        owners = self._draw_landmarks(bags, is_labelled, rng)
        instances, unlabelled = self._embed_training_bags(bags, is_labelled)
        centre = unlabelled.mean(axis=0, dtype=np.float64)
        scale = spread(unlabelled - centre) * np.sqrt(len(centre))
        for embedded in (instances, unlabelled):
            embedded -= centre
            embedded /= scale
        offsets = np.append(0, np.cumsum(bags.sizes[is_labelled]))

        def solve(training: Mask, target: float) -> BilevelSolution:
            labelled_costs, unlabelled_costs = training[is_labelled], training[~is_labelled]
            problem = BilevelProblem(
                instances,
                offsets,
                unlabelled,
                self.positive_cost * labelled_costs / labelled_costs.sum(),
                self.unlabelled_cost * unlabelled_costs / unlabelled_costs.sum(),
                # A held-out bag must not be recognised by its own instances.
                in_use=np.ones(len(centre), bool) if owners is None else training[owners],
                target=target,
                weight_penalty=self.weight_penalty,
            )
            found = bilevel_descent(problem, self.max_iter, self.tol)
            coef = found.coef / scale
            return replace(found, coef=coef, intercept=float(found.intercept - centre @ coef))

        # The folds come before the prior is known. They take it as 0, which ranks as well as any.
        folds = Folds.deal(bags, is_labelled, rng)
        coefs = [solve(mask, -1.0).coef for mask in track(folds.training_masks(), "Fitting folds")]
        by_model = self._best_scores(bags, np.column_stack(coefs))
        self._assess(own_fold_scores(by_model, folds), folds)

        final = solve(np.ones(len(bags), bool), 2 * self.prior_ - 1)
        self.coef_, self.intercept_ = final.coef, final.intercept
        self.instance_weights_, self.objective_history_ = final.instance_weights, final.history
        scores = self._best_scores(bags, self.coef_) + self.intercept_
        # Rounding must not decide for all the bags that tie at the threshold.
        margin = 1e-5 * float(np.ptp(scores))
        self.threshold_ = prior_threshold(scores[~is_labelled], self.prior_) + margin

    def _decision(self, bags: Bags) -> Floats:
        return np.maximum.reduceat(self._instance_scores(bags), bags.offsets[:-1])

    def _instance_scores(self, bags: Bags) -> Floats:
        return self._project(bags, self.coef_) + (self.intercept_ - self.threshold_)

    def _draw_landmarks(
        self, bags: Bags, is_labelled: Mask, rng: np.random.Generator
    ) -> Codes | None:
        """Set ``landmarks_``, and return the bag that each one came from."""
        self.landmarks_ = None
        if self.embedding == "minimax":
            return None
        owners = bags.bag_index
        candidates = np.flatnonzero(is_labelled[owners])
        rows = rng.permutation(candidates)[: self.n_landmarks]
        self.landmarks_ = self.scaler_.transform_instances(bags.take_instances(rows))
        return owners[rows]

    def _embed_training_bags(self, bags: Bags, is_labelled: Mask) -> tuple[Floats, Floats]:
        """Return the embedded instances of the labelled bags, and the embedded unlabelled bags."""
        width = 2 * bags.n_features if self.landmarks_ is None else len(self.landmarks_)
        n_instances = int(bags.sizes[is_labelled].sum())
        check_memory(
            4 * width * (n_instances + 4 * len(bags)),
            f"MILBLE's embedding of {n_instances:,} labelled instances",
            "`PUClassifier` holds one vector per bag.",
        )
        instances, filled = np.empty((n_instances, width), np.float32), 0
        unlabelled: list[Floats] = []
        blocks = map_blocks(self._embed_block, bags, is_labelled, description="Embedding bags")
        for of_instances, of_bags in blocks:
            instances[filled : filled + len(of_instances)] = of_instances
            filled += len(of_instances)
            unlabelled.extend(of_bags)
        return instances, np.array(unlabelled, np.float32)

    def _embed_block(self, block: Bags, is_labelled: Mask) -> tuple[Floats, Floats]:
        scaled = self.scaler_.transform(block)
        if self.landmarks_ is None:
            of_bags = pool_bags(scaled, ("min", "max"))
        else:
            of_bags = pooled_instance_kernel(scaled, self.landmarks_, [1.0])[0, 0]
        labelled_rows = scaled.instances[is_labelled[block.bag_index]]
        return self._embed_instances(labelled_rows), of_bags[~is_labelled]

    def _embed_instances(self, scaled: Floats) -> Floats:
        if self.landmarks_ is None:
            return np.hstack([scaled, scaled])
        if not len(scaled):
            return np.empty((0, len(self.landmarks_)), np.float32)
        return instance_kernel(scaled, self.landmarks_, 1.0)

    def _project(self, block: Bags, coef: Floats) -> Floats:
        """Return each instance's embedding times `coef`, a vector or one column per model."""
        scaled = self.scaler_.transform_instances(block.instances)
        chunks = row_runs(len(scaled))
        return np.concatenate([self._embed_instances(scaled[rows]) @ coef for rows in chunks])

    def _best_in_block(self, block: Bags, coef: Floats) -> Floats:
        return np.maximum.reduceat(self._project(block, coef), block.offsets[:-1])

    def _best_scores(self, bags: Bags, coef: Floats) -> Floats:
        score = partial(self._best_in_block, coef=coef)
        return np.concatenate(list(map_blocks(score, bags, description="Scoring bags")))
