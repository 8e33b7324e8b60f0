"""Times of day, and the trading date that a timestamp belongs to."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from oilcast.data.parsing.values.cells import Cells, format_cell, normalize_text
from oilcast.data.parsing.values.dates import SERIAL_DATE, TIME, parse_unix_time, split_compact_timestamp
from oilcast.markets.periods import get_period_end, get_weekday

type Zone = Literal["utc", "west", "other"]  # west of UTC; east of it, or not given

HOUR, DAY_SECONDS = 3600, 86_400
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6
EVENING = 17 * HOUR  # CME's energy session opens at 17:00 in Chicago
NOON = 12 * HOUR


@dataclass(frozen=True)
class Times:
    seconds: np.ndarray  # since midnight; 0 where a cell has no time
    zone: Zone


def parse_time(cell: Any) -> tuple[int, Zone] | None:
    """The seconds since midnight of a timestamp or clock time, and its time zone."""
    if isinstance(cell, dt.datetime | dt.time):
        return cell.hour * HOUR + cell.minute * 60 + cell.second, _classify_zone(f"{cell:%z}")
    if isinstance(cell, dt.timedelta):
        return cell.seconds, "other"
    text = split_compact_timestamp(normalize_text(format_cell(cell)))
    if time := parse_unix_time(text):
        return parse_time(time)
    if (serial := SERIAL_DATE.fullmatch(text)) and serial[2]:
        return round(float(f"0.{serial[2][1:]}") * DAY_SECONDS), "other"
    if not (match := TIME.search(f"0 {text}")):
        return None
    clock = match["clock"]
    clock_parts = clock.split(":") if ":" in clock else re.findall("..", clock)
    hours, minutes, seconds, *_ = [*map(int, clock_parts), 0]
    if match["meridiem"]:
        hours = hours % 12 + 12 * match["meridiem"].startswith("p")
    return hours * HOUR + minutes * 60 + seconds, _classify_zone(match["zone"].strip())


def _classify_zone(text: str) -> Zone:
    if re.fullmatch(r"(?=.)(z|utc|gmt)? ?(\+00:?(00)?)?", text):
        return "utc"
    return "west" if re.fullmatch(r".*-.*|[ecmp][sd]?t", text) else "other"


def parse_times(cells: Cells, allow_integers: bool = False) -> Times | None:
    """A column's times, or None if it has none. `allow_integers` accepts H, HHMM and HHMMSS."""
    if not len(cells):
        return None
    texts = [format_cell(cell) for cell in cells] if allow_integers else []
    if texts and all(text.isdecimal() and len(text) <= 6 for text in texts):
        numbers = np.array(list(map(int, texts)))
        numbers *= 10_000 if numbers.max() <= 24 else 100 if numbers.max() <= 2400 else 1
        return Times(numbers // 10_000 * HOUR + numbers // 100 % 100 * 60 + numbers % 100, "other")
    if not any(map(parse_time, cells[:: len(cells) // 50 + 1])):
        return None
    times = {cell: parse_time(cell) or (0, "other") for cell in set(cells)}
    zones = {zone for _, zone in times.values()}
    zone: Zone = "utc" if "utc" in zones else "west" if "west" in zones else "other"
    return Times(np.array([times[cell][0] for cell in cells]), zone)


def count_daily_timestamps(dates: np.ndarray, times: Times) -> np.ndarray:
    timestamps = np.unique(dates.astype(int) * (DAY_SECONDS + 1) + times.seconds)
    return np.unique(timestamps // (DAY_SECONDS + 1), return_counts=True)[1]


def compute_session_offsets(dates: np.ndarray, times: Times) -> np.ndarray:
    """The days (-1, 0 or 1) from each timestamp's calendar date to its trading date."""
    if (count_daily_timestamps(dates, times) > 1).mean() >= 0.5:
        return _compute_intraday_offsets(dates, times.seconds)
    weekdays, offsets = get_weekday(dates), np.zeros(len(dates), int)
    # Only east of UTC do exchanges close on a Sunday afternoon.
    is_late = times.seconds >= (EVENING if times.zone == "other" else NOON)
    late_counts = np.bincount(weekdays[is_late], minlength=7)
    opens_on_sunday = late_counts[SUNDAY] > 10 * (late_counts[FRIDAY] + late_counts[SATURDAY])
    is_month_end = dates[is_late] == get_period_end(dates[is_late], "monthly")
    is_local_month_start = (
        times.zone == "utc"
        and is_month_end.all()
        and late_counts[SATURDAY:].any()
        and not (times.seconds % 1800).any()
    )
    if opens_on_sunday or is_local_month_start:
        offsets[is_late & (is_local_month_start or (weekdays != FRIDAY))] = 1
        return offsets
    # Bars stamped at a close that falls after midnight run from Tuesday to Saturday.
    counts = np.bincount(weekdays, minlength=7)
    if (times.seconds < NOON).all() and counts[1:SUNDAY].all() and not counts[[MONDAY, SUNDAY]].any():
        offsets -= 1
    return offsets


def _compute_intraday_offsets(dates: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """A session that crosses midnight has bars on Sunday evening or on Saturday morning."""
    weekdays = get_weekday(dates)
    is_saturday, is_sunday = weekdays == SATURDAY, weekdays == SUNDAY
    if is_sunday.any() and not is_saturday.any() and seconds[is_sunday].min() >= NOON:
        week_starts = dates.astype(int) - (weekdays + 1) % 7
        return (seconds >= _get_weekly_minimum(week_starts, seconds, is_sunday)).astype(int)
    if is_saturday.any() and not is_sunday.any() and seconds[is_saturday].max() < NOON:
        week_starts = dates.astype(int) - weekdays
        is_early = -seconds >= _get_weekly_minimum(week_starts, -seconds, is_saturday)
        return -(is_early & (weekdays != MONDAY)).astype(int)
    return np.zeros(len(dates), int)


def _get_weekly_minimum(week_starts: np.ndarray, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each row, the minimum of the masked values in its week (or the next week that has any).

    The session boundary is taken per week because daylight saving time moves it.
    """
    weeks, inverse = np.unique(week_starts[mask], return_inverse=True)
    minima = np.full(len(weeks), DAY_SECONDS)
    np.minimum.at(minima, inverse, values[mask])
    return minima[np.searchsorted(weeks, week_starts).clip(max=len(weeks) - 1)]
