"""From a snapshot to a market's history."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError, ShortHistoryError, suggest_name
from oilcast.features.alignment import align_by_publication, extrapolate_late_values, shift_to_period_end
from oilcast.features.curve_inputs import build_curve_features
from oilcast.features.history import History
from oilcast.features.nowcast import Nowcast, estimate_nowcast
from oilcast.features.quotes import Quotes, apply_quotes
from oilcast.features.returns import (
    clip_returns,
    compute_additive_floor,
    compute_floor,
    compute_returns,
    find_additive_year,
)
from oilcast.features.smoothing import compute_ewma
from oilcast.markets.calendars import Calendar
from oilcast.markets.periods import (
    DAY,
    SAMPLINGS,
    compute_period_averages,
    infer_frequency,
    infer_period,
    to_days,
)
from oilcast.params import Params
from oilcast.params.base import Sampling
from oilcast.params.forecasting import FeatureParams
from oilcast.params.series import SeriesParams

MIN_VOLATILITY = 1e-4


def list_markets(names: Iterable[str], params: Params) -> list[str]:
    """The markets among the series: those in params.yaml in its order, then the others."""
    present = set(names)
    ordered = [name for name in params.series if name in present] + sorted(present - set(params.series))
    return [name for name in ordered if params.get_series(name).is_market]


def select_series_params(market: str, names: Iterable[str], params: Params) -> dict[str, SeriesParams]:
    """The market, and those of the present series that drive it."""
    present, selected = list(names), params.features.drivers
    if market not in present:
        raise OilcastError(f"market={market!r} is not in the data. {suggest_name(market, present)}")
    drivers = [
        name
        for name, entry in params.series.items()
        if name in present and entry.is_driver and (selected is None or name in selected)
    ]
    return {name: params.get_series(name) for name in (market, *drivers)}


def list_samplings(history: History) -> tuple[Sampling, ...]:
    return SAMPLINGS[SAMPLINGS.index(history.frequency) :]


def build_all_histories(snapshot: Snapshot, params: Params) -> Iterator[History]:
    """Each market's history, with all its drivers."""
    if not (markets := list_markets(snapshot, params)):
        raise OilcastError("The data holds no market. Run `oilcast data starter`, `fetch` or `add`.")
    for market in markets:
        yield build_history(market, snapshot, select_series_params(market, snapshot, params), params.features)


def build_live_history(
    market: str,
    snapshot: Snapshot,
    series_params: Mapping[str, SeriesParams],
    features: FeatureParams,
    quotes: Quotes | None = None,
) -> History:
    """The history with nowcast rows, in which other markets that drive this one are nowcast too."""
    _require_prices(market, snapshot[market])
    front_name = f"{snapshot.get_curve_market(market, series_params[market])}_futures"
    series = {
        name: snapshot[name]
        for name in (*series_params, front_name)
        if name in snapshot and not snapshot.is_mistimed(name, market)
    }
    if quotes:
        series[market], nowcast = apply_quotes(market, snapshot, quotes)
    else:
        nowcast = estimate_nowcast(market, snapshot, series_params[market])
    for name, entry in series_params.items():
        if not nowcast or name == market or name not in series or entry.role != "both" or entry.lag:
            continue
        if driver_nowcast := estimate_nowcast(name, snapshot, entry, use_related=False):
            series[name] = pd.concat([series[name], driver_nowcast.prices])
    known = replace(snapshot, series=series, params=None)
    return build_history(market, known, series_params, features, nowcast=nowcast)


def build_history(
    market: str,
    snapshot: Snapshot,
    series_params: Mapping[str, SeriesParams],
    features: FeatureParams,
    resample: Sampling | None = None,
    nowcast: Nowcast | None = None,
) -> History:
    """`resample` makes the steps the market's finished weekly or monthly averages."""
    entry, prices = series_params[market], shift_to_period_end(snapshot[market])
    _require_prices(market, prices)
    calendar = Calendar.from_dates(to_days(prices.index), infer_frequency(prices), entry.holidays)
    gaps = snapshot.get_roll_gaps(market, entry)
    if resample and SAMPLINGS.index(resample) > SAMPLINGS.index(calendar.frequency):
        means = compute_period_averages(prices, resample)
        prices, gaps = means[calendar.is_finished(to_days(means.index), to_days(prices.index)[-1])], None
        calendar = Calendar.from_dates(to_days(prices.index), resample, "none")
    additive_since = find_additive_year(prices, calendar.frequency) if entry.changes == "auto" else None
    if entry.changes == "additive":
        additive_since = int(prices.index[0].year)
    frame = _build_price_columns(prices, gaps, nowcast, calendar, additive_since is not None)

    dates, published, late, drivers = to_days(frame.index), {}, {}, {}
    for name in sorted(series_params.keys() - {market}):
        driver_params = series_params[name]
        source = Snapshot({}) if snapshot.is_mistimed(name, market) else snapshot
        driver = align_by_publication(source, name, driver_params, dates)
        published[name], late[name] = driver.values, driver.is_late.astype(float)
        if driver_params.transform == "log" and name in source and infer_period(source[name]) == "daily":
            published[name] = extrapolate_late_values(driver, frame["volatility"].to_numpy())
        drivers[name] = _transform_driver(published[name], driver.rolls, driver_params, calendar)
    driver_table = _build_table(drivers, frame.index)
    # A front-month series is a futures price itself, whose held contract has no drift along the curve.
    curve = None if entry.front_month else snapshot.get_curve(market, entry)
    curve_market = None if entry.front_month else snapshot.get_curve_market(market, entry)
    front_name, front_month = f"{curve_market}_futures", None
    if curve_market and front_name in snapshot and not snapshot.is_mistimed(front_name, market):
        front_month = snapshot[front_name].reindex(frame.index)
    history = History(
        market,
        calendar,
        frame,
        published=_build_table(published, frame.index),
        late=_build_table(late, frame.index),
        drivers=driver_table,
        features=build_features(frame, driver_table, features),
        curve=curve and (curve.truncate_after(dates[-1]) or None),
        curve_market=curve_market,
        additive_since=additive_since,
        nowcast_count=len(nowcast.prices) if nowcast else 0,
        front_month=front_month,
        expiry_rule=entry.expiry,
    )
    if features.curve:
        return replace(history, features=history.features.assign(**build_curve_features(history)))
    return history


