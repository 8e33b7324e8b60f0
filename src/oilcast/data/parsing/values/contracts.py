"""Futures contract labels: a position on the curve (CL01, M1) or a delivery month (CLZ26, Dec 2026)."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oilcast.data.parsing.values.cells import normalize_text
from oilcast.data.parsing.values.dates import QUARTER, parse_date
from oilcast.data.parsing.values.locales import get_month_number

MONTH_CODES = "fghjkmnquvxz"
# Some roots end in a month code: BRN01 is the front month, not July 2001.
KNOWN_ROOTS = frozenset(
    {"cl", "qm", "wti", "brn", "bz", "b", "co", "lco", "ho", "rb", "xb", "ng", "qs", "lgo"}
)
RANK_PREFIXES = frozenset({"", "m", "f", "c", "mo", "month", "contract", "nearby", "pos", "position", "fut"})
MAX_RANK = 200
ORDINAL_WORDS = {"front": 1, "prompt": 1, "first": 1, "second": 2, "third": 3, "fourth": 4}

VENDOR_AFFIX = re.compile(
    r"^\w+:|^[/@]|^(chris/)?(cme|ice)[_/]|\.(nym|cme|ice|nyb|cbt)$| comdty$|!$|\^\d$| ?[(\[].*[)\]]$"
)
FIELD_SUFFIX = re.compile(r"[ _.](settle(ment)?|close|last|price)$")
SYMBOL = re.compile(r"(?P<letters>[a-z]*(?:[ _][a-z])?)[ _.+-]?(?P<digits>\d{1,4})")
# WTI M1, unlike WTIM1, is a position.
SEPARATED_RANK = re.compile(r"(?P<root>[a-z]+)[ _]m\+?(?P<rank>0?[1-9]\d?)")
YEAR_FIRST_SYMBOL = re.compile(rf"(?P<root>[a-z]+)(?P<year>(?:19|20)\d\d)(?P<code>[{MONTH_CODES}])")
NUMBERED_MONTH = re.compile(r"(?P<month>0[1-9]|1[0-2])/(?P<year>\d\d)")
WORDED_RANK = re.compile(
    r"(?P<root>.*?)\b(?:(?:contract|month|nearby|position) ?#?(?P<after>\d{1,3})"
    r"|(?P<before>\d{1,3})(?:st|nd|rd|th)? ?(?:m|month|nearby|contract)"
    rf"|(?P<word>{'|'.join(ORDINAL_WORDS)})(?:[ _-]?(?:month|nearby|contract))?)"
)
NAMED_MONTH = re.compile(
    r"(?:(?P<root>.*?)[ _-])??(?:(?P<month>[^\W\d_]{3,})[ .'/_-]*(?P<year>(?:19|20)?\d\d)"
    r"|(?P<year_first>(?:19|20)?\d\d)[ /_-]?(?P<month_last>[^\W\d_]{3,}))"
)
# Quarter and calendar strips, calendar spreads, spot prices and continuous tickers are not single contracts.
NON_CONTRACT = re.compile(
    r"(.* )?(cal|cy|bal(mo)?|spot|cash|total|average|avg)(?![a-z]).*|(.* )?(q[1-4]|[1-4]q)[ '-]*(\d\d|\d{4})"
    r"|[a-z]+ ?\d+ ?[-/] ?[a-z]+ ?\d+|[a-z]+=f"
)


@dataclass(frozen=True)
class Contract:
    root: str = ""
    rank: int = 0  # 1 for the front month; 0 if the label names a delivery month
    month: int = 0
    year: str = ""  # one, two or four digits
    expiry: dt.date | None = None  # if the label is a last trading day instead


def is_non_contract(label: str) -> bool:
    return NON_CONTRACT.fullmatch(normalize_text(label)) is not None


def are_delivery_labels(labels: list[str]) -> bool:
    """Whether all labels are delivery months of one root."""
    contracts = parse_contracts(labels)
    is_complete = all(label in contracts and contracts[label].month for label in labels)
    return is_complete and len({contract.root for contract in contracts.values()}) == 1


def parse_contracts(labels: Iterable[str]) -> dict[str, Contract]:
    """The labels that name a contract. They are parsed together, since M1 is a rank unless N1 is present."""
    texts = {
        label: FIELD_SUFFIX.sub("", VENDOR_AFFIX.sub("", normalize_text(label)))
        for label in labels
        if len(label) < 200 and not is_non_contract(label)
    }
    symbols = {label: match for label, text in texts.items() if (match := SYMBOL.fullmatch(text))}
    numbers_by_letters = defaultdict(set)
    for match in symbols.values():
        numbers_by_letters[re.sub("[ _]", "", match["letters"])].add(int(match["digits"]))
    ranks = {label: match for label, text in texts.items() if (match := SEPARATED_RANK.fullmatch(text))}
    contracts = {}
    for label, text in texts.items():
        contract = _parse_month(text) or _parse_worded_rank(text)
        if label in ranks and _has_only_june(ranks[label]["root"], numbers_by_letters):
            contract = Contract(ranks[label]["root"], int(ranks[label]["rank"]))
        if contract is None and label in symbols:
            letters, digits = symbols[label].groups()
            contract = _parse_symbol(re.sub("[ _]", "", letters), digits, numbers_by_letters)
        if contract is not None:
            contracts[label] = contract
    return contracts


def _has_only_june(root: str, numbers_by_letters: dict[str, set[int]]) -> bool:
    """Whether `root` has no other month code than M, and its numbers start like positions."""
    has_other_codes = any(root + code in numbers_by_letters for code in MONTH_CODES if code != "m")
    return not has_other_codes and min(numbers_by_letters.get(f"{root}m", {1})) == 1


def _parse_month(text: str) -> Contract | None:
    if match := YEAR_FIRST_SYMBOL.fullmatch(text):
        return Contract(match["root"], month=MONTH_CODES.index(match["code"]) + 1, year=match["year"])
    if match := NUMBERED_MONTH.fullmatch(text):
        return Contract(month=int(match["month"]), year=match["year"])
    if match := NAMED_MONTH.fullmatch(text):
        name = match["month"] or match["month_last"]
        is_symbol = name in KNOWN_ROOTS or name[:-1] in KNOWN_ROOTS or name in RANK_PREFIXES
        if not is_symbol and (month := get_month_number(name)):
            return Contract(match["root"] or "", month=month, year=match["year"] or match["year_first"])
        return None
    root, _, last_word = text.rpartition(" ") if text[:1].isalpha() else ("", "", text)
    date = parse_date(last_word, allow_numeric=len(last_word) == 6) if last_word[:1].isdigit() else None
    if isinstance(date, tuple) and len(date[2]) == 4:
        # The first day of a month and any day after the 12th read the same in both orders.
        low, high = sorted(map(int, date[:2]))
        month, day = (low, high) if high > 12 else (high, low)
        date = parse_date(f"{date[2]}-{month}-{day}") if high > 12 or low == 1 else None
    if not isinstance(date, dt.date) or QUARTER.fullmatch(last_word):
        return None
    if date.day == 1:
        return Contract(root, month=date.month, year=str(date.year))
    return Contract(root, expiry=date)


def _parse_worded_rank(text: str) -> Contract | None:
    if not (match := WORDED_RANK.fullmatch(text.replace("_", " "))):
        return None
    rank = ORDINAL_WORDS[match["word"]] if match["word"] else int(match["after"] or match["before"])
    return Contract(match["root"].strip(), rank) if 1 <= rank <= MAX_RANK else None


def _parse_symbol(letters: str, digits: str, numbers_by_letters: dict[str, set[int]]) -> Contract | None:
    if letters and re.fullmatch(r"(2[1-9]|[34]\d)(0[1-9]|1[0-2])", digits):  # Shanghai's SC2612
        return Contract(letters, month=int(digits[2:]), year=digits[:2])
    stem, code = letters[:-1], letters[-1:]
    if code and code in MONTH_CODES and len(digits) != 3 and len(stem) <= 4:
        has_other_codes = sum(stem + other in numbers_by_letters for other in MONTH_CODES) > 1
        is_rank_prefix = letters in KNOWN_ROOTS or letters in RANK_PREFIXES
        is_unlike_rank = stem in KNOWN_ROOTS or 1 not in numbers_by_letters[letters]
        if len(digits) == 4 or has_other_codes or (is_unlike_rank and not is_rank_prefix):
            return Contract(stem, month=MONTH_CODES.index(code) + 1, year=digits)
    # Q1, Y1 and W1 are quarters, years and weeks. With a position 0, position 1 is not the front month.
    if letters in ("q", "y", "w", "d") or 0 in numbers_by_letters[letters] or int(digits) > MAX_RANK:
        return None
    return Contract("" if letters in RANK_PREFIXES else letters, int(digits))


def resolve_delivery_months(contracts: list[Contract], codes: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The delivery month of `contracts[code]` on each date.

    A one-digit year lies between the year before the date and eight years after it; a two-digit year is
    the nearest one.
    """
    years = np.array([int(contract.year) for contract in contracts])[codes]
    cycles = np.array([10 ** len(contract.year) for contract in contracts])[codes]
    months = np.array([contract.month for contract in contracts])[codes]
    earliest_years = dates.astype("datetime64[Y]").astype(int) + 1970 - np.maximum(cycles // 2 - 4, 1)
    years = earliest_years + (years - earliest_years) % cycles
    return ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
