"""The members of `PUClassifier`, and how much each counts in scores and in explanations."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit

from bagwise._arrays.types import Floats, Mask
from bagwise.bags import Bags
from bagwise.blockwise import side_by_side
from bagwise.core.stack import Stack
from bagwise.pu.held_out import checked_sigmoid, spread
from bagwise.pu.keys import KeyRanker
from bagwise.pu.pooled import ColumnRanker, MeanRanker
from bagwise.pu.rankers import ChamferRanker, InstanceRanker, LandmarkRanker
from bagwise.pu.references import References
from bagwise.pu.training import MarkedTraining

LEARNERS: tuple[Any, ...] = (
    ChamferRanker.fit,
    LandmarkRanker.fit,
    InstanceRanker.fit,
    MeanRanker.fit,
    ColumnRanker.fit,
    KeyRanker.as_given,
    KeyRanker.standardised,
)
_CHAMFER, _LANDMARK, _INSTANCE, _MEANS, _COLUMNS, _KEYS, _STANDARDISED_KEYS = range(len(LEARNERS))
_SEARCHES = [_KEYS, _STANDARDISED_KEYS]
_NEGLIGIBLE = 0.005
_REJECTED_WEIGHT = 10.0


@dataclass(frozen=True)
class Mixture:
    """The fitted members, and their held-out scores of the bags and then the probes.

    `says` sum to 1. `shares` are those on the scale where the unlabelled bags' spread is 1.
    """

    members: tuple[Any, ...]
    says: Floats
    shares: Floats
    held_out: Floats

    @classmethod
    def fit(cls, training: MarkedTraining, negatives: Mask | None) -> Self:
        """Fit and mix the members."""
        if negatives is not None:
            training = replace(training, weights=_weights(training, negatives))
        fits = side_by_side([partial(learn, training) for learn in LEARNERS], training.bags)
        members, scores = zip(*fits, strict=True)
        by_member, is_labelled = np.hstack([each[0] for each in scores]), training.folds.is_labelled
        labelled, unlabelled = (
            by_member[: len(side)][side] for side in (is_labelled, ~is_labelled)
        )
        says = _says(labelled, unlabelled, _length(training.bags), negatives is not None)
        shares = says / np.array([spread(each) for each in unlabelled.T])
        shares /= spread(unlabelled @ shares)
        return cls(members, says, shares, by_member @ shares)

    @property
    def instance_say(self) -> float:
        """The say of the members that look for single instances."""
        return float(self.says[[_LANDMARK, _INSTANCE, *_SEARCHES]].sum())

    def stack(self, training: MarkedTraining, decisions: Floats) -> Stack:
        """Settle the members' voices in explanations, given the held-out decision values.

        The searches speak as far as they count, and more in long bags, where they point best. The
        columns speak only if they carry the answer. The chamfer ranker speaks for the rest.
        """
        references = training.references
        chamfer = replace(self.members[_CHAMFER], contrast=_contrast(references, decisions))
        members, voices = (chamfer, *self.members[1:]), np.zeros(len(self.members))
        voices[_SEARCHES] = self.says[_SEARCHES]
        voices[_COLUMNS] = self.says[_COLUMNS] * (self.says[_COLUMNS] > 0.5)
        voices[_CHAMFER] = 1 - voices.sum()
        voices[_KEYS] += np.clip(_length(training.bags) / 3 - 1, 0, 1) * voices[_CHAMFER]
        voices[voices < 0.05] = 0
        # Reference bags are trimmed, so they are a cheap measure of each member's scale.
        sample, scaler = references.bags, references.scaler
        sample = sample.with_instances(sample.instances * scaler.scale + scaler.centre)
        for heard in np.flatnonzero(voices):
            voices[heard] /= spread(
                members[heard].instance_scores(sample, np.ones((len(sample), 1)))
            )
        return Stack(members, self.shares, voices, training.bags.ids)


def _length(bags: Bags) -> float:
    """Return from 1, for bags of up to ten instances, to 6 for those of sixty or more."""
    return float(np.clip(np.median(bags.sizes) / 10, 1, 6))


def _weights(training: MarkedTraining, negatives: Mask) -> Floats:
    """Count a rejected bag for many unlabelled ones, and those as far as they look negative."""
    is_labelled = training.folds.is_labelled
    weights = np.where(negatives, _REJECTED_WEIGHT, 1.0)
    scores = MeanRanker.fit(replace(training, weights=weights))[1][0, : len(weights), 0]
    slope, middle = checked_sigmoid(scores, is_labelled, negatives)
    return np.where(is_labelled | negatives, weights, 0.01 + expit(slope * (middle - scores)))


def _says(labelled: Floats, unlabelled: Floats, length: float, in_rounds: bool) -> Floats:
    """Weigh each member by Welch's t for its labelled bags above the unlabelled.

    With equal weights, those that see only noise would drown the one that sees the keys.
    """
    variances = np.square([spread(each) for each in unlabelled.T])
    errors = np.sqrt(labelled.var(axis=0) / len(labelled) + variances / len(unlabelled))
    t = np.maximum(labelled.mean(axis=0) - unlabelled.mean(axis=0), 0) / errors
    says = (1 + t**2) * np.exp((t - t.max()) / 4)
    says[_LANDMARK] *= 2  # it adds more to the others than its t shows
    # The means mostly repeat the first three, but are the least misled by hits from a ranking.
    says[_MEANS] *= 2.0 if in_rounds else 0.4
    # What picks a few columns or instances is all or nothing, so it counts only if it leads. The
    # longer the bags, the more the others dilute a key, and the less a search has to prove.
    says[_COLUMNS] *= expit(2 * (t[_COLUMNS] - t[:_COLUMNS].max() - 1))
    leads = t[_SEARCHES] - t[:_KEYS].max() - np.arange(2) - 1 / length**2
    says[_SEARCHES] *= length * expit(2 * leads)
    says[says < _NEGLIGIBLE * says.sum()] = 0
    says[_LANDMARK] += 1e-6 * says.sum()  # it alone knows a bag that is far from all the others
    return np.asarray(says / says.sum())


def _contrast(references: References, held_out_scores: Floats) -> Floats:
    """Weigh the references so that a sum gives the positive ones' mean less the negative ones'.

    The sides are as the model calls them, not as marked: at a high prior the keys are as near to
    the unlabelled bags as to the labelled ones.
    """
    scores = held_out_scores[references.positions]
    scores[: references.n_labelled] = np.inf
    negative = scores <= max(0.0, scores.min())
    return np.where(negative, -1 / negative.sum(), 1 / np.sum(~negative))
