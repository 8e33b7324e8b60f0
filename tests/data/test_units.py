import itertools

import numpy as np
import pytest

from oilcast.errors import OilcastError
from oilcast.markets.units import QUANTITY_UNITS, convert_quantity, format_price


@pytest.mark.parametrize(
    ("quantity_unit", "price_unit", "market", "expected"),
    [
        ("bbl", "usd/gal", "jet", 42),
        ("gal", "usd/bbl", "dubai", 1 / 42),
        ("t", "usd/bbl", "brent_futures", 7.54),
        ("t", "usd/gal", "propane", 521),
        ("bbl", "usd/mmbtu", "wti", 5.8),
        ("t", "usd/t", "gasoil", 1),
    ],
)
def test_conversion_factors(quantity_unit, price_unit, market, expected):
    assert convert_quantity(1.0, quantity_unit, price_unit, market) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("first_unit", "second_unit"), list(itertools.combinations(QUANTITY_UNITS, 2)))
def test_conversion_round_trips(first_unit, second_unit):
    quantities = np.array([-3.0, 100_000.0])
    converted = convert_quantity(quantities, first_unit, f"usd/{second_unit}", "diesel")
    np.testing.assert_allclose(
        convert_quantity(converted, second_unit, f"usd/{first_unit}", "diesel"), quantities
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bbl", None, "gasoil"), r"series\.gasoil\.unit"),
        (("bbl", "usd/t", "gasoil"), "Give the quantity in t"),
        (("litre", "usd/bbl", "wti"), "unit='litre'"),
    ],
)
def test_unknown_unit_is_never_priced(arguments, message):
    with pytest.raises(OilcastError, match=message):
        convert_quantity(1.0, *arguments)


def test_prices_have_the_quoted_decimals():
    assert format_price(2.105, "usd/gal") == "2.1050 usd/gal"
    assert format_price(1072.456, "usd/t") == "1,072.46 usd/t"
    assert format_price(-0.001, "usd/bbl", with_unit=False) == "0.00"
