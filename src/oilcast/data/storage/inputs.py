"""Unvalidated series and curves from a data directory or from pandas objects. Reading is deferred."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.reader import read_content, read_file
from oilcast.data.publication import build_event_indicator
from oilcast.data.storage.curve_tables import build_curve
from oilcast.data.storage.directory import (
    NAME_RULE,
    QUOTES_NAME,
    find_backup_original,
    get_curve_market,
    get_vintages_path,
    is_general_format,
    is_valid_name,
    list_input_files,
)
from oilcast.data.vintages import convert_released_vintages, reconcile_vintages, select_first_values
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.definitions import MARKETS, is_reference_name
from oilcast.params import Params
from oilcast.params.series import SeriesParams

# The start of a file that the store wrote.
STORED_FILE_START = re.compile(rb"date,value\r?\n\d{4}-\d\d-\d\d,[-\d.e+]+\r?\n")


@dataclass(frozen=True, eq=False)
class SeriesInput:
    """`values` are the first vintage of each date, with the user's corrections."""

    values: pd.Series
    vintages: pd.DataFrame | None = None
    is_recovered: bool = False  # from the vintages alone, since the file is unreadable

    @classmethod
    def from_values(cls, values: pd.Series, vintages: pd.DataFrame | None) -> SeriesInput:
        return cls(values if vintages is None else select_first_values(vintages), vintages)


@dataclass(frozen=True, eq=False)
class Inputs:
    series_readers: dict[str, Callable[[], SeriesInput]] = field(default_factory=dict)
    curve_readers: dict[str, Callable[[], Curve]] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def open_directory(directory: Path, params: Params, today: dt.date) -> Inputs:
    if not directory.exists() and directory.with_name(f"{directory.name}.dvc").exists():
        raise OilcastError(
            f"{directory} is missing: git stores only data.dvc. Run `dvc pull data.dvc` if the data is in a "
            "DVC remote, or copy data/ from the original workspace. To start with new data, run "
            "`oilcast data fetch` or `oilcast data starter`."
        )
    if not directory.is_dir():
        raise OilcastError(f"There are no series in {directory}: it is not a directory.")
    inputs, files = Inputs(), list_input_files(directory)
    for name, path in files.items():
        is_declared = (
            name in params.series
            or name in params.fetch.addresses
            or name in MARKETS
            or is_reference_name(name)
        )
        if name == QUOTES_NAME and not is_declared:
            continue
        if not is_declared and (original := find_backup_original(name, files)):
            inputs.notes.append(
                f"{path.name} is ignored as a copy of {files[original].name}. To use it, add series.{name} "
                "to params.yaml."
            )
            continue
        market = get_curve_market(name, params.series)
        if not (is_declared or market) and is_general_format(path) and not _is_readable(path):
            inputs.notes.append(
                f"{path.name} is ignored: it has no entry in params.yaml, and holds no series."
            )
            continue
        inputs.files[name] = path
        if market:
            inputs.curve_readers[market] = partial(read_curve, path, market, params)
            continue
        spec = params.get_series(name)
        reader = (
            partial(_read_events, path, spec, today)
            if spec.is_event
            else partial(read_stored_series, path, name, spec)
        )
        inputs.series_readers[name] = reader
        if not is_declared:
            inputs.notes.append(
                f"{path.name} has no entry in params.yaml, so it is a market and drives no other. "
                f"Add series.{name} to set its role and unit, or move the file away."
            )
    if not inputs.series_readers and not inputs.curve_readers:
        raise OilcastError(
            f"There are no series in {directory}. Run `oilcast data starter`, `fetch` or `add`."
        )
    return inputs


def read_stored_series(path: Path, name: str, spec: SeriesParams) -> SeriesInput:
    """A file in a data directory, with its vintages."""
    with path.open("rb") as file:
        if STORED_FILE_START.match(file.read(80)):
            spec = SeriesParams()  # `column`, `decimal` and `date_order` describe the source's file
    parsed = read_file(path, spec, name)
    vintages = convert_released_vintages(parsed.vintages)
    if vintages is None and (stored_vintages := read_vintages(path.parent, name)) is not None:
        vintages = reconcile_vintages(stored_vintages, parsed.series)
    return SeriesInput.from_values(parsed.series, vintages)


