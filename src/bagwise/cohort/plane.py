"""Lay a sample of the instances out on a plane."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise.cohort.candidates import Pilot
from bagwise.cohort.portrait import Portrait

_N_OTHERS, _N_MEMBERS = 2000, 200
_N_AXES = 30


@dataclass(frozen=True)
class Plane:
    """Sampled instances, and each one's population or 0. Rare populations are over-represented."""

    points: Floats
    populations: Codes

    @classmethod
    def of(
        cls, pilot: Pilot, membership: Codes, portraits: list[Portrait], rng: np.random.Generator
    ) -> Self:
        """Sample the instances that are in no population, and the members of each."""
        others = pilot.points[membership[pilot.rows] == 0]
        parts = [rng.permutation(others)[:_N_OTHERS]]
        parts += [rng.permutation(portrait.points)[:_N_MEMBERS] for portrait in portraits]
        return cls(np.vstack(parts), np.repeat(np.arange(len(parts)), [len(p) for p in parts]))

    @cached_property
    def coordinates(self) -> Floats:
        """Each point's place by t-SNE, which keeps neighbours near. It takes seconds."""
        from sklearn.manifold import TSNE

        centred = self.points - self.points.mean(axis=0)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:_N_AXES]
        along = np.pad(centred @ axes.T, ((0, 0), (0, max(2 - len(axes), 0))))
        if len(axes) <= 2 or len(np.unique(along, axis=0)) < 10:
            return along[:, :2]
        perplexity = min(30, (len(along) - 1) / 3)
        return np.asarray(
            TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(along)
        )
