"""Dates split over columns, and pivot tables."""

import numpy as np
import pandas as pd
import pytest
from sample_files import EXPECTED, build_workbook, format_rows, read_values, to_values

from oilcast.errors import OilcastError

MONTHS = pd.date_range("2021-03-01", "2023-10-01", freq="MS")
MONTHLY = pd.Series(np.arange(len(MONTHS)) + 60.25, MONTHS)
DAYS = pd.bdate_range("2023-11-07", "2024-04-17")
DAILY = pd.Series(np.arange(len(DAYS)) + 60.25, DAYS)


def pivot_series(series, row_formats, column_format):
    """`row_formats` maps each leading column's name to a strftime format."""
    rows = [series.index.strftime(date_format).rename(name) for name, date_format in row_formats.items()]
    table = (
        series.groupby([*rows, series.index.strftime(column_format)], sort=False).first().unstack(sort=False)
    )
    order = pd.date_range("2021-01-04", "2025-01-01").strftime(column_format).unique()
    return table[sorted(table) if column_format in ("%m", "%d") else [c for c in order if c in table]]


@pytest.mark.parametrize(
    ("header", "line_format"),
    [
        ("Year,Month,Day,Price", "{d.year},{d.month},{d.day},{v}"),
        ("Day,Month,Year,Price", "{d.day},{d:%b},{d.year},{v}"),
        ("Price,Monat,Tag,Jahr", "{v},{d.month},{d.day},{d.year}"),
        ("年,月,日,价格", "{d.year},{d.month},{d.day},{v}"),
        ("Year,Date,Price", "{d.year},{d:%b %d},{v}"),
        ("Year,Date,Price", "{d.year},{d:%d-%b},{v}"),
        ("Month,Day,Price", "{d:%Y-%m},{d.day},{v}"),
        ("Title\nYear;Month;Day;Price", "{d.year};{d.month};{d.day};{v}"),
    ],
)
def test_days_split_over_columns(header, line_format):
    assert read_values(format_rows(line_format, f"{header}\n")) == EXPECTED


@pytest.mark.parametrize(
    ("header", "date_format"),
    [
        ("year,period,value\n", "%Y,M%m"),
        ("Month,Year,Index\n", "%B,%Y"),
        ("", "%Y,%m"),
        ("Év,Hónap,Ár\n", "%Y,%m"),
    ],
)
def test_months_split_over_columns(header, date_format):
    text = header + "".join(f"{month:{date_format}},{value}\n" for month, value in MONTHLY.items())
    assert read_values(text) == to_values(MONTHLY)


def test_year_written_only_where_it_changes():
    rows = [
        [2023, "Nov", 1.5],
        [None, "Dec", 2.5],
        [None, "Average", 2],
        [2024, "Jan", 3.5],
        [None, "Feb", 4.5],
    ]
    expected = {"2023-11-01": 1.5, "2023-12-01": 2.5, "2024-01-01": 3.5, "2024-02-01": 4.5}
    assert read_values(build_workbook(Data=[["Year", "Month", "Price"], *rows])) == expected


def test_quarter_and_week_numbers_are_not_months():
    assert read_values("Year,Quarter,GDP\n2023,4,1.5\n2024,2,2.5\n") == {"2023-10-01": 1.5, "2024-04-01": 2.5}
    for name in ("Week", "Day", "Negyedév"):
        with pytest.raises(OilcastError, match="no rows with a date"):
            read_values(f"Year,{name},Price\n2024,1,1.5\n2024,2,2.5\n2024,3,3.5\n")


