"""The default classifier for when new classes may appear."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from bagwise.bags import Bags
from bagwise.base import Codes, Floats, OpenSetEstimator
from bagwise.classify.stacked_ridge import StackedRidge
from bagwise.embedding.bank_fitting import LANDMARKS_RULE, extend_bank, fit_bank
from bagwise.embedding.kernel_bank import KernelBank, TrainingKernels
from bagwise.embedding.roster import Roster
from bagwise.labels import NOVEL
from bagwise.messages import warn
from bagwise.novelty.false_novel import HIGHEST_AUTOMATIC_RATE, NoveltyCalibration, choose_rate
from bagwise.parameters import POSITIVE, SHARE, Rule, check_parameters, one_of
from bagwise.solvers.temperature import fit_temperature

# Far from all training bags every class score is 0 and novelty is 1, so the threshold stays below.
_HIGHEST_THRESHOLD = 0.999
_LOWEST_TYPICAL_SCORE = 0.05


class OpenSetClassifier(OpenSetEstimator):
    """Classify bags, and call a bag novel when no known class claims it.

    Kernel ridge regressions on eight bag kernels are mixed by their held-out scores. Novelty is
    one minus the top class score, and its threshold is a conformal quantile of the held-out
    novelty of the training bags.

    Parameters
    ----------
    false_novel_rate : "auto" or float
        The share of bags from known classes that may be called novel. "auto" picks the rate, up
        to 0.1, that does best when each known class in turn plays the novel one. Changing it on a
        fitted model takes effect at once.
    penalty : float
        The ridge penalty.
    landmarks : "auto", bool or int
        Whether to take the linear-time path, or its number of landmarks (True is 1,024). "auto"
        takes it above 25,000 instances or 2,500 bags.
    novel_label : optional
        The prediction for a novel bag; by default "novel" for text labels and -1 for numbers.
    random_state : int or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    novel_label_
    threshold_ : float
    expected_false_novel_rate_ : float
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags whose top held-out score is for that class.
    held_out_novelty_ : ndarray
        What `threshold_` is a quantile of, in rising order.
    n_bags_seen_ : int
    ridge_ : StackedRidge
    codes_ : ndarray of int
        The class of each training bag that the model retains.
    """

    _constraints: ClassVar[dict[str, Rule]] = {
        "false_novel_rate": one_of("auto") | SHARE,
        "penalty": POSITIVE,
        "landmarks": LANDMARKS_RULE,
    }
    tuning_grid: ClassVar[Any] = {"penalty": [0.03, 0.1, 0.3]}

    def __init__(
        self,
        *,
        false_novel_rate: float | str = "auto",
        penalty: float = 0.1,
        landmarks: str | bool | int = "auto",
        novel_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.false_novel_rate = false_novel_rate
        self.penalty = penalty
        self.landmarks = landmarks
        self.novel_label = novel_label
        self.random_state = random_state

    @property
    def threshold_(self) -> float:  # type: ignore[override]
        """The novelty score above which a bag is novel, for the present `false_novel_rate`."""
        check_is_fitted(self, "calibration_")
        check_parameters(self, self._constraints)
        if self.false_novel_rate == "auto":
            return min(self.calibration_.threshold(self.automatic_rate_), _HIGHEST_THRESHOLD)
        rate = float(self.false_novel_rate)
        if np.isinf(threshold := self.calibration_.threshold(rate)):
            raise ValueError(
                f"{self.calibration_.describe_shortage(rate)} Add bags, or raise false_novel_rate "
                f"(--false-novel-rate) to {np.ceil(1e4 * self.calibration_.lowest_rate) / 1e4:g}."
            )
        return min(threshold, _HIGHEST_THRESHOLD)

    @property
    def expected_false_novel_rate_(self) -> float:
        """The share of bags from known classes that `threshold_` is expected to call novel."""
        threshold = self.threshold_
        return self.calibration_.rate_above(threshold)

    @property
    def held_out_novelty_(self) -> Floats:
        """The novelty of training bags while they were held out, in rising order."""
        return self.calibration_.novelty

    def set_false_novel_rate(self, rate: float | str) -> Self:
        """Move the threshold without refitting. A rate that cannot be kept changes nothing."""
        with self._all_or_nothing():
            self.false_novel_rate = rate
            self._check_promise()
        return self

    def partial_fit(self, bags: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from further bags, of known or new classes, and recalibrate.

        The earlier training bags are not needed. A bag that the model already holds, with the same
        instances and id (if it has one), takes its new label. A failure changes nothing.
        """
        if not hasattr(self, "ridge_"):
            return self.fit(bags, y, groups)
        with self._all_or_nothing():
            check_parameters(self, self._constraints)
            checked = self._check_bags(bags)
            checked = checked if groups is None else checked.replace(groups=groups)
            added, given = self._labelled(checked, y)
            has_ids = not np.array_equal(checked.ids, np.arange(len(checked)).astype(str))
            staying, arriving = self._match(Roster.of(added), has_ids)
            codes = self._set_classes(_join_labels(self.classes_[self.codes_[staying]], given))
            self.n_bags_seen_ += len(checked)
            extended = extend_bank(
                self.ridge_.bank,
                staying,
                added,
                arriving,
                landmarks=self.landmarks,
                strata=codes,
                random_state=self.random_state,
            )
            self._learn(*extended, codes)
        return self

    def novelty_pvalue(self, bags: Any) -> Floats:
        """Return for each bag the chance that one of a known class looks at least as novel."""
        novelty = self.novelty_score(bags)
        return self.calibration_.pvalues(novelty)

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probability of each of ``classes_``, given that the bag is not novel."""
        return np.asarray(softmax(self.class_scores(bags) / self.temperature_, axis=1))

    def similar_bags(self, bags: Any, n: int = 3) -> NDArray[np.str_]:
        """Return the ids of the training bags most like each bag, shape (n_bags, n), best first."""
        checked = self._check_bags(bags)
        return self.ridge_.similar_bags(checked, n)

    def _fit(self, bags: Bags, codes: Codes) -> None:
        bank, training = fit_bank(
            bags,
            landmarks=self.landmarks,
            strata=codes,
            updatable=True,
            random_state=self.random_state,
        )
        self._learn(bank, training, codes)
        self.n_bags_seen_ = len(bags)

    def _match(self, added: Roster, has_ids: bool) -> tuple[Codes, Roster]:
        """Return the retained bags that `added` does not replace, and `added` as it will be kept.

        A bag given again keeps its id, and its group unless it brings one. Ids that are only
        positions carry on from those of the earlier bags.
        """
        held = self.ridge_.bank.roster
        earlier = held.positions_of(added, by_id=has_ids)
        ids = added.ids if has_ids else (added.ids.astype(np.int64) + self.n_bags_seen_).astype(str)
        ids = np.where(earlier >= 0, held.ids[earlier], ids)
        groups = np.where((earlier >= 0) & (added.groups == ""), held.groups[earlier], added.groups)
        return np.setdiff1d(np.arange(len(held)), earlier), Roster(ids, groups, added.digests)

    def _learn(self, bank: KernelBank, training: TrainingKernels, codes: Codes) -> None:
        n_units = np.bincount(np.unique([codes, training.units], axis=1)[0])
        self._check_units(training.units, n_units)
        ridge, (held_out, class_held_out) = StackedRidge.fit(
            bank, training, codes, penalty=self.penalty, further_partitions=(codes,)
        )
        # The ridge shrinks the scores of small or diffuse classes most, and their bags would bear
        # most of the false alarms. The square root undoes half of that.
        sizes = np.bincount(codes)
        typical = np.bincount(codes, held_out[np.arange(len(codes)), codes]) / sizes
        scales = np.sqrt(np.maximum(typical, _LOWEST_TYPICAL_SCORE))
        held_out, class_held_out = held_out / scales, class_held_out / scales
        self.ridge_ = replace(ridge, weights=ridge.weights / scales)
        self.codes_ = codes[training.retained]
        self.held_out_accuracy_ = np.bincount(codes, held_out.argmax(axis=1) == codes) / sizes
        witnesses = training.witnesses
        self.temperature_ = fit_temperature(held_out[witnesses], codes[witnesses])
        self.calibration_ = NoveltyCalibration.fit(
            1 - held_out[witnesses].max(axis=1), training.units[witnesses], len(codes)
        )
        self.automatic_rate_ = choose_rate(self.calibration_, held_out, class_held_out, codes)
        self._check_promise()
        looks_novel = 1 - held_out.max(axis=1) > self.threshold_
        self._check_classes_pass(looks_novel & (n_units[codes] > 1), codes)

    def _check_units(self, units: Codes, n_units: Codes) -> None:
        """Make sure that something is left to learn from when a bag is held out."""
        if not units.any():
            raise ValueError(
                "The training bags are all identical or all of one group, so none can be held out "
                "to set the novelty threshold."
            )
        if lone := self.classes_[n_units == 1].tolist():
            warn(
                f"These classes have only one bag or one group: {lone}. Nothing of them is left "
                "when it is held out, so their held-out accuracy says nothing, and fewer bags are "
                "called novel."
            )

    def _check_promise(self) -> None:
        """Raise if the rate cannot be kept, and warn where far bags alone decide the threshold."""
        expected = self.expected_false_novel_rate_
        rate = HIGHEST_AUTOMATIC_RATE if self.false_novel_rate == "auto" else self.false_novel_rate
        if np.isinf(self.calibration_.threshold(float(rate))):
            warn(
                f"{self.calibration_.describe_shortage(float(rate))} Until there are more, only "
                "bags far from all of them are called novel."
            )
        elif expected > float(rate) + 1e-6:
            warn(
                f"Up to {expected:.0%} of known bags may be called novel, because so many training "
                "bags are far from all the others."
            )

    def _check_classes_pass(self, looks_novel: NDArray[np.bool_], codes: Codes) -> None:
        """Warn where the false alarms, though few overall, take most of a small class."""
        if lost := self.classes_[np.bincount(codes, looks_novel - 0.5) > 0.5].tolist():
            warn(
                f"Most bags of these classes look novel when held out: {lost}. Add bags of them, "
                "or lower false_novel_rate (--false-novel-rate)."
            )

    def _scores(self, bags: Bags) -> tuple[Floats, Floats]:
        scores = self.ridge_.scores(bags)
        return scores, 1 - scores.max(axis=1)

    def _details(self, block: Bags) -> dict[str, NDArray[Any]]:
        scores, similar = self.ridge_.scores_and_similar(block)
        novelty = 1 - scores.max(axis=1)
        return {
            "class_scores": scores,
            "novelty": novelty,
            "pvalue": self.calibration_.pvalues(novelty),
            "probabilities": softmax(scores / self.temperature_, axis=1),
            "similar": similar,
        }

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        scores, is_novel = np.empty(bags.n_instances), codes == NOVEL
        in_novel = np.repeat(is_novel, bags.sizes)
        if is_novel.any():
            scores[in_novel] = self.ridge_.bank.strangeness(bags[is_novel], self.ridge_.shares)
        if not is_novel.all():
            scores[~in_novel] = self.ridge_.instance_scores(bags[~is_novel], codes[~is_novel])
        return scores


def _join_labels(known: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    """Join two arrays of labels without NumPy's habit of spelling numbers as text."""
    kinds = {known.dtype.kind, given.dtype.kind}
    alike = len(kinds) == 1 or kinds <= set("biuf")
    return np.concatenate([known, given], dtype=None if alike else object)
