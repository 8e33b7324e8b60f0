"""Which trials run next, and what becomes of their results. Ray Tune and forked workers share it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oilcast.backtesting.sweeps import Settings, SweepListener
from oilcast.models.epochs import Epoch
from oilcast.runtime.console import print_note
from oilcast.tuning.cluster import MAX_RETRIES
from oilcast.tuning.journal import Journal
from oilcast.tuning.trials import Outcome

WORKER_FAILURE = f"The worker died in {MAX_RETRIES + 1} attempts, possibly out of memory."


class Batch(NamedTuple):
    search_index: int
    settings: dict[int, Settings]  # by trial number


class Schedule:
    def __init__(
        self, journals: Sequence[Journal], batch_sizes: Sequence[int], listeners: Sequence[SweepListener]
    ) -> None:
        self.journals, self.batch_sizes, self.listeners = journals, batch_sizes, listeners
        self.concurrency = max(journal.sampler.tune.parallel for journal in journals)
        self.active_count = 0  # of trials
        self._retry_queue: list[Batch] = []
        self._failure_counts: dict[tuple[int, ...], float] = defaultdict(float)

    def take_batch(self) -> Batch | None:
        """Return None if no trial can start now. While one search awaits a result, the next one runs."""
        if self.active_count >= self.concurrency:
            return None
        batch = self._retry_queue.pop() if self._retry_queue else self._suggest_batch()
        self.active_count += len(batch.settings) if batch else 0
        return batch

    def record_start(self, batch: Batch) -> None:
        journal = self.journals[batch.search_index]
        for trial in map(journal.restart_trial, batch.settings):
            for listener in self.listeners:
                listener.start_trial(journal.sweep, trial)

    def record_epoch(self, search_index: int, number: int, epoch: Epoch) -> None:
        (journal := self.journals[search_index]).record_epoch(number, epoch)
        for listener in self.listeners:
            listener.record_epoch(journal.sweep, number, epoch)

    def record_outcomes(self, batch: Batch, outcomes: Mapping[int, Outcome]) -> None:
        self.active_count -= len(batch.settings)
        journal = self.journals[batch.search_index]
        for trial in journal.record_outcomes(outcomes):
            for listener in self.listeners:
                listener.finish_trial(journal.sweep, trial)

    def record_worker_failure(self, batch: Batch, weight: float = 1) -> None:
        """Queue a retry, unless the weights of the batch's failures exceed MAX_RETRIES."""
        key = batch.search_index, *batch.settings
        self._failure_counts[key] += weight
        if self._failure_counts[key] > MAX_RETRIES:
            self.record_outcomes(
                batch, dict.fromkeys(batch.settings, Outcome("failed", error=WORKER_FAILURE))
            )
            return
        self.active_count -= len(batch.settings)
        self._retry_queue.append(batch)
        for number in batch.settings:
            print_note(f"A worker died. Trial {number} will run again when another is available.")

    def _suggest_batch(self) -> Batch | None:
        for index, (journal, size) in enumerate(zip(self.journals, self.batch_sizes, strict=True)):
            if settings := journal.suggest_trials(size):
                return Batch(index, settings)
        return None
