"""`make bench-accuracy`: the tables of docs/accuracy.md."""

import argparse
import datetime as dt
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.backtesting.real_time import backtest_real_time
from oilcast.backtesting.walk_forward import WalkForward
from oilcast.context import Context
from oilcast.environment import create_context
from oilcast.errors import FitError
from oilcast.evaluation.leaderboard import iter_aligned_forecasts, leaderboard
from oilcast.evaluation.metrics import compute_pinball_loss, crps, is_covered
from oilcast.evaluation.risk_backtests import backtest_risk
from oilcast.evaluation.significance import adjust_pvalues
from oilcast.features.builder import list_markets, list_samplings
from oilcast.features.nowcast import CRUDE_BENCHMARKS
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import QUANTILE_COLUMNS, TASK_COLUMNS
from oilcast.markets.periods import to_days
from oilcast.models.catalog import BUILT_IN
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_values, write_atomic

BENCHMARKS = ("no_change", "garch", "futures")
PEER_SCRIPT = Path(__file__).parent / "peers" / "accuracy_lstm.py"
MONTH_PARTS = ["month before", "days 1-7", "days 8-14", "days 15-21", "days 22-31"]


@dataclass(frozen=True)
class MarketBenchmark:
    market: str
    context: Context
    options: argparse.Namespace

    def create_walk(self, model: str, drivers: list[str] | None = None, curve: bool = True) -> WalkForward:
        snapshot = self.context.snapshot
        names = snapshot if drivers is None else [self.market, *drivers]
        model_spec = ModelSpec.from_params(model, self.market, names, self.context.params)
        history = model_spec.build_history(snapshot)
        return WalkForward(model_spec, history if curve else history.drop_futures(), self.context.cache)

    def run_backtest(self, walk: WalkForward, *selection: list, every_origin: bool = False) -> pd.DataFrame:
        """`selection` is the samplings and the horizons; by default, all."""
        samplings, horizons = selection or (list_samplings(walk.history), None)
        table = walk.backtest(samplings, horizons, self.options.start, self.options.end, every_origin)
        return table.dropna(subset="actual")

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        tables = [self.run_backtest(self.create_walk(model)) for model in ("ensemble", *BENCHMARKS)]
        return pd.concat(tables, ignore_index=True)

    def measure_horizons(self) -> pd.DataFrame:
        """CRPS as a ratio to garch's, with the ensemble's interval, tail loss and coverage."""
        board, keys = leaderboard(self.forecasts), [*TASK_COLUMNS, "horizon"]
        ratios = (1 - board.pivot_table("crps_skill_garch", keys, "model", sort=False)).drop(columns="garch")
        garch, ensemble = (board[board["model"] == model].set_index(keys) for model in ("garch", "ensemble"))
        return ratios.assign(
            garch_crps=garch["crps"],
            low=1 - ensemble["crps_high_garch"],
            high=1 - ensemble["crps_low_garch"],
            tail=1 - ensemble["pinball_01_skill_garch"],
            coverage_80=ensemble["coverage_80"],
            coverage_95=ensemble["coverage_95"],
        ).reset_index()

    def measure_real_time(self) -> pd.DataFrame:
        """Tomorrow's price and the running week and month, from all origins, by weekday and by year."""
        walk, span = self.create_walk("ensemble"), (self.options.real_time_start, self.options.end)
        samplings = list_samplings(walk.history)
        table = backtest_real_time(
            walk.model_spec,
            self.context.snapshot,
            self.context.cache,
            samplings,
            [1],
            *span,
            every_origin=True,
        ).dropna(subset="actual")
        same_day = walk.backtest(samplings, [1], *span, every_origin=True).dropna(subset="actual")
        rows = _score_rows(table).merge(
            same_day[["sampling", "origin"]].assign(same_day_crps=crps(same_day)), validate="1:1"
        )
        origins = rows.pop("origin").dt
        groups = ("all", origins.strftime("%w %a"), origins.strftime("%Y"))
        rows = pd.concat([rows.assign(origins=group) for group in groups])
        return rows.groupby(["sampling", "origins"]).mean().reset_index()

    def measure_value_at_risk(self) -> pd.DataFrame:
        """One step ahead at 1% and 5% in both tails, with Holm's correction over the eight tests."""
        tables, tests = [], ["p_kupiec", "p_christoffersen"]
        for aligned in iter_aligned_forecasts(self.forecasts.query("horizon == 1 and model == 'ensemble'")):
            results = backtest_risk(aligned.tables["ensemble"]).query("confidence != 0.975")
            adjusted = adjust_pvalues(results[tests].to_numpy().ravel()).reshape(-1, 2).min(axis=1)
            counts = results[["side", "confidence", "expected", "exceedances"]]
            tables.append(counts.assign(p_holm=adjusted, sampling=aligned.key["sampling"]))
        return pd.concat(tables)

    def measure_ablation(self) -> pd.DataFrame:
        drivers = list(self.create_walk("ensemble").model_spec.drivers)
        prices = [name for name in drivers if name.endswith("_futures") or name in CRUDE_BENCHMARKS]
        walks = {
            "all": self.create_walk("ensemble"),
            "without ovx": self.create_walk("ensemble", [name for name in drivers if name != "ovx"]),
            "without the curve": self.create_walk("ensemble", curve=False),
            "without any other price": self.create_walk(
                "ensemble", [name for name in drivers if name not in prices], curve=False
            ),
            "none": self.create_walk("ensemble", [], curve=False),
        }
        garch, rows = self.run_backtest(self.create_walk("garch"), ["daily"], [1]), []
        for label, walk in walks.items():
            table = self.run_backtest(walk, ["daily"], [1])
            tail = compute_pinball_loss(table, 0.01).mean() / compute_pinball_loss(garch, 0.01).mean()
            rows.append({"inputs": label, "crps": crps(table).mean() / crps(garch).mean(), "tail": tail})
        return pd.DataFrame(rows)

    def measure_running_month(self) -> pd.DataFrame:
        table = self.run_backtest(self.create_walk("ensemble"), ["monthly"], [1], every_origin=True)
        days = table["origin"].dt.day.where(table["origin"].dt.month == table["target"].dt.month, 0)
        parts = pd.cut(days, [-1, 0, 7, 14, 21, 31], labels=MONTH_PARTS)
        scores = _score_rows(table).drop(columns=["sampling", "origin"])
        return scores.assign(width_80=table["q0.9"] - table["q0.1"]).groupby(parts).mean().reset_index()

    def measure_models(self) -> pd.DataFrame:
        """Every built-in model and the peer, untuned, one step and 12 months ahead."""
        board = leaderboard(pd.concat(self._iter_model_forecasts(), ignore_index=True))
        return board[["sampling", "horizon", "model", "p_better_garch"]].assign(
            ratio=1 - board["crps_skill_garch"]
        )

    def _iter_model_forecasts(self) -> Iterator[pd.DataFrame]:
        for model in self.options.models:
            try:
                walk = self.create_walk(model)
                yield self.run_backtest(walk, list_samplings(walk.history), [1])
                yield self.run_backtest(walk, ["monthly"], [12])
            except FitError as error:
                print_note(f"Skipped: {error}")
        if self.options.peer_python.exists():
            for _, rows in self.forecasts.query("horizon == 1 and model == 'garch'").groupby("sampling"):
                yield self._forecast_with_peer(rows)

    def _forecast_with_peer(self, rows: pd.DataFrame) -> pd.DataFrame:
        """neuralforecast on one task's one-step rows. It forecasts averages from the averaged series."""
        model_spec, cache = self.create_walk("no_change").model_spec, self.context.cache
        history = model_spec.build_history(self.context.snapshot, rows["sampling"].iloc[0])
        origins = np.searchsorted(history.dates, to_days(rows["target"])) - 1
        source = pd.DataFrame({"date": history.dates, "return": history.returns}).to_csv(index=False)
        first_year = str(history.frame.index[origins[0]].year)
        key = hash_values(source, first_year, PEER_SCRIPT.read_bytes())
        if (content := cache.get(key)) is None:
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "in.csv").write_text(source)
                arguments = [f"{directory}/in.csv", first_year, f"{directory}/out.csv", *map(str, LEVELS)]
                subprocess.run([self.options.peer_python, PEER_SCRIPT, *arguments], check=True)
                output = pd.read_csv(f"{directory}/out.csv", index_col=0, parse_dates=True)
            cache.put(key, content := output.loc[history.frame.index[origins[0] :]].to_numpy().tobytes())
        returns = np.frombuffer(content).reshape(-1, len(LEVELS))[origins - origins[0]]
        table = rows.assign(model="neuralforecast")
        table[QUANTILE_COLUMNS] = history.prices[origins, None] + history.bases[origins, None] * returns
        return table.assign(mean=table[QUANTILE_COLUMNS].to_numpy() @ QUANTILE_WEIGHTS)


