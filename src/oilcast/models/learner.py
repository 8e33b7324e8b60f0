"""The base of regressions, trees and networks: supervised examples, and outputs converted to returns."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, PositiveInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.models.base import Model
from oilcast.models.scaling import apply_scaling, fit_scaling

# A scaled target is an outlier where the volatility is estimated from few returns or from constant prices.
BURN_IN_ROWS = 10
MAX_SCALED_TARGET = 12


def _validate_leads(leads: tuple[int, ...]) -> tuple[int, ...]:
    if leads[:1] != (1,) or any(previous >= lead for previous, lead in pairwise(leads)):
        raise ValueError(f"leads={list(leads)} must start at 1 and be strictly increasing.")
    return leads


Leads = Annotated[tuple[int, ...], AfterValidator(_validate_leads)]


class Learner[SettingsT: Learner.Settings = Any](Model[SettingsT]):
    """A model with one output for each block of steps: leads=(1, 5) means step 1, then steps 2 to 5."""

    class Settings(Model.Settings):
        target: Literal["scaled_returns", "returns", "levels"] = "scaled_returns"
        leads: Leads = (1, 5, 21)
        price_lags: PositiveInt = 1  # the number of inputs when target is levels
        standardise: bool = True

    def fit(self, history: History, steps: int) -> None:
        start = min(BURN_IN_ROWS, len(history) // 10) if self.settings.target == "scaled_returns" else 0
        self.fit_rows(history, np.arange(start, len(history) - 1), steps)

    @abstractmethod
    def fit_rows(self, history: History, rows: np.ndarray, steps: int) -> None:
        """Fit on the examples whose origins are `rows`."""

    @property
    def block_sizes(self) -> np.ndarray:
        return np.diff(self.settings.leads, prepend=0)

    def fit_scalers(self, history: History, rows: np.ndarray) -> None:
        table = self._select_inputs(history)
        if table.empty:
            raise FitError("The model has no features. Set features.lags or features.windows in params.yaml.")
        self.names = list(table.columns)
        self.scaling = fit_scaling(table.to_numpy()[rows])
        values = (history.prices if self.settings.target == "levels" else history.returns)[rows]
        self.centre, self.spread = values.mean(), values.std() or 1.0
        if not self.settings.standardise:
            self.scaling[:] = [[0.0], [1.0]]
            self.centre, self.spread = 0.0, 1.0

    def build_inputs(self, history: History) -> np.ndarray:
        values = self._select_inputs(history).to_numpy()
        if self.settings.target == "levels" or not self.settings.standardise:
            return apply_scaling(values, self.scaling, limit=np.inf)
        return apply_scaling(values, self.scaling)

    def build_targets(self, history: History) -> np.ndarray:
        """Return a column for each block, with NaN where the block ends after the history."""
        leads = self.settings.leads
        rows = np.arange(len(history))[:, None]
        if self.settings.target == "levels":
            prices = np.pad(history.prices, (0, leads[-1]), constant_values=np.nan)
            return (prices[rows + leads] - self.centre) / self.spread
        cumulative = np.pad(np.cumsum(history.returns), (0, leads[-1]), constant_values=np.nan)
        block_sums = np.diff(cumulative[rows + np.array([0, *leads])], axis=1)
        targets = block_sums / np.sqrt(self.block_sizes) / self._get_output_scale(history)[:, None]
        limit = MAX_SCALED_TARGET if self.settings.target == "scaled_returns" else np.inf
        return targets.clip(-limit, limit)

    def to_step_means(self, outputs: np.ndarray, history: History, origins: np.ndarray) -> np.ndarray:
        """Convert the blocks' outputs to the mean return of each step."""
        block_sizes = self.block_sizes[: outputs.shape[1]]
        if self.settings.target != "levels":
            return self._expand_blocks(outputs / np.sqrt(block_sizes), history, origins)
        prices = np.column_stack([history.prices[origins], self.centre + self.spread * outputs])
        returns = np.diff(prices, axis=1) / compute_base(prices[:, :-1], history.floors[origins, None])
        return np.repeat(returns / block_sizes, block_sizes, axis=1)

    def to_step_volatility(self, deviations: np.ndarray, history: History, origins: np.ndarray) -> np.ndarray:
        """Convert the outputs' standard deviations to the volatility of each step."""
        if self.settings.target == "levels":
            deviations = deviations[:, :1]  # later columns are deviations of a sum of steps
        return self._expand_blocks(deviations, history, origins)

    def _expand_blocks(self, values: np.ndarray, history: History, origins: np.ndarray) -> np.ndarray:
        """Convert `values` from output units to returns, and repeat them for each step of their block."""
        returns = values * self._get_output_scale(history)[origins, None]
        return np.repeat(returns, self.block_sizes[: values.shape[1]], axis=1)

    def _get_output_scale(self, history: History) -> np.ndarray:
        """Return, for each row, the return that corresponds to an output of 1."""
        if self.settings.target == "scaled_returns":
            return history.volatility
        if self.settings.target == "levels":
            return self.spread / history.bases
        return np.full(len(history), self.spread)

    def _select_inputs(self, history: History) -> pd.DataFrame:
        if self.settings.target != "levels":
            return history.features
        prices = history.frame["price"]
        return pd.DataFrame(
            {
                f"price_lag{lag + 1}": prices.shift(lag, fill_value=prices.iloc[0])
                for lag in range(self.settings.price_lags)
            }
        )
