import datetime as dt

import numpy as np
import pandas as pd
import pytest
from simulated import PARAMS, simulate_curve, simulate_oil_markets

from oilcast import api
from oilcast.backtesting.real_time import backtest_real_time
from oilcast.data.snapshot import Snapshot
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.runtime.executors import run_serially

FUTURES = simulate_oil_markets(1400)["wti"]
SPOT = FUTURES + np.random.default_rng(3).normal(0, 0.1, len(FUTURES))
WITH_CURVE = Snapshot({"wti": SPOT}, {"wti": simulate_curve(FUTURES, 0.1)})
SPAN = dt.date(2015, 3, 3), dt.date(2015, 3, 20)
VALUE_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]


def run_backtest(snapshot, model="garch", sampling="daily", cache=None):
    model_spec = ModelSpec.from_params(model, "wti", snapshot, PARAMS)
    end = SPAN[1] if sampling == "daily" else dt.date(2015, 3, 31)
    return backtest_real_time(
        model_spec, snapshot, cache or Cache(), [sampling], [1], SPAN[0], end, True, run_serially
    ).set_index("origin")


def test_spot_is_known_from_wednesday_through_the_monday_before():
    observed = run_backtest(WITH_CURVE)["observed_date"].dt.strftime("%m-%d")
    assert observed["2015-03-09":"2015-03-13"].tolist() == ["03-02", "03-02", "03-09", "03-09", "03-09"]


@pytest.mark.parametrize("sampling", ["daily", "monthly"])
@pytest.mark.parametrize("model", ["garch", "ensemble", "ridge"])
def test_the_backtest_equals_the_live_forecast_as_of_each_origin(model, sampling):
    table = run_backtest(WITH_CURVE, model, sampling)
    for origin in (dt.date(2015, 3, 11), dt.date(2015, 3, 13), dt.date(2015, 3, 17)):
        live = api.forecast(
            "wti", sampling, origin, horizons=[1], data=WITH_CURVE, model=model, real_time=True
        )
        np.testing.assert_allclose(
            live[VALUE_COLUMNS].iloc[0], table.loc[str(origin), VALUE_COLUMNS].tolist()
        )


def test_without_futures_the_forecast_spans_the_unreleased_days():
    table = run_backtest(Snapshot({"wti": SPOT}), "no_change")
    same_day = api.backtest("wti", "no_change", "daily", [7], data={"wti": SPOT}).set_index("origin")
    assert table.loc["2015-03-10", "target"] == same_day.loc["2015-03-02", "target"]
    np.testing.assert_allclose(
        table.loc["2015-03-10", VALUE_COLUMNS].tolist(), same_day.loc["2015-03-02", VALUE_COLUMNS].tolist()
    )


def test_a_changed_settlement_is_not_served_from_the_cache(tmp_path):
    table = run_backtest(WITH_CURVE, cache=Cache(tmp_path))
    pd.testing.assert_frame_equal(run_backtest(WITH_CURVE, cache=Cache(tmp_path)), table)
    futures = FUTURES.mask(FUTURES.index == "2015-03-10", FUTURES + 1)
    changed = run_backtest(
        Snapshot({"wti": SPOT}, {"wti": simulate_curve(futures, 0.1)}), cache=Cache(tmp_path)
    )
    assert (changed["last"] - table["last"])["2015-03-10"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("month", ["2020-03", "2022-03"])
def test_a_crisis_month_follows_the_futures_day_by_day(real_data, month):
    data = {
        "wti": pd.read_csv(real_data / "markets" / "wti.csv", index_col=0, parse_dates=True),
        "wti_curve": pd.read_csv(real_data / "curves" / "wti_curve.csv", index_col=0, parse_dates=True),
    }
    period = pd.Period(month)
    span = period.start_time.date(), period.end_time.date()
    table = api.backtest("wti", "garch", "daily", [1], *span, data=data, real_time=True)
    spot = data["wti"].iloc[:, 0][table["origin"]].to_numpy()
    assert np.abs(table["last"] - spot).mean() < 0.25 * np.abs(table["observed_price"] - spot).mean()
