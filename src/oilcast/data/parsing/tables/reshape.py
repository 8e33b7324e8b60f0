"""Convert pivot tables into sheets with one date column."""

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Any, Literal

from oilcast.data.parsing.tables.partial_dates import MAX_TITLE_ROWS
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import (
    Row,
    Sheet,
    format_cell,
    get_cell,
    list_filled_indices,
    normalize_text,
    quote_cell,
    sample_rows,
)
from oilcast.data.parsing.values.dates import (
    DATE_RANGE_SEPARATOR,
    YEAR,
    Month,
    is_date,
    parse_date,
    resolve_dates,
)
from oilcast.data.parsing.values.labels import has_name
from oilcast.data.parsing.values.locales import get_month_number, get_weekday_number
from oilcast.data.parsing.values.numbers import is_missing, is_number
from oilcast.errors import OilcastError

type PartKind = Literal["date", "year", "month", "day", "weekday"]

FISCAL_YEAR = re.compile(r"(?:fy ?)?((?:19|20)\d\d) ?[-/\u2013] ?(?:19|20)?(\d\d)", re.I)


@dataclass(frozen=True)
class _Axis:
    """A header row of dates or date parts."""

    kind: PartKind
    cells: dict[int, Any]  # by column index
    years: dict[int, str]  # from an adjacent row that spans several columns with each year
    stub_names: Row


def unpivot_table(sheet: Sheet, date_order: str | None) -> Sheet | None:
    """One row of date, series keys and value for each cell of a table that has dates or date parts across."""
    if not any(sum(map(is_number, row[:50])) > 1 for row in sample_rows(sheet.rows)):
        return None
    if {_classify_part(get_cell(row, 0)) for row in sheet.rows[1:5]} == {"weekday"} and len(sheet.rows) < 12:
        sheet = replace(sheet, rows=list(map(list, zip_longest(*sheet.rows, fillvalue=""))))
    for start in range(min(len(sheet.rows), MAX_TITLE_ROWS)):
        if axis := _read_axis(sheet, start):
            break
    else:
        return None
    records = list(_iter_pivot_records(sheet, start, axis))
    if axis.kind in ("month", "year"):
        records = _resolve_fiscal_years(records)
    if axis.kind == "weekday":
        records = _resolve_weekdays(records, axis, date_order)
    if 2 * sum(is_date(record.date, True) for record in sample_rows(records)) <= len(sample_rows(records)):
        return None
    key_count = max(len(record.keys) for record in records)
    rows = [[r.date, *r.keys, *["-"] * (key_count - len(r.keys)), r.value] for r in records]
    header = ["date", *["series id"] * key_count, ""]
    # The separator is kept because a semicolon is evidence of a decimal comma.
    separator = sheet.separator if sheet.separator == ";" else ""
    return Sheet([header, *rows], sheet.name, separator, [start + 1, *(r.row_number for r in records)])


def _classify_part(cell: Any) -> PartKind | None:
    text = normalize_text(format_cell(cell)).rstrip(".")
    if not text or len(text) > 40:
        return None
    if YEAR.fullmatch(text):
        return "year"
    if is_date(cell) or re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", text):
        return "date"
    if re.fullmatch(r"q[1-4]|m(0?[1-9]|1[0-2])|\d\d?[月월]", text) or get_month_number(text):
        return "month"
    is_weekday = text[0].isalpha() and get_weekday_number(text.removesuffix("-feira")) is not None
    return "weekday" if is_weekday else None


