"""What the speed benchmarks share: synthetic bags, a stopwatch and the unit "one pass"."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics import roc_auc_score

from bagwise import Bags

TILE = 1024


def planted_bags(sizes, width, n_classes=2, key_share=0.3, seed=0):
    """Gaussian background, with each bag's first instances moved towards its class's centre."""
    rng = np.random.default_rng(seed)
    sizes = np.asarray(sizes)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    instances = rng.standard_normal((offsets[-1], width), dtype=np.float32)
    centres = 0.6 * np.random.default_rng(99).standard_normal((n_classes, width), dtype=np.float32)
    y = np.arange(len(sizes)) % n_classes
    for start, size, label in zip(offsets, sizes, y, strict=False):
        instances[start : start + max(1, round(key_share * size))] += centres[label]
    return Bags.from_matrix(instances, offsets), y


def marks(y):
    """Mark half of class 0, for a PU estimator."""
    return (y == 0) & (np.cumsum(y == 0) % 2 == 0)


def targets(model, y):
    """Turn planted classes into the kind of label that a model learns."""
    match getattr(model, "task", ""):
        case "pu":
            return marks(y)
        case "regression":
            return y.astype(float)
        case "survival":  # every event is seen, and a higher class has it sooner
            return np.rec.fromarrays([y >= 0, y.max() + 1.0 - y], names="event,time")
        case "multilabel":
            return np.column_stack([y == 0, y % 2 == 0])
    return y


def timed_fit(model, bags, y):
    """Fit, and say how long that took."""
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(bags, targets(model, y))
    return f"fit {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} CPU s)"


def quality(model, bags, y):
    """Say how good a model is on further bags."""
    if model.task == "pu":
        return f"AUC {roc_auc_score(y == 0, model.decision_function(bags)):.3f}"
    if model.task not in ("closed", "novel"):
        return f"score {model.score(bags, targets(model, y)):.3f}"
    return f"accuracy {np.mean(model.class_scores(bags).argmax(axis=1) == y):.3f}"


def bare_pass(X, Z):
    """One pass: the float32 product of all instances with all instances, in tiles."""
    out = np.empty(TILE * TILE, np.float32)
    for i in range(0, len(X), TILE):
        for j in range(0, len(Z), TILE):
            x, z = X[i : i + TILE], Z[j : j + TILE]
            np.matmul(x, z.T, out=out[: len(x) * len(z)].reshape(len(x), len(z)))


def best_times(jobs, repeats):
    """Time each named job, taking turns so that all meet the same load; keep each one's best."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_gigabytes():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_fresh_process(function, *arguments):
    """Call `function` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
