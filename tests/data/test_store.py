import datetime as dt

import numpy as np
import pandas as pd
import pytest

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.reader import parse_series, read_series
from oilcast.data.snapshot import load_snapshot
from oilcast.data.storage.directory import get_vintages_path
from oilcast.data.storage.store import plan_update, write_update
from oilcast.errors import OilcastError
from oilcast.features.builder import build_all_histories
from oilcast.markets.curves import Curve
from oilcast.params import load_params
from oilcast.params.series import SeriesParams
from oilcast.workspace.paths import Workspace

PARAMS, TODAY = load_params(), dt.date(2026, 6, 1)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, tmp_path / "params.yaml")


@pytest.fixture
def store_series(workspace):
    """Stores `values` on the day after their last date, unless `today` is given."""

    def store_values(name, values, mode="fetch", today=None):
        spec, today = PARAMS.get_series(name), today or values.index[-1].date() + dt.timedelta(1)
        parsed = parse_series(values.to_csv().encode(), name, spec)
        update = plan_update(workspace.data, name, parsed, PARAMS, today, mode)
        write_update(workspace, update)
        return update

    return store_values


@pytest.fixture
def load(workspace):
    return lambda: load_snapshot(workspace.data, PARAMS, TODAY)


def replace_value(series, index, value):
    return series.mask(series.index == series.index[index], value)


def test_revisions_change_no_past_value(make_random_walk, store_series, load, workspace):
    random, source = np.random.default_rng(0), make_random_walk(level=100)
    first_values = source[:570].copy()
    store_series("ovx", source[:570])
    for row_count in range(571, 600, 4):
        source.iloc[random.integers(0, row_count - 4, 5)] *= 1.1
        assert "revised" in store_series("ovx", source[:row_count]).summary
        first_values = first_values.combine_first(source[:row_count])
        assert load()["ovx"].to_dict() == first_values.to_dict()
    assert read_series(workspace.data / "ovx.csv").to_dict() == source[:599].to_dict()
    assert not store_series("ovx", source[:599]).changed


def test_revision_of_this_year_counts_from_its_date(make_random_walk, store_series, load):
    prices = make_random_walk()
    store_series("wti", prices[:-1])
    store_series("wti", replace_value(replace_value(prices, -2, prices.iloc[-2] + 1), 10, 71))
    day = prices.index[-1].date()
    assert load().as_of(day, PARAMS)["wti"].to_dict() == prices.to_dict()
    revised = load().as_of(day + dt.timedelta(1), PARAMS)["wti"]
    assert revised.to_dict() == replace_value(prices, -2, prices.iloc[-2] + 1).to_dict()


@pytest.mark.parametrize("factor", [1, 0.995, 0.5])
def test_noise_dividends_and_splits_are_not_revisions(make_random_walk, store_series, load, factor):
    closes, noise = make_random_walk() * np.pi, 1 + np.random.default_rng(0).normal(0, 1e-5, 600)
    store_series("ai", closes[:-1])
    assert not store_series("ai", (closes * noise * factor)[:-1]).changed
    assert store_series("ai", closes * noise * factor).summary.endswith("; 1 new")
    assert load()["ai"][:-1].to_dict() == closes[:-1].to_dict()
    assert load()["ai"].iloc[-1] == pytest.approx(closes.iloc[-1], rel=1e-4)


@pytest.mark.parametrize("method", ["edit", "add", "correct"])
def test_correction_takes_effect_and_survives_fetches(
    make_random_walk, store_series, load, workspace, method
):
    source = make_random_walk(level=2500)
    corrected = replace_value(source, 100, round(source.iloc[100] + 0.01, 2))
    store_series("wti", source[:-2])
    if method == "edit":
        corrected[:-2].to_csv(workspace.data / "wti.csv")
    else:
        store_series("wti", corrected[:-2] if method == "add" else corrected[100:101], method, TODAY)
    assert load()["wti"].to_dict() == corrected[:-2].to_dict()
    for values in (source[:-1], source):
        assert store_series("wti", values).summary.endswith("; 1 new")
    assert load()["wti"].to_dict() == corrected.to_dict() == read_series(workspace.data / "wti.csv").to_dict()