def _read_axis(sheet: Sheet, row_index: int, expected_kind: PartKind | None = None) -> _Axis | None:
    row = sheet.rows[row_index]
    filled = list_filled_indices(row)
    if len(filled) < 3:
        return None
    texts = {index: format_cell(row[index]) for index in filled}
    if len(fiscal := [i for i in filled if _is_fiscal_year(texts[i])]) > 1 and fiscal[0] > 0:
        return _Axis("year", {index: row[index] for index in fiscal}, {}, row[: fiscal[0]])
    counters = [index for index in filled if texts[index].isdecimal() and len(texts[index]) <= 2]
    kind: PartKind | None
    if len(counters) >= 12 and [int(texts[i]) for i in counters] == list(range(1, len(counters) + 1)):
        kind, indices = "month" if len(counters) == 12 else "day", counters
    elif any(is_number(row[i]) and not texts[i].isdecimal() for i in filled[:50]):
        return None
    else:
        kinds = {index: _classify_part(row[index]) for index in filled}
        counts = Counter(filter(None, kinds.values()))
        if counts["weekday"] >= 4:  # "Mar" is Tuesday in Spanish, French and Italian
            kinds = {i: "weekday" if normalize_text(texts[i]).startswith("mar") else kinds[i] for i in filled}
        kind = counts.most_common(1)[0][0] if counts else None
        indices = [index for index in filled if kinds[index] == kind]
    if kind is None or kind != (expected_kind or kind) or len(indices) < 2:
        return None
    if indices[0] == 0 and (kind != "date" or indices != filled):
        return None
    if 2 * len(indices) <= sum(index >= indices[0] for index in filled):
        return None
    below = sheet.rows[row_index + 1] if row_index + 1 < len(sheet.rows) else []
    if kind == "year":
        years = sorted(int(texts[index]) for index in indices)
        spans_months = sum(_classify_part(cell) in ("month", "date") for cell in below[indices[0] :]) > 1
        if years != list(range(years[0], years[0] + len(years))) or spans_months:
            return None
    spanning_years = _read_spanning_years(sheet.rows[row_index - 1] if row_index else [], indices, row, kind)
    return _Axis(kind, {index: row[index] for index in indices}, spanning_years, row[: indices[0]])


def _read_spanning_years(above: Row, indices: list[int], row: Row, kind: PartKind) -> dict[int, str]:
    """Each month column's year. A year's label may be anywhere above its run of months."""
    years = {i: format_cell(cell) for i, cell in enumerate(above) if YEAR.fullmatch(format_cell(cell))}
    if kind != "month" or not years or max(years) < indices[0]:
        return {}
    months = [
        date.month for i in indices if isinstance(date := parse_date(f"2000-{format_cell(row[i])}"), Month)
    ]
    if len(months) < len(indices):
        return {}
    steps = [later - earlier for earlier, later in pairwise(months)]
    direction = 1 if 2 * sum(step > 0 for step in steps) >= len(steps) else -1
    runs = [indices[:1]]
    for index, step in zip(indices[1:], steps, strict=True):
        if step * direction <= 0:
            runs.append([])
        runs[-1].append(index)
    years_by_index: dict[int, str] = {}
    for run in runs:
        run_years = {year for index, year in years.items() if run[0] <= index <= run[-1]}
        if len(run_years) != 1:
            raise OilcastError(
                f"The months in columns {run[0] + 1} to {run[-1] + 1} have {len(run_years)} years above "
                "them. Write one year above each run of months."
            )
        years_by_index |= dict.fromkeys(run, run_years.pop())
    return years_by_index


@dataclass(frozen=True)
class _PivotRecord:
    date: Any
    keys: list[str]
    value: Any
    row_number: int
    column_cell: Any


@dataclass(frozen=True)
class _YearAndPeriod:
    year: str  # a calendar year, or a fiscal year such as 2023-24
    period: str


