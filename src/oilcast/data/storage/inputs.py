"""Unvalidated series and curves, from a data directory or from pandas objects."""

import datetime as dt
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.reader import parse_series, read_series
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
from oilcast.notes import Note
from oilcast.params import Params
from oilcast.params.series import SeriesParams
from oilcast.runtime.files import hash_path

type InputSource = Path | pd.Series | pd.DataFrame | SeriesInput | Curve

# The start of a file that the store wrote.
STORED_FILE_START = re.compile(rb"date,value\r?\n\d{4}-\d\d-\d\d,[-\d.e+]+\r?\n")


@dataclass(frozen=True, eq=False)
class SeriesInput:
    """`values` are the first vintage of each date, with the user's corrections."""

    values: pd.Series
    vintages: pd.DataFrame | None = None

    @classmethod
    def from_values(cls, values: pd.Series, vintages: pd.DataFrame | None) -> SeriesInput:
        if vintages is not None:
            values = select_first_values(vintages).rename(str(values.name))
        return cls(values, vintages)


def list_inputs(source: object, params: Params) -> tuple[Mapping[str, InputSource], list[Note]]:
    """The inputs by NAME or MARKET_curve, and notes on files that are ignored or have no entry."""
    if isinstance(source, str | os.PathLike):
        return _list_files(Path(source).absolute(), params)
    objects = {}
    for key, value in _split_by_name(source).items():
        if not is_valid_name(name := str(key).lower()):
            raise OilcastError(f"data has the series name {key!r}, which is invalid. {NAME_RULE}")
        if not isinstance(value, pd.Series | pd.DataFrame):
            raise OilcastError(
                f"data[{key!r}] is a {type(value).__name__}; expected a Series or a DataFrame."
            )
        if name in objects:
            raise OilcastError(f"data has two series named '{name}'. Remove or rename one.")
        objects[name] = value
    if not objects:
        raise OilcastError("data has no series. Pass prices by name, such as data={'wti': prices}.")
    return objects, []


def read_series_input(
    source: InputSource, name: str, series_params: SeriesParams, today: dt.date
) -> SeriesInput:
    if isinstance(source, SeriesInput):
        return source
    assert not isinstance(source, Curve)
    try:
        if series_params.is_event:
            if isinstance(source, pd.Series) and pd.api.types.is_numeric_dtype(source):
                source = source[source.fillna(0) != 0]
            event_dates = read_event_dates(source, series_params)
            return SeriesInput(build_event_indicator(event_dates, series_params, today))
        if isinstance(source, Path):
            return read_stored_series(source, name, series_params)
        parsed = parse_series(source, name, series_params.model_copy(update={"decimal": "point"}))
    except OilcastError as error:
        raise error if isinstance(source, Path) else OilcastError(f"data['{name}']: {error}") from None
    return SeriesInput.from_values(parsed.series, convert_released_vintages(parsed.vintages))


def read_stored_series(path: Path, name: str, series_params: SeriesParams) -> SeriesInput:
    """A file in a data directory, with its vintages. A file that is as the store wrote it is not parsed."""
    stored_vintages = read_vintages(path.parent, name)
    if stored_vintages is not None and stored_vintages.attrs.pop("file_hash", None) == hash_path(path):
        return SeriesInput(select_first_values(stored_vintages).rename(name), stored_vintages)
    with path.open("rb") as file:
        if STORED_FILE_START.match(file.read(80)):
            series_params = SeriesParams()  # `column`, `decimal` and `date_order` describe the source's file
    parsed = parse_series(path, name, series_params)
    vintages = convert_released_vintages(parsed.vintages)
    if vintages is None and stored_vintages is not None:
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


def read_curve(source: InputSource, market: str, series_params: SeriesParams, label: str) -> Curve:
    if isinstance(source, Curve):
        return source
    assert not isinstance(source, SeriesInput)
    table = read_curve_table(source if isinstance(source, Path) else pd.DataFrame(source))
    try:
        return build_curve(table, market, series_params)
    except OilcastError as error:
        raise type(error)(f"{label}: {error}") from None


def _list_files(directory: Path, params: Params) -> tuple[dict[str, Path], list[Note]]:
    if not directory.exists() and directory.with_name(f"{directory.name}.dvc").exists():
        raise OilcastError(
            f"{directory} is missing: git stores only data.dvc. Run `dvc pull data.dvc` if the data is in a "
            "DVC remote, or copy data/ from the original workspace. To start with new data, run "
            "`oilcast data fetch` or `oilcast data starter`."
        )
    if not directory.is_dir():
        raise OilcastError(f"There are no series in {directory}: it is not a directory.")
    files, used_files, notes = list_input_files(directory), {}, []
    for name, path in files.items():
        if name in {*params.series, *params.fetch.addresses, *MARKETS} or is_reference_name(name):
            used_files[name] = path
        elif original := find_backup_original(name, files):
            text = f"{path.name} is ignored as a copy of {files[original].name}."
            advice = f"To use it, add series.{name} to params.yaml."
            notes.append(Note("ignored_file", name, "info", f"{text} {advice}"))
        elif get_curve_market(name):
            used_files[name] = path
        elif name == QUOTES_NAME:
            continue
        elif is_general_format(path) and not _is_readable(path):
            text = f"{path.name} is ignored: it has no entry in params.yaml, and holds no series."
            notes.append(Note("ignored_file", name, "info", text))
        else:
            used_files[name] = path
            text = (
                f"{path.name} has no entry in params.yaml, so it is a market and drives no other. "
                f"Add series.{name} with its role and unit, or move the file away."
            )
            notes.append(Note("no_entry", name, "info", text))
    if not used_files:
        raise OilcastError(
            f"There are no series in {directory}. Run `oilcast data starter`, `fetch` or `add`."
        )
    return used_files, notes


def _is_readable(path: Path) -> bool:
    try:
        read_series(path)
    except OilcastError:
        return False
    return True


def _split_by_name(source: object) -> Mapping:
    """`source` is a named Series, a DataFrame (wide, or date, series and value) or a mapping by name."""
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
