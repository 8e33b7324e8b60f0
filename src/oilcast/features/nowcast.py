"""Spot prices on the days after the last published one, estimated from futures or a related price.

A regression for each number of days since that price gives the estimate and its standard error. It is
refitted at each call on the published prices, so no estimate depends on a later day.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.features.calibration import WINDOW, compute_width_factors
from oilcast.features.cash_roll import estimate_cash_roll
from oilcast.features.smoothing import compute_ewma
from oilcast.markets.calendars import Calendar
from oilcast.markets.contract_matrix import get_contract_matrix
from oilcast.markets.definitions import MARKETS
from oilcast.markets.forward_curve import compute_price_ratio
from oilcast.markets.periods import DAY, infer_frequency, to_days
from oilcast.params.series import SeriesParams

CRUDE_BENCHMARKS = ("brent", "wti")
MIN_CORRELATION = 0.5  # of five-day changes, for a price other than the market's own futures
MAX_NOWCAST_DAYS = 63  # after a longer gap, the last published price no longer locates the basis
TRAINING_ROWS, TRAINING_HALF_LIFE = 1000, 400
MIN_TRAINING_ROWS = 40
PRIOR_ROWS = 8  # the weight of the prior that spot moves one for one with its proxy
PRIOR_ERROR = 0.4  # of a day's volatility, for the first day
NU = 4.0
UNKNOWN_BASIS = 0.04  # a standard deviation, as a fraction of the price
MAX_PROXY_GAP = pd.Timedelta(days=10)
RANGE_DEVIATIONS = 1.25  # half of an 80% range
ANCHOR_ROLL_WEIGHT = 0.7  # of a roll's error in the last published price
ROLL_REFERENCE, UNFOLLOWED_ROLL_FRACTION = "wti_futures", 0.5


@dataclass(frozen=True)
class Nowcast:
    """Rows after the last published price."""

    prices: pd.Series
    errors: np.ndarray  # standard deviations, in the price's unit
    excluded_change: float = 0.0  # the part of the last row's change that models must not see as one return


@dataclass(frozen=True)
class _Proxy:
    prices: pd.Series
    changes: pd.Series  # since the date before, excluding rolls


def estimate_nowcast(
    market: str, snapshot: Snapshot, series_params: SeriesParams, use_related: bool = True
) -> Nowcast | None:
    """None if nothing is more recent than the market's last price. Crude counts only with `use_related`."""
    key = ("nowcast", market, series_params.model_dump_json(), use_related)
    return snapshot.get_or_compute(
        key, lambda: _estimate_nowcast(market, snapshot, series_params, use_related)
    )


def _estimate_nowcast(
    market: str, snapshot: Snapshot, series_params: SeriesParams, use_related: bool
) -> Nowcast | None:
    spot = snapshot[market]
    if len(spot) < 2 or infer_frequency(spot) != "daily" or series_params.front_month:
        return None
    spot_dates = to_days(spot.index)
    calendar, last_date = Calendar.from_dates(spot_dates, "daily", series_params.holidays), spot_dates[-1]
    fallback = None
    for source in list_proxy_sources(market, series_params):
        is_related = source not in (market, series_params.futures)
        if is_related and not use_related:
            break
        if not _has_later_prices(source, snapshot, last_date):
            continue
        proxies = list(_iter_proxies(source, market, snapshot))
        if not any(proxy.prices.index[-1] > spot.index[-1] for proxy in proxies):
            continue
        levels = _splice_proxies(spot, proxies, is_same_product=source == market)
        # A curve that was first downloaded today has a level, but no change since the last published price.
        if has_unknown_basis := levels.index[0] > spot.index[-1]:
            if source != market:
                continue
            newest = max((proxy.prices for proxy in proxies), key=lambda prices: prices.index[-1])
            levels = pd.concat([spot.tail(1), newest[newest.index > spot.index[-1]]])
        dates = to_days(levels.index[levels.index > spot.index[-1]])
        dates = dates[calendar.count_steps(dates - DAY, dates) == 1]
        if not len(dates) or calendar.count_steps(spot_dates[-1:], dates[-1:])[0] > MAX_NOWCAST_DAYS:
            continue
        if is_related:
            changes = pd.concat([spot, levels], axis=1, join="inner").diff(5).dropna().tail(250)
            if not is_correlated(changes.to_numpy()):
                continue
        roll_errors = 0 * levels
        own_curve = snapshot.curves.get(market) if source == market else None
        if own_curve and (matrix := get_contract_matrix(own_curve)) and matrix.has_cash_roll:
            offsets, roll_errors = estimate_cash_roll(spot, levels, matrix)
            levels = levels + offsets
        nowcast = _regress_on_proxy(spot, levels, roll_errors, dates)
        if not has_unknown_basis or market == "wti":  # whose basis is near zero
            return nowcast
        fallback = replace(nowcast, errors=np.hypot(nowcast.errors, UNKNOWN_BASIS * spot.iloc[-1]))
    return fallback


