"""A forecast request: rows of `date`, `value`, `series` and `contract`, as series and futures settlements."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.data.storage.directory import CURVE_SUFFIX
from oilcast.errors import OilcastError, suggest_name

MAX_ROWS = 500_000
REQUEST_COLUMNS = ("date", "value", "series", "contract")
MIN_DATE = dt.date(1900, 1, 1)
MAX_CONTRACT_YEARS = 12  # between a settlement's date and the contract's delivery
# With a time and a UTC offset, the local date applies.
DATE_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ][\d:.+\-Z]+)?", re.ASCII)
CONTRACT_PATTERN = re.compile(r"\d{4}-(0[1-9]|1[0-2])", re.ASCII)


class Settlements(NamedTuple):
    """One entry for each date and contract, sorted by date."""

    dates: np.ndarray
    delivery_months: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class RequestData:
    series: Mapping[str, pd.Series]
    settlements: Mapping[str, Settlements]  # by market


def validate_row_count(row_count: int) -> None:
    if not 0 < row_count <= MAX_ROWS:
        raise OilcastError(f"The request has {row_count:,} rows; expected 1 to {MAX_ROWS:,}.")


def validate_column_names(names: Collection[str]) -> None:
    for name in names:
        if name not in REQUEST_COLUMNS:
            raise OilcastError(
                f"{str(name)[:40]!r} is not a known column; expected {', '.join(REQUEST_COLUMNS)}."
            )
    if not {"date", "value"} <= set(names) or len(set(names)) < len(names):
        raise OilcastError("The request must have the columns date and value, and no column twice.")


def parse_request(
    columns: Mapping[str, Sequence[Any]] | pd.DataFrame,
    market: str,
    series_names: Collection[str],
    today: dt.date,
) -> RequestData:
    """A row without `series` belongs to `market`. Rows may come in any order, and may be repeated."""
    names = list(map(str, columns))
    validate_column_names(names)
    row_count = len(columns["date"])
    validate_row_count(row_count)
    if any(len(columns[name]) != row_count for name in names):
        raise OilcastError("The request's columns must have equal lengths.")
    max_date = today + dt.timedelta(days=1)  # tomorrow has begun in some time zones
    prices: dict[str, dict[Any, float]] = defaultdict(dict)
    settlements: dict[str, dict[Any, float]] = defaultdict(dict)
    cells = (columns[name] if name in columns else repeat(None) for name in REQUEST_COLUMNS)
    for row_number, (raw_date, raw_value, raw_name, raw_contract) in enumerate(zip(*cells, strict=False), 1):
        try:
            date, value = _parse_date(raw_date, max_date), _parse_value(raw_value)
            name = market if _is_missing(raw_name) else str(raw_name)
            if _is_missing(raw_contract):
                stored_value = prices[name].setdefault(date, value)
            else:
                name = name.removesuffix(CURVE_SUFFIX)
                contract = _parse_contract(raw_contract, date)
                stored_value = settlements[name].setdefault((date, contract), value)
            if name not in series_names:
                raise OilcastError(
                    f"series={name[:40]!r} is unknown. {suggest_name(name[:40], series_names)}"
                )
            if stored_value != value:
                raise OilcastError(f"{name} has two values for {date}: {stored_value:g} and {value:g}.")
        except OilcastError as error:
            raise OilcastError(f"Row {row_number}: {error}") from None
    return RequestData(
        {name: _build_series(name, values) for name, values in prices.items()},
        {name: _build_settlements(values) for name, values in settlements.items()},
    )


def build_request_rows(snapshot: Snapshot, date_count: int) -> pd.DataFrame:
    """The last `date_count` values of each series and each curve's last date, which keep the origin."""
    tables = [snapshot.to_frame().groupby("series").tail(date_count)]
    for market, curve in snapshot.curves.items():
        rows = curve.select_rows(slice(-1, None)).to_frame()
        rows = rows[rows["expiry"] >= rows["date"]].rename(columns={"settlement": "value"})
        tables.append(rows.assign(series=market)[list(REQUEST_COLUMNS)].head(date_count))
    table = pd.concat(tables, ignore_index=True).fillna({"contract": ""})
    return table.assign(date=table["date"].dt.strftime("%Y-%m-%d"))


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def _parse_date(cell: Any, max_date: dt.date) -> dt.date:
    match = DATE_PATTERN.fullmatch(str(cell))
    try:
        date = dt.date.fromisoformat(match[1] if match else "")
    except ValueError:
        raise OilcastError(f"date={cell!r:.40} is not a date of the form YYYY-MM-DD.") from None
    if not MIN_DATE <= date <= max_date:
        raise OilcastError(f"date={date} is in the future, or before {MIN_DATE.year}.")
    return date


def _parse_value(cell: Any) -> float:
    try:
        value = float(cell)
    except TypeError, ValueError, OverflowError:
        value = math.nan
    if isinstance(cell, bool) or not math.isfinite(value):
        raise OilcastError(f"value={cell!r:.40} is not a finite number. Omit dates that have no value.")
    return value


def _parse_contract(cell: Any, date: dt.date) -> str:
    if not CONTRACT_PATTERN.fullmatch(contract := str(cell)):
        raise OilcastError(f"contract={cell!r:.40} is not a delivery month of the form YYYY-MM.")
    if not 0 <= int(contract[:4]) - date.year <= MAX_CONTRACT_YEARS:
        raise OilcastError(f"contract={contract} is not within {MAX_CONTRACT_YEARS} years after date={date}.")
    return contract


def _build_series(name: str, values: Mapping[dt.date, float]) -> pd.Series:
    dates = sorted(values)
    index = pd.DatetimeIndex(np.array(dates, dtype="datetime64[us]"), name="date")
    return pd.Series(np.array([values[date] for date in dates]), index, name=name)


def _build_settlements(values: Mapping[tuple[dt.date, str], float]) -> Settlements:
    keys = sorted(values)
    dates, contracts = zip(*keys, strict=True)
    return Settlements(
        np.array(dates, dtype="datetime64[D]"),
        np.array(contracts, dtype="datetime64[M]"),
        np.array([values[key] for key in keys]),
    )
