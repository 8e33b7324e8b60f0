"""The monitor's checks: pure functions of issued forecasts, their outcomes and the data behind them."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.evaluation.metrics import crps, is_covered
from oilcast.evaluation.significance import run_diebold_mariano_test, select_nonoverlapping_rows
from oilcast.features.history import History
from oilcast.markets.calendars import Calendar, get_business_days, get_release_dates
from oilcast.markets.periods import DAY, STALE_DAYS, infer_period, to_days
from oilcast.params import BENCHMARKS
from oilcast.params.production import MonitorParams
from oilcast.params.series import SeriesParams
from oilcast.production.monitoring.outcomes import MIN_OUTCOMES, LiveRecord

type Status = Literal["ok", "alarm", "not enough data"]

NOWCAST_ERROR_LIMIT, NOWCAST_MISS_RATE = 2, 0.05  # in standard errors, and the expected rate beyond them
COVERAGE_COLUMNS = {0.8: "covered_80", 0.95: "covered_95"}
LOWER_BOUND, UPPER_BOUND, RANGE_LABEL = "q0.001", "q0.999", "99.8% range"
RECENT_PERIOD = pd.Timedelta(days=7)  # one weekly release of prices
RELEASE_GRACE_DAYS = 1  # business days
DEFAULT_STALE_DAYS = 12  # for a market without a release schedule
DRIFT_WINDOW, DRIFT_COUNT, DRIFT_TAIL = 20, 5, 0.005


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Status
    detail: str
    sampling: str = "all"
    horizon: int | None = None
    market: str = "all"  # or the series or book that was checked


def to_status(is_alarm: object) -> Status:
    return "alarm" if is_alarm else "ok"


def check_price_age(
    history: History, release: str | None, today: dt.date, params: MonitorParams
) -> CheckResult:
    """Alarm if the next price is overdue by its release schedule, or the last exceeds `params.stale` days."""
    last_date, is_daily = history.dates[-1], history.frequency == "daily"
    detail = f"the last price is of {last_date}, {(today - last_date.item()).days} days old"
    if is_daily and release and params.stale is None:
        release_date, deadline = _get_next_release(history.dates, history.calendar, release)
        detail += f"; the next is due on {release_date}"
    else:
        period_days = 0 if is_daily else STALE_DAYS[history.frequency]
        deadline = last_date + ((params.stale or DEFAULT_STALE_DAYS) + period_days) * DAY
    if np.datetime64(today) > deadline:
        return CheckResult("freshness", "alarm", f"{detail}; run `oilcast data fetch`")
    return CheckResult("freshness", "ok", detail)


def check_forecast_age(history: History, last_origin: pd.Timestamp) -> Iterator[CheckResult]:
    """Alarm if the data has a newer origin than the ledger."""
    if last_origin < history.frame.index[-1]:
        detail = f"the last forecast is from {last_origin.date()}, and the data reaches {history.dates[-1]}"
        yield CheckResult("freshness", "alarm", f"{detail}; run `oilcast update`")


def check_driver_age(
    history: History, snapshot: Snapshot, series_params: Mapping[str, SeriesParams], today: dt.date
) -> Iterator[CheckResult]:
    """Alarm if a driver is stale or absent at the origin, or if its weekly release is overdue."""
    stale_drivers = []
    for name, is_stale in history.published.iloc[-1].isna().items():
        entry, series = series_params[str(name)], snapshot.get(str(name), pd.Series())
        is_scheduled = entry.role == "driver" and entry.release == "eia_weekly"  # a market has its own check
        if is_scheduled and len(series) > 1 and infer_period(series) == "daily":
            calendar = Calendar.from_dates(dates := to_days(series.index), "daily", entry.holidays)
            is_stale = np.datetime64(today) > _get_next_release(dates, calendar, "eia_weekly")[1]
        if is_stale:
            stale_drivers.append(str(name))
    if stale_drivers:
        yield CheckResult("freshness", "alarm", f"drivers with no recent value: {', '.join(stale_drivers)}")


def check_exceedance(forecasts: pd.DataFrame, last_price_date: pd.Timestamp) -> CheckResult:
    """Alarm if an outcome of the last seven days of prices is outside its 99.8% range, at any horizon."""
    is_recent = forecasts["actual"].notna() & (forecasts["target"] > last_price_date - RECENT_PERIOD)
    if not is_recent.any():
        return CheckResult("exceedance", "not enough data", "no issued forecast has a recent outcome")
    return _compare_with_range("exceedance", forecasts[is_recent], forecasts["actual"][is_recent], "outcome")


def check_futures(forecasts: pd.DataFrame, nowcast: pd.Series) -> CheckResult:
    """Alarm if the spot price that futures imply is outside the 99.8% range of an open daily forecast.

    `nowcast` has the dates after the last published price. A later target is compared with its last value.
    """
    if nowcast.empty:
        return CheckResult("futures", "not enough data", "no futures price is newer than the last spot price")
    is_open = (forecasts["target"] >= nowcast.index[0]) & (forecasts["origin"] < nowcast.index[-1])
    rows = forecasts[is_open & (forecasts["sampling"] == "daily")]
    if rows.empty:
        return CheckResult(
            "futures", "not enough data", "no daily forecast precedes the newest futures price"
        )
    implied_prices = nowcast.reindex(rows["target"], method="ffill").set_axis(rows.index)
    return _compare_with_range("futures", rows, implied_prices, "futures-implied price")


def check_nowcast(forecasts: pd.DataFrame, params: MonitorParams) -> Iterator[CheckResult]:
    """Alarm if too many issued nowcasts missed the price that was published later: a binomial test.

    The nowcasts between two releases share their error, so only the last of them counts.
    """
    nowcasts = forecasts[(forecasts["issued_error"] > 0) & (forecasts["sampling"] == "daily")]
    if nowcasts.empty:
        return
    rows = nowcasts.dropna(subset="origin_price").drop_duplicates("observed_date", keep="last")
    if len(rows := rows.tail(params.window)) < MIN_OUTCOMES:
        yield CheckResult("nowcast", "not enough data", f"{len(rows)} of {MIN_OUTCOMES} releases")
        return
    from scipy.special import bdtrc

    errors = rows["origin_price"] - rows["last"]
    miss_count = int((errors.abs() > NOWCAST_ERROR_LIMIT * rows["issued_error"]).sum())
    detail = (
        f"{miss_count} of {len(rows)} nowcasts missed by over {NOWCAST_ERROR_LIMIT} standard errors "
        f"({NOWCAST_MISS_RATE:.0%} expected); the mean absolute error is {errors.abs().mean():.3g}"
    )
    pvalue = bdtrc(miss_count - 1, len(rows), NOWCAST_MISS_RATE)
    yield CheckResult("nowcast", to_status(pvalue < params.significance), detail)


def check_challenger(record: LiveRecord, params: MonitorParams) -> CheckResult:
    """Alarm if the challenger's issued forecasts were significantly better than the champion's."""
    name = f"{record.model} (version {record.version})"
    if record.outcome_count < MIN_OUTCOMES:
        detail = f"{name} has {record.outcome_count} of {MIN_OUTCOMES} outcomes"
        return CheckResult("challenger", "not enough data", detail)
    detail = (
        f"over {record.outcome_count} one-step outcomes, the CRPS of {name} is {record.crps_ratio:.3f} "
        f"of {record.champion_model}'s"
    )
    return CheckResult("challenger", to_status(record.p_better < params.significance), detail)


def select_independent_outcomes(forecasts: pd.DataFrame, window: int) -> pd.DataFrame:
    """The last `window` non-overlapping outcomes of each sampling and horizon. Rows are in origin order."""
    scored = forecasts[forecasts["actual"].notna()].drop_duplicates(["sampling", "horizon", "target"])
    keys = scored[["sampling", "horizon", "origin", "target"]]
    row_indices = [
        rows[select_nonoverlapping_rows(keys.iloc[rows])[-window:]]
        for rows in keys.groupby(["sampling", "horizon"]).indices.values()
    ]
    return scored.iloc[np.concatenate(row_indices) if row_indices else []]


def score_outcomes(outcomes: pd.DataFrame) -> pd.DataFrame:
    """The row scores that `check_scores` tests. Callers add a CRPS column named after each benchmark."""
    coverage = {name: is_covered(outcomes, width) for width, name in COVERAGE_COLUMNS.items()}
    return outcomes[["sampling", "horizon", "origin", "target", "actual"]].assign(
        crps=crps(outcomes), **coverage
    )


def check_scores(
    scores: pd.DataFrame, tasks: Sequence[tuple[str, int]], params: MonitorParams
) -> Iterator[CheckResult]:
    """Calibration and skill of each (sampling, horizon) in `tasks`, from non-overlapping outcomes.

    A Bonferroni correction over one market's tests keeps each check's level at `params.significance`.
    """
    row_indices: dict[Any, Any] = scores.groupby(["sampling", "horizon"]).indices
    columns = {name: scores[name].to_numpy() for name in ("crps", *COVERAGE_COLUMNS.values(), *BENCHMARKS)}
    task_count = max(1, sum(len(rows) >= MIN_OUTCOMES for rows in row_indices.values()))
    for check, run_test in (("calibration", _test_calibration), ("skill", _test_skill)):
        for task in tasks:
            rows = row_indices.get(task, np.zeros(0, int))
            if check == "skill" and len(rows) >= MIN_OUTCOMES:
                rows = rows[np.isfinite([columns[name][rows] for name in BENCHMARKS]).all(axis=0)]
            if len(rows) < MIN_OUTCOMES:
                yield CheckResult(check, "not enough data", f"{len(rows)} of {MIN_OUTCOMES} outcomes", *task)
                continue
            pvalue, detail = run_test({name: values[rows] for name, values in columns.items()})
            yield CheckResult(check, to_status(pvalue * task_count < params.significance), detail, *task)


def check_drift(history: History, cutoff: np.datetime64, drivers: Sequence[str]) -> CheckResult:
    """Alarm if an input is repeatedly outside the central 99% of its training values."""
    inputs = history.drivers[list(drivers)].assign(**{f"{history.market} returns": history.returns})
    training_inputs = inputs.iloc[: history.count_rows_until(cutoff)]
    recent_inputs = inputs.tail(DRIFT_WINDOW)
    lower, upper = training_inputs.quantile([DRIFT_TAIL, 1 - DRIFT_TAIL]).to_numpy()
    outlier_counts = ((recent_inputs < lower) | (recent_inputs > upper)).sum()
    if drifted := [f"{name} ({count})" for name, count in outlier_counts.items() if count >= DRIFT_COUNT]:
        detail = f"of the last {DRIFT_WINDOW} values, outside the training range: {', '.join(drifted)}"
        return CheckResult("drift", "alarm", detail)
    return CheckResult("drift", "ok", "inputs are within the training range")


def _get_next_release(
    dates: np.ndarray, calendar: Calendar, release: str
) -> tuple[np.datetime64, np.datetime64]:
    """The release date of the value that follows `dates`, and the last date on which it is not overdue."""
    release_date = get_release_dates(calendar.add_steps(dates[-1:], 1), release)[0]
    business_days = get_business_days(calendar.holidays)
    return release_date, np.busday_offset(
        release_date, RELEASE_GRACE_DAYS, "backward", busdaycal=business_days
    )


def _compare_with_range(check: str, forecasts: pd.DataFrame, prices: pd.Series, noun: str) -> CheckResult:
    lower, upper = forecasts[LOWER_BOUND], forecasts[UPPER_BOUND]
    excess = np.maximum(lower - prices, prices - upper) / (upper - lower)
    if not (exceedance_count := (excess > 0).sum()):
        return CheckResult(check, "ok", f"{noun}s are within the {RANGE_LABEL} of {len(forecasts)} forecasts")
    row = forecasts.loc[label := excess.idxmax()]
    detail = (
        f"{noun} {prices[label]:.5g} is outside the {RANGE_LABEL}, {lower[label]:.5g} to {upper[label]:.5g}, "
        f"of the {row['sampling']} forecast for {row['target'].date()} from {row['origin'].date()} "
        f"({exceedance_count} of {len(forecasts)} forecasts exceeded)"
    )
    return CheckResult(check, "alarm", detail)


def _test_calibration(scores: dict[str, np.ndarray]) -> tuple[float, str]:
    """Exact equal-tailed binomial tests. scipy.special imports much faster than scipy.stats."""
    from scipy.special import bdtr, bdtrc

    count = len(scores["crps"])
    hits = {width: int(scores[name].sum()) for width, name in COVERAGE_COLUMNS.items()}
    pvalues = [2 * min(bdtr(k, count, width), bdtrc(k - 1, count, width)) for width, k in hits.items()]
    detail = ", ".join(f"the {width:.0%} range held {hit_count}" for width, hit_count in hits.items())
    return min(pvalues) * len(pvalues), f"of {count} outcomes, {detail}"


def _test_skill(scores: dict[str, np.ndarray]) -> tuple[float, str]:
    losses = scores["crps"]
    pvalues = [
        # A champion that is the benchmark differs from it only by rounding.
        1.0
        if np.allclose(losses, scores[name])
        else run_diebold_mariano_test(losses, scores[name], 1, "greater").pvalue
        for name in BENCHMARKS
    ]
    ratios = " and ".join(f"{losses.mean() / scores[name].mean():.3f} of {name}'s" for name in BENCHMARKS)
    return min(pvalues) * len(pvalues), f"over {len(losses)} outcomes, CRPS is {ratios}"
