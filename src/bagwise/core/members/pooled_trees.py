"""The member for targets that a few features decide: extra trees on the pooled bag."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.training import Training
from bagwise.embedding.pooling import removal_effects
from bagwise.embedding.reduction import ReducedBags
from bagwise.solvers.trees import Forest

_N_TREES = 200
_TRAINING_SHARE = 0.8
_MOST_LEAVES = 512
_MOST_FEATURES_TRIED = 150


@stored("PooledTrees", "centre forest")
@dataclass(frozen=True)
class PooledTrees(Member):
    """Each tree grows without a fifth of the families, which it then scores.

    `centre` is taken from the pooled bags, since trees split in float32.
    """

    centre: Floats
    forest: Forest

    @classmethod
    def fit(cls, training: Training) -> Fit:
        """Grow the trees on the retained bags."""
        rng, rows = training.rng(), training.plan.retained
        pooled, targets = training.bags.pooled[rows], training.targets[rows]
        is_known, targets = np.isnan(targets).sum(axis=1) == 0, np.nan_to_num(targets)
        centre = np.median(pooled, axis=0)
        table = _centred(pooled, centre)
        families = np.unique(training.plan.families[rows], return_inverse=True)[1]
        n_folds = min(round(1 / (1 - _TRAINING_SHARE)), families.max() + 1)
        trees, totals, counts = [], np.zeros(targets.shape), np.zeros((len(rows), 1))
        for _ in range(_N_TREES // n_folds):
            folds = rng.permutation(families.max() + 1)[families] % n_folds
            for is_out in folds == np.arange(n_folds)[:, None]:
                trains = (~is_out | (n_folds == 1)) & (is_known | ~is_known[~is_out].any())
                tree = ExtraTreeRegressor(
                    max_features=min(_MOST_FEATURES_TRIED, -(-table.shape[1] // 3)),
                    min_samples_leaf=max(2, len(rows) // _MOST_LEAVES),
                    random_state=rng.integers(2**31),
                )
                trees.append(tree.fit(table[trains], targets[trains], check_input=False))
                totals[is_out] += tree.predict(table[is_out]).reshape(-1, targets.shape[1])
                counts[is_out] += 1
        member = cls(centre, Forest.from_trees(trees, [t.tree_.value[:, :, 0] for t in trees]))
        held_out: Floats = np.zeros((len(training.source_rows), targets.shape[1]))
        if len(rows) < len(training.targets):
            held_out = training.of_bags_and_probes(member.scores)
        held_out[rows] = totals / counts * (n_folds > 1)
        held_out[len(training.targets) :] = held_out[training.parents]  # all trees saw the probes
        return Fit(member, training.held_out(held_out))

    def scores(self, block: ReducedBags) -> Floats:
        return self._score_pooled(block.pooled)

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        return removal_effects(block.original, contrasts, self._score_pooled)

    def _score_pooled(self, pooled: Floats) -> Floats:
        return self.forest.predict(_centred(pooled, self.centre))


POOLED_TREES = Learner("pooled trees", PooledTrees.fit, uses_pooled=True)


def _centred(pooled: Floats, centre: Floats) -> Floats:
    return (pooled - centre).clip(-1e37, 1e37).astype(np.float32)