def _score_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[["sampling", "origin"]].assign(
        crps=crps(table), coverage_80=is_covered(table, 0.8), coverage_95=is_covered(table, 0.95)
    )


# Each table's function, and whether it covers the products as well as the crudes.
TABLES: dict[str, tuple[Callable[[MarketBenchmark], pd.DataFrame], bool]] = {
    "real-time": (MarketBenchmark.measure_real_time, True),
    "horizons": (MarketBenchmark.measure_horizons, True),
    "var": (MarketBenchmark.measure_value_at_risk, False),
    "ablation": (MarketBenchmark.measure_ablation, False),
    "running-month": (MarketBenchmark.measure_running_month, False),
    "models": (MarketBenchmark.measure_models, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="data")
    parser.add_argument("--start", type=dt.date.fromisoformat, default=dt.date(2016, 1, 1))
    parser.add_argument("--real-time-start", type=dt.date.fromisoformat, default=dt.date(2018, 1, 1))
    parser.add_argument("--end", type=dt.date.fromisoformat)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=BUILT_IN, default=list(BUILT_IN))
    parser.add_argument("--peer-python", type=Path, default=".venv-peers/bin/python")
    options = parser.parse_args()
    context = create_context(options.data)
    markets = list_markets(context.snapshot, context.params)
    benchmarks = [MarketBenchmark(market, context, options) for market in markets]
    for name in options.tables:
        measure, covers_products = TABLES[name]
        selected = [item for item in benchmarks if covers_products or item.market in CRUDE_BENCHMARKS]
        table = pd.concat([measure(item).assign(market=item.market) for item in selected])
        table = table.set_index("market").reset_index()
        write_atomic(context.require_workspace().outputs / "bench" / f"{name}.csv", table.to_csv(index=False))
        print(
            f"{name}\n{table.to_string(index=False, float_format='{:.4f}'.format, na_rep='')}\n", flush=True
        )


if __name__ == "__main__":
    main()
