"""Values, Greeks and payoffs of legs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from oilcast.markets.periods import DAY
from oilcast.markets.units import convert_quantity
from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.options import compute_average_variance, compute_black
from oilcast.risk.valuation.state import MarketState
from oilcast.risk.valuation.underlyings import DAYS_PER_YEAR, ForwardPrices, group_underlyings
from oilcast.risk.valuation.volatility import MIN_VOLATILITY

VOLATILITY_POINT = 0.01
CHUNK_ROWS = 2000  # of variances, so that their arrays by fixing stay in the CPU's cache


@dataclass(frozen=True, eq=False)
class LegInputs:
    """What a state says about each leg. Replace one part to isolate its effect on the value."""

    forwards: ForwardPrices  # by underlying
    volatilities: np.ndarray  # 0 for a linear leg
    discounts: np.ndarray  # 0 once a leg is paid
    exchange_rates: np.ndarray  # dollars per unit of the leg's currency
    result_rate: float  # dollars per unit of the result's currency


class LegValues(NamedTuple):
    """By leg. Value and vega are in the result's currency; delta and gamma are per dollar of the price."""

    value: np.ndarray
    delta: np.ndarray  # a discounted quantity in the market's unit
    gamma: np.ndarray
    vega: np.ndarray  # for one point of volatility
    variance: np.ndarray  # of the log of the average's unknown part


def get_inputs(legs: Legs, state: MarketState) -> LegInputs:
    forwards, volatilities = state.price_underlyings(legs.underlyings), np.zeros(len(legs))
    rates = get_exchange_rates(legs, state)
    needs_market = (legs.option_signs != 0) & np.isnan(legs.volatilities)
    for (market, _, basis), indices in group_underlyings(legs.underlyings).items():
        if (selected := needs_market & np.isin(legs.underlying_indices, indices)).any():
            years = forwards.mean_years[legs.underlying_indices[selected]]
            volatilities[selected] = state.compute_volatilities(
                market, legs.months[selected], years, (legs.strikes * rates)[selected], basis
            )
    shifts = np.array(
        [state.shifts.volatility * (not state.is_additive(item.market)) for item in legs.underlyings]
    )
    volatilities = np.where(needs_market, volatilities, legs.volatilities) + shifts[legs.underlying_indices]
    volatilities = np.where(legs.option_signs == 0, 0, np.maximum(volatilities, MIN_VOLATILITY))
    return LegInputs(forwards, volatilities, compute_discounts(legs, state), rates, state.get_exchange_rate())


def get_exchange_rates(legs: Legs, state: MarketState) -> np.ndarray:
    rates = np.ones(len(legs))
    for currency in np.unique(legs.currencies[legs.currencies != "usd"]).tolist():
        rates[legs.currencies == currency] = state.get_exchange_rate(currency)
    return rates


def compute_discounts(legs: Legs, state: MarketState) -> np.ndarray:
    discounts = np.where(legs.is_immediate, 1.0, state.compute_discounts(legs.payment_dates))
    return np.where(legs.payment_dates < state.date, 0.0, discounts)


def value_legs(legs: Legs, inputs: LegInputs) -> LegValues:
    """Black-76 on each average, with Turnbull and Wakeman's variance."""
    forwards, indices = inputs.forwards, legs.underlying_indices
    # A parallel move of the curve leaves a roll unchanged.
    fractions = (forwards.unknown_fractions * [item.kind != "roll" for item in legs.underlyings])[indices]
    strikes = legs.strikes * inputs.exchange_rates
    values, deltas = forwards.averages[indices] - strikes, np.ones(len(legs))
    gammas, vegas, variances = np.zeros((3, len(legs)))
    if len(options := np.flatnonzero(legs.option_signs)):
        # Legs with one underlying and one volatility share a variance, which costs an exponential a fixing.
        keys, key_indices = np.unique(
            indices[options] + 1j * inputs.volatilities[options], return_inverse=True
        )
        rows, volatilities = keys.real.astype(int), keys.imag
        exposures, years = forwards.exposures, forwards.years
        bumped = volatilities * np.array([[1], [1 + 1e-6]])
        chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, len(rows), CHUNK_ROWS)]
        variance, higher = np.hstack(
            [
                compute_average_variance(exposures[rows[chunk]], years[rows[chunk]], bumped[:, chunk])
                for chunk in chunks
            ]
        )
        variances[options] = variance[key_indices]
        black = compute_black(
            legs.option_signs[options],
            forwards.averages[indices[options]],
            exposures.sum(axis=1)[indices[options]],
            strikes[options],
            variances[options],
        )
        values[options], deltas[options], gammas[options] = black.value, black.delta, black.gamma
        slopes = (higher - variance) / (1e-6 * volatilities)
        vegas[options] = black.variance_slope * slopes[key_indices] * VOLATILITY_POINT
    sizes = legs.quantities * inputs.discounts
    premiums = legs.premiums * legs.is_deferred * inputs.exchange_rates * inputs.discounts
    is_open = inputs.discounts > 0  # a paid leg may have no price
    return LegValues(
        np.where(is_open, sizes * values - premiums, 0) / inputs.result_rate,
        np.where(is_open, sizes * deltas * fractions, 0),
        np.where(is_open, sizes * gammas * fractions**2, 0),
        np.where(is_open, sizes * vegas, 0) / inputs.result_rate,
        variances,
    )


