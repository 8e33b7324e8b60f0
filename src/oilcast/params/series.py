"""The sections `series` and `fetch`."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from oilcast.markets.definitions import (
    DEFAULT_URLS,
    MARKETS,
    MARKETS_BY_SYMBOL,
    ExpiryRule,
    HolidayCalendar,
    Release,
    Unit,
    is_exchange_rate,
    is_interest_rate,
    is_reference_name,
)
from oilcast.params.base import Name, Strict

# A reference series, such as an interest or exchange rate, is neither forecast nor a model's input.
Role = Literal["market", "driver", "both", "reference"]
Transform = Literal["return", "log", "level", "change", "event", "scheduled"]

MARKET_KEYS = {"unit", "expiry", "futures", "changes"}
DRIVER_KEYS = {"transform", "lag", "stale", "front_month"}


class SeriesParams(Strict):
    role: Role = "driver"
    column: str | None = Field(None, coerce_numbers_to_str=True)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    transform: Transform = "return"
    lag: NonNegativeInt = 0
    stale: PositiveInt | None = None
    calendar: HolidayCalendar = "none"
    changes: Literal["auto", "relative", "additive"] = "auto"
    unit: Unit | None = None
    release: Release | None = None
    futures: Name | None = None  # the market whose curve this one follows; by default its own
    expiry: ExpiryRule | None = None
    front_month: bool = False  # the values are those of the nearest contract, not adjusted for rolls
    timing_verified: bool = False  # skips the check for dates that precede the values' publication
    accept: tuple[dt.date, ...] = ()  # dates whose validation findings were checked and are real

    @pydantic.model_validator(mode="after")
    def _validate_event_role(self) -> Self:
        if self.is_event and self.role != "driver":
            raise ValueError(f"transform={self.transform} requires role=driver, not role={self.role}.")
        return self

    @property
    def is_market(self) -> bool:
        return self.role in ("market", "both")

    @property
    def is_driver(self) -> bool:
        return self.role in ("driver", "both")

    @property
    def is_event(self) -> bool:
        """Whether the file is a list of dates instead of values."""
        return self.transform in ("event", "scheduled")

    @property
    def holidays(self) -> str:
        """The holiday list for `Calendar`. EIA's US spot prices have closures that the exchanges do not."""
        return "eia" if (self.calendar, self.release) == ("us", "eia_weekly") else self.calendar


def get_default_role(name: str, entry: SeriesParams | None) -> Role:
    """The role of a series that has no entry, or whose entry has no `role`."""
    keys = set() if entry is None else entry.model_fields_set
    if is_reference_name(name) and "transform" not in keys:
        return "reference"
    # With no entry the publication lag is unknown, so the series cannot be a driver.
    if entry is None or (name in MARKETS and keys and not keys & {"transform", "lag"}):
        return "market"
    is_known_driver = name in DEFAULT_URLS or name.endswith("_futures")
    return "market" if keys & MARKET_KEYS and not keys & DRIVER_KEYS and not is_known_driver else "driver"


def _assign_roles(entries: dict[str, SeriesParams]) -> dict[str, SeriesParams]:
    return {
        name: entry
        if "role" in entry.model_fields_set or (role := get_default_role(name, entry)) == entry.role
        else entry.model_copy(update={"role": role})
        for name, entry in entries.items()
    }


SeriesEntries = Annotated[dict[Name, SeriesParams], pydantic.AfterValidator(_assign_roles)]


def complete_entry(name: str, entry: SeriesParams | None, urls: Sequence[str] = ()) -> SeriesParams:
    """`entry` with the defaults of a known series for the keys that it does not set."""
    entry = entry or SeriesParams(role=get_default_role(name, None))
    defaults: dict[str, Any] = {"futures": name}
    if underlying := _find_front_month_market(name, entry, urls):
        defaults = {"futures": underlying, "front_month": True, "release": "same_day"}
        if market := MARKETS.get(underlying):
            defaults |= {"unit": market.unit, "expiry": market.expiry}
            defaults |= {"calendar": "us"} if entry.is_market else {}
    elif market := MARKETS.get(name):
        defaults = {key: getattr(market, key) for key in ("unit", "calendar", "release", "expiry")}
        defaults["futures"] = market.futures or name
        if market.accept:
            entry = entry.model_copy(update={"accept": (*market.accept, *entry.accept)})
    elif entry.role == "reference" and is_interest_rate(name):
        defaults |= {"transform": "level", "release": "next_day"}
    elif entry.role == "reference" and is_exchange_rate(name):
        defaults["release"] = "fed_weekly"
    unset_keys = defaults.keys() - entry.model_fields_set
    return entry.model_copy(update={key: defaults[key] for key in unset_keys if defaults[key] is not None})


def _find_front_month_market(name: str, entry: SeriesParams, urls: Sequence[str]) -> str | None:
    """The market whose nearest futures contract the series `name` holds, if any."""
    if urls and (symbol := re.fullmatch(r"yahoo:(\w+)=F", urls[0])) and symbol[1] in MARKETS_BY_SYMBOL:
        return MARKETS_BY_SYMBOL[symbol[1]]
    market = entry.futures or name.removesuffix("_futures")
    return market if entry.front_month or (name.endswith("_futures") and market in MARKETS) else None


class FetchParams(Strict):
    timeout: PositiveFloat = 30
    retries: NonNegativeInt = 3
    addresses: dict[Name, tuple[str, ...]] = Field(default_factory=dict)

    @pydantic.field_validator("addresses", mode="before")
    @classmethod
    def _normalize_addresses(cls, addresses: Any) -> Any:
        # Validated here, since pydantic's own message would quote a URL with its credential.
        if isinstance(addresses, dict):
            url_lists = {name: [urls] if isinstance(urls, str) else urls for name, urls in addresses.items()}
            if all(
                isinstance(urls, list | tuple) and all(isinstance(url, str) for url in urls)
                for urls in url_lists.values()
            ):
                return url_lists
        raise ValueError("expected a URL or a list of URLs for each series name.")
