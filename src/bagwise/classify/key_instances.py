"""Find the key instances of labelled bags: those that account for the label."""

from functools import partial
from inspect import signature
from numbers import Integral
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._runtime.messages import track
from bagwise._runtime.threads import n_threads, thread_map
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.catalogue import METHODS
from bagwise.classify.mmdl import draw_start, fit_mmdl
from bagwise.embedding.scaling import Scaler
from bagwise.parameters import Rule, one_of

KEY_DETECTOR = (
    one_of("mmdl", "mi-svm", "em-dd")
    | Rule(
        "an estimator object with instance_scores",
        lambda value: hasattr(value, "instance_scores") and not isinstance(value, type),
    )
    | Rule("a function of (bags, y)", lambda value: callable(value) and not isinstance(value, type))
)

_MMDL_POSITIVES = 5000
_MMDL_NEGATIVES = 2000


def find_key_instances(
    bags: Bags,
    classes: NDArray[Any],
    codes: Codes,
    detector: Any,
    keys: float,
    scaler: Scaler,
    rng: np.random.Generator,
) -> Mask:
    """Return a mask of the key instances of every bag.

    Parameters
    ----------
    bags : Bags
    classes, codes : ndarray
        The bags' labels are ``classes[codes]``.
    detector : {"mmdl", "mi-svm", "em-dd"}, estimator or function
        An estimator is cloned, fitted, and asked for ``instance_scores(bags, label)``. A function
        of ``(bags, y)`` returns one array per bag: scores, or booleans that mark the keys.
    keys : int or float
        How many top-scoring instances of a bag are keys, or their share; at least one.
    scaler : Scaler
        For MMDL, the one detector that does not scale features itself.
    rng : Generator

    Returns
    -------
    ndarray of bool, shape (n_instances,)
    """
    if callable(detector):
        scores = _flatten(detector(bags, classes[codes]), bags)
        if scores.dtype == bool:
            return _checked_keys(scores, bags)
    elif (counts := _key_counts(bags, keys)).sum() == bags.n_instances:
        return np.ones(counts.sum(), dtype=bool)
    elif detector == "mmdl":
        scores = _mmdl_scores(bags, codes, scaler, rng)
    else:
        scores = _estimator_scores(_unfitted(detector, rng), bags, classes, codes)
    owners = bags.bag_index
    best_first = np.lexsort((-scores.astype(np.float64), owners))
    is_key = np.empty(bags.n_instances, dtype=bool)
    ranks = np.arange(bags.n_instances) - bags.offsets[owners]
    is_key[best_first] = ranks < _key_counts(bags, keys)[owners]
    return is_key


def sample_rows(mask: Mask, most: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the positions where `mask` is true, in order; a random `most` if there are more."""
    rows = np.flatnonzero(mask)
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _key_counts(bags: Bags, keys: float) -> NDArray[np.int64]:
    wanted = keys if isinstance(keys, Integral) else np.floor(keys * bags.sizes + 1e-9)
    return np.clip(wanted, 1, bags.sizes).astype(np.int64)


def _mmdl_scores(bags: Bags, codes: Codes, scaler: Scaler, rng: np.random.Generator) -> Floats:
    owners = codes[bags.bag_index]

    def draw(code: int) -> partial[tuple[Floats, Floats]]:
        positives = sample_rows(owners == code, _MMDL_POSITIVES, rng)
        negatives = sample_rows(owners != code, _MMDL_NEGATIVES, rng)
        drawn = scaler.transform_instances(bags.take_instances(np.r_[positives, negatives]))
        own, others = np.split(drawn, [len(positives)])
        return partial(fit_mmdl, own, others, *draw_start(own, rng))

    # Drawing stays in order, so that the keys do not depend on the number of threads.
    detectors, classes = [], range(codes.max() + 1)
    for wave in track(row_runs(len(classes), 2 * n_threads()), "Finding key instances"):
        detectors += thread_map(call, [*map(draw, classes[wave])])
    return np.concatenate(list(map_blocks(partial(_apply_mmdl, detectors, scaler), bags, codes)))


def _apply_mmdl(
    detectors: list[tuple[Floats, Floats]], scaler: Scaler, block: Bags, codes: Codes
) -> Floats:
    scores = []
    for bag, code in zip(scaler.transform(block), codes, strict=True):
        weights, intercepts = detectors[code]
        scores.append((bag @ weights.astype(bag.dtype) + intercepts).max(axis=1))
    return np.concatenate(scores)


def _unfitted(detector: Any, rng: np.random.Generator) -> Any:
    if not isinstance(detector, str):
        return clone(detector)
    estimator = METHODS[detector].build()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=int(rng.integers(2**31)))
    return estimator


def _estimator_scores(estimator: Any, bags: Bags, classes: NDArray[Any], codes: Codes) -> Floats:
    """Score each bag's instances for that bag's own class, if the estimator can be told it."""
    estimator.fit(bags, classes[codes])
    if len(signature(estimator.instance_scores).parameters) == 1:
        return _flatten(estimator.instance_scores(bags), bags)
    scores = np.empty(bags.n_instances)
    owners = codes[bags.bag_index]
    for code, label in enumerate(classes.tolist()):
        own = bags[codes == code]
        scores[owners == code] = _flatten(estimator.instance_scores(own, label), own)
    return scores


def _flatten(per_bag: Any, bags: Bags) -> NDArray[Any]:
    """Check what a user's detector returned, and join it."""
    arrays = [np.asarray(values) for values in per_bag] if np.iterable(per_bag) else []
    if len(arrays) != len(bags):
        raise ValueError(
            f"key_detector must return one array per bag, but gave {len(arrays)} for {len(bags)} "
            "bags."
        )
    for name, size, values in zip(bags.ids.tolist(), bags.sizes, arrays, strict=True):
        if values.shape != (size,) or values.dtype.kind not in "biuf" or np.isnan(values).any():
            raise ValueError(
                f"key_detector must give a number for each of the {size} instances of bag {name!r}."
            )
    return np.concatenate(arrays)


def _checked_keys(is_key: Mask, bags: Bags) -> Mask:
    has_key = np.logical_or.reduceat(is_key, bags.offsets[:-1])
    if not has_key.all():
        name = str(bags.ids[has_key.argmin()])
        raise ValueError(
            f"key_detector marked no instance of bag {name!r}; each bag needs a key. Return True "
            "for at least one instance of every bag, or return scores."
        )
    return is_key