def list_proxy_sources(market: str, series_params: SeriesParams) -> list[str]:
    """The markets whose curve, front month or spot price may nowcast this one, in order of preference."""
    related = () if series_params.unit == "usd/mmbtu" else CRUDE_BENCHMARKS  # gas does not follow crude
    return list(dict.fromkeys([market, series_params.futures or market, *related]))


def _has_later_prices(source: str, snapshot: Snapshot, date: np.datetime64) -> bool:
    """A cheap precondition for a proxy from `source` that reaches beyond `date`."""
    dates = [snapshot[name].index.values for name in (f"{source}_futures", source) if name in snapshot]
    dates += [snapshot.curves[source].dates] if source in snapshot.curves else []
    return any(len(values) and values[-1] > date for values in dates)


def _iter_proxies(source: str, market: str, snapshot: Snapshot) -> Iterator[_Proxy]:
    """A source's prices in order of preference: its curve, its front month, and its spot price."""
    if source in snapshot.curves and len(matrix := get_contract_matrix(snapshot.curves[source])):
        yield _Proxy(matrix.spot_equivalent, matrix.spot_changes)
    for name in (f"{source}_futures", source):
        if name == market or name not in snapshot or len(prices := snapshot[name]) < 2:
            continue
        if infer_frequency(prices) == "daily" and not snapshot.is_mistimed(name, market):
            expiry = MARKETS[source].expiry if source in MARKETS else None
            series_params = SeriesParams(futures=source, front_month=name != source, expiry=expiry)
            gaps = snapshot.get_roll_gaps(name, series_params)
            if gaps is not None and gaps.hasnans:
                gaps = gaps.fillna(_estimate_roll_gaps(name, snapshot)).fillna(0)
            yield _Proxy(prices, prices.diff() - (0 if gaps is None else gaps))


def _estimate_roll_gaps(name: str, snapshot: Snapshot) -> pd.Series | float:
    """For rolls that no curve measures: the part of a front month's change that spot does not follow.

    Cash WTI follows the whole roll in days. Other gaps show against WTI, which rolls on other days.
    """
    if name == ROLL_REFERENCE or ROLL_REFERENCE not in snapshot:
        return 0.0
    prices = snapshot[name]
    reference_returns = snapshot[ROLL_REFERENCE].reindex(prices.index).pct_change().clip(-0.25, 0.25)
    return UNFOLLOWED_ROLL_FRACTION * (prices.diff() - prices.shift() * reference_returns)


def _splice_proxies(spot: pd.Series, proxies: list[_Proxy], is_same_product: bool) -> pd.Series:
    """One cumulative series in the spot price's unit, since its last gap.

    Each change comes from the first proxy that covers its date.
    """
    start = spot.index[-min(len(spot), TRAINING_ROWS)]
    parts = []
    for index, proxy in enumerate(proxies):
        ratio = compute_price_ratio(spot.to_numpy(), proxy.prices.reindex(spot.index).to_numpy())[-1]
        if np.isnan(ratio):  # no common date
            ratio = 1.0 if is_same_product else abs(spot.iloc[-1] / proxy.prices.iloc[0])
        changes = proxy.changes[proxy.changes.index >= start]
        for preferred in proxies[:index]:  # its holiday is not a gap: its next change includes that day
            is_covered = np.append(preferred.changes.notna(), False)
            changes = changes[~is_covered[preferred.changes.index.searchsorted(changes.index)]]
        parts.append(ratio * changes)
    spliced = pd.concat(parts).groupby(level=0).first()
    is_break = spliced.isna().to_numpy() | (spliced.index.diff() > MAX_PROXY_GAP)
    return spliced.iloc[np.flatnonzero(is_break).max(initial=0) :].fillna(0.0).cumsum()


def is_correlated(changes: np.ndarray) -> bool:
    """Whether the second column of `changes` is related closely enough to estimate the first."""
    is_measurable = len(changes) >= MIN_TRAINING_ROWS and changes.std(axis=0).all()
    return bool(is_measurable and np.corrcoef(changes.T)[0, 1] > MIN_CORRELATION)


