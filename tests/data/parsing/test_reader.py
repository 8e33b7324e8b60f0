import csv
import datetime as dt
from decimal import Decimal

import pandas as pd
import pytest
from sample_files import EXPECTED, ROWS, build_workbook, format_rows, read_values

from oilcast.data.parsing.reader import parse_series, read_series
from oilcast.data.parsing.tables.discovery import NoValueColumnError
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams


@pytest.mark.parametrize("directory_name", ["formats", "cases"])
def test_real_files_match_expected_values(real_data, directory_name):
    with (real_data / f"{directory_name}-expected.csv").open() as file:
        expected_rows = list(csv.DictReader(file))
    assert expected_rows
    for expected in expected_rows:
        spec = SeriesParams(column=expected.get("options", "").removeprefix("--column ") or None)
        series = parse_series(real_data / directory_name / expected["file"], "x", spec, exact=True).series
        assert len(series) == int(expected["rows"]), expected["file"]
        assert series.index[[0, -1]].astype(str).tolist() == [expected["first_date"], expected["last_date"]]
        assert series.sum() == pytest.approx(float(expected["sum"]), abs=0.01), expected["file"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("two_stacked_blocks.csv", "several series"), ("distant_stray_cell.xlsx", "stray cell")],
)
def test_real_invalid_files_are_rejected(real_data, name, message):
    with pytest.raises(OilcastError, match=message):
        read_series(real_data / "cases" / name)


def test_series_is_named_sorted_and_deduplicated(tmp_path):
    path = tmp_path / "gasoil.csv"
    path.write_text("Date,Price\n2024-01-17,3\n2024-01-15,.\n2024-01-12,1\n2024-01-17,3\n2024-01-16,0\n")
    series = read_series(path)
    assert (series.name, series.index.name, series.dtype) == ("gasoil", "date", float)
    assert series.index.day.tolist() == [12, 16, 17]
    assert series.tolist() == [1, 0, 3]
    assert parse_series(path, "x", SeriesParams()).missing_count == 1


@pytest.mark.parametrize(
    "date_format",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y/%m/%d", "%Y%m%d", "%Y.%m.%d"),
        *("%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%A, %B %dth, %Y", "%d. Januar %Y", "%d de enero de %Y"),
        *("%Y年%m月%d日", "%m/%d/%Y 4:00:00 PM", "%Y-%m-%dT23:30:00-05:00", "%Y-%m-%d 00:00:00+09:00"),
        *("%Y-%m-%dT00:00:00.000Z", "%Y-%m-%d 16:00 EST", "%d/%m/%Y, 17:30"),
    ],
)
def test_date_formats(date_format):
    assert read_values(format_rows(f'"{{d:{date_format}}}",{{v}}')) == EXPECTED


@pytest.mark.parametrize(
    "date_format", ["%Y-%m", "%YM%m", "%b %Y", "%b-%y", "%m/%Y", "%Y%m", "%d/%m/%Y", "%m/%d/%y"]
)
def test_month_formats(date_format):
    months = pd.date_range("1999-03-01", periods=14, freq="MS")
    text = "Month,Price\n" + "".join(f"{month:{date_format}},{month.month}.5\n" for month in months)
    assert read_values(text) == {str(month.date()): month.month + 0.5 for month in months}


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *(("$1,072.56", 1072.56), ("1.072,56 €", 1072.56), ("1\u202f072,56", 1072.56), ("1'072.56", 1072.56)),
        *(("(36.98)", -36.98), ("\u221236,98", -36.98), ("-$36.98", -36.98), ("36.98-", -36.98)),
        *(
            ("7.2E+01", 72),
            ("1,234,567", 1234567),
            ("0,125", 0.125),
            ("2.345", 2.345),
            ("72.5 USD/bbl", 72.5),
        ),
    ],
)
def test_number_formats(cell, value):
    assert read_values(f'Date,Price\n2024-01-12,"{cell}"\n') == {"2024-01-12": value}


