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
from oilcast.models.levels import PERCENTILES
from oilcast.production.monitoring.ledger import append_to_ledger
from oilcast.production.monitoring.monitor import build_check_table, run_checks
from oilcast.production.monitoring.outcomes import load_live_records
from oilcast.tracking.versions import RegisteredModel, Version

BRENT = SERIES["brent"]


def fill_ledger(
    directory,
    market,
    start,
    end,
    samplings=("daily",),
    transform=lambda table: table,
    drivers="",
    alias="champion",
):
    """Record garch's forecast from each date between `start` and `end`."""
    context = create_context(directory=directory)
    walk = make_walk_forward("garch", context.snapshot, market, params=context.params, cache=context.cache)
    table = walk.backtest(samplings, start=dt.date.fromisoformat(start), every_origin=True)
    table = (
        transform(table[table["origin"].between(start, end)])
        .copy()
        .assign(version=1, drivers=drivers, stale_drivers="", observed_date=lambda table: table["origin"])
    )
    for _, rows in table.groupby("origin"):
        append_to_ledger(context.workspace, rows, context.now, alias)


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
    set_params(
        workspace_root,
        series={"brent": {"role": "both"}, "wti": {"role": "driver"}, "ovx": {}, "brent_futures": {}},
    )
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
        workspace_root,
        series={"brent": {"role": "both", **entry}, "wti": {"role": "driver"}, "ovx": {}},
        monitor=monitor,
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


def test_as_of_hides_prices_that_were_not_yet_released(workspace_root):
    factors = np.where(BRENT.index > "2015-11-23", 1.2, 1)
    write_data(workspace_root, SERIES | {"brent": BRENT * factors}, until="2015-12-04")
    before, after = (api.monitor(dt.date(2015, 12, day)).set_index("check") for day in (1, 2))
    assert "the last price is of 2015-11-23" in before.loc[["freshness"], "detail"].iloc[0]
    assert [table.loc["exceedance", "alarm"] for table in (before, after)] == [False, True]


@pytest.mark.parametrize(("standard_error", "miss_count", "expected"), [(1.0, 0, "ok"), (0.2, 10, "alarm")])
def test_nowcasts_are_checked_against_their_standard_errors(tmp_path, standard_error, miss_count, expected):
    def add_nowcast_error(table):
        errors = table["origin"].dt.day_of_year % 2  # 1 on 10 of the 20 days
        return table.assign(last=table["last"] + errors, nowcast_error=standard_error)

    make_workspace(tmp_path, with_database=False)
    fill_ledger(tmp_path, "brent", "2015-10-26", "2015-11-20", transform=add_nowcast_error)
    result = check_on(tmp_path, "2015-11-20").set_index("check").loc["nowcast"]
    assert (result["status"], result["detail"].split(" nowcasts")[0]) == (expected, f"{miss_count} of 20")


@pytest.mark.parametrize(("foresight", "expected"), [(0.5, "alarm"), (-0.5, "ok")])
def test_challenger_is_compared_with_the_champion_on_issued_forecasts(tmp_path, foresight, expected):
    def shift_towards_outcome(table):
        shift = foresight * (table["actual"] - table["last"]).fillna(0)
        return table.assign(model="other", **{name: table[name] + shift for name in QUANTILE_COLUMNS})

    make_workspace(tmp_path, with_database=False)
    fill_ledger(tmp_path, "brent", "2015-10-12", "2015-11-20")
    fill_ledger(
        tmp_path, "brent", "2015-10-26", "2015-11-20", transform=shift_towards_outcome, alias="challenger"
    )
    losses = []
    for path in ("challenger/brent-2015.csv", "brent-2015.csv"):
        rows = pd.read_csv(tmp_path / "ledger" / path).query(
            "horizon == 1 and '2015-10-26' <= origin < '2015-11-20'"
        )
        errors = BRENT[rows["target"]].to_numpy()[:, None] - rows[[f"q{p:g}" for p in PERCENTILES]].to_numpy()
        losses.append(np.maximum(errors * PERCENTILES, errors * (PERCENTILES - 1)).mean())
    result = check_on(tmp_path, "2015-11-20").set_index("check").loc["challenger"]
    assert result["status"] == expected
    assert result["detail"].startswith("over 19 one-step outcomes")
    assert result["detail"].endswith(f"is {losses[0] / losses[1]:.3f} of garch's")

    champion, challenger = (
        Version("name", number, "", "", {"market": "brent", "model": model, "recipe": f"{model} id"})
        for number, model in ((2, "garch"), (1, "other"))
    )
    context = create_context(directory=tmp_path)
    record = load_live_records(context, RegisteredModel("name", champion, challenger))["other id"]
    assert (record.p_better < 0.01, record.p_worse < 0.01) == (foresight > 0, foresight < 0)
    assert load_live_records(context, RegisteredModel("name", champion, replace(challenger, number=3))) == {}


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
