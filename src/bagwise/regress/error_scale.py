"""How large a regression's errors are for different bags."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from bagwise._arrays.types import Codes, Floats, Positions
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds

_KNOTS = (0.02, 0.25, 0.5, 0.75, 0.98)
_PENALTY = 4.0  # so that few bags give nearly the same width to all
_N_FOLDS = 10


@stored("ErrorScale", "knots coef")
@dataclass(frozen=True)
class ErrorScale:
    """A bag's expected error, as a multiple of the usual one.

    Its log is quadratic in the rank of the bag's prediction, and linear in the rank of its size.
    Beyond the training bags it stays level.

    Attributes
    ----------
    knots : ndarray of shape (2, n_knots)
        Quantiles of the training bags' predictions, and of their sizes.
    coef : ndarray of shape (3,)
    """

    knots: Floats
    coef: Floats

    @classmethod
    def fit(cls, errors: Floats, predictions: Floats, sizes: Positions) -> Self:
        """Maximise the penalised likelihood of absolute held-out errors that are exponential."""
        knots = np.quantile([predictions, sizes], _KNOTS, axis=1).T
        terms = np.c_[np.ones(len(errors)), _terms(knots, predictions, sizes)]
        relative = errors / (errors.mean() or 1) + 1e-3
        penalties = _PENALTY * (np.arange(terms.shape[1]) > 0)

        def loss(coef: Floats) -> tuple[float, Floats]:
            logs = terms @ coef
            ratios = relative * np.exp(-logs)
            value = np.sum(ratios + logs) + penalties @ coef**2 / 2
            return value, (1 - ratios) @ terms + penalties * coef

        return cls(knots, minimize(loss, np.zeros(terms.shape[1]), jac=True).x[1:])

    @classmethod
    def held_out(
        cls, errors: Floats, predictions: Floats, sizes: Positions, families: Codes
    ) -> Floats:
        """Return each bag's scale by a fit without its family, as a new bag would get it."""
        folds, scales = deal_folds(0 * families, families, _N_FOLDS, 0), np.ones(len(errors))
        for out in folds == np.unique(folds)[:, None] if folds.any() else ():
            others = cls.fit(errors[~out], predictions[~out], sizes[~out])
            scales[out] = others.at(predictions[out], sizes[out])
        return scales

    def at(self, predictions: Floats, sizes: Positions) -> Floats:
        """Return the scale of each bag."""
        return np.exp(_terms(self.knots, predictions, sizes) @ self.coef)


def _terms(knots: Floats, predictions: Floats, sizes: Positions) -> Floats:
    level, size = _ranks(predictions, knots[0]), _ranks(sizes.astype(float), knots[1])
    return np.c_[level, level**2 - 0.4, size]


def _ranks(values: Floats, knots: Floats) -> Floats:
    """Map the knots evenly onto -1 to 1. Those that tie share their mean."""
    distinct, codes = np.unique(knots, return_inverse=True)
    ranks = np.bincount(codes, np.linspace(-1, 1, len(knots))) / np.bincount(codes)
    return np.interp(values, distinct, ranks)
