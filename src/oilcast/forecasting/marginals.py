"""From step forecasts to the distribution of any price or average.

A target's mean and deviation follow from the steps. Its shape is that of past errors over the same span.
"""

from functools import cache
from statistics import NormalDist

import numpy as np

from oilcast.features.history import History
from oilcast.features.returns import from_log, to_log
from oilcast.forecasting.moments import StepMoments
from oilcast.models.curve_drift import compute_convergence, compute_curve_drift
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS

MIN_INDEPENDENT_OUTCOMES = 150  # for each span; no-change errors pad a point model's fewer forecasts
MAX_STANDARDIZED_ERROR = 12  # so that one outlier does not set the 0.1% quantile
PRIOR_OUTCOMES = 5
DRIFT_KNOT_STEPS = 10  # decades of past drift are interpolated between such steps
SQUEEZE_DAYS, LONG_RUN_FLOOR_FRACTION = 23, 0.001
MAX_LOG_DEVIATION = 0.8  # a larger deviation widens the range in proportion, not exponentially


@cache
def _get_prior_quantiles() -> np.ndarray:
    """A mildly fat-tailed shape with unit variance, for the levels that the sample cannot estimate."""
    shape = np.sinh(np.array([NormalDist().inv_cdf(level) for level in LEVELS]) / 2)
    return shape / np.sqrt(shape**2 @ QUANTILE_WEIGHTS)


class PastErrors:
    """The standardised errors of forecasts whose outcomes precede a fit's cut-off."""

    def __init__(
        self, moments: StepMoments, training: History, model_forecast_count: int, adds_curve: bool
    ) -> None:
        """The last `model_forecast_count` forecasts are the model's; earlier ones are no-change forecasts.

        With `adds_curve`, they stop at the model's own steps, and the curve's drift is added here.
        """
        self.moments, self.model_forecast_count = moments, model_forecast_count
        self.length = moments.cumulative_variance.shape[1]
        self.rolls = training.cumulative_rolls
        self.totals = np.cumsum(training.prices - self.rolls)
        knots = np.arange(1, self.length + 2 * DRIFT_KNOT_STEPS, DRIFT_KNOT_STEPS)
        self.drift = compute_curve_drift(training, moments.origins, knots) if adds_curve else None
        self.shapes: dict[tuple[int, int], np.ndarray] = {}

    def get_shape(self, first_step: int, last_step: int) -> np.ndarray:
        if (first_step, last_step) not in self.shapes:
            self.shapes[first_step, last_step] = self._estimate_shape(first_step, last_step)
        return self.shapes[first_step, last_step]

    def _estimate_shape(self, first_step: int, last_step: int) -> np.ndarray:
        moments = self.moments
        stop = len(moments.origins) - last_step
        if stop < 1:
            return _get_prior_quantiles()
        start = min(
            len(moments.origins) - self.model_forecast_count, stop - MIN_INDEPENDENT_OUTCOMES * last_step
        )
        origin_indices = slice(max(start, 0), stop)
        rows, floors = moments.origins[origin_indices], moments.floors[origin_indices]
        outcomes = (self.totals[rows + last_step] - self.totals[rows + first_step - 1]) / (
            last_step - first_step + 1
        )
        outcomes += self.rolls[rows]
        means = moments.compute_mean(origin_indices, first_step, last_step)
        if self.drift is not None:
            step = (first_step + last_step) / 2
            knot, fraction = divmod((step - 1) / DRIFT_KNOT_STEPS, 1)
            drift = self.drift[origin_indices, int(knot) : int(knot) + 2] @ [1 - fraction, fraction]
            means += (
                compute_convergence(np.array(step), moments.growth.shape[1])
                * moments.bases[origin_indices]
                * drift
            )
        errors = to_log(outcomes, floors) - to_log(means, floors)
        errors = np.sort(
            (errors / moments.compute_deviation(origin_indices, first_step, last_step)).clip(
                -MAX_STANDARDIZED_ERROR, MAX_STANDARDIZED_ERROR
            )
        )
        median = errors[len(errors) // 2]
        sample = np.interp(LEVELS * (len(errors) + 1) - 1, np.arange(len(errors)), errors) - median
        # The sample's weight at each level is the number of independent outcomes beyond it.
        independent_count = len(errors) / last_step
        tail_counts = independent_count * np.minimum(LEVELS, 1 - LEVELS)
        width = (independent_count * np.sqrt(sample**2 @ QUANTILE_WEIGHTS) + PRIOR_OUTCOMES) / (
            independent_count + PRIOR_OUTCOMES
        )
        return np.sort((tail_counts * sample + width * _get_prior_quantiles()) / (tail_counts + 1))


def compute_span_distribution(
    moments: StepMoments,
    origin_indices: np.ndarray,
    first_step: int,
    last_step: int,
    errors: PastErrors | None,
    nowcast_errors: np.ndarray,
) -> np.ndarray:
    """The mean, then the quantiles, of the average price over steps `first_step` to `last_step`."""
    mean, bases = (
        moments.compute_mean(origin_indices, first_step, last_step)[:, None],
        moments.bases[origin_indices, None],
    )
    deviation = moments.compute_deviation(origin_indices, first_step, last_step)[:, None]
    deviation = np.hypot(deviation, nowcast_errors[:, None] / bases)
    if errors is None:
        assert moments.shape is not None
        return np.hstack([mean, mean + bases * deviation * moments.shape[origin_indices]])
    floors = moments.floors[origin_indices, None]
    # Prices turn negative in a squeeze of days, so from the second month on the scale stays logarithmic.
    is_positive = (mean > floors / 4) & (not moments.is_additive)
    log_weight = is_positive * np.clip(last_step * moments.days_per_step / SQUEEZE_DAYS - 1, 0, 1)
    floors = floors * LONG_RUN_FLOOR_FRACTION**log_weight
    scale_factor = np.maximum(deviation / MAX_LOG_DEVIATION, 1)
    logs = to_log(mean, floors) + deviation / scale_factor * errors.get_shape(first_step, last_step)
    median_weights = moments.get_median_weights(origin_indices, last_step)
    quantiles = from_log(logs + (1 - median_weights) * _solve_mean_shift(logs, mean, floors), floors)
    quantile_mean = _compute_mean(quantiles)
    mean = np.where(median_weights > 0, quantile_mean, mean)
    return np.hstack([mean, mean + scale_factor ** (1 - log_weight) * (quantiles - quantile_mean)])


def _solve_mean_shift(logs: np.ndarray, mean: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The shift of `logs` that gives their prices this mean, so that past drift is not extrapolated."""
    shift = to_log(mean, floors) - to_log(_compute_mean(from_log(logs, floors)), floors)
    # That is exact only where all quantiles lie beyond the floor. Newton's method solves the other rows.
    rows = np.flatnonzero((logs[:, 0] + shift[:, 0] < 1) & (logs[:, -1] + shift[:, 0] > -1))
    if not len(rows):
        return shift
    for _ in range(3):
        quantiles = from_log(logs[rows] + shift[rows], floors[rows])
        slope = _compute_mean(np.maximum(np.abs(quantiles), floors[rows]))
        shift[rows] += (mean[rows] - _compute_mean(quantiles)) / slope
    return shift


def _compute_mean(quantiles: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", quantiles, QUANTILE_WEIGHTS)[:, None]
