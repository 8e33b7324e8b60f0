"""The cells of a forecast file, as a program writes it or as a spreadsheet saves it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.cells import Sheet, format_cell, list_filled_indices
from oilcast.data.parsing.dates import Month, parse_date, resolve_dates
from oilcast.data.parsing.formats import read_bytes
from oilcast.data.parsing.numbers import resolve_numbers
from oilcast.data.parsing.sheets import read_sheets
from oilcast.errors import OilcastError
from oilcast.forecasting.table import TASK_COLUMNS

MAX_FILE_BYTES = 1_000_000_000
MAX_SPREADSHEET_BYTES = 2_000_000  # a larger CSV file is read as `oilcast backtest` writes it
ISO_DATE = re.compile(r"\s*\d{4}-\d\d")
PRICE_COLUMNS = {"last", "mean", "actual"}


def read_forecast_file(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise OilcastError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OilcastError(f"{path} is over {MAX_FILE_BYTES / 1e9:g} GB. Split it by market.")
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        if path.suffix.lower() == ".xlsx" or path.stat().st_size <= MAX_SPREADSHEET_BYTES:
            return _convert_sheet(read_sheets(read_bytes(path))[0])
        text_types = dict.fromkeys([*TASK_COLUMNS, "model"], "str")
        return pd.read_csv(path, dtype=text_types, index_col=False, low_memory=False)
    except (ValueError, OilcastError) as error:
        # The parsers' advice names options of `data add`.
        cause, has_advice, _ = str(error).strip().partition(" Give --")
        advice = " Use ISO dates and decimal points." if has_advice else ""
        raise OilcastError(f"{path} is not a readable CSV, Parquet or xlsx table: {cause}{advice}") from None


def _convert_sheet(sheet: Sheet) -> pd.DataFrame:
    """The rows below the header, with regional dates and decimal commas converted."""
    rows = [row for row in sheet.rows if list_filled_indices(row)] or [[]]
    labels = [[format_cell(cell).lower() for cell in row] for row in rows[:20]]
    header_index = next((index for index, names in enumerate(labels) if "target" in names), 0)
    names = labels[header_index]
    table = pd.DataFrame(rows[header_index + 1 :], dtype=object).reindex(columns=range(len(names)))
    table = table.astype(object).fillna("").set_axis(names, axis=1)
    if table.empty or table.columns.has_duplicates:
        return table
    if sheet.separator not in ("", ","):
        price_names = [name for name in names if name in PRICE_COLUMNS or name.startswith("q0")]
        cells, row_numbers = _flatten_columns(table, price_names)
        table[price_names] = resolve_numbers(cells, row_numbers, None, ".")[0].reshape(len(table), -1)
    date_names: list[str] = [name for name in ("origin", "target") if name in names]
    _convert_regional_dates(table, date_names)
    return table.replace("", None).rename(columns=lambda name: name.replace("q0,", "q0."))


def _convert_regional_dates(table: pd.DataFrame, names: list[str]) -> None:
    """Columns of regional dates share one order of day and month."""
    names = [name for name in names if all(map(_is_regional_day, set(table[name])))]
    if names:
        cells, row_numbers = _flatten_columns(table, names)
        parsed_dates = [date for cell in cells if (date := parse_date(cell))]
        dates = resolve_dates(parsed_dates, cells, row_numbers, None)[0]
        table[names] = dates.astype(str).reshape(len(table), -1)


def _is_regional_day(cell: object) -> bool:
    return not ISO_DATE.match(str(cell)) and not isinstance(parse_date(cell), Month | None)


def _flatten_columns(table: pd.DataFrame, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    return table[names].to_numpy().ravel(), np.arange(1, len(table) + 1).repeat(len(names))
