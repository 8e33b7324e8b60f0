"""`oilcast data add`: from a user's file and options to a validated update and a params.yaml entry."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.events import read_event_dates
from oilcast.data.parsing.formats import read_bytes
from oilcast.data.parsing.reader import NoValueColumnError, ParsedSeries, prefix_errors, read_content
from oilcast.data.storage.directory import NAME_RULE, get_curve_market, is_valid_name, list_input_files
from oilcast.data.storage.entries import set_series_entry
from oilcast.data.storage.merging import Mode
from oilcast.data.storage.store import (
    DataUpdate,
    plan_curve_update,
    plan_event_update,
    plan_series_update,
    write_update,
)
from oilcast.data.vintages import convert_released_vintages
from oilcast.errors import OilcastError
from oilcast.markets.periods import infer_period
from oilcast.params import Params, load_params, parse_settings
from oilcast.params.series import SeriesParams, get_default_role
from oilcast.runtime.files import write_atomic
from oilcast.workspace.paths import Workspace

# These describe one file. For the next file they would be a guess.
FILE_SPECIFIC_KEYS = {"date_order", "decimal"}
PARSING_KEYS = {"column", *FILE_SPECIFIC_KEYS}
CURVE_ENTRY_KEYS = {"accept", "expiry", "unit"}


@dataclass(frozen=True)
class ImportPlan:
    update: DataUpdate
    params: Params  # with the new entry
    entry_name: str | None  # the entry to write, if any
    notes: tuple[str, ...] = ()  # how the file was read


def plan_import(
    workspace: Workspace,
    name: str,
    source: Path | bytes,
    options: Mapping[str, Any],
    today: dt.date,
    mode: Mode,
) -> ImportPlan:
    """`options` are keys of the series' entry. A key that is absent or None keeps its value."""
    if not is_valid_name(name):
        raise OilcastError(f"{name!r} cannot name a series. {NAME_RULE}")
    params = load_params(workspace.root / "params.yaml")
    options = {key: value for key, value in options.items() if value is not None}
    if "role" not in options and (market := get_curve_market(name, params.series)):
        return _plan_curve_import(workspace, market, source, options, params, today, mode)
    new_params, stored_spec = _update_entry(params, name, options), params.get_series(name)
    if new_params.series[name].is_event:
        return _plan_event_import(workspace, name, source, new_params, stored_spec, mode)
    try:
        with prefix_errors(source):
            content = source if isinstance(source, bytes) else read_bytes(source)
            parsed = read_content(content, name, new_params.series[name], exact="column" in options)
    except NoValueColumnError:
        if name in params.series or "transform" in options or options.get("role", "driver") != "driver":
            raise
        new_params = _update_entry(params, name, options | {"transform": "event"})
        return _plan_event_import(workspace, name, source, new_params, stored_spec, mode)
    entry = new_params.series[name]
    _require_lag(workspace, name, parsed, entry, mode)
    spec = new_params.get_series(name)
    update = plan_series_update(workspace.data, name, parsed, spec, today, mode, stored_spec)
    # The entry's parsing keys must describe the file that ends up in data/.
    if not update.changed:
        keys = entry.model_dump(exclude_unset=True, exclude=PARSING_KEYS) | _get_parsing_keys(stored_spec)
        new_params = _set_entry(params, name, keys)
    elif update.content != parsed.content:
        new_params = _set_entry(
            params, name, entry.model_dump(exclude_unset=True, exclude=FILE_SPECIFIC_KEYS)
        )
    return ImportPlan(update, new_params, name, (describe_parsing(parsed), *parsed.notes))


def apply_import(workspace: Workspace, plan: ImportPlan) -> Path:
    """Write the entry and the file. A failure changes neither."""
    params_path = workspace.root / "params.yaml"
    original_content = params_path.read_bytes()
    if plan.entry_name:
        entry = plan.params.series[plan.entry_name]
        write_atomic(params_path, set_series_entry(original_content, plan.entry_name, entry))
    try:
        return write_update(workspace, plan.update)
    except BaseException:
        write_atomic(params_path, original_content)
        raise


