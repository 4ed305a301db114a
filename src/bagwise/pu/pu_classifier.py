"""The default method for positive and unlabelled bags."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from bagwise.bags import Bags
from bagwise.base import Floats
from bagwise.blockwise import map_blocks
from bagwise.embedding.scaling import Scaler
from bagwise.parameters import COUNT, NONE, POSITIVE, SHARE, whole_number
from bagwise.pu.folds import Folds, Mask
from bagwise.pu.held_out import HeldOutPUEstimator, spread
from bagwise.pu.neighbours import ProfileIndex
from bagwise.pu.rankers import ChamferRanker, InstanceRanker, LandmarkRanker, Training
from bagwise.pu.references import References

_FOLDS_PER_SIDE = 10
_SLOPE_RANGE = (0.1, 10.0)  # a clean gap would drive the slope to infinity
_RANKERS: dict[str, Any] = {
    "chamfer": ChamferRanker,
    "landmark": LandmarkRanker,
    "instance": InstanceRanker,
}


class PUClassifier(HeldOutPUEstimator):
    """Find the positives among unlabelled bags, given a few bags that are known to be positive.

    Three ridge rankers compare each bag with a bounded set of reference bags: as a whole, by its
    distance to each labelled instance, and by its best instance. Their out-of-fold scores decide
    how much each counts, how many unlabelled bags are positive, and the threshold. Time and memory
    are linear in the data, and lazy bags are read a block at a time.

    Parameters
    ----------
    prior : float, optional
        The share of positives among the unlabelled bags. Estimated when omitted. It moves the
        threshold and the probabilities, never the ranking of bags.
    penalty : float
        The ridge penalty, as a share of the total variance of a ranker's features.
    n_landmarks : int
        The most training instances that the model keeps, as reference bags.
    random_state : int

    Attributes
    ----------
    ranker_weights_ : dict of str to float
        What each ranker's score is multiplied by.
    threshold_ : float
        What is taken from their sum to give `decision_function`.
    prior_, prior_interval_, held_out_scores_, separable_
        See `HeldOutPUEstimator`.
    """

    _constraints = {
        "prior": SHARE | NONE,
        "penalty": POSITIVE,
        "n_landmarks": whole_number(2),
    }
    tuning_grid = {"penalty": [0.05, 0.2, 1.0]}

    def __init__(
        self,
        *,
        prior: float | None = None,
        penalty: float = 0.2,
        n_landmarks: int = 2048,
        random_state: int | None = 0,
    ) -> None:
        self.prior = prior
        self.penalty = penalty
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probabilities of negative and of positive, shape (n_bags, 2).

        They suppose that a share `prior_` of the bags are positive.
        """
        return self.probabilities(self.decision_function(bags))

    def probabilities(self, scores: Floats) -> Floats:
        """Turn decision values, such as `held_out_scores_`, into what `predict_proba` gives."""
        positive = expit(self.slope_ * scores)
        return np.column_stack([1 - positive, positive])

    def similar_bags(self, bags: Any, n: int = 3) -> NDArray[np.str_]:
        """Return the ids of the `n` most similar training bags, best first; shape (n_bags, n)."""
        if not COUNT.accepts(n):
            raise ValueError(f"n must be {COUNT.wording}, not {n!r}.")
        return self._in_blocks(partial(self._similar_bags, n=n), bags)

    def _fit(self, bags: Bags, is_labelled: Mask) -> None:
        rng = np.random.default_rng(self.random_state)
        folds = Folds.deal(bags, is_labelled, rng, _FOLDS_PER_SIDE, sides_apart=True)
        self.scaler_ = Scaler.fit(bags)
        self.references_ = References.draw(bags, is_labelled, self.scaler_, self.n_landmarks, rng)
        training = Training(bags, folds, self.scaler_, self.references_, self.penalty)

        blocks = list(map_blocks(self._compare, bags, description="Comparing bags"))
        tables = {name: np.concatenate([b.pop(name) for b in blocks]) for name in _RANKERS}
        self.index_ = ProfileIndex.fit(tables["chamfer"], bags.ids)
        fitted = {name: kind.fit(tables[name], training) for name, kind in _RANKERS.items()}
        self.rankers_ = {name: ranker for name, (ranker, _) in fitted.items()}

        by_ranker = np.array([scores for _, scores in fitted.values()])
        weights = np.array([_reliability(scores, is_labelled) for scores in by_ranker])
        weights /= spread(weights @ by_ranker[:, ~is_labelled])
        self.ranker_weights_ = dict(zip(fitted, weights.tolist(), strict=True))
        self.threshold_ = self._assess(weights @ by_ranker, folds).threshold
        self.slope_ = _likeliest_slope(self.held_out_scores_, is_labelled, self.prior_)
        self.contrast_ = _contrast(self.references_, self.held_out_scores_)

    def _compare(self, block: Bags) -> dict[str, Floats]:
        scaled = self.scaler_.transform(block)
        return {name: kind.compare(scaled, self.references_) for name, kind in _RANKERS.items()}

    def _decision(self, bags: Bags) -> Floats:
        scaled = self.scaler_.transform(bags)
        weighted = (
            self.ranker_weights_[name] * ranker.scores(scaled, self.references_)
            for name, ranker in self.rankers_.items()
        )
        decision = np.asarray(sum(weighted) - self.threshold_)
        # Far from all the data the ridges give their intercepts, which may well be positive.
        return np.where(np.isneginf(decision), min(self.held_out_scores_.min(), 0) - 1, decision)

    def _details(self, bags: Bags) -> dict[str, NDArray[Any]]:
        decision = self._decision(bags)
        return {
            "decision": decision,
            "probabilities": self.probabilities(decision),
            "similar": self._similar_bags(bags, 3),
        }

    def _instance_scores(self, bags: Bags) -> Floats:
        scaled = self.scaler_.transform(bags)
        return self.rankers_["chamfer"].evidence(scaled, self.references_, self.contrast_)

    def _similar_bags(self, bags: Bags, n: int) -> NDArray[np.str_]:
        profiles = ChamferRanker.compare(self.scaler_.transform(bags), self.references_)
        return self.index_.nearest(profiles, n)


