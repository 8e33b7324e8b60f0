"""Changes to a workspace's data/. Planning validates and writes nothing; writers hold the data lock."""

import datetime as dt
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.reader import ParsedSeries
from oilcast.data.storage.curve_tables import build_curve
from oilcast.data.storage.directory import CURVE_SUFFIX, get_vintages_path, list_input_files
from oilcast.data.storage.inputs import SeriesInput, read_stored_series, read_vintages
from oilcast.data.storage.loading import validate_curve, validate_series_input
from oilcast.data.storage.merging import (
    DifferentValuesError,
    Merge,
    MergeError,
    Mode,
    is_finer_version,
    merge_curve,
    merge_series,
)
from oilcast.data.validation.evaluation import ValidationError
from oilcast.data.validation.settlements import drop_outliers
from oilcast.data.vintages import convert_released_vintages, create_vintages, select_latest_values
from oilcast.errors import OilcastError
from oilcast.markets.expiries import get_month_indices
from oilcast.markets.periods import infer_period, to_days
from oilcast.notes import Note
from oilcast.params import Params
from oilcast.params.series import SeriesParams
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.workspace.example_positions import EXAMPLE_MARKET, shift_example_positions
from oilcast.workspace.paths import Workspace

# A series, a list of events, or the result of `read_curve_table`.
type ParsedInput = ParsedSeries | pd.DatetimeIndex | pd.DataFrame


@dataclass(frozen=True)
class DataUpdate:
    name: str  # NAME or MARKET_curve
    summary: str
    content: bytes | None = None  # of the file; None if it is unchanged
    suffix: str = ".csv"
    vintages: bytes | None = None
    values: pd.Series | None = None  # of a series, after the update
    notes: tuple[Note, ...] = ()

    @property
    def changed(self) -> bool:
        return self.content is not None


def plan_update(
    directory: Path,
    name: str,
    parsed: ParsedInput,
    params: Params,
    today: dt.date,
    mode: Mode = "fetch",
    stored_params: Params | None = None,
) -> DataUpdate:
    """`stored_params` are those with which the stored file is read, if they are not `params`."""
    path = None if mode == "replace" else list_input_files(directory).get(name)
    stored_entry = (stored_params or params).get_series(name)
    try:
        if isinstance(parsed, ParsedSeries):
            return _plan_series_update(path, name, parsed, params.get_series(name), stored_entry, today, mode)
        if isinstance(parsed, pd.DatetimeIndex):
            return _plan_event_update(path, name, parsed, stored_entry)
        return _plan_curve_update(directory, path, name, parsed, params, today, mode)
    except MergeError as error:
        if mode in ("fetch", "fill"):
            raise OilcastError(
                f"The response {error}. To accept it, move {name}'s file out of data/. To stop fetching "
                f"{name}, give it an empty list under fetch.addresses in params.yaml."
            ) from None
        is_correctable = isinstance(error, DifferentValuesError)
        correction = ", --correct to overwrite the stored values on its dates," if is_correctable else ""
        raise OilcastError(
            f"The file for {name} {error}. Use another name{correction} or --replace to discard all "
            "stored values."
        ) from None


def write_update(workspace: Workspace, update: DataUpdate) -> Path:
    """Make the update the input's only file. The files that it replaces are kept in .oilcast/replaced."""
    new_path = workspace.data / f"{update.name}{update.suffix}"
    old_path = list_input_files(workspace.data).get(update.name, new_path)
    if update.content is None:
        return old_path
    vintages_path = get_vintages_path(workspace.data, update.name)
    backup_paths = {
        path: workspace.home / ".oilcast" / "replaced" / path.relative_to(workspace.data)
        for path in filter(Path.exists, (old_path, vintages_path))
    }
    for path, backup_path in backup_paths.items():
        write_atomic(backup_path, path.read_bytes())
    # Vintages first: if the process stops in between, the old file still gives the old values.
    if update.vintages is None:
        vintages_path.unlink(missing_ok=True)
    else:
        write_atomic(vintages_path, update.vintages)
    try:
        # The reader ignores the suffix, so the input has exactly one complete file at every step.
        write_atomic(old_path, update.content)
    except OSError:
        vintages_path.unlink(missing_ok=True)
        if vintages_path in backup_paths:
            shutil.move(backup_paths[vintages_path], vintages_path)  # a rename, which needs no disk space
        raise
    old_path.replace(new_path)
    if update.name == EXAMPLE_MARKET and (values := update.values) is not None:
        shift_example_positions(workspace, values.index[-1].date(), float(values.iloc[-1]))
    return new_path


