"""Every class is known."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

from bagwise._arrays.types import Columns, Floats
from bagwise._runtime.messages import aligned, warn
from bagwise.bags import Bags
from bagwise.tasks.dataset import listed, spelled_like
from bagwise.tasks.scoring.classes import ClassScoring, per_class
from bagwise.tasks.task import Target, Task, with_signal_warning

NO_CHANGE = "Judging the bags together changed no answer."


class ClosedTask(Task):
    """Give each bag one of the training classes."""

    name = "closed"
    learns_from = "bags labelled by class"
    default_method = "bag-classifier"
    borrows = {"novel": None}
    scoring = ClassScoring()

    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        y = target.values
        people = np.arange(len(y)) if bags.groups is None else bags.groups
        model.fit(bags, y)
        sizes = [len(np.unique(people[y == name])) for name in model.classes_]
        return self.describe_classes(model, y, "bags", sizes)

    def describe_classes(
        self, model: Any, y: NDArray[Any], counted: str, n_independent: list[int] | None = None
    ) -> str:
        """List each class's count in `y`, with the held-out figures that the model has.

        With `n_independent`, the number of groups or lone bags in each class, they get intervals.
        """
        columns = {"class": model.classes_, counted: [np.sum(y == name) for name in model.classes_]}
        if (shares := model.held_out_accuracy_) is not None:
            columns["held-out accuracy"] = [f"{share:.0%}" for share in shares]
            if n_independent is not None:
                columns["95% interval"] = list(map(_exact_interval, shares, n_independent))
        return aligned(columns)

    def table(self, model: Any, details: Columns) -> Columns:
        scores = details["class_scores"]
        table = {"prediction": model.classes_[scores.argmax(axis=1)], "score": scores.max(axis=1)}
        if "probabilities" in details:
            table["probability"] = self.probability_of_best(details)
        return table

    def probability_of_best(self, details: Columns) -> Floats:
        """Under class weights, the best-scoring class need not be the most probable one."""
        best = details["class_scores"].argmax(axis=1)
        return details["probabilities"][np.arange(len(best)), best]

    def class_columns(self, model: Any, details: Columns) -> Columns:
        if "probabilities" in details:
            return per_class("probability", model.classes_, details["probabilities"])
        return per_class("score", model.classes_, details["class_scores"])

    def explained_labels(self, model: Any) -> list[Any]:
        return model.classes_.tolist()

    def batch_summary(self, model: Any, bags: Bags, alone: Columns, together: Columns) -> str:
        """Sum up the answers for a batch that was judged as a whole, given those for each bag."""
        n_changed = int(np.sum(alone["prediction"] != together["prediction"]))
        changes = f"Judging the bags together changed {n_changed:,} of the answers."
        return f"{self.summary(model, bags, together)} {changes if n_changed else NO_CHANGE}"

    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        names, counts = np.unique(table["prediction"], return_counts=True)
        largest = [f"{counts[i]:,} {names[i]}" for i in np.argsort(-counts, kind="stable")[:8]]
        others = " and others" if len(names) > 8 else ""
        return with_signal_warning(model, f"Of {len(bags):,} bags: {', '.join(largest)}{others}.")

    def fold_faults(self, train: NDArray[Any], test: NDArray[Any]) -> list[str]:
        trained, tested = np.unique(train).tolist(), np.unique(test).tolist()
        faults = [f"no training bag is {name!r}" for name in tested if name not in trained]
        if len(trained) == 1:
            faults.append(f"every training bag is {trained[0]!r}, so nothing can be learned")
        if len(tested) == 1 and len(test) > 1:
            faults.append(f"every test bag is {tested[0]!r}: one class alone has no AUC")
        return faults

    def scorable(self, model: Any, y: NDArray[Any], table: Columns) -> tuple[NDArray[Any], Columns]:
        answers = {n: c for n, c in table.items() if n.startswith(("probability_", "score_"))}
        truth = spelled_like(y, model.classes_)
        if others := sorted(set(truth.tolist()) - {"", *model.classes_.astype(str).tolist()}):
            warn(f"The model has no class for these labels: {listed(others)}.")
        return truth, {"prediction": table["prediction"].astype(str)} | answers

    def all_targets(self, model: Any, truth: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([truth, model.classes_.astype(str)])


def _exact_interval(share: float, n: int) -> str:
    """Write Clopper and Pearson's interval, which holds even for a handful of bags."""
    low = beta.ppf(0.025, share * n, (1 - share) * n + 1) if share > 0 else 0
    high = beta.ppf(0.975, share * n + 1, (1 - share) * n) if share < 1 else 1
    return f"{low:.0%} to {high:.0%}"
