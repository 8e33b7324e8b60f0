"""The networks on a GPU and on the same machine's CPU: time, accuracy and repeatability."""

import argparse
import os
import tempfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import OILCAST_PYTHON, ROOT, measure_calls
from benchmarks.ours import run_walk_forward
from benchmarks.task import Task, create_walk_forward_task, write_prices
from oilcast.environment import create_context
from oilcast.models.networks.base import get_training_device
from oilcast.runtime.files import write_atomic

REPEAT_COUNT = 3
MAX_CRPS_DIFFERENCE = 0.01  # relative; the devices draw different dropout masks
OUTPUT_FILE = ROOT / "outputs" / "bench" / "devices.csv"
BUILT_IN_NETWORKS = ("student_lstm", "quantile_lstm", "lstm", "gru", "rnn", "cnn", "transformer")
JOBS: list[dict[str, Any]] = [
    *({"model": name} for name in BUILT_IN_NETWORKS),
    *({"model": f"docs.examples.my_networks:{name}"} for name in ("Mlp", "GaussianGru")),
    {"model": "student_lstm", "hidden": 96},
    {"model": "student_lstm", "hidden": 96, "layers": 2, "stride": 1},
    {"model": "transformer", "head": "student", "hidden": 96, "layers": 2},
]


def run_network(task: Task, device: str, model: str, **settings: Any) -> np.ndarray:
    if (actual := get_training_device()) != device:
        raise SystemExit(f"The training device is {actual}; expected {device}.")
    return run_walk_forward(task, resolve_name(model) if ":" in model else model, **settings)


def measure_device(task: Task, device: str) -> pd.DataFrame:
    """Return a row for each job. Its first run is a warm-up, and is not timed."""
    run_count = 1 + REPEAT_COUNT
    runs = [job | {"device": device} for job in JOBS for _ in range(run_count)]
    results = pd.DataFrame(measure_calls(OILCAST_PYTHON, "benchmarks.devices:run_network", task, runs)[1])
    seconds, crps = (results[name].to_numpy().reshape(-1, run_count) for name in ("seconds", "crps"))
    columns = {
        "seconds": np.median(seconds[:, 1:], axis=1),
        "crps": crps[:, 0],
        "repeats": np.ptp(crps, axis=1) == 0,
    }
    labels = [" ".join(f"{name}={value}" for name, value in job.items()) for job in JOBS]
    return pd.DataFrame(columns, pd.Index(labels, name="job")).add_prefix(f"{device}_")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=OUTPUT_FILE)
    options = parser.parse_args()
    prices = create_context(options.data).snapshot["wti"]
    with tempfile.TemporaryDirectory(prefix="oilcast-bench-") as directory:
        task = create_walk_forward_task(write_prices(prices, Path(directory)), prices.index[-1].year)
        gpu_table = measure_device(task, "cuda")
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        table = gpu_table.join(measure_device(task, "cpu"))
    write_atomic(options.out, table.round(5).to_csv())
    print(table.to_string(float_format="{:.4f}".format))
    is_close = (table["cuda_crps"] / table["cpu_crps"] - 1).abs() <= MAX_CRPS_DIFFERENCE
    if failures := list(table.index[~(is_close & table["cuda_repeats"] & table["cpu_repeats"])]):
        raise SystemExit(f"Not repeatable, or less accurate on one device: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
