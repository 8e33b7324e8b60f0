"""Strikes and premiums that are too far from the forward price to be in the stated unit."""

import numpy as np

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY
from oilcast.markets.units import QUANTITY_UNITS
from oilcast.risk.book.position import Position, RowError
from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.pricing import get_exchange_rates
from oilcast.risk.valuation.state import MarketState, convert_price
from oilcast.risk.valuation.underlyings import DAYS_PER_YEAR

# The closest units, the barrel and the tonne or MMBtu, are 5.8 to 7.9 times apart.
MAX_FORWARD_RATIO = 3.5
# A strike that is this close to the range of recent prices is plausible too: it may have been set then.
MAX_RECENT_RATIO, RECENT_DAYS = 1.8, 3 * DAYS_PER_YEAR
MAX_SPREAD_FRACTION = 0.6  # of the first market's price: a spread's distance from its forward price
MIN_SPREAD_FRACTION = 0.1  # a narrower spread's ratio to its strike says nothing
MAX_TIME_VALUE_FRACTION, MAX_TIME_VALUE_PER_VOLATILITY = 0.3, 0.7
TYPICAL_PREMIUM_FRACTION = 0.06


def check_prices(legs: Legs, averages: np.ndarray, state: MarketState) -> list[RowError]:
    """`averages` are the forward prices by leg. Each position is judged by its mean over its months."""
    if not len(legs):
        return []
    is_first_market = np.r_[True, np.diff(legs.position_indices) > 0]
    first_legs = np.flatnonzero(is_first_market)
    markets = [legs.underlyings[index].market for index in legs.underlying_indices[first_legs]]
    limits = {market: _get_limits(market, state) for market in set(markets)}
    rates = get_exchange_rates(legs, state)[first_legs].tolist()
    # In a difference, the signed quantities convert the second market's price to the first one's unit.
    is_priced, is_linear = np.isfinite(averages), legs.option_signs == 0
    weights = np.where(
        is_linear, legs.quantities * np.sign(legs.quantities[first_legs])[legs.position_indices], 1
    )
    sums = legs.sum_by_position(np.where(is_priced, weights * averages, 0))
    totals = legs.sum_by_position(np.where(is_priced, np.maximum(weights, 0), 0))
    is_complete = legs.sum_by_position(is_linear & ~is_priced) == 0
    forwards = np.divide(sums, totals, out=np.full(len(sums), np.nan), where=totals > 0).tolist()
    errors, factors = [], {}
    for position, market, forward, rate, has_all_prices in zip(
        legs.positions, markets, forwards, rates, is_complete.tolist(), strict=True
    ):
        is_spread = "-" in position.market or position.instrument == "roll_swap"
        if np.isnan(forward) or (is_spread and not has_all_prices):
            continue
        if (key := (market, position.price_unit)) not in factors:
            unit, denominator = state.get_unit(market), (position.price_unit or "").partition("/")[2]
            factors[key] = convert_price(1.0, denominator or unit, unit, market)
        factor = factors[key] * rate
        for column, value, reference in _find_outliers(position, factor, forward, is_spread, limits[market]):
            message = _describe_outlier(
                position, column, value, market, forward / factor, reference / factor, state
            )
            errors.append(RowError(position.row, column, message))
    return errors


def _get_limits(market: str, state: MarketState) -> tuple[float, float, float, float]:
    """The low and high of recent prices, the level of a spread's reference price, and the volatility."""
    if not state.has_market(market):
        return np.nan, np.nan, np.nan, np.nan
    prices, origin = state.get_market(market), np.array(state.date)
    curve = prices.curve
    spot = float(curve.price_spot(origin, origin))
    recent = curve.prices[(curve.dates > state.date - RECENT_DAYS * DAY) & (curve.dates <= state.date)]
    low, high = np.quantile(recent, [0.02, 0.98]).tolist() if len(recent) else (spot, spot)
    if prices.is_additive:
        return np.nan, np.nan, float(prices.get_floors(origin)), np.inf
    return low, high, max(abs(spot), (low + high) / 2), float(state.get_term_structure(market).level)


def _find_outliers(
    position: Position, factor: float, forward: float, is_spread: bool, limits: tuple[float, ...]
) -> list[tuple[str, float, float]]:
    """Each implausible column, with its value and a typical value in the market's unit."""
    low, high, level, volatility = limits
    outliers, intrinsic, highest = [], 0.0, abs(forward)
    for _, sign, value, column in position.payoffs:
        if value is None:
            continue
        strike = value * factor
        if is_spread or volatility == np.inf:
            is_wide = abs(forward) > MIN_SPREAD_FRACTION * level
            is_outlier = abs(strike - forward) > MAX_SPREAD_FRACTION * level
            is_outlier |= is_wide and 0 < strike / forward < 1 / 15
        else:
            is_recent = low / MAX_RECENT_RATIO <= strike <= high * MAX_RECENT_RATIO
            is_near = forward / MAX_FORWARD_RATIO <= strike <= abs(forward) * MAX_FORWARD_RATIO
            # A swap at zero is a floating payment, and a strike at or below zero has no wrong unit to name.
            is_outlier = not (is_near or is_recent or -abs(forward) <= strike <= 0)
        if is_outlier:
            outliers.append((column, value, forward))
        else:
            intrinsic, highest = max(intrinsic, sign * (forward - strike)), max(highest, strike)
    fraction = max(MAX_TIME_VALUE_FRACTION, MAX_TIME_VALUE_PER_VOLATILITY * volatility)
    if abs(position.premium) * factor > intrinsic + fraction * highest:
        outliers.append(("premium", position.premium, intrinsic + TYPICAL_PREMIUM_FRACTION * abs(forward)))
    return outliers


def _describe_outlier(
    position: Position,
    column: str,
    value: float,
    market: str,
    forward: float,
    typical: float,
    state: MarketState,
) -> str:
    """`forward` and `typical` are in the position's price unit."""
    currency, _, denominator = (position.price_unit or "usd").partition("/")
    denominator = denominator or (state.get_unit(market) or "").removeprefix("usd/")
    readings = {f"It may be in cents: write {value / 100:g}.": value / 100}
    for candidate in QUANTITY_UNITS:
        try:
            reading = convert_price(value, candidate, denominator, market)
        except OilcastError:
            continue
        if candidate != denominator and (candidate != "mmbtu" or denominator == "mmbtu"):
            readings[f"It may be in {currency}/{candidate}: set price_unit, or convert it."] = reading
    distances = {
        hint: abs(np.log(abs(reading / (typical or 1)) or 1e-9)) for hint, reading in readings.items()
    }
    hint = min(distances, key=distances.__getitem__)
    if distances[hint] > np.log(5 if column == "premium" else 2.5):
        hint = "Check its unit and its decimal point."
    relation = "too large for" if column == "premium" else "far from"
    return (
        f"Row {position.row} ({position.name!r}): {column}={value:g} is {relation} the forward price of "
        f"{position.market}, {forward:.4g} {currency}/{denominator}. {hint}"
    )
