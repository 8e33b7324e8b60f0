"""Publication dates in a file: as one column (long), or as a column for each vintage (wide)."""

import datetime as dt
import re

import numpy as np
import pandas as pd

from oilcast.data.parsing.columns import Column
from oilcast.data.parsing.observations import select_unique_rows
from oilcast.data.parsing.records import Records, find_vintage_index, read_date_column, read_records
from oilcast.data.parsing.values.dates import Month, parse_date
from oilcast.data.parsing.values.times import parse_times
from oilcast.params.series import SeriesParams

VINTAGE_LABEL = re.compile(r"(?P<name>.*?)[ _-]*(?P<date>(19|20)\d\d(-\d\d-\d\d|\d{4}))( 00:00:00)?")


def read_long_vintages(column: Column, records: Records, series_params: SeriesParams) -> pd.DataFrame | None:
    index = find_vintage_index(column.table)
    if index is None:
        return None
    cells = column.table.get_cells(index)[records.record_indices]
    known = read_date_column(cells, records.row_numbers, series_params.date_order or records.date_order)
    # FRED stamps every row with the download date, which is not a publication date.
    if len(known) > 1 and len(np.unique(known)) == 1:
        return None
    times = parse_times(cells) if cells.dtype.kind == "O" else None
    seconds = times.seconds if times else None
    return _build_vintages(records.dates, known, records.values[:, 0], records.row_numbers, seconds)


def read_wide_vintages(
    columns: list[Column], series_params: SeriesParams
) -> tuple[str, Records, pd.DataFrame] | None:
    """The series' name, records and vintages, from columns such as ALFRED's DCOILWTICO_20240131.

    An empty cell leaves the value unchanged.
    """
    columns = [column for column in columns if column.is_numeric]
    matches = [m for column in columns if (m := VINTAGE_LABEL.fullmatch("".join(column.labels[-1:])))]
    dates = [date for m in matches if isinstance(date := parse_date(m["date"]), dt.date)]
    if len(dates) < max(len(columns), 2) or any(isinstance(date, Month) for date in dates):
        return None
    series_keys = {(c.table, id(c.record_indices), m["name"]) for c, m in zip(columns, matches, strict=True)}
    if len(series_keys) > 1:
        return None
    value_indices = [column.index for column in columns]
    records = read_records(columns[0].table, value_indices, columns[0].record_indices, series_params)
    row_indices, column_indices = np.nonzero(np.isfinite(records.values))
    observed, known = records.dates[row_indices], np.array(dates, "datetime64[D]")[column_indices]
    if not len(known) or (known < observed).mean() > 0.5:
        return None  # the labels are the delivery dates of a curve
    values = records.values[row_indices, column_indices]
    vintages = _build_vintages(observed, known, values, records.row_numbers[row_indices], None)
    return matches[0]["name"] or "value", records, vintages


def _build_vintages(
    dates: np.ndarray,
    known: np.ndarray,
    values: np.ndarray,
    row_numbers: np.ndarray,
    seconds: np.ndarray | None,
) -> pd.DataFrame:
    """Rows sorted by date and publication date, without those that repeat the previous vintage's value."""
    indices = select_unique_rows(dates, values, row_numbers, known.astype(int), seconds)
    dates, known, values = dates[indices], known[indices], values[indices]
    previous = np.where(np.r_[False, dates[1:] == dates[:-1]], np.roll(values, 1), np.nan)
    is_new = (values != previous) & ~(np.isnan(values) & np.isnan(previous))
    return pd.DataFrame({"date": dates[is_new], "known": known[is_new], "value": values[is_new]})
