"""The futures benchmark: the curve as the median, with GARCH's spread."""

import numpy as np

from oilcast.features.curve_inputs import compute_curve_weights, get_step_dates
from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.curve_drift import to_step_means
from oilcast.models.garch import Garch


class Futures(Garch):
    uses_curve = True

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        garch = super().predict(history, origins, steps)
        weights, means = compute_curve_weights(history, origins), np.zeros((len(origins), steps))
        if (has_curve := weights > 0).any():
            rows = origins[has_curve, None]
            dates = get_step_dates(history, origins[has_curve], np.arange(1, steps + 1))
            changes = history.forward_curve.price_futures(history.dates[rows], dates) - history.prices[rows]
            means[has_curve] = to_step_means(1 + weights[has_curve, None] * changes / history.bases[rows])
        return Steps(means, garch.volatility, garch.shape, weights)
