"""A desk's own columns, the contracts as written, and the stored books."""

import datetime as dt
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.errors import OilcastError
from oilcast.risk.book.description import describe_position
from oilcast.risk.book.position import BookError
from oilcast.risk.book.reader import read_positions
from oilcast.risk.book.store import BookStore, RevisionConflictError, UnknownBookError
from oilcast.risk.book.table import format_positions
from oilcast.workspace.paths import Workspace

SWAP = {
    "name": "a",
    "market": "wti",
    "instrument": "swap",
    "quantity": 1000,
    "start": "2026-01",
    "strike": 60,
}
COLLAR = SWAP | {"instrument": "collar", "quantity": -1000, "strike": None, "floor": 55, "ceiling": 70}
NOW = dt.datetime(2026, 1, 9, 12, tzinfo=dt.UTC)


def read_one(record, columns=None):
    (position,) = read_positions([record], columns).positions
    return position


def rename(record, **headers):
    return {headers.get(name, name): value for name, value in record.items()}


@pytest.mark.parametrize(
    ("extra", "field", "expected"),
    [
        ({"Buy or Sell": "Sell"}, "quantity", -1000),
        ({"side": "receive fixed"}, "quantity", -1000),
        ({"side": "sell", "quantity": -1000}, "quantity", -1000),
        ({"instrument": "physical", "strike": None, "side": "buy"}, "quantity", -1000),
        ({"instrument": "physical", "strike": None, "side": "sell"}, "quantity", 1000),
        ({"quantity": None, "lots": 5, "contract size": 100, "b/s": "S"}, "quantity", -500),
        ({"Unit of measure": "gallons"}, "unit", "gal"),
        ({"currency": "EUR"}, "price_unit", "eur"),
        ({"currency": "USD"}, "price_unit", None),
        ({"currency": "eur", "price_unit": "per tonne"}, "price_unit", "eur/t"),
        ({"strike": "$490/t"}, "price_unit", "usd/t"),
        ({"start": "2026-Q2"}, "end", np.datetime64("2026-06")),
        ({"start": "Cal-26"}, "end", np.datetime64("2026-12")),
        ({"start": 2026, "end": "Q1 2027"}, "end", np.datetime64("2027-03")),
        ({"start": "2026-H2"}, "start", np.datetime64("2026-07")),
        ({"market": "Midland less NYMEX WTI", "strike": -0.5}, "markets", ("midland", "wti")),
        ({"market": "Henry Hub"}, "market", "gas"),
        ({"instrument": "put", "strike": None, "floor": 55}, "strike", 55),
        ({"instrument": "put", "deferred premium": 1.5}, "premium_deferred", True),
        ({"trade date": "25/09/2025"}, "trade_date", dt.date(2025, 9, 25)),
    ],
)
def test_column_is_applied(extra, field, expected):
    assert getattr(read_one(SWAP | extra), field) == expected


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (SWAP | {"status": "pending"}, "status='pending' is unknown"),
        (SWAP | {"lots": 5}, "'lots' is ambiguous"),
        (SWAP | {"lots": 5, "contract_size": 100}, "is not lots times contract_size"),
        (SWAP | {"trade_date": "03/04/2025"}, "could be 2025-03-04 or 2025-04-03"),
        (SWAP | {"currency": "eur", "price_unit": "usd/t"}, "contradicts currency=eur"),
        (SWAP | {"floor": 50}, "floor='50' does not apply"),
        (SWAP | {"side": None}, "side is empty"),
        (rename(SWAP, quantity="volume (mbbl)"), "states a multiple"),
        (rename(SWAP, quantity="volume (bbl per year)"), "has 'year'"),
        (rename(SWAP, strike="strike (cents/gal)"), "states a multiple"),
        (COLLAR | {"floor": 80}, "must rise"),
        (COLLAR | {"quantity": 1000, "side": "buy"}, "ambiguous for a collar"),
        (COLLAR | {"quantity": 1000, "sub_floor": 45}, "A producer's is negative"),
        (COLLAR | {"instrument": "three-way"}, "needs sub_floor"),
    ],
)
def test_ambiguous_or_contradictory_terms_are_refused(record, message):
    with pytest.raises(BookError, match=message):
        read_one(record)


@given(st.text("abcdefghijklmnopqrstuvwxyz _", min_size=1, max_size=20).filter(str.strip))
def test_no_column_is_dropped_in_silence(header):
    try:
        book = read_positions([SWAP | {header: "x1"}])
    except BookError:
        return
    assert (
        book.positions != read_positions([SWAP]).positions or repr(" ".join(header.split())) in book.notes[0]
    )


def test_unknown_column_is_refused_until_it_is_mapped():
    record = SWAP | {"maturity": "2026-12-31", "action": "SELL", "region": "EU"}
    with pytest.raises(BookError, match="--map maturity=end --map action=side --map region=ignore") as error:
        read_one(record)
    book = read_positions([record], error.value.mapping)
    assert (book.positions[0].quantity, len(book.positions[0].months)) == (-1000, 12)
    assert [(note.code, note) for note in book.notes] == [("ignored_columns", "Ignored columns: 'region'.")]
    assert (
        read_positions([record], ["Action=side"], {"maturity": "end", "region": "ignore", "x": "id"}) == book
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [("maturity", "HEADER=COLUMN"), ("name=nmae", "Did you mean 'name'"), ("tenor=end", "is no header")],
)
def test_invalid_mapping_is_refused(columns, message):
    with pytest.raises(OilcastError, match=message):
        read_one(SWAP, columns)


