"""A model's step forecasts: validated, extended to the requested length, and aggregated over spans."""

import numpy as np

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.markets.periods import STEPS_PER_YEAR
from oilcast.models.base import Steps
from oilcast.models.levels import LEVELS

# Each trading day, log volatility keeps this fraction of its distance from the long-run level.
PERSISTENCE = 0.985
# After the first month, variance above this multiple of the market's typical one halves every ten days.
MAX_VARIANCE_RATIO, FREE_DAYS, EXCESS_HALF_LIFE = 1.25, 21, 10
TYPICAL_VARIANCE_HALF_LIFE = 1250


def validate_steps(steps: Steps, origin_count: int, max_steps: int) -> Steps:
    """The forecast as two-dimensional arrays of at most `max_steps` columns."""
    if not isinstance(steps, Steps):
        raise FitError(f"predict must return Steps, not {type(steps).__name__}.")

    def to_matrix(values: np.ndarray, name: str) -> np.ndarray:
        array = np.asarray(values, dtype=float)
        if array.ndim not in (1, 2) or len(array) != origin_count:
            raise FitError(
                f"Steps.{name} has shape {array.shape}; expected {origin_count} rows, one per origin."
            )
        array = array.reshape(origin_count, -1)[:, :max_steps]
        if not np.isfinite(array).all():
            raise FitError(f"Steps.{name} is not finite.")
        return array

    mean = to_matrix(steps.mean, "mean")
    if steps.volatility is None:
        return Steps(mean)
    volatility = to_matrix(steps.volatility, "volatility")
    if (volatility <= 0).any():
        raise FitError(f"Steps.volatility must be positive; its minimum is {volatility.min():g}.")
    weights = None if steps.median_weight is None else to_matrix(steps.median_weight, "median_weight")
    if steps.shape is None:
        return Steps(mean, volatility, None, weights)
    shape = np.broadcast_to(steps.shape, (origin_count, len(LEVELS)))
    if not (np.diff(np.atleast_2d(steps.shape), axis=1) >= 0).all():
        raise FitError("Steps.shape must be finite and non-decreasing.")
    return Steps(mean, volatility, shape, weights)


class StepMoments:
    """The expected price and the variance at each of the next `length` steps, for the rows `origins`."""

    def __init__(
        self, steps: Steps, history: History, origins: np.ndarray, length: int, limit_variance: bool = True
    ) -> None:
        self.origins, self.shape, self.median_weight = origins, steps.shape, steps.median_weight
        self.days_per_step = STEPS_PER_YEAR["daily"] / STEPS_PER_YEAR[history.frequency]
        self.is_additive = history.additive_since is not None
        self.last, self.bases = history.prices[origins], history.bases[origins]
        self.floors = history.floors[origins]
        # In place, because past errors have a row for each day of decades.
        self.growth = 1 + steps.mean[:, :length]
        np.cumprod(self.growth, axis=1, out=self.growth)
        volatility = history.volatility[origins, None] if steps.volatility is None else steps.volatility
        variance = np.empty((len(origins), length))
        step_count = min(volatility.shape[1], length)
        np.square(volatility[:, :step_count], out=variance[:, :step_count])
        if step_count < length:
            long_run = 2 * np.log(history.frame["long_volatility"].to_numpy()[origins, None])
            decay = PERSISTENCE ** (self.days_per_step * np.arange(1, length - step_count + 1))
            excess = 2 * np.log(volatility[:, -1:]) - long_run
            extension = np.multiply(excess, decay, out=variance[:, step_count:])
            extension += long_run
            np.exp(extension, out=extension)
        if limit_variance:
            self._limit_variance(variance, history)
        self.cumulative_variance = np.cumsum(variance, axis=1, out=variance)

    @property
    def variance(self) -> np.ndarray:
        return np.diff(self.cumulative_variance, axis=1, prepend=0)

    def compute_mean(self, origin_indices: np.ndarray | slice, first_step: int, last_step: int) -> np.ndarray:
        """The expected average price over the span. It is constant after the model's last step."""
        predicted = self.growth[origin_indices, first_step - 1 : last_step]
        step_count = last_step - first_step + 1
        padding = self.growth[origin_indices, -1] * (step_count - predicted.shape[1])
        growth = (predicted.sum(axis=1) + padding) / step_count
        return self.last[origin_indices] + self.bases[origin_indices] * (growth - 1)

    def compute_deviation(
        self, origin_indices: np.ndarray | slice, first_step: int, last_step: int
    ) -> np.ndarray:
        """The deviation of that average's return. A step's weight is the fraction of the span after it."""
        squared_weights = np.linspace(1, 0, last_step - first_step + 2) ** 2
        totals = self.cumulative_variance[origin_indices, first_step - 1 : last_step]
        return np.sqrt(np.einsum("ij,j->i", totals, -np.diff(squared_weights)))  # summation by parts

    def get_median_weights(self, origin_indices: np.ndarray, step: int) -> np.ndarray:
        """A column. The model's last weight holds for later steps."""
        if (weights := self.median_weight) is None:
            return np.zeros((len(origin_indices), 1))
        return weights[origin_indices, min(step, weights.shape[1]) - 1, None]

    def _limit_variance(self, variance: np.ndarray, history: History) -> None:
        """A crisis lasts weeks, but a near-integrated volatility model would extend it over years."""
        free_steps = max(1, round(FREE_DAYS / self.days_per_step))
        if (limited_count := variance.shape[1] - free_steps) < 1:
            return
        squares = history.frame["clipped"] ** 2
        recent = squares.ewm(halflife=TYPICAL_VARIANCE_HALF_LIFE / self.days_per_step).mean()
        typical = np.maximum(squares.expanding().mean(), recent).to_numpy()[self.origins, None]
        ceiling = MAX_VARIANCE_RATIO * np.maximum(typical, 1e-8)
        excess = np.maximum(variance[:, free_steps - 1 : free_steps] - ceiling, 0)
        decay = 0.5 ** (self.days_per_step * np.arange(1, limited_count + 1) / EXCESS_HALF_LIFE)
        np.minimum(variance[:, free_steps:], ceiling + excess * decay, out=variance[:, free_steps:])
