"""Gaussian kernels between bags: weighted sums of ``exp(-gamma ‖a - b‖²)`` over pairs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._runtime.devices import (
    Array,
    computing_on,
    current_device,
    like,
    namespace,
    to_device,
    to_host,
)
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.pairwise.layout import Chunk, Stacked
from bagwise.pairwise.sweep import InMemory, Operand, check_pair, sweep_bags, sweep_points
from bagwise.pairwise.tiles import Side, exponent_tile, scratch_tile
from bagwise.parameters import NON_NEGATIVE

Weights = NDArray[Any] | None

# Bags up to this size go through batched products of this many values, here and on a device.
_BATCHES, _DEVICE_BATCHES = (128, 2**19), (512, 2**24)
_FARTHEST = 1e30  # squared; it stays finite in float32


def bag_kernel(
    A: Any, B: Any = None, gamma: float = 1.0, *, device: str | None = None
) -> NDArray[np.float64]:
    """Return how alike every two bags are: the mean of ``exp(-gamma ‖a - b‖²)`` over instances.

    The result can be given to an estimator that takes a precomputed kernel, such as an SVM.
    Features, precision and threads are as for `bag_distances`.

    Parameters
    ----------
    A : Bags, list of 2-D arrays, or 3-D array
        The bags of the result's rows.
    B : the same, optional
        The bags of its columns. Without B, A is compared with itself, in half the time.
    gamma : float, default=1.0
        How fast the similarity of two instances falls with their distance. Features are not scaled
        here, so start near 1 / the mean squared distance between instances.
    device : str, optional
        A torch device, such as "cuda", to compute on.

    Returns
    -------
    ndarray of shape (len(A), len(B))
    """
    if not NON_NEGATIVE.accepts(gamma):
        raise ValueError(f"gamma must be {NON_NEGATIVE.wording}, not {gamma!r}.")
    with computing_on(device):
        return bag_kernels(A, B, [gamma])[0, 0]


def bag_kernels(
    A: Bags,
    B: Bags | None,
    gammas: Sequence[float],
    weights_a: Weights = None,
    weights_b: Weights = None,
) -> NDArray[np.float64]:
    """Return ``Σ w_a w_b exp(-gamma ‖a - b‖²)`` for several widths and weightings in one pass.

    Parameters
    ----------
    A, B : Bags
        When B is None or is A, it has A's weights too, unless given its own.
    gammas : sequence of float
        The values of gamma, as in `bag_kernel`. It is quickest if each is 2 or 4 times the one
        before.
    weights_a, weights_b : ndarray of shape (n_weightings, n_instances), optional
        How much each instance of A, and of B, counts, with a row for each weighting. The default is
        one weighting, 1 / the bag's size, which gives the mean.

    Returns
    -------
    ndarray of shape (len(gammas), n_weightings, len(A), len(B))
    """
    return _bag_kernels(*check_pair(A, B), gammas, weights_a, weights_b)


def _bag_kernels(
    A: InMemory, B: InMemory, gammas: Sequence[float], weights_a: Weights, weights_b: Weights
) -> NDArray[np.float64]:
    symmetric = A is B and (weights_b is None or weights_b is weights_a)
    left_weights = _as_weights(A, weights_a)
    right_weights = left_weights if symmetric else _as_weights(B, weights_b)

    def compare(left: Operand, right: Operand) -> Array:
        total: Any = 0
        for chunk, side in right.parts:
            pooled = _pooled(left, side, gammas, left_weights)
            pooled *= to_device(right_weights[:, None, chunk.rows])
            total = total + chunk.reduce("sum", pooled.swapaxes(0, 3)).swapaxes(0, 3)
        return total

    leading = (len(gammas), len(left_weights))
    return sweep_bags(A, B, compare, -float(gammas[0]), leading, symmetric)


def pooled_instance_kernel(
    bags: InMemory, points: Any, gammas: Sequence[float], weights: Weights = None
) -> NDArray[np.float32]:
    """Return ``Σ w_a exp(-gamma ‖a - point‖²)`` over each bag's instances, for every point.

    Parameters
    ----------
    bags : Bags or Stacked
        The bags whose instances a are summed over.
    points : ndarray of shape (n_points, n_features)
        The points to compare with, in the same features.
    gammas : sequence of float
        As in `bag_kernels`.
    weights : ndarray of shape (n_weightings, n_instances), optional
        As in `bag_kernels`.

    Returns
    -------
    ndarray of float32
        Of shape (len(gammas), n_weightings, n_bags, n_points).
    """
    checked = _as_weights(bags, weights)
    return sweep_points(
        bags,
        points,
        lambda left, right: _pooled(left, right, gammas, checked),
        np.float32,
        -float(gammas[0]),
        (len(gammas), len(checked)),
    )


def self_kernels(
    bags: InMemory, gammas: Sequence[float], weights: Weights = None
) -> NDArray[np.float64]:
    """Return each bag's kernel with itself, without the rest of `bag_kernels`.

    Parameters
    ----------
    bags : Bags or Stacked
        The bags to compare, each with itself.
    gammas : sequence of float
        As in `bag_kernels`.
    weights : ndarray of shape (n_weightings, n_instances), optional
        As in `bag_kernels`.

    Returns
    -------
    ndarray of float64
        Of shape (len(gammas), n_weightings, n_bags).
    """
    checked, instances, sizes = _as_weights(bags, weights), bags.instances, bags.sizes
    result = np.empty((len(gammas), len(checked), len(bags)))
    largest, n_values = _DEVICE_BATCHES if current_device() else _BATCHES
    batches = list(np.flatnonzero(sizes > largest)[:, None])
    for size in np.unique(sizes[sizes <= largest]):
        positions = np.flatnonzero(sizes == size)
        step = n_values // (size * max(size, instances.shape[1]))
        batches += [positions[run] for run in row_runs(len(positions), step)]

    def fill(batch: NDArray[np.int64]) -> None:
        size = sizes[batch[0]]
        rows = bags.offsets[batch, None] + np.arange(size)
        if size > largest:
            bag = Stacked(instances[rows[0, 0] : rows[0, -1] + 1], np.array([0, size]))
            result[..., batch] = _bag_kernels(bag, bag, gammas, checked[:, rows[0]], None)[..., 0]
            return
        squared = _within_bags(to_device(instances[rows]))
        own = like(checked[:, rows].transpose(1, 0, 2), squared)
        for index, gamma in enumerate(gammas):
            kernel = namespace(squared).exp(-gamma * squared)
            result[index][:, batch] = to_host((own @ kernel * own).sum(2)).T

    thread_map(fill, batches)
    return result


def _within_bags(stacked: Array) -> Array:
    xp = namespace(stacked)
    centred = xp.asarray(stacked, dtype=xp.float64, copy=True)
    centred -= stacked[:, :1]
    products = centred @ centred.swapaxes(1, 2)
    norms = products.diagonal(0, 1, 2)
    squared = norms[:, :, None] + norms[:, None, :]
    squared -= 2 * products
    return xp.asarray(squared.clip(0, _FARTHEST), dtype=xp.float32)


def _as_weights(bags: InMemory, weights: Weights) -> NDArray[np.float32]:
    if weights is None:
        weights = np.repeat(1 / bags.sizes, bags.sizes)
    checked = np.atleast_2d(np.asarray(weights, dtype=np.float32))
    if checked.shape[1] != bags.offsets[-1]:
        raise ValueError(
            f"There are {checked.shape[1]} weights for {bags.offsets[-1]} instances; each instance "
            "needs one."
        )
    return checked


def _pooled(
    left: Operand, right: Side, gammas: Sequence[float], weights: NDArray[np.float32]
) -> Array:
    """Sum over each left bag: shape (len(gammas), n_weightings, len(left.bags), len(right))."""
    total = None
    for chunk, side in left.parts:
        exponent = exponent_tile(side, right, max(gammas))
        shape = (len(gammas), len(weights), len(left.bags), len(right.rows))
        pooled = namespace(exponent).empty(shape, dtype=exponent.dtype, device=exponent.device)
        own = like(weights[:, chunk.rows], exponent).T
        for out, kernel in zip(pooled, _each_width(exponent, gammas), strict=True):
            _weighted_sums(chunk, own, kernel, out)
        total = pooled if total is None else total + pooled
    return total


def _each_width(exponent: Array, gammas: Sequence[float]) -> Iterator[Array]:
    xp, ratios = namespace(exponent), [later / earlier for earlier, later in pairwise(gammas)]
    if all(ratio in (2, 4) for ratio in ratios):
        kernel = xp.exp(exponent, out=exponent)
        yield kernel
        for ratio in ratios:
            for _ in range(int(ratio) // 2):
                xp.square(kernel, out=kernel)
            yield kernel
        return
    kernel = scratch_tile(len(exponent), exponent.shape[1], "kernel", exponent)
    for gamma in gammas:
        yield xp.exp(xp.multiply(exponent, float(gamma / gammas[0]), out=kernel), out=kernel)


def _weighted_sums(chunk: Chunk, weights: Array, kernel: Array, out: Array) -> None:
    first = 0
    for run in chunk.runs:
        own, values = run.view(weights), run.view(kernel)
        sums = out[:, first : first + run.count]
        if run.size == 1:
            namespace(out).multiply(own[:, 0].T[:, :, None], values[:, 0], out=sums)
        else:  # one small product per bag
            rows = own.swapaxes(1, 2).reshape(-1).reshape(run.count, -1, run.size)
            sums[...] = (rows @ values).swapaxes(0, 1)
        first += run.count
