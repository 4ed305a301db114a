"""Each bag has any number of labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import as_label_matrix, has_target
from bagwise._arrays.types import Columns
from bagwise._runtime.messages import aligned
from bagwise.bags import Bags
from bagwise.classify.multilabel import rarest_labels
from bagwise.tasks.scoring.base import Key
from bagwise.tasks.scoring.classes import per_class, probabilities_of
from bagwise.tasks.scoring.labels import LabelScoring, joined_labels, label_names
from bagwise.tasks.task import Target, Task, with_signal_warning


class MultiLabelTask(Task):
    """Say of every label whether the bag has it. Entries that are not known count nowhere."""

    name = "multilabel"
    learns_from = "several labels for each bag"
    default_method = "multilabel"
    score_column = "probability"
    evidence_for = "its labels"
    scoring = LabelScoring()

    def checked(self, targets: NDArray[Any], bags: Bags) -> NDArray[Any]:
        return as_label_matrix(targets, bags.ids)[0]

    def describe_targets(self, y: NDArray[Any], bags: Bags) -> str:
        counts = zip(label_names(bags, y), (y == 1).sum(axis=0), strict=True)
        listed = ", ".join(f"{name} ({count:,})" for name, count in counts)
        return f"{y.shape[1]} for {has_target(y).sum():,} of {len(y):,} bags: {listed}"

    def strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        return rarest_labels(targets)

    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        y = target.values
        counts = {"bags": y == 1, "without": y == 0, "not known": np.isnan(y)}
        table = {"label": model.fit(bags, y).classes_} | {n: c.sum(0) for n, c in counts.items()}
        chance = self.scoring.chance(y[has_target(y)])[Key("average_precision")]
        return (
            f"{aligned(table)}\nThe held-out average precision is {model.held_out_precision_:.2f}, "
            f"where ranking the labels by how common they are gives {chance:.2f}."
        )

    def table(self, model: Any, details: Columns) -> Columns:
        chances = details["probabilities"]
        names = model.classes_.astype(str).tolist()
        return {
            "prediction": joined_labels(chances > 0.5, names),
            "probability": chances.max(axis=1),
        }

    def class_columns(self, model: Any, details: Columns) -> Columns:
        return per_class("probability", model.classes_, details["probabilities"])

    def explained_labels(self, model: Any) -> list[Any]:
        return model.classes_.tolist()

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        names, chances = probabilities_of(table)
        counts = (chances > 0.5).sum(axis=0)
        most = [f"{counts[i]:,} {names[i]}" for i in np.argsort(-counts, kind="stable")[:8]]
        return with_signal_warning(
            model,
            f"Of {len(bags):,} bags: {', '.join(most)}{' and others' * (len(names) > 8)}; "
            f"{np.sum(chances.max(axis=1) <= 0.5):,} have no label.",
        )
