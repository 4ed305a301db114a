"""Share work among threads, while BLAS keeps to one.

NumPy and SciPy each bring a pool of BLAS threads, which spin after every product and take the cores
from each other. Threads of our own also cover the work between the products.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")


class _Threads(NamedTuple):
    total: int
    pool: ThreadPoolExecutor  # all but the calling thread


_current: ContextVar[_Threads | None] = ContextVar("threads", default=None)
_in_use = threading.Lock()


def n_threads() -> int:
    """Return how many threads work may take: as many as BLAS and any CPU quota allow.

    That honours ``threadpool_limits``, and the limit that joblib sets in its workers.
    """
    if threads := _current.get():
        return threads.total
    limits = [pool["num_threads"] for pool in _blas().info()]
    if not limits:  # threadpoolctl cannot see Apple's Accelerate
        given = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
        limits = [int(limit) for limit in given if limit.isdecimal()]
    return max(1, min([cpu_count(), *limits]))


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside, BLAS has one thread and `thread_map` has the cores."""
    if _current.get() or not _in_use.acquire(blocking=False):
        yield
        return
    try:
        total, one_blas_thread = n_threads(), partial(_blas().limit, limits=1)
        # Some builds of BLAS keep a limit for each thread.
        pool = ThreadPoolExecutor(max(total - 1, 1), initializer=one_blas_thread)
        with one_blas_thread(), pool:
            token = _current.set(_Threads(total, pool))
            try:
                yield
            finally:
                _current.reset(token)
    finally:
        _in_use.release()


def thread_map(function: Callable[[S], T], tasks: Sequence[S], *, pays: bool = True) -> list[T]:
    """Map over `tasks` on the shared threads, or only on this one unless threading `pays`.

    The caller runs the first task, and then each that no other thread has begun. So a map inside
    a task never waits for a free thread.
    """
    with sharing_cores():
        threads = _current.get()
        if threads is None or threads.total == 1 or len(tasks) < 2 or not pays:
            return [function(task) for task in tasks]
        jobs = dict(enumerate(partial(function, task) for task in tasks))

        def run(position: int) -> T:
            return jobs.pop(position)()

        futures = {at: threads.pool.submit(copy_context().run, run, at) for at in list(jobs)[1:]}
        try:
            done = {0: run(0)} | {at: run(at) for at, each in futures.items() if each.cancel()}
            return [done[at] if at in done else futures[at].result() for at in range(len(tasks))]
        finally:
            for future in futures.values():
                future.cancel()


@cache
def _blas() -> ThreadpoolController:
    import_module("scipy.linalg")  # the controller sees only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")
