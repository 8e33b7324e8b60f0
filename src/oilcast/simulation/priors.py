"""The dependence of risk factors whose common history is short or absent, as with a curve of one day.

The constants are typical of the curves of WTI, Brent and diesel from 2007 to 2015.
"""

import numpy as np
import pandas as pd

from oilcast.features.history import History
from oilcast.features.smoothing import compute_ewma
from oilcast.markets.periods import DAY
from oilcast.simulation.factors import SPOT, Factor

FAR_SCALE, SCALE_DECAY_RANKS = 0.5, 16  # a contract's deviation over spot's falls from 1 to FAR_SCALE
CORRELATION_DECAY_RANKS = 250
BASIS_DECORRELATION = 0.12  # 1 less spot's one-day correlation with its prompt contract
MIN_SHARED_MONTHS, LOOKBACK_MONTHS = 12, 96
MAX_CORRELATION = 0.999


def compute_prior_log_scales(factors: list[Factor]) -> np.ndarray:
    return np.log(FAR_SCALE + (1 - FAR_SCALE) * np.exp(-(_get_ranks(factors) - 1) / SCALE_DECAY_RANKS))


def compute_prior_fisher_z(
    histories: list[History], factors: list[Factor], before: np.datetime64, anchor_days: np.ndarray
) -> np.ndarray:
    """By anchor and pair of factors.

    Contracts settle together and have no basis, so even in a day they correlate as monthly averages do.
    """
    markets = [history.market for history in histories]
    market_indices = [markets.index(factor.market) for factor in factors]
    correlations = _correlate_monthly_averages(histories, before)[np.ix_(market_indices, market_indices)]
    ranks, is_spot = _get_ranks(factors), np.array([factor.rank == SPOT for factor in factors])
    correlations *= np.exp(-np.abs(ranks[:, None] - ranks) / CORRELATION_DECAY_RANKS)
    decorrelations = BASIS_DECORRELATION / np.sqrt(anchor_days)[:, None, None] * (is_spot[:, None] != is_spot)
    return np.arctanh((correlations * (1 - decorrelations)).clip(-MAX_CORRELATION, MAX_CORRELATION))


def _get_ranks(factors: list[Factor]) -> np.ndarray:
    return np.array([max(factor.rank, 1) for factor in factors])


def _correlate_monthly_averages(histories: list[History], before: np.datetime64) -> np.ndarray:
    """Correlations of their changes: the only estimate for markets of different frequencies."""
    changes = np.full((LOOKBACK_MONTHS, len(histories)), np.nan)
    for column, history in enumerate(histories):
        row_count = history.count_rows_until(before - DAY)
        months, starts = np.unique(history.dates[:row_count].astype("datetime64[M]"), return_index=True)
        if len(months) < 2:
            continue
        averages = np.add.reduceat(history.prices[:row_count], starts) / np.diff(starts, append=row_count)
        sizes = compute_ewma(np.abs(np.diff(averages)), 12)
        ages = (before.astype("datetime64[M]") - months[1:]).astype(int) - 1
        is_recent = ages < len(changes)
        changes[ages[is_recent], column] = (np.diff(averages) / np.where(sizes > 0, sizes, 1))[is_recent]
    correlations = np.nan_to_num(pd.DataFrame(changes).corr(min_periods=MIN_SHARED_MONTHS).to_numpy())
    np.fill_diagonal(correlations, 1)
    return correlations
