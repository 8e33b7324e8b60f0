"""mlforecast, statsforecast and arch.

The first two predict a mean. Their own intervals ignore volatility and never come within 0.3% of the best
CRPS, so the quantiles of past volatility-scaled returns are added to the mean, at negligible cost.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.task import PERCENTILES, Task


def run_xgboost(task: Task, lags: int, rolling: bool, **settings: Any) -> np.ndarray:
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean, RollingStd
    from xgboost import XGBRegressor

    windows = {1: [transform(size) for transform in (RollingMean, RollingStd) for size in (5, 10, 20)]}

    def predict_means(frame: pd.DataFrame, window_count: int) -> np.ndarray:
        model = XGBRegressor(learning_rate=0.03, max_bin=32, n_jobs=1, **settings)
        peer = MLForecast({"mean": model}, 1, range(1, lags + 1), windows if rolling else None)
        table = peer.cross_validation(frame, window_count, 1, refit=False, as_numpy=True, validate_data=False)
        return table["mean"].to_numpy()

    return _forecast_around_means(task, predict_means)


def run_arima(task: Task, order: list[int], method: str, input_size: int | None = None) -> np.ndarray:
    from statsforecast import StatsForecast
    from statsforecast.models import ARIMA

    def predict_means(frame: pd.DataFrame, window_count: int) -> np.ndarray:
        peer = StatsForecast([ARIMA(tuple(order), method=method, alias="mean")], 1)
        return peer.cross_validation(1, frame, window_count, input_size=input_size, refit=False)[
            "mean"
        ].to_numpy()

    return _forecast_around_means(task, predict_means)


def run_garch(task: Task, warm: bool) -> np.ndarray:
    """With `warm`, each fit starts from the previous fit's parameters."""
    from arch import arch_model

    quantiles, initial = [], None
    for first, stop in task.iter_refits():
        model = arch_model(task.returns[1:stop], dist="t")
        result = model.fit(disp="off", last_obs=first - 1, starting_values=initial)
        initial = result.params.to_numpy() if warm else None
        deviation = np.sqrt(result.forecast(start=first - 1).variance.to_numpy())
        shape = model.distribution.ppf(PERCENTILES, [result.params["nu"]])
        quantiles.append(result.params["mu"] + deviation * shape)
    return task.to_prices(np.concatenate(quantiles))


def _forecast_around_means(
    task: Task, predict_means: Callable[[pd.DataFrame, int], np.ndarray]
) -> np.ndarray:
    values, scales = task.build_target(scaled=True)
    frame = pd.DataFrame({"unique_id": 0, "ds": np.arange(len(values)), "y": values})
    quantiles = []
    for first, stop in task.iter_refits():
        shape = np.quantile(values[:first] - values[:first].mean(), PERCENTILES)
        # The year's first price is an origin, so its return is the test's first target and is dropped.
        quantiles.append(predict_means(frame[: stop + 1], stop + 1 - first)[1:, None] + shape)
    return task.to_prices(np.concatenate(quantiles) * scales[task.origins, None])
