"""The spot prices that a futures curve implies for today and for later dates."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from oilcast.markets.curves import Curve
from oilcast.markets.periods import DAY, MONTH

CONTRACT_COUNT = 28  # enough for the 24th month, from a curve that is some months old
CASH_ROLL_DAYS = 3  # cash WTI follows the expired contract for this many business days
CASH_ROLL_ERROR = 0.45  # as a fraction of the spread at expiry
RATIO_HALF_LIFE = 250
MAX_GAP_DAYS = 7


class ForwardPrices:
    """A curve's rows as a matrix with a column for each contract from the prompt one on."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        prompt_months = curve.get_prompt_months(curve.dates)
        months = prompt_months[:, None] + np.arange(CONTRACT_COUNT) * MONTH
        settlements = curve.get_settlements(np.arange(len(curve.dates))[:, None], months)
        # Far contracts alone, as in the history of those listed today, do not locate the spot price.
        is_usable = np.isfinite(settlements[:, 0])
        self.dates, self.prompt_months = curve.dates[is_usable], prompt_months[is_usable]
        is_listed = np.isfinite(settlements := settlements[is_usable])
        columns = np.maximum.accumulate(np.where(is_listed, np.arange(CONTRACT_COUNT), 0), axis=1)
        self.settlements = np.take_along_axis(settlements, columns, axis=1)  # flat across missing contracts
        self.last_columns = columns[:, -1]
        self.has_cash_roll = curve.rule == "cl"

    def __len__(self) -> int:
        return len(self.dates)

    def find_rows(self, dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The newest row on each date, and its age in weekdays, which is infinite before the first row."""
        rows = np.searchsorted(self.dates, dates, side="right") - 1
        if not len(self):
            return rows, np.full(len(dates), np.inf)
        return rows.clip(0), np.where(rows < 0, np.inf, np.busday_count(self.dates[rows], dates))

    def get_prompt_prices(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The settlement in `rows` of the contract that is prompt on `dates`. The arguments broadcast."""
        return self.settlements[rows, self._get_prompt_columns(rows, dates).clip(0, CONTRACT_COUNT - 1)]

    def is_listed(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """Whether the curve in `rows` reaches the contract that is prompt on `dates`."""
        return self._get_prompt_columns(rows, dates) <= self.last_columns[rows]

    def get_implied_prices(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The spot price on `dates` that `rows` imply, continuous across expiries. Arguments broadcast."""
        columns = self._get_implied_columns(rows, dates)
        lower = np.minimum(columns.astype(int), CONTRACT_COUNT - 1)
        near, far = (self._settlements_with_expired[rows, lower + offset] for offset in (0, 1))
        return near + (columns - lower) * (far - near)

    def get_roll_errors(self, dates: np.ndarray) -> np.ndarray:
        """The extra deviation of spot on the days after an expiry, since the cash roll's day varies."""
        rows, ages = self.find_rows(dates)
        day_counts = np.busday_count(self.curve.get_expiries(self.prompt_months[rows] - MONTH), dates)
        is_rolling = self.has_cash_roll & (ages == 0) & (day_counts <= CASH_ROLL_DAYS + 1)
        return is_rolling * CASH_ROLL_ERROR * np.abs(self._expiry_spreads[rows])

    @cached_property
    def spot_equivalent(self) -> pd.Series:
        """Each row's implied price for its own date."""
        return pd.Series(self.get_implied_prices(np.arange(len(self)), self.dates), self.dates)

    @cached_property
    def spot_changes(self) -> pd.Series:
        """The change in spot that each row implies: one contract's move, and part of the last roll."""
        expired_weights = 1 - self._get_implied_columns(np.arange(len(self)), self.dates)
        levels = pd.Series(self.settlements[:, 0] + expired_weights * self._expiry_spreads, self.dates)
        return levels.diff().where(np.diff(self.dates, prepend=self.dates[0]) <= MAX_GAP_DAYS * DAY)

    @cached_property
    def _expiry_spreads(self) -> np.ndarray:
        """The front spread on the last day of the contract that expired last; after a gap, the next one."""
        first_rows = np.searchsorted(self.prompt_months, self.prompt_months)
        last_rows = (first_rows - 1).clip(0)
        is_adjacent = self.dates[first_rows] - self.dates[last_rows] <= MAX_GAP_DAYS * DAY
        last_rows = np.where(is_adjacent, last_rows, first_rows)
        return self.settlements[last_rows, 0] - self.settlements[last_rows, 1]

    @cached_property
    def _settlements_with_expired(self) -> np.ndarray:
        """With a first column for the contract that expired last, extrapolated along the front spread."""
        # The cash market keeps the spread that the contract expired with.
        front_spreads = self.settlements[:, 0] - self.settlements[:, 1]
        spreads = self._expiry_spreads if self.has_cash_roll else front_spreads
        return np.column_stack([self.settlements[:, 0] + spreads, self.settlements])

    def _get_implied_columns(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """The fractional columns of `_settlements_with_expired` that spot follows on `dates`."""
        calendar_days, day_indices = _index_days(dates)
        if self.has_cash_roll:
            delayed = np.busday_offset(calendar_days, -CASH_ROLL_DAYS, roll="forward")
            positions = self.curve.get_prompt_months(delayed).astype(float)
        else:
            months = self.curve.get_prompt_months(calendar_days)
            expiries, previous = self.curve.get_expiries(months), self.curve.get_expiries(months - MONTH)
            remaining = (expiries - calendar_days).astype(float) / (expiries - previous).astype(float).clip(1)
            positions = months.astype(float) - remaining.clip(0, 1)
        return (positions[day_indices] - self.prompt_months.astype(int)[rows] + 1).clip(0, CONTRACT_COUNT)

    def _get_prompt_columns(self, rows: np.ndarray, dates: np.ndarray) -> np.ndarray:
        calendar_days, day_indices = _index_days(dates)
        months = self.curve.get_prompt_months(calendar_days).astype(int)[day_indices]
        return months - self.prompt_months.astype(int)[rows]


@lru_cache(maxsize=16)
def get_forward_prices(curve: Curve) -> ForwardPrices:
    """Shared by a curve's histories and nowcasts, and so by a server's requests."""
    return ForwardPrices(curve)


def _index_days(dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every day in the range of `dates`, and each date's index in it, so that no day is evaluated twice."""
    numbers = dates.astype("datetime64[D]").astype(int)
    return np.arange(numbers.min(), numbers.max() + 1).astype("datetime64[D]"), numbers - numbers.min()