@pytest.mark.parametrize(
    ("series", "row_formats", "column_format"),
    [
        (MONTHLY, {"Year": "%Y"}, "%b"),
        (MONTHLY, {"Year": "%Y"}, "%m"),
        (MONTHLY, {"Month": "%B"}, "%Y"),
        (MONTHLY, {"Month": "%m"}, "%Y"),
        (DAILY, {"Year": "%Y", "Day": "%d"}, "%b"),
        (DAILY, {"Year": "%Y", "Month": "%b"}, "%d"),
        (DAILY, {"Year": "%Y", "Month": "%m"}, "%d"),
        (DAILY, {"Month": "%Y-%m"}, "%d"),
        (DAILY, {"Day": "%d"}, "%b %Y"),
        (DAILY, {"Date": "%b %d"}, "%Y"),
        (DAILY, {"Month": "%m", "Day": "%d"}, "%Y"),
        (DAILY, {"Day": "%d", "Month": "%m"}, "%Y"),
    ],
)
def test_pivot_tables(series, row_formats, column_format):
    table = pivot_series(series, row_formats, column_format)
    assert read_values("Crude oil\n" + table.to_csv()) == to_values(series)


def test_pivot_table_totals_are_skipped():
    table = pivot_series(MONTHLY, {"Year": "%Y"}, "%b")
    table["Annual"] = table.mean(axis=1)
    table.loc["Average"] = table.mean()
    assert read_values(table.to_csv(sep=";", decimal=",")) == to_values(MONTHLY)


def test_stacked_pivot_tables():
    by_year = [pivot_series(DAILY[year], {"Day": "%d"}, "%b").to_csv() for year in ("2023", "2024")]
    assert read_values(f"Brent 2023\n{by_year[0]}\nBrent 2024\n{by_year[1]}") == to_values(DAILY)
    with pytest.raises(OilcastError, match="no rows"):
        read_values(by_year[1])
    text = f"WTI 2023\n{by_year[0]}\nBrent 2024\n{by_year[1]}"
    assert read_values(text, column="brent") == to_values(DAILY["2024"])
    with pytest.raises(OilcastError, match="ambiguous"):
        read_values(text)


@pytest.mark.parametrize(
    ("name", "day_offset", "date_format"),
    [
        ("Week", 0, "%Y-%m-%d"),
        ("Week ending", 4, "%d/%m/%Y"),
        ("Week ending", 6, "%Y-%m-%d"),
        ("Week starting", -1, "%m/%d/%Y"),
        ("Week Of", 0, "%Y %b-%e to Xxx- 9"),
    ],
)
def test_week_in_each_row(name, day_offset, date_format):
    weeks = (DAYS - pd.to_timedelta(DAYS.day_of_week - day_offset, "D")).strftime(date_format).rename(name)
    table = DAILY.groupby([weeks, DAYS.strftime("%a")], sort=False).first().unstack(sort=False)
    assert read_values(table[["Mon", "Tue", "Wed", "Thu", "Fri"]].to_csv()) == to_values(DAILY)


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%b %d, %Y"])
def test_dates_across_columns(date_format):
    table = pd.DataFrame({"Open": DAILY - 1, "Close": DAILY}).set_axis(DAYS.strftime(date_format)).T
    assert read_values(table.to_csv()) == to_values(DAILY)
    table.index = pd.MultiIndex.from_tuples([("RWTC", "WTI spot"), ("RBRTE", "Brent spot")])
    assert read_values(table.to_csv(), column="brent") == to_values(DAILY)
    with pytest.raises(OilcastError, match="ambiguous"):
        read_values(table.to_csv())


@pytest.mark.parametrize(
    "years",
    [",2023,,2024,,", ",2023,2023,2024,2024,2024", ",,2023,,2024,"],
    ids=["left", "repeated", "centered"],
)
def test_years_above_months(years):
    values = read_values(f"{years}\n,Nov,Dec,Jan,Feb,Mar\nWTI,1.5,2.5,3.5,4.5,5.5\n")
    assert values == to_values(pd.Series(np.arange(5) + 1.5, pd.date_range("2023-11", periods=5, freq="MS")))


def test_months_without_their_year_are_rejected():
    with pytest.raises(OilcastError, match="one year above each run"):
        read_values(",2023,,,\n,Nov,Dec,Jan,Feb\nWTI,1.5,2.5,3.5,4.5\n")
