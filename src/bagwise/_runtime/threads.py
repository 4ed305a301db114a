"""Share work among threads, while BLAS keeps to one.

NumPy and SciPy each bring a pool of BLAS threads, which spin after every product and take the cores
from each other. Threads of our own also cover the work between the products.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_current: ContextVar["_Team | None"] = ContextVar("team", default=None)
_in_use = threading.Lock()


def n_threads() -> int:
    """Return how many threads work may take: as many as BLAS is allowed.

    That honours ``threadpool_limits``, and the limit that joblib sets in its workers.
    """
    if team := _current.get():
        return team.size
    if pools := _blas().info():
        return int(min(pool["num_threads"] for pool in pools))
    # threadpoolctl cannot see Apple's Accelerate.
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    return max(1, min([cpu_count(), *(int(limit) for limit in limits if limit.isdecimal())]))


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside, BLAS has one thread and `thread_map` has the cores."""
    if _current.get() or not _in_use.acquire(blocking=False):
        yield
        return
    try:
        team = _Team(n_threads())
        with _blas().limit(limits=1), team.pool:
            token = _current.set(team)
            try:
                yield
            finally:
                team.is_dismissed = True
                _current.reset(token)
    finally:
        _in_use.release()


def thread_map(function: Callable[[S], T], tasks: Sequence[S], *, pays: bool = True) -> list[T]:
    """Map over `tasks`, the first in the calling thread. Maps inside a task take any idle cores.

    Unless it `pays`, as it does not for tiny tasks, all run in the calling thread.
    """
    with sharing_cores():
        team = _current.get()
        if team is None or team.size == 1 or not pays:
            return [function(task) for task in tasks]
        return team.map(function, tasks)


class _Team:
    """Threads, of which `size` work at a time."""

    def __init__(self, size: int) -> None:
        self.size, self.is_dismissed = size, False
        # A thread that waits for its helpers lends its core, so there are more threads than cores.
        # Some builds of BLAS keep a limit for each thread.
        self.pool = ThreadPoolExecutor(8 * size, initializer=partial(_blas().limit, limits=1))
        self._idle, self._lock = size - 1, threading.Lock()

    def map(self, function: Callable[[S], T], tasks: Sequence[S]) -> list[T]:
        results: list[Any] = [None] * len(tasks)
        waiting = deque(range(len(tasks)))
        helpers: list[Future[None]] = []

        def run(at: int) -> None:
            results[at] = function(tasks[at])

        self._work(run, waiting, helpers, is_helper=False)
        self._add_idle(1)
        try:
            for helper in helpers:
                if helper.cancel():
                    self._add_idle(1)
                else:
                    helper.result()
        finally:
            self._add_idle(-1)
        return results

    def _work(
        self,
        run: Callable[[int], None],
        waiting: deque[int],
        helpers: list[Future[None]],
        is_helper: bool,
    ) -> None:
        # A closure that named itself would be a cycle, and keep every task's arrays alive.
        try:
            while not (is_helper and self._idle < 0) and (at := _next(waiting)) is not None:
                if self.is_dismissed:  # the job has failed or was interrupted
                    raise CancelledError
                if waiting and self._take_idle_core():
                    helping = partial(self._work, run, waiting, helpers, is_helper=True)
                    helpers.append(self.pool.submit(copy_context().run, helping))
                run(at)
        except BaseException:
            waiting.clear()
            raise
        finally:
            self._add_idle(is_helper)

    def _take_idle_core(self) -> bool:
        with self._lock:
            is_free = self._idle > 0
            self._idle -= is_free
        return is_free

    def _add_idle(self, count: int) -> None:
        with self._lock:
            self._idle += count


def _next(waiting: deque[int]) -> int | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


@cache
def _blas() -> ThreadpoolController:
    import_module("scipy.linalg")  # the controller sees only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")
