"""The user's answers to what a file leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from bagwise.tables.column_names import find_column, loose_name
from bagwise.tables.table import stored_names

ROLE_OPTIONS = ("bag_column", "label_column", "group_column", "site_column", "split_column")
TASKS = ("auto", "classification", "regression", "survival", "multilabel")
TRANSFORMS = ("arcsinh", "log-normalise", "none")
ID_PREFIX = "id_prefix"  # no real column: a part of the bags' ids, as a group
NEAR_COPIES = "near_copies"  # nor this: documents with nearly the same text, as a group
_LISTS = ("labels", "labels_sheet", "subset", "ignore_columns", "keep_columns", "covariates")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `bagwise.read_bags`, which documents them."""

    labels: Sequence[str | PathLike[str]] = ()
    labels_sheet: Sequence[str] = ()
    labels_encoding: str | None = None
    bag_column: str | int | None = None
    label_column: str | int | None = None
    group_column: str | int | None = None
    site_column: str | int | None = None
    split_column: str | int | None = None
    task: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    covariates: Sequence[str] = ()
    subset: Sequence[str] = ()
    ignore_columns: Sequence[str | int] = ()
    keep_columns: Sequence[str | int] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    exact_labels: bool = False
    single_label: bool = False
    merge_groups: bool | None = None
    features_key: str | None = None
    transpose: bool | None = None
    transform: str | None = None
    cofactor: float | None = None
    drop_incomplete: bool = False
    encoder: Any = None
    model: Any = None
    # Not a keyword: ignored columns that this data need not have, as other data has them.
    ignored_elsewhere: Sequence[str | int] = ()
    # Not a keyword: a `label_column` that lists several.
    label_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        if self.transform not in (None, *TRANSFORMS):
            raise ValueError(
                f"`transform` must be one of {', '.join(TRANSFORMS)}, not {self.transform!r}."
            )
        if self.cofactor is not None and not 0 < self.cofactor < float("inf"):
            raise ValueError(f"`cofactor` must be a positive number, not {self.cofactor!r}.")
        for name in ("encoding", "labels_encoding"):
            try:
                "a".encode(getattr(self, name) or "utf-8")
            except LookupError:
                raise ValueError(
                    f"`{name}` must name a text encoding, such as cp1252 or utf-16, "
                    f"not {getattr(self, name)!r}."
                ) from None
        for name in _LISTS:
            if (given := getattr(self, name)) is None:
                object.__setattr__(self, name, ())
            elif isinstance(given, str | int | PathLike):
                object.__setattr__(self, name, (given,))
        self._settle_task()
        are_listed = isinstance(self.labels, list | tuple)
        if not are_listed or not all(isinstance(path, str | PathLike) for path in self.labels):
            raise ValueError(
                "`labels` takes the path of a table of bag ids and labels, or several."
            )

    def _settle_task(self) -> None:
        """Let the columns that are named imply the task."""
        if self.task not in (None, *TASKS):
            raise ValueError(f"`task` must be one of {', '.join(TASKS)}, not {self.task!r}.")
        named: Any = self.label_column
        if isinstance(named, list | tuple):
            object.__setattr__(self, "label_column", named[0] if len(named) == 1 else None)
            object.__setattr__(self, "label_columns", named if len(named) > 1 else ())
        for task, given, what in (
            ("survival", self.time_column or self.event_column, "`time_column` and `event_column`"),
            ("multilabel", self.label_columns, "Several of `label_column`"),
        ):
            if given and self.task not in (None, "auto", task):
                raise ValueError(f"{what} are for the task {task}, not {self.task}.")
            if given:
                object.__setattr__(self, "task", task)

    @property
    def bag_level(self) -> list[str]:
        """The columns that describe whole bags: times, events, 0/1 labels and covariates."""
        survival = [self.time_column or "time", (self.event_column or "event").partition("=")[0]]
        return [*survival * (self.task == "survival"), *self.label_columns, *self.covariates]

    @property
    def named_columns(self) -> list[str | int]:
        """The columns that the user gave a role."""
        roles = [column for name in ROLE_OPTIONS if (column := getattr(self, name)) is not None]
        return [*roles, *self.bag_level]

    @property
    def role_names(self) -> list[str | int]:
        """Those columns, and the ones that had a role in the model's training data."""
        recalled = (column for name in ROLE_OPTIONS for column in self.recalled.get(name, ()))
        return [*self.named_columns, *recalled]

    @property
    def recalled(self) -> dict[str, list[Any]]:
        """The values of each option with which the model's training data was read."""
        return dict(getattr(self.model, "provenance_", {}).get("options", {}))

    def recalled_columns(self, keyword: str, header: Sequence[str]) -> list[int]:
        """Find the columns of a table that an option named for the model's training data."""
        wanted = self.recalled.get(keyword, ())
        found = (find_column(stored_names(header), name, by_number=False) for name in wanted)
        return [at for at in found if at is not None]

    def given_columns(
        self, keyword: str, header: Sequence[str], by_number: bool = True
    ) -> set[int]:
        """Find the columns of a table that the user lists for an option."""
        given = (find_column(header, wanted, by_number) for wanted in getattr(self, keyword))
        return {at for at in given if at is not None}

    def listed_columns(self, keyword: str, header: Sequence[str]) -> set[int]:
        """Find the columns of a table that an option lists, now or in the model."""
        return self.given_columns(keyword, header).union(self.recalled_columns(keyword, header))

    def feature_columns(self, header: Sequence[str]) -> set[int]:
        """Find the columns of a table that are features whatever they look like."""
        fitted = set(map(loose_name, self.model_features))
        needed = {at for at, name in enumerate(header) if fitted and loose_name(name) in fitted}
        return needed | self.listed_columns("keep_columns", header)

    @property
    def model_features(self) -> tuple[str, ...]:
        """The feature names that the model was fitted on, if there is one and it has them."""
        return tuple(getattr(self.model, "feature_names_in_", ()))

    @property
    def model_width(self) -> int | None:
        """The number of features that the model was fitted on."""
        return getattr(self.model, "n_features_in_", None)

    @property
    def model_labels(self) -> list[str]:
        """The labels of a model that gives each bag several."""
        return self.model_classes or getattr(self.model, "provenance_", {}).get("label_names", [])

    @property
    def model_classes(self) -> list[str]:
        """The model's classes, as text."""
        return [str(name) for name in getattr(self.model, "classes_", ())]
