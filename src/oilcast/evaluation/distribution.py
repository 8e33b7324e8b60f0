"""A forecast's quantile function and CDF, interpolated from its quantiles."""

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS, TableLike, get_quantiles
from oilcast.models.levels import LEVELS


def get_quantile(table: TableLike, level: float) -> np.ndarray:
    """Each row's quantile at a level: the table's own, or interpolated linearly between the two nearest."""
    level = round(level, 10)
    if not LEVELS[0] <= level <= LEVELS[-1]:
        raise OilcastError(f"level={level:g} is out of range; expected {LEVELS[0]:g} to {LEVELS[-1]:g}.")
    index = float(np.interp(level, LEVELS, np.arange(len(LEVELS))))
    lower = np.asarray(table[QUANTILE_COLUMNS[int(index)]], float)
    if index.is_integer():
        return lower
    return lower + index % 1 * (np.asarray(table[QUANTILE_COLUMNS[int(index) + 1]], float) - lower)


def get_central_range(table: pd.DataFrame, width: float) -> tuple[np.ndarray, np.ndarray]:
    return get_quantile(table, (1 - width) / 2), get_quantile(table, (1 + width) / 2)


def compute_probability_below(table: pd.DataFrame, price: float | np.ndarray | pd.Series) -> np.ndarray:
    """The probability of an outcome below a price, which is one number or one for each row."""
    return evaluate_cdf(get_quantiles(table), np.broadcast_to(np.asarray(price, dtype=float), len(table)))


def evaluate_cdf(grid: np.ndarray, price: np.ndarray) -> np.ndarray:
    """Linear between quantiles and exponential beyond them. Tied quantiles give their middle level."""
    rows, last_index = np.arange(len(grid)), len(LEVELS) - 1
    count_below, count_at_most = (grid < price[:, None]).sum(axis=1), (grid <= price[:, None]).sum(axis=1)
    upper = count_below.clip(1, last_index)
    low, high = grid[rows, upper - 1], grid[rows, upper]
    with np.errstate(all="ignore"):
        fraction = (price - low) / (high - low)
        decay = LEVELS[1] / LEVELS[0]
        return np.select(
            [np.isnan(price), count_at_most > count_below, count_below == 0, count_below > last_index],
            [
                np.nan,
                (LEVELS[count_below.clip(0, last_index)] + LEVELS[count_at_most - 1]) / 2,
                LEVELS[0] * decay**fraction,
                1 - LEVELS[0] * decay ** (1 - fraction),
            ],
            LEVELS[upper - 1] + fraction * (LEVELS[upper] - LEVELS[upper - 1]),
        )
