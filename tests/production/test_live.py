import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from simulated import make_series, simulate_curve, simulate_oil_markets
from typer.testing import CliRunner

from oilcast import api
from oilcast.cli.main import app
from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError

SERIES = {name: values[:"2015-03-10"] for name, values in simulate_oil_markets(1500).items()}
WTI, ORIGIN = SERIES["wti"], dt.date(2015, 3, 10)
SLOPE = -0.5


def forecast(data, sampling="daily", horizons=(1,), as_of=ORIGIN, market="wti", **options):
    return api.forecast(market, sampling, as_of, horizons=horizons, data=data, **options)


def get_width(table):
    return (table["q0.9"] - table["q0.1"]).to_numpy()


def make_delayed_snapshot():
    """Spot ends six trading days before the curve, which has risen by 20% since."""
    futures = WTI.copy()
    futures.iloc[-6:] *= np.linspace(1.03, 1.2, 6)
    spot = WTI[:-6] + np.random.default_rng(0).normal(0, 0.2, len(WTI) - 6)
    return Snapshot(SERIES | {"wti": spot, "brent": SERIES["brent"][:-6]}, {"wti": simulate_curve(futures)})


@pytest.mark.parametrize("model", ["no_change", "garch", "ridge", "ensemble"])
def test_every_model_forecasts_from_the_nowcast(model):
    snapshot = make_delayed_snapshot()
    row = forecast(snapshot, model=model).iloc[0]
    assert (row["origin"].date(), str(row["observed_date"].date())) == (ORIGIN, "2015-03-02")
    assert row["observed_price"] == snapshot["wti"].iloc[-1]
    assert [row["last"], row["q0.5"]] == pytest.approx([1.2 * WTI.iloc[-1]] * 2, rel=0.02)
    assert row["var_long"] == pytest.approx(row["last"] - row["q0.01"])


def test_a_quote_replaces_the_nowcast_and_its_error():
    snapshot = make_delayed_snapshot()
    estimated = forecast(snapshot, model="no_change")
    quoted = forecast(snapshot, model="no_change", prices={"wti": estimated["last"].iloc[0]})
    assert quoted["nowcast_error"].iloc[0] == 0 < estimated["nowcast_error"].iloc[0]
    assert get_width(quoted) < get_width(estimated)
    assert forecast({"wti": WTI[:-6]}, prices={"wti": 71.5})[["origin", "last"]].iloc[0].tolist() == [
        pd.Timestamp(ORIGIN),
        71.5,
    ]


@pytest.mark.parametrize(
    ("prices", "message"),
    [({"wti": 6000}, "wti=6000 is too far"), ({"wti": 0.6}, "too far"), ({"wit": 60}, "not a market")],
)
def test_an_implausible_quote_is_refused(prices, message):
    with pytest.raises(OilcastError, match=message):
        forecast({"wti": WTI}, prices=prices)


@pytest.mark.parametrize("curve_rows", [len(WTI), 1], ids=["full history", "first download"])
@pytest.mark.parametrize("model", ["ensemble", "futures"])
def test_the_strip_follows_the_curve(model, curve_rows):
    snapshot = Snapshot({"wti": WTI}, {"wti": simulate_curve(WTI[-curve_rows:], SLOPE)})
    strip = forecast(snapshot, "monthly", None, model=model)
    assert strip["period"].iloc[[0, 1, -1]].tolist() == ["March 2015", "April 2015", "February 2017"]
    assert strip[["known_days", "period_days"]].iloc[0].tolist() == [7, 22]
    # In March 2016, the April contract is prompt on 15 days and the May contract on 7.
    expected = WTI.iloc[-1] + SLOPE * (12 + 7 / 22)
    # Spot follows the April contract for three more days.
    assert strip["curve"].iloc[12] == pytest.approx(expected - SLOPE * 3 / 22)
    assert strip["q0.5"].iloc[12] == pytest.approx(expected, abs=0.01 if model == "futures" else 0.4)
    assert strip["mean"].iloc[12] > strip["q0.5"].iloc[12]


def test_distant_months_follow_only_part_of_a_quote_that_is_newer_than_the_curve():
    snapshot = Snapshot({"wti": WTI[:-1]}, {"wti": simulate_curve(WTI[-2:-1])})
    baseline, shocked = (
        forecast(snapshot, "monthly", [2, 13], prices={"wti": WTI.iloc[-2] * factor})["q0.5"]
        for factor in (1, 1.2)
    )
    assert ((shocked / baseline - 1) / 0.2).tolist() == pytest.approx([0.96, 0.71], abs=0.06)


def test_a_stopped_curve_fades_out():
    def compute_drift(age):
        prices = WTI[: len(WTI) - age].copy()
        spot = WTI.mask(WTI.index == prices.index[-1], WTI.iloc[-1] + 1e-6)  # so that only the slope counts
        prices.iloc[-1] = WTI.iloc[-1]
        snapshot = Snapshot({"wti": spot}, {"wti": simulate_curve(prices, SLOPE)})
        return forecast(snapshot, "monthly", [6]).iloc[0]

    rows = [compute_drift(age) for age in (0, 24, 66, 200)]
    without_curve = forecast({"wti": WTI}, "monthly", [6])["q0.5"].iloc[0]
    assert rows[-1]["q0.5"] == pytest.approx(without_curve, rel=1e-3)
    assert without_curve == pytest.approx(WTI.iloc[-1], rel=0.003)
    distances = np.abs([row["q0.5"] - rows[-1]["q0.5"] for row in rows])
    assert distances / distances[0] == pytest.approx([1, 0.5, 0.125, 0], abs=0.08)
    assert np.isnan(rows[1]["curve"])


