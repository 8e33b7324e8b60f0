"""The series and curves that a command works on."""

import datetime as dt
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.data.publication import compute_known_dates
from oilcast.data.storage.directory import CURVE_SUFFIX
from oilcast.data.storage.inputs import SeriesInput, list_inputs
from oilcast.data.storage.loading import InputLoader, LazyMapping
from oilcast.data.validation.timing import detect_lead
from oilcast.data.vintages import apply_revisions
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.definitions import EXCHANGE_RATES, INTEREST_RATE, list_exchange_rate_names
from oilcast.markets.expiries import get_expiry_table
from oilcast.markets.periods import infer_period
from oilcast.markets.rolls import compute_roll_gaps
from oilcast.notes import Note
from oilcast.params import Params
from oilcast.params.series import SeriesParams


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot(Mapping[str, pd.Series]):
    """A mapping of series by name. The constructor validates nothing: see `load_snapshot`.

    Each value is as it was first published, so that a revision changes no past forecast or fit.
    """

    series: Mapping[str, pd.Series]
    curves: Mapping[str, Curve] = field(default_factory=dict)  # by market
    vintages: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)  # for the user; grows as inputs are first used
    files: Mapping[str, Path] = field(default_factory=dict)  # by NAME or MARKET_curve
    params: Params | None = None  # those it was validated with
    mistimed_pairs: set[tuple[str, str]] = field(default_factory=set)  # drivers and markets in `notes`
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> pd.Series:
        return self.series[name]

    def __contains__(self, name: object) -> bool:
        return name in self.series

    def __iter__(self) -> Iterator[str]:
        return iter(self.series)

    def __len__(self) -> int:
        return len(self.series)

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """A result that derives from this snapshot alone, shared by a command's models."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def to_frame(self) -> pd.DataFrame:
        """The series as rows of date, series and value."""
        parts = [
            pd.DataFrame({"date": values.index, "series": name, "value": values.to_numpy()})
            for name, values in self.items()
        ]
        return pd.concat(parts, ignore_index=True)

    def list_curve_candidates(self) -> tuple[str, ...]:
        """The markets that may have a curve. Unlike iterating over `curves`, this loads none."""
        return self.curves.list_candidates() if isinstance(self.curves, LazyMapping) else tuple(self.curves)

    def get_curve_market(self, name: str, series_params: SeriesParams) -> str:
        """The series itself if it has a curve, or else the market `series_params.futures`."""
        return name if name in self.curves else series_params.futures or name

    def get_curve(self, name: str, series_params: SeriesParams) -> Curve | None:
        return self.curves.get(self.get_curve_market(name, series_params))

    def get_interest_rates(self) -> pd.Series | None:
        """The dollar interest rate as a fraction a year, such as 0.035. None without the series."""
        return self[INTEREST_RATE] / 100 if INTEREST_RATE in self else None

    def get_exchange_rates(self, currency: str) -> pd.Series:
        """Dollars per unit of `currency`, whichever way its series is quoted."""
        name, inverse_name = list_exchange_rate_names(currency)
        if name in self:
            return self[name]
        if inverse_name in self:
            return (1 / self[inverse_name]).rename(name)
        source = next((key for key in (name, inverse_name) if key in EXCHANGE_RATES), None)
        command = f"fetch {source}" if source else f"add {name} FILE --role reference"
        raise OilcastError(
            f"The data has no exchange rate for currency={currency.upper()}. Run `oilcast data {command}`."
        )

    def get_known_dates(self, name: str, series_params: SeriesParams, real_time: bool = False) -> np.ndarray:
        """For each value, the date on which it became known: its period's end plus `lag`, or its vintage.

        With `real_time`, the release schedule and the dates of past fetches count too. The result is
        non-decreasing, so a value that arrived after a later one has the later one's date; it is then
        never the newest known value.
        """
        known_dates = compute_known_dates(self[name], series_params, self.vintages.get(name), real_time)
        return np.minimum.accumulate(known_dates[::-1])[::-1]

    def as_of(self, date: dt.date | np.datetime64, params: Params, real_time: bool = False) -> Snapshot:
        """What was known at the end of `date`, with that year's revisions. For forecasts from `date` only."""
        day = np.datetime64(date, "D")

        def select_known_values(name: str) -> pd.Series:
            series_params, vintages = params.get_series(name), self.vintages.get(name)
            if series_params.is_market:  # a market's lag applies only where it drives another market
                series_params = series_params.model_copy(update={"lag": 0})
            values = self[name][compute_known_dates(self[name], series_params, vintages, real_time) <= day]
            return values if vintages is None else apply_revisions(values, vintages, day)

        def truncate_curve(market: str) -> Curve | None:
            return self.curves[market].truncate_after(day) or None if market in self.curves else None

        curves = LazyMapping(self.list_curve_candidates(), truncate_curve, is_optional=True)
        return replace(self, series=LazyMapping(self, select_known_values), curves=curves)

    def get_roll_gaps(self, name: str, series_params: SeriesParams) -> pd.Series | None:
        """For a daily front-month series, the part of each change that is a roll; NaN where unknown."""
        if not series_params.front_month or infer_period(self[name]) != "daily":
            return None
        if (curve := self.get_curve(name, series_params)) is not None:
            return compute_roll_gaps(self[name], curve.expiry_table, curve)
        if series_params.expiry is None:
            return None
        return compute_roll_gaps(self[name], get_expiry_table(series_params.expiry), None)

    def is_mistimed(self, driver: str, market: str) -> bool:
        """Whether `driver` anticipates `market` as a misdated file would. It must then not be an input.

        Always false for a snapshot that was not validated.
        """
        if self.params is None or driver == market or driver not in self:
            return False
        series_params = self.params.get_series(driver)
        if series_params.timing_verified or series_params.is_event:
            return False
        lead = self.get_or_compute(
            ("lead", driver, market),
            lambda: detect_lead(
                self[driver].to_numpy(), self.get_known_dates(driver, series_params), self[market]
            ),
        )
        if lead is None:
            return False
        text = (
            f"{driver} is not used for {market}: {lead.format_reason(market)}. Correct the dates or raise "
            f"series.{driver}.lag (now {series_params.lag}), or set series.{driver}.timing_verified: true "
            "if the lead is real."
        )
        if (driver, market) not in self.mistimed_pairs:
            self.mistimed_pairs.add((driver, market))
            self.notes.append(Note("misdated_driver", driver, "warning", text))
        return True


