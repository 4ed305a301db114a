"""The head for targets other than classes: numbers, censored times, several labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from bagwise._arrays.covariates import require_values
from bagwise._arrays.targets import has_target
from bagwise._arrays.types import Mask, Positions
from bagwise._runtime.messages import warn
from bagwise.bags import Bags
from bagwise.core.head import Head, Targets
from bagwise.core.training import Training
from bagwise.embedding.plan import LANDMARKS_RULE
from bagwise.parameters import POSITIVE, one_of

_PENALTIES = (0.003, 0.03, 0.3, 3.0)


class TargetHead(Head):
    """A subclass writes `_read_labels`, which checks `y`, and `_targets`, for the known ones."""

    _constraints = {"penalty": one_of("auto") | POSITIVE, "landmarks": LANDMARKS_RULE}
    penalty: Any

    def fit(self, bags: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Learn from the bags that have a target; the others are left out and counted.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Each bag has a row for each instance, and all have the same features as columns.
        y
            What to predict for each bag, in a form that the estimator's description gives.
        groups : array of shape (n_bags,), default=bags.groups
            The patient or other source of each bag. Bags of one group are held out together, so
            that the model is not rewarded for recognising the patient.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            labels = self._read_labels(y, checked)
            if (known := has_target(labels)).sum() < 2:
                raise ValueError(f"Only {known.sum()} of the {len(known)} bags have a target.")
            if not known.all():
                warn(f"{np.sum(~known)} of {len(known)} bags have no target and were left out.")
                checked, labels = checked[known], labels[known]
            require_values(checked.covariates, checked.ids)
            self._learn(*self._subsample(checked, self._targets(labels, checked)))
        return self

    def _read_labels(self, y: Any, bags: Bags) -> NDArray[Any]:
        raise NotImplementedError

    def _targets(self, labels: NDArray[Any], bags: Bags) -> Targets:
        raise NotImplementedError

    def _probed(self, targets: Targets, reserved: Mask, rng: np.random.Generator) -> Positions:
        return np.arange(0)  # a part of a bag need not have the target of the whole

    def _settings(self, bags: Bags, targets: Targets, n_landmarks: int) -> dict[str, Any]:
        penalties = _PENALTIES if self.penalty == "auto" else (self.penalty,)
        return super()._settings(bags, targets, n_landmarks) | {"penalties": penalties}

    def _check_families(self, training: Training) -> None:
        if not training.plan.families.any():
            raise ValueError(
                "The training bags are all identical or all of one group, so none can be held out "
                "to measure the model's errors. Give bags of more groups, or leave the groups out."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
