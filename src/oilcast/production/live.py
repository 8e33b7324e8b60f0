"""Each market's model at the newest origin, or at a past one: its champion, or one fitted on request."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_first_fit_year, get_year
from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, OilcastError, suggest_name
from oilcast.features.builder import list_markets
from oilcast.features.history import History
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.live_forecast import LiveForecaster
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import MAX_HORIZONS, LiveSampling
from oilcast.markets.periods import SAMPLINGS, infer_frequency
from oilcast.models.base import Model
from oilcast.models.state import EstimatorVersionError
from oilcast.runtime.console import print_note
from oilcast.tracking.packaging import ARTIFACT_PATH
from oilcast.tracking.registry import Registry, filter_champions
from oilcast.tracking.store import Store
from oilcast.tracking.versions import Version

DEFAULT_MODEL = "ensemble"
EXPLAINED_HORIZONS = {"daily": [1, 21], "monthly": [2, 12]}
DERIVED_SAMPLINGS: tuple[LiveSampling, ...] = ("quarterly", "yearly")  # from the monthly champion

# A command's forecast, report and risk figures share each fit and its past errors.
_loaded_models: WeakKeyDictionary[Context, dict[Any, LiveModel]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class LiveModel(LiveForecaster):
    version: Version | None = None  # None if it was fitted on request

    def forecast_columns(
        self, sampling: LiveSampling, horizons: Iterable[int] | None = None
    ) -> dict[str, Any]:
        """With `version`, `calibrated` and `override`. The first two are null without a version."""
        version = self.version
        return super().forecast_columns(sampling, horizons) | {
            "version": version and version.number,
            "calibrated": version and version.calibrated,
            "override": bool(version and version.is_override),
        }


@dataclass(frozen=True)
class LiveOptions:
    model: str | type[Model] | None = None  # fitted on request, in place of the champions
    prices: Mapping[str, float] = field(default_factory=dict)  # the user's own quotes for today
    as_of: dt.date | None = None
    real_time: bool = False  # with as_of, hide the values that had not been released


def load_live_models(
    context: Context,
    markets: Iterable[str] | None = None,
    *,
    model: str | type[Model] | None = None,
    prices: Mapping[str, float] | None = None,
    as_of: dt.date | None = None,
    real_time: bool = False,
) -> dict[str, LiveModel]:
    """Each market's model at its own frequency. With `model` or `context.data`, it is fitted here."""
    options = LiveOptions(model, prices or {}, as_of, real_time)
    models: dict[str, LiveModel] = {}
    for market in [None] if markets is None else markets:
        for live_model, _ in list_live_tasks(context, market, None, options, first_only=True):
            models[live_model.market] = live_model
    return models


def forecast_champions(
    context: Context,
    market: str | None = None,
    sampling: LiveSampling | None = None,
    horizons: Sequence[int] | None = None,
    options: LiveOptions | None = None,
) -> pd.DataFrame:
    """The live table of each selected task. Without `sampling`, each takes the horizons within its range."""
    tables = [
        live_model.forecast(task, task_horizons)
        for live_model, task in list_live_tasks(context, market, sampling, options or LiveOptions())
        if (task_horizons := _select_horizons(task, horizons, sampling)) != []
    ]
    return _concatenate_tasks(tables, horizons)


def explain_champions(
    context: Context,
    market: str | None,
    sampling: LiveSampling | None,
    horizons: Sequence[int] | None,
    options: LiveOptions,
) -> pd.DataFrame:
    """By default, EXPLAINED_HORIZONS of each market."""
    tables = []
    for live_model, task in list_live_tasks(context, market, sampling, options):
        task_horizons = (
            _select_horizons(task, horizons, sampling) if horizons else EXPLAINED_HORIZONS.get(task)
        )
        if task_horizons or (sampling and not horizons):
            tables.append(live_model.explain(task, task_horizons))
    return _concatenate_tasks(tables, horizons)


def _concatenate_tasks(tables: list[pd.DataFrame], horizons: Sequence[int] | None) -> pd.DataFrame:
    if not tables:
        raise OilcastError(f"No sampling has horizon={horizons}. Select one with sampling.")
    return pd.concat(tables, ignore_index=True)


def _select_horizons(
    task: LiveSampling, horizons: Sequence[int] | None, sampling: LiveSampling | None
) -> list[int] | None:
    if not horizons:
        return None
    return [horizon for horizon in horizons if sampling or horizon <= MAX_HORIZONS.get(task, horizon)]