def _reliability(scores: Floats, is_labelled: Mask) -> float:
    """Weigh a ranker by ``1 + t²``, with t Welch's statistic for P above U, per unit of U's spread.

    With equal weights, two rankers that see only noise would drown a third that sees the keys.
    """
    labelled, unlabelled = scores[is_labelled], scores[~is_labelled]
    scale = spread(unlabelled)
    error = np.sqrt(labelled.var() / len(labelled) + scale**2 / len(unlabelled))
    return float(1 + (max(labelled.mean() - unlabelled.mean(), 0) / error) ** 2) / scale


def _contrast(references: References, held_out_scores: Floats) -> Floats:
    """Weigh the references so that a sum gives the positive ones' mean less the negative ones'.

    The sides are as the model calls them, not as marked: at a high prior the keys are as near to
    the unlabelled bags as to the labelled ones.
    """
    scores = held_out_scores[references.positions]
    scores[: references.n_labelled] = np.inf
    negative = scores <= max(0.0, scores.min())
    return np.where(negative, -1 / negative.sum(), 1 / np.sum(~negative))


def _likeliest_slope(scores: Floats, is_labelled: Mask, prior: float) -> float:
    """Fit ``P(positive) = sigmoid(slope · score)`` with no negative labels.

    If the labelled bags are a random sample of the positives, a bag's odds of being labelled are
    its probability of being positive, times p / (uπ). That is a likelihood for the marks.
    """
    log_ratio = np.log(is_labelled.sum() / max(prior * np.sum(~is_labelled), 0.5))
    signs = np.where(is_labelled, 1.0, -1.0)

    def loss(log_slope: float) -> float:
        return -log_expit(signs * (log_expit(np.exp(log_slope) * scores) + log_ratio)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_SLOPE_RANGE)).x))
