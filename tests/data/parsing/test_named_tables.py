import numpy as np
import pandas as pd
import pytest
from sample_files import build_workbook

from oilcast.data.parsing.named_tables import read_named_table
from oilcast.errors import OilcastError


def read_table(source):
    return read_named_table(source, lambda name: name.lower() in ("name", "date", "price"), 2)


@pytest.mark.parametrize(
    "source",
    [
        b"Quotes\n\nName;Date;Price\na;13.01.2026;1,5\n\nb;02.02.2026;\n",
        build_workbook(
            Notes=[["by hand"]],
            Data=[["Name", "Date", "Price"], ["a", "2026-01-13", 1.5], ["b", "2026-02-02"]],
        ),
        pd.DataFrame(
            {"Name": ["a", "b"], "Date": pd.to_datetime(["2026-01-13", "2026-02-02"]), "Price": [1.5, None]}
        ),
    ],
    ids=["csv", "xlsx", "frame"],
)
def test_sources_give_the_same_table(source):
    table = read_table(source)
    assert (table.names, table.get_cells(0)) == (["Name", "Date", "Price"], ["a", "b"])
    assert table.read_dates(1).astype(str).tolist() == [["2026-01-13"], ["2026-02-02"]]
    np.testing.assert_array_equal(table.read_numbers(2), [[1.5], [np.nan]])


def test_two_sheets_with_a_table_are_rejected():
    rows = [["name", "price"], ["a", 1]]
    with pytest.raises(OilcastError, match="'Old', 'New'"):
        read_table(build_workbook(Old=rows, New=rows))


def test_multi_line_cell_may_start_a_line_with_a_date():
    note = "Agreed by phone in\nAugust 2025, subject to confirmation."
    table = read_table(f'name,date,price,notes\na,2026-01-13,63,"{note}"\nb,2026-01-14,62,\n'.encode())
    assert table.get_cells(3) == [note, ""]


@pytest.mark.parametrize(
    "rows",
    [
        'a,Cal-26,63,"open\nb,Cal-27,62,\n',
        'a,Cal-26,63,"open\nb,Cal-27,62,"closed"\n',
        'a,2026-01-13,63,"open\nb,2026-01-14,62,12"\n',
    ],
)
def test_stray_quote_consumes_no_row(rows):
    with pytest.raises(OilcastError, match="Row 2 has an unclosed quote"):
        read_table(f"name,date,price,notes\n{rows}".encode())


def test_plain_header_sets_the_separator_without_a_search_for_dates(monkeypatch):
    monkeypatch.delattr("oilcast.data.parsing.files.delimited.is_date")
    table = read_table(b"name,price\nposition 1000,1.5\n")
    assert table.get_cells(0, 1) == ["position 1000", "1.5"]


def test_comma_in_a_title_is_not_the_separator():
    sheet = read_table(b"Brent, daily\n2026-01-13 61,5\n2026-01-14 62,5\n").sheet
    assert sheet.rows[1] == ["2026-01-13", "61,5"]
