import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from simulated_markets import (
    CURVES,
    DATES,
    EURO_RATE,
    TODAY,
    build_curve,
    build_snapshot,
    compute_discount,
    create_request,
    to_series,
)
from typer.testing import CliRunner

from benchmarks import filings
from oilcast.cli.main import app
from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.risk.book.position import BookError
from oilcast.risk.valuation import get_inputs
from oilcast.risk.valuation.quote_reader import read_quotes
from oilcast.services.book.value import value_book

JUNE_AVERAGE, JUNE_DISCOUNT = (13 * 78.5 + 6 * 78.0) / 19, compute_discount("2024-06")
MIXED_ROWS = (
    "jet physical -42000 2024 unit=gal",
    "brent collar 500 2024-Q2:2025-Q1 floor=70 ceiling=95 counterparty=A",
    "wti future 100 2024-12 counterparty=B",
    "gas put 900 2024-Q4 strike=3 unit=mmbtu price_unit=eur counterparty=A",
    "wti spot 50",
)


def value_rows(*rows, **options):
    return value_book(create_request(*rows, **options))


def list_codes(result):
    return [note.code for note in result.notes]


def test_tables_add_up_to_total_and_delta_counts_only_barrels():
    result = value_rows(*MIXED_ROWS)
    rows, total = result.table.iloc[:-1], result.table.iloc[-1]
    assert list(result.table)[:6] == ["name", "value", "delta", "gamma", "vega", "theta"]
    assert (total["name"], total["unit"], rows["unit"][3]) == ("total", "bbl", "mmbtu")
    for table in (rows, result.kinds, result.deltas, result.counterparties):
        assert table[["value", "vega", "theta"]].sum().tolist() == pytest.approx(
            total[["value", "vega", "theta"]].tolist()
        )
        assert table["delta"][table["unit"] == "bbl"].sum() == pytest.approx(total["delta"])
    assert result.counterparties["value"][1] == pytest.approx(rows["value"][[1, 3]].sum())
    assert result.kinds["value"][0] == pytest.approx(rows["value"][1:4].sum())
    assert result.positions["settles_on"][:2].tolist() == ["spot", "nearby futures"]


def test_value_on_past_date_ignores_later_data():
    date, snapshot = dt.date(2024, 2, 7), build_snapshot()
    known = Snapshot(
        {name: values[: str(date)] for name, values in snapshot.items()},
        {market: curve.truncate_after(np.datetime64(date)) for market, curve in snapshot.curves.items()},
    )
    expected = value_rows(*MIXED_ROWS, snapshot=known)
    pd.testing.assert_frame_equal(value_rows(*MIXED_ROWS, as_of=date).table, expected.table)
    assert expected.inputs.date == date


def test_finished_book_and_later_trade_have_no_value():
    result = value_rows("wti swap 1 2023-Q4 strike=80", "wti spot 1 trade_date=2024-03-13")
    assert result.table["value"].tolist() == pytest.approx([0, np.nan, 0], nan_ok=True)
    assert {"later_trades", "settled"} <= set(list_codes(result))


def test_book_before_its_first_trade_has_zero_total():
    table = value_rows("wti put 1 2025 strike=70 trade_date=2024-03-13").table
    assert table["value"].tolist() == pytest.approx([np.nan, 0], nan_ok=True)


def test_currency_converts_money_but_not_delta():
    dollars, euros = (value_rows(*MIXED_ROWS, currency=code).table.iloc[-1] for code in ("usd", "EUR"))
    assert euros[["value", "vega", "theta"]].tolist() == pytest.approx(
        list(dollars[["value", "vega", "theta"]] / EURO_RATE)
    )
    assert euros["delta"] == dollars["delta"]
    with pytest.raises(OilcastError, match="no exchange rate for currency=GBP"):
        value_rows(*MIXED_ROWS, currency="gbp")


@pytest.mark.parametrize(
    ("shifts", "factors"),
    [
        (["+10%"], [0.1, 0.1, 0.1]),
        (["wti=-30%"], [-0.3, -0.3, 0]),
        (["diesel=+5%", "-1%"], [-0.01, -0.01, 0.05]),
    ],
)
def test_shift_moves_whole_curves_and_their_followers(shifts, factors):
    rows = ("wti swap 1 2024-06 strike=70", "wti future 1 2024-12", "jet physical 1 2024-06")
    bases = [JUNE_AVERAGE * JUNE_DISCOUNT, 76, value_rows(*rows).table["value"][2]]
    assert value_rows(*rows, shifts=shifts).table["value_change"][:3].tolist() == pytest.approx(
        np.multiply(bases, factors)
    )