def advance_inputs(legs: Legs, inputs: LegInputs, state: MarketState, date: np.datetime64) -> LegInputs:
    """The inputs of `state` on a later date, with every price, volatility and rate unchanged."""
    growth = (1 + state.get_interest_rate()) ** ((date - state.date) / DAY / DAYS_PER_YEAR)
    discounts = inputs.discounts * np.where(legs.is_immediate, 1, growth)
    return replace(inputs, forwards=inputs.forwards.advance_to(date), discounts=discounts)


def tabulate_legs(legs: Legs, state: MarketState) -> pd.DataFrame:
    """A row for each leg: position (an index), market, month, unit, value, delta, gamma, vega and theta.

    Delta and gamma are in `unit`, which is barrels wherever the market's unit converts to them. Theta is the
    change in value over the next calendar day.
    """
    inputs = get_inputs(legs, state)
    values = value_legs(legs, inputs)
    later = value_legs(legs, advance_inputs(legs, inputs, state, state.date + DAY))
    markets = pd.Categorical([underlying.market for underlying in legs.underlyings])[legs.underlying_indices]
    units = [get_delta_unit(market, state) for market in markets.categories]
    sizes = np.array([size for _, size in units])[markets.codes]
    return pd.DataFrame(
        {
            "position": legs.position_indices,
            "market": markets,
            "month": legs.months.astype("datetime64[s]"),
            "unit": pd.Categorical([unit for unit, _ in units])[markets.codes],
            "value": values.value,
            "delta": values.delta * sizes,
            "gamma": values.gamma * sizes**2,
            "vega": values.vega,
            "theta": later.value - values.value,
        }
    )


def value_positions(legs: Legs, state: MarketState) -> pd.DataFrame:
    """A row for each of `legs.positions`: value, delta, gamma, vega and theta, as in `tabulate_legs`."""
    table = tabulate_legs(legs, state)
    names = ("value", "delta", "gamma", "vega", "theta")
    return pd.DataFrame({name: legs.sum_by_position(table[name].to_numpy()) for name in names})


def get_delta_unit(market: str, state: MarketState) -> tuple[str, float]:
    """The unit in which a delta is reported, and its amount in one of the market's own quantity unit."""
    unit = (state.get_unit(market) or "").removeprefix("usd/")
    return ("bbl", convert_quantity(1.0, unit, "usd/bbl", market)) if unit == "gal" else (unit, 1.0)


def compute_cash_flows(
    legs: Legs, prices: np.ndarray, exchange_rates: Mapping[str, np.ndarray | float] | None = None
) -> np.ndarray:
    """Dollars by leg and path, with every premium, from settlement `prices` by underlying and path.

    `exchange_rates` has the dollars per unit of each other currency of the legs: a number, or by path, or by
    leg and path.
    """
    rates = np.ones((len(legs), 1))
    for currency in np.unique(legs.currencies[legs.currencies != "usd"]).tolist():
        rates = np.where((legs.currencies == currency)[:, None], (exchange_rates or {})[currency], rates)
    signs, payoffs = (
        legs.option_signs[:, None],
        prices[legs.underlying_indices] - legs.strikes[:, None] * rates,
    )
    payoffs = np.where(signs == 0, payoffs, np.maximum(signs * payoffs, 0))
    return legs.quantities[:, None] * payoffs - legs.premiums[:, None] * rates
