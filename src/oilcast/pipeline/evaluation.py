"""The stages compare and diagnose."""

import json
from functools import partial
from typing import Any

import pandas as pd

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.evaluation import breakdown
from oilcast.evaluation.diagnostics import MIN_ROWS, Diagnostics, diagnose_market
from oilcast.evaluation.stored_backtests import (
    StoredBacktests,
    concatenate_tables,
    get_last_month_end,
    list_fit_failures,
)
from oilcast.features.history import History
from oilcast.runtime.files import write_atomic, write_json
from oilcast.runtime.fingerprint import hash_package_code
from oilcast.services.diagnose import diagnose_histories

METRICS = ("crps", "crps_skill_garch", "rmse", "coverage_95")
MAX_PLOT_POINTS = 60


def save_comparison(context: Context) -> None:
    """The whole leaderboard, and one-step figures for `dvc metrics` and `dvc plots`."""
    outputs = Outputs(context.require_workspace())
    boards, skills, calibrations = [], [], []
    for market in outputs.list_markets():
        evidence = StoredBacktests(outputs, market, context.cache)
        boards.append(evidence.leaderboard)
        skills.append(evidence.load_table("skill plot", partial(_build_skill_plot, evidence)))
        calibrations.append(
            evidence.load_table("calibration plot", partial(_build_calibration_plot, evidence))
        )
    board, skill, calibration = map(concatenate_tables, (boards, skills, calibrations))
    if skill.empty:
        fits = outputs.read_fits()
        failures = [line for market in outputs.list_markets() for line in list_fit_failures(fits, market)]
        advice = failures[0] if failures else "Change backtest.start in params.yaml."
        raise OilcastError(f"No benchmark has a forecast with a known outcome. {advice}")
    metrics: dict[str, Any] = {}
    for row in board[board["horizon"] == 1].to_dict("records"):
        task = metrics.setdefault(row["market"], {}).setdefault(
            row["sampling"], {"scored until": row["last"]}
        )
        task[row["model"]] = {name: float(f"{row[name]:.5g}") for name in METRICS if pd.notna(row.get(name))}
    write_json(outputs.directory / "metrics.json", metrics)
    files = {"plots/skill.csv": skill, "plots/calibration.csv": calibration, "leaderboard.csv": board}
    for name, table in files.items():
        write_atomic(
            outputs.directory / name, table.to_csv(index=False, float_format="%.8g", lineterminator="\n")
        )


def save_diagnostics(context: Context) -> None:
    """Uses data through the last complete month, so that a new day finds the result in the cache."""
    outputs = Outputs(context.require_workspace())

    def load_diagnostics(history: History) -> Diagnostics:
        complete = history.truncate_after(get_last_month_end(history.dates[-1]))
        history = complete if len(complete) > MIN_ROWS else history
        values = history.frame[["return", "clipped"]].join(history.drivers.add_prefix("driver ")).to_numpy()
        inputs = "diagnostics", history.market, history.fingerprint, values.tobytes(), hash_package_code()
        return json.loads(
            context.cache.get_or_compute(inputs, lambda: json.dumps(diagnose_market(history)).encode())
        )

    histories = map(outputs.read_history, outputs.list_markets())
    write_json(outputs.diagnostics, diagnose_histories(histories, load_diagnostics).diagnostics)


def _build_skill_plot(evidence: StoredBacktests) -> pd.DataFrame:
    if not evidence.comparisons or not (benchmark := evidence.comparisons[0].benchmark):
        return pd.DataFrame()
    skill = breakdown.compute_cumulative_skill(evidence.comparisons[0], benchmark)
    stride = len(skill) // MAX_PLOT_POINTS + 1
    return _unpivot_models(skill.iloc[::-stride].iloc[::-1], evidence.market, "skill")


def _build_calibration_plot(evidence: StoredBacktests) -> pd.DataFrame:
    if not evidence.comparisons:
        return pd.DataFrame()
    return _unpivot_models(
        breakdown.compute_calibration(evidence.comparisons[0]), evidence.market, "coverage"
    )


def _unpivot_models(table: pd.DataFrame, market: str, value_name: str) -> pd.DataFrame:
    return (
        table.add_prefix(f"{market} ")
        .melt(var_name="series", value_name=value_name, ignore_index=False)
        .reset_index()
    )
