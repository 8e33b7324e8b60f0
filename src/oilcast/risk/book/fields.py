"""The values that the cells of a positions file can have."""

import calendar
import datetime as dt
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from oilcast.data.parsing.values.cells import format_cell, normalize_text, split_words
from oilcast.data.parsing.values.contracts import parse_contracts
from oilcast.data.parsing.values.dates import PART_INDICES, Month, Quarter, parse_date
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.periods import MONTH
from oilcast.risk.book.position import INSTRUMENTS


def index_spellings(**spellings: str) -> dict[str, str]:
    """From each name, and each of its comma-separated spellings, to the name."""
    return {
        " ".join(split_words(spelling)): name
        for name, text in spellings.items()
        for spelling in (name, *filter(None, text.split(",")))
    }


CHOICES = {
    "instrument": index_spellings(**dict.fromkeys(INSTRUMENTS, ""))
    | index_spellings(
        spot="inventory",
        swap="fixed price swap",
        call="call option",
        put="put option",
        collar="costless collar, zero cost collar, two way collar",
        three_way="three way collar, 3 way, 3 way collar",
        basis_swap="crack swap, spread swap, differential swap",
    ),
    "unit": index_spellings(
        bbl="barrel", gal="gallon, usg, us gallon", t="tonne, mt, metric ton, metric tonne", mmbtu="dth"
    ),
    "quantity_per": index_spellings(month="monthly, per month, mo", day="daily, per day, d", total=""),
    "settlement": index_spellings(futures="future", spot=""),
    "premium_deferred": index_spellings(yes="y, true, 1, x, deferred", no="n, false, 0, paid, upfront"),
    "side": index_spellings(
        buy="b, bought, purchase, purchased",
        sell="s, sold, sale, write, written",
        long="l, consumer",
        short="producer",
        pay_fixed="",
        receive_fixed="",
    ),
    "status": index_spellings(
        open="active, live, confirmed, booked, executed, done, filled, settled, expired, matured",
        cancelled="canceled, void, voided, rejected, deleted, closed, terminated, unwound, inactive",
    ),
}
MARKET_NAMES = index_spellings(
    wti="nymex wti, wti cushing, cushing, wti crude",
    brent="ice brent, brent crude",
    gas="henry hub, natural gas",
)
CURRENCY_SIGNS = {"$": "usd", "us$": "usd", "c$": "cad", "a$": "aud", "r$": "brl"}
CURRENCY_SIGNS |= {"€": "eur", "£": "gbp", "¥": "jpy", "₹": "inr"}
LONG_PERIOD = re.compile(
    r"(?:(?:cal|cy)[- ']*(?P<short>\d\d)|(?:(?:cal|cy)[- ]*)?(?P<year>20\d\d))(?:[- ]*h(?P<half>[12]))?"
)


def find_choice(column: str, cell: Any) -> str | None:
    text = " ".join(split_words(format_cell(cell)[:100]))
    return CHOICES[column].get(text) or (CHOICES[column].get(text[:-1]) if text[2:].endswith("s") else None)


def parse_choice(column: str, cell: Any) -> str:
    if choice := find_choice(column, cell):
        return choice
    raise OilcastError(
        f"is unknown. {suggest_name(str(cell)[:100], dict.fromkeys(CHOICES[column].values()))}"
    )


@lru_cache(maxsize=1024)
def parse_market(cell: Any) -> str:
    """A market's name, or two joined by a hyphen."""
    parts = re.split(r" less | minus |[-\u2013\u2212]", normalize_text(format_cell(cell)[:200]))
    names = [" ".join(split_words(part)) for part in parts]
    names = [MARKET_NAMES.get(name, name.replace(" ", "_")) for name in names]
    if len(names) > 2 or not all(names) or len(set(names)) < len(names):
        raise OilcastError("is not a market; expected a name such as wti, or a difference such as jet-brent.")
    return "-".join(names)


