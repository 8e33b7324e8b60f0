"""Each market's model at the newest origin, or at a past one: its champion, or one fitted on request."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_first_fit_year, get_year
from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, OilcastError, suggest_name
from oilcast.features.builder import list_markets
from oilcast.features.history import History
from oilcast.features.quotes import Quotes
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.live_forecast import LiveForecaster
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import LiveSampling
from oilcast.markets.periods import SAMPLINGS, infer_frequency
from oilcast.models.base import Model
from oilcast.models.state import EstimatorVersionError
from oilcast.notes import Note
from oilcast.params.base import Sampling
from oilcast.production.promotion.gate import list_coverage_failures
from oilcast.runtime.console import print_note
from oilcast.runtime.lru import LruCache
from oilcast.tracking.packaging import ARTIFACT_PATH
from oilcast.tracking.registry import Registry, filter_champions
from oilcast.tracking.store import Store
from oilcast.tracking.versions import Alias, Version

DEFAULT_MODEL = "ensemble"
MAX_LOADED_MODELS = 32  # for each context; a server loads one for each date that it is asked for
DERIVED_SAMPLINGS: tuple[LiveSampling, ...] = ("quarterly", "yearly")  # from the monthly champion

# A command's forecast, report and risk figures share each fit and its past errors.
_loaded_models: WeakKeyDictionary[Context, LruCache[LiveModel]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class LiveModel(LiveForecaster):
    version: Version | None = None  # None if it was fitted on request
    unused_quotes: tuple[str, ...] = ()  # the quoted markets, if none moved this one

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
    version: Alias | int = "champion"  # a number needs a market and a sampling


class LiveTask(NamedTuple):
    model: LiveModel
    sampling: LiveSampling


def load_live_models(
    context: Context,
    markets: Iterable[str] | None = None,
    *,
    model: str | type[Model] | None = None,
    as_of: dt.date | None = None,
    real_time: bool = False,
    sampling: Sampling | None = None,
) -> dict[str, LiveModel]:
    """Each market's champion of `sampling`, or its finest. With `model` or `context.data`, a new fit."""
    options = LiveOptions(model, as_of=as_of, real_time=real_time)
    models: dict[str, LiveModel] = {}
    for market in [None] if markets is None else markets:
        for name, versions in _select_versions(context, market, options).items():
            version = versions[sampling if sampling in versions else next(iter(versions))]
            models[name] = load_live_model(context, name, version, options)
    return models


def forecast_champions(context: Context, options: LiveOptions | None = None) -> pd.DataFrame:
    """The live table of every market and sampling. It is empty if no market has `options.version`."""
    tasks = list_live_tasks(context, None, None, options or LiveOptions())
    return pd.concat(
        [model.forecast(sampling) for model, sampling in tasks] or [pd.DataFrame()], ignore_index=True
    )


def list_live_tasks(
    context: Context, market: str | None, sampling: LiveSampling | None, options: LiveOptions
) -> list[LiveTask]:
    """The model for each market and sampling. Markets that lack `options.version` are omitted."""
    tasks = []
    for name, versions in _select_versions(context, market, options, sampling).items():
        selected: list[LiveSampling] = [*versions, *(DERIVED_SAMPLINGS if "monthly" in versions else ())]
        coarsest = list(versions.values())[-1]
        tasks += [
            LiveTask(load_live_model(context, name, versions.get(task, coarsest), options), task)
            for task in ([sampling] if sampling else selected)
        ]
    return tasks


def _select_versions(
    context: Context, market: str | None, options: LiveOptions, sampling: LiveSampling | None = None
) -> dict[str, dict[LiveSampling, Version | None]]:
    """By market and sampling, finest first. None stands for a model that is fitted on request."""
    snapshot = context.snapshot
    if not (markets := list_markets(snapshot, context.params)):
        raise OilcastError("The data holds no market. Run `dvc pull`, or `oilcast data starter` or `fetch`.")
    selection: dict[str, dict[LiveSampling, Version | None]] = {}
    if options.model or context.data is not None:
        selection = {name: dict.fromkeys(SAMPLINGS) for name in ([market] if market else markets)}
    else:
        for version in _find_versions(context, market, sampling, options.version):
            selection.setdefault(version.market, {})[version.sampling] = version
    for name, versions in selection.items():
        if name not in snapshot:
            raise OilcastError(f"market={name!r} is not in the data. {suggest_name(name, markets)}")
        # A market that was once daily may now be monthly, and then has fewer tasks.
        available = SAMPLINGS[SAMPLINGS.index(infer_frequency(snapshot[name])) :]
        selection[name] = {task: versions[task] for task in versions if task in available} or versions
    return selection


