"""Run a function over bags a block at a time, here or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs

from bagwise._runtime.devices import current_device
from bagwise._runtime.messages import track
from bagwise._runtime.threads import n_threads, thread_map
from bagwise._runtime.workers import run_tasks
from bagwise.bags import BLOCK_BAGS, BLOCK_VALUES, Bags
from bagwise.limits import memory_limit

T = TypeVar("T")

_BYTES_TO_WORK_ON_A_BLOCK = 3e8
_VALUES_WORTH_THREADS = 2**19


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
    runs = bags.block_slices(max_values)
    if len(runs) == 1 or effective_n_jobs(None) == 1:
        return track(_in_waves(function, bags, per_bag, runs), description, len(runs))
    tasks = (partial(_load_and_call, function, bags[r], *(a[r] for a in per_bag)) for r in runs)
    return track(run_tasks(tasks), description, len(runs))


def side_by_side(jobs: Sequence[Callable[[], T]], bags: Bags) -> list[T]:
    """Run jobs that each work through `bags`: at the same time, where that is safe and pays."""
    # Past one block, each job can keep the cores busy by itself, in less memory.
    pays = _VALUES_WORTH_THREADS < bags.n_instances * bags.n_features < BLOCK_VALUES
    is_safe = len(bags) <= BLOCK_BAGS and not bags.is_lazy and effective_n_jobs(None) == 1
    return thread_map(call, jobs, pays=pays and is_safe)


def held_for_device(bags: Bags) -> Bags:
    """Read lazy bags once if memory is ample: a device would spend each pass waiting for files."""
    n_values = bags.n_instances * bags.n_features
    if not (current_device() and bags.is_lazy) or 8 * n_values > memory_limit() / 2:
        return bags
    matrix = np.empty((bags.n_instances, bags.n_features), bags[0].dtype)

    def fill(block: Bags, starts: Any) -> bool:
        matrix[starts[0] : starts[0] + block.n_instances] = block.instances
        return np.can_cast(block.instances.dtype, matrix.dtype)

    is_exact = all(_in_waves(fill, bags, [bags.offsets], bags.block_slices()))
    return bags.with_instances(matrix) if is_exact else bags


def _in_waves(
    function: Callable[..., T], bags: Bags, per_bag: Sequence[Any], runs: list[slice]
) -> Iterator[T]:
    """Work on a block for each thread, while the next such wave is read."""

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
