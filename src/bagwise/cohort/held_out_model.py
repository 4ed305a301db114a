"""Fit a default estimator once, and keep what it says of each bag and instance when held out."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Columns, Floats
from bagwise._splitting.folds import deal_folds
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.classify.bag_classifier import BagClassifier
from bagwise.core.head import Head, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.members.key_instances import KeyInstances
from bagwise.core.training import Training
from bagwise.regress.bag_regressor import BagRegressor
from bagwise.regress.bag_survival import BagSurvival
from bagwise.solvers.hazards import step_at

_REFERENCE_ROWS, _REFERENCE_VALUES = 8192, 2**25


@dataclass(frozen=True)
class HeldOutModel:
    """The answers of models that had not seen the bag, nor any other bag of its family.

    Attributes
    ----------
    predictions : ndarray of shape (n_bags, n_outputs)
        The probability of each class; or one column of amounts or risks.
    doubts : ndarray of shape (n_bags,)
        How firmly the predictions contradict each bag's label.
    evidence : ndarray of shape (n_instances, n_outcomes)
        For each class, or for high and for low values: the quantile of this instance's score among
        all instances. It has no columns if there are too many classes to learn that.
    """

    predictions: Floats
    doubts: Floats
    evidence: Floats

    @classmethod
    def fit(cls, bags: Bags, labels: NDArray[Any], task: str, seed: int | None) -> Self:
        """Learn from the instances alone, without any covariates."""
        bare = bags.replace(covariates=None)
        model = _MODELS[task](random_state=seed).fit(bare, labels)
        return cls(*model.judge(labels), model.evidence(bare, np.random.default_rng(seed)))


class _Recording(Head):
    """Keeps the held-out scores from which an estimator is calibrated."""

    def _subsample(self, bags: Bags, targets: Targets) -> tuple[Bags, Targets]:
        return bags, targets  # every bag needs its held-out score

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        super()._calibrate(training, held_out, targets)
        self.answers_: Columns = self._answers(held_out.nested, training.bags.original)
        self.keys_ = [m for m in self.stack_.members.values() if isinstance(m, KeyInstances)]
        n_folds = self.keys_[0].n_folds if self.keys_ else 1
        self.folds_ = deal_folds(training.strata, training.plan.families, n_folds, training.rng())

    def evidence(self, bags: Bags, rng: np.random.Generator) -> Floats:
        """Rank each instance by the key-instance scorers that were trained without its bag."""
        if not self.keys_:
            return np.empty((bags.n_instances, 0), np.float32)
        checked = self._check_bags(bags)
        n_rows = min(_REFERENCE_ROWS, _REFERENCE_VALUES // checked.n_features)
        reference = np.sort(self._scores_by_fold(Bags([checked.sample_instances(n_rows, rng)])), 0)
        rank = partial(self._ranks, reference=reference)
        return np.concatenate(list(map_blocks(rank, checked, self.folds_)))

    def _ranks(self, block: Bags, folds: Codes, reference: Floats) -> Floats:
        """Each fold's scorer has a scale of its own, which ranks remove."""
        scores = self._scores_by_fold(block)
        ranks = np.empty((len(scores), scores.shape[2]), np.float32)
        for fold, outcome in np.ndindex(scores.shape[1:]):
            own = folds[block.bag_index] == fold
            ranks[own, outcome] = reference[:, fold, outcome].searchsorted(
                scores[own, fold, outcome]
            )
        return ranks / len(reference)

    def _scores_by_fold(self, block: Bags) -> Floats:
        points = self.stack_.reduction.project(block).instances
        scorers = [member.scorer for member in self.keys_]
        parts = [each.measure(each.scaler.transform_instances(points))[0] for each in scorers]
        return np.sum(parts, axis=0).reshape(len(points), self.keys_[0].n_folds, -1)


class _Classifier(_Recording, BagClassifier):
    def judge(self, labels: NDArray[Any]) -> tuple[Floats, Floats]:
        """Doubt a label by how much more probable the likeliest other class is."""
        chances, is_own = self.answers_["probabilities"], labels[:, None] == self.classes_
        return chances, np.where(is_own, 0, chances).max(axis=1) - chances[is_own]


class _Regressor(_Recording, BagRegressor):
    def judge(self, labels: NDArray[Any]) -> tuple[Floats, Floats]:
        """Doubt a label by its error, as a multiple of the error expected for such a bag."""
        predicted = self.answers_["prediction"]
        errors = labels - predicted
        if self.log_shift_ is not None:
            errors = np.log(labels / predicted) + self.log_shift_
        relative = np.abs(errors) / self.error_scale_.at(predicted, self.answers_["size"])
        return predicted[:, None], relative / (relative.mean() or 1)


class _Survival(_Recording, BagSurvival):
    def judge(self, labels: NDArray[Any]) -> tuple[Floats, Floats]:
        """Doubt a label by the size of its deviance residual."""
        risks, event = self.answers_["prediction"], labels["event"]
        baseline = step_at(self.event_times_, self.baseline_hazard_, labels["time"])
        expected = baseline * np.exp(risks.clip(-50, 50))
        deviances = 2 * (expected - event - np.log(np.where(event, expected, 1)))
        return risks[:, None], np.sqrt(np.maximum(deviances, 0))


_MODELS: dict[str, type[_Classifier | _Regressor | _Survival]] = {
    "closed": _Classifier,
    "regression": _Regressor,
    "survival": _Survival,
}
