import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.risk.measures import add_risk_measures

TODAY = dt.date(2026, 1, 28)


def make_row(market="wti", unit="usd/bbl", sampling="daily", last=60.0, mean=60.0, deviation=1.0):
    labels = {"market": market, "unit": unit, "sampling": sampling, "last": last, "mean": mean}
    quantiles = dict(zip(QUANTILE_COLUMNS, norm.ppf(LEVELS, mean, deviation), strict=True))
    return labels | {"target": pd.Timestamp("2026-01-31")} | quantiles


def test_daily_var_counts_from_last_price():
    row = add_risk_measures(pd.DataFrame([make_row(mean=60.5)]), TODAY).iloc[0]
    assert row["var_long"] == pytest.approx(norm.ppf(0.99) - 0.5)
    assert row["var_short"] == pytest.approx(norm.ppf(0.99) + 0.5)
    assert row["es_long"] == pytest.approx(norm.pdf(norm.ppf(0.99)) / 0.01 - 0.5, rel=0.01)


def test_var_of_nearly_finished_average_counts_from_expected_average():
    table = pd.DataFrame([make_row(sampling="monthly", last=55.0, mean=60.0, deviation=0.1)])
    row = add_risk_measures(table, TODAY).iloc[0]
    assert row[["var_long", "var_short"]].tolist() == pytest.approx([0.1 * norm.ppf(0.99)] * 2)
    assert row["last"] == 55


def test_barrels_are_converted_to_price_unit():
    table = add_risk_measures(pd.DataFrame([make_row(), make_row("jet", "usd/gal")]), TODAY, barrels=-1000)
    assert (table["var_money"] / table["var_short"]).tolist() == pytest.approx([1000, 42_000])


@pytest.mark.parametrize("unit", [None, "", np.nan])
def test_market_with_unknown_unit_is_never_priced_as_barrels(unit):
    table = pd.DataFrame([make_row(), make_row("urals", unit)])
    assert add_risk_measures(table, TODAY, barrels=1000)["var_money"].isna().tolist() == [False, True]
    with pytest.raises(OilcastError, match=r"series\.urals\.unit"):
        add_risk_measures(table.iloc[1:], TODAY, barrels=1000)


@pytest.mark.parametrize("option", [{"confidence": 0.9}, {"barrels": np.inf}, {"above": np.nan}])
def test_invalid_option_is_named(option):
    with pytest.raises(OilcastError, match=f"{next(iter(option))}="):
        add_risk_measures(pd.DataFrame([make_row()]), TODAY, **option)
