"""The scores that are logged with a backtest, named `SAMPLING/hHORIZON/SCORE`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oilcast.evaluation.metrics import crps, is_covered, score

HEADLINE_SCORES = ("crps", "rmse", "mae", "coverage_80", "coverage_95")
CALIBRATION_PERCENTS = range(10, 100, 10)


def compute_run_metrics(table: pd.DataFrame, benchmarks: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """Every score one step ahead, the headline scores further out, and the skill against each benchmark.

    One step ahead there are also two series: skill by year of the target, and coverage by range in percent.
    """
    metrics: dict[str, Any] = {}
    benchmark_losses = {name: _compute_losses(benchmark) for name, benchmark in benchmarks.items()}
    for (sampling, horizon), rows in table[table["actual"].notna()].groupby(["sampling", "horizon"]):
        scores: dict[str, Any] = {
            name: value for name, value in score(rows).items() if horizon == 1 or name in HEADLINE_SCORES
        }
        if horizon == 1:
            scores["coverage_by_range"] = {
                percent: is_covered(rows, percent / 100).mean() for percent in CALIBRATION_PERCENTS
            }
        losses = _compute_losses(rows)
        for name, other_losses in benchmark_losses.items():
            pairs = losses.join(other_losses.add_suffix("_benchmark"), how="inner")
            # Rows from another last price, as in a real-time backtest, are not comparable.
            pairs = pairs[np.isclose(pairs["last"], pairs["last_benchmark"])]
            if pairs.empty:
                continue
            scores[f"crps_skill_{name}"] = _compute_skill(pairs)
            if horizon == 1:
                by_year = pairs.groupby(pd.DatetimeIndex(pairs.index.get_level_values("target")).year)
                scores[f"crps_skill_{name}_by_year"] = {year: _compute_skill(part) for year, part in by_year}
        metrics |= {f"{sampling}/h{horizon}/{name}": value for name, value in scores.items()}
    return metrics


def _compute_losses(table: pd.DataFrame) -> pd.DataFrame:
    index = pd.MultiIndex.from_frame(table[["sampling", "horizon", "origin", "target"]])
    return pd.DataFrame({"crps": crps(table), "last": table["last"].to_numpy()}, index).dropna()


def _compute_skill(pairs: pd.DataFrame) -> float:
    return float(1 - pairs["crps"].sum() / pairs["crps_benchmark"].sum())
