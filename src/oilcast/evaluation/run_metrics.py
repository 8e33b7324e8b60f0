"""The scores that are logged with a backtest, named `SAMPLING/hHORIZON/SCORE`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oilcast.evaluation.metrics import compute_row_scores, crps, is_covered, summarize_scores

HEADLINE_SCORES = ("outcomes", "crps", "rmse", "mae", "coverage_80", "coverage_95")
FORECAST_KEY = ["sampling", "horizon", "origin", "target"]
CALIBRATION_PERCENTS = range(10, 100, 10)


def compute_run_metrics(
    table: pd.DataFrame, benchmarks: Mapping[str, pd.DataFrame]
) -> dict[str, float | dict[int, float]]:
    """Every score one step ahead, the headline scores further out, and the skill against each benchmark.

    One step ahead there are also two series: skill by year of the target, and coverage by range in percent.
    """
    metrics: dict[str, float | dict[int, float]] = {}
    table = table[table["actual"].notna()]
    benchmark_losses = {name: _match_losses(table, benchmark) for name, benchmark in benchmarks.items()}
    for row_indices in table.groupby(["sampling", "horizon"]).indices.values():
        rows = table.iloc[row_indices]
        prefix = f"{rows['sampling'].iloc[0]}/h{rows['horizon'].iloc[0]}/"
        is_one_step, row_scores = rows["horizon"].iloc[0] == 1, compute_row_scores(rows)
        for name, value in summarize_scores(row_scores, directions=is_one_step).items():
            if is_one_step or name in HEADLINE_SCORES:
                metrics[prefix + name] = value
        if is_one_step:
            metrics[f"{prefix}coverage_by_range"] = {
                percent: is_covered(rows, percent / 100).mean() for percent in CALIBRATION_PERCENTS
            }
        for name, losses in benchmark_losses.items():
            pairs = pd.DataFrame({"own": row_scores["crps"], "other": losses[row_indices]})
            sums = pairs.set_axis(rows["target"].dt.year).dropna().groupby(level=0).sum()
            if len(sums):
                metrics[f"{prefix}crps_skill_{name}"] = 1 - sums["own"].sum() / sums["other"].sum()
            if len(sums) and is_one_step:
                metrics[f"{prefix}crps_skill_{name}_by_year"] = dict(1 - sums["own"] / sums["other"])
    return metrics


def _match_losses(table: pd.DataFrame, benchmark: pd.DataFrame) -> np.ndarray:
    """The benchmark's CRPS for each row of `table`. NaN if it has another `last`, as in real time."""
    losses = benchmark[[*FORECAST_KEY, "last"]].assign(crps=crps(benchmark))
    matches = table[FORECAST_KEY].merge(losses, how="left")
    return np.where(np.isclose(matches["last"], table["last"]), matches["crps"], np.nan)
