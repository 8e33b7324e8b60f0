"""A market's forecast distribution at many steps and origins."""

from dataclasses import dataclass

import numpy as np

from oilcast.forecasting.moments import StepMoments
from oilcast.forecasting.targets import build_targets
from oilcast.models.levels import QUANTILE_WEIGHTS
from oilcast.simulation.factors import MarketModel


@dataclass(frozen=True)
class Marginals:
    """A market's distribution for each of several forecasts."""

    means: np.ndarray
    quantiles: np.ndarray  # at LEVELS, in the last axis
    variances: np.ndarray  # of the return after the origin
    nowcast_variances: np.ndarray  # of the price at the origin, as a return

    @property
    def move_fractions(self) -> np.ndarray:
        """The fraction of the deviation that arises after the origin."""
        return np.sqrt(self.variances / (self.variances + self.nowcast_variances))

    @property
    def mean_deviations(self) -> np.ndarray:
        """The mean absolute deviation of the price's move after the origin."""
        return np.abs(self.quantiles - self.means[:, None]) @ QUANTILE_WEIGHTS * self.move_fractions


def forecast_marginals(model: MarketModel, rows: np.ndarray, steps: np.ndarray) -> Marginals:
    """The forecast table's distribution of the price `steps` after each of `rows`."""
    history, predictor = model.history, model.predictor
    rows, steps = np.broadcast_arrays(rows, steps)
    origins, origin_indices = np.unique(rows, return_inverse=True)
    horizons, horizon_indices = np.unique(steps, return_inverse=True)
    targets = build_targets(history, history.frequency, horizons.tolist(), origins)
    targets = targets.iloc[origin_indices * len(horizons) + horizon_indices].reset_index(drop=True)
    prediction = predictor.predict_steps(history, origins, int(horizons[-1]))
    values = predictor.forecast(history, targets, prediction)
    moments = StepMoments(prediction, history, origins, int(horizons[-1]))
    variances = moments.cumulative_variance[origin_indices, steps - 1]
    nowcast_variances = (history.nowcast_errors[rows] / history.bases[rows]) ** 2
    return Marginals(values[:, 0], values[:, 1:], variances, nowcast_variances)
