"""Parallel moves of whole curves, of volatility and of exchange rates."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from oilcast.errors import OilcastError

ALL_MARKETS = ""
VOLATILITY_SUBJECTS = ("vol", "volatility")
MAX_PERCENT, MAX_VOLATILITY_POINTS = 1000, 300
SHIFT_PATTERN = re.compile(r"(?:(?P<subject>\w+)=)?(?P<sign>[+-]?)(?P<size>\d+\.?\d*|\.\d+)(?P<percent>%?)")


@dataclass(frozen=True)
class Shifts:
    factors: Mapping[str, float] = field(default_factory=dict)  # by market, exchange rate or ALL_MARKETS
    volatility: float = 0.0  # as a fraction: 0.05 for five points

    def __bool__(self) -> bool:
        return bool(self.factors or self.volatility)


def parse_shifts(texts: str | Iterable[str]) -> Shifts:
    """Such as "+10%", "wti=-30%", "eurusd=+5%" and "vol=+5"."""
    sizes: dict[str, float] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        match = SHIFT_PATTERN.fullmatch("".join(text[:100].lower().replace("\u2212", "-").split()))
        subject = match["subject"] or ALL_MARKETS if match else ALL_MARKETS
        subject = "vol" if subject in VOLATILITY_SUBJECTS else subject
        if not match or not match["sign"] or bool(match["percent"]) == (subject == "vol"):
            raise OilcastError(
                f"shift={text[:100]!r} is invalid; expected a signed percentage such as +10% or wti=-30%, "
                "or volatility points such as vol=+5."
            )
        if subject in sizes:
            raise OilcastError(f"There are two shifts of {subject or 'all markets'}. Give one.")
        size = float(match["sign"] + match["size"])
        maximum = MAX_VOLATILITY_POINTS if subject == "vol" else MAX_PERCENT
        if not -100 < size <= maximum:
            raise OilcastError(f"shift={text!r} is out of range; expected above -100 and at most +{maximum}.")
        sizes[subject] = size / 100
    volatility = sizes.pop("vol", 0.0)
    return Shifts({subject: 1 + size for subject, size in sizes.items()}, volatility)
