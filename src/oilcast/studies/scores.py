"""The papers' error measures, aggregated over seeds and tested against a benchmark."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oilcast.evaluation.significance import run_diebold_mariano_test

Scores = dict[str, float]


def compute_point_scores(actual: np.ndarray, forecast: np.ndarray) -> Scores:
    """The papers' definitions. Unlike a backtest's MAPE, this MAPE has no lower bound on the denominator."""
    from sklearn import metrics

    return {
        "mse": metrics.mean_squared_error(actual, forecast),
        "rmse": metrics.root_mean_squared_error(actual, forecast),
        "mae": metrics.mean_absolute_error(actual, forecast),
        "mape": 100 * metrics.mean_absolute_percentage_error(actual, forecast),
        "r2": metrics.r2_score(actual, forecast),
    }


def aggregate_seeds(scores_by_seed: Sequence[Mapping[str, float]]) -> Scores:
    """The mean of each score. With several seeds, also its minimum NAME_low and maximum NAME_high."""
    table = pd.DataFrame(scores_by_seed)
    extremes = [table.min().add_suffix("_low"), table.max().add_suffix("_high")] if len(table) > 1 else []
    return {str(name): value for name, value in pd.concat([table.mean(), *extremes]).items()}


def compare_forecasts(
    actual: np.ndarray, forecasts: Sequence[np.ndarray], benchmark: Sequence[np.ndarray], name: str = "dm"
) -> Scores:
    """The Diebold-Mariano test of squared errors averaged over seeds; negative if `forecasts` are better."""
    losses = (np.mean((np.array(by_seed) - actual) ** 2, axis=0) for by_seed in (forecasts, benchmark))
    statistic, pvalue = run_diebold_mariano_test(*losses)
    return {name: statistic, f"{name}_p": pvalue}
