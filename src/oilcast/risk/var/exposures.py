"""A book's profit and loss (P&L) over a horizon, as a function of the risk factors' returns.

It is a fast path for the difference between two `value_positions`. Interest is no part of it.
"""

import copy
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np

from oilcast.features.returns import compute_base
from oilcast.risk.valuation.options import TINY, compute_black, price_option
from oilcast.risk.var.loadings import compute_loadings, split_horizon
from oilcast.risk.var.marks import Marks, group_options
from oilcast.risk.var.model.indices import CURRENCY, get_volatility_factor
from oilcast.simulation.factors import Factor

# The options on one underlying are priced on a grid of prices by volatilities, which is finer for a few legs.
GRID_SHAPE, FINE_GRID_SHAPE, MAX_FINE_LEGS = (41, 13), (97, 33), 12
ROUGH_GRID_SHAPE = (21, 5)
MAX_EXACT_SAMPLES = 512
CHUNK_CELLS = 2**18
MIN_GROWTH = 0.05  # of a volatility index, whose corrected or imputed return may fall below -100%

# Gives the changes of some variables, by origin, variable and sample.
type ChangeReader = Callable[[np.ndarray], np.ndarray]


class Exposures:
    """The legs of `marks`, for moves up to each market's `ends`. Arrays are indexed by origin first.

    A leg depends on variables: its underlying's price, the returns of its volatility index and of its
    currency, and the last variable, which is always 0. Variables are linear in the factors.
    """

    def __init__(
        self, marks: Marks, ends: Mapping[str, np.ndarray], flat_markets: Collection[str] = ()
    ) -> None:
        self.marks, self.legs = marks, marks.legs
        legs, state, underlying_count = marks.legs, marks.state, len(marks.legs.underlyings)
        end_dates = np.column_stack([ends[item.market] for item in legs.underlyings])
        price_loadings = compute_loadings(marks, end_dates, flat_markets)
        volatility_factors = {market: get_volatility_factor(market, state) for market in group_options(legs)}
        currencies = sorted({*legs.currencies.tolist(), state.currency} - {"usd"})
        index_factors = [
            *sorted(set(volatility_factors.values())),
            *(Factor(c, CURRENCY) for c in currencies),
        ]
        self.factors = [*price_loadings, *index_factors]
        variables = {factor: underlying_count + index for index, factor in enumerate(index_factors)}
        self.volatility_variables = np.full(underlying_count, -1)
        for market, indices in group_options(legs).items():
            self.volatility_variables[indices] = variables[volatility_factors[market]]
        self.currency_variables = np.full(len(legs), -1)
        for currency in currencies:
            self.currency_variables[legs.currencies == currency] = variables[Factor(currency, CURRENCY)]
        self.result_variable = variables.get(Factor(state.currency, CURRENCY), -1)

        shape = (len(marks.origins), underlying_count + len(index_factors) + 1, len(self.factors))
        loadings, bridges = np.zeros((2, *shape))
        stacked = np.stack(list(price_loadings.values()), axis=-1)
        shares = split_horizon(marks, end_dates)
        for array, multiples in zip((loadings, bridges), shares, strict=True):
            array[:, :underlying_count, : len(price_loadings)] = multiples[..., None] * stacked
        loadings[:, underlying_count:-1, len(price_loadings) :] = np.eye(len(index_factors))
        self.bridged_factors = np.flatnonzero(bridges.any(axis=(0, 1)))
        self.loadings = np.concatenate([loadings, bridges[..., self.bridged_factors]], axis=-1)
        self.carries = self._compute_carries(ends)  # each variable's change if no factor moves

        self.values, self.variances = marks.values, marks.compute_variances(end_dates)
        self.floating = marks.get_floating_parts(end_dates).sum(axis=-1)
        # The lognormal part grows in proportion to the prices that were unknown at the origin.
        unknown = marks.get_floating_parts(marks.origins[:, None]).sum(axis=-1)
        self.price_exposures = np.maximum(unknown * shares[0], TINY)
        # Each volatility moves as this power of its index.
        ratios = marks.compute_market_volatilities(2) / marks.compute_market_volatilities()
        self.elasticities = np.log2(ratios)

    def remove_carry(self) -> Exposures:
        """A copy for past moves, which contain the carry of their own time."""
        exposures = copy.copy(self)
        exposures.carries = np.zeros_like(self.carries)
        return exposures

    def add_bridges(self, moves: np.ndarray, lag: int = 1) -> np.ndarray:
        """`moves` by origin, factor and sample, with the independent ones that every P&L also takes.

        Those are the moves of `lag` samples earlier.
        """
        if not len(self.bridged_factors):
            return moves
        bridges = np.roll(moves[:, self.bridged_factors], lag, axis=-1)
        return np.concatenate([moves, bridges - bridges.mean(axis=-1, keepdims=True)], axis=1)

    def compute_changes(self, moves: np.ndarray, variables: np.ndarray | slice = slice(None)) -> np.ndarray:
        """By origin, variable and sample."""
        loadings = self.loadings[:, variables]
        used = np.flatnonzero(loadings.any(axis=(0, 1)))
        changes = loadings[..., used].astype(moves.dtype) @ moves[:, used]
        return changes + self.carries[:, variables, None].astype(moves.dtype)

    def compute_sensitivities(self, group_indices: np.ndarray, group_count: int) -> np.ndarray:
        """By origin, group of legs and variable: the derivative of the P&L in dollars."""
        marks, indices, signs = self.marks, self.legs.underlying_indices, self.legs.option_signs
        deltas, vegas = marks.sizes.copy(), np.zeros(marks.sizes.shape)
        if signs.any():
            averages, floating = marks.fixings.averages[:, indices], self.floating[:, indices]
            black = compute_black(signs, averages, floating, marks.strikes, self.variances)
            deltas *= np.where(signs == 0, 1, black.delta)
            vegas = marks.sizes * black.variance_slope * 2 * self.variances * self.elasticities[:, indices]
        sensitivities = np.zeros((len(deltas), group_count, self.carries.shape[1]))
        for variables, slopes in (
            (indices, deltas),
            (self.volatility_variables[indices], vegas),
            (self.currency_variables, -deltas * marks.strikes - marks.premiums),
            (self.result_variable, -self.values),
        ):
            np.add.at(sensitivities, (slice(None), group_indices, variables), slopes)
        sensitivities[..., -1] = 0
        return sensitivities

    @cached_property
    def deltas(self) -> np.ndarray:
        """By origin, 1 and factor: the book's P&L in dollars for a small return."""
        sensitivities = self.compute_sensitivities(np.zeros(len(self.legs), int), 1)
        return sensitivities @ self.loadings[..., : len(self.factors)]

    def compute_total(self, moves: np.ndarray, is_rough: bool = False) -> np.ndarray:
        """The book's P&L by origin and sample, from the result of `add_bridges`.

        `is_rough` suffices to rank the samples.
        """
        marks, legs = self.marks, self.legs
        sizes, slopes = marks.sizes * (legs.option_signs == 0), np.zeros(self.carries.shape)
        np.add.at(slopes, (slice(None), legs.underlying_indices), sizes)
        np.add.at(slopes, (slice(None), self.currency_variables), -sizes * marks.strikes - marks.premiums)
        total = ((slopes[:, None] @ self.loadings).astype(moves.dtype) @ moves)[:, 0].astype(float)
        total += (slopes * self.carries).sum(axis=1, keepdims=True)
        options = np.flatnonzero(legs.option_signs)
        keys = np.column_stack([legs.underlying_indices, self.currency_variables])[options]
        for key in np.unique(keys, axis=0):
            total += self._revalue_options(options[(keys == key).all(axis=1)], moves, is_rough)
        returns = self.compute_changes(moves, np.array([self.result_variable]))[:, 0]
        return self._convert_pnl(
            total, self.values.sum(axis=1, keepdims=True), returns, marks.result_rates[:, None]
        )

    def compute_legs(self, selection: np.ndarray, read_changes: ChangeReader) -> np.ndarray:
        """P&L by selected leg and sample, at a single origin. `read_changes` gets a variable for each leg."""
        marks, indices = self.marks, self.legs.underlying_indices[selection]

        def read_variables(variables: np.ndarray) -> np.ndarray:
            is_constant = (variables < 0).all()
            return np.zeros((1, len(selection), 1), changes.dtype) if is_constant else read_changes(variables)

        changes = read_changes(indices)
        growth = 1 + read_variables(self.currency_variables[selection])
        sizes, strikes, premiums, values = (
            array[:, selection, None].astype(changes.dtype)
            for array in (marks.sizes, marks.strikes, marks.premiums, self.values)
        )
        pnl = sizes * changes - (sizes * strikes + premiums) * (growth - 1)
        if (is_option := self.legs.option_signs[selection] != 0).any():
            returns = read_variables(self.volatility_variables[indices])
            arguments = (array[:, is_option] for array in (changes, returns, growth))
            prices = self._price_options(selection[is_option], *arguments)
            pnl[:, is_option] = prices - (premiums * growth + values)[:, is_option]
        returns = read_variables(np.full(len(selection), self.result_variable))
        return self._convert_pnl(pnl, values, returns, float(marks.result_rates[0]))[0]

    def compute_positions(self, moves: np.ndarray) -> np.ndarray:
        """P&L by position and sample, at a single origin, from the result of `add_bridges`."""
        changes, legs = self.compute_changes(moves), self.legs
        pnl, chunk_size = np.zeros((len(legs.positions), moves.shape[-1])), CHUNK_CELLS // moves.shape[-1] + 1
        for selection in np.split(np.arange(len(legs)), range(chunk_size, len(legs), chunk_size)):
            positions, starts = np.unique(legs.position_indices[selection], return_index=True)
            pnl[positions] += np.add.reduceat(self.compute_legs(selection, lambda v: changes[:, v]), starts)
        return pnl

    def _compute_carries(self, ends: Mapping[str, np.ndarray]) -> np.ndarray:
        """An average is priced on forwards, so it gains only where spot ends above its forward price."""
        marks, carries = self.marks, np.zeros(self.loadings.shape[:2])
        for market, curve in marks.curves.items():
            underlyings = enumerate(self.legs.underlyings)
            if indices := [index for index, item in underlyings if item[:2] == (market, "spot_average")]:
                spot, forward = (
                    curve.price_spot(marks.origins, date) for date in (marks.origins, ends[market])
                )
                gaps = (spot - forward) / compute_base(spot, marks.floors[:, indices[0]])
                carries[:, indices] = (
                    self.loadings[:, indices, self.factors.index(Factor(market))] * gaps[:, None]
                )
        return carries

    def _price_options(
        self, selection: np.ndarray, changes: np.ndarray, returns: np.ndarray, growth: np.ndarray | float
    ) -> np.ndarray:
        """Dollars by origin, leg and sample, after `returns` of volatility and `growth` of the strikes.

        The precision is that of `changes`.
        """
        marks, indices = self.marks, self.legs.underlying_indices[selection]
        averages, floating, exposures, elasticities = (
            array[:, indices, None].astype(changes.dtype)
            for array in (marks.fixings.averages, self.floating, self.price_exposures, self.elasticities)
        )
        signs, sizes, strikes, variances = (
            array[..., selection, None].astype(changes.dtype)
            for array in (self.legs.option_signs, marks.sizes, marks.strikes, self.variances)
        )
        return sizes * price_option(
            signs,
            averages + changes,
            floating + floating / exposures * changes,
            strikes * growth,
            variances * np.maximum(1 + returns, MIN_GROWTH) ** (2 * elasticities),
        )

    def _revalue_options(self, selection: np.ndarray, moves: np.ndarray, is_rough: bool) -> np.ndarray:
        """The P&L in dollars, by origin and sample, of options with one underlying and one currency."""
        index = self.legs.underlying_indices[selection[0]]
        variables = np.array([index, self.volatility_variables[index], self.currency_variables[selection[0]]])
        changes, returns, rate_returns = self.compute_changes(moves, variables).swapaxes(0, 1)
        values = (self.values + self.marks.premiums)[:, selection].sum(axis=1, keepdims=True)
        if moves.shape[-1] <= MAX_EXACT_SAMPLES:
            arguments = (array[:, None] for array in (changes, returns, 1 + rate_returns))
            return self._price_options(selection, *arguments).sum(axis=1) - values
        # In its own currency, an option's strike is constant.
        averages = self.marks.fixings.averages[:, index, None].astype(moves.dtype)
        changes = (changes - averages * rate_returns) / (1 + rate_returns)
        is_fine = len(selection) * len(moves) <= MAX_FINE_LEGS
        row_count, column_count = FINE_GRID_SHAPE if is_fine else ROUGH_GRID_SHAPE if is_rough else GRID_SHAPE
        price_nodes, rows, row_weights = _create_grid(changes, row_count)
        return_nodes, columns, column_weights = _create_grid(returns, column_count)
        nodes = (price_nodes.repeat(column_count, axis=1), np.tile(return_nodes, row_count))
        table = self._price_options(selection, nodes[0][:, None], nodes[1][:, None], 1.0).sum(axis=1)
        table = (table - values).astype(moves.dtype)
        cells = np.arange(len(table))[:, None] * table.shape[1] + rows * column_count + columns
        near, far = (
            table.take(corner) + column_weights * np.diff(table.ravel()).take(corner)
            for corner in (cells, cells + column_count)
        )
        return (near + row_weights * (far - near)) * (1 + rate_returns) + values.astype(
            moves.dtype
        ) * rate_returns

    @staticmethod
    def _convert_pnl(
        pnl: np.ndarray, values: np.ndarray, returns: np.ndarray, rates: np.ndarray | float
    ) -> np.ndarray:
        """From dollars. The value that is already there changes with the exchange rate too."""
        return (pnl - values * returns) / (rates * (1 + returns))


def _create_grid(samples: np.ndarray, node_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes by origin, sparser among outliers; each sample's lower node; and the upper node's weight."""
    scales = 2 * np.abs(samples).mean(axis=1, keepdims=True) + 1e-9
    coordinates = np.arcsinh(samples / scales)
    low = coordinates.min(axis=1, keepdims=True)
    spacing = np.maximum(coordinates.max(axis=1, keepdims=True) - low, 1e-3) / (node_count - 1)
    nodes = scales * np.sinh(low + spacing * np.arange(node_count, dtype=samples.dtype))
    lower = np.minimum((coordinates - low) / spacing, node_count - 2).astype(np.intp)
    cells = lower + node_count * np.arange(len(nodes))[:, None]
    return nodes, lower, (samples - nodes.take(cells)) / np.diff(nodes.ravel()).take(cells)
