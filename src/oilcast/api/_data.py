"""Reading, adding, fetching and listing data."""

import datetime as dt
import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.markets.definitions import ExpiryRule, HolidayCalendar, Release, Unit
from oilcast.notes import Note
from oilcast.params import Params
from oilcast.params.series import Role, SeriesParams, Transform

if TYPE_CHECKING:
    from oilcast.context import DataSource
    from oilcast.data.snapshot import Snapshot
    from oilcast.data.sources.fetch import Outcome

__all__ = ["AddedData", "add_data", "fetch_data", "list_data", "read_series", "write_starter_data"]


@dataclass(frozen=True)
class AddedData:
    path: Path
    changed: bool
    summary: str  # the row count, the last date, and the new, revised and corrected values
    spec: SeriesParams | None  # None for a curve
    models: tuple[str, ...]  # those in params.yaml that take it as an input
    parsing_notes: tuple[Note, ...]
    notes: tuple[Note, ...]


def read_series(path: Path | str, spec: SeriesParams | None = None) -> pd.Series:
    """A file's values on sorted, unique dates, read as the commands read it. It needs no workspace."""
    from oilcast.data.parsing import reader

    return reader.read_series(path, spec)


def write_starter_data() -> bool:
    """Fill an empty data/ with the starter data. Returns False if it has other series."""
    from oilcast.data.sources import starter

    workspace = create_context().require_workspace()
    with workspace.lock("data"):
        return starter.write_starter_data(workspace.data)


def fetch_data(
    names: Sequence[str] = (), on_outcome: Callable[[Outcome], None] | None = None
) -> list[Outcome]:
    """Download `names`, by default all series and curves. `on_outcome` is called as each one finishes.

    Raises after all downloads if a market or one of `names` could not be fetched.
    """
    from oilcast.data.sources.fetch import fetch_series, is_fatal

    names = [names] if isinstance(names, str) else names
    context, outcomes = create_context(), []
    workspace = context.require_workspace()
    with workspace.lock("data"):
        for outcome in fetch_series(context, names):
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    if failed_names := [outcome.name for outcome in outcomes if is_fatal(outcome, context.params, names)]:
        raise OilcastError(
            f"Could not fetch {', '.join(failed_names)}. Try again, or download the file and run "
            "`oilcast data add`."
        )
    return outcomes


def add_data(
    name: str,
    source: Path | str | pd.Series | pd.DataFrame,
    *,
    correct: bool = False,
    replace: bool = False,
    role: Role | None = None,
    column: str | int | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    transform: Transform | None = None,
    lag: int | None = None,
    stale: int | None = None,
    calendar: HolidayCalendar | None = None,
    unit: Unit | None = None,
    release: Release | None = None,
    futures: str | None = None,
    expiry: ExpiryRule | None = None,
    front_month: bool | None = None,
    accept: Sequence[dt.date] | None = None,
) -> AddedData:
    """Validate a series, an event list or a curve (`name` is MARKET_curve), and merge it into data/.

    With `correct`, its values overwrite the stored ones for all past forecasts too. With `replace`, the
    stored values are discarded. The other arguments are keys of the series' entry in params.yaml.
    """
    from oilcast.data.snapshot import load_snapshot
    from oilcast.data.storage.importing import import_source
    from oilcast.workspace.versioning import require_pulled_data, track_data

    if correct and replace:
        raise OilcastError("--correct and --replace exclude each other. Give one of them.")
    options: dict[str, object] = {
        "role": role,
        "column": column,
        "date_order": date_order,
        "decimal": decimal,
    }
    options |= {"transform": transform, "lag": lag, "stale": stale, "calendar": calendar, "unit": unit}
    options |= {"release": release, "futures": futures, "expiry": expiry, "front_month": front_month}
    options |= {"accept": accept or None}
    options = {key: value for key, value in options.items() if value is not None}
    context, mode = create_context(), "replace" if replace else "correct" if correct else "add"
    workspace, source = context.require_workspace(), Path(source) if isinstance(source, str) else source
    with workspace.lock("data"):
        require_pulled_data(workspace.root)
        result = import_source(workspace, name, source, options, context.today, mode)
        track_data(workspace.root)
    params, update = result.params, result.update
    series_params, models, notes = params.get_series(name) if name in params.series else None, (), ()
    if series_params is None or series_params.is_driver:
        models, notes = _find_models_using(name, load_snapshot(workspace.data, params, context.today), params)
    notes = (*update.notes, *notes)
    return AddedData(result.path, update.changed, update.summary, series_params, models, result.notes, notes)


