"""A book split into legs: one month of one payoff on one underlying each."""

from dataclasses import dataclass, fields, replace

import numpy as np

from oilcast.notes import Note
from oilcast.risk.book.position import Position
from oilcast.risk.valuation.underlyings import Underlying


@dataclass(frozen=True, eq=False)
class Legs:
    """Each array has an entry for each leg, over a position's whole life: see `select_open`.

    A leg pays `quantity * (price - strike)`, or for an option `quantity * max(sign * (price - strike), 0)`,
    less its premium. A difference has a leg on each market, and a collar one for each strike.
    """

    positions: tuple[Position, ...]  # those that are valued
    underlyings: tuple[Underlying, ...]  # sorted, so that the order of the rows changes nothing
    position_indices: np.ndarray
    underlying_indices: np.ndarray
    months: np.ndarray  # of delivery; NaT for inventory
    payment_dates: np.ndarray  # a month's last day, or a future's expiry; NaT for inventory
    quantities: np.ndarray  # in the denominator of the underlying's price unit
    option_signs: np.ndarray  # 1 for a call, -1 for a put, 0 for a linear leg
    strikes: np.ndarray  # in `currencies` per unit of quantity
    premiums: np.ndarray  # the amount paid, in `currencies`; negative if it is received
    is_deferred: np.ndarray  # the premium is owed on the payment date, so it counts in the value
    is_margined: np.ndarray  # a future, whose value is not discounted
    currencies: np.ndarray
    volatilities: np.ndarray  # the position's own; NaN where the market's applies
    unvalued: tuple[tuple[Position, str], ...] = ()  # each with the price that it lacks
    notes: tuple[Note, ...] = ()  # the book's, and the positions that are not valued

    def __len__(self) -> int:
        return len(self.quantities)

    @property
    def markets(self) -> tuple[str, ...]:
        """Those of the underlyings that are in the data. Quotes alone price the others."""
        return tuple(sorted({item.market for item in self.underlyings if item.kind != "quote"}))

    @property
    def leg_markets(self) -> np.ndarray:
        return np.array([item.market for item in self.underlyings], str)[self.underlying_indices]

    @property
    def is_immediate(self) -> np.ndarray:
        """Futures and inventory, whose values are not discounted."""
        return self.is_margined | np.isnat(self.payment_dates)

    def select(self, is_selected: np.ndarray) -> Legs:
        """Keeps every position, and the underlyings that the selected legs use."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: array[is_selected] for name, array in values.items() if isinstance(array, np.ndarray)}
        used, arrays["underlying_indices"] = np.unique(arrays["underlying_indices"], return_inverse=True)
        return replace(self, underlyings=tuple(self.underlyings[index] for index in used), **arrays)

    def select_open(self, date: np.datetime64) -> Legs:
        """Those that are not paid before `date`."""
        return self.select(~(self.payment_dates < date))

    def sum_by_position(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.position_indices, values, len(self.positions)).astype(float)
