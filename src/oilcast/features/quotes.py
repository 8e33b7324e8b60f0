"""The user's own prices for today, and the moves that they imply for related markets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.features.nowcast import MIN_TRAINING_ROWS, Nowcast, estimate_nowcast, is_correlated
from oilcast.features.returns import compute_base, compute_floor
from oilcast.markets.calendars import Calendar
from oilcast.markets.periods import infer_frequency, to_days
from oilcast.params import Params

MAX_QUOTE_RATIO = 4
CHANGE_DAYS, TRAINING_ROWS = 5, 500  # several days at a time, since markets close at different hours
BETA_ERROR = 0.15  # of the implied move
RIDGE_FRACTION = 0.01  # two crudes are nearly collinear


@dataclass(frozen=True)
class Quotes:
    date: np.datetime64
    prices: Mapping[str, float]  # by market
    params: Params


def apply_quotes(market: str, snapshot: Snapshot, quotes: Quotes) -> tuple[pd.Series, Nowcast | None]:
    """The market's published prices, and its nowcast up to the quotes' date. Its own quote has priority."""
    spot, entry = snapshot[market], quotes.params.get_series(market)
    nowcast, quote = estimate_nowcast(market, snapshot, entry), quotes.prices.get(market)
    if (frequency := infer_frequency(spot)) != "daily":
        if quote is not None:
            raise OilcastError(f"price needs a daily series, and {market} is {frequency}. Use a scenario.")
        return spot, nowcast
    dates = to_days(spot.index)
    date = max(
        Calendar.from_dates(dates, "daily", entry.holidays).add_steps(np.array([quotes.date]), 0)[0],
        dates[-1],
    )
    if quote is None and date == dates[-1]:
        return spot, nowcast
    published = spot[spot.index < date]
    estimates = _append_nowcast(spot, nowcast, date) if date > dates[-1] else published
    errors = np.r_[0, nowcast.errors if nowcast else []][: len(estimates) - len(published) + 1]
    day_count = max(1, np.busday_count(to_days(estimates.index)[-1], date))
    if quote is not None:
        _validate_quote(estimates, quote)
        change, error = quote - estimates.iloc[-1], 0.0
    elif (implied := _estimate_related_change(estimates, spot, snapshot, quotes)) is not None:
        change, daily_error = implied
        error = np.linalg.norm([errors[-1], daily_error * day_count**0.5, BETA_ERROR * change])
    else:
        return spot, nowcast
    earlier = estimates.iloc[len(published) :][lambda prices: prices.index < date]
    price = estimates.iloc[-1] + change if quote is None else quote
    today = pd.Series([price], pd.DatetimeIndex([date], dtype=str(spot.index.dtype)))
    # A surprise that built up over several days says less about one day's volatility.
    excluded_change = change * (1 - day_count**-0.5)
    return published, Nowcast(
        pd.concat([earlier, today]), np.r_[errors[1:][: len(earlier)], error], excluded_change
    )


def _append_nowcast(spot: pd.Series, nowcast: Nowcast | None, date: np.datetime64) -> pd.Series:
    return pd.concat([spot, nowcast.prices[nowcast.prices.index <= date]]) if nowcast else spot


def _get_base(prices: pd.Series) -> float:
    return compute_base(prices.to_numpy(), compute_floor(prices.to_numpy()))[-1]


def _validate_quote(estimates: pd.Series, quote: float) -> None:
    expected = estimates.iloc[-1]
    is_too_low = (estimates.tail(250) > 0).all() and 0 <= quote < expected / MAX_QUOTE_RATIO
    if not abs(quote - expected) <= (MAX_QUOTE_RATIO - 1) * _get_base(estimates) or is_too_low:
        raise OilcastError(
            f"price {estimates.name}={quote:g} is too far from the latest price, {expected:.6g} on "
            f"{estimates.index[-1].date()}. Check its unit and its decimal point."
        )


def _estimate_related_change(
    estimates: pd.Series, spot: pd.Series, snapshot: Snapshot, quotes: Quotes
) -> tuple[float, float] | None:
    """The change after `estimates` that correlated quotes imply, and its daily residual deviation."""
    moves, related = [], []
    for name, quote in sorted(quotes.prices.items()):
        nowcast = estimate_nowcast(name, snapshot, quotes.params.get_series(name))
        prices = _append_nowcast(snapshot[name], nowcast, quotes.date)
        _validate_quote(prices, quote)
        if is_correlated(_align_changes([spot, snapshot[name]])):
            related.append(snapshot[name])
            # The quoted market's move up to a later price of this one is already in that price.
            moves.append((prices[: estimates.index[-1]], quote))
    if not related or len(changes := _align_changes([spot, *related])) < MIN_TRAINING_ROWS:
        return None
    outcomes, inputs = changes[:, 0], changes[:, 1:]
    surprises = []
    for column, (prices, quote) in zip(inputs.T, moves, strict=True):
        known_change = estimates.iloc[-1] - estimates[: prices.index[-1]].iloc[-1]
        surprises.append(quote - prices.iloc[-1] - known_change * (column @ outcomes) / (outcomes @ outcomes))
    products = inputs.T @ inputs
    betas = np.linalg.solve(products + RIDGE_FRACTION * np.diag(np.diag(products)), inputs.T @ outcomes)
    return float(betas @ surprises), float(np.std(outcomes - inputs @ betas) / CHANGE_DAYS**0.5)


def _align_changes(series: list[pd.Series]) -> np.ndarray:
    """Recent changes in price on common dates, with outliers clipped."""
    changes = pd.concat(series, axis=1, join="inner").diff(CHANGE_DAYS).dropna().tail(TRAINING_ROWS)
    limits = 6 * changes.abs().median().to_numpy()
    return changes.to_numpy().clip(-limits, limits)
