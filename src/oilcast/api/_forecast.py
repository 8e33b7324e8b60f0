"""Live forecasts."""

import datetime as dt
from collections.abc import Mapping, Sequence

import pandas as pd

from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.forecasting.targets import LiveSampling
from oilcast.models.base import Model

__all__ = ["explain", "forecast"]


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
    `attrs["notes"]` lists the inputs that were ignored.
    """
    from oilcast.production.live import LiveOptions, forecast_champions, load_live_models
    from oilcast.risk.measures import add_risk_measures
    from oilcast.risk.simulation import add_touch_probabilities
    from oilcast.simulation.scenarios import apply_scenarios, list_required_markets, parse_scenarios

    context, parsed = create_context(data), parse_scenarios(scenarios)
    options = LiveOptions(model, prices or {}, as_of, real_time)
    table = forecast_champions(context, market, sampling, horizons, options)
    if parsed or touch is not None:
        markets = list_required_markets(table["market"], parsed)
        models = load_live_models(
            context, markets, model=model, prices=prices, as_of=as_of, real_time=real_time
        )
        table = apply_scenarios(table, models, parsed, context.params.seed)
        if touch is not None:
            table = add_touch_probabilities(table, models, touch, parsed, context.params.seed)
    table = add_risk_measures(table, as_of or context.today, confidence, barrels, above, below)
    table.attrs["notes"] = list(context.snapshot.notes)
    return table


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
    from oilcast.production.live import LiveOptions, explain_champions

    options = LiveOptions(model, prices or {}, as_of, real_time)
    return explain_champions(create_context(data), market, sampling, horizons, options)
