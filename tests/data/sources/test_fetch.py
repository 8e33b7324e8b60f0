import shutil

import pandas as pd
import pytest
from dvc.repo import Repo
from sample_files import build_workbook
from workspaces import set_params

from oilcast import api
from oilcast.data.parsing.reader import read_series
from oilcast.data.sources import fetch
from oilcast.environment import create_context
from oilcast.errors import OilcastError

SECRET = "hunter2"


@pytest.fixture
def set_urls(workspace_directory, server, monkeypatch):
    """A function that makes the given paths on the server the only sources. The URLs have credentials."""

    def write_params(**paths_by_name):
        monkeypatch.setattr(fetch, "DEFAULT_URLS", {})
        base_url = server.url.replace("//", f"//me:{SECRET}@")
        urls = {
            name: [f"{base_url}/{path}?key={SECRET}" for path in paths]
            for name, paths in paths_by_name.items()
        }
        set_params(workspace_directory, fetch={"retries": 0, "timeout": 2, "addresses": urls})

    return write_params


@pytest.fixture
def wti(workspace_directory, make_random_walk):
    """The starter's WTI and twenty more days."""
    new_prices = make_random_walk(20, "2019-01-04", level=47)
    return pd.concat([read_series(workspace_directory / "data/wti.csv"), new_prices]).rename("Price")


def test_fetch_extends_starter_data_and_reports_revisions(
    run_data_command, workspace_directory, read_workspace_state, server, set_urls, wti
):
    set_urls(wti=["missing", "wti"], brent=["brent"], ovx=["missing"])
    brent = read_series(workspace_directory / "data/brent.csv")
    brent = brent.resample("MS").mean().reindex(pd.bdate_range("1987-05-20", "2020-01-31"), method="ffill")
    wti["2018-06-01"] += 1
    server.responses = {"wti": wti, "brent": brent + brent.index.day % 2 / 100}
    output = run_data_command("fetch")
    assert "20 new, 1 revised (most: 2018-06-01 from 65.81 to 66.81)" in output
    assert "daily values to 2020-01-31; it was monthly" in output
    assert "ovx: failed" in output and "sp500: skipped" in output and SECRET not in output
    assert read_series(workspace_directory / "data/wti.csv").to_dict() == wti.to_dict()
    with Repo(str(workspace_directory)) as repo:
        assert repo.status("data.dvc") == {}

    expected_state = read_workspace_state()
    server.responses["wti"] = wti[::-1]
    assert "wti: unchanged" in run_data_command("fetch")
    assert read_workspace_state() == expected_state
    with pytest.raises(OilcastError, match="Could not fetch ovx"):
        run_data_command("fetch", "ovx")
    with pytest.raises(OilcastError, match="Did you mean 'wti'"):
        run_data_command("fetch", "wtii")


def test_fetch_shifts_only_the_unedited_example_positions(
    run_data_command, workspace_directory, server, set_urls, wti, make_random_walk
):
    set_urls(wti=["wti"])
    path, later_prices = workspace_directory / "positions.csv", make_random_walk(220, "2019-02-01", level=50)
    example = path.read_text()
    path.write_text(edited := example.replace("40000", "45000"))
    server.responses["wti"] = pd.concat([wti, later_prices[:100]])
    run_data_command("fetch")
    assert path.read_text() == edited

    path.write_text(example)
    server.responses["wti"] = pd.concat([wti, later_prices])  # to 2019-12-05
    run_data_command("fetch")
    positions = pd.read_csv(path, index_col="name")
    assert positions.loc["tank hedge", "start"] == "2020-02"
    assert positions.loc["swap", ["start", "end"]].tolist() == ["2020-01", "2020-11"]
    assert positions.loc["swap", "strike"] == pytest.approx(47.5 * later_prices.iloc[-1] / 46.92, abs=0.05)


def test_failed_market_is_fatal_but_blocks_no_other(
    run_data_command, workspace_directory, server, set_urls, wti
):
    set_urls(brent=["missing"], wti=["wti"], wti_curve=["missing"])
    server.responses["wti"] = wti
    with pytest.raises(OilcastError, match=r"Could not fetch brent\."):
        run_data_command("fetch")
    assert len(read_series(workspace_directory / "data/wti.csv")) == len(wti)


def test_invalid_responses_change_nothing(read_workspace_state, server, set_urls, wti):
    set_urls(wti=["wti"])
    expected_state, body = read_workspace_state(), wti.to_csv()
    for response, message in [
        ((500, body, {}), "500"),
        ((403, "", {}), "403 Forbidden"),
        ((206, body, {}), "206"),
        ((302, "", {"Location": "/wti"}), "redirects"),
        (None, "timed out"),
        ("", "empty"),
        ("Date,Price\n", "no rows"),
        ("<html>Down for maintenance</html>", "web page"),
        ((200, body[:-3], {"Content-Length": len(body)}), "truncated"),
        ((200, body[:-5], {"Content-Length": None}), "truncated"),
        ((200, body, {"Content-Length": 10**9}), "limit"),
        ((200, body, {"Content-Encoding": "gzip"}), "decompressed"),
        (wti[:5000], "before the file does"),
        (wti.resample("MS").mean(), "is monthly"),
        (wti / 42, "another series or unit"),
        (body + "2019-02-01,5000\n", "5000"),
    ]:
        server.responses["wti"] = response
        (outcome,) = fetch.fetch_series(create_context(), ["wti"])
        assert outcome.status == "failed" and message in outcome.detail and SECRET not in outcome.detail
        assert read_workspace_state() == expected_state


