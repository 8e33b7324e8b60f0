"""Detection of values that are data errors instead of market moves.

Each threshold scales with the series' third-largest step, so that power and gas prices keep their spikes.
"""

from enum import IntEnum

import numpy as np

PLACEHOLDERS = (0, -99, -99.99, -999, -999.99, -9999, -99999, 9999, 99999, 999999)
LEVEL_WINDOW, MIN_LEVEL_ROWS = 20, 5
MIN_SPIKE_RATIO, MIN_SHIFT_RATIO = 4, 3
MIN_PRICE_SPIKE_RATIO = 2.5  # a volatility or risk index moves further in a day than a price does
MAX_ADDITIVE_STEP_RATIO = 10
# A run of equal values is too long if its probability, at the recent rate of repeats, is below this.
MIN_RUN_PROBABILITY = 1e-8
REPEAT_WINDOW, PRIOR_REPEAT_RATE, MIN_RUN_LIMIT = 250, 0.02, 4


class Anomaly(IntEnum):
    NONE = 0
    MISTYPED_VALUE = 1
    UNIT_CHANGE = 2
    PLACEHOLDER = 3
    WRONG_SIGN = 4


def is_spread(values: np.ndarray) -> bool:
    """Whether the series is often within a few steps of zero, where ratios of values mean nothing."""
    usable = values[_is_usable(values)]
    if len(usable) <= MIN_LEVEL_ROWS:
        return False
    near_zero_count = np.sum(np.abs(usable) <= 3 * np.median(np.abs(np.diff(usable))))
    return bool(near_zero_count >= max(MIN_LEVEL_ROWS, 0.005 * len(usable)))


def detect_anomalies(
    values: np.ndarray, additive: bool = False, spike_ratio: float = MIN_SPIKE_RATIO
) -> np.ndarray:
    """Each value's `Anomaly`. `additive` compares differences instead of ratios, as for any spread."""
    codes = np.zeros(len(values), dtype=int)
    is_usable = _is_usable(values)
    usable = values[is_usable]
    if len(usable) < 2:
        return codes
    if additive or is_spread(values):
        codes[is_usable] = _detect_additive_anomalies(usable)
        return np.maximum(codes, detect_placeholders(values))
    codes[is_usable], largest_step = _detect_relative_anomalies(usable, spike_ratio)
    if largest_step >= np.log(MIN_SHIFT_RATIO):  # ratios alone would miss almost any error
        codes[is_usable] = np.maximum(codes[is_usable], _detect_additive_anomalies(usable))
        return np.maximum(codes, detect_placeholders(values))
    indices, levels = _find_placeholder_levels(values)
    tolerances = 0.9 * np.maximum(np.abs(levels), np.median(np.abs(usable)) / 2)
    codes[indices[np.abs(values[indices] - levels) >= tolerances]] = Anomaly.PLACEHOLDER
    return codes


def detect_placeholders(values: np.ndarray) -> np.ndarray:
    """Marks only non-zero placeholders that lie far outside the range of the other values."""
    codes = np.zeros(len(values), dtype=int)
    usable = values[np.isfinite(values) & ~np.isin(values, PLACEHOLDERS[1:])]
    if len(usable):
        low, high = usable.min(), usable.max()
        is_outside = (values < low - (high - low) / 2) | (values > high + (high - low) / 2)
        codes[is_outside & np.isfinite(values)] = Anomaly.PLACEHOLDER
    return codes


def measure_runs(values: np.ndarray, max_length: int) -> tuple[np.ndarray, np.ndarray]:
    """The length of the run of equal values that starts at each row (else 0), and its limit there."""
    is_repeat = np.r_[False, values[1:] == values[:-1]]
    starts = np.flatnonzero(~is_repeat)
    lengths = np.zeros(len(values), dtype=int)
    lengths[starts] = np.diff(starts, append=len(values))
    repeat_counts, row_indices = np.cumsum(is_repeat), np.arange(len(values))
    window_starts = np.maximum(row_indices - REPEAT_WINDOW, 0)
    # Rows before the series starts count as repeats, which keeps the limit loose until there is evidence.
    recent_counts = repeat_counts - repeat_counts[window_starts] + np.maximum(REPEAT_WINDOW - row_indices, 0)
    rates = np.minimum(PRIOR_REPEAT_RATE + recent_counts / REPEAT_WINDOW, 0.99)
    limits = np.clip(1 + np.log(MIN_RUN_PROBABILITY) / np.log(rates), MIN_RUN_LIMIT, max_length)
    return lengths, limits.astype(int)


