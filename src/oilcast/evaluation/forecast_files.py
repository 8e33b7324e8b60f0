"""The cells of a forecast file, as a program writes it or as a spreadsheet saves it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.named_tables import NamedTable, read_named_table
from oilcast.data.parsing.values.dates import Month, parse_date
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
            return _convert_table(read_named_table(path, lambda name: name.lower() == "target", 1))
        text_types = dict.fromkeys([*TASK_COLUMNS, "model"], "str")
        return pd.read_csv(path, dtype=text_types, index_col=False, low_memory=False)
    except (ValueError, OilcastError) as error:
        # The parsers' advice names options of `data add`.
        cause, has_advice, _ = str(error).strip().partition(" Give --")
        advice = " Use ISO dates and decimal points." if has_advice else ""
        raise OilcastError(f"{path} is not a readable CSV, Parquet or xlsx table: {cause}{advice}") from None


def _convert_table(named: NamedTable) -> pd.DataFrame:
    """With regional dates and decimal commas converted."""
    names = [name.lower().replace("q0,", "q0.") for name in named.names]
    cells = np.array(named.get_cells(*range(len(names))), object).reshape(-1, len(names))
    table = pd.DataFrame(cells, columns=names, dtype=object)
    if table.empty or table.columns.has_duplicates:
        return table
    price_names = [name for name in names if name in PRICE_COLUMNS or name.startswith("q0")]
    if price_names and named.sheet.separator not in ("", ","):
        table[price_names] = named.read_numbers(*map(names.index, price_names))
    date_names = [
        name
        for name in names
        if name in ("origin", "target") and all(map(_is_regional_day, set(table[name])))
    ]
    if date_names:
        table[date_names] = named.read_dates(*map(names.index, date_names)).astype(str)
    return table.replace("", None)


def _is_regional_day(cell: object) -> bool:
    return not ISO_DATE.match(str(cell)) and not isinstance(parse_date(cell), Month | None)
