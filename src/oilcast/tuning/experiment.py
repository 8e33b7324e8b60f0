"""Searches as one Ray Tune experiment, with a Tune trial for each batch of trials.

Import this module only after a Cluster has started Ray.
"""

import gc
import os
import pickle
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher

from oilcast.models.epochs import Epoch
from oilcast.runtime.failures import describe_error
from oilcast.tuning.cluster import enter_directory, redirect_ray_output
from oilcast.tuning.schedule import Batch, Schedule
from oilcast.tuning.trials import Objective, Outcome, run_trials

ASHA_GRACE_EPOCHS = 2
ASHA_REDUCTION_FACTOR = 2  # the worse half is stopped at epochs 2, 4, 8 and so on
REPORT_INTERVAL_SECONDS = 1  # between reports of epochs; a worker waits for the driver in each
STOP_TIMEOUT_SECONDS = 60  # for a stopped trial's thread to exit; Tune's default is 2
GC_THRESHOLD = 50_000  # with the default, garbage collection adds a fifth to the import time of torch


def run_experiment(
    objectives: Sequence[Objective], schedule: Schedule, resources: Mapping[str, float]
) -> None:
    references = [ray.put(cloudpickle.dumps(objective)) for objective in objectives]
    searcher, interrupt_handler = _ScheduleSearcher(schedule), signal.getsignal(signal.SIGINT)
    with tempfile.TemporaryDirectory(prefix="oilcast-tune-") as directory, redirect_ray_output():
        try:
            tune.run(
                tune.with_parameters(_run_batch, objective_references=references, directory=Path.cwd()),
                search_alg=searcher,
                scheduler=_WorkerRetainingScheduler(searcher),
                callbacks=[_TrialRecorder(searcher)],
                num_samples=-1,
                resources_per_trial={name.lower(): amount for name, amount in resources.items()},
                reuse_actors=True,
                raise_on_failed_trial=False,
                storage_path=directory,
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
            )
        finally:
            if signal.getsignal(signal.SIGINT) is not interrupt_handler:
                signal.signal(signal.SIGINT, interrupt_handler)
    if not searcher.is_finished:  # Tune catches Ctrl-C, stops its workers and returns
        raise KeyboardInterrupt


def _run_batch(config: dict[str, Any], objective_references: Sequence[Any], directory: Path) -> None:
    """Runs on a worker. Reports hold bytes, because Tune flattens and merges dictionaries."""
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = str(STOP_TIMEOUT_SECONDS)
    gc.set_threshold(GC_THRESHOLD)
    enter_directory(directory)
    batch, report_time, epochs, losses = pickle.loads(config["batch"]), time.monotonic(), [], []

    def report_epoch(number: int, epoch: Epoch) -> None:
        nonlocal report_time
        epochs.append((number, epoch))
        progress = {}
        if config["asha"] and "validation" in epoch.metrics:
            losses.append(epoch.metrics["validation"])
            progress = {"epoch": len(losses), "epoch_loss": min(losses)}
        if progress or time.monotonic() > report_time + REPORT_INTERVAL_SECONDS:
            tune.report({"epochs": pickle.dumps(epochs), **progress})
            epochs.clear()
            report_time = time.monotonic()

    try:
        objective = _load_objective(objective_references[batch.search_index])
    except Exception as error:  # such as a library that this node lacks
        outcomes = dict.fromkeys(batch.settings, Outcome("failed", error=describe_error(error)))
    else:
        outcomes = run_trials(objective, batch.settings, report_epoch)
    tune.report({"epochs": pickle.dumps(epochs), "outcomes": pickle.dumps(outcomes)})


@lru_cache(maxsize=4)
def _load_objective(reference: Any) -> Objective:
    return pickle.loads(ray.get(reference))


