"""Run a function over bags a block at a time, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs

from bagwise._runtime.messages import track
from bagwise._runtime.threads import n_threads, thread_map
from bagwise._runtime.workers import run_tasks
from bagwise.bags import BLOCK_VALUES, Bags
from bagwise.limits import memory_limit

T = TypeVar("T")

_BYTES_TO_WORK_ON_A_BLOCK = 3e8
_LARGE_BAG_VALUES = 2**21


def map_blocks(
    function: Callable[..., T],
    bags: Bags,
    *per_bag: Any,
    description: str = "Reading bags",
    max_values: int = BLOCK_VALUES,
) -> Iterator[T]:
    """Yield ``function(block, *the block's part of each per_bag array)`` for each block, in order.

    Blocks share this machine's cores, and only the calling thread reads lazy bags. Under
    ``joblib.parallel_config(n_jobs=...)`` they are read by whichever worker gets the block.
    """
    if bags.is_lazy and len(bags) and np.median(bags.sizes) * bags.n_features >= _LARGE_BAG_VALUES:
        max_values = _LARGE_BAG_VALUES  # joining such bags into a block would only copy them
    runs = bags.block_slices(max_values)
    if len(runs) == 1 or effective_n_jobs(None) == 1:
        return track(_in_waves(function, bags, per_bag, runs), description, len(runs))
    tasks = (partial(_load_and_call, function, bags[r], *(a[r] for a in per_bag)) for r in runs)
    return track(run_tasks(tasks), description, len(runs))


def _in_waves(
    function: Callable[..., T], bags: Bags, per_bag: Sequence[Any], runs: list[slice]
) -> Iterator[T]:
    """Process one block on each thread, while the next blocks are read."""

    def read(wave: list[slice]) -> Any:
        return [partial(function, bags[r].load(), *(a[r] for a in per_bag)) for r in wave]

    width = 1 if len(runs) < 2 else _blocks_at_once(bags)
    waves = [runs[start : start + width] for start in range(0, len(runs), width)]
    if width == 1:
        yield from (thread_map(call, read(wave))[0] for wave in waves)
        return
    ready: Any = read(waves[0])
    for wave in [*waves[1:], []]:
        ready, *results = thread_map(call, [partial(read, wave), *ready])
        yield from results


def _blocks_at_once(bags: Bags) -> int:
    """Keep to half of the memory limit, even if the largest bags come together."""
    each = _BYTES_TO_WORK_ON_A_BLOCK + 8 * int(bags.sizes.max()) * bags.n_features
    return max(1, min(n_threads(), int(memory_limit() / 2 / each)))


def _load_and_call(function: Callable[..., T], block: Bags, *per_bag: Any) -> T:
    return function(block.load(), *per_bag)