def test_mapped_header_keeps_its_unit_and_period():
    record = rename(SWAP, quantity="hedged_gallons_per_day", strike="fixed EUR per t") | {"end": "2026-02"}
    position = read_one(record, {"hedged_gallons_per_day": "quantity", "fixed EUR per t": "strike"})
    assert (position.unit, position.price_unit) == ("gal", "eur/t")
    assert position.monthly_quantities.tolist() == [31_000, 28_000]


def test_total_volume_is_spread_over_calendar_days():
    position = read_one(SWAP | {"quantity": 9100, "quantity_per": "total", "start": "2028-Q1"})
    assert position.monthly_quantities == pytest.approx([3100, 2900, 3100])


def test_all_errors_are_reported_at_once():
    records = [SWAP | {"tenor": "x", "unit": "kb", "strike": "?x"}, SWAP, SWAP | {"start": None}]
    with pytest.raises(BookError) as error:
        read_positions(records)
    assert [(item.row, item.column) for item in error.value.errors] == [
        (None, ""),
        (1, "strike"),
        (1, "unit"),
        (3, "start"),
    ]


def test_skipped_rows_are_named():
    content = (
        b"Hedges in January\nname,market,instrument,quantity,status\na,wti,spot,1,Open\nb,wti,spot,2,Closed\n"
        b"Total,,,3,\n"
    )
    book = read_positions(content)
    assert [position.name for position in book.positions] == ["a"]
    assert book.notes == (
        "Ignored titles, headings and totals: row 1 ('Hedges in January'), row 5 ('Total').",
        "Rows left out by their status: 4.",
    )


def test_multiline_cell_is_read():
    content = b'name,market,instrument,quantity,notes\na,wti,spot,1,"one\ntwo, three"\nb,wti,spot,2,\n'
    assert [position.quantity for position in read_positions(content).positions] == [1, 2]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            SWAP
            | {"market": "jet", "instrument": "physical", "quantity": -4.2e6, "unit": "gal", "strike": None},
            "buys 4.2 million gal a month of jet at each month's average, 2026-01",
        ),
        (
            COLLAR | {"sub_floor": 45, "quantity_per": "day", "start": "2026"},
            "sells a call at 70, buys a put at 55 and sells a put at 45 on 1,000 bbl a day of wti, "
            "2026-01 to 2026-12",
        ),
    ],
)
def test_position_is_described_in_words(record, expected):
    assert describe_position(read_one(record)) == expected


@given(
    st.from_regex(r"[=+@-]?[a-s,;\"é]{1,12}", fullmatch=True),
    st.floats(-1e9, -1e-7),
    st.sampled_from([SWAP, COLLAR | {"sub_floor": 45.125, "premium": -0.3, "premium_deferred": "yes"}]),
    st.sampled_from([{}, {"price_unit": "eur/t", "settlement": "spot", "trade_date": "2025-09-01"}]),
)
def test_written_book_reads_back_the_same(name, quantity, record, extra):
    position = read_one(record | extra | {"name": name, "counterparty": name, "quantity": quantity})
    content = format_positions([position])
    assert read_positions(content).positions == (replace(position, row=2),)
    assert not content.splitlines()[1].startswith((b"=", b"+", b"@", b"-"))


def test_store_keeps_every_revision(tmp_path):
    store = BookStore(Workspace(tmp_path, tmp_path / "params.yaml"))
    first, second = read_positions([SWAP]), read_positions([SWAP, COLLAR])
    assert [store.save_book("Fuel 26", book, NOW).number for book in (first, first, second)] == [1, 1, 2]
    assert len(store.read_book("Fuel 26").positions) == 2
    assert store.read_book("Fuel 26", 1).name == "Fuel 26, revision 1"
    with pytest.raises(RevisionConflictError):
        store.save_book("Fuel 26", first, NOW, base_revision=1)
    for name in ("../x", "a/b", "", "positions.csv", "fuel 26"):
        with pytest.raises(OilcastError, match="name="):
            store.save_book(name, first, NOW)
        with pytest.raises(UnknownBookError):
            store.read_book(name)
    assert store.list_names() == ["Fuel 26"]


def list_payoffs(book):
    return sorted(
        (p.market, p.unit, str(p.start), str(p.end), term.option_sign, term.weight * p.quantity, term.strike)
        for p in book.positions
        for term in p.payoffs
    )


@pytest.mark.skipif("OILCAST_TEST_DATA" not in os.environ, reason="OILCAST_TEST_DATA is not set")
def test_real_layouts_are_read_with_the_proposed_mapping():
    expected_files = sorted(
        Path(os.environ["OILCAST_TEST_DATA"], "cases", "positions").glob("*.expected.csv")
    )
    assert expected_files
    for expected_file in expected_files:
        content = expected_file.with_name(expected_file.name.replace(".expected", "")).read_bytes()
        # Nothing in that file says whose collar it is.
        content = content.replace(b"Collar,WTI,,", b"Collar,WTI,Producer,")
        try:
            book = read_positions(content)
        except BookError as error:
            book = read_positions(content, error.mapping)
        assert list_payoffs(book) == list_payoffs(read_positions(expected_file)), expected_file.name
