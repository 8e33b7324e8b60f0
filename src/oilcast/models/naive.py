"""Naive benchmarks."""

import numpy as np

from oilcast.features.history import History
from oilcast.models.base import Model, Steps


class NoChange(Model):
    """With a constant volatility, the forecast's quantiles are those of the unscaled past changes."""

    uses_features = False
    follows_curve = False
    extrapolates = True

    def fit(self, history: History, steps: int) -> None:
        self.deviation = max(history.returns.std(), history.volatility.min())

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return Steps(np.zeros(len(origins)), np.broadcast_to(self.deviation, (len(origins), steps)))


class HistoricalMean(Model):
    uses_features = False
    follows_curve = False

    def fit(self, history: History, steps: int) -> None:
        self.mean = history.returns[1:].mean()

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return Steps(np.full((len(origins), steps), self.mean))
