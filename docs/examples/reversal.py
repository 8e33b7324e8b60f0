"""A model of one's own: part of each move is given back on the next day."""

from typing import Any, ClassVar

import numpy as np

from oilcast.api import History, Model, Settings, Steps


class Reversal(Model):
    class Settings(Settings):
        years: int = 5  # of history to learn from
        shrink: float = 0.5

    # What `oilcast tune` searches.
    space: ClassVar[dict[str, Any]] = {"years": {"low": 1, "high": 10}, "shrink": {"low": 0.0, "high": 1.0}}
    uses_features = False

    def fit(self, history: History, steps: int) -> None:
        # The history ends at the refit date. Public attributes are saved with the model.
        returns = history.returns[-252 * self.settings.years :]
        today, tomorrow = returns[:-1], returns[1:]
        self.slope = (1 - self.settings.shrink) * (today @ tomorrow) / (today @ today)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        # Each forecast may use its own row and earlier ones. With no volatility given,
        # the distribution comes from the model's earlier errors.
        return Steps(mean=self.slope * history.returns[origins])
