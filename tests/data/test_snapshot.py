import datetime as dt
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from oilcast.data.publication import get_stale_days
from oilcast.data.snapshot import Snapshot, load_snapshot
from oilcast.errors import OilcastError
from oilcast.features.builder import build_all_histories
from oilcast.markets.periods import to_days
from oilcast.params import load_params
from oilcast.params.series import SeriesParams

PARAMS, TODAY = load_params(), dt.date(2026, 6, 1)


def with_entries(**entries):
    specs = {name: SeriesParams(**entry) for name, entry in entries.items()}
    return PARAMS.model_copy(update={"series": PARAMS.series | specs})


@pytest.fixture(scope="module")
def real_snapshot(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    for group in ("markets", "products", "curves"):
        for path in (real_data / group).iterdir():
            (directory / path.name).symlink_to(path)
    return load_snapshot(directory, PARAMS, TODAY)


def test_real_markets_products_and_curves_pass_with_defaults(real_snapshot):
    assert len(dict(real_snapshot)) == 15
    rules = {market: curve.rule for market, curve in real_snapshot.curves.items()}
    assert rules == {"brent": "brent", "diesel": "ho", "gasoline": "ho", "wti": "cl"}
    markets = ("wti", "brent", "jet", "diesel", "gasoline")
    assert not any(real_snapshot.is_mistimed(name, market) for name in real_snapshot for market in markets)
    assert real_snapshot.notes == []
    assert real_snapshot.get_curve("jet", PARAMS.get_series("jet")) is real_snapshot.curves["diesel"]


def test_real_spread_passes(real_snapshot):
    spread = (real_snapshot["wti"] - real_snapshot["brent"]).dropna().round(2)
    assert len(load_snapshot({"spread": spread}, PARAMS, TODAY)["spread"]) == len(spread)


@pytest.mark.parametrize(
    ("driver", "market"), [("wti_futures", "wti"), ("brent_futures", "brent"), ("ovx", "wti")]
)
def test_real_driver_dated_a_day_early_is_detected(real_snapshot, driver, market):
    series = {market: real_snapshot[market], driver: real_snapshot[driver].shift(-1).dropna()}
    assert load_snapshot(series, PARAMS, TODAY).is_mistimed(driver, market)


@pytest.mark.parametrize("market", ["wti", "brent"])
def test_real_monday_dated_weekly_bars_need_a_lag_that_reaches_friday(real_snapshot, market):
    bars = real_snapshot["wti_futures"].resample("W-FRI").last().shift(-4, freq="D")
    series = {market: real_snapshot[market], "bars": bars}
    snapshots = [load_snapshot(series, with_entries(bars={"lag": lag}), TODAY) for lag in range(6)]
    assert [lag for lag in range(6) if snapshots[lag].is_mistimed("bars", market)] == [1, 2, 3]


def test_inputs_are_read_on_first_use_and_once(make_random_walk, tmp_path):
    make_random_walk().to_csv(tmp_path / "wti.csv")
    (tmp_path / "gpr.csv").write_text("<html>")
    snapshot = load_snapshot(tmp_path, PARAMS, TODAY)
    assert list(snapshot) == ["gpr", "wti"] and snapshot["wti"] is snapshot["wti"]
    with pytest.raises(OilcastError, match=r"gpr\.csv"):
        snapshot["gpr"]
    with pytest.raises(OilcastError, match="Did you mean 'wti'"):
        snapshot["wit"]


def test_loaded_snapshot_can_be_pickled(make_random_walk):
    snapshot = load_snapshot(make_random_walk().rename("wti"), PARAMS, TODAY)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(snapshot))["wti"], snapshot["wti"])


def test_loading_does_not_import_great_expectations(make_random_walk, tmp_path):
    make_random_walk().to_csv(tmp_path / "wti.csv")
    code = "import sys; from oilcast import api; api.list_data(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "oilcast.data.validation.rules" in modules and not {"great_expectations", "dvc", "mlflow"} & set(
        modules
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: s.rename("WTI"),
        lambda s: {"wti": s[::-1]},
        lambda s: {"wti": s.astype("Sparse[float]")},
        lambda s: {"wti": s.asfreq("D").ffill()},
        lambda s: {"wti": s.tz_localize("Asia/Tokyo")},
        lambda s: {"wti": s.set_axis(s.index.date)},
        lambda s: {"wti": s.to_period("D")},
        lambda s: {"wti": pd.DataFrame({"Open": s + 1, "Close": s})},
        lambda s: s.asfreq("D").to_frame("wti"),
        lambda s: s.rename("wti").reset_index(),
        lambda s: s.reset_index().assign(series="wti"),
    ],
)
def test_pandas_objects_give_the_same_series(make_random_walk, convert):
    prices = make_random_walk() * np.pi
    assert load_snapshot(convert(prices), PARAMS, TODAY)["wti"].to_dict() == prices.to_dict()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.Series([1.0]), "no name"),
        ({"WTI price": pd.Series([1.0])}, "'WTI price'"),
        ({"wti": [1.0]}, "is a list"),
        ({"wti": pd.Series([70.5, 71.5])}, r"data\['wti'\]"),
        ({}, "no series"),
        (3, "expected a directory"),
    ],
)
def test_invalid_source_is_explained(source, message):
    with pytest.raises(OilcastError, match=message):
        dict(load_snapshot(source, PARAMS, TODAY))


