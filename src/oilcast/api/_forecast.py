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
