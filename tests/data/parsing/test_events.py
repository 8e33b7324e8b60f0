import datetime as dt

import pandas as pd
import pytest
from sample_files import build_workbook

from oilcast.data.parsing.events import read_event_dates
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

EXPECTED = ["2023-11-30", "2024-06-02", "2024-12-05"]


def read_dates(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_event_dates(content, SeriesParams(**options)).astype(str).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "2024-06-02\n2023-11-30\n2024-12-05\n2024-12-05\n",
        "OPEC meetings 2023 to 2024\n\ndate\n30/11/2023\n2024\n02/06/2024\n05/12/2024\nSource: OPEC, 2025\n",
        "November 30, 2023\nJune 2, 2024\nDecember 5, 2024\n",
        "30 November 2023\n2 June 2024\n5 December 2024\n",
        "no,date,meeting\n1,2023-11-30,36th\n2,2024-06-02,37th\n3,2024-12-05,38th\n",
        "Year,Month,Day\n2023,11,30\n2024,6,2\n2024,12,5\n",
        '["2023-11-30", "2024-06-02", "2024-12-05"]',
        "date,cut\n2023-11-30,1\n2024-06-02,0\n2024-12-05,0\n",
        "date\n45260\n45445\n45631\n",
        build_workbook(
            Meetings=[["Date", "Event"], *([dt.date.fromisoformat(date), "OPEC"] for date in EXPECTED)]
        ),
    ],
    ids=lambda content: content[:12] if isinstance(content, str) else "binary",  # an archive holds its time
)
def test_event_list_shapes(content):
    assert read_dates(content) == EXPECTED


@pytest.mark.parametrize("flags", [("0", "1"), ("no", "yes"), ("", "x"), ("False", "True"), ("", "OPEC")])
def test_calendar_of_all_days_gives_its_flagged_rows(flags):
    rows = [
        f"{d:%F},{d:%a},{flags[f'{d:%F}' in EXPECTED]}" for d in pd.date_range("2023-01-01", "2024-12-31")
    ]
    assert read_dates("\n".join(["date,weekday,opec", *rows])) == EXPECTED
    with pytest.raises(OilcastError, match="2 columns that mark events"):
        read_dates("\n".join(f"{row},{int('-01,' in row)}" for row in rows))


def test_two_date_columns_require_column():
    text = "Start,End\n2023-11-29,2023-11-30\n2024-06-01,2024-06-02\n2024-12-04,2024-12-05\n"
    assert read_dates(text, column="end") == EXPECTED
    with pytest.raises(OilcastError, match="'Start', 'End' with --column"):
        read_dates(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date\nOPEC\n", "no dates"),
        ("2024-06-31\n2024-07-01\n2024-08-01\n", "Row 1 has '2024-06-31'"),
        ("2024-07-01\n2024-08-01\n4-5 December 2024\n", "Row 3"),
        ("2024-07-01\n2024-08-01\n2024-12\n", "no day"),
        ("01/06/2024\n05/12/2024\n", "--date-order"),
    ],
)
def test_invalid_event_lists_are_rejected(text, message):
    with pytest.raises(OilcastError, match=message):
        read_dates(text)
