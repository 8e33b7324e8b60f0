"""Trading calendars and EIA's release schedule."""

import re
from dataclasses import dataclass
from functools import cache

import holidays as holiday_rules
import numpy as np

from oilcast.markets.definitions import Sampling
from oilcast.markets.periods import DAY, get_period_end, get_weekday

YEARS = range(1950, 2101)
# An unplanned closure is unknown at a forecast's origin, and oil traded through most of them.
UNPLANNED_CLOSURE = re.compile("Mourning|Funeral|Hurricane|Attacks|Blackout|Snow")
# Days beside a holiday on which EIA has no US spot price although the stock exchange was open.
EIA_BRIDGE_DAYS = (
    *("1995-11-24", "1997-11-28", "1998-11-27", "1999-12-31", "2000-01-03", "2000-07-03", "2001-11-23"),
    *("2001-12-24", "2002-07-05", "2002-11-29", "2003-11-28", "2003-12-26", "2004-01-02", "2004-11-26"),
    *("2004-12-31", "2005-11-25", "2006-07-03", "2006-11-24", "2017-07-03", "2018-11-23", "2018-12-24"),
    *("2018-12-31", "2019-07-05", "2019-11-11", "2020-11-27", "2021-11-26"),
)
# In these years EIA has no US spot price on Columbus Day and Veterans Day either.
EIA_FEDERAL_CLOSURE_YEARS = np.arange("2023", "2026", dtype="datetime64[Y]")
EIA_TUESDAY_START = np.datetime64("2026-08-11")  # the first Tuesday in the next day's release


@cache
def get_holidays(calendar: str) -> np.ndarray:
    """The planned closures of `calendar`: us (NYSE), uk (England), federal (US government), eia or none."""
    match calendar:
        case "us":
            names = holiday_rules.financial_holidays("NYSE", years=YEARS, language="en_US")
        case "uk":
            names = holiday_rules.country_holidays("GB", subdiv="ENG", years=YEARS, language="en_US")
        case "federal":
            names = holiday_rules.country_holidays("US", years=YEARS, language="en_US")
        case "eia":
            federal = get_holidays("federal")
            recent = federal[np.isin(federal.astype("datetime64[Y]"), EIA_FEDERAL_CLOSURE_YEARS)]
            columbus_and_veterans = recent[np.isin(recent.astype("datetime64[M]").astype(int) % 12, (9, 10))]
            bridge_days = np.array(EIA_BRIDGE_DAYS, dtype="datetime64[D]")
            return np.unique(np.concatenate([get_holidays("us"), columbus_and_veterans, bridge_days]))
        case _:
            return np.array([], dtype="datetime64[D]")
    planned = [date for date, name in names.items() if not UNPLANNED_CLOSURE.search(name)]
    return np.array(sorted(planned), dtype="datetime64[D]")


@cache
def get_business_days(calendar: str, weekmask: str = "1111100") -> np.busdaycalendar:
    return np.busdaycalendar(weekmask, get_holidays(calendar))


def get_release_dates(dates: np.ndarray, release: str | None) -> np.ndarray:
    """The date on which the value of each of `dates` is published under the schedule `release`.

    EIA publishes each Wednesday through the preceding Tuesday, or Monday before August 2026. A federal
    holiday from Monday to Wednesday delays that to Thursday, or to Friday if Christmas or New Year's Day is
    the Tuesday or the Wednesday.
    """
    federal_days = get_business_days("federal")
    if release == "next_day":
        return np.busday_offset(dates + DAY, 0, roll="forward", busdaycal=federal_days)
    if release == "fed_weekly":  # each Monday, through the preceding Friday
        return np.busday_offset(
            dates + (7 - get_weekday(dates)) * DAY, 0, roll="forward", busdaycal=federal_days
        )
    if release != "eia_weekly":
        return dates
    dates = np.where(dates >= EIA_TUESDAY_START, dates - DAY, dates)
    mondays = dates + (-get_weekday(dates) % 7) * DAY
    holiday_count = 3 - np.busday_count(mondays, mondays + 3 * DAY, busdaycal=federal_days)
    next_years = get_period_end(mondays, "yearly") + DAY
    # Christmas is exactly one week before New Year's Day.
    is_year_end = np.isin((next_years - mondays).astype(int), (1, 2, 8, 9))
    scheduled = mondays + (2 + (holiday_count > 0) + is_year_end) * DAY
    return np.busday_offset(scheduled, 0, roll="forward", busdaycal=federal_days)


@dataclass(frozen=True)
class Calendar:
    """The dates on which a series is expected to have a value."""

    frequency: Sampling
    holidays: str = "none"
    weekmask: str = "1111100"

    @classmethod
    def from_dates(cls, dates: np.ndarray, frequency: Sampling, holidays: str) -> Calendar:
        """`holidays` is `SeriesParams.holidays`."""
        if frequency != "daily":
            return cls(frequency, "none", "0000100")
        # Only the first 250 dates set the weekmask, so that later rows cannot change it.
        counts = np.bincount(get_weekday(dates[:250]), minlength=7)
        return cls(frequency, holidays, "".join(np.where(counts > counts.max() / 2, "1", "0")))

    @property
    def max_steps(self) -> int:
        """The step count that reaches the end of the twelfth month from any origin."""
        return 12 if self.frequency == "monthly" else 54 * self.weekmask.count("1")

    def add_steps(self, dates: np.ndarray, steps: int | np.ndarray) -> np.ndarray:
        if self.frequency == "monthly":
            return get_period_end(dates, "monthly", steps)
        business_days = get_business_days(self.holidays, self.weekmask)
        return np.busday_offset(dates, steps, roll="backward", busdaycal=business_days)

    def count_steps(self, after: np.ndarray, through: np.ndarray) -> np.ndarray:
        """The expected step count in the interval (`after`, `through`]."""
        if self.frequency == "monthly":
            return (through.astype("datetime64[M]") - after.astype("datetime64[M]")).astype(int)
        business_days = get_business_days(self.holidays, self.weekmask)
        return np.busday_count(after + DAY, through + DAY, busdaycal=business_days)

    def is_finished(self, ends: np.ndarray, latest: np.ndarray) -> np.ndarray:
        """Whether the periods that end on `ends` can get no price after the date `latest`.

        Holidays count as trading days here, since sources publish prices on some of them.
        """
        return Calendar(self.frequency, "none", self.weekmask).count_steps(latest, ends) <= 0
