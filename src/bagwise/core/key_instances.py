"""The member that learns which instances matter.

Each output has a function of one instance, linear in Nyström features, and a bag scores by the
soft maximum of that function. One key can then decide, however much else the bag holds.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from bagwise._arrays.packing import coarsened
from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.devices import Array, like, namespace, to_device, to_host
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise._splitting.folds import deal_folds
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.link import Link, TwoSidedLink, logistic_targets
from bagwise.core.sketch import Sketch
from bagwise.core.training import Training
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import instance_kernel, product
from bagwise.solvers.kmeans import kmeans
from bagwise.solvers.soft_maximum import fit_soft_maximum, soft_maximum

# A narrow kernel tells keys from their like, and a wide one finds faint keys far from landmarks.
_GAMMAS = {"centred": 1.0, "standardised": 0.4}
_N_COMMON, _N_RARE = 240, 48
_SAMPLE_SIZE = 4096
_N_FOLDS = 5
_PENALTY = 0.01
_N_STEPS = 50
_MOST_OUTPUTS = 64
_TRAINING_ROWS = 2**15
_FEWEST_ROWS_PER_BAG = 8
_KEPT_VALUES = 2**20


@stored("InstanceScorer", "scaler landmarks gamma coef intercepts")
@dataclass(frozen=True)
class InstanceScorer:
    """Functions of one instance: its kernel to the `landmarks` times a column of `coef`."""

    scaler: Scaler
    landmarks: Floats
    gamma: float
    coef: Floats
    intercepts: Floats

    def kernel(self, scaled: Array) -> Array:
        """Compare scaled instances with the landmarks."""
        xp = namespace(scaled)
        return instance_kernel(xp.asarray(scaled, dtype=xp.float32), self.landmarks, self.gamma)

    def survey(self, block: Bags) -> tuple[Floats, Floats, Codes, Floats]:
        """Return the logits; then each instance's part, nearest landmark and kernel to that."""

        def measure(rows: slice) -> list[Floats]:
            kernel = self.kernel(self.scaler.transform_instances(to_device(block.instances[rows])))
            nearness = namespace(kernel).amax(kernel, 1)
            return [*map(to_host, (kernel @ like(self.coef, kernel), kernel.argmax(1), nearness))]

        parts = thread_map(measure, row_runs(block.n_instances))
        scores, nearest, nearness = map(np.concatenate, zip(*parts, strict=True))
        logits, attention = soft_maximum(scores, block.offsets, Sketch.of(block).weights)
        return logits + self.intercepts, attention, nearest, nearness

    def summarise(self, block: Bags) -> Floats:
        """Return each bag's logits and, as a last column, its mean kernel to a nearest landmark."""
        logits, _, _, nearness = self.survey(block)
        return np.column_stack([logits, np.bincount(block.bag_index, nearness) / block.sizes])

    def sketch(self, block: Bags, seeds: Codes, *, most: int) -> Sketch:
        """Keep the instances that weigh most; before training, the rare and the outlying ones."""
        scaled = Sketch.of(block)
        if block.sizes.max() > most:
            _, attention, nearest, nearness = self.survey(block)
            importance = attention.max(axis=1)
            if not self.coef.any():
                cells = block.bag_index * len(self.landmarks) + nearest
                _, cell_of, counts = np.unique(cells, return_inverse=True, return_counts=True)
                importance = 1 / counts[cell_of] + 8 / (1 + _ranks_within(nearness, block.sizes))
            scaled = scaled.thinned(importance, most, np.random.default_rng(seeds[0]))
        return replace(scaled, instances=self.scaler.transform_instances(scaled.instances))


