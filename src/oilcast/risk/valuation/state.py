"""Everything that a book's value depends on, on one date."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.definitions import is_reference_name, list_exchange_rate_names
from oilcast.markets.forward_curve import MAX_TRADE_MONTH_DAYS, Fixings, ForwardCurve
from oilcast.markets.periods import DAY
from oilcast.markets.units import convert_quantity
from oilcast.risk.valuation.market_data import MarketData, MarketPrices, get_latest
from oilcast.risk.valuation.quotes import Quote, Quotes
from oilcast.risk.valuation.shifts import ALL_MARKETS, Shifts
from oilcast.risk.valuation.underlyings import (
    DAYS_PER_YEAR,
    ForwardPrices,
    Underlying,
    UnderlyingKind,
    group_underlyings,
    list_weekdays,
)
from oilcast.risk.valuation.volatility import TermStructure

PAYMENT_DELAY_DAYS = 7  # swaps and options pay five business days after their month
MAX_QUOTE_RATIOS = {"price": 3, "strike": 5}
UNDATED = np.datetime64("9999-12-31")


@dataclass(frozen=True, eq=False)
class MarketState:
    """Uses only what was known at the end of `date`. A shift is another state."""

    data: MarketData
    date: np.datetime64
    currency: str = "usd"  # of results
    quotes: Quotes = field(default_factory=Quotes)
    shifts: Shifts = field(default_factory=Shifts)

    def with_date(self, date: np.datetime64 | dt.date) -> MarketState:
        """The state on another date. It shares the loaded data, so it costs nothing."""
        return replace(self, date=np.datetime64(date, "D"))

    def with_shifts(self, shifts: Shifts) -> MarketState:
        """Replaces the shifts: `Shifts()` gives the unshifted state."""
        for name in shifts.factors:
            is_rate = len(name) == 6 and is_reference_name(name)
            if not (name == ALL_MARKETS or is_rate or self.has_market(name) or self.has_own_quote(name)):
                hint = suggest_name(name, self.data.list_markets())
                raise OilcastError(f"The shift names {name!r}, which has no prices. {hint}")
        return replace(self, shifts=shifts)

    def has_market(self, name: str) -> bool:
        return self.data.has_market(name) and self.data.get_market(name).dates[0] <= self.date

    def is_additive(self, name: str) -> bool:
        """Whether the market is a spread, to which no volatility in percent of the price applies."""
        return self.data.has_market(name) and self.get_market(name).is_additive

    def has_own_quote(self, name: str) -> bool:
        return name in self.quotes.list_priced_names(name)

    def get_market(self, name: str) -> MarketPrices:
        return self.data.get_market(name)

    def get_curve(self, name: str) -> ForwardCurve:
        """Without shifts and quotes."""
        return self.get_market(name).curve

    def get_unit(self, name: str) -> str | None:
        """A market that only quotes price has their unit."""
        if self.data.has_market(name):
            return self.get_market(name).unit
        units = (quote.price_unit for quote in self.quotes.quotes if quote.market == name)
        return self.data.params.get_series(name).unit or next(filter(None, units), "usd/bbl")

    def get_shift_factor(self, name: str) -> float:
        """The market's own shift, else that of the curve that it follows, else that of all markets."""
        curve_market = self.get_market(name).curve_market if self.has_market(name) else name
        factors = self.shifts.factors
        return next((factors[key] for key in (name, curve_market, ALL_MARKETS) if key in factors), 1.0)

    def get_exchange_rate(self, currency: str | None = None) -> float:
        """Dollars per unit of `currency`, by default that of results."""
        if (currency := currency or self.currency) == "usd":
            return 1.0
        rate = float(get_latest(self.data.snapshot.get_exchange_rates(currency), np.array(self.date)))
        if np.isnan(rate):
            raise OilcastError(f"The data has no exchange rate for {currency.upper()} up to {self.date}.")
        direct, inverse = (self.shifts.factors.get(name, 1.0) for name in list_exchange_rate_names(currency))
        return rate * direct / inverse

    def get_interest_rate(self, dates: np.ndarray | None = None) -> np.ndarray:
        """A fraction a year; 0 without a value."""
        rates, dates = self.data.interest_rates, np.array(self.date) if dates is None else dates
        return np.zeros(dates.shape) if rates is None else np.nan_to_num(get_latest(rates, dates))

    def compute_discounts(self, payment_dates: np.ndarray, dates: np.ndarray | None = None) -> np.ndarray:
        """For averages that end on `payment_dates`, whose cash moves PAYMENT_DELAY_DAYS later."""
        days = (payment_dates - (self.date if dates is None else dates)) / DAY + PAYMENT_DELAY_DAYS
        return (1 + self.get_interest_rate(dates)) ** -(days.clip(0) / DAYS_PER_YEAR)

    def get_term_structure(self, name: str, dates: np.ndarray | None = None) -> TermStructure:
        """Without shifts and quotes. NaN for a market that only quotes price."""
        dates = np.array(self.date) if dates is None else dates
        if not self.has_market(name):
            return TermStructure(np.full(dates.shape, np.nan), np.full(dates.shape, np.nan))
        return self.data.get_term_structure(self.data.get_market(name), dates)

    def price_underlyings(self, underlyings: Sequence[Underlying]) -> ForwardPrices:
        """From the curves, the user's quotes and the shifts."""
        shape = (len(underlyings), MAX_TRADE_MONTH_DAYS)
        dates, weights, prices = np.full(shape, self.date), np.zeros(shape), np.zeros(shape)
        averages, floors, factors, quoted_bases = np.zeros((4, len(underlyings)))
        for (market, kind, basis), indices in group_underlyings(underlyings).items():
            months = np.array([underlyings[index].month or self.date for index in indices], "datetime64[M]")
            fixings = self._list_fixings(market, kind, months)
            offsets = self._get_offsets(market, kind, months)
            bases = self._get_quoted_prices(basis, months, market)[0] if basis else 0.0
            columns = slice(fixings.dates.shape[1])
            dates[indices, columns], weights[indices, columns] = fixings.dates, fixings.weights
            prices[indices, columns] = np.nan_to_num(fixings.prices + (offsets + bases)[:, None])
            averages[indices] = fixings.averages + offsets * fixings.weights.sum(axis=1) + bases
            factors[indices], quoted_bases[indices] = self.get_shift_factor(market), bases
            if kind != "quote":
                floors[indices] = self.data.get_market(market).get_floors(np.array(self.date))
        forwards = ForwardPrices(
            self.date, averages, dates, weights, prices, np.nan_to_num(floors), factors * quoted_bases
        )
        return forwards.move_prices((factors - 1)[:, None] * prices)

    def compute_volatilities(
        self, market: str, months: np.ndarray, years: np.ndarray, strikes: np.ndarray, basis: str = ""
    ) -> np.ndarray:
        """By option, without the shift. Quotes replace the term structure, which then shapes their gaps.

        Between strikes a quote is linear, and beyond them flat. So is its ratio to the term structure across
        months. A market priced by a `basis` takes its own quotes if it has any.
        """
        term_structure = self.get_term_structure(market)
        smiles = self.quotes.get_smiles(basis.partition("-")[0], self.date)
        if not (smiles := smiles or self.quotes.get_smiles(market, self.date)):
            return term_structure.compute_volatilities(years)
        if self.is_additive(market):
            raise OilcastError(f"The changes of {market} are additive, so it takes no volatility quote.")
        if np.isnan(term_structure.level):
            term_structure = TermStructure(np.array(1.0), np.array(1.0))
        quoted_months = np.array(sorted(smiles))
        kind = self.get_swap_kind(market)
        forwards = self.with_shifts(Shifts()).price_underlyings(
            [Underlying(market, kind, m) for m in quoted_months]
        )
        ratios = np.zeros(len(months))
        indicators = np.eye(len(quoted_months))
        for month, indicator, quoted_year, forward in zip(
            quoted_months, indicators, forwards.mean_years, forwards.averages, strict=True
        ):
            points = np.array(
                sorted((self._convert_price(q.strike or 0, q, market), q.volatility) for q in smiles[month])
            ).T
            if (quoted_strikes := points[0][points[0] != 0]).size:
                self._validate_quotes(
                    market, "strike", np.median(quoted_strikes, keepdims=True), forward, market
                )
            weights = np.interp(months.astype(int), quoted_months.astype(int), indicator)
            quoted = np.interp(strikes, *points)
            reference = term_structure.compute_volatilities(np.where(months == month, years, quoted_year))
            ratios += weights * quoted / reference
        return ratios * term_structure.compute_volatilities(years)

    def get_swap_kind(self, market: str, settlement: str | None = None) -> UnderlyingKind:
        """What a swap or an option settles on. Gas settles on the delivery month's contract."""
        if not self.has_market(market):
            return "quote"
        prices = self.get_market(market)
        if (settlement or ("futures" if prices.has_futures else "spot")) == "spot":
            return "spot_average"
        return "contract" if prices.curve.rule == "ng" else "futures_average"

    def _list_fixings(self, market: str, kind: UnderlyingKind, months: np.ndarray) -> Fixings:
        origin = np.array(self.date)
        if kind == "quote":
            dates, weights = list_weekdays(months)
            averages = self._get_quoted_prices(market, months, market)[0]
            return Fixings(dates, weights * (dates > origin), averages[:, None], averages)
        if kind == "spot":
            prices = np.full((len(months), 1), self.get_curve(market).price_spot(origin, origin))
            return Fixings(np.full(prices.shape, UNDATED), np.ones(prices.shape), prices, prices[:, 0])
        return self.get_curve(market).list_fixings(kind, origin, months)

    def _get_offsets(self, market: str, kind: UnderlyingKind, months: np.ndarray) -> np.ndarray:
        """How far the quoted swap prices of a market in the data were from its curve on the quotes' dates."""
        offsets = np.zeros(len(months))
        if kind not in ("futures_average", "spot_average") and kind != self.get_swap_kind(market):
            return offsets
        for name in reversed(self.quotes.list_priced_names(market)) if kind != "quote" else ():
            reference = name.partition("-")[2]
            if reference and not self.has_market(reference):
                continue
            prices, dates = self._get_quoted_prices(name, months, market)
            if reference:
                # The difference is barrel for barrel or tonne for tonne, as the quote's unit says.
                quotes, unit = self.quotes.get_prices(name, self.date), self.get_unit(market)
                units = [(quotes[month].price_unit if month in quotes else None) or unit for month in months]
                factors = [
                    convert_price(1.0, self.get_unit(reference), item, reference)
                    * convert_price(1.0, item, unit, market)
                    for item in units
                ]
                prices += np.array(factors) * self._price_swaps(reference, dates, months)
            curve_prices = self._price_swaps(market, dates, months)
            self._validate_quotes(name, "price", prices, curve_prices, market)
            offsets = np.where(np.isnan(prices - curve_prices), offsets, prices - curve_prices)
        return offsets

    def _validate_quotes(
        self, name: str, column: str, prices: np.ndarray, forwards: np.ndarray, market: str
    ) -> None:
        """A quote in another unit would otherwise move values, or flatten a smile, without a sign."""
        if not self.has_market(market) or self.is_additive(market):
            return
        prices, forwards = np.broadcast_arrays(prices, forwards)
        limit = MAX_QUOTE_RATIOS[column]
        if (is_far := (prices > limit * np.abs(forwards)) | (prices < forwards / limit)).any():
            index = is_far.argmax()
            raise OilcastError(
                f"A quote of {name} gives {market} a {column} of {prices[index]:.4g}, far from its forward "
                f"price, {forwards[index]:.4g} {self.get_unit(market)}. Check the quote's price_unit."
            )

    def _price_swaps(self, market: str, dates: np.ndarray, months: np.ndarray) -> np.ndarray:
        """The mean forward price of the days that are unknown on `dates`; NaN for a finished month."""
        kind = self.get_swap_kind(market)
        assert kind != "quote" and kind != "spot"
        _, weights, prices, _ = self.data.get_market(market).curve.list_fixings(kind, dates, months)
        totals = weights.sum(axis=1)
        return (weights * np.nan_to_num(prices)).sum(axis=1) / np.where(totals > 0, totals, np.nan)

    def _get_quoted_prices(self, name: str, months: np.ndarray, market: str) -> tuple[np.ndarray, np.ndarray]:
        """By month, the price in the unit of `market` or NaN, and its date."""
        quotes = map(self.quotes.get_prices(name, self.date).get, months)
        records = [
            (self._convert_price(q.price or 0, q, market), min(q.date or self.date, self.date))
            if q
            else (np.nan, self.date)
            for q in quotes
        ]
        return np.array([price for price, _ in records]), np.array([date for _, date in records])

    def _convert_price(self, price: float, quote: Quote, market: str) -> float:
        unit = self.get_unit(market)
        return convert_price(price, quote.price_unit or unit, unit, market)


def convert_price(price: float, unit: str | None, target_unit: str | None, market: str) -> float:
    """Between quantity units only: the currencies of the units are not read."""
    if unit == target_unit:
        return price
    denominator, target = (f"usd/{text.rpartition('/')[2]}" if text else None for text in (unit, target_unit))
    return price * convert_quantity(1.0, (target or "").removeprefix("usd/"), denominator, market)


def find_latest_date(data: MarketData, markets: Iterable[str]) -> np.datetime64 | None:
    """The last date with a price among the daily markets, or else among the others."""
    prices = [data.get_market(name) for name in markets if data.has_market(name)]
    dates = [(market.curve.calendar.frequency == "daily", market.dates[-1]) for market in prices]
    return max(dates)[1] if dates else None
