import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.cli.output import emit_table
from oilcast.errors import OilcastError
from oilcast.reporting.export import to_csv, to_workbook, write_tables
from oilcast.reporting.terminal import format_table

TABLE = pd.DataFrame(
    {
        "name": ['=HYPERLINK("x")', "[bold]a,b\x1b[2J", "{=1+1}", "007"],
        "date": pd.to_datetime(["2026-01-09", None, "2026-02-28", "2026-03-31"]),
        "value": [-0.1 - 0.2, np.nan, 1e6 / 3, 60.0],
        "count": [1, 2, 3, 4],
    }
)


def test_a_workbook_keeps_the_type_of_every_cell():
    sheet = openpyxl.load_workbook(io.BytesIO(to_workbook({"risk: 1/2": TABLE})))["risk  1 2"]
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 5
    assert [cell.value for cell in sheet[2]] == [TABLE["name"][0], TABLE["date"][0], pytest.approx(-0.3), 1]
    assert (sheet["A5"].value, sheet["B3"].value, sheet["B2"].number_format) == ("007", None, "yyyy-mm-dd")


def test_csv_escapes_formulas_but_not_negative_numbers():
    result = pd.read_csv(io.BytesIO(to_csv(TABLE)), dtype={"name": str})
    assert result["name"].tolist() == ["'" + TABLE["name"][0], *TABLE["name"][1:]]
    assert result["date"][0] == "2026-01-09"
    pd.testing.assert_series_equal(result["value"], TABLE["value"], check_exact=True)


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=9), max_size=8), min_size=1))
def test_any_text_survives_csv(texts):
    table = pd.DataFrame({"index": range(len(texts)), "text": [f"a{text}" for text in texts]})
    assert (
        pd.read_csv(io.BytesIO(to_csv(table)), keep_default_na=False)["text"].tolist()
        == table["text"].tolist()
    )


def test_the_terminal_table_interprets_no_markup_or_control_character():
    lines = format_table(TABLE[["name", "count"]]).splitlines()
    assert lines[2] == "  [bold]a,b [2J        2"
    assert len(set(map(len, lines))) == 1


def test_further_tables_get_their_own_files(tmp_path):
    paths = write_tables(tmp_path / "risk.parquet", {"risk": TABLE, "Past crises": TABLE[:1]})
    assert [path.name for path in paths] == ["risk.parquet", "risk-past-crises.parquet"]
    pd.testing.assert_frame_equal(pd.read_parquet(paths[0]), TABLE)


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "unknown suffix"), (".", "is a directory"), ("a.xlsx", "holds")]
)
def test_an_impossible_output_is_refused_and_writes_nothing(tmp_path, name, message):
    with pytest.raises(OilcastError, match=message):
        write_tables(tmp_path / name, {"paths": pd.DataFrame({"price": np.zeros(1_048_576)})})
    assert not list(tmp_path.iterdir())


def test_notes_stay_out_of_machine_readable_output(capsys):
    emit_table(TABLE, "json", notes=["a note"])
    captured = capsys.readouterr()
    assert json.loads(captured.out)[1] == {"name": TABLE["name"][1], "date": None, "value": None, "count": 2}
    assert captured.err == "a note\n"


def test_a_year_with_words_is_aligned_left_and_a_range_right():
    table = pd.DataFrame(
        {"period": ["2026 average, 6 days", "2027 average"], "range": ["1000 to 1200", "9 to 10"]}
    )
    assert format_table(table).splitlines()[2] == f"  {'2027 average':20}  {'9 to 10':>12}"