def test_correct_applies_an_earlier_revision_to_the_past(make_random_walk, store_series, load):
    prices = make_random_walk()
    revised = replace_value(prices, 100, prices.iloc[100] + 1)
    store_series("wti", prices[:-1])
    store_series("wti", revised, "add")
    assert not store_series("wti", revised, "add").changed and load()["wti"].to_dict() == prices.to_dict()
    store_series("wti", revised, "correct")
    assert load()["wti"].to_dict() == revised.to_dict()


def test_invalid_revision_is_rejected(make_random_walk, store_series):
    prices = make_random_walk()
    store_series("wti", prices[:-1])
    with pytest.raises(OilcastError, match="decimal point"):
        store_series("wti", replace_value(prices, 100, prices.iloc[100] * 100))


def test_real_time_uses_fetch_dates_but_not_those_of_a_backfill(make_random_walk, store_series, load):
    values = make_random_walk()
    store_series("ovx", values[:300])
    store_series("ovx", values, today=values.index[-1].date() + dt.timedelta(3))
    spec, dates = PARAMS.get_series("ovx"), values.index.to_numpy().astype("datetime64[D]")
    np.testing.assert_array_equal(load().get_known_dates("ovx", spec), dates)
    delays = (load().get_known_dates("ovx", spec, real_time=True) - dates).astype(int)
    assert delays[-1] == 3 and not delays[:-5].any()


def test_average_of_a_running_month_is_not_kept(make_random_walk, store_series, load):
    averages = make_random_walk(100, start="2015-01-01", step="MS")
    store_series("brent", averages[:-1], today=dt.date(2023, 4, 2))
    store_series("brent", replace_value(averages, -1, averages.iloc[-1] + 2), today=dt.date(2023, 4, 10))
    store_series("brent", averages.shift(14, freq="D"), today=dt.date(2023, 5, 3))
    assert load()["brent"].to_dict() == averages.to_dict()


def test_daily_prices_replace_their_monthly_averages(make_random_walk, store_series, load):
    prices = make_random_walk(1500, start="2015-01-01")
    store_series("brent", prices.resample("MS").mean(), today=TODAY)
    with pytest.raises(OilcastError, match="lacks"):
        store_series("brent", prices[500:])
    assert "it was monthly" in store_series("brent", prices).summary
    assert load()["brent"].to_dict() == prices.to_dict()


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda s: s * 1.05, "another series"),
        (lambda s: s / 42, "another series or unit"),
        (lambda s: s[:-1], "before the file does"),
        (lambda s: s.resample("W-FRI").last(), "is weekly"),
    ],
)
def test_foreign_or_older_response_is_rejected(make_random_walk, store_series, convert, message):
    store_series("wti", make_random_walk())
    with pytest.raises(OilcastError, match=message):
        store_series("wti", convert(make_random_walk()))


def test_damaged_file_is_restored_from_its_vintages(make_random_walk, store_series, load, workspace):
    prices = make_random_walk()
    store_series("wti", prices)
    (workspace.data / "wti.csv").write_bytes(b"")
    assert store_series("wti", prices[-10:]).changed
    assert load()["wti"].to_dict() == prices.to_dict()
    get_vintages_path(workspace.data, "wti").write_bytes(b"PAR1")
    with pytest.raises(OilcastError, match=r"wti\.parquet is damaged"):
        load()["wti"]


def test_released_vintages_accumulate(workspace, load):
    rows = ["2024-01-01,2024-02-05,10", "2024-02-01,2024-03-05,11", "2024-02-01,2024-04-05,11.1"]
    rows += ["2024-03-01,2024-04-05,12", "2024-04-01,2024-05-06,13"]
    spec = PARAMS.get_series("ets")
    for lines, expected in ((rows[:2], True), (rows[2:], True), (rows, False)):
        parsed = parse_series("\n".join(["date,release_date,value", *lines]).encode(), "ets", spec)
        update = plan_update(workspace.data, "ets", parsed, PARAMS, TODAY)
        write_update(workspace, update)
        assert update.changed == expected
    assert load()["ets"].tolist() == [10, 11, 12, 13]
    assert str(load().get_known_dates("ets", spec)[-1]) == "2024-05-06"


