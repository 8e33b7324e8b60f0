"""Forecast tables of a random walk whose true distribution is known."""

import numpy as np
import pandas as pd
from scipy import stats

from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS


def make_forecasts(model="truth", rows=500, horizon=1, scale=1.0, shift=0.0, seed=0, market="wti"):
    """Steps are standard normal, so `scale=1, shift=0` is the true distribution. One seed gives one path."""
    prices = 500 + np.random.default_rng(seed).standard_normal(rows + horizon).cumsum()
    dates = pd.bdate_range("2018-01-01", periods=rows + horizon)
    mean = prices[:rows] + shift
    grid = mean[:, None] + scale * np.sqrt(horizon) * stats.norm.ppf(LEVELS)
    keys = {"market": market, "sampling": "daily", "model": model, "horizon": horizon}
    date_columns = {"origin": dates[:rows], "target": dates[horizon:]}
    table = pd.DataFrame(
        keys | date_columns | {"last": prices[:rows], "mean": mean, "actual": prices[horizon:]}
    )
    return pd.concat([table, pd.DataFrame(grid, columns=QUANTILE_COLUMNS)], axis=1)[COLUMNS]


def make_model_tables(**options):
    """Five models of one path, whose distributions are too wide by different factors."""
    scales = {"no_change": 3, "garch": 1.6, "truth": 1, "near": 1.01, "wide": 5}
    return pd.concat(make_forecasts(model, scale=scale, **options) for model, scale in scales.items())
