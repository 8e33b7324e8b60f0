"""`oilcast data add`: from a user's file and options to a validated update and a params.yaml entry."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.files.sheets import Source
from oilcast.data.parsing.reader import ParsedSeries, parse_series
from oilcast.data.parsing.tables.discovery import NoValueColumnError
from oilcast.data.storage.directory import NAME_RULE, get_curve_market, is_valid_name, list_input_files
from oilcast.data.storage.entries import set_series_entry
from oilcast.data.storage.merging import Mode
from oilcast.data.storage.store import DataUpdate, plan_update, write_update
from oilcast.data.vintages import convert_released_vintages
from oilcast.errors import OilcastError
from oilcast.markets.periods import infer_period
from oilcast.notes import Note
from oilcast.params import Params, load_params, parse_settings
from oilcast.params.series import SeriesParams, get_default_role
from oilcast.runtime.files import write_atomic
from oilcast.workspace.paths import Workspace

# These describe one file. For the next file they would be a guess.
FILE_SPECIFIC_KEYS = {"date_order", "decimal"}
PARSING_KEYS = {"column", *FILE_SPECIFIC_KEYS}
CURVE_ENTRY_KEYS = {"accept", "expiry", "unit"}


@dataclass(frozen=True)
class ImportResult:
    path: Path
    update: DataUpdate
    params: Params  # with the new entry
    notes: tuple[Note, ...]  # how the file was read


def import_source(
    workspace: Workspace, name: str, source: Source, options: Mapping[str, Any], today: dt.date, mode: Mode
) -> ImportResult:
    """Write the file and the entry, of which `options` are keys. A failure changes neither."""
    if not is_valid_name(name):
        raise OilcastError(f"{name!r} cannot name a series. {NAME_RULE}")
    params_path = workspace.root / "params.yaml"
    params, original_content, notes = load_params(params_path), params_path.read_bytes(), ()
    entry_options = {key: options[key] for key in options.keys() - FILE_SPECIFIC_KEYS}
    market = None if "role" in options else get_curve_market(name, params.series)
    if market:
        if invalid_keys := sorted(options.keys() - PARSING_KEYS - CURVE_ENTRY_KEYS):
            raise OilcastError(f"--{invalid_keys[0].replace('_', '-')} does not apply to a curve.")
        parsed = read_curve_table(source, parse_settings(SeriesParams, options, market))
        entry_options.pop("column", None)
    else:
        file_options = dict.fromkeys(FILE_SPECIFIC_KEYS) | dict(options)
        series_params = _update_entry(params, name, file_options).series[name]
        try:
            if series_params.is_event:
                parsed = read_event_dates(source, series_params)
            else:
                parsed = parse_series(source, name, series_params, "column" in options)
        except NoValueColumnError:
            if name in params.series or "transform" in options or options.get("role", "driver") != "driver":
                raise
            parsed, entry_options["transform"] = read_event_dates(source, series_params), "event"
        if isinstance(parsed, ParsedSeries):
            if mode == "replace" or name not in list_input_files(workspace.data):
                _require_lag(name, parsed, series_params)
            notes = (describe_parsing(parsed), *parsed.notes)
        else:
            text = f"Read {len(parsed):,} event dates, from {parsed[0].date()} to {parsed[-1].date()}."
            notes = (Note("parsed", name, "info", text),)
    entry_name = market or name
    new_params = _update_entry(params, entry_name, entry_options)
    update = plan_update(workspace.data, name, parsed, new_params, today, mode, params)
    if not update.changed:  # `column` must still describe the file in data/
        entry_options.pop("column", None)
    if entry_options or not market:
        params = _update_entry(params, entry_name, entry_options)
        write_atomic(params_path, set_series_entry(original_content, entry_name, params.series[entry_name]))
    try:
        return ImportResult(write_update(workspace, update), update, params, notes)
    except BaseException:
        write_atomic(params_path, original_content)
        raise


def describe_parsing(parsed: ParsedSeries) -> Note:
    values = parsed.series
    first, last = (f"{values.iloc[index]:.10g} on {values.index[index].date()}" for index in (0, -1))
    details = [f"decimal {parsed.decimal}"]
    if parsed.date_order:
        details.append(f"date order {parsed.date_order}")
    if parsed.missing_count:
        details.append(f"{parsed.missing_count:,} dates with no value omitted")
    if parsed.vintages is not None:
        details.append(f"{parsed.vintages['known'].nunique():,} publication dates")
    text = (
        f"Read column {parsed.column!r}: {len(values):,} {infer_period(values)} values, from {first} to "
        f"{last} ({', '.join(details)})."
    )
    return Note("parsed", str(values.name), "info", text)


def _update_entry(params: Params, name: str, options: Mapping[str, Any]) -> Params:
    is_event = options.get("transform") in ("event", "scheduled")
    default_role = "driver" if is_event else get_default_role(name, None)
    stored = params.series.get(name) or SeriesParams(role=default_role)
    entry = stored.model_dump(exclude_unset=True) | dict(options)
    if "accept" in options:
        entry["accept"] = sorted({*stored.accept, *options["accept"]})
    series_params = parse_settings(SeriesParams, entry, name)
    if "role" not in entry and get_default_role(name, series_params) != stored.role:
        series_params = series_params.model_copy(update={"role": stored.role})
    return params.model_copy(update={"series": params.series | {name: series_params}})


def _require_lag(name: str, parsed: ParsedSeries, entry: SeriesParams) -> None:
    period = infer_period(parsed.series)
    has_timing = "lag" in entry.model_fields_set or convert_released_vintages(parsed.vintages) is not None
    if entry.role == "driver" and period != "daily" and not has_timing:
        start = {"weekly": "its date", "monthly": "its month's end", "quarterly": "its quarter's end"}[period]
        raise OilcastError(
            f"The file for {name} is {period}, and such values are published late. Give --lag: the days from "
            f"{start} until a value is public."
        )
