"""Which bags of a batch to call novel, once the model has learned from it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import NOVEL, decode_predictions
from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.core.adaptation import NEW_WEIGHT
from bagwise.core.adapting import BatchFit
from bagwise.core.conformal import Conformal
from bagwise.novelty.automatic_rate import HIGHEST_AUTOMATIC_RATE
from bagwise.novelty.open_set_head import HIGHEST_THRESHOLD, OpenSetHead

_MIN_MARGIN = -0.05
_FALSE_ALARMS_ALLOWED = 1.5
_FEW_BAGS_PER_CLASS = 15


class BatchAnswering(OpenSetHead):
    """The steps of `adapt` that are about novelty."""

    @property
    def transduction_novelty_(self) -> Floats:
        """The novelty scores of the batch that the model was adapted to."""
        if self.adaptation_ is None or self.adaptation_.novelty is None:
            raise AttributeError("Only a model that `adapt` returns has scores for a batch.")
        return self.adaptation_.novelty

    def _first_novelty(self, class_scores: Floats, at_new_site: Mask) -> Floats:
        return self._allow_for_sites(1 - class_scores.max(axis=1), at_new_site)

    def _recalibrate(self, batch_fit: BatchFit) -> dict[str, Any]:
        earlier = {name: getattr(self, name) for name in ("calibration_", "site_allowance_")}
        problem, highest = batch_fit.problem, HIGHEST_THRESHOLD + NEW_WEIGHT
        usual, without_site = self._novelties(batch_fit.held_out, problem.training)
        rows, families = problem.is_reference, problem.training.plan.families
        n_bags = self.calibration_.n_training_bags
        self.calibration_ = Conformal.fit(usual[rows], families[rows], n_bags, highest)
        self.site_allowance_ = None
        if len(without_site):
            self.site_allowance_ = problem.site_allowance(usual, without_site, highest)
        return earlier

    def _answer_batch(
        self,
        details: Columns,
        first_details: Columns,
        outputs: Floats,
        batch_fit: BatchFit | None,
        false_discovery_rate: float | None,
    ) -> NDArray[Any]:
        codes, rate = details["class_scores"].argmax(axis=1), self._promised_rate()
        is_far = first_details["novelty"] > HIGHEST_THRESHOLD
        details["pvalue"] = first_details["pvalue"]
        if batch_fit:
            problem = batch_fit.problem
            before = partial(_pvalues_before_training, batch_fit, first_details["pvalue"], codes)
            # Later scores feed on themselves, so only this one gives valid p-values.
            details["pvalue"] = before(problem.contrast)
        if false_discovery_rate:
            is_novel = self.control_false_discoveries(details["pvalue"], false_discovery_rate)
        elif batch_fit:
            held_out = self._novelties(batch_fit.held_out, problem.training)[0]
            pvalues = problem.pvalues(held_out, details["novelty"], codes)
            is_novel_alone = first_details["pvalue"] <= rate
            highest_rate = HIGHEST_AUTOMATIC_RATE if self.false_novel_rate == "auto" else rate
            is_novel = is_far | novel_in_batch(
                details["novelty"], outputs, pvalues, is_novel_alone, highest_rate
            )
            # With so few labels, self-training drifts; only the scores before it keep the rate.
            if len(problem.codes) < _FEW_BAGS_PER_CLASS * len(self.classes_):
                is_novel &= is_far | (before(problem.starting_novelty) <= highest_rate)
            is_novel[batch_fit.rows] |= is_novel_alone[batch_fit.rows] & problem.has_no_other_site
            is_novel &= is_novel_alone | is_far | (not problem.is_cautious)
        else:
            is_novel = details["novelty"] > self.threshold_
        return decode_predictions(
            self.classes_, np.where(is_novel, NOVEL, codes), self.novel_label_
        )

    def _promised_rate(self) -> float:
        return (
            self.automatic_rate_
            if self.false_novel_rate == "auto"
            else float(self.false_novel_rate)
        )


def _pvalues_before_training(
    batch_fit: BatchFit, alone: Floats, codes: Codes, novelty: Floats
) -> Floats:
    """Return the p-values of `novelty`. A bag keeps its own if it is unlearned, or at a shift."""
    problem, rows, pvalues = batch_fit.problem, batch_fit.rows, alone.copy()
    if not problem.is_cautious:
        pvalues[rows] = problem.pvalues(novelty, novelty[problem.in_batch], codes[rows])
    return pvalues


def novel_in_batch(
    novelty: Floats, outputs: Floats, pvalues: Floats, is_novel_alone: Mask, rate: float
) -> Mask:
    """Return which bags to call novel: those with the highest `novelty`, up to a count.

    The count is of the bags for which the output for the new class wins or nearly wins, within the
    false-novel `rate`. It also includes bags that are clearly novel when judged alone, so that a
    class too rare to learn from is not lost.
    """
    is_predicted_new = outputs[:, -1] - outputs[:, :-1].max(axis=1) > _MIN_MARGIN
    stands_out = is_novel_alone & (pvalues <= _FALSE_ALARMS_ALLOWED / len(pvalues))
    count = np.sum((is_predicted_new & (pvalues <= rate)) | stands_out)
    return np.asarray(novelty >= np.append(np.inf, np.sort(novelty)[::-1])[count])
