"""Several searches as one Ray Tune experiment. Import this module only after a Cluster has started Ray."""

import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher

from oilcast.backtesting.sweeps import Trial
from oilcast.runtime.console import print_note
from oilcast.tuning.cluster import MAX_RETRIES, redirect_ray_output
from oilcast.tuning.journal import Journal
from oilcast.tuning.trainable import run_trial

ASHA_GRACE_EPOCHS = 2
ASHA_REDUCTION_FACTOR = 2  # the worse half is stopped at epochs 2, 4, 8 and so on
WORKER_FAILURE = f"The worker died in {MAX_RETRIES + 1} attempts, possibly out of memory."

type TrialCallback = Callable[[int, Trial], None]
type TrialKey = tuple[int, int]  # the search's index and the trial's number


def run_experiment(
    objectives: Sequence[Callable[..., Any]],
    journals: Sequence[Journal],
    concurrency: int,
    resources: Mapping[str, float],
    on_trial: TrialCallback | None,
) -> None:
    references = [ray.put(cloudpickle.dumps(objective)) for objective in objectives]
    searcher, interrupt_handler = _JournalSearcher(journals, concurrency), signal.getsignal(signal.SIGINT)
    with tempfile.TemporaryDirectory(prefix="oilcast-tune-") as directory, redirect_ray_output():
        try:
            tune.run(
                tune.with_parameters(run_trial, objective_references=references),
                search_alg=searcher,
                scheduler=_WorkerRetainingScheduler(searcher),
                callbacks=[_TrialRecorder(searcher, on_trial)],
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


class _JournalSearcher(Searcher):
    """Suggests the journals' trials. While one search waits for a result, the next one uses the workers."""

    def __init__(self, journals: Sequence[Journal], concurrency: int) -> None:
        super().__init__()
        self.journals, self.concurrency = journals, concurrency
        # These are keyed by Tune's trial id.
        self.active: dict[str, TrialKey] = {}
        self.pending: set[str] = set()  # suggested, and not yet on a worker
        self.idle: dict[str, TuneTrial] = {}  # complete, and still holding a worker
        self.retry_queue: list[TrialKey] = []
        self.is_blocked = False  # until the scheduler has released a worker for the last suggestion
        self.is_finished = False

    def suggest(self, trial_id: str) -> Any:
        if self.is_blocked or len(self.active) >= self.concurrency:
            return None
        if (key := self.retry_queue.pop() if self.retry_queue else self._start_trial()) is None:
            self.is_finished = not self.active
            return Searcher.FINISHED if self.is_finished else None
        search_index, number = self.active[trial_id] = key
        self.pending.add(trial_id)
        self.is_blocked = bool(self.idle)
        journal = self.journals[search_index]
        return {
            "search_index": search_index,
            "number": number,
            "settings": cloudpickle.dumps(journal.running[number]),
            "asha": journal.sampler.tune.asha,
        }

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Left to _TrialRecorder: Tune skips this call for some failures, and swallows its exceptions."""

    def save(self, checkpoint_path: str) -> None:
        """The journals persist the state."""

    def _start_trial(self) -> TrialKey | None:
        for search_index, journal in enumerate(self.journals):
            if (number := journal.start_trial()) is not None:
                return search_index, number
        return None


class _WorkerRetainingScheduler(FIFOScheduler):
    """Applies ASHA within each search, and keeps a complete trial open until its worker can be reused.

    Tune terminates a worker when no trial is pending, which happens whenever a guided suggestion waits
    for a result. A replacement worker would spend seconds on imports.
    """

    def __init__(self, searcher: _JournalSearcher) -> None:
        super().__init__()
        self.searcher = searcher
        self.asha_by_search: dict[int, ASHAScheduler] = defaultdict(
            lambda: ASHAScheduler(
                "epoch", "epoch_loss", "min", 2**20, ASHA_GRACE_EPOCHS, ASHA_REDUCTION_FACTOR
            )
        )

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self.asha_by_search[trial.config["search_index"]].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict) -> str:
        if not result.get("is_final"):
            asha = self.asha_by_search[trial.config["search_index"]]
            decision = asha.on_trial_result(tune_controller, trial, result)
            if decision == self.CONTINUE or trial.config["number"] == 0:  # the defaults are never stopped
                return self.CONTINUE
        self.searcher.idle[trial.trial_id] = trial
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Called in each step, after suggestions. Tune gives a released worker to a pending trial."""
        searcher = self.searcher
        unassigned = searcher.pending and any(
            trial.trial_id in searcher.pending and trial.temporary_state.ray_actor is None
            for trial in tune_controller.get_live_trials()
        )
        release_count = len(searcher.idle) if searcher.is_finished else int(bool(unassigned))
        for trial_id in list(searcher.idle)[:release_count]:
            tune_controller.stop_trial(searcher.idle.pop(trial_id))
        searcher.is_blocked = False


class _TrialRecorder(tune.Callback):
    """Records complete trials, and queues a retry for those whose worker died."""

    def __init__(self, searcher: _JournalSearcher, on_trial: TrialCallback | None) -> None:
        self.searcher, self.on_trial = searcher, on_trial
        self.failure_counts: dict[TrialKey, float] = defaultdict(float)

    def on_trial_start(self, iteration: int, trials: list, trial: TuneTrial, **info: Any) -> None:
        self.searcher.pending.discard(trial.trial_id)

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        searcher = self.searcher
        for trial in trials:
            if trial.trial_id not in searcher.active:
                continue
            if trial.trial_id in searcher.idle:
                outcome = cloudpickle.loads(trial.last_result["outcome"])
                self._record_trial(searcher.active.pop(trial.trial_id), outcome)
            elif trial.is_finished():
                self._handle_worker_failure(trial.trial_id)

    def _handle_worker_failure(self, trial_id: str) -> None:
        searcher = self.searcher
        key = searcher.active.pop(trial_id)
        # A lost node can leave many dead idle workers, and a trial may be assigned to each in turn.
        self.failure_counts[key] += 1 / searcher.concurrency if trial_id in searcher.pending else 1
        searcher.pending.discard(trial_id)
        if self.failure_counts[key] > MAX_RETRIES:
            self._record_trial(key, {"status": "failed", "error": WORKER_FAILURE})
        else:
            print_note(f"A worker died. Trial {key[1]} will run again when a node is available.")
            searcher.retry_queue.append(key)

    def _record_trial(self, key: TrialKey, outcome: Mapping[str, Any]) -> None:
        search_index, number = key
        trial = self.searcher.journals[search_index].record_trial(number, outcome)
        if self.on_trial:
            self.on_trial(search_index, trial)
