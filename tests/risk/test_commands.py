import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_books import get_irregular_models, get_models, simulate_snapshot
from typer.testing import CliRunner

from oilcast import api
from oilcast.cli.main import app
from oilcast.data.sources.starter import write_starter_data
from oilcast.errors import OilcastError
from oilcast.params import TEMPLATE_DIRECTORY
from oilcast.risk.simulation import parse_touches, simulate_markets

EXAMPLE = TEMPLATE_DIRECTORY / "positions.csv"


@pytest.fixture(scope="module")
def run_on_starter_data(tmp_path_factory):
    write_starter_data(directory := tmp_path_factory.mktemp("starter"))

    def run_oilcast(*arguments):
        arguments = [*map(str, arguments), "--data", str(directory), "--model", "no_change"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run_oilcast


def test_risk_of_example_book_in_every_format(run_on_starter_data):
    table = pd.read_csv(io.StringIO(run_on_starter_data("risk", EXAMPLE, "--format", "csv")))
    assert table["name"].tolist() == [*pd.read_csv(EXAMPLE)["name"], "total"] * 2
    assert (table["var"] > 0).all()
    records = json.loads(run_on_starter_data("risk", EXAMPLE, "--format", "json", "--horizon", 10))
    assert records[-1]["var"] == pytest.approx(table["var"].iloc[-1])
    text = run_on_starter_data("risk", EXAMPLE)
    assert f"{table['var'].iloc[-1]:,.0f}" in text
    assert "Financial crisis" in text


def test_names_stay_text_in_workbook(run_on_starter_data, tmp_path):
    (positions := tmp_path / "book.csv").write_text(
        "name,market,instrument,quantity\n=1+1,wti,spot,10\n007,brent,spot,-5"
    )
    run_on_starter_data("risk", positions, "--scenario", "wti=+20%", "--out", tmp_path / "risk.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "risk.xlsx")
    assert workbook.sheetnames == ["risk", "crises", "notes"]
    assert [(cell.value, cell.data_type) for cell in workbook["risk"]["A"][1:3]] == [
        ("=1+1", "s"),
        ("007", "s"),
    ]
    with pytest.raises(OilcastError, match="would overwrite the input"):
        run_on_starter_data("risk", positions, "--out", positions)


def test_budget_of_example_book(run_on_starter_data, tmp_path):
    text = run_on_starter_data(
        "budget", EXAMPLE, "--scenario", "wti=35@2019-06-28", "--out", tmp_path / "budget.csv"
    )
    year = pd.read_csv(tmp_path / "budget.csv").set_index("period").loc["2019"]
    assert year["hedged_mean"] > year["unhedged_mean"]
    assert year["hedged_cfar"] < year["unhedged_cfar"]
    assert f"{year['hedged_mean']:,.0f}" in text


def test_backtest_of_example_book_writes_audit_tables(run_on_starter_data, tmp_path):
    text = run_on_starter_data(
        "risk", EXAMPLE, "--backtest", "--start", "2018-01-01", "--out", tmp_path / "book.parquet"
    )
    assert pd.read_parquet(tmp_path / "book.parquet")["target"].min() == pd.Timestamp("2018-01-02")
    assert len(pd.read_parquet(tmp_path / "book-tests.parquet")) == 4 * 6
    assert all(word in text for word in ("Basel", "riskmetrics", "Exceedances"))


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
    assert "wti closes at or above 60.00 usd/bbl" in text


def test_api_takes_pandas_objects():
    data = {market: simulate_snapshot()[market] for market in ("wti", "jet")}
    positions = pd.DataFrame({"name": ["a"], "market": "jet", "instrument": "spot", "quantity": 1000})
    table = api.risk(positions, 1, data=data, model="no_change").table
    expected = api.forecast("jet", "daily", horizons=[1], barrels=1000, data=data, model="no_change")
    assert table["var"].tolist() == pytest.approx([expected["var_money"].item()] * 2, rel=1e-3)
    with pytest.raises(OilcastError, match=r"row 1 \('a'\).*series\.urals\.unit"):
        api.risk(positions.assign(market="urals"), data={"urals": data["wti"]}, model="no_change")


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
        assert (after[column] / before[column])[:, 2].to_numpy() == pytest.approx(growth, rel=0.02)


def test_forecast_touch_probability_bounds_the_terminal_probability():
    data = {"wti": simulate_snapshot()["wti"]}
    options = {"data": data, "model": "no_change", "horizons": [1, 5, 21]}
    barrier = 1.01 * data["wti"].iloc[-1]
    table = api.forecast("wti", "daily", above=barrier, touch=barrier, **options)
    assert table["chance_touch"][0] == pytest.approx(table["chance_above"][0], abs=0.003)
    ratios = (table["chance_touch"] / table["chance_above"]).tolist()
    assert ratios[0] < ratios[1] < ratios[2] < 2
    # After a shock the same barrier is below the price, and far from it.
    shocked = api.forecast("wti", "daily", touch=barrier, scenarios="wti=+30%", **options)
    assert shocked["chance_touch"][0] == 0


def test_touch_probability_follows_reflection_principle():
    model = get_models()["wti"]
    barrier = model.forecast("daily", [63])["q0.85"].item()
    touches = parse_touches([f"wti={barrier:.4f}", f"wti={barrier:.4f}@2024-04-12"])
    result = simulate_markets(get_models(), ["wti"], path_count=5000, day_count=63, touches=touches)
    # Twice the terminal probability, with Broadie, Glasserman and Kou's correction for daily closes.
    expected = 2 * norm.sf(norm.ppf(0.85) + 0.5826 / 63**0.5)
    assert result.touches["probability"][0] == pytest.approx(expected, abs=0.035)
    assert result.touches["probability"][1] < 0.6 * result.touches["probability"][0]
    assert result.touches["probability"][0] == pytest.approx(
        (result.table.groupby("path")["price"].max() >= barrier).mean(), abs=1e-3
    )


def test_closed_market_keeps_its_price_and_contracts_follow_curve():
    table = simulate_markets(
        get_models(), ["wti", "brent"], path_count=500, day_count=15, contract_count=6
    ).table
    brent = table[(table["market"] == "brent") & table["contract"].isna()].pivot(
        index="path", columns="date", values="price"
    )
    assert (brent["2024-04-01"] == brent["2024-03-28"]).all()  # Easter Monday
    means = (
        table[(table["market"] == "wti") & (table["date"] == "2024-03-13")]
        .groupby("contract", observed=True)["price"]
        .mean()
    )
    assert means.index[0] == "2024-04"
    assert means.to_numpy() == pytest.approx(simulate_snapshot().curves["wti"].settlements[-1, :6], rel=1e-3)


def test_irregular_markets_share_one_date_index():
    _, models = get_irregular_models()
    table = simulate_markets(models, list(models), path_count=3, day_count=30, contract_count=1).table
    assert table["date"].min() == pd.Timestamp("2024-03-13")
    assert np.isfinite(table["price"]).all()
    with pytest.raises(OilcastError, match="late, which ends on 2024-02-20, is forecast to 2026-01-31"):
        simulate_markets(models, ["wti", "late"], day_count=495)
