"""Independent jobs on this machine's cores."""

import gc
import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from oilcast.errors import OilcastError

type Job = Callable[[], Any]
type Executor = Callable[[Sequence[Job]], Iterator[Any]]

MIN_PARALLEL_SECONDS = 0.4  # of remaining work; with torch loaded, a worker takes 0.15 s to start and exit
_jobs: Sequence[Job] = ()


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
    worker_count = min(len(rest), _count_available_cores()) if is_worth_forking else 1
    if worker_count < 2:
        yield from run_serially(rest)
        return
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _start_worker, (rest,))
    try:
        with warnings.catch_warnings():
            # Idle native thread pools (Arrow, BLAS) trigger it. A forkserver would repeat seconds of imports.
            warnings.filterwarnings("ignore", ".* is multi-threaded, use of fork", DeprecationWarning)
            results = pool.map(_run_job, range(len(rest)))
        yield from results
    except BrokenProcessPool:
        raise OilcastError("A worker process was killed, perhaps for lack of memory. Run again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _count_available_cores() -> int:
    torch = sys.modules.get("torch")
    is_fork_unsafe = sys.platform != "linux" or (torch and torch.cuda.is_initialized())
    is_nested = multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread()
    return 1 if is_fork_unsafe or is_nested else os.process_cpu_count() or 1


def _start_worker(jobs: Sequence[Job]) -> None:
    from threadpoolctl import threadpool_limits

    global _jobs
    _jobs = jobs  # inherited by the fork, so never pickled
    gc.freeze()  # or a collection would copy every page of the parent's objects
    threadpool_limits(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _run_job(index: int) -> Any:
    return _jobs[index]()
