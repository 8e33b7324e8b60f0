"""The inputs of the report's first screen, from the champions in the registry and from the ledger."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.evaluation.stored_backtests import StoredBacktests
from oilcast.features.builder import list_markets
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import LiveSampling
from oilcast.notes import Note
from oilcast.production.live import LiveModel, LiveOptions, LiveTask
from oilcast.production.monitoring.ledger import DamagedLedgerError, read_ledger
from oilcast.reporting.sections.outlook import BASELINE_COLUMNS, Outlook
from oilcast.services.forecast import ForecastRequest, compute_forecast
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store

# The fan's horizons. Other samplings have their defaults: every month, quarter and year.
FAN_HORIZONS: dict[LiveSampling, Sequence[int]] = {
    "daily": (1, 2, 3, 5, 10, 15, 21, 31, 42, 63, 84, 105, 126, 168, 210, 252),
    "weekly": range(1, 14),
}
EXPLAINED_MONTH = 12


@dataclass(frozen=True, eq=False)
class MarketForecast:
    tasks: Sequence[LiveTask]  # finest sampling first
    table: pd.DataFrame
    notes: Sequence[Note]

    @property
    def models(self) -> dict[LiveSampling, LiveModel]:
        return {sampling: model for model, sampling in self.tasks}

    @property
    def model(self) -> LiveModel:
        return self.tasks[0].model


def forecast_markets(
    context: Context, evidence: Mapping[str, StoredBacktests], as_of: dt.date | None = None
) -> dict[str, MarketForecast]:
    """A market without a champion is forecast by its leaderboard's first model, or else by garch."""
    champions = Registry(Store(context.require_workspace())).list_active_champions()
    forecasts, errors = {}, []
    champion_markets = [version.market for version in champions]
    # The order is that of `oilcast forecast`, so that a scenario draws the same paths.
    for market in dict.fromkeys([*champion_markets, *list_markets(context.snapshot, context.params)]):
        has_champion = market in champion_markets
        board = evidence[market].leaderboard if market in evidence else pd.DataFrame()
        options = LiveOptions(
            None if has_champion else board["model"].iloc[0] if len(board) else "garch", as_of=as_of
        )
        try:
            forecast = compute_forecast(context, ForecastRequest(market, None, FAN_HORIZONS, options))
        except OilcastError as error:
            if has_champion:
                raise
            errors.append(str(error))  # such as a new market with too little history
            continue
        forecasts[market] = MarketForecast(forecast.tasks, forecast.table, forecast.notes)
    if not forecasts:
        raise OilcastError(
            " ".join(errors) or "The data holds no market. Run `dvc pull` or `oilcast data fetch`."
        )
    return forecasts


def build_outlook(
    context: Context,
    forecast: MarketForecast,
    evidence: StoredBacktests | None,
    conditional: pd.DataFrame | None = None,
) -> Outlook:
    """`conditional` holds the market's forecasts under a scenario."""
    model, warnings = forecast.model, _list_outlook_warnings(forecast, evidence)
    explanation, baseline = None, forecast.table
    if conditional is None:
        tables = [model.explain()]
        if "monthly" in forecast.models:
            tables.append(forecast.models["monthly"].explain("monthly", [EXPLAINED_MONTH]))
        explanation = pd.concat(tables, ignore_index=True)
        try:
            baseline = _read_previous_forecast(context, model)
        except DamagedLedgerError as error:
            baseline, warnings = pd.DataFrame(), [*warnings, str(error)]
    return Outlook(
        forecast.table if conditional is None else conditional,
        model.history.frame["price"],
        model.unit,
        {sampling: _describe_source(sampling_model) for sampling, sampling_model in forecast.models.items()},
        warnings,
        evidence.leaderboard if evidence else pd.DataFrame(),
        explanation,
        baseline,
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


def _list_outlook_warnings(forecast: MarketForecast, evidence: StoredBacktests | None) -> list[str]:
    warnings: list[str] = [note for note in forecast.notes if getattr(note, "code", "") != "origin"]
    fits = evidence.outputs.read_fits() if evidence else {}
    for version in filter(None, (model.version for model in forecast.models.values())):
        backtest = fits.get(version.model, {}).get(version.market)
        if evidence and not (backtest and ModelSpec.model_validate(backtest["recipe"]).id == version.spec_id):
            warnings.append(
                f"The champion is an earlier specification of {version.model}, which no backtest here covers."
            )
    return list(dict.fromkeys(warnings))
