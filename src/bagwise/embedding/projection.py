"""Bring wide features down to 128 columns that keep the distances between instances."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Floats
from bagwise._runtime.devices import Array, current_device, like, namespace, to_device, to_host
from bagwise._runtime.stored import stored
from bagwise._runtime.threads import thread_map
from bagwise.bags import Bags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import product

WIDTH = 128

_INSTANCE_AXES, _BAG_AXES, _OUTLIER_AXES = 64, 16, 16
_OUTLIER_SHARE = 0.02
_POWER_STEPS = 3
_ROWS_IN_CACHE = 512


@stored("Projection", "scaler matrix n_axes")
@dataclass(frozen=True)
class Projection:
    """Scaled instances times `matrix`.

    The first `n_axes` columns are orthonormal: the principal axes of the instances, then of the
    bags' means, then of the instances that those explain worst, which may be rare keys. The other
    columns are random mixtures of all that the axes leave out. They keep its length on average,
    so a new class is still seen if it differs only there.
    """

    scaler: Scaler
    matrix: Floats
    n_axes: int

    @classmethod
    def fit(cls, instances: Floats, bag_means: Floats, rng: np.random.Generator) -> Self:
        """Learn the axes from a sample of the instances, and the means of some whole bags."""
        scaler = Scaler.fit_blend(instances)
        points, means = map(scaler.transform_instances, (instances, bag_means))
        axes = _with_axes_of(points, np.empty((points.shape[1], 0), "f4"), _INSTANCE_AXES, rng)
        axes = _with_axes_of(means - means.mean(axis=0), axes, _BAG_AXES, rng)
        explained = product(points, axes)
        worst = np.argsort(np.vecdot(explained, explained) - np.vecdot(points, points))
        outliers = points[worst[: max(_OUTLIER_AXES, round(_OUTLIER_SHARE * len(points)))]]
        axes = _with_axes_of(outliers, axes, _OUTLIER_AXES, rng)

        n_features, n_axes = axes.shape
        mixtures = rng.standard_normal((n_features, WIDTH - n_axes), np.float32)
        mixtures = np.linalg.qr(np.hstack([axes, mixtures])).Q[:, n_axes:]
        mixtures *= np.float32(np.sqrt((n_features - n_axes) / (WIDTH - n_axes)))
        return cls(scaler, np.hstack([axes, mixtures]), n_axes)

    def transform(self, instances: Floats) -> tuple[Array, Array]:
        """Return the projected instances, and the squared length of what the axes leave out.

        Both stay on the current device.
        """
        rows = to_device(instances)
        xp = namespace(rows)
        projected = xp.empty(
            (len(rows), self.matrix.shape[1]), dtype=xp.float32, device=rows.device
        )
        matrix, residuals = like(self.matrix, projected), xp.empty_like(projected[:, 0])

        def project(run: slice) -> None:
            for clips in (False, True):  # clipping takes a tenth of the time, and is seldom needed
                scaled = self.scaler.transform_instances(rows[run], clips=clips)
                with np.errstate(over="ignore"):
                    squared_lengths = xp.linalg.vecdot(scaled, scaled)
                if bool(squared_lengths.max() < 1e24):
                    break
            on_axes = xp.matmul(scaled, matrix, out=projected[run])[:, : self.n_axes]
            residuals[run] = squared_lengths - xp.linalg.vecdot(on_axes, on_axes)

        thread_map(project, row_runs(len(rows), len(rows) if current_device() else _ROWS_IN_CACHE))
        return projected, residuals

    def transform_bags(self, block: Bags) -> Bags:
        """Return bags in memory with every instance projected."""
        return block.with_instances(to_host(self.transform(block.instances)[0]))

    def original_offset(self, offset: Floats) -> Floats:
        """Return the shortest move of the original features that is `offset` once projected."""
        return self.matrix @ (offset / np.square(self.matrix).sum(axis=0)) * self.scaler.scale


def _with_axes_of(points: Floats, axes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Add the leading axes of what `axes` leave of `points`, found by subspace iteration."""
    new = rng.standard_normal((points.shape[1], count + 8), np.float32)
    for step in range(_POWER_STEPS + 1):
        new = product(points.T, product(points, new)) if step else new
        # With the old axes in front, the new ones are orthogonal to them even if `points` are few.
        new = np.linalg.qr(np.hstack([axes, new])).Q[:, axes.shape[1] :]
    along = product(points, new)
    return np.hstack([axes, new @ np.linalg.eigh(along.T @ along)[1][:, : -count - 1 : -1]])
