"""Date inference. The whole column determines the order of day and month."""

import datetime as dt
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from oilcast.data.parsing.values.cells import Cells, normalize_text, quote_cell, strip_text_marker
from oilcast.data.parsing.values.locales import get_month_number, get_weekday_number
from oilcast.errors import OilcastError

type DateParts = tuple[str, str, str]  # three numbers in an order that is not yet known
type ParsedDate = dt.date | DateParts

PART_INDICES = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # of year, month and day
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
SPREADSHEET_EPOCH = dt.date(1899, 12, 30)
MIN_YEAR, MAX_YEAR = 1700, 2199
FIRST_TWO_DIGIT_YEAR = 1946  # the start of the longest common oil price series
MAX_DATE_LENGTH = 80

TIME = re.compile(
    r"(?:(?<=\d)t|(?<=[\d일日]),? +(?:at |- )?)"
    r"(?P<clock>\d\d?:\d\d(?::\d\d)?|(?<=\d{8}.)\d{4}(?:\d\d)?)[\d.]*"
    r" ?(?P<meridiem>[ap]\.?m\b\.?)? ?(?P<zone>(?:[a-z]{1,4})? ?(?:[+-]\d\d:?(?:\d\d)?)?)"
    r"(?: ?\(.*\)| ?\[?[a-z]+/[a-z_]+\]?)?$"
)
PLAIN_DATE = re.compile(r"(\d\d?)[./](\d\d?)[./](\d{4})", re.A)
COMPACT_TIMESTAMP = re.compile(r"(20[0-4]\d(?:0[1-9]|1[0-2])[0-3]\d)([0-2]\d[0-5]\d(?:[0-5]\d)?)")
YEAR = re.compile(r"\b(?:19|20)\d\d\b")
DATE_RANGE_SEPARATOR = re.compile(r" +(?:to|-|\u2013|bis|au) +", re.I)
ISO_WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)")
UNIX_TIME = re.compile(r"(?:/date\()?(\d{9,10})(?:\d{3}){0,3}(?:\.\d+)?(?:\)/)?", re.I | re.A)
SERIAL_DATE = re.compile(r"([1-6]\d{4})([.,]\d+)?")
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+|[-+]?\d+([ ,]\d+)+(\.\d+)?|[\d.]+,\d+")
FILLER = re.compile(
    r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|del|thg|thang)\b|(?<=\d) ?(\u0433|\u0440|r|года|року)\.?$"
    r"|\(\w\)$| \[.*\]$|(\w요일|\w曜日|星期\w)$"
)
QUARTER = re.compile(
    r"(?P<year>\d{4})[-/: ]*[qt]0?(?P<quarter>[1-4])"
    r"|(?:[qt](?P<prefixed>[1-4])[-/ ']*|(?P<suffixed>[1-4])[qt][-/ ']*)"
    r"(?P<last_year>(?:19|20)\d\d|(?<=\D)\d\d)"
)
# One letter for each token: Y for a four-digit year, n for one or two digits, M for a word.
DAY_SHAPES = {
    "Ynn": "ymd",
    "YMn": "ymd",
    "YnM": "ydm",
    "nMY": "dmy",
    "nMn": "dmy",
    "MnY": "mdy",
    "MYn": "myd",
    "Mnn": "mdy",
}
MONTH_SHAPES = {"Yn": "ym", "YM": "ym", "nY": "my", "MY": "my", "Mn": "my"}


class Month(dt.date):
    """The first day of a month or quarter that was written without a day."""


class Quarter(Month):
    """The first day of a quarter."""