def create_snapshot(loader: InputLoader) -> Snapshot:
    return Snapshot(loader.series, loader.curves, loader.vintages, loader.notes, loader.files, loader.params)


def load_snapshot(source: object, params: Params, today: dt.date) -> Snapshot:
    """From a directory or pandas objects. Each input is read and validated once, when it is first used."""
    if isinstance(source, Snapshot):
        return validate_snapshot(source, params, today)
    return create_snapshot(InputLoader(*list_inputs(source, params), params, today))


def validate_snapshot(
    snapshot: Snapshot, params: Params, today: dt.date, trusted: Snapshot | None = None
) -> Snapshot:
    """Validate every input now, and return the snapshot that `load_snapshot` gives for the same data.

    `trusted` is an earlier version that passed validation. Its violations count as accepted, and series and
    curves that are the same objects in both are not validated again.
    """
    trusted = Snapshot({}) if trusted is None else trusted
    sources = {name: SeriesInput(values, snapshot.vintages.get(name)) for name, values in snapshot.items()}
    curves = {market + CURVE_SUFFIX: curve for market, curve in snapshot.curves.items()}
    notes = list(snapshot.notes)
    loader = InputLoader(
        sources | curves, notes, params, today, trusted=trusted, trusted_curves=trusted.curves
    )
    series, curves = dict(loader.series), dict(loader.curves)
    return Snapshot(series, curves, loader.vintages, loader.notes, snapshot.files, params)
