"""A request's snapshot: its values merged into known data, validated like a file, and cut at its origin."""

import datetime as dt
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot, validate_snapshot
from oilcast.data.storage.merging import MergeError, overwrite_values, relabel_periods
from oilcast.data.validation.timing import RECENT_LENGTH
from oilcast.errors import OilcastError
from oilcast.features.nowcast import list_proxy_sources
from oilcast.forecasting.request import RequestData, Settlements
from oilcast.forecasting.specification import ModelSpec
from oilcast.markets.calendars import Calendar
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import get_expiry_table
from oilcast.markets.periods import DAY, STALE_DAYS, get_period_end, infer_period, to_days
from oilcast.params import Params
from oilcast.params.series import SeriesParams

MAX_CLOSURE_DAYS = 3  # consecutive trading days without a price that a holiday or a storm explains


def list_input_names(model_spec: ModelSpec) -> set[str]:
    """The series that a forecast can depend on: the model's, and those that can nowcast its market."""
    sources = list_proxy_sources(model_spec.market, model_spec.series[model_spec.market])
    return {*model_spec.series, *sources, *(f"{source}_futures" for source in sources)}


def apply_request(
    request: RequestData,
    base: Snapshot,
    market: str,
    input_names: Collection[str],
    params: Params,
    today: dt.date,
) -> Snapshot:
    """`base` with the request's values. It ends on the request's last price of `market`, spot or futures.

    Series outside `input_names` are validated if `base` has them, and are then dropped.
    """
    series, curves = {}, {}
    for name, sent in request.series.items():
        if name in base:
            if name in input_names:
                _validate_continuity(base[name], sent, params.get_series(name), name == market)
            series[name] = _merge_series(base[name], sent)
        elif name in input_names:
            series[name] = sent
    for name, settlements in request.settlements.items():
        curves[name] = _merge_curve(base.curves.get(name), settlements, name, params.get_series(name))
    # A curve is validated against the spot prices of the markets that follow it.
    spot_prices = {name: base[name] for name in (market, *curves) if name in base}
    changes = validate_snapshot(Snapshot(spot_prices | series, curves), params, today, trusted=base)
    if curves.keys() - changes.curves.keys():
        raise OilcastError(" ".join(changes.notes))

    series = {name: values for name, values in {**base, **changes}.items() if name in input_names}
    if market not in series:
        raise OilcastError(f"The request has no spot price of {market}.")
    for name, sent in request.series.items():  # a few rows cannot show a lead
        if name in series and len(sent) >= RECENT_LENGTH / 2 and changes.is_mistimed(name, market):
            del series[name]
    origin = _find_origin(request, series[market], params)
    if market in request.series:
        series[market] = _truncate_series(series[market], _get_last_period_end(series[market], request))
    return replace(
        base,
        series={name: _truncate_series(values, origin) for name, values in series.items()},
        curves={
            name: curve.truncate_after(origin)
            for name, curve in {**base.curves, **changes.curves}.items()
            if curve.dates[0] <= origin
        },
        notes=changes.notes,
    )


def _get_last_period_end(prices: pd.Series, request: RequestData) -> np.datetime64:
    """The end of the period of the last sent value of `prices`."""
    return get_period_end(to_days(request.series[str(prices.name)].index[-1:]), infer_period(prices))[0]


def _find_origin(request: RequestData, prices: pd.Series, params: Params) -> np.datetime64:
    """The last date of a sent price of the market, or of one that can nowcast it."""
    market = str(prices.name)
    sources = list_proxy_sources(market, params.get_series(market))
    last_dates = {name: to_days(sent.index[-1:])[0] for name, sent in request.series.items()}
    dates = [_get_last_period_end(prices, request)] if market in request.series else []
    dates += [request.settlements[name].dates[-1] for name in sources if name in request.settlements]
    dates += [last_dates[key] for name in sources if (key := f"{name}_futures") in last_dates]
    if not dates:
        raise OilcastError(f"The request has no price of {market}, spot or futures; its last is the origin.")
    return max([*dates, *(last_dates[name] for name in sources if name in last_dates)])


def _truncate_series(series: pd.Series, end: np.datetime64) -> pd.Series:
    row_count = np.searchsorted(series.index.to_numpy(), end, side="right")
    return series if row_count == len(series) else series.iloc[:row_count]


def _merge_series(known: pd.Series, sent: pd.Series) -> pd.Series:
    """`known` itself if the request repeats its values, so that it is not validated again."""
    if (period := infer_period(known)) != "daily":
        try:
            sent = relabel_periods(sent, known)
        except MergeError:
            raise OilcastError(
                f"{known.name} is {period}, and the request has two values for one period."
            ) from None
    return overwrite_values(known, sent)


def _validate_continuity(
    known: pd.Series, sent: pd.Series, series_params: SeriesParams, is_market: bool
) -> None:
    """Stricter than the gap rule for files, because a request easily omits the days since `known` ended."""
    period = infer_period(known)
    known_ends, sent_ends = (get_period_end(to_days(series.index), period) for series in (known, sent))
    ends = np.unique(np.concatenate([known_ends[-1:], sent_ends[sent_ends > known_ends[-1]]]))
    if period == "daily":
        calendar = Calendar.from_dates(known_ends, period, series_params.holidays)
        missing_counts = calendar.count_steps(ends[:-1], ends[1:] - DAY)
        closed_dates = sent_ends[~np.is_busday(sent_ends, calendar.weekmask)]
        if is_market and len(closed_dates) and len(new_dates := np.setdiff1d(closed_dates, known_ends)):
            date = new_dates[0].item()
            raise OilcastError(f"{known.name} does not trade on {date:%A}s, such as {date}. Omit those rows.")
    else:
        period_days = {"weekly": 7, "monthly": 30.4, "quarterly": 91.3}[period]
        missing_counts = np.rint(np.diff(ends) / DAY / period_days) - 1
    limits = np.full(len(missing_counts), MAX_CLOSURE_DAYS if period == "daily" else 0)
    if not is_market:
        driver_limit = MAX_CLOSURE_DAYS + 1 if period == "daily" else 0
        limits[:] = max(driver_limit, (series_params.stale or 0) // STALE_DAYS[period])
    elif missing_counts.sum() > MAX_CLOSURE_DAYS + len(missing_counts) / 10:
        limits[:] = 0  # too many to be closures, as when only Fridays are sent
    elif sent_ends[0] > known_ends[-1]:
        limits[0] = 0  # only an overlap shows that a missing day was a closure
    if (is_gap := missing_counts > limits).any():
        index = is_gap.argmax()
        raise OilcastError(
            f"There is a gap in {known.name} between {ends[index]} and {ends[index + 1]}. The known history "
            f"ends on {known.index[-1].date()}: send every {period} value from that date on."
        )


def _merge_curve(known: Curve | None, sent: Settlements, market: str, series_params: SeriesParams) -> Curve:
    if known is not None:
        curve = known.with_rows(*sent)
    elif series_params.expiry:
        curve = Curve.from_rows(*sent, get_expiry_table(series_params.expiry))
    else:
        raise OilcastError(f"{market} has no futures curve, and no `expiry` rule in params.yaml.")
    expiries = curve.get_expiries(sent.delivery_months)
    if (is_expired := sent.dates > expiries).any():
        index = is_expired.argmax()
        raise OilcastError(
            f"contract={sent.delivery_months[index]} of {market} expired on {expiries[index]}, "
            f"before date={sent.dates[index]}."
        )
    return curve
