"""How much each member of `PUClassifier` counts in scores and in explanations.

Least squares would not do here. The labelled bags are so few, and so many of the others may be
positive, that it would follow chance. So each member counts by its own evidence alone.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from bagwise._arrays.types import Floats
from bagwise.core.held_out import HeldOut, weighted_sum
from bagwise.core.member import Fit, Learner
from bagwise.core.members.chamfer_ridge import ChamferRidge
from bagwise.core.members.key_search import KEY_SEARCH
from bagwise.core.members.landmark_ridge import LandmarkRidge
from bagwise.core.members.sides import welch
from bagwise.core.mixing import Mixture
from bagwise.core.training import Training
from bagwise.pu.held_out import spread

# These learn most from rejected bags, and are the least misled by hits from a ranking.
_FAVOURS_WITH_REJECTIONS = {"chamfer ridge": 5.0, "bag means": 5.0}
_SATURATING_T, _LEAST_IMPORTANCE = 6.0, 0.4
_CLEAR_LEAD, _WEIGHT_WHEN_LEADING = 3.0, 15.0
_NEGLIGIBLE = 0.02
_KEY_SEARCH_EXPLAINS = 0.3


def member_importances(training: Training, fits: Mapping[Learner, Fit]) -> Floats:
    """Return weights that sum to 1, from Welch's t of the labelled bags against the rest."""
    is_labelled = training.targets[:, 0] == 1
    scores = np.hstack([fit.held_out.bags for fit in fits.values()])
    t = np.maximum(welch(scores[is_labelled], scores[~is_labelled]), 0)
    importances = _LEAST_IMPORTANCE + t**2 / (1 + (t / _SATURATING_T) ** 2)
    if training.strata.max() > 1:
        importances *= np.array([_FAVOURS_WITH_REJECTIONS.get(each.name, 1) for each in fits])
    # What picks a few columns or instances is all or nothing, so it counts only if it leads.
    is_flexible = np.array([learner.is_flexible for learner in fits])
    leads = t - t[~is_flexible].max(initial=0) - _CLEAR_LEAD
    # The longer the bags, the more the other members dilute a key, and the less it has to prove.
    length = np.clip((np.median(training.sizes) - 10) / 50, 0, 1)
    leads += 1.5 * _CLEAR_LEAD * length * np.array([learner is KEY_SEARCH for learner in fits])
    importances *= np.where(is_flexible, _WEIGHT_WHEN_LEADING * expit(2 * leads), 1)
    importances[importances < _NEGLIGIBLE * importances.sum()] = 0
    # The landmark ridge alone knows a bag that is far from all the others.
    importances += 1e-6 * np.array([isinstance(fit.member, LandmarkRidge) for fit in fits.values()])
    return np.asarray(importances / importances.sum())


def mix_by_importance(
    training: Training, fits: Mapping[Learner, Fit], importances: Floats
) -> Mixture:
    """Put the members on one scale, and their sum on that of the labels, as covariates need."""
    parts, labels = [fit.held_out for fit in fits.values()], training.targets[:, 0]
    scales = 1 / np.array([spread(part.bags[labels == 0]) for part in parts])
    scores = weighted_sum([part.bags[:, 0] for part in parts], importances * scales)
    (variance, covariance), _ = np.cov(scores, labels, ddof=0, aweights=training.weights)
    scales *= max(covariance / (variance + 1e-9), 1e-3)
    # The chamfer ridge points at keys worst, and the key search best, even where it ranks poorly.
    explains = np.array([not isinstance(fit.member, ChamferRidge) for fit in fits.values()])
    in_explanations = importances * (explains | ~explains.any())
    in_explanations += _KEY_SEARCH_EXPLAINS * np.array([learner is KEY_SEARCH for learner in fits])
    weights = importances * scales
    return Mixture(weights, in_explanations * scales, HeldOut.mix(parts, weights))
