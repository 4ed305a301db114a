"""Add what a bag's covariates, such as age or stage, explain beyond its instances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bagwise._arrays.types import Columns, Floats
from bagwise._runtime.messages import warn
from bagwise._runtime.stored import stored
from bagwise.core.held_out import HeldOut
from bagwise.core.training import Training
from bagwise.embedding.scaling import ZScores

_PENALTIES = (1.0, 10.0, 100.0, 1e3, 1e5)
_MOST_CATEGORIES = 200


@stored("Covariates", "codings coef fades explained")
@dataclass(frozen=True)
class Covariates:
    """A ridge of the stack's held-out errors on the covariates.

    Attributes
    ----------
    codings : dict of str to ZScores or ndarray of str
        A number enters as its z-score and the size of that, and a category as an indicator.
    coef : ndarray of shape (n_columns, n_outputs)
    fades : bool
        Whether scores near 0, which mark a bag far from all others, stay so.
    explained : (float, float)
        How well the held-out scores predict the targets without it, and with it.
    """

    codings: dict[str, Any]
    coef: Floats
    fades: bool
    explained: tuple[float, float]

    @classmethod
    def fit(
        cls, training: Training, held_out: HeldOut, explained: Callable[[Floats, Floats], float]
    ) -> tuple[Self, HeldOut]:
        """Return it, and the stack's `held_out` scores with its own added."""
        codings = {name: _coding_of(values) for name, values in training.covariates.items()}
        rows, errors = _encode(codings, training.covariates), training.targets - held_out.bags
        errors -= training.weights @ np.nan_to_num(errors) / training.weights.sum()
        anchors = rows[training.plan.anchors]
        on_errors = replace(training, targets=errors, penalties=_PENALTIES)
        weights, own = on_errors.kernel_ridge(rows @ anchors.T, rows[training.parents] @ anchors.T)
        without, with_it = (explained(held_out.bags + a, training.targets) for a in (0, own.bags))
        fades = training.allows_novel
        fitted = cls(codings, anchors.T @ weights, fades, (without, with_it))
        pairs = zip(vars(held_out).values(), vars(own).values(), strict=True)
        return fitted, HeldOut(*(base + added * fitted._presence(base) for base, added in pairs))

    def adjust(self, scores: Floats, covariates: Columns) -> Floats:
        """Return the stack's `scores` of bags with these covariates."""
        for name, known in self.codings.items():
            is_whole_list = not isinstance(known, ZScores) and len(known) < _MOST_CATEGORIES
            if is_whole_list and (unseen := np.setdiff1d(covariates[name], known).tolist()):
                warn(
                    f"No training bag has {unseen[0]!r} for the covariate {name!r}, so it counts "
                    f"for nothing. They have such values as {known[:8].tolist()}."
                )
        rows = _encode(self.codings, covariates)
        return scores + rows @ self.coef * self._presence(scores)

    def _presence(self, scores: Floats) -> Any:
        return (2 * scores.sum(axis=-1, keepdims=True)).clip(0, 1) if self.fades else 1


def _coding_of(values: Any) -> Any:
    """Return the z-scores of a number, or the commonest values of a category."""
    if values.dtype.kind == "f":
        return ZScores.fit(values[:, None])
    names, counts = np.unique(values, return_counts=True)
    return names[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]


def _encode(codings: dict[str, Any], covariates: Columns) -> Floats:
    """Return a row for each bag, whose first column is all ones."""
    columns: list[Any] = [np.ones((len(next(iter(covariates.values()))), 1))]
    for name, coding in codings.items():
        values = covariates[name][:, None]
        if isinstance(coding, ZScores):
            columns += [coding.transform(values), np.abs(coding.transform(values)) / 2]
        else:
            columns.append(values == coding)
    return np.hstack(columns)