def test_shift_leaves_known_days_unchanged():
    change = value_rows("wti swap 20 2024-03 strike=70", shifts=["+10%"]).table["value_change"][0]
    assert change == pytest.approx(0.1 * (6 * 80 + 6 * 79.5) * compute_discount("2024-03"))


def test_volatility_shift_adds_points():
    shifted = value_rows("wti put 1 2024-06 strike=75 volatility=0.3", shifts=["vol=+5"])
    expected = value_rows("wti put 1 2024-06 strike=75 volatility=0.35")
    assert shifted.table["value"][0] == pytest.approx(expected.table["value"][0])


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        (["wti=-20"], "signed percentage"),
        (["10%"], "signed percentage"),
        (["vol=+5%"], "volatility points"),
        (["-100%"], "out of range"),
        (["wti=+1%", "WTI=+2%"], "two shifts of wti"),
        (["bernt=+1%"], "Did you mean 'brent'"),
    ],
)
def test_invalid_shift_is_refused(shifts, message):
    with pytest.raises(OilcastError, match=message):
        value_rows("wti spot 1", shifts=shifts)


def test_prices_in_wrong_units_are_all_reported_with_likely_unit():
    with pytest.raises(BookError) as caught:
        value_rows(
            "brent swap 1 2025 strike=490",
            "jet call 1 2025 strike=2.2 premium=4.4",
            "jet-brent swap 1 2025 strike=12",
            "jet swap 1 2025 strike=210",
            "jet collar 1 2025 floor=85 ceiling=700 price_unit=usd/t",
            "diesel-brent swap 1 2025 strike=0.4 price_unit=usd/bbl",
            "gas swap 1 2025 strike=3",
        )
    expected = ["usd/t", "usd/bbl", "usd/bbl", "cents", "usd/bbl", "usd/gal", "mmbtu"]
    assert [error.row for error in caught.value.errors] == list(range(1, 8))
    assert [error.column for error in caught.value.errors[:5]] == [
        "strike",
        "premium",
        "strike",
        "strike",
        "floor",
    ]
    for error, unit in zip(caught.value.errors, expected, strict=True):
        assert f"in {unit}" in error.message


def test_far_strikes_and_intrinsic_premium_are_accepted():
    rows = (
        "wti call 1 2025 strike=200",
        "wti put 1 2025 strike=25",
        "wti call 1 2025 strike=40 premium=36",
        "wti-brent swap 1 2025 strike=1",
    )
    assert value_rows(*rows).table["value"].notna().all()


def test_strike_from_before_a_crash_is_accepted():
    wti = build_snapshot()["wti"] * np.where(DATES < TODAY, 1, 0.2)
    assert (
        value_rows("wti swap 1 2025 strike=85", snapshot=build_snapshot(["wti_curve"], wti=wti)).table[
            "value"
        ][0]
        < 0
    )


def test_row_without_price_is_listed_and_in_no_total():
    rows = (
        "midland-wti swap 1 2025 strike=1",
        "wti spot 1",
        "wti swap 1 2025 strike=9000 price_unit=jpy",
        "jet-brent call 1 2025 strike=0.3",
    )
    result = value_rows(*rows)
    assert result.table["value"].tolist() == pytest.approx([np.nan, 80, np.nan, np.nan, 80], nan_ok=True)
    assert result.not_valued["name"].tolist() == ["p0", "p2", "p3"]
    assert "'p0', 'p2', 'p3'" in result.describe_tables()[0].caption
    with pytest.raises(BookError, match="Did you mean 'brent'"):
        value_rows("bernt spot 1")