def test_next_url_is_requested_only_after_a_rejection(server, set_urls, wti):
    set_urls(wti=["gallons", "barrels", "unused"])
    server.responses = {"gallons": wti / 42, "barrels": wti}
    (outcome,) = fetch.fetch_series(create_context(), ["wti"])
    assert outcome.status == "updated" and "another series or unit" in outcome.detail
    assert server.requested_keys == ["gallons", "barrels"]


def test_damaged_file_is_repaired(workspace_directory, server, set_urls, wti):
    set_urls(wti=["wti"])
    server.responses["wti"] = wti
    (workspace_directory / "data/wti.csv").write_text("oops")
    list(fetch.fetch_series(create_context()))
    assert len(read_series(workspace_directory / "data/wti.csv")) == len(wti)


def test_event_list_is_fetched(workspace_directory, server, set_urls):
    set_urls(opec=["opec"])
    set_params(workspace_directory, series={"opec": {"transform": "event"}})
    server.responses["opec"] = "date,meeting\n2018-06-22,174th\n2018-12-06,175th\n"
    list(fetch.fetch_series(create_context(), ["opec"]))
    assert (workspace_directory / "data/opec.csv").read_text() == "date\n2018-06-22\n2018-12-06\n"


def test_products_need_no_setting(run_data_command, workspace_directory, server, make_random_walk):
    keys = {
        "jet": "EER_EPJK_PF4_RGC_DPGd.xls",
        "diesel": "EER_EPD2DXL0_PF4_Y35NY_DPGd.xls",
        "gasoline": "DGASUSGULF",
        "heating_oil": "DHOILNYH",
        "propane": "DPROPANEMBTX",
    }
    prices = {name: make_random_walk(seed=seed) / 40 for seed, name in enumerate(keys)}
    server.responses = {keys[name]: series for name, series in prices.items()}
    server.responses[keys["jet"]] = build_workbook(
        Contents=[["Worksheet Name", "# Of Series", "Latest Data for"], ["Data 1", 1, "4/21/2023"]],
        Data=[
            ["Sourcekey", "EER_EPJK_PF4_RGC_DPG"],
            ["Date", "Jet (Dollars per Gallon)"],
            *prices["jet"].items(),
        ],
    )
    expected_params = (workspace_directory / "params.yaml").read_bytes()
    run_data_command("fetch", *keys)
    context = create_context()
    for name, series in prices.items():
        spec = context.params.get_series(name)
        assert (spec.role, spec.unit) == ("market", "usd/gal")
        assert context.snapshot[name].to_numpy() == pytest.approx(series.to_numpy())
    assert (workspace_directory / "params.yaml").read_bytes() == expected_params


def test_default_fetch_includes_curves_of_markets_with_default_sources(workspace_directory, make_random_walk):
    (make_random_walk() / 40).to_csv(workspace_directory / "data/jet.csv")
    series = {"wti": {"role": "both"}, "brent": {"role": "both"}}
    set_params(workspace_directory, series=series, fetch={"addresses": {"brent": []}})
    names = {outcome.name for outcome in fetch.fetch_series(create_context()) if outcome.status != "skipped"}
    assert names == {"wti", "jet", "vix", "wti_curve", "diesel_curve"}


def test_fetched_data_survives_push_and_forced_pull(workspace_directory, server, set_urls, wti, tmp_path):
    set_urls(wti=["wti"])
    server.responses["wti"] = wti
    with Repo(str(workspace_directory)) as repo, repo.config.edit() as config:
        config["remote"]["backup"], config["core"]["remote"] = {"url": str(tmp_path / "remote")}, "backup"
    list(fetch.fetch_series(create_context()))  # as `oilcast update` calls it
    with Repo(str(workspace_directory)) as repo:
        repo.push("data.dvc")
    for name in ("data", ".dvc/cache"):  # as in a clone
        shutil.rmtree(workspace_directory / name)
    for command in (api.list_data, api.fetch_data, api.write_starter_data, lambda: api.add_data("wti", wti)):
        with pytest.raises(OilcastError, match=r"dvc pull data\.dvc"):
            command()
    with Repo(str(workspace_directory)) as repo:
        repo.pull("data.dvc", force=True)
    assert read_series(workspace_directory / "data/wti.csv").to_dict() == wti.to_dict()


def test_missing_past_days_are_reported_and_filled_from_the_next_url(
    workspace_directory, server, set_urls, wti
):
    set_urls(wti=["sparse", "complete"])
    server.responses = {"sparse": wti.drop(wti.index[5:7435:10]), "complete": wti}
    (outcome,) = fetch.fetch_series(create_context(), ["wti"])
    assert "lacks 743 past days" in outcome.detail and server.requested_keys == ["sparse"]
    shutil.rmtree(workspace_directory / "data")
    (outcome,) = fetch.fetch_series(create_context(), ["wti"])
    assert "of which 0 are stored" in outcome.detail and "743 new" in outcome.detail
    assert read_series(workspace_directory / "data/wti.csv").to_dict() == wti.to_dict()
