"""A book's profit and loss (P&L) over a horizon, as a function of the risk factors' returns."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from oilcast.features.returns import compute_base
from oilcast.forecasting.normal import compute_normal_quantiles
from oilcast.markets.periods import DAY, MONTH, STEPS_PER_YEAR
from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.options import compute_average_variance, price_option
from oilcast.risk.var.underlyings import (
    Fixings,
    compute_average_loadings,
    compute_future_loadings,
    price_futures,
)
from oilcast.simulation.factors import SPOT, Factor, MarketModel, Models, compute_spot_changes, list_factors
from oilcast.simulation.forwards import Forwards
from oilcast.simulation.moves import forecast_marginals

GRID_SIZE = 129  # option values are interpolated between this many prices of their underlying
DAYS_PER_YEAR = 365


@dataclass(frozen=True)
class OptionGroup:
    """The option legs on one monthly average. Arrays are indexed by origin, leg, and a last axis of one."""

    underlying_index: int
    position_indices: np.ndarray
    quantities: np.ndarray  # by leg
    signs: np.ndarray
    strikes: np.ndarray
    values: np.ndarray  # at the origin, for one unit
    averages: np.ndarray
    exposures: np.ndarray  # the average's change for a unit return of all factors
    floating: np.ndarray  # at the horizon, as is `variances`
    variances: np.ndarray

    def compute_pnl(self, changes: np.ndarray, selection: np.ndarray | slice = slice(None)) -> np.ndarray:
        """By origin, selected leg and sample, from the average's `changes` by origin and sample."""
        changes = changes[:, None]
        floating = self.floating * (1 + changes / np.maximum(self.exposures, 1e-300))
        signs, strikes, variances = (
            array[:, selection] for array in (self.signs, self.strikes, self.variances)
        )
        values = price_option(signs, self.averages + changes, floating, strikes, variances)
        return (values - self.values[:, selection]) * self.quantities[selection, None]

    def interpolate_pnl(self, changes: np.ndarray, selection: np.ndarray | None = None) -> np.ndarray:
        """`compute_pnl` through a grid, summed over the legs unless there is a `selection`."""
        origin_count, sample_count = changes.shape
        low, high = changes.min(axis=1, keepdims=True), changes.max(axis=1, keepdims=True)
        spacing = np.maximum(high - low, 1e-9) / (GRID_SIZE - 1)
        grid = changes if sample_count <= GRID_SIZE else low + spacing * np.arange(GRID_SIZE)
        if selection is None:
            pnl = self.compute_pnl(grid).sum(axis=1, keepdims=True)
        else:
            pnl = self.compute_pnl(grid, selection)
        if sample_count <= GRID_SIZE:
            return pnl
        coordinates = (changes - low) / spacing
        lower = np.minimum(np.floor(coordinates), GRID_SIZE - 2)
        indices = lower.astype(np.intp) + GRID_SIZE * np.arange(origin_count)[:, None]
        table = pnl.astype(np.float32).swapaxes(0, 1).reshape(pnl.shape[1], -1)
        values = np.diff(table).take(indices, axis=1) * (coordinates - lower) + table.take(indices, axis=1)
        return values.swapaxes(0, 1)


