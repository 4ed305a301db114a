import gc
import threading
import time
import weakref

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from bagwise import Bags
from bagwise._runtime import threads
from bagwise._runtime.threads import n_threads, sharing_cores, thread_map
from bagwise.blockwise import map_blocks


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    n_threads()  # loads SciPy's BLAS, so that the limit reaches it
    with threadpool_limits(3, "blas"):
        yield


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_inside_and_its_own_after_a_failure(three_threads):
    with pytest.raises(KeyError), sharing_cores():
        assert (blas_threads(), n_threads()) == ({1}, 3)
        thread_map({0: 0}.__getitem__, range(9))
    assert blas_threads() == {3}


def test_a_map_inside_a_task_takes_the_idle_cores(three_threads):
    together = threading.Barrier(3, timeout=20)
    (arrivals,) = thread_map(lambda _: thread_map(lambda _: together.wait(), "abc"), "a")
    assert set(arrivals) == {0, 1, 2}


def test_nested_maps_keep_their_order_and_to_the_limit(three_threads):
    busy, most = set(), []

    def leaf(number):
        busy.add(number)
        most.append(len(busy))
        time.sleep(0.001)
        busy.remove(number)
        return number

    rows = np.arange(60).reshape(6, 10).tolist()
    assert thread_map(lambda row: thread_map(leaf, row), rows) == rows
    assert 1 < np.median(most) <= 3


@pytest.mark.parametrize(("variable", "expected"), [("", 6), ("2", 2)])
def test_a_blas_that_cannot_be_seen_leaves_the_cores_in_use(monkeypatch, variable, expected):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(threads, "cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    together = threading.Barrier(expected, timeout=20)
    assert n_threads() == len(set(thread_map(lambda _: together.wait(), range(expected))))


def test_a_cpu_quota_limits_the_threads(three_threads, monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 2)
    assert n_threads() == 2


def test_only_the_calling_thread_reads_lazy_bags(three_threads):
    readers = []

    def load():
        readers.append(threading.current_thread())
        return np.full((1, 1), len(readers))

    bags = Bags.from_loaders([load] * 10, [1] * 10, 1)
    found = map_blocks(lambda block: block.instances.item(), bags, max_values=1)
    assert list(found) == list(range(1, 11))
    assert set(readers) == {threading.current_thread()}


def test_tasks_are_freed_without_the_garbage_collector(three_threads):
    tasks = [np.zeros(3) for _ in range(6)]
    alive = weakref.ref(tasks[0])
    gc.disable()
    try:
        thread_map(np.sum, tasks)
        del tasks
        assert alive() is None
    finally:
        gc.enable()
