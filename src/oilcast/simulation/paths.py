"""Joint price paths of several markets and their curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.forecasting.targets import MAX_HORIZONS
from oilcast.markets.periods import DAY, get_period_end
from oilcast.simulation.copula import assign_by_rank, create_generator
from oilcast.simulation.dependence import (
    Dependence,
    compute_nowcast_correlations,
    compute_root,
    estimate_dependence,
)
from oilcast.simulation.factors import (
    SPOT,
    Factor,
    Models,
    compute_convergence,
    compute_rank_weights,
    get_joint_origin,
    list_market_factors,
)
from oilcast.simulation.latents import compute_variance_profile, iter_latents
from oilcast.simulation.moves import Marginals, forecast_marginals

MAX_VALUES = 200_000_000  # days x factors x paths: 0.8 GB


@dataclass(frozen=True)
class MarketPaths:
    """One market's paths, with a row for each of its own steps and a column for each path."""

    history: History
    dates: np.ndarray
    # By rank. A curve factor is held on the spot price's scale: the date's forward times the factor's growth.
    factor_prices: dict[int, np.ndarray]

    @property
    def prices(self) -> np.ndarray:
        return self.factor_prices[SPOT]

    def compute_average(self, start: np.datetime64, end: np.datetime64) -> np.ndarray:
        """Each path's mean price from `start` to `end`, including the known prices of that period."""
        known = self.history.prices[(self.history.dates >= start) & (self.history.dates <= end)]
        future = self.prices[np.searchsorted(self.dates, start) : np.searchsorted(self.dates, end + DAY)]
        return (known.sum() + future.sum(axis=0, dtype=float)) / (len(known) + len(future))

    def find_steps(self, dates: np.ndarray) -> np.ndarray:
        """The row that holds each date's price; negative if the price is known."""
        period_ends = get_period_end(dates, self.history.frequency)
        return np.searchsorted(self.dates, period_ends, side="right") - 1

    def price_contract(self, step: int, month: np.datetime64) -> np.ndarray:
        """Each path's settlement, at row `step`, of the contract for delivery in `month`."""
        history, curve = self.history, self.history.forward_curve
        origin, date, months = np.array(history.dates[-1]), np.array(self.dates[step]), np.array(month)
        factors = [Factor(history.market, rank) for rank in self.factor_prices]
        weights = compute_rank_weights(factors, history.market, curve.get_ranks(date, months))
        level = weights @ np.stack([prices[step] for prices in self.factor_prices.values()])
        forward, settlement = curve.price_spot(origin, date), curve.price_contracts(origin, months)
        floor = history.floors[-1]
        return settlement + compute_base(settlement, floor) * (level - forward) / compute_base(forward, floor)


def get_last_date(history: History) -> np.datetime64:
    """The end of the last month that the market's forecasts reach."""
    next_date = history.calendar.add_steps(history.dates[-1:], 1)
    return get_period_end(next_date, "monthly", MAX_HORIZONS["monthly"] - 1)[0]


def list_step_dates(history: History, end: np.datetime64) -> np.ndarray:
    """The market's future dates, up to the one whose period contains `end`."""
    origin = history.dates[-1:]
    step_count = int(
        history.calendar.count_steps(origin, get_period_end(np.array([end]), history.frequency))[0]
    )
    return history.calendar.add_steps(origin, np.arange(1, step_count + 1))


