"""Fit or extend the kernel bank: exactly on small data, and with landmarks on large."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.threads import thread_map
from bagwise.embedding.exact_space import ExactSpace, TrainingCosines
from bagwise.embedding.kernel_bank import KernelBank, from_cosines
from bagwise.embedding.landmark_space import LandmarkSpace, choose_landmarks
from bagwise.embedding.plan import Plan
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.scaling import Moments
from bagwise.embedding.views import fit_views
from bagwise.pairwise import nearest_neighbors

TrainingKernels = Callable[[int], Floats]
"""Given a kernel's number, returns it between the training bags and the anchors."""

_SAMPLE_PER_LANDMARK = 8
_SAMPLE_SIZE = 1024


def fit_bank(
    bags: ReducedBags, moments: Moments, plan: Plan, rng: np.random.Generator
) -> tuple[KernelBank, TrainingKernels]:
    """Fit the bank, which needs no labels. On the exact path it keeps the instances."""
    count = plan.n_landmarks
    drawn = plan.draw_instances(bags.sample, max(_SAMPLE_SIZE, _SAMPLE_PER_LANDMARK * count), rng)
    views = fit_views(bags, moments, plan.families, drawn, rng)
    if not count:
        return _finish(*ExactSpace.fit(views, bags.sample.bags), plan, rng)
    space = LandmarkSpace.build(views, choose_landmarks(views, drawn, count, rng), bags)
    return _finish(*_retain(space, plan), plan, rng)


def extend_bank(
    old: LandmarkSpace, staying: Positions, bags: ReducedBags, plan: Plan, rng: np.random.Generator
) -> tuple[KernelBank, TrainingKernels]:
    """Return a bank of the `staying` bags of `old`, and then `bags`, in the same views."""
    drawn = plan.draw_instances(bags.sample, _SAMPLE_PER_LANDMARK * plan.n_landmarks, rng)
    points = np.vstack([old.landmarks, choose_landmarks(old.views, drawn, plan.n_landmarks, rng)])
    space = LandmarkSpace.build(old.views, points, bags, old.take(staying))
    return _finish(*_retain(space, plan), plan, rng)


def _retain(space: LandmarkSpace, plan: Plan) -> tuple[LandmarkSpace, TrainingCosines]:
    """Round before the ridges are fitted, so that they learn from what the model will hold."""
    space.round_vectors(plan.retained)
    return space.take(plan.retained), space.training_cosines


def _finish(
    space: ExactSpace | LandmarkSpace,
    cosines: TrainingCosines,
    plan: Plan,
    rng: np.random.Generator,
) -> tuple[KernelBank, TrainingKernels]:
    some = rng.permutation(len(plan.families))[:256]
    gammas = np.repeat([view.gammas for view in space.views], 2)
    gaps = [_median_gap(cosines(kernel, some)(some)) for kernel in range(len(gammas))]
    bandwidths = 2 * np.array(gaps) / np.sqrt(gammas)
    anchors = np.searchsorted(plan.retained, plan.anchors)
    bank = KernelBank(space, anchors, bandwidths, _usual_distances(space, rng))
    return bank, partial(_training_kernel, cosines, bandwidths, plan)


def _training_kernel(
    cosines: TrainingCosines, bandwidths: Floats, plan: Plan, index: int
) -> Floats:
    bags = np.arange(len(plan.families))
    dtype = np.float64 if len(bags) == len(plan.anchors) else np.float32
    kernel = np.empty((len(bags), len(plan.anchors)), dtype)
    to_anchors = cosines(index, plan.anchors)

    def fill(rows: slice) -> None:
        kernel[rows] = from_cosines(to_anchors(bags[rows]), dtype(bandwidths[index]))

    thread_map(fill, row_runs(len(bags), 1024))
    return kernel


def _median_gap(cosines: Floats) -> float:
    gaps = 1 - cosines[np.triu_indices_from(cosines, 1)]
    gaps = gaps[gaps > 1e-5]  # the rest are copies, to within rounding
    return float(np.median(gaps)) if gaps.size else 1.0


def _usual_distances(space: ExactSpace | LandmarkSpace, rng: np.random.Generator) -> Floats:
    owners = space.owners
    some, usual = rng.permutation(len(owners))[:128], []
    for view in space.views:
        known = view.scaler.transform_instances(space.known_instances)
        squared = nearest_neighbors(known[some], known, 1, owners=(owners[some], owners))[0]
        usual.append(np.sqrt(np.quantile(squared, 0.9)))
    return np.array(usual)
