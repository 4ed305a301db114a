"""MIEN-metric: multi-instance learning with an emerging novel class."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from bagwise import parameters as rules
from bagwise._arrays.labels import NOVEL
from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.classify.key_instances import KEY_DETECTOR, find_key_instances
from bagwise.embedding.reduction import Reduction
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.novelty.kept_bags import KeptBags, balanced_sample
from bagwise.novelty.known_data import KeepsInstances, KnownData
from bagwise.novelty.mien_objective import RankingLoss
from bagwise.novelty.mien_threshold import calibrate, novelty_of, plan_held_out
from bagwise.novelty.mien_training import LearnedMetric, TrainingPairs, learn_metric
from bagwise.novelty.promise import MovableThreshold
from bagwise.novelty.super_bag import is_huge, metric_map, shortlist, sort_instances
from bagwise.novelty.super_bag_builder import draw_bases, gather_super_bags
from bagwise.parameters import parameterised

_SMALLEST_MARGIN = 1e-3  # a collapsed metric leaves distances that differ only by rounding
_HIGHEST_AUTOMATIC_RATE = 0.1


@stored(
    "MIENMetric",
    "scaler_ is_key_ bag_ends_ super_bags_ bases_ basis_weights_ instance_weights_",
    "objective_history_ kept_bags_ calibration_ distance_limit_ size_allowance_",
)
@parameterised
class MIENMetric(MovableThreshold, KeepsInstances):
    """Classify bags, or call them novel, by a learned distance to each class (Wei et al.).

    It first guesses which instances of each training bag account for its label: the key instances.
    A class's keys are gathered into its super-bag, and all other instances into one meta super-bag.
    The instances of a super-bag are called its members. It then learns a distance under which each
    training bag is nearest to its own class's super-bag, and next nearest to the meta super-bag. A
    new bag that is nearest to the meta super-bag holds none of the known keys, and is novel.

    The distance to super-bag k is ``Σ_v w_v Σ_t α_kt (b_t · (s_v - x̂_v))²``, where x̂_v is the
    bag's instance nearest to the member s_v. The directions b_t, called bases, are fixed before
    training, which learns the weights α and w (the paper's equation 2).

    Parameters
    ----------
    loss_weight : float, default=10.0
        The paper's λ: how much it costs when a training bag ranks the super-bags wrongly. Raise it
        if the fit warns that the learned distance has collapsed.
    penalty : float, default=0.01
        The paper's γ. Larger values use fewer directions, and weigh the members more alike.
    key_detector : {"mmdl", "mi-svm", "em-dd"}, estimator or function, default="mmdl"
        What ranks the instances of a training bag, to find its keys. The names stand for the
        paper's max-margin dictionary learning, `MISVM` and `EMDD`. An estimator needs ``fit`` and
        ``instance_scores(bags, label)``. If you know the keys, give a function of ``(bags, y)``
        that returns one array per bag: scores, or booleans that are True for the keys.
    keys : int or float, default=0.5
        How many of a bag's top-ranked instances are keys, as a count or a share: 1 is one, and 1.0
        is all. More give steadier distances, but let background into the classes' super-bags. Give
        the count if you know it.
    n_bases : int, default=200
        The number of directions along which the distance is measured (the paper's T). More allow a
        more flexible distance, and take more time and memory.
    scaling : {"auto", "centred", "floored", "zscore"} or None, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1. None keeps their scales, as the paper does.
    min_meta_size : int, default=10
        If fewer instances than this are left over as non-keys, the meta super-bag takes all
        instances instead. That matters only for tiny bags, or with `keys` near 1.0.
    average_members : bool, default=True
        Divide each distance by the size of its super-bag, so that large and small classes are
        comparable from the start. False follows the paper.
    normalize_bases : bool, default=True
        Rescale the bases so that distances start near 1, and divide the penalty on α by `n_bases`.
        `loss_weight` and `penalty` then suit features in any unit. False follows the paper.
    leave_own_out : bool, default=True
        In training, skip the members that came from the bag itself or its group. They would make it
        look nearer to its class than any new bag can be. False follows the paper.
    evenness : float, default=3.0
        The weight of ``Σ_k ‖α_k - mean(α_k)‖² / T``. Larger values weigh the directions more alike,
        which guards against overfitting. 0 follows the paper.
    distance_quantile : float or None, default=0.99
        A bag is also novel if it is farther from its nearest class than this share of the training
        bags are. That catches bags that are far from everything. Lower values call more bags novel,
        and None turns the check off, as in the paper.
    reject_margin : float, default=0.0
        How much nearer to the meta super-bag than to any class a bag must be to count as novel,
        where training aims at gaps of 1. Raise it to call fewer bags novel. It is not used if
        `false_novel_rate` is a number.
    prototypes : "auto" or bool, default="auto"
        Whether to replace a super-bag's members by k-means centres, which saves time and memory but
        loses detail. "auto" replaces the largest super-bags until at most 8,000 members remain.
    n_prototypes : int, default=200
        How many centres stand for each super-bag that is replaced. More keep more detail.
    max_bags : int or None, default=5000
        With more training bags than this, the distance is learned on a sample, which drops bags of
        the largest classes only. Lower it to save time and memory; None uses all bags.
    n_rounds : int, default=2
        How many times α and then w are solved for. More fit the training bags more closely.
    max_steps : int, default=200
        The most gradient steps in each of those solves. Fewer are quicker, but less exact.
    novel_label : optional
        What `predict` returns for a bag of no known class. The default is "novel" for text labels
        and -1 for numbers. Set it if one of your classes is called "novel".
    random_state : int or None, default=0
        Seeds the search for keys, the bases and all sampling.
    false_novel_rate : "auto", float or None, default="auto"
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms. It is measured on held-out training
        bags. None uses `reject_margin` alone, as the paper does, which sets no limit on that share.
        "auto" starts from `reject_margin`, and raises the threshold if it would call over 10% of
        known bags novel.

    Attributes
    ----------
    super_bags_ : list of SuperBag
        The meta super-bag, then one for each of ``classes_``. The weights follow this order.
    bases_ : ndarray of shape (n_features, n_bases)
        The directions b_t, as columns.
    basis_weights_ : ndarray of shape (n_classes + 1, n_bases)
        α, how much each direction matters to each super-bag.
    instance_weights_ : list of ndarray of shape (n_members,)
        w, how much each member of a super-bag matters.
    objective_history_ : ndarray
        The objective at the start and after every step. It never rises.
    distance_limit_ : float
        The distance from the nearest class beyond which a bag is novel; see `distance_quantile`.
    threshold_, expected_false_novel_rate_ : float
        The `novelty_score` above which a bag is novel, and the share of bags from known classes
        that are expected to exceed it.

    See Also
    --------
    OpenSetClassifier : The default for novel classes.

    References
    ----------
    Wei, Ye, Mu, Wu, Shen and Zhou. Multi-instance learning with emerging novel class. IEEE
    Transactions on Knowledge and Data Engineering.

    Examples
    --------
    >>> from bagwise import MIENMetric, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = MIENMetric().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 7), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    loss_weight: float = 10.0
    penalty: float = 0.01
    key_detector: Any = "mmdl"
    keys: float = 0.5
    n_bases: int = 200
    scaling: str | None = "auto"
    min_meta_size: int = 10
    average_members: bool = True
    normalize_bases: bool = True
    leave_own_out: bool = True
    evenness: float = 3.0
    distance_quantile: float | None = 0.99
    reject_margin: float = 0.0
    prototypes: bool | str = "auto"
    n_prototypes: int = 200
    max_bags: int | None = 5000
    n_rounds: int = 2
    max_steps: int = 200
    novel_label: Any = None
    random_state: int | None = 0
    false_novel_rate: float | str | None = "auto"

    _constraints = {
        "loss_weight": rules.POSITIVE,
        "penalty": rules.NON_NEGATIVE,
        "key_detector": KEY_DETECTOR,
        "keys": rules.COUNT | rules.SHARE_OR_ALL,
        "n_bases": rules.COUNT,
        "scaling": SCALING_RULE | rules.NONE,
        "min_meta_size": rules.COUNT,
        "average_members": rules.BOOLEAN,
        "normalize_bases": rules.BOOLEAN,
        "leave_own_out": rules.BOOLEAN,
        "evenness": rules.NON_NEGATIVE,
        "distance_quantile": rules.SHARE_OR_ALL | rules.NONE,
        "reject_margin": rules.NON_NEGATIVE,
        "prototypes": rules.one_of("auto") | rules.BOOLEAN,
        "n_prototypes": rules.COUNT,
        "max_bags": rules.COUNT | rules.NONE,
        "n_rounds": rules.COUNT,
        "max_steps": rules.COUNT,
        "false_novel_rate": rules.one_of("auto") | rules.SHARE | rules.NONE,
    }
    tuning_grid = [
        {"reject_margin": [0.0, 1.0]},
        # For bags whose instances all bear on the label, in features of unlike units.
        {
            "reject_margin": [0.0, 1.0],
            "keys": [1.0],
            "scaling": ["floored"],
            "loss_weight": [100.0],
        },
    ]

    @property
    def threshold_(self) -> float:  # type: ignore[override]
        """The novelty score above which a bag is novel, for the present `false_novel_rate`."""
        check_is_fitted(self, "bases_")
        rules.check_parameters(self, self._constraints)
        rate, calibration = self.false_novel_rate, self.calibration_
        if rate is None or (rate == "auto" and calibration is None):
            return float(self.reject_margin)
        if rate == "auto":
            return float(max(self.reject_margin, calibration.threshold(_HIGHEST_AUTOMATIC_RATE)))
        if calibration is None:
            raise ValueError(
                "This model held no bags out in training, so it cannot set its threshold by a "
                "`false_novel_rate`. Fit it again with that rate, and with at least two bags or "
                "groups of some class."
            )
        if not calibration.can_promise(float(rate)):
            raise ValueError(
                "This model held out too few bags to keep a `false_novel_rate` below "
                f"{np.ceil(1e4 * calibration.lowest_rate) / 1e4:g}. Raise it, or add bags."
            )
        return float(calibration.threshold(float(rate)))

    @property
    def key_instances_(self) -> list[NDArray[np.intp]]:
        """The positions of the key instances in each labelled training bag."""
        return [np.flatnonzero(is_key) for is_key in np.split(self.is_key_, self.bag_ends_[:-1])]

    def partial_fit(self, bags: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Add bags, of known or new classes, by fitting again with the bags that the model kept.

        If it fails, the model stays as it was.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The further training bags. One that the model already holds takes its new label.
        y : array of shape (n_bags,)
            The class of each.
        groups : array of shape (n_bags,), optional
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.

        Returns
        -------
        self
        """
        if not hasattr(self, "kept_bags_"):
            return self.fit(bags, y, groups)
        if self.kept_bags_ is None:
            raise ValueError(
                "This model's training bags were too large to keep, so it cannot be updated. "
                "Fit it again on all the bags, or use `OpenSetClassifier`."
            )
        added, given = self._further_bags(bags, y, groups)
        if self.novel_label_ in given.tolist():
            raise ValueError(
                f"Some bags are labelled {self.novel_label_!r}, which is the model's answer for "
                "novel bags. Give them a class, or leave their label empty."
            )
        joined, labels = self.kept_bags_.join(self.classes_, added, given)
        return self.fit(joined.replace(encoder=self.encoder_, provenance=self.provenance_), labels)

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data.

        Returns
        -------
        str
        """
        text = "The file holds training instances, or prototypes of them."
        if self.kept_bags_ is None:
            return text
        n_kept = len(self.kept_bags_.bags)
        return f"{text} For updates, it also holds {n_kept:,} whole bags, with ids and labels."

    def super_bag_distances(self, bags: Any) -> Floats:
        """Return each bag's distances to ``super_bags_``.

        Returns
        -------
        ndarray of shape (n_bags, n_classes + 1)
            Column 0 is the meta super-bag, and the others follow ``classes_``.
        """
        return self._in_blocks(self._distances, bags)

    def _fit(self, bags: Bags, codes: Codes) -> None:
        rng = np.random.default_rng(self.random_state)
        scaler = Scaler.fit(bags, self.scaling or "auto")
        self.scaler_ = scaler if self.scaling else Scaler(scaler.centre, np.ones(bags.n_features))
        self.is_key_ = find_key_instances(
            bags, self.classes_, codes, self.key_detector, self.keys, scaler, rng
        )
        self.bag_ends_ = bags.offsets[1:]
        super_bag_of = np.where(self.is_key_, codes[bags.bag_index] + 1, 0)
        if not (used := balanced_sample(codes, self.max_bags or len(bags), rng)).all():
            bags, codes, super_bag_of = bags[used], codes[used], super_bag_of[used[bags.bag_index]]

        gathered = gather_super_bags(
            bags,
            super_bag_of,
            self.scaler_,
            self.min_meta_size,
            self.prototypes,
            self.n_prototypes,
            rng,
        )
        self.super_bags_ = [each.super_bag(self.average_members) for each in gathered]
        own_parts = [each.own_part for each in gathered]
        pairs = TrainingPairs(bags, self.scaler_, self.super_bags_, own_parts, self.n_bases)
        counts = np.concatenate([each.counts for each in gathered])

        def learn(held_out: Mask) -> LearnedMetric:
            return learn_metric(
                pairs.skipping_own(held_out | self.leave_own_out),
                RankingLoss(codes + 1, len(gathered), self.loss_weight, held_out),
                draw_bases(bags, super_bag_of, held_out, self.scaler_, self.n_bases, rng),
                counts,
                penalty=self.penalty,
                evenness=self.evenness,
                normalize_bases=self.normalize_bases,
                n_rounds=self.n_rounds,
                max_steps=self.max_steps,
            )

        learned = self._learn_and_calibrate(learn, pairs, codes)
        self.bases_, self.basis_weights_ = learned.bases, learned.basis_weights
        self.instance_weights_, self.objective_history_ = learned.member_weights, learned.history
        self.kept_bags_ = KeptBags.within_budget(bags, codes, rng)
        self._check_collapse(learned.distances.T, codes)
        self._check_false_novel_rate()

    def _learn_and_calibrate(
        self, learn: Callable[[Mask], LearnedMetric], pairs: TrainingPairs, codes: Codes
    ) -> LearnedMetric:
        """Return the model's metric, and keep the novelty of bags that a loss did not see."""
        runs: list[Mask] = []
        learns_from_all, families = True, families_of(pairs.bags)
        rng = np.random.default_rng(self.random_state)
        if (asked := self.false_novel_rate) is not None:
            rate = _HIGHEST_AUTOMATIC_RATE if asked == "auto" else float(asked)
            runs, learns_from_all = plan_held_out(codes, families, rate, rng)
        # The model's own run goes first, so that it draws the same bases under either rule.
        unseen = np.zeros(len(codes), bool) if learns_from_all else runs[0]
        learned = learn(unseen)
        self.distance_limit_ = self._distance_limit(learned.distances.T[~unseen])
        metrics = [learn(held_out) if learns_from_all else learned for held_out in runs]
        limits = [
            self._distance_limit(metric.distances.T[~held_out])
            for metric, held_out in zip(metrics, runs, strict=True)
        ]
        self.calibration_, self.size_allowance_ = calibrate(
            pairs, families, runs, metrics, limits, rng
        )
        return learned

    def _distance_limit(self, distances: Floats) -> float:
        if self.distance_quantile is None:
            return np.inf
        return float(np.quantile(distances[:, 1:].min(axis=1), self.distance_quantile))

    def _check_collapse(self, distances: Floats, codes: Codes) -> None:
        own = distances[np.arange(len(codes)), codes + 1]
        is_right = np.sum(distances < own[:, None] + _SMALLEST_MARGIN, axis=1) == 1
        if is_right.mean() < 0.5 / len(self.classes_):
            warn(
                f"The learned distance has collapsed: only {is_right.mean():.0%} of the training "
                "bags are nearest to their own class. Raise `loss_weight` (now "
                f"{self.loss_weight:g}), or check that the classes differ."
            )

    def _known_data(self) -> KnownData:
        members = np.concatenate([each.members for each in self.super_bags_])
        instances, kept = members * self.scaler_.scale + self.scaler_.centre, self.kept_bags_
        if kept is None:
            return KnownData(
                Reduction(), instances, np.arange(0), Sample.of(Bags([instances])).__getitem__
            )
        return KnownData(Reduction(), instances, kept.codes, Sample.of(kept.bags).__getitem__)

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        distances = self._distances(bags)
        novelty = novelty_of(distances, self.distance_limit_)
        if self.false_novel_rate is not None:
            novelty = novelty - np.log(self.size_allowance_.at(bags.sizes))
        return distances[:, :1] - distances[:, 1:], novelty

    def _distances(self, bags: Bags) -> Floats:
        if is_huge(bags):
            bags, _ = shortlist(bags[0], self.scaler_, self.super_bags_)
        scaled, _ = sort_instances(self.scaler_.transform(bags))
        columns = [
            each.distances(scaled, *self._parts(k)) for k, each in enumerate(self.super_bags_)
        ]
        return np.column_stack(columns)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        """Split the margin ``d_0 - d_c`` among the instances.

        For "novel", c is the nearest class and the signs flip.
        """
        is_novel = codes == NOVEL
        if is_novel.any():
            codes = np.where(is_novel, self._class_scores(bags).argmax(axis=1), codes)
        scaled, rows = sort_instances(self.scaler_.transform(bags))
        scores = self.super_bags_[0].portions(scaled, *self._parts(0))
        for k in np.unique(codes) + 1:
            chosen = codes + 1 == k
            portions = self.super_bags_[k].portions(scaled[chosen], *self._parts(k))
            scores[chosen[bags.bag_index]] -= portions
        # Copies of an instance share equally in the score of the first of them.
        firsts = np.sort(rows)
        shared = np.bincount(firsts, scores)[rows] / np.bincount(firsts)[rows]
        return np.asarray(np.where(is_novel, -1, 1)[bags.bag_index] * shared)

    def _parts(self, k: int) -> tuple[Floats, Floats]:
        """Return what was learned for super-bag k: its metric's map and its members' weights."""
        return metric_map(self.bases_, self.basis_weights_[k]), self.instance_weights_[k]
