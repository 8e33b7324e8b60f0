"""A forecast's median and width, split into their causes by adding one cause at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.features.history import History
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.forecasting.targets import label_periods
from oilcast.models.base import Steps

LOW, MEDIAN, HIGH = (1 + QUANTILE_COLUMNS.index(name) for name in ("q0.1", "q0.5", "q0.9"))


def explain_forecast(predictor: Predictor, history: History, targets: pd.DataFrame) -> pd.DataFrame:
    """The first cause is the last published price at long-run volatility. The others are changes to that."""
    origins, length = np.array([len(history) - 1]), int(targets["last_step"].max())
    total = predictor.forecast(history, targets)  # first, so that the past errors are the model's own
    causes = predictor.list_causes(history)
    stages = {
        cause: predictor.predict_steps(history, origins, length, frozenset(causes[index:]))
        for index, cause in enumerate(["recent moves", *causes])
    }
    long_run = history.frame["long_volatility"].to_numpy()[[history.observed_count - 1], None]
    neutral = Steps(np.zeros((1, 1)), long_run, stages["recent moves"].shape)

    def forecast_stage(steps: Steps, stage_targets: pd.DataFrame = targets) -> np.ndarray:
        shape = None if steps.shape is None else steps.shape - steps.shape[:, [MEDIAN - 1]]
        centred = replace(steps, shape=shape, median_weight=np.ones((1, 1)))
        return predictor.forecast(history, stage_targets, centred)

    baseline = forecast_stage(neutral, targets.assign(nowcast_error=0.0)) - _compute_nowcast_shift(
        history, targets
    )
    has_quote = history.nowcast_count and not history.nowcast_errors[-1]
    values = {
        "last published price": baseline,
        "your price" if has_quote else "futures' move": forecast_stage(neutral),
        **{cause: forecast_stage(steps) for cause, steps in stages.items()},
        "skew": total,  # where the model sets the mean, the median lies below it
    }
    stacked = np.stack(list(values.values()), axis=1)
    levels = {"median": stacked[..., MEDIAN], "width_80": stacked[..., HIGH] - stacked[..., LOW]}
    labels = targets[["sampling", "origin", "target", "horizon"]]
    labels = labels.assign(period=label_periods(labels["target"].to_numpy(), targets["sampling"].iloc[0]))
    table = labels.loc[labels.index.repeat(len(values) + 1)].reset_index(drop=True)
    table.insert(0, "market", history.market)
    table["cause"] = [*values, "total"] * len(targets)
    for name, level in levels.items():
        table[name] = np.column_stack([np.diff(level, axis=1, prepend=0), level[:, -1]]).ravel()
    return table


def _compute_nowcast_shift(history: History, targets: pd.DataFrame) -> np.ndarray:
    """How far the nowcast rows move each target from the last published price."""
    moves = history.prices[history.observed_count - 1 :] - history.prices[history.observed_count - 1]
    known_counts = targets["known_count"].to_numpy()
    future_counts = (targets["last_step"] - targets["first_step"] + 1).to_numpy()
    known_moves = np.append(0, np.cumsum(moves[::-1]))[np.minimum(known_counts, len(moves))]
    return ((known_moves + future_counts * moves[-1]) / (known_counts + future_counts))[:, None]
