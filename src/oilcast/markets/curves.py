"""A market's futures settlements, by date and delivery month."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oilcast.markets.definitions import ExpiryRule
from oilcast.markets.expiries import (
    DELIVERY_MONTHS,
    build_expiry_table,
    find_prompt_months,
    get_month_indices,
    match_expiry_rule,
)
from oilcast.markets.periods import to_days
from oilcast.runtime.files import hash_values


@dataclass(frozen=True, eq=False)
class Curve:
    """Dates are datetime64[D], and delivery months datetime64[M]. Methods take arrays of any shape."""

    dates: np.ndarray  # sorted and unique
    first_months: np.ndarray  # for each date, the delivery month of column 0
    settlements: np.ndarray  # dates by consecutive delivery months; NaN where a contract has none
    expiry_table: np.ndarray  # the last trading day of each of expiries.DELIVERY_MONTHS

    @classmethod
    def from_rows(
        cls, dates: np.ndarray, delivery_months: np.ndarray, settlements: np.ndarray, expiry_table: np.ndarray
    ) -> Curve:
        """From one row for each date and contract, in any order."""
        row_indices, unique_dates = pd.factorize(dates.astype(int), sort=True)
        month_numbers = delivery_months.astype(int)
        first_numbers = np.full(len(unique_dates), np.iinfo(int).max)
        np.minimum.at(first_numbers, row_indices, month_numbers)
        column_indices = month_numbers - first_numbers[row_indices]
        matrix = np.full((len(unique_dates), column_indices.max(initial=0) + 1), np.nan)
        matrix[row_indices, column_indices] = settlements
        return cls(
            unique_dates.astype("datetime64[D]"), first_numbers.astype("datetime64[M]"), matrix, expiry_table
        )

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, rule: ExpiryRule | None = None) -> Curve:
        """The inverse of `to_frame`. With `rule`, the expiry column is optional."""
        codes, contracts = pd.factorize(frame["contract"])
        months = np.asarray(contracts).astype("datetime64[M]")
        expiries = np.full(len(months), np.datetime64("NaT", "D"))
        if "expiry" in frame:
            expiries[codes] = to_days(frame["expiry"])
        is_given = ~np.isnat(expiries)
        expiry_table = build_expiry_table(months[is_given], expiries[is_given], rule)
        settlements = frame["settlement"].to_numpy(dtype=float)
        return cls.from_rows(to_days(frame["date"]), months[codes], settlements, expiry_table)

    def to_frame(self) -> pd.DataFrame:
        """Rows of date, contract (the delivery month as 'YYYY-MM'), settlement and expiry."""
        dates, months, settlements = self.to_rows()
        codes, month_numbers = pd.factorize(months.astype(int), sort=True)
        labels = pd.Index(month_numbers.astype("datetime64[M]").astype(str))
        columns = {"date": dates, "contract": labels.take(codes), "settlement": settlements}
        return pd.DataFrame(columns).assign(expiry=self.get_expiries(months))

    def to_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each settlement's date, delivery month and value, sorted by the first two."""
        row_indices, column_indices = np.nonzero(~np.isnan(self.settlements))
        months = (self.first_months.view(np.int64)[row_indices] + column_indices).view("datetime64[M]")
        return self.dates[row_indices], months, self.settlements[row_indices, column_indices]

    def with_rows(self, dates: np.ndarray, delivery_months: np.ndarray, settlements: np.ndarray) -> Curve:
        """With these settlements added, each in place of any for the same date and contract."""
        start = np.searchsorted(self.dates, dates).min(initial=len(self))  # earlier rows are only copied
        pairs = zip(
            self.select_rows(slice(start, None)).to_rows(), (dates, delivery_months, settlements), strict=True
        )
        dates, delivery_months, settlements = map(np.concatenate, pairs)
        tail = Curve.from_rows(dates, delivery_months, settlements, self.expiry_table)
        width, tail_width = self.settlements.shape[1], tail.settlements.shape[1]
        matrix = np.full((start + len(tail), max(width, tail_width)), np.nan)
        matrix[:start, :width], matrix[start:, :tail_width] = self.settlements[:start], tail.settlements
        first_months = np.concatenate([self.first_months[:start], tail.first_months])
        return Curve(
            np.concatenate([self.dates[:start], tail.dates]), first_months, matrix, self.expiry_table
        )

    def __len__(self) -> int:
        return len(self.dates)

    @cached_property
    def rule(self) -> ExpiryRule | None:
        """The known rule that the expiries follow, if any."""
        return match_expiry_rule(DELIVERY_MONTHS, self.expiry_table)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows. Rows that `truncate_after` removed leave no trace in it."""
        column_count = np.flatnonzero(~np.isnan(self.settlements).all(axis=0)).max(initial=0) + 1
        settlements = np.nan_to_num(self.settlements[:, :column_count], nan=np.inf)
        arrays = (self.dates, self.first_months, settlements, self.get_expiries(self.first_months))
        return hash_values(*(array.tobytes() for array in arrays))

    def get_settlements(self, row_indices: np.ndarray | int, delivery_months: np.ndarray) -> np.ndarray:
        """The arguments broadcast. NaN for an absent contract, and for a row index outside [0, len)."""
        row_indices = np.asarray(row_indices)
        row_count, column_count = self.settlements.shape
        if not row_count:
            return np.full(np.broadcast(row_indices, delivery_months).shape, np.nan)
        valid_rows = np.clip(row_indices, 0, row_count - 1)
        months = np.asarray(delivery_months, dtype="datetime64[M]")
        column_indices = months.view(np.int64) - self.first_months.view(np.int64)[valid_rows]
        valid_columns = np.clip(column_indices, 0, column_count - 1)
        is_present = (valid_rows == row_indices) & (valid_columns == column_indices)
        return np.where(is_present, self.settlements[valid_rows, valid_columns], np.nan)

    def get_expiries(self, delivery_months: np.ndarray) -> np.ndarray:
        """Last trading days, also of contracts that the curve does not hold."""
        return self.expiry_table[get_month_indices(delivery_months)]

    def get_prompt_months(self, dates: np.ndarray) -> np.ndarray:
        """The nearest contract that trades on each date. On its expiry day a contract is still prompt."""
        return find_prompt_months(self.expiry_table, dates)

    def find_exact_rows(self, dates: np.ndarray) -> np.ndarray:
        """The row index of each date, or -1 if the curve has no row for exactly that date."""
        if not len(self):
            return np.full(np.shape(dates), -1)
        row_indices = np.minimum(np.searchsorted(self.dates, dates), len(self) - 1)
        return np.where(self.dates[row_indices] == dates, row_indices, -1)

    def truncate_after(self, date: np.datetime64) -> Curve:
        row_count = np.searchsorted(self.dates, np.datetime64(date, "D"), side="right")
        return self if row_count == len(self) else self.select_rows(slice(row_count))  # `self` has its caches

    def select_rows(self, rows: slice) -> Curve:
        return Curve(self.dates[rows], self.first_months[rows], self.settlements[rows], self.expiry_table)
