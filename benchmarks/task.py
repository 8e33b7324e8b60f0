"""The inputs and the score that both sides of a speed job share. It needs only NumPy and pandas."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

PERCENTILES = np.arange(1, 100) / 100
REFIT_COUNT = 5
SAME_BATCH_SECONDS = 0.005


@dataclass(frozen=True)
class Task:
    """One-step forecasts of WTI from each origin in `years`, with a refit each January."""

    data_directory: Path  # contains only wti.csv
    years: range

    @cached_property
    def prices(self) -> pd.Series:
        return pd.read_csv(self.data_directory / "wti.csv", index_col=0, parse_dates=True).iloc[:, 0]

    @cached_property
    def bases(self) -> np.ndarray:
        """The price change for a return of 1, which is one percent."""
        return np.maximum(self.prices.abs().to_numpy(), 10) / 100

    @cached_property
    def returns(self) -> np.ndarray:
        return np.r_[0, np.diff(self.prices) / self.bases[:-1]].clip(-25, 25)

    @cached_property
    def origins(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.prices.index.year[:-1], self.years))

    @property
    def target_range(self) -> tuple[dt.date, dt.date]:
        return tuple(self.prices.index[self.origins[[0, -1]] + 1].date)

    def iter_refits(self) -> Iterator[tuple[int, int]]:
        """Yield each year's origins as (start, stop) row indices. Earlier rows are for training."""
        for year in self.years:
            rows = np.flatnonzero(self.prices.index.year[:-1] == year)
            yield int(rows[0]), int(rows[-1]) + 1

    def build_target(self, scaled: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the series to learn, and for each origin the factor from its next value to a return."""
        if not scaled:
            return self.returns, np.ones(len(self.returns))
        recent, long_run = (pd.Series(self.returns**2).ewm(halflife=days).mean() for days in (10, 250))
        volatility = np.sqrt(0.85 * recent + 0.15 * long_run).clip(lower=0.01).to_numpy()
        return np.r_[np.zeros(10), self.returns[10:] / volatility[9:-1]].clip(-12, 12), volatility

    def to_prices(self, returns: np.ndarray) -> np.ndarray:
        return self.prices.to_numpy()[self.origins, None] + self.bases[self.origins, None] * returns

    def compute_crps(self, quantiles: np.ndarray) -> float:
        """`quantiles` holds the 99 percentiles of the next price, for each origin."""
        if quantiles.shape != (expected := (len(self.origins), len(PERCENTILES))):
            raise ValueError(f"quantiles has shape {quantiles.shape}; expected {expected}.")
        errors = self.prices.to_numpy()[self.origins + 1, None] - quantiles
        return float(2 * np.mean(errors * (PERCENTILES - (errors < 0))))


def write_prices(prices: pd.Series, directory: Path) -> Path:
    """Return a new subdirectory that holds `prices` as wti.csv."""
    (data_directory := directory / "data").mkdir()
    prices.rename("value").to_csv(data_directory / "wti.csv")
    return data_directory


def create_walk_forward_task(data_directory: Path, last_year: int) -> Task:
    return Task(data_directory, range(last_year - REFIT_COUNT, last_year))


@dataclass(frozen=True)
class SweepResult:
    quantiles: np.ndarray  # the best trial's forecasts
    completion_times: list[float]  # of the trials, in seconds

    @property
    def trials_per_second(self) -> float:
        """The rate after the first result, which excludes start-up. A batch's trials end together."""
        first, last = self.completion_times[0], self.completion_times[-1]
        return sum(time > first + SAME_BATCH_SECONDS for time in self.completion_times) / (last - first)
