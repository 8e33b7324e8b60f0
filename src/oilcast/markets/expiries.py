"""The last trading days of futures contracts."""

from functools import cache
from typing import get_args

import numpy as np

from oilcast.markets.calendars import get_business_days, get_holidays
from oilcast.markets.definitions import ExpiryRule
from oilcast.markets.periods import DAY, MONTH

EXPIRY_RULES: tuple[ExpiryRule, ...] = get_args(ExpiryRule)
# An expiry table has one entry for each of these delivery months.
DELIVERY_MONTHS = np.arange("1960-01", "2100-01", dtype="datetime64[M]")
# Days beside a holiday that NYMEX did not count as business days for an expiry.
NYMEX_BRIDGE_DAYS = ("2004-12-31", "2007-12-24", "2011-11-25", "2012-11-23")
NG_BRIDGE_DAYS = ("2008-11-28", "2009-11-27", "2010-11-26", "2010-12-31")
NYMEX_THANKSGIVING_FRIDAY_MONTHS = np.arange("1983-11", "2008-11", 12, dtype="datetime64[M]")
BRENT_RULE_CHANGE_MONTH = np.datetime64("2016-03")
MIN_MATCHING_SHARE = 0.8


@cache
def _get_nymex_business_days(*closures: str) -> np.busdaycalendar:
    november_starts = NYMEX_THANKSGIVING_FRIDAY_MONTHS.astype("datetime64[D]")
    fridays = np.busday_offset(november_starts, 3, roll="forward", weekmask="Thu") + DAY
    bridge_days = np.array(NYMEX_BRIDGE_DAYS + closures, dtype="datetime64[D]")
    return np.busdaycalendar(holidays=np.concatenate([get_holidays("us"), fridays, bridge_days]))


def _subtract_business_days(dates: np.ndarray, day_count: int, calendar: np.busdaycalendar) -> np.ndarray:
    """`day_count` business days before the last business day that is not after each date."""
    return np.busday_offset(dates, -day_count, roll="backward", busdaycal=calendar)


@cache
def get_expiry_table(rule: ExpiryRule) -> np.ndarray:
    """The last trading day of each of DELIVERY_MONTHS."""
    starts = DELIVERY_MONTHS.astype("datetime64[D]")
    previous_starts = (DELIVERY_MONTHS - MONTH).astype("datetime64[D]")
    match rule:
        case "cl":
            return _subtract_business_days(previous_starts + 24 * DAY, 3, _get_nymex_business_days())
        case "ho" | "rb":
            return _subtract_business_days(starts - DAY, 0, _get_nymex_business_days())
        case "ng":
            return _subtract_business_days(starts - DAY, 2, _get_nymex_business_days(*NG_BRIDGE_DAYS))
        case "gasoil":
            return _subtract_business_days(starts + 12 * DAY, 1, get_business_days("uk"))
        case "brent":
            calendar = get_business_days("uk")
            month_ends = _subtract_business_days(previous_starts - DAY, 0, calendar)
            # February's contract does not expire on the business day before New Year's Day.
            is_february = DELIVERY_MONTHS.astype(int) % 12 == 1
            current = np.where(is_february, _subtract_business_days(month_ends, 1, calendar), month_ends)
            former = _subtract_business_days(starts - 15 * DAY, 1, calendar)
            return np.where(DELIVERY_MONTHS >= BRENT_RULE_CHANGE_MONTH, current, former)


def get_month_indices(delivery_months: np.ndarray) -> np.ndarray:
    """Indices into DELIVERY_MONTHS and an expiry table."""
    indices = (np.asarray(delivery_months, dtype="datetime64[M]") - DELIVERY_MONTHS[0]).astype(int)
    return np.clip(indices, 0, len(DELIVERY_MONTHS) - 1)


def get_rule_expiries(rule: ExpiryRule, delivery_months: np.ndarray) -> np.ndarray:
    return get_expiry_table(rule)[get_month_indices(delivery_months)]


def find_prompt_months(expiry_table: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The delivery month of the nearest contract that still trades on each date."""
    indices = np.searchsorted(expiry_table, np.asarray(dates, dtype="datetime64[D]"))
    return DELIVERY_MONTHS[np.minimum(indices, len(DELIVERY_MONTHS) - 1)]


def match_expiry_rule(delivery_months: np.ndarray, expiries: np.ndarray) -> ExpiryRule | None:
    """The rule that gives most of `expiries`. Of rules with the same dates, such as ho and rb, the first."""
    if not len(expiries):
        return None
    shares = {rule: np.mean(get_rule_expiries(rule, delivery_months) == expiries) for rule in EXPIRY_RULES}
    best_rule = max(shares, key=lambda rule: shares[rule])
    return best_rule if shares[best_rule] >= MIN_MATCHING_SHARE else None


def build_expiry_table(
    delivery_months: np.ndarray, expiries: np.ndarray, rule: ExpiryRule | None = None
) -> np.ndarray:
    """An expiry table with the given `expiries`, completed by `rule` or by a rule that matches them.

    If no rule matches, the other contracts expire at the median distance from their month's first day.
    """
    indices = get_month_indices(delivery_months)
    rule = rule or match_expiry_rule(delivery_months, expiries)
    if rule is None:
        starts = DELIVERY_MONTHS.astype("datetime64[D]")
        offset_days = int(np.median((expiries - starts[indices]).astype(int))) if len(indices) else -1
        table = np.busday_offset(starts + offset_days * DAY, 0, roll="backward")
    else:
        table = get_expiry_table(rule).copy()
    table[indices] = expiries
    return table