def _plan_series_update(
    path: Path | None,
    name: str,
    parsed: ParsedSeries,
    series_params: SeriesParams,
    stored_entry: SeriesParams,
    today: dt.date,
    mode: Mode,
) -> DataUpdate:
    incoming = SeriesInput.from_values(parsed.series, convert_released_vintages(parsed.vintages))
    stored, is_damaged = _try_read_series(path, name, stored_entry), False
    if path and stored is None and (vintages := read_vintages(path.parent, name)) is not None:
        stored, is_damaged = SeriesInput.from_values(parsed.series, vintages), True
    if stored is None or is_finer_version(stored.values, parsed.series, series_params, mode):
        if (vintages := incoming.vintages) is None:
            vintages = create_vintages(parsed.series, "stored")
        change = "a new file" if stored is None else f"it was {infer_period(stored.values)}"
        merge, stored = Merge(vintages, {"new": change}), None
    else:
        merge = merge_series(stored, incoming, series_params, today, mode)
    values = select_latest_values(merge.vintages).rename(name)
    changes = ", ".join(merge.changes.values()) or ("restored" if is_damaged else "no change")
    summary = f"{len(values):,} {infer_period(values)} values to {values.index[-1].date()}; {changes}"
    if not merge.changes and not is_damaged:
        return DataUpdate(name, summary, values=values)
    try:
        validate_series_input(SeriesInput.from_values(values, merge.vintages), series_params, today, name)
    except ValidationError as error:
        if mode in ("fetch", "fill") or stored is None:
            raise
        raise OilcastError(
            f"{error}\nThis is the file merged with the stored values. To discard those, give --replace."
        ) from None
    content = values.to_csv(header=["value"], lineterminator="\n").encode()
    merge.vintages.attrs = {"file_hash": hash_values(content)}
    text = "Past forecasts and fits keep the first values. If those were wrong, repeat with --correct."
    notes = (Note("revised", name, "info", text),) if "revised" in merge.changes and mode == "add" else ()
    return DataUpdate(name, summary, content, ".csv", _encode_table(merge.vintages), values, notes)


def _plan_event_update(
    path: Path | None, name: str, dates: pd.DatetimeIndex, stored_entry: SeriesParams
) -> DataUpdate:
    if path and not stored_entry.is_event:
        raise MergeError("is a list of dates, and the stored series has values")
    stored_dates = read_event_dates(path, stored_entry) if path else dates[:0]
    merged = to_days(stored_dates.union(dates))
    new_count = len(merged) - len(stored_dates)
    content = "".join(f"{line}\n" for line in ("date", *merged)).encode() if new_count else None
    return DataUpdate(name, f"{len(merged):,} events to {merged[-1]}; {new_count:,} new", content)


def _plan_curve_update(
    directory: Path,
    path: Path | None,
    name: str,
    table: pd.DataFrame,
    params: Params,
    today: dt.date,
    mode: Mode,
) -> DataUpdate:
    market = name.removesuffix(CURVE_SUFFIX)
    series_params, has_expiries = params.get_series(market), table["expiry"].notna().any()
    incoming = build_curve(table, market, series_params)
    stored = incoming.select_rows(slice(0))
    if path:
        stored_table = read_curve_table(path)
        stored = build_curve(stored_table, market, series_params)
        if has_expiries:
            expiry_table, indices = stored.expiry_table.copy(), get_month_indices(incoming.to_rows()[1])
            expiry_table[indices] = incoming.expiry_table[indices]
            stored = replace(stored, expiry_table=expiry_table)
        has_expiries |= stored_table["expiry"].notna().any()
    curve, changes = merge_curve(stored, incoming, series_params, mode)
    spot = _try_read_series(list_input_files(directory).get(market), market, series_params)
    checked = drop_outliers(curve, series_params.accept)[0] if mode == "fetch" else curve
    validate_curve(checked, spot.values if spot else None, series_params, today, name, trusted=stored or None)
    rows = curve.to_frame()
    if curve.rule is None and not has_expiries:  # estimates, which later rows may improve
        rows["expiry"] = np.datetime64("NaT", "s")
    summary = f"{len(rows):,} settlements on {len(curve):,} dates to {curve.dates[-1]}"
    content = _encode_table(rows) if changes.keys() & {"new", "corrected"} else None
    return DataUpdate(name, f"{summary}; {', '.join(changes.values()) or 'no change'}", content, ".parquet")


def _try_read_series(path: Path | None, name: str, series_params: SeriesParams) -> SeriesInput | None:
    with suppress(OilcastError):
        return read_stored_series(path, name, series_params) if path else None
    return None


def _encode_table(table: pd.DataFrame) -> bytes:
    """Compact Parquet, since DVC keeps a copy of each version."""
    return table.to_parquet(
        index=False,
        compression="zstd",
        use_dictionary=list(table.columns.drop("date")),
        column_encoding={"date": "DELTA_BINARY_PACKED"},
    )
