"""Turn the stack's scores into novelty, with a threshold that keeps a false-novel rate."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import hash_names
from bagwise.bags import Bags
from bagwise.core.adaptation import NEW_WEIGHT
from bagwise.core.adapting import AdaptableHead
from bagwise.core.bag_size import SizeCurve
from bagwise.core.batch import novelty_of
from bagwise.core.class_head import count_families
from bagwise.core.conformal import Conformal
from bagwise.core.head import Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.sites import SiteAllowance, is_unseen
from bagwise.core.training import Training
from bagwise.novelty.automatic_rate import HIGHEST_AUTOMATIC_RATE, choose_rate
from bagwise.novelty.promise import MovableThreshold
from bagwise.parameters import check_parameters

# Far from all training bags every class score is 0 and novelty is 1, so the threshold stays below.
HIGHEST_THRESHOLD = 0.999
_LOWEST_TYPICAL_SCORE = 0.05
_HIGHEST_GAIN = 20
_SENSITIVITY_ROUNDS = 6


class OpenSetHead(AdaptableHead, MovableThreshold):
    """A head for which novelty is one minus the top class score, calibrated on held-out bags."""

    _seeks_new_classes = True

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

    def at_new_site(self, bags: Any) -> Mask:
        """Tell which bags come from a site that the model has not seen. Their novelty is lowered.

        If the training bags had sites, a bag that has none may be from anywhere, and counts too.

        Returns
        -------
        ndarray of bool of shape (n_bags,)
        """
        sites = hash_names(bags.sites if isinstance(bags, Bags) else None, len(bags))
        return is_unseen(sites, self.retained_.identities.sites)

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        codes = training.strata
        self._retain(training, held_out, targets)
        self.found_signal_ = self.found_signal_ if len(self.classes_) > 1 else None
        # The ridge shrinks the scores of small or diffuse classes most, and their bags would bear
        # most of the false alarms. The square root undoes half of that.
        typical = np.bincount(codes, held_out.bags[np.arange(len(codes)), codes]) / np.bincount(
            codes
        )
        self.class_scales_ = np.sqrt(np.maximum(typical, _LOWEST_TYPICAL_SCORE))
        scaled = held_out.map(lambda scores: scores / self.class_scales_)
        self._fit_probabilities(training, scaled)
        self._set_threshold(training, held_out)
        # Raising a class moves the threshold, which its bags must also pass.
        for _ in range(_SENSITIVITY_ROUNDS if self.sensitivity else 0):
            lowest = (1 - self.threshold_) / self.size_gains_.at(training.sizes)
            self._meet_sensitivity(scaled.bags, training, lowest)
            self._set_threshold(training, held_out)
        self._check_false_novel_rate()
        self._fit_class_errors(training, held_out)
        is_novel = (
            1 - self._final_scores(held_out.bags, training.sizes).max(axis=1) > self.threshold_
        )
        is_right = self._with_offsets(scaled.nested).argmax(axis=1) == codes
        self._record_accuracy(is_right & ~is_novel, codes)
        has_company = count_families(codes, training.plan.families)[codes] > 1
        self._check_classes_pass(is_novel & has_company, codes)

    def _set_threshold(self, training: Training, held_out: HeldOut) -> None:
        """Raise small bags' scores until their weakest match the usual bags', and calibrate."""
        codes, rows = training.strata, training.plan.calibrating
        tops = self._with_offsets(held_out.bags_and_probes / self.class_scales_).max(axis=1)
        shown, sizes = (
            np.append(rows, np.arange(len(codes), len(tops))),
            training.bag_and_probe_sizes,
        )
        self.size_gains_ = SizeCurve.of_weakest(tops[shown], sizes[shown], len(rows), _gain)
        scores, without_class = (
            self._final_scores(each, training.sizes)
            for each in (held_out.bags, held_out.without_class)
        )
        novelty, families = 1 - scores.max(axis=1), training.plan.families
        self.calibration_ = Conformal.fit(
            novelty[rows], families[rows], len(codes), HIGHEST_THRESHOLD
        )
        self.automatic_rate_ = choose_rate(self.calibration_, scores, without_class, codes)
        self.site_allowance_ = None
        if (sites := training.held_out_sites) is not None:
            without_site = 1 - self._final_scores(held_out.without_site, training.sizes).max(axis=1)
            self.site_allowance_ = SiteAllowance.fit(
                novelty[rows], without_site[rows], sites[rows], HIGHEST_THRESHOLD
            )

    def _final_scores(self, scores: Floats, sizes: Positions) -> Floats:
        return self._with_offsets(scores / self.class_scales_) * self.size_gains_.at(sizes)[:, None]

    def _check_families(self, training: Training) -> None:
        """Make sure that something is left to learn from when a bag is held out."""
        if not training.plan.families.any():
            raise ValueError(
                "The training bags are all identical or all of one group, so none can be held out "
                "to set the novelty threshold."
            )
        n_families = count_families(training.strata, training.plan.families)
        if lone := self.classes_[n_families == 1].tolist():
            warn(
                f"These classes have only one bag or one group: {lone}. Nothing of them is left "
                "when it is held out, so their held-out accuracy says nothing, and fewer bags are "
                "called novel."
            )

    def _check_false_novel_rate(self) -> None:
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

    def _read_outputs(self, outputs: Floats, bags: Bags) -> Columns:
        scores = outputs[:, : len(self.classes_)]
        final = self._final_scores(scores, bags.sizes)
        novelty = 1 - final.max(axis=1)
        if outputs.shape != scores.shape:
            new_weight = self.adaptation_.new_weight if self.adaptation_ else NEW_WEIGHT
            novelty = novelty_of(final, outputs, new_weight)
        novelty = self._allow_for_sites(novelty, self.at_new_site(bags))
        return {
            "class_scores": final,
            "novelty": novelty,
            "pvalue": self.calibration_.pvalues(novelty),
            "probabilities": self.softmax_.probabilities(scores / self.class_scales_, bags.sizes),
        }

    def _allow_for_sites(self, novelty: Floats, at_new_site: Mask) -> Floats:
        return self.site_allowance_.apply(novelty, at_new_site) if self.site_allowance_ else novelty


def _gain(usual: float, weakest: float) -> float:
    standard = max(usual, 1e-6)
    return standard / max(weakest, standard / _HIGHEST_GAIN)
