import datetime as dt
import io
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.errors import OilcastError
from oilcast.risk.book.position import Position
from oilcast.risk.book.reader import MAX_POSITIONS, read_positions

CLEAN = """name,market,instrument,quantity,unit,start,end,strike,volatility
tank,wti,spot,200000,bbl,,,,
hedge,brent,future,-150000,bbl,2026-06,,,
fuel,jet,physical,-4200000,gal,2026-02,2026-12,,
cap,brent,call,25000,bbl,2026-02,2026-12,75.5,0.32
"""
FEBRUARY, JUNE, DECEMBER = np.array(["2026-02", "2026-06", "2026-12"], dtype="datetime64[M]")
EXPECTED = [
    Position(0, "tank", "wti", "spot", 200_000),
    Position(0, "hedge", "brent", "future", -150_000, "bbl", JUNE, JUNE),
    Position(0, "fuel", "jet", "physical", -4_200_000, "gal", FEBRUARY, DECEMBER),
    Position(0, "cap", "brent", "call", 25_000, "bbl", FEBRUARY, DECEMBER, 75.5, 0.32),
]
GERMAN = """Bestand Januar;;;;;;;;
;;;;;;;;
Name;Market;Instrument;Quantity;Unit;Start;End;Strike;Volatility
tank;WTI;Spot;200.000;BBL;;;;
hedge;Brent;Future;-150.000;bbl;01.06.2026;;;
fuel;Jet;Physical;-4.200.000;gal;Feb-26;Dez-26;;
cap;Brent;Call;25.000;bbl;01.02.26;01.12.26;75,5;32%
;;;;;;;;
Total;;;-4.125.000;;;;;
"""
ACCOUNTING = """Trader,Name,Market,Instrument,Qty,Units,Start date,End date,Strike ($),Volatility (%)
A, tank ,wti,spot,"200,000",barrels,-,-,0,0
A,hedge,brent,futures,"(150,000)",,6/1/2026,,,
B,fuel,jet,physical,"-4,200,000",gallons,2/1/2026,12/31/2026,n/a,
B,cap,brent,call,2.5E+04,bbl,February 2026,202612,$75.50,32
"""


def read_without_rows(source):
    return [replace(position, row=0) for position in read_positions(source).positions]


def make_book(*rows):
    header = "name,market,instrument,quantity,unit,start,end,strike,volatility,premium"
    return read_positions("\n".join([header, *rows]).encode())


def save_workbook(*sheets):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
        GERMAN.encode("cp1252"),
        ACCOUNTING.encode(),
    ],
    ids=["clean", "windows", "unicode-text", "sep-line", "german", "accounting"],
)
def test_file_reads_the_same_however_it_was_saved(content):
    assert read_without_rows(content) == EXPECTED


def test_workbook_frame_records_and_path_read_the_same(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["start", "end"], date_format="%Y-%m")
    rows = [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]
    (path := tmp_path / "book.xlsx").write_bytes(
        save_workbook([["Notes"]], [["Book", dt.date(2026, 1, 9)], [], *rows])
    )
    records = pd.read_csv(io.StringIO(CLEAN)).to_dict("records")
    for source in (path, str(path), frame, frame.set_index("name"), records):
        assert read_without_rows(source) == EXPECTED


def test_only_four_columns_are_required_and_header_may_give_unit():
    assert read_without_rows(b"name,market,instrument,quantity\ntank,wti,spot,200000") == EXPECTED[:1]
    assert read_positions(b"name,market,instrument,quantity (gal)\n7,jet,spot,42").positions[0].unit == "gal"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,wti,swop,1,bbl,2026-02,,60", "Did you mean 'swap'"),
        ("a,wti,spot,many", "quantity='many' is not a valid number"),
        ("a,wti,spot,#REF!", "quantity='#REF!'"),
        ("a,wti,spot,", "quantity is empty"),
        ("a,wti,spot,1,kb", "unit='kb' is unknown"),
        ("a,wti,future,1", "start is empty"),
        ("a,wti,future,1,bbl,2026-02,2026-05", "its own row"),
        ("a,wti,swap,1,bbl,2026-02,2026-12", "strike is empty"),
        ("a,wti,swap,1,bbl,2026-02,#N/A,60", "end='#N/A' is not a month"),
        ("a,wti,swap,1,bbl,2026-12,2026-02,60", "end=2026-02 is before start=2026-12"),
        ("a,wti,swap,1,bbl,2026-02-15,,60", "start='2026-02-15' is not a month"),
        ("a,wti,call,1,bbl,2026-02,,€60,,$2", "contradicts currency=eur"),
        ("a,wti,future,1,bbl,2026-Q1", "its own row"),
        ("a,wti,basis swap,1,bbl,2026-02,,1.1", "must be a difference"),
        ("a,wti-wti,swap,1,bbl,2026-02,,1.1", "is not a market"),
        ("a,wti,spot,$5000", "not a valid number"),
        ("a,wti,physical,1,bbl,2026-02,,60", "strike='60' does not apply"),
        ("a,wti,call,1,bbl,2026-02,,60,32", "volatility='32' is out of range"),
        ("a,wti,call,1,bbl,2026-02,,60,,-2", "premium=-2 is negative"),
        ("total,wti,spot,1", "reserved"),
        ("a,wti,call,1,000,bbl,2026-02,,60,0.3,2", "more cells than the header"),
        ('"a,wti,spot,1"', "market is empty"),
    ],
)
def test_bad_row_is_named_with_its_cause(row, message):
    with pytest.raises(OilcastError, match=f"Row 3.*{message}"):
        make_book("good,wti,spot,1", row)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name;market;instrument;quantity\ntank;wti;spot;200.000", "could be 200 or 200000"),
        (b"name;market;instrument;quantity\na;wti;spot;1,5\nb;wti;spot;2.5", "mix decimal marks"),
        (b"name,market,instrument,quantity,side\na,wti,spot,-1,buy", "side=buy contradicts"),
        (b"name,market,instrument,quantity,premum\na,wti,spot,1,0", "--map premum=premium"),
        (b"name,market,instrument,quantity (000 bbl)\na,wti,spot,1", "states a multiple"),
        (b"name,market,quantity\na,wti,1", "instrument is empty"),
        (b"date,value\n2026-01-09,60", "no header row"),
        (b"name,market,instrument,quantity\n", "There are 0 positions"),
        ([{}] * (MAX_POSITIONS + 1), "20,001 positions"),
    ],
    ids=range(9),
)
def test_ambiguous_or_incomplete_file_is_refused(content, message):
    with pytest.raises(OilcastError, match=message):
        read_positions(content)


def test_workbook_with_two_books_is_refused():
    rows = [["name", "market", "instrument", "quantity"], ["a", "wti", "spot", 1]]
    with pytest.raises(OilcastError, match="each hold a table"):
        read_positions(save_workbook(rows, rows))


@given(
    st.dates(dt.date(2013, 1, 1), dt.date(2045, 12, 31)),
    st.sampled_from(
        ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%y", "%Y%m"]
    ),
)
def test_month_survives_every_spreadsheet_format(date, layout):
    position = make_book(f"a,wti,physical,1,bbl,{date.replace(day=1):{layout}}").positions[0]
    assert position.start == np.datetime64(date, "M")


def test_error_cell_in_workbook_is_not_read_as_empty():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["name", "market", "instrument", "quantity", "unit"])
    workbook.active.append(["tank", "jet", "spot", 42_000, "#N/A"])
    workbook.save(buffer)
    with pytest.raises(OilcastError, match=r"Row 2 \('tank'\): unit='#N/A'"):
        read_positions(buffer.getvalue())
