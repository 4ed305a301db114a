"""Cosines between bags' mean embeddings in linear time, through Nyström landmarks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from bagwise._arrays.rounding import rounded_to_fit
from bagwise._arrays.runs import ROWS_AT_ONCE, row_runs
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.devices import Array, to_device
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Scaler
from bagwise.embedding.views import View
from bagwise.pairwise import (
    Stacked,
    instance_kernel,
    pooled_instance_kernel,
    product,
    self_kernels,
)
from bagwise.solvers.kmeans import kmeans

_LLOYD_ROUNDS = 3
_VECTOR_BYTES = 10e6


@stored(
    "LandmarkSpace", "views landmarks vectors gains piece_size jitter whiteners=stored_whiteners"
)
@dataclass(frozen=True)
class LandmarkSpace:
    """Each training bag as one vector per kernel: its mean embedding, projected on landmarks.

    A vector is divided by the length of the whole embedding, not of the projection, so whatever
    the landmarks cannot express makes a bag less like every other.

    Attributes
    ----------
    views : tuple of View
    landmarks : ndarray of shape (n_landmarks, n_features)
        Unscaled centres of clusters of training instances.
    vectors : float16 ndarray of shape (n_kernels, n_bags, n_landmarks)
    gains : ndarray of shape (n_kernels, n_bags)
        What restores the length of each vector after rounding. Among like bags, an error of length
        would outweigh the gaps between them.
    piece_size : int
        A larger bag's length is worked out piece by piece; see `_embed`.
    jitter : float
        Added to the diagonal of the landmarks' kernels.
    stored_whiteners : ndarray or None
        Of shape (n_views, n_gammas, n_landmarks, n_landmarks). Only format-1 files hold them.
    """

    views: tuple[View, ...]
    landmarks: NDArray[Any]
    vectors: NDArray[np.float16]
    gains: Floats
    piece_size: int = 512
    jitter: float = 1e-3
    stored_whiteners: NDArray[np.float32] | None = None

    @classmethod
    def build(
        cls,
        views: tuple[View, ...],
        landmarks: NDArray[Any],
        bags: ReducedBags,
        earlier: Self | None = None,
    ) -> Self:
        """Embed `bags`, after those of an `earlier` space that had the leading landmarks.

        Whitening is triangular, so further landmarks only add coordinates to those vectors.
        """
        start = 0 if earlier is None else len(earlier)
        shape = (sum(view.n_kernels for view in views), start + len(bags), len(landmarks))
        empty = cls(views, landmarks, np.empty(0, np.float16), np.empty(0))
        empty._whiteners  # noqa: B018 - once here, and not in each worker
        vectors, gains = np.zeros(shape, np.float16), np.ones(shape[:2], np.float32)
        if earlier is not None:
            vectors[:, :start, : len(earlier.landmarks)] = earlier.vectors
            gains[:, :start] = earlier.gains

        def embed(block: ReducedBags, positions: Positions) -> None:
            vectors[:, positions] = empty._embed_all_views(block.sample)

        bags.map(embed, np.arange(start, shape[1]))
        return empty._with_vectors(vectors, gains)

    def take(self, positions: Positions) -> Self:
        """Return this space around some of its bags."""
        return self._with_vectors(self.vectors[:, positions], self.gains[:, positions])

    def round_vectors(self, positions: Positions) -> None:
        """Round these bags' vectors in place, as far as a small model file needs."""
        exact = self.vectors[:, positions]
        if (rounded := rounded_to_fit(exact, _VECTOR_BYTES)) is exact:
            return
        for kernel in range(len(exact)):
            before, after = (_squared_lengths(each[kernel]) + 1e-12 for each in (exact, rounded))
            self.gains[kernel, positions] *= np.sqrt(before / after)
            self.vectors[kernel, positions] = rounded[kernel]

    def _with_vectors(self, vectors: NDArray[np.float16], gains: Floats) -> Self:
        space = replace(self, vectors=vectors, gains=gains)
        if "_whiteners" in vars(self):
            vars(space)["_whiteners"] = self._whiteners
        return space

    @cached_property
    def _whiteners(self) -> NDArray[np.float32]:
        """The inverse Cholesky factors of the landmarks' kernels: quicker made than read."""
        if self.stored_whiteners is not None:
            return self.stored_whiteners
        return np.array(thread_map(self._whiteners_of, self.views))

    def _whiteners_of(self, view: View) -> list[NDArray[np.float32]]:
        # In float64, so that every machine finds the same ones.
        points = view.scaler.transform_instances(self.landmarks, np.float64)
        squared, jitter = (
            euclidean_distances(points, squared=True),
            self.jitter * np.eye(len(points)),
        )
        factors = (np.linalg.cholesky(np.exp(-gamma * squared) + jitter) for gamma in view.gammas)
        return [lapack.dtrtri(factor, lower=True)[0].astype(np.float32) for factor in factors]

    def __len__(self) -> int:
        return self.vectors.shape[1]

    @property
    def known_instances(self) -> NDArray[Any]:
        """What stands for the training instances."""
        return self.landmarks

    @property
    def owners(self) -> Positions:
        """For each of `known_instances`, a number shared by those known to be of one bag."""
        return np.arange(len(self.landmarks))

    def training_cosines(self, kernel: int, columns: Positions) -> Callable[[Positions], Floats]:
        """Return a function that compares any training bags with those at `columns`.

        A bag's cosine with itself is 1 only where every bag is a column. Otherwise it stays that
        of its projection: a peak that only the anchors had would set them apart from other bags.
        """
        right = self._restored(kernel, columns).T

        def compare(rows: Positions) -> Floats:
            cosines = product(self._restored(kernel, rows), right)
            if len(columns) == len(self):
                cosines[rows[:, None] == columns] = 1
            return cosines

        return compare

    def cosines(self, index: int, block: ReducedBags, columns: Positions) -> Floats:
        """Compare `block` with training bags in one view: shape (4, len(block), len(columns))."""
        return self._embed(index, block.sample)[0] @ self._training(index, columns).swapaxes(1, 2)

    def influence(
        self,
        index: int,
        reduced: ReducedBags,
        columns: Positions,
        slopes_of: Callable[[Floats], Floats],
    ) -> tuple[Floats, Floats]:
        """As `ExactSpace.influence`, but a bag's length varies as its projection's does."""
        vectors, norms, weights = self._embed(index, reduced.sample)
        block, view = reduced.whole, self.views[index]
        if block is not reduced.sample.bags:
            weights = view.weights(Sample.of(block))
        training = self._training(index, columns)
        directions = slopes_of(vectors @ training.swapaxes(1, 2)).astype(np.float32) @ training
        lengths = np.maximum((vectors**2).sum(axis=2, keepdims=True), 1e-12)
        directions -= (directions * vectors).sum(axis=2, keepdims=True) / lengths * vectors
        directions /= norms[:, :, None]
        by_width = directions.reshape(len(view.gammas), len(weights), len(block), -1)
        on_landmarks = by_width @ self._whiteners[index][:, None]
        scaler, owners = view.scaler, block.bag_index
        points = scaler.transform_instances(self.landmarks)
        rates = np.empty((len(view.gammas), len(weights), block.n_instances))
        for rows in row_runs(block.n_instances, 1024):
            base = instance_kernel(scaler.transform_instances(block.instances[rows]), points, 1.0)
            for width, gamma in enumerate(view.gammas):
                own = on_landmarks[width][:, owners[rows]]
                rates[width, :, rows] = np.einsum("il,wil->wi", base**gamma, own)
        by_kernel = np.tile(weights, (len(view.gammas), 1))
        return by_kernel * rates.reshape(view.n_kernels, -1), by_kernel

    def _training(self, index: int, columns: Positions) -> Floats:
        count = self.views[index].n_kernels
        return self._restored(slice(index * count, (index + 1) * count), columns)

    def _restored(self, kernels: int | slice, bags: Positions) -> Floats:
        vectors = self.vectors[kernels, bags].astype(np.float32)
        vectors *= self.gains[kernels, bags, None]
        return vectors

    def _embed_all_views(self, sample: Sample) -> NDArray[np.float16]:
        instances, views = to_device(sample.bags.instances), range(len(self.views))
        vectors = thread_map(lambda index: self._embed(index, sample, instances)[0], views)
        # The sum rounds tiny values as float16 does, which would take NumPy many times as long.
        return (np.concatenate(vectors) + 0.75 - 0.75).astype(np.float16)

    def _embed(
        self, index: int, sample: Sample, instances: Array = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the vectors (4, n_bags, n_landmarks), their divisors, and the weights.

        The exact length of a bag's embedding is quadratic in its size. So a large bag is cut into
        pieces of like rarity, and only their parts outside the landmarks' span are taken to be
        orthogonal.
        """
        view, block = self.views[index], sample.bags
        instances = to_device(block.instances) if instances is None else instances
        weights = view.weights(sample, instances)
        order = np.arange(block.n_instances)
        if block.sizes.max() > self.piece_size:
            order = np.lexsort((-weights[1] / weights[0], block.bag_index))
        within_bag = np.arange(block.n_instances) - np.repeat(block.offsets[:-1], block.sizes)
        starts = np.flatnonzero(within_bag % self.piece_size == 0)
        bounds = np.append(starts, block.n_instances)
        points = view.scaler.transform_instances(to_device(self.landmarks))

        def project(run: Positions) -> tuple[Floats, Floats]:
            offsets = bounds[run[0] : run[-1] + 2]
            rows = order[offsets[0] : offsets[-1]]
            scaled = view.scaler.transform_instances(instances[rows])
            pieces = Stacked(scaled, offsets - offsets[0])
            pooled = pooled_instance_kernel(pieces, points, view.gammas, weights[:, rows])
            by_width = pooled.reshape(len(view.gammas), -1, len(points))
            for own, whitener in zip(by_width, self._whiteners[index], strict=True):
                own[:] = product(own, whitener.T, upper=True)
            projected = by_width.reshape(view.n_kernels, len(run), -1)
            whole = self_kernels(pieces, view.gammas, weights[:, rows])
            return projected, whole.reshape(view.n_kernels, -1) - _squared_lengths(projected)

        runs = np.split(np.arange(len(starts)), _run_starts(starts))
        projections, outside = zip(*thread_map(project, runs), strict=True)
        vectors, residuals = np.concatenate(projections, 1), np.concatenate(outside, 1).clip(0)
        if len(starts) > len(block):
            firsts = np.searchsorted(starts, block.offsets[:-1])
            vectors = np.add.reduceat(vectors, firsts, axis=1)
            residuals = np.add.reduceat(residuals, firsts, axis=1)
        norms = np.sqrt(_squared_lengths(vectors) + residuals)
        vectors /= norms[:, :, None].astype(np.float32)
        return vectors, norms, weights


def choose_landmarks(
    views: tuple[View, ...], sample: NDArray[Any], count: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Summarise `sample` by weighted k-means, in which both weightings have an equal say.

    Averaging removes noise, so centres express far more of the data than drawn instances do.
    """
    if count >= len(sample):
        return sample
    by_rarity = np.mean([softmax(view.emphasis(sample)) for view in views], axis=0)
    chances = (by_rarity + 1 / len(sample)) / 2
    scaler = Scaler.blend([view.scaler for view in views])
    centres, _ = kmeans(scaler.transform_instances(sample), count, rng, _LLOYD_ROUNDS, chances)
    return np.asarray(centres * scaler.scale + scaler.centre, sample.dtype)


def _run_starts(starts: Positions) -> Positions:
    return np.flatnonzero(np.diff(starts // ROWS_AT_ONCE)) + 1


def _squared_lengths(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...l,...l->...", vectors, vectors, dtype=np.float64))
