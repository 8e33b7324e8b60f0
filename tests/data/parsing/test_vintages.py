import pytest
from sample_files import build_zip, parse_content, to_values

from oilcast.errors import OilcastError

VINTAGES = [
    ("2024-01-01", "2024-02-15", 1.5),
    ("2024-01-01", "2024-03-15", 1.6),
    ("2024-02-01", "2024-03-15", 2.5),
]
LONG = "".join(f"{date},{known},{value}\n" for date, known, value in VINTAGES)
WIDE = "observation_date,IP_20240215,IP_20240315,IP_20240415\n2024-01-01,1.5,1.6,1.6\n2024-02-01,.,2.5,2.5\n"


def list_vintages(parsed):
    return [(str(date.date()), str(known.date()), value) for date, known, value in parsed.vintages.to_numpy()]


@pytest.mark.parametrize(
    "content",
    [
        *(
            f"date,{name},value\n{LONG}"
            for name in ("known", "vintage", "Release Date", "published_at", "as of")
        ),
        "realtime_start,realtime_end,date,value\n"
        + "".join(f"{k},9999-12-31,{d},{v}\n" for d, k, v in VINTAGES[::-1]),
        "observation_date,IP,realtime_start_date,realtime_end_date\n"
        + "".join(f"{d},{v},{k},.\n" for d, k, v in VINTAGES),
        "Period;Released;Wert\nJan 2024;15.02.2024 09:15;1,5\nJan 2024;15.03.2024 09:15;1,6\n"
        "Feb 2024;15.03.2024 09:15;2,5\n",
        WIDE,
        WIDE.replace("1.6,1.6", "1.6,").replace("2.5,2.5", "2.5,"),
        "Date,2024-02-15,2024-03-15\n2024-01-01,1.5,1.6\n2024-02-01,,2.5\n",
        build_zip({"README.txt": "Vintage dates\n2024-02-15\n", "vintages.csv": WIDE}),
    ],
    ids=lambda content: content[:30] if isinstance(content, str) else "binary",  # an archive holds its time
)
def test_vintage_shapes(content):
    parsed = parse_content(content)
    assert list_vintages(parsed) == VINTAGES
    assert to_values(parsed.series) == {"2024-01-01": 1.6, "2024-02-01": 2.5}


def test_vintages_of_one_series_in_long_table():
    rows = "".join(f"{line},IP\n{line}9,CPI\n" for line in LONG.splitlines())
    assert list_vintages(parse_content(f"date,vintage,value,series\n{rows}", column="IP")) == VINTAGES


def test_withdrawn_value_is_absent_from_latest_vintage():
    parsed = parse_content(f"date,known,value\n{LONG}2024-02-01,2024-04-15,.\n")
    assert to_values(parsed.series) == {"2024-01-01": 1.6}
    assert parsed.vintages["value"].isna().tolist() == [False, False, False, True]


def test_download_date_is_not_a_vintage():
    assert (
        parse_content(
            "realtime_start,date,value\n2025-01-01,2024-01-01,1\n2025-01-01,2024-02-01,2\n"
        ).vintages
        is None
    )


def test_column_selects_one_vintage():
    parsed = parse_content(WIDE, column="IP_20240215")
    assert parsed.vintages is None and to_values(parsed.series) == {"2024-01-01": 1.5}


@pytest.mark.parametrize(
    ("row", "message"), [("2024-02-01,2024-03-15,9", "two values"), ("2024-03-01,soon,9", "Row 5 has 'soon'")]
)
def test_invalid_vintages_are_rejected(row, message):
    with pytest.raises(OilcastError, match=message):
        parse_content(f"date,known,value\n{LONG}{row}\n")
