import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated import make_walk_forward
from typer.testing import CliRunner
from workspaces import SERIES, make_workspace, set_params, write_data

from oilcast import api
from oilcast.cli.main import app
from oilcast.environment import create_context
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.production.monitoring.ledger import append_to_ledger
from oilcast.production.monitoring.monitor import build_check_table, run_checks

BRENT = SERIES["brent"]


def fill_ledger(
    directory, market, start, end, samplings=("daily",), transform=lambda table: table, drivers=""
):
    """Record garch's forecast from each date between `start` and `end`."""
    context = create_context(directory=directory)
    walk = make_walk_forward("garch", context.snapshot, market, params=context.params, cache=context.cache)
    table = walk.backtest(samplings, start=dt.date.fromisoformat(start), every_origin=True)
    table = (
        transform(table[table["origin"].between(start, end)])
        .copy()
        .assign(version=1, drivers=drivers, stale_drivers="")
    )
    for _, rows in table.groupby("origin"):
        append_to_ledger(context.workspace, rows, context.now)


def check_on(directory, today):
    """The monitor's table with the clock set to `today`. Unlike `as_of`, that hides no data."""
    context = replace(create_context(directory=directory), now=dt.datetime.fromisoformat(today).astimezone())
    return build_check_table(run_checks(context))


def list_alarms(table):
    return sorted(set(table.loc[table["alarm"], "check"]))


def test_healthy_ledger_is_scored_at_every_horizon(tmp_path, monkeypatch):
    monkeypatch.chdir(make_workspace(tmp_path, until="2016-01-15", with_database=False))
    fill_ledger(tmp_path, "brent", "2015-10-12", "2016-01-15", ("daily", "weekly"))
    table = api.monitor(dt.date(2016, 1, 15))
    statuses = table[table["check"].isin(["calibration", "skill"])].groupby(["sampling", "horizon"])["status"]
    expected = {("daily", 1): "ok", ("daily", 5): "ok", ("weekly", 1): "ok"}
    assert len(statuses) == 8
    for task, status in statuses:
        assert list(status) == [expected.get(task, "not enough data")] * 2
    assert table.query("check == 'skill'")["detail"].iloc[0].endswith("1.000 of garch's")

    result = CliRunner().invoke(app, ["monitor", "--as-of", "2016-01-15"])
    assert (result.exit_code, "of 60 outcomes" in result.stdout) == (0, True)
    assert "horizons 10, 21: 6 of 10 outcomes at horizon 10" in result.stdout
    result = CliRunner().invoke(app, ["monitor"])
    assert (result.exit_code, result.stdout.split()[:4]) == (3, ["ALARM", "brent", "all", "freshness"])


def test_first_forecast_reports_not_enough_data_instead_of_ok(trained_workspace):
    table = check_on(trained_workspace, "2015-11-21")
    assert set(table.loc[table["status"] == "ok", "check"]) == {"freshness", "drift"}
    assert set(table["status"]) == {"ok", "not enough data"}


def test_one_extreme_week_raises_an_alarm_at_once(workspace_root):
    """The only forecast is a week old, as with weekly spot prices and no futures."""
    factors = np.where(BRENT.index > "2015-11-23", 1.2, 1)
    write_data(workspace_root, SERIES | {"brent": BRENT * factors}, until="2015-11-27")
    finding = check_on(workspace_root, "2015-11-28").set_index("check").loc["exceedance"]
    assert finding["alarm"]
    assert "daily forecast for 2015-11-27 from 2015-11-20" in finding["detail"]


@pytest.mark.parametrize(("factor", "expected"), [(1.0, "ok"), (1.2, "alarm")])
def test_futures_raise_an_alarm_before_spot_is_published(workspace_root, factor, expected):
    futures = BRENT[:"2015-11-23"] * np.where(BRENT[:"2015-11-23"].index == "2015-11-23", factor, 1)
    futures.to_csv(workspace_root / "data" / "brent_futures.csv")
    set_params(workspace_root, series={"brent": {"role": "both"}, "wti": {}, "ovx": {}, "brent_futures": {}})
    table = check_on(workspace_root, "2015-11-23")
    assert table.set_index("check").loc["futures", "status"] == expected
    assert "the data reaches 2015-11-23; run `oilcast update`" in " ".join(table["detail"])


