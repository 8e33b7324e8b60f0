"""Temporary workspaces, and the pipeline's benchmarks in them.

As a command, it prints the CPU time of each stage of a first run on a data directory.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from benchmarks.measure import Cost, measure_command
from oilcast.data.snapshot import Snapshot
from oilcast.params import load_params, read_yaml

type Series = Mapping[str, pd.Series]
type Row = dict[str, Any]

SCALE_FACTOR = 10
REPRO_COMMAND = ["dvc", "repro"]
# Past data is stale by the real clock, so the monitor's exit status 3 is expected.
UPDATE_COMMAND = ["sh", "-c", "oilcast update --no-fetch || test $? = 3"]


def create_workspace(directory: Path, series: Series) -> Path:
    """The result of `oilcast init`, with `series` as its data and no positions."""
    measure_command(["oilcast", "init", str(directory)], directory.parent)
    (directory / "positions.csv").unlink()  # the example's months are those of the starter data
    write_data(directory, series)
    return directory


@contextmanager
def edit_params(directory: Path) -> Iterator[Any]:
    yield (params := YAML().load(directory / "params.yaml"))
    YAML().dump(params, directory / "params.yaml")


def write_data(directory: Path, series: Series) -> None:
    """Replace data/ with CSV files of the series, and of a snapshot's curves."""
    data_directory, params = directory / "data", load_params()
    shutil.rmtree(data_directory)
    data_directory.mkdir()
    for name, values in series.items():
        values.to_csv(data_directory / f"{name}.csv", header=[params.get_series(name).column or "value"])
    for market, curve in series.curves.items() if isinstance(series, Snapshot) else ():
        curve.to_frame().to_csv(data_directory / f"{market}_curve.csv", index=False)


def measure_disk_usage(directory: Path) -> float:
    """Megabytes in the directory's files, with hard links counted once."""
    stats = (path.lstat() for path in directory.rglob("*") if not path.is_dir())
    return sum({stat.st_ino: stat.st_size for stat in stats}.values()) / 1e6


def measure_next_day(series: Series, directory: Path) -> Iterator[Row]:
    """The first `dvc repro`, then one more day through `dvc repro`, and another through `oilcast update`."""
    first_day, second_day, third_day = (
        {name: values[:date] for name, values in series.items()} for date in series["wti"].index[-3:]
    )
    root = create_workspace(directory / "daily", first_day)
    first_cost = measure_command(REPRO_COMMAND, root)
    first_size = measure_disk_usage(root)
    for job, arguments, data, target in (
        ("dvc repro after one more day", REPRO_COMMAND, second_day, 10),
        ("oilcast update after one more day", UPDATE_COMMAND, third_day, 25),
    ):
        previous_size = measure_disk_usage(root)
        write_data(root, data)
        row = _build_row(job, "first run", measure_command(arguments, root), first_cost, target)
        growth = measure_disk_usage(root) - previous_size
        yield row | {"workspace_megabytes": first_size, "growth_megabytes": growth}


def measure_scaling(series: Series, directory: Path) -> Iterator[Row]:
    """The default pipeline without its searches, on markets derived from WTI's prices."""
    wti = series["wti"]
    data_sets = {
        "usual": {"wti": extend_prices(wti, len(wti))},
        "rows": {"wti": extend_prices(wti, SCALE_FACTOR * len(wti))},
        "markets": {
            f"wti{index or ''}": extend_prices(wti, len(wti), 500 * index) for index in range(SCALE_FACTOR)
        },
    }
    costs = {}
    for name, markets in data_sets.items():
        with edit_params(root := create_workspace(directory / name, markets)) as params:
            for entry in params["models"].values():
                entry.pop("trials", None)
        costs[name] = measure_command(REPRO_COMMAND, root)
    for name in ("rows", "markets"):
        row = _build_row(f"ten times the {name}", "usual size", costs[name], costs["usual"], target=1 / 12)
        yield row | {"qualifies": costs[name].megabytes <= SCALE_FACTOR * costs["usual"].megabytes}


def extend_prices(prices: pd.Series, row_count: int, shift: int = 0) -> pd.Series:
    """Extend the prices by reflection, which preserves their range and their volatility."""
    values = np.pad(prices[prices > 0].to_numpy(), (row_count + shift, 0), "reflect")
    # On weekdays alone, ten times the rows would start before 1700, which the reader rejects.
    dates = pd.date_range(end=prices.index[-1], periods=row_count, name="date")
    return pd.Series(values[: len(values) - shift][-row_count:], dates)


def _build_row(job: str, peer: str, cost: Cost, peer_cost: Cost, target: float) -> Row:
    seconds = {"seconds": cost.seconds, "peer_seconds": peer_cost.seconds}
    memory = {"megabytes": cost.megabytes, "peer_megabytes": peer_cost.megabytes}
    return {"job": job, "peer": peer, "target": target, "qualifies": True} | seconds | memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    data_directory, total_seconds = parser.parse_args().data, 0.0
    with tempfile.TemporaryDirectory(prefix="oilcast-stages-") as directory:
        root = create_workspace(Path(directory, "workspace"), {})
        shutil.copytree(data_directory, root / "data", dirs_exist_ok=True)
        for name, stage in read_yaml(root / "dvc.yaml")["stages"].items():
            start_seconds = sum(os.times()[2:4])  # the user and system time of child processes
            cost = measure_command(stage["cmd"].split(), root)
            total_seconds += (cpu_seconds := sum(os.times()[2:4]) - start_seconds)
            print(
                f"{name}: {cpu_seconds:.1f} CPU seconds, {cost.seconds:.1f} s, {cost.megabytes:.0f} MB",
                flush=True,
            )
        print(f"total: {total_seconds:.1f} CPU seconds, {measure_disk_usage(root):.0f} MB on disk")


if __name__ == "__main__":
    main()
