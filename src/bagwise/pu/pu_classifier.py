"""The default method for positive and unlabelled bags."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit
from sklearn.metrics import roc_auc_score

from bagwise._arrays.covariates import require_values
from bagwise._arrays.labels import as_labels, encode_pu_labels
from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import thin_strata
from bagwise.bags import Bags
from bagwise.core.head import Head, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Fit, Learner
from bagwise.core.members.bilevel import BILEVEL
from bagwise.core.members.chamfer_ridge import chamfer_ridge
from bagwise.core.members.key_search import KEY_SEARCH, STANDARDISED_KEY_SEARCH
from bagwise.core.members.landmark_ridge import landmark_ridge
from bagwise.core.members.pooled_ridge import BAG_MEANS, POOLED_RANKS_WITH_INTERCEPT
from bagwise.core.members.rank_contrast import RANK_CONTRAST
from bagwise.core.members.sides import Sides
from bagwise.core.mixing import Mixture
from bagwise.core.training import Training
from bagwise.embedding.plan import Plan
from bagwise.parameters import NONE, POSITIVE, SHARE, parameterised, whole_number
from bagwise.pu import mixture, sizes
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import HeldOutPUEstimator, checked_sigmoid, is_promising, rank_test, spread
from bagwise.pu.negatives import as_negatives

_UNLABELLED, _POSITIVE, _REJECTED = range(3)
# All unlabelled bags together weigh this share of the known positives, since any may be positive.
_UNLABELLED_WEIGHT = 0.1
_FAR = 2.0
_N_ANCHORS, _PROBED_BAGS = 256, 200
_SLOPE_RANGE = (0.1, 10.0)  # a clean gap would drive the slope to infinity
_SHRINKAGE_IF_CHANCE = 1 / 3
_MOST_SHRINKAGE = 0.45  # a bag that is called positive must still be likelier so than not


@stored(
    "PUClassifier",
    "threshold_ slope_ doubt_=probability_shrinkage_ instance_say_",
    "size_trend_ size_slopes_ size_odds_ piece_size_ largest_whole_",
)
@parameterised
class PUClassifier(Head, HeldOutPUEstimator):
    """Find the positives among unlabelled bags, given a few bags that are known to be positive.

    A bag is a set of feature vectors, called instances, with one label for the whole set. PU stands
    for positive and unlabelled: no bag need be known to be negative. To rank the unlabelled
    training bags themselves, sort them by ``held_out_scores_``.

    An ensemble of eight models compares a bag with the known positives as a whole, or looks for the
    key instances that they have in common. Cross-validation decides how much each model counts, how
    many unlabelled bags may be positive, and the threshold. Time and memory are linear in the data,
    and bags in files are read a few at a time.

    Parameters
    ----------
    prior : float, optional
        The share of positives among the unlabelled bags. It is estimated if omitted, but only
        roughly, so give it if you know it. A higher prior calls more bags positive. It moves the
        threshold and the probabilities, but not the ranking of bags of similar size.
    penalty : float, default=0.2
        How strongly the ridge regressions inside the model are regularised. Larger values give
        smoother scores. Raise it if the known positives are few, or some may be wrong.
    n_landmarks : int, default=2048
        The most training instances that the model keeps to compare bags with. More describe varied
        data better, but are slower and make the model larger.
    random_state : int, default=0
        Seeds the inner folds and all sampling. An integer gives the same result on every run.
    device : str or None, default=None
        A torch device, such as "cuda", for the large matrix products. It needs the ``torch`` extra,
        and is meant for large data. None uses NumPy on the CPU.

    Attributes
    ----------
    shares_ : ndarray of shape (n_members,)
        The weight of each model in the ensemble, in the order of ``stack_.members``.
    instance_say_ : float
        From 0 to 1, how far the answer rests on single instances and not on the bag as a whole.
    threshold_ : float
        What is subtracted from the ensemble's score, so that `decision_function` is above 0 for a
        positive bag.
    prior_, prior_interval_, held_out_scores_, separable_
        The share of positives and its plausible range, the training bags' held-out scores, and
        whether those beat chance. See `~bagwise.pu.held_out.HeldOutPUEstimator`.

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

    landmarks = "auto"
    learners = (
        BILEVEL,
        BAG_MEANS,
        POOLED_RANKS_WITH_INTERCEPT,
        RANK_CONTRAST,
        KEY_SEARCH,
        STANDARDISED_KEY_SEARCH,
    )
    _similarity = chamfer_ridge(0).name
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
            The training bags. Each has a row for each of its instances, and a column for each
            feature. Bags may differ in their number of rows.
        y : array of shape (n_bags,)
            1 or True for the known positives; 0, -1 or False for the rest.
        groups : array of shape (n_bags,), optional
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.
        negatives : array of bool of shape (n_bags,), optional
            True for the bags that were checked and found to be negative. Give it, even if it is all
            False, when the positives were found by reading down a ranking: the estimates then no
            longer assume that they are a random sample of all positives. `prior_` becomes the share
            of positives among the bags that have not been checked.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            require_values(checked.covariates, checked.ids)
            self.classes_, is_labelled = encode_pu_labels(as_labels(y, len(checked)))
            self.positive_label_ = "positive"
            self._learn(checked, _targets(is_labelled, as_negatives(negatives, is_labelled)))
        return self

    def describe_evidence(self) -> str:
        """Say whether there is a signal, and whether a few instances or the whole bag carry it.

        Returns
        -------
        str
        """
        return "" if self.instance_say_ is None else super().describe_evidence()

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
            Values on the scale of `decision_function`.

        Returns
        -------
        ndarray of shape (n_bags, 2)
            The probabilities of negative and of positive.
        """
        positive = expit(self.slope_ * scores)
        positive -= self.probability_shrinkage_ * np.maximum(2 * positive - 1, 0)
        return np.column_stack([1 - positive, positive])

    def _learners(self) -> tuple[Learner, ...]:
        references = chamfer_ridge(self.n_landmarks), landmark_ridge(self.n_landmarks, _FAR)
        return *references, *self.learners

    def _reserve(
        self, bags: Bags, targets: Targets, n_landmarks: int, rng: np.random.Generator
    ) -> Mask:
        return np.zeros(len(bags), bool)  # every fold drops the landmarks of its own bags

    def _probed(self, targets: Targets, reserved: Mask, rng: np.random.Generator) -> Positions:
        return thin_strata(targets.strata, targets.weights, _PROBED_BAGS, rng)[0]

    def _plan(
        self,
        n_landmarks: int,
        families: Codes,
        targets: Targets,
        reserved: Mask,
        rng: np.random.Generator,
    ) -> Plan:
        plan = Plan.draw(0, families, targets.strata, reserved, _N_ANCHORS, rng)
        return replace(plan, retained=np.arange(len(families)))

    def _mix(self, training: Training, fits: Mapping[Learner, Fit]) -> Mixture:
        importances = mixture.member_importances(training, fits)
        is_single = [not each.uses_pooled and each.name != self._similarity for each in fits]
        self.instance_say_ = float(importances[is_single].sum())
        return mixture.mix_by_importance(training, fits, importances)

    def _explained(self, scores: Floats, targets: Floats) -> float:
        return float(roc_auc_score(targets[:, 0], scores[:, 0]))

    def _describe_covariates(self) -> str:
        assert self.stack_.covariates
        without, with_them = self.stack_.covariates.explained
        return (
            f"Held out, the instances tell the known positives apart with an AUC of "
            f"{without:.2f}, and with the covariates {with_them:.2f}."
        )

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        is_labelled = training.strata == _POSITIVE
        scale = spread(held_out.bags[~is_labelled])
        self.stack_, held_out = self.stack_.scaled(1 / scale), held_out.map(lambda a: a / scale)
        negatives = training.strata == _REJECTED if targets.details.any() else None
        small, self.piece_size_ = np.quantile(training.sizes, [0.1, 0.9], method="nearest").tolist()
        self.largest_whole_ = self.piece_size_ + max(self.piece_size_ // 4, 8)
        scores, of_probes = held_out.bags[:, 0].astype(float), held_out.probes[:, 0]
        self.size_trend_ = sizes.size_trend(training.sizes, scores, is_labelled, small)
        scores -= self.size_trend_.log_at(training.sizes)

        folds = Folds(is_labelled, training.plan.families, Sides.of(training).folds)
        found = self._assess(scores, folds, negatives)
        self.found_signal_ = found.separable or (
            folds.complete and is_promising(*rank_test(scores, is_labelled, folds.families))
        )
        self.threshold_ = found.threshold
        # Laplace's rule: after n known positives, the next bag like them may still be negative.
        shrinkage = 1 / (len(np.unique(folds.families[is_labelled])) + 2)
        if posterior := found.posterior:
            self.slope_ = _closest_slope(found.scores[~is_labelled], posterior.chances)
            chance_of_nothing = max(
                posterior.chance_of_none, 0 if found.separable else _SHRINKAGE_IF_CHANCE
            )
            shrinkage = max(shrinkage, min(chance_of_nothing, _MOST_SHRINKAGE))
        elif negatives is None:
            self.slope_ = _likeliest_slope(found.scores, is_labelled, self.prior_)
        else:
            self.slope_ = checked_sigmoid(found.scores, is_labelled, negatives)[0]
        self.probability_shrinkage_ = shrinkage

        parents, probe_sizes = training.parents, training.probes.sizes
        chances = np.where(is_labelled, 1.0, expit(self.slope_ * found.scores))[parents]
        log_odds = self.slope_ * (
            of_probes - self.size_trend_.log_at(probe_sizes) - self.threshold_
        )
        self.size_slopes_, self.size_odds_ = sizes.small_bag_curves(
            log_odds, probe_sizes, small, *_as_among_unlabelled(chances, is_labelled[parents])
        )

    def _weight_of_single_instances(self) -> float:
        return self.instance_say_

    def _decision(self, bags: Bags) -> Floats:
        return self._answer_block(bags, "decision")

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        log_odds = self._log_odds(scores, block) * self.size_slopes_.at(block.sizes)
        log_odds += self.size_odds_.log_at(block.sizes)
        for at in np.flatnonzero(block.sizes > self.largest_whole_):
            pieces = sizes.pieces_of(block[at], self.piece_size_)
            own = {name: values[[at] * len(pieces)] for name, values in block.covariates.items()}
            pieces = pieces.replace(covariates=own)
            log_odds[at] = sizes.join_pieces(self._log_odds(self.stack_.scores(pieces), pieces))
        decision = log_odds / self.slope_
        return {"decision": decision, "probabilities": self.probabilities(decision)}

    def _log_odds(self, scores: Floats, block: Bags) -> Floats:
        decision = scores[:, 0] - self.size_trend_.log_at(block.sizes) - self.threshold_
        # Far from all the data the ridges give their intercepts, which may well be positive.
        decision[np.isneginf(decision)] = min(self.held_out_scores_.min(), 0) - 1
        return self.slope_ * decision

    def _instance_scores(self, bags: Bags) -> Floats:
        return self.stack_.instance_scores(bags, np.ones((len(bags), 1)))


def _targets(is_labelled: Mask, negatives: Mask | None) -> Targets:
    """Weigh a known positive 1, and a rejected bag as much until those outweigh the positives."""
    is_rejected = np.zeros_like(is_labelled) if negatives is None else negatives
    strata = np.select([is_labelled, is_rejected], [_POSITIVE, _REJECTED], _UNLABELLED)
    n_unlabelled, n_labelled, n_rejected = np.bincount(strata, minlength=3)
    # Rejected bags resemble the positives, and alone would not show what the others are like.
    unlabelled_share = 1 if n_rejected else _UNLABELLED_WEIGHT
    by_stratum = (
        unlabelled_share * n_labelled / n_unlabelled,
        1,
        min(1, n_labelled / max(n_rejected, 1)),
    )
    in_rounds = np.full(len(strata), negatives is not None)
    return Targets(
        is_labelled[:, None].astype(float), strata, np.take(by_stratum, strata), in_rounds
    )


def _likeliest_slope(scores: Floats, is_labelled: Mask, prior: float) -> float:
    """Fit ``P(positive) = sigmoid(slope · score)`` with no negative labels.

    If the labelled bags are a random sample of the positives, a bag's odds of being labelled are
    its probability of being positive, times p / (uπ). That gives a likelihood for `is_labelled`.
    """
    log_ratio = np.log(is_labelled.sum() / max(prior * np.sum(~is_labelled), 0.5))
    signs = np.where(is_labelled, 1.0, -1.0)
    return _best_slope(lambda k: log_expit(signs * (log_expit(k * scores) + log_ratio)).sum())


def _closest_slope(scores: Floats, chances: Floats) -> float:
    """Fit ``sigmoid(slope · score)`` to the bags' `chances` of being positive."""
    return _best_slope(
        lambda k: chances @ log_expit(k * scores) + (1 - chances) @ log_expit(-k * scores)
    )


def _best_slope(log_likelihood: Callable[[float], Any]) -> float:
    found = minimize_scalar(lambda log: -log_likelihood(np.exp(log)), bounds=np.log(_SLOPE_RANGE))
    return float(np.exp(found.x))


def _as_among_unlabelled(chances: Floats, is_labelled: Mask) -> tuple[Floats, Floats]:
    """Weigh each probe as a positive and as a negative, in the unlabelled bags' proportions."""
    hidden = max(chances[~is_labelled].sum(), 1.0)
    return chances * hidden / max(chances.sum(), 1.0), 1 - chances
