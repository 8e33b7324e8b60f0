"""A book split into legs: a quantity of one underlying price each."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from oilcast.errors import OilcastError
from oilcast.markets.periods import MONTH
from oilcast.markets.units import convert_quantity
from oilcast.risk.book.position import Book, Position
from oilcast.simulation.factors import Models
from oilcast.simulation.forwards import Forwards
from oilcast.simulation.scenarios import MAX_PRICE_RATIO

OPTION_SIGNS = {"call": 1, "put": -1}
MAX_MONTHS_AHEAD = 120


class Underlying(NamedTuple):
    """A market's spot price, a futures contract or a month's average."""

    market: str
    kind: Literal["spot", "future", "average"]
    # Months after the prompt contract, or after the origin's month. A backtest holds this constant.
    month_offset: int = 0


@dataclass(frozen=True)
class Legs:
    """Each array has an entry for each leg. Legs that have settled are left out."""

    underlyings: list[Underlying]
    position_count: int
    position_indices: np.ndarray
    underlying_indices: np.ndarray
    quantities: np.ndarray  # in the denominator of the market's price unit
    option_signs: np.ndarray  # 1 for a call, -1 for a put, 0 for a linear leg
    strikes: np.ndarray
    volatilities: np.ndarray  # NaN where the model's applies
    # Set in a backtest, whose strikes keep their ratio to these prices of the underlyings.
    reference_bases: np.ndarray | None = None
    reference_prices: np.ndarray | None = None

    def with_reference(self, prices: np.ndarray, bases: np.ndarray) -> Legs:
        return replace(self, reference_prices=prices, reference_bases=bases)


def convert_position(position: Position, models: Models) -> float:
    """The position's quantity in its market's unit, after checking that its prices are in that unit."""
    model = models[position.market]
    try:
        quantity = convert_quantity(position.quantity, position.unit, model.unit, position.market)
    except OilcastError as error:
        raise position.create_error(str(error)) from None
    if position.volatility and model.history.additive_since is not None:
        raise position.create_error(
            f"volatility={position.volatility:g} is a fraction of the price, but the changes of "
            f"{position.market} are additive. Leave it empty to use the model's."
        )
    last, base = model.history.prices[-1], model.history.bases[-1]
    lowest = last / MAX_PRICE_RATIO if last == base and model.history.prices[-250:].min() > 0 else 0
    for name, value, minimum in (("strike", position.strike, lowest), ("premium", position.premium, 0)):
        if value and not minimum <= abs(value) <= MAX_PRICE_RATIO * base:
            raise position.create_error(
                f"{name}={value:g} is far from the last price of {position.market}, {last:g}. "
                f"Give it in {model.unit}."
            )
    return quantity


def split_book(book: Book, models: Models) -> Legs:
    book.validate_markets(list(models))
    first_months = {}
    for market in book.markets:
        history = models[market].history
        first_months[market, "average"] = history.dates[-1].astype("datetime64[M]")
        first_months[market, "future"] = Forwards(history).get_prompt_months(history.dates[-1:])[0]
    underlyings: dict[Underlying, int] = {}
    records = []
    for position_index, position in enumerate(book.positions):
        quantity = convert_position(position, models)
        terms = (OPTION_SIGNS.get(position.instrument, 0), position.strike, position.volatility)
        for underlying in _list_underlyings(position, first_months):
            underlying_index = underlyings.setdefault(underlying, len(underlyings))
            records.append((position_index, underlying_index, quantity, *terms))
    columns = np.array(records, dtype=float).reshape(-1, 6).T
    position_indices, underlying_indices = columns[:2].astype(int)
    return Legs(list(underlyings), len(book.positions), position_indices, underlying_indices, *columns[2:])


def _list_underlyings(
    position: Position, first_months: dict[tuple[str, str], np.datetime64]
) -> list[Underlying]:
    if position.start is None or position.end is None:
        return [Underlying(position.market, "spot")]
    kind: Literal["future", "average"] = "future" if position.instrument == "future" else "average"
    first_month = first_months[position.market, kind]
    start, end = (int((month - first_month) / MONTH) for month in (position.start, position.end))
    if end > MAX_MONTHS_AHEAD:
        raise position.create_error(
            f"{position.end} is out of range; expected at most {first_month + MAX_MONTHS_AHEAD * MONTH}."
        )
    return [Underlying(position.market, kind, offset) for offset in range(max(start, 0), end + 1)]
