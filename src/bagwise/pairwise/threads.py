"""Share panels among threads without oversubscribing the cores."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_in_use = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_map(function: Callable[[S], T], tasks: Sequence[S]) -> list[T]:
    """Map over `tasks` with as many threads as BLAS may use, while BLAS itself uses one.

    This parallelises the reductions as well as the products, and it honours ``threadpool_limits``
    and the limit that joblib sets in its workers.
    """
    if len(tasks) < 2 or not _in_use.acquire(blocking=False):
        return [function(task) for task in tasks]
    try:
        n_threads = min((pool["num_threads"] for pool in _blas().info()), default=1)
        if n_threads == 1:
            return [function(task) for task in tasks]
        with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
            return list(pool.map(function, tasks))
    finally:
        _in_use.release()
