"""The dependence of risk factors whose common history is short or absent, as with a curve of one day.

The constants are rounded from each market's prices of 2007 to 2015. Brent's daily basis, which has since
halved, is set lower.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from oilcast.features.history import History
from oilcast.markets.periods import DAY
from oilcast.simulation.factors import SPOT, Factor


class CurvePrior(NamedTuple):
    daily_basis: float  # 1 less spot's correlation with its prompt contract, over one day
    lasting_basis: float  # the same over weeks, where different closing hours no longer count
    prompt_scale: float = 0.96  # the prompt contract's deviation over spot's
    far_scale: float = 0.52  # a distant contract's over the prompt one's
    scale_decay_ranks: float = 17
    roughness: float = 1.0  # the size of moves between contracts, relative to crude's


CURVE_PRIORS = {
    "wti": CurvePrior(0.007, 0.009),
    "brent": CurvePrior(0.25, 0.02),  # assessed three hours before its futures settle
    "diesel": CurvePrior(0.05, 0.02),
    "heating_oil": CurvePrior(0.05, 0.02),
    "gasoline": CurvePrior(0.12, 0.07, 0.85, 0.65, 5, 1.7),
    "gas": CurvePrior(0.75, 0.13, 0.9, 0.3, 8, 1.9),
}
DEFAULT_PRIOR = CurvePrior(0.09, 0.045, 0.93)  # jet's, on the diesel curve
CURVE_DECORRELATION = 0.012  # between contracts whose ranks' square roots differ by 1
FAR_FISHER_GAIN, FAR_GAIN_RANKS = 0.35, 4
NEAR_RESIDUAL, FAR_RESIDUAL = 0.02, 0.003
MIN_SHARED_MONTHS, LOOKBACK_MONTHS = 12, 96
MIN_FRONT_MONTH_DAYS, FRONT_MONTH_DAYS = 60, 250
MAX_CORRELATION = 0.9999


def get_curve_prior(market: str) -> CurvePrior:
    return CURVE_PRIORS.get(market, DEFAULT_PRIOR)


def compute_prior_log_scales(factors: list[Factor]) -> np.ndarray:
    """Each factor's deviation over that of its market's spot price."""
    _, _, prompt, far, decay_ranks, _ = np.array([get_curve_prior(market) for market, _ in factors]).T
    ranks = np.array([factor.rank for factor in factors])
    return np.where(ranks == SPOT, 0, np.log(prompt * (far + (1 - far) * np.exp((1 - ranks) / decay_ranks))))


def compute_prior_residuals(factors: list[Factor]) -> np.ndarray:
    """How far a contract moves from the interpolation between CURVE_RANKS, in deviations of spot."""
    return np.array(
        [
            0
            if rank == SPOT
            else get_curve_prior(market).roughness ** 2 * (FAR_RESIDUAL + NEAR_RESIDUAL / rank)
            for market, rank in factors
        ]
    )


def compute_prior_fisher_z(
    histories: list[History], factors: list[Factor], before: np.datetime64, anchor_days: np.ndarray
) -> np.ndarray:
    """By anchor and pair of factors. A spot price is its prompt contract plus an independent basis.

    Contracts settle together and have no basis, so even in a day they correlate as monthly averages do.
    """
    markets = [history.market for history in histories]
    market_indices = [markets.index(factor.market) for factor in factors]
    priors = np.array([get_curve_prior(market) for market in markets])[market_indices]
    daily_bases = np.array([_estimate_daily_basis(history, before) for history in histories])[market_indices]
    curves = np.array([history.curve_market or history.market for history in histories])[market_indices]
    correlations = _correlate_monthly_averages(histories, before)[np.ix_(market_indices, market_indices)]
    ranks = np.array([factor.rank for factor in factors])
    # Local shortages move the nearest contracts, so distant ones of related markets are closer.
    gains = 1 - FAR_FISHER_GAIN * np.expm1((1 - np.minimum.outer(ranks, ranks).clip(1)) / FAR_GAIN_RANKS)
    correlations = np.tanh(gains * np.arctanh(correlations.clip(-MAX_CORRELATION, MAX_CORRELATION)))
    correlations[curves[:, None] == curves] = 1
    roots, roughness = np.sqrt(np.maximum(ranks, 1)), priors[:, -1]
    distances = np.abs(roots[:, None] - roots) ** 1.5 * np.outer(roughness, roughness)
    bases = priors[:, 1] + (daily_bases - priors[:, 1]) / anchor_days[:, None]
    loadings = np.where(ranks == SPOT, 1 - bases, 1)
    correlations = correlations * np.exp(-CURVE_DECORRELATION * distances)
    correlations = correlations * loadings[:, :, None] * loadings[:, None]
    return np.arctanh(correlations.clip(-MAX_CORRELATION, MAX_CORRELATION))


def _estimate_daily_basis(history: History, before: np.datetime64) -> float:
    """From the front-month series if there is one: it has decades of history where a curve has days."""
    curve, default = history.forward_curve, get_curve_prior(history.market).daily_basis
    if curve.front_month is None or history.frequency != "daily":
        return default
    row_count = min(history.count_rows_until(before - DAY), history.observed_count)
    spot = history.frame["price"].iloc[:row_count]
    prices = pd.concat([spot, curve.front_month], axis=1, join="inner").to_numpy()[-FRONT_MONTH_DAYS:]
    changes = np.diff(prices, axis=0)
    if len(changes) < MIN_FRONT_MONTH_DAYS or not changes.any(axis=0).all():
        return default
    first, second = (changes / np.abs(changes).mean(axis=0)).T
    ratio = (np.abs(first - second).sum() / np.abs(first + second).sum()) ** 2
    return max(2 * ratio / (1 + ratio), CURVE_PRIORS["wti"].daily_basis)


def _correlate_monthly_averages(histories: list[History], before: np.datetime64) -> np.ndarray:
    """Correlations of their changes: the only estimate for markets of different frequencies."""
    changes = np.full((LOOKBACK_MONTHS, len(histories)), np.nan)
    for column, history in enumerate(histories):
        row_count = history.count_rows_until(before - DAY)
        months, starts = np.unique(history.dates[:row_count].astype("datetime64[M]"), return_index=True)
        if len(months) < 2:
            continue
        averages = np.add.reduceat(history.prices[:row_count], starts) / np.diff(starts, append=row_count)
        scales = pd.Series(np.abs(np.diff(averages))).ewm(halflife=12).mean().to_numpy()
        ages = (before.astype("datetime64[M]") - months[1:]).astype(int) - 1
        is_recent = ages < len(changes)
        changes[ages[is_recent], column] = (np.diff(averages) / np.where(scales > 0, scales, 1))[is_recent]
    correlations = pd.DataFrame(changes).corr(min_periods=MIN_SHARED_MONTHS).fillna(0).to_numpy(copy=True)
    np.fill_diagonal(correlations, 1)
    return correlations
