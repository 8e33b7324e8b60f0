"""Changes to a workspace's data/. Planning validates and writes nothing; writers hold the data lock."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.formats import detect_suffix
from oilcast.data.parsing.reader import ParsedSeries
from oilcast.data.storage.curve_tables import build_curve
from oilcast.data.storage.directory import CURVE_SUFFIX, get_vintages_path, list_input_files
from oilcast.data.storage.inputs import SeriesInput, read_stored_series, read_vintages
from oilcast.data.storage.loading import validate_series_input
from oilcast.data.storage.merging import (
    DifferentValuesError,
    MergeError,
    Mode,
    is_finer_version,
    merge_series,
)
from oilcast.data.validation.evaluation import ValidationError, enforce_rules
from oilcast.data.validation.rules import build_curve_rules
from oilcast.data.vintages import (
    convert_released_vintages,
    create_vintages,
    select_first_values,
    select_latest_values,
)
from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, infer_period, to_days
from oilcast.params import Params
from oilcast.params.series import SeriesParams
from oilcast.runtime.files import write_atomic
from oilcast.workspace.example_positions import EXAMPLE_MARKET, shift_example_positions
from oilcast.workspace.paths import Workspace

# A fetch may complete the curve's rows this far back. A newly listed contract's older history is dropped.
CURVE_BACKFILL_DAYS = 7
MAX_CURVE_DIFFERENCE = 0.01


@dataclass(frozen=True)
class DataUpdate:
    name: str  # NAME or MARKET_curve
    summary: str
    last_date: dt.date
    content: bytes | None = None  # of the file; None if it is unchanged
    vintages: bytes | None = None
    last_value: float | None = None  # of a series

    @property
    def changed(self) -> bool:
        return self.content is not None


def plan_series_update(
    directory: Path,
    name: str,
    parsed: ParsedSeries,
    spec: SeriesParams,
    today: dt.date,
    mode: Mode = "fetch",
    stored_spec: SeriesParams | None = None,
) -> DataUpdate:
    """`stored_spec` is the entry with which the stored file is read, if that is not `spec`."""
    incoming = SeriesInput.from_values(parsed.series, convert_released_vintages(parsed.vintages))
    stored = None if mode == "replace" else _read_existing_series(directory, name, stored_spec or spec)
    with _explain_merge_errors(name, mode):
        if stored is None or is_finer_version(stored.values, parsed.series, spec, mode):
            validate_series_input(incoming, spec, today, name)
            change = "a new file" if stored is None else f"it was {infer_period(stored.values)}"
            # A file with publication dates is its own record of vintages.
            baseline = None if incoming.vintages is not None else create_vintages(parsed.series, "stored")
            return _describe_update(name, parsed.series, [change], parsed.content, baseline)
        merge = merge_series(stored, incoming, spec, today, mode)
    values = select_latest_values(merge.vintages)
    if not merge.changes and not stored.is_recovered:
        return _describe_update(name, values, ["no change"])
    try:
        validate_series_input(SeriesInput.from_values(values, merge.vintages), spec, today, name)
    except ValidationError as error:
        if mode == "fetch":
            raise
        raise OilcastError(
            f"{error}\nThis is the file merged with the stored values. To discard those, give --replace."
        ) from None
    content = values.to_csv(header=["value"], lineterminator="\n").encode()
    return _describe_update(name, values, merge.changes or ["restored"], content, merge.vintages)


def plan_event_update(
    directory: Path, name: str, dates: pd.DatetimeIndex, stored_spec: SeriesParams, mode: Mode
) -> DataUpdate:
    path = None if mode == "replace" else list_input_files(directory).get(name)
    if path and not stored_spec.is_event:
        with _explain_merge_errors(name, mode):
            raise MergeError("is a list of dates, and the stored series has values")
    stored_dates = read_event_dates(path, stored_spec) if path else dates[:0]
    merged = stored_dates.union(dates)
    new_count = len(merged) - len(stored_dates)
    content = "".join(f"{line}\n" for line in ("date", *to_days(merged))).encode() if new_count else None
    summary = f"{len(merged):,} events to {merged[-1].date()}; {new_count:,} new"
    return DataUpdate(name, summary, merged[-1].date(), content)


def plan_curve_update(
    directory: Path,
    market: str,
    tables: Sequence[pd.DataFrame],
    params: Params,
    today: dt.date,
    mode: Mode = "fetch",
) -> DataUpdate:
    """Merge results of `read_curve_table`. A fetch changes no stored settlement; a user's file corrects."""
    name, spec, files = market + CURVE_SUFFIX, params.get_series(market), list_input_files(directory)
    keys = ["date", "contract"]
    rows = pd.concat([_convert_curve_table(table, market, spec) for table in tables]).drop_duplicates(keys)
    stored = rows[:0]
    if name in files and mode != "replace":
        stored = _convert_curve_table(read_curve_table(files[name]), market, spec)
    compared = rows.merge(stored[[*keys, "settlement"]], how="left", on=keys, suffixes=("", "_stored"))
    differences = (compared["settlement"] / compared["settlement_stored"] - 1).abs()
    if mode != "correct" and differences.notna().any() and differences.median() > MAX_CURVE_DIFFERENCE:
        with _explain_merge_errors(name, mode):
            raise DifferentValuesError(
                f"is another curve or unit: its median difference is {differences.median():.1%}"
            )
    is_new = compared["settlement_stored"].isna()
    is_corrected = (differences > 0) & (mode != "fetch")
    if mode == "fetch" and len(stored):
        is_recent = compared["date"] >= stored["date"].max() - CURVE_BACKFILL_DAYS * DAY
        is_new &= is_recent | ~compared["date"].isin(stored["date"])
    merged = pd.concat([stored, rows[(is_new | is_corrected).to_numpy()]]).drop_duplicates(keys, keep="last")
    content = _encode_table(merged.sort_values(keys))
    curve = build_curve(read_curve_table(content), market, spec)
    spot = _read_existing_series(directory, market, spec)
    enforce_rules(build_curve_rules(curve, spot and spot.values, today), name, spec.accept)
    changes = f"{is_new.sum():,} new" + (f", {is_corrected.sum():,} corrected" if is_corrected.any() else "")
    summary = f"{len(merged):,} settlements on {len(curve):,} dates to {curve.dates[-1]}; {changes}"
    return DataUpdate(
        name, summary, curve.dates[-1].item(), content if (is_new | is_corrected).any() else None
    )


