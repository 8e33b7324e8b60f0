"""Rankings in which some model gives only a point or a few quantiles, so that CRPS is undefined."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oilcast.evaluation.leaderboard import (
    MIN_OUTCOMES,
    AlignedForecasts,
    compare_with_benchmark,
    compute_skill,
    sort_leaderboard,
)
from oilcast.evaluation.metrics import compute_pinball_loss, is_covered
from oilcast.evaluation.significance import count_overlap, select_nonoverlapping_rows
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.params import BENCHMARKS


def has_partial_forecasts(aligned: AlignedForecasts) -> bool:
    return any(table[QUANTILE_COLUMNS].isna().any(axis=None) for table in aligned.tables.values())


def rank_partial_models(aligned: AlignedForecasts, benchmarks: Sequence[str] = BENCHMARKS) -> pd.DataFrame:
    """Errors of the mean (or else the median), and the quantile loss at the models' common levels.

    The quantile loss is twice the mean pinball loss, which for all 99 percentiles is CRPS. It sets the rank
    if every model has it, and RMSE does otherwise.
    """
    tables = list(aligned.tables.values())
    has_level = np.array([table[QUANTILE_COLUMNS].notna().all() for table in tables])
    with_quantiles = has_level[has_level.any(axis=1) & ~has_level.all(axis=1)]
    levels = LEVELS[with_quantiles.all(axis=0)].tolist() if len(with_quantiles) else []
    errors = np.column_stack([table["mean"].fillna(table["q0.5"]) - table["actual"] for table in tables])
    losses = np.full(errors.shape, np.nan)
    if levels:
        pinball_losses = [[compute_pinball_loss(table, level) for table in tables] for level in levels]
        losses = 2 * np.mean(pinball_losses, axis=0).T
    columns: dict[str, Any] = aligned.describe_rows(slice(None)) | {
        "outcomes": len(errors),
        "separate": len(select_nonoverlapping_rows(aligned.shared)),
        "levels": " ".join(f"{level:g}" for level in levels),
        "quantile_loss": losses.mean(axis=0),
        "mse": np.mean(errors**2, axis=0),
        "rmse": np.sqrt(np.mean(errors**2, axis=0)),
        "mae": np.abs(errors).mean(axis=0),
        "bias": errors.mean(axis=0),
    }
    for level in reversed(levels):
        if level < 0.5 and round(1 - level, 10) in levels:
            columns[f"coverage_{100 - 200 * level:g}"] = [
                is_covered(table, 1 - 2 * level).mean() if is_given else np.nan
                for table, is_given in zip(tables, has_level.any(axis=1), strict=True)
            ]
    for name, index in aligned.get_model_indices(benchmarks).items():
        columns |= {
            f"{loss}_skill_{name}": compute_skill(columns[loss], index)
            for loss in ("quantile_loss", "rmse", "mae")
        }
    loss, row_losses = ("rmse", errors**2) if np.isnan(losses).any() else ("quantile_loss", losses)
    columns |= {"ranked_by": loss, "p_first": np.nan}
    if columns["separate"] >= MIN_OUTCOMES and np.isfinite(columns[loss]).any():
        # Two-sided, since the reference is selected by the same losses.
        leader_index, overlap = int(np.nanargmin(columns[loss])), count_overlap(aligned.shared)
        columns["p_first"] = compare_with_benchmark(row_losses, leader_index, overlap, "two-sided")[1]
    return sort_leaderboard(pd.DataFrame(columns), loss)
