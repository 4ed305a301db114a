"""Classes are known, but new ones may appear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Columns
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.core.adapting import FEWEST_LEARNED
from bagwise.novelty.assessment import assess_novelty
from bagwise.tasks.closed import NO_CHANGE, ClosedTask
from bagwise.tasks.task import with_signal_warning


class NovelTask(ClosedTask):
    """Give each bag a training class, or call it novel."""

    name = "novel"
    default_method = "open-set"
    borrows = {"closed": None}
    score_column = "novelty_score"
    above_threshold = "novel"

    def describe_classes(
        self, model: Any, y: NDArray[Any], counted: str, n_independent: list[int] | None = None
    ) -> str:
        text = super().describe_classes(model, y, counted, n_independent)
        if model.can(Ability.MOVE_THRESHOLD):
            text += (
                f"\nExpected false-novel rate: {model.expected_false_novel_rate_:.1%} of bags from "
                "these classes will look novel (unlike all of them) by mistake."
            )
        return text

    def table(self, model: Any, details: Columns) -> Columns:
        scores, novelty = details["class_scores"], details["novelty"]
        table = {"prediction": model.decide(scores, novelty)}
        table |= {"nearest_class": model.classes_[scores.argmax(axis=1)], "novelty_score": novelty}
        if "pvalue" in details:
            table["novelty_pvalue"] = details["pvalue"]
        if "probabilities" in details:
            table["nearest_class_probability"] = self.probability_of_best(details)
        return table

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        assessment = assess_novelty(model, bags, novelty=table["novelty_score"])
        summary = assessment.summary
        can_learn = model.can(Ability.ADAPT) and len(bags) >= FEWEST_LEARNED
        if can_learn and (assessment.found or assessment.n_apart) and not assessment.shift:
            summary += (
                " With `adapt`, the model learns from these bags, and finds more of what is new."
            )
        return with_signal_warning(model, summary)

    def batch_summary(self, model: Any, bags: Bags, alone: Columns, together: Columns) -> str:
        assessment = assess_novelty(model, bags, novelty=alone["novelty_score"])
        if np.array_equal(alone["prediction"], together["prediction"]):
            return with_signal_warning(model, f"{assessment.summary} {NO_CHANGE}")
        n_novel = int(np.sum(together["prediction"] == model.novel_label_))
        return with_signal_warning(model, assessment.beside_batch_answers(n_novel))

    def threshold(self, model: Any, table: Columns) -> float:
        """A batch that was judged as a whole has a threshold of its own."""
        is_novel, novelty = table["prediction"] == model.novel_label_, table["novelty_score"]
        if np.array_equal(is_novel, novelty > model.threshold_):
            return model.threshold_
        n_known = int(np.sum(~is_novel))
        return float(np.sort(novelty)[n_known - 1]) if n_known else -np.inf

    def scorable(self, model: Any, y: NDArray[Any], table: Columns) -> tuple[NDArray[Any], Columns]:
        """Count a class that the model does not know as novel."""
        truth, answers = super().scorable(model, y, table)
        is_known = np.isin(truth, model.classes_.astype(str)) | (truth == "")
        marker = str(model.novel_label_)
        answers[f"score_{marker}"] = table["novelty_score"]
        if len(model.classes_) == 1:  # its probability is always 1, which ranks nothing
            answers.pop(f"probability_{model.classes_[0]}", None)
            answers[f"score_{model.classes_[0]}"] = -table["novelty_score"]
        return np.where(is_known, truth, marker), answers