def _iter_pivot_records(sheet: Sheet, start: int, axis: _Axis) -> Iterator[_PivotRecord]:
    title, title_year, row_year = "-", "", ""
    for row_index, row in enumerate(sheet.rows):
        filled = list_filled_indices(row)
        if len(filled) == 1 and (filled[0] not in axis.cells or not is_number(row[filled[0]])):
            text = format_cell(row[filled[0]])
            years = YEAR.findall(text)
            title_year = years[0] if len(years) == 1 else title_year
            dates = (DATE_RANGE_SEPARATOR.split(text)[0], f"2000-{text}")
            if not _classify_part(text) and not any(map(is_date, dates)):
                title = YEAR.sub("", text).strip() or title
            continue
        if row_index <= start or not filled:
            continue
        if new_axis := _read_axis(sheet, row_index, axis.kind):
            axis = new_axis
            continue
        values = [get_cell(row, index) for index in axis.cells]
        stub = [format_cell(get_cell(row, index)) for index in range(len(axis.stub_names))]
        has_only_years = all(value == "" or YEAR.fullmatch(format_cell(value)) for value in values)
        if (has_only_years and not any(stub)) or not any(map(is_number, values)):
            continue
        has_days = has_name(map(str, axis.stub_names), labels.DAY_NAME) and any(map(str.isdecimal, stub))
        has_own_dates = (axis.kind == "date" or bool(axis.years)) and not has_days
        is_day_table = has_name(map(str, axis.stub_names), "day")
        if (is_day_table or not has_own_dates) and has_name(stub, labels.TOTAL_NAME):
            continue
        parts, keys = ([], stub) if has_own_dates else _split_stub(stub, axis)
        year_parts = (p for p in parts if YEAR.fullmatch(p) or (axis.kind == "month" and _is_fiscal_year(p)))
        row_year = next(year_parts, row_year if parts else "")
        parts = [part for part in parts if part != row_year]
        for (index, cell), value in zip(axis.cells.items(), values, strict=True):
            if not is_missing(value):
                date = _join_parts(axis, cell, axis.years.get(index) or row_year or title_year, parts)
                row_keys = [title, *(key or "-" for key in keys)]
                yield _PivotRecord(date, row_keys, value, sheet.get_row_number(row_index), cell)


def _split_stub(stub: list[str], axis: _Axis) -> tuple[list[str], list[str]]:
    """A row's leading cells, as date parts (the day last) and series keys."""
    parts, days, keys = [], [], []
    has_year = any(map(YEAR.fullmatch, stub))
    for text, cell in zip(stub, axis.stub_names, strict=True):
        name = [format_cell(cell)]
        if text.isdecimal() and len(text) <= 2:
            if has_name(name, labels.DAY_NAME) or (name == [""] and axis.kind == "month" and not has_year):
                days.append(text)
            elif has_name(name, f"{labels.MONTH_NAME}|{labels.QUARTER_NAME}"):
                parts.append(text if has_name(name, labels.MONTH_NAME) else f"Q{text}")
            elif axis.kind != "weekday" and not has_name(name, "|no|nr|row|index"):
                keys.append(text)
            continue
        # One end of a range such as "Jan 1 to Jan 5, 2024" may lack the year.
        if _is_fiscal_year(text):
            parts.append(text)
        elif date := next(filter(is_date, DATE_RANGE_SEPARATOR.split(text)), None):
            parts.append(date)
        elif axis.kind != "weekday" and (_classify_part(text) or is_date(f"2000-{text}")):
            parts.append(text)
        elif text or not has_name(name, labels.YEAR_NAME):
            keys.append(text)
    return parts + days, keys


def _join_parts(axis: _Axis, cell: Any, year: str, row_parts: list[str]) -> Any:
    if axis.kind == "weekday":
        return row_parts[0] if len(row_parts) == 1 else " / ".join(row_parts)
    if axis.kind == "date" and not row_parts:
        return cell
    text = format_cell(cell)
    parts = {"year": [text, *row_parts], "month": [year, text, *row_parts], "day": [year, *row_parts, text]}
    if axis.kind in ("year", "month") and len(parts[axis.kind]) == 2 and parts[axis.kind][0]:
        return _YearAndPeriod(*parts[axis.kind])
    *_, month, day = ["", *parts.get(axis.kind, [text, *row_parts])]
    if isinstance(date := parse_date(month), Month):
        return f"{date:%Y-%m}-{day}"
    # Without a year, "Jan-05" would be misread as a month.
    return "-".join(parts[axis.kind]) if parts.get(axis.kind, [""])[0] else f"{text} (no year)"