def test_stray_files_are_reported(make_random_walk, tmp_path):
    for name in ("wti", "wti_old", "gasoil", "jet"):
        make_random_walk().to_csv(tmp_path / f"{name}.csv")
    for name in ("meta.json", "wti.zip", "My backup.zip"):
        (tmp_path / name).write_text("{}")
    snapshot = load_snapshot(tmp_path, PARAMS, TODAY)
    assert list(snapshot) == ["gasoil", "jet", "wti"]
    assert [" ".join(note.split()[:3]) for note in snapshot.notes] == [
        "gasoil.csv has no",
        "meta.json is ignored:",
        "wti_old.csv is ignored",
    ]
    assert "wti_old" in load_snapshot(tmp_path, with_entries(wti_old={}), TODAY)


def test_series_with_an_entry_may_be_named_like_a_curve(make_random_walk, tmp_path):
    make_random_walk().to_csv(tmp_path / "yield_curve.csv")
    snapshot = load_snapshot(tmp_path, with_entries(yield_curve={}), TODAY)
    assert list(snapshot) == ["yield_curve"] and not snapshot.curves


@pytest.mark.parametrize("alias", ["MS", "ME", "W-MON"])
@pytest.mark.parametrize("coarse_row_count", [150, 1500])
def test_lower_frequency_start_is_dropped(make_random_walk, alias, coarse_row_count):
    prices = make_random_walk(coarse_row_count + 600, start="2010-01-04")
    daily = prices[coarse_row_count:]
    averages = prices[:coarse_row_count].resample(alias).mean()
    snapshot = load_snapshot(
        {"wti": pd.concat([averages[averages.index < daily.index[0]], daily])}, PARAMS, TODAY
    )
    pd.testing.assert_series_equal(
        snapshot["wti"][-598:], daily[-598:], check_names=False, check_freq=False, check_index_type=False
    )
    assert snapshot["wti"].index[0] >= daily.index[0] and "daily only from" in snapshot.notes[0]


@pytest.mark.parametrize("name", ["wti", "ovx"])
def test_lower_frequency_end_is_rejected(make_random_walk, name):
    prices = make_random_walk()
    with pytest.raises(OilcastError, match="not daily like the rest"):
        dict(load_snapshot({name: pd.concat([prices[:550], prices[550::5]])}, PARAMS, TODAY))


def test_running_month_is_dropped(make_random_walk):
    prices = make_random_walk(100, start="2015-01-01", step="MS").rename("brent")
    assert len(load_snapshot(prices, PARAMS, dt.date(2023, 4, 30))["brent"]) == 99
    assert len(load_snapshot(prices, PARAMS, dt.date(2023, 5, 1))["brent"]) == 100


@pytest.mark.parametrize(
    ("alias", "entry", "real_time", "expected"),
    [
        ("B", {"lag": 2}, False, "2024-01-03"),
        ("B", {"release": "eia_weekly"}, False, "2024-01-01"),
        ("B", {"release": "eia_weekly"}, True, "2024-01-04"),
        ("W-MON", {}, False, "2024-01-05"),  # a bar that is dated at its first day
        ("W-MON", {"lag": 1}, False, "2024-01-02"),
        ("W-MON", {"role": "both", "lag": 1}, False, "2024-01-06"),
        ("MS", {"lag": 10}, False, "2024-02-10"),
        ("QS", {"lag": 30}, False, "2024-04-30"),
    ],
)
def test_first_known_date(make_random_walk, alias, entry, real_time, expected):
    snapshot = Snapshot({"x": make_random_walk(8, start="2024-01-01", step=alias)})
    assert snapshot.get_known_dates("x", SeriesParams(**entry), real_time)[0] == np.datetime64(expected)


def test_as_of_hides_unreleased_values(make_random_walk):
    prices = make_random_walk()
    snapshot = load_snapshot({"wti": prices, "ovx": prices, "dollar": prices}, PARAMS, TODAY)
    for real_time, expected in ((False, ["03-15", "03-15", "03-07"]), (True, ["03-07", "03-15", "03-07"])):
        known = snapshot.as_of(dt.date(2022, 3, 15), PARAMS, real_time)
        assert [f"{values.index[-1]:%m-%d}" for values in known.values()] == expected


