"""The drift that a futures curve implies: its slope, and the convergence of spot to it."""

import numpy as np

from oilcast.features.history import History
from oilcast.features.smoothing import compute_ewma
from oilcast.markets.forward_curve import MAX_CURVE_AGE_DAYS, TRANSIENT_FRACTION
from oilcast.markets.periods import DAY
from oilcast.models.location_scale import INPUT_LIMIT, Design, fit_location_scale

LEADS = np.array([1, 5, 21, 63, 126])
# The model's own drift overlaps with the basis, so it has less weight beside a curve.
INPUT_NAMES = ["own_drift", "slope", "basis_today", "basis_recent", "basis_long"]
PRIOR_COEFFICIENTS = np.array(  # a row for each lead
    [
        [0.5, 1, -0.3, 0, 0],
        [0.3, 1, -0.5, -0.3, -0.15],
        [0.3, 1, -0.8, -0.6, -0.5],
        [0.3, 1, -1, -0.9, -0.8],
        [0.3, 1, -1, -1, -1],
    ]
)
PRIOR_SCALES = np.array([0.15, 0.15, 0.3, 0.15, 0.05])
BASIS_HALF_LIVES, TRAINING_HALF_LIFE = (2, 15), 750
FADE_HALF_LIFE = 21  # weekdays
REVERSION_STEPS = 250
MIN_WEIGHT = 0.01
MIN_TRAINING_ROWS = 250
MIN_GROWTH = 0.05
CHUNK_CELLS = 50_000  # origins times steps, so that temporary arrays stay in the CPU's cache


def compute_curve_weights(history: History, origins: np.ndarray) -> np.ndarray:
    """1 for a current curve, decaying to 0 after it stops."""
    if history.forward_curve.matrix is None or history.frequency != "daily":
        return np.zeros(len(origins))
    _, ages = history.forward_curve.matrix.find_rows(history.dates[origins])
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
    rows = matrix.find_rows(dates)[0][:, None]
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


def fit_curve_coefficients(history: History, rows: np.ndarray, other_means: np.ndarray) -> np.ndarray:
    """A row for each of LEADS. `other_means` are the step means that the model predicts without the curve."""
    coefficients = PRIOR_COEFFICIENTS.copy()
    has_curve = compute_curve_weights(history, rows) == 1
    if has_curve.sum() < MIN_TRAINING_ROWS:
        return coefficients
    rows, other_returns = rows[has_curve], np.cumsum(other_means[has_curve], axis=1)
    slopes, basis = compute_slopes(history, rows, LEADS), compute_basis_inputs(history, rows)
    for index, lead in enumerate(LEADS[:-1]):
        is_known = rows + lead < len(history)
        origins = rows[is_known]
        volatility = history.volatility[origins] * np.sqrt(lead)
        own_drift = other_returns[:, min(lead, other_returns.shape[1]) - 1]
        inputs = np.column_stack([own_drift, slopes[:, index], basis])[is_known] / volatility[:, None]
        returns = (history.prices[origins + lead] - history.prices[origins]) / history.bases[origins]
        residuals = returns / volatility - inputs @ coefficients[index]
        location = Design(INPUT_NAMES, inputs.clip(-INPUT_LIMIT, INPUT_LIMIT), PRIOR_SCALES)
        scale = Design(["level"], np.ones((len(origins), 1)), np.ones(1))
        weights = 0.5 ** ((origins[-1] - origins) / TRAINING_HALF_LIFE) / lead**0.6  # outcomes overlap
        coefficients[index] += fit_location_scale(residuals, location, scale, weights)[0]
    return coefficients


def add_curve_drift(
    means: np.ndarray, history: History, origins: np.ndarray, step_count: int, coefficients: np.ndarray
) -> np.ndarray:
    """`means` with the curve's drift, extended to `step_count` steps."""
    weights = compute_curve_weights(history, origins)
    if not (has_curve := weights > 0).any():
        return means
    steps, indices = np.arange(1, step_count + 1), np.flatnonzero(has_curve)
    by_step = np.array([np.interp(steps, LEADS, column) for column in coefficients.T])
    means = np.pad(means[:, :step_count], ((0, 0), (0, max(0, step_count - means.shape[1]))))
    basis = compute_basis_inputs(history, origins[indices])
    moves, reversion = (
        _compute_moves_since_curve(history, origins[indices]),
        -np.expm1(-steps / REVERSION_STEPS),
    )
    chunk_size = max(1, CHUNK_CELLS // step_count)
    for start in range(0, len(indices), chunk_size):
        chunk = indices[start : start + chunk_size]
        own_drift = np.cumprod(1 + means[chunk], axis=1) - 1
        drift = by_step[0] * own_drift + by_step[1] * compute_slopes(history, origins[chunk], steps)
        drift += basis[start : start + chunk_size] @ by_step[2:]
        drift -= TRANSIENT_FRACTION * moves[start : start + chunk_size, None] * reversion
        means[chunk] = to_step_means(1 + own_drift + weights[chunk, None] * (drift - own_drift))
    return means


def _compute_moves_since_curve(history: History, origins: np.ndarray) -> np.ndarray:
    """The return of spot since the newest settlement: zero, unless the curve is older than the origin."""
    matrix = history.forward_curve.matrix
    assert matrix is not None
    curve_dates = matrix.dates[matrix.find_rows(history.dates[origins])[0]]
    rows = (np.searchsorted(history.dates, curve_dates, side="right") - 1).clip(0)
    return (history.prices[origins] - history.prices[rows]) / history.bases[origins]


def to_step_means(growth: np.ndarray) -> np.ndarray:
    """The returns that compound to `growth`."""
    growth = np.maximum(growth, MIN_GROWTH)
    return np.column_stack([growth[:, 0], growth[:, 1:] / growth[:, :-1]]) - 1
