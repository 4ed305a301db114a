"""What a reader returns: bags, or rows that have yet to be gathered into bags."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise.bags import Bags
from bagwise.tables.grouping import Coded
from bagwise.tables.schema import Schema
from bagwise.tables.table import Table, Texts

# Where a reader may find labels, other than in a column.
OWN_LABELS = "the file's own labels"
FOLDERS = "the names of the folders"


@dataclass(frozen=True)
class Contents:
    """Everything read from one file or folder.

    Attributes
    ----------
    bags : Bags
    y : ndarray of shape (n_bags,), or None if there are no labels
        A missing text label is "". A file that gives bags several labels has a matrix of 1, 0 and
        NaN, whose columns ``bags.provenance["label_names"]`` names.
    format : str
        The kind of input, in words.
    notes : tuple of str
        Routine assumptions, which ``bagwise inspect`` shows.
    warnings : tuple of str
        What the user must be told whatever they run, such as a column that was dropped.
    label_question : str, optional
        Why `y` is None although the file has labels, and the options that settle it.
    bag_columns : dict of str to ndarray of shape (n_bags,)
        Every column that has one value per bag and is neither a feature nor ignored, as text.
        A bag without a value has "".
    split : ndarray of shape (n_bags,), optional
        Each bag's part of the user's own split: "train", "val", "test", a fold, a site, or "".
    group_column : str, optional
        The column that gave the groups.
    task : {"regression", "survival", "multilabel"}, optional
        What `y` is, unless it is classes.
    records : dict of str to ndarray of shape (n_bags,)
        For documents from a table or an export of references: each one's ``title``, ``doi``,
        ``authors``, ``year`` and ``journal`` ("" if it has none), and its encoded ``text``.
    schema : Schema
        What each column was taken for.
    labels_from : str
        Where a reader found `y`, in words.
    """

    bags: Bags
    y: NDArray[Any] | None
    format: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    label_question: str | None = None
    bag_columns: dict[str, NDArray[np.str_]] = field(default_factory=dict)
    split: NDArray[np.str_] | None = None
    group_column: str | None = None
    task: str | None = None
    records: dict[str, NDArray[np.object_]] = field(default_factory=dict)
    schema: Schema = field(default_factory=Schema)
    labels_from: str = OWN_LABELS

    @property
    def unused_columns(self) -> dict[str, Texts]:
        """Those of `bag_columns` that have no role."""
        used = {each.name for each in self.schema.assignments if each.role != "unused"}
        return {name: cells for name, cells in self.bag_columns.items() if name not in used}

    def take(self, chosen: ArrayLike) -> "Contents":
        """Keep the bags at some positions, or under a mask, with all that is known of them."""
        positions = np.arange(len(self.bags))[np.asarray(chosen)]
        return replace(
            self,
            bags=self.bags[positions],
            y=None if self.y is None else self.y[positions],
            bag_columns={name: cells[positions] for name, cells in self.bag_columns.items()},
            records={name: cells[positions] for name, cells in self.records.items()},
            split=None if self.split is None else self.split[positions],
        )


@dataclass(frozen=True)
class Matrix:
    """Features that come as one dense or sparse array, with a row for each instance."""

    values: Any
    names: list[str]
    origins: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Rows:
    """A table with a row for each instance or document, and what its format says of the columns.

    Attributes
    ----------
    table : Table
    format : str
    matrix : Matrix, optional
        The features, if they are not columns of the table.
    files : Coded, optional
        The id of each row's file, where each file is a bag.
    bag, labels, unused : positions of columns
        Those that the format declares.
    may_label_instances : bool
        Whether a bag whose rows are both positive and negative is positive.
    transform : str, optional
        What the field usually does to such values.
    cofactor : float, optional
        That of the transform "arcsinh".
    """

    table: Table
    format: str
    matrix: Matrix | None = None
    files: Coded | None = None
    bag: int | None = None
    labels: tuple[int, ...] = ()
    unused: tuple[int, ...] = ()
    may_label_instances: bool = False
    transform: str | None = None
    cofactor: float | None = None
