"""Functions of one instance whose soft maximum over a bag predicts its targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cholesky, lapack

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._runtime.devices import Array, like, namespace, to_device, to_host
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import instance_kernel
from bagwise.solvers.kmeans import kmeans
from bagwise.solvers.soft_maximum import fit_soft_maximum, soft_maximum

_N_COMMON, _N_RARE = 224, 64
_N_CLUSTERED = 4096
_OUTLIERS_PER_BAG = 6
_CLEAR_T, _GUESS_STRENGTH = 3.0, 0.3
_PENALTY = 0.03
_TRAINING_ROWS, _FEWEST_ROWS_PER_BAG = 40_000, 8
# Each round draws a share of the rows, favouring those that matter so far, and takes some steps.
# That is quicker than using all, and keeps a scorer from learning single instances by heart.
_ROUNDS = ((0.3, 6), *[(0.1, 10)] * 4)
_FEWEST_ROWS, _SHARE_OF_FEW = 2048, 0.3
_CEILING_DEVIATIONS = 3.0  # with fewer, heavy-tailed noise in a large bag passes for a key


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
        """Compare scaled instances with the landmarks, on the current device."""
        rows = to_device(scaled)
        xp = namespace(rows)
        return instance_kernel(xp.asarray(rows, dtype=xp.float32), self.landmarks, self.gamma)

    def summarise(self, block: ReducedBags) -> Floats:
        """Return each bag's logits and, as a last column, its mean kernel to a nearest landmark."""
        return self.summarise_scaled(self.scaled(block.sample), block.sizes)

    def summarise_scaled(self, sample: Sample, sizes: Positions) -> Floats:
        """Return what `summarise` does, for a scaled sample of bags of these sizes."""
        scores, _, nearness = self.measure(sample.bags.instances)
        scores = self._allow_for_size(scores, sizes[sample.bags.bag_index])
        logits = soft_maximum(scores, sample.bags.offsets, sample.weights)[0]
        return np.column_stack([logits + self.intercepts, sample.means(nearness)])

    def attend(self, bags: Bags) -> tuple[Floats, Floats]:
        """Return each bag's logits, and each instance's part in them."""
        scores = self.measure(self.scaler.transform_instances(bags.instances))[0]
        scores = self._allow_for_size(scores, bags.sizes[bags.bag_index])
        logits, attention = soft_maximum(scores, bags.offsets, Sample.of(bags).weights)
        return logits + self.intercepts, attention

    def importance(self, scaled: Sample) -> Floats:
        """Return each instance's largest part in any logit."""
        return _importance(self.measure(scaled.bags.instances)[0], scaled)

    def scaled(self, sample: Sample) -> Sample:
        """Return the sample under this scorer's scaling."""
        return replace(sample, bags=self.scaler.transform(sample.bags))

    def measure(self, scaled: Floats) -> tuple[Floats, Codes, Floats]:
        """Return each scaled instance's scores, its nearest landmark, and its kernel to that."""

        def of_run(rows: slice) -> list[Floats]:
            kernel = self.kernel(scaled[rows])
            nearest = kernel.argmax(1)
            nearness = kernel[np.arange(len(kernel)), nearest]
            return [*map(to_host, (kernel @ like(self.coef, kernel), nearest, nearness))]

        parts = thread_map(of_run, row_runs(len(scaled), 2048) or [slice(0)])
        scores, nearest, nearness = map(np.concatenate, zip(*parts, strict=True))
        return scores, nearest, nearness

    def _allow_for_size(self, scores: Floats, bag_sizes: Positions) -> Floats:
        return scores  # so a bag scores by its share of keys