@pytest.mark.parametrize("horizon", [1, 5])
def test_causes_add_up_to_the_forecast(horizon):
    snapshot = make_delayed_snapshot()
    table = api.explain("wti", "daily", ORIGIN, horizons=[horizon], data=snapshot).set_index("cause")
    expected = forecast(snapshot, horizons=[horizon])
    totals = [expected["q0.5"].iloc[0], get_width(expected)[0]]
    assert table.loc["total", ["median", "width_80"]].tolist() == pytest.approx(totals)
    assert table.drop("total")[["median", "width_80"]].sum().tolist() == pytest.approx(totals)
    assert table.loc["last published price", "median"] == pytest.approx(snapshot["wti"].iloc[-1])
    assert table.loc["futures' move", "median"] == pytest.approx(
        expected["last"].iloc[0] - snapshot["wti"].iloc[-1]
    )
    assert {"ovx", "recent moves", "calendar", "curve"} < set(table.index)


def test_a_late_volatility_index_does_not_understate_the_risk_of_a_fast_market():
    wti, ovx = WTI.copy(), SERIES["ovx"].copy()
    wti.iloc[-4:] *= np.cumprod([0.94, 1.05, 0.93, 1.06])
    ovx.iloc[-4:] *= [2, 2.4, 2.8, 3]
    fresh, late, unchanged = (
        forecast({"wti": wti, "ovx": values}).iloc[0]
        for values in (
            ovx,
            ovx[:-4],
            ovx.mask(ovx.index > ovx.index[-5], ovx.iloc[-5] + np.arange(len(ovx)) % 2 / 100),
        )
    )
    assert (fresh["late_drivers"], late["late_drivers"]) == ("", "ovx")
    assert late["var_long"] > 1.1 * unchanged["var_long"]
    assert late["var_long"] == pytest.approx(fresh["var_long"], rel=0.25)


def test_a_spreads_var_holds():
    values = lfilter([1], [1, -0.98], np.random.default_rng(0).standard_t(5, 3500) * 0.4)
    table = api.backtest("wti", "garch", "daily", [1], data={"wti": make_series(values, "wti")}).dropna()
    exceedances = [(table["actual"] < table["q0.01"]).mean(), (table["actual"] > table["q0.99"]).mean()]
    assert exceedances == pytest.approx([0.01, 0.01], abs=0.005)


@pytest.mark.parametrize("model", ["garch", "ensemble"])
def test_12_month_range_is_bounded_after_volatility_spike(real_data, model):
    options = {"sampling": "monthly", "horizons": [12], "market": "brent", "model": model}
    assert forecast(real_data / "markets", as_of=dt.date(2020, 3, 31), **options)["q0.001"].iloc[0] > 0
    jump = forecast(real_data / "markets", as_of=dt.date(2026, 1, 9), prices={"brent": 130}, **options)
    assert 35 < jump["q0.025"].iloc[0] < 130 < jump["q0.975"].iloc[0] < 300


def test_the_command_says_how_old_its_information_is(tmp_path):
    WTI.to_csv(tmp_path / "wti.csv")
    arguments = [
        "forecast",
        "--data",
        str(tmp_path),
        "--as-of",
        "2015-03-10",
        "--real-time",
        "--model",
        "garch",
    ]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert "The newest price of wti is of 2015-03-02, 8 days before 2015-03-10." in output
    assert "March 2015 average, 1 of 22 days known" in output


def test_quote_moves_a_related_market_by_its_beta_and_no_unrelated_one():
    unrelated = simulate_oil_markets(1500, seed=9)["wti"][WTI.index].rename("jet") / 42
    data = {name: values[:-1] for name, values in (SERIES | {"jet": unrelated}).items()}
    table = forecast(data, market=None, model="garch", prices={"wti": 1.1 * WTI.iloc[-2]}).set_index("market")
    # Brent's simulated return is WTI's, plus noise of 0.3% a day.
    assert table["last"]["brent"] / data["brent"].iloc[-1] == pytest.approx(1.1, abs=0.015)
    assert table["origin"]["brent"].date() == ORIGIN
    assert table["nowcast_error"]["brent"] > 0.003 * data["brent"].iloc[-1]
    assert (table["last"]["jet"], table["origin"]["jet"]) == (data["jet"].iloc[-1], WTI.index[-2])


def test_quote_at_the_nowcast_moves_nothing_and_a_published_price_stays():
    snapshot = make_delayed_snapshot()
    expected = forecast(snapshot, market=None, model="no_change").set_index("market")["last"]
    quoted = forecast(snapshot, market="brent", model="no_change", prices={"wti": expected["wti"]})
    assert quoted["last"].iloc[0] == pytest.approx(expected["brent"])
    published = forecast(SERIES, market="brent", model="no_change", prices={"wti": 50})
    assert published["last"].iloc[0] == SERIES["brent"].iloc[-1]
    assert "The quote of wti does not move brent." in published.attrs["notes"]


def test_notes_name_a_missing_curve_and_a_late_driver():
    notes = forecast(SERIES | {"ovx": SERIES["ovx"][:-4]}).attrs["notes"]
    codes = {(note.code, note.subject, note.severity) for note in notes}
    assert {
        ("origin", "wti", "info"),
        ("no_curve", "wti", "warning"),
        ("late_drivers", "wti", "warning"),
    } <= codes
    assert "no_curve" not in [note.code for note in forecast(make_delayed_snapshot()).attrs["notes"]]
