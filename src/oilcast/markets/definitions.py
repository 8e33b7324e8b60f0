"""The known markets, currencies and other series, as data. Importing this module loads no library."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal

Sampling = Literal["daily", "weekly", "monthly"]
Unit = Literal["usd/bbl", "usd/gal", "usd/mmbtu", "usd/t"]
HolidayCalendar = Literal["us", "uk", "none"]
Release = Literal["same_day", "next_day", "eia_weekly", "fed_weekly"]
ExpiryRule = Literal["cl", "brent", "ho", "rb", "ng", "gasoil"]

YAHOO_SCHEME = "yahoo:"
EIA = "https://www.eia.gov/dnav/pet/hist_xls/"
FRED = "https://fred.stlouisfed.org/graph/fredgraph.csv?id="
EIA_FUTURES_URL = f"{EIA}RCLC{{rank}}d.xls"


@dataclass(frozen=True)
class Market:
    """The defaults of a market's entry in params.yaml, its conversion factors and its sources."""

    unit: Unit
    spot_urls: tuple[str, ...]  # tried in order
    barrels_per_tonne: float | None = None
    mmbtu_per_barrel: float | None = None  # EIA's approximate heat content
    calendar: HolidayCalendar = "us"
    release: Release = "eia_weekly"
    expiry: ExpiryRule | None = None
    symbol: str | None = None  # NYMEX's root of its own futures
    futures: str | None = None  # the market whose curve it follows, if it has none
    spot_delay_days: int = 0  # trading days by which its spot price follows its futures
    accept: tuple[dt.date, ...] = ()  # dates on which its real history fails a validation rule


def _list_oil_urls(eia_key: str, fred_id: str) -> tuple[str, ...]:
    return f"{EIA}{eia_key}d.xls", FRED + fred_id


MARKETS = {
    "wti": Market("usd/bbl", _list_oil_urls("RWTC", "DCOILWTICO"), 7.63, 5.8, expiry="cl", symbol="CL"),
    "brent": Market(
        "usd/bbl", _list_oil_urls("RBRTE", "DCOILBRENTEU"), 7.54, 5.8, "uk", expiry="brent", symbol="BZ"
    ),
    "jet": Market(
        "usd/gal", _list_oil_urls("EER_EPJK_PF4_RGC_DPG", "DJFUELUSGULF"), 7.88, 5.67, futures="diesel"
    ),
    "diesel": Market(
        "usd/gal",
        _list_oil_urls("EER_EPD2DXL0_PF4_Y35NY_DPG", "DDFUELNYH"),
        7.45,
        5.77,
        expiry="ho",
        symbol="HO",
    ),
    "gasoline": Market(
        "usd/gal",
        _list_oil_urls("EER_EPMRU_PF4_RGC_DPG", "DGASUSGULF"),
        8.33,
        5.222,
        expiry="rb",
        symbol="RB",
    ),
    "heating_oil": Market(
        "usd/gal",
        _list_oil_urls("EER_EPD2F_PF4_Y35NY_DPG", "DHOILNYH"),
        7.45,
        5.77,
        expiry="ho",
        futures="diesel",
    ),
    "propane": Market("usd/gal", _list_oil_urls("EER_EPLLPA_PF4_Y44MB_DPG", "DPROPANEMBTX"), 12.4, 3.841),
    "gas": Market(
        "usd/mmbtu",
        ("https://www.eia.gov/dnav/ng/hist_xls/RNGWHHDd.xls", f"{FRED}DHHNGSP"),
        expiry="ng",
        symbol="NG",
        spot_delay_days=1,  # it trades in the morning, before the futures settle
        accept=(dt.date(2001, 12, 13),),  # EIA repeats one price for 11 days
    ),
}
MARKETS_BY_SYMBOL = {market.symbol: name for name, market in MARKETS.items() if market.symbol}

INTEREST_RATE = "usd_rate"  # the one-year Treasury yield, in percent
# FRED's ids of the Federal Reserve's noon rates. As in the trade, eurusd is dollars per euro.
EXCHANGE_RATES = {
    "eurusd": "DEXUSEU",
    "gbpusd": "DEXUSUK",
    "audusd": "DEXUSAL",
    "nzdusd": "DEXUSNZ",
    "usdbrl": "DEXBZUS",
    "usdcad": "DEXCAUS",
    "usdchf": "DEXSZUS",
    "usdcny": "DEXCHUS",
    "usddkk": "DEXDNUS",
    "usdinr": "DEXINUS",
    "usdjpy": "DEXJPUS",
    "usdkrw": "DEXKOUS",
    "usdmxn": "DEXMXUS",
    "usdnok": "DEXNOUS",
    "usdsek": "DEXSDUS",
    "usdsgd": "DEXSIUS",
    "usdzar": "DEXSFUS",
}

# A series' URLs are tried in order. A curve's URLs are merged.
DEFAULT_URLS: dict[str, tuple[str, ...]] = {
    **{name: market.spot_urls for name, market in MARKETS.items()},
    "stocks": (f"{EIA}WCESTUS1w.xls",),
    "ovx": (f"{FRED}OVXCLS",),
    "vix": (f"{FRED}VIXCLS",),
    "dollar": (f"{FRED}DTWEXBGS",),
    "gpr": ("https://www.matteoiacoviello.com/gpr_files/data_gpr_daily_recent.xls",),
    "ai": (f"{YAHOO_SCHEME}AIQ",),
    "ev": (f"{YAHOO_SCHEME}DRIV",),
    "ets": (f"{YAHOO_SCHEME}KRBN",),
    "wti_futures": (f"{YAHOO_SCHEME}CL=F",),
    "brent_futures": (f"{YAHOO_SCHEME}BZ=F",),
    INTEREST_RATE: (f"{FRED}DGS1",),
    **{name: (FRED + fred_id,) for name, fred_id in EXCHANGE_RATES.items()},
    **{
        f"{name}_curve": (
            *([EIA_FUTURES_URL] if name == "wti" else []),
            f"{YAHOO_SCHEME}{symbol}{{contract}}.NYM",
        )
        for symbol, name in MARKETS_BY_SYMBOL.items()
    },
}


def list_exchange_rate_names(currency: str) -> tuple[str, str]:
    """The names of dollars per unit of `currency`, and of its inverse."""
    return f"{currency.lower()}usd", f"usd{currency.lower()}"


def is_exchange_rate(name: str) -> bool:
    """Whether `name` is a known currency's rate, in either direction."""
    return name in EXCHANGE_RATES or name[3:] + name[:3] in EXCHANGE_RATES


def is_interest_rate(name: str) -> bool:
    """Whether `name` is like usd_rate or eur_rate."""
    return name == INTEREST_RATE or (name[3:] == "_rate" and is_exchange_rate(f"{name[:3]}usd"))


def is_reference_name(name: str) -> bool:
    return is_interest_rate(name) or is_exchange_rate(name)
