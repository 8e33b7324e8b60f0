import csv
import datetime as dt
import io
import os

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from oilcast.data.parsing.reader import parse_series
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

fuzz_settings = settings(max_examples=int(os.environ.get("OILCAST_FUZZ_EXAMPLES", "150")))
FRAGMENTS = [
    *("2024-01-12", "13/01/24", "01/02/2024", "Jan 2024", "20240116", "45303", "9999-99-99", "0000-01-01"),
    *(
        "72.5",
        "1,234",
        "1.234",
        "-",
        "1e99",
        "²",
        "٣",
        "(",
        ")",
        "$",
        "Date",
        "Close",
        "Year",
        "Month",
        "Jan",
        "Mon",
        "2024",
        "18:00",
        "1706745600",
        "Total",
        "release",
        "nan",
        "\x00",
        "\x1b[0m",
    ),
    *(",", ",", ",", ";", "\t", " ", '"', "\n", "\n", "\n", "\r"),
]
TABLE = pd.DataFrame(
    {"Date": pd.bdate_range("2024-01-10", periods=8), "Open": 1.5, "Close": np.arange(8) + 70.25}
)


def read_if_valid(content):
    try:
        series = parse_series(content, "x", SeriesParams()).series
    except OilcastError as error:
        assert str(error).isprintable()
        return None
    assert len(series) and np.isfinite(series).all()
    assert series.index.is_monotonic_increasing and series.index.is_unique
    return series


@fuzz_settings
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join).map(str.encode) | st.binary())
def test_any_bytes_are_read_if_validd(content):
    read_if_valid(content)


@fuzz_settings
@given(
    st.sampled_from(
        [
            TABLE.to_csv(index=False).encode(),
            TABLE.to_parquet(),
            TABLE.to_json(orient="records", date_format="iso").encode(),
            TABLE.to_xml(index=False).encode(),
            TABLE.to_html().encode(),
            TABLE.T.to_csv().encode(),
        ]
    ),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 4), st.sampled_from(FRAGMENTS)), min_size=1, max_size=3
    ),
)
def test_damaged_files_are_read_if_validd(content, edits):
    for fraction, length, fragment in edits:
        offset = int(fraction * len(content))
        content = content[:offset] + fragment.encode() + content[offset + length :]
    read_if_valid(content)


@fuzz_settings
@given(
    start=st.dates(dt.date(1960, 1, 1), dt.date(2022, 1, 1)),
    frequency=st.sampled_from(["B", "D", "W-FRI", "MS", "ME"]),
    cents=st.lists(st.integers(-10_000, 500_000), min_size=1, max_size=30),
    date_format=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%d %b %y"]
    ),
    number_format=st.sampled_from([".2f", ",.2f"]),
    marks=st.sampled_from([".,", ",.", ", "]),
    separator=st.sampled_from(",;\t|"),
    newest_first=st.booleans(),
)
def test_file_round_trips_or_is_rejected_as_ambiguous(
    start, frequency, cents, date_format, number_format, marks, separator, newest_first
):
    dates, values = (
        pd.date_range(start, periods=len(cents), freq=frequency),
        [cent_count / 100 for cent_count in cents],
    )
    rows = [
        (f"{date:{date_format}}", f"{value:{number_format}}".translate(str.maketrans(".,", marks)))
        for date, value in zip(dates, values, strict=True)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("Date", "Price"), *rows[:: -1 if newest_first else 1]])
    try:
        series = parse_series(text.getvalue().encode(), "x", SeriesParams()).series
    except OilcastError as error:
        assert "order of day and month is ambiguous" in str(error)
    else:
        assert series.to_dict() == dict(zip(dates, values, strict=True))


@fuzz_settings
@given(
    st.lists(
        st.sampled_from(["72.5", "-3", "1.004", "998", "", ".", "NA", "ND", "1e3", "inf", "x", "0x10"]),
        min_size=1,
    ),
    st.sampled_from(["date,value", "date,open,close", "date,series,value"]),
    st.integers(1, 2),
)
def test_vectorized_path_agrees_with_general_path(cells, header, rows_per_date):
    dates = pd.bdate_range("2024-01-10", periods=len(cells)).repeat(rows_per_date)
    middle = {"date,value": [""], "date,open,close": ["1.5,"], "date,series,value": ["x,", "y,"]}[header]
    lines = [f"{dates[i].date()},{middle[i % len(middle)]}{cell}\n" for i, cell in enumerate(cells)]
    content = "".join([f"{header}\n", *lines]).encode()
    # A byte-order mark selects the general path.
    actual, expected = read_if_valid(content), read_if_valid(b"\xef\xbb\xbf" + content)
    assert (actual is None and expected is None) or actual.equals(expected)
