"""Notes on the market data behind a valuation."""

from collections.abc import Iterator

import numpy as np

from oilcast.markets.forward_curve import MAX_CURVE_AGE_DAYS
from oilcast.markets.periods import DAY, to_days
from oilcast.notes import Note
from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.shifts import ALL_MARKETS
from oilcast.risk.valuation.state import MarketState

MAX_INPUT_AGE_DAYS = 14


def describe_state(legs: Legs, state: MarketState) -> list[Note]:
    """What the open legs' values rest on, where that is not a current market price."""
    legs = legs.select_open(state.date)
    notes = [note for market in legs.markets for note in _describe_market(legs, state, market)]
    return [*notes, *_describe_rates(legs, state), *_describe_shifts_and_quotes(legs, state)]


def _describe_market(legs: Legs, state: MarketState, name: str) -> Iterator[Note]:
    market, origin = state.get_market(name), np.array(state.date)
    curve = market.curve
    is_own = np.array([underlying.market == name for underlying in legs.underlyings])
    own_legs = legs.select(is_own[legs.underlying_indices])
    uses_spot = any(item.kind in ("spot", "spot_average") for item in own_legs.underlyings)
    dates = curve.dates if uses_spot else market.dates
    if not (known_dates := dates[dates <= state.date]).size:
        yield Note("no_spot", name, "warning", f"{name} has no spot price, so it is taken from the curve.")
    elif np.busday_count(known_dates[-1], state.date) > MAX_CURVE_AGE_DAYS:
        yield Note("old_prices", name, "warning", f"The last price of {name} is of {known_dates[-1]}.")
    if market.is_additive and state.shifts.volatility:
        yield Note("unused_shift", name, "warning", f"{name} is additive, so its volatility is not shifted.")
    if market.nowcast_count and uses_spot:
        published = curve.dates[-market.nowcast_count - 1]
        if published < state.date:
            yield Note(
                "nowcast", name, "info", f"Spot {name} is estimated after its last price, of {published}."
            )
    months = own_legs.months[~np.isnat(own_legs.months)]
    has_front = curve.front_month is not None and to_days(curve.front_month.index)[0] <= state.date
    source = f"{market.curve_market}_futures" if has_front else "the spot price"
    quoted = {
        m for key in state.quotes.list_priced_names(name) for m in state.quotes.get_prices(key, state.date)
    }
    if unquoted := set(np.unique(months)) - quoted:
        age, last_month = curve.get_ages(origin), curve.get_last_months(origin)
        if np.isinf(age):
            text = f"{name} has no futures curve: later months are valued at the level of {source}."
            yield Note("no_curve", name, "warning", text)
        elif age > MAX_CURVE_AGE_DAYS:
            text = (
                f"The curve of {market.curve_market} is {age:.0f} weekdays old, and is moved with {source}."
            )
            yield Note("old_curve", name, "warning", text)
        if max(unquoted) > last_month:
            text = f"The curve of {market.curve_market} ends at {last_month}. Later months are extrapolated."
            yield Note("extrapolated_curve", name, "warning", text)
    if ((own_legs.option_signs != 0) & np.isnan(own_legs.volatilities)).any():
        if state.quotes.get_smiles(name, state.date):
            yield Note(
                "volatility", name, "info", f"Options on {name} take their volatility from the quotes."
            )
        elif state.data.uses_index(market, origin):
            yield Note(
                "volatility", name, "info", f"Options on {name} take their volatility from OVX, without skew."
            )
        else:
            text = (
                f"Options on {name} take their volatility from its past prices. Give quotes for the market's."
            )
            yield Note("historical_volatility", name, "warning", text)


def _describe_rates(legs: Legs, state: MarketState) -> Iterator[Note]:
    currencies = sorted({state.currency, *np.unique(legs.currencies).tolist()} - {"usd"})
    series = {f"{code.upper()} rate": state.data.snapshot.get_exchange_rates(code) for code in currencies}
    rates = state.data.interest_rates
    if rates is None or not (to_days(rates.index) <= state.date).any():
        text = "Values are not discounted, since the data has no usd_rate. Run `oilcast data fetch usd_rate`."
        yield Note("no_interest_rate", "usd_rate", "info", text)
    else:
        series["usd_rate"] = rates
    for name, values in series.items():
        dates = to_days(values.index)
        if (last_date := dates[dates <= state.date][-1]) < state.date - MAX_INPUT_AGE_DAYS * DAY:
            yield Note("old_rate", name, "warning", f"The last {name} is of {last_date}.")


def _describe_shifts_and_quotes(legs: Legs, state: MarketState) -> Iterator[Note]:
    names = {underlying.market for underlying in legs.underlyings}
    currencies = {state.currency, *np.unique(legs.currencies).tolist()}
    shifted = names | {state.get_market(name).curve_market for name in legs.markets} | {ALL_MARKETS}
    shifted |= {pair for code in currencies for pair in (f"{code}usd", f"usd{code}")}
    for name in sorted(state.shifts.factors.keys() - shifted):
        yield Note("unused_shift", name, "warning", f"The shift of {name} moves no position of the book.")
    names |= {market for position in legs.positions for market in position.markets}
    quoted = {quote.market for quote in state.quotes.quotes}
    if unused := sorted(name for name in quoted if name.partition("-")[0] not in names):
        yield Note("unused_quotes", "", "info", f"No position uses the quotes of {', '.join(unused)}.")
    for name in sorted(quoted.difference(unused)):
        dates = [quote.date or state.date for quote in state.quotes.select_known(name, state.date)]
        if dates and max(dates) < state.date - MAX_INPUT_AGE_DAYS * DAY:
            yield Note("old_quotes", name, "warning", f"The last quote of {name} is of {max(dates)}.")
