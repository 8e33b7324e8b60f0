"""A scikit-learn pipeline as an oilcast model."""

from typing import Any, ClassVar

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oilcast.api import History, Model, Settings, Steps


class ImputedRidge(Model):
    class Settings(Settings):
        alpha: float = 10000.0

    space: ClassVar[dict[str, Any]] = {"alpha": {"low": 10.0, "high": 1e6, "log": True}}

    def fit(self, history: History, steps: int) -> None:
        self.pipeline = make_pipeline(SimpleImputer(), StandardScaler(), Ridge(self.settings.alpha))
        self.pipeline.fit(history.features.iloc[:-1], history.returns[1:])

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return Steps(mean=self.pipeline.predict(history.features.iloc[origins]))
