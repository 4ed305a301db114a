"""Shuffle labels in the ways that the design of a study leaves to chance."""

import numpy as np

from bagwise._arrays.types import Codes, Floats, Positions


def shuffles(
    targets: Floats, families: Codes, strata: Codes, count: int, rng: np.random.Generator
) -> Positions:
    """Return ``1 + count`` rows that say whose target each bag gets. The first changes nothing.

    A family, such as a patient's bags, trades its targets as a whole with another family of the
    same strata, such as sites. If its bags differ in their targets, as before and after treatment,
    it trades with a family of the same layout, and its targets are also shuffled among its bags
    of one stratum. These are the exchangeability blocks of Winkler et al. (2015).
    """
    order = np.lexsort((strata, families))
    layouts: dict[tuple[bool, bytes], list[Positions]] = {}
    for bags in np.split(order, np.flatnonzero(np.diff(families[order])) + 1):
        is_uniform = bool((targets[bags] == targets[bags[0]]).all())
        layout = np.unique(strata[bags]) if is_uniform else strata[bags]
        layouts.setdefault((is_uniform, layout.tobytes()), []).append(bags)

    sources = np.empty((count, len(targets)), np.int64)
    for (is_uniform, _), alike in layouts.items():
        partners = rng.permuted(np.tile(np.arange(len(alike)), (count, 1)), axis=1)
        if is_uniform:
            leaders = np.array([bags[0] for bags in alike])
            traded = np.repeat(leaders[partners], [len(bags) for bags in alike], axis=1)
        else:
            traded = np.array(alike)[partners]
            within = np.argsort(strata[alike[0]] + rng.random(traded.shape))
            traded = np.take_along_axis(traded, within, axis=2)
        sources[:, np.concatenate(alike)] = traded.reshape(count, -1)
    return np.vstack([np.arange(len(targets)), sources])


def pvalues_among(statistics: Floats, shuffled: Floats) -> Floats:
    """Return the share of `shuffled`, which includes the true labels, that reach each statistic."""
    # Shuffles that give the same labels must tie, whatever the order in which sums were rounded.
    lower = np.searchsorted(np.sort(shuffled), statistics - 1e-4 * (1 + np.abs(statistics)))
    return np.asarray((len(shuffled) - lower) / len(shuffled))
