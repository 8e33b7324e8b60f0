"""The sections `series` and `fetch`."""

import datetime as dt
from typing import Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from oilcast.params.base import Name, Strict

Unit = Literal["usd/bbl", "usd/gal", "usd/mmbtu", "usd/t"]
Transform = Literal["return", "log", "level", "change", "event", "scheduled"]
Release = Literal["same_day", "eia_weekly"]
ExpiryRule = Literal["cl", "brent", "ho", "rb", "ng", "gasoil"]

_EIA_PRODUCT = {"unit": "usd/gal", "calendar": "us", "release": "eia_weekly"}
# Defaults for the keys that a series' entry does not set.
KNOWN_MARKETS: dict[str, dict[str, Any]] = {
    "wti": {"unit": "usd/bbl", "calendar": "us", "release": "eia_weekly", "expiry": "cl"},
    "brent": {"unit": "usd/bbl", "calendar": "uk", "release": "eia_weekly", "expiry": "brent"},
    "jet": _EIA_PRODUCT | {"futures": "diesel"},
    "diesel": _EIA_PRODUCT | {"expiry": "ho"},
    "gasoline": _EIA_PRODUCT | {"expiry": "rb"},
    "heating_oil": _EIA_PRODUCT | {"futures": "diesel", "expiry": "ho"},
    "propane": _EIA_PRODUCT,
}
# The market of each exchange symbol, for Yahoo's front-month addresses such as yahoo:HO=F.
FRONT_MONTH_MARKETS = {"CL": "wti", "BZ": "brent", "HO": "diesel", "RB": "gasoline"}


class SeriesParams(Strict):
    role: Literal["market", "driver", "both"] = "driver"
    column: str | None = Field(None, coerce_numbers_to_str=True)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    transform: Transform = "return"
    lag: NonNegativeInt = 0
    stale: PositiveInt | None = None
    calendar: Literal["us", "uk", "none"] = "none"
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
    def is_event(self) -> bool:
        """Whether the file is a list of dates instead of values."""
        return self.transform in ("event", "scheduled")

    @property
    def holidays(self) -> str:
        """The holiday list for `Calendar`. EIA's US spot prices have closures that the exchanges do not."""
        return "eia" if (self.calendar, self.release) == ("us", "eia_weekly") else self.calendar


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
