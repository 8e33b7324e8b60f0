"""The dates on which a series' values became known."""

import datetime as dt

import numpy as np
import pandas as pd

from oilcast.markets.calendars import get_release_dates
from oilcast.markets.periods import DAY, STALE_DAYS, get_period_end, infer_period, to_days
from oilcast.params.series import SeriesParams

# A value that was stored later than this after its scheduled release is a backfill, not a late release.
MAX_RELEASE_DELAY_DAYS = 7
# A list of events is assumed to be complete for this long after its last entry.
EVENT_LIST_VALIDITY_DAYS = 366


def is_period_average(series: pd.Series, series_params: SeriesParams) -> bool:
    """Whether each value stands for its week, month or quarter, whichever day of it is the date."""
    period = infer_period(series)
    return period != "daily" and (period != "weekly" or series_params.is_market)


def get_observation_ends(series: pd.Series, series_params: SeriesParams) -> np.ndarray:
    """The last day that each value may cover, from which its `lag` counts."""
    dates, period = to_days(series.index), infer_period(series)
    # A weekly driver's lag counts from its date. With no lag, it may be a bar dated at the week's start.
    if period == "weekly" and not series_params.is_market and series_params.lag:
        return dates
    return get_period_end(dates, period)


def compute_known_dates(
    series: pd.Series, series_params: SeriesParams, vintages: pd.DataFrame | None, real_time: bool
) -> np.ndarray:
    """The date on which each value first became known. A late backfill can put these out of order."""
    observation_ends = get_observation_ends(series, series_params)
    earliest_dates = observation_ends + series_params.lag * DAY
    known_dates = earliest_dates
    if real_time:
        known_dates = np.maximum(earliest_dates, get_release_dates(observation_ends, series_params.release))
    if vintages is None:
        return known_dates
    first_rows = vintages.drop_duplicates("date").set_index("date").reindex(series.index)
    recorded_dates = to_days(first_rows["known"])
    is_recorded = (first_rows["kind"] == "released").to_numpy() & ~np.isnat(recorded_dates)
    if real_time:
        is_recorded = is_recorded | (recorded_dates <= known_dates + MAX_RELEASE_DELAY_DAYS * DAY)
    return np.where(is_recorded, np.maximum(recorded_dates, earliest_dates), known_dates)


def drop_running_period(series: pd.Series, series_params: SeriesParams, today: dt.date) -> pd.Series:
    """`series` without a last value that is the average of an unfinished week, month or quarter."""
    if not is_period_average(series, series_params):
        return series
    return series[get_period_end(to_days(series.index), infer_period(series)) < np.datetime64(today)]


def build_event_indicator(event_dates: pd.Index, series_params: SeriesParams, today: dt.date) -> pd.Series:
    """A daily series through `today`: 1 on each event's first weekday, or on the eve of a scheduled one."""
    weekdays = np.busday_offset(to_days(event_dates), 0, roll="forward")
    last_date = min(np.datetime64(today), weekdays.max() + EVENT_LIST_VALIDITY_DAYS * DAY)
    dates = np.arange(min(weekdays.min(), last_date) - 7 * DAY, last_date + DAY)
    tested_dates = (
        np.busday_offset(dates, 1, roll="backward") if series_params.transform == "scheduled" else dates
    )
    return pd.Series(np.isin(tested_dates, weekdays).astype(float), pd.DatetimeIndex(dates, name="date"))


def get_stale_days(series: pd.Series, series_params: SeriesParams) -> int:
    """Daily values that are released weekly are up to 13 days old before a release."""
    period = infer_period(series)
    is_released_weekly = period == "daily" and series_params.release in ("eia_weekly", "fed_weekly")
    return series_params.stale or STALE_DAYS["weekly" if is_released_weekly else period]