def _regress_on_proxy(
    spot: pd.Series, levels: pd.Series, roll_errors: pd.Series, dates: np.ndarray
) -> Nowcast:
    recent_spot = spot.tail(TRAINING_ROWS)
    all_dates = np.concatenate([to_days(recent_spot.index), dates])
    level_rows = np.searchsorted(to_days(levels.index), all_dates, side="right") - 1
    proxy = np.where(level_rows < 0, 0.0, levels.to_numpy()[level_rows])
    first_row = min(int(np.argmax(level_rows >= 0)), len(recent_spot) - 1)
    prices, proxy = recent_spot.to_numpy()[first_row:], proxy[first_row:]
    row_count = len(prices)
    roll_deviations = roll_errors.to_numpy()[level_rows[first_row:]]
    basis = proxy[:row_count] - prices
    basis_gaps = np.column_stack([basis - compute_ewma(basis, half_life) for half_life in (2, 15)])
    daily_deviation = _estimate_scale(recent_spot.to_numpy())[-1]
    proxy_scales = _estimate_scale(proxy) + 0.05 * daily_deviation
    basis_scales = _estimate_scale(basis) + 0.05 * proxy_scales[:row_count]

    estimates, errors, later_rolls = [], [], np.zeros(row_count)
    for day_count in range(1, len(dates) + 1):
        moves = proxy[day_count:][:row_count] - proxy[:row_count]
        # A roll on any of the days can leave spot off its proxy, and so can one on the day before them.
        later_rolls = np.maximum(later_rolls, roll_deviations[day_count:][:row_count])
        rolls = np.hypot(later_rolls, ANCHOR_ROLL_WEIGHT * roll_deviations[:row_count])
        if row_count - day_count <= MIN_TRAINING_ROWS:
            estimates.append(moves[-1])
            error = PRIOR_ERROR * daily_deviation * day_count**0.25 + 0.15 * abs(moves[-1])
            errors.append(np.hypot(error, rolls[-1]))
            continue
        # Spot that is assessed before the futures settle lacks part of their last move.
        last_moves = np.diff(proxy)[day_count - 1 :][:row_count]
        inputs = np.column_stack([moves, last_moves, basis_gaps])
        # The basis is less certain when it has been volatile, and when the futures have become so since.
        scales = basis_scales * np.sqrt(proxy_scales[day_count:][:row_count] / proxy_scales[:row_count])
        rows = np.arange(5, row_count - day_count)
        outcomes = prices[rows + day_count] - prices[rows] - moves[rows]
        coefficients, deviation = _fit_robust_ridge(
            inputs[rows] / scales[rows, None], outcomes / scales[rows]
        )
        estimates.append(moves[-1] + inputs[-1] @ coefficients)
        residuals = (outcomes - inputs[rows] @ coefficients) / (
            RANGE_DEVIATIONS * deviation * scales[rows] + 1e-12
        )
        factor = compute_width_factors(residuals[rolls[rows] == 0][-WINDOW:])[-1:].prod()
        errors.append(np.hypot(factor * deviation * scales[-1], rolls[-1]))
    index = pd.DatetimeIndex(dates, dtype=str(spot.index.dtype), name="date")
    return Nowcast(pd.Series(prices[-1] + np.array(estimates), index, name=spot.name), np.array(errors))


def _estimate_scale(levels: np.ndarray) -> np.ndarray:
    """The deviation of the next change, from absolute values so that one outlier fades quickly."""
    absolute_changes = np.abs(np.diff(levels, prepend=levels[0]))
    return 1.25 * (0.6 * compute_ewma(absolute_changes, 4) + 0.4 * compute_ewma(absolute_changes, 40)) + 1e-12


def _fit_robust_ridge(inputs: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, float]:
    """Coefficients by iteratively reweighted Student-t least squares, and the residuals' deviation."""
    recency = 0.5 ** (np.arange(len(outcomes))[::-1] / TRAINING_HALF_LIFE)
    penalty = np.diag(PRIOR_ROWS * np.median(inputs**2, axis=0) * 2 + 1e-9)
    residuals = outcomes
    for _ in range(4):
        typical = 1.5 * np.median(np.abs(residuals)) + 1e-9
        weighted = inputs.T * (recency * (NU + 1) / (NU + (residuals / typical) ** 2))
        coefficients = np.linalg.solve(weighted @ inputs + penalty, weighted @ outcomes)
        residuals = outcomes - inputs @ coefficients
    bounded = residuals.clip(-5 * typical, 5 * typical)
    return coefficients, float(np.sqrt(np.average(bounded**2, weights=recency)))
