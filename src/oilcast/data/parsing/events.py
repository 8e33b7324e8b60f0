"""Read a list of event dates, such as OPEC meetings."""

import re

import numpy as np
import pandas as pd

from oilcast.data.parsing.files.sheets import Source, open_source, read_sheets
from oilcast.data.parsing.records import read_date_column
from oilcast.data.parsing.tables.partial_dates import join_date_columns
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import (
    Row,
    Sheet,
    format_cell,
    get_cell,
    quote_cell,
    sample_rows,
    split_words,
)
from oilcast.data.parsing.values.dates import Month, is_date, parse_date
from oilcast.data.parsing.values.labels import has_name
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

MAX_SEARCHED_COLUMNS = 50
MAX_CONSECUTIVE_EVENTS = 500
UNSET_FLAGS = ("", "0", "0.0", "false", "no", "n", "-")


def read_event_dates(source: Source, series_params: SeriesParams | None = None) -> pd.DatetimeIndex:
    """Sorted, unique dates. Other columns are ignored, except for the flags in a calendar of all days."""
    series_params = series_params or SeriesParams()
    with open_source(source) as content:
        sheets = [_join_split_dates(sheet) for sheet in read_sheets(content)]
        sheet, index, start = _select_date_column(sheets, series_params)
        numbered_rows = enumerate(sheet.rows, 1)
        rows = {number: row for number, row in numbered_rows if _is_event_row(row, index, number > start)}
        cells = [row[index] for row in rows.values()]
        if months := [cell for cell in cells if isinstance(parse_date(cell), Month)]:
            raise OilcastError(f"The event date {quote_cell(months[0])} has no day. Write it as 2024-06-02.")
        dates = read_date_column(cells, np.array(list(rows)), series_params.date_order)
        is_event = _mask_flagged_rows(list(rows.values()), dates) & ~np.isnat(dates)
        return pd.DatetimeIndex(np.unique(dates[is_event]), name="date")


def _join_split_dates(sheet: Sheet) -> Sheet:
    """Join the cells of dates that the separator split, such as an unquoted "June 2, 2024"."""
    sample = sample_rows(sheet.rows)
    if 2 * sum(any(map(is_date, row)) for row in sample) > len(sample) and sheet.separator != " ":
        return sheet
    lines = [[" ".join(map(format_cell, row))] for row in sheet.rows]
    if 2 * sum(is_date(line[0]) for line in sample_rows(lines)) >= len(sample):
        return Sheet(lines, sheet.name)
    return join_date_columns(sheet) or sheet


def _select_date_column(sheets: list[Sheet], series_params: SeriesParams) -> tuple[Sheet, int, int]:
    """The sheet, the column index and the index of the first dated row."""
    candidates = {}
    for sheet in sheets:
        sample = sample_rows([row for row in sheet.rows if any(row)])
        # Under a date's name, a number is a serial date or a Unix time.
        is_named = [
            any(has_name([str(get_cell(row, i))], labels.DATE_NAME) for row in sample[:5])
            for i in range(MAX_SEARCHED_COLUMNS)
        ]
        counts = [sum(is_date(get_cell(row, i), named) for row in sample) for i, named in enumerate(is_named)]
        for index, count in enumerate(counts):
            if 2 * count > max(counts):
                start = next(
                    i for i, row in enumerate(sheet.rows) if is_date(get_cell(row, index), is_named[index])
                )
                name = format_cell(get_cell(sheet.rows[start - 1], index)) if start else ""
                candidates[sheet, index, start] = name
    if not candidates:
        raise OilcastError("The file has no dates. List one on each line, such as 2024-06-02.")
    matches = list(candidates)
    if len(matches) > 1 and series_params.column is not None:
        words = set(split_words(series_params.column))
        matches = [
            c for c in matches if words <= {*split_words(f"{c[0].name} {candidates[c]}"), str(c[1] + 1)}
        ]
    elif len({sheet for sheet, _, _ in matches}) == 1:
        matches = [c for c in matches if has_name([candidates[c]], labels.DATE_NAME)] or matches
    if len(matches) != 1:
        names = (
            f"{sheet.name} {name or index + 1}".strip() for (sheet, index, _), name in candidates.items()
        )
        raise OilcastError(
            f"The date column is ambiguous. Give one of {', '.join(map(quote_cell, names))} with --column."
        )
    return matches[0]


def _is_event_row(row: Row, index: int, is_below_header: bool) -> bool:
    """True also for a malformed date, so that it is reported; False for titles, years and notes."""
    cell = get_cell(row, index)
    text = format_cell(cell)
    if is_date(cell) or (len(re.findall(r"\d+", text)) > 2 and len(text.split()) == 1):
        return True
    is_note = re.match(r"#|\*|(source|note)s?\b", text, re.I) or re.fullmatch(r"\d{4}", text)
    return is_below_header and not is_note and re.search(r"\d", text) is not None


def _mask_flagged_rows(rows: list[Row], dates: np.ndarray) -> np.ndarray:
    """All rows, unless they are a calendar of days or weeks in which a column marks the events."""
    gaps = np.diff(np.unique(dates[~np.isnat(dates)])).astype(int)
    if not len(gaps) or np.median(gaps) > 7:
        return np.ones(len(rows), bool)
    masks = []
    for index in range(min(max(map(len, rows)), MAX_SEARCHED_COLUMNS)):
        flags = [format_cell(get_cell(row, index)).lower() for row in rows]
        is_set = ~np.isin(flags, UNSET_FLAGS)
        if 0 < is_set.mean() < 0.5:
            masks.append(is_set)
    if len(masks) > 1 or (not masks and len(gaps) > MAX_CONSECUTIVE_EVENTS and np.median(gaps) == 1):
        raise OilcastError(
            f"The file is a calendar with {len(masks)} columns that mark events; expected 1. "
            "Keep one column of 0 and 1, or list only the events' dates."
        )
    return masks[0] if masks else np.ones(len(rows), bool)
