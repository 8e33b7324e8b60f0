"""Each market's forward curve and volatility, loaded from a snapshot when first used."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.features.alignment import shift_to_period_end
from oilcast.features.nowcast import estimate_nowcast
from oilcast.features.returns import compute_additive_floor, compute_base, compute_floor, find_additive_year
from oilcast.markets.calendars import Calendar
from oilcast.markets.definitions import MARKETS
from oilcast.markets.forward_curve import ForwardCurve
from oilcast.markets.periods import DAY, MONTH, STEPS_PER_YEAR, infer_frequency, to_days
from oilcast.params import Params
from oilcast.risk.valuation.volatility import (
    GAS_TRANSIENT_FRACTION,
    OIL_TRANSIENT_FRACTION,
    TermStructure,
    compute_long_run_levels,
    estimate_levels,
)

VOLATILITY_INDEX, INDEX_MARKET = "ovx", "wti"
MAX_INDEX_AGE_DAYS = 10


@dataclass(frozen=True, eq=False)
class MarketPrices:
    name: str
    unit: str | None
    curve: ForwardCurve
    curve_market: str  # whose futures it follows: its own name, or diesel for jet
    is_additive: bool = False  # a spread, whose changes are not proportional to its level
    nowcast_count: int = 0  # trailing spot prices that are estimates

    @cached_property
    def dates(self) -> np.ndarray:
        """Those with a spot price or a settlement."""
        curve = self.curve
        front_dates = () if curve.front_month is None else (to_days(curve.front_month.index),)
        curve_dates = (curve.curve.dates,) if curve.curve else ()
        return np.unique(np.concatenate([curve.dates, *curve_dates, *front_dates]))

    @property
    def has_futures(self) -> bool:
        curve = self.curve
        return not curve.is_followed and (curve.curve is not None or curve.front_month is not None)

    def get_floors(self, dates: np.ndarray) -> np.ndarray:
        """The least price to which a volatility applies, as in features/returns.py."""
        return get_latest(self._floors, dates)

    @property
    def is_oil(self) -> bool:
        definition = MARKETS.get(self.name.removesuffix("_futures"))
        return bool(definition and definition.barrels_per_tonne) and not self.is_additive

    @property
    def transient_fraction(self) -> float:
        if self.curve.rule == "ng":
            return GAS_TRANSIENT_FRACTION
        return OIL_TRANSIENT_FRACTION if self.is_oil or self.curve.rule else 0.0

    @cached_property
    def realised_levels(self) -> pd.DataFrame:
        """From the second contract, which no expiry disturbs, and from spot on days without it."""
        curve, frequency = self.curve, self.curve.calendar.frequency
        dates = curve.dates if len(curve.dates) else self.dates
        pairs = np.array([dates[:-1], dates[1:]])
        prices = np.array([curve.prices[:-1], curve.prices[1:]]) if len(curve.dates) else np.nan
        if not curve.is_followed and frequency == "daily":
            contracts = curve.price_contracts(pairs, curve.get_prompt_months(pairs[1]) + MONTH)
            prices = np.where((curve.get_ages(pairs) == 0).all(axis=0), contracts, prices)
        before, after = np.broadcast_to(prices, pairs.shape)
        step_counts = curve.calendar.count_steps(*pairs).clip(1)
        returns = (after - before) / compute_base(before, self.get_floors(pairs[0])) / np.sqrt(step_counts)
        return estimate_levels(pd.Series(returns, pairs[1]), STEPS_PER_YEAR[frequency])

    @cached_property
    def _floors(self) -> pd.Series:
        curve = self.curve
        dates = curve.dates if len(curve.dates) else self.dates
        prices = curve.prices if len(curve.dates) else curve.price_spot(dates, dates)
        return pd.Series((compute_additive_floor if self.is_additive else compute_floor)(prices), dates)


class MarketData:
    """Every lookup by date uses only the values dated up to it, so that many states share one instance."""

    def __init__(self, snapshot: Snapshot, params: Params) -> None:
        self.snapshot, self.params = snapshot, params
        self._markets: dict[str, MarketPrices] = {}

    def has_market(self, name: str) -> bool:
        return name in self._markets or self._has_spot(name) or name in self.snapshot.curves

    def list_markets(self) -> list[str]:
        names = {*self.snapshot, *self.snapshot.list_curve_candidates()}
        return sorted(name for name in names if self.params.get_series(name).is_market)

    def get_market(self, name: str) -> MarketPrices:
        if name not in self._markets:
            self._markets[name] = self._load_market(name)
        return self._markets[name]

    @cached_property
    def interest_rates(self) -> pd.Series | None:
        return self.snapshot.get_interest_rates()

    @cached_property
    def volatility_index(self) -> pd.Series | None:
        """OVX as a fraction, on the dates on which it became known."""
        if VOLATILITY_INDEX not in self.snapshot:
            return None
        dates = self.snapshot.get_known_dates(VOLATILITY_INDEX, self.params.get_series(VOLATILITY_INDEX))
        return pd.Series(self.snapshot[VOLATILITY_INDEX].to_numpy() / 100, dates)

    def uses_index(self, market: MarketPrices, dates: np.ndarray) -> np.ndarray:
        """Whether the market is an oil market, and OVX has a value in the MAX_INDEX_AGE_DAYS up to a date."""
        if not market.is_oil or (index := self.volatility_index) is None:
            return np.zeros(np.shape(dates), bool)
        bounds = np.searchsorted(to_days(index.index), [dates - MAX_INDEX_AGE_DAYS * DAY, dates], "right")
        return bounds[1] > bounds[0]

    def get_term_structure(self, market: MarketPrices, dates: np.ndarray) -> TermStructure:
        """OVX's, scaled by the market's long-run volatility relative to WTI's; else from its own prices."""
        uses_index = self.uses_index(market, dates)
        levels = np.full((2, *np.shape(dates)), np.nan)
        if not uses_index.all():
            levels[:] = [get_latest(market.realised_levels[name], dates) for name in ("level", "long_run")]
        if uses_index.any():
            scales = 1.0
            if market.name != INDEX_MARKET and self.has_market(INDEX_MARKET):
                own, reference = (
                    get_latest(prices.realised_levels["typical"], dates)
                    for prices in (market, self.get_market(INDEX_MARKET))
                )
                scales = np.nan_to_num(own / reference, nan=1.0)
            levels = np.where(
                uses_index, [scales * get_latest(series, dates) for series in self._index_levels], levels
            )
        return TermStructure(levels[0], levels[1], market.transient_fraction)

    @cached_property
    def _index_levels(self) -> tuple[pd.Series, pd.Series]:
        assert self.volatility_index is not None
        return self.volatility_index, compute_long_run_levels(self.volatility_index)

    def _has_spot(self, name: str) -> bool:
        snapshot = self.snapshot
        return name in snapshot and self.params.get_series(name).is_market and not snapshot[name].empty

    def _load_market(self, name: str) -> MarketPrices:
        snapshot, series_params = self.snapshot, self.params.get_series(name)
        curve_market = snapshot.get_curve_market(name, series_params)
        front_name = f"{curve_market}_futures"
        front_month = snapshot.get(front_name)
        if front_month is not None and (len(front_month) < 2 or infer_frequency(front_month) != "daily"):
            front_month = None
        if front_month is not None and self._has_spot(name) and snapshot.is_mistimed(front_name, name):
            front_month = None
        prices, nowcast = pd.Series([], pd.DatetimeIndex([]), float), None
        calendar, is_additive = Calendar("daily", series_params.holidays), series_params.changes == "additive"
        if self._has_spot(name):
            prices, nowcast = (
                shift_to_period_end(snapshot[name]),
                estimate_nowcast(name, snapshot, series_params),
            )
            calendar = Calendar.from_dates(
                to_days(prices.index), infer_frequency(prices), series_params.holidays
            )
            is_additive |= series_params.changes == "auto" and bool(
                find_additive_year(prices, calendar.frequency)
            )
            prices = pd.concat([prices, nowcast.prices]) if nowcast else prices
        curve = ForwardCurve(
            to_days(prices.index),
            prices.to_numpy(),
            calendar,
            snapshot.get_curve(name, series_params),
            is_followed=curve_market != name and not series_params.front_month,
            front_month=front_month,
            expiry_rule=series_params.expiry or self.params.get_series(curve_market).expiry,
        )
        nowcast_count = len(nowcast.prices) if nowcast else 0
        return MarketPrices(name, series_params.unit, curve, curve_market, is_additive, nowcast_count)


def get_latest(series: pd.Series, dates: np.ndarray) -> np.ndarray:
    """The newest value on each date; NaN before the first."""
    return np.append(series.to_numpy(), np.nan)[np.searchsorted(to_days(series.index), dates, "right") - 1]
