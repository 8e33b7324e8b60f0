import datetime as dt
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from simulated_books import simulate_snapshot
from typer.testing import CliRunner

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


def test_backtest_of_example_book_writes_audit_tables(run_on_starter_data, tmp_path):
    text = run_on_starter_data(
        "risk", EXAMPLE, "--backtest", "--start", "2018-01-01", "--out", tmp_path / "book.parquet"
    )
    assert pd.read_parquet(tmp_path / "book.parquet")["target"].min() == pd.Timestamp("2018-01-02")
    assert len(pd.read_parquet(tmp_path / "book-tests.parquet")) == 4 * 6
    assert all(word in text for word in ("Basel", "riskmetrics", "Exceedances"))


def test_api_takes_pandas_objects():
    data = {market: simulate_snapshot()[market] for market in ("wti", "jet")}
    positions = pd.DataFrame({"name": ["a"], "market": "jet", "instrument": "spot", "quantity": 1000})
    table = api.risk(positions, 1, data=data, model="no_change").table
    expected = api.forecast("jet", "daily", horizons=[1], barrels=1000, data=data, model="no_change")
    assert table["var"].tolist() == pytest.approx([expected["var_money"].item()] * 2, rel=1e-3)
    with pytest.raises(OilcastError, match=r"Row 1 \('a'\).*series\.urals\.unit"):
        api.risk(positions.assign(market="urals"), data={"urals": data["wti"]}, model="no_change")


def test_backtest_of_held_books_from_python():
    data = {market: simulate_snapshot()[market] for market in ("wti", "brent")}
    positions = pd.DataFrame({"name": ["a"], "market": "wti", "instrument": "spot", "quantity": 10})
    held = {dt.date(2024, 1, 2): positions, dt.date(2024, 2, 1): positions.assign(quantity=-20)}
    table = api.backtest_risk(positions, held=held, data=data, model="no_change", benchmarks=False).table
    quantities = np.where(table["origin"] < "2024-02-01", 10, -20)
    assert table["actual"].tolist() == pytest.approx(
        (quantities * data["wti"].diff()[table["target"]]).tolist()
    )
