"""`make bench`: oilcast's time to a given accuracy, against its peers. docs/speed.md gives the method."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from benchmarks import workspaces
from benchmarks.choice import is_within_tolerance, read_tried, select_setting, write_tried
from benchmarks.measure import OILCAST_PYTHON, PEER_PYTHON, ROOT, Measurement, measure_calls
from benchmarks.task import Task, create_walk_forward_task, write_prices
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_atomic

type Row = dict[str, Any]

FOLD_YEAR_OFFSET = 11  # with the default backtest, the folds end this many years before the last price's
NETWORKS = ("lstm", "gru", "rnn", "cnn")
REPEAT_COUNT = 3
QUICK_SECONDS = 3  # with --quick, a run that takes longer is not repeated
OUTPUT_FILE = ROOT / "outputs" / "bench" / "speed.csv"
COLUMNS = ["job", "peer", "seconds", "peer_seconds", "crps", "peer_crps", "ratio", "target", "met"]
PEER_FUNCTIONS = {
    "neuralforecast": "benchmarks.peers.neural:run_walk_forward",
    "darts": "benchmarks.peers.darts_networks:run_walk_forward",
    "AutoLSTM": "benchmarks.peers.neural:run_sweep",
    "mlforecast": "benchmarks.peers.classical:run_xgboost",
    "statsforecast": "benchmarks.peers.classical:run_arima",
    "arch": "benchmarks.peers.classical:run_garch",
}


@dataclass(frozen=True)
class Job:
    name: str
    kind: str  # selects the peers' settings in peers/tried.csv
    # The minimum ratio of the peer's time to oilcast's: for the peer as it comes, and with volatility
    # scaling. A variant without one is not run.
    targets: tuple[float | None, float | None]
    # What `seconds` is: a call after imports, a whole process, or the trials after the first.
    timing: Literal["call", "process", "trials"] = "call"
    trials: int = 0  # of a sweep
    folds: int = 1
    sampler: str = "gp"  # oilcast's; the peer's is TPE
    parallel: int = 2  # oilcast's concurrent trials; those beyond one per core train in batches

    @property
    def oilcast_call(self) -> tuple[str, dict[str, Any]]:
        if self.trials:
            return "benchmarks.ours:run_sweep", {
                "trials": self.trials,
                "sampler": self.sampler,
                "parallel": self.parallel,
            }
        # As the peers do. A point head would make four more fits, to collect its past errors.
        settings = {"head": "student"} if self.name in NETWORKS else {}
        return "benchmarks.ours:run_walk_forward", {"model": self.name, **settings}

    @property
    def peer_options(self) -> dict[str, Any]:
        """AutoLSTM fits once per trial and oilcast once per fold, so this equalizes the fits."""
        return {"trials": self.trials * self.folds} if self.trials else {}


JOBS = [
    *(Job(name, name, (4, 3)) for name in NETWORKS),
    Job("sweep", "sweep", (3, None), "process", trials=30, folds=3),
    Job("one_fold", "one_fold", (2, None), "process", trials=30),
    # This many trials run on Ray Tune; the two sweeps above do not start Ray.
    Job("throughput", "one_fold", (None, 2), "trials", trials=200, sampler="tpe"),
    Job("batches", "one_fold", (None, 2), "trials", trials=200, sampler="tpe", parallel=16),
    *(Job(name, name, (2, None)) for name in ("xgboost", "arima")),
    Job("garch", "garch", (1 / 1.5, None)),
]
PIPELINE_JOBS = {"day": workspaces.measure_next_day, "scaling": workspaces.measure_scaling}


def create_task(job: Job, data_directory: Path, last_year: int) -> Task:
    if job.trials:
        stop = last_year - FOLD_YEAR_OFFSET
        return Task(data_directory, range(stop - job.folds, stop))
    return create_walk_forward_task(data_directory, last_year)


def measure_side(
    job: Job, task: Task, python: Path, function: str, settings: dict[str, Any], repeat_count: int
) -> Measurement:
    """Return the medians of `repeat_count` runs."""
    if job.timing == "call":
        cost, (_, *results) = measure_calls(python, function, task, [settings] * (1 + repeat_count))
        costs = [cost] * repeat_count
    else:
        processes = [measure_calls(python, function, task, [settings]) for _ in range(repeat_count)]
        costs, results = [cost for cost, _ in processes], [result for _, (result,) in processes]
    table = pd.DataFrame(results).assign(
        command_seconds=[cost.seconds for cost in costs], megabytes=[cost.megabytes for cost in costs]
    )
    if job.timing == "process":
        table["seconds"] = table["command_seconds"]
    elif job.timing == "trials":
        table["seconds"] = (settings["trials"] - 1) / table["trials_per_second"]
    return table.median().to_dict()


def compare_with_peers(job: Job, task: Task, tried: pd.DataFrame, quick: bool) -> Iterator[Row]:
    """Yield a row for the peers as they come, and one for the peers with oilcast's volatility scaling."""

    def count_repeats(recorded_seconds: float) -> int:
        return 1 if quick and (job.timing != "call" or recorded_seconds > QUICK_SECONDS) else REPEAT_COUNT

    recorded = tried[select_oilcast_row(tried, job)].iloc[0]
    measurement = measure_side(
        job, task, OILCAST_PYTHON, *job.oilcast_call, count_repeats(recorded["seconds"])
    )
    peers = tried[select_peer_rows(tried, job)]
    for is_scaled, candidates in peers.groupby(peers["settings"].map(lambda settings: "scaled" in settings)):
        if (target := job.targets[int(is_scaled)]) is None:
            continue
        selected = select_setting(candidates, recorded["crps"])
        function, settings = PEER_FUNCTIONS[selected["peer"]], selected["settings"] | job.peer_options
        peer = measure_side(job, task, PEER_PYTHON, function, settings, count_repeats(selected["seconds"]))
        # The peer's most accurate setting is not run; its advantage is assumed to be the recorded one.
        best_peer_crps = peer["crps"] * candidates["crps"].min() / selected["crps"]
        yield {
            "job": job.name,
            "peer": selected["peer"] + " + scaling" * is_scaled,
            "target": target,
            "qualifies": is_within_tolerance(measurement["crps"], best_peer_crps),
            **measurement,
            **{f"peer_{name}": value for name, value in peer.items()},
            "peer_settings": json.dumps(settings),
        }


