"""The accuracy of four books' VaR, and the speed of the risk commands.

Usage: python -m benchmarks.portfolio {accuracy,speed} --data DIRECTORY
The directory needs wti, brent, jet, gasoline and diesel, as CSV files of date and price.
"""

import argparse
import contextlib
import datetime as dt
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from oilcast import api
from oilcast.reporting.terminal import format_table

BOOKS = {  # in barrels
    "spread": {"wti": 1, "brent": -1},
    "jet crack": {"brent": -1, "jet": 1},
    "3-2-1 crack": {"wti": -3, "gasoline": 2, "diesel": 1},
    "long crude": {"wti": 1, "brent": 1},
}
MARKETS = ("wti", "brent", "jet", "gasoline", "diesel")
UNITS_PER_BARREL = {"jet": 42, "gasoline": 42, "diesel": 42}
HORIZONS = (1, 10)
SCORES = ["crps", "tail_loss", "energy", "variogram"]
PEER = Path(__file__).parent / "peers" / "arch_fhs.py"
OILCAST = Path(sys.executable).with_name("oilcast")


def create_spot_book(barrels: dict[str, int]) -> pd.DataFrame:
    markets = list(barrels)
    return pd.DataFrame(
        {"name": markets, "market": markets, "instrument": "spot", "quantity": barrels.values()}
    )


def create_random_book(data: Path, position_count: int) -> pd.DataFrame:
    """Every instrument in every market, with strips of up to a year and strikes within 20% of the price."""
    generator = np.random.default_rng(0)
    series = {market: api.read_series(data / f"{market}.csv") for market in MARKETS}
    first_month = max(prices.index[-1] for prices in series.values()).to_period("M")
    records = []
    for index in range(position_count):
        market = generator.choice(MARKETS)
        instrument = generator.choice(["spot", "future", "physical", "swap", "call", "put"])
        start = first_month + int(generator.integers(3, 12))
        is_strip = instrument not in ("spot", "future")
        has_strike = is_strip and instrument != "physical"
        records.append(
            {
                "name": f"position {index}",
                "market": market,
                "instrument": instrument,
                "quantity": 1000 * int(generator.integers(-50, 51)),
                "start": None if instrument == "spot" else str(start),
                "end": str(start + int(generator.integers(12))) if is_strip else None,
                "strike": series[market].iloc[-1] * generator.uniform(0.8, 1.2) if has_strike else None,
            }
        )
    return pd.DataFrame(records)


def measure_accuracy(data: Path, start: dt.date, end: dt.date | None) -> pd.DataFrame:
    """Each method's scores as ratios to historical simulation's, and its exceedance rates."""
    tables = []
    for name, barrels in BOOKS.items():
        for horizon in HORIZONS:
            scores = api.backtest_risk(create_spot_book(barrels), horizon, start, end, data=data).scores
            scores[SCORES] /= scores.loc[scores["model"] == "historical", SCORES].iloc[0]
            tables.append(scores.assign(book=name, horizon=horizon))
    columns = ["book", "horizon", "model", *SCORES, "coverage_80", "exceeded_long", "exceeded_short"]
    return pd.concat(tables, ignore_index=True)[columns]


def measure_command(arguments: Sequence[object], repeat_count: int) -> dict[str, float]:
    """Medians over the runs. Memory is that of the largest process."""
    runs = []
    for _ in range(repeat_count):
        started = time.perf_counter()
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                log.seek(0)
                raise SystemExit(f"{arguments} failed:\n{log.read()[-3000:]}")
        runs.append((time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000))
    return dict(
        zip(("seconds", "cpu_seconds", "megabytes"), map(median, zip(*runs, strict=True)), strict=True)
    )


def measure_speed(data: Path, start: dt.date, end: dt.date | None, repeat_count: int) -> pd.DataFrame:
    common = ["--data", data]
    markets = [argument for market in MARKETS for argument in ("--market", market)]
    commands = {"forecast": [OILCAST, "forecast", *common]}
    for count in (1000, 10_000):
        create_random_book(data, count).to_csv(f"{count}.csv", index=False)
        commands[f"risk, {count:,} positions"] = [OILCAST, "risk", f"{count}.csv", *common]
    commands["budget, 1,000 positions"] = [OILCAST, "budget", "1000.csv", *common]
    for count in (1000, 10_000):
        size = ["--paths", count, "--days", 480, "--out", "paths.parquet"]
        commands[f"simulate, {count:,} paths of 480 days"] = [OILCAST, "simulate", *markets, *size, *common]
    barrels, end = BOOKS["3-2-1 crack"], end or dt.date.today()
    create_spot_book(barrels).to_csv("crack.csv", index=False)
    quantities = [f"{market}={count * UNITS_PER_BARREL.get(market, 1)}" for market, count in barrels.items()]
    for horizon in HORIZONS:
        options = ["--backtest", "--no-benchmarks", "--horizon", horizon, "--start", start, "--end", end]
        commands[f"backtest, {horizon}-day"] = [
            OILCAST,
            "risk",
            "crack.csv",
            *options,
            "--out",
            "book.parquet",
            *common,
        ]
        peer_arguments = [data, horizon, start, end, "garch.json", "peer.parquet", *quantities]
        commands[f"backtest on arch, {horizon}-day"] = [sys.executable, PEER, *peer_arguments]
    for job in ("forecast", "backtest, 1-day", "backtest on arch, 1-day"):
        measure_command(commands[job], 1)  # stores the fits that the measured runs use
    return pd.DataFrame(
        {"job": job} | measure_command(command, repeat_count) for job, command in commands.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["accuracy", "speed"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--start", type=dt.date.fromisoformat, default=dt.date(2016, 1, 1))
    parser.add_argument("--end", type=dt.date.fromisoformat)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    data, output_directory = arguments.data.resolve(), Path("outputs/bench").resolve()
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        api.init(Path(directory))  # a workspace, for its cache of fits
        if arguments.benchmark == "accuracy":
            table = measure_accuracy(data, arguments.start, arguments.end)
            print(format_table(table.groupby("model", sort=False, as_index=False)[SCORES].mean()), end="\n\n")
        else:
            table = measure_speed(data, arguments.start, arguments.end, arguments.repeats)
    print(format_table(table))
    output_directory.mkdir(parents=True, exist_ok=True)
    table.to_csv(output_directory / f"portfolio-{arguments.benchmark}.csv", index=False)


if __name__ == "__main__":
    main()