def test_fetched_curve_keeps_expired_contracts_and_stored_settlements(
    make_random_walk, store_series, load, workspace
):
    spot = make_random_walk()
    store_series("wti", spot)

    def store_curve(symbols, last_date, mode="fetch", shift=0.0):
        table = pd.DataFrame({symbol: spot[:last_date] + ord(symbol[2]) % 5 + shift for symbol in symbols})
        update = plan_update(
            workspace.data, "wti_curve", read_curve_table(table.round(2)), PARAMS, TODAY, mode
        )
        write_update(workspace, update)
        return update

    store_curve(["CLJ23", "CLK23"], "2023-03-21")
    past = load().curves["wti"].to_frame()
    store_curve(["CLK23", "CLM23"], "2023-03-31", shift=0.01)
    curve = load().curves["wti"]
    assert len(curve.to_frame().merge(past)) == len(past)
    last_dates = curve.to_frame().groupby("contract")["date"].max().dt.strftime("%m-%d").to_dict()
    assert last_dates == {"2023-04": "03-21", "2023-05": "03-31", "2023-06": "03-31"}
    assert not store_curve(["CLK23", "CLM23"], "2023-03-31").changed
    assert "corrected" in store_curve(["CLK23"], "2023-03-31", "add", shift=0.05).summary
    with pytest.raises(OilcastError, match="another curve"):
        store_curve(["CLK23"], "2023-03-31", "add", shift=5)


def test_series_as_a_release_stored_it_opens_whole_and_is_extended(
    make_random_walk, store_series, load, workspace
):
    prices = make_random_walk()
    store_series("wti", prices[:-1])
    path = get_vintages_path(workspace.data, "wti")
    vintages = pd.read_parquet(path)
    vintages.attrs = {}
    vintages.to_parquet(path)
    (workspace.data / "wti.csv").unlink()
    prices[:-1].to_excel(workspace.data / "wti.xlsx")  # the user's file, unconverted
    assert load()["wti"].to_dict() == prices[:-1].to_dict()
    store_series("wti", prices[-5:])
    assert load()["wti"].to_dict() == prices.to_dict() and not (workspace.data / "wti.xlsx").exists()


@pytest.mark.parametrize(("transform", "expected"), [("return", 0.01), ("change", 0.8)])
def test_change_of_a_rebased_driver_is_taken_within_one_vintage(
    make_random_walk, tmp_path, transform, expected
):
    make_random_walk().to_csv(tmp_path / "wti.csv")
    (tmp_path / "output.csv").write_text(
        "date,release_date,value\n2022-01-01,2022-02-15,99\n2022-02-01,2022-03-15,100\n"
        "2022-01-01,2022-04-14,79.2\n2022-02-01,2022-04-14,80\n2022-03-01,2022-04-14,80.8\n"
    )
    params = PARAMS.model_copy(update={"series": {"output": SeriesParams(transform=transform)}})
    snapshot = load_snapshot(tmp_path, params, TODAY)
    for known in (snapshot, snapshot.as_of(dt.date(2022, 5, 2), params)):
        changes = next(build_all_histories(known, params)).drivers["output"]
        assert changes["2022-04-14"] == pytest.approx(expected)


def test_outlier_that_a_release_stored_is_omitted_and_blocks_no_fetch(
    make_random_walk, store_series, load, workspace
):
    spot = make_random_walk()[:"2023-03-31"]
    store_series("wti", spot)
    table = pd.DataFrame(dict.fromkeys(("2023-05", "2023-06", "2023-07"), spot["2023-03":]))
    rows = table[:-1].rename_axis(columns="contract").stack().rename("settlement").reset_index()
    rows.loc[4, "settlement"] = 16.92
    Curve.from_frame(rows, "cl").to_frame().to_parquet(workspace.data / "wti_curve.parquet")
    write_update(
        workspace, plan_update(workspace.data, "wti_curve", read_curve_table(table[-2:]), PARAMS, TODAY)
    )
    snapshot = load()
    assert (
        len(snapshot.curves["wti"].to_frame()) == table.size - 1 and "16.92 for 2023-06" in snapshot.notes[0]
    )
    write_update(workspace, plan_update(workspace.data, "wti_curve", read_curve_table(table), PARAMS, TODAY))
    assert load().curves["wti"].settlements.tolist() == table.to_numpy().tolist()


def test_write_that_exceeds_the_file_size_limit_changes_nothing(make_random_walk, store_series, workspace):
    resource = pytest.importorskip("resource")
    prices = make_random_walk(3000, start="2010-01-04")
    store_series("wti", prices[:600])
    expected = {path: path.read_bytes() for path in workspace.data.rglob("*.*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))  # fits the vintages, but not the CSV file
    try:
        with pytest.raises(OSError, match=r"wti\.csv"):
            store_series("wti", prices)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in workspace.data.rglob("*.*")} == expected
