"""Extract a table's dates and values. A row of data is either read or reported, never skipped."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oilcast.data.parsing.tables.layout import Table
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import (
    Cells,
    Row,
    format_cell,
    get_cell,
    list_filled_indices,
    quote_cell,
)
from oilcast.data.parsing.values.dates import Month, Quarter, parse_date, resolve_dates
from oilcast.data.parsing.values.labels import has_name
from oilcast.data.parsing.values.numbers import is_missing, is_number, parse_number, resolve_numbers
from oilcast.data.parsing.values.times import (
    Times,
    compute_session_offsets,
    count_daily_timestamps,
    parse_times,
)
from oilcast.errors import OilcastError
from oilcast.markets.periods import get_period_end
from oilcast.notes import Note
from oilcast.params.series import SeriesParams

MALFORMED_DATE = re.compile(r"\W*(\d+[-/. ]+\w+[-/. ]+\d|[a-z]{3,9}\.? \d\d?,? \d|\d{4}[-/]\d*[-/]?$)", re.I)
# EIA and BLS number the annual average as month 13.
ANNUAL_PERIOD = re.compile(r"(19|20)\d\d([-/ ]?m?13)?", re.I)
MIN_SUBTOTAL_ROWS = 3
CLOCK_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.I)


@dataclass(frozen=True)
class Records:
    record_indices: np.ndarray  # among the table's dated rows
    row_numbers: np.ndarray
    dates: np.ndarray  # trading dates
    values: np.ndarray  # rows by value columns; NaN where missing
    intraday_order: np.ndarray | None  # increases with the timestamp, if a date has several
    date_order: str | None
    decimal: str
    notes: tuple[Note, ...] = ()


def find_time_index(table: Table) -> int | None:
    """A separate column with the time of day."""
    for index in table.column_indices:
        names, cell = table.get_labels(index), get_cell(table.sample[0], index)
        if has_name(names, labels.AUXILIARY_DATE_NAME):
            continue
        if isinstance(cell, dt.time | dt.timedelta) or CLOCK_TIME.fullmatch(str(cell).strip()):
            return index
        if has_name(names, labels.TIME_NAME) and parse_times(table.get_sample(index), allow_integers=True):
            return index
    return None


def find_vintage_index(table: Table) -> int | None:
    """A column with the date on which each value was published."""
    for index in table.column_indices:
        is_named = has_name(table.get_labels(index), labels.VINTAGE_NAME)
        if is_named and any(parse_date(cell, True) for cell in table.get_sample(index)):
            return index
    return None


def read_records(
    table: Table, value_indices: Sequence[int], record_indices: np.ndarray | None, series_params: SeriesParams
) -> Records:
    """The values of some columns in the dated rows at `record_indices`, or in all of them."""
    if table.ambiguous_date_index is not None and max(value_indices) > table.ambiguous_date_index:
        raise OilcastError(
            f"Column {max(value_indices) + 1} could be dated by column {table.date_index + 1} or by column "
            f"{table.ambiguous_date_index + 1}, which holds different dates. Delete the one that "
            "does not apply."
        )
    date_cells = table.get_cells(table.date_index)
    record_indices = np.arange(len(date_cells)) if record_indices is None else record_indices
    if table.sheet.columns is not None:
        row_numbers = record_indices + table.sheet.get_row_number(1)
        dates, order, times = date_cells[record_indices], None, None
    else:
        _check_undated_rows(table, value_indices)
        row_indices = np.array(list(table.dates_by_row))
        is_data_row = _mask_data_rows(table, row_indices[record_indices].tolist(), value_indices)
        record_indices = record_indices[is_data_row]
        indices, date_cells = row_indices[record_indices].tolist(), date_cells[record_indices]
        row_numbers = np.array([table.sheet.get_row_number(index) for index in indices], dtype=int)
        parsed_dates = [table.dates_by_row[index] for index in indices]
        dates, order = resolve_dates(parsed_dates, date_cells, row_numbers, series_params.date_order)
        time_index = find_time_index(table)
        times = None if time_index is None else parse_times(table.get_cells(time_index)[record_indices], True)
        times = times or parse_times(date_cells)
    cells = np.column_stack([table.get_cells(index)[record_indices] for index in value_indices])
    if cells.dtype.kind == "f":
        values, decimal = cells, "point"
    else:
        is_continental = table.sheet.separator == ";" or (order and "." in str(date_cells[0]))
        english_signs = "" if is_continental else ".," if order == "mdy" else "."
        cell_row_numbers = row_numbers.repeat(len(value_indices))
        values, decimal = resolve_numbers(
            cells.ravel().tolist(), cell_row_numbers, series_params.decimal, english_signs
        )
    dates, intraday_order, notes = _assign_trading_dates(dates, times)
    return Records(
        record_indices, row_numbers, dates, values.reshape(cells.shape), intraday_order, order, decimal, notes
    )


def _assign_trading_dates(
    dates: np.ndarray, times: Times | None
) -> tuple[np.ndarray, np.ndarray | None, tuple[Note, ...]]:
    if times is None:
        return dates, None, ()
    offsets, order, notes = compute_session_offsets(dates, times), None, []
    # Beside a few intraday bars, a daily row that is stamped at midnight may be the close.
    has_bars = count_daily_timestamps(dates, times) > 1
    if has_bars.mean() >= 0.5 or (has_bars.any() and times.seconds.all()):
        order = dates.astype("datetime64[s]").astype(int) + times.seconds
        text = "The rows include intraday bars; each trading day takes its last value."
        notes.append(Note("intraday", "", "info", text))
    if moved_count := np.count_nonzero(offsets):
        direction = "next" if offsets.max() > 0 else "previous"
        text = f"{moved_count:,} timestamps belong to the {direction} day's session, and take its date."
        notes.append(Note("session_dates", "", "info", text))
    return dates + offsets.astype("timedelta64[D]"), order, tuple(notes)


def read_date_column(cells: Cells, row_numbers: np.ndarray, date_order: str | None) -> np.ndarray:
    """The dates of an auxiliary column, NaT where missing. A month stands for its last day."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return cells
    dates_by_cell = {cell: parse_date(cell, True) for cell in set(cells)}
    parsed = {index: date for index, cell in enumerate(cells) if (date := dates_by_cell.get(cell))}
    for index, cell in enumerate(cells):
        if index not in parsed and not is_missing(cell):
            raise _build_date_error(row_numbers[index], cell)
    indices, parsed_dates = list(parsed), list(parsed.values())
    dates = np.full(len(cells), "NaT", "datetime64[D]")
    if parsed_dates:
        dates[indices], _ = resolve_dates(
            parsed_dates, [cells[i] for i in indices], row_numbers[indices], date_order
        )
        if isinstance(parsed_dates[0], Month):
            dates[indices] = get_period_end(dates[indices], "monthly")
    return dates


