"""What the detectors of `DetectThenClassify` share: a threshold from held-out scores."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from bagwise import labels
from bagwise.bags import Bags
from bagwise.base import BagEstimator, Codes, Floats
from bagwise.messages import warn
from bagwise.parameters import SHARE
from bagwise.solvers.folds import assign_folds

SCALABLE_ADVICE = "OpenSetClassifier (--method open-set) grows in proportion to the data."


class Detector(BagEstimator):
    """Tells bags like the training bags from others.

    A subclass writes ``_novelty(bags)``, and ``_fit(bags, codes)``, which returns each training
    bag's novelty as judged without that bag and its group. It may write ``_instance_novelty``.

    Attributes
    ----------
    held_out_novelty_ : ndarray of shape (n_bags,)
    threshold_ : float
        The conformal quantile of those scores for `false_novel_rate`.
    """

    _constraints: ClassVar = {"false_novel_rate": SHARE}
    false_novel_rate: float
    _instance_novelty: Any

    def fit(self, bags: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Learn from bags of known classes. Only `OCMIL` uses `y`, and needs none."""
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            if not group_numbers(checked).any():
                unit = "bags" if checked.groups is None else "groups"
                raise ValueError(f"A threshold from held-out scores needs at least two {unit}.")
            given = np.zeros(len(checked)) if y is None else labels.as_labels(y, len(checked))
            codes = np.unique_inverse(given.astype(str)).inverse_indices
            self.held_out_novelty_ = self._fit(checked, codes)
            self.threshold_ = self._threshold(np.sort(self.held_out_novelty_))
        return self

    def novelty_score(self, bags: Any) -> Floats:
        """Return how unlike the training bags each bag is; higher is more novel."""
        return self._in_blocks(self._novelty, bags)

    def is_novel(self, bags: Any) -> NDArray[np.bool_]:
        """Return ``novelty_score(bags) > threshold_``."""
        return self.novelty_score(bags) > self.threshold_

    @available_if(lambda detector: hasattr(detector, "_instance_novelty"))
    def instance_scores(self, bags: Any) -> list[Floats]:
        """Return one array per bag: how unlike the training instances each instance is."""
        return self._per_instance(self._instance_novelty, bags)

    def _threshold(self, ascending: Floats) -> float:
        n_bags = len(ascending)
        n_above = math.floor(self.false_novel_rate * (n_bags + 1) + 1e-9)
        if n_above == 0:
            warn(
                f"false_novel_rate={self.false_novel_rate:g} needs at least "
                f"{math.ceil(1 / self.false_novel_rate) - 1} training bags. With {n_bags}, expect "
                f"{1 / (n_bags + 1):.0%} of known bags to be called novel."
            )
        return float(ascending[-max(n_above, 1)])

    def _fit(self, bags: Bags, codes: Codes) -> Floats:
        raise NotImplementedError

    def _novelty(self, bags: Bags) -> Floats:
        raise NotImplementedError


def group_numbers(bags: Bags) -> Codes:
    """Number the groups from 0; without groups, each bag is its own."""
    if bags.groups is None:
        return np.arange(len(bags))
    return np.unique_inverse(bags.groups).inverse_indices


def held_out_masks(
    bags: Bags, codes: Codes, n_folds: int, rng: np.random.Generator
) -> Iterator[NDArray[np.bool_]]:
    """Mark the bags of each fold in turn."""
    folds = assign_folds(codes, bags.groups, n_folds, rng)
    return (folds == fold for fold in np.unique(folds))
