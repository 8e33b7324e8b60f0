"""Complete dates that are split over columns, or whose year stands in another cell."""

import re
from dataclasses import replace

from oilcast.data.parsing.tables.layout import Table
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import (
    Row,
    Sheet,
    format_cell,
    get_cell,
    list_filled_indices,
    normalize_text,
    sample_rows,
)
from oilcast.data.parsing.values.dates import YEAR, Month, expand_year, is_date, parse_date
from oilcast.data.parsing.values.labels import has_name
from oilcast.data.parsing.values.locales import get_month_number
from oilcast.data.parsing.values.numbers import is_number

MAX_TITLE_ROWS = 40
DAY_WITHOUT_YEAR = re.compile(r"(\d\d?)/(\d\d?)")


def complete_dates(sheet: Sheet) -> Sheet | None:
    """A sheet with complete dates and the same column numbers, or None if no rule applies."""
    return _complete_days(sheet) or join_date_columns(sheet) or _complete_months(sheet)


def fill_dates_down(table: Table) -> Sheet | None:
    """For a long table that has each date in the first of its rows only, as merged cells do."""
    rows, date_index = list(table.sheet.rows), table.date_index
    if table.is_side_by_side or 3 * len(table.dates_by_row) > 2 * (len(rows) - table.start):
        return None
    filled_count = 0
    for index in range(min(table.dates_by_row) + 1, len(rows)):
        row, previous_cell = rows[index], get_cell(rows[index - 1], date_index)
        # A row with nothing but a number has no key, so it cannot be another value of that date.
        is_record = len(list_filled_indices(row)) > 1 and any(map(is_number, row))
        follows_date = is_date(previous_cell, table.allows_numeric_dates)
        if is_record and get_cell(row, date_index) == "" and follows_date:
            rows[index] = [*row[:date_index], previous_cell, *row[date_index + 1 :]]
            filled_count += 1
    return replace(table.sheet, rows=rows) if 2 * filled_count >= len(table.dates_by_row) else None


def _complete_days(sheet: Sheet) -> Sheet | None:
    """For rows such as 2024-Jan, 01/05, 73.81, 01/12, 72.68: the month gives the year and the order."""

    def complete_row(row: Row) -> Row:
        month = parse_date(get_cell(row, 0))
        if not isinstance(month, Month):
            return row
        completed = list(row)
        for index, cell in enumerate(row):
            match = DAY_WITHOUT_YEAR.fullmatch(format_cell(cell))
            if match and month.month in (numbers := [*map(int, match.groups())]):
                completed[0], completed[index] = "", f"{month:%Y-%m}-{sum(numbers) - month.month:02}"
        return completed

    sample = sample_rows(sheet.rows)
    if 2 * sum(complete_row(row) != row for row in sample) <= len(sample):
        return None
    return replace(sheet, rows=list(map(complete_row, sheet.rows)))


def _complete_months(sheet: Sheet) -> Sheet | None:
    """For month names in the first column, each under a heading or a first month that has the year."""
    rows, year = list(sheet.rows), ""
    month_numbers: set[int] = set()
    for row_index, row in enumerate(sheet.rows):
        text = format_cell(get_cell(row, 0))
        if len(years := YEAR.findall(text)) == 1:
            year, month_numbers = years[0], set()
        elif year and (number := _get_month_number(text)):
            # Past the turn of the year, the heading no longer applies.
            if {number, *month_numbers} >= {1, 12} and len(month_numbers) < 10:
                return None
            month_numbers.add(number)
            rows[row_index] = [f"{year}-{number:02}", *row[1:]]
    return None if rows == sheet.rows else replace(sheet, rows=rows)


def _get_month_number(text: str) -> int | None:
    return get_month_number(normalize_text(text).rstrip("."))


