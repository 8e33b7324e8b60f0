"""Documents, archives, workbook formulas and size limits."""

import gzip
import io
import json

import pandas as pd
import pytest
import xlsxwriter
from sample_files import EXPECTED, ROWS, build_workbook, build_zip, format_rows, read_values

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.files.sheets import read_sheets
from oilcast.data.parsing.reader import read_series
from oilcast.errors import OilcastError

FRAME = pd.DataFrame({"Open": 1.5, "Close": EXPECTED.values()}, pd.DatetimeIndex(list(EXPECTED), name="Date"))
SECONDS = FRAME.index.as_unit("s").asi8.tolist()
RECORDS = [{"date": date, "value": value} for date, value in EXPECTED.items()]
OTHER_RECORDS = [{"date": date, "value": 1} for date in EXPECTED]
CSV = format_rows("{d},{v}")


@pytest.mark.parametrize(
    "document",
    [
        RECORDS,
        EXPECTED,
        list(EXPECTED.items()),
        [["Date", "Open", "Close"], *([date, 1, value] for date, value in EXPECTED.items())],
        {"Date": dict(enumerate(EXPECTED)), "Close": dict(enumerate(EXPECTED.values()))},
        {
            "prices": [
                [second * 1000, value] for second, value in zip(SECONDS, EXPECTED.values(), strict=True)
            ]
        },
        {
            "count": 3,
            "start": "1776-07-04",
            "observations": [{"realtime_start": "2025-01-01"} | r for r in RECORDS],
        },
        {
            "Meta": {"Symbol": "USO"},
            "Series": {d: {"1. open": "1", "4. close": f"{v}"} for d, v in EXPECTED.items()},
        },
        {
            "dataset": {
                "column_names": ["Date", "Open", "Settle"],
                "data": [[d, 1, v] for d, v in EXPECTED.items()],
            }
        },
        {"rates": {date: {"USD": value} for date, value in EXPECTED.items()}},
        {"dates": list(EXPECTED), "values": list(EXPECTED.values())},
        {
            "data": [
                {"tags": ["spot"], "date": d, "price": {"value": v, "unit": "USD"}}
                for d, v in EXPECTED.items()
            ]
        },
        {
            "result": [
                {"timestamp": SECONDS, "quote": [{"open": [1, 2, 3], "close": list(EXPECTED.values())}]}
            ]
        },
    ],
)
def test_json_shapes(document):
    assert read_values(json.dumps(document, indent=1)) == EXPECTED


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_pandas_json(orient):
    assert read_values(FRAME.to_json(orient=orient, date_format="iso")) == EXPECTED