class _ScheduleSearcher(Searcher):
    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.schedule = schedule
        # These are keyed by Tune's trial id.
        self.active: dict[str, Batch] = {}
        self.pending: set[str] = set()  # suggested, and not yet on a worker
        self.idle: dict[str, TuneTrial] = {}  # complete, and still holding a worker
        self.results: list[tuple[str, dict[str, Any]]] = []  # not yet recorded
        self.released_count = 0  # of workers that were released, and whose next trial has not started
        self.is_finished = False

    @property
    def needs_worker(self) -> bool:
        return len(self.pending) > self.released_count

    def remove_pending(self, trial_id: str) -> bool:
        """Call this when a trial starts or fails. Return whether it was pending."""
        if was_pending := trial_id in self.pending:
            self.pending.remove(trial_id)
            self.released_count = max(0, self.released_count - 1)
        return was_pending

    def suggest(self, trial_id: str) -> Any:
        if self.idle and self.needs_worker:  # until the scheduler has released one for the last suggestion
            return None
        if (batch := self.schedule.take_batch()) is None:
            self.is_finished = not self.active
            return Searcher.FINISHED if self.is_finished else None
        self.active[trial_id] = batch
        self.pending.add(trial_id)
        asha = self.schedule.journals[batch.search_index].sampler.tune.asha
        return {"batch": cloudpickle.dumps(batch), "asha": asha}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Left to _TrialRecorder: Tune skips this call for some failures, and swallows its exceptions."""

    def save(self, checkpoint_path: str) -> None:
        """The journals persist the state."""


class _WorkerRetainingScheduler(FIFOScheduler):
    """Applies ASHA within each search, and keeps a complete trial open until its worker can be reused.

    Tune terminates a worker when no trial is pending, which happens whenever a guided suggestion waits
    for a result. A replacement worker would spend seconds on imports.
    """

    def __init__(self, searcher: _ScheduleSearcher) -> None:
        super().__init__()
        self.searcher = searcher
        self.asha_by_search: dict[int, ASHAScheduler] = defaultdict(
            lambda: ASHAScheduler(
                "epoch", "epoch_loss", "min", 2**20, ASHA_GRACE_EPOCHS, ASHA_REDUCTION_FACTOR
            )
        )

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self.asha_by_search[self.searcher.active[trial.trial_id].search_index].on_trial_add(
            tune_controller, trial
        )

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict) -> str:
        batch = self.searcher.active[trial.trial_id]
        self.searcher.results.append((trial.trial_id, result))
        if "outcomes" not in result:
            decision = self.asha_by_search[batch.search_index].on_trial_result(tune_controller, trial, result)
            if decision == self.CONTINUE or 0 in batch.settings:  # the defaults are never stopped
                return self.CONTINUE
        self.searcher.idle[trial.trial_id] = trial
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Called in each step, after suggestions. Tune gives a released worker to a pending trial."""
        searcher = self.searcher
        while searcher.idle and (searcher.is_finished or searcher.needs_worker):
            trial = searcher.idle.pop(next(iter(searcher.idle)))
            if not trial.is_finished():  # or else Tune has found its worker dead
                tune_controller.stop_trial(trial)
                searcher.released_count += 1


class _TrialRecorder(tune.Callback):
    """Passes Tune's events to the schedule, from hooks whose exceptions Tune does not swallow."""

    def __init__(self, searcher: _ScheduleSearcher) -> None:
        self.searcher, self.schedule = searcher, searcher.schedule

    def on_trial_start(self, iteration: int, trials: list, trial: TuneTrial, **info: Any) -> None:
        self.searcher.remove_pending(trial.trial_id)
        self.schedule.record_start(self.searcher.active[trial.trial_id])

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        searcher, schedule = self.searcher, self.schedule
        while searcher.results:
            trial_id, result = searcher.results.pop(0)
            batch = searcher.active[trial_id]
            for number, epoch in pickle.loads(result["epochs"]):
                schedule.record_epoch(batch.search_index, number, epoch)
            if "outcomes" in result:
                schedule.record_outcomes(searcher.active.pop(trial_id), pickle.loads(result["outcomes"]))
        for trial in trials:
            if (batch := searcher.active.get(trial.trial_id)) is None:
                continue
            if trial.trial_id in searcher.idle:
                del searcher.active[trial.trial_id]
                schedule.record_outcomes(batch, dict.fromkeys(batch.settings, Outcome("stopped")))
            elif trial.is_finished():
                del searcher.active[trial.trial_id]
                # A lost node can leave many dead idle workers, and a trial may be assigned to each in turn.
                was_pending = searcher.remove_pending(trial.trial_id)
                schedule.record_worker_failure(batch, 1 / schedule.concurrency if was_pending else 1)
