"""A tracked book's history, and its limits."""

import datetime as dt
from unittest.mock import Mock

import pandas as pd
import pytest
from workspaces import END_DATE, SERIES, make_workspace, run_stages, set_params, write_data

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.services.book import risk
from oilcast.services.book.history import find_book_name, read_held_books, record_books
from oilcast.services.book.limits import check_limits

PRICE = round(SERIES["brent"][END_DATE], 4)
BOOK = f"""name,market,instrument,quantity,start,end,strike,counterparty
tank,brent,spot,1000,,,,
output,brent,physical,10000,2016-01,2016-06,,
swap,brent,swap,-4000,2016-01,2016-03,{PRICE - 2},Bank
"""


@pytest.fixture(scope="module")
def fitted_directory(tmp_path_factory):
    directory = make_workspace(tmp_path_factory.mktemp("control"))
    run_stages(directory)
    return directory


@pytest.fixture
def directory(fitted_directory, monkeypatch):
    monkeypatch.chdir(fitted_directory)
    write_data(fitted_directory)
    (fitted_directory / "positions.csv").write_text(BOOK)
    set_params(fitted_directory, book={})
    return fitted_directory


def test_history_is_appended_once_for_each_change(directory):
    assert record_books(create_context()) == [f"Recorded the book positions.csv on {END_DATE}."]
    assert record_books(create_context()) == []
    first_day = api.history().table.iloc[0]
    assert first_day["value"] == pytest.approx(api.value("positions.csv").table["value"].iloc[-1], abs=0.01)
    assert first_day["var"] == pytest.approx(api.risk("positions.csv", 1).table["var"].iloc[-1], abs=0.01)
    marks = pd.read_csv(directory / "history" / "positions.csv" / first_day["marks_file"])
    assert marks.set_index("name").loc["tank", "value"] == pytest.approx(1000 * PRICE)

    days_file = directory / "history" / "positions.csv" / "days.csv"
    recorded_text = days_file.read_text()
    write_data(directory, until="2015-11-23")
    # A strike in another unit cannot be valued, but the positions are still kept.
    (directory / "positions.csv").write_text(f"{BOOK}new,brent,swap,-1,2016-01,,{PRICE * 7.5},Bank\n")
    with pytest.raises(OilcastError, match="strike"):
        record_books(create_context())
    assert days_file.read_text().startswith(recorded_text)
    books = read_held_books(create_context(), "positions.csv")
    assert {str(date): len(book.positions) for date, book in books.items()} == {END_DATE: 3, "2015-11-23": 4}

    set_params(directory, book={"limits": {"delta": {"brent": 1}}})
    checks = {day: check_limits(create_context(), dt.date(2015, 11, day)) for day in (19, 20, 23)}
    assert [(result.check, result.status) for (result,) in checks.values()] == [
        ("limits", "not enough data"),
        ("delta limit brent", "alarm"),
        ("limits", "alarm"),
    ]


def test_file_of_the_same_name_in_another_directory_has_no_history(directory, tmp_path):
    record_books(create_context())
    (other := tmp_path / "positions.csv").write_text(BOOK)
    with pytest.raises(OilcastError, match="have no history"):
        api.backtest_risk(other, held=True)
    with pytest.raises(OilcastError, match="have no history"):
        api.pnl(other, history=True)
    assert find_book_name(create_context(), directory / "positions.csv") == "positions.csv"


def test_update_computes_var_once_for_the_record_the_limits_and_the_report(directory, monkeypatch):
    set_params(directory, book={"limits": {"var": 1}})
    monkeypatch.setattr(risk, "measure_risk", measure_risk := Mock(wraps=risk.measure_risk))
    result = api.update(fetch=False)
    assert measure_risk.call_count == 1
    assert "Risk by position, 10 days" in result.report.read_text()
    var = api.risk("positions.csv", 1).table["var"].iloc[-1]
    assert result.checks.set_index("check").loc["var limit", "detail"].startswith(f"{var:,.0f} usd")


def test_each_limit_is_measured(directory):
    coverage = [{"months": 4, "min": 0.4, "max": 0.9}, {"months": 12, "min": 0.1}]
    limits = {"var": 1e9, "delta": {"brent": 48_000}, "coverage": coverage, "collateral": 20_000}
    set_params(directory, book={"limits": limits, "thresholds": {"Bank": 5000}})
    table = api.limits("positions.csv").table
    assert table[["limit", "status"]].to_numpy().tolist() == [
        ["var", "ok"],
        ["delta", "BREACHED"],
        ["min coverage", "ok"],
        ["max coverage", "ok"],
        ["min coverage", "BREACHED"],
        ["collateral", "ok"],
    ]
    # With no curve and no interest rate, each barrel has a delta of one, and the swap is $2 under water.
    assert table["used"][1:].tolist() == pytest.approx([49_000, 40, 40, 0, 12_000 * 2 - 5000])
    assert api.limits("positions.csv", shifts="+10%").table["is_breached"].iloc[-1]
    assert [check.status for check in check_limits(create_context())].count("alarm") == 2


def test_limit_that_cannot_be_checked_is_an_alarm(directory):
    set_params(directory, book={"limits": {"delta": {"brnet": 1}}})
    assert "Did you mean 'brent'" in check_limits(create_context())[0].detail
    set_params(directory, book={"limits": {"delta": {"brent": 1e9}}})
    (directory / "positions.csv").write_text(f"{BOOK}other,mars,spot,1,,,,\n")
    assert [check.status for check in check_limits(create_context())] == ["ok", "alarm"]
