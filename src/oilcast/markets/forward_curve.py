"""A market's forward prices: a contract, spot on a later date, and a month's average on either."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from oilcast.markets.calendars import Calendar, get_business_days, get_holidays
from oilcast.markets.contract_matrix import ContractMatrix, get_contract_matrix, index_days
from oilcast.markets.curves import Curve
from oilcast.markets.definitions import ExpiryRule
from oilcast.markets.expiries import find_prompt_months, get_expiry_table, get_month_indices
from oilcast.markets.periods import DAY, MONTH, to_days

type FixingKind = Literal["contract", "futures_average", "spot_average", "roll"]

MAX_CURVE_AGE_DAYS = 3  # weekdays; an older curve is reported as old. Prices do not depend on it.
RATIO_HALF_LIFE = 250
# The time constants with which spot's premium over the curve decays.
OWN_BASIS_DECAY_DAYS, FOLLOWED_BASIS_DECAY_DAYS = 30, 90
# A distant contract follows only part of a move in the prompt one. These fit the betas of 2007 to 2015.
TRANSIENT_FRACTION, REVERSION_DAYS = 0.45, 365
SHAPE_HALF_LIFE = 500  # weekdays, with which an old curve flattens
ROLL_WEIGHTS = (1, -2 / 3, -1 / 3)  # of the first three contracts, in NYMEX's calendar-month roll
MAX_TRADE_MONTH_DAYS = 38


class Fixings(NamedTuple):
    """The prices that a settlement price averages. The last axis runs over days, in time order."""

    dates: np.ndarray
    weights: np.ndarray  # the day's share of the average; 0 if its price is known or it has none
    prices: np.ndarray  # forward prices, where the weight is not 0
    averages: np.ndarray  # without the last axis: the forward settlement price, known days included


class _Anchors(NamedTuple):
    """What prices on an origin derive from."""

    rows: np.ndarray  # of the contract matrix
    shape_weights: np.ndarray  # 1 for a current curve, 0 for none
    stored_prompt: np.ndarray  # the price in that row of the contract that is prompt on the origin
    moves: np.ndarray  # that contract's estimated change since
    scales: np.ndarray
    spot_dates: np.ndarray
    spot_prices: np.ndarray


@dataclass(frozen=True, eq=False)
class ForwardCurve:
    """Prices in the market's unit as of `origins`, from the values dated up to each origin.

    Dates are datetime64[D] and months datetime64[M]. The arguments of each method broadcast.

    An old curve moves with `front_month`, and after that series' last date with spot. With no curve, every
    contract has the price that those give the prompt one. A price that nothing locates is NaN.
    """

    dates: np.ndarray
    prices: np.ndarray  # spot
    calendar: Calendar
    curve: Curve | None = None
    is_followed: bool = False  # `curve` and `front_month` are another market's: diesel's, for jet
    front_month: pd.Series | None = None
    expiry_rule: ExpiryRule | None = None  # applies without a curve

    @cached_property
    def matrix(self) -> ContractMatrix | None:
        return (get_contract_matrix(self.curve) or None) if self.curve else None

    @cached_property
    def rule(self) -> ExpiryRule | None:
        return self.curve.rule if self.curve else self.expiry_rule

    def get_prompt_months(self, dates: np.ndarray) -> np.ndarray:
        days, day_indices = index_days(dates)
        return find_prompt_months(self._expiry_table, days)[day_indices]

    def get_expiries(self, months: np.ndarray) -> np.ndarray:
        return self._expiry_table[get_month_indices(months)]

    def get_ranks(self, dates: np.ndarray, months: np.ndarray) -> np.ndarray:
        """1 for the contract that is prompt on the date, 2 for the next, and so on."""
        return (months - self.get_prompt_months(dates)).astype(int) + 1

    def get_nearby_months(self, dates: np.ndarray) -> np.ndarray:
        """The contract that a swap averages on each date. Brent's is the second one on an expiry day."""
        return self.get_prompt_months(dates + DAY if self.rule == "brent" else dates)

    def get_ages(self, origins: np.ndarray) -> np.ndarray:
        """Weekdays since the newest settlement; infinite without one."""
        return self.matrix.find_asof_rows(origins)[1] if self.matrix else np.full(np.shape(origins), np.inf)

    def get_last_months(self, origins: np.ndarray) -> np.ndarray:
        """The farthest contract with a settlement; NaT without a curve. Later ones are extrapolated."""
        if not (matrix := self.matrix):
            return np.full(np.shape(origins), np.datetime64("NaT", "M"))
        rows, ages = matrix.find_asof_rows(origins)
        months = matrix.prompt_months[rows] + matrix.last_columns[rows] * MONTH
        return np.where(np.isfinite(ages), months, np.datetime64("NaT", "M"))

    def get_scales(self, origins: np.ndarray) -> np.ndarray:
        """The factor on the curve's prices: 1 for the market's own curve, else the long-run ratio."""
        return self._find_anchors(origins).scales

    def get_basis_weights(self, distances: np.ndarray) -> np.ndarray:
        """The fraction of spot's premium over the curve that remains after `distances` (timedelta64)."""
        decay_days = FOLLOWED_BASIS_DECAY_DAYS if self.is_followed else OWN_BASIS_DECAY_DAYS
        return np.exp(-np.maximum(distances / DAY, 0) / decay_days)

    @cached_property
    def implied_prices(self) -> np.ndarray:
        """The unscaled spot price that the curve implies on each of `dates`; NaN without a settlement."""
        if not self.matrix:
            return np.full(len(self.dates), np.nan)
        rows, ages = self.matrix.find_asof_rows(self.dates)
        return np.where(ages == 0, self.matrix.spot_equivalent.to_numpy()[rows], np.nan)

    @cached_property
    def ratios(self) -> np.ndarray:
        """The long-run ratio of spot to `implied_prices` on each of `dates`; NaN until they share a date."""
        return compute_price_ratio(self.prices, self.implied_prices)

    def price_contracts(self, origins: np.ndarray, months: np.ndarray) -> np.ndarray:
        """An expired contract keeps its last settlement."""
        origins = np.minimum(origins, self.get_expiries(months))
        anchors = self._find_anchors(origins)
        stored = self.matrix.get_contract_prices(anchors.rows, months) if self.matrix else 0.0
        prices = _adjust_prices(stored, anchors, (self.get_ranks(origins, months) - 1) * 365 / 12)
        if self.curve:  # the matrix omits a date without the prompt contract
            days, day_indices = index_days(origins)
            quoted = self.curve.get_settlements(self.curve.find_exact_rows(days)[day_indices], months)
            prices = np.where(np.isnan(quoted), prices, quoted)
        return anchors.scales * prices

    def price_futures(self, origins: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The first-nearby contract of each date. Up to the origin, its settlement on that date."""
        return self.price_contracts(np.minimum(origins, dates), self.get_nearby_months(dates))

    def price_spot(self, origins: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The price that the curve implies for each date, plus the remaining part of the last known basis."""
        days, day_indices = index_days(np.minimum(origins, dates))
        anchors = self._find_anchors(days)
        spot_anchors = self._find_anchors(anchors.spot_dates)
        basis = anchors.spot_prices - self._price_implied(
            spot_anchors._replace(scales=anchors.scales), anchors.spot_dates, anchors.spot_dates
        )
        anchors = _Anchors(*(values[day_indices] for values in anchors))
        weights = self.get_basis_weights(dates - anchors.spot_dates)
        implied = self._price_implied(anchors, days[day_indices], dates)
        prices = implied + weights * np.nan_to_num(basis)[day_indices]
        is_published = (dates == anchors.spot_dates) & np.isfinite(anchors.spot_prices)
        return np.where(is_published, anchors.spot_prices, prices)

    def price_months(self, kind: FixingKind, origins: np.ndarray, months: np.ndarray) -> np.ndarray:
        return self.list_fixings(kind, origins, months).averages

    def list_fixings(self, kind: FixingKind, origins: np.ndarray, months: np.ndarray) -> Fixings:
        """A contract has one fixing, at its expiry. A roll's are the days on which `months` is prompt."""
        origins, months = (array[..., None] for array in np.broadcast_arrays(origins, months))
        starts, stops = months.astype("datetime64[D]"), (months + MONTH).astype("datetime64[D]")
        dates = starts + np.arange(31) * DAY
        if kind == "spot_average":
            return self._list_spot_fixings(origins, dates, stops)
        if kind == "contract":
            dates, prices = self.get_expiries(months), self.price_contracts(origins, months)
            return Fixings(dates, (dates > origins).astype(float), prices, prices[..., 0])
        if kind == "roll":
            dates = self.get_expiries(months) + np.arange(1 - MAX_TRADE_MONTH_DAYS, 1) * DAY
            is_open = dates > self.get_expiries(months - MONTH)
            prices = np.zeros(dates.shape)
            for offset, weight in enumerate(ROLL_WEIGHTS):
                prices += weight * self.price_contracts(np.minimum(origins, dates), months + offset * MONTH)
        else:
            is_open, prices = dates < stops, self.price_futures(origins, dates)
        is_open &= np.is_busday(dates, busdaycal=_get_exchange_days(self.rule))
        weights = is_open / is_open.sum(axis=-1, keepdims=True)
        averages = np.where(is_open, weights * prices, 0).sum(axis=-1)
        return Fixings(dates, weights * (dates > origins), prices, averages)

    def _list_spot_fixings(self, origins: np.ndarray, dates: np.ndarray, stops: np.ndarray) -> Fixings:
        """The known days are the series' own rows, and the later ones follow its calendar."""
        row_counts = np.searchsorted(self.dates, origins, side="right")
        first_rows, stop_rows = (
            np.minimum(np.searchsorted(self.dates, bound), row_counts) for bound in (dates[..., :1], stops)
        )
        totals, known_counts = np.r_[0, np.cumsum(self.prices)], stop_rows - first_rows
        known_means = (totals[stop_rows] - totals[first_rows]) / np.maximum(known_counts, 1)
        is_daily = self.calendar.frequency == "daily"
        is_open = self.calendar.count_steps(dates - DAY, dates) > 0 if is_daily else np.is_busday(dates)
        is_open &= dates < stops
        is_estimated = is_open & (dates > np.r_[np.datetime64(0, "D"), self.dates][row_counts])
        if not is_daily:  # a weekly or monthly price stands for each of its days
            known_counts = (known_counts > 0) * (is_open & ~is_estimated).sum(axis=-1, keepdims=True)
        counts = known_counts + is_estimated.sum(axis=-1, keepdims=True)
        prices = self.price_spot(origins, dates)
        sums = known_means * known_counts + np.where(is_estimated, prices, 0).sum(axis=-1, keepdims=True)
        averages = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)[..., 0]
        return Fixings(dates, (is_estimated & (dates > origins)) / np.maximum(counts, 1), prices, averages)

    @cached_property
    def _expiry_table(self) -> np.ndarray:
        """Without a rule, a contract expires on the last business day before its month."""
        return self.curve.expiry_table if self.curve else get_expiry_table(self.expiry_rule or "ho")

    @cached_property
    def _front_month(self) -> tuple[np.ndarray, np.ndarray]:
        if self.front_month is None:
            return np.array([], "datetime64[D]"), np.array([])
        return to_days(self.front_month.index), self.front_month.to_numpy()

    @cached_property
    def _scales(self) -> np.ndarray:
        """By spot date. Without a curve, the ratio to the front month."""
        dates, prices = _find_latest(*self._front_month, self.dates)
        front_ratios = compute_price_ratio(self.prices, np.where(dates == self.dates, prices, np.nan))
        return np.where(np.isnan(self.ratios), front_ratios, self.ratios)

    def _price_implied(self, anchors: _Anchors, origins: np.ndarray, dates: np.ndarray) -> np.ndarray:
        stored = self.matrix.get_implied_prices(anchors.rows, dates) if self.matrix else 0.0
        return anchors.scales * _adjust_prices(stored, anchors, (dates - origins) / DAY)

    def _find_anchors(self, origins: np.ndarray) -> _Anchors:
        days, day_indices = index_days(origins)
        matrix = self.matrix
        rows, ages = (
            matrix.find_asof_rows(days) if matrix else (np.zeros(len(days), int), self.get_ages(days))
        )
        has_curve = np.isfinite(ages)

        def get_stored_prompt(dates: np.ndarray) -> np.ndarray:
            prices = matrix.get_contract_prices(rows, self.get_prompt_months(dates)) if matrix else 0
            return np.where(has_curve, prices, 0.0)

        def get_stored_spot(dates: np.ndarray) -> np.ndarray:
            return np.where(has_curve, matrix.get_implied_prices(rows, dates) if matrix else 0, 0.0)

        curve_dates = matrix.dates[rows] if matrix else days
        front_dates, front_prices = _find_latest(*self._front_month, days)
        uses_front = np.isfinite(front_prices) & (~has_curve | (front_dates > curve_dates))
        has_futures = has_curve | uses_front
        futures_dates = np.where(uses_front, front_dates, np.where(has_curve, curve_dates, days))
        moves = np.where(uses_front, front_prices - get_stored_prompt(front_dates), 0.0)

        spot_dates, spot_prices = _find_latest(self.dates, self.prices, days)
        earlier_prices = _find_latest(self.dates, self.prices, futures_dates)[1]
        earlier_implied = get_stored_spot(futures_dates) + moves
        scales = np.ones(len(days))
        if self.is_followed:
            scales = _find_latest(self.dates, self._scales, days)[1]
            with np.errstate(divide="ignore", invalid="ignore"):  # no shared date: the nearest prices' ratio
                nearest = np.where(np.isnan(earlier_prices), spot_prices, earlier_prices) / earlier_implied
            scales = np.where(np.isnan(scales), np.where(has_futures, np.abs(nearest), 1.0), scales)
        # After the last futures price, contracts move by the part of spot that it did not anticipate.
        basis = np.where(has_futures, np.nan_to_num(earlier_prices / scales - earlier_implied), 0.0)
        basis *= self.get_basis_weights(spot_dates - futures_dates)
        uses_spot = ~has_futures | (np.isfinite(spot_prices) & (spot_dates > futures_dates))
        moves = np.where(uses_spot, spot_prices / scales - get_stored_spot(spot_dates) - basis, moves)
        shape_weights = 0.5 ** (ages / SHAPE_HALF_LIFE)
        values = (rows, shape_weights, get_stored_prompt(days), moves, scales, spot_dates, spot_prices)
        return _Anchors(*(array[day_indices] for array in values))


