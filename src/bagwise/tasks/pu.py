"""A few bags are known to be positive, and the rest are unlabelled."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Columns, Mask
from bagwise.bags import Bags
from bagwise.pu.ranking import UNDECIDED
from bagwise.tasks.scoring.pu import PUScoring
from bagwise.tasks.task import Target, Task


class PUTask(Task):
    """Tell the positive bags from the others."""

    name = "pu"
    learns_from = "positive and unlabelled bags"
    default_method = "pu"
    needs_positive = True
    borrows = {"closed": "UnlabelledAsNegative"}
    above_threshold = evidence_for = "positive"
    scoring = PUScoring()

    def target(self, y: NDArray[Any] | None, positive: str | None = None) -> Target:
        """Mark the bags labelled `positive`, however it is spelled, and say what is unlabelled."""
        return self.target_and_negatives(y, positive)[0]

    def target_and_negatives(
        self, y: NDArray[Any] | None, positive: str | None, negative: str | None = None
    ) -> tuple[Target, Target | None]:
        """Also mark the bags labelled `negative`, of which there may be none yet."""
        texts = super().target(y).values.astype(str)
        counts = Counter(texts.tolist())
        is_positive, label = _marked(texts, counts, str(positive))
        if not is_positive.any():
            raise ValueError(f"No bag is labelled {label!r}. The labels are: {_listed(counts)}.")
        remarks = [f"{_bags_labelled(is_positive, label)} known to be positive."]
        is_known, negatives = is_positive, None
        if negative is not None:
            negatives = Target(*_marked(texts, counts, negative))
            if (negatives.values & is_positive).any():
                raise ValueError(f"The label {label!r} cannot be both positive and negative.")
            is_known = is_positive | negatives.values
            remarks.append(f"{_bags_labelled(negatives.values, negatives.name)} rejected.")
        if rest := Counter(texts[~is_known].tolist()):
            remarks.append(f"{rest.total()} bags are treated as unlabelled: {_listed(rest)}.")
        if negative is None and (others := [text for text in rest if text]):
            remarks.append(
                f"If a label such as {others[0]!r} means that a bag was checked and rejected, name "
                "it with `negatives`."
            )
        return Target(is_positive, label, "\n".join(remarks)), negatives

    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        model.fit(bags, target.values).positive_label_ = target.name
        return model.describe_prior(int(np.sum(~target.values)))

    def table(self, model: Any, details: Columns) -> Columns:
        score, label = details["decision"], model.positive_label_
        table = {"prediction": np.where(score > 0, label, f"not {label}"), "score": score}
        if "probabilities" in details:
            table["probability"] = details["probabilities"][:, 1]
        return table

    def class_columns(self, model: Any, details: Columns) -> Columns:
        if "probabilities" not in details:
            return {}
        return {f"probability_{model.positive_label_}": details["probabilities"][:, 1]}

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        count = f"{np.sum(table['score'] > 0):,} of {len(bags):,} bags look positive."
        if getattr(model, "separable_", True):
            return count
        return f"{count} That may be chance: the known positives could not be told from the rest."

    def threshold(self, model: Any, table: Columns) -> float | None:
        return None if UNDECIDED in table["prediction"] else 0.0

    def scorable(self, model: Any, y: NDArray[Any], table: Columns) -> tuple[NDArray[Any], Columns]:
        """`y` marks the bags that are truly positive."""
        score = table["score"]
        return y, {"prediction": np.where(score > 0, "positive", "negative"), "score": score}


def _marked(texts: NDArray[np.str_], counts: Counter[str], wanted: str) -> tuple[Mask, str]:
    """Mark a label in every spelling, as typing over rounds gives, and return its usual one."""
    alike = [text for text, _ in counts.most_common() if spelling_key(text) == spelling_key(wanted)]
    return np.isin(texts, alike), wanted if wanted in alike or not alike else alike[0]


def _bags_labelled(has_label: Mask, label: str) -> str:
    count = int(has_label.sum())
    return f"1 bag labelled {label!r} is" if count == 1 else f"{count} bags labelled {label!r} are"


def _listed(counts: Counter[str], most: int = 12) -> str:
    shown = [f"{label or 'no label'} ({count})" for label, count in counts.most_common(most)]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")
