"""Each market's forecasts and each exchange rate, mapped onto the joint draws."""

import copy
from functools import cached_property

import numpy as np

from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.features.returns import compute_base, from_log, to_log
from oilcast.forecasting.marginals import LONG_RUN_FLOOR_FRACTION
from oilcast.forecasting.targets import MAX_HORIZONS, build_targets
from oilcast.markets.periods import DAY, get_period_end
from oilcast.simulation.copula import assign_by_rank, create_generator
from oilcast.simulation.factors import SPOT, Factor, FittedModel, MarketModel, compute_convergence
from oilcast.simulation.latents import YEAR_DAYS, JointDraws
from oilcast.simulation.moves import forecast_marginals
from oilcast.simulation.paths import MarketPaths, get_last_date

# Past the last forecast, a deviation grows as this power of time: a random walk's 0.5, less mean reversion.
LONG_RUN_GROWTH = 0.4
EXCHANGE_RATE_YEARS, MIN_EXCHANGE_RATE_MONTHS = 10, 12


class MarketSamples:
    """One market's model, mapped onto joint draws. Arrays are indexed by date or month, then path."""

    def __init__(self, model: MarketModel, draws: JointDraws) -> None:
        self.history = history = model.history
        self.draws, self.curve = draws, history.forward_curve
        # The copy caches past errors, about 100 MB, only until this call returns.
        model = FittedModel(copy.copy(model.predictor), history, model.unit)
        origin, last_date = history.dates[-1:], get_last_date(history)
        period_ends = get_period_end(draws.dates, history.frequency).clip(origin)
        steps = history.calendar.count_steps(origin, period_ends)
        forecast_steps = steps.clip(1, history.calendar.count_steps(origin, np.array([last_date]))[0])
        marginals = forecast_marginals(model, np.array(len(history) - 1), forecast_steps)
        self.forwards = self.curve.price_spot(origin, draws.dates.clip(origin))
        # Past the last forecast, the model's mean keeps its distance from the curve.
        self.model_drifts = marginals.means - self.curve.price_spot(
            origin, draws.dates.clip(origin, last_date)
        )
        self.model_drifts[steps == 0] = 0
        self._growth = np.maximum(steps / forecast_steps, 1) ** LONG_RUN_GROWTH
        self._means, self._move_fractions = marginals.means, marginals.move_fractions
        self._centered = (marginals.quantiles - marginals.means[:, None]) * (steps > 0)[:, None]
        self._returns = {
            rank: self._map_draws(rank, *factor)
            for rank in (SPOT, 1)
            if (factor := draws.get_factor(Factor(history.market, rank)))
        }
        self._map_months(model)

    def create_paths(self, max_rank: int, uses_model_mean: bool, added_volatility: float) -> MarketPaths:
        """Prices on the draws' dates, whose mean is the curve's or the model's."""
        floor, factor_prices = self.history.floors[-1], {}
        has_ranks = max_rank <= max(self._returns)
        for rank, returns in (self._returns if has_ranks else self._returns | self._far_returns).items():
            if rank <= max_rank or not has_ranks:
                convergence = 1 if rank == SPOT else compute_convergence(self.draws.days)
                means = self.forwards + uses_model_mean * convergence * self.model_drifts
                prices = compute_base(means, floor).astype(np.float32)[:, None] * returns
                prices += means.astype(np.float32)[:, None]
                if added_volatility:
                    deviations = np.sqrt(np.log1p(returns.var(axis=1))).clip(1e-9)
                    added = added_volatility * np.sqrt(self.draws.days / YEAR_DAYS)
                    prices = _scale_spread(prices, (1 + added / deviations).clip(0), self.history)
                factor_prices[rank] = prices
        return MarketPaths(self.history, self.draws.dates, factor_prices)

    @cached_property
    def _far_returns(self) -> dict[int, np.ndarray]:
        factors = self.draws.draw_curve(self.history.market)
        return {rank: self._map_draws(rank, *factor) for rank, factor in factors.items()}

    def _map_draws(self, rank: int, latents: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Deviations from the mean, as fractions of it."""
        scales = np.ones_like(scales) if rank == SPOT else scales * self._move_fractions
        prices = assign_by_rank(latents, self._means[:, None] + scales[:, None] * self._centered)
        if (is_late := self._growth > 1).any():
            prices[is_late] = _scale_spread(prices[is_late], self._growth[is_late], self.history)
        prices -= prices.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
        return prices / compute_base(self._means, self.history.floors[-1]).astype(np.float32)[:, None]

    def _map_months(self, model: MarketModel) -> None:
        """What each month's average lacks to have the mean and the quantiles of the monthly forecast."""
        history, floor = self.history, self.history.floors[-1]
        horizons = range(1, MAX_HORIZONS["monthly"] + 1)
        targets = build_targets(history, "monthly", horizons, np.array([len(history) - 1]))
        targets = targets[targets["target"] <= self.draws.dates[-1]]
        self.months = np.asarray(targets["target"], "datetime64[M]")
        if not len(targets):
            self.month_drifts, self.month_residuals = np.zeros(0), self._returns[SPOT][:0]
            return
        values = model.predictor.forecast(history, targets)
        fixings = self.curve.list_fixings("spot_average", history.dates[-1], self.months)
        weights = interpolate_dates(self.draws.dates, fixings.dates, fixings.weights)
        averages = (weights * compute_base(self._means, floor)).astype(np.float32) @ self._returns[SPOT]
        residuals = assign_by_rank(averages, values[:, 1:]) - averages
        residuals -= residuals.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
        self.month_drifts = values[:, 0] - fixings.averages - weights @ self.model_drifts
        self.month_residuals = residuals / compute_base(values[:, 0], floor).astype(np.float32)[:, None]


def _scale_spread(prices: np.ndarray, factors: np.ndarray, history: History) -> np.ndarray:
    """Multiply each row's logarithmic deviation, and keep its mean."""
    is_logarithmic = (prices.min(axis=1, keepdims=True) > 0) & (history.additive_since is None)
    floors = history.floors[-1] * np.where(is_logarithmic, LONG_RUN_FLOOR_FRACTION, 1)
    logs, means = to_log(prices, floors), prices.mean(axis=1, keepdims=True, dtype=float)
    scaled = from_log(logs + (factors[:, None] - 1) * (logs - logs.mean(axis=1, keepdims=True)), floors)
    scaled_means = scaled.mean(axis=1, keepdims=True)
    ratios = compute_base(means, floors) / compute_base(scaled_means, floors)
    return (means + ratios * (scaled - scaled_means)).astype(np.float32)


def interpolate_dates(grid: np.ndarray, dates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of `dates` and `weights`, the weights on `grid` that give the same weighted sum."""
    coordinates = np.interp(dates.astype(int), grid.astype(int), np.arange(len(grid)))
    lower = coordinates.astype(int).clip(max=len(grid) - 2)
    grid_weights, rows = np.zeros((len(dates), len(grid))), np.arange(len(dates))[:, None]
    np.add.at(grid_weights, (rows, lower), weights * (lower + 1 - coordinates))
    np.add.at(grid_weights, (rows, lower + 1), weights * (coordinates - lower))
    return grid_weights


def sample_exchange_rates(draws: JointDraws, rates: np.ndarray, dates: np.ndarray, label: str) -> np.ndarray:
    """A rate's ratio to its last value, by date and path: a lognormal random walk.

    Its volatility, and its correlation with the first market, are those of past monthly changes.
    """
    history = next(iter(draws.models.values())).history
    past_dates = draws.dates[0] - np.arange(12 * EXCHANGE_RATE_YEARS, -1, -1) * 30 * DAY
    past_dates = past_dates[past_dates >= dates[0]]
    changes = np.diff(np.log(rates[np.searchsorted(dates, past_dates, side="right") - 1]))
    price_rows = (np.searchsorted(history.dates, past_dates, side="right") - 1).clip(0)
    price_changes = np.diff(to_log(history.prices[price_rows], history.floors[-1]))
    if len(changes) < MIN_EXCHANGE_RATE_MONTHS:
        raise OilcastError(
            f"The exchange rate of {label.upper()} has {len(changes)} months of history; expected at least "
            f"{MIN_EXCHANGE_RATE_MONTHS}, to estimate its risk."
        )
    with np.errstate(invalid="ignore"):  # a pegged currency
        correlation = np.nan_to_num(np.corrcoef(changes, price_changes)[0, 1])
    shared = np.diff(draws.latents[0], axis=0)
    own = create_generator(draws.seed, draws.dates[0], draws.stream, label).standard_normal(
        shared.shape, dtype=np.float32
    )
    innovations = correlation * shared / shared.std(axis=1, keepdims=True) + np.sqrt(1 - correlation**2) * own
    deviations = changes.std(ddof=1) * np.sqrt(np.diff(draws.dates) / DAY / 30)
    ratios = np.exp(np.cumsum(np.r_[0 * own[:1], deviations[:, None] * innovations], axis=0))
    return ratios / ratios.mean(axis=1, keepdims=True)
