"""A search's progress: its finished trials, saved after each, and the next trial to start."""

import json
import math
import time
from collections.abc import Mapping
from itertools import accumulate

from oilcast.backtesting.sweeps import Settings, Sweep, Trial, get_table_key
from oilcast.forecasting.cache import Cache
from oilcast.models.epochs import Epoch
from oilcast.tuning.sampling import STARTUP_TRIAL_COUNT, Sampler
from oilcast.tuning.trials import Outcome


class Journal:
    def __init__(self, sampler: Sampler, max_trials: int, cache: Cache, sweep: Sweep) -> None:
        self.sampler, self.cache, self.sweep, self.key = sampler, cache, sweep, sweep.key
        self.max_trials = min(max_trials, sampler.count_distinct_trials())
        saved = json.loads(cache.get(self.key) or '{"seconds": 0, "trials": []}')
        self.finished: dict[int, Trial] = {trial["number"]: trial for trial in saved["trials"]}
        self.running: dict[int, Trial] = {}
        self._saved_seconds: float = saved["seconds"]
        self._start_time: float | None = None

    @property
    def trials(self) -> list[Trial]:
        return [self.finished[number] for number in sorted(self.finished) if number < self.max_trials]

    @property
    def elapsed_seconds(self) -> float:
        return self._saved_seconds + (time.monotonic() - self._start_time if self._start_time else 0)

    def get_next_number(self) -> int | None:
        """Return the lowest trial number to run. A timeout skips neither trial 0 nor a gap in the numbers."""
        started = self.finished.keys() | self.running.keys()
        number = min(set(range(len(started) + 1)) - started)
        is_timed_out = self.elapsed_seconds >= (self.sampler.tune.seconds or math.inf)
        if number >= self.max_trials or (is_timed_out and number > max(started, default=0)):
            return None
        return number

    def suggest_trials(self, batch_size: int = 1) -> dict[int, Settings]:
        """Return the next batch by trial number. It is empty while results that it requires are pending.

        A batch's limits depend only on the numbers, so timing cannot change which trials train together.
        """
        if (first := self.get_next_number()) is None:
            return {}
        stop = first + 1 + (STARTUP_TRIAL_COUNT - first - 1) % batch_size
        known = self.finished | self.running
        numbers = [number for number in range(first, min(stop, self.max_trials)) if number not in known]
        if not self.finished.keys() >= set(range(self.sampler.count_required_results(numbers[-1]))):
            return {}
        self._start_time = self._start_time or time.monotonic()
        for number in numbers:
            settings = self.sampler.suggest_settings(
                [known[previous]["settings"] for previous in range(number)],
                [known[previous] for previous in range(self.sampler.count_required_results(number))],
            )
            self.running[number] = known[number] = Trial(
                number=number,
                settings=settings,
                loss=None,
                status="running",
                origin=self.sampler.get_origin(number),
                error=None,
                metrics={},
                curve=[],
                curves={},
            )
        return {number: known[number]["settings"] for number in numbers}

    def restart_trial(self, number: int) -> Trial:
        self.running[number].update({"curve": [], "curves": {}, "start_time": time.time()})
        return self.running[number]

    def record_epoch(self, number: int, epoch: Epoch) -> None:
        trial = self.running[number]
        for name, value in epoch.metrics.items():
            trial["curves"].setdefault(name, []).append(value)
        trial["curve"] = list(accumulate(trial["curves"].get("validation", ()), min))

    def record_outcomes(self, outcomes: Mapping[int, Outcome]) -> list[Trial]:
        for number, outcome in outcomes.items():
            trial = self.finished[number] = self.running.pop(number)
            trial.update({"status": outcome.status, "loss": outcome.loss, "error": outcome.error})
            trial.update({"metrics": outcome.metrics, "end_time": outcome.end_time})
            trial["start_time"] = outcome.start_time or trial.get("start_time", outcome.end_time)
            if outcome.table:
                self.cache.put_file(get_table_key(self.key, number), outcome.table)
        trials = list(self.finished.values())
        # If every trial fails, the cause may be the environment, so the failures are not cached.
        if self.cache.directory and any(trial["loss"] is not None for trial in trials):
            self.cache.put(self.key, json.dumps({"seconds": self.elapsed_seconds, "trials": trials}).encode())
        return [self.finished[number] for number in outcomes]