@pytest.mark.parametrize(
    "mark", ["", ".", "-", "--", "NA", "#N/A", "#N/A N/A", "null", "NaN", "ND", "#DIV/0!"]
)
def test_missing_value_markers(mark):
    assert read_values(format_rows("{d},{v}", footer=f"2024-01-18,{mark}\n")) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        format_rows("{d},{v}", header=""),
        format_rows("{d}\t{v}", header="Date\tPrice\n"),
        format_rows("{d}|{v}", header="Date|Price\n").replace("\n", "\r"),
        format_rows(
            "{d}    {v}", header="Title:  Crude oil, daily\nRange: 2024-01-12 to 2024-01-17\n\nDATE   VALUE\n"
        ),
        format_rows("{d};{v};", header="sep=;\nDatum;Wert;\n", footer=";;\n").replace(".", ","),
        format_rows("{d},{v}", header='Oil, daily\nExported,2024-02-01\n\nDate,"Price\n(USD)"\n,$/bbl\n'),
        format_rows(
            "{d},{v}", footer="\nAverage,405.88\nSource: EIA, 2024\n2024-02-01 provisional figures\n"
        ),
        format_rows("{v},{d}", header="Price,Date\n"),
        format_rows("{d.day},{d},{v}", header=",Date,DCOILWTICO\n"),
        format_rows("{d},1,2,{v},4,5", header="Date,Open,High,Close,Adj Close,Volume\n"),
        format_rows("{d},1,{v},3", header="Date,CL.Open,CL.Close,CL.Volume\n"),
        format_rows("{d},WTI,{v}", header="Date,Symbol,RWTC\n"),
        format_rows("2024-03-01,{d},{v}", header="realtime_start,period,value\n"),
        format_rows("{d:%Y%m%d},{v},{d}", header="DAY,GPRD,date\n"),
        format_rows("Date,Price\n{d},{v}", header=""),
        format_rows("{d},{v}", header="Date,Price\nJanuary 2024,\n"),
        'Date,Price\n12-Jan-24,72.68\n"Jan 16, 2024",72.4\n17/01/2024,1072.56\n',
        "Date,Price\n45303,72.68\n45307,72.4\n45308,1072.56\n",
    ],
)
def test_layouts(text):
    assert read_values(text) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert (
        read_values(format_rows("{d};1;{v} €", header="Date;Ouverture;Clôture\n").encode(encoding))
        == EXPECTED
    )


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Цена"), ("gbk", "收盘价"), ("shift_jis", "終値")])
def test_other_scripts(encoding, name):
    assert read_values(format_rows("{d},{v}", header=f"{name},{name}\n").encode(encoding)) == EXPECTED


def test_workbooks():
    contents = [["Series", "Count", "Latest"], ["Data 1", 1, "1/17/2024"]]
    data = [["Crude oil"], [], ["Date", "RWTC"], *ROWS, [], ["Source: EIA"]]
    assert read_values(build_workbook(Contents=contents, Data=data)) == EXPECTED
    content = build_workbook(
        WTI=[["Date", "Price"], *ROWS], Brent=[["Date", "Close"], *((d, 1) for d, _ in ROWS)]
    )
    with pytest.raises(OilcastError, match=r"'WTI Price', 'Brent Close' with --column"):
        read_values(content)
    assert read_values(content, column="WTI") == read_values(content, name="wti") == EXPECTED


def test_parquet_keeps_the_local_date():
    index = pd.DatetimeIndex(list(EXPECTED), tz="Asia/Tokyo")
    prices = pd.DataFrame({"Open": 1.0, "Close": [Decimal(str(v)) for v in EXPECTED.values()]}, index)
    assert read_values(prices.to_parquet()) == EXPECTED


@pytest.mark.parametrize(
    ("text", "flag", "options", "expected"),
    [
        (
            "Date,Price\n01/02/2024,1\n02/02/2024,2\n",
            "--date-order",
            {"date_order": "dmy"},
            ("2024-02-01", 1),
        ),
        (
            "Date,Price\n01/02/2024,1\n02/02/2024,2\n",
            "--date-order",
            {"date_order": "mdy"},
            ("2024-01-02", 1),
        ),
        ("Date;Price\n2024-01-12;1.234\n", "--decimal", {"decimal": "comma"}, ("2024-01-12", 1234)),
        ('Date,Price\n2024-01-12,"1,234"\n', "--decimal", {"decimal": "point"}, ("2024-01-12", 1234)),
        (
            "Date,Price\n2024-01-12,1.004\n2024-01-16,998\n",
            "--decimal",
            {"decimal": "comma"},
            ("2024-01-12", 1004),
        ),
        ("Date,WTI Price,Brent\n2024-01-12,1,2\n", "--column", {"column": "brent"}, ("2024-01-12", 2)),
        ("Date,Low sulphur gasoil,Brent\n2024-01-12,1,2\n", "--column", {"column": "3"}, ("2024-01-12", 2)),
        ("Date,Open,Volume,OI\n2024-01-12,1,2,3\n", "--column", {"column": "open"}, ("2024-01-12", 1)),
        ("2024-01-12,1,2\n", "--column", {"column": "3"}, ("2024-01-12", 2)),
        (
            "Price,Close,Close,Open\nTicker,BZ=F,CL=F,CL=F\nDate,,,\n2024-01-12,1,2,3\n",
            "--column",
            {"column": "CL=F"},
            ("2024-01-12", 2),
        ),
    ],
)
def test_ambiguity_names_the_option_that_resolves_it(text, flag, options, expected):
    with pytest.raises(OilcastError, match=f"ambiguous.*{flag}"):
        read_values(text)
    assert next(iter(read_values(text, **options).items())) == expected


def test_first_days_of_quarters_determine_date_order():
    quarters = pd.date_range("2018-01-01", periods=24, freq="QS")
    for date_format in ("%d/%m/%Y", "%m/%d/%Y"):
        text = "Date,Price\n" + "".join(f"{quarter:{date_format}},1\n" for quarter in quarters)
        assert list(read_values(text)) == quarters.astype(str).tolist()


