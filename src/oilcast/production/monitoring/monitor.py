"""The monitor: the ledger's forecasts, checked against the prices and futures that have arrived since."""

import datetime as dt
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_cutoff, get_year
from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, OilcastError
from oilcast.evaluation.metrics import crps
from oilcast.features.builder import build_live_history, list_markets
from oilcast.features.history import History
from oilcast.forecasting.specification import NO_FEATURES, ModelSpec
from oilcast.forecasting.targets import SPAN_COLUMNS
from oilcast.params import BENCHMARKS
from oilcast.production.monitoring import checks
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.ledger import list_ledger_files
from oilcast.production.monitoring.outcomes import (
    FORECAST_KEY,
    LOOKBACK_YEARS,
    MIN_OUTCOMES,
    attach_outcomes,
    compute_live_record,
    read_forecasts,
)
from oilcast.runtime.executors import run_serially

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
        if len(ledger := read_forecasts(context, market, today, prices.index[-1].year)):
            results += [
                replace(result, market=market)
                for result in _check_market(context, snapshot, market, ledger, today)
            ]
        elif list_ledger_files(workspace, market) and not as_of:
            detail = f"no forecast was issued in the last {LOOKBACK_YEARS} years; run `oilcast update`"
            results.append(CheckResult("freshness", "alarm", detail, market=market))
    if not results:
        raise OilcastError(f"The ledger has no forecast of the markets in data/ up to {today}.")
    return results


def build_check_table(results: Iterable[CheckResult]) -> pd.DataFrame:
    rows = [{"alarm": result.status == "alarm", **asdict(result)} for result in results]
    return pd.DataFrame(rows, columns=CHECK_COLUMNS).astype({"horizon": "Int64", "alarm": bool})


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
    series_params = {name: params.get_series(name) for name in (market, *drivers)}
    live_history = build_live_history(market, snapshot, series_params, NO_FEATURES)
    history = live_history.slice_rows(live_history.observed_count)
    forecasts = attach_outcomes(ledger, history)

    yield checks.check_price_age(history, series_params[market].release, today, params.monitor)
    yield from checks.check_forecast_age(live_history, last_origin)
    yield from checks.check_driver_age(live_history, snapshot, series_params, today)
    yield checks.check_exceedance(forecasts, history.frame.index[-1])
    yield checks.check_futures(forecasts, live_history.frame["price"].iloc[len(history) :])
    yield checks.check_drift(live_history, get_cutoff(int(get_year(history.dates[-1]))), drivers)

    yield from checks.check_nowcast(forecasts, params.monitor)
    challenger_rows = read_forecasts(context, market, today, history.frame.index[-1].year, "challenger")
    if len(challenger_rows) and challenger_rows["origin"].max() == last_origin:
        record = compute_live_record(ledger, challenger_rows, history, params.monitor.window)
        yield checks.check_challenger(record, params.monitor)

    outcomes = checks.select_independent_outcomes(forecasts, params.monitor.window)
    outcome_counts = outcomes.groupby(["sampling", "horizon"])["actual"].transform("size")
    losses = compute_benchmark_losses(context, history, outcomes[outcome_counts >= MIN_OUTCOMES])
    tasks = [
        (str(sampling), horizon)
        for sampling, horizons in ledger.groupby("sampling", sort=False)["horizon"]
        for horizon in np.unique(horizons).tolist()
    ]
    yield from checks.check_scores(checks.score_outcomes(outcomes).join(losses), tasks, params.monitor)
