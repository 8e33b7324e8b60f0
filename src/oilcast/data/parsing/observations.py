"""Reduce a file's rows to one observation for each date."""

import numpy as np

from oilcast.data.parsing.values.times import FRIDAY, SATURDAY, SUNDAY
from oilcast.errors import OilcastError
from oilcast.markets.calendars import get_holidays
from oilcast.markets.periods import DAY, get_period_end, get_weekday

MIN_FILLED_SHARE = 0.9
MIN_MIXED_FILL_ROWS = 10
# Rounding leaves interpolated values a second difference of at most this share of a typical daily change.
INTERPOLATION_TOLERANCE = 0.05


def select_unique_rows(
    dates: np.ndarray,
    values: np.ndarray,
    row_numbers: np.ndarray,
    keys: np.ndarray | None = None,
    intraday_order: np.ndarray | None = None,
) -> np.ndarray:
    """The indices of one row for each date and integer key, sorted by both.

    A repeated row counts once and the last intraday bar is taken. Other conflicting values raise.
    """
    zeros = np.zeros(len(dates), int)
    days, keys = dates.astype(int), zeros if keys is None else keys
    times = zeros if intraday_order is None else intraday_order
    day_steps = np.diff(days)
    if ((day_steps > 0) | ((day_steps == 0) & (keys[1:] > keys[:-1]))).all():
        return np.arange(len(dates))
    order = np.lexsort((times, keys, days))
    days, keys, times, values = days[order], keys[order], times[order], values[order]
    is_repeated = (days[1:] == days[:-1]) & (keys[1:] == keys[:-1])
    is_different = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    if (conflicts := np.flatnonzero(is_repeated & (times[1:] == times[:-1]) & is_different)).size:
        index = conflicts[0]
        first, second = order[index], order[index + 1]
        raise OilcastError(
            f"{dates[first]} has two values: {values[index]:.10g} in row {row_numbers[first]} and "
            f"{values[index + 1]:.10g} in row {row_numbers[second]}. "
            "Keep one value for each date, or add a column that names each row's series."
        )
    return order[np.r_[~is_repeated, True]]


def mask_filled_days(dates: np.ndarray, values: np.ndarray, calendar: str = "none") -> np.ndarray:
    """True for the rows of a trading-day series that were added to give it every calendar day.

    Weekends are filled if nearly all of them repeat an adjacent weekday, interpolate or are 0, while weekdays
    vary. Holidays of `calendar` that are filled in the same way count too. `dates` must be sorted and unique.
    """
    is_weekend = get_weekday(dates) >= SATURDAY
    is_filled, counts = np.zeros(len(dates), bool), np.bincount(get_weekday(dates), minlength=7)
    # Where Fridays trade and Saturdays do not, a Sunday holds only the first hours of Monday's session.
    has_weekdays = 2 * counts[FRIDAY] > counts[:FRIDAY].max() and not counts[SATURDAY]
    if has_weekdays and (calendar != "none" or counts[SUNDAY] > max(counts[FRIDAY] / 2, 2)):
        return is_weekend
    if is_weekend.sum() < 2 or 2 * is_weekend.sum() >= len(dates):
        return is_filled
    typical_change = np.median(np.abs(np.diff(values[~is_weekend])))
    if np.median(np.diff(dates[~is_weekend].astype(int))) > 1 or not typical_change:
        return is_filled
    is_edge = (dates < dates[~is_weekend][0]) | (dates > dates[~is_weekend][-1])
    if not (is_inner := is_weekend & ~is_edge).any():
        return is_filled
    is_midpoint = np.abs(np.diff(values, 2)) <= INTERPOLATION_TOLERANCE * typical_change
    repeats_previous = np.r_[False, values[1:] == values[:-1]]
    repeats_next = np.r_[values[:-1] == values[1:], False]
    for matches in (
        repeats_previous,
        repeats_next,
        values == 0,
        np.r_[False, is_midpoint, False],
        # The nearest weekday's value, or the mean of both. It takes more rows to rule out chance.
        is_weekend & (repeats_previous | repeats_next) & (is_inner.sum() >= MIN_MIXED_FILL_ROWS),
    ):
        if matches[is_inner].mean() >= MIN_FILLED_SHARE:
            return is_edge | (matches & (is_weekend | _mask_holidays(dates, calendar)))
    return is_filled


def _mask_holidays(dates: np.ndarray, calendar: str) -> np.ndarray:
    """New Year's Day and Christmas Day count under any calendar."""
    is_christmas = get_period_end(dates, "yearly") - dates == 6 * DAY
    return is_christmas | (dates == dates.astype("datetime64[Y]")) | np.isin(dates, get_holidays(calendar))
