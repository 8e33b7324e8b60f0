import datetime as dt
import difflib
import io

import pandas as pd
import pytest
from dvc.repo import Repo

from oilcast import api
from oilcast.data.snapshot import load_snapshot
from oilcast.errors import OilcastError
from oilcast.params import load_params
from oilcast.params.series import SeriesParams


@pytest.fixture
def load(workspace_directory):
    params_path = workspace_directory / "params.yaml"
    return lambda: load_snapshot(workspace_directory / "data", load_params(params_path), dt.date(2026, 6, 1))


@pytest.fixture
def add(run_data_command, workspace_directory, tmp_path):
    """Runs `oilcast data add` on a pandas object or on text."""

    def add_content(name, content, *options):
        (tmp_path / "a.csv").write_text(content if isinstance(content, str) else content.to_csv())
        return run_data_command("add", name, tmp_path / "a.csv", *options)

    return add_content


def test_show_needs_no_workspace(run_data_command, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Datum;Eröffnung;Schluss\n16.01.2024;1;72,4\n15.01.2024;;\n12.01.2024;2;72,68\n")
    assert run_data_command("show", path) == "date,value\n2024-01-12,72.68\n2024-01-16,72.4\n"
    assert run_data_command("show", path, "--column", "eröffnung").endswith("2024-01-16,1.0\n")
    (tmp_path / "wti_curve.csv").write_text("date,CL01,CL02\n2024-01-12,72.68,72.79\n2024-01-16,72.4,72.52\n")
    assert run_data_command("show", tmp_path / "wti_curve.csv").splitlines()[2] == "2024-01-12,CL02,72.79"


def test_new_market_adds_one_line_to_params(
    run_data_command, workspace_directory, make_random_walk, load, tmp_path
):
    path, params_path = tmp_path / "My prices.xlsx", workspace_directory / "params.yaml"
    make_random_walk().to_frame("Bid").assign(Ask=1.0).to_excel(path)
    lines_before = params_path.read_text().splitlines()
    output = run_data_command("add", "gasoil", path, "--column", "Bid", "--calendar", "uk")
    assert "'Bid': 600 daily values" in output and "data/gasoil.csv as a market" in output
    assert "--unit" in output

    lines = params_path.read_text().splitlines()
    entry = "  gasoil: {role: market, column: Bid, calendar: uk}"
    assert [line for line in difflib.ndiff(lines_before, lines) if line[0] != " "] == [f"+ {entry}"]
    assert lines[lines.index(entry) + 1] == ""
    assert load()["gasoil"].to_dict() == make_random_walk().to_dict()
    with Repo(str(workspace_directory)) as repo:
        assert repo.status("data.dvc") == {}
    assert run_data_command("list").splitlines()[2].split()[:5] == [
        "gasoil",
        "gasoil.csv",
        "market",
        "daily",
        "600",
    ]
    assert "left as it is" in run_data_command("starter")


def test_short_file_extends_the_series(add, load):
    before = load()["vix"]
    extension = pd.Series([before.iloc[-1], 21.38, 21.4, 20.47], pd.bdate_range("2019-01-03", periods=4))
    assert "3 new" in add("vix", extension)
    assert load()["vix"].to_dict() == before.to_dict() | extension.to_dict()
    assert add("vix", extension).splitlines()[1].startswith("Kept")


def test_replace_keeps_the_entry_and_a_backup(
    workspace_directory, read_workspace_state, make_random_walk, load
):
    before = read_workspace_state()
    api.add_data("wti", make_random_walk(), replace=True)
    assert load()["wti"].to_dict() == make_random_walk().to_dict()
    assert read_workspace_state()["params.yaml"] == before["params.yaml"]
    assert (workspace_directory / ".oilcast/replaced/wti.csv").read_bytes() == before["wti.csv"]


def test_file_format_options_do_not_carry_over(add, workspace_directory, make_random_walk, load):
    params_path, values = workspace_directory / "params.yaml", make_random_walk()
    params_path.write_text("models: {garch: {}}  # mine\n")
    content = values[:-1].to_csv(sep=";", decimal=",", date_format="%d.%m.%Y")
    add("gpr", content, "--decimal", "comma", "--date-order", "dmy", "--accept", "2021-05-03")
    add("gpr", values[:-1])
    assert load()["gpr"].to_dict() == values[:-1].to_dict()
    add("gpr", values)
    params = load_params(params_path)
    assert params.series["gpr"] == SeriesParams(transform="log", column="GPRD", lag=8, accept=["2021-05-03"])
    assert params.series["wti"].role == "both" and "# mine" in params_path.read_text()
    assert load()["gpr"].to_dict() == values.to_dict()


def test_rejected_file_changes_nothing(add, read_workspace_state, make_random_walk, load):
    before, valid, wti = read_workspace_state(), make_random_walk(), load()["wti"]
    for arguments, message in [
        (["wti", ""], "empty"),
        (["wti", "<html>Sign in</html>"], "web page without a table"),
        (["wti", wti * 1.05], "another series.*--replace"),
        (["vix", wti[-4:]], "another series"),
        (["wti", valid], "(?s)gap of 732 days.*--replace"),
        (["wti", wti.resample("MS").mean()], "is monthly, and the stored series is daily"),
        (["wti", valid[:40], "--replace"], "too little history"),
        (["oil", valid.mask(valid.index > "2022-06-01", valid * 100)], "change of unit"),
        (["wti", valid, "--column", "Close"], "no column 'Close'"),
        (["wti", valid, "--correct", "--replace"], "exclude each other"),
        (["../wti", valid], "cannot name a series"),
        (["rigs", make_random_walk(100, step="W-FRI"), "--role", "driver"], "Give --lag"),
        (["wti_futures", make_random_walk(100, step="W-MON")], "Give --lag"),
        (["wti_curve", valid, "--lag", "1"], "--lag does not apply"),
    ]:
        with pytest.raises(OilcastError, match=message):
            add(*arguments)
        assert read_workspace_state() == before


def test_add_names_the_models_that_use_a_driver(add, workspace_directory, make_random_walk, load):
    (workspace_directory / "params.yaml").write_text("models: {garch: {}, ridge: {}, ensemble: {}}\n")
    wti = load()["wti"]["2016":]
    assert "will use it: ridge, ensemble." in add("ovx", make_random_walk())
    output = add("gdp", make_random_walk(6, step="QS"), "--role", "driver", "--lag", "30")
    assert "6 quarterly values" in output and "No model" in output and "2 years" in output
    assert "wti_futures is not used for wti" in add("wti_futures", wti.shift(-1).dropna())
    assert "through the nowcast of wti." in add("wti_futures", wti + 0.1, "--replace")
    curve = pd.DataFrame({"CL01": wti + 0.1, "CL02": wti + 0.5})
    assert "will use it: ridge, ensemble." in add("wti_curve", curve)
    assert len(load().curves["wti"]) == len(wti)


def test_market_that_became_monthly_is_explained(workspace_root):
    averages = api.read_series("data/brent.csv").resample("MS").mean()
    with pytest.raises(OilcastError, match=r"stored series is daily\. Use another name or --replace"):
        api.add_data("brent", averages)
    api.add_data("brent", averages, replace=True)
    with pytest.raises(OilcastError, match=r"fitted to daily prices, .* monthly prices\. Run `dvc repro`"):
        api.forecast("brent")


def test_commands_validate_a_data_directory(make_random_walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices, ovx = make_random_walk(1200), make_random_walk(1200, level=37, seed=1)
    prices.to_csv("wti.csv")
    ovx.mask(ovx.index == ovx.index[-1], ovx / 10).to_csv("ovx.csv")
    with pytest.raises(OilcastError, match=r"ovx\.csv, 2025-08-08: .* misplaced decimal point"):
        api.forecast("wti", data=tmp_path)
    prices.mask(prices.index == prices.index[-1], prices * 100).to_csv("wti.csv")
    with pytest.raises(OilcastError, match=r"wti\.csv, 2025-08-08: .* misplaced decimal point"):
        api.backtest("wti", "garch", data=tmp_path)


def test_event_lists_are_recognized_and_merged(add, workspace_directory, load):
    (workspace_directory / "params.yaml").write_text("models: {garch: {}}\n")
    assert "transform event" in add("opec", "date,meeting\n2018-06-22,174th\n2018-12-06,175th\n")
    assert "3 events to 2040-06-01; 1 new" in add("opec", "2018-12-06\n2040-06-01\n")
    assert load()["opec"].sum() == 2


def test_list_reports_an_invalid_file_beside_the_others(run_data_command, workspace_directory):
    with (workspace_directory / "data/vix.csv").open("a") as file:
        file.write("2019-01-04,-999\n")
    assert "vix.csv, 2019-01-04: -999" in run_data_command("list")
    table = pd.read_csv(io.StringIO(run_data_command("list", "--format", "csv")), index_col="name")
    assert table.loc["wti", ["last", "value", "unit"]].tolist() == ["2019-01-03", 46.92, "usd/bbl"]
