"""Reading, validating and trimming each input on first use."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from oilcast.data.publication import drop_running_period
from oilcast.data.storage.curve_tables import UnusableCurveError
from oilcast.data.storage.directory import CURVE_SUFFIX, get_curve_market
from oilcast.data.storage.inputs import InputSource, SeriesInput, read_curve, read_series_input
from oilcast.data.validation.evaluation import (
    Evaluator,
    ValidationResult,
    enforce_rules,
    enforce_series_rules,
    find_failing_rows,
)
from oilcast.data.validation.frequency_changes import drop_coarser_start
from oilcast.data.validation.rules import build_curve_rules
from oilcast.data.validation.settlements import drop_outliers
from oilcast.data.validation.timing import detect_curve_lead
from oilcast.data.vintages import select_latest_values
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.curves import Curve
from oilcast.markets.periods import infer_period
from oilcast.notes import Note
from oilcast.params import Params
from oilcast.params.series import SeriesParams


class UnknownSeriesError(OilcastError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class LazyMapping[Value](Mapping[str, Value]):
    """Calls `load` once for each key. If `is_optional`, a key for which it returns None is absent."""

    def __init__(
        self, keys: Iterable[str], load: Callable[[str], Value | None], is_optional: bool = False
    ) -> None:
        self._keys, self._load, self._is_optional = tuple(keys), load, is_optional
        self._values: dict[str, Value | None] = {}

    def __getitem__(self, key: str) -> Value:
        if key in self._keys and key not in self._values:
            self._values[key] = self._load(key)
        if (value := self._values.get(key)) is None:
            raise UnknownSeriesError(
                f"There is no series '{key}' in the data. {suggest_name(key, self._keys)}"
            )
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._keys and (not self._is_optional or super().__contains__(key))

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def list_candidates(self) -> tuple[str, ...]:
        """The keys, including optional ones that may be absent. Loads nothing."""
        return self._keys

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def validate_series_input(
    series_input: SeriesInput,
    series_params: SeriesParams,
    today: dt.date,
    label: str,
    evaluator: Evaluator = find_failing_rows,
    trusted: pd.Series | None = None,
) -> tuple[pd.Series, ValidationResult]:
    """The section of the values that has the final frequency, after validating it and its revisions."""
    values = drop_coarser_start(series_input.values, series_params)
    result = enforce_series_rules(values, series_params, today, label, evaluator, trusted)
    vintages = series_input.vintages
    if vintages is not None and len(vintages) > len(series_input.values):
        latest_values = select_latest_values(vintages)[values.index]
        enforce_series_rules(latest_values, series_params, today, label, evaluator)
    return values, result


def validate_curve(
    curve: Curve,
    spot: pd.Series | None,
    series_params: SeriesParams,
    today: dt.date,
    label: str,
    evaluator: Evaluator = find_failing_rows,
    trusted: Curve | None = None,
) -> ValidationResult:
    build_trusted_rules = None if trusted is None else partial(build_curve_rules, trusted, None, today)
    rule_set = build_curve_rules(curve, spot, today, trusted)
    return enforce_rules(rule_set, label, series_params.accept, evaluator, build_trusted_rules)


@dataclass(eq=False)
class InputLoader:
    """`sources` and `results` are keyed by NAME or MARKET_curve. `results` grows as inputs are loaded."""

    sources: Mapping[str, InputSource]
    notes: list[Note]
    params: Params
    today: dt.date
    evaluator: Evaluator = find_failing_rows
    trusted: Mapping[str, pd.Series] = field(default_factory=dict)
    trusted_curves: Mapping[str, Curve] = field(default_factory=dict)
    results: dict[str, ValidationResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        markets = {name: get_curve_market(name, self.params.series) for name in self.sources}
        names = [name for name, market in markets.items() if not market]
        self.files = {name: path for name, path in self.sources.items() if isinstance(path, Path)}
        self._inputs = LazyMapping(names, self._read_input)
        self.series = LazyMapping(names, self._load_series)
        self.vintages = LazyMapping(names, lambda name: self._inputs[name].vintages, is_optional=True)
        self.curves = LazyMapping(filter(None, markets.values()), self._load_curve, is_optional=True)

    def _read_input(self, name: str) -> SeriesInput:
        return read_series_input(self.sources[name], name, self.params.get_series(name), self.today)

    def _get_label(self, name: str) -> str:
        return self.files[name].name if name in self.files else name

    def _load_series(self, name: str) -> pd.Series:
        series_input = self._inputs[name]
        series_params = self.params.get_series(name)
        label = self._get_label(name)
        if (trusted := self.trusted.get(name)) is series_input.values:
            return series_input.values
        values, self.results[name] = validate_series_input(
            series_input, series_params, self.today, label, self.evaluator, trusted
        )
        if dropped_count := len(series_input.values) - len(values):
            text = (
                f"{label} is {infer_period(values)} only from {values.index[0].date()}. Its "
                f"{dropped_count:,} earlier values have a lower frequency and are not used."
            )
            self.notes.append(Note("frequency_change", name, "info", text))
        return drop_running_period(values, series_params, self.today).rename(name)

    def _load_curve(self, market: str) -> Curve | None:
        name, series_params = market + CURVE_SUFFIX, self.params.get_series(market)
        label = self._get_label(name)
        try:
            curve = read_curve(self.sources[name], market, series_params, label)
        except UnusableCurveError as error:
            self.notes.append(Note("unusable_curve", market, "warning", f"A curve is not used. {error}"))
            return None
        if (trusted := self.trusted_curves.get(market)) is curve:
            return curve
        if label.endswith(".parquet"):  # the store's format, which a user cannot edit
            curve, outliers = drop_outliers(curve, series_params.accept)
            if outliers:
                text = (
                    f"{label} has settlements that are out of line: {outliers}. Give the right ones to "
                    f"`oilcast data add {name} FILE --correct`, or list their dates under `accept`."
                )
                self.notes.append(Note("curve_outliers", market, "warning", text))
        self.results[name] = validate_curve(
            curve, self._find_spot(market), series_params, self.today, label, self.evaluator, trusted
        )
        followers = (name for name in self.series if self.params.get_series(name).futures == market)
        reference = market if market in self.series else next(followers, market)
        spot = None if series_params.timing_verified else self._find_spot(reference)
        if spot is not None and (lead := detect_curve_lead(curve, spot)):
            text = (
                f"{label} is not used: {lead.format_reason(reference)}. Correct the dates, or set "
                f"series.{market}: {{role: {series_params.role}, timing_verified: true}} if the lead is real."
            )
            self.notes.append(Note("misdated_curve", market, "warning", text))
            return None
        return curve

    def _find_spot(self, market: str) -> pd.Series | None:
        """None if the series is absent or invalid: its own error is raised where it is used."""
        with suppress(OilcastError):
            return self.series[market]
        return None
