"""Read a dated series from a file. An ambiguous file is rejected with the option that resolves it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.columns import (
    Column,
    filter_requested_columns,
    list_columns,
    select_column,
    split_by_series,
)
from oilcast.data.parsing.files.sheets import Source, open_source
from oilcast.data.parsing.observations import mask_filled_days, select_unique_rows
from oilcast.data.parsing.records import Records, read_records
from oilcast.data.parsing.tables.discovery import FileTables, read_tables
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import quote_cell
from oilcast.data.parsing.vintages import read_long_vintages, read_wide_vintages
from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.params.series import SeriesParams


@dataclass(frozen=True)
class ParsedSeries:
    """A series, and how its file was interpreted."""

    series: pd.Series  # the latest vintage
    column: str
    date_order: str | None
    decimal: str
    missing_count: int  # dated rows without a value
    # Columns date, known and value, sorted by the first two. NaT is an unknown publication date, and NaN a
    # withdrawn value. None if the file has no publication dates.
    vintages: pd.DataFrame | None = None
    notes: tuple[Note, ...] = ()  # on rows that were dropped, aggregated or given another date


def read_series(path: Path | str, series_params: SeriesParams | None = None) -> pd.Series:
    """Read a file as finite floats on sorted, unique dates. The series is named after the file."""
    return parse_series(Path(path), Path(path).stem, series_params or SeriesParams()).series


def parse_series(source: Source, name: str, series_params: SeriesParams, exact: bool = False) -> ParsedSeries:
    """`exact` requires `series_params.column` to match even if the source has only one value column."""
    with open_source(source) as content:
        return _select_series(read_tables(content, series_params), name, series_params, exact)


def _select_series(
    file_tables: FileTables, name: str, series_params: SeriesParams, exact: bool
) -> ParsedSeries:
    columns = split_by_series(list_columns(file_tables))
    requested, candidates = series_params.column, columns
    if requested is not None and len(columns) > 1:
        candidates = filter_requested_columns(file_tables, columns, requested)
    if wide := read_wide_vintages(candidates, series_params):
        column_name, records, vintages = wide
    else:
        column = select_column(file_tables, columns, requested, name, exact)
        column_name, records = column.name, _read_column(column, series_params)
        vintages = read_long_vintages(column, records, series_params)
    notes, has_value = records.notes, np.isfinite(records.values).any(axis=1)
    if vintages is not None:
        latest = vintages.drop_duplicates("date", keep="last").dropna(subset="value")
        dates, values = latest["date"].to_numpy("datetime64[D]"), latest["value"].to_numpy()
    else:
        dates, values = records.dates[has_value], records.values[has_value, 0]
        order = None if records.intraday_order is None else records.intraday_order[has_value]
        indices = select_unique_rows(dates, values, records.row_numbers[has_value], intraday_order=order)
        is_filled = mask_filled_days(dates[indices], values[indices], series_params.holidays)
        dates, values = dates[indices[~is_filled]], values[indices[~is_filled]]
        if is_filled.any():
            text = f"{is_filled.sum():,} rows are dated on days without a trading session, and are dropped."
            notes += (Note("filled_days", name, "info", text),)
    if not len(values):
        raise OilcastError(f"Column {quote_cell(column_name)} has no values. Select another with --column.")
    series = pd.Series(values, pd.DatetimeIndex(dates, name="date"), name=name)
    missing_count = int((~has_value).sum())
    return ParsedSeries(
        series, column_name, records.date_order, records.decimal, missing_count, vintages, notes
    )


def _read_column(column: Column, series_params: SeriesParams) -> Records:
    records = read_records(column.table, [column.index], column.record_indices, series_params)
    is_bar_field = column.has_name(f"{labels.BAR_FIELD_NAME}|{labels.SECONDARY_NAME}")
    if records.intraday_order is not None and is_bar_field:
        raise OilcastError(
            f"The rows are intraday bars, and the last bar's {quote_cell(column.name)} is not the day's. "
            "Select the close with --column, or export daily bars."
        )
    return records