def _find_versions(
    context: Context, market: str | None, sampling: LiveSampling | None, selector: Alias | int
) -> list[Version]:
    registry = Registry(Store(context.require_workspace()))
    registered = sampling if sampling in ("daily", "weekly", "monthly") else None
    champions = filter_champions(registry.list_active_champions(), market, registered)
    if selector == "champion":
        return champions
    if selector == "challenger":
        models = registry.list_models()
        challengers = [version for champion in champions if (version := models[champion.name].challenger)]
        if market and not challengers:
            raise OilcastError(f"{market} has no challenger.")
        return challengers
    if not (market and sampling):
        raise OilcastError(f"version={selector} needs a market and a sampling.")
    versions = {version.number: version for version in registry.list_versions(champions[-1].name)}
    if selector not in versions:
        raise OilcastError(f"{champions[-1].name} has no version {selector}, only {list(versions)}.")
    return [versions[selector]]


def load_live_model(
    context: Context, market: str, version: Version | None, options: LiveOptions | None = None
) -> LiveModel:
    """Any registered version, or with None `options.model` fitted here."""
    options = options or LiveOptions()

    def load_model() -> LiveModel:
        snapshot = _get_known_snapshot(context, options)
        if version:
            model_spec = version.model_spec.with_sources(context.params)
        else:
            model_spec = ModelSpec.from_params(
                options.model or DEFAULT_MODEL, market, snapshot, context.params
            )
        history = model_spec.build_live_history(snapshot)
        predictor = _load_champion(context, version, model_spec, history, snapshot) if version else None
        return LiveModel(predictor or _fit_predictor(context, model_spec, history), history)

    source = (version.spec_id, version.fit_key) if version else options.model
    loaded = _loaded_models.setdefault(context, LruCache(MAX_LOADED_MODELS))
    model = loaded.get_or_compute((market, source, options.as_of, options.real_time), load_model)
    return apply_quotes(context, replace(model, version=version), options)


def apply_quotes(context: Context, model: LiveModel, options: LiveOptions) -> LiveModel:
    """The same fit, from the user's own prices for today, of this market or of related ones."""
    if not options.prices:
        return model
    snapshot = _get_known_snapshot(context, options)
    markets = list_markets(snapshot, context.params)
    if (name := min(options.prices.keys() - set(markets), default=None)) is not None:
        raise OilcastError(f"price names {name!r}, which is not a market. {suggest_name(name, markets)}")
    quotes = Quotes(np.datetime64(options.as_of or context.today), options.prices, context.params)
    history = model.predictor.model_spec.build_live_history(snapshot, quotes)
    if model.market not in options.prices and np.array_equal(history.prices, model.history.prices):
        return replace(model, unused_quotes=tuple(options.prices))
    return replace(model, history=history)


def list_model_notes(
    context: Context, models: Iterable[LiveModel], as_of: dt.date | None = None
) -> list[Note]:
    """The age of each model's data (code `origin`), and every warning about its forecasts, once each."""
    notes = []
    for model in models:
        notes += [model.describe_origin(as_of or context.today), *model.list_input_warnings()]
        if model.unused_quotes:
            text = f"The quote of {', '.join(model.unused_quotes)} does not move {model.market}."
            notes.append(Note("unused_quote", model.market, "info", text))
        if (version := model.version) is None:
            continue
        if not version.calibrated:
            failures = "; ".join(list_coverage_failures(version.coverage, context.params.gate))
            text = f"The {version.sampling} ranges of {model.market} ({version.model}) are not calibrated"
            text += f": in the backtest, {failures}." if failures else " in the backtest."
            notes.append(Note("not_calibrated", model.market, "warning", text))
        if version.is_override:
            text = (
                f"The {version.sampling} champion of {model.market} was set with --sampling, so the market's "
                "forecasts come from different models and may disagree."
            )
            notes.append(Note("override", model.market, "warning", text))
        if as_of:
            text = "The fit saw only earlier data, but the champion was chosen on later data too."
            notes.append(Note("later_selection", "", "info", text))
    return list(dict.fromkeys(notes))


def _get_known_snapshot(context: Context, options: LiveOptions) -> Snapshot:
    date = options.as_of or context.today + dt.timedelta(days=1)  # tomorrow has begun in some time zones
    return context.snapshot.as_of(date, context.params, options.real_time and bool(options.as_of))


def _load_champion(
    context: Context, version: Version, model_spec: ModelSpec, history: History, snapshot: Snapshot
) -> Predictor | None:
    """The registered fit, or None if the model spec must be fitted again for this origin."""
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