def parse_date(cell: Any, allow_numeric: bool = False) -> ParsedDate | None:
    """The local date. `allow_numeric` accepts spreadsheet serial numbers, Unix times and 202401."""
    if isinstance(cell, dt.date):
        return cell.date() if isinstance(cell, dt.datetime) else cell
    text = split_compact_timestamp(str(cell).removesuffix(".0"))
    try:
        if len(text) == 10 and text[4] == text[7] == "-" and text.isascii():
            return _build_date(text[:4], text[5:7], text[8:])
        if match := PLAIN_DATE.fullmatch(text):
            return match[1], match[2], match[3]
        if not 4 <= len(text) < MAX_DATE_LENGTH:
            return None
        if not (text.isascii() and text.isdigit()):
            text = TIME.sub("", strip_text_marker(normalize_text(text)))
        if len(text) == 8 and text.isdecimal() and text[:2] in ("19", "20"):
            return _build_date(text[:4], text[4:6], text[6:])
        if allow_numeric and (date := _parse_numeric_date(text)):
            return date
        # 2020.12 is a number, although it resembles a month.
        return None if NUMBER.fullmatch(text) else _parse_tokens(text)
    except ValueError:
        return None


def is_date(cell: Any, allow_numeric: bool = False) -> bool:
    return parse_date(cell, allow_numeric) is not None


def split_compact_timestamp(text: str) -> str:
    """202401311430 as '20240131 1430'. A Unix time in milliseconds at midnight stays as it is."""
    match = COMPACT_TIMESTAMP.fullmatch(text) if len(text) > 11 else None
    return f"{match[1]} {match[2]}" if match and int(text) % 86_400_000 else text


def expand_year(year: str) -> int:
    return FIRST_TWO_DIGIT_YEAR + (int(year) - FIRST_TWO_DIGIT_YEAR) % 100 if len(year) == 2 else int(year)


