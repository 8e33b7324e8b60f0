"""Independent jobs on this machine's cores."""

import multiprocessing
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oilcast.runtime.workers import WorkerPool

type Job = Callable[[], Any]
type Executor = Callable[[Sequence[Job]], Iterator[Any]]

MIN_PARALLEL_SECONDS = 0.4  # of remaining work; with torch loaded, a worker takes 0.15 s to start and exit
_is_cluster_worker = False


def run_serially(jobs: Sequence[Job]) -> Iterator[Any]:
    return (job() for job in jobs)


def run_parallel(jobs: Sequence[Job]) -> Iterator[Any]:
    """Results in order. The first job runs here, so that forked workers inherit its imports."""
    if not jobs:
        return
    start_time = time.perf_counter()
    first_result, rest = jobs[0](), jobs[1:]
    is_worth_forking = (time.perf_counter() - start_time) * len(rest) > MIN_PARALLEL_SECONDS
    yield first_result
    worker_count = min(len(rest), count_workers()) if is_worth_forking else 1
    yield from _run_forked(rest, worker_count) if worker_count > 1 else run_serially(rest)


def mark_as_worker() -> None:
    """Keep this process's jobs on one core, because a cluster has given the other cores to other jobs."""
    global _is_cluster_worker
    _is_cluster_worker = True


def count_threads() -> int:
    """Return the number of threads that one job may use."""
    return 1 if _is_worker() else os.process_cpu_count() or 1


def can_fork() -> bool:
    return sys.platform == "linux" and not _is_worker()


def count_workers() -> int:
    """Return the number of processes that may run jobs at once."""
    return count_threads() if can_fork() else 1


def has_started_cuda() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def _is_worker() -> bool:
    is_nested = multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread()
    return bool(is_nested or _is_cluster_worker)


def _run_forked(jobs: Sequence[Job], worker_count: int) -> Iterator[Any]:
    results: dict[int, Any] = {}
    unsubmitted, next_index = deque(range(len(jobs))), 0
    with WorkerPool[int, Any](lambda index: jobs[index](), worker_count) as pool:
        while next_index < len(jobs):
            while pool.has_capacity and unsubmitted:
                pool.submit_task(unsubmitted.popleft())
            if next_index not in results:
                results.update([pool.receive_result()])
            elif not isinstance(result := results.pop(next_index), Exception):
                yield result
                next_index += 1
            elif has_started_cuda():
                break
            else:
                raise result
    # A fork of a process that has started CUDA fails if it needs the GPU, so those jobs run here.
    yield from run_serially(jobs[next_index:])
