"""Replay the last weekdays through the daily update, and measure each day's CPU time and disk growth.

Each day's data/ holds what had been released by that day. Nothing is downloaded. The updates run in this
process, so their times exclude imports.
"""

import argparse
import datetime as dt
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measure import ROOT, measure_command
from benchmarks.workspaces import (
    REPRO_COMMAND,
    Row,
    create_workspace,
    edit_params,
    measure_disk_usage,
    write_data,
)
from oilcast.data.snapshot import load_snapshot
from oilcast.environment import create_context
from oilcast.features.builder import list_markets
from oilcast.params import BENCHMARKS, load_params
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_atomic
from oilcast.services.update import run_update

MODELS = (*BENCHMARKS, "ensemble")
BLOCK_COUNT = 5


def measure_reference() -> float:
    """The CPU seconds of a fixed computation, which vary with the load on a core's other threads."""
    start_time = time.process_time()
    sorted(str(number) for number in range(200_000))
    return time.process_time() - start_time


def measure_update(root: Path, date: dt.date) -> Row:
    previous_size, start_time = measure_disk_usage(root), time.process_time()
    now = dt.datetime.combine(date, dt.time(22)).astimezone()
    result = run_update(replace(create_context(directory=root), now=now), fetch=False)
    return {
        "date": date,
        "cpu_seconds": time.process_time() - start_time,
        "reference_seconds": measure_reference(),
        "megabytes": (size := measure_disk_usage(root)),
        "growth": size - previous_size,
        "is_refit": bool(result.refits),
        "alarms": " ".join(result.checks.loc[result.checks["alarm"], "check"].unique()),
    }


def replay_days(options: argparse.Namespace, root: Path) -> Iterator[Row]:
    """Run `dvc repro` on the day before the first, then yield a row for each day."""
    params = load_params()
    snapshot = load_snapshot(options.data, params, dt.date.today())
    # A week past the last price, so that the last release is included.
    end_date = options.end or snapshot["wti"].index[-1] + pd.Timedelta(days=7)
    first_date, *dates = pd.bdate_range(end=end_date, periods=options.days + 1).date
    create_workspace(root, snapshot.as_of(first_date, params, real_time=True))
    with edit_params(root) as document:
        document["models"] = {name: {} for name in MODELS}
        for market in list_markets(snapshot, params):
            if options.markets and market not in options.markets:
                document["series"].setdefault(market, {})["role"] = "driver"
    measure_command(REPRO_COMMAND, root)
    for date in dates:
        write_data(root, snapshot.as_of(date, params, real_time=True))
        yield measure_update(root, date)


def summarize_replay(days: pd.DataFrame) -> str:
    ordinary_days, lines = days[~days["is_refit"]], []
    for row_indices in np.array_split(np.arange(len(ordinary_days)), min(BLOCK_COUNT, len(ordinary_days))):
        rows = ordinary_days.iloc[row_indices]
        ratios = rows["cpu_seconds"] / rows["reference_seconds"]
        lines.append(
            f"{rows['date'].iloc[0]} to {rows['date'].iloc[-1]}: median {rows['cpu_seconds'].median():.2f} s "
            f"({ratios.median():.1f} times the reference), mean growth {rows['growth'].mean():.3f} MB"
        )
    lines += [
        f"refit on {row['date']}: {row['cpu_seconds']:.1f} s, growth {row['growth']:.1f} MB"
        for row in days[days["is_refit"]].to_dict("records")
    ]
    alarm_counts = days["alarms"].str.split().explode().value_counts().to_dict()
    return "\n".join([*lines, f"size: {days['megabytes'].iloc[-1]:.1f} MB; days in alarm: {alarm_counts}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--days", type=int, default=250)
    parser.add_argument("--end", type=dt.date.fromisoformat, help="the last day; by default the data's")
    parser.add_argument("--markets", nargs="+", help="by default all; the others become drivers")
    parser.add_argument("--out", type=Path, default=ROOT / "outputs" / "bench" / "replay.csv")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory(prefix="oilcast-replay-") as directory, threadpool_limits(1):
        for row in replay_days(options, Path(directory, "replay")):
            print_note(f"{row['date']}: {row['cpu_seconds']:.2f} s, {row['megabytes']:.2f} MB")
            rows.append(row)
            write_atomic(options.out, pd.DataFrame(rows).to_csv(index=False, float_format="%.4f"))
    print(summarize_replay(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