def write_update(workspace: Workspace, update: DataUpdate) -> Path:
    """Make the update the input's only file. The files that it replaces are kept in .oilcast/replaced."""
    old_path = list_input_files(workspace.data).get(update.name)
    if update.content is None:
        assert old_path is not None
        return old_path
    vintages_path = get_vintages_path(workspace.data, update.name)
    for path in (old_path, vintages_path):
        if path and path.exists():
            backup_path = workspace.home / ".oilcast" / "replaced" / path.relative_to(workspace.data)
            write_atomic(backup_path, path.read_bytes())
    # Vintages first: if the process stops in between, the old file still gives the old values.
    if update.vintages is None:
        vintages_path.unlink(missing_ok=True)
    else:
        write_atomic(vintages_path, update.vintages)
    # The reader ignores the suffix, so the input has exactly one complete file at every step.
    new_path = workspace.data / f"{update.name}{detect_suffix(update.content)}"
    write_atomic(old_path or new_path, update.content)
    (old_path or new_path).replace(new_path)
    if update.name == EXAMPLE_MARKET and update.last_value is not None:
        shift_example_positions(workspace, update.last_date, update.last_value)
    return new_path


@contextmanager
def _explain_merge_errors(name: str, mode: Mode) -> Iterator[None]:
    try:
        yield
    except MergeError as error:
        if mode == "fetch":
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


def _read_existing_series(directory: Path, name: str, spec: SeriesParams) -> SeriesInput | None:
    """If the file is unreadable, the series from its vintages, so that an update repairs the file."""
    if (path := list_input_files(directory).get(name)) is None:
        return None
    try:
        return read_stored_series(path, name, spec)
    except OilcastError:
        if (vintages := read_vintages(directory, name)) is None:
            return None
        return SeriesInput(select_first_values(vintages), vintages, is_recovered=True)


def _describe_update(
    name: str,
    values: pd.Series,
    changes: list[str],
    content: bytes | None = None,
    vintages: pd.DataFrame | None = None,
) -> DataUpdate:
    last_date = values.index[-1].date()
    summary = f"{len(values):,} {infer_period(values)} values to {last_date}; {', '.join(changes)}"
    encoded_vintages = None if vintages is None else _encode_table(vintages)
    return DataUpdate(name, summary, last_date, content, encoded_vintages, float(values.iloc[-1]))


def _encode_table(table: pd.DataFrame) -> bytes:
    """Compact Parquet, since DVC keeps a copy of each version."""
    return table.to_parquet(
        index=False,
        compression="zstd",
        use_dictionary=list(table.columns.drop("date")),
        column_encoding={"date": "DELTA_BINARY_PACKED"},
    )


def _convert_curve_table(table: pd.DataFrame, market: str, spec: SeriesParams) -> pd.DataFrame:
    """Rows as `Curve.to_frame` gives them. An expiry that was only estimated is left empty."""
    curve = build_curve(table, market, spec)
    rows = curve.to_frame()
    is_estimated = curve.rule is None and table["expiry"].isna().all()
    return rows.assign(expiry=np.full(len(rows), np.datetime64("NaT", "s"))) if is_estimated else rows