def test_quotes_price_basis_and_outright_markets():
    quotes = [
        {"market": "midland-wti", "start": "2024", "price": 1.0},
        {"market": "midland-wti", "start": "2024-06", "price": 1.5},
        {"market": "ethane", "start": "2024-06", "price": 0.2, "price_unit": "usd/gal"},
    ]
    result = value_rows(
        "midland-wti swap 1000 2024-06 strike=1.2",
        "ethane swap 1000 2024-06 strike=8 price_unit=usd/bbl",
        "midland put 1 2024-06 strike=200 volatility=0.01",
        "midland-wti swap 1 2024-12:2025-01 strike=1",
        quotes=quotes,
    )
    expected = JUNE_DISCOUNT * np.array([300, 400, 198.5 - JUNE_AVERAGE, np.nan])
    assert result.table["value"][:4].tolist() == pytest.approx(expected, nan_ok=True)
    assert result.table["delta"][:2].tolist() == pytest.approx([0, 1000 * JUNE_DISCOUNT])
    assert "no price for 2025-01" in result.not_valued["reason"][0]


def test_crack_quote_replaces_followed_curve_and_moves_with_market_after_its_date():
    row = "jet-brent swap 1 2024-06 strike=10 price_unit=usd/bbl"
    quote = {
        "market": "jet-brent",
        "start": "2024-06",
        "price": 20,
        "price_unit": "usd/bbl",
        "date": "2024-03-05",
    }

    def get_value(day, quotes):
        value = value_rows(row, quotes=quotes, as_of=dt.date(2024, 3, day)).table["value"][0]
        return value / compute_discount("2024-06", np.datetime64(f"2024-03-{day:02}"))

    assert get_value(4, [quote]) == get_value(4, None)
    assert get_value(5, [quote]) == pytest.approx(10)
    assert get_value(12, [quote]) == pytest.approx(10 + get_value(12, None) - get_value(5, None))


def test_quote_newer_than_prices_counts_unless_date_is_given():
    quotes = [{"market": "midland-wti", "start": "2024", "price": 2, "date": "2024-03-13"}]
    rows = ("midland-wti swap 1 2024-06 strike=1", "wti spot 1")
    assert value_rows(*rows, quotes=quotes).table["value"][0] == pytest.approx(JUNE_DISCOUNT)
    assert len(value_rows(*rows, quotes=quotes, as_of=TODAY.item()).not_valued) == 1


def test_difference_is_per_barrel_or_per_tonne_as_its_price_is():
    rows = [
        f"jet-brent swap 1 2024-06 unit=t strike={text}"
        for text in ("10 price_unit=usd/bbl", "99 price_unit=usd/t")
    ]
    assert create_request(*rows).legs.quantities == pytest.approx([7.88 * 42, -7.88, 7.88 * 42, -7.54])
    quotes = [{"market": "jet-brent", "start": "2024-06", "price": 150, "price_unit": "usd/t"}]
    assert value_rows(rows[1], quotes=quotes).table["value"][0] == pytest.approx(51 * JUNE_DISCOUNT)


def test_volatility_quotes_are_interpolated_by_strike_and_month():
    points = [("2024-06", 70, "40%"), ("2024-06", 90, "30%"), ("2024-10", "", "0.25")]
    quotes = [
        {"market": "wti", "start": month, "strike": strike, "volatility": text}
        for month, strike, text in points
    ]
    options = [("2024-06", 60), ("2024-06", 75), ("2024-10", 75), ("2024-08", 80)]
    request = create_request(
        *(f"wti call 1 {month} strike={strike}" for month, strike in options), quotes=quotes
    )
    volatilities = get_inputs(request.legs, request.state).volatilities
    assert volatilities[:3] == pytest.approx([0.4, 0.375, 0.25])
    assert volatilities[3] == pytest.approx(0.3, abs=0.003)


@pytest.mark.parametrize("quote", [{"price": 95}, {"strike": 95, "volatility": 0.3}])
def test_quote_in_wrong_unit_is_refused(quote):
    with pytest.raises(OilcastError, match="Check the quote's price_unit"):
        value_rows("jet call 1 2024-06 strike=2.3", quotes=[{"market": "jet", "start": "2024-06", **quote}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("market,start,vol\nwti,2025,0.3", "'vol', is unknown"),
        (
            "market,start,volatility\nwti,2025,32\nwti,soon,0.3",
            r"(?s)Row 2: volatility=32.*Row 3: start='soon'",
        ),
        ("market,start,price\nwti,2025,70\nwti,2025,71", "contradicts row 2"),
        ("market,start,strike,price\nwti,2025,70,4", "without a strike"),
        ("market,start,strike,volatility\nwti,2025,70,0.3\nwti,2025,,0.4", "with and without a strike"),
        ("market,start,price,price_unit\nwti,2025,70,eur/bbl", "not in dollars"),
        ("market,start,price\n", "0 quotes"),
    ],
)
def test_invalid_quotes_are_refused(text, message):
    with pytest.raises(BookError, match=message):
        read_quotes(text.encode())