def parse_price_unit(cell: Any) -> dict[str, str]:
    """The `currency` and the `denominator` that a text such as $/bbl, eur or per tonne states."""
    text = normalize_text(str(cell)[:100])
    currency, _, denominator = (part.strip() for part in re.sub(r"\bper\b", "/", text).partition("/"))
    if not denominator and find_choice("unit", currency):
        currency, denominator = "", currency
    parts = {"currency": CURRENCY_SIGNS.get(currency, currency)} if currency else {}
    if denominator:
        parts["denominator"] = find_choice("unit", denominator) or ""
    if not parts or not all(parts.values()) or not re.fullmatch("[a-z]{3}", parts.get("currency", "usd")):
        raise OilcastError("is not a currency or a price unit; expected such as eur, usd/t or eur/bbl.")
    return parts


@lru_cache(maxsize=4096)
def parse_period(cell: Any) -> tuple[np.datetime64, np.datetime64]:
    """The first and last month of a month, a quarter, a half or a year."""
    text = format_cell(cell)[:100]
    if match := LONG_PERIOD.fullmatch(normalize_text(text)):
        january = np.datetime64(match["year"] or f"20{match['short']}", "M")
        first_month = january + (6 if match["half"] == "2" else 0) * MONTH
        return first_month, first_month + (5 if match["half"] else 11) * MONTH
    # A spreadsheet turns 2026-06 into 01/06/2026 or 6/1/2026.
    parsed = parse_date(cell, allow_numeric=True)
    dates = [parsed]
    if isinstance(parsed, tuple):
        dates = [_order_date_parts(parsed, order) for order in PART_INDICES]
    elif parsed is None and (contract := parse_contracts([text]).get(text)) and len(contract.year) > 1:
        dates = [parse_date(f"20{contract.year[-2:]}-{contract.month}")]
    months = {
        np.datetime64(date, "M") for date in dates if isinstance(date, dt.date) and _is_month_boundary(date)
    }
    if len(months) != 1:
        raise OilcastError(
            "is not a month, a quarter or a year; expected such as 2026-06, 2026-Q1 or Cal-26."
        )
    first_month = months.pop()
    return first_month, first_month + (2 if isinstance(parsed, Quarter) else 0) * MONTH


def infer_date_orders(cells: set[Any]) -> list[str]:
    """The orders of day and month that read every cell."""
    dates = [parsed for cell in cells if isinstance(parsed := parse_date(cell), tuple)]
    return [order for order in ("dmy", "mdy") if all(_order_date_parts(parts, order) for parts in dates)]


def parse_day(cell: Any, orders: list[str]) -> dt.date:
    parsed = parse_date(cell, allow_numeric=True)
    dates = {_order_date_parts(parsed, order) for order in orders} if isinstance(parsed, tuple) else {parsed}
    if len(dates) > 1:
        raise OilcastError(f"could be {' or '.join(sorted(map(str, dates)))}. Write it as YYYY-MM-DD.")
    if not isinstance(date := next(iter(dates), None), dt.date) or isinstance(date, Month):
        raise OilcastError("is not a date; expected the form YYYY-MM-DD.")
    return date


def merge_terms(terms: dict[str, Any], stated: Mapping[str, Any]) -> None:
    """A term can be stated by its own column, a header or a currency sign. All must agree."""
    for name, value in stated.items():
        if terms.setdefault(name, value) != value:
            raise OilcastError(f"contradicts {name}={terms[name]} of a header or another cell. Remove one.")


def _order_date_parts(parts: tuple[str, str, str], order: str) -> dt.date | None:
    year, month, day = (int(parts[index]) for index in PART_INDICES[order])
    year += 2000 if year < 100 else 0
    try:
        # A two-digit number below 13 is a day or a month: no position dates from those years.
        return dt.date(year, month, day) if year > 2012 or len(parts[PART_INDICES[order][0]]) == 4 else None
    except ValueError:
        return None


def _is_month_boundary(date: dt.date) -> bool:
    return isinstance(date, Month) or date.day in (1, calendar.monthrange(date.year, date.month)[1])