def _mask_data_rows(table: Table, row_indices: list[int], value_indices: Sequence[int]) -> np.ndarray:
    """False for a month's heading and for a dated total. Raises if a row is wider than the header."""
    sheet = table.sheet
    named_count = max(
        (indices[-1] + 1 for row in table.header if (indices := list_filled_indices(row))), default=0
    )
    # An unpivoted sheet has no name for its values, and a side-by-side block may have a shorter header.
    has_fixed_width = sheet.separator.strip(" ") and named_count > 1 and not table.is_side_by_side
    width = max(named_count, max(value_indices) + 1 if sheet.row_numbers else 0) if has_fixed_width else None
    remark_indices = [
        index
        for index in table.column_indices
        if index not in value_indices
        and 2 * sum(get_cell(row, index) == "" for row in table.sample) > len(table.sample)
    ]
    mask, date_types = np.ones(len(row_indices), bool), {type(table.dates_by_row[i]) for i in row_indices}
    for mask_index, row_index in enumerate(row_indices):
        row = sheet.rows[row_index]
        if width and len(row) > width and any(map(is_number, row[width:])):
            raise OilcastError(
                f"Row {sheet.get_row_number(row_index)} has more values than the header has names: "
                f"{quote_cell(sheet.separator.join(map(str, row)))}. "
                "Quote any number that contains the separator, or name the column."
            )
        if isinstance(date := table.dates_by_row[row_index], Month):
            mask[mask_index] = not (
                all(is_missing(get_cell(row, index)) for index in value_indices)
                or (isinstance(date, Quarter) and len(date_types) > 1)
                or (date_types - {Month, Quarter} and _is_subtotal(table, row_index, value_indices[0]))
            )
        remarks = [text for i in remark_indices if (text := get_cell(row, i)) and isinstance(text, str)]
        if remarks and has_name(remarks, labels.TOTAL_LABEL):
            mask[mask_index] = False
    return mask