def read_vintages(directory: Path, name: str) -> pd.DataFrame | None:
    if not (path := get_vintages_path(directory, name)).exists():
        return None
    try:
        vintages = pd.read_parquet(path, columns=["date", "known", "value", "kind"])
    except (OSError, ValueError) as error:
        raise OilcastError(
            f"{path} is damaged ({error}). Restore it with `dvc checkout --force data.dvc`, or delete it to "
            f"use the latest values of {name} for all dates."
        ) from None
    return vintages.astype({"date": "datetime64[s]", "known": "datetime64[s]"})


def read_curve(source: Path | pd.DataFrame, market: str, params: Params) -> Curve:
    table = read_curve_table(source)
    try:
        return build_curve(table, market, params.get_series(market))
    except OilcastError as error:
        label = source.name if isinstance(source, Path) else f"{market}_curve"
        raise type(error)(f"{label}: {error}") from None


def open_objects(source: Any, params: Params, today: dt.date) -> Inputs:
    """`source` is a named Series, a DataFrame (wide, or date, series and value) or a mapping by name."""
    inputs = Inputs()
    for key, value in _split_by_name(source).items():
        name = str(key).lower()
        if not is_valid_name(name):
            raise OilcastError(f"data has the series name {key!r}, which is invalid. {NAME_RULE}")
        if not isinstance(value, pd.Series | pd.DataFrame):
            raise OilcastError(
                f"data[{key!r}] is a {type(value).__name__}; expected a Series or a DataFrame."
            )
        if name in inputs.series_readers:
            raise OilcastError(f"data has two series named '{name}'. Remove or rename one.")
        if market := get_curve_market(name, params.series):
            inputs.curve_readers[market] = partial(read_curve, pd.DataFrame(value), market, params)
        else:
            inputs.series_readers[name] = partial(
                _convert_object, value, name, params.get_series(name), today
            )
    if not inputs.series_readers and not inputs.curve_readers:
        raise OilcastError("data has no series. Pass prices by name, such as data={'wti': prices}.")
    return inputs


def _is_readable(path: Path) -> bool:
    try:
        read_file(path)
    except OilcastError:
        return False
    return True


def _split_by_name(source: Any) -> Mapping[Any, Any]:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, pd.Series):
        if source.name is None:
            raise OilcastError(
                "data is a Series with no name. Name it after its market: prices.rename('wti')."
            )
        return {source.name: source}
    if not isinstance(source, pd.DataFrame):
        raise OilcastError(
            f"data is a {type(source).__name__}; expected a directory, a Series, a DataFrame or a mapping."
        )
    frame = source.rename(columns=lambda column: str(column).lower())
    if frame.columns.has_duplicates:
        raise OilcastError(f"data has two columns named '{frame.columns[frame.columns.duplicated()][0]}'.")
    frame = frame.set_index("date") if "date" in frame else frame
    if {"series", "value"} <= set(frame):
        return {name: rows["value"] for name, rows in frame.groupby("series", observed=True)}
    return dict(frame.items())


def _convert_object(
    value: pd.Series | pd.DataFrame, name: str, spec: SeriesParams, today: dt.date
) -> SeriesInput:
    """Uses the file reader, so that an object and a file with the same content give the same series."""
    if spec.is_event and isinstance(value, pd.Series) and pd.api.types.is_numeric_dtype(value):
        value = value[value.fillna(0) != 0]
    content = encode_object(value)
    overrides = {"decimal": "point"} | ({"column": None} if isinstance(value, pd.Series) else {})
    try:
        if spec.is_event:
            return _read_events(content, spec, today)
        parsed = read_content(content, name, spec.model_copy(update=overrides))
    except OilcastError as error:
        raise OilcastError(f"data['{name}']: {error}") from None
    return SeriesInput.from_values(parsed.series, convert_released_vintages(parsed.vintages))


def encode_object(value: pd.Series | pd.DataFrame) -> bytes:
    """As CSV. An integer index is omitted, and a period becomes its last day."""
    frame = value.to_frame("value") if isinstance(value, pd.Series) else value
    if pd.api.types.is_integer_dtype(frame.index):
        return frame.to_csv(index=False).encode()
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(frame.index.to_timestamp(how="end").normalize())
    return frame.to_csv(index_label=None if isinstance(frame.index, pd.MultiIndex) else "date").encode()


def _read_events(source: Path | bytes, spec: SeriesParams, today: dt.date) -> SeriesInput:
    return SeriesInput(build_event_indicator(read_event_dates(source, spec), spec, today))
