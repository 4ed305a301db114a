"""The default method for positive and unlabelled bags."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from bagwise._arrays.covariates import require_values
from bagwise._arrays.labels import as_labels, encode_marks
from bagwise._arrays.types import Columns, Floats, Mask
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.cost import check_cost
from bagwise.core.head import Head
from bagwise.parameters import NONE, POSITIVE, SHARE, parameterised, whole_number
from bagwise.pu.covariates import add_covariates
from bagwise.pu.held_out import HeldOutPUEstimator, checked_sigmoid
from bagwise.pu.marks import as_negatives
from bagwise.pu.mixture import LEARNERS, Mixture
from bagwise.pu.sizes import SizeRule
from bagwise.pu.training import MarkedTraining

_SLOPE_RANGE = (0.1, 10.0)  # a clean gap would drive the slope to infinity
_DOUBT_OF_CHANCE = 1 / 3
_MOST_DOUBT = 0.45  # a bag that is called positive must still be likelier so than not


@stored("PUClassifier", "threshold_ slope_ doubt_ size_rule_ instance_say_")
@parameterised
class PUClassifier(Head, HeldOutPUEstimator):
    """Find the positives among unlabelled bags, given a few bags that are known to be positive.

    Seven rankers compare a bag with the labelled ones as a whole, or look for the key instances
    that they share. Their out-of-fold scores decide how much each counts, how many unlabelled bags
    may be positive, and the threshold. Time and memory are linear in the data, and lazy bags are
    read a block at a time.

    Parameters
    ----------
    prior : float, optional
        The share of positives among the unlabelled bags. Estimated when omitted. It moves the
        threshold and the probabilities, not the ranking of bags of like size.
    penalty : float, default=0.2
        The ridge penalty, as a share of the total variance of a ranker's features.
    n_landmarks : int, default=2048
        The most training instances that the model keeps, as reference bags.
    random_state : int, default=0
    device : str or None, default=None
        A torch device, such as "cuda", for the heavy products.

    Attributes
    ----------
    shares_ : ndarray of shape (n_members,)
        What each ranker's score is multiplied by.
    instance_say_ : float
        From 0 to 1, how far the answer rests on the rankers that look for single instances.
    threshold_ : float
        What is taken from their sum to give `decision_function`.
    prior_, prior_interval_, held_out_scores_, separable_
        See `~bagwise.pu.held_out.HeldOutPUEstimator`.

    See Also
    --------
    MILBLE, PUSKC : Published methods for the same labels.

    Examples
    --------
    >>> from bagwise import PUClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(60, digits=(0, 1, 4))
    >>> marked = y == "zero"
    >>> marked[30:] = False  # the other zeros are left to be found
    >>> scores = PUClassifier().fit(bags, marked).decision_function(bags[30:])
    >>> str(y[30:][scores.argmax()])
    'zero'
    """

    prior: float | None = None
    penalty: float = 0.2
    n_landmarks: int = 2048
    random_state: int | None = 0

    learners = LEARNERS
    _constraints = {
        "prior": SHARE | NONE,
        "penalty": POSITIVE,
        "n_landmarks": whole_number(2),
    }
    tuning_grid = {"penalty": [0.05, 0.2, 1.0]}

    def fit(
        self,
        bags: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        negatives: ArrayLike | None = None,
    ) -> Self:
        """Learn from positive and unlabelled bags, and from any that were checked and rejected.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        y : array of shape (n_bags,)
            1 or True for the known positives; 0, -1 or False for the rest.
        groups : array of shape (n_bags,), optional
            Bags of one group stay together in every inner split. The default is ``bags.groups``.
        negatives : array of bool of shape (n_bags,), optional
            The bags known to be negative. With it, even if it marks none, the positives are not
            taken for a fair sample, and `prior_` is a share of the bags that are neither.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            require_values(checked.covariates, checked.ids)
            self.classes_, is_labelled = encode_marks(as_labels(y, len(checked)))
            self.positive_label_ = "positive"
            self._fit(checked, is_labelled, as_negatives(negatives, is_labelled))
        return self

    def describe_evidence(self) -> str:
        """Say whether a few instances or the whole bag carried the answer.

        Returns
        -------
        str
        """
        share, gain = self.instance_say_, ""
        if self.stack_.covariates:
            without, with_them = self.stack_.covariates.explained
            gain = (
                f"\nHeld out, the instances tell the marks apart with an AUC of {without:.2f}, and "
                f"with the covariates {with_them:.2f}."
            )
        if share is None or not self.separable_:
            return gain.strip()
        carrier = "A few key instances" if share >= 0.5 else "The bag as a whole"
        return f"{carrier} carried the answer (single instances have {share:.0%} of the say).{gain}"

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probabilities of negative and of positive.

        They suppose that a share `prior_` of the bags are positive.

        Returns
        -------
        ndarray of shape (n_bags, 2)
        """
        return self.probabilities(self.decision_function(bags))

    def probabilities(self, scores: Floats) -> Floats:
        """Turn decision values, such as `held_out_scores_`, into what `predict_proba` gives.

        Parameters
        ----------
        scores : array of shape (n_bags,)

        Returns
        -------
        ndarray of shape (n_bags, 2)
        """
        positive = expit(self.slope_ * scores)
        positive -= self.doubt_ * np.maximum(2 * positive - 1, 0)
        return np.column_stack([1 - positive, positive])

    def _fit(self, bags: Bags, is_labelled: Mask, negatives: Mask | None = None) -> None:
        training = MarkedTraining.plan_for(
            bags, is_labelled, self.n_landmarks, self.penalty, self.random_state
        )
        check_cost(bags, training.plan, 1)
        mixture, covariates = add_covariates(Mixture.fit(training, negatives), training)
        scores, of_probes = np.split(mixture.held_out, [len(bags)])
        rule = SizeRule.fit(bags.sizes, scores, is_labelled)
        found = self._assess(rule.level(scores, bags.sizes), training.folds, negatives)
        self.threshold_ = found.threshold
        # Laplace's rule: after n marks, the next bag like them may still be negative.
        self.doubt_ = 1 / (len(np.unique(training.folds.families[is_labelled])) + 2)
        if posterior := found.posterior:
            self.slope_ = _closest_slope(found.scores[~is_labelled], posterior.chances)
            doubt = max(posterior.chance_of_none, 0 if found.separable else _DOUBT_OF_CHANCE)
            self.doubt_ = max(self.doubt_, min(doubt, _MOST_DOUBT))
        elif negatives is None:
            self.slope_ = _likeliest_slope(found.scores, is_labelled, self.prior_)
        else:
            self.slope_ = checked_sigmoid(found.scores, is_labelled, negatives)[0]
        self.stack_, self.instance_say_ = (
            replace(mixture.stack(training, found.scores), covariates=covariates),
            mixture.instance_say,
        )
        self.size_rule_ = rule
        if training.probes is not None:
            sizes, parents = training.probes.sizes, training.parents
            chances = np.where(is_labelled, 1.0, expit(self.slope_ * found.scores))[parents]
            sides = _as_among_unlabelled(chances, is_labelled[parents])
            log_odds = self.slope_ * (rule.level(of_probes, sizes) - self.threshold_)
            self.size_rule_ = rule.for_small_bags(log_odds, sizes, *sides)

    def _decision(self, bags: Bags) -> Floats:
        return self._answers(self.stack_.scores(bags), bags)["decision"]

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        log_odds = self.size_rule_.log_odds(
            self._log_odds(scores, block),
            block,
            lambda pieces: self._log_odds(self.stack_.scores(pieces), pieces),
        )
        decision = log_odds / self.slope_
        return {"decision": decision, "probabilities": self.probabilities(decision)}

    def _log_odds(self, scores: Floats, block: Bags) -> Floats:
        decision = self.size_rule_.level(scores[:, 0], block.sizes) - self.threshold_
        # Far from all the data the ridges give their intercepts, which may well be positive.
        decision[np.isneginf(decision)] = min(self.held_out_scores_.min(), 0) - 1
        return self.slope_ * decision

    def _instance_scores(self, bags: Bags) -> Floats:
        return self.stack_.instance_scores(bags, np.ones((len(bags), 1)))


def _likeliest_slope(scores: Floats, is_labelled: Mask, prior: float) -> float:
    """Fit ``P(positive) = sigmoid(slope · score)`` with no negative labels.

    If the labelled bags are a random sample of the positives, a bag's odds of being labelled are
    its probability of being positive, times p / (uπ). That is a likelihood for the marks.
    """
    log_ratio = np.log(is_labelled.sum() / max(prior * np.sum(~is_labelled), 0.5))
    signs = np.where(is_labelled, 1.0, -1.0)
    return _best_slope(lambda k: log_expit(signs * (log_expit(k * scores) + log_ratio)).sum())


def _closest_slope(scores: Floats, chances: Floats) -> float:
    """Fit ``sigmoid(slope · score)`` to the bags' `chances` of being positive."""
    return _best_slope(
        lambda k: chances @ log_expit(k * scores) + (1 - chances) @ log_expit(-k * scores)
    )


def _best_slope(merit: Callable[[float], Any]) -> float:
    found = minimize_scalar(lambda log: -merit(np.exp(log)), bounds=np.log(_SLOPE_RANGE))
    return float(np.exp(found.x))


def _as_among_unlabelled(chances: Floats, is_labelled: Mask) -> tuple[Floats, Floats]:
    """Weigh each probe as a positive and as a negative, in the unlabelled bags' proportions."""
    hidden = max(chances[~is_labelled].sum(), 1.0)
    return chances * hidden / max(chances.sum(), 1.0), 1 - chances