def _check_undated_rows(table: Table, value_indices: Sequence[int]) -> None:
    sheet, dated = table.sheet, table.dates_by_row
    first, last = min(dated), max(dated)
    is_monthly = isinstance(dated[first], Month)
    for row_index in sorted(set(range(table.start, len(sheet.rows))) - dated.keys()):
        row = sheet.rows[row_index]
        date_cell = get_cell(row, table.date_index)
        is_inside = first < row_index < last
        if row in table.header or (is_monthly and ANNUAL_PERIOD.fullmatch(format_cell(date_cell))):
            continue
        for index in value_indices:
            if _is_data_row(table, row, index, is_inside) and not _is_subtotal(table, row_index, index):
                raise _build_date_error(sheet.get_row_number(row_index), date_cell)
    # A first record with a malformed date is located as part of the header.
    for row_index, row in enumerate(table.header, table.start - len(table.header)):
        date_cell, value = get_cell(row, table.date_index), get_cell(row, value_indices[0])
        is_below_names = row_index + 1 == table.start and len(table.header) > 1
        is_price = is_below_names and re.search(r"\d[.,]\d*[1-9]", str(value))
        if is_monthly and ANNUAL_PERIOD.fullmatch(format_cell(date_cell)):
            continue
        is_record = (is_price and not _is_total_row(table, row)) or MALFORMED_DATE.match(str(date_cell))
        if is_number(value) and is_record:
            raise _build_date_error(sheet.get_row_number(row_index), date_cell)


def _is_data_row(table: Table, row: Row, value_index: int, is_inside: bool) -> bool:
    """Whether a row without a readable date is a record, as opposed to a note or a total."""
    date_cell, value = get_cell(row, table.date_index), get_cell(row, value_index)
    is_malformed = MALFORMED_DATE.match(str(date_cell)) is not None
    if not is_number(value):
        return is_malformed and (is_inside or not re.search(r"[^\W\d]{5}", str(date_cell)))
    if _is_total_row(table, row):
        return False
    if is_missing(date_cell) and not is_inside:
        return not _is_column_total(table, value_index, value)
    has_year = re.search(r"\b(19|20)\d\d\b", str(date_cell)) and len(str(date_cell).split()) <= 3
    is_year_label = bool(has_year) and not str(date_cell).endswith(":")
    return is_inside or is_number(date_cell) or is_malformed or is_year_label


def _is_total_row(table: Table, row: Row) -> bool:
    """Whether the date cell, or another cell if that one is empty, labels the row as a total."""
    date_cell = get_cell(row, table.date_index)
    return has_name(map(str, row if is_missing(date_cell) else [date_cell]), labels.TOTAL_NAME)


def _is_subtotal(table: Table, row_index: int, value_index: int) -> bool:
    """Whether a row with no date of a day holds the mean or the sum of the run of days above it."""
    rows, start = table.sheet.rows, row_index
    while start - 1 in table.dates_by_row and not isinstance(table.dates_by_row[start - 1], Month):
        start -= 1
    if MALFORMED_DATE.match(str(get_cell(rows[row_index], table.date_index))):
        return False
    cells = [get_cell(row, value_index) for row in rows[start : row_index + 1]]
    for mark in ("point", "comma"):
        *numbers, total = (parse_number(cell, mark) for cell in cells)
        values = np.array([number for number in numbers if number is not None])
        if total is not None and len(values) >= MIN_SUBTOTAL_ROWS:
            rounding = 0.51 * 10.0 ** -max(len(f"{total:.10g}".partition(".")[2]), 2)
            if min(abs(total - values.mean()), abs(total - values.sum())) <= min(rounding, values.std() / 50):
                return True
    return False


def _is_column_total(table: Table, value_index: int, cell: object) -> bool:
    """Whether an unlabelled number below the table is the sum of its column."""
    for mark in ("point", "comma"):
        values = [value for c in table.get_cells(value_index) if (value := parse_number(c, mark)) is not None]
        total = parse_number(cell, mark)
        if len(values) > 1 and total is not None and np.isclose(total, sum(values), rtol=1e-5, atol=0.005):
            return True
    return False


def _build_date_error(row_number: int, cell: object) -> OilcastError:
    return OilcastError(
        f"Row {row_number} has {quote_cell(cell)} where a date is expected. Correct it, or remove the row."
    )
