"""oilcast's side of each job, with its default settings. Outside a workspace nothing is cached or tracked."""

from contextlib import chdir
from typing import Any

import numpy as np

from benchmarks.task import PERCENTILES, SweepResult, Task
from oilcast import api

SWEEP_MODEL = "student_lstm"


def run_walk_forward(task: Task, model: str | type[api.Model], **settings: Any) -> np.ndarray:
    with chdir(task.data_directory):
        table = api.backtest(
            "wti", model, "daily", [1], *task.target_range, data=task.data_directory, settings=settings
        )
    return table[[f"q{level:g}" for level in PERCENTILES]].to_numpy()


def run_sweep(task: Task, trials: int, **options: Any) -> SweepResult:
    """Includes a refit of the best trial, as the peer's sweep does, and Ray's start-up if it is used."""
    with chdir(task.data_directory):
        (sweep,) = api.tune(
            SWEEP_MODEL, trials=trials, data=task.data_directory, folds=len(task.years), **options
        )
    times = sorted(trial["end_time"] for trial in sweep.trials)
    if sweep.folds != list(task.years):
        raise ValueError(f"The sweep validated on {sweep.folds}; expected {list(task.years)}.")
    return SweepResult(run_walk_forward(task, SWEEP_MODEL, **sweep.best), times)
