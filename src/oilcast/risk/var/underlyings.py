"""The prices that legs settle on, and how they move with the risk factors over a horizon."""

from dataclasses import dataclass

import numpy as np

from oilcast.features.returns import compute_base
from oilcast.markets.periods import DAY, MONTH
from oilcast.simulation.factors import Factor, compute_date_weights, compute_rank_weights, find_rows
from oilcast.simulation.forwards import Forwards


@dataclass(frozen=True)
class Fixings:
    """The unknown prices in monthly averages. Arrays are indexed by origin, month and day of the month."""

    dates: np.ndarray
    weights: np.ndarray  # the day's share of the average; 0 if it is known or has no price
    prices: np.ndarray  # forward prices
    bases: np.ndarray
    averages: np.ndarray  # by origin and month: the expected average, known prices included

    @classmethod
    def from_months(cls, forwards: Forwards, rows: np.ndarray, months: np.ndarray) -> Fixings:
        history = forwards.history
        starts = months.astype("datetime64[D]")
        dates = starts[..., None] + np.arange(31) * DAY
        is_daily = history.frequency == "daily"
        is_open = history.calendar.count_steps(dates - DAY, dates) > 0 if is_daily else np.is_busday(dates)
        is_open &= dates < (months + MONTH).astype("datetime64[D]")[..., None]
        is_future = is_open & (dates > history.dates[rows, None, None])
        first_rows = np.searchsorted(history.dates, starts)
        stop_rows = np.searchsorted(history.dates, (months + MONTH).astype("datetime64[D]"))
        first_rows, stop_rows = (np.minimum(bound, rows[:, None] + 1) for bound in (first_rows, stop_rows))
        totals = np.r_[0, np.cumsum(history.prices)]
        known_counts = stop_rows - first_rows
        known_means = (totals[stop_rows] - totals[first_rows]) / np.maximum(known_counts, 1)
        if not is_daily:  # a weekly or monthly price stands for each of its days
            known_counts = np.where(known_counts > 0, (is_open & ~is_future).sum(axis=-1), 0)
        counts = np.maximum(known_counts + is_future.sum(axis=-1), 1)
        weights = is_future / counts[..., None]
        prices = forwards.price_dates(rows[:, None, None], dates)
        averages = known_means * known_counts / counts + (weights * prices).sum(axis=-1)
        return cls(dates, weights, prices, compute_base(prices, history.floors[rows, None, None]), averages)


def compute_average_loadings(
    fixings: Fixings,
    forwards: Forwards,
    factors: list[Factor],
    starts: np.ndarray,
    ends: np.ndarray,
    is_trend: bool,
) -> np.ndarray:
    """Each average's change for a unit return of each factor from the dates `starts` to `ends`.

    A price fixed within the horizon takes only part of the move: the part that gives the average its right
    variance under a random walk or, with `is_trend`, its right mean under a steady trend.
    """
    starts, ends = starts[:, None, None], ends[:, None, None]
    elapsed = _get_elapsed_fractions(starts, fixings.dates, ends)
    exposures = fixings.weights * fixings.bases
    shares = exposures / np.maximum(exposures.sum(axis=-1, keepdims=True), 1e-300)
    if is_trend:
        fractions = (shares * elapsed).sum(axis=-1)
    else:
        later_shares = np.maximum(1 - shares.cumsum(axis=-1), 0)
        fractions = np.sqrt((shares * (shares + 2 * later_shares) * elapsed).sum(axis=-1))
    weights = compute_date_weights(factors, forwards, ends, fixings.dates)
    return np.einsum("omd,omdf->omf", exposures * fractions[..., None], weights)


def compute_future_loadings(
    forwards: Forwards,
    factors: list[Factor],
    rows: np.ndarray,
    months: np.ndarray,
    ends: np.ndarray,
    is_trend: bool,
) -> np.ndarray:
    """As `compute_average_loadings`. A contract stops moving at its expiry."""
    history = forwards.history
    bases = compute_base(forwards.price_contracts(rows[:, None], months), history.floors[rows, None])
    elapsed = _get_elapsed_fractions(history.dates[rows, None], forwards.get_expiries(months), ends[:, None])
    weights = compute_rank_weights(factors, history.market, forwards.get_ranks(ends[:, None], months))
    return weights * (bases * (elapsed if is_trend else np.sqrt(elapsed)))[..., None]


def price_futures(forwards: Forwards, rows: np.ndarray, months: np.ndarray) -> np.ndarray:
    """By origin and month. An expired contract keeps its last settlement."""
    expiry_rows = find_rows(forwards.history, forwards.get_expiries(months))
    return forwards.price_contracts(np.minimum(rows[:, None], expiry_rows), months)


def _get_elapsed_fractions(starts: np.ndarray, dates: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The fraction of the horizon's weekdays that has passed by each date."""
    horizon_days = np.maximum(np.busday_count(starts + DAY, ends + DAY), 1)
    return (np.busday_count(starts + DAY, np.clip(dates, starts, ends) + DAY) / horizon_days).clip(0, 1)
