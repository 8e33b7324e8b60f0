"""The default model: an average of Student-t regressions with several half-lives, and empirical tails."""

from collections.abc import Set
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from oilcast.features.calibration import WINDOW
from oilcast.features.history import History
from oilcast.models.base import Steps
from oilcast.models.curve_drift import PRIOR_COEFFICIENTS, add_curve_drift, fit_curve_coefficients
from oilcast.models.location_scale import Design
from oilcast.models.regression import ScaleRegression
from oilcast.models.signals import Signals, get_cause
from oilcast.params.series import SeriesParams

MIN_CORRELATION, MAX_RELATED_DRIVERS = 0.4, 3  # by the correlation of returns in the training data
NEUTRAL_ROWS = 500


class Ensemble(ScaleRegression["Ensemble.Settings"]):
    class Settings(ScaleRegression.Settings):
        half_lives: tuple[PositiveFloat, ...] = Field((500, 1500, 4500), min_length=1)
        implied: str = "ovx"  # the driver that is the market's implied volatility, in percent a year
        looseness: PositiveFloat = 1.0  # above 1, coefficients are shrunk less

    space: ClassVar[dict[str, Any]] = {"looseness": {"low": 0.3, "high": 3.0, "log": True}}
    uses_curve = True
    extrapolates = True
    curve_coefficients = PRIOR_COEFFICIENTS  # until a fit has seen a curve
    # Spot and futures prices are nearer the median than the mean: the difference is the risk premium.
    median_weight = 1.0

    def uses_driver(self, name: str, series_params: SeriesParams) -> bool:
        # Prices already reflect a value that is published with a lag.
        return series_params.lag == 0 and series_params.transform != "level"

    def fit(self, history: History, steps: int) -> None:
        drivers = history.drivers
        # A series in logs is far from white noise, as returns and changes are not.
        self.log_level_drivers = [name for name in drivers.columns if drivers[name].autocorr() > 0.7]
        # Two steps at a time, since markets close at different hours.
        correlations = (
            drivers.drop(columns=self.log_level_drivers)
            .rolling(2)
            .sum()
            .corrwith(history.frame["clipped"].rolling(2).sum())
        )
        self.related = (
            correlations[correlations > MIN_CORRELATION].nlargest(MAX_RELATED_DRIVERS).index.tolist()
        )
        location, scale = self.build_designs(history)
        self.fit_coefficients(location, scale, history, steps)
        if history.forward_curve.matrix is not None:
            rows = np.arange(len(history))
            means = self.apply_coefficients(location, scale, history, rows).mean
            self.curve_coefficients = fit_curve_coefficients(history, rows, means)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        return self.predict_without(history, origins, steps, frozenset())

    def list_causes(self) -> tuple[str, ...]:
        return ("other drivers", self.settings.implied, "calendar", "curve")

    def predict_without(self, history: History, origins: np.ndarray, steps: int, causes: Set[str]) -> Steps:
        first_row = min(int(origins.min()), history.observed_count - 1) - WINDOW
        first_row = max(min(first_row, len(history) - NEUTRAL_ROWS) if causes else first_row, 0)
        location, scale = self.build_designs(history, first_row)
        location, scale = (
            self._neutralize_inputs(design, origins - first_row, causes) for design in (location, scale)
        )
        forecast = self.apply_coefficients(location, scale, history, origins)
        means = forecast.mean
        if "curve" not in causes and history.forward_curve.matrix is not None:
            means = add_curve_drift(means, history, origins, steps, self.curve_coefficients)
        return Steps(means, forecast.volatility, forecast.shape, np.full(len(origins), self.median_weight))

    def _neutralize_inputs(self, design: Design, rows: np.ndarray, causes: Set[str]) -> Design:
        """In `rows`, the inputs of `causes` are at their mean over the last two years."""
        if not causes:
            return design
        values = design.values.copy()
        columns = np.flatnonzero([get_cause(name, self.settings.implied) in causes for name in design.names])
        values[np.ix_(rows, columns)] = values[-NEUTRAL_ROWS:, columns].mean(axis=0)
        return replace(design, values=values)

    def build_designs(self, history: History, first_row: int = 0) -> tuple[Design, Design]:
        signals = Signals(history, self.related, self.log_level_drivers, self.settings.implied, first_row)
        location, scale = signals.to_designs()
        return location.scale_prior(self.settings.looseness), scale.scale_prior(self.settings.looseness)
