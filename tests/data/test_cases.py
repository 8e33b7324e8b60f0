"""Files in the shapes that users bring, from OILCAST_TEST_DATA."""

import datetime as dt

import pandas as pd
import pytest

from oilcast import api
from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.snapshot import load_snapshot
from oilcast.data.storage.store import plan_update
from oilcast.errors import OilcastError
from oilcast.features.builder import build_all_histories
from oilcast.params import load_params
from oilcast.params.series import SeriesParams

PARAMS, TODAY = load_params(), dt.date(2026, 6, 1)


@pytest.fixture
def store_curve(real_data, tmp_path):
    def store_file(name, **options):
        table = read_curve_table(real_data / "cases/curves" / name, SeriesParams(**options))
        curve_name = "gas_curve" if name.startswith("gas") else "wti_curve"
        update = plan_update(tmp_path, curve_name, table, PARAMS, TODAY, "add")
        (tmp_path / f"{curve_name}.parquet").write_bytes(update.content)
        (curve,) = load_snapshot(tmp_path, PARAMS, TODAY).curves.values()
        return curve.to_frame().drop(columns="expiry").astype({"date": str}).to_numpy().tolist()

    return store_file


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CLX25.csv", {}),
        ("agency_api_futures.json", {}),
        ("agency_futures_workbook.xlsx", {"column": "Crude"}),
        ("exchange_settlement_report.csv", {"column": "CL", "date_order": "mdy"}),
        ("gas_november_expiry.csv", {}),
        ("generics_with_tickers.csv", {}),
        ("long_with_continuous_ticker.csv", {"column": "CL"}),
    ],
)
def test_curve_file_gives_the_expected_rows(real_data, store_curve, name, options):
    expected = pd.read_csv((real_data / "cases/curves" / name).with_suffix(".expected.csv"))
    assert store_curve(name, **options) == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("generics_rolled_early.csv", "do not roll when contracts expire"),
        ("monthly_average_curve.csv", "monthly, like averages"),
        ("undated_curve_snapshot.csv", "not those of the settlements"),
    ],
)
def test_curve_file_without_dated_settlements_is_rejected(store_curve, name, message):
    with pytest.raises(OilcastError, match=message):
        store_curve(name)


def test_daily_rows_with_some_intraday_bars(real_data):
    series = api.read_series(real_data / "cases/daily_with_some_intraday.csv")
    assert (len(series), series.iloc[-4:].tolist()[2:]) == (40, [57.05, 56.36])


def test_rebased_index_has_no_crash(real_data, tmp_path):
    (tmp_path / "wti.csv").symlink_to(real_data / "markets/wti.csv")
    (tmp_path / "output.csv").symlink_to(real_data / "cases/vintages_rebased_index.csv")
    params = PARAMS.model_copy(update={"series": {"output": SeriesParams(lag=14)}})
    changes = next(build_all_histories(load_snapshot(tmp_path, params, TODAY), params)).drivers["output"]
    assert changes["2024-10-17"] == pytest.approx(0.0018, abs=5e-5) and changes.abs().max() < 0.01


def test_late_first_vintage_is_reported(real_data, workspace_directory):
    result = api.add_data("output", real_data / "cases/vintages_late_first_vintage.csv", role="driver")
    assert result.models == () and "count only from 2025-07-17" in result.notes[0]


def test_gas_and_reference_series_load_without_entries(real_data, tmp_path):
    for path in (*real_data.glob("gas/*"), *real_data.glob("finance/*")):
        (tmp_path / path.name).symlink_to(path)
    snapshot = load_snapshot(tmp_path, PARAMS, TODAY)
    (history,) = build_all_histories(snapshot, PARAMS)
    assert (history.market, list(history.drivers), history.curve.rule, snapshot.notes) == (
        "gas",
        [],
        "ng",
        [],
    )
    known = snapshot.as_of(dt.date(2026, 1, 9), PARAMS)
    assert known.get_interest_rates().iloc[-1] == pytest.approx(0.0352)
    assert known.get_exchange_rates("EUR").iloc[-1] == 1.1634
    released = snapshot.as_of(dt.date(2026, 1, 9), PARAMS, real_time=True)
    assert [str(released[name].index[-1].date()) for name in ("usd_rate", "eurusd")] == [
        "2026-01-08",
        "2026-01-02",
    ]
