import numpy as np
import pandas as pd
import pytest

from oilcast.markets.calendars import Calendar, get_holidays, get_release_dates
from oilcast.markets.periods import get_period_end, get_weekday, to_days
from oilcast.params import load_params


@pytest.mark.parametrize(
    ("calendar", "date", "is_closed"),
    [
        ("us", "2024-03-29", True),
        ("us", "2024-10-14", False),
        ("eia", "2024-10-14", True),
        ("eia", "2025-11-11", True),
        ("eia", "2026-10-12", False),
        ("eia", "2026-11-11", False),
        ("eia", "2021-10-11", False),
        ("uk", "2022-06-02", True),
        ("uk", "2022-05-30", False),
        # Unplanned closures are unknown at the origin.
        ("us", "2001-09-11", False),
        ("us", "2012-10-29", False),
        ("us", "2025-01-09", False),
        ("uk", "2022-09-19", False),
    ],
)
def test_planned_closures(calendar, date, is_closed):
    assert (np.datetime64(date) in get_holidays(calendar)) == is_closed


@pytest.mark.parametrize(("market", "start"), [("wti", "2016-01-01"), ("brent", "2023-01-01")])
def test_target_dates_match_real_prices(real_data, market, start):
    dates = to_days(pd.to_datetime(pd.read_csv(real_data / "markets" / f"{market}.csv")["Date"]))
    dates = dates[dates >= np.datetime64(start)]
    calendar = Calendar("daily", load_params().get_series(market).holidays)
    assert np.mean(calendar.add_steps(dates[:-21], 21) != dates[21:]) < 0.01


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("2024-03-05", "2024-03-13"),  # a Tuesday waits for the next week's release
        ("2024-03-11", "2024-03-13"),
        ("2024-01-12", "2024-01-18"),  # Martin Luther King Day
        ("2024-06-17", "2024-06-20"),  # Juneteenth on the Wednesday
        ("2024-11-25", "2024-11-27"),  # Thanksgiving follows the release
        ("2024-12-23", "2024-12-27"),
        ("2026-08-04", "2026-08-12"),
        ("2026-08-11", "2026-08-12"),  # from now on, through Tuesday
        ("2026-08-12", "2026-08-19"),
        ("2018-12-28", "2019-01-04"),
    ],
)
def test_eia_release_dates(date, expected):
    assert get_release_dates(np.array([date], "datetime64[D]"), "eia_weekly") == np.datetime64(expected)


def test_eia_releases_are_ordered_and_on_working_days():
    dates = np.arange("2000-01-01", "2040-01-01", dtype="datetime64[D]")
    release_dates = get_release_dates(dates, "eia_weekly")
    delays = (release_dates - dates).astype(int)
    assert (delays.min(), delays.max()) == (1, 10)
    assert (np.diff(release_dates).astype(int) >= 0).all()
    assert set(get_weekday(release_dates)) == {2, 3, 4}
    assert not np.isin(release_dates, get_holidays("federal")).any()
    np.testing.assert_array_equal(get_release_dates(dates, "same_day"), dates)


@pytest.mark.parametrize(("period", "alias"), [("weekly", "W-FRI"), ("monthly", "M"), ("quarterly", "Q")])
def test_period_ends_match_pandas(period, alias):
    dates = pd.date_range("1968-11-01", "1972-03-31")
    expected = (dates.to_period(alias) + 2).end_time
    np.testing.assert_array_equal(get_period_end(to_days(dates), period, 2), to_days(expected))


@pytest.mark.parametrize(("release", "expected"), [("next_day", "2024-01-16"), ("fed_weekly", "2024-01-16")])
def test_federal_reserve_release_waits_for_a_working_day(release, expected):
    assert get_release_dates(np.array(["2024-01-12"], "datetime64[D]"), release) == np.datetime64(expected)
