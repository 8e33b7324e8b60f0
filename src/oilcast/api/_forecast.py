"""Live forecasts, their paths and their summary."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from oilcast.api._arguments import to_date, to_list
from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.forecasting.targets import LiveSampling
from oilcast.models.base import Model
from oilcast.results import Inputs

if TYPE_CHECKING:
    from oilcast.risk.simulation import SimulationResult
    from oilcast.services.summary import WorkspaceSummary

__all__ = ["explain", "forecast", "simulate", "summarize"]


def forecast(
    market: str | None = None,
    sampling: LiveSampling | None = None,
    as_of: dt.date | None = None,
    *,
    confidence: float = 0.99,
    barrels: float | None = None,
    above: float | None = None,
    below: float | None = None,
    touch: float | None = None,
    horizons: Sequence[int] | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
    prices: Mapping[str, float] | None = None,
    scenarios: str | Sequence[str] = (),
    real_time: bool = False,
) -> pd.DataFrame:
    """The forecast table from the newest origin, with VaR, expected shortfall and probabilities.

    The champions forecast, unless `data` or `model` is given: `model` (by default ensemble) is then fitted
    here. `barrels` is negative for a short position. `prices` holds your own quotes for today, by market.
    `scenarios` are strings such as "brent=130". With `real_time`, `as_of` hides unreleased values.
    `touch` adds the probability that a close reaches that price by each target.
    `attrs["notes"]` lists the inputs that were ignored, the age of the data, and the models' warnings.
    """
    from oilcast.production.live import LiveOptions
    from oilcast.services.forecast import ForecastRequest, compute_forecast

    options = LiveOptions(model, prices or {}, as_of, real_time)
    request = ForecastRequest(
        market, sampling, horizons, options, scenarios, confidence, barrels, above, below, touch
    )
    return compute_forecast(create_context(data), request).to_frame()


def explain(
    market: str | None = None,
    sampling: LiveSampling | None = None,
    as_of: dt.date | None = None,
    *,
    horizons: Sequence[int] | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
    prices: Mapping[str, float] | None = None,
    real_time: bool = False,
) -> pd.DataFrame:
    """Each forecast's `median` and `width_80` by `cause`. The causes add up to the row `total`."""
    from oilcast.production.live import LiveOptions
    from oilcast.services.forecast import ForecastRequest, explain_forecast

    request = ForecastRequest(market, sampling, horizons, LiveOptions(model, prices or {}, as_of, real_time))
    return explain_forecast(create_context(data), request).to_frame()


def simulate(
    markets: str | Sequence[str] | None = None,
    *,
    paths: int = 1000,
    days: int = 21,
    contracts: int = 0,
    scenarios: str | Sequence[str] = (),
    touches: str | Sequence[str] = (),
    seed: int | None = None,
    as_of: dt.date | str | None = None,
    data: DataSource | None = None,
    model: str | type[Model] | None = None,
) -> SimulationResult:
    """Joint paths of `markets`, by default all, and of the nearest `contracts` on each one's curve.

    `.table` has rows of path, date, market and price. `.touches` has the probability that a close reaches
    each of `touches`, which are written as scenarios are: "wti=80", "wti=-20%" or "wti=80@2026-06-30".
    """
    from oilcast.production.live import list_model_notes, load_live_models
    from oilcast.risk.simulation import parse_touches, simulate_markets
    from oilcast.simulation.scenarios import list_required_markets, parse_scenarios

    context, date = create_context(data), to_date(as_of, "as_of")
    names = list(dict.fromkeys(to_list(markets or ())))
    conditions, barriers = parse_scenarios(scenarios), parse_touches(touches)
    required = list_required_markets(names, conditions) if names else None
    models = load_live_models(context, required, model=model, as_of=date)
    result = simulate_markets(
        models,
        names or list(models),
        path_count=paths,
        day_count=days,
        contract_count=contracts,
        scenarios=conditions,
        touches=barriers,
        seed=context.params.seed if seed is None else seed,
    )
    notes = (*result.notes, *context.snapshot.notes, *list_model_notes(context, models.values(), date))
    inputs = Inputs(date=result.origin, scenarios=tuple(map(str, conditions)))
    return replace(result, inputs=inputs, notes=notes)


def summarize() -> WorkspaceSummary:
    """The trained `.models`, each market's champion and why (`.champions`), and their `.forecasts`."""
    from oilcast.services.summary import summarize_workspace

    return summarize_workspace(create_context())
