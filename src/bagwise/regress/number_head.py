"""What the estimators of one number per bag share."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise.bags import Bags
from bagwise.core.members.bag_kernels import BAG_KERNELS
from bagwise.core.members.key_instances import KEY_INSTANCES
from bagwise.core.members.pooled_ridge import POOLED_RANKS, POOLED_Z_SCORES
from bagwise.core.members.pooled_trees import POOLED_TREES
from bagwise.core.members.sum_ridge import SUM_RIDGE
from bagwise.core.target_head import TargetHead

_BAGS_PER_STRATUM, _MOST_STRATA = 20, 10


class NumberHead(TargetHead):
    """A head whose prediction moves by ``scale_`` for each unit of the stack's one score."""

    learners = (BAG_KERNELS, POOLED_RANKS, POOLED_Z_SCORES, SUM_RIDGE, POOLED_TREES, *KEY_INSTANCES)
    _stored = "scale_"
    scale_: float

    def predict(self, bags: Any) -> Floats:
        """Return one number per bag.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        return self._answer(bags, "prediction")

    def instance_scores(self, bags: Any, label: Any = None) -> list[Floats]:
        """Return one array per bag: how far each instance raises or lowers the prediction.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        label : None, optional
            Must be None. It is there so that all estimators can be called alike.

        Returns
        -------
        list of ndarray of shape (n_instances,)
        """
        if label is not None:
            raise ValueError(
                f"{type(self).__name__} has no classes, such as {label!r}: it predicts a number. "
                "Leave the label out."
            )
        return self._per_instance(self._instance_scores, bags)

    def _instance_scores(self, block: Bags) -> Floats:
        return self.stack_.instance_scores(block, np.full((len(block), 1), self.scale_))


def quantile_strata(values: Floats) -> Codes:
    """Number equally full ranges of the values, for folds to spread evenly."""
    n_strata = np.clip(len(values) // _BAGS_PER_STRATUM, 1, _MOST_STRATA)
    edges = np.quantile(values, np.arange(1, n_strata) / n_strata)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
