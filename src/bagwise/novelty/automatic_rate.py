"""Choose a false-novel rate by treating each known class in turn as if it were novel."""

import numpy as np
from scipy.special import expit

from bagwise._arrays.types import Codes, Floats
from bagwise.core.conformal import Conformal

HIGHEST_AUTOMATIC_RATE = 0.1

_ROUNDING = 1e-9
_RATES_TRIED = 50


def choose_rate(
    calibration: Conformal, held_out: Floats, without_class: Floats, codes: Codes
) -> float:
    """Return the rate, up to `HIGHEST_AUTOMATIC_RATE`, with the best expected macro-F1.

    Bags scored without their own class stand in for novel bags. Together they weigh as much as one
    class.

    Parameters
    ----------
    calibration : Conformal
    held_out, without_class : ndarray of shape (n_bags, n_classes)
        Class scores with the bag left out, and with its whole class left out. Novelty is one
        minus the top score.
    codes : ndarray of shape (n_bags,)
    """
    n_bags, n_classes = held_out.shape
    # With two classes a model without one of them says little about the real model.
    if n_classes <= 2 or calibration.lowest_rate > HIGHEST_AUTOMATIC_RATE:
        return HIGHEST_AUTOMATIC_RATE
    known_novelty, unknown_novelty = 1 - held_out.max(axis=1), 1 - without_class.max(axis=1)
    predicted, predicted_without_class = held_out.argmax(axis=1), without_class.argmax(axis=1)
    softness = max(0.1 * float(known_novelty.std()), _ROUNDING)

    def macro_f1(rate: float) -> float:
        threshold = calibration.threshold(rate)
        accepted = expit((threshold - known_novelty) / softness)
        missed = expit((threshold - unknown_novelty) / softness) / n_classes
        right = np.bincount(codes, accepted * (predicted == codes))
        n_predicted = np.bincount(predicted, accepted, n_classes)
        n_predicted += np.bincount(predicted_without_class, missed, n_classes)
        n_unknown = n_bags / n_classes
        caught, rejected = n_unknown - missed.sum(), n_bags - accepted.sum()
        known_f1 = 2 * right / (n_predicted + np.bincount(codes))
        return float(known_f1.sum() + 2 * caught / (n_unknown + caught + rejected))

    rates = np.linspace(calibration.lowest_rate, HIGHEST_AUTOMATIC_RATE, _RATES_TRIED)
    return max(rates.tolist(), key=macro_f1)