def test_file_with_release_dates_gives_first_values(tmp_path):
    (tmp_path / "gdp.csv").write_text(
        "observation_date,realtime_start,value\n"
        "2023-07-01,2023-10-26,100\n2023-07-01,2024-05-30,103\n2023-10-01,2024-01-25,101\n"
        "2024-01-01,2024-04-25,102\n2024-01-01,2024-05-30,104\n"
    )
    params = with_entries(gdp={})
    snapshot = load_snapshot(tmp_path, params, TODAY)
    assert snapshot["gdp"].tolist() == [100, 101, 102]
    known_dates = snapshot.get_known_dates("gdp", params.get_series("gdp"))
    assert known_dates.astype(str).tolist() == ["2023-10-26", "2024-01-25", "2024-04-25"]
    for date, expected in {"04-24": [100, 101], "05-29": [100, 101, 102], "05-30": [100, 101, 104]}.items():
        assert snapshot.as_of(np.datetime64(f"2024-{date}"), params)["gdp"].tolist() == expected


@pytest.mark.parametrize(("release", "last_usable_date"), [("eia_weekly", "01-02"), ("same_day", "12-26")])
def test_default_staleness_covers_the_release_schedule(make_random_walk, release, last_usable_date):
    params = with_entries(brent={"role": "market"}, wti={"role": "driver", "release": release})
    wti = make_random_walk(seed=1)[:"2022-12-19"]
    snapshot = load_snapshot({"brent": make_random_walk(), "wti": wti}, params, TODAY)
    published = next(build_all_histories(snapshot, params)).published["wti"].dropna()
    assert (f"{published.index[-1]:%m-%d}", published.iloc[-1]) == (last_usable_date, wti.iloc[-1])


def test_quarterly_driver_stays_in_use_until_the_next_release(make_random_walk):
    params, gdp = with_entries(gdp={"lag": 30}), make_random_walk(16, start="2020-01-01", step="QS")
    snapshot = load_snapshot({"wti": make_random_walk(), "gdp": gdp}, params, TODAY)
    published = next(build_all_histories(snapshot, params)).published["gdp"]
    assert published.notna().all() and get_stale_days(gdp, params.get_series("gdp")) > 92
    assert published[["2021-04-29", "2021-04-30"]].tolist() == gdp[["2020-10-01", "2021-01-01"]].tolist()


@pytest.mark.parametrize(
    ("transform", "expected"),
    [("event", ["2022-03-02", "2022-06-06"]), ("scheduled", ["2022-03-01", "2022-06-03"])],
)
def test_event_list_becomes_an_indicator(make_random_walk, tmp_path, transform, expected):
    make_random_walk().to_csv(tmp_path / "wti.csv")
    (tmp_path / "opec.csv").write_text("date\n2022-03-02\n2022-06-05\n2030-01-01\n")
    params = with_entries(opec={"transform": transform})
    indicator = next(build_all_histories(load_snapshot(tmp_path, params, TODAY), params)).drivers["opec"]
    assert to_days(indicator.index[indicator == 1]).astype(str).tolist() == expected
    assert indicator[expected[0] :].isin([0, 1]).all()


@pytest.mark.parametrize(
    "misdate",
    [
        lambda s: s.shift(-1).dropna(),
        lambda s: s.shift(-3).dropna(),
        lambda s: pd.concat([s[:-60], s.shift(-1)[-60:-1]]),
        lambda s: s.resample("W-FRI").last().shift(-6, freq="D")[1:],
        lambda s: s.resample("W-FRI").last().shift(-4, freq="D"),  # Monday's date, Friday's close
    ],
)
def test_misdated_driver_is_kept_out_until_its_timing_is_settled(make_random_walk, misdate):
    prices = make_random_walk(1000)
    futures = misdate(prices + np.random.default_rng(5).normal(0, 0.1, 1000))

    def load_history(**entry):
        params = with_entries(lead=entry)
        snapshot = load_snapshot({"wti": prices, "lead": futures}, params, TODAY)
        return next(build_all_histories(snapshot, params)), snapshot.notes

    lag = int(len(futures) < 500)
    history, notes = load_history(lag=lag)
    assert "lead" not in history.list_usable_drivers()
    assert len(notes) == 1 and "series.lead.lag" in notes[0]
    for entry in ({"lag": 7}, {"lag": lag, "timing_verified": True}):
        history, notes = load_history(**entry)
        assert history.list_usable_drivers() == ("lead",) and notes == []
