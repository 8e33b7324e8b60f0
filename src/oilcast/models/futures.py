"""The futures benchmark: the curve as the median, with GARCH's spread."""

import numpy as np

from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.curve_drift import compute_curve_weights, get_step_dates, to_step_means
from oilcast.models.garch import Garch


class Futures(Garch):
    uses_curve = True

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        garch = super().predict(history, origins, steps)
        weights, forward = compute_curve_weights(history, origins), history.forward_prices
        means = np.zeros((len(origins), steps))
        if forward is not None and (has_curve := weights > 0).any():
            rows = origins[has_curve]
            curve_rows, ages = forward.find_rows(history.dates[rows])
            ratios = (
                np.ones(len(rows)) if history.curve_market == history.market else history.curve_ratios[rows]
            )
            dates = get_step_dates(history, rows, np.arange(1, steps + 1))
            prices = ratios[:, None] * forward.get_prompt_prices(curve_rows[:, None], dates)
            # An old curve gives only the slope: spot has moved since.
            curve_today = ratios * forward.get_prompt_prices(curve_rows, history.dates[rows])
            changes = prices - np.where(ages == 0, history.prices[rows], curve_today)[:, None]
            means[has_curve] = to_step_means(
                1 + (weights[has_curve] / history.bases[rows])[:, None] * changes
            )
        return Steps(means, garch.volatility, garch.shape, weights)
