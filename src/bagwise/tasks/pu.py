"""A few bags are known to be positive, and the rest are unlabelled."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Columns, Mask
from bagwise.bags import Bags
from bagwise.pu.ranking import UNDECIDED
from bagwise.tasks.outcome import Fold, Outcome, count_pairs
from bagwise.tasks.task import Target, Task


class PUTask(Task):
    """Tell the positive bags from the others."""

    name = "pu"
    learns_from = "positive and unlabelled bags"
    default_method = "pu"
    needs_positive = True
    borrows = {"closed": "UnlabelledAsNegative"}
    above_threshold = evidence_for = "positive"
    headline = "auc"
    headings = {
        "auc": "AUC",
        "balanced_accuracy": "balanced",
        "f1": "F1",
        "accuracy_prior_estimated": "accuracy*",
        "balanced_accuracy_prior_estimated": "balanced*",
        "f1_prior_estimated": "F1*",
        "prior_error": "prior error*",
        "test_twins": "test twins",
    }
    starred = "A measure marked * is taken with the prior estimated."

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
        remarks = [f"{is_positive.sum()} bags labelled {label!r} are the known positives."]
        is_known, negatives = is_positive, None
        if negative is not None:
            negatives = Target(*_marked(texts, counts, negative))
            if (negatives.values & is_positive).any():
                raise ValueError(f"The label {label!r} cannot be both positive and negative.")
            is_known = is_positive | negatives.values
            remarks.append(
                f"{negatives.values.sum()} bags labelled {negatives.name!r} are rejected."
            )
        if rest := Counter(texts[~is_known].tolist()):
            remarks.append(f"{rest.total()} bags are treated as unlabelled: {_listed(rest)}.")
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

    def measure(self, model: Any, fold: Fold) -> Outcome:
        true, found = fold.test_labels, model.predict(fold.test) == 1
        measures = {
            "auc": float(roc_auc_score(true, _ranking(model, fold.test))),
            "accuracy": float(np.mean(found == true)),
            "balanced_accuracy": float((found[true].mean() + (~found[~true]).mean()) / 2),
            "f1": float(2 * np.sum(found & true) / (found.sum() + true.sum())),
        }
        sides = (np.where(each, "positive", "negative").tolist() for each in (true, found))
        return Outcome(measures, count_pairs(*sides))

    def inner_score(self, model: Any, bags: Bags, targets: np.ndarray) -> float:
        """Return the AUC of labelled against unlabelled bags, which rises with the true AUC."""
        if targets.min() == targets.max():
            return 0.5
        return float(roc_auc_score(targets, _ranking(model, bags)))

    def verdict(self, means: dict[str, Any]) -> str:
        if means.get("test_twins") is not None:
            return (
                f"That is optimistic: on average {means['test_twins']:.0f} of the 200 test bags "
                "have a twin in training."
            )
        if means.get("prior_error") is not None:
            return f"Its estimate of the prior is off by {means['prior_error']:.2f} on average."
        return ""


def _marked(texts: NDArray[np.str_], counts: Counter[str], wanted: str) -> tuple[Mask, str]:
    """Mark a label in every spelling, as typing over rounds gives, and return its usual one."""
    alike = [text for text, _ in counts.most_common() if spelling_key(text) == spelling_key(wanted)]
    return np.isin(texts, alike), wanted if wanted in alike or not alike else alike[0]


def _ranking(model: Any, bags: Bags) -> np.ndarray:
    """Return a score per bag that is higher for positives."""
    method = model.decision_function if hasattr(model, "decision_function") else model.predict_proba
    scores = np.asarray(method(bags))
    return scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]


def _listed(counts: Counter[str], most: int = 12) -> str:
    shown = [f"{label or 'no label'} ({count})" for label, count in counts.most_common(most)]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")
