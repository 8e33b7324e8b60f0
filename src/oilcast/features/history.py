"""A model's inputs for one market, with a row for each price."""

import io
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.features.returns import compute_base
from oilcast.markets.calendars import Calendar
from oilcast.markets.curves import Curve
from oilcast.markets.forward_curve import ForwardCurve
from oilcast.markets.periods import MONTH, STEPS_PER_YEAR, to_days
from oilcast.params.base import Sampling
from oilcast.params.series import ExpiryRule
from oilcast.runtime.files import hash_values, write_atomic

DRIVER_TABLES = ("published", "late", "drivers", "features")
MIN_DRIVER_YEARS = 2
EXPIRY_COUNT = 26  # the contracts that a forecast of 24 months can reach
CURVE_SUFFIX, FRONT_MONTH_COLUMN = ".curve", "futures:front_month"
SCALAR_FIELDS = ("market", "curve_market", "additive_since", "nowcast_count", "expiry_rule")


@dataclass(frozen=True, eq=False)
class History:
    """Each row holds only what was known at the end of its day."""

    market: str
    calendar: Calendar
    # price, floor, return, clipped, volatility, long_volatility, days_to_next, roll, nowcast_error
    frame: pd.DataFrame
    published: pd.DataFrame  # each driver's newest published value
    late: pd.DataFrame  # 1 where a newer value was due
    drivers: pd.DataFrame  # the published values, after their transform
    features: pd.DataFrame  # as declared in params.yaml; a driver's are named DRIVER.FEATURE
    curve: Curve | None = None
    curve_market: str | None = None  # whose futures it follows: diesel's, for jet
    additive_since: int | None = None  # the first year whose fit treats changes as additive
    nowcast_count: int = 0  # trailing rows after the last published price
    front_month: pd.Series | None = None  # of `curve_market`, with NaN on a date without a price
    expiry_rule: ExpiryRule | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def frequency(self) -> Sampling:
        return self.calendar.frequency

    @property
    def observed_count(self) -> int:
        return len(self) - self.nowcast_count

    @cached_property
    def dates(self) -> np.ndarray:
        return to_days(self.frame.index)

    @cached_property
    def prices(self) -> np.ndarray:
        return self.frame["price"].to_numpy()

    @cached_property
    def floors(self) -> np.ndarray:
        return self.frame["floor"].to_numpy()

    @cached_property
    def bases(self) -> np.ndarray:
        return compute_base(self.prices, self.floors)

    @cached_property
    def returns(self) -> np.ndarray:
        """Clipped returns: the models' input."""
        return self.frame["clipped"].to_numpy()

    @cached_property
    def volatility(self) -> np.ndarray:
        """An exponentially weighted estimate of the next return's standard deviation."""
        return self.frame["volatility"].to_numpy()

    @cached_property
    def cumulative_rolls(self) -> np.ndarray:
        """The part of the change in price since the first row that came from contract rolls."""
        return np.cumsum(self.frame["roll"].to_numpy())

    @cached_property
    def nowcast_errors(self) -> np.ndarray:
        """The standard deviation of each price's error; zero for a published or quoted price."""
        return self.frame["nowcast_error"].to_numpy()

    @cached_property
    def forward_curve(self) -> ForwardCurve:
        is_followed = self.curve_market not in (None, self.market)
        front_month = None if self.front_month is None else self.front_month.dropna()
        return ForwardCurve(
            self.dates, self.prices, self.calendar, self.curve, is_followed, front_month, self.expiry_rule
        )

    @cached_property
    def curve_ratios(self) -> np.ndarray:
        """The long-run ratio of the price to the one that the curve implies; 1 until they share a date."""
        return np.nan_to_num(self.forward_curve.ratios, nan=1.0)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every value that a model can read, whichever input it was derived from."""
        tables = [getattr(self, name) for name in ("frame", *DRIVER_TABLES)]
        if self.front_month is not None and self.front_month.notna().any():
            tables.append(self.front_month.to_frame(FRONT_MONTH_COLUMN))
        parts: list[object] = [asdict(self.calendar), self.dates.tobytes(), [list(table) for table in tables]]
        # A NaN's bits are not preserved in a file.
        parts += [np.fmin(table.to_numpy(float).T, np.inf, order="C").tobytes() for table in tables]
        if curve := self.curve:
            expiries = curve.get_expiries(curve.first_months[-1] + np.arange(EXPIRY_COUNT) * MONTH)
            parts += [curve.fingerprint, curve.rule, expiries.tobytes(), self.curve_market]
        return hash_values(self.additive_since is not None, *parts)

    def count_rows_until(self, date: np.datetime64) -> int:
        return int(np.searchsorted(self.dates, date, side="right"))

    def slice_rows(self, row_count: int) -> History:
        if row_count >= len(self):
            return self
        tables = {name: getattr(self, name).iloc[:row_count] for name in ("frame", *DRIVER_TABLES)}
        curve = self.curve.truncate_after(self.dates[row_count - 1]) if self.curve and row_count else None
        front_month = None if self.front_month is None else self.front_month.iloc[:row_count]
        nowcast_count = max(0, row_count - self.observed_count)
        return replace(self, **tables, curve=curve, nowcast_count=nowcast_count, front_month=front_month)

    def drop_futures(self) -> History:
        if self.curve is None and self.front_month is None:
            return self
        return replace(self, curve=None, front_month=None)

    def truncate_after(self, date: np.datetime64) -> History:
        return self.slice_rows(self.count_rows_until(date))

    def with_drivers(self, names: tuple[str, ...]) -> History:
        if names == tuple(self.published):
            return self
        if names not in self._selections:  # a forecast asks several times, and shares what is cached on it
            columns = {table: list(names) for table in ("published", "late", "drivers")}
            columns["features"] = [
                name for name in self.features.columns if "." not in name or name.split(".")[0] in names
            ]
            tables = {
                table: _select_columns(getattr(self, table), selected) for table, selected in columns.items()
            }
            self._selections[names] = replace(self, **tables)
        return self._selections[names]

    @cached_property
    def _selections(self) -> dict[tuple[str, ...], History]:
        return {}

    def list_usable_drivers(self) -> tuple[str, ...]:
        """The drivers with two years of values, including one in the last quarter."""
        is_known, steps_per_year = self.published.notna(), STEPS_PER_YEAR[self.frequency]
        # Holidays leave two calendar years a few rows short of twice STEPS_PER_YEAR.
        has_history = is_known.sum() >= 0.97 * MIN_DRIVER_YEARS * steps_per_year
        is_usable = has_history & is_known.iloc[-(steps_per_year // 4) :].any()
        return tuple(is_usable.index[is_usable])

    def to_frame(self) -> pd.DataFrame:
        parts = [getattr(self, name).add_prefix(f"{name}:") for name in DRIVER_TABLES]
        front_months = [] if self.front_month is None else [self.front_month.rename(FRONT_MONTH_COLUMN)]
        table = pd.concat([self.frame, *parts, *front_months], axis=1)
        table.attrs = {name: getattr(self, name) for name in SCALAR_FIELDS} | {
            "calendar": asdict(self.calendar)
        }
        return table

    def write(self, path: Path) -> None:
        """A curve goes into a second file, with CURVE_SUFFIX."""
        if self.curve:
            write_atomic(path.with_suffix(CURVE_SUFFIX), self.curve.to_frame().to_parquet(compression="zstd"))
        buffer = io.BytesIO()
        self.to_frame().to_parquet(buffer, use_dictionary=False)
        write_atomic(path, buffer.getvalue())

    @classmethod
    def read(cls, path: Path) -> History:
        table = pd.read_parquet(path)
        metadata, table.attrs = {str(key): value for key, value in table.attrs.items()}, {}
        fields: dict[str, Any] = metadata | {
            name: table.filter(regex=f"^{name}:").rename(columns=lambda column: column.split(":")[1])
            for name in DRIVER_TABLES
        }
        fields |= {"calendar": Calendar(**fields["calendar"]), "front_month": table.get(FRONT_MONTH_COLUMN)}
        if path.with_suffix(CURVE_SUFFIX).exists():
            fields["curve"] = Curve.from_frame(pd.read_parquet(path.with_suffix(CURVE_SUFFIX)))
        return cls(frame=table.filter(regex="^[^:]*$"), **fields)


def _select_columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """`table[names]`, which takes several times as long."""
    indices = list(map(list(table.columns).index, names))
    return pd.DataFrame(table.to_numpy(float).T[indices].T, table.index, names, copy=False)
