"""Series on the dates on which their values became public."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.data.publication import get_stale_days
from oilcast.data.snapshot import Snapshot
from oilcast.data.vintages import restate_previous_values
from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, Period, get_period_end, infer_frequency, infer_period, to_days
from oilcast.params.series import SeriesParams

# The age in days beyond which a newer value is due.
MAX_CURRENT_AGE: dict[Period, int] = {"weekly": 7, "monthly": 31, "quarterly": 92}
MIN_REGRESSION_ROWS = 60


@dataclass(frozen=True)
class AlignedDriver:
    values: np.ndarray  # the newest published value; NaN before the first, and once it is stale
    is_late: np.ndarray  # a newer value was due
    rolls: np.ndarray  # the part of the change since the date before that is a roll or a revision; may be NaN


def shift_to_period_end(series: pd.Series) -> pd.Series:
    """A market's weekly or monthly averages, dated at the end of their periods."""
    if (sampling := infer_frequency(series)) == "daily":
        return series
    ends = get_period_end(to_days(series.index), sampling)
    if len(repeated_ends := ends[1:][ends[1:] == ends[:-1]]):
        raise OilcastError(
            f"{series.name} is {sampling}, but has two values for the period ending {repeated_ends[0]}. "
            "Keep one value for each period."
        )
    return series.set_axis(pd.DatetimeIndex(ends, name="date"))


def align_by_publication(
    snapshot: Snapshot, name: str, series_params: SeriesParams, dates: np.ndarray
) -> AlignedDriver:
    """`dates` must be sorted."""
    if name not in snapshot or (series := snapshot[name]).empty:
        return AlignedDriver(np.full(len(dates), np.nan), np.zeros(len(dates), bool), np.zeros(len(dates)))
    # As integers, on which NumPy is several times as fast as on dates.
    known_days, days = snapshot.get_known_dates(name, series_params).view(np.int64), dates.view(np.int64)
    offsets = days - days[0]
    daily_counts = np.bincount((known_days - days[0]).clip(0), minlength=offsets[-1] + 1)
    rows = daily_counts.cumsum()[offsets] - 1  # of the newest known value, without a binary search
    ages = days - known_days[rows]
    is_usable = (rows >= 0) & (ages <= get_stale_days(series, series_params))
    if (period := infer_period(series)) == "daily":
        is_late = is_usable & (ages > 0)
        ends = dates[is_late] + (1 - series_params.lag) * DAY
        is_late[is_late] = np.busday_count(ends - ages[is_late] * DAY, ends) > 0
    else:
        is_late = is_usable & (ages > MAX_CURRENT_AGE[period])
    rolls = np.zeros(len(dates))
    if (gaps := snapshot.get_roll_gaps(name, series_params)) is not None:
        is_unknown, gap_rows = np.isnan(gaps.to_numpy()), rows.clip(0)
        totals = np.where(is_unknown, 0.0, gaps.to_numpy()).cumsum()[gap_rows]
        rolls[1:] = np.where(np.diff(is_unknown.cumsum()[gap_rows]) > 0, np.nan, np.diff(totals))
    vintages = snapshot.vintages.get(name) if series_params.transform in ("return", "change") else None
    if vintages is not None and vintages["date"].duplicated().any():
        rolls[1:] += _compute_revision_gaps(series, vintages, rows.clip(0), series_params)
    return AlignedDriver(np.where(is_usable, series.to_numpy()[rows], np.nan), is_late, rolls)


def _compute_revision_gaps(
    series: pd.Series, vintages: pd.DataFrame, rows: np.ndarray, series_params: SeriesParams
) -> np.ndarray:
    """The part of each change between `rows` that revises the earlier value, as a new base year does."""
    values, restated = series.to_numpy(), restate_previous_values(series, vintages)
    if series_params.transform == "change" or (values <= 0).any() or (restated <= 0).any():
        return np.diff(np.r_[0, (restated - values[:-1]).cumsum()][rows])
    log_factors = np.r_[0, np.log(values[:-1] / restated).cumsum()]
    return -values[rows[1:]] * np.expm1(np.diff(log_factors[rows]))


def extrapolate_late_values(driver: AlignedDriver, volatility: np.ndarray) -> np.ndarray:
    """Scale a late index, such as OVX, by the change in the market's volatility since its last value.

    The elasticity is the slope of the index's log on log volatility over the rows so far, so an index that
    is unrelated to the market stays as it was.
    """
    if not len(late_rows := np.flatnonzero(driver.is_late)):
        return driver.values
    current_rows = np.flatnonzero(~driver.is_late & (driver.values > 0))
    x, y = np.log(volatility[current_rows]), np.log(driver.values[current_rows])
    count = np.searchsorted(current_rows, late_rows)
    sum_x, sum_y, sum_xx, sum_xy = (np.append(0, term.cumsum())[count] for term in (x, y, x * x, x * y))
    variance = count * sum_xx - sum_x**2
    is_estimable = (count >= MIN_REGRESSION_ROWS) & (variance > 1e-9)
    slope = np.divide(count * sum_xy - sum_x * sum_y, variance, out=np.zeros(len(count)), where=is_estimable)
    # For each late row, the row before its run of late rows.
    is_run_start = np.diff(late_rows, prepend=-2) > 1
    last_current = np.maximum.accumulate(np.where(is_run_start, late_rows - 1, 0)).clip(0)
    values = driver.values.astype(float)
    values[late_rows] *= (volatility[late_rows] / volatility[last_current]) ** slope.clip(0, 1)
    return values