@pytest.mark.parametrize("label", ["{y}Q{q}", "{y}-Q{q}", "Q{q} {y}", "{q}Q{y}", "{y}:Q{q}", "T{q} {y}"])
def test_quarter_labels(label):
    text = "Period,GDP\n" + "".join(
        f"{label.format(y=2024, q=quarter)},{quarter}.5\n" for quarter in (1, 2, 4)
    )
    assert read_values(text) == {"2024-01-01": 1.5, "2024-04-01": 2.5, "2024-10-01": 4.5}


@pytest.mark.parametrize(
    "language", ["de", "fr", "es", "pt", "it", "nl", "pl", "ru", "tr", "id", "fi", "hu", "ko"]
)
@pytest.mark.parametrize("date_format", ["long", "medium", "full"])
def test_dates_in_other_languages(language, date_format):
    from babel.dates import format_date

    dates = [dt.date(2024, month, 13 + month) for month in range(1, 13)]
    text = "".join(f"{format_date(date, date_format, language)}\t{date.month}.5\n" for date in dates)
    assert read_values(text) == {str(date): date.month + 0.5 for date in dates}


def test_two_digit_years_do_not_depend_on_the_clock():
    assert list(read_values("31-Jan-46,1\n31-Jan-45,2\n")) == ["1946-01-31", "2045-01-31"]


def test_days_and_months_swapped_by_a_spreadsheet():
    rows = [[dt.date(2021, 11, 5), 1], [dt.date(2021, 12, 5), 2], ["13/05/2021", 3], ["14/05/2021", 4]]
    with pytest.raises(OilcastError, match="swapped"):
        read_values(build_workbook(Data=[["Date", "Price"], *rows]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("Date,Price\n", "no rows"),
        ("Date,Price\nJan 12,1\nJan 16,2\n", "no rows"),
        ("<!DOCTYPE html><p>2024-01-12,1</p>", "web page"),
        (format_rows("{d},{v}", footer="2024-02-30,1\n"), "Row 5 has '2024-02-30'"),
        (format_rows("{d},{v}", footer=",71.5\n"), "Row 5 has ''"),
        (format_rows("{d},{v}", footer="2024-01-18;71\n"), "Row 5"),
        (format_rows("{d},{v}", header="Date,Price\n2024-13-11,1\n"), "Row 2 has '2024-13-11'"),
        (format_rows("{d},{v}", header="Date,Price\nsoon,71.5\n"), "Row 2 has 'soon'"),
        (format_rows("{d},{v}", footer="later,5\n2024-01-19,1\n"), "Row 5 has 'later'"),
        (format_rows("{d},{v}", footer="Jan 2024,72.5\n"), "whole month"),
        (format_rows("{d},{v}", footer="2024-01-18,7O.1\n"), "Row 5 has '7O.1'"),
        (format_rows("{d},{v}", footer="2024-01-18,inf\n"), "Row 5 has 'inf'"),
        (format_rows("{d},{v}", footer="2024-01-18,70.1²\n"), "Row 5"),
        (format_rows("{d},{v}", footer="2024-01-18,1,072.5\n"), "Row 5 has more values"),
        (format_rows("{d},{v}", footer='2024-01-18,"70,1"\n'), "no single decimal mark"),
        (
            format_rows("{d},{v}", footer="2024-01-12,9\n"),
            "2024-01-12 has two values: 72.68 in row 2 and 9 in row 5",
        ),
        (
            format_rows("{d},{v}", header='Date,Price,Note\n2024-01-11,1,"open\n'),
            "Row 2 has an unclosed quote",
        ),
        (format_rows("{d},1,", header="Date,Open,Close\n"), "'Close' has no values"),
        ("Date,Price\n13/01/2024,1\n01/14/2024,2\n", "no single order"),
        ("Bought,Sold,Price\n2024-01-01,2024-01-05,1\n2024-01-08,2024-01-12,2\n", "different dates"),
        pytest.param(build_workbook(Data=ROWS)[:-200], "damaged", id="truncated workbook"),
        (b"PAR1 and no more", "damaged"),
    ],
)
def test_invalid_files_are_rejected(content, message):
    with pytest.raises(OilcastError, match=message):
        read_values(content)


def test_sole_column_must_match_only_if_exact(tmp_path):
    path = tmp_path / "gpr.csv"
    path.write_text(format_rows("{d},{v}", header="date,value\n"))
    assert read_series(path, SeriesParams(column="GPRD")).tolist() == list(EXPECTED.values())
    with pytest.raises(OilcastError, match=r"gpr\.csv: The file has no column 'GPRD'"):
        parse_series(path, "x", SeriesParams(column="GPRD"), exact=True)


def test_column_in_another_unit_does_not_match():
    text = format_rows("{d},{v},1", header="Date,Price (USD),Volume\n")
    assert read_values(text, column="price") == EXPECTED
    with pytest.raises(OilcastError, match="no column"):
        read_values(text, column="Price (EUR)")


def test_file_without_numbers_raises_specific_error():
    with pytest.raises(NoValueColumnError):
        read_values("Date,Event\n2024-01-12,OPEC\n2024-03-01,OPEC\n")
