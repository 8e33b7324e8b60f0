"""The monitor: the ledger's forecasts, checked against the prices and futures that have arrived since."""

import datetime as dt
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import cast

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_cutoff, get_year
from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, OilcastError
from oilcast.evaluation.metrics import crps
from oilcast.features.builder import build_live_history, list_markets, list_samplings
from oilcast.features.history import History
from oilcast.forecasting.specification import NO_FEATURES, ModelSpec
from oilcast.forecasting.table import HORIZONS, QUANTILE_COLUMNS
from oilcast.forecasting.targets import SPAN_COLUMNS, LiveSampling, build_targets
from oilcast.markets.periods import to_days
from oilcast.params import BENCHMARKS
from oilcast.production.monitoring import checks
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.ledger import list_ledger_files, read_ledger
from oilcast.runtime.executors import run_serially

# Earlier years of the ledger that are read: enough for the longest horizon, and a bound on the daily cost.
LOOKBACK_YEARS = 2
FORECAST_KEY = ["sampling", "origin", "horizon"]
FORECAST_COLUMNS = [*FORECAST_KEY, "target", "last", "drivers", *QUANTILE_COLUMNS]
CHECK_COLUMNS = ["market", "sampling", "check", "alarm", "detail", "horizon", "status"]


def run_checks(context: Context, as_of: dt.date | None = None) -> list[CheckResult]:
    """Each market's checks. `as_of` replaces today's date, and hides what was released later."""
    workspace, today = context.require_workspace(), as_of or context.today
    if not list_ledger_files(workspace):
        raise OilcastError("No forecast has been issued yet. Run `dvc repro`.")
    snapshot = context.snapshot.as_of(as_of, context.params, real_time=True) if as_of else context.snapshot
    results = []
    for market in list_markets(snapshot, context.params):
        if len(prices := snapshot[market]) < 2:
            continue
        ledger = read_ledger(workspace, market, prices.index[-1].year - LOOKBACK_YEARS, FORECAST_COLUMNS)
        if len(ledger := ledger[ledger["origin"] <= pd.Timestamp(today)]):
            results += [
                replace(item, market=market)
                for item in _check_market(context, snapshot, market, ledger, today)
            ]
        elif list_ledger_files(workspace, market) and not as_of:
            detail = f"no forecast was issued in the last {LOOKBACK_YEARS} years; run `oilcast update`"
            results.append(CheckResult("freshness", "alarm", detail, market=market))
    if not results:
        raise OilcastError(f"The ledger has no forecast of the markets in data/ up to {today}.")
    return results


def build_check_table(results: Iterable[CheckResult]) -> pd.DataFrame:
    rows = [{"alarm": item.status == "alarm", **asdict(item)} for item in results]
    return pd.DataFrame(rows, columns=CHECK_COLUMNS).astype({"horizon": "Int64", "alarm": bool})


def attach_outcomes(ledger: pd.DataFrame, history: History) -> pd.DataFrame:
    """The first forecast of each origin and horizon, with `actual`, `origin_price` and its target's span."""
    forecasts, targets = ledger.drop_duplicates(FORECAST_KEY).sort_values("origin", kind="stable"), []
    for sampling, rows in forecasts[FORECAST_KEY].groupby("sampling"):
        origin_indices = np.flatnonzero(np.isin(history.dates, to_days(rows["origin"])))
        if len(origin_indices) and (sampling in list_samplings(history) or sampling not in HORIZONS):
            horizons = rows["horizon"].unique().tolist()
            targets.append(build_targets(history, cast(LiveSampling, sampling), horizons, origin_indices))
    if not targets:
        return forecasts.assign(actual=np.nan).reset_index(drop=True)
    outcomes = pd.concat(targets).rename(columns={"last": "origin_price", "target": "outcome_date"})
    forecasts = forecasts.merge(outcomes, how="left", on=FORECAST_KEY)
    # An unplanned closure delays a daily outcome. An average is only ever scored on its issued period.
    is_valid = (forecasts["sampling"] == "daily") | (forecasts["outcome_date"] == forecasts["target"])
    actual = forecasts["actual"].where(is_valid)
    target = forecasts["outcome_date"].where(actual.notna(), forecasts["target"])
    return forecasts.assign(actual=actual, target=target)


def compute_benchmark_losses(context: Context, history: History, outcomes: pd.DataFrame) -> pd.DataFrame:
    """Each benchmark's CRPS on the rows of `outcomes`; NaN for a benchmark that cannot be fitted.

    A benchmark is shifted by the error of the issued `last`, so that it has the same nowcast as the
    champion had, and not the spot price that was published later.
    """
    losses = pd.DataFrame(np.nan, outcomes.index, list(BENCHMARKS))
    if outcomes.empty:
        return losses
    targets = outcomes[[*FORECAST_KEY, *SPAN_COLUMNS, "target", "actual"]]
    targets = targets.astype(dict.fromkeys(["row", "first_step", "last_step", "known_count"], int)).assign(
        last=outcomes["origin_price"]
    )
    shifted_outcomes = (outcomes["actual"] - outcomes["last"] + outcomes["origin_price"]).to_numpy()
    for name in BENCHMARKS:
        model_spec = ModelSpec.from_params(name, history.market, [history.market], context.params)
        try:
            table = WalkForward(model_spec, history, context.cache, run_serially).forecast(targets)
        except FitError:
            continue
        losses[name] = crps(table.assign(actual=shifted_outcomes))
    return losses


def _check_market(
    context: Context, snapshot: Snapshot, market: str, ledger: pd.DataFrame, today: dt.date
) -> Iterator[CheckResult]:
    params, last_origin = context.params, ledger["origin"].max()
    latest_entries = ledger[ledger["origin"] == last_origin].drop_duplicates(FORECAST_KEY, keep="last")
    drivers = sorted(set(" ".join(latest_entries["drivers"]).split()))
    specs = {name: params.get_series(name) for name in (market, *drivers)}
    live_history = build_live_history(market, snapshot, specs, NO_FEATURES)
    history = live_history.slice_rows(live_history.observed_count)
    forecasts = attach_outcomes(ledger, history)

    yield checks.check_price_age(history, specs[market].release, today, params.monitor)
    yield from checks.check_forecast_age(live_history, last_origin)
    yield from checks.check_driver_age(live_history, snapshot, specs, today)
    yield checks.check_exceedance(forecasts, history.frame.index[-1])
    yield checks.check_futures(forecasts, live_history.frame["price"].iloc[len(history) :])
    yield checks.check_drift(live_history, get_cutoff(int(get_year(history.dates[-1]))), drivers)

    outcomes = checks.select_independent_outcomes(forecasts, params.monitor.window)
    outcome_counts = outcomes.groupby(["sampling", "horizon"])["actual"].transform("size")
    losses = compute_benchmark_losses(context, history, outcomes[outcome_counts >= checks.MIN_OUTCOMES])
    tasks = [
        (str(sampling), horizon)
        for sampling, horizons in ledger.groupby("sampling", sort=False)["horizon"]
        for horizon in np.unique(horizons).tolist()
    ]
    yield from checks.check_scores(checks.score_outcomes(outcomes).join(losses), tasks, params.monitor)
