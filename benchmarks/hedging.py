"""An airline's hedges replayed on history, and the speed and memory of budgets and of the optimiser.

Usage: python -m benchmarks.hedging {accuracy,solver,trade,markets} [--data DIRECTORY] [--model NAME]
Without --data, run it in a workspace with champions. The data needs jet, brent and diesel with their curves.
`markets` simulates its own data. Times are CPU seconds after imports.
"""

import argparse
import datetime as dt
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.measure import PEER_PYTHON
from oilcast import api
from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.environment import create_context
from oilcast.params import load_params
from oilcast.params.series import SeriesParams
from oilcast.reporting.terminal import format_table
from oilcast.risk.book.reader import read_positions
from oilcast.risk.hedging.policy import Policy
from oilcast.risk.hedging.solver import Shortfall, Term, minimize_terms
from oilcast.services.book.budget import compute_budget
from oilcast.services.book.hedge import create_problem, prepare_hedge
from oilcast.services.book.request import BookRequest

AS_OF, CONFIDENCE, MAX_SIZE, RUN_COUNT = dt.date(2025, 9, 12), 0.95, 2.0, 3
MONTHS = {"start": "2025-10", "end": "2026-09"}
FUEL = {"name": "fuel", "market": "jet", "instrument": "physical", "quantity": -100_000} | MONTHS
SWAP = {"name": "swap", "market": "brent", "instrument": "swap", "quantity": 30_000, "strike": 66} | MONTHS
PEER = Path(__file__).parent / "peers" / "skfolio_cvar.py"


def measure_seconds[Value](function: Callable[[], Value]) -> tuple[float, Value]:
    start_time = time.process_time()
    value = function()
    return time.process_time() - start_time, value


def run_accuracy(data: Path | None, model: str | None) -> pd.DataFrame:
    tables = []
    for markets in (["brent"], ["brent", "diesel"]):
        result = api.backtest_hedge(
            [FUEL], "2015-12-31", "2024-06-30", hedges=markets, data=data, model=model
        )
        scores = result.scores.assign(hedges=" and ".join(markets))
        scores[["rms_error", "worst_error", "peak_collateral"]] /= 12 * 100_000  # dollars a barrel
        tables.append(
            scores[
                [
                    "hedges",
                    "method",
                    "rms_error",
                    "error_ratio",
                    "worst_error",
                    "peak_collateral",
                    "range_held",
                ]
            ]
        )
    return pd.concat(tables)


def run_solver(data: Path | None, model: str | None) -> pd.DataFrame:
    """Both minimise the expected shortfall of the total, on the same matrix and within the same bounds."""
    request, records = BookRequest(create_context(data), read_positions([FUEL]), AS_OF, model=model), []
    for policy in (Policy(instruments=("swap",)), Policy()):
        sampler, tradable, markets = prepare_hedge(request, policy, ["brent", "diesel"], CONFIDENCE, "curve")
        total = create_problem(sampler, tradable, markets, policy, CONFIDENCE).worst_case
        matrix = np.c_[total.base, total.payoffs]
        matrix = (matrix - matrix.mean(axis=0)) / total.base.std()
        shortfall = Shortfall(matrix[:, 0], np.ascontiguousarray(matrix[:, 1:]), CONFIDENCE)
        max_sizes = np.full(matrix.shape[1] - 1, MAX_SIZE)
        runs = [
            measure_seconds(partial(minimize_terms, [Term(1, shortfall)], [], max_sizes))
            for _ in range(RUN_COUNT)
        ]
        with tempfile.TemporaryDirectory() as directory:
            np.save(path := Path(directory, "matrix.npy"), matrix)
            command = [PEER_PYTHON, PEER, path, str(CONFIDENCE), str(MAX_SIZE)]
            peer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        seconds, sizes = median(seconds for seconds, _ in runs), runs[0][1]
        assert sizes is not None
        records.append(
            {
                "trades": len(max_sizes),
                "paths": len(matrix),
                "oilcast": seconds,
                "skfolio": peer["seconds"],
                "speed-up": peer["seconds"] / seconds,
                "shortfall over skfolio's": shortfall.compute_tangent(sizes)[0]
                / shortfall.compute_tangent(np.array(peer["sizes"]))[0],
            }
        )
    return pd.DataFrame(records)


def run_trade(data: Path | None, model: str | None) -> pd.DataFrame:
    """A server keeps its context. The first run, which imports libraries and caches fits, is discarded."""
    records = []
    for _ in range(RUN_COUNT + 1):
        context, seconds = create_context(data), []
        for rows in ([FUEL, SWAP], [FUEL, SWAP, SWAP | {"instrument": "call", "strike": 75, "premium": 3}]):
            request = BookRequest(context, read_positions(rows), AS_OF, model=model)
            seconds.append(measure_seconds(partial(compute_budget, request))[0])
        records.append(
            {"first budget": seconds[0], "one more trade": seconds[1], "speed-up": seconds[0] / seconds[1]}
        )
    return pd.DataFrame(records[1:]).median().to_frame().T


def run_markets(data: Path | None, model: str | None) -> pd.DataFrame:
    """Each market has 20 years of prices, and a physical position and a swap for 24 months."""
    generator, dates, records = (
        np.random.default_rng(0),
        pd.bdate_range(end=AS_OF, periods=5200, name="date"),
        [],
    )
    shared, entry = (
        generator.normal(0, 0.015, len(dates)),
        SeriesParams(role="market", unit="usd/bbl", calendar="none"),
    )
    for market_count in (5, 50):
        names, params = [f"market_{index}" for index in range(market_count)], load_params()
        logs = (shared + generator.normal(0, 0.008, (market_count, len(dates)))).cumsum(axis=1)
        series = {
            name: pd.Series(66 * np.exp(row - row[-1]), dates, name=name)
            for name, row in zip(names, logs, strict=True)
        }
        params = params.model_copy(update={"series": dict.fromkeys(names, entry)})
        context = Context(None, params, dt.datetime.now().astimezone(), Snapshot(series))
        book = read_positions(
            [row | {"market": name, "end": "2027-08"} for name in names for row in (FUEL, SWAP)]
        )
        seconds, _ = measure_seconds(
            partial(compute_budget, BookRequest(context, book, model=model or "garch"))
        )
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        records.append({"markets": market_count, "seconds": seconds, "peak megabytes": megabytes})
    return pd.DataFrame(records)


def main() -> None:
    benchmarks = {"accuracy": run_accuracy, "solver": run_solver, "trade": run_trade, "markets": run_markets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    print(format_table(benchmarks[arguments.benchmark](arguments.data, arguments.model)))


if __name__ == "__main__":
    main()
