"""ARMA on returns, which is ARIMA with one difference on prices."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.base import MAX_RECURSIVE_STEPS, Model, Steps

MAX_INITIAL_AR_ORDER = 20


class Arima(Model["Arima.Settings"]):
    class Settings(Model.Settings):
        max_p: NonNegativeInt = 2
        max_q: NonNegativeInt = 2
        criterion: Literal["aic", "bic"] = "bic"
        order: tuple[NonNegativeInt, NonNegativeInt] | None = None  # (p, q); disables order selection

    space: ClassVar[dict[str, Any]] = {
        "max_p": {"low": 0, "high": 5},
        "max_q": {"low": 0, "high": 3},
        "criterion": ["aic", "bic"],
    }
    uses_features = False

    def fit(self, history: History, steps: int) -> None:
        settings = self.settings
        self.mean = history.returns[1:].mean()
        centered = history.returns[1:] - self.mean
        penalty = 2 if settings.criterion == "aic" else np.log(len(centered))
        all_orders = product(range(settings.max_p + 1), range(settings.max_q + 1))
        get_residuals = cache(partial(_compute_yule_walker_residuals, centered))
        candidates = []
        for p, q in [settings.order] if settings.order else all_orders:
            ar, ma = _fit_hannan_rissanen(centered, p, q, get_residuals)
            if all((np.abs(np.roots([1, *weights])) < 1).all() for weights in (-ar, ma)):
                variance = np.mean(_compute_innovations(centered, ar, ma) ** 2)
                candidates.append((len(centered) * np.log(variance) + penalty * (p + q), ar, ma))
        if not candidates:
            raise FitError(
                f"order={settings.order} gives a model that is not stationary and invertible. "
                "Remove the setting to select the order automatically."
            )
        _, self.ar, self.ma = min(candidates, key=lambda candidate: candidate[0])

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        centered, steps = history.returns - self.mean, min(steps, MAX_RECURSIVE_STEPS)
        innovations = _compute_innovations(centered, self.ar, self.ma)
        values = [centered[np.maximum(origins - lag, 0)] for lag in reversed(range(len(self.ar)))]
        for step in range(steps):
            value = np.zeros(len(origins))
            for lag, weight in enumerate(self.ar, 1):
                value += weight * values[-lag]
            for lag, weight in enumerate(self.ma[step:]):
                value += weight * innovations[np.maximum(origins - lag, 0)]
            values.append(value)
        return Steps(self.mean + np.column_stack(values[-steps:]))


def _fit_hannan_rissanen(
    centered: np.ndarray, p: int, q: int, get_residuals: Callable[[int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the AR and MA coefficients. The state-space likelihood is hundreds of times slower."""
    initial_order = max(min(MAX_INITIAL_AR_ORDER, len(centered) // 8), p + q) if q else p
    start = initial_order + q
    row_count = len(centered) - start
    if row_count <= p + q:
        raise FitError(
            f"order=({p}, {q}) needs more than {len(centered)} returns. Lower order, max_p or max_q."
        )
    lagged = [centered[start - lag : -lag] for lag in range(1, p + 1)]
    lagged += [get_residuals(initial_order)[start - lag : -lag] for lag in range(1, q + 1)]
    inputs = np.reshape(lagged, (p + q, row_count))
    coefficients = np.linalg.lstsq(inputs @ inputs.T, inputs @ centered[start:])[0]
    return coefficients[:p], coefficients[p:]


def _compute_yule_walker_residuals(centered: np.ndarray, order: int) -> np.ndarray:
    """Estimate the innovations by the residuals of a high-order autoregression."""
    lags = np.arange(order + 1)
    autocovariances = np.array([centered[lag:] @ centered[: len(centered) - lag] for lag in lags])
    toeplitz = autocovariances[np.abs(lags[1:, None] - lags[1:])]
    weights = np.linalg.lstsq(toeplitz, autocovariances[1:])[0]
    return np.convolve(centered, np.r_[1, -weights])[: len(centered)]


def _compute_innovations(centered: np.ndarray, ar: np.ndarray, ma: np.ndarray) -> np.ndarray:
    """The ARMA filter as a banded triangular solve, because importing scipy.signal takes a second."""
    from scipy.linalg.lapack import dtbtrs  # ty: ignore[missing-module-member]

    band = np.broadcast_to(np.r_[1, ma][:, None], (len(ma) + 1, len(centered)))
    return dtbtrs(band, np.convolve(centered, np.r_[1, -ar])[: len(centered)], uplo="L")[0]
