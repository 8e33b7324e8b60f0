import numpy as np
import pandas as pd
import pytest

from oilcast.markets.expiries import EXPIRY_RULES, get_expiry_table, get_rule_expiries
from oilcast.markets.periods import to_days
from oilcast.params import load_params


@pytest.mark.parametrize("market", ["wti", "brent", "diesel", "gasoline"])
def test_rules_give_the_real_last_trading_days(real_data, market):
    rows = pd.read_csv(real_data / "expiries.csv", parse_dates=["last_trade_date"])
    expected = to_days(rows.loc[rows["market"] == market, "last_trade_date"])
    table = get_expiry_table(load_params().get_series(market).expiry)
    is_covered = np.isin(table.astype("datetime64[M]"), expected.astype("datetime64[M]"))
    np.testing.assert_array_equal(table[is_covered], expected)


@pytest.mark.parametrize(
    ("rule", "month", "expected"),
    [
        ("cl", "2020-05", "2020-04-21"),
        ("cl", "2022-06", "2022-05-20"),
        ("brent", "2016-02", "2016-01-14"),
        ("brent", "2016-03", "2016-01-29"),
        ("brent", "2025-02", "2024-12-30"),
        ("ho", "2024-04", "2024-03-28"),
        ("ng", "2024-02", "2024-01-29"),
        ("gasoil", "2024-03", "2024-03-12"),
        ("gasoil", "2024-01", "2024-01-11"),
    ],
)
def test_expiry_of_delivery_month(rule, month, expected):
    assert get_rule_expiries(rule, np.datetime64(month)) == np.datetime64(expected)


@pytest.mark.parametrize("rule", EXPIRY_RULES)
def test_expiries_increase(rule):
    assert np.diff(get_expiry_table(rule)).astype(int).min() > 0