def select_oilcast_row(tried: pd.DataFrame, job: Job) -> pd.Series:
    return (tried["peer"] == "oilcast") & (tried["kind"] == job.kind)


def select_peer_rows(tried: pd.DataFrame, job: Job) -> pd.Series:
    return (tried["peer"] != "oilcast") & (tried["kind"] == job.kind)


def update_tried_settings(tried: pd.DataFrame, job: Job, task: Task) -> None:
    """Measure each of the job's recorded settings once, after a warm-up run."""
    for peer, rows in tried[select_oilcast_row(tried, job) | select_peer_rows(tried, job)].groupby("peer"):
        if peer == "oilcast":
            python, (function, settings) = OILCAST_PYTHON, job.oilcast_call
            runs = [settings]
        else:
            python, function = PEER_PYTHON, PEER_FUNCTIONS[peer]
            runs = [settings | job.peer_options for settings in rows["settings"]]
        _, (_, *results) = measure_calls(python, function, task, [runs[0], *runs])
        tried.loc[rows.index, ["seconds", "crps"]] = pd.DataFrame(results, rows.index)[["seconds", "crps"]]
    write_tried(tried)


def build_table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table["ratio"] = table["peer_seconds"] / table["seconds"]
    table["met"] = table["qualifies"] & (table["ratio"] >= table["target"])
    return table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])


def run_jobs(options: argparse.Namespace, directory: Path) -> Iterator[Row]:
    series, tried = create_context(options.data).snapshot, read_tried()
    data_directory = write_prices(prices := series["wti"], directory)
    for job in JOBS:
        if job.name in options.only:
            task = create_task(job, data_directory, prices.index[-1].year)
            if options.search and job.timing != "trials":
                update_tried_settings(tried, job, task)
            yield from compare_with_peers(job, task, tried, options.quick)
    for name, run_job in PIPELINE_JOBS.items():
        if name in options.only:
            yield from run_job(series, directory)


def parse_options() -> argparse.Namespace:
    peer_jobs = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--only", nargs="+", choices=[*peer_jobs, *PIPELINE_JOBS])
    parser.add_argument("--quick", action="store_true", help="run slow jobs once, and omit the pipeline's")
    parser.add_argument("--search", action="store_true", help="first measure all of peers/tried.csv again")
    parser.add_argument("--out", type=Path, default=OUTPUT_FILE)
    options = parser.parse_args()
    options.only = options.only or [*peer_jobs, *(() if options.quick else PIPELINE_JOBS)]
    return options


def main() -> None:
    options, rows = parse_options(), []
    try:
        with tempfile.TemporaryDirectory(prefix="oilcast-bench-") as directory:
            for row in run_jobs(options, Path(directory)):
                print_note(
                    f"{row['job']}: {row['seconds']:.2f} s; {row['peer']}: {row['peer_seconds']:.2f} s"
                )
                rows.append(row)
                write_atomic(options.out, build_table(rows).round(5).to_csv(index=False))
    except OilcastError as error:
        raise SystemExit(f"Error: {error}") from None
    table = build_table(rows)[[*COLUMNS, "megabytes", "peer_megabytes"]]
    print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
