"""A book of positions, as their contracts state them."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, MONTH
from oilcast.notes import Note

Instrument = Literal["spot", "future", "physical", "swap", "call", "put", "collar", "roll_swap"]
Settlement = Literal["futures", "spot"]
QuantityPeriod = Literal["month", "day", "total"]
INSTRUMENTS: tuple[Instrument, ...] = get_args(Instrument)
OPTIONS = ("call", "put", "collar")
TOTAL_NAME = "total"


class Payoff(NamedTuple):
    """One term of what a unit of a position pays."""

    weight: int  # 1 if a positive quantity buys it, -1 if it sells it
    option_sign: int  # 1 for a call, -1 for a put, 0 for the price less the strike
    strike: float | None
    column: str  # the strike's, for messages


@dataclass(frozen=True)
class Position:
    """A negative `quantity` is short. Prices are in `price_unit`, by default the first market's unit."""

    row: int  # in the positions file, for error messages
    name: str
    market: str  # or a difference, such as jet-brent
    instrument: Instrument
    quantity: float  # for each `quantity_per`, except for spot and future
    unit: str = "bbl"
    start: np.datetime64 | None = None  # datetime64[M]; None for spot
    end: np.datetime64 | None = None
    strike: float | None = None  # a future's entry price
    volatility: float | None = None  # annualised, as a fraction
    # For each unit. The buyer of an option pays it. A collar's holder does, whatever the quantity's sign.
    premium: float = 0.0
    quantity_per: QuantityPeriod = "month"
    settlement: Settlement | None = None  # None: futures if the market has its own curve, else spot
    price_unit: str | None = None  # such as usd/t or eur/bbl; a currency alone keeps the market's quantity
    floor: float | None = None
    ceiling: float | None = None
    sub_floor: float | None = None
    cap: float | None = None
    premium_deferred: bool = False
    id: str = ""
    trade_date: dt.date | None = None
    counterparty: str = ""
    book: str = ""

    @property
    def markets(self) -> tuple[str, ...]:
        """One market, or the two of a difference: the first less the second."""
        return tuple(self.market.split("-"))

    @property
    def months(self) -> np.ndarray:
        if self.start is None or self.end is None:
            return np.array([], dtype="datetime64[M]")
        return np.arange(self.start, self.end + MONTH)

    @property
    def monthly_quantities(self) -> np.ndarray:
        """The quantity of each of `months`, in `unit`."""
        months = self.months
        if self.quantity_per == "month":
            return np.full(len(months), self.quantity)
        day_counts = ((months + MONTH).astype("datetime64[D]") - months.astype("datetime64[D]")) / DAY
        return self.quantity * day_counts / (day_counts.sum() if self.quantity_per == "total" else 1)

    @property
    def payoffs(self) -> list[Payoff]:
        if self.instrument != "collar":
            return [Payoff(1, {"call": 1, "put": -1}.get(self.instrument, 0), self.strike, "strike")]
        terms = [
            Payoff(1, 1, self.ceiling, "ceiling"),
            Payoff(-1, -1, self.floor, "floor"),
            Payoff(1, -1, self.sub_floor, "sub_floor"),
            Payoff(-1, 1, self.cap, "cap"),
        ]
        return [term for term in terms if term.strike is not None]

    def create_error(self, cause: str) -> OilcastError:
        return OilcastError(f"Positions, row {self.row} ({self.name!r}): {cause}")


class RowError(NamedTuple):
    row: int | None  # None for the header or the whole file
    column: str
    message: str


class SourceTable(NamedTuple):
    """A file's cells as text, so that a page can show each error at its cell."""

    headers: list[str]
    rows: dict[int, list[str]]  # by row number
    column_indices: dict[str, int]
    separator: str


class BookError(OilcastError):
    """All errors of one positions file."""

    MAX_LISTED_ERRORS = 50
    table: SourceTable | None = None

    def __init__(self, source: str, errors: list[RowError], mapping: dict[str, str] | None = None) -> None:
        self.source, self.errors = source, errors
        self.mapping = mapping or {}  # for each unknown header, the proposed column or "ignore"
        lines = [error.message for error in errors[: self.MAX_LISTED_ERRORS]]
        if len(errors) > len(lines):
            lines.append(f"There are {len(errors) - len(lines):,} more errors.")
        separator = " " if len(errors) == 1 else f" {len(errors):,} errors.\n  "
        super().__init__(f"{source}:{separator}" + "\n  ".join(lines))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.source, self.errors, self.mapping), {"table": self.table}


@dataclass(frozen=True)
class Book:
    positions: tuple[Position, ...]
    name: str = ""
    notes: tuple[Note, ...] = ()  # the columns and rows of its file that were ignored

    @property
    def markets(self) -> tuple[str, ...]:
        """Sorted, so that the order of the rows changes no simulation."""
        return tuple(sorted({market for position in self.positions for market in position.markets}))
