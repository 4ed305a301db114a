"""Max-margin multiple-instance dictionary learning (Wang et al., ICML 2013), to rank instances."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from bagwise._arrays.types import Codes, Floats
from bagwise.solvers.kmeans import kmeans

_MOST_CONCEPTS, _INSTANCES_PER_CONCEPT = 3, 50
_N_ROUNDS = 5
_DRAWN_SHARE = 0.7
_STEPS_PER_ROUND = 8


def draw_start(positives: Floats, rng: np.random.Generator) -> tuple[Codes, Floats]:
    """Return all that is random in `fit_mmdl`: the first concepts, and a phase for each round."""
    n_concepts = min(_MOST_CONCEPTS, max(1, len(positives) // _INSTANCES_PER_CONCEPT))
    return kmeans(positives, n_concepts, rng)[1], rng.random(_N_ROUNDS)


def fit_mmdl(
    positives: Floats, negatives: Floats, concepts: Codes, phases: Floats
) -> tuple[Floats, Floats]:
    """Learn linear detectors of the concepts that set one class's bags apart.

    Each round draws instances of the positive bags, the likelier the higher they score, fits
    one-vs-rest SVMs to their concepts and the background, and reassigns them to concepts.

    Parameters
    ----------
    positives, negatives : ndarray of shape (n_instances, n_features)
        Instances of the class's bags and of the other bags, with a mean squared norm near 1.
    concepts, phases : ndarray
        From `draw_start`.

    Returns
    -------
    weights : ndarray of shape (n_features, n_concepts)
    intercepts : ndarray of shape (n_concepts,)
        Each concept's SVM less the background's: an instance scores
        ``max(x @ weights + intercepts)``.
    """
    n_positives = len(positives)
    points = np.ones((n_positives + len(negatives), positives.shape[1] + 1), dtype=np.float32)
    np.concatenate([positives, negatives], out=points[:, :-1])
    labels = np.zeros(len(points), dtype=np.intp)
    n_draws = max(1, round(_DRAWN_SHARE * n_positives))
    costs = np.full(len(points), n_draws / len(negatives), dtype=np.float32)
    machines = np.zeros((concepts.max() + 2, points.shape[1]))
    chances = np.ones(n_positives)
    for phase in phases:
        labels[:n_positives] = concepts + 1
        costs[:n_positives] = _draw_systematically(chances, n_draws, phase)
        machines = _improve_svms(machines, points, labels, costs)
        detectors = (machines[1:] - machines[0]).T
        scores = points[:n_positives] @ detectors
        concepts, chances = scores.argmax(axis=1), expit(scores.max(axis=1))
    return detectors[:-1], detectors[-1]


def _draw_systematically(chances: Floats, n_draws: int, phase: float) -> Floats:
    """Count how often each item is hit by evenly spaced draws, which add the least noise."""
    edges = np.floor(n_draws * np.cumsum(chances) / chances.sum() + phase)
    return np.diff(edges, prepend=0)


def _improve_svms(
    machines: Floats, points: Floats, labels: NDArray[np.intp], costs: Floats
) -> Floats:
    """Take a few L-BFGS steps on all the squared-hinge SVMs at once.

    Continuing from the last round's machines is many times cheaper than solving each afresh.
    """
    signs = np.where(labels == np.arange(len(machines))[:, None], 1, -1).astype(np.float32)

    def objective(flat: Floats) -> tuple[float, Floats]:
        outputs = (points @ flat.reshape(machines.shape).T.astype(np.float32)).T
        shortfalls = np.maximum(1 - signs * outputs, 0)
        weighted = shortfalls * costs
        value = float(flat @ flat) / 2 + float(np.vdot(weighted, shortfalls))
        return value, flat - 2 * ((weighted * signs) @ points).ravel()

    options = {"maxiter": _STEPS_PER_ROUND}
    found = minimize(objective, machines.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x.reshape(machines.shape))
