"""Markets whose curves are straight lines in the delivery month, so that prices can be worked out by hand."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd

from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.markets.calendars import get_business_days
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import find_prompt_months, get_expiry_table
from oilcast.markets.periods import MONTH
from oilcast.params import load_params
from oilcast.params.series import SeriesParams
from oilcast.risk.book.reader import read_positions
from oilcast.services.book.request import BookRequest

TODAY = np.datetime64("2024-03-12")
DATES = np.busday_offset(TODAY, np.arange(-299, 1), busdaycal=get_business_days("us"))
REFERENCE_MONTH = np.datetime64("2024-04")
# The expiry rule, TODAY's price of REFERENCE_MONTH, and the change from each contract to the next.
CURVES = {
    "wti": ("cl", 80, -0.5),
    "brent": ("brent", 85, -0.4),
    "diesel": ("ho", 2.6, -0.02),
    "gas": ("ng", 3, 0.05),
}
INTEREST_RATE, EURO_RATE, JET_RATIO = 0.05, 1.1, 0.9
get_params = cache(load_params)


@cache
def get_growth(seed):
    """A random walk on DATES that ends at 1."""
    logs = np.random.default_rng(seed).normal(0, 0.012, len(DATES)).cumsum()
    return np.exp(logs - logs[-1])


def price_contract(market, month, date=TODAY):
    _, level, slope = CURVES[market]
    growth = get_growth(list(CURVES).index(market))[np.searchsorted(DATES, np.asarray(date, "datetime64[D]"))]
    return level * growth + slope * (np.asarray(month, "datetime64[M]") - REFERENCE_MONTH).astype(int)


def build_curve(market, contract_count=24):
    table = get_expiry_table(CURVES[market][0])
    first_months = find_prompt_months(table, DATES)
    months = first_months[:, None] + np.arange(contract_count) * MONTH
    return Curve(DATES, first_months, price_contract(market, months, DATES[:, None]), table)


def to_series(values):
    return pd.Series(np.broadcast_to(values, DATES.shape).astype(float), pd.DatetimeIndex(DATES, name="date"))


def build_snapshot(without=(), curves=None, **series):
    """Spot is the prompt contract. Jet is JET_RATIO of diesel, and 20 cents more on TODAY."""
    curves = {market: build_curve(market) for market in CURVES} | (curves or {})
    prompt = {market: to_series(build_curve(market).settlements[:, 0]) for market in CURVES}
    defaults = {
        "jet": JET_RATIO * prompt["diesel"] + 0.2 * (DATES == TODAY),
        "ovx": to_series(35 * get_growth(9)),
        "usd_rate": to_series(100 * INTEREST_RATE),
        "eurusd": to_series(EURO_RATE * get_growth(8) ** 0.3),
    }
    return Snapshot(
        {name: values for name, values in (prompt | defaults | series).items() if name not in without},
        {market: curve for market, curve in curves.items() if f"{market}_curve" not in without},
    )


def create_request(*rows, snapshot=None, series=None, **options):
    """Each row is "market instrument quantity start[:end] column=value ...". The data is not validated."""
    params = get_params()
    entries = {name: SeriesParams(**entry) for name, entry in (series or {}).items()}
    params = params.model_copy(update={"series": params.series | entries})
    context = Context(None, params, dt.datetime(2024, 3, 13).astimezone(), {})
    vars(context)["snapshot"] = build_snapshot() if snapshot is None else snapshot
    return BookRequest(context, read_book(*rows), **options)


def read_book(*rows):
    records = []
    for index, row in enumerate(rows):
        words = row.split()
        market, instrument, quantity, *period = (word for word in words if "=" not in word)
        record = {"name": f"p{index}", "market": market, "instrument": instrument, "quantity": quantity}
        record |= zip(("start", "end"), "".join(period).split(":"), strict=False)
        records.append(record | dict(word.split("=") for word in words if "=" in word))
    return read_positions(records)


def list_trading_days(month, calendar="us"):
    days = np.arange(np.datetime64(month, "M"), np.datetime64(month, "M") + MONTH, dtype="datetime64[D]")
    return days[np.is_busday(days, busdaycal=get_business_days(calendar))]


def compute_discount(month, date=TODAY):
    """To a week after the month's last day."""
    payment_date = (pd.Period(month, "M").end_time + pd.Timedelta(days=7)).date()
    return (1 + INTEREST_RATE) ** (-(payment_date - date.item()).days / 365)
