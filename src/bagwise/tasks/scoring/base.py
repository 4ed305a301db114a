"""What a task supplies to be evaluated. Intervals, paired tests, tables and plots follow."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags

NOVEL = "(novel)"

Names = NDArray[np.str_]
Targets = NDArray[Any]


@dataclass(frozen=True)
class Measure:
    """What a measure is called and means, and how its interval and its paired test are made.

    Attributes
    ----------
    heading : str
    definition : str
        Words that can follow "The <heading> is".
    is_main : bool
        Whether it stands in the first table.
    interval : {"share", "percentile", None}
        "share" is for a measure between 0 and 1, whose interval must not vanish at either end.
    is_loss : bool
        Whether lower is better.
    uses_ranks : bool
        Whether only the order of the answers' numbers matters.
    has_units : bool
        Whether it is in the units of the label, so that data sets cannot be averaged.
    can_judge : bool
        False for one that describes a single class, or the data, and so cannot rank methods.
    mean_of : str
        The measure whose mean over the parts this one is, if any.
    """

    heading: str
    definition: str = ""
    is_main: bool = False
    interval: Literal["share", "percentile"] | None = "share"
    is_loss: bool = False
    uses_ranks: bool = False
    has_units: bool = False
    can_judge: bool = True
    mean_of: str = ""

    @property
    def sign(self) -> int:
        """-1 if lower is better, and otherwise 1."""
        return -1 if self.is_loss else 1


class Key(NamedTuple):
    """A measure, of the whole or of one `part`, such as a class."""

    measure: str
    part: str = ""

    @property
    def column(self) -> str:
        """Its name in a table."""
        return f"{self.measure}_{self.part}" if self.part else self.measure


class Scoring(ABC):
    """How one kind of label is scored. Targets are any array with a row for each bag."""

    measures: ClassVar[dict[str, Measure]]
    headline: ClassVar[str]
    """The measure that methods are usually ranked by."""
    signal: ClassVar[str]
    """The measure that best shows whether anything was learned, as it needs no threshold."""
    part_name: ClassVar[str] = "class"
    """What a `Key.part` is."""
    positive: str | None = None
    """The class that curves and one-sided measures are for, if there is one."""

    def fitted_to(self, targets: Targets, positive: str | None = None) -> Self:
        """Return the scoring of a data set that has these targets."""
        return self

    @abstractmethod
    def answers(self, model: Any, bags: Bags, targets: Targets) -> Columns:
        """Return flat columns, from ``prediction`` on, of any model fitted to `targets`."""

    @abstractmethod
    def figures(self, truth: Targets, answers: Columns, weights: Floats) -> dict[Key, Floats]:
        """Return each measure once per row of `weights`, which says how often each bag counts.

        An undefined figure is NaN.
        """

    @abstractmethod
    def chance(self, truth: Targets) -> dict[Key, float]:
        """Return what answers that ignore the bags would score, for the measures where it tells."""

    @abstractmethod
    def inner_score(self, model: Any, bags: Bags, targets: Targets) -> float:
        """Score a tuning candidate on training bags that it has not seen."""

    def supports(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        """Count the families behind each share that does not rest on all of them."""
        return {}

    def evidence(self, truth: Targets, families: Codes, answers: Columns) -> dict[Key, float]:
        """Say how much these bags count in a mean over sites, if not by their number."""
        return self.supports(truth, families, answers)

    def deciding_measure(self, targets: list[Targets]) -> str:
        """Choose the measure by which methods are judged on data sets with these targets."""
        return self.headline

    def merge(self, answers: Columns, groups: Codes) -> Columns:
        """Give one answer per group: the mean of numbers, and the commonest of anything else."""
        sizes = np.bincount(groups)
        return {
            name: np.bincount(groups, each) / sizes
            if each.dtype.kind == "f"
            else _commonest(each, groups)
            for name, each in answers.items()
        }

    def ranked(self, answers: Columns) -> Columns:
        """Replace numbers by their ranks, so that two methods' answers can be mixed."""
        return {
            name: rankdata(each, nan_policy="omit") if each.dtype.kind == "f" else each
            for name, each in answers.items()
        }

    def unanswered(self, column: str) -> float:
        """Return what stands in a column of answers that one fold's model did not give."""
        return np.nan

    def rows(self, truth: Targets, answers: Columns) -> Columns:
        """Return the columns of ``--predictions``, from ``label`` on."""
        return {"label": truth} | answers

    def baselines(self, answers: Columns) -> dict[str, Columns]:
        """Return, by name, plainer answers from the same fit, which the method should beat."""
        return {}

    def rankings(self, truth: Targets, answers: Columns) -> dict[str, tuple[Mask, Floats]]:
        """For each class that has a curve, return which bags are of it, and their scores."""
        return {}

    def class_pairs(self, truth: Targets, answers: Columns) -> tuple[Names, Names] | None:
        """Return each bag's true and predicted class, if the answers are classes."""
        return None

    def as_matrix(self, truth: Targets) -> Floats:
        """Return the targets as columns of numbers whose means predict them."""
        return np.asarray(truth, float).reshape(len(truth), -1)

    def answers_from(self, means: Floats) -> Columns:
        """Return the answers that such means amount to."""
        return {"prediction": means[:, 0]}


def count_families(families: Codes, among: Mask) -> int:
    """Count the families that have a marked row, but never return 0."""
    return max(1, len(np.unique(families[among])))


def mean_of_defined(figures: list[Floats], n_draws: int) -> Floats:
    """Average several figures in each draw, leaving out those that are NaN there."""
    table = np.reshape(figures, (-1, n_draws))
    return ratio(np.nansum(table, axis=0), np.isfinite(table).sum(axis=0))


def ratio(part: Floats, whole: Floats) -> Floats:
    """Divide, with NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _commonest(values: NDArray[Any], groups: Codes) -> NDArray[Any]:
    """Return each group's commonest value; of several, the one that comes first in it."""
    codes = np.unique(values, return_inverse=True)[1]
    _, pairs, counts = np.unique(groups * len(codes) + codes, False, True, True)
    order = np.lexsort((-counts[pairs], groups))
    return values[order[np.unique(groups[order], return_index=True)[1]]]