def _is_usable(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & ~np.isin(values, PLACEHOLDERS)


def _get_third_largest(steps: np.ndarray) -> float:
    """The third largest magnitude, since one wrong value causes two steps."""
    return float(np.partition(np.abs(steps), -3)[-3]) if len(steps) > 3 else 0.0


def _find_reversals(is_spike: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The rows that undo the spike in the row before them."""
    return np.r_[False, is_spike[:-1] & (steps[1:] * steps[:-1] < 0)]


def _find_placeholder_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the placeholders, and the usable values interpolated there."""
    is_usable = _is_usable(values)
    indices = np.flatnonzero(~is_usable & np.isfinite(values))
    return indices, np.interp(indices, np.flatnonzero(is_usable), values[is_usable])


def _detect_additive_anomalies(values: np.ndarray) -> np.ndarray:
    steps = np.diff(values, prepend=values[0])
    limit = MAX_ADDITIVE_STEP_RATIO * _get_third_largest(steps)
    is_spike = (np.abs(steps) > limit) & (limit > 0)
    return np.where(is_spike & ~_find_reversals(is_spike, steps), Anomaly.MISTYPED_VALUE, Anomaly.NONE)


def _detect_relative_anomalies(values: np.ndarray, spike_ratio: float) -> tuple[np.ndarray, float]:
    """The codes, and the third-largest log step that is not a power of ten."""
    log_values = np.log(np.abs(values))
    magnitude_steps = np.diff(log_values, prepend=log_values[0])
    changes_sign = np.r_[False, values[1:] * values[:-1] < 0]
    steps = np.where(changes_sign, 0.0, magnitude_steps)
    decades = np.round(steps / np.log(10))
    is_power_of_ten = (decades != 0) & (np.abs(steps - decades * np.log(10)) < 0.2)
    largest_step = _get_third_largest(steps[~is_power_of_ten])

    is_spike = np.abs(steps) > max(2 * largest_step, np.log(spike_ratio))
    is_reversal = _find_reversals(is_spike, steps)
    codes = np.where(is_spike & ~is_reversal, Anomaly.MISTYPED_VALUE, Anomaly.NONE)
    for index in np.flatnonzero((np.abs(steps) > np.log(MIN_SHIFT_RATIO)) & ~is_reversal):
        before, after = log_values[max(index - LEVEL_WINDOW, 0) : index], log_values[index:][:LEVEL_WINDOW]
        if min(len(before), len(after)) >= MIN_LEVEL_ROWS:
            shift = (np.median(after) - np.median(before)) * np.sign(steps[index])
            if shift > max(np.log(MIN_SHIFT_RATIO), 1.2 * largest_step):
                codes[index] = Anomaly.UNIT_CHANGE
    # A real move through zero does not land on the previous magnitude.
    is_negated = changes_sign & (values * np.median(values) < 0) & (np.abs(magnitude_steps) < 0.2)
    # Nor does it land far beyond the series' usual magnitude.
    magnitudes = np.abs(values)
    is_distant = changes_sign & (magnitude_steps > np.log(MIN_SPIKE_RATIO))
    is_distant &= (values * np.median(values) < 0) & (magnitudes > MIN_SPIKE_RATIO * np.median(magnitudes))
    codes[is_distant & (largest_step < np.log(MIN_SHIFT_RATIO))] = Anomaly.MISTYPED_VALUE
    codes[is_negated & (largest_step < np.log(MIN_SHIFT_RATIO))] = Anomaly.WRONG_SIGN
    return codes, largest_step
