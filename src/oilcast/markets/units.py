"""Units of prices and quantities."""

import math
from typing import TYPE_CHECKING

from oilcast.errors import OilcastError
from oilcast.markets.definitions import MARKETS

if TYPE_CHECKING:
    import numpy as np

QUANTITY_UNITS = ("bbl", "gal", "t", "mmbtu")
QUOTED_DECIMALS = {"usd/bbl": 2, "usd/gal": 4, "usd/mmbtu": 3, "usd/t": 2}
UNKNOWN_UNIT_DECIMALS = 4
GALLONS_PER_BARREL = 42


def convert_quantity[Quantity: (float, np.ndarray)](
    quantity: Quantity, quantity_unit: str, price_unit: str | None, market: str
) -> Quantity:
    """`quantity` in the denominator of `price_unit`, so that its product with a price is in dollars."""
    if price_unit is None:
        raise OilcastError(
            f"The unit of {market} is unknown, so a quantity in {quantity_unit} cannot be priced. Set "
            f"series.{market}.unit in params.yaml to one of {', '.join(QUOTED_DECIMALS)}."
        )
    if quantity_unit not in QUANTITY_UNITS:
        raise OilcastError(f"unit={quantity_unit!r} is invalid; expected one of {', '.join(QUANTITY_UNITS)}.")
    target_unit = price_unit.removeprefix("usd/")
    if quantity_unit == target_unit:
        return quantity
    units_per_barrel: dict[str, float] = {"bbl": 1, "gal": GALLONS_PER_BARREL}
    definition = MARKETS.get(market.removesuffix("_futures"))
    if definition and definition.barrels_per_tonne and definition.mmbtu_per_barrel:
        units_per_barrel |= {"t": 1 / definition.barrels_per_tonne, "mmbtu": definition.mmbtu_per_barrel}
    if not {quantity_unit, target_unit} <= units_per_barrel.keys():
        raise OilcastError(
            f"{market} is priced in {price_unit}, and its density and heat content are unknown, so a "
            f"quantity in {quantity_unit} cannot be converted. Give the quantity in {target_unit}."
        )
    return quantity * units_per_barrel[target_unit] / units_per_barrel[quantity_unit]


def get_decimals(unit: str | None, price: float | None = None) -> int:
    """The number of decimals with which the trade quotes a price in `unit`.

    Without a unit, `price` gets four significant digits.
    """
    if not unit and price is not None:
        return max(2, 3 - math.floor(math.log10(abs(price) or 1)))
    return QUOTED_DECIMALS.get(unit or "", UNKNOWN_UNIT_DECIMALS)


def format_price(price: float, unit: str | None, with_unit: bool = True) -> str:
    """For example '2.1050 usd/gal'."""
    number = f"{price:z,.{get_decimals(unit)}f}"
    return f"{number} {unit}" if unit and with_unit else number
