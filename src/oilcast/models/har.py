"""Corsi's heterogeneous autoregression, in logs, with squared returns for realised variance."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.location_scale import Design
from oilcast.models.regression import ScaleRegression
from oilcast.models.signals import compute_implied_gap
from oilcast.params.series import SeriesParams


class Har(ScaleRegression["Har.Settings"]):
    class Settings(ScaleRegression.Settings):
        windows: tuple[PositiveInt, ...] = (1, 5, 22, 66)
        implied: tuple[str, ...] = ("ovx",)  # variance regressors: volatility indices, in percent a year
        half_lives: tuple[PositiveFloat, ...] = Field((5000,), min_length=1)

    space: ClassVar[dict[str, Any]] = {
        "windows": [[1, 5, 22], [1, 5, 22, 66], [1, 5, 22, 66, 252]],
        "half_lives": [[750], [2000], [5000]],
    }

    def uses_driver(self, name: str, series_params: SeriesParams) -> bool:
        return name in self.settings.implied

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return replace(super().predict(history, origins, steps), mean=np.zeros(len(origins)))

    def build_designs(self, history: History) -> tuple[Design, Design]:
        squares, row_count = history.frame["clipped"] ** 2, len(history)
        scale = {"level": np.ones(row_count)}
        for window in self.settings.windows:
            variance = squares.rolling(window, min_periods=1).mean().to_numpy() / history.volatility**2
            scale[f"realised_{window}"] = np.log(variance + 0.05) / 2
        for name in history.drivers.columns:
            gap = compute_implied_gap(history, name)
            scale |= {f"{name}.known": np.isfinite(gap) * 1.0, f"{name}.gap": gap}
        return Design([], np.empty((row_count, 0)), np.empty(0)), Design.from_inputs(
            scale, 0.5, {"level": 1.0}
        )