def list_data(data: DataSource | None = None) -> pd.DataFrame:
    """A row for each series and curve, with its role, frequency, dates, last value and unit.

    `attrs["notes"]` lists the files that are ignored or that fail validation, with the reasons.
    """
    from oilcast.data.summary import summarize_inputs

    context = create_context(data)
    snapshot = context.snapshot
    summaries, errors = summarize_inputs(snapshot, context.params)
    rows = [asdict(summary) for summary in summaries]
    if errors and not rows:
        raise errors[0]
    roles = {row["name"]: row["role"] for row in rows}
    for driver, market in itertools.permutations(roles, 2):
        if roles[driver] in ("driver", "both") and roles[market] in ("market", "both"):
            snapshot.is_mistimed(driver, market)  # adds a note
    table = pd.DataFrame(rows)
    table.insert(list(table).index("value"), "days_old", [(context.today - row["last"]).days for row in rows])
    error_notes = [Note("invalid_input", "", "warning", str(error)) for error in errors]
    table.attrs["notes"] = snapshot.notes + error_notes
    return table


def _find_models_using(
    name: str, snapshot: Snapshot, params: Params
) -> tuple[tuple[str, ...], tuple[Note, ...]]:
    """The models in params.yaml that take the driver or curve `name` as an input, and notes on its use."""
    from oilcast.data.storage.directory import get_curve_market
    from oilcast.features.builder import list_markets
    from oilcast.features.history import MIN_DRIVER_YEARS
    from oilcast.forecasting.specification import ModelSpec
    from oilcast.models.catalog import get_import_path, load_model_class

    initial_note_count, texts, models = len(snapshot.notes), {}, []
    curve_market = get_curve_market(name, params.series)
    markets = [market for market in list_markets(snapshot, params) if market != name]
    try:
        if curve_market:
            is_usable = curve_market in snapshot.curves
            markets = [m for m in markets if is_usable and curve_market in (m, params.get_series(m).futures)]
            classes = {m: load_model_class(get_import_path(m, params)) for m in params.models if markets}
            models = [m for m, cls in classes.items() if cls.uses_curve or cls.follows_curve]
        elif markets := [market for market in markets if not snapshot.is_mistimed(name, market)]:
            model_specs = {m: ModelSpec.from_params(m, markets[0], snapshot, params) for m in params.models}
            models = [model for model, model_spec in model_specs.items() if name in model_spec.drivers]
            known_dates = snapshot.get_known_dates(name, params.get_series(name))
            if len(known_dates) > 2 and known_dates[0] == known_dates[2]:
                texts["late_vintage"] = (
                    f"Its values count only from {known_dates[0]}, their first publication date."
                )
            if (known_dates[-1] - known_dates[0]).astype(int) < 365 * MIN_DRIVER_YEARS:
                models = []
                texts["short_driver"] = (
                    f"{name} enters a fit once it has {MIN_DRIVER_YEARS} years of publication dates."
                )
        source = curve_market or (name.removesuffix("_futures") if name.endswith("_futures") else "")
        if followers := [m for m in markets if source in (m, params.get_series(m).futures)]:
            texts["nowcast_input"] = f"Every model gets it through the nowcast of {', '.join(followers)}."
    except OilcastError as error:  # the file is already stored, so another input's fault is only reported
        texts["invalid_input"] = f"The models that use {name} could not be determined. {error}"
    notes = (Note(code, name, "info", text) for code, text in texts.items())
    return tuple(models), (*snapshot.notes[initial_note_count:], *notes)
