"""Vector autoregression of the market's return and its drivers."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from oilcast.features.history import History
from oilcast.models.base import MAX_RECURSIVE_STEPS, Model, Steps, normalize_importance
from oilcast.models.scaling import apply_scaling, fit_scaling

MIN_ROWS_PER_COEFFICIENT = 5


class Var(Model["Var.Settings"]):
    class Settings(Model.Settings):
        max_lags: PositiveInt = 5
        criterion: Literal["aic", "bic"] = "bic"

    space: ClassVar[dict[str, Any]] = {"max_lags": {"low": 1, "high": 10}, "criterion": ["aic", "bic"]}

    def fit(self, history: History, steps: int) -> None:
        self.scaling = fit_scaling(_stack_variables(history))
        self.varying = np.flatnonzero(self.scaling[1])  # indices of the non-constant variables
        data = self._standardize_variables(history)
        row_count, variable_count = data.shape
        estimable_lags = row_count // (MIN_ROWS_PER_COEFFICIENT * variable_count)
        max_lags = max(1, min(self.settings.max_lags, estimable_lags))
        self.coefficients = _fit_coefficients(data, max_lags, self.settings.criterion)
        names = np.array(["return", *history.drivers])[self.varying].tolist()
        self.importance = normalize_importance(
            names, np.abs(self.coefficients[:, 0]).reshape(-1, variable_count).sum(axis=0)
        )

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        data = self._standardize_variables(history)
        state_size, variable_count = self.coefficients.shape
        state = np.hstack([data[np.maximum(origins - lag, 0)] for lag in range(state_size // variable_count)])
        path = np.empty((len(origins), min(steps, MAX_RECURSIVE_STEPS)))
        for step in range(path.shape[1]):
            state = np.hstack([state @ self.coefficients, state[:, :-variable_count]])
            path[:, step] = state[:, 0]
        return Steps(self.scaling[0, 0] + path / self.scaling[1, 0])

    def _standardize_variables(self, history: History) -> np.ndarray:
        return apply_scaling(_stack_variables(history), self.scaling)[:, self.varying]


def _stack_variables(history: History) -> np.ndarray:
    return np.column_stack([history.returns, history.drivers.to_numpy(dtype=float)])


def _fit_coefficients(data: np.ndarray, max_lags: int, criterion: str) -> np.ndarray:
    """Select an order of at least 1, and fit it on the rows that the selection used."""
    from statsmodels.tsa.ar_model import AutoReg, ar_select_order
    from statsmodels.tsa.vector_ar.var_model import VAR

    if data.shape[1] > 1:
        order = VAR(data).select_order(max_lags, trend="n").selected_orders[criterion]
        return VAR(data[max_lags - order :]).fit(order, trend="n").params
    # statsmodels' VAR rejects a single variable.
    scores = getattr(ar_select_order(data[:, 0], max_lags, trend="n"), criterion)
    order = len(min(filter(None, scores), key=scores.get))
    return AutoReg(data[max_lags - order :, 0], order, trend="n").fit().params[:, None]
