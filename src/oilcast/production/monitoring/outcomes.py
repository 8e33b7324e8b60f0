"""The outcomes of issued forecasts, and the challenger's live record against the champion."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from oilcast.context import Context
from oilcast.evaluation.metrics import crps
from oilcast.evaluation.significance import run_diebold_mariano_test
from oilcast.features.builder import build_history, list_samplings
from oilcast.features.history import History
from oilcast.forecasting.specification import NO_FEATURES
from oilcast.forecasting.table import HORIZONS, QUANTILE_COLUMNS
from oilcast.forecasting.targets import LiveSampling, build_targets
from oilcast.markets.periods import to_days
from oilcast.production.monitoring.ledger import read_ledger
from oilcast.tracking.versions import Alias, RegisteredModel

# Earlier years of the ledger that are read: enough for the longest horizon, and a bound on the daily cost.
LOOKBACK_YEARS = 2
MIN_OUTCOMES = 10
FORECAST_KEY = ["sampling", "origin", "horizon"]
FORECAST_COLUMNS = [
    *(*FORECAST_KEY, "target", "model", "version", "drivers"),
    *("last", "observed_date", "nowcast_error", *QUANTILE_COLUMNS),
]


@dataclass(frozen=True)
class LiveRecord:
    """A challenger's issued one-step forecasts, against the champion's from the same origins and prices."""

    model: str
    version: int
    champion_model: str
    outcome_count: int
    # NaN with fewer than MIN_OUTCOMES. The p-values are of one-sided Diebold-Mariano tests.
    crps_ratio: float = np.nan
    p_better: float = np.nan
    p_worse: float = np.nan


def read_forecasts(
    context: Context, market: str, until: dt.date, year: int, alias: Alias = "champion"
) -> pd.DataFrame:
    """The ledger's forecasts from LOOKBACK_YEARS before `year` up to the origin `until`."""
    rows = read_ledger(context.require_workspace(), market, year - LOOKBACK_YEARS, FORECAST_COLUMNS, alias)
    return rows[rows["origin"] <= pd.Timestamp(until)]


def attach_outcomes(ledger: pd.DataFrame, history: History) -> pd.DataFrame:
    """The first forecast of each origin and horizon, with `actual`, `origin_price` and its target's span."""
    forecasts, targets = ledger.drop_duplicates(FORECAST_KEY).sort_values("origin", kind="stable"), []
    forecasts = forecasts.rename(columns={"nowcast_error": "issued_error"})  # the targets have their own
    for sampling, rows in forecasts[FORECAST_KEY].groupby("sampling"):
        origin_indices = np.flatnonzero(np.isin(history.dates, to_days(rows["origin"])))
        if len(origin_indices) and (sampling in list_samplings(history) or sampling not in HORIZONS):
            horizons = rows["horizon"].unique().tolist()
            targets.append(build_targets(history, cast(LiveSampling, sampling), horizons, origin_indices))
    if not targets:
        return forecasts.assign(actual=np.nan, origin_price=np.nan).reset_index(drop=True)
    outcomes = pd.concat(targets).rename(columns={"last": "origin_price", "target": "outcome_date"})
    forecasts = forecasts.merge(outcomes, how="left", on=FORECAST_KEY)
    # An unplanned closure delays a daily outcome. An average is only ever scored on its issued period.
    is_valid = (forecasts["sampling"] == "daily") | (forecasts["outcome_date"] == forecasts["target"])
    actual = forecasts["actual"].where(is_valid)
    target = forecasts["outcome_date"].where(actual.notna(), forecasts["target"])
    return forecasts.assign(actual=actual, target=target)


def compute_live_record(
    champion_rows: pd.DataFrame, challenger_rows: pd.DataFrame, history: History, window: int | None = None
) -> LiveRecord:
    """For the latest challenger and champion in these rows of the ledger, over the last `window` outcomes."""
    latest, champion_model = challenger_rows.iloc[-1], champion_rows["model"].iloc[-1]
    is_latest = (challenger_rows["version"] == latest["version"]) & (
        challenger_rows["model"] == latest["model"]
    )
    losses = []
    for rows in (challenger_rows[is_latest], champion_rows[champion_rows["model"] == champion_model]):
        rows = attach_outcomes(
            rows[(rows["sampling"] == latest["sampling"]) & (rows["horizon"] == 1)], history
        )
        losses.append(rows[["origin", "target", "observed_date"]].assign(crps=crps(rows)).dropna())
    pairs = losses[0].merge(losses[1], on=["origin", "target", "observed_date"]).drop_duplicates("target")
    own, other = pairs.tail(window or len(pairs))[["crps_x", "crps_y"]].to_numpy().T
    record = LiveRecord(latest["model"], int(latest["version"]), champion_model, len(own))
    if len(own) < MIN_OUTCOMES:
        return record
    p_better, p_worse = (run_diebold_mariano_test(own, other, 1, side).pvalue for side in ("less", "greater"))
    return replace(record, crps_ratio=own.sum() / other.sum(), p_better=p_better, p_worse=p_worse)


def load_live_records(context: Context, model: RegisteredModel) -> dict[str, LiveRecord]:
    """For the gate, by model spec id: the record of `model`'s challenger, if it has MIN_OUTCOMES."""
    if not (model.champion and model.challenger):
        return {}
    market, snapshot = model.champion.market, context.snapshot
    year = snapshot[market].index[-1].year
    champion_rows = read_forecasts(context, market, context.today, year)
    challenger_rows = read_forecasts(context, market, context.today, year, "challenger")
    champion_rows = champion_rows[champion_rows["model"] == model.champion.model]
    is_challenger = challenger_rows[["model", "version"]] == [model.challenger.model, model.challenger.number]
    if champion_rows.empty or not (is_challenger := is_challenger.all(axis=1)).any():
        return {}
    history = build_history(market, snapshot, {market: context.params.get_series(market)}, NO_FEATURES)
    record = compute_live_record(champion_rows, challenger_rows[is_challenger], history)
    return {model.challenger.spec_id: record} if record.outcome_count >= MIN_OUTCOMES else {}
