"""A task: one kind of label, how it is fitted, and what the product says about it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from bagwise._arrays.types import Columns
from bagwise.bags import Bags
from bagwise.catalogue import METHODS, find_class, find_method
from bagwise.tasks.scoring.base import Scoring

_NO_SIGNAL = (
    "No signal was found when this model was fitted: on held-out training bags it did no better "
    "than chance, so do not rely on these answers."
)


@dataclass(frozen=True)
class Target:
    """What an estimator is fitted to, its name if it has one, and what to tell the user of it."""

    values: NDArray[Any]
    name: str = ""
    remark: str = ""


class Task(ABC):
    """The command line, reports and evaluation ask a task, and never an estimator's class."""

    name: ClassVar[str]
    learns_from: ClassVar[str]
    default_method: ClassVar[str]
    needs_positive: ClassVar[bool] = False
    borrows: ClassVar[dict[str, str | None]] = {}
    """Other tasks whose methods can do this one, each with the estimator that wraps them."""

    score_column: ClassVar[str] = "score"
    """The column of `table` that orders the bags on a page."""
    above_threshold: ClassVar[str] = ""
    evidence_for: ClassVar[str] = "the answer"

    scoring: ClassVar[Scoring]
    """How its answers are measured."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def make(self, method_name: str = "auto") -> Any:
        """Build the unfitted estimator that a ``--method`` name stands for in this task."""
        method = find_method(self.default_method if method_name.lower() == "auto" else method_name)
        if not self.takes(method.task):
            suitable = ", ".join(name for name, each in METHODS.items() if self.takes(each.task))
            raise ValueError(
                f"Method {method_name!r} does not learn from {self.learns_from}; "
                f"choose from: {suitable}."
            )
        wrapper = self.borrows.get(method.task)
        return find_class(wrapper)(classifier=method.build()) if wrapper else method.build()

    def takes(self, task_name: str) -> bool:
        """Tell whether the methods of that task can do this one."""
        return task_name == self.name or task_name in self.borrows

    def target(self, y: NDArray[Any] | None, positive: str | None = None) -> Target:
        """Turn a file's labels into what the estimators take."""
        if y is None:
            raise ValueError(
                "The data has no labels. Name them with `label_column` or `labels`; for survival "
                "give `time_column` and `event_column`, and for 0/1 columns set `task` to "
                "multilabel. If all the bags are normal, give them one label."
            )
        return Target(y)

    def checked(self, targets: NDArray[Any], bags: Bags) -> NDArray[Any]:
        """Return a data set's targets in the form that is measured, or refuse another kind."""
        if targets.ndim > 1 or targets.dtype.names:
            raise ValueError(
                f"These methods learn from {self.learns_from}, but the data has another kind "
                "of label. Choose a method for that kind, or leave the method out."
            )
        return targets

    def describe_targets(self, y: NDArray[Any], bags: Bags) -> str:
        """Sum up the targets as they were read."""
        return self.learns_from

    def strata(self, targets: NDArray[Any]) -> NDArray[Any]:
        """Return one value per bag, which folds should spread evenly."""
        return targets

    @abstractmethod
    def fit(self, model: Any, bags: Bags, target: Target) -> str:
        """Fit `model`, and say what it has learned."""

    @abstractmethod
    def table(self, model: Any, details: Columns) -> Columns:
        """Turn ``model.details(bags)`` into the columns from ``prediction`` on."""

    def class_columns(self, model: Any, details: Columns) -> Columns:
        """Return the columns that end a prediction table, with one for each class."""
        return {}

    def explained_labels(self, model: Any) -> list[Any]:
        """List the labels that ``--instances`` has a column for."""
        return []

    @abstractmethod
    def summary(self, model: Any, bags: Bags, table: Columns) -> str:
        """Put a prediction table into a sentence or two."""

    def threshold(self, model: Any, table: Columns) -> float | None:
        """Return the value of `score_column` above which a bag is `above_threshold`, if any."""
        return None

    def at_times(self, times: Sequence[float]) -> "Task":
        """Return the task with chosen times at which to give survival."""
        raise ValueError(f"`times` applies to survival times, not to {self.learns_from}.")

    def fold_faults(self, train: NDArray[Any], test: NDArray[Any]) -> list[str]:
        """Say what is amiss with a fold's targets, in words that can follow "In fold 3, "."""
        return []

    def scorable(self, model: Any, y: NDArray[Any], table: Columns) -> tuple[NDArray[Any], Columns]:
        """Return the truth and the answers, given labels as read and the table of `predict`."""
        return y, table

    def all_targets(self, model: Any, truth: NDArray[Any]) -> NDArray[Any]:
        """Return what stands for the whole data set's targets when a saved model is scored."""
        return truth


def with_signal_warning(model: Any, summary: str) -> str:
    """Put a warning, once, before the summary of a model that did no better than chance."""
    if getattr(model, "found_signal_", None) is False and not summary.startswith(_NO_SIGNAL):
        return f"{_NO_SIGNAL} {summary}"
    return summary


def target_column(provenance: Mapping[str, Any]) -> str | None:
    """Return the column that times or amounts were read from. Its name is all we know of a unit."""
    options = provenance.get("options", {})
    columns = options.get("time_column") or options.get("label_column") or []
    return str(columns[0]) if len(columns) == 1 else None