def join_date_columns(sheet: Sheet) -> Sheet | None:
    """Replace year, month and day columns by one date column. Column numbers stay the same."""
    start, indices, quarter_index = _find_named_parts(sheet) or _find_unnamed_parts(sheet) or (0, [], None)
    if not indices:
        return None
    rows, previous_parts = [list(row) for row in sheet.rows], [""] * len(indices)
    has_short_years = start and has_name([str(rows[start - 1][indices[0]])], labels.YEAR_NAME)
    for row in rows[start:]:
        parts = [format_cell(get_cell(row, index)) for index in indices]
        if not any(parts) or not any(map(is_number, row)):
            continue
        # A year or month is often written only where it changes.
        if parts[-1]:
            parts = [part or previous for part, previous in zip(parts, previous_parts, strict=True)]
        previous_parts = list(parts)
        if has_short_years and len(parts[0]) == 2 and parts[0].isdecimal():
            parts[0] = str(expand_year(parts[0]))
        if quarter_index is not None and parts[-1].isdecimal():
            parts[-1] = f"Q{parts[-1]}"
        row.extend([""] * (max(indices) + 1 - len(row)))
        for index in indices:
            row[index] = ""
        row[min(indices)] = "-".join(filter(None, parts))
    if start:
        header = rows[start - 1]
        for index in indices:
            header[index] = "date" if index == min(indices) else ""
    cells = [cell for row in sample_rows(rows[start:]) if (cell := get_cell(row, min(indices))) != ""]
    return replace(sheet, rows=rows) if 2 * sum(map(is_date, cells)) > len(cells) else None


def _find_named_parts(sheet: Sheet) -> tuple[int, list[int], int | None] | None:
    """The first data row, the indices of the parts from year to day, and the index of a quarter column."""
    patterns = [
        f"((trade|trading|obs|observation|price|report|calendar|date|year) )?({name})"
        for name in (labels.YEAR_NAME, labels.MONTH_NAME, labels.DAY_NAME, labels.QUARTER_NAME)
    ]
    for row_index, row in enumerate(sheet.rows[:MAX_TITLE_ROWS]):
        names = [(i, cell) for i, cell in enumerate(row[:50]) if isinstance(cell, str) and cell[:1].isalpha()]
        year, month, day, quarter = (
            next((index for index, name in names if has_name([name], pattern)), None) for pattern in patterns
        )
        body = sample_rows(sheet.rows[row_index + 1 :], 6) if names else []
        if day is not None and not any(re.search(r"\d", str(get_cell(r, day))) for r in body):
            day = None  # weekday names
        if month is not None or day is not None:
            quarter = None
        indices = [index for index in (year, month, day, quarter) if index is not None]
        if len(indices) < 2:
            continue
        dates = [parse_date(cell) for body_row in body for cell in body_row[:50]]
        if 2 * sum(date is not None and not isinstance(date, Month) for date in dates) >= len(body):
            return None  # the table also has complete dates
        if month is None and day is not None and all(is_number(get_cell(r, day)) for r in body[:3]):
            return None  # the day of the year
        return row_index + 1, indices, quarter
    return None


def _find_unnamed_parts(sheet: Sheet) -> tuple[int, list[int], None] | None:
    """A year in the first column, followed by month names or the numbers 1 to 12, and possibly days."""
    records = [
        (index, [format_cell(cell) for cell in row[:3]])
        for index, row in enumerate(sheet.rows)
        if len(row) > 2 and YEAR.fullmatch(format_cell(row[0]))
    ]
    if not records or 2 * len(records) < len(sheet.rows) - MAX_TITLE_ROWS:
        return None
    months = {parts[1] for _, parts in records}
    has_month_numbers = {month.lstrip("0") for month in months} == set(map(str, range(1, 13)))
    if not has_month_numbers and not all(map(_get_month_number, months)):
        return None
    has_days = len({(year, month) for _, (year, month, _) in records}) < len(records) / 2 and all(
        parts[2].isdecimal() and int(parts[2]) <= 31 for _, parts in records
    )
    start = records[0][0]
    has_header = start > 0 and len(sheet.rows[start - 1]) > 2
    return start if has_header else 0, [0, 1, 2] if has_days else [0, 1], None
