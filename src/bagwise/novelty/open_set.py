"""The default classifier for when new classes may appear."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.labels import NOVEL, join_labels
from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise._splitting.identity import Identities
from bagwise.bags import Bags
from bagwise.core.bag_kernels import BagKernels
from bagwise.core.bag_size import SizeCurve
from bagwise.core.class_head import ClassHead, count_families, lead_contrasts
from bagwise.core.conformal import Conformal
from bagwise.core.cost import affordable_sample
from bagwise.core.nearest_known import NearestKnown
from bagwise.core.stack import Stack
from bagwise.core.temperature import calibrated_errors
from bagwise.core.training import Training
from bagwise.novelty.automatic_rate import HIGHEST_AUTOMATIC_RATE, choose_rate
from bagwise.novelty.promise import MovableThreshold
from bagwise.novelty.retained import Retained
from bagwise.novelty.revision import revised
from bagwise.parameters import BOOLEAN, SHARE, check_parameters, one_of, parameterised

# Far from all training bags every class score is 0 and novelty is 1, so the threshold stays below.
_HIGHEST_THRESHOLD = 0.999
_LOWEST_TYPICAL_SCORE = 0.05
_HIGHEST_GAIN = 20
_SENSITIVITY_ROUNDS = 6


@stored(
    "OpenSetClassifier",
    "retained_ class_scales_ size_gains_",
    "calibration_ automatic_rate_ n_bags_seen_",
)
@parameterised
class OpenSetClassifier(ClassHead, MovableThreshold):
    """Classify bags, and call a bag novel when no known class claims it.

    Ridge regressions on eight bag kernels and learned scores of single instances are mixed by
    their held-out scores. Novelty is one minus the top class score, and its threshold is a
    conformal quantile of the held-out novelty of the training bags. With a single class, novelty
    comes from the instances' distances to the training instances.

    Parameters
    ----------
    false_novel_rate : "auto" or float, default="auto"
        The share of bags from known classes that may be called novel. "auto" picks the rate, up
        to 0.1, that does best when each known class in turn plays the novel one. Changing it on a
        fitted model takes effect at once.
    penalty : float, default=0.1
        The ridge penalty.
    landmarks : "auto", bool or int, default="auto"
        Whether to take the linear-time path, or its number of landmarks (True is 1,024). "auto"
        takes it above 25,000 instances or 2,500 bags.
    class_weight : "auto", "balanced", None or dict, default="auto"
        How much a miss of each class costs in `predict`. "balanced" makes all classes count alike,
        and "auto" lets none count for less than a third of the largest. Probabilities do not move.
    sensitivity : dict of class to float, optional
        The share of a class's bags that must be found, set on held-out scores.
    novel_label : optional
        The prediction for a novel bag; by default "novel" for text labels and -1 for numbers.
    keep_bags : bool, default=False
        Keep every training instance on the linear-time path too, so that an update equals a fit
        from scratch.
    random_state : int or None, default=0
    device : str or None, default=None
        A torch device, such as "cuda", for the heavy products.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    novel_label_
    threshold_ : float
    expected_false_novel_rate_ : float
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags that get their class when held out, and are not
        called novel.
    held_out_novelty_ : ndarray
        What `threshold_` is a quantile of, in rising order.
    n_bags_seen_ : int
    ridge_ : BagKernels

    See Also
    --------
    BagClassifier : Never answers "novel".
    assess_novelty : Tests whether a batch holds something new.
    discover_classes : Groups the novel bags.

    Examples
    --------
    >>> from bagwise import OpenSetClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = OpenSetClassifier().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 7), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    false_novel_rate: float | str = "auto"
    penalty: float = 0.1
    landmarks: str | bool | int = "auto"
    class_weight: Any = "auto"
    sensitivity: Mapping[Any, float] | None = None
    novel_label: Any = None
    keep_bags: bool = False
    random_state: int | None = 0

    _fewest_classes = 1
    learners = (BagKernels.fit,)
    _constraints = ClassHead._constraints | {
        "false_novel_rate": one_of("auto") | SHARE,
        "keep_bags": BOOLEAN,
    }

    @property
    def threshold_(self) -> float:  # type: ignore[override]
        """The novelty score above which a bag is novel, for the present `false_novel_rate`."""
        check_is_fitted(self, "stack_")
        check_parameters(self, self._constraints)
        if self.false_novel_rate == "auto":
            return self.calibration_.threshold(self.automatic_rate_)
        rate = float(self.false_novel_rate)
        if not self.calibration_.can_promise(rate):
            raise ValueError(
                f"{self.calibration_.describe_shortage(rate)} Add bags, or raise "
                f"`false_novel_rate` to {np.ceil(1e4 * self.calibration_.lowest_rate) / 1e4:g}."
            )
        return self.calibration_.threshold(rate)

    @property
    def ridge_(self) -> BagKernels:
        """The member that compares bags by the eight kernels."""
        return self.stack_.members[0]

    def partial_fit(
        self,
        bags: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from further bags, of known or new classes, and recalibrate.

        The earlier training bags are not needed. A bag that the model already holds, with the same
        instances, takes its new label. A failure changes nothing.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
        y : array of shape (n_bags,)
        groups : array of shape (n_bags,), optional
            Bags of one group stay together in every inner split. The default is ``bags.groups``.
        sample_weight : array of shape (n_bags,), optional

        Returns
        -------
        self
        """
        if not hasattr(self, "stack_"):
            return self.fit(bags, y, groups, sample_weight)
        with self._all_or_nothing():
            check_parameters(self, self._constraints)
            checked = self._check_bags(bags)
            checked = checked if groups is None else checked.replace(groups=groups)
            added, given, weights = self._weighed(checked, y, sample_weight)
            old = self.retained_
            staying, identities = old.identities.updated(added, self.n_bags_seen_)
            labels = join_labels(self.classes_[old.codes[staying]], given)
            self.n_bags_seen_ += len(added)
            self._relearn(staying, added.replace(groups=None), identities, labels, weights)
        return self

    def taught(self) -> Columns:
        """Return the ``bag`` ids and ``label`` of the training bags that the model holds.

        Returns
        -------
        dict of str to ndarray
        """
        check_is_fitted(self, "stack_")
        return {"bag": self.retained_.identities.ids, "label": self.classes_[self.retained_.codes]}

    def revise(
        self,
        *,
        forget: Iterable[Any] = (),
        rename: Mapping[Any, Any] | None = None,
        drop: Iterable[Any] = (),
    ) -> Self:
        """Take back what the model was taught, and recalibrate. A failure changes nothing.

        Parameters
        ----------
        forget : ids of training bags, default=()
        rename : mapping from classes to new names, optional
            A class that gets another's name merges with it.
        drop : classes, default=()
            Their bags are forgotten.

        Returns
        -------
        self
        """
        check_is_fitted(self, "stack_")
        with self._all_or_nothing():
            old = self.retained_
            labels = self.classes_[old.codes]
            staying, labels = revised(old.identities.ids, labels, forget, rename or {}, drop)
            self._relearn(staying, None, old.identities[staying], labels, np.empty(0), rename)
        return self

    def novelty_pvalue(self, bags: Any) -> Floats:
        """Return for each bag the chance that one of a known class looks at least as novel.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        novelty = self.novelty_score(bags)
        return self.calibration_.pvalues(novelty)

    def describe_evidence(self) -> str:
        """Say whether a few instances or the whole bag carried the answer.

        Returns
        -------
        str
        """
        if len(self.classes_) > 1:
            return super().describe_evidence()
        return (
            "With one class, a bag is novel if its instances lie far from the training instances."
        )

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data.

        Returns
        -------
        str
        """
        return f"{super().describe_retained()} For updates, it also holds the bags' labels."

    def _holds_instances(self) -> bool:
        return self.retained_.bags is not None

    def _learn(self, bags: Bags, codes: Codes, weights: Floats) -> None:
        self.n_bags_seen_ = len(bags)
        bags, codes, weights = affordable_sample(bags, codes, weights, self.random_state)
        self._learn_from(
            bags,
            Retained(
                Identities.of(bags), codes, weights, bags.sizes, bags.covariates, codes < 0, None
            ),
        )

    def _relearn(
        self,
        staying: Positions,
        added: Bags | None,
        identities: Identities,
        labels: Any,
        weights: Floats,
        rename: Mapping[Any, Any] | None = None,
    ) -> None:
        """Fit on the retained bags that are `staying`, followed by any `added` ones."""
        old = self.retained_
        self._rename_settings(rename or {}, labels)
        width = self.folding_.width if self.folding_ else self.n_features_in_
        added = Bags(np.zeros((1, 1, width)))[:0] if added is None else added
        sizes, weights = (
            np.append(old.sizes[staying], added.sizes),
            np.append(old.weights[staying], weights),
        )
        reserved = old.reserved[staying]
        covariates = {
            name: np.append(values[staying], added.covariates.get(name, values[:0]))
            for name, values in old.covariates.items()
        }
        known = Retained(
            identities, self._set_classes(labels), weights, sizes, covariates, reserved, None
        )
        if old.bags is None:
            self._learn_from(
                added, known, earlier=self.stack_.members, staying=staying, reserved=reserved
            )
        else:
            parts = [old.bags[staying], added.replace(covariates=None)]
            self._learn_from(Bags.concatenate(parts) if len(added) else parts[0], known)

    def _learn_from(self, bags: Bags, known: Retained, **update: Any) -> None:
        """Fit on the `known` bags, of which `bags` are all or, in an `update`, the last."""
        codes, families = known.codes, known.identities.families()
        n_families = count_families(codes, families)
        self._check_families(families, n_families)
        targets, weights = np.eye(len(self.classes_))[codes], known.weights / known.weights.mean()
        training = self._training(
            bags, targets, codes, families, weights=weights, rehearses=True, **update
        )
        is_whole = not update and (self.keep_bags or not training.plan.n_landmarks)
        kept = np.arange(len(bags)) if is_whole else training.plan.retained
        training = replace(
            training, keeps_sketch=not is_whole, bags=bags.detached() if is_whole else bags
        )
        ids = known.identities.ids
        if len(self.classes_) > 1:
            held_out = self._fit_stack(training, ids, known.covariates, errors=calibrated_errors)
        else:  # no labels can weigh members, and the kernels serve only to find similar bags
            learners = (*self.learners, NearestKnown.fit)
            self.stack_, held_out = Stack.fit(
                learners, training, ids, lambda *_: np.array([0, 1.0])
            )
        scores, rehearsal = held_out
        self.retained_ = known.take(
            kept, training.plan.reserved, training.bags if is_whole else None
        )

        # The ridge shrinks the scores of small or diffuse classes most, and their bags would bear
        # most of the false alarms. The square root undoes half of that.
        typical = np.bincount(codes, scores[np.arange(len(codes)), codes]) / np.bincount(codes)
        self.class_scales_ = np.sqrt(np.maximum(typical, _LOWEST_TYPICAL_SCORE))
        scores, rehearsal = (
            scores / self.class_scales_,
            rehearsal[: len(codes)] / self.class_scales_,
        )
        sizes = np.append(known.sizes, training.probe_sizes)
        self._calibrate(training, scores, sizes)
        self._set_threshold(training, scores, rehearsal, sizes)
        # Lifting a class moves the threshold, which its bags must also pass.
        for _ in range(_SENSITIVITY_ROUNDS if self.sensitivity else 0):
            lowest = (1 - self.threshold_) / self.size_gains_.at(known.sizes)
            self._meet_sensitivity(scores[: len(codes)], training, lowest)
            self._set_threshold(training, scores, rehearsal, sizes)
        self._check_promise()
        final = self._final_scores(scores[: len(codes)], known.sizes)
        predicted = self._decide_codes(final, 1 - final.max(axis=1))
        self._record_accuracy(predicted == codes, codes)
        self._check_classes_pass((predicted == NOVEL) & (n_families[codes] > 1), codes)

    def _set_threshold(
        self, training: Training, scores: Floats, rehearsal: Floats, sizes: Positions
    ) -> None:
        """Raise small bags' scores until their weakest match the usual bags', and calibrate."""
        codes, rows, tops = (
            training.strata,
            training.plan.calibrating,
            self._lifted(scores).max(axis=1),
        )
        shown = np.append(rows, np.arange(len(codes), len(scores)))
        self.size_gains_ = SizeCurve.of_weakest(tops[shown], sizes[shown], len(rows), _gain)
        held_out, rehearsal = (
            self._final_scores(each[: len(codes)], sizes[: len(codes)])
            for each in (scores, rehearsal)
        )
        novelty, families = 1 - held_out.max(axis=1), training.plan.families
        self.calibration_ = Conformal.fit(
            novelty[rows], families[rows], len(codes), _HIGHEST_THRESHOLD
        )
        self.automatic_rate_ = choose_rate(self.calibration_, held_out, rehearsal, codes)

    def _final_scores(self, scores: Floats, sizes: Positions) -> Floats:
        return self._lifted(scores) * self.size_gains_.at(sizes)[:, None]

    def _check_families(self, families: Codes, n_families: Codes) -> None:
        """Make sure that something is left to learn from when a bag is held out."""
        if not families.any():
            raise ValueError(
                "The training bags are all identical or all of one group, so none can be held out "
                "to set the novelty threshold."
            )
        if lone := self.classes_[n_families == 1].tolist():
            warn(
                f"These classes have only one bag or one group: {lone}. Nothing of them is left "
                "when it is held out, so their held-out accuracy says nothing, and fewer bags are "
                "called novel."
            )

    def _check_promise(self) -> None:
        """Raise if the rate cannot be kept, and warn where far bags alone decide the threshold."""
        expected = self.expected_false_novel_rate_
        rate = HIGHEST_AUTOMATIC_RATE if self.false_novel_rate == "auto" else self.false_novel_rate
        if not self.calibration_.can_promise(float(rate)):
            warn(
                f"{self.calibration_.describe_shortage(float(rate))} Until there are more, only "
                "bags far from all of them are called novel."
            )
        elif expected > float(rate) + 1e-6:
            warn(
                f"Up to {expected:.0%} of known bags may be called novel, because so many training "
                "bags are far from all the others."
            )

    def _check_classes_pass(self, looks_novel: Mask, codes: Codes) -> None:
        """Warn where the false alarms, though few overall, take most of a small class."""
        if lost := self.classes_[np.bincount(codes, looks_novel - 0.5) > 0.5].tolist():
            warn(
                f"Most bags of these classes look novel when held out: {lost}. Add bags of them, "
                "or lower `false_novel_rate`."
            )

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        answers = self._answers(self.stack_.scores(bags), bags)
        return answers["class_scores"], answers["novelty"]

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        scores = scores / self.class_scales_
        final = self._final_scores(scores, block.sizes)
        novelty = 1 - final.max(axis=1)
        return {
            "class_scores": final,
            "novelty": novelty,
            "pvalue": self.calibration_.pvalues(novelty),
            "probabilities": self.softmax_.probabilities(scores, block.sizes),
        }

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        scores, is_novel = np.empty(bags.n_instances), codes == NOVEL
        in_novel = np.repeat(is_novel, bags.sizes)
        if is_novel.any():
            scores[in_novel] = self.ridge_.bank.instance_novelty(bags[is_novel], self.ridge_.shares)
        if len(self.classes_) == 1:
            return self.stack_.instance_scores(bags, np.where(is_novel, -1.0, 1.0)[:, None])
        if not is_novel.all():
            contrasts = lead_contrasts(codes[~is_novel], len(self.classes_)) / self.class_scales_
            scores[~in_novel] = self.stack_.instance_scores(bags[~is_novel], contrasts)
        return scores


def _gain(usual: float, weakest: float) -> float:
    standard = max(usual, 1e-6)
    return standard / max(weakest, standard / _HIGHEST_GAIN)