@stored("PresenceScorer", "scaler landmarks gamma coef intercepts ceilings largest")
@dataclass(frozen=True)
class PresenceScorer(InstanceScorer):
    """A scorer for yes-or-no targets, under which a very large bag does not dilute a clear key.

    Attributes
    ----------
    ceilings : ndarray of shape (n_columns,)
        Well above every instance's score in the training bags that lack the target.
    largest : int
        The size of the largest training bag. Whatever an instance scores above the ceiling counts
        as it would in a bag of that size.
    """

    ceilings: Floats
    largest: int

    @classmethod
    def of(cls, scorer: InstanceScorer, scaled: Sample, targets: Floats, largest: int) -> Self:
        """Measure the ceilings on a sample of the training bags, which have these targets."""
        tops = np.maximum.reduceat(
            scorer.measure(scaled.bags.instances)[0], scaled.bags.offsets[:-1]
        )
        lacks_target = np.tile(targets < 0.5, tops.shape[1] // targets.shape[1])
        tops = np.ma.masked_array(tops, ~lacks_target)
        ceilings = (tops.max(axis=0) + _CEILING_DEVIATIONS * tops.std(axis=0)).filled(np.inf)
        return cls(**vars(scorer), ceilings=ceilings, largest=largest)

    def _allow_for_size(self, scores: Floats, bag_sizes: Positions) -> Floats:
        if not (bag_sizes > self.largest).any():
            return scores
        dilution = np.maximum(bag_sizes / self.largest - 1, 0).astype(scores.dtype)
        excess = -np.expm1(np.minimum(self.ceilings - scores, 0))
        return scores + np.log1p(dilution[:, None] * excess)


def train_scorer(
    training: Training,
    targets: Floats,
    trains: Mask,
    scaler: Scaler,
    gamma: float,
    old: Sample | None,
) -> tuple[InstanceScorer, Sample]:
    """Fit a column for each fold and target. Also returns the scaled sample that it learned from.

    `trains` has shape (n_bags, n_folds). `old` stands for any bags before those at hand.
    """
    rng, retained = training.rng(), training.plan.retained
    drawn = training.plan.draw_instances(training.bags.sample, _N_CLUSTERED, rng)
    drawn = scaler.transform_instances(drawn)
    if old is not None and len(old):
        drawn = np.vstack([drawn, old.draw(_N_CLUSTERED, rng, np.ones(len(old)))])
    common = kmeans(drawn, _N_COMMON, rng, 4)[0]
    scorer = InstanceScorer(scaler, common, gamma, np.zeros((len(common), 0), "f4"), np.zeros(0))
    sample = _retained_sample(training, scorer, old)
    _, nearest, nearness = scorer.measure(sample.bags.instances)
    ranks, owners = _ranks_within(nearness, sample.bags), sample.bags.bag_index
    # Rare keys get no landmark from a random sample, so each bag's least covered are clustered.
    outliers = np.flatnonzero(
        (ranks < _OUTLIERS_PER_BAG) & ~training.plan.reserved[retained][owners]
    )
    outliers = rng.permutation(outliers)[:_N_CLUSTERED]
    n_rare = int(np.clip(len(outliers) // _OUTLIERS_PER_BAG, 1, _N_RARE))
    rare = kmeans(sample.bags.instances[outliers], n_rare, rng, 4)[0]
    scorer = replace(scorer, landmarks=np.vstack([common, rare]))

    targets, costs = _balanced_problems(targets, trains, training.weights)
    problem = targets[retained], costs[retained]
    cells = owners * len(common) + nearest
    rarity = 1 / np.bincount(cells)[cells] + 8 / (1 + ranks)
    if sample.bags.n_instances <= _TRAINING_ROWS:
        return _descend(scorer, sample, rarity, *problem, _ROUNDS, rng), sample
    # Too many rows: learn from the rare ones first, and then from those that turn out to matter.
    for rounds in (_ROUNDS[:-2], _ROUNDS[-2:]):
        importance = scorer.importance(sample) if scorer.coef.size else rarity
        most = max(_TRAINING_ROWS // (2 * len(sample)), _FEWEST_ROWS_PER_BAG)
        rows, weights = sample.priority_rows(importance, most, rng)
        sizes = np.minimum(sample.bags.sizes, most)
        pool = Sample.from_rows(sample.bags.instances[rows], sizes, weights)
        doubled = [(2 * share, n_steps) for share, n_steps in rounds]
        scorer = _descend(scorer, pool, importance[rows], *problem, doubled, rng)
    return scorer, pool


def _retained_sample(training: Training, scorer: InstanceScorer, old: Sample | None) -> Sample:
    retained, n_old = training.plan.retained, len(training.staying)
    new = training.bags.sample
    if len(retained) < len(training.targets):
        new = new[retained[retained >= n_old] - n_old]
    scaled = scorer.scaled(new)
    return scaled if old is None else Sample.join([old[retained[retained < n_old]], scaled])


def _descend(
    scorer: InstanceScorer,
    sample: Sample,
    importance: Floats,
    targets: Floats,
    costs: Floats,
    rounds: Sequence[tuple[float, int]],
    rng: np.random.Generator,
) -> InstanceScorer:
    """Lower the logistic loss in `rounds`, each on the instances that then matter most."""
    kernel = scorer.kernel(sample.bags.instances)
    centre = to_host(kernel.mean(0))
    kernel -= like(centre, kernel)
    factor = cholesky(to_host(scorer.kernel(scorer.landmarks)) + 1e-3 * np.eye(len(centre)))
    whitener = lapack.dtrtri(factor)[0]
    if scorer.coef.size:
        coef, intercepts = scorer.coef, scorer.intercepts + centre @ scorer.coef
    else:
        coef, intercepts = (
            _first_guess(kernel, sample.bags, targets, costs),
            np.zeros(costs.shape[1]),
        )
    solution: Floats = np.vstack([factor @ coef, intercepts])
    for number, (share, n_steps) in enumerate(rounds):
        if number:
            importance = _importance(to_host(kernel @ like(coef, kernel)), sample)
        n_rows = max(share * len(kernel), min(_FEWEST_ROWS, _SHARE_OF_FEW * len(kernel)))
        most = max(round(n_rows / len(sample)), _FEWEST_ROWS_PER_BAG // 2)
        rows, weights = sample.priority_rows(importance, most, rng)
        offsets = np.append(0, np.minimum(sample.bags.sizes, most).cumsum())
        problem = kernel[rows], offsets, weights, targets, costs, _PENALTY
        solution = fit_soft_maximum(*problem, solution, n_steps, whitener)
        coef = whitener @ solution[:-1]
    return replace(scorer, coef=coef.astype(np.float32), intercepts=solution[-1] - centre @ coef)


def _first_guess(kernel: Array, bags: Bags, targets: Floats, costs: Floats) -> Floats:
    """Favour the landmarks that positive bags come clearly nearer to than the others do.

    From zero, descent follows the bags' means, and may never notice a rare key.
    """
    xp = namespace(kernel)
    nearest = to_host(xp.stack([xp.amax(bag, 0) for bag in bags.split(kernel)]))
    deviations = nearest.std(axis=0) + 1e-3
    signed = costs * (2 * targets - 1)
    t = ((nearest - nearest.mean(axis=0)) / deviations).T @ signed
    t /= np.linalg.norm(signed, axis=0) + 1e-9
    excess = np.maximum(t - _CLEAR_T, 0) ** 2
    return _GUESS_STRENGTH * excess / np.maximum(excess.sum(axis=0), 1) / deviations[:, None]


def _importance(scores: Floats, sample: Sample) -> Floats:
    return soft_maximum(scores, sample.bags.offsets, sample.weights)[1].max(axis=1)


def _ranks_within(values: Floats, bags: Bags) -> Positions:
    """Return each instance's rank in its bag, from 0 for the lowest of `values` from 0 to 1."""
    ranks = np.empty(len(values), np.int64)
    ranks[np.argsort(2.0 * bags.bag_index + values)] = np.arange(len(values))
    return ranks - np.repeat(bags.offsets[:-1], bags.sizes)


def _balanced_problems(targets: Floats, trains: Mask, weights: Floats) -> tuple[Floats, Floats]:
    """Return targets and costs with a column per fold and output; both sides weigh the same."""
    costs = np.repeat(trains, targets.shape[1], axis=1) * weights[:, None] / weights.mean()
    targets = np.tile(targets, trains.shape[1])
    costs, targets = costs * ~np.isnan(targets), np.nan_to_num(targets)
    positive = (costs * targets).sum(axis=0) / np.maximum(costs.sum(axis=0), 1e-9)
    balance = targets / np.maximum(positive, 1e-9) + (1 - targets) / np.maximum(1 - positive, 1e-9)
    return targets, costs * balance / 2
