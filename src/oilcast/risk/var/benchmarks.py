"""The standard VaR methods in a book's backtest. Each gives returns by origin, factor and sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oilcast.features.returns import clip_returns
from oilcast.risk.var.stress import PastPrices
from oilcast.simulation.dependence import compute_root
from oilcast.simulation.factors import Factor, Models, find_rows
from oilcast.simulation.past_errors import replay_moments

HISTORICAL_WINDOW = 500
FILTERED_WINDOW = 1000
RISKMETRICS_DECAY = 0.94
RISKMETRICS_WINDOW = 200  # older weights are below 0.001%


def simulate_historical(
    past: PastPrices, factors: list[Factor], origin_indices: np.ndarray, steps: int, covariances: np.ndarray
) -> np.ndarray:
    """The overlapping moves of the last HISTORICAL_WINDOW dates."""
    starts, window = _list_starts(origin_indices, steps, HISTORICAL_WINDOW)
    return _get_windows(past.compute_moves(factors, starts, starts + steps, covariances), window)


def simulate_riskmetrics(
    past: PastPrices,
    factors: list[Factor],
    origin_indices: np.ndarray,
    steps: int,
    covariances: np.ndarray,
    normals: np.ndarray,
) -> np.ndarray:
    """Normal moves with exponentially weighted covariances, scaled by the square root of time.

    Returns are clipped as the models' inputs are, or WTI's -302% of 2020-04-20 would dominate for months.
    """
    starts, window = _list_starts(origin_indices, 1, RISKMETRICS_WINDOW)
    returns = clip_returns(past.compute_moves(factors, starts, starts + 1, covariances), past.frequency)
    moves = _get_windows(returns, window)
    weights = RISKMETRICS_DECAY ** np.arange(window)[::-1]
    weighted = steps * (moves * (weights / weights.sum())) @ moves.swapaxes(1, 2)
    deviations = np.sqrt(np.diagonal(weighted, axis1=1, axis2=2))[..., None] + 1e-12
    roots = deviations * compute_root(weighted / deviations / deviations.swapaxes(1, 2))
    return roots.astype(np.float32) @ normals


def simulate_filtered(
    past: PastPrices,
    factors: list[Factor],
    origin_indices: np.ndarray,
    steps: int,
    covariances: np.ndarray,
    garch_models: Models,
) -> np.ndarray:
    """Overlapping past moves, rescaled from GARCH's deviation at their start to that at the origin."""
    starts, window = _list_starts(origin_indices, steps, FILTERED_WINDOW)
    dates = past.dates[starts[0] : origin_indices[-1] + 1]
    by_market = {}
    for market, model in garch_models.items():
        moments = replay_moments(model, find_rows(model.history, dates), steps)
        by_market[market] = np.sqrt(moments.variance.sum(axis=1))
    deviations = np.array([by_market[factor.market] for factor in factors])
    standardized = (
        past.compute_moves(factors, starts, starts + steps, covariances) / deviations[:, : len(starts)]
    )
    return _get_windows(standardized, window) * deviations[:, origin_indices - starts[0]].T[..., None]


def _list_starts(origin_indices: np.ndarray, steps: int, max_window: int) -> tuple[np.ndarray, int]:
    """The start of every move that has ended by one of the consecutive origins, and the window's length."""
    window = min(max_window, int(origin_indices[0]) - steps + 1)
    return np.arange(origin_indices[0] - steps - window + 1, origin_indices[-1] - steps + 1), window


def _get_windows(moves: np.ndarray, window: int) -> np.ndarray:
    return sliding_window_view(moves, window, axis=1).swapaxes(0, 1)
