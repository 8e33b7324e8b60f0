"""The inputs of the report's first screen, from the champions in the registry and from the ledger."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.evaluation.stored_backtests import StoredBacktests
from oilcast.features.builder import list_markets
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import LiveSampling
from oilcast.production.live import LiveModel, LiveOptions
from oilcast.production.monitoring.ledger import DamagedLedgerError, read_ledger
from oilcast.reporting.sections.outlook import BASELINE_COLUMNS, Outlook
from oilcast.services.forecast import ForecastRequest, LiveForecast, compute_forecast
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store

# The fan's horizons. Other samplings have their defaults: every month, quarter and year.
FAN_HORIZONS: dict[LiveSampling, Sequence[int]] = {
    "daily": (1, 2, 3, 5, 10, 15, 21, 31, 42, 63, 84, 105, 126, 168, 210, 252),
    "weekly": range(1, 14),
}
EXPLAINED_MONTH = 12


def get_models(forecast: LiveForecast) -> dict[LiveSampling, LiveModel]:
    """Of one market's forecast, finest sampling first."""
    return {sampling: model for model, sampling in forecast.tasks}


def forecast_markets(
    context: Context, evidence: Mapping[str, StoredBacktests], as_of: dt.date | None = None
) -> dict[str, LiveForecast]:
    champions = Registry(Store(context.require_workspace())).list_active_champions()
    forecasts, errors = {}, []
    champion_markets = [version.market for version in champions]
    # The order is that of `oilcast forecast`, so that a scenario draws the same paths.
    for market in dict.fromkeys([*champion_markets, *list_markets(context.snapshot, context.params)]):
        model = None if market in champion_markets else _select_fallback_model(evidence.get(market))
        request = ForecastRequest(market, None, FAN_HORIZONS, LiveOptions(model, as_of=as_of))
        try:
            forecasts[market] = compute_forecast(context, request)
        except OilcastError as error:
            if market in champion_markets:
                raise
            errors.append(str(error))  # such as a new market with too little history
    if not forecasts:
        raise OilcastError(
            " ".join(errors) or "The data holds no market. Run `dvc pull` or `oilcast data fetch`."
        )
    return forecasts


def _select_fallback_model(evidence: StoredBacktests | None) -> str:
    """For a market without a champion."""
    return evidence.leaderboard["model"].iloc[0] if evidence and len(evidence.leaderboard) else "garch"


def build_outlook(
    context: Context,
    forecast: LiveForecast,
    evidence: StoredBacktests | None,
    conditional: pd.DataFrame | None,
    alarms: Sequence[str],
    real_time_coverage: float | None,
    as_of: dt.date | None,
) -> Outlook:
    """`conditional` holds the market's forecasts under a scenario."""
    models, model = get_models(forecast), forecast.tasks[0].model
    warnings = [*alarms, *_list_outlook_warnings(forecast, evidence)]
    explanation, baseline = None, forecast.table
    if conditional is None:
        tables = [model.explain()]
        if "monthly" in models:
            tables.append(models["monthly"].explain("monthly", [EXPLAINED_MONTH]))
        explanation = pd.concat(tables, ignore_index=True)
        try:
            baseline = _read_previous_forecast(context, model)
        except DamagedLedgerError as error:
            baseline, warnings = pd.DataFrame(), [*warnings, str(error)]
    return Outlook(
        forecast.table if conditional is None else conditional,
        model.history.frame["price"],
        model.unit,
        {sampling: _describe_source(sampling_model) for sampling, sampling_model in models.items()},
        warnings,
        evidence.leaderboard if evidence else pd.DataFrame(),
        explanation,
        baseline,
        real_time_coverage,
        as_of,
    )


def _read_previous_forecast(context: Context, model: LiveModel) -> pd.DataFrame:
    """The ledger's last entries of the latest origin before the model's."""
    origin = pd.Timestamp(model.history.dates[-1])
    first_year = (origin - pd.DateOffset(months=2)).year
    ledger = read_ledger(context.require_workspace(), model.market, first_year, BASELINE_COLUMNS)
    earlier = ledger[ledger["origin"] < origin]
    rows = earlier[earlier["origin"] == earlier["origin"].max()]
    return rows.drop_duplicates(["sampling", "horizon"], keep="last").reset_index(drop=True)


def _describe_source(model: LiveModel) -> str:
    name, version = model.predictor.model_spec.model, model.version
    if version is None:
        return (
            f"There is no champion here, so {name} was fitted for this page. `oilcast promote` selects one."
        )
    reason = (version.rollback_reason or version.reason).rstrip(".")
    # Versions registered by oilcast 0.2 say "beat" for a promotion without a significant win too.
    reason = re.sub(r"^beat (\S+): it uses", r"replaced \1 because it uses", reason)
    return f"Forecast by {name} version {version.number}, the champion. {reason[:1].upper()}{reason[1:]}."


def _list_outlook_warnings(forecast: LiveForecast, evidence: StoredBacktests | None) -> list[str]:
    warnings: list[str] = [note for note in forecast.notes if note.code != "origin"]
    fits = evidence.outputs.read_fits() if evidence else {}
    for version in filter(None, (model.version for model, _ in forecast.tasks)):
        backtest = fits.get(version.model, {}).get(version.market)
        if evidence and not (backtest and ModelSpec.model_validate(backtest["recipe"]).id == version.spec_id):
            warnings.append(
                f"The champion is an earlier specification of {version.model}, which no backtest here covers."
            )
    return list(dict.fromkeys(warnings))
