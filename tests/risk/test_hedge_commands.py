import io

import pandas as pd
import pytest
from typer.testing import CliRunner
from workspaces import make_workspace, run_stages, skip_verification

from oilcast import api
from oilcast.cli.main import app
from oilcast.data.sources.starter import write_starter_data
from oilcast.errors import OilcastError
from oilcast.params import TEMPLATE_DIRECTORY

EXAMPLE = TEMPLATE_DIRECTORY / "positions.csv"


@pytest.fixture(scope="module")
def run_on_starter_data(tmp_path_factory):
    write_starter_data(directory := tmp_path_factory.mktemp("starter"))

    def run_oilcast(*arguments):
        arguments = [*map(str, arguments), "--data", str(directory), "--model", "no_change"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run_oilcast


def test_budget_of_example_book(run_on_starter_data, tmp_path):
    text = run_on_starter_data(
        "budget", EXAMPLE, "--scenario", "wti=35@2019-06-28", "--out", tmp_path / "budget.csv"
    )
    year = pd.read_csv(tmp_path / "budget.csv").set_index("period").loc["2019"]
    assert year["hedged_mean"] > year["unhedged_mean"]
    assert year["hedged_cfar"] < year["unhedged_cfar"]
    assert f"{year['hedged_mean']:,.0f}" in text


def test_simulate_writes_a_row_for_each_path_date_and_market(run_on_starter_data, tmp_path):
    text = run_on_starter_data(
        "simulate", "--paths", 7, "--days", 300, "--touch", "wti=60", "--out", tmp_path / "paths.csv"
    )
    table = pd.read_csv(tmp_path / "paths.csv")
    assert list(table) == ["path", "date", "market", "price"]
    assert table.pivot(index=["path", "date"], columns="market", values="price").dropna().shape == (
        7 * 300,
        2,
    )
    assert ["wti", "above", "60.00"] in [line.split()[:3] for line in text.splitlines()]


def test_forecast_applies_scenario_to_another_market(run_on_starter_data):
    arguments = ("forecast", "--market", "wti", "--horizon", 1, "--horizon", 2, "--format", "csv")
    before, after = (
        pd.read_csv(io.StringIO(run_on_starter_data(*arguments, *options)), index_col=["sampling", "horizon"])
        for options in ((), ("--scenario", "brent=+50%"))
    )
    assert set(after.index.unique("sampling")) == {"daily", "weekly", "monthly", "quarterly", "yearly"}
    assert after["baseline_last"].tolist() == before["last"].tolist()
    growth = after["last"].iloc[0] / before["last"].iloc[0]
    assert 1.3 < growth < 1.7
    for column in ("mean", "var_long"):
        assert (after[column] / before[column])["daily", 2] == pytest.approx(growth, rel=0.02)
    assert (after["mean"] / before["mean"])[:, 2].is_monotonic_decreasing  # the shock fades


def test_book_goes_from_file_to_trades_to_collateral_and_a_replay(run_on_starter_data, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(
        "instruments: [swap]\nperiod: quarter\ncounterparty: Bank\n"
        "coverage:\n  - {months: 12, min: 0.7, max: 0.8}\n"
    )
    run_on_starter_data("hedge", EXAMPLE, "--policy", policy, "--out", trades := tmp_path / "trades.csv")
    coverage = pd.read_csv(tmp_path / "trades-coverage.csv").dropna()["coverage"]
    assert coverage.between(0.7 - 1e-6, 0.8 + 1e-6).all()
    text = run_on_starter_data("collateral", trades, "--shift", "+20%", "--format", "csv")
    row = pd.read_csv(io.StringIO(text)).iloc[0]
    assert row["counterparty"] == "Bank"
    assert row["collateral"] < 0.01 * row["shifted_collateral"] < 0.01 * row["peak_high"]
    text = run_on_starter_data(
        "hedge", EXAMPLE, "--policy", policy, "--backtest", "--start", "2017-12-01", "--format", "csv"
    )
    table = pd.read_csv(io.StringIO(text)).set_index("method")
    assert set(table["origin"]) == {"2017-12-31"}
    assert table["error"]["optimised"] == pytest.approx(0.2 * table["error"]["unhedged"], rel=0.1)
    with pytest.raises(OilcastError, match="would overwrite the input"):
        run_on_starter_data("hedge", EXAMPLE, "--policy", trades, "--out", trades)


def test_budget_uses_a_forced_monthly_champion(tmp_path, monkeypatch):
    backtest = {"samplings": ["daily", "monthly"], "start": "2014-01-01"}
    run_stages(make_workspace(tmp_path, backtest=backtest))
    monkeypatch.chdir(tmp_path)
    positions = [
        {"name": "fuel", "market": "brent", "instrument": "physical", "quantity": 1000, "start": "2016-06"}
    ]
    with skip_verification():
        api.promote(sampling="monthly", model="no_change", force="A trial")
    result = api.budget(positions, mean="model")
    lows = {
        model: api.budget(positions, mean="model", model=model).table["hedged_low"][0]
        for model in ("garch", "no_change")
    }
    assert result.table["hedged_low"][0] == pytest.approx(lows["no_change"], rel=1e-3)
    assert lows["garch"] != pytest.approx(lows["no_change"], rel=0.01)
    assert "override" in [note.code for note in result.notes]
