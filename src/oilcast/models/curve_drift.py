"""The drift that a futures curve implies: its slope, and the convergence of spot to it."""

from dataclasses import replace

import numpy as np

from oilcast.features.curve_inputs import (
    BASIS_NAMES,
    compute_basis_inputs,
    compute_curve_weights,
    compute_slopes,
)
from oilcast.features.history import History
from oilcast.markets.forward_curve import TRANSIENT_FRACTION
from oilcast.models.base import Steps
from oilcast.models.location_scale import Design, clip_inputs, fit_location

LEADS = np.array([1, 5, 21, 63, 126])
# The model's own drift overlaps with the basis, so it has less weight beside a curve.
INPUT_NAMES = ["own_drift", "slope", *BASIS_NAMES]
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
TRAINING_HALF_LIFE = 750
MAX_CONVERGENCE_STEPS = 21
REVERSION_STEPS = 250
MIN_TRAINING_ROWS = 250
MIN_GROWTH = 0.05
CHUNK_CELLS = 50_000  # origins times steps, so that temporary arrays stay in the CPU's cache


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
        location = Design(INPUT_NAMES, clip_inputs(inputs), PRIOR_SCALES)
        weights = 0.5 ** ((origins[-1] - origins) / TRAINING_HALF_LIFE) / lead**0.6  # outcomes overlap
        coefficients[index] += fit_location(residuals, location, weights)
    return coefficients


def compute_curve_drift(
    history: History, origins: np.ndarray, steps: np.ndarray, coefficients: np.ndarray = PRIOR_COEFFICIENTS
) -> np.ndarray:
    """The cumulative return to each of `steps` that the curve predicts; zero for an origin without one."""
    weights, drift = compute_curve_weights(history, origins), np.zeros((len(origins), len(steps)))
    if not len(indices := np.flatnonzero(weights)):
        return drift
    by_step = np.array([np.interp(steps, LEADS, column) for column in coefficients.T])
    basis, moves = (
        compute(history, origins[indices]) for compute in (compute_basis_inputs, _compute_moves_since_curve)
    )
    reversion = TRANSIENT_FRACTION * np.expm1(-steps / REVERSION_STEPS)
    for rows in _split_chunks(np.arange(len(indices)), len(steps)):
        chunk = indices[rows]
        values = basis[rows] @ by_step[2:] + moves[rows, None] * reversion
        values += by_step[1] * compute_slopes(history, origins[chunk], steps)
        drift[chunk] = weights[chunk, None] * values
    return drift


def add_curve_drift(
    means: np.ndarray, history: History, origins: np.ndarray, step_count: int, coefficients: np.ndarray
) -> np.ndarray:
    """`means` with the curve's drift, extended to `step_count` steps."""
    weights, steps = compute_curve_weights(history, origins), np.arange(1, step_count + 1)
    if not (has_curve := weights > 0).any():
        return means
    own_count, own_changes = min(means.shape[1], step_count), np.interp(steps, LEADS, coefficients[:, 0]) - 1
    # The drift becomes the result in place, because past errors have a row for each day of decades.
    result = compute_curve_drift(history, origins, steps, coefficients)
    result[~has_curve, :own_count] = means[~has_curve, :own_count]
    for chunk in _split_chunks(np.flatnonzero(has_curve), step_count):
        own_returns = np.cumprod(1 + means[chunk, :own_count], axis=1) - 1
        own_drift = own_returns.take(steps - 1, axis=1, mode="clip")
        own_drift *= 1 + weights[chunk, None] * own_changes
        result[chunk] = to_step_means(1 + own_drift + result[chunk])
    return result


def _split_chunks(indices: np.ndarray, step_count: int) -> list[np.ndarray]:
    size = max(1, CHUNK_CELLS // step_count)
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def extend_along_curve(steps: Steps, history: History, origins: np.ndarray, step_count: int) -> Steps:
    """A model's own steps, and after them the curve's drift, with the curve as the median."""
    own_count, weights = steps.mean.shape[1], compute_curve_weights(history, origins)
    if own_count >= step_count or not weights.any():
        return steps
    step_numbers = np.arange(1, step_count + 1)
    progress = compute_convergence(step_numbers, own_count)
    drift = compute_curve_drift(history, origins, step_numbers[own_count - 1 :])
    growth = (
        np.prod(1 + steps.mean, axis=1, keepdims=True)
        + drift
        - (1 - progress[own_count - 1 :]) * drift[:, :1]
    )
    own_weights = np.zeros((len(origins), 1)) if steps.median_weight is None else steps.median_weight[:, -1:]
    shares = weights[:, None] * progress[: own_count + MAX_CONVERGENCE_STEPS]
    mean = np.hstack([steps.mean, to_step_means(growth)[:, 1:]])
    return replace(steps, mean=mean, median_weight=own_weights + (1 - own_weights) * shares)


def compute_convergence(steps: np.ndarray, own_count: int) -> np.ndarray:
    """From 0 to 1: the drift that a model's own steps omit is made up over as many again, within a month."""
    return ((steps - own_count) / min(own_count, MAX_CONVERGENCE_STEPS)).clip(0, 1)


def _compute_moves_since_curve(history: History, origins: np.ndarray) -> np.ndarray:
    """The return of spot since the newest settlement: zero, unless the curve is older than the origin."""
    matrix = history.forward_curve.matrix
    assert matrix is not None
    curve_dates = matrix.dates[matrix.find_asof_rows(history.dates[origins])[0]]
    rows = (np.searchsorted(history.dates, curve_dates, side="right") - 1).clip(0)
    return (history.prices[origins] - history.prices[rows]) / history.bases[origins]


def to_step_means(growth: np.ndarray) -> np.ndarray:
    """The returns that compound to `growth`."""
    growth = np.maximum(growth, MIN_GROWTH)
    return np.column_stack([growth[:, 0], growth[:, 1:] / growth[:, :-1]]) - 1
