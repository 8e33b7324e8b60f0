"""A search's progress: its finished trials, saved after each, and the next trial to start."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any, cast

from oilcast.backtesting.sweeps import Settings, Trial, get_table_key
from oilcast.forecasting.cache import Cache
from oilcast.tuning.sampling import Sampler


class Journal:
    def __init__(self, sampler: Sampler, max_trials: int, cache: Cache, key: str) -> None:
        self.sampler, self.cache, self.key = sampler, cache, key
        self.max_trials = min(max_trials, sampler.count_distinct_trials())
        saved = json.loads(cache.get(key) or '{"seconds": 0, "trials": []}')
        self.finished: dict[int, Trial] = {trial["number"]: trial for trial in saved["trials"]}
        self.running: dict[int, Settings] = {}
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

    def start_trial(self) -> int | None:
        """Return the number of a new trial, or None if there is none or its required results are pending."""
        if (number := self.get_next_number()) is None:
            return None
        required = range(self.sampler.count_required_results(number))
        if any(previous not in self.finished for previous in required):
            return None
        self._start_time = self._start_time or time.monotonic()
        settings = self.running | {previous: trial["settings"] for previous, trial in self.finished.items()}
        self.running[number] = self.sampler.suggest_settings(
            [settings[previous] for previous in range(number)],
            [self.finished[previous] for previous in required],
        )
        return number

    def record_trial(self, number: int, outcome: Mapping[str, Any]) -> Trial:
        """`outcome` holds the `status`, any other fields of Trial, and optionally a Parquet `table`."""
        fields = {"number": number, "settings": self.running.pop(number), "loss": None, "status": None}
        fields |= {"origin": self.sampler.get_origin(number), "error": None, "metrics": {}, "curve": []}
        fields |= outcome
        if table := fields.pop("table", None):
            self.cache.put_file(get_table_key(self.key, number), cast(bytes, table))
        self.finished[number] = cast(Trial, fields)
        trials = list(self.finished.values())
        # If every trial fails, the cause may be the environment, so the failures are not cached.
        if any(trial["loss"] is not None for trial in trials):
            self.cache.put(self.key, json.dumps({"seconds": self.elapsed_seconds, "trials": trials}).encode())
        return self.finished[number]
