"""What the detectors of `DetectThenClassify` share: a threshold from held-out scores."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from bagwise._arrays import labels
from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.base import BagEstimator
from bagwise.core.conformal import Conformal
from bagwise.parameters import SHARE

SCALABLE_ADVICE = "`OpenSetClassifier` grows in proportion to the data."


class Detector(BagEstimator):
    """Tells bags like the training bags from others.

    A subclass writes ``_novelty(bags)``, and ``_fit(bags, codes, families)``, which returns each
    training bag's novelty as judged without its family. It may write ``_instance_novelty``.

    Attributes
    ----------
    held_out_novelty_ : ndarray of shape (n_bags,)
    threshold_ : float
        The conformal quantile of those scores for `false_novel_rate`.
    """

    _stored = "held_out_novelty_ calibration_ threshold_"
    _constraints = {"false_novel_rate": SHARE}
    false_novel_rate: float
    _instance_novelty: Any

    def fit(self, bags: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Learn what the bags of the known classes look like.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The training bags. Each has a row for each of its instances, and a column for each
            feature. Bags may differ in their number of rows.
        y : array of shape (n_bags,), optional
            The class of each bag. Only `OCMIL` uses it, and takes all bags as one class without it.
        groups : array of shape (n_bags,), optional
            Which bags have one source, such as a patient. Bags of one group are held out together
            when the model tests itself, so that it does not overrate its answers for new groups.
            The default is ``bags.groups``.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            self._check_size(checked)
            if not (families := families_of(checked)).any():
                raise ValueError(
                    "Setting the novelty threshold needs at least two bags that are neither "
                    "identical nor of one group, because each is tested against the others. Add "
                    "bags from another group."
                )
            given = np.zeros(len(checked)) if y is None else labels.as_labels(y, len(checked))
            codes = np.unique_inverse(given.astype(str)).inverse_indices
            self.held_out_novelty_ = novelty = self._fit(checked, codes, families)
            self.calibration_ = Conformal.fit(novelty, families, len(novelty), novelty.max())
            self.threshold_ = float(self.calibration_.threshold(self.false_novel_rate))
            if not self.calibration_.can_promise(self.false_novel_rate):
                warn(
                    f"{self.calibration_.describe_shortage(self.false_novel_rate)} Expect "
                    f"{self.calibration_.lowest_rate:.0%} of known bags to be called novel. Add "
                    "training bags, or raise `false_novel_rate`."
                )
        return self

    def novelty_score(self, bags: Any) -> Floats:
        """Return how unlike the training bags each bag is; higher is more novel.

        Returns
        -------
        ndarray of shape (n_bags,)
        """
        return self._in_blocks(self._novelty, bags)

    def is_novel(self, bags: Any) -> Mask:
        """Tell which bags are unlike the training bags: ``novelty_score(bags) > threshold_``.

        Returns
        -------
        ndarray of bool of shape (n_bags,)
        """
        return self.novelty_score(bags) > self.threshold_

    @available_if(lambda detector: hasattr(detector, "_instance_novelty"))
    def instance_scores(self, bags: Any) -> list[Floats]:
        """Return one array per bag: how unlike the training instances each instance is.

        Returns
        -------
        list of ndarray of shape (n_instances,)
        """
        return self._per_instance(self._instance_novelty, bags)

    def _check_size(self, bags: Bags) -> None:
        """Refuse bags that are too many for this method, before any is read."""

    def _fit(self, bags: Bags, codes: Codes, families: Codes) -> Floats:
        raise NotImplementedError

    def _novelty(self, bags: Bags) -> Floats:
        raise NotImplementedError
