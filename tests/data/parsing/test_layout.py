"""Blocks, long tables, totals and the selection of a column."""

import pytest
from sample_files import EXPECTED, ROWS, build_workbook, format_rows, read_values

from oilcast.errors import OilcastError

OTHER_ROWS = ["2023-05-02,1.5", "2023-05-03,2.5", "2023-05-04,3.5", "2023-05-05,4.5", "2023-05-08,5.5"]
PRICE_ROWS = [f"{date},{value}" for date, value in ROWS]


def join_blocks(header, left_rows, right_rows, gap=","):
    row_count = max(len(left_rows), len(right_rows))
    left_rows, right_rows = ([*rows, *[","] * (row_count - len(rows))] for rows in (left_rows, right_rows))
    return header + "".join(
        f"{left}{gap}{right}\n" for left, right in zip(left_rows, right_rows, strict=True)
    )


def swap_columns(rows):
    return [",".join(row.split(",")[::-1]) for row in rows]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (join_blocks("Date,WTI,Date,Brent\n", OTHER_ROWS, PRICE_ROWS), "Brent"),
        (join_blocks("Date,Brent,Date,WTI\n", PRICE_ROWS, OTHER_ROWS), "Brent"),
        (join_blocks("Date,WTI,Date.1,Brent\n", OTHER_ROWS, PRICE_ROWS), "Brent"),
        (join_blocks("WTI date,WTI,Brent date,Brent\n", OTHER_ROWS, PRICE_ROWS), "Brent"),
        (join_blocks("Date,WTI,Brent date,Brent\n", OTHER_ROWS, PRICE_ROWS), "Brent"),
        (join_blocks(",WTI,,Brent\n", OTHER_ROWS, PRICE_ROWS), "Brent"),
        (join_blocks("", OTHER_ROWS, PRICE_ROWS), "4"),
        (join_blocks("Date,WTI,,Day,Brent\n", OTHER_ROWS, [",", ",", *PRICE_ROWS], ",,"), "Brent"),
        (
            join_blocks(
                "CL1 Comdty,,,CO1 Comdty,\nDate,PX_LAST,,Date,PX_LAST\n", OTHER_ROWS, PRICE_ROWS, ",,"
            ),
            "CO1",
        ),
        (join_blocks("WTI,Date,Brent,Date\n", swap_columns(OTHER_ROWS), swap_columns(PRICE_ROWS)), "Brent"),
        (
            join_blocks("Date,WTI,Date,Brent\n", OTHER_ROWS, ["45303,72.68", "45307,72.4", "45308,1072.56"]),
            "Brent",
        ),
        (join_blocks("Month,CPI,Date,Brent\n", ["2020-01,1.5", "2020-02,2.5"], PRICE_ROWS), "Brent"),
        (join_blocks("Date,WTI,Date,Brent\n", OTHER_ROWS * 200, PRICE_ROWS), "Brent"),
        ("\n".join(["WTI", "Date,Price", *OTHER_ROWS, "", "Brent", "Date,Price", *PRICE_ROWS]), "Brent"),
        ("\n".join(["Date,Brent", *PRICE_ROWS, "Date,WTI", *OTHER_ROWS]), "Brent"),
        ("\n".join(["Date,Price", "WTI", *OTHER_ROWS, "Brent", *PRICE_ROWS]), "Brent"),
        ("\n".join(["Date,Price", *OTHER_ROWS, "", "Brent", "Date,Price", *PRICE_ROWS]), "Brent"),
        (format_rows("{d},WTI,1\n{d},Brent,{v}", "date,name,value\n"), "brent"),
        (format_rows("WTI,{d},1\nBrent,{d},{v}", "what,date,value\n"), "brent"),
        (format_rows("{d},1,5.5\n{d},2,{v}", "date,series_id,value\n"), "2"),
        (format_rows("{d},CL=F,1,2\n{d},BZ=F,3,{v}", "Date,Ticker,Open,Close\n"), "BZ=F"),
        (
            format_rows("{d},Brent,EUR,1\n{d},Brent,USD,{v}\n{d},WTI,USD,2", "date,grade,currency,price\n"),
            "brent usd",
        ),
        (format_rows("{d},Brent,{v}", "date,series,value\n2023-05-02,WTI,1\n2023-05-03,WTI,2\n"), "Brent"),
        (format_rows(",{d},{v}", "Product,Date,Price\nWTI,2023-05-02,1\nBrent,2024-01-11,\n"), "Brent"),
        (format_rows("{d},Brent,{v}", "date,series,value\n2023-05,CPI,1\n2023-06,CPI,2\n"), "Brent"),
        (format_rows("{d},1,2,3,{v}", ",WTI,,Brent,\nDate,Open,Close,Open,Close\n"), "Brent"),
        (format_rows("{d},1,{v},3", "Date,WTI spot price,Europe Brent spot price,Brent volume\n"), "brent"),
    ],
)
def test_one_of_several_series_requires_column(text, column):
    assert read_values(text, column=column) == EXPECTED
    with pytest.raises(OilcastError, match="--column"):
        read_values(text)


