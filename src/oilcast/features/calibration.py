"""A correction of forecast ranges from their recent errors."""

import numpy as np

HALF_LIFE, WINDOW = 20, 120  # steps; a finite window, so that no result depends on where a series starts
GAIN = 0.7
# A miss of the 80% range is scored by a smooth step, whose mean is NEUTRAL_SCORE for a calibrated forecast.
STEP_WIDTH, NEUTRAL_SCORE, SCORE_SLOPE = 0.5, 0.222, 0.36
_WEIGHTS = 0.5 ** (np.arange(WINDOW) / HALF_LIFE)


def compute_width_factors(relative_errors: np.ndarray) -> np.ndarray:
    """For each row, the factor on the width that the errors up to that row call for. NaN counts as neutral.

    An error of 1 is at the edge of its 80% range. One outlier counts as one miss, however large it is.
    """
    powers = np.abs(relative_errors) ** (2 / STEP_WIDTH)
    scores = np.nan_to_num(powers / (1 + powers) - NEUTRAL_SCORE) / SCORE_SLOPE
    return np.exp(GAIN * np.convolve(np.append(scores, 0), _WEIGHTS / _WEIGHTS.sum())[: len(scores)])
