"""Timestamps, sessions and filled days."""

import numpy as np
import pandas as pd
import pytest
from sample_files import parse_content, read_values, to_values

from oilcast.errors import OilcastError

# The range spans the start of daylight saving time in the US and in Europe.
DAYS = pd.bdate_range("2024-03-04", "2024-04-12")
CLOSES = pd.Series(70 + np.random.default_rng(0).normal(size=len(DAYS)).cumsum().round(2), DAYS).round(2)


def format_timestamps(timestamps, values, style):
    texts = {
        "iso": lambda: timestamps.map(pd.Timestamp.isoformat),
        "local": lambda: timestamps.strftime("%m/%d/%Y %I:%M %p"),
        "utc": lambda: timestamps.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seconds": lambda: timestamps.as_unit("s").asi8,
        "milliseconds": lambda: timestamps.as_unit("ms").asi8,
        "split": lambda: timestamps.strftime("%Y-%m-%d,%H:%M"),
        "compact": lambda: timestamps.strftime("%Y%m%d,%H%M%S"),
    }[style]()
    header = "date,time,close\n" if style in ("split", "compact") else "time,close\n"
    return header + "".join(f"{text},{value}\n" for text, value in zip(texts, values, strict=True))


@pytest.mark.parametrize("style", ["iso", "local", "utc", "seconds", "milliseconds", "split", "compact"])
@pytest.mark.parametrize(
    ("zone", "hour_offset"),
    [
        ("America/New_York", -6),
        ("America/Chicago", -7),
        ("America/New_York", 0),
        ("America/New_York", 17),
        ("Europe/London", 0),
        ("Europe/London", 19),
        ("Asia/Tokyo", 0),
        ("Asia/Singapore", 29),
    ],
)
def test_daily_bars_take_their_trading_date(style, zone, hour_offset):
    timestamps = (DAYS + pd.Timedelta(hours=hour_offset)).tz_localize(zone)
    assert read_values(format_timestamps(timestamps, CLOSES, style)) == to_values(CLOSES)


@pytest.mark.parametrize("style", ["iso", "local", "seconds", "split", "compact"])
@pytest.mark.parametrize(
    ("hours", "zone"),
    [
        (range(9, 15), "America/New_York"),
        (range(-6, 17), "America/New_York"),
        (range(-6, 17), "Asia/Singapore"),
    ],
)
def test_intraday_bars_take_each_sessions_last_value(style, hours, zone):
    bars = pd.concat(CLOSES.shift(hour, "h") + hours[-1] - hour for hour in hours).round(2)
    bars = bars.sort_index(ascending=False).tz_localize("America/New_York").tz_convert(zone)
    assert read_values(format_timestamps(bars.index, bars, style)) == to_values(CLOSES)


def test_monthly_bars_at_local_midnight_stay_in_their_month():
    months = pd.date_range("2023-01-01", periods=12, freq="MS", tz="Europe/Berlin")
    assert list(read_values(format_timestamps(months, range(12), "seconds"))) == list(
        months.strftime("%Y-%m-%d")
    )


def test_intraday_volume_is_rejected():
    text = "time,close,volume\n2024-03-04 09:00,1,10\n2024-03-04 10:00,2,20\n"
    with pytest.raises(OilcastError, match="intraday"):
        read_values(text, column="volume")


def test_one_extra_timestamp_is_not_intraday_data():
    text = format_timestamps(DAYS, CLOSES, "iso") + "2024-04-12T14:30:00,1\n"
    with pytest.raises(OilcastError, match="two values"):
        read_values(text)


@pytest.mark.parametrize("method", ["ffill", "bfill", "interpolate", "zero"])
def test_filled_weekends_and_holidays_are_dropped(method):
    closes = CLOSES.drop("2024-03-29")
    every_day = closes.asfreq("D")
    filled = every_day.fillna(0) if method == "zero" else getattr(every_day, method)().round(2)
    parsed = parse_content(filled.rename_axis("date").to_csv(), calendar="us")
    assert to_values(parsed.series) == to_values(closes)
    assert parsed.notes == ("11 rows are dated on days without a trading session, and are dropped.",)


def test_real_weekend_values_are_kept():
    dates = pd.date_range("2024-03-04", periods=len(CLOSES), name="date")
    for values in (CLOSES.to_numpy(), np.repeat([5.25, 5.5], len(CLOSES) // 2)):
        series = pd.Series(values, dates)
        assert read_values(series.to_csv()) == to_values(series)