@pytest.mark.parametrize(
    "text",
    [
        format_rows("{d},Open,1\n{d},Close,{v}", "Date,Field,Value\n"),
        format_rows("{d},{d:%A},{v}", "Date,Day,Price\n"),
        format_rows("{d},2024-02-20,{v}", "Date,Expiry,Settle\n"),
        format_rows("{d},{d:%Y-%m},{v}", "Day,Month,Price\n"),
        format_rows("{d.year},{d.month},{d},{v}", "Year,Month,Date,Price\n"),
        "Date,Symbol,Close\n2024-01-12,CLG24,72.68\n2024-01-16,CLG24,72.4\n2024-01-17,CLH24,1072.56\n",
        "Date,Price,Status\n2024-01-12,72.68,final\n2024-01-16,72.4,final\n2024-01-17,1072.56,provisional\n",
        "Oil\nDate,Price\n2024-01-12,72.68\n\nOil\nDate,Price\n2024-01-16,72.4\nPage 2\n2024-01-17,1072.56\n",
        "Oil\nDate,Price\n2024-01-12,72.68\nNote: closed on Monday\n2024-01-16,72.4\n2024-01-17,1072.56\n",
        "Date,Price\n2024-01-12,72.68\nWeekly average,72.68\n2024-01-16,72.4\n2024-01-17,1072.56\nSumme,9\n",
        "Date,Price\nAverage,405.88\n2024-01-12,72.68\n2024-01-16,72.4\n2024-01-17,1072.56\n",
        format_rows("{d},{v}", footer="Jan 2024 Total,1217.64\nGrand Total,1217.64\n"),
        format_rows("{d},{v}", footer=",1217.64\n"),
        format_rows("{d},{v},", "Date,Price,Note\n", "2024-01-31,405.88,Monthly average\n"),
        format_rows("WTI,{d},{v}", "Name,Date,Price\n", "Total,,1217.64\n"),
        *(
            format_rows("{d},1,2,{v},4", f"Date,{names}\n")
            for names in (
                "Açılış,Yüksek,Kapanış,Hacim",  # noqa: RUF001
                "Открытие,Максимум,Закрытие,Объём",
                "시가,고가,종가,거래량",
                "始値,高値,終値,出来高",
                "Pembukaan,Tertinggi,Terakhir,Vol.",
                "Otwarcie,Najwyższy,Zamknięcie,Wolumen",
            )
        ),
    ],
)
def test_single_series_requires_no_option(text):
    assert read_values(text) == EXPECTED


@pytest.mark.parametrize("annual_period", ["2023", "202313", "2023M13"])
def test_annual_rows_of_monthly_table_are_skipped(annual_period):
    text = f"YYYYMM,Value\n202311,1.5\n202312,2.5\n{annual_period},2\n202401,3.5\n"
    assert read_values(text) == {"2023-11-01": 1.5, "2023-12-01": 2.5, "2024-01-01": 3.5}


@pytest.mark.parametrize(
    "text",
    [
        "Date,WTI,Date,Brent\n2024-01-12,1,1402/10/22,2\n2024-01-16,3,1402/10/23,4\n",
        "Date,WTI,Fixing,Brent\n2024-01-12,1,2024-03-01,2\n2024-01-16,3,2024-03-04,4\n",
    ],
)
def test_column_after_unclear_date_column_is_rejected(text):
    assert read_values(text, column="WTI") == {"2024-01-12": 1, "2024-01-16": 3}
    with pytest.raises(OilcastError, match="by column 1 or by column 3"):
        read_values(text, column="Brent")


def test_series_name_selects_column_but_not_its_spread():
    assert (
        read_values(format_rows("{d},1,{v}", "Date,Cushing WTI Spot,Europe Brent Spot\n"), "brent")
        == EXPECTED
    )
    for spread_name in ("WTI-Brent", "Brent spread"):
        with pytest.raises(OilcastError, match="ambiguous"):
            read_values(format_rows("{d},{v},1", f"Date,Dubai,{spread_name}\n"), "brent")


def test_sheet_with_unreadable_dates_is_not_skipped():
    unreadable_rows = [["Date", "Price"], *([f"1402/10/2{day}", 70.5] for day in range(5))]
    content = build_workbook(Dubai=unreadable_rows, FX=[["Date", "Rate"], *ROWS])
    for options in ({}, {"column": "Dubai"}):
        with pytest.raises(OilcastError, match="Sheet 'Dubai' has numbers but no readable dates"):
            read_values(content, **options)
    assert read_values(content, column="FX") == EXPECTED
