"""What can pass for a new class: a new site, or a known class that has drifted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.core.batch import known_bags_look_odd
from bagwise.novelty.shift import find_shift

_LARGE_MAJORITY = 0.8
_SHARE_OF_SITE = 0.6
_MISSING, _PRESENT = 0.25, 2 / 3
_STILL_CLOSE = 0.35
_LEAST_USUAL = 0.1


@dataclass(frozen=True)
class Lookalike:
    """A group of novel bags that something other than a new class explains.

    Attributes
    ----------
    cause : {"site", "drift"}
        "site" if the bags come from a new site or scanner, and "drift" if they look like a known
        class that has changed over time.
    members : ndarray of int
        Their positions in the batch.
    summary : str
        The explanation, in a sentence.
    """

    cause: str
    members: Positions
    summary: str


@dataclass(frozen=True)
class BatchContext:
    """What is known of a batch besides how alike its bags are.

    Attributes
    ----------
    model : fitted open-set estimator
    batch : Bags
    class_scores : ndarray of shape (n_bags, n_classes)
        With each bag judged alone.
    is_novel, at_new_site : ndarray of bool
    periods : ndarray of int
        Which of several pooled batches each bag came in.
    is_shifted : bool
        Whether even its typical bags differ from the training bags, for no known reason.
    """

    model: Any
    batch: Bags
    class_scores: Floats
    is_novel: Mask
    at_new_site: Mask
    periods: Codes
    is_shifted: bool

    def explain(self, members: Positions) -> Lookalike | None:
        """Return what else explains this group, or None if it stands as a candidate class."""
        count = f"{len(members):,} similar bags"
        if sites := self._own_sites(members):
            text = f"{count} coincide with the new site {' and '.join(map(repr, sites))}"
            return Lookalike("site", members, f"{text}, which may be all that is new in them.")
        if (name := self._drifted_class(members)) is not None:
            text = f"{count} look like the class {name!r} having drifted: they are nearest to it"
            return Lookalike(
                "drift", members, f"{text}, and its usual bags are missing beside them."
            )
        if self.is_shifted and not self._is_beyond_the_shift(members):
            text = f"{count} may be a new class, but a new site or scanner explains them as well"
            return Lookalike("site", members, f"{text}.")
        return None

    def _is_beyond_the_shift(self, members: Positions) -> bool:
        """Tell whether a group is more novel than any training bag, while known bags look usual."""
        pvalues = self.model.novelty_pvalue(self.batch)
        is_usual = np.mean(pvalues > 0.5) > _LEAST_USUAL and not known_bags_look_odd(pvalues)
        return is_usual and np.median(pvalues[members]) <= self.model.calibration_.lowest_rate

    def _own_sites(self, members: Positions) -> list[str]:
        """Return the one or two new sites whose bags of some class make up the group, if any."""
        if self.batch.sites is None:
            return []
        sites, nearest = self.batch.sites, self.class_scores.argmax(axis=1)
        names, counts = np.unique(sites[members[self.at_new_site[members]]], return_counts=True)
        order = np.argsort(-counts, kind="stable")[:2]
        enough = np.flatnonzero(counts[order].cumsum() >= _LARGE_MAJORITY * len(members))
        if not len(enough):
            return []
        chosen = names[order[: enough[0] + 1]]
        peers = np.isin(sites, chosen) & (nearest == np.bincount(nearest[members]).argmax())
        return chosen.tolist() if self.is_novel[peers].mean() >= _SHARE_OF_SITE else []

    def _drifted_class(self, members: Positions) -> Any:
        """Return the class that the group has taken the place of, if it still resembles it."""
        nearest, n_classes = self.class_scores.argmax(axis=1), self.class_scores.shape[1]
        votes = np.bincount(nearest[members], minlength=n_classes)
        if n_classes < 2 or votes.max() < _LARGE_MAJORITY * len(members):
            return None
        # Each batch counts by its part in the group, so that the time before the drift does not.
        parts = np.bincount(self.periods[members], minlength=self.periods.max() + 1)
        weights = (parts / parts.max())[self.periods]
        usual = np.bincount(nearest, weights * ~self.is_novel, n_classes)
        is_present = usual > _MISSING * weights[members].sum()
        if is_present[votes.argmax()] or is_present.sum() < _PRESENT * (n_classes - 1):
            return None
        if np.median(self.class_scores[members].max(axis=1)) < _STILL_CLOSE:
            shift = find_shift(self.model, self.batch[members], np.ones(len(members), bool))
            if not (shift and shift.has_known_shape):
                return None
        return self.model.classes_.tolist()[votes.argmax()]
