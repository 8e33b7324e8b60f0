"""A curve's rows by contract rank, and the spot price that each row implies. See ForwardCurve for prices."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from oilcast.markets.curves import Curve
from oilcast.markets.periods import DAY, MONTH

CASH_ROLL_DAYS = 3  # cash WTI follows the expired contract for this many business days
MAX_GAP_DAYS = 7
# The time constants of an extrapolated slope. These best predict the far contracts of 2008 to 2015.
CRUDE_SLOPE_MONTHS, PRODUCT_SLOPE_MONTHS = 12, 6
SEASONAL_RULES = ("ho", "rb", "ng", "gasoil")


class ContractMatrix:
    """A row for each date that locates the prompt contract, and a column for each contract from that one on.

    The arguments of each method broadcast.
    """

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        prompt_months = curve.get_prompt_months(curve.dates)
        column_count = curve.settlements.shape[1] + 2
        months = prompt_months[:, None] + np.arange(column_count) * MONTH
        settlements = curve.get_settlements(np.arange(len(curve))[:, None], months)
        # A feed may drop a contract before its last settlement is fetched.
        is_dropped = np.isnan(settlements[:, 0]) & (curve.get_expiries(prompt_months) == curve.dates)
        second, third = settlements[is_dropped, 1:3].T
        settlements[is_dropped, 0] = second + np.nan_to_num(second - third)
        # Far contracts alone, as in the history of those listed today, do not locate the spot price.
        is_usable = np.isfinite(settlements[:, 0])
        self.dates, self.prompt_months = curve.dates[is_usable], prompt_months[is_usable]
        self._settlements = settlements = settlements[is_usable]
        is_listed = np.isfinite(settlements)
        self.last_columns = column_count - 1 - is_listed[:, ::-1].argmax(axis=1)
        if (has_gaps := is_listed.sum(axis=1) <= self.last_columns).any():
            settlements[has_gaps] = _fill_gaps(settlements[has_gaps], curve.rule in SEASONAL_RULES)
        self.has_cash_roll = curve.rule == "cl"

    def __len__(self) -> int:
        return len(self.dates)

    def find_asof_rows(self, dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The newest row on each date, and its age in weekdays, which is infinite before the first row."""
        rows = np.searchsorted(self.dates, dates, side="right") - 1
        return rows.clip(0), np.where(rows < 0, np.inf, np.busday_count(self.dates[rows] + DAY, dates + DAY))

    def get_contract_prices(self, rows: np.ndarray, months: np.ndarray) -> np.ndarray:
        return self._get_prices(rows, months.astype(int) - self.prompt_months[rows].astype(int))

    def get_implied_prices(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The spot price on `dates` that `rows` imply. It is continuous across expiries."""
        columns = self._get_implied_columns(rows, dates)
        lower = columns.astype(int)
        # From a table, so that a contract is not extrapolated again for each of its days.
        table_rows, row_indices = _index_range(rows)
        table = self._get_prices(table_rows[:, None], np.arange(-1, lower.max(initial=0) + 1))
        table[:, 0] = self._expired_prices[table_rows]
        cells = row_indices * table.shape[1] + lower
        near = table.take(cells)
        return near + (columns - lower) * (table.take(cells + 1) - near)

    def get_implied_months(self, dates: np.ndarray) -> np.ndarray:
        """The delivery month that spot follows on each date, as a fractional count of months since 1970."""
        days, day_indices = index_days(dates)
        if self.has_cash_roll:
            delayed = np.busday_offset(days, -CASH_ROLL_DAYS, roll="forward")
            return self.curve.get_prompt_months(delayed).astype(float)[day_indices]
        months = self.curve.get_prompt_months(days)
        expiries, previous = self.curve.get_expiries(months), self.curve.get_expiries(months - MONTH)
        remaining = (expiries - days).astype(float) / (expiries - previous).astype(float).clip(1)
        return (months.astype(float) - remaining.clip(0, 1))[day_indices]

    @cached_property
    def spot_equivalent(self) -> pd.Series:
        """Each row's implied price for its own date."""
        return pd.Series(self.get_implied_prices(np.arange(len(self)), self.dates), self.dates)

    @cached_property
    def spot_changes(self) -> pd.Series:
        """The change in spot that each row implies: one contract's move, and part of the last roll."""
        expired_weights = 1 - self._get_implied_columns(np.arange(len(self)), self.dates)
        levels = pd.Series(self._settlements[:, 0] + expired_weights * self.expiry_spreads, self.dates)
        return levels.diff().where(np.diff(self.dates, prepend=self.dates[0]) <= MAX_GAP_DAYS * DAY)

    def _get_prices(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Beyond the last contract the slope fades, and a seasonal curve repeats its last 12 months."""
        last_columns = self.last_columns[rows]
        prices = self._settlements[rows, np.minimum(columns, last_columns).clip(0)]
        if not (distances := np.maximum(columns - last_columns, 0)).any():
            return prices
        slopes, decay_months = (values[rows] for values in self._far_slopes)
        prices = prices - slopes * decay_months * np.expm1(-distances / decay_months)
        is_seasonal = self.curve.rule in SEASONAL_RULES
        return prices + self._seasonal_offsets[rows, distances % 12] if is_seasonal else prices

    @cached_property
    def _far_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The monthly slope of the last year of contracts but the first two, and its time constant."""
        last_columns, rows = self.last_columns, np.arange(len(self))
        spans, is_crude = (last_columns - 2).clip(0, 12), self.curve.rule in ("cl", "brent")
        if not is_crude:
            spans[spans < 12] = 0  # less than a year may be a season
        changes = self._settlements[rows, last_columns] - self._settlements[rows, last_columns - spans]
        decay_months = CRUDE_SLOPE_MONTHS if is_crude else PRODUCT_SLOPE_MONTHS
        return changes / spans.clip(1), np.minimum(decay_months, 2 * (last_columns + 1))

    @cached_property
    def _seasonal_offsets(self) -> np.ndarray:
        """For 0 to 11 months after the last contract: the price a year earlier, less that year's trend."""
        columns = self.last_columns[:, None] + np.arange(-12, 1)
        prices = np.take_along_axis(self._settlements, columns.clip(0), axis=1)
        trend = prices[:, :1] + (prices[:, -1:] - prices[:, :1]) * np.arange(13) / 12
        return np.where(columns[:, :1] > 0, prices - trend, 0)

    @cached_property
    def _front_spreads(self) -> np.ndarray:
        return self._settlements[:, 0] - self._get_prices(np.arange(len(self)), np.array(1))

    @cached_property
    def expiry_spreads(self) -> np.ndarray:
        """The front spread on the last day of the contract that expired last; after a gap, the next one."""
        first_rows = np.searchsorted(self.prompt_months, self.prompt_months)
        last_rows = (first_rows - 1).clip(0)
        is_adjacent = self.dates[first_rows] - self.dates[last_rows] <= MAX_GAP_DAYS * DAY
        return self._front_spreads[np.where(is_adjacent, last_rows, first_rows)]

    @cached_property
    def _expired_prices(self) -> np.ndarray:
        """The contract that expired last. The cash market keeps the spread that it expired with."""
        return self._settlements[:, 0] + (self.expiry_spreads if self.has_cash_roll else self._front_spreads)

    def _get_implied_columns(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """Fractional: 0 for the contract that expired last, 1 for the prompt one."""
        return (self.get_implied_months(dates) - (self.prompt_months[rows].astype(int) - 1)).clip(0)


@lru_cache(maxsize=16)
def get_contract_matrix(curve: Curve) -> ContractMatrix:
    """Shared by a curve's histories and nowcasts, and so by a server's requests."""
    return ContractMatrix(curve)


def _fill_gaps(prices: np.ndarray, is_seasonal: bool) -> np.ndarray:
    """Linear between listed contracts. A seasonal curve's gap takes the shape of the year before."""
    is_listed, column_count = np.isfinite(prices), prices.shape[1]
    indices = np.arange(column_count)
    previous = np.maximum.accumulate(np.where(is_listed, indices, 0), axis=1)
    following = np.minimum.accumulate(np.where(is_listed, indices, column_count)[:, ::-1], axis=1)[:, ::-1]
    is_gap = ~is_listed & (following < column_count)
    for column in np.flatnonzero(is_gap.any(axis=0)):  # in order, since a shape may come from a filled gap
        rows = np.flatnonzero(is_gap[:, column])
        left, right = previous[rows, column], following[rows, column]
        has_shape = is_seasonal & (left > 12) & (right - left <= 12)
        shapes = [
            np.where(has_shape, prices[rows, np.maximum(index - 12, 0)], 0) for index in (left, column, right)
        ]
        near, far = prices[rows, left] - shapes[0], prices[rows, right] - shapes[2]
        prices[rows, column] = shapes[1] + near + (far - near) * (column - left) / (right - left)
    return prices


def index_days(dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every day in the range of `dates`, and each date's index in it, so that no day is evaluated twice."""
    days, day_indices = _index_range(np.asarray(dates, dtype="datetime64[D]").view(np.int64))
    return days.view("datetime64[D]"), day_indices


def _index_range(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    minimum, maximum = (numbers.min(), numbers.max()) if numbers.size else (0, 0)
    return np.arange(minimum, maximum + 1), numbers - minimum
