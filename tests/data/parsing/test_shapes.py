"""One series in many shapes: each is read exactly, or rejected with its cause."""

import json
from itertools import zip_longest

import numpy as np
import pandas as pd
import pytest
from sample_files import build_workbook, build_zip, read_values, to_values

from oilcast.errors import OilcastError


def make_prices(dates, seed):
    return pd.Series(
        75 * np.exp(np.random.default_rng(seed).normal(0, 0.015, len(dates)).cumsum()), dates
    ).round(2)


DAILY = make_prices(pd.bdate_range("2023-11-20", "2024-02-15"), 0)
OTHER = make_prices(DAILY.index.delete([5, 9]), 1)
WEEKLY = make_prices(pd.date_range("2023-01-06", periods=70, freq="W-FRI"), 2)
MONTHLY = make_prices(pd.date_range("2021-01-01", periods=36, freq="MS"), 3)
FISCAL = MONTHLY["2021-04":"2023-03"]
FISCAL_MONTHS = list(FISCAL.index[:12].strftime("%b"))
YEARS = ("2023", "2024")


def format_table(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def format_series(header, line_format, series=DAILY):
    """`d` is the date, `eve` the day before it, `monday` four days before it, and `v` the value."""
    lines = (
        line_format.format(d=d, v=v, eve=d - pd.Timedelta(days=1), monday=d - pd.Timedelta(days=4))
        for d, v in series.items()
    )
    return "\n".join([header, *lines]) + "\n"


def list_rows(series):
    return [[f"{date:%F}", value] for date, value in series.items()]


def format_blocks(headers, left, right):
    return format_table([*headers, *(a + b for a, b in zip_longest(left, right, fillvalue=["", ""]))])


def format_subtotals(label_format):
    rows = [["Date", "Price"]]
    for _, month in DAILY.groupby(DAILY.index.to_period("M")):
        rows += [*list_rows(month), [label_format.format(d=month.index[0]), f"{month.mean():.2f}"]]
    return format_table(rows)


def format_filled(fill):
    return format_series("date,price", "{d:%F},{v}", fill(DAILY.asfreq("D")))


SERIAL_ROWS = [[(date - pd.Timestamp("1899-12-30")).days, value] for date, value in OTHER.items()]
TWO_GRADES = format_table(
    [["date", "oil", "price"], *([d, "WTI" if d < "2024" else "Brent", v] for d, v in list_rows(DAILY))]
)
SHAPES = {
    "unnamed serial dates": (
        format_blocks([["Date", "WTI", "", "Brent"]], list_rows(DAILY), SERIAL_ROWS),
        OTHER,
        "Brent",
    ),
    "names above the dates": (
        format_blocks([["WTI", "", "Brent", ""]], list_rows(DAILY), list_rows(OTHER)),
        OTHER,
        "Brent",
    ),
    "block for each year": (
        format_blocks(
            [["2023", "", "2024", ""], ["Date", "Price"] * 2], *(list_rows(DAILY[y]) for y in YEARS)
        ),
        DAILY,
    ),
    "sheet for each year": (
        build_workbook(**{y: [["Date", "Price"], *list_rows(DAILY[y])] for y in YEARS}),
        DAILY,
    ),
    "one sheet of several years": (
        build_workbook(**{y: [["Date", "Price"], *list_rows(DAILY[y])] for y in YEARS}),
        DAILY["2024"],
        "2024",
    ),
    "file for each year": (build_zip({f"oil_{y}.csv": DAILY[y].to_csv() for y in YEARS}), DAILY),
    "weekends from the nearest day": (format_filled(lambda s: s.ffill(limit=1).bfill()), DAILY),
    "weekends at the midpoint": (format_filled(lambda s: s.fillna((s.ffill() + s.bfill()) / 2)), DAILY),
    "session open in Pacific time": (format_series("time,close", "{eve:%F} 15:00-08:00,{v}"), DAILY),
    "compact timestamps": (format_series("time,close", "{d:%Y%m%d}0930,1\n{d:%Y%m%d}1430,{v}"), DAILY),
    "hour column": (format_series("date,hour,price", "{d:%F},14,{v}\n{d:%F},9,1"), DAILY),
    "grades on different dates": (TWO_GRADES, DAILY["2024"], "brent"),
    "numeric series code": (format_series("date,code,price", "{d:%F},101,1.5\n{d:%F},205,{v}"), DAILY, "205"),
    "merged date cells": (format_series("date,grade,price", "{d:%F},WTI,1.5\n,Brent,{v}"), DAILY, "Brent"),
    "initials of bar fields": (format_series("t,o,c,h,l", "{d:%F},1,{v},2,3"), DAILY),
    "word inside a code": (format_series("date,DCOILWTICO,DCOILBRENTEU", "{d:%F},1,{v}"), DAILY, "brent"),
    "records beside metadata": (
        json.dumps([{"page": 1}, [{"date": d, "value": v, "decimal": 1} for d, v in list_rows(DAILY)]]),
        DAILY,
    ),
    "unnamed months": (json.dumps({"data": [[f"{d:%Y%m}", v] for d, v in MONTHLY.items()]}), MONTHLY),
    "xml cells": (format_series("<t>", "<row><c>{d:%F}</c><c>{v}</c></row>") + "</t>", DAILY),
    "two-digit year column": (format_series("YY,MM,DD,Price", "{d:%y,%m,%d},{v}"), DAILY),
    "prefixed date parts": (
        format_series("trade_year,trade_month,trade_day,close", "{d:%Y,%m,%d},{v}"),
        DAILY,
    ),
    "month and day columns": (format_series("Month,Day,Price", "{d:%b %Y},{d.day},{v}"), DAILY),
    "iso weeks": (format_series("Week,Price", "{d:%G-W%V},{v}", WEEKLY), WEEKLY),
    "date ranges": (format_series("Week,Price", "{monday:%F} to {d:%F},{v}", WEEKLY), WEEKLY),
    "start and end": (format_series("Start,End,Price", "{monday:%F},{d:%F},{v}", WEEKLY), WEEKLY),
    "weeks across a month's row": (
        format_table(
            [["Year-Month", *["End Date", "Value"] * 5]]
            + [
                [f"{month}", *(f"{d:%m/%d},{v}" for d, v in weeks.items())]
                for month, weeks in WEEKLY.groupby(WEEKLY.index.to_period("M"))
            ]
        ),
        WEEKLY,
    ),
    "year headings": (
        "".join(format_series(f"{y},", "{d:%B},{v}", MONTHLY[y]) for y in ("2021", "2022", "2023")),
        MONTHLY,
    ),
    "quarters among months": (
        format_series("Month,Price", "{d:%Y %b},{v}", MONTHLY) + "2021 Q1,70.5\n2021 Q2,71.5\n",
        MONTHLY,
    ),
    **{
        f"subtotals labelled {label!r}": (format_subtotals(label), DAILY)
        for label in ("{d:%b %Y}", "{d:%B}", "")
    },
    "fiscal years down": (
        format_table([["Year", *FISCAL_MONTHS], ["2021-22", *FISCAL[:12]], ["2022-23", *FISCAL[12:]]]),
        FISCAL,
    ),
    "fiscal years across": (
        format_table(
            [["Month", "2021/22", "2022/23"], *([m, *FISCAL[i::12]] for i, m in enumerate(FISCAL_MONTHS))]
        ),
        FISCAL,
    ),
    "dates across with no name": (format_table(zip(*list_rows(DAILY), strict=True)), DAILY),
    "weekdays down": (
        format_table(
            [["Week of", *DAILY.index[:60:5].strftime("%F")]]
            + [[f"{DAILY.index[i]:%A}", *DAILY[i:60:5]] for i in range(5)]
        ),
        DAILY[:60],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape_is_read_exactly(name):
    content, expected, *column = SHAPES[name]
    assert read_values(content, column=next(iter(column), None)) == to_values(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TWO_GRADES, "several series"),
        (
            build_zip({"wti.csv": DAILY["2023"].to_csv(), "brent.csv": DAILY["2024"].to_csv()}),
            "several series",
        ),
        (build_zip({"oil_1.csv": DAILY.to_csv(), "oil_2.csv": OTHER.to_csv()}), "several series"),
        (format_table([["Year", *FISCAL_MONTHS], [2021, *FISCAL[:12]], [2022, *FISCAL[12:]]]), "fiscal year"),
        (format_series("date,price", "{d:%F},{v}") + ",12.5\n", "where a date is expected"),
    ],
    ids=["grades", "files of two grades", "overlapping files", "fiscal year as one number", "undated price"],
)
def test_ambiguous_shape_is_rejected(content, message):
    with pytest.raises(OilcastError, match=message):
        read_values(content)