def _is_fiscal_year(text: str) -> bool:
    match = FISCAL_YEAR.fullmatch(text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def _resolve_fiscal_years(records: list[_PivotRecord]) -> list[_PivotRecord]:
    """Replace each `_YearAndPeriod` by a date. Months after December are in a fiscal year's second year."""
    periods = dict.fromkeys(r.date.period for r in records if isinstance(r.date, _YearAndPeriod))
    dates = {period: parse_date(f"2000-{period}") for period in periods}
    months = {period: date.month for period, date in dates.items() if type(date) is Month}
    # Empty cells leave no record, so the order of the months is that of the year with the most records.
    by_year: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for record in records:
        if isinstance(record.date, _YearAndPeriod) and record.date.period in months:
            by_year[record.date.year, *record.keys].append(months[record.date.period])
    order = max(by_year.values(), key=len, default=[])
    is_fiscal = order not in (sorted(order), sorted(order, reverse=True))
    is_fiscal = is_fiscal and all((later - earlier) % 12 == 1 for earlier, later in pairwise(order))
    # Calendar years that start in mid-year may list their months in order of appearance.
    if is_fiscal and YEAR.fullmatch((first := min(by_year))[0]) and min(by_year[first]) == order[0]:
        is_fiscal = False
    resolved = []
    for record in records:
        if isinstance(date := record.date, _YearAndPeriod):
            match = FISCAL_YEAR.fullmatch(date.year)
            if is_fiscal != bool(match):
                raise OilcastError(
                    f"The year of the months under {quote_cell(date.year)} is ambiguous. Give a calendar "
                    "year the months from January, or write a fiscal year as 2023-24 with all its months."
                )
            year = int(match[1]) + (months.get(date.period, 12) < order[0]) if match else date.year
            record = replace(record, date=f"{year}-{date.period}")
        resolved.append(record)
    return resolved


def _resolve_weekdays(records: list[_PivotRecord], axis: _Axis, date_order: str | None) -> list[_PivotRecord]:
    """Replace each week's date by the date of the record's weekday in that week."""
    parsed_dates = [date for record in records if (date := parse_date(record.date))]
    if not parsed_dates:
        return []
    for record in records:
        if not is_date(record.date):
            raise OilcastError(f"Row {record.row_number} has no readable date of a week. Correct it.")
    cells, row_numbers = [r.date for r in records], [r.row_number for r in records]
    week_dates, _ = resolve_dates(parsed_dates, cells, row_numbers, date_order)
    names = list(map(str, axis.stub_names))
    is_end, is_start = has_name(names, ".*end.*"), has_name(names, ".*(start|begin|commenc|week of).*")
    weekdays = {
        cell: get_weekday_number(normalize_text(cell).rstrip(".").removesuffix("-feira")) or 0
        for cell in axis.cells.values()
    }
    first_weekday = next(iter(weekdays.values()))
    resolved = []
    for record, week_date in zip(records, week_dates.tolist(), strict=True):
        weekday, week_weekday = weekdays[record.column_cell], week_date.weekday()
        if week_weekday < 5 or week_weekday in weekdays.values():
            offset = (weekday - first_weekday) % 7 - (week_weekday - first_weekday) % 7
        elif is_end != is_start:
            offset = -((week_weekday - weekday) % 7) if is_end else (weekday - week_weekday) % 7
        else:
            raise OilcastError(
                f"The week in row {record.row_number}, {quote_cell(record.date)}, is dated on a weekend, "
                "which is ambiguous. Name the column 'week ending' or 'week starting'."
            )
        resolved.append(replace(record, date=week_date + dt.timedelta(offset)))
    return resolved
