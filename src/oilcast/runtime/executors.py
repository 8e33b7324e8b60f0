"""Independent jobs on this machine's cores."""

import multiprocessing
import os
import sys
import threading
import time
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
    started = time.perf_counter()
    first, rest = jobs[0](), jobs[1:]
    is_worth_forking = (time.perf_counter() - started) * len(rest) > MIN_PARALLEL_SECONDS
    yield first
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
    submitted_count = 0
    with WorkerPool[int, Any](lambda index: jobs[index](), worker_count) as pool:
        for index in range(len(jobs)):
            while True:
                while pool.has_capacity and submitted_count < len(jobs):
                    pool.submit_task(submitted_count)
                    submitted_count += 1
                if index in results:
                    break
                results.update([pool.receive_result()])
            if isinstance(result := results.pop(index), Exception):
                break
            yield result
        else:
            return
    if not has_started_cuda():
        raise result
    # A fork of a process that has started CUDA fails if it needs the GPU, so those jobs run here.
    yield from run_serially(jobs[index:])