def compute_price_ratio(prices: np.ndarray, proxy_prices: np.ndarray) -> np.ndarray:
    """The long-run ratio of a price to its proxy, over the rows so far with both; NaN before the first."""
    pairs = pd.DataFrame(np.where(np.isfinite(proxy_prices), np.abs([prices, proxy_prices]), np.nan).T)
    mean, proxy_mean = pairs.ewm(halflife=RATIO_HALF_LIFE, ignore_na=True).mean().to_numpy().T
    return mean / np.where(proxy_mean > 0, proxy_mean, np.nan)


def _adjust_prices(stored: np.ndarray | float, anchors: _Anchors, tenor_days: np.ndarray) -> np.ndarray:
    """Bring an old curve's prices to the origin. Those of a current curve stay exactly as they are."""
    reverted = TRANSIENT_FRACTION * -np.expm1(-np.maximum(tenor_days, 0) / REVERSION_DAYS) * anchors.moves
    flattening = (1 - anchors.shape_weights) * (stored - anchors.stored_prompt)
    return stored + anchors.moves - anchors.shape_weights * reverted - flattening


def _find_latest(dates: np.ndarray, values: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The newest date and value on each of `days`. Before the first, the day itself and NaN."""
    rows = np.searchsorted(dates, days, side="right") - 1
    if not len(dates):
        return days, np.full(len(days), np.nan)
    return np.where(rows < 0, days, dates[rows]), np.where(rows < 0, np.nan, values[rows])


@cache
def _get_exchange_days(rule: ExpiryRule | None) -> np.busdaycalendar:
    if rule not in ("brent", "gasoil"):
        return get_business_days("us")
    # ICE closes on New Year's Day, Good Friday and Christmas: the holidays that both share, but for May's.
    holidays = np.intersect1d(get_holidays("us"), get_holidays("uk"))
    return np.busdaycalendar(holidays=holidays[holidays.astype("datetime64[M]").astype(int) % 12 != 4])
