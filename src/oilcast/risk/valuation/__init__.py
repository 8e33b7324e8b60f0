"""Values of positions: `value_positions(split_book(book, state), state)`."""

from oilcast.risk.valuation.legs import Legs
from oilcast.risk.valuation.pricing import (
    LegInputs,
    compute_cash_flows,
    get_inputs,
    value_legs,
    value_positions,
)
from oilcast.risk.valuation.shifts import Shifts
from oilcast.risk.valuation.splitting import split_book
from oilcast.risk.valuation.state import MarketState
from oilcast.risk.valuation.underlyings import Underlying

__all__ = [
    "LegInputs",
    "Legs",
    "MarketState",
    "Shifts",
    "Underlying",
    "compute_cash_flows",
    "get_inputs",
    "split_book",
    "value_legs",
    "value_positions",
]
