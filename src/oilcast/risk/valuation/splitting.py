"""From a book's positions to its legs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.definitions import MARKETS
from oilcast.markets.periods import DAY, MONTH
from oilcast.markets.units import convert_quantity
from oilcast.notes import Note
from oilcast.risk.book.position import OPTIONS, Book, BookError, Position, RowError
from oilcast.risk.notes import format_names
from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.price_checks import check_prices
from oilcast.risk.valuation.pricing import get_inputs
from oilcast.risk.valuation.shifts import Shifts
from oilcast.risk.valuation.state import MarketState, convert_price
from oilcast.risk.valuation.underlyings import Underlying, UnderlyingKind

MAX_MONTHS_AHEAD, MAX_LEGS = 120, 2_500_000
MONTH_COUNT = 10_000 * 12  # above any month's number, so that a term and a month pack into one integer
QUANTITY_PERIODS = ("month", "day", "total")
FIXED_KINDS: dict[str, UnderlyingKind] = {"spot": "spot", "future": "contract", "roll_swap": "roll"}


class _MissingPriceError(OilcastError):
    """The position is valid, but cannot be valued."""


class _Term(NamedTuple):
    """One market of a position."""

    series: tuple[str, UnderlyingKind, str]  # market, kind and basis
    quantity_factor: float  # from the position's unit to the market's, negative for a difference's second
    price_factor: float  # from the position's price unit to the market's; 0 for a difference's second
    currency: str


def split_book(book: Book, state: MarketState, include_later_trades: bool = False) -> Legs:
    """Raises a BookError with the errors of all rows. A future without an entry price gets the state's."""
    state, date = state.with_shifts(Shifts()), state.date.item()
    last_month = state.date.astype("datetime64[M]") + MAX_MONTHS_AHEAD * MONTH
    list_terms = cache(lambda *key: list(_iter_terms(state, *key)))
    terms: list[tuple[Position, list[_Term]]] = []
    errors, unvalued, later = [], [], []
    for position in book.positions:
        if position.trade_date and position.trade_date > date and not include_later_trades:
            later.append(position)
            continue
        try:
            if position.end is not None and position.end > last_month:
                raise OilcastError(f"end={position.end} is out of range; expected at most {last_month}.")
            if position.volatility and state.is_additive(position.market):
                raise OilcastError(
                    f"volatility={position.volatility:g} is a fraction of the price, but the changes of "
                    f"{position.market} are additive. Leave it empty."
                )
            key = (
                position.market,
                position.instrument,
                position.settlement,
                position.unit,
                position.price_unit,
            )
            terms.append((position, list_terms(*key)))
        except _MissingPriceError as error:
            unvalued.append((position, str(error)))
        except OilcastError as error:
            errors.append(RowError(position.row, "", f"Row {position.row} ({position.name!r}): {error}"))
    legs = _build_legs(terms, state)
    if gaps := _find_price_gaps(legs, state):
        unvalued += [(legs.positions[index], reason) for index, reason in gaps.items()]
        legs = _build_legs([pair for index, pair in enumerate(terms) if index not in gaps], state)
    averages = state.price_underlyings(legs.underlyings).averages[legs.underlying_indices]
    if errors := errors + check_prices(legs, averages, state):
        raise BookError(book.name or "Positions", sorted(errors, key=lambda error: error.row or 0))
    unvalued.sort(key=lambda pair: pair[0].row)
    if unvalued and not legs.positions:
        rows = [RowError(p.row, "market", f"Row {p.row} ({p.name!r}): {reason}") for p, reason in unvalued]
        raise BookError(book.name or "Positions", rows)
    notes = [*book.notes, *_describe_unvalued(unvalued)]
    if later:
        text = f"Traded after {date}, and left out: {format_names([position.name for position in later])}."
        notes.append(Note("later_trades", "", "info", text))
    has_no_entry = np.isnan(legs.strikes)
    return replace(
        legs,
        strikes=np.where(has_no_entry, averages, legs.strikes),
        currencies=np.where(has_no_entry, "usd", legs.currencies),
        unvalued=tuple(unvalued),
        notes=tuple(notes),
    )


def _iter_terms(
    state: MarketState, name: str, instrument: str, settlement: str | None, unit: str, price_unit: str | None
) -> Iterator[_Term]:
    names = name.split("-")
    if len(names) > 1 and instrument in OPTIONS:
        raise _MissingPriceError(
            f"oilcast has no volatility for the difference {name}. Add it to the data as a market."
        )
    currency, _, denominator = (price_unit or "usd").partition("/")
    try:
        state.get_exchange_rate(currency)
    except OilcastError as error:
        raise _MissingPriceError(str(error)) from None
    quantity = price_factor = 1.0
    for index, part in enumerate(names):
        market, basis = _find_price_source(part, name, state)
        kind = FIXED_KINDS.get(instrument) or state.get_swap_kind(
            market, "spot" if instrument == "physical" else settlement
        )
        if not state.has_market(market):
            if kind == "roll":
                raise _MissingPriceError(f"The roll of {market} needs its futures curve.")
            kind = "quote"
        elif kind == "roll" and np.isinf(state.get_curve(market).get_ages(np.array(state.date))):
            raise _MissingPriceError(f"The roll of {market} needs its futures curve, {market}_curve.")
        market_unit, product = state.get_unit(market), part if part in MARKETS else market
        if index == 0:
            quantity = convert_quantity(1.0, unit, market_unit, product)
            denominator = denominator or (market_unit or "").removeprefix("usd/")
            price_factor = convert_price(1.0, denominator, market_unit, product)
            yield _Term((market, kind, basis), quantity, price_factor, currency)
        else:  # the same amount in the price's unit: barrel for barrel, or tonne for tonne
            second_quantity = convert_quantity(quantity * price_factor, denominator, market_unit, product)
            yield _Term((market, kind, basis), -second_quantity, 0.0, "usd")


