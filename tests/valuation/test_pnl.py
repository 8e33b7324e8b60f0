import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
from simulated_markets import (
    DATES,
    TODAY,
    build_curve,
    build_snapshot,
    create_request,
    price_contract,
    read_book,
)

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.services.book.pnl import CAUSES, explain_pnl
from oilcast.services.book.value import value_book

START = dt.date(2024, 2, 14)
ROWS = (
    "wti collar 1000 2024 floor=70 ceiling=85 premium=1 premium_deferred=yes",
    "wti physical -500 2024-Q2",
    "wti swap 300 2024-09 strike=70 price_unit=eur",
)


def build_static_snapshot(contract_moves=0.0, **moves):
    """TODAY repeats the day before, apart from the given moves."""
    snapshot, curve = build_snapshot(), build_curve("wti")
    curve.settlements[-1] = curve.settlements[-2] + contract_moves
    series = {name: snapshot[name].copy() for name in ("wti", "ovx", "usd_rate", "eurusd")}
    for name, values in series.items():
        values.iloc[-1] = values.iloc[-2] + moves.get(name, 0)
    return Snapshot(series, {"wti": curve})


def explain_last_day(*rows, **moves):
    return explain_pnl(create_request(*rows, snapshot=build_static_snapshot(**moves))).table.iloc[0]


def get_total(*rows, **options):
    return value_book(create_request(*rows, **options)).table.iloc[-1]


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ({"contract_moves": 2.0, "wti": 2.0}, "price_level"),
        ({"contract_moves": 0.3 * np.arange(24)}, "curve_shape"),
        ({"wti": 2.0}, "basis"),
        ({"ovx": 5}, "volatility"),
        ({"usd_rate": 1}, "interest_rate"),
        ({"eurusd": 0.05}, "currency"),
    ],
)
def test_single_move_is_attributed_to_its_cause(moves, cause):
    still, moved = explain_last_day(*ROWS), explain_last_day(*ROWS, **moves)
    differences = moved[list(CAUSES)] - still[list(CAUSES)]
    effect = moved["change"] - still["change"]
    assert abs(effect) > 100
    assert differences[cause] == pytest.approx(effect, rel=0.02)
    assert differences.drop(cause).abs().max() < 0.02 * abs(effect)


def test_time_is_theta_and_level_is_delta_and_gamma():
    greeks = get_total(*ROWS, snapshot=build_static_snapshot(), as_of=DATES[-2].item())
    assert explain_last_day(*ROWS)["time"] == pytest.approx(greeks["theta"], abs=0.01)
    level = explain_last_day(*ROWS, contract_moves=0.5, wti=0.5)["price_level"]
    assert level == pytest.approx(0.5 * greeks["delta"] + 0.125 * greeks["gamma"], rel=1e-3)


def test_changes_add_up_to_difference_of_values_across_expiry_and_month_end():
    rows = (
        *ROWS,
        "jet-brent swap 200 2024 strike=0.3",
        "gas put 9000 2024 strike=3 unit=mmbtu",
        "wti future 100 2024-03 strike=80",
    )
    result = explain_pnl(create_request(*rows, currency="eur"), START)
    days, total = result.table.iloc[:-1], result.table.iloc[-1]
    first, last = (get_total(*rows, currency="eur", as_of=date)["value"] for date in (START, None))
    assert days["date"].tolist() == [str(date) for date in DATES[np.datetime64(START) < DATES]]
    assert (total["value"], total["change"]) == pytest.approx((last, last - first), abs=0.01)
    assert days[list(CAUSES)].sum(axis=1).tolist() == pytest.approx(days["change"].tolist(), abs=0.1)
    assert (days["unexplained"].abs() < 0.01 * days["change"].abs()).all()
    assert result.positions[list(CAUSES)].sum().tolist() == pytest.approx(
        total[list(CAUSES)].tolist(), abs=0.1
    )
    assert result.positions.loc[3, ["price_level", "curve_shape"]].tolist() == [0, 0]
    assert result.positions["settlements"][5] == pytest.approx(
        -100
        * (price_contract("wti", "2024-03", "2024-02-20") - 80)
        / build_snapshot()["eurusd"]["2024-02-21"],
        abs=0.01,
    )


def test_trade_enters_as_new_trade_on_its_date():
    table = explain_pnl(
        create_request("wti future 100 2024-12 strike=70 trade_date=2024-03-01"), START
    ).table.set_index("date")
    assert not table.loc[:"2024-02-29"].any(axis=None)
    assert table.loc["2024-03-01", "new_trades"] == pytest.approx(
        100 * (price_contract("wti", "2024-12", "2024-03-01") - 70), abs=0.01
    )
    assert table.loc["total", "new_trades"] == table.loc["2024-03-01", "change"]


def test_books_by_date_give_amendments_as_new_trades():
    books = {
        START: read_book("wti future 100 2024-12 strike=70", "wti future 10 2024-11"),
        dt.date(2024, 3, 1): read_book("wti future 40 2024-12 strike=70", "wti future 10 2024-11"),
    }
    total = explain_pnl(create_request("wti spot 1"), START, books=books).table.iloc[-1]
    first, second, last = (price_contract("wti", "2024-12", date) for date in (START, "2024-03-01", TODAY))
    assert total["new_trades"] == pytest.approx(-60 * (second - 70), abs=0.01)
    assert total["price_level"] == pytest.approx(110 * (second - first) + 50 * (last - second), abs=0.01)


def test_period_before_first_book_gets_warning():
    result = explain_pnl(create_request("wti spot 1"), books={TODAY.item(): read_book("wti spot 1")})
    assert result.table["new_trades"][0] == 80
    assert "first_book" in [note.code for note in result.notes]


def test_quote_that_starts_late_is_unexplained_with_warning():
    quotes = [{"market": "midland-wti", "start": "2024", "price": 2, "date": "2024-03-01"}]
    request = create_request("midland-wti swap 1000 2024-06 strike=1", quotes=quotes)
    result = explain_pnl(request, START)
    table = result.table.set_index("date")
    assert not table.loc[:"2024-02-29"].any(axis=None)
    assert (
        table.loc["2024-03-01", "unexplained"]
        == table.loc["2024-03-01", "value"]
        == pytest.approx(983, abs=2)
    )
    assert "not_valued" in [note.code for note in result.notes]


def test_invalid_period_or_shift_is_refused():
    request = create_request("wti spot 1")
    with pytest.raises(OilcastError, match="expected a date before end"):
        explain_pnl(request, TODAY.item())
    with pytest.raises(OilcastError, match="no shift"):
        explain_pnl(replace(request, shifts=["+1%"]))