def test_quotes_from_regional_spreadsheet_read_like_plain_ones():
    regional = "\ufeffMarket;Month;Price;Date\r\nMidland-WTI;Q1 2025;-1,25;13.03.2024\r\n"
    plain = "market,start,end,price,date\nmidland-wti,2025-01,2025-03,-1.25,2024-03-13\n"
    assert read_quotes(regional.encode()) == read_quotes(plain.encode())


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"without": ["wti_curve"]}, "no_curve"),
        ({"curves": {"wti": build_curve("wti").truncate_after(DATES[-5])}}, "old_curve"),
        ({"curves": {"wti": build_curve("wti", 4)}}, "extrapolated_curve"),
        ({"without": ["ovx"]}, "historical_volatility"),
        ({"without": ["usd_rate"]}, "no_interest_rate"),
        ({"usd_rate": to_series(5).iloc[:-30]}, "old_rate"),
    ],
)
def test_estimated_input_gets_note(options, code):
    row = "wti call 1 2024-12 strike=80"
    assert code in list_codes(value_rows(row, snapshot=build_snapshot(**options)))
    assert code not in list_codes(value_rows(row))


def test_option_on_additive_market_has_normal_value_and_takes_no_volatility():
    spread = to_series(np.random.default_rng(0).normal(0, 0.2, len(DATES)).cumsum())
    rows = [f"spread call 1 2024-09 strike={spread.iloc[-1]}{text}" for text in ("", " volatility=0.3")]
    series = {"spread": {"role": "market", "unit": "usd/bbl", "changes": "additive"}}
    options = {"snapshot": build_snapshot(spread=spread), "series": series}
    table = value_rows(rows[0], shifts=["vol=+5"], **options).table
    assert table["value"][0] == pytest.approx(0.4 * 0.2 * 130**0.5, rel=0.3)
    assert table["value_change"][0] == 0
    with pytest.raises(BookError, match="additive"):
        value_rows(rows[1], **options)


def test_curve_alone_values_a_swap():
    result = value_rows(
        "wti swap 1 2024-06 strike=70",
        "wti call 1 2024-06 strike=70",
        snapshot=build_snapshot(["wti", "ovx"]),
    )
    assert result.table["value"][0] == pytest.approx((JUNE_AVERAGE - 70) * JUNE_DISCOUNT)
    assert result.table["value"][1] > result.table["value"][0]


def test_commands_read_data_directory_and_its_quotes(tmp_path):
    data, positions = tmp_path / "data", tmp_path / "positions.csv"
    data.mkdir()
    build_curve("wti").to_frame().to_csv(data / "wti_curve.csv", index=False)
    (data / "quotes.csv").write_text("date,market,start,price\n2024-03-01,midland-wti,2024,1.5\n")
    positions.write_text(
        "name,market,instrument,quantity,maturity,strike\na,wti,future,10,2024-12,70\nb,midland-wti,swap,10,2024-06,1\n"
    )
    arguments = [str(positions), "--data", str(data), "--map", "maturity=start", "--format", "json"]

    def run_command(*command):
        return json.loads(CliRunner().invoke(app, [*command, *arguments], catch_exceptions=False).stdout)

    assert [row["value"] for row in run_command("value")] == pytest.approx([60, 5, 65])
    expected = 10 * (CURVES["wti"][1] - build_snapshot()["wti"].iloc[-2])
    assert run_command("pnl")[-1]["price_level"] == pytest.approx(expected, abs=0.01)
    (data / "quotes.csv").write_text("market,start,price\nmidland-wti,2024,1.5\n")
    with pytest.raises(BookError, match="needs the date"):
        run_command("value")


def test_crescents_lines_are_within_35_cents_of_its_filing(real_data, tmp_path):
    lines = filings.compare_lines(real_data / "books", filings.collect_data(real_data, tmp_path))
    errors = lines["error_per_barrel"][lines["company"].str.startswith("Crescent")].dropna()
    assert len(errors) == 6
    assert errors.abs().max() < 0.35