def parse_unix_time(text: str) -> dt.datetime | None:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, as UTC."""
    match = UNIX_TIME.fullmatch(text)
    return EPOCH + dt.timedelta(seconds=int(match[1])) if match else None


def _parse_numeric_date(text: str) -> dt.date | None:
    if re.fullmatch(r"(19|20)\d{4}", text):
        return _build_date(text[:4], text[4:], "")
    if serial := SERIAL_DATE.fullmatch(text):
        return SPREADSHEET_EPOCH + dt.timedelta(int(serial[1]))
    time = parse_unix_time(text)
    return time.date() if time and time.year <= MAX_YEAR else None


def _build_date(year: str, month: str, day: str) -> dt.date:
    year_number = expand_year(year)
    if not MIN_YEAR <= year_number <= MAX_YEAR or len(day) > 2:
        raise ValueError("out of range")
    return dt.date(year_number, int(month), int(day)) if day else Month(year_number, int(month), 1)


def _parse_tokens(text: str) -> ParsedDate | None:
    if match := QUARTER.fullmatch(text):
        quarter = int(match["quarter"] or match["prefixed"] or match["suffixed"])
        start = _build_date(match["year"] or match["last_year"], str(3 * quarter - 2), "")
        return Quarter(start.year, start.month, 1)
    if match := ISO_WEEK.fullmatch(text):
        return dt.date.fromisocalendar(int(match[1]), int(match[2]), 5)
    if len(ends := DATE_RANGE_SEPARATOR.split(text)) == 2 and is_date(ends[0]):
        # A period's value is not known before its end. An end such as "Jan-12" is no month here.
        return None if isinstance(end := parse_date(ends[1]), Month) else end
    text = re.sub(r"(?<=^\d{4})[-: ]?m(?=\d)", "-", FILLER.sub("", text.replace("-feira", "")))
    tokens = re.findall(r"\d+|[^\d\s/.,'()_年月日년월일\u2010-\u2015-]+", text)
    if len(tokens) == 4:
        tokens = _remove_weekday(tokens)
    shape = "".join(
        {1: "n", 2: "n", 4: "Y"}.get(len(token), "?") if token.isdecimal() else "M" for token in tokens
    )
    if shape in ("nnY", "nnn"):
        return _build_date(*tokens) if re.search("[年년]", text) else (tokens[0], tokens[1], tokens[2])
    order = DAY_SHAPES.get(shape) or MONTH_SHAPES.get(shape)
    # Excel writes a month as "Jan-24", whereas "Jan 24" is a day without a year.
    if order is None or (shape == "Mn" and " " in text and "'" not in text):
        return None
    parts = dict(zip(order, tokens, strict=True))
    if len(parts["y"]) == 1:  # a code such as WCESTUS1, which is not worth loading other languages for
        return None
    month = get_month_number(parts["m"]) if "M" in shape else parts["m"]
    return None if month is None else _build_date(parts["y"], str(month), parts.get("d", ""))


def _remove_weekday(tokens: list[str]) -> list[str]:
    if sum(token.isdecimal() for token in tokens) >= 2:
        for index in (-1, 0):
            if tokens[index].isalpha() and get_weekday_number(tokens[index]) is not None:
                return tokens[:-1] if index else tokens[1:]
    return tokens


def resolve_dates(
    parsed_dates: Sequence[ParsedDate], cells: Cells, row_numbers: Cells, order: str | None
) -> tuple[np.ndarray, str | None]:
    """A column's dates, and the order of day and month if any cell depends on it."""
    distinct = list(dict.fromkeys(parsed_dates))

    def describe_row(date: ParsedDate) -> str:
        index = parsed_dates.index(date)
        return f"row {row_numbers[index]}, {quote_cell(cells[index])},"

    months = [date for date in distinct if isinstance(date, Month)]
    if 0 < len(months) < len(distinct):
        raise OilcastError(
            f"The date in {describe_row(months[0])} is a whole month, but other rows are days. "
            "Keep one frequency."
        )
    unordered = [date for date in distinct if isinstance(date, tuple)]
    candidates, mismatches = {}, []
    for candidate in [order or "ymd"] if order or not unordered else PART_INDICES:
        ordinals = list(takewhile(bool, (_to_ordinal(date, candidate) for date in distinct)))
        if len(ordinals) < len(distinct):
            mismatches.append(f"{describe_row(distinct[len(ordinals)])} is not {candidate}")
        else:
            days = np.array(ordinals, dtype=int) - EPOCH.toordinal()
            candidates[candidate] = days.astype("datetime64[D]")
    if not candidates:
        raise OilcastError(
            f"The dates fit no single order of day and month: {'; '.join(mismatches[:2])}. Correct them."
        )
    (order, dates), *alternatives = _filter_plausible_orders(candidates).items()
    for other_order, other_dates in alternatives:
        if (differing := np.flatnonzero(dates != other_dates)).size:
            index = differing[0]
            raise OilcastError(
                f"The order of day and month is ambiguous: {describe_row(distinct[index])} could be "
                f"{dates[index]} or {other_dates[index]}. "
                f"Give --date-order {order} or {other_order} (date_order in params.yaml)."
            )
    if 0 < len(unordered) < len(distinct) and not _is_monotonic(dates):
        raise OilcastError(
            f"Dates such as {describe_row(unordered[0])} are out of order with those of another format. "
            "A spreadsheet may have swapped some days and months. Export the file again."
        )
    if len(distinct) < len(parsed_dates):
        indices = {date: index for index, date in enumerate(distinct)}
        dates = dates[[indices[date] for date in parsed_dates]]
    return dates, order if unordered else None


def _to_ordinal(date: ParsedDate, order: str) -> int | None:
    if isinstance(date, dt.date):
        return date.toordinal()
    year_index, month_index, day_index = PART_INDICES[order]
    try:
        return _build_date(date[year_index], date[month_index], date[day_index]).toordinal()
    except ValueError:
        return None


def _is_monotonic(dates: np.ndarray) -> bool:
    steps = np.diff(dates).astype(int)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _filter_plausible_orders(candidates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Discard an order only if it gives an implausible series and another order does not."""
    steps = {
        order: np.abs(np.diff(dates).astype(int)) for order, dates in candidates.items() if len(dates) > 1
    }
    # Reading the day as the year puts consecutive rows a year apart.
    candidates = {order: candidates[order] for order in steps if np.median(steps[order]) < 300} or candidates
    # The first days of more than twelve months or quarters are not the first days of each January.
    regular = {
        order: dates
        for order, dates in candidates.items()
        if len(dates) > 12 and _is_monotonic(dates) and steps[order].max() <= 92
    }
    return regular or candidates
