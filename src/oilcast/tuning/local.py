"""Searches without Ray, on forks of this process."""

import gc
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module

from oilcast.runtime.executors import can_fork, count_workers
from oilcast.runtime.workers import Relay, WorkerPool
from oilcast.tuning.schedule import Batch, Schedule
from oilcast.tuning.trials import Objective, Outcome, run_trials


def run_locally(objectives: Sequence[Objective], schedule: Schedule) -> None:
    record_epoch = Relay(schedule.record_epoch)

    def run_batch(batch: Batch) -> dict[int, Outcome]:
        on_epoch = partial(record_epoch, batch.search_index)
        return run_trials(objectives[batch.search_index], batch.settings, on_epoch)

    if not can_fork():
        while batch := schedule.take_batch():
            schedule.record_start(batch)
            schedule.record_outcomes(batch, run_batch(batch))
        return
    with WorkerPool(run_batch, count_workers()) as pool:
        while True:
            while pool.has_capacity and (batch := schedule.take_batch()):
                pool.submit_task(batch)
                schedule.record_start(batch)
            if not pool.tasks:
                return
            batch, outcomes = pool.receive_result()
            if isinstance(outcomes, Exception):
                schedule.record_worker_failure(batch)
            else:
                schedule.record_outcomes(batch, outcomes)


def import_modules(names: Iterable[str]) -> None:
    """Import without garbage collection, which adds a fifth to the import time of torch."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        for name in names:
            import_module(name)
    finally:
        if was_enabled:
            gc.enable()
