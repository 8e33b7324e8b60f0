"""The prices that legs settle on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from oilcast.markets.forward_curve import FixingKind
from oilcast.markets.periods import DAY

DAYS_PER_YEAR = 365
# `spot` is today's price, for inventory. A `quote` is a month of a market that only the user's quotes price.
type UnderlyingKind = FixingKind | Literal["spot", "quote"]


class Underlying(NamedTuple):
    market: str
    kind: UnderlyingKind
    month: np.datetime64 | None = None  # None for spot
    basis: str = ""  # a quoted difference that is added to the price: midland-wti, where `market` is wti


@dataclass(frozen=True, eq=False)
class ForwardPrices:
    """Arrays by underlying, or by underlying and fixing. Prices are in dollars, in each market's unit."""

    date: np.datetime64
    averages: np.ndarray  # the forward settlement price, known days included; NaN if nothing prices it
    dates: np.ndarray
    weights: np.ndarray  # the fixing's share of the average; 0 if it is known
    prices: np.ndarray
    floors: np.ndarray  # a volatility applies to the absolute price, or to this if it is larger
    quoted_bases: np.ndarray  # the part of each of `prices` that is a quoted basis, which no market moves

    @property
    def unknown_fractions(self) -> np.ndarray:
        return self.weights.sum(axis=1)

    @property
    def exposures(self) -> np.ndarray:
        """Each fixing's part of the lognormal component of the average."""
        return self.weights * np.maximum(np.abs(self.prices), self.floors[:, None])

    @property
    def years(self) -> np.ndarray:
        return (self.dates - self.date) / DAY / DAYS_PER_YEAR

    @property
    def mean_years(self) -> np.ndarray:
        """The mean time to the unknown fixings."""
        return (self.weights * self.years).sum(axis=1) / np.maximum(self.unknown_fractions, 1e-300)

    def move_prices(self, changes: np.ndarray) -> ForwardPrices:
        """Add `changes`, which broadcast with `prices`, to the unknown fixings."""
        averages = self.averages + (self.weights * changes).sum(axis=1)
        return replace(self, averages=averages, prices=self.prices + changes)

    def advance_to(self, date: np.datetime64) -> ForwardPrices:
        """As seen on a later date, if the days up to it fix at their forward prices."""
        return replace(self, date=date, weights=self.weights * (self.dates > date))


def list_weekdays(months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By month, 31 dates from its first, and the weights that average its weekdays."""
    dates = months.astype("datetime64[D]")[:, None] + np.arange(31) * DAY
    is_open = np.is_busday(dates) & (dates.astype("datetime64[M]") == months[:, None])
    return dates, is_open / is_open.sum(axis=1, keepdims=True)


def group_underlyings(underlyings: Sequence[Underlying]) -> dict[tuple[str, UnderlyingKind, str], np.ndarray]:
    """The indices of each market, kind and basis."""
    groups: dict[tuple[str, UnderlyingKind, str], list[int]] = {}
    for index, (market, kind, _, basis) in enumerate(underlyings):
        groups.setdefault((market, kind, basis), []).append(index)
    return {key: np.array(indices) for key, indices in groups.items()}
