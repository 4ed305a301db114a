"""What every member of `PUClassifier` learns from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.bag_size import draw_probes
from bagwise.core.training import Training
from bagwise.embedding.plan import Plan
from bagwise.embedding.scaling import Scaler
from bagwise.pu.fold_ridge import FoldRidge
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import spread
from bagwise.pu.references import References

_FOLDS_PER_SIDE = 10
_PROBED_PER_SIDE = 100


@dataclass(frozen=True, kw_only=True)
class MarkedTraining(Training):
    """Training on marks, which also has inner folds and reference bags."""

    folds: Folds
    references: References

    @classmethod
    def plan_for(
        cls, bags: Bags, is_labelled: Mask, n_landmarks: int, penalty: float, seed: int | None
    ) -> Self:
        """Deal the folds, and draw the references and the probes."""
        rng, everyone = np.random.default_rng(seed), np.arange(len(bags))
        folds = Folds.deal(bags, is_labelled, rng, _FOLDS_PER_SIDE, sides_apart=True)
        references = References.draw(bags, is_labelled, Scaler.fit(bags), n_landmarks, rng)
        sides = (rng.permutation(everyone[side]) for side in (is_labelled, ~is_labelled))
        probed = np.concatenate([side[:_PROBED_PER_SIDE] for side in sides])
        probes, parents = draw_probes(bags, probed, rng)
        n_columns = max(references.labelled.n_instances, len(references.bags))
        return cls(
            bags=bags,
            targets=is_labelled[:, None].astype(float),
            strata=is_labelled.astype(np.int64),
            plan=Plan(n_columns, folds.families, everyone < 0, references.positions, everyone),
            penalty=penalty,
            random_state=seed,
            folds=folds,
            weights=np.ones(len(bags)),
            references=references,
            probes=probes,
            parents=parents,
        )

    @property
    def fold_of_row(self) -> Codes:
        """The fold that holds out each training bag, and then each probe."""
        return np.append(self.folds.of_bag, self.folds.of_bag[self.parents])

    def rows(self, function: Callable[..., Floats], *per_row: Codes) -> Floats:
        """Call `function` on blocks of the training bags and then of the probes."""
        n = len(self.bags)
        parts = [(self.bags, slice(n)), (self.probes, slice(n, None))]
        blocks = (
            map_blocks(function, bags, *(a[rows] for a in per_row), description="Comparing bags")
            for bags, rows in parts
            if bags is not None
        )
        return np.concatenate(list(chain.from_iterable(blocks)))

    def table(self, compare: Callable[[References, Bags], Floats]) -> Floats:
        """Compare every training bag, and then every probe, with the references."""
        return self.rows(partial(compare, self.references))

    def ridge(self, features: Floats, owners: Codes, metric: Floats | None = None) -> FoldRidge:
        """Fit every fold. `owners` gives the reference bag of each column."""
        own, positions = features[: len(self.bags)], self.references.positions[owners]
        return FoldRidge.fit(own, self.folds, positions, self.penalty, metric, self.weights)

    def held_out(self, ridge: FoldRidge, features: Floats) -> Floats:
        """Return the scores that a learner hands to the stack."""
        return ridge.held_out_scores(features, self.fold_of_row)[None, :, None]

    def own_fold(self, score: Callable[[Bags], Floats]) -> tuple[Floats, float, float]:
        """Pick the held-out scores, where `score` has a column for each fold and the full model.

        Each model is standardised on its unlabelled bags, as folds may have learned different
        things. Also returns the full model's mean and scale.
        """
        by_model, folds = self.rows(score).astype(np.float64), self.folds
        usual = [
            by_model[: len(trains), model][trains & ~folds.is_labelled]
            for model, trains in enumerate(folds.training_masks(with_full_model=True))
        ]
        means, scales = np.array([(each.mean(), spread(each)) for each in usual]).T
        held_out = ((by_model - means) / scales)[np.arange(len(by_model)), self.fold_of_row]
        return held_out[None, :, None], float(means[-1]), float(scales[-1])