@stored("KeyInstances", "view scorer link faintest sketch n_folds")
@dataclass(frozen=True)
class KeyInstances:
    """Five scorers for each output, each trained without a fifth of the bags.

    Attributes
    ----------
    view : str
        The scaling rule.
    scorer : InstanceScorer
        Its columns go by fold, then by output.
    link : Link or TwoSidedLink
        From the mean of the five logits to the targets.
    faintest : float
        Scores fade to 0 for a bag whose mean kernel to a nearest landmark is below this.
    sketch : Sketch or None
        Of the retained training bags, for an update that does not have them.
    """

    view: str
    scorer: InstanceScorer
    link: Link | TwoSidedLink
    faintest: float
    sketch: Sketch | None
    n_folds: int = _N_FOLDS

    @classmethod
    def fit(cls, training: Training, view: str) -> tuple[Self, Floats] | None:
        """Learn in one view of the features, on large data from a sketch of each bag."""
        earlier = next((m for m in training.earlier if isinstance(m, cls) and m.view == view), None)
        sides = logistic_targets(training.targets)
        n_bags, n_outputs = sides.shape
        if n_outputs > _MOST_OUTPUTS or (training.earlier and not (earlier and earlier.sketch)):
            return None
        old = earlier.sketch.take(training.staying) if earlier and earlier.sketch else None
        scaler = earlier.scorer.scaler if earlier else Scaler.from_moments(training.moments, view)
        folds = deal_folds(training.strata, training.plan.families, _N_FOLDS, training.rng())
        scorer, sketch = _train(replace(training, targets=sides), scaler, _GAMMAS[view], folds, old)

        summaries = list(map_blocks(scorer.summarise, training.bags, description="Scoring bags"))
        of_probes = training.of_probes(scorer.summarise, (_N_FOLDS * n_outputs + 1,))
        of_old = [] if old is None else [_summarise_sketch(scorer, old)]
        summary = np.concatenate([*of_old, *summaries, of_probes])
        by_fold = summary[:, :-1].reshape(len(summary), _N_FOLDS, n_outputs)
        logits = by_fold[np.arange(len(summary)), np.append(folds, folds[training.parents])]
        link: Link | TwoSidedLink
        if sides is training.targets:
            link = Link.fit(logits[:n_bags], sides, training.is_exclusive, training.weights)
        else:
            link = TwoSidedLink.fit(logits[:n_bags], training.targets)
        faintest = max(0.25 * float(np.quantile(summary[:n_bags, -1], 0.02)), 1e-6)
        kept = _for_updates(scorer, sketch, training) if training.keeps_sketch else None
        member = cls(view, scorer, link, faintest, kept)
        held_out = link.apply(logits) * member._presence(summary)
        # Without its class, a bag would get the other outputs alone.
        others = 1 - np.vstack([training.targets, training.targets[training.parents]])
        return member, np.array([held_out, held_out * others][: len(training.partitions)])

    def scores(self, block: Bags) -> Floats:
        summary = self.scorer.summarise(block)
        return self.link.apply(_mean_of_folds(summary[:, :-1], self.n_folds)) * self._presence(
            summary
        )

    def instance_scores(self, block: Bags, contrasts: Floats) -> Floats:
        """Share out each output by the instances' parts in its soft maximum."""
        logits, attention = (_mean_of_folds(a, self.n_folds) for a in self.scorer.survey(block)[:2])
        return self.link.share_out(logits, attention, contrasts, block)

    def _presence(self, summary: Floats) -> Floats:
        return np.minimum(summary[:, -1:] / self.faintest, 1)


KEY_LEARNERS = tuple(partial(KeyInstances.fit, view=view) for view in _GAMMAS)


