"""Read a file's dated tables, whatever its format and shape."""

import datetime as dt
import re
from dataclasses import dataclass

import numpy as np

from oilcast.data.parsing.files.sheets import Content, read_sheets
from oilcast.data.parsing.files.typed import read_typed_sheet
from oilcast.data.parsing.tables.layout import Table, find_tables
from oilcast.data.parsing.tables.partial_dates import complete_dates, fill_dates_down
from oilcast.data.parsing.tables.reshape import unpivot_table
from oilcast.data.parsing.tables.sections import join_sections
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import Sheet, sample_rows
from oilcast.data.parsing.values.dates import Month, is_date, parse_date
from oilcast.data.parsing.values.numbers import is_number
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

MIN_DATA_ROWS = 3
CONTENTS_NAME = "(table of )?contents|read ?me"


class NoValueColumnError(OilcastError):
    """The file has dates but no numbers, so it may be a list of events."""


@dataclass(frozen=True)
class FileTables:
    tables: list[Table]
    unreadable_sheets: list[Sheet]  # they appear to hold a series, but no dates were recognized


def read_tables(content: Content, series_params: SeriesParams) -> FileTables:
    if series_params.decimal != "comma" and (table := _read_typed_table(content)):
        return FileTables([table], [])
    sheets = read_sheets(content)
    # A contents sheet may hold a few dates, such as each series' last update.
    sheets = [sheet for sheet in sheets if not labels.has_name([sheet.name], CONTENTS_NAME)] or sheets
    tables_by_sheet = {sheet: _find_reshaped_tables(sheet, series_params.date_order) for sheet in sheets}
    tables = [table for sheet_tables in tables_by_sheet.values() for table in sheet_tables]
    if not tables:
        cells = [cell for sheet in sheets for row in sample_rows(sheet.rows) for cell in row[:50]]
        error_type = NoValueColumnError if any(map(is_date, cells)) else OilcastError
        raise error_type("The file has no rows with a date and a number, such as 2024-01-31,75.85.")
    data_sheets = [sheet for sheet in sheets if any(map(_has_data_rows, tables_by_sheet[sheet]))]
    tables = [table for sheet in data_sheets for table in tables_by_sheet[sheet]] or tables
    may_select_section = re.search(r"\d", series_params.column or "") is not None
    return FileTables(
        tables if may_select_section else join_sections(tables, series_params.date_order),
        [sheet for sheet in sheets if not tables_by_sheet[sheet] and _has_undated_series(sheet)],
    )


def _read_typed_table(content: Content) -> Table | None:
    sheet = read_typed_sheet(content)
    if sheet is None or sheet.columns is None:
        return None
    date_indices = [index for index, column in enumerate(sheet.columns) if column.dtype.kind == "M"]
    if date_indices[:1] != [0] or np.isnat(sheet.columns[0]).any():
        return None
    header, *sample = sheet.rows
    for index, name in enumerate(header[1:], 1):
        may_be_date = (
            index in date_indices
            or not name
            or labels.has_name([name], f"{labels.DATE_WORD}|{labels.TIME_NAME}")
            or any(isinstance(row[index], str) and is_date(row[index]) for row in sample)
        )
        if may_be_date and not labels.has_name([name], labels.AUXILIARY_DATE_NAME):
            return None
        column = sheet.columns[index]
        has_remarks = column.dtype.kind == "O" and "" in (row[index] for row in sample)
        if has_remarks and labels.has_name(map(str, set(column)), labels.TOTAL_LABEL):
            return None
    table = Table(sheet, 0, False, [header], 1, sample, tuple(range(1, len(header))))
    is_clean = not labels.has_name(header[:1], labels.AUXILIARY_DATE_NAME) and not _may_be_pivot(table)
    return table if is_clean and any(map(table.is_numeric, table.column_indices)) else None


def _find_reshaped_tables(sheet: Sheet, date_order: str | None) -> list[Table]:
    tables = find_tables(sheet)
    if len(tables) == 1 and tables[0].dates_by_row and (filled := fill_dates_down(tables[0])):
        sheet, tables = filled, find_tables(filled)
    if not tables or all(map(_may_be_pivot, tables)):
        unpivoted = unpivot_table(sheet, date_order)
        if unpivoted and (not tables or len(unpivoted.rows) > len(tables[0].sample)):
            return find_tables(unpivoted)
    if not tables or all(map(_has_months, tables)):
        completed = complete_dates(sheet)
        return find_tables(completed) if completed else tables
    return tables


def _has_months(table: Table) -> bool:
    return isinstance(parse_date(table.sample[0][table.date_index], True), Month)


def _may_be_pivot(table: Table) -> bool:
    """Whether the rows may be weeks with a column per weekday, or months with a column per day."""
    names = [table.get_labels(index)[-1:] for index in table.column_indices]
    if sum(bool(name) and not re.search(r"\d", name[0]) for name in names) < 4:
        return _has_months(table) and len(names) >= 28
    if any(labels.has_name(name, "|".join(labels.VALUE_NAMES)) for name in names):
        return False
    dates = [parse_date(row[table.date_index]) for row in table.sample]
    return len({date.weekday() for date in dates if isinstance(date, dt.date)}) <= 2


def _has_data_rows(table: Table) -> bool:
    is_contents = labels.has_name([table.sheet.name], f"{CONTENTS_NAME}|index|notes?|info")
    return not is_contents and len({str(row[table.date_index]) for row in table.sample}) >= MIN_DATA_ROWS


def _has_undated_series(sheet: Sheet) -> bool:
    """Whether several rows start with a distinct cell that has digits, followed by a number."""
    first_cells = set()
    for row in sample_rows(sheet.rows):
        cells = [cell for cell in row[:50] if cell != ""]
        if cells and len(re.findall(r"\d", str(cells[0]))) > 1 and any(map(is_number, cells[1:])):
            first_cells.add(str(cells[0]))
    return len(first_cells) >= MIN_DATA_ROWS
