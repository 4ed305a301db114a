"""Class-balanced ridge regression of labelled against unlabelled bags, for all folds at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.threads import thread_map
from bagwise.pu.folds import Folds

_COLUMNS_WORTH_THREADS = 400


@dataclass(frozen=True)
class FoldRidge:
    """One linear scorer for each fold, and last the full model. Each averages 0 on its own U.

    Attributes
    ----------
    coefs : array of shape (n_folds + 1, n_columns)
    intercepts : array of shape (n_folds + 1,)
    """

    coefs: Floats
    intercepts: Floats

    @classmethod
    def fit(
        cls,
        features: Floats,
        folds: Folds,
        owners: Codes | None,
        penalty: float,
        metric: Floats | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Minimise ``mean_P (f - 1)² + mean_U (f + 1)² + penalty · variance · wᵀ metric w``.

        Parameters
        ----------
        features : array of shape (n_bags, n_columns)
        folds : Folds
        owners : array of shape (n_columns,), or None
            The bag that each column compares with. It is dropped from the fold that holds that
            bag out, or the bag would be recognised by its own instances.
        penalty : float
            In units of the features' total variance, measured in the metric.
        metric : array of shape (n_columns, n_columns), optional
            The default is the identity. The kernel among the columns gives kernel ridge.
        weights : array of shape (n_bags,), optional
            What each bag counts for in the mean of its side. The default is the same.
        """
        weights = np.ones(len(features)) if weights is None else weights
        centre = features.mean(axis=0, dtype=np.float64)
        sides = (folds.is_labelled, ~folds.is_labelled)
        totals = [_Sums.of(features, weights * side, centre) for side in sides]
        covariance = (totals[0].products + totals[1].products) / weights.sum()
        if metric is not None:
            variance = np.trace(np.linalg.solve(metric, covariance))

        masks = folds.training_masks(with_full_model=True)
        coefs, intercepts = np.zeros((len(masks), len(centre))), np.zeros(len(masks))

        def solve(model: int) -> None:
            training = masks[model]
            in_use = np.arange(len(centre)) if owners is None else np.flatnonzero(training[owners])
            if not len(in_use):
                return
            labelled, unlabelled = (
                total.without(_Sums.of(features, weights * (side & ~training), centre))
                for total, side in zip(totals, sides, strict=True)
            )
            system, gap = _normal_equations(labelled, unlabelled)
            if metric is None:
                ridge = penalty * max(covariance.diagonal()[in_use].sum(), 1e-12)
                system[np.diag_indices_from(system)] += ridge
            else:
                system += penalty * max(variance, 1e-12) * metric
            factor = np.linalg.cholesky(system.take(in_use, 0).take(in_use, 1))
            coefs[model, in_use] = cho_solve((factor.T, False), gap[in_use], check_finite=False)
            intercepts[model] = -(centre + unlabelled.mean) @ coefs[model]

        thread_map(solve, range(len(masks)), pays=len(centre) >= _COLUMNS_WORTH_THREADS)
        return cls(coefs, intercepts)

    @property
    def full_model(self) -> tuple[Floats, float]:
        """The coefficients and intercept that all bags trained."""
        return self.coefs[-1], float(self.intercepts[-1])

    def held_out_scores(self, features: Floats, fold_of_bag: Codes) -> Floats:
        """Score each row of `features` with the model of its fold."""
        return np.concatenate(
            [
                np.einsum("ij,ij->i", features[rows], self.coefs[fold_of_bag[rows]])
                + self.intercepts[fold_of_bag[rows]]
                for rows in row_runs(len(features))
            ]
        )


def positive_definite(kernel: Floats, floor: float) -> Floats:
    """Flip negative eigenvalues, and raise the small ones to `floor` times the mean diagonal."""
    values, vectors = np.linalg.eigh(kernel.astype(np.float64))
    return vectors * np.maximum(np.abs(values), floor * kernel.diagonal().mean()) @ vectors.T


@dataclass(frozen=True)
class _Sums:
    """Sums over some rows, from which those of a fold can be taken away."""

    count: float
    values: Floats
    products: Floats

    @classmethod
    def of(cls, features: Floats, weights: Floats, centre: Floats) -> "_Sums":
        rows = np.flatnonzero(weights)
        values, products = np.zeros(len(centre)), np.zeros((len(centre), len(centre)))
        for run in row_runs(len(rows)):
            roots = np.sqrt(weights[rows[run]])
            centred = (features[rows[run]] - centre) * roots[:, None]
            values += roots @ centred
            products += centred.T @ centred
        return cls(float(weights.sum()), values, products)

    @property
    def mean(self) -> Floats:
        return self.values / self.count

    def without(self, part: "_Sums") -> "_Sums":
        if not part.count:
            return self
        return _Sums(
            self.count - part.count, self.values - part.values, self.products - part.products
        )


def _normal_equations(labelled: _Sums, unlabelled: _Sums) -> tuple[Floats, Floats]:
    """Eliminate the intercept, which centres the features midway between the two sides."""
    both = labelled.mean + unlabelled.mean
    system = labelled.products / labelled.count
    system += unlabelled.products / unlabelled.count
    system -= np.outer(both, both / 2)
    return system, labelled.mean - unlabelled.mean