def test_benchmarks_get_no_more_information_than_the_nowcast(tmp_path):
    def add_nowcast_error(table):
        errors = 2 * np.sin(table["origin"].dt.day_of_year)
        return table.assign(**{name: table[name] + errors for name in ("last", "mean", *QUANTILE_COLUMNS)})

    make_workspace(tmp_path, with_database=False)
    fill_ledger(tmp_path, "brent", "2015-10-19", "2015-11-20", transform=add_nowcast_error)
    finding = check_on(tmp_path, "2015-11-20").query("check == 'skill'").iloc[0]
    assert (finding["status"], finding["detail"].endswith("1.000 of garch's")) == ("ok", True)


@pytest.mark.parametrize(
    ("entry", "monitor", "last_price", "first_alarm"),
    [
        ({}, {}, "2015-11-16", "2015-11-27"),  # due on Wednesday 25 November
        ({}, {}, "2015-08-31", "2015-09-12"),  # Labor Day delays the release to Thursday
        ({"release": "same_day"}, {}, "2015-11-13", "2015-11-18"),
        ({}, {"stale": 3}, "2015-11-16", "2015-11-20"),
    ],
)
def test_freshness_follows_the_release_schedule(workspace_root, entry, monitor, last_price, first_alarm):
    write_data(workspace_root, until=last_price)
    set_params(
        workspace_root, series={"brent": {"role": "both", **entry}, "wti": {}, "ovx": {}}, monitor=monitor
    )
    (workspace_root / "ledger" / "brent-2015.csv").unlink()
    fill_ledger(workspace_root, "brent", last_price, last_price)
    previous_day = str((pd.Timestamp(first_alarm) - pd.Timedelta(days=1)).date())
    alarms = [list_alarms(check_on(workspace_root, date)) for date in (previous_day, first_alarm)]
    assert alarms == [[], ["freshness"]]


@pytest.mark.parametrize(
    ("driver", "today", "expected"),
    [
        ("wti", "2015-11-17", []),  # eight days old, on the eve of its weekly release
        ("wti", "2015-11-20", ["freshness"]),
        ("ovx", "2015-11-17", ["freshness"]),
        ("vix", "2015-11-17", ["freshness"]),  # no file
    ],
)
def test_stale_driver_is_an_alarm_unless_its_release_is_pending(tmp_path, driver, today, expected):
    series = {name: values[: today if name == "brent" else "2015-11-09"] for name, values in SERIES.items()}
    make_workspace(tmp_path, series, with_database=False)
    fill_ledger(tmp_path, "brent", today, today, drivers=driver)
    assert list_alarms(check_on(tmp_path, today).query("check == 'freshness'")) == expected


def test_march_2020_raises_alarms_from_its_first_day(real_data, tmp_path, monkeypatch):
    series = {"wti": api.read_series(real_data / "markets" / "wti.csv")}
    monkeypatch.chdir(make_workspace(tmp_path, series, "2020-06-30", with_database=False))
    set_params(tmp_path, series={"wti": {"role": "market"}})
    fill_ledger(tmp_path, "wti", "2020-01-02", "2020-06-30")
    dates = ("2020-01-31", "2020-02-26", "2020-03-09", "2020-03-31", "2020-06-30")
    assert {date: list_alarms(api.monitor(dt.date.fromisoformat(date))) for date in dates} == {
        "2020-01-31": [],
        "2020-02-26": [],
        "2020-03-09": ["exceedance"],
        "2020-03-31": ["calibration", "drift", "exceedance"],
        "2020-06-30": [],
    }
