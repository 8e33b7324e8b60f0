"""A predictor that runs its model once for its past errors and its forecasts."""

import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from oilcast.features.history import History
from oilcast.forecasting.predictor import Predictor
from oilcast.models.base import Steps
from oilcast.simulation.dependence import get_days_per_step
from oilcast.simulation.factors import FittedModel, MarketModel


@dataclass
class ReplayPredictor(Predictor):
    """Keeps its first result, of at least `min_length` steps, for later calls on a subset of its rows."""

    min_length: int = 1
    _replay: tuple[History, np.ndarray, int, Steps] | None = None

    def predict_steps(
        self, history: History, origins: np.ndarray, length: int, without: Set[str] = frozenset()
    ) -> Steps:
        if self._replay is None and not without:
            replay_length = max(length, self.min_length)
            self._replay = (
                history,
                origins,
                replay_length,
                super().predict_steps(history, origins, replay_length),
            )
        if self._replay and not without:
            replay_history, rows, replay_length, steps = self._replay
            indices = np.searchsorted(rows, origins).clip(max=len(rows) - 1)
            if history is replay_history and length <= replay_length and (rows[indices] == origins).all():
                return Steps(
                    steps.mean[indices, :length],
                    None if steps.volatility is None else steps.volatility[indices, :length],
                    None if steps.shape is None else steps.shape[indices],
                    None if steps.median_weight is None else steps.median_weight[indices],
                )
        return super().predict_steps(history, origins, length, without)


def add_replay(model: MarketModel, days: float) -> FittedModel:
    """`days` is the longest horizon, in trading days."""
    step_count = math.ceil(days / get_days_per_step(model.history.frequency))
    return FittedModel(
        ReplayPredictor(**vars(model.predictor), min_length=step_count), model.history, model.unit
    )