def describe_parsing(parsed: ParsedSeries) -> str:
    values = parsed.series
    first, last = (f"{values.iloc[index]:.10g} on {values.index[index].date()}" for index in (0, -1))
    details = [f"decimal {parsed.decimal}"]
    if parsed.date_order:
        details.append(f"date order {parsed.date_order}")
    if parsed.missing_count:
        details.append(f"{parsed.missing_count:,} dates with no value omitted")
    if parsed.vintages is not None:
        details.append(f"{parsed.vintages['known'].nunique():,} publication dates")
    return (
        f"Read column {parsed.column!r}: {len(values):,} {infer_period(values)} values, from {first} to "
        f"{last} ({', '.join(details)})."
    )


def _plan_event_import(
    workspace: Workspace,
    name: str,
    source: Path | bytes,
    params: Params,
    stored_spec: SeriesParams,
    mode: Mode,
) -> ImportPlan:
    dates = read_event_dates(source, params.series[name])
    update = plan_event_update(workspace.data, name, dates, stored_spec, mode)
    entry = params.series[name].model_dump(exclude_unset=True, exclude=PARSING_KEYS)
    entry |= {} if update.changed else _get_parsing_keys(stored_spec)
    note = f"Read {len(dates):,} event dates, from {dates[0].date()} to {dates[-1].date()}."
    return ImportPlan(update, _set_entry(params, name, entry), name, (note,))


def _plan_curve_import(
    workspace: Workspace,
    market: str,
    source: Path | bytes,
    options: Mapping[str, Any],
    params: Params,
    today: dt.date,
    mode: Mode,
) -> ImportPlan:
    if invalid_keys := sorted(options.keys() - PARSING_KEYS - CURVE_ENTRY_KEYS):
        raise OilcastError(f"--{invalid_keys[0].replace('_', '-')} does not apply to a curve.")
    parsing_options = {key: options[key] for key in options.keys() & PARSING_KEYS}
    table = read_curve_table(source, parse_settings(SeriesParams, parsing_options, market))
    if entry_options := {key: options[key] for key in options.keys() & CURVE_ENTRY_KEYS}:
        params = _update_entry(params, market, _get_parsing_keys(params.get_series(market)) | entry_options)
    update = plan_curve_update(workspace.data, market, [table], params, today, mode)
    return ImportPlan(update, params, market if entry_options else None)


def _get_parsing_keys(spec: SeriesParams) -> dict[str, Any]:
    return spec.model_dump(include=PARSING_KEYS, exclude_unset=True)


def _update_entry(params: Params, name: str, options: Mapping[str, Any]) -> Params:
    is_event = options.get("transform") in ("event", "scheduled")
    stored = params.series.get(name) or SeriesParams(
        role="driver" if is_event else get_default_role(name, None)
    )
    entry = stored.model_dump(exclude_unset=True, exclude=FILE_SPECIFIC_KEYS) | dict(options)
    if "accept" in options:
        entry["accept"] = sorted({*stored.accept, *options["accept"]})
    return _set_entry(params, name, entry)


def _set_entry(params: Params, name: str, entry: Mapping[str, Any]) -> Params:
    spec = parse_settings(SeriesParams, entry, name)
    return params.model_copy(update={"series": params.series | {name: spec}})


def _require_lag(
    workspace: Workspace, name: str, parsed: ParsedSeries, entry: SeriesParams, mode: Mode
) -> None:
    period = infer_period(parsed.series)
    is_new_file = mode == "replace" or name not in list_input_files(workspace.data)
    has_timing = "lag" in entry.model_fields_set or convert_released_vintages(parsed.vintages) is not None
    if entry.role == "driver" and period != "daily" and is_new_file and not has_timing:
        start = {"weekly": "its date", "monthly": "its month's end", "quarterly": "its quarter's end"}[period]
        raise OilcastError(
            f"The file for {name} is {period}, and such values are published late. Give --lag: the days from "
            f"{start} until a value is public."
        )
