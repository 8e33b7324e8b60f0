"""A series' frequency, and the weeks, months and quarters that contain its dates."""

from typing import Literal

import numpy as np
import pandas as pd

from oilcast.markets.definitions import Sampling

type Period = Literal["daily", "weekly", "monthly", "quarterly"]

DAY, MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
TICKS_PER_DAY = {unit: 86_400 * 1000**power for power, unit in enumerate(["s", "ms", "us", "ns"])}
SAMPLINGS: tuple[Sampling, ...] = ("daily", "weekly", "monthly")
PERIODS: tuple[Period, ...] = (*SAMPLINGS, "quarterly")
# The smallest median gap, in days, of a weekly, a monthly and a quarterly series.
MIN_MEDIAN_GAPS = (5, 20, 75)
STEPS_PER_YEAR: dict[Sampling, int] = {"daily": 252, "weekly": 52, "monthly": 12}
# Days for which a published value stays in use, unless the series sets `stale`.
STALE_DAYS: dict[Period, int] = {"daily": 7, "weekly": 14, "monthly": 45, "quarterly": 135}
MIN_TRAINING_ROWS: dict[Sampling, int] = {"daily": 480, "weekly": 150, "monthly": 60}


def to_days(dates: pd.Index | pd.Series) -> np.ndarray:
    if isinstance(dates, pd.DatetimeIndex) and dates.tz is None and not dates.hasnans:
        # Integer division is ten times as fast as NumPy's cast.
        return (dates.values.view(np.int64) // TICKS_PER_DAY[dates.unit]).view("datetime64[D]")
    return np.asarray(dates, dtype="datetime64[D]")


def get_weekday(dates: np.ndarray) -> np.ndarray:
    """0 for Monday to 6 for Sunday."""
    return (dates.astype(int) + 3) % 7


def classify_gaps(gaps: np.ndarray) -> np.ndarray:
    """For each gap in days, the index in PERIODS of the period that it is typical of."""
    return np.searchsorted(MIN_MEDIAN_GAPS, gaps, side="right")


def infer_period(series: pd.Series) -> Period:
    index = series.index
    if len(index) < 2:
        return "daily"
    # The median of non-negative gaps is at most twice their mean, which takes no sort.
    if index.is_monotonic_increasing:
        first_date, last_date = index.values[[0, -1]].astype("datetime64[D]").view(np.int64)
        if 2 * (last_date - first_date) < MIN_MEDIAN_GAPS[0] * (len(index) - 1):
            return "daily"
    return PERIODS[classify_gaps(np.median(np.diff(to_days(index)).astype(int)))]


def infer_frequency(series: pd.Series) -> Sampling:
    """The period as a market's sampling. Only a driver can be quarterly: see `infer_period`."""
    period = infer_period(series)
    return "monthly" if period == "quarterly" else period


def get_period_end(
    dates: np.ndarray, sampling: Period | Literal["yearly"], ahead: int | np.ndarray = 0
) -> np.ndarray:
    """The last calendar day of the period `ahead` periods after each date's own. Weeks end on Friday."""
    if sampling == "daily":
        return dates + ahead * DAY
    if sampling == "weekly":
        return np.busday_offset(dates, ahead, roll="forward", weekmask="Fri")
    month_count = {"monthly": 1, "quarterly": 3, "yearly": 12}[sampling]
    next_starts = (dates.astype("datetime64[M]").astype(int) // month_count + ahead + 1) * month_count
    return next_starts.astype("datetime64[M]").astype("datetime64[D]") - DAY


def compute_period_averages(series: pd.Series, sampling: Period) -> pd.Series:
    """Each period's mean, indexed by the period's end. The last period may be unfinished."""
    period_ends = pd.DatetimeIndex(get_period_end(to_days(series.index), sampling), name="date")
    return series.groupby(period_ends).mean()