def test_json_lines():
    assert read_values("\n".join(map(json.dumps, RECORDS))) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"wti": OTHER_RECORDS, "brent": RECORDS}),
        json.dumps([{"name": "WTI", "data": OTHER_RECORDS}, {"name": "Brent", "data": RECORDS}]),
        json.dumps({"wti": dict.fromkeys(EXPECTED, 1), "brent": EXPECTED}),
        json.dumps(
            {
                "wti": {"dates": ["2023-05-02", "2023-05-03", "2023-05-04"], "values": [1, 2, 3]},
                "brent": {"dates": list(EXPECTED), "values": list(EXPECTED.values())},
            }
        ),
        format_rows(
            '<Cube time="{d}"><Cube grade="WTI" rate="1"/><Cube grade="Brent" rate="{v}"/></Cube>',
            "<Cube>",
            "</Cube>",
        ),
        build_zip({"wti.csv": format_rows("{d},1"), "data/brent.csv": CSV}),
    ],
)
def test_one_of_several_series_requires_column(content):
    assert read_values(content, column="brent") == read_values(content, "brent") == EXPECTED
    with pytest.raises(OilcastError, match="ambiguous"):
        read_values(content)


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_xml(),
        FRAME.to_xml(attr_cols=["Open", "Close"], namespaces={"": "urn:prices"}),
        FRAME.to_xml().replace("utf-8", "utf-16").encode("utf-16"),
        format_rows('<price date="{d}">{v}</price>', "<prices>", "</prices>"),
        format_rows('<Obs><ObsDimension value="{d}"/><ObsValue value="{v}"/></Obs>', "<Series>", "</Series>"),
        format_rows(
            '<r><f name="Date">{d}</f><f name="Close">{v}</f><f name="Open">1</f></r>', "<t>", "</t>"
        ),
        format_rows(
            '<Row><Cell><Data>{d}T00:00:00.000</Data></Cell><Cell Index="3"><Data>{v}</Data></Cell></Row>',
            '<?xml version="1.0"?><Workbook><Worksheet Name="A"><Table>',
            "</Table></Worksheet></Workbook>",
        ),
        FRAME.to_html(),
        format_rows("<tr><td>{d}<td>{v}<sup>1</sup>", "<html><table><tr><td>Menu</table><table>", "</table>"),
        format_rows("{d:%Y%m%d},1,{v}", "<DATE>,<OPEN>,<CLOSE>\n"),
        gzip.compress(CSV.encode(), mtime=0),
        build_zip({"README.txt": 'An "open quote, 2024-01-01,5', "__MACOSX/._a.csv": "\x00", "a.csv": CSV}),
        build_zip({"a.xlsx": build_workbook(Data=ROWS)}),
        FRAME.reset_index().to_parquet(),
    ],
    ids=lambda content: formats.detect_suffix(content if isinstance(content, bytes) else content.encode()),
)
def test_other_formats(content):
    assert read_values(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS)[:-9], "JSON is invalid"),
        ('{"2024-01-12": 1, "2024-01-12": 2}', "two values"),
        ('{"error": "invalid key"}', "no rows"),
        (json.dumps([*RECORDS, {"date": "2024-01-32", "value": 1}]), "2024-01-32"),
        (FRAME.to_xml()[:-20], "XML is invalid"),
        (build_zip({"a.pdf": "text"}), "no CSV"),
        (build_zip({"a.zip": build_zip({"a.csv": CSV})}), "another archive"),
        (gzip.compress(CSV.encode())[:-12], "damaged"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_invalid_documents_are_rejected(content, message):
    with pytest.raises(OilcastError, match=message):
        read_values(content)


def build_formula_workbook(formula):
    """XlsxWriter stores 0 as the result of every formula."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        workbook.add_worksheet("Notes")
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([("Date", "Price"), ("2024-01-15", formula), *EXPECTED.items()]):
            sheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def test_placeholder_formula_results_are_not_values():
    assert read_values(build_formula_workbook("=NA()")) == EXPECTED
    assert read_values(build_formula_workbook(0)) == EXPECTED | {"2024-01-15": 0}
    for content in (build_formula_workbook("=B3*2"), build_workbook(Data=[*ROWS, ["2024-01-18", "=B1"]])):
        with pytest.raises(OilcastError, match="formula with no stored result"):
            read_values(content)


def test_error_cells_keep_their_text_and_are_missing_values():
    content = build_workbook(Data=[*ROWS, ["2024-01-18", "#DIV/0!"], ["2024-01-19", "#N/A"]])
    assert [row[1] for row in read_sheets(content)[0].rows[-2:]] == ["#DIV/0!", "#N/A"]
    assert read_values(content) == EXPECTED


def test_size_limits(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    with pytest.raises(OilcastError, match="limit of 64 MB"):
        read_series(tmp_path / "big.csv")
    with pytest.raises(OilcastError, match="line is longer"):
        read_values(b"2024-01-12,1," * 2_500_000)
    with pytest.raises(OilcastError, match="20,000 columns"):
        read_values(b"2024-01-12,1," * 20_000)
    with pytest.raises(OilcastError, match="stray cell"):
        read_values(build_workbook(Data=[*ROWS, *[[]] * 1000, {"XFD": "x"}]))

    monkeypatch.setattr(formats, "MAX_ROWS", 2)
    for content in (CSV, CSV.replace("\n", "\r"), FRAME.to_parquet(), json.dumps(RECORDS)):
        with pytest.raises(OilcastError, match="limit of 2 rows"):
            read_values(content)
    monkeypatch.setattr(formats, "MAX_BYTES", 10_000)
    for content in (gzip.compress(bytes(10**6)), build_zip({"a.csv": bytes(10**6)})):
        with pytest.raises(OilcastError, match="larger than the limit"):
            read_values(content)
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(OilcastError, match="unpacks"):
        read_values(build_workbook(Data=ROWS))
