"""What a fit of the default members will take, worked out before it starts."""

import numpy as np

from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.messages import warn
from bagwise._runtime.threads import n_threads
from bagwise._splitting.folds import thin_strata
from bagwise.bags import BLOCK_VALUES, Bags
from bagwise.core.survey import reduced_shape
from bagwise.core.training import Training
from bagwise.embedding import plan
from bagwise.embedding.reduction import Reduction
from bagwise.limits import announce_duration, check_memory

MOST_BAGS = 50_000

_KEY_ROWS, _SAMPLE_ROWS = 40_000, 8192
_VALUES_WORTH_THREADS = 2**16


def check_cost(
    bags: Bags, n_landmarks: int, n_outputs: int, *, pools: bool, reduction: Reduction | None = None
) -> None:
    """Refuse a fit that needs too much memory beside the bags, and announce one of hours.

    An update gives the `reduction` of the first fit. The factors come from the peaks that
    benchmarks/scale.py measures.
    """
    n_bags, n_rows, width = len(bags), bags.n_instances, bags.n_features
    largest_block = min(n_rows * width, max(BLOCK_VALUES, int(bags.sizes.max(initial=0)) * width))
    n_anchors = n_bags if n_bags <= plan.EXACT_BAGS or not n_landmarks else plan.N_ANCHORS
    what = f"Learning from {n_bags:,} bags of {n_rows:,} instances with {width:,} features"
    n_bytes = 110.0 * n_bags * n_outputs + 12 * largest_block
    n_bytes += pools * (40 * n_bags + 60 * n_anchors) * width
    if n_landmarks and plan.is_large(bags):
        advice = "Use fewer features, or a sample of the bags."
        announce_duration(2 * n_rows * width * 200, what, advice)
        n_bytes += 16 * _SAMPLE_ROWS * width  # the pilot
        size, width = reduced_shape(bags)
        n_rows = int(np.minimum(bags.sizes, size).sum())
    if reduction:
        n_rows, width = (
            int(reduction.sample_sizes(bags.sizes).sum()),
            reduction.width(bags.n_features),
        )
    n_bytes += min(n_rows, _KEY_ROWS) * (12 * width + 2500) + 20 * min(n_rows, _SAMPLE_ROWS) * width
    if n_landmarks:
        n_bytes += (8 * width + 30) * n_rows + (16 * n_bags + 100 * n_landmarks) * n_landmarks
        n_bytes += 6 * n_bags * n_anchors + 40 * n_anchors**2
        advice = "Use fewer features, or a sample of the bags."
    else:
        n_bytes += 160 * n_bags**2 + 20 * n_rows * width
        n_bytes *= 1.5 if n_threads() > 1 else 1  # members and ridges then work side by side
        is_wide = n_rows < _KEY_ROWS and width > n_rows / 10
        advice = "Use fewer features." if is_wide else "Leave `landmarks=auto`, which scales."
    check_memory(n_bytes, what, advice)


def members_share_cores(training: Training) -> bool:
    """Tell whether fitting the members side by side pays.

    Tiny fits are not worth a thread. On very many bags each member keeps the cores busy by itself,
    in less memory.
    """
    sample = training.bags.sample.bags
    is_tiny = sample.n_instances * sample.n_features < _VALUES_WORTH_THREADS
    return not is_tiny and len(training.targets) <= plan.EXACT_BAGS


def affordable_sample(
    strata: Positions, weights: Floats, seed: int | None
) -> tuple[Positions, Floats]:
    """Choose at most `MOST_BAGS` bags by thinning the largest strata; the weights make up for it.

    A fixed number of landmarks and anchors gains little from more.
    """
    if len(strata) > MOST_BAGS:
        warn(
            f"The fit uses a sample of {MOST_BAGS:,} of the {len(strata):,} bags, since more "
            "would add little. Only the commoner labels lose bags."
        )
    return thin_strata(strata, weights, MOST_BAGS, np.random.default_rng(seed))
