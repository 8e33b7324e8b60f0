"""Today's book under past moves: stressed VaR, and the named crises."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from oilcast.evaluation.breakdown import STRESS_PERIODS
from oilcast.markets.definitions import Sampling
from oilcast.markets.periods import DAY, STEPS_PER_YEAR
from oilcast.risk.var.exposures import Exposures
from oilcast.risk.var.model.past_prices import PastPrices
from oilcast.risk.var.results import CRISIS_COLUMNS
from oilcast.simulation.copula import create_generator
from oilcast.simulation.dependence import compute_root, get_days_per_step
from oilcast.simulation.factors import SPOT

NOISE_WINDOW = 41  # dates over which the size of spot's moves sets that of simulated residuals


class StressedVar(NamedTuple):
    values: np.ndarray  # by position, and then the total
    start: np.datetime64
    end: np.datetime64
    imputed_markets: list[str]  # those with a price that is missing on most of these dates


def compute_stressed_var(
    exposures: Exposures, past: PastPrices, frequency: Sampling, confidence: float, seed: int
) -> StressedVar | None:
    """Historical simulation over the year that gives the book its largest VaR; None with less history."""
    days, days_per_step, window = past.days, get_days_per_step(frequency), STEPS_PER_YEAR[frequency]
    steps = max(round(days / days_per_step), 1)
    if len(ends := np.arange(steps, len(past.dates))) < window:
        return None
    imputation = past.impute_moves(ends - steps, ends)
    observed, moves = imputation.observed, imputation.moves
    # A factor with no year of history would move only with the others, and its basis would have no risk.
    if (is_short := np.isfinite(observed).sum(axis=1) < window).any():
        noisy_moves = imputation.fill_moves(_draw_noise(past, moves, steps, seed))
        moves = np.where(is_short[:, None], noisy_moves, moves)
    exposures = exposures.remove_carry()
    moves = moves * np.sqrt(days / (steps * days_per_step))
    moves = exposures.add_bridges(moves[None].astype(np.float32), steps)
    windows = sliding_window_view(exposures.compute_total(moves, is_rough=True)[0], window)
    stop = window + int(_compute_var(windows, confidence).argmax())
    pnl = exposures.compute_positions(moves[..., stop - window : stop])
    is_imputed = np.isnan(observed[:, stop - window : stop]).mean(axis=1) > 0.5
    markets = sorted({past.factors[index].market for index in np.flatnonzero(is_imputed)})
    start, end = past.dates[ends[[stop - window, stop - 1]]]
    return StressedVar(_compute_var(np.vstack([pnl, pnl.sum(axis=0)]), confidence), start, end, markets)


def replay_crises(exposures: Exposures, past: PastPrices) -> pd.DataFrame:
    """The P&L if prices moved at once as from the eve of each crisis to its end, and to its worst date.

    `exposures` must have a horizon of zero.
    """
    bounds = {}
    for crisis, period in STRESS_PERIODS.items():
        start, end = np.array(period, dtype="datetime64[D]")
        first, stop = np.searchsorted(past.dates, [start, end + DAY])
        if first > 0 and stop > first and past.dates[-1] >= end:
            bounds[crisis] = (first - 1, stop)
    pairs = np.array([(eve, index) for eve, stop in bounds.values() for index in range(eve + 1, stop)], int)
    records = []
    if bounds:
        starts, ends = pairs.T
        moves = past.compute_moves(starts, ends)[None]
        rough = exposures.compute_total(moves.astype(np.float32), is_rough=True)[0]
        periods = [np.flatnonzero(starts == eve) for eve, _ in bounds.values()]
        samples = np.array([(period[-1], period[rough[period].argmin()]) for period in periods])
        pnl = exposures.compute_total(moves[..., samples.ravel()]).reshape(-1, 2)
        for crisis, (last, worst), (last_pnl, worst_pnl) in zip(bounds, samples, pnl, strict=True):
            eve, end, worst_date = past.dates[[starts[last], ends[last], ends[worst]]]
            records.append((crisis, eve, end, last_pnl, worst_date, worst_pnl))
    return pd.DataFrame(records, columns=[column.name for column in CRISIS_COLUMNS])


def _compute_var(pnl: np.ndarray, confidence: float) -> np.ndarray:
    """By the (n + 1) rule, under which a new outcome exceeds the k-th of n with probability k / (n + 1)."""
    return 0.0 - np.quantile(pnl, 1 - confidence, axis=-1, method="weibull")


def _draw_noise(past: PastPrices, moves: np.ndarray, steps: int, seed: int) -> np.ndarray:
    """Overlapping moves with the factors' covariances, as volatile as spot was around each date."""
    covariances, date, count = past.covariances, past.dates[0], moves.shape[1]
    deviations = np.sqrt(np.diag(covariances))[:, None] + 1e-100
    draws = np.array(
        [create_generator(seed, date, *factor).standard_t(6, count + steps) for factor in past.factors]
    )
    totals = draws.cumsum(axis=1)
    draws = (totals[:, steps:] - totals[:, :-steps]) / np.sqrt(steps)
    is_spot = [factor.rank == SPOT for factor in past.factors]
    magnitudes = pd.Series(np.abs(moves / deviations)[is_spot].mean(axis=0))
    scales = magnitudes.rolling(NOISE_WINDOW, min_periods=1, center=True).median().to_numpy() / np.median(
        np.abs(draws)
    )
    return deviations * compute_root(covariances / deviations / deviations.T) @ draws * scales
