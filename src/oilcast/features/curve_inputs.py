"""What a futures curve says about a market's returns: its slope, and the basis of spot to it."""

import numpy as np

from oilcast.features.history import History
from oilcast.features.smoothing import compute_ewma
from oilcast.markets.forward_curve import MAX_CURVE_AGE_DAYS
from oilcast.markets.periods import DAY

BASIS_HALF_LIVES = (2, 15)
BASIS_NAMES = ("basis_today", "basis_recent", "basis_long")
FADE_HALF_LIFE = 21  # weekdays
MIN_WEIGHT = 0.01
FEATURE_STEPS = np.array([5, 21, 126])


def compute_curve_weights(history: History, origins: np.ndarray) -> np.ndarray:
    """1 for a current curve, decaying to 0 after it stops."""
    if history.frequency != "daily":
        return np.zeros(len(origins))
    ages = history.forward_curve.get_ages(history.dates[origins])
    weights = 0.5 ** (np.maximum(ages - MAX_CURVE_AGE_DAYS, 0) / FADE_HALF_LIFE)
    return np.where(weights < MIN_WEIGHT, 0.0, weights)


def get_step_dates(history: History, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The expected date of each step after each origin."""
    dates = history.dates[origins]
    days = np.arange(dates.min(), history.calendar.add_steps(dates.max(), int(steps.max())) + DAY)
    trading_days = days[history.calendar.count_steps(days - DAY, days) == 1]
    return trading_days[np.searchsorted(trading_days, dates, side="right")[:, None] + steps - 1]


def compute_slopes(history: History, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The cumulative return to each step that the curve implies, for origins that have a curve."""
    matrix = history.forward_curve.matrix
    assert matrix is not None
    dates = history.dates[origins]
    rows = matrix.find_asof_rows(dates)[0][:, None]
    later = matrix.get_implied_prices(rows, get_step_dates(history, origins, steps))
    changes = later - matrix.get_implied_prices(rows, dates[:, None])
    return changes * (history.curve_ratios[origins] / history.bases[origins])[:, None]


def compute_basis_inputs(history: History, origins: np.ndarray) -> np.ndarray:
    """Spot less the curve as a return, in three parts that add up to it, from the fastest to the slowest."""
    basis = history.prices - history.curve_ratios * history.forward_curve.implied_prices
    first_row = origins.min()
    means = [
        basis[first_row:],
        *(compute_ewma(basis, half_life, first_row) for half_life in BASIS_HALF_LIVES),
    ]
    parts = -np.diff(np.column_stack(means)[origins - first_row], axis=1, append=0)
    return np.nan_to_num(parts) / history.bases[origins, None]


def build_curve_features(history: History) -> dict[str, np.ndarray]:
    """Slopes and the parts of the basis, in units of volatility. NaN on a date without a current curve."""
    names = [*(f"curve_slope_{step}" for step in FEATURE_STEPS), *(f"curve_{name}" for name in BASIS_NAMES)]
    values = np.full((len(history), len(names)), np.nan)
    if len(rows := np.flatnonzero(compute_curve_weights(history, np.arange(len(history))) == 1)):
        inputs = np.hstack(
            [compute_slopes(history, rows, FEATURE_STEPS), compute_basis_inputs(history, rows)]
        )
        values[rows] = (inputs / history.volatility[rows, None]).round(10)
    return dict(zip(names, values.T, strict=True))
