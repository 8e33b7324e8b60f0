"""Live forecasts and their explanations, for the API, the server and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.forecasting.targets import MAX_HORIZONS, LiveSampling
from oilcast.notes import Note
from oilcast.production.live import (
    LiveModel,
    LiveOptions,
    LiveTask,
    apply_quotes,
    list_live_tasks,
    list_model_notes,
    load_live_models,
)
from oilcast.risk.measures import add_risk_measures
from oilcast.risk.simulation import add_touch_probabilities
from oilcast.simulation.conditioning import apply_scenarios
from oilcast.simulation.scenarios import list_required_markets, parse_scenarios

EXPLAINED_HORIZONS = {"daily": [1, 21], "monthly": [2, 12]}


@dataclass(frozen=True)
class ForecastRequest:
    market: str | None = None
    sampling: LiveSampling | None = None
    # Without `sampling`, each task takes the horizons within its range.
    horizons: Sequence[int] | Mapping[LiveSampling, Sequence[int]] | None = None
    options: LiveOptions = field(default_factory=LiveOptions)
    scenarios: str | Sequence[str] = ()
    confidence: float = 0.99
    barrels: float | None = None
    above: float | None = None
    below: float | None = None
    touch: float | None = None


@dataclass(frozen=True, eq=False)
class LiveForecast:
    table: pd.DataFrame
    notes: tuple[Note, ...]
    tasks: Sequence[LiveTask]

    def to_frame(self) -> pd.DataFrame:
        table = self.table.copy()
        table.attrs["notes"] = list(self.notes)
        return table


def compute_forecast(
    context: Context, request: ForecastRequest, loaded_tasks: Sequence[LiveTask] | None = None
) -> LiveForecast:
    """`loaded_tasks` replace the registry: those of every market that may be needed, finest first."""
    scenarios, seed = parse_scenarios(request.scenarios), context.params.seed
    tasks = _select_tasks(context, request, loaded_tasks)
    tables = [
        model.forecast(sampling, horizons)
        for model, sampling in tasks
        if (horizons := _select_horizons(request, sampling)) != []
    ]
    table = _concatenate_tables(tables, request)
    if scenarios or request.touch is not None:
        models = {
            market: _get_path_model(context, market, request.options, tasks, loaded_tasks)
            for market in list_required_markets(table["market"], scenarios)
        }
        table = apply_scenarios(table, models, scenarios, seed)
        if request.touch is not None:
            table = add_touch_probabilities(table, models, request.touch, scenarios, seed)
    today = request.options.as_of or context.today
    table = add_risk_measures(table, today, request.confidence, request.barrels, request.above, request.below)
    return _build_result(context, request, table, tasks)


def explain_forecast(context: Context, request: ForecastRequest) -> LiveForecast:
    """By default, EXPLAINED_HORIZONS of each market."""
    tasks, tables = list_live_tasks(context, request.market, request.sampling, request.options), []
    for model, sampling in tasks:
        horizons = (
            _select_horizons(request, sampling) if request.horizons else EXPLAINED_HORIZONS.get(sampling)
        )
        if horizons or (request.sampling and not request.horizons):
            tables.append(model.explain(sampling, horizons))
    return _build_result(context, request, _concatenate_tables(tables, request), tasks)


def _select_tasks(
    context: Context, request: ForecastRequest, loaded_tasks: Sequence[LiveTask] | None
) -> list[LiveTask]:
    if loaded_tasks is None:
        return list_live_tasks(context, request.market, request.sampling, request.options)
    return [
        LiveTask(apply_quotes(context, model, request.options), sampling)
        for model, sampling in loaded_tasks
        if request.market in (None, model.market) and request.sampling in (None, sampling)
    ]


def _get_path_model(
    context: Context,
    market: str,
    options: LiveOptions,
    tasks: Sequence[LiveTask],
    loaded_tasks: Sequence[LiveTask] | None,
) -> LiveModel:
    """The model that a market's paths are drawn from: that of its first forecast, or else its champion."""
    for model, _ in tasks:
        if model.market == market:
            return model
    for model, _ in loaded_tasks or ():
        if model.market == market:
            return apply_quotes(context, model, options)
    model = load_live_models(
        context, [market], model=options.model, as_of=options.as_of, real_time=options.real_time
    )[market]
    return apply_quotes(context, model, options)


def _select_horizons(request: ForecastRequest, sampling: LiveSampling) -> list[int] | None:
    """None for the sampling's defaults."""
    horizons = request.horizons.get(sampling) if isinstance(request.horizons, Mapping) else request.horizons
    if not horizons:
        return None
    return [
        horizon for horizon in horizons if request.sampling or horizon <= MAX_HORIZONS.get(sampling, horizon)
    ]


def _concatenate_tables(tables: list[pd.DataFrame], request: ForecastRequest) -> pd.DataFrame:
    if not tables:
        raise OilcastError(f"No sampling has horizon={request.horizons}. Select one with sampling.")
    return pd.concat(tables, ignore_index=True)


def _build_result(
    context: Context, request: ForecastRequest, table: pd.DataFrame, tasks: Sequence[LiveTask]
) -> LiveForecast:
    notes = list_model_notes(context, (model for model, _ in tasks), request.options.as_of)
    return LiveForecast(table, (*context.snapshot.notes, *notes), tasks)
