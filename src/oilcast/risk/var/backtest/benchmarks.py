"""The standard VaR methods in a book's backtest. Each gives returns by origin, factor and sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oilcast.features.returns import clip_returns
from oilcast.models.levels import LEVELS
from oilcast.risk.var.model.past_prices import PastPrices
from oilcast.simulation.copula import assign_by_rank
from oilcast.simulation.factors import SPOT, Models, find_rows
from oilcast.simulation.past_errors import replay_moments

HISTORICAL_WINDOW = 500
FILTERED_WINDOW = 1000
RISKMETRICS_DECAY = 0.94
RISKMETRICS_WINDOW = 200  # older weights are below 0.001%


@dataclass(frozen=True, eq=False)
class Benchmarks:
    past: PastPrices
    origin_indices: np.ndarray  # consecutive
    steps: int
    move_count: int  # that have ended by the year's first origin: no window is longer

    def simulate_historical(self) -> np.ndarray:
        """The overlapping moves of the last HISTORICAL_WINDOW dates."""
        return self._get_windows(self._moves, HISTORICAL_WINDOW)

    def simulate_riskmetrics(
        self, deltas: np.ndarray, generator: np.random.Generator, path_count: int
    ) -> np.ndarray:
        """Normal moves with exponentially weighted covariances, scaled by the square root of time.

        Returns are clipped as the models' inputs are, or WTI's -302% of 2020-04-20 would dominate for months.
        The P&L of `deltas` has exactly the normal's quantiles.
        """
        from scipy.special import ndtri

        starts = self._list_starts(1, RISKMETRICS_WINDOW)
        returns = clip_returns(self.past.compute_moves(starts, starts + 1), self.past.model.frequency)
        returns = self._get_windows(returns, RISKMETRICS_WINDOW)
        weights = RISKMETRICS_DECAY ** np.arange(returns.shape[-1])[::-1]
        roots = returns * np.sqrt(self.steps * weights / weights.sum())
        normals, amounts = generator.standard_normal((len(weights), path_count), np.float32), deltas @ roots
        variances, pnl = (amounts**2).sum(axis=-1, keepdims=True), amounts.astype(np.float32) @ normals
        corrections = assign_by_rank(pnl, np.sqrt(variances) * ndtri(LEVELS)) - pnl
        directions = roots @ amounts.mT / np.maximum(variances, 1e-200)
        return roots.astype(np.float32) @ normals + directions.astype(np.float32) * corrections

    def simulate_filtered(self, garch_models: Models) -> np.ndarray:
        """Overlapping past moves, rescaled from GARCH's deviation at their start to that at the origin."""
        past, starts = self.past, self._list_starts(self.steps, FILTERED_WINDOW)
        dates, by_market = past.dates[starts[0] : self.origin_indices[-1] + 1], {}
        for market in (market for market, rank in past.factors if rank == SPOT):
            model = garch_models[market]
            moments = replay_moments(model, find_rows(model.history, dates), self.steps)
            by_market[market] = np.sqrt(moments.variance.sum(axis=1))
        deviations = np.array(
            [
                past.model.get_series(factor).forecast_deviations(dates, 1)
                if factor.rank < SPOT
                else by_market[factor.market]
                for factor in past.factors
            ]
        )
        standardized = self._get_windows(self._moves / deviations[:, : len(starts)], FILTERED_WINDOW)
        return standardized * deviations[:, self.origin_indices - starts[0]].T[..., None]

    @cached_property
    def _moves(self) -> np.ndarray:
        starts = self._list_starts(self.steps, FILTERED_WINDOW)
        return self.past.compute_moves(starts, starts + self.steps)

    def _list_starts(self, steps: int, max_window: int) -> np.ndarray:
        """The start of every move that is in the window of an origin."""
        stop = self.origin_indices[-1] - steps + 1
        return np.arange(self.origin_indices[0] - steps - min(max_window, self.move_count) + 1, stop)

    def _get_windows(self, moves: np.ndarray, max_window: int) -> np.ndarray:
        windows = sliding_window_view(moves, min(max_window, self.move_count), axis=1)
        return windows[:, -len(self.origin_indices) :].swapaxes(0, 1)
