"""Scores of forecasts. Per-row functions give NaN where the outcome is not yet known."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oilcast.evaluation.direction import compute_direction_scores
from oilcast.evaluation.distribution import (
    compute_probability_below,
    evaluate_cdf,
    get_central_range,
    get_quantile,
)
from oilcast.features.returns import FLOOR_FRACTION, compute_base
from oilcast.forecasting.table import get_quantiles
from oilcast.models.levels import LEVELS, PERCENTILES, QUANTILE_WEIGHTS

WIDTHS = (0.5, 0.8, 0.95)
TAILS = {"pinball_01": 0.01, "pinball_05": 0.05, "pinball_95": 0.95, "pinball_99": 0.99}
# Scores that are better when lower and zero when perfect, so that a ratio of two is a skill.
LOSSES = ("crps", "mse", "rmse", "mae", "mape", "magnitude_rmse", "magnitude_mae", *TAILS)
_CRPS_WEIGHTS = 2 * np.isin(LEVELS, PERCENTILES) / len(PERCENTILES)


def crps(table: pd.DataFrame) -> np.ndarray:
    """Twice the mean pinball loss over the 99 percentiles, in the price's unit."""
    return compute_grid_crps(get_quantiles(table), _get_column(table, "actual"))


def compute_pinball_loss(table: pd.DataFrame, level: float) -> np.ndarray:
    error = _get_column(table, "actual") - get_quantile(table, level)
    return error * (level - (error < 0))


def compute_pit(table: pd.DataFrame) -> np.ndarray:
    """The probability integral transform: the forecast's CDF at the outcome, uniform if calibrated."""
    return compute_probability_below(table, table["actual"])


def is_covered(table: pd.DataFrame, width: float) -> np.ndarray:
    """1 where the central range of this probability contains the outcome, and 0 where it does not."""
    (low, high), actual = get_central_range(table, width), _get_column(table, "actual")
    return np.where(np.isnan(actual), np.nan, (low <= actual) & (actual <= high))


def compute_row_scores(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """All that `summarize_scores` needs of each row, for one model, task and horizon with known outcomes."""
    grid = get_quantiles(table)
    actual, last, mean = (_get_column(table, name) for name in ("actual", "last", "mean"))
    floor = FLOOR_FRACTION * np.abs(last).mean(keepdims=True)
    floor[floor == 0] = 1
    percent = compute_base(last, floor) / 100
    absolute_changes = np.abs(grid - last[:, None])
    percent_change, variance = (
        (actual - last) / percent,
        (absolute_changes**2 @ QUANTILE_WEIGHTS) / percent**2,
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        qlike = np.log(variance) + percent_change**2 / variance
    rows = {
        "actual": actual,
        "change": actual - last,
        # A mean that differs from the last price by rounding alone predicts no direction.
        "predicted_change": np.where(np.abs(mean - last) > 1e-7 * percent, mean - last, 0.0),
        "error": actual - mean,
        "percent_error": 100 * (actual - mean) / compute_base(actual, floor),
        "magnitude": np.abs(percent_change),
        "expected_magnitude": absolute_changes @ QUANTILE_WEIGHTS / percent,
        "probability_up": 1 - evaluate_cdf(grid, last),
        "pit": evaluate_cdf(grid, actual),
        "crps": compute_grid_crps(grid, actual),
        "qlike": qlike,
    }
    rows |= {name: compute_pinball_loss(table, level) for name, level in TAILS.items()}
    for width in WIDTHS:
        low, high = get_central_range(table, width)
        rows |= {
            f"coverage_{width * 100:.0f}": is_covered(table, width),
            f"width_{width * 100:.0f}": high - low,
        }
    return rows


def summarize_scores(rows: Mapping[str, np.ndarray], directions: bool = True) -> dict[str, float]:
    """Means of the row scores. `directions=False` omits the direction scores, which need scikit-learn."""
    row_count = len(rows["crps"])
    mse, magnitude_error = np.mean(rows["error"] ** 2), rows["magnitude"] - rows["expected_magnitude"]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = {
            "outcomes": row_count,
            "crps": rows["crps"].mean(),
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": np.abs(rows["error"]).mean(),
            "mape": np.abs(rows["percent_error"]).mean(),
            "r2": 1 - mse / rows["actual"].var(),
            "r2_oos": 1 - mse / np.mean(rows["change"] ** 2),
            "magnitude_rmse": np.sqrt(np.mean(magnitude_error**2)),
            "magnitude_mae": np.abs(magnitude_error).mean(),
            # The Kolmogorov distance of the PIT from the uniform distribution.
            "pit_distance": np.abs(np.sort(rows["pit"]) - (np.arange(row_count) + 0.5) / row_count).max()
            + 0.5 / row_count,
        }
        scores |= {
            name: rows[name].mean()
            for name in rows
            if name.startswith(("qlike", "pinball", "coverage", "width"))
        }
    if directions:
        scores |= compute_direction_scores(rows["change"], rows["predicted_change"], rows["probability_up"])
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in scores.items()}


def score(table: pd.DataFrame) -> dict[str, float]:
    """Every score of one model, task and horizon, over the rows whose outcome is known."""
    known = table[table["actual"].notna()]
    return summarize_scores(compute_row_scores(known)) if len(known) else {"outcomes": 0.0}


def compute_grid_crps(grid: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """`grid` has a row for each outcome and a column for each of LEVELS."""
    errors = actual[:, None] - grid
    return errors @ (_CRPS_WEIGHTS * LEVELS) - np.minimum(errors, 0) @ _CRPS_WEIGHTS


def _get_column(table: pd.DataFrame, name: str) -> np.ndarray:
    return table[name].to_numpy(dtype=float)