def list_live_tasks(
    context: Context,
    market: str | None,
    sampling: LiveSampling | None,
    options: LiveOptions,
    first_only: bool = False,
) -> list[tuple[LiveModel, LiveSampling]]:
    """The model for each market and sampling. `first_only` keeps each market's finest sampling."""
    snapshot, params = context.snapshot, context.params
    if not (markets := list_markets(snapshot, params)):
        raise OilcastError("The data holds no market. Run `dvc pull`, or `oilcast data starter` or `fetch`.")
    for name in options.prices.keys() - set(markets):
        raise OilcastError(f"price names {name!r}, which is not a market. {suggest_name(name, markets)}")
    versions: dict[tuple[str, LiveSampling], Version | None]
    if options.model or context.data is not None:
        versions = {(name, task): None for name in ([market] if market else markets) for task in SAMPLINGS}
    else:
        champions = Registry(Store(context.require_workspace())).list_active_champions()
        registered = sampling if sampling in ("daily", "weekly", "monthly") else None
        versions = {(v.market, v.sampling): v for v in filter_champions(champions, market, registered)}
    tasks: list[tuple[LiveModel, LiveSampling]] = []
    for name in dict.fromkeys(name for name, _ in versions):
        if name not in snapshot:
            raise OilcastError(f"market={name!r} is not in the data. {suggest_name(name, markets)}")
        # A market that was once daily may now be monthly, and then has fewer tasks.
        available = SAMPLINGS[SAMPLINGS.index(infer_frequency(snapshot[name])) :]
        by_task = {task: version for (owner, task), version in versions.items() if owner == name}
        selected: list[LiveSampling] = [task for task in by_task if task in available] or list(by_task)
        if "monthly" in selected:
            selected += DERIVED_SAMPLINGS
        coarsest = list(by_task.values())[-1]
        for task in [sampling] if sampling else selected[:1] if first_only else selected:
            tasks.append((_load_live_model(context, name, by_task.get(task, coarsest), options), task))
    return tasks


def _load_live_model(
    context: Context, market: str, version: Version | None, options: LiveOptions
) -> LiveModel:
    price = options.prices.get(market)
    source = (version.spec_id, version.fit_key) if version else options.model
    key = (market, source, price, options.as_of, options.real_time)
    loaded = _loaded_models.setdefault(context, {})
    if key not in loaded:
        # Tomorrow has begun in some time zones.
        date = options.as_of or context.today + dt.timedelta(days=1)
        snapshot = context.snapshot.as_of(date, context.params, options.real_time and bool(options.as_of))
        if version:
            model_spec = version.model_spec.with_sources(context.params)
        else:
            model_spec = ModelSpec.from_params(
                options.model or DEFAULT_MODEL, market, snapshot, context.params
            )
        quote = None if price is None else (np.datetime64(options.as_of or context.today), price)
        history = model_spec.build_live_history(snapshot, quote)
        predictor = _load_champion(context, version, model_spec, history, snapshot) if version else None
        loaded[key] = LiveModel(predictor or _fit_predictor(context, model_spec, history), history)
    return replace(loaded[key], version=version)


def _load_champion(
    context: Context, version: Version, model_spec: ModelSpec, history: History, snapshot: Snapshot
) -> Predictor | None:
    """The registered fit, or None if the recipe must be fitted again for this origin."""
    observed_date = history.dates[history.observed_count - 1].item()
    if observed_date <= version.fitted_until:
        if version.tuned_until and observed_date < version.tuned_until:
            raise OilcastError(
                f"The settings of {model_spec.model} were tuned on data up to {version.tuned_until}, "
                f"so it cannot forecast from {observed_date}. Use a later date."
            )
        if not model_spec.is_current:
            raise OilcastError(
                f"{model_spec.model} cannot forecast {model_spec.market} from {observed_date}: "
                "that needs a refit, and its code has changed since it was registered."
            )
        return None
    directory = Registry(Store(context.require_workspace())).get_model_directory(version)
    try:
        artifact = ModelArtifact.read(directory / ARTIFACT_PATH, snapshot, directory / "code")
    except FitError as error:
        if not isinstance(error.__cause__, EstimatorVersionError) or not model_spec.is_current:
            raise
        print_note(f"{version.name} version {version.number} is refitted: {error.__cause__}")
        return None
    artifact.validate_history(history)
    return replace(artifact.predictor, model_spec=model_spec)


def _fit_predictor(context: Context, model_spec: ModelSpec, history: History) -> Predictor:
    """The fit that a backtest would use for the last published price."""
    published = history.slice_rows(history.observed_count)
    get_first_fit_year(published)  # raises if the history is too short
    return WalkForward(model_spec, published, context.cache).get_predictor(int(get_year(published.dates[-1])))
