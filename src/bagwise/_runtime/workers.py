"""Run tasks here, in worker processes or on a cluster, as ``joblib.parallel_config`` says."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from bagwise._runtime.devices import computing_on, current_device

T = TypeVar("T")


def run_tasks(
    tasks: Iterable[Callable[[], T]], n_jobs: int | None = None, *, ordered: bool = True
) -> Iterator[T]:
    """Yield each task's result. Worker processes end when this one does, however it ends."""
    if effective_n_jobs(n_jobs) == 1:
        return (task() for task in tasks)
    device = current_device()
    form = "generator" if ordered else "generator_unordered"
    if not get_active_backend()[0].supports_return_generator:
        form = "list"
    workers = Parallel(n_jobs, return_as=form, initializer=_end_with, initargs=(os.getpid(),))
    return iter(workers(delayed(_call_on)(device, task) for task in tasks))


def _call_on(device: str | None, task: Callable[[], T]) -> T:
    with computing_on(device, is_fitted=True):
        return task()


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