def simulate_paths(
    models: Models,
    end_dates: Mapping[str, np.datetime64],
    path_count: int,
    seed: int = 0,
    max_ranks: Mapping[str, float] | None = None,
) -> dict[str, MarketPaths]:
    """Paths of each market in `end_dates`, from its own origin. `max_ranks` adds its curve to that rank.

    At each step the quantiles across paths are those of the market's forecast table.
    """
    histories = {market: models[market].history for market in end_dates}
    origin = get_joint_origin(histories.values())
    step_dates = {market: list_step_dates(histories[market], end) for market, end in end_dates.items()}
    paths = {
        market: MarketPaths(histories[market], dates, {SPOT: np.empty((0, path_count), np.float32)})
        for market, dates in step_dates.items()
    }
    if not (markets := [market for market, dates in step_dates.items() if len(dates)]):
        return paths
    factors = [
        factor
        for factor in list_market_factors(markets)
        if factor.rank <= (max_ranks or {}).get(factor.market, SPOT)
    ]
    first_date = min(histories[market].dates[-1] for market in markets) + DAY
    days = np.arange(first_date, max(step_dates[market][-1] for market in markets) + DAY)
    daily_dates = [step_dates[market] for market in markets if histories[market].frequency == "daily"]
    days = np.unique(np.concatenate([days[np.is_busday(days)], *daily_dates]))
    if len(days) * len(factors) * path_count > MAX_VALUES:
        raise OilcastError(
            f"paths={path_count:,} is too many for {len(days)} days and {len(factors)} prices a day; "
            f"expected at most {MAX_VALUES // (len(days) * len(factors)):,}."
        )
    marginals = {
        market: forecast_marginals(
            models[market], np.array(len(histories[market]) - 1), np.arange(1, len(step_dates[market]) + 1)
        )
        for market in markets
    }
    max_days = max(len(days), *(histories[market].nowcast_count for market in markets))
    dependence = estimate_dependence(models, factors, np.array([origin]), max_days)
    generator = create_generator(seed, origin)
    # Markets whose data ends earlier first move up to the joint origin, where the horizons start again.
    lag_count = int(np.searchsorted(days, origin, side="right"))
    step_variances = [(histories[m], np.diff(marginals[m].variances, prepend=0)) for m in markets]
    variances = np.r_[np.ones(lag_count), compute_variance_profile(step_variances, len(days) - lag_count)]
    latents = [np.zeros((len(days) + 1, path_count), np.float32) for _ in factors]
    for start, stop in ((0, lag_count), (lag_count, len(days))):
        draws = iter_latents(
            dependence, variances[start:stop], range(1, stop - start + 1), generator, path_count
        )
        for day, day_draws in enumerate(draws, start + 1):
            for latent, values in zip(latents, day_draws, strict=True):
                latent[day] = latent[start] + values
    nowcast_root = compute_root(compute_nowcast_correlations(models, dependence))
    nowcast_draws = nowcast_root @ generator.standard_normal((len(factors), path_count))
    for index, (market, rank) in enumerate(factors):
        market_paths, marginal = paths[market], marginals[market]
        draws = _select_steps(latents.pop(0), days, market_paths)
        quantiles = marginal.quantiles
        if rank != SPOT:
            quantiles = _compute_curve_quantiles(market_paths, marginal, dependence, index)
        elif marginal.nowcast_variances[0]:
            deviation = np.sqrt(marginal.nowcast_variances[0] / marginal.variances[0])
            draws += (deviation * nowcast_draws[index]).astype(np.float32)
        for step, step_draws in enumerate(draws):
            step_draws[:] = assign_by_rank(step_draws, quantiles[step])
        market_paths.factor_prices[rank] = draws
    return paths


def _select_steps(latent: np.ndarray, days: np.ndarray, paths: MarketPaths) -> np.ndarray:
    """The latent change since the market's origin at each step, averaged over a weekly or monthly one."""
    bounds = np.searchsorted(days, np.r_[paths.history.dates[-1], paths.dates], side="right")
    if paths.history.frequency == "daily":
        values = latent[bounds[1:]]
    else:
        values = np.stack([latent[start + 1 : stop + 1].mean(axis=0) for start, stop in pairwise(bounds)])
    values -= latent[bounds[0]]
    return values


def _compute_curve_quantiles(
    paths: MarketPaths, marginals: Marginals, dependence: Dependence, factor_index: int
) -> np.ndarray:
    days = np.arange(1, len(paths.dates) + 1)
    scales = np.array([dependence.get_scales(day)[0, factor_index] for day in days.tolist()])
    forward_prices = paths.history.forward_curve.price_spot(paths.history.dates[-1:], paths.dates)
    drifts = (marginals.means - forward_prices) * compute_convergence(days)
    deviations = (marginals.quantiles - marginals.means[:, None]) * marginals.move_fractions[:, None]
    return (forward_prices + drifts)[:, None] + scales[:, None] * deviations
