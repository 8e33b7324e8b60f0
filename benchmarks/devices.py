"""Backtests and sweeps of networks, on a GPU and on the same machine's CPU cores."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import OILCAST_PYTHON, ROOT, Cost, Measurement, measure_calls
from benchmarks.ours import SWEEP_MODEL, run_walk_forward
from benchmarks.task import Task, create_walk_forward_task, write_prices
from oilcast.environment import create_context
from oilcast.models.networks.base import get_training_device
from oilcast.params.tuning import ModelParams, TuneParams
from oilcast.pipeline.tune import tune_models
from oilcast.runtime.files import write_atomic

MAX_CRPS_DIFFERENCE = 0.01  # relative; rounding can change the epoch at which a fit stops
OUTPUT_FILE = ROOT / "outputs" / "bench" / "devices.csv"
KINDS = ["backtests", "sweeps"]
BUILT_IN_NETWORKS = ("student_lstm", "quantile_lstm", "lstm", "gru", "rnn", "cnn", "transformer")
BACKTESTS: list[dict[str, Any]] = [
    *({"model": name} for name in BUILT_IN_NETWORKS),
    *({"model": f"docs.examples.my_networks:{name}"} for name in ("Mlp", "GaussianGru")),
    {"model": "student_lstm", "hidden": 96},
    {"model": "student_lstm", "hidden": 96, "layers": 2, "stride": 1},
    {"model": "transformer", "head": "student", "hidden": 96, "layers": 2},
]
# The random sampler gives both devices the same trials.
SWEEPS: list[dict[str, Any]] = [
    {"trials": 256, "parallel": 32},
    {"trials": 48, "parallel": 16, "stride": 1},
]


def run_network(task: Task, device: str, model: str, **settings: Any) -> np.ndarray:
    if (actual := get_training_device()) != device:
        raise SystemExit(f"The training device is {actual}; expected {device}.")
    return run_walk_forward(task, resolve_name(model) if ":" in model else model, **settings)


def run_sweep(task: Task, device: str, trials: int, parallel: int, **settings: Any) -> np.ndarray:
    """The whole search with the start of its workers, and a backtest of the best trial."""
    context = create_context(task.data_directory, directory=task.data_directory)
    sections = {
        "tune": TuneParams(sampler="random", parallel=parallel),
        "models": {SWEEP_MODEL: ModelParams(settings=settings)},
    }
    (sweep,) = tune_models(
        replace(context, params=context.params.model_copy(update=sections)), SWEEP_MODEL, trials=trials
    )
    if errors := {trial["error"] for trial in sweep.trials} - {None}:
        raise SystemExit(f"Trials failed: {errors}")
    return run_network(task, device, SWEEP_MODEL, **settings | sweep.best)


def measure_device(task: Task, device: str, kinds: list[str], repeat_count: int) -> pd.DataFrame:
    """Return a row for each job. A backtest is timed after a warm-up run, and a sweep as a whole process."""

    def measure_runs(function: str, runs: list[dict[str, Any]]) -> tuple[Cost, list[Measurement]]:
        runs = [run | {"device": device} for run in runs]
        return measure_calls(OILCAST_PYTHON, f"benchmarks.devices:{function}", task, runs)

    rows = {}
    if "backtests" in kinds:
        _, results = measure_runs("run_network", [job for job in BACKTESTS for _ in range(1 + repeat_count)])
        for job, runs in zip(BACKTESTS, batched(results, 1 + repeat_count, strict=False), strict=True):
            rows[_format_job(job)] = _summarize_runs([run["seconds"] for run in runs[1:]], runs)
    for job in SWEEPS if "sweeps" in kinds else ():
        processes = [measure_runs("run_sweep", [job]) for _ in range(repeat_count)]
        seconds = [cost.seconds for cost, _ in processes]
        rows[_format_job(job)] = _summarize_runs(seconds, [run for _, (run,) in processes])
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("job").add_prefix(f"{device}_")


def _summarize_runs(seconds: Sequence[float], runs: Sequence[Measurement]) -> dict[str, Any]:
    scores = [run["crps"] for run in runs]
    return {"seconds": np.median(seconds), "crps": scores[0], "repeats": len(set(scores)) == 1}


def _format_job(job: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in job.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=OUTPUT_FILE)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    prices = create_context(options.data).snapshot["wti"]
    with tempfile.TemporaryDirectory(prefix="oilcast-bench-") as directory:
        task = create_walk_forward_task(write_prices(prices, Path(directory)), prices.index[-1].year)
        gpu_table = measure_device(task, "cuda", options.only, options.repeats)
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        table = gpu_table.join(measure_device(task, "cpu", options.only, options.repeats))
    table["ratio"] = table["cpu_seconds"] / table["cuda_seconds"]
    write_atomic(options.out, table.round(5).to_csv())
    print(table.to_string(float_format="{:.4f}".format))
    is_close = (table["cuda_crps"] / table["cpu_crps"] - 1).abs() <= MAX_CRPS_DIFFERENCE
    if failures := list(table.index[~(is_close & table["cuda_repeats"] & table["cpu_repeats"])]):
        raise SystemExit(f"Not repeatable, or less accurate on one device: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
