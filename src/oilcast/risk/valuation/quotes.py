"""A user's quotes by month: forward prices, and implied volatilities by strike."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from oilcast.markets.periods import MONTH


class Quote(NamedTuple):
    """Has either `price` or `volatility`."""

    market: str  # or a difference, such as midland-wti
    start: np.datetime64
    end: np.datetime64
    price: float | None = None
    volatility: float | None = None  # annualised, as a fraction
    strike: float | None = None  # None: every strike
    price_unit: str | None = None  # of `price` and `strike`; by default the market's
    date: np.datetime64 | None = None  # None: valid on any valuation date
    row: int = 0


class Quotes:
    def __init__(self, quotes: Iterable[Quote] = (), last_price_date: np.datetime64 | None = None) -> None:
        """On `last_price_date` every quote counts, since today's may precede today's settlements."""
        self.last_price_date = last_price_date
        # Later entries take precedence: a newer date, and then a shorter period.
        self.quotes = sorted(
            quotes, key=lambda quote: (str(quote.date or ""), int((quote.start - quote.end) / MONTH))
        )
        self._quotes_by_market: dict[str, list[Quote]] = defaultdict(list)
        for quote in self.quotes:
            self._quotes_by_market[quote.market].append(quote)

    def get_prices(self, market: str, date: np.datetime64) -> dict[np.datetime64, Quote]:
        """The quote in effect on `date` for each month."""
        return {
            month: quote
            for quote in self.select_known(market, date)
            if quote.price is not None
            for month in _list_months(quote.start, quote.end)
        }

    def get_smiles(self, market: str, date: np.datetime64) -> dict[np.datetime64, list[Quote]]:
        """By month from that of `date`, the volatility quotes whose date and period take precedence."""
        smiles: dict[np.datetime64, list[Quote]] = defaultdict(list)
        for quote in self.select_known(market, date):
            for month in _list_months(quote.start, quote.end) if quote.volatility is not None else ():
                key = (quote.date, quote.start, quote.end)
                smiles[month] = [*(q for q in smiles[month] if (q.date, q.start, q.end) == key), quote]
        return {month: smile for month, smile in smiles.items() if month >= date.astype("datetime64[M]")}

    def list_priced_names(self, market: str) -> list[str]:
        """The quoted names that price `market`: itself, and its differences from another market."""
        return sorted(name for name in self._priced_names if name.partition("-")[0] == market)

    @cached_property
    def _priced_names(self) -> set[str]:
        return {quote.market for quote in self.quotes if quote.price is not None}

    def select_known(self, market: str, date: np.datetime64) -> list[Quote]:
        quotes = self._quotes_by_market.get(market, [])
        if self.last_price_date is not None and date >= self.last_price_date:
            return quotes
        return [quote for quote in quotes if quote.date is None or quote.date <= date]


@lru_cache(maxsize=4096)
def _list_months(start: np.datetime64, end: np.datetime64) -> tuple[np.datetime64, ...]:
    return tuple(np.arange(start, end + MONTH))
