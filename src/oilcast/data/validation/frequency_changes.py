"""Series whose frequency is not the same throughout."""

import numpy as np
import pandas as pd

from oilcast.markets.periods import (
    MIN_TRAINING_ROWS,
    PERIODS,
    classify_gaps,
    infer_frequency,
    infer_period,
    to_days,
)
from oilcast.params.series import SeriesParams

# Consecutive gaps of another period that count as a change of frequency.
MIN_RUN_LENGTH = 4
RECENT_ROWS = 20


def find_frequency_changes(series: pd.Series) -> np.ndarray:
    """Whether each row starts a section whose gaps are those of another period than the series' own."""
    gap_periods = classify_gaps(np.diff(to_days(series.index)).astype(int))
    starts, _ = _find_runs(gap_periods != PERIODS.index(infer_period(series)))
    is_change = np.zeros(len(series), dtype=bool)
    is_change[starts + 1] = True
    return is_change


def drop_coarser_start(series: pd.Series, series_params: SeriesParams) -> pd.Series:
    """`series` without an initial section of a lower frequency, if enough rows remain."""
    gap_periods = classify_gaps(np.diff(to_days(series.index)).astype(int))
    is_coarser = gap_periods > PERIODS.index(infer_period(series.iloc[-RECENT_ROWS:]))
    _, ends = _find_runs(is_coarser)
    if not len(ends) or is_coarser[: ends[-1]].mean() < 0.5:
        return series
    # The row that ends the last long gap may still be an average, so it is dropped too.
    remainder = series.iloc[ends[-1] + 1 :]
    min_row_count = (
        RECENT_ROWS if not series_params.is_market else MIN_TRAINING_ROWS[infer_frequency(remainder)] + 1
    )
    return remainder if len(remainder) >= min_row_count else series


def _find_runs(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and end (exclusive) indices of the runs of at least MIN_RUN_LENGTH true values."""
    starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    is_long = ends - starts >= MIN_RUN_LENGTH
    return starts[is_long], ends[is_long]
