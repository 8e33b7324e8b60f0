"""The return, defined once: the change over the previous absolute price, or over a floor if larger."""

import numpy as np
import pandas as pd

from oilcast.markets.periods import MIN_TRAINING_ROWS, STEPS_PER_YEAR
from oilcast.params.base import Sampling

FLOOR_FRACTION = 0.25
ADDITIVE_FLOOR_MULTIPLE, ADDITIVE_SCALE_ROWS = 100, 60
SPREAD_NONPOSITIVE_FRACTION, SPREAD_DAILY_CHANGE = 0.01, 0.04
# Model inputs are returns clipped to this size. Outcomes are never clipped.
MAX_RETURN: dict[Sampling, float] = {"daily": 0.25, "weekly": 0.5, "monthly": 1.0}


def compute_floor(prices: np.ndarray) -> np.ndarray:
    """A quarter of the mean absolute price so far: it follows the unit, and needs no later price."""
    is_known = ~np.isnan(prices)
    totals = np.where(is_known, np.abs(prices), 0.0).cumsum()
    return np.where(totals > 0, FLOOR_FRACTION * totals / np.maximum(is_known.cumsum(), 1), 1.0)


def compute_additive_floor(prices: np.ndarray) -> np.ndarray:
    """A constant floor far above the prices, over which returns are proportional to absolute changes."""
    first = prices[:ADDITIVE_SCALE_ROWS]
    scale = max(np.abs(first).mean(), 5 * np.abs(np.diff(first)).sum() / max(len(first) - 1, 1))
    return np.full(len(prices), ADDITIVE_FLOOR_MULTIPLE * (scale or 1.0))


def find_additive_year(prices: pd.Series, frequency: Sampling) -> int | None:
    """The first year before which the series has behaved as a spread, or None.

    A spread is often zero or negative, or its typical change is a large fraction of its level.
    """
    values = prices.to_numpy()
    threshold = SPREAD_DAILY_CHANGE * np.sqrt(STEPS_PER_YEAR["daily"] / STEPS_PER_YEAR[frequency])
    is_large = np.abs(np.diff(values, prepend=values[0])) > threshold * np.abs(values)
    row_counts = np.arange(1, len(values) + 1)
    is_spread = np.cumsum(values <= 0) > np.maximum(SPREAD_NONPOSITIVE_FRACTION * row_counts, 2)
    is_spread |= np.cumsum(is_large) > row_counts / 2
    is_spread &= row_counts >= MIN_TRAINING_ROWS[frequency]
    if not is_spread.any():
        return None
    years = pd.DatetimeIndex(prices.index).year.to_numpy()
    rows = np.flatnonzero(is_spread & np.append(years[1:] != years[:-1], False))
    return int(years[rows[0]]) + 1 if len(rows) else None


def compute_base(price: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The denominator of a return: `next price = price + base * return`."""
    return np.maximum(np.abs(price), floor)


def compute_returns(
    prices: np.ndarray, floor: np.ndarray | None = None, rolls: np.ndarray | None = None
) -> np.ndarray:
    """NaN in the first row. `rolls` is the part of each change that comes from a change of contract."""
    bases = compute_base(prices, compute_floor(prices) if floor is None else floor)
    returns = np.full(len(prices), np.nan)
    returns[1:] = (np.diff(prices) - (0.0 if rolls is None else rolls[1:])) / bases[:-1]
    return returns


def clip_returns(returns: np.ndarray, frequency: Sampling) -> np.ndarray:
    # Rounded, so that a change of unit leaves a model's inputs the same to the last bit.
    return returns.clip(-MAX_RETURN[frequency], MAX_RETURN[frequency]).round(10)


def to_log(price: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The scale on which small returns add up: logarithmic beyond the floor, and linear through zero."""
    ratio = price / floor
    return np.clip(ratio, -1, 1) + np.copysign(np.log(np.maximum(np.abs(ratio), 1)), ratio)


def from_log(value: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return floor * np.clip(value, -1, 1) * np.exp(np.maximum(np.abs(value) - 1, 0))
