"""What a classifier remembers of its training bags, so that it can learn more."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.stored import stored
from bagwise._splitting.identity import Identities
from bagwise.bags import Bags
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training

_FINE_STEP, _COARSE_STEP, _MANY_SCORES = 2**-14, 2**-5, 2**19  # coarse ones pack well


@stored("Retained", "identities codes weights sizes covariates reserved bags held_out")
@dataclass(frozen=True)
class Retained:
    """What an update needs of the training bags. With `bags`, it is a fit from scratch.

    `held_out` has their scores without their families and, if sites are known, without those.
    Its shape is (1 or 2, n_bags, n_classes); files of earlier formats have none.
    """

    identities: Identities
    codes: Codes
    weights: Floats
    sizes: Positions
    covariates: Columns
    reserved: Mask
    bags: Bags | None
    held_out: Floats | None

    @classmethod
    def of(cls, training: Training, held_out: HeldOut, given_weights: Floats) -> Self:
        """Keep every bag with its instances, or else the retained ones without."""
        rows, bags = training.plan.retained, None
        if not training.keeps_summaries:
            rows, reduced = np.arange(len(training.targets)), training.bags
            bags = (
                reduced.sample.bags
                if reduced.reduction.is_identity
                else reduced.original.detached()
            )
        scores = np.array(
            [each[rows] for each in (held_out.bags, held_out.without_site) if len(each)]
        )
        step = _FINE_STEP if scores.size < _MANY_SCORES else _COARSE_STEP
        return cls(
            training.identities[rows],
            training.strata[rows],
            given_weights[rows],
            training.sizes[rows],
            {name: values[rows] for name, values in training.covariates.items()},
            training.plan.reserved[rows],
            bags,
            (np.rint(scores / step) * step + 0).astype(np.float32),
        )
