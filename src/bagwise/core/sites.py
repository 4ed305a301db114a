"""Keep the promises for bags from a site, such as a hospital, that the model has not seen.

Known classes look more novel there. Scoring each training bag without its whole site shows by how
much, and the novelty of such bags is lowered to match.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import number_families
from bagwise.core.conformal import Conformal

_FEWEST_SITES = 3
_RATES = np.array([1, 0.9, 0.7, 0.5, 0.35, 0.25, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01, 0])

Sites = NDArray[np.str_]
"""A hash of each bag's site, which a model may keep; blank where it is not known."""


def is_unseen(sites: Sites, training_sites: Sites) -> Mask:
    """Mark the bags that may come from another site than the training bags did."""
    known = training_sites[training_sites != ""]
    return ~np.isin(sites, known) & bool(len(known))


def site_partition(sites: Sites, families: Codes) -> Codes | None:
    """Number the sites, joining any that share a family; None if too few can be held out."""
    if not (sites != "").any():
        return None
    partition = number_families(sites, families)
    return partition if len(np.unique(partition[sites != ""])) >= _FEWEST_SITES else None


@stored("SiteAllowance", "at_new_site allowance")
@dataclass(frozen=True)
class SiteAllowance:
    """What to take from each novelty score `at_new_site`, to make it as rare as at a seen one."""

    at_new_site: Floats
    allowance: Floats

    @classmethod
    def fit(cls, usual: Floats, without_site: Floats, sites: Codes, highest: float) -> Self:
        """Match the quantiles of held-out novelty. Far bags, which reach `highest`, get nothing."""
        # A site's bags err together, so each rate is read off further out than for single bags.
        doubt = Conformal.fit(without_site, sites, len(sites)).lowest_rate - 1 / (len(sites) + 1)
        further = np.maximum((_RATES - doubt) / (1 - doubt), _RATES / 2)
        new, seen = np.quantile(without_site, 1 - further), np.quantile(usual, 1 - _RATES)
        is_below = new < highest
        allowance = np.maximum(new - seen, 0)[is_below]
        return cls(np.append(new[is_below], highest), np.append(allowance, 0))

    def apply(self, novelty: Floats, at_new_site: Mask) -> Floats:
        """Lower the novelty of the bags that are `at_new_site`."""
        return novelty - at_new_site * np.interp(novelty, self.at_new_site, self.allowance)
