"""oilcast's side of each job, with its default settings. Outside a workspace nothing is cached or tracked."""

import time
from contextlib import chdir
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.task import PERCENTILES, SweepResult, Task
from oilcast import api
from oilcast.environment import create_context
from oilcast.params.tuning import TuneParams

SWEEP_MODEL = "student_lstm"


def run_walk_forward(task: Task, model: str | type[api.Model], **settings: Any) -> np.ndarray:
    with chdir(task.data_directory):
        table = api.backtest(
            "wti", model, "daily", [1], *task.target_range, data=task.data_directory, settings=settings
        )
    return table[[f"q{level:g}" for level in PERCENTILES]].to_numpy()


def run_sweep(task: Task, trials: int, sampler: str = "gp") -> SweepResult:
    """Includes Ray's start-up and shutdown, and a refit of the best trial, as the peer's sweep does."""
    from oilcast.pipeline.tune import tune_models

    context = create_context(task.data_directory, directory=task.data_directory)
    params = context.params.model_copy(update={"tune": TuneParams(folds=len(task.years), sampler=sampler)})
    times: list[float] = []
    (sweep,) = tune_models(
        replace(context, params=params),
        SWEEP_MODEL,
        trials=trials,
        on_trial=lambda *_: times.append(time.perf_counter()),
    )
    if sweep.folds != list(task.years):
        raise ValueError(f"The sweep validated on {sweep.folds}; expected {list(task.years)}.")
    return SweepResult(run_walk_forward(task, SWEEP_MODEL, **sweep.best), times)
