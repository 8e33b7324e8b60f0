"""Today's book under past moves: stressed VaR, and the named crises."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from oilcast.evaluation.breakdown import STRESS_PERIODS
from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.markets.periods import DAY, SAMPLINGS, STEPS_PER_YEAR, compute_period_averages, to_days
from oilcast.params.base import Sampling
from oilcast.risk.var.exposures import Valuation
from oilcast.risk.var.shifts import PriceShift
from oilcast.simulation.dependence import Dependence, get_days_per_step
from oilcast.simulation.factors import SPOT, Factor, compute_contract_moves, compute_spot_changes, find_rows

CRISIS_COLUMNS = ["crisis", "start", "end", "pnl", "worst_date", "worst_pnl"]
RIDGE_PENALTY = 0.02  # of each variance: neighbouring contracts are nearly collinear


def get_coarsest_frequency(histories: list[History]) -> Sampling:
    return max((history.frequency for history in histories), key=SAMPLINGS.index)


@dataclass(frozen=True)
class PastPrices:
    """Observed prices on the dates that markets share, as averages at the coarsest of their frequencies."""

    histories: dict[str, History]
    frequency: Sampling
    dates: np.ndarray
    prices: dict[str, np.ndarray]

    @classmethod
    def from_histories(cls, histories: dict[str, History]) -> PastPrices:
        frequency = get_coarsest_frequency(list(histories.values()))
        series = {}
        for market, history in histories.items():
            prices = history.frame["price"].iloc[: history.observed_count]
            is_finer = history.frequency != frequency
            series[market] = compute_period_averages(prices, frequency).iloc[:-1] if is_finer else prices
        dates = reduce(np.intersect1d, (to_days(prices.index) for prices in series.values()))
        shared = {
            market: prices.to_numpy()[np.searchsorted(to_days(prices.index), dates)]
            for market, prices in series.items()
        }
        return cls(histories, frequency, dates, shared)

    def estimate_covariances(self, dependence: Dependence, days: float, origin: np.datetime64) -> np.ndarray:
        """The factors' covariances at each market's long-run volatility on `origin`."""
        deviations = {
            market: history.frame["long_volatility"].iloc[history.count_rows_until(origin) - 1]
            / np.sqrt(get_days_per_step(history.frequency))
            for market, history in self.histories.items()
        }
        return dependence.get_covariances(days, deviations)

    def compute_moves(
        self, factors: list[Factor], starts: np.ndarray, ends: np.ndarray, covariances: np.ndarray
    ) -> np.ndarray:
        """Returns between the dates with these indices, by factor and pair of dates.

        A contract without settlements for a pair takes its expected return given the other factors'.
        """
        moves = np.full((len(factors), len(ends)), np.nan)
        for index, (market, rank) in enumerate(factors):
            history, prices = self.histories[market], self.prices[market]
            if rank != SPOT:
                if self.frequency == "daily":
                    moves[index] = compute_contract_moves(
                        history, [rank], self.dates[starts], self.dates[ends]
                    )[0]
                continue
            start_rows, end_rows = (find_rows(history, self.dates[indices]) for indices in (starts, ends))
            is_averaged = history.frequency != self.frequency
            changes = (
                prices[ends] - prices[starts]
                if is_averaged
                else compute_spot_changes(history, start_rows, end_rows)
            )
            moves[index] = changes / compute_base(prices[starts], history.floors[start_rows])
        _impute_moves(moves, covariances)
        return moves


def _impute_moves(moves: np.ndarray, covariances: np.ndarray) -> None:
    """Replace NaN in place by ridge regression, so that one market's local spike does not move its curve."""
    is_missing = np.isnan(moves)
    columns = np.flatnonzero(is_missing.any(axis=0))
    patterns, pattern_indices = np.unique(
        np.packbits(is_missing[:, columns], axis=0), axis=1, return_inverse=True
    )
    penalized = covariances + RIDGE_PENALTY * np.diag(np.diag(covariances))
    for pattern_index in range(patterns.shape[1]):
        selected = columns[pattern_indices == pattern_index]
        missing, known = is_missing[:, selected[0]], ~is_missing[:, selected[0]]
        coefficients = np.linalg.solve(penalized[np.ix_(known, known)], covariances[np.ix_(known, missing)])
        moves[np.ix_(missing, selected)] = coefficients.T @ moves[np.ix_(known, selected)]


@dataclass(frozen=True)
class StressedVar:
    positions: np.ndarray
    total: float
    start: np.datetime64
    end: np.datetime64


def compute_stressed_var(
    valuation: Valuation,
    shift: PriceShift,
    past: PastPrices,
    covariances: np.ndarray,
    days: int,
    confidence: float,
) -> StressedVar | None:
    """Historical simulation over the year that gives the book its largest VaR; None with less history."""
    days_per_step, window = get_days_per_step(past.frequency), STEPS_PER_YEAR[past.frequency]
    steps = max(round(days / days_per_step), 1)
    ends = np.arange(steps, len(past.dates))
    if len(ends) < window:
        return None
    moves = past.compute_moves(valuation.factors, ends - steps, ends, covariances)
    moves *= np.sqrt(days / (steps * days_per_step))
    moves, offsets = shift.shift_moves(moves, valuation.factors), shift.compute_offsets(valuation)
    losses = pd.Series(offsets.sum() - valuation.compute_total(moves[None])[0])
    window_vars = losses.rolling(window).quantile(confidence).to_numpy()
    stop = int(np.nanargmax(window_vars)) + 1
    position_losses = offsets[:, None] - valuation.compute_positions(moves[:, stop - window : stop])
    position_vars = np.quantile(position_losses, confidence, axis=1)
    start, end = past.dates[ends[[stop - window, stop - 1]]]
    return StressedVar(position_vars, float(window_vars[stop - 1]), start, end)


def replay_crises(
    valuation: Valuation, shift: PriceShift, past: PastPrices, covariances: np.ndarray
) -> pd.DataFrame:
    """The P&L if prices moved at once as from the eve of each crisis to its end, and to its worst date."""
    periods = {}
    date_indices: list[tuple[int, int]] = []
    for crisis, bounds in STRESS_PERIODS.items():
        start, end = np.array(bounds, dtype="datetime64[D]")
        first, stop = np.searchsorted(past.dates, [start, end + DAY])
        if first > 0 and stop > first and past.dates[-1] >= end:
            periods[crisis] = slice(len(date_indices), len(date_indices) + stop - first)
            date_indices += [(first - 1, index) for index in range(first, stop)]
    if not periods:
        return pd.DataFrame(columns=CRISIS_COLUMNS)
    starts, ends = np.array(date_indices).T
    moves = past.compute_moves(valuation.factors, starts, ends, covariances)
    # The P&L of a zero move is subtracted: the options' time decay, and a scenario's own P&L.
    moves = shift.shift_moves(np.pad(moves, ((0, 0), (1, 0))), valuation.factors)
    totals = valuation.compute_total(moves[None])[0]
    pnl = totals[1:] - totals[0]
    records = []
    for crisis, period in periods.items():
        dates, values = past.dates[ends[period]], pnl[period]
        records.append(
            (
                crisis,
                past.dates[starts[period.start]],
                dates[-1],
                values[-1],
                dates[values.argmin()],
                values.min(),
            )
        )
    return pd.DataFrame(records, columns=CRISIS_COLUMNS)