def _find_price_source(market: str, position_market: str, state: MarketState) -> tuple[str, str]:
    """The market whose prices apply, and the quoted basis that is added to them."""
    if state.has_market(market):
        return market, ""
    names = state.quotes.list_priced_names(market)
    for name in sorted(names, key=lambda name: name != position_market):
        reference = name.partition("-")[2]
        if not reference:
            return market, ""
        if state.has_market(reference):
            return reference, name
    known = state.data.list_markets()
    if market in known:
        raise _MissingPriceError(f"{market} has no price up to {state.date}.")
    quoted = position_market if position_market.startswith(f"{market}-") else market
    hint = f"Run `oilcast data fetch {market}`." if market in MARKETS else suggest_name(market, known)
    raise _MissingPriceError(
        f"{market} is not a market in the data. {hint} Or give its curve, or quotes for {quoted}."
    )


def _build_legs(terms: list[tuple[Position, list[_Term]]], state: MarketState) -> Legs:
    """Each record is one payoff on one market. NumPy repeats it over its months."""
    series = sorted({term.series for _, position_terms in terms for term in position_terms})
    series_indices, records, currencies = {key: index for index, key in enumerate(series)}, [], []
    for position_index, (position, position_terms) in enumerate(terms):
        start, end = (0 if month is None else month.view("i8") for month in (position.start, position.end))
        is_future = position.instrument == "future"
        period = 0 if is_future or position.start is None else QUANTITY_PERIODS.index(position.quantity_per)
        premium = position.premium * (np.sign(position.quantity) if position.instrument == "collar" else 1)
        for term in position_terms:
            for weight, sign, strike, _ in position.payoffs:
                price = (np.nan if is_future else 0) if strike is None else strike * term.price_factor
                quantity = position.quantity * term.quantity_factor
                records.append(
                    (
                        *(position_index, series_indices[term.series], start, end - start + 1, period, sign),
                        *(is_future, position.premium_deferred, quantity * weight, price),
                        *(quantity * premium * term.price_factor, position.volatility or np.nan),
                    )
                )
                currencies.append(term.currency)
                premium = 0
    table = np.array(records, float).reshape(-1, 12)
    counts = table[:, 3].astype(int)
    if counts.sum() > MAX_LEGS:
        raise OilcastError(
            f"The book has {counts.sum():,} legs (a month of one strike on one market); expected at most "
            f"{MAX_LEGS:,}. Split it, or net equal positions."
        )
    columns = np.repeat(table.T, counts, axis=1)
    position_indices, leg_series, starts, month_counts, periods, signs = columns[:6].astype(int)
    is_margined, is_deferred = columns[6:8].astype(bool)
    quantities, strikes, premiums, volatilities = columns[8:]
    numbers = starts + np.arange(len(starts)) - np.repeat(counts.cumsum() - counts, counts)
    first_days = np.arange(numbers.max(initial=0) + 2).astype("datetime64[M]").astype("datetime64[D]")
    day_counts = (first_days[numbers + 1] - first_days[numbers]) / DAY
    total_days = (first_days[starts + month_counts] - first_days[starts]) / DAY
    multipliers = np.choose(periods, [1, day_counts, day_counts / total_days])

    keys, underlying_indices = np.unique(leg_series * MONTH_COUNT + numbers, return_inverse=True)
    underlyings = []
    for series_index, number in zip(*divmod(keys, MONTH_COUNT), strict=True):
        market, kind, basis = series[series_index]
        underlyings.append(
            Underlying(market, kind, np.datetime64(int(number), "M") if number else None, basis)
        )
    months = np.where(numbers > 0, numbers.astype("datetime64[M]"), np.datetime64("NaT", "M"))
    payment_dates = np.where(numbers > 0, first_days[numbers + 1] - DAY, np.datetime64("NaT", "D"))
    for index, (market, kind, _) in enumerate(series):
        if kind == "contract":
            is_future = is_margined & (leg_series == index)
            payment_dates[is_future] = state.get_curve(market).get_expiries(months[is_future])
    return Legs(
        tuple(position for position, _ in terms),
        tuple(underlyings),
        position_indices,
        underlying_indices,
        months,
        payment_dates,
        quantities * multipliers,
        signs,
        strikes,
        premiums * multipliers,
        is_deferred,
        is_margined,
        np.repeat(np.array(currencies, "U3"), counts),
        volatilities,
    )


def _find_price_gaps(legs: Legs, state: MarketState) -> dict[int, str]:
    """For each position with an open leg that lacks a price or a volatility, the first such leg."""
    legs = legs.select_open(state.date)
    inputs, gaps = get_inputs(legs, state), {}
    lacks_price = np.isnan(inputs.forwards.averages[legs.underlying_indices])
    for index in np.flatnonzero(lacks_price | np.isnan(inputs.volatilities))[::-1]:
        market, _, month, basis = legs.underlyings[legs.underlying_indices[index]]
        gaps[int(legs.position_indices[index])] = (
            f"{basis or market} has no price for {month or state.date}. Give a quote for it."
            if lacks_price[index]
            else f"{market} has no volatility. Give one in the row, or in a quote."
        )
    return gaps


def _describe_unvalued(unvalued: list[tuple[Position, str]]) -> list[Note]:
    groups: dict[tuple[str, str], list[str]] = {}
    for position, reason in unvalued:
        groups.setdefault((position.market, reason), []).append(position.name)
    return [
        Note("not_valued", market, "warning", f"Not valued, and in no total: {format_names(names)}. {reason}")
        for (market, reason), names in groups.items()
    ]