def build_features(frame: pd.DataFrame, drivers: pd.DataFrame, params: FeatureParams) -> pd.DataFrame:
    """Lag 1 is the origin's own row: it lies one step before the first target."""
    returns = frame["clipped"]
    columns: dict[str, np.ndarray | pd.Series] = {
        f"return_lag{lag + 1}": returns.shift(lag) for lag in range(params.lags)
    }
    for window in params.windows:
        columns[f"mean_{window}"] = returns.rolling(window).mean()
        columns[f"deviation_{window}"] = returns.rolling(window).std()
        columns[f"mean_abs_{window}"] = returns.abs().rolling(window).mean()
    for name in drivers.columns:
        lags = params.driver_lags.get(name, 1) if isinstance(params.driver_lags, dict) else params.driver_lags
        columns |= {f"{name}.lag{lag + 1}": drivers[name].shift(lag) for lag in range(lags)}
        if name in params.interactions:
            columns[f"{name}.times_abs_return"] = drivers[name] * returns.abs()
    return _build_table(columns, returns.index)


def _require_prices(market: str, prices: pd.Series) -> None:
    if len(prices) < 2:
        raise ShortHistoryError(f"{market} has too little history: {len(prices)} prices by that date.")


def _build_price_columns(
    published: pd.Series,
    gaps: pd.Series | None,
    nowcast: Nowcast | None,
    calendar: Calendar,
    is_additive: bool,
) -> pd.DataFrame:
    series = pd.concat([published, nowcast.prices]) if nowcast else published
    prices = series.to_numpy(dtype=float)
    rolls, errors = np.zeros(len(prices)), np.zeros(len(prices))
    if gaps is not None:  # with no curve to measure a roll, none of that day's change is a return
        rolls[: len(published)] = gaps.fillna(published.diff())
    excluded = rolls.copy()
    if nowcast:
        errors[len(published) :] = nowcast.errors
        excluded[-1] = nowcast.excluded_change
    floor = compute_additive_floor(prices) if is_additive else compute_floor(prices)
    returns = compute_returns(prices, floor, excluded)
    returns[np.isnan(returns)] = 0.0
    inputs = clip_returns(returns, calendar.frequency)
    recent, long_run = (compute_ewma(inputs**2, half_life) for half_life in (10, 250))
    days = to_days(series.index).view(np.int64)
    return _build_table(
        {
            "price": prices,
            "floor": floor,
            "return": returns,
            "clipped": inputs,
            "volatility": np.sqrt(0.85 * recent + 0.15 * long_run).clip(MIN_VOLATILITY),
            "long_volatility": np.sqrt(long_run).clip(MIN_VOLATILITY),
            "days_to_next": _count_days_to_next(calendar, days[0], days[-1])[days - days[0]],
            "roll": rolls,
            "nowcast_error": errors,
        },
        series.index,
    )


@lru_cache(maxsize=16)
def _count_days_to_next(calendar: Calendar, first_day: int, last_day: int) -> np.ndarray:
    """For each calendar day in the range, the days to the next step. A server's requests share the range."""
    dates = np.arange(first_day, last_day + 1).view("datetime64[D]")
    return (calendar.add_steps(dates, 1) - dates) / DAY


def _build_table(columns: Mapping[str, np.ndarray | pd.Series], index: pd.Index) -> pd.DataFrame:
    """One block of floats, which pandas builds several times as fast as separate columns."""
    values = np.array(list(columns.values()), dtype=float).reshape(len(columns), len(index))
    return pd.DataFrame(values.T, index, list(columns), copy=False)


def _transform_driver(
    level: np.ndarray, rolls: np.ndarray, entry: SeriesParams, calendar: Calendar
) -> np.ndarray:
    if entry.transform == "return":
        return clip_returns(compute_returns(level, rolls=rolls), calendar.frequency)
    if entry.transform == "log":
        return np.arcsinh(level / 2)  # the logarithm for large values, and finite at zero
    return np.diff(level, prepend=np.nan) - rolls if entry.transform == "change" else level