class Valuation:
    """The legs as seen from each market's `rows`, for moves up to its dates `ends`.

    Arrays are indexed by origin first.
    """

    def __init__(
        self,
        legs: Legs,
        models: Models,
        rows: Mapping[str, np.ndarray],
        ends: Mapping[str, np.ndarray],
        factors: list[Factor],
        is_trend: bool = False,
    ) -> None:
        self.legs, self.rows, self.factors = legs, rows, factors
        self.curve_markets = {factor.market for factor in factors if factor.rank != SPOT}
        self.forwards = {market: Forwards(models[market].history) for market in rows}
        shape = (len(next(iter(rows.values()))), len(legs.underlyings))
        self.prices, self.bases = np.empty(shape), np.empty(shape)
        self.loadings = np.zeros((*shape, len(factors)))
        self.carries = np.zeros(shape)  # each underlying's change if no factor moves
        self.option_groups: list[OptionGroup] = []
        for market, kind, indices, months in self._iter_groups():
            forwards, market_rows = self.forwards[market], rows[market]
            history = forwards.history
            factor_indices = np.flatnonzero([factor.market == market for factor in factors])
            own_factors = [factors[index] for index in factor_indices]
            if kind == "spot":
                prices = history.prices[market_rows, None]
                loadings = history.bases[market_rows, None, None] * [f.rank == SPOT for f in own_factors]
            elif kind == "future":
                prices = price_futures(forwards, market_rows, months)
                loadings = compute_future_loadings(
                    forwards, own_factors, market_rows, months, ends[market], is_trend
                )
            else:
                fixings = Fixings.from_months(forwards, market_rows, months)
                prices, starts = fixings.averages, history.dates[market_rows]
                loadings = compute_average_loadings(
                    fixings, forwards, own_factors, starts, ends[market], is_trend
                )
            self.prices[:, indices] = prices
            self.bases[:, indices] = compute_base(prices, history.floors[market_rows, None])
            self.loadings[:, indices[:, None], factor_indices] = loadings
            if kind == "average":
                # An average is priced on forwards, so it gains only where spot ends above its forward price.
                gaps = history.prices[market_rows] - forwards.price_dates(market_rows, ends[market])
                spot_loadings = loadings[..., own_factors.index(Factor(market))]
                self.carries[:, indices] = spot_loadings * (gaps / history.bases[market_rows])[:, None]
                self._add_options(models[market], fixings, indices, market_rows, ends[market])
        linear_quantities = np.where(legs.option_signs == 0, legs.quantities, 0)
        self.net_quantities = np.bincount(legs.underlying_indices, linear_quantities, shape[1])

    def list_used_factors(self) -> list[Factor]:
        """The spot prices, and the contracts that some leg depends on."""
        is_loaded = self.loadings.any(axis=(0, 1))
        return [
            factor for index, factor in enumerate(self.factors) if is_loaded[index] or factor.rank == SPOT
        ]

    def select_factors(self, factors: list[Factor]) -> None:
        self.loadings = self.loadings[..., [self.factors.index(factor) for factor in factors]]
        self.factors = factors

    def remove_carry(self) -> Valuation:
        """A copy for past moves, which contain the carry of their own time."""
        valuation = copy.copy(self)
        valuation.carries = np.zeros_like(self.carries)
        return valuation

    def compute_total(self, moves: np.ndarray) -> np.ndarray:
        """The book's P&L by origin and sample, from `moves` by origin, factor and sample."""
        total = ((self.net_quantities @ self.loadings)[:, None].astype(moves.dtype) @ moves)[:, 0]
        total += (self.carries @ self.net_quantities)[:, None].astype(moves.dtype)
        for group in self.option_groups:
            total += group.interpolate_pnl(self.compute_changes(moves, group.underlying_index))[:, 0]
        return total

    def compute_changes(self, moves: np.ndarray, underlying_index: int) -> np.ndarray:
        """One underlying's price change by origin and sample."""
        loadings = self.loadings[:, underlying_index]
        if not len(used := np.flatnonzero(loadings.any(axis=0))):
            return np.zeros_like(moves[:, 0])
        span = slice(used[0], used[-1] + 1)
        changes = (loadings[:, None, span].astype(moves.dtype) @ moves[:, span])[:, 0]
        return changes + self.carries[:, underlying_index, None].astype(moves.dtype)

    def compute_positions(self, moves: np.ndarray, position_indices: np.ndarray | None = None) -> np.ndarray:
        """P&L by position and sample, for a single origin, from `moves` by factor and sample."""
        legs = self.legs
        position_indices = np.arange(legs.position_count) if position_indices is None else position_indices
        output_rows = np.full(legs.position_count, -1)
        output_rows[position_indices] = np.arange(len(position_indices))
        is_linear = (legs.option_signs == 0) & (output_rows[legs.position_indices] >= 0)
        coefficients = np.column_stack([self.carries[0], self.loadings[0]])
        exposures = np.zeros((len(position_indices), coefficients.shape[1]))
        leg_exposures = legs.quantities[is_linear, None] * coefficients[legs.underlying_indices[is_linear]]
        np.add.at(exposures, output_rows[legs.position_indices[is_linear]], leg_exposures)
        exposures = exposures.astype(moves.dtype)
        pnl = exposures[:, 1:] @ moves
        pnl += exposures[:, :1]
        for group in self.option_groups:
            group_rows = output_rows[group.position_indices]
            if len(selection := np.flatnonzero(group_rows >= 0)):
                changes = self.compute_changes(moves[None], group.underlying_index)
                pnl[group_rows[selection]] += group.interpolate_pnl(changes, selection)[0]
        return pnl

    def compute_actual(self, end_rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """The P&L that followed each origin. NaN where the curve is not as the factors assume."""
        changes = np.empty_like(self.prices)
        for market, kind, indices, months in self._iter_groups():
            forwards, rows = self.forwards[market], end_rows[market]
            if kind == "spot":
                prices = (
                    self.prices[:, indices]
                    + compute_spot_changes(forwards.history, self.rows[market], rows)[:, None]
                )
            else:
                is_future = kind == "future"
                prices = (
                    price_futures(forwards, rows, months)
                    if is_future
                    else Fixings.from_months(forwards, rows, months).averages
                )
                bounds = np.array([self.rows[market], rows])
                if market in self.curve_markets:
                    is_comparable = forwards.has_curve(bounds, max_age=0).all(axis=0)
                else:
                    is_comparable = ~forwards.has_curve(bounds).any(axis=0)
                prices = np.where(is_comparable[:, None], prices, np.nan)
            changes[:, indices] = prices - self.prices[:, indices]
        total = changes @ self.net_quantities
        for group in self.option_groups:
            total += group.compute_pnl(changes[:, group.underlying_index, None]).sum(axis=(1, 2))
        return total

    def _iter_groups(self) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
        """Each market and kind, with its underlyings' indices, and their months by origin."""
        groups: dict[tuple[str, str], list[int]] = {}
        for index, underlying in enumerate(self.legs.underlyings):
            groups.setdefault((underlying.market, underlying.kind), []).append(index)
        for (market, kind), indices in groups.items():
            forwards = self.forwards[market]
            dates = forwards.history.dates[self.rows[market], None]
            first_months = (
                forwards.get_prompt_months(dates) if kind == "future" else dates.astype("datetime64[M]")
            )
            offsets = np.array([self.legs.underlyings[index].month_offset for index in indices])
            yield market, kind, np.array(indices), first_months + offsets * MONTH

    def _add_options(
        self, model: MarketModel, fixings: Fixings, indices: np.ndarray, rows: np.ndarray, ends: np.ndarray
    ) -> None:
        legs, origins = self.legs, model.history.dates[rows]
        option_legs = np.flatnonzero((legs.option_signs != 0) & np.isin(legs.underlying_indices, indices))
        needs_model = np.isnan(legs.volatilities[option_legs]).any()
        model_volatilities = _forecast_volatilities(model, rows, fixings) if needs_model else None
        for month_index, index in enumerate(indices):
            if not len(group := option_legs[legs.underlying_indices[option_legs] == index]):
                continue
            volatilities = legs.volatilities[group][None]
            if model_volatilities is not None:
                volatilities = np.where(
                    np.isnan(volatilities), model_volatilities[:, month_index, None], volatilities
                )
            averages, strikes = self.prices[:, index, None], legs.strikes[group][None]
            if legs.reference_prices is not None and legs.reference_bases is not None:
                moneyness = (strikes - legs.reference_prices[index]) / legs.reference_bases[index]
                strikes = averages + moneyness * self.bases[:, index, None]
            dates = fixings.dates[:, month_index, None]
            states = []
            for valuation_dates in (origins[:, None, None], ends[:, None, None]):
                weights = (fixings.weights * fixings.bases)[:, month_index, None] * (dates > valuation_dates)
                years = (dates - valuation_dates) / DAY / DAYS_PER_YEAR
                states.append((weights.sum(axis=-1), compute_average_variance(weights, years, volatilities)))
            (floating, variances), end_state = states
            signs = legs.option_signs[group][None]
            values = price_option(signs, averages, floating, strikes, variances)
            exposures = self.loadings[:, index].sum(axis=1, keepdims=True)
            arrays = (array[..., None] for array in (signs, strikes, values, averages, exposures, *end_state))
            self.option_groups.append(
                OptionGroup(index, legs.position_indices[group], legs.quantities[group], *arrays)
            )


def list_book_factors(models: Models, markets: tuple[str, ...], origin: np.datetime64) -> list[Factor]:
    return [factor for market in markets for factor in list_factors(Forwards(models[market].history), origin)]


def _forecast_volatilities(model: MarketModel, rows: np.ndarray, fixings: Fixings) -> np.ndarray:
    """The lognormal volatility that gives the model's mean absolute deviation at each month's end."""
    history = model.history
    month_ends = (fixings.dates[..., 0].astype("datetime64[M]") + MONTH).astype("datetime64[D]") - DAY
    steps_per_year = STEPS_PER_YEAR[history.frequency]
    steps = history.calendar.count_steps(history.dates[rows, None], month_ends).clip(1, 2 * steps_per_year)
    origins = np.repeat(rows, steps.shape[1])
    marginals = forecast_marginals(model, origins, steps.ravel())
    relative_deviations = marginals.mean_deviations / compute_base(marginals.means, history.floors[origins])
    log_deviations = 2 * compute_normal_quantiles(0.5 + relative_deviations.clip(max=1.9) / 4)
    return log_deviations.reshape(steps.shape) * np.sqrt(steps_per_year / steps)