def _train(
    training: Training, scaler: Scaler, gamma: float, folds: Codes, old: Sketch | None
) -> tuple[InstanceScorer, Sketch]:
    """Fit on the retained bags. If they are large, sketch them again after a first fit."""
    rng, rows, n_old = training.rng(), training.plan.retained, len(training.staying)
    new = rows[rows >= n_old] - n_old
    bags = training.bags if len(new) == len(training.bags) else training.bags[new]
    most = max(_TRAINING_ROWS // len(rows), _FEWEST_ROWS_PER_BAG)
    largest = int(bags.sizes.max(initial=1))
    most = largest if bags.n_instances <= _TRAINING_ROWS else most

    def sketch_by(scorer: InstanceScorer) -> Sketch:
        parts = map_blocks(
            partial(scorer.sketch, most=most), bags, rng.integers(2**63, size=len(new))
        )
        return Sketch.join([*([] if old is None else [old.take(rows[rows < n_old])]), *parts])

    sample = scaler.transform_instances(
        training.plan.sample_instances(training.bags, _SAMPLE_SIZE, rng)
    )
    if old is not None:
        sample = np.vstack([sample, rng.permutation(old.instances)[:_SAMPLE_SIZE]])
    common, _ = kmeans(sample, _N_COMMON, rng, 4)
    scorer = InstanceScorer(
        scaler, common, gamma, np.zeros((len(common), 1), np.float32), np.zeros(1)
    )
    sketch = sketch_by(scorer)
    rare = _rare_landmarks(scorer, sketch.take(np.flatnonzero(~training.plan.reserved[rows])), rng)
    scorer = replace(scorer, landmarks=np.vstack([common, rare]))
    among = scorer.kernel(scorer.landmarks) + 1e-3 * np.eye(len(scorer.landmarks))
    whitener = solve_triangular(cholesky(among), np.eye(len(among))).astype(np.float32)

    targets, costs = (each[rows] for each in _balanced_problems(training, folds))
    solution: Floats = np.zeros((len(among) + 1, targets.shape[1]))
    for round_ in track(range(1 + (largest > most)), "Learning which instances matter"):
        sketch = sketch_by(scorer) if round_ else sketch
        features = product(scorer.kernel(sketch.instances), whitener, upper=True)
        centre = features.mean(axis=0)
        features -= centre
        problem = features, sketch.offsets, sketch.weights, targets, costs, _PENALTY
        solution = fit_soft_maximum(*problem, solution, _N_STEPS // (1 + round_))
        coef = (whitener @ solution[:-1]).astype(np.float32)
        scorer = replace(scorer, coef=coef, intercepts=solution[-1] - centre @ solution[:-1])
    return scorer, sketch


def _rare_landmarks(scorer: InstanceScorer, sketch: Sketch, rng: np.random.Generator) -> Floats:
    """Cluster each bag's least covered instances: rare keys get no landmark from a sample."""
    nearness = scorer.kernel(sketch.instances).max(axis=1)
    outlying = sketch.instances[_ranks_within(nearness, sketch.sizes) < 2].astype(np.float32)
    return kmeans(outlying, int(np.clip(len(outlying) // 6, 1, _N_RARE)), rng, 4)[0]


def _ranks_within(values: Floats, sizes: Codes) -> Codes:
    """Return each instance's rank in its bag, from 0 for the lowest."""
    order = np.lexsort((values, np.repeat(np.arange(len(sizes)), sizes)))
    return np.argsort(order) - np.repeat(sizes.cumsum() - sizes, sizes)


def _balanced_problems(training: Training, folds: Codes) -> tuple[Floats, Floats]:
    """Return targets and costs with a column per fold and output; both sides weigh the same."""
    targets = np.tile(training.targets, _N_FOLDS)
    is_known, targets = ~np.isnan(targets), np.nan_to_num(targets)
    trains = np.repeat(folds[:, None] != np.arange(_N_FOLDS), training.targets.shape[1], axis=1)
    weights = trains * is_known * np.reshape(training.weights, (-1, 1))
    totals = weights.sum(axis=0)
    positive = (weights * targets).sum(axis=0) / np.maximum(totals, 1e-9)
    balance = targets / np.maximum(positive, 1e-9) + (1 - targets) / np.maximum(1 - positive, 1e-9)
    return targets, weights * balance / 2


def _summarise_sketch(scorer: InstanceScorer, sketch: Sketch) -> Floats:
    kernel = scorer.kernel(sketch.instances)
    logits = soft_maximum(kernel @ scorer.coef, sketch.offsets, sketch.weights)[0]
    nearness = np.add.reduceat(sketch.weights * kernel.max(axis=1), sketch.offsets[:-1])
    return np.column_stack([logits + scorer.intercepts, nearness])


def _for_updates(scorer: InstanceScorer, sketch: Sketch, training: Training) -> Sketch:
    scores = scorer.kernel(sketch.instances) @ scorer.coef
    importance = soft_maximum(scores, sketch.offsets, sketch.weights)[1].max(axis=1)
    most = max(2, _KEPT_VALUES // (len(sketch.sizes) * training.bags.n_features))
    thinned = sketch.thinned(importance, most, training.rng())
    instances = thinned.instances.clip(-6e4, 6e4).astype(np.float16)
    # With under four bits a number, an update could tell old instances from new by their rounding.
    return replace(thinned, instances=coarsened(instances, max(_KEPT_VALUES, instances.size / 2)))


def _mean_of_folds(values: Floats, n_folds: int) -> Floats:
    return values.reshape(len(values), n_folds, -1).mean(axis=1)
